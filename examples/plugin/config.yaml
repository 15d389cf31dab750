# go build -o muster-scheduler . && touch closed-nodes && ./muster-scheduler --kubeconfig "$KUBECONFIG" --config config.yaml
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: muster
    plugins:
      multiPoint:
        enabled:
          - {name: PerNodeLimit}
          - {name: ClosedNodes}
          - {name: Dataset, weight: 2} # Above Topology's 1, so the data counts for more than closeness.
          - {name: Approval}
    pluginConfig:
      - name: PerNodeLimit
        args: {label: example.com/license, pods: 1}
      - name: ClosedNodes
        args: {file: closed-nodes}
