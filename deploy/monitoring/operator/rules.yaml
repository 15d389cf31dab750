# Generated from ../rules.yaml by: go test ./deploy/monitoring -update
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: muster
  namespace: kube-system
  labels: {app.kubernetes.io/name: muster}
spec:
  groups:
    - name: muster-records
      interval: 30s
      rules:
        - record: gpu:muster_dcgm:info
          expr: |
            topk by (UUID) (1, group by (node, gpu, uuid, UUID) (label_replace(
              DCGM_FI_DEV_GPU_TEMP{node!=""}
              or on (UUID) label_replace(label_replace(DCGM_FI_DEV_GPU_TEMP, "node", "$1", "Hostname", "(.+)"), "node", "$1", "hostname", "(.+)"),
            "uuid", "$1", "UUID", "(.+)")))
        - record: gpu_pod:muster_dcgm_utilization:ratio
          expr: |
            avg by (UUID, namespace, pod) (label_replace(label_replace(
              DCGM_FI_DEV_GPU_UTIL / 100 or on (UUID) DCGM_FI_PROF_GR_ENGINE_ACTIVE,
            "pod", "$1", "exported_pod", "(.+)"), "namespace", "$1", "exported_namespace", "(.+)"))
        - record: gpu:muster_utilization:ratio
          expr: |
            avg by (node, gpu, uuid) (
              muster_gpu_utilization_ratio
              or on (uuid) muster_gpu_mig_utilization_ratio
              or on (uuid) gpu:muster_dcgm:info * on (UUID) group_left () avg by (UUID) (DCGM_FI_DEV_GPU_UTIL / 100 or on (UUID) DCGM_FI_PROF_GR_ENGINE_ACTIVE)
            )
        - record: gpu_pod:muster_utilization:ratio
          expr: |
            avg by (node, gpu, uuid, namespace, pod) (
              (muster_gpu_mig_pod_share_ratio > bool 0) * on (mig) group_left () max by (mig) (muster_gpu_mig_utilization_ratio)
              or on (uuid) (muster_gpu_pod_share_ratio > bool 0) * on (uuid) group_left () max by (uuid) (muster_gpu_utilization_ratio)
              or on (uuid) gpu_pod:muster_dcgm_utilization:ratio{pod!="", pod!~".*dcgm-exporter.*"} * on (UUID) group_left (node, gpu, uuid) gpu:muster_dcgm:info
            )
        - record: gpu:muster_power:watts
          expr: |
            max by (node, gpu, uuid) (
              muster_gpu_power_watts or on (uuid) gpu:muster_dcgm:info * on (UUID) group_left () max by (UUID) (DCGM_FI_DEV_POWER_USAGE)
            )
        - record: gpu:muster_temperature:celsius
          expr: |
            max by (node, gpu, uuid) (
              muster_gpu_temperature_celsius or on (uuid) gpu:muster_dcgm:info * on (UUID) group_left () max by (UUID) (DCGM_FI_DEV_GPU_TEMP)
            )
        - record: gpu:muster_nvlinks_up:count
          expr: sum by (node, gpu, uuid) (max by (node, gpu, uuid, link) (muster_gpu_nvlink_up))
        - record: gpu:muster_nvlinks_up:max
          expr: |
            (last_over_time(gpu:muster_nvlinks_up:max[1h]) > gpu:muster_nvlinks_up:count) or gpu:muster_nvlinks_up:count
        - record: node_queue:muster_allocated:gpus
          expr: max by (node, queue, measured) (muster_node_allocated_gpus)
        - record: node:muster_allocated:gpus
          expr: sum by (node) (node_queue:muster_allocated:gpus)
        - record: node:muster_utilization:ratio
          expr: clamp_max(sum by (node) (gpu:muster_utilization:ratio) / node:muster_allocated:gpus, 1)
        - record: node:muster_idle:ratio
          expr: |
            clamp_min(1 - sum by (node) (max_over_time(gpu:muster_utilization:ratio[2m]) > bool 0.01) / node:muster_allocated:gpus, 0)
            and node:muster_utilization:ratio
        - record: node:muster_power_per_gpu:watts
          expr: |
            (
              sum by (node) (gpu:muster_power:watts)
              - min by (node) (gpu:muster_power:watts) * (count by (node) (gpu:muster_power:watts) - node:muster_allocated:gpus)
            ) / node:muster_allocated:gpus
        - record: queue:muster_allocated:gpus
          expr: max by (queue) (muster_queue_allocated_gpus)
        - record: queue:muster_measured:gpus
          expr: |
            sum by (queue) (
              max by (queue) (muster_queue_measured_gpus)
              or node_queue:muster_allocated:gpus{measured="false"} and on (node) node:muster_utilization:ratio
            )
        - record: queue:muster_used:gpus
          expr: |
            sum by (queue) (
              max by (queue) (muster_queue_used_gpus)
              or node_queue:muster_allocated:gpus{measured="false"} * on (node) group_left () node:muster_utilization:ratio
            )
        - record: queue:muster_idle:gpus
          expr: |
            sum by (queue) (
              max by (queue) (muster_queue_idle_gpus)
              or node_queue:muster_allocated:gpus{measured="false"} * on (node) group_left () node:muster_idle:ratio
            )
        - record: queue:muster_metered:gpus
          expr: sum by (queue) (node_queue:muster_allocated:gpus and on (node) node:muster_power_per_gpu:watts)
        - record: queue:muster_power:watts
          expr: sum by (queue) (node_queue:muster_allocated:gpus * on (node) group_left () node:muster_power_per_gpu:watts)
        - record: cluster:muster_allocation:ratio
          expr: sum(queue:muster_allocated:gpus) / (sum(max by (product) (muster_capacity_gpus)) > 0)
        - record: cluster:muster_utilization:ratio
          expr: sum(queue:muster_used:gpus) / sum(queue:muster_measured:gpus)
        - record: cluster:muster_idle:ratio
          expr: sum(queue:muster_idle:gpus) / sum(queue:muster_measured:gpus)
        - record: cluster:muster_gpu_reuse_seconds:p95_1h
          expr: histogram_quantile(0.95, sum by (le) (rate(muster_gpu_reuse_seconds_bucket[1h]))) >= 0
        - record: cluster:muster_evaluation:timestamp_seconds
          expr: vector(time())
    - name: muster-alerts
      interval: 30s
      rules:
        - alert: MusterGPUUnderused
          expr: avg_over_time(gpu_pod:muster_utilization:ratio[2m]) < 0.3 and gpu_pod:muster_utilization:ratio
          for: 10m
          labels: {severity: info}
          annotations:
            summary: Pod {{ $labels.namespace }}/{{ $labels.pod }} has worked GPU {{ $labels.gpu }} of {{ $labels.node }} under 30% for 10 minutes.
            description: Describe the pod to see whether it is idle, starved or lagging. Have its owner ask for less, or set idleAfter on its queue.
        - alert: MusterGPUHot
          expr: gpu:muster_temperature:celsius > 85
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: GPU {{ $labels.gpu }} of {{ $labels.node }} is at {{ $value }} °C.
            description: Check the node's cooling. If it stays hot, move the work with `muster drain`.
        - alert: MusterNVLinkErrors
          expr: |
            max by (node, gpu, uuid) (
              increase(muster_gpu_nvlink_errors_total[10m]) > 0
              or on (uuid) gpu:muster_dcgm:info * on (UUID) group_left () max by (UUID) (
                increase(DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL[10m]) > 0 or increase(DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL[10m]) > 0
              )
            )
          labels: {severity: warning}
          annotations:
            summary: An NVLink of GPU {{ $labels.gpu }} of {{ $labels.node }} has made errors in the last 10 minutes.
            description: Look at `nvidia-smi nvlink -e` on the node. If the counts keep rising, drain it and reset the GPU.
        - alert: MusterNVLinkDown
          expr: |
            gpu:muster_nvlinks_up:max - gpu:muster_nvlinks_up:count > 0
            or (max by (node) (gpu:muster_nvlinks_up:count) - on (node) group_right () gpu:muster_nvlinks_up:count > 0)
            and on (uuid) muster_gpu_health{state="degraded"} == 1
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: GPU {{ $labels.gpu }} of {{ $labels.node }} has lost {{ $value }} of its NVLinks, and their bandwidth.
            description: Every gang on this GPU runs at its pace. Drain the node, and reset the GPU or restart the fabric manager.
        - alert: MusterNVLinkSlow
          expr: |
            max by (node, gpu, uuid) (gpu:muster_dcgm:info and on (UUID) (
              avg_over_time(DCGM_FI_PROF_NVLINK_TX_BYTES[5m]) < (avg_over_time(DCGM_FI_PROF_NVLINK_TX_BYTES[30m] offset 30m) > 1e9) / 2
            ))
            and avg_over_time(gpu:muster_utilization:ratio[5m]) > 0.5
            unless on (uuid) gpu:muster_nvlinks_up:count
          for: 10m
          labels: {severity: info}
          annotations:
            summary: GPU {{ $labels.gpu }} of {{ $labels.node }} is busy, and sends under half of what it did over NVLink.
            description: Unless the job has entered another phase, look for links that are down with `nvidia-smi nvlink -s` on the node.
        - alert: MusterQueueStarved
          expr: |
            max by (queue) (muster_queue_oldest_wait_seconds) > 0
            and queue:muster_allocated:gpus < max by (queue) (muster_queue_entitlement_gpus) / 2
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Queue {{ $labels.queue }} has had work waiting, and under half of its fair share, for 30 minutes.
            description: Run `muster gangs -A`, and `muster why` on the queue's first gang. Look for work in its way that cannot be evicted.
        - alert: MusterQuotaOverdue
          expr: max by (queue) (muster_queue_overdue_seconds) > 300
          labels: {severity: warning}
          annotations:
            summary: Queue {{ $labels.queue }} has not got its quota back within reclaimWithin.
            description: Run `muster why` on its first gang. Evictions may be paused, or the free GPUs in fragments.
        - alert: MusterBudgetLow
          expr: max by (queue) (muster_queue_spent_gpu_hours / muster_queue_budget_gpu_hours) >= 0.8
          labels: {severity: warning}
          annotations:
            summary: Queue {{ $labels.queue }} has spent 80% of its budget or more.
            description: Run `muster history` to see who has spent it. Once it is all spent, the queue has no quota until the period ends.
        - alert: MusterEvictionStorm
          expr: sum(max by (instance, reason) (increase(muster_evictions_total[10m]))) > 30
          labels: {severity: critical}
          annotations:
            summary: Over 30 gangs have been evicted in 10 minutes.
            description: See muster_evictions_total for the reason. To stop all evictions, annotate the namespace kube-system with muster.dev/pause-evictions=true.
        - alert: MusterQuarantineFull
          expr: max(muster_unquarantined_gpus) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: More GPUs have failed than the quarantine may hold, so {{ $value }} of them can still get work.
            description: Run `muster status`. So many failures often have one cause, such as a driver upgrade.
        - alert: MusterAgentSilent
          expr: |
            group by (node) (
              muster_node_report_overdue_seconds
              or time() - muster_agent_last_sample_timestamp_seconds > 120
              or up{job="muster-agent"} == 0
            )
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The agent of {{ $labels.node }} is silent.
            description: Failed and idle GPUs go unnoticed there. Run `muster doctor`, and read the agent's log.
        - alert: MusterNoLeader
          expr: absent(muster_leader == 1)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No replica of muster-scheduler leads, or Prometheus cannot scrape it.
            description: Running work goes on, and nothing new starts. Run `muster doctor`, and read the scheduler's log.
