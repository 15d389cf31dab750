{{- if .Values.agent.enabled -}}
{{- $labels := include "muster.labels" "agent" -}}
{{- $values := .Values.agent -}}
{{- $privileged := include "muster.agentPrivileged" $values -}}
{{- if and $values.driverRoot (not $privileged) -}}
  {{- fail "agent.driverRoot needs a privileged agent: set agent.privileged to true, or leave the driver to NVIDIA's runtime" -}}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: muster-agent, namespace: {{ quote .Release.Namespace }}, labels: {{ $labels }}}
spec:
  selector: {matchLabels: {{ $labels }}}
  updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}
  template:
    metadata:
      labels:
        {{- merge (fromYaml $labels) ($values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: muster-agent
      {{- include "muster.placement" (dict "values" (omit $values "affinity") "image" .Values.image) | nindent 6 }}
      # It leaves a node while the GPU Operator upgrades the driver or changes the MIG layout.
      affinity: {{- include "muster.agentAffinity" $values | fromJson | toYaml | nindent 8 }}
      terminationGracePeriodSeconds: 5
      # Only root may open the kubelet's socket.
      securityContext: {runAsUser: 0, runAsGroup: 0, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: agent
          image: {{ include "muster.image" (dict "component" "agent" "image" .Values.image "chart" .Chart) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --metrics-address=:{{ $values.port }}
            - --host-root={{ if $privileged }}/host/root{{ end }}
            {{- with $values.driverRoot }}
            - {{ print "--driver-root=" . | quote }}
            {{- end }}
            - --sysfs-root=/host/sys
            - --cgroup-root=/host/sys/fs/cgroup
            - --pod-resources-socket=/host/pod-resources/kubelet.sock
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            # Where NVIDIA's runtime runs the pod, it then mounts NVML and the devices, though the pod requests no GPU.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
            {{- if $values.mig }}
            - {name: NVIDIA_MIG_MONITOR_DEVICES, value: all}
            {{- end }}
            {{- with $values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports: [{name: metrics, containerPort: {{ $values.port }}}]
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 30, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 10}
          resources: {{- toYaml $values.resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            {{- if $privileged }}
            # Nothing less lets a container open a device that it was not given.
            privileged: true
            {{- else if $values.mig }}
            capabilities: {drop: [ALL], add: [SYS_ADMIN]}
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: pod-resources, mountPath: /host/pod-resources, readOnly: true}
            {{- if $privileged }}
            # The GPU Operator mounts its driver on the node, and may do so after this pod has started.
            - {name: root, mountPath: /host/root, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- with $values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: sys, hostPath: {path: /sys, type: Directory}}
        # The folder and not the socket, which a kubelet replaces when it restarts.
        - {name: pod-resources, hostPath: {path: {{ printf "%s/pod-resources" $values.kubeletRoot | clean | quote }}, type: Directory}}
        {{- if $privileged }}
        # Where the driver is differs by platform, and a hostPath that does not exist would stop the pod.
        - {name: root, hostPath: {path: /, type: Directory}}
        {{- end }}
        {{- with $values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
