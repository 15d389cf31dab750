{{/* The labels of a component, on one line. Selectors use them too, so they must never change. */}}
{{- define "muster.labels" -}}
{app.kubernetes.io/name: muster, app.kubernetes.io/component: {{ . }}}
{{- end }}

{{/* The image of .component. */}}
{{- define "muster.image" -}}
{{- $repository := .image.repository | trim | trimSuffix "/" -}}
{{- if not $repository -}}
  {{- fail "image.repository is required, since no image of Muster is published. Push your own with `make images REGISTRY=...` (docs/tasks/install.md), and give the same value in --set image.repository=..." -}}
{{- else if or (regexMatch "/muster-(scheduler|agent)$" $repository) (not (regexMatch "^[\\w.-]+(:[0-9]+)?(/[a-z0-9._-]+)*$" $repository)) -}}
  {{- fail (printf "image.repository is %q. It must be only what comes before /muster-scheduler in the image's name: a host and a path in lower case, with no https:// and no tag" $repository) -}}
{{- end -}}
{{- printf "%s/muster-%s:%s" $repository .component (.image.tag | default .chart.AppVersion) -}}
{{- end }}

{{/* The fields of a pod's spec that the values of both components have. */}}
{{- define "muster.placement" -}}
{{- $fields := pick .values "priorityClassName" "runtimeClassName" "nodeSelector" "affinity" "tolerations" -}}
{{- range $name, $value := $fields }}{{ if not $value }}{{ $_ := unset $fields $name }}{{ end }}{{ end -}}
{{- $secrets := list -}}
{{- range .image.pullSecrets }}{{ $secrets = append $secrets (dict "name" .) }}{{ end -}}
{{- if $secrets }}{{ $_ := set $fields "imagePullSecrets" $secrets }}{{ end -}}
{{- if $fields }}{{ toYaml $fields }}{{ end -}}
{{- end }}

{{/* Where the scheduler's pods may run. If every node had the taint that only they remove, they could otherwise run nowhere. */}}
{{- define "muster.schedulerPlacement" -}}
{{- $values := deepCopy .Values.scheduler -}}
{{- $_ := set $values "tolerations" (append ($values.tolerations | default list) (dict "key" "muster.dev/held" "operator" "Exists" "effect" "NoSchedule")) -}}
{{- include "muster.placement" (dict "values" $values "image" .Values.image) -}}
{{- end }}

