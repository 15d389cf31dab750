{{- $labels := include "muster.labels" "scheduler" -}}
# Keeps tenants from rewriting the marks that Muster puts on a pod when it binds it: its queue, its gang's
# size, and whether and how it may be evicted. Muster writes them through subresources, which this leaves alone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-marks, labels: {{ $labels }}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: after
      expression: "object.metadata.?annotations.orValue({}).transformMap(key, value, key.startsWith('placement.muster.dev/'), value)"
    - name: before
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({}).transformMap(key, value, key.startsWith('placement.muster.dev/'), value)"
  validations:
    - expression: variables.after == variables.before
      message: only Muster sets annotations under placement.muster.dev/; leave them as they are, and out of new pods
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-marks, labels: {{ $labels }}}
spec:
  policyName: muster-marks
  validationActions: [Deny]
---
# A new leader takes a gang's age in line and its back-offs from its Gang. Tenants may patch one, and RBAC cannot keep that
# to the spec, nor stop a role with wildcards. The scheduler and Kubernetes' own controllers have their rights in every namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-gangs, labels: {{ $labels }}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [muster.dev], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [gangs, gangs/status]}
  variables:
    # A pair, of before and after. An owner reference would have the Gang deleted, and a finalizer would keep it for ever.
    - name: metadata
      expression: >-
        [oldObject, object].map(gang, dyn(gang.metadata).transformMap(field, value, !(field in ['managedFields', 'generation']), value))
    - name: onlySpec
      expression: "request.operation == 'UPDATE' && request.?subResource.orValue('') == '' && variables.metadata[0] == variables.metadata[1]"
  validations:
    - expression: variables.onlySpec || authorizer.group('muster.dev').resource('gangs').check('delete').allowed()
      reason: Forbidden
      message: only Muster and the cluster's administrators write more of a Gang than its spec; use muster hold, resume or prioritize, or change the workload
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-gangs, labels: {{ $labels }}}
spec:
  policyName: muster-gangs
  validationActions: [Deny]
---
# Turns, limits and accounts go by muster.dev/user, so nobody may give work a name that is not their own.
{{ include "muster.keysPolicy" . }}
---
# The scheduler may create pods only to pull images. This keeps that right from being one to run anything.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-prefetch, labels: {{ $labels }}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - {name: scheduler, expression: "request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster-scheduler'"}
  validations:
    - expression: "!has(object.spec.initContainers) && object.spec.containers.all(c, has(c.command) && c.command == ['/dev/null'])"
      message: Muster's scheduler may create only pods that run nothing
    # A volume could put a program at that path. Some clouds add a token to every pod of an account.
    - expression: "!has(object.spec.volumes) || object.spec.volumes.all(v, has(v.projected) && v.projected.sources.all(s, has(s.serviceAccountToken)))"
      message: Muster's scheduler may create only pods that mount nothing
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-prefetch, labels: {{ $labels }}}
spec:
  policyName: muster-prefetch
  validationActions: [Deny]
---
# The scheduler may patch nodes only to show other schedulers and node autoscalers where it holds room. RBAC cannot name one taint.
{{ include "muster.taintPolicy" (dict "name" "muster-taint" "component" "scheduler" "namespace" .Release.Namespace) }}
---
# The scheduler may patch a RayJob's status only to have KubeRay retry it. The status also names the cluster that KubeRay deletes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-rayjob, labels: {{ $labels }}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [ray.io], apiVersions: ["*"], operations: [UPDATE], resources: [rayjobs/status]}
  matchConditions:
    - {name: scheduler, expression: "request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster-scheduler'"}
  variables:
    - {name: before, expression: "oldObject.status.jobDeploymentStatus"}
    - {name: after, expression: "object.status.jobDeploymentStatus"}
    - {name: selectsCluster, expression: "has(oldObject.spec.clusterSelector)"}
    # A failure is taken back. A cluster that is not the RayJob's own is left out, so that KubeRay cannot delete it.
    - name: editable
      expression: >-
        ['jobDeploymentStatus'] + (variables.before == 'Failed' ? ['failed', 'endTime'] : []) +
        (variables.selectsCluster && !has(object.status.rayClusterName) ? ['rayClusterName'] : [])
    # A pair, of before and after.
    - name: rest
      expression: "[oldObject, object].map(job, dyn(job.status).transformMap(field, value, !(field in variables.editable), value))"
  validations:
    - expression: >-
        variables.before in ['Initializing', 'Running', 'Failed', 'WaitingForCluster'] &&
        (variables.after == 'Retrying' || variables.after == 'WaitingForCluster' && variables.selectsCluster) &&
        variables.rest[0] == variables.rest[1]
      reason: Forbidden
      message: Muster may only have a RayJob retried
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-rayjob, labels: {{ $labels }}}
spec:
  policyName: muster-rayjob
  validationActions: [Deny]
---
# In a namespace that is labelled with a queue, GPUs are had only through Muster, where the queue's limit holds.
{{ include "muster.tenantPolicy" (dict "root" . "name" "muster-tenants" "picked" false) }}
---
# The same for a namespace that has no such label, and that a queue's namespaceSelector picks. It is evaluated once for each Queue.
{{ include "muster.tenantPolicy" (dict "root" . "name" "muster-picked-tenants" "picked" true) }}
