{{- if .Values.agent.enabled -}}
{{- $labels := include "muster.labels" "agent" -}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: muster-agent, namespace: {{ quote .Release.Namespace }}, labels: {{ $labels }}}
---
# RBAC cannot name "its own node". The API server can: a token that the kubelet mounts in a pod carries that pod's node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-agent, labels: {{ $labels }}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [muster.dev], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [gpunodes]}
  matchConditions:
    - name: by-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster-agent'
  variables:
    - name: own
      expression: "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')"
    - name: written
      expression: "(object == null ? oldObject : object).metadata.name"
  validations:
    - expression: variables.own != ''
      reason: Forbidden
      message: an agent's token must be bound to a pod on a node, and this one names no node
    - expression: variables.own == '' || variables.own == variables.written
      reason: Forbidden
      messageExpression: "'the agent on ' + variables.own + ' may write only the GPUNode of that name'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-agent, labels: {{ $labels }}}
spec:
  policyName: muster-agent
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-agent, labels: {{ $labels }}}
rules:
  - apiGroups: [muster.dev]
    resources: [gpunodes]
    verbs: [get, create, patch]
  # For the UID of its Node, which owns the GPUNode, so that both go together.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  # For the UIDs of the pods on its node, which the kubelet does not give.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
  # OpenShift admits a pod with folders of the host only under this constraint.
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
  {{- end }}
---
{{ include "muster.binding" (dict "role" "muster-agent" "component" "agent" "namespace" .Release.Namespace) }}
{{- end }}