{{/* The scheduler's configuration file. The scheduler checks the profiles when it starts. */}}
{{- define "muster.config" -}}
{{- $config := .Values.scheduler.config | default dict -}}
{{- if kindIs "string" $config -}}
  {{- $config = fromYaml $config -}}
  {{- with $config.Error }}{{ fail (printf "scheduler.config must be a KubeSchedulerConfiguration; to give a file, use --set-file: %s" .) }}{{ end -}}
{{- end -}}
{{- $known := list "apiVersion" "kind" "profiles" "extenders" "clientConnection" "leaderElection" "parallelism" "delayCacheUntilActive" "enableProfiling" "enableContentionProfiling" "percentageOfNodesToScore" "podInitialBackoffSeconds" "podMaxBackoffSeconds" -}}
{{- range $name, $_ := $config -}}
  {{- if not (has $name $known) }}{{ fail (printf "scheduler.config has the unknown field %q; the known ones are %s" $name (join ", " $known)) }}{{ end -}}
{{- end -}}
{{- range $name, $needed := dict "leaderElect" true "resourceNamespace" "kube-system" "resourceName" "muster-scheduler" -}}
  {{- if ne (dig $name $needed ($config.leaderElection | default dict) | toString) (toString $needed) -}}
    {{- fail (printf "scheduler.config.leaderElection.%s must stay %v: the replicas take turns by the lease kube-system/muster-scheduler" $name $needed) -}}
  {{- end -}}
{{- end -}}
{{- if ($config.clientConnection | default dict).kubeconfig -}}
  {{- fail "scheduler.config.clientConnection.kubeconfig must be left out: the pod uses its service account" -}}
{{- end -}}
{{- merge (deepCopy $config) (dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration") | toYaml -}}
{{- end }}

{{/* The rules by which to read the owners and groups that gangs are derived from. */}}
{{- define "muster.workloadRules" -}}
# The owners and groups that gangs are derived from. The chart's value extraWorkloads adds your own kinds.
- {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [get, list, watch]}
- {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get, list, watch]}
- {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get, list, watch]}
- {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get, list, watch]}
- {apiGroups: [kubeflow.org], resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mpijobs], verbs: [get, list, watch]}
- {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [get, list, watch]}
- {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [get, list, watch]}
- {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications, scheduledsparkapplications], verbs: [get, list, watch]}
- {apiGroups: [flink.apache.org], resources: [flinkdeployments], verbs: [get, list, watch]}
- {apiGroups: [serving.kserve.io], resources: [inferenceservices, llminferenceservices], verbs: [get, list, watch]}
- {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get, list, watch]}
- {apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.sigs.k8s.io, scheduling.volcano.sh, scheduling.run.ai], resources: [podgroups], verbs: [get, list, watch]}
- {apiGroups: [scheduling.k8s.io], resources: [compositepodgroups], verbs: [get, list, watch]}
- {apiGroups: [kueue.x-k8s.io], resources: [localqueues], verbs: [get, list, watch]}
{{- range .Values.extraWorkloads }}
- {apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson .resources }}, verbs: [get, list, watch]}
{{- end }}
{{- end }}

{{/* Binds the ClusterRole .role to the account of .component in .namespace. */}}
{{- define "muster.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ .role }}, labels: {{ include "muster.labels" .component }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .role }}}
subjects: [{kind: ServiceAccount, name: muster-{{ .component }}, namespace: {{ quote .namespace }}}]
{{- end }}

{{/* The policy .name and its binding, by which the account of .component in .namespace may change nothing on a Node but Muster's taint. */}}
{{- define "muster.taintPolicy" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: {{ .name }}, labels: {{ include "muster.labels" .component }}{{ with .annotations }}, annotations: { {{- . -}} }{{ end }}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - {name: {{ .component }}, expression: "request.userInfo.username == 'system:serviceaccount:{{ .namespace }}:muster-{{ .component }}'"}
  variables:
    # Each is a pair, of before and after. Fields are left out by name, so those of a later Kubernetes are covered too.
    - name: metadata
      expression: "[oldObject, object].map(node, dyn(node.metadata).transformMap(field, value, !(field in ['managedFields', 'annotations']), value))"
    - name: annotations
      expression: >-
        [oldObject, object].map(node, node.metadata.?annotations.orValue({}).transformMap(key, value,
          !(key in ['muster.dev/added-annotations', 'karpenter.sh/do-not-disrupt', 'cluster-autoscaler.kubernetes.io/scale-down-disabled']), value))
    - name: spec
      expression: "[oldObject, object].map(node, dyn(node.spec).transformMap(field, value, field != 'taints', value))"
    - name: taints
      expression: "[oldObject, object].map(node, node.spec.?taints.orValue([]).filter(t, t.key != 'muster.dev/held' || t.effect != 'NoSchedule'))"
  validations:
    - expression: >-
        variables.metadata[0] == variables.metadata[1] && variables.annotations[0] == variables.annotations[1] &&
        variables.spec[0] == variables.spec[1] && variables.taints[0] == variables.taints[1]
      reason: Forbidden
      message: Muster may change nothing on a node but the taint muster.dev/held:NoSchedule, and the annotations that keep autoscalers from removing it
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {{ .name }}, labels: {{ include "muster.labels" .component }}{{ with .annotations }}, annotations: { {{- . -}} }{{ end }}}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
{{- end }}
