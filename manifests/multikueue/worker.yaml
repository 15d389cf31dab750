# For each worker cluster. Set the quota to the GPUs that Kueue may admit work to there.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: any}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: gpus}
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}]
---
# It must have the same namespace and name as the manager's.
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: training}
spec: {clusterQueue: gpus}
