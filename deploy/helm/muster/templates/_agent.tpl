{{/*
Where the agent runs: the given affinity, or else the NVIDIA nodes. Either way it leaves a node while the GPU Operator needs every
client of the driver to let go of the GPUs, which the Operator announces by changing the values of its labels.
*/}}
{{- define "muster.agentAffinity" -}}
{{- $affinity := deepCopy (.affinity | default dict) -}}
{{- $terms := dig "nodeAffinity" "requiredDuringSchedulingIgnoredDuringExecution" "nodeSelectorTerms" list $affinity -}}
{{- $always := list -}}
{{- range list "client" "device-plugin" "operator-validator" "dcgm-exporter-dra" -}}
  {{- $always = append $always (dict "key" (print "nvidia.com/gpu.deploy." .) "operator" "NotIn" "values" (list "paused-for-driver-upgrade" "paused-for-mig-change")) -}}
{{- end -}}
{{- if not (or .nodeSelector .affinity) -}}
  {{- /* The labels of the GPU Operator, GPU feature discovery, node feature discovery and GKE. Any one will do. */ -}}
  {{- range list "nvidia.com/gpu.present" "feature.node.kubernetes.io/pci-10de.present" "feature.node.kubernetes.io/pci-0300_10de.present" "feature.node.kubernetes.io/pci-0302_10de.present" -}}
    {{- $terms = append $terms (dict "matchExpressions" (list (dict "key" . "operator" "In" "values" (list "true")))) -}}
  {{- end -}}
  {{- range list "nvidia.com/gpu.count" "cloud.google.com/gke-accelerator" -}}
    {{- $terms = append $terms (dict "matchExpressions" (list (dict "key" . "operator" "Exists"))) -}}
  {{- end -}}
{{- end -}}
{{- /* A node whose GPUs go to virtual machines has no NVML. */ -}}
{{- $always = append $always (dict "key" "nvidia.com/gpu.workload.config" "operator" "NotIn" "values" (list "vm-passthrough" "vm-vgpu")) -}}
{{- $narrowed := list -}}
{{- range $terms | default (list dict) -}}
  {{- $narrowed = append $narrowed (set . "matchExpressions" (concat (.matchExpressions | default list) $always)) -}}
{{- end -}}
{{- $nodeAffinity := set ($affinity.nodeAffinity | default dict) "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $narrowed) -}}
{{- set $affinity "nodeAffinity" $nodeAffinity | toJson -}}
{{- end }}

{{/* "true" if the agent finds the driver by itself, and empty if it leaves that to NVIDIA's runtime. */}}
{{- define "muster.agentPrivileged" -}}
{{- if kindIs "bool" .privileged | ternary .privileged (not .runtimeClassName) }}true{{ end -}}
{{- end }}
