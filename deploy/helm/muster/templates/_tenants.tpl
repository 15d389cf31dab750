{{/* The names of the scheduler's profiles, as a JSON list. */}}
{{- define "muster.profiles" -}}
{{- $names := list "muster" "muster-spread" -}}
{{- range (include "muster.config" . | fromYaml).profiles }}{{ $names = append $names (.schedulerName | default "muster") }}{{ end -}}
{{- uniq $names | toJson -}}
{{- end }}

{{/* What the scheduler's configuration says that the tenants' policies must know, as variables of a policy. */}}
{{- define "muster.tenantSettings" -}}
{{- $resources := list -}}
{{- $drivers := list -}}
{{- range (include "muster.config" . | fromYaml).profiles -}}
  {{- range .pluginConfig -}}
    {{- if and (eq (toString .name) "FairShare") .args -}}
      {{- range $name, $worth := .args.gpuResources -}}
        {{- if ne (toString $worth) "0" }}{{ $resources = append $resources $name }}{{ end -}}
      {{- end -}}
      {{- $drivers = concat $drivers (.args.gpuDrivers | default list) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
# Muster's profiles, and what its configuration adds to the names of GPUs.
- {name: profiles, expression: {{ include "muster.profiles" . | squote }}}
- {name: gpuResources, expression: {{ uniq $resources | toJson | squote }}}
- {name: gpuDrivers, expression: {{ uniq $drivers | toJson | squote }}}
# Other schedulers that may place GPU pods during a migration.
- {name: allowedSchedulers, expression: {{ .Values.allowedSchedulers | default list | toJson | squote }}}
{{- end }}

{{/*
The policy .name and its bindings, which keep the GPU work of a confined namespace from passing Muster by.
With .picked it is for the namespaces that a queue's selector picks, and otherwise for those with the label.
*/}}
{{- define "muster.tenantPolicy" -}}
{{- $labels := include "muster.labels" "scheduler" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: {{ .name }}, labels: {{ $labels }}}
spec:
  {{- if .picked }}
  # With Fail, no pod could be created anywhere while the Queue CRD is missing.
  failurePolicy: Ignore
  paramKind: {apiVersion: muster.dev/v1alpha1, kind: Queue}
  {{- else }}
  failurePolicy: Fail
  {{- end }}
  matchConstraints:
    namespaceSelector:
      matchExpressions: [{key: muster.dev/queue, operator: {{ ternary "DoesNotExist" "Exists" .picked }}}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods, pods/binding, bindings]}
      {{- if .root.Values.allowedSchedulers }}
      # A pod can be given more tolerations while it waits.
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
      {{- end }}
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [resourceclaims/status]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets]}
  matchConditions:
    - name: relevant
      expression: >-
        {{- if .picked }}
        params.?spec.namespaceSelector.hasValue() &&
        {{- end }}
        (request.kind.kind != 'Pod' || request.operation == 'CREATE' ||
        !has(dyn(object).spec.nodeName) && dyn(object).spec.?tolerations != dyn(oldObject).spec.?tolerations)
  variables:
    {{- include "muster.tenantSettings" .root | nindent 4 }}
    {{- if .picked }}
    - {name: labels, expression: "namespaceObject.metadata.?labels.orValue({})"}
    - {name: matchLabels, expression: "params.spec.namespaceSelector.?matchLabels.orValue({})"}
    - {name: terms, expression: "params.spec.namespaceSelector.?matchExpressions.orValue([])"}
    # A selector that is empty, or only excludes, picks no namespace.
    - name: confined
      expression: >-
        variables.matchLabels.all(key, key in variables.labels && variables.labels[key] == variables.matchLabels[key]) &&
        variables.terms.all(t, (t.operator in ['In', 'Exists']) ==
        (t.key in variables.labels && (t.operator in ['Exists', 'DoesNotExist'] || variables.labels[t.key] in t.values))) &&
        (size(variables.matchLabels) > 0 || variables.terms.exists(t, t.operator in ['In', 'Exists']))
    {{- else }}
    - {name: confined, expression: "true"}
    {{- end }}
    - {name: kind, expression: "variables.confined ? request.kind.kind : ''"}
    - name: pod
      expression: >-
        variables.kind == 'Pod' ? dyn(object).spec :
        variables.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template.spec : dyn(object).spec.template.spec
    - {name: containers, expression: "variables.pod.containers + variables.pod.?initContainers.orValue([])"}
    - {name: amounts, expression: "variables.containers.map(c, c.?resources.requests.orValue({})) + variables.containers.map(c, c.?resources.limits.orValue({}))"}
    # A policy cannot read a pod's claims, so any counts. So does a pod too large to check within the API server's budget.
    - name: wantsGPUs
      expression: >-
        has(variables.pod.resourceClaims) || size(variables.containers) > 1000 || variables.amounts.map(list, size(list)).sum() > 2000 ||
        variables.amounts.exists(list, list.exists(name, string(list[name]) != '0' && (
        name.contains('gpu') || name.startsWith('nvidia.com/mig-') || name.startsWith('huawei.com/Ascend') || name.startsWith('habana.ai/gaudi') ||
        name.startsWith('deviceclass.resource.kubernetes.io/') || name in variables.gpuResources)))
    # Anyone can write an owner reference, so the creator must also have the right that the DaemonSet controller has.
    - name: perNode
      expression: >-
        variables.kind == 'Pod' && ('system:nodes' in request.userInfo.groups ||
        dyn(object).metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.apiVersion == 'apps/v1' && o.kind == 'DaemonSet') &&
        authorizer.group('apps').resource('daemonsets').subresource('status').check('update').allowed())
    - {name: gpuPod, expression: "!(variables.kind in ['', 'Binding', 'ResourceClaim']) && variables.wantsGPUs && !variables.perNode"}
    - {name: foreign, expression: "variables.gpuPod && !(variables.pod.schedulerName in variables.profiles)"}
  validations:
    - expression: "!variables.gpuPod || !has(variables.pod.nodeName)"
      reason: Forbidden
      message: >-
        this namespace has a Muster queue, so a pod with GPUs or resource claims may not set nodeName;
        set schedulerName: muster, and choose the node with a nodeSelector on kubernetes.io/hostname
    - expression: "!variables.foreign || variables.pod.schedulerName in variables.allowedSchedulers"
      reason: Forbidden
      message: >-
        this namespace has a Muster queue, so a pod with GPUs or resource claims must set schedulerName: muster;
        during a migration, an administrator can list another scheduler in the chart's value allowedSchedulers
    - expression: >-
        !variables.foreign || !(variables.pod.schedulerName in variables.allowedSchedulers) || !has(variables.pod.tolerations) ||
        size(variables.pod.tolerations) <= 1000 &&
        !variables.pod.tolerations.exists(t, t.?key.orValue('') in ['', 'muster.dev/held'] && t.?effect.orValue('') in ['', 'NoSchedule'])
      reason: Forbidden
      message: >-
        another scheduler's pod with GPUs or resource claims may not tolerate muster.dev/held, since it would take room that Muster holds;
        tolerate other taints by their keys, or set schedulerName: muster
    # A binding does not show what its pod asks for. A scheduler is known by having its rights in every namespace.
    - expression: "variables.kind != 'Binding' || authorizer.group('').resource('pods').subresource('binding').check('create').allowed()"
      reason: Forbidden
      message: "this namespace has a Muster queue, so only the cluster's schedulers may bind its pods; set schedulerName: muster on the pod"
    - expression: >-
        variables.kind != 'ResourceClaim' || dyn(oldObject).?status.allocation.hasValue() ||
        !dyn(object).?status.allocation.devices.results.orValue([]).exists(r, r.driver.split('.')[0] in ['gpu', 'gaudi'] || r.driver in variables.gpuDrivers) ||
        authorizer.group('resource.k8s.io').resource('resourceclaims').subresource('status').check('update').allowed()
      reason: Forbidden
      message: "this namespace has a Muster queue, so only the cluster's schedulers may allocate GPUs to its claims; use the claim in a pod with schedulerName: muster"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {{ .name }}, labels: {{ $labels }}}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
  {{- if .picked }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  {{- end }}
  matchResources:
    resourceRules: [{apiGroups: ["", resource.k8s.io], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}]
---
# The refusal of a workload's pods shows only in its events, so whoever applies it is warned. A webhook may yet correct the pods.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {{ .name }}-workloads, labels: {{ $labels }}}
spec:
  policyName: {{ .name }}
  validationActions: [Warn]
  {{- if .picked }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  {{- end }}
  matchResources:
    resourceRules: [{apiGroups: [batch, apps], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]
{{- end }}
