{{- $classes := list .Values.scheduler.priorityClassName -}}
{{- if .Values.agent.enabled }}{{ $classes = append $classes .Values.agent.priorityClassName }}{{ end -}}
{{- $critical := list -}}
{{- range uniq $classes }}{{ if hasPrefix "system-" (toString .) }}{{ $critical = append $critical . }}{{ end }}{{ end -}}
{{- if and $critical (ne .Release.Namespace "kube-system") -}}
# Outside kube-system, GKE admits pods of the system's priority classes only under a quota that names them.
apiVersion: v1
kind: ResourceQuota
metadata: {name: muster-critical-pods, namespace: {{ quote .Release.Namespace }}, labels: {{ include "muster.labels" "scheduler" }}}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions: [{scopeName: PriorityClass, operator: In, values: {{ toJson $critical }}}]
{{- end }}
