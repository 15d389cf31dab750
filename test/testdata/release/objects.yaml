# Recorded at 2026-12-31T06:48:26Z by record.sh.
apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-12-31T06:48:08Z"
    labels:
      kubernetes.io/hostname: n0
      kubernetes.io/os: linux
      nvidia.com/gpu.compute.major: "9"
      nvidia.com/gpu.compute.minor: "0"
      nvidia.com/gpu.count: "8"
      nvidia.com/gpu.family: hopper
      nvidia.com/gpu.memory: "81920"
      nvidia.com/gpu.product: H100
      nvidia.com/gpu.replicas: "1"
      nvidia.com/gpu.sharing-strategy: none
      nvidia.com/mig.capable: "true"
    name: n0
    resourceVersion: "218"
    uid: 5808c4eb-cac9-4819-b682-f70cfe615869
  spec: {}
  status:
    allocatable:
      cpu: "128"
      memory: 2Ti
      nvidia.com/gpu: "8"
      pods: "110"
    capacity:
      cpu: "128"
      memory: 2Ti
      nvidia.com/gpu: "8"
      pods: "110"
    conditions:
    - lastHeartbeatTime: "2026-12-31T06:48:00Z"
      lastTransitionTime: "2026-12-31T06:48:00Z"
      message: simulated by muster-sandbox
      reason: KubeletReady
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: simulated
      machineID: ""
      operatingSystem: linux
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-12-31T06:48:08Z"
    labels:
      kubernetes.io/hostname: n1
      kubernetes.io/os: linux
      nvidia.com/gpu.compute.major: "9"
      nvidia.com/gpu.compute.minor: "0"
      nvidia.com/gpu.count: "8"
      nvidia.com/gpu.family: hopper
      nvidia.com/gpu.memory: "81920"
      nvidia.com/gpu.product: H100
      nvidia.com/gpu.replicas: "1"
      nvidia.com/gpu.sharing-strategy: none
      nvidia.com/mig.capable: "true"
    name: n1
    resourceVersion: "217"
    uid: 6294f1af-7887-42c9-b4df-d3cc764c8813
  spec: {}
  status:
    allocatable:
      cpu: "128"
      memory: 2Ti
      nvidia.com/gpu: "8"
      pods: "110"
    capacity:
      cpu: "128"
      memory: 2Ti
      nvidia.com/gpu: "8"
      pods: "110"
    conditions:
    - lastHeartbeatTime: "2026-12-31T06:48:00Z"
      lastTransitionTime: "2026-12-31T06:48:00Z"
      message: simulated by muster-sandbox
      reason: KubeletReady
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: simulated
      machineID: ""
      operatingSystem: linux
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-12-31T06:48:08Z"
    labels:
      kubernetes.io/hostname: n2
      kubernetes.io/os: linux
      nvidia.com/gpu.compute.major: "9"
      nvidia.com/gpu.compute.minor: "0"
      nvidia.com/gpu.count: "8"
      nvidia.com/gpu.family: hopper
      nvidia.com/gpu.memory: "81920"
      nvidia.com/gpu.product: H100
      nvidia.com/gpu.replicas: "1"
      nvidia.com/gpu.sharing-strategy: none
      nvidia.com/mig.capable: "true"
    name: n2
    resourceVersion: "298"
    uid: ae745daf-972a-4212-a261-94b219cfc26c
  spec: {}
  status:
    allocatable:
      cpu: "128"
      memory: 2Ti
      nvidia.com/gpu: "8"
      pods: "110"
    capacity:
      cpu: "128"
      memory: 2Ti
      nvidia.com/gpu: "8"
      pods: "110"
    conditions:
    - lastHeartbeatTime: "2026-12-31T06:48:00Z"
      lastTransitionTime: "2026-12-31T06:48:00Z"
      message: simulated by muster-sandbox
      reason: KubeletReady
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    images:
    - names:
      - docker.io/library/none:latest
      sizeBytes: 1073741824
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: simulated
      machineID: ""
      operatingSystem: linux
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      muster.dev/drain-at: now
    creationTimestamp: "2026-12-31T06:48:08Z"
    labels:
      kubernetes.io/hostname: n3
      kubernetes.io/os: linux
      nvidia.com/gpu.compute.major: "9"
      nvidia.com/gpu.compute.minor: "0"
      nvidia.com/gpu.count: "8"
      nvidia.com/gpu.family: hopper
      nvidia.com/gpu.memory: "81920"
      nvidia.com/gpu.product: H100
      nvidia.com/gpu.replicas: "1"
      nvidia.com/gpu.sharing-strategy: none
      nvidia.com/mig.capable: "true"
    name: n3
    resourceVersion: "291"
    uid: 41502e1b-3ffb-4159-8dbd-614094ee1a7e
  spec: {}
  status:
    allocatable:
      cpu: "128"
      memory: 2Ti
      nvidia.com/gpu: "8"
      pods: "110"
    capacity:
      cpu: "128"
      memory: 2Ti
      nvidia.com/gpu: "8"
      pods: "110"
    conditions:
    - lastHeartbeatTime: "2026-12-31T06:48:00Z"
      lastTransitionTime: "2026-12-31T06:48:00Z"
      message: simulated by muster-sandbox
      reason: KubeletReady
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: simulated
      machineID: ""
      operatingSystem: linux
      osImage: ""
      systemUUID: ""
- apiVersion: v1
  kind: Node
  metadata:
    annotations:
      sandbox.muster.dev/xid: 3=79
    creationTimestamp: "2026-12-31T06:48:08Z"
    labels:
      kubernetes.io/hostname: n4
      kubernetes.io/os: linux
      nvidia.com/gpu.compute.major: "9"
      nvidia.com/gpu.compute.minor: "0"
      nvidia.com/gpu.count: "8"
      nvidia.com/gpu.family: hopper
      nvidia.com/gpu.memory: "81920"
      nvidia.com/gpu.product: H100
      nvidia.com/gpu.replicas: "1"
      nvidia.com/gpu.sharing-strategy: none
      nvidia.com/mig.capable: "true"
    name: n4
    resourceVersion: "243"
    uid: 8a1cc780-e38b-428d-97fd-bc719cc783cc
  spec: {}
  status:
    allocatable:
      cpu: "128"
      memory: 2Ti
      nvidia.com/gpu: "7"
      pods: "110"
    capacity:
      cpu: "128"
      memory: 2Ti
      nvidia.com/gpu: "8"
      pods: "110"
    conditions:
    - lastHeartbeatTime: "2026-12-31T06:48:00Z"
      lastTransitionTime: "2026-12-31T06:48:00Z"
      message: simulated by muster-sandbox
      reason: KubeletReady
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: simulated
      machineID: ""
      operatingSystem: linux
      osImage: ""
      systemUUID: ""
- apiVersion: muster.dev/v1alpha1
  kind: GPUNode
  metadata:
    creationTimestamp: "2026-12-31T06:48:08Z"
    generation: 4
    name: n0
    ownerReferences:
    - apiVersion: v1
      kind: Node
      name: n0
      uid: 5808c4eb-cac9-4819-b682-f70cfe615869
    resourceVersion: "308"
    uid: ae3a873e-fe2d-4c37-8a68-061878dfdfe4
  status:
    driver: 580.126.20
    gpus:
    - busID: "0000:13:00.0"
      health:
        state: Healthy
      index: 0
      memory: 80Gi
      nics:
      - PIX
      - NODE
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 0
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      pcie:
      - X
      - NODE
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/steady-0
      uuid: GPU-941cd229-2e29-5119-3f15-50f475756bd0
    - busID: 0000:2b:00.0
      health:
        state: Healthy
      index: 1
      memory: 80Gi
      nics:
      - NODE
      - PIX
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 18
      - 0
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      pcie:
      - NODE
      - X
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/steady-0
      uuid: GPU-9bacd857-4cb1-a585-4e11-1e6c8ee1801d
    - busID: "0000:43:00.0"
      health:
        state: Healthy
      index: 2
      memory: 80Gi
      nics:
      - NODE
      - NODE
      - PIX
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 18
      - 18
      - 0
      - 18
      - 18
      - 18
      - 18
      - 18
      pcie:
      - NODE
      - NODE
      - X
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/steady-0
      uuid: GPU-cacb1795-5734-d7ad-4bf8-96f54947576f
    - busID: 0000:5b:00.0
      health:
        state: Healthy
      index: 3
      memory: 80Gi
      nics:
      - NODE
      - NODE
      - NODE
      - PIX
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 18
      - 18
      - 18
      - 0
      - 18
      - 18
      - 18
      - 18
      pcie:
      - NODE
      - NODE
      - NODE
      - X
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/steady-0
      uuid: GPU-39e9909e-588e-1fb4-c61e-5e4e19644d88
    - busID: 0000:73:00.0
      health:
        state: Healthy
      index: 4
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - PIX
      - NODE
      - NODE
      - NODE
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 0
      - 18
      - 18
      - 18
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - X
      - NODE
      - NODE
      - NODE
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/steady-0
      uuid: GPU-25f1e36d-d3e3-4856-a40b-e1bdb8f50dae
    - busID: 0000:8b:00.0
      health:
        state: Healthy
      index: 5
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - PIX
      - NODE
      - NODE
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 18
      - 0
      - 18
      - 18
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - X
      - NODE
      - NODE
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/steady-0
      uuid: GPU-4d65442d-8954-0feb-e3ce-3d51dcb9cd45
    - busID: 0000:a3:00.0
      health:
        state: Healthy
      index: 6
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - PIX
      - NODE
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 0
      - 18
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - X
      - NODE
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/steady-0
      uuid: GPU-3e2c0e5e-7e23-d066-7d2c-f02ed29c94ae
    - busID: 0000:bb:00.0
      health:
        state: Healthy
      index: 7
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - NODE
      - PIX
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 0
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - NODE
      - X
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/steady-0
      uuid: GPU-c3d014e9-a909-442c-b10e-4290c7e75a45
    heartbeat: "2026-12-31T06:48:22Z"
    heartbeatEvery: 5s
    nics:
    - busID: "0000:14:00.0"
      health:
        state: Healthy
      name: mlx5_0
      numaNode: 0
    - busID: 0000:2c:00.0
      health:
        state: Healthy
      name: mlx5_1
      numaNode: 0
    - busID: "0000:44:00.0"
      health:
        state: Healthy
      name: mlx5_2
      numaNode: 0
    - busID: 0000:5c:00.0
      health:
        state: Healthy
      name: mlx5_3
      numaNode: 0
    - busID: 0000:74:00.0
      health:
        state: Healthy
      name: mlx5_4
      numaNode: 1
    - busID: 0000:8c:00.0
      health:
        state: Healthy
      name: mlx5_5
      numaNode: 1
    - busID: 0000:a4:00.0
      health:
        state: Healthy
      name: mlx5_6
      numaNode: 1
    - busID: 0000:bc:00.0
      health:
        state: Healthy
      name: mlx5_7
      numaNode: 1
    pods:
    - activity: Busy
      name: steady-0
      namespace: default
      uid: 553632f0-eeb8-4e44-bdfd-809b3be7906f
      utilization: 100
- apiVersion: muster.dev/v1alpha1
  kind: GPUNode
  metadata:
    creationTimestamp: "2026-12-31T06:48:08Z"
    generation: 4
    name: n1
    ownerReferences:
    - apiVersion: v1
      kind: Node
      name: n1
      uid: 6294f1af-7887-42c9-b4df-d3cc764c8813
    resourceVersion: "307"
    uid: 69e17af8-ab86-4248-9174-9253d0e45c95
  status:
    driver: 580.126.20
    gpus:
    - busID: "0000:13:00.0"
      health:
        state: Healthy
      index: 0
      memory: 80Gi
      nics:
      - PIX
      - NODE
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 0
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      pcie:
      - X
      - NODE
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/steady-1
      uuid: GPU-73a92b2e-e331-c217-1043-e62bdecdd749
    - busID: 0000:2b:00.0
      health:
        state: Healthy
      index: 1
      memory: 80Gi
      nics:
      - NODE
      - PIX
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 18
      - 0
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      pcie:
      - NODE
      - X
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/steady-1
      uuid: GPU-7f7b20b4-0644-c48a-94f7-5488da5ff011
    - busID: "0000:43:00.0"
      health:
        state: Healthy
      index: 2
      memory: 80Gi
      nics:
      - NODE
      - NODE
      - PIX
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 18
      - 18
      - 0
      - 18
      - 18
      - 18
      - 18
      - 18
      pcie:
      - NODE
      - NODE
      - X
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/steady-1
      uuid: GPU-15f04c9a-b8fa-f019-8b6c-42f62f95771b
    - busID: 0000:5b:00.0
      health:
        state: Healthy
      index: 3
      memory: 80Gi
      nics:
      - NODE
      - NODE
      - NODE
      - PIX
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 18
      - 18
      - 18
      - 0
      - 18
      - 18
      - 18
      - 18
      pcie:
      - NODE
      - NODE
      - NODE
      - X
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/steady-1
      uuid: GPU-13d5e84b-c526-79c5-752a-13b441e470e5
    - busID: 0000:73:00.0
      health:
        state: Healthy
      index: 4
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - PIX
      - NODE
      - NODE
      - NODE
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 0
      - 18
      - 18
      - 18
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - X
      - NODE
      - NODE
      - NODE
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/steady-1
      uuid: GPU-bfe8df09-6fcd-d7c5-09b0-a6964896752d
    - busID: 0000:8b:00.0
      health:
        state: Healthy
      index: 5
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - PIX
      - NODE
      - NODE
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 18
      - 0
      - 18
      - 18
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - X
      - NODE
      - NODE
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/steady-1
      uuid: GPU-155d8cda-da6c-7d53-2497-8c635022c4b3
    - busID: 0000:a3:00.0
      health:
        state: Healthy
      index: 6
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - PIX
      - NODE
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 0
      - 18
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - X
      - NODE
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/steady-1
      uuid: GPU-b79da841-0925-a958-36bb-588d2ec5fa44
    - busID: 0000:bb:00.0
      health:
        state: Healthy
      index: 7
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - NODE
      - PIX
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 0
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - NODE
      - X
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/steady-1
      uuid: GPU-19fb773b-80b4-5618-9eb5-81d6c6ce4878
    heartbeat: "2026-12-31T06:48:22Z"
    heartbeatEvery: 5s
    nics:
    - busID: "0000:14:00.0"
      health:
        state: Healthy
      name: mlx5_0
      numaNode: 0
    - busID: 0000:2c:00.0
      health:
        state: Healthy
      name: mlx5_1
      numaNode: 0
    - busID: "0000:44:00.0"
      health:
        state: Healthy
      name: mlx5_2
      numaNode: 0
    - busID: 0000:5c:00.0
      health:
        state: Healthy
      name: mlx5_3
      numaNode: 0
    - busID: 0000:74:00.0
      health:
        state: Healthy
      name: mlx5_4
      numaNode: 1
    - busID: 0000:8c:00.0
      health:
        state: Healthy
      name: mlx5_5
      numaNode: 1
    - busID: 0000:a4:00.0
      health:
        state: Healthy
      name: mlx5_6
      numaNode: 1
    - busID: 0000:bc:00.0
      health:
        state: Healthy
      name: mlx5_7
      numaNode: 1
    pods:
    - activity: Busy
      name: steady-1
      namespace: default
      uid: f3e74c7a-5f09-4641-87aa-928899707bfc
      utilization: 100
- apiVersion: muster.dev/v1alpha1
  kind: GPUNode
  metadata:
    creationTimestamp: "2026-12-31T06:48:08Z"
    generation: 4
    name: n2
    ownerReferences:
    - apiVersion: v1
      kind: Node
      name: n2
      uid: ae745daf-972a-4212-a261-94b219cfc26c
    resourceVersion: "309"
    uid: 795e3103-d70d-4bc9-b7a1-66ba43684b50
  status:
    driver: 580.126.20
    gpus:
    - busID: "0000:13:00.0"
      health:
        state: Healthy
      index: 0
      memory: 80Gi
      nics:
      - PIX
      - NODE
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 0
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      pcie:
      - X
      - NODE
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/borrower-0
      uuid: GPU-abdec34d-017e-b16c-1d15-a6f85eb8499e
    - busID: 0000:2b:00.0
      health:
        state: Healthy
      index: 1
      memory: 80Gi
      nics:
      - NODE
      - PIX
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 18
      - 0
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      pcie:
      - NODE
      - X
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/borrower-0
      uuid: GPU-cb784c4f-0647-e68f-57cd-0840278ed6a9
    - busID: "0000:43:00.0"
      health:
        state: Healthy
      index: 2
      memory: 80Gi
      nics:
      - NODE
      - NODE
      - PIX
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 18
      - 18
      - 0
      - 18
      - 18
      - 18
      - 18
      - 18
      pcie:
      - NODE
      - NODE
      - X
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/borrower-0
      uuid: GPU-10ef6e8d-d25c-b7f6-e956-421d452efeb0
    - busID: 0000:5b:00.0
      health:
        state: Healthy
      index: 3
      memory: 80Gi
      nics:
      - NODE
      - NODE
      - NODE
      - PIX
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 18
      - 18
      - 18
      - 0
      - 18
      - 18
      - 18
      - 18
      pcie:
      - NODE
      - NODE
      - NODE
      - X
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/borrower-0
      uuid: GPU-0ee3ee63-9155-5f6a-2055-4be51db78d62
    - busID: 0000:73:00.0
      health:
        state: Healthy
      index: 4
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - PIX
      - NODE
      - NODE
      - NODE
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 0
      - 18
      - 18
      - 18
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - X
      - NODE
      - NODE
      - NODE
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/borrower-0
      uuid: GPU-34574334-21ed-c922-ca38-86e109043c45
    - busID: 0000:8b:00.0
      health:
        state: Healthy
      index: 5
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - PIX
      - NODE
      - NODE
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 18
      - 0
      - 18
      - 18
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - X
      - NODE
      - NODE
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/borrower-0
      uuid: GPU-9df4c185-f75a-909f-21a0-2b88f390ffcf
    - busID: 0000:a3:00.0
      health:
        state: Healthy
      index: 6
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - PIX
      - NODE
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 0
      - 18
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - X
      - NODE
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/borrower-0
      uuid: GPU-94a2f8f3-4f83-e6ea-070f-216ca4055312
    - busID: 0000:bb:00.0
      health:
        state: Healthy
      index: 7
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - NODE
      - PIX
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 0
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - NODE
      - X
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/borrower-0
      uuid: GPU-27d0f29e-1cee-e910-7b3e-6e6f2f01a719
    heartbeat: "2026-12-31T06:48:22Z"
    heartbeatEvery: 5s
    nics:
    - busID: "0000:14:00.0"
      health:
        state: Healthy
      name: mlx5_0
      numaNode: 0
    - busID: 0000:2c:00.0
      health:
        state: Healthy
      name: mlx5_1
      numaNode: 0
    - busID: "0000:44:00.0"
      health:
        state: Healthy
      name: mlx5_2
      numaNode: 0
    - busID: 0000:5c:00.0
      health:
        state: Healthy
      name: mlx5_3
      numaNode: 0
    - busID: 0000:74:00.0
      health:
        state: Healthy
      name: mlx5_4
      numaNode: 1
    - busID: 0000:8c:00.0
      health:
        state: Healthy
      name: mlx5_5
      numaNode: 1
    - busID: 0000:a4:00.0
      health:
        state: Healthy
      name: mlx5_6
      numaNode: 1
    - busID: 0000:bc:00.0
      health:
        state: Healthy
      name: mlx5_7
      numaNode: 1
    pods:
    - activity: Busy
      name: borrower-0
      namespace: default
      uid: 9a451be2-7c0f-483b-915b-e9ff83597af2
      utilization: 100
- apiVersion: muster.dev/v1alpha1
  kind: GPUNode
  metadata:
    creationTimestamp: "2026-12-31T06:48:09Z"
    generation: 4
    name: n3
    ownerReferences:
    - apiVersion: v1
      kind: Node
      name: n3
      uid: 41502e1b-3ffb-4159-8dbd-614094ee1a7e
    resourceVersion: "310"
    uid: 49b4ac28-0a46-447c-874b-0a757e4c7197
  status:
    driver: 580.126.20
    gpus:
    - busID: "0000:13:00.0"
      health:
        state: Healthy
      index: 0
      memory: 80Gi
      nics:
      - PIX
      - NODE
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 0
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      pcie:
      - X
      - NODE
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/drained-0
      uuid: GPU-156bc4a5-9bd8-b6fa-c1b0-3e421b380aea
    - busID: 0000:2b:00.0
      health:
        state: Healthy
      index: 1
      memory: 80Gi
      nics:
      - NODE
      - PIX
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 18
      - 0
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      pcie:
      - NODE
      - X
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/drained-0
      uuid: GPU-a98de65d-54ef-cb13-ac44-09d71a7baaec
    - busID: "0000:43:00.0"
      health:
        state: Healthy
      index: 2
      memory: 80Gi
      nics:
      - NODE
      - NODE
      - PIX
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 18
      - 18
      - 0
      - 18
      - 18
      - 18
      - 18
      - 18
      pcie:
      - NODE
      - NODE
      - X
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/drained-0
      uuid: GPU-3407af85-ef96-8108-1493-7a210c9e4f50
    - busID: 0000:5b:00.0
      health:
        state: Healthy
      index: 3
      memory: 80Gi
      nics:
      - NODE
      - NODE
      - NODE
      - PIX
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 18
      - 18
      - 18
      - 0
      - 18
      - 18
      - 18
      - 18
      pcie:
      - NODE
      - NODE
      - NODE
      - X
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/drained-0
      uuid: GPU-3eee00d4-e380-1c13-b57d-af6b4db277d6
    - busID: 0000:73:00.0
      health:
        state: Healthy
      index: 4
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - PIX
      - NODE
      - NODE
      - NODE
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 0
      - 18
      - 18
      - 18
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - X
      - NODE
      - NODE
      - NODE
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/drained-0
      uuid: GPU-a3a768cd-d6af-6c9a-ea13-ff687f20441d
    - busID: 0000:8b:00.0
      health:
        state: Healthy
      index: 5
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - PIX
      - NODE
      - NODE
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 18
      - 0
      - 18
      - 18
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - X
      - NODE
      - NODE
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/drained-0
      uuid: GPU-f4cef05e-540c-08b7-f0aa-68d1dee4b7a2
    - busID: 0000:a3:00.0
      health:
        state: Healthy
      index: 6
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - PIX
      - NODE
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 0
      - 18
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - X
      - NODE
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/drained-0
      uuid: GPU-402880a0-bfde-80c7-a65c-2bf5847bcfb6
    - busID: 0000:bb:00.0
      health:
        state: Healthy
      index: 7
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - NODE
      - PIX
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 0
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - NODE
      - X
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/drained-0
      uuid: GPU-27cadc34-036a-ea4c-bdf8-d9914db06d5b
    heartbeat: "2026-12-31T06:48:23Z"
    heartbeatEvery: 5s
    nics:
    - busID: "0000:14:00.0"
      health:
        state: Healthy
      name: mlx5_0
      numaNode: 0
    - busID: 0000:2c:00.0
      health:
        state: Healthy
      name: mlx5_1
      numaNode: 0
    - busID: "0000:44:00.0"
      health:
        state: Healthy
      name: mlx5_2
      numaNode: 0
    - busID: 0000:5c:00.0
      health:
        state: Healthy
      name: mlx5_3
      numaNode: 0
    - busID: 0000:74:00.0
      health:
        state: Healthy
      name: mlx5_4
      numaNode: 1
    - busID: 0000:8c:00.0
      health:
        state: Healthy
      name: mlx5_5
      numaNode: 1
    - busID: 0000:a4:00.0
      health:
        state: Healthy
      name: mlx5_6
      numaNode: 1
    - busID: 0000:bc:00.0
      health:
        state: Healthy
      name: mlx5_7
      numaNode: 1
    pods:
    - activity: Busy
      name: drained-0
      namespace: default
      uid: be825f2e-7771-47db-a3bd-0c62c505fe42
      utilization: 100
- apiVersion: muster.dev/v1alpha1
  kind: GPUNode
  metadata:
    creationTimestamp: "2026-12-31T06:48:08Z"
    generation: 5
    name: n4
    ownerReferences:
    - apiVersion: v1
      kind: Node
      name: n4
      uid: 8a1cc780-e38b-428d-97fd-bc719cc783cc
    resourceVersion: "312"
    uid: b295b774-848a-4c48-8972-3b7232ea649a
  status:
    driver: 580.126.20
    gpus:
    - busID: "0000:13:00.0"
      health:
        state: Healthy
      index: 0
      memory: 80Gi
      nics:
      - PIX
      - NODE
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 0
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      pcie:
      - X
      - NODE
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/shrunk-0
      uuid: GPU-c3b8754d-94a3-eaa4-29ca-5219370e965d
    - busID: 0000:2b:00.0
      health:
        state: Healthy
      index: 1
      memory: 80Gi
      nics:
      - NODE
      - PIX
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 18
      - 0
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      pcie:
      - NODE
      - X
      - NODE
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/shrunk-0
      uuid: GPU-92c2f12b-2d39-9af3-774d-86ef96e07af7
    - busID: "0000:43:00.0"
      health:
        state: Healthy
      index: 2
      memory: 80Gi
      nics:
      - NODE
      - NODE
      - PIX
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 18
      - 18
      - 0
      - 18
      - 18
      - 18
      - 18
      - 18
      pcie:
      - NODE
      - NODE
      - X
      - NODE
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      use:
        idleSince: "2026-12-31T06:48:19Z"
      uuid: GPU-d35084cd-84c7-71ae-8420-34e413d436eb
    - busID: 0000:5b:00.0
      health:
        reason: 'Xid 79: it has fallen off the bus'
        since: "2026-12-31T06:48:12Z"
        state: Failed
      index: 3
      memory: 80Gi
      nics:
      - NODE
      - NODE
      - NODE
      - PIX
      - SYS
      - SYS
      - SYS
      - SYS
      numaNode: 0
      nvlinks:
      - 18
      - 18
      - 18
      - 0
      - 18
      - 18
      - 18
      - 18
      pcie:
      - NODE
      - NODE
      - NODE
      - X
      - SYS
      - SYS
      - SYS
      - SYS
      product: NVIDIA H100 80GB HBM3
      uuid: GPU-f74710f4-4e4f-f17e-e99e-9068b390b769
    - busID: 0000:73:00.0
      health:
        state: Healthy
      index: 4
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - PIX
      - NODE
      - NODE
      - NODE
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 0
      - 18
      - 18
      - 18
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - X
      - NODE
      - NODE
      - NODE
      product: NVIDIA H100 80GB HBM3
      use:
        idleSince: "2026-12-31T06:48:19Z"
      uuid: GPU-16064732-6bfa-ed67-c69f-6a1ece315006
    - busID: 0000:8b:00.0
      health:
        state: Healthy
      index: 5
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - PIX
      - NODE
      - NODE
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 18
      - 0
      - 18
      - 18
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - X
      - NODE
      - NODE
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/shrunk-1
      uuid: GPU-1cf2429f-6a0b-5eda-ae30-5620d5923a05
    - busID: 0000:a3:00.0
      health:
        state: Healthy
      index: 6
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - PIX
      - NODE
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 0
      - 18
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - X
      - NODE
      product: NVIDIA H100 80GB HBM3
      use:
        pods:
        - default/shrunk-1
      uuid: GPU-30f0a1c2-5c74-ce88-40dc-8b89da0f37cb
    - busID: 0000:bb:00.0
      health:
        state: Healthy
      index: 7
      memory: 80Gi
      nics:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - NODE
      - PIX
      numaNode: 1
      nvlinks:
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 18
      - 0
      pcie:
      - SYS
      - SYS
      - SYS
      - SYS
      - NODE
      - NODE
      - NODE
      - X
      product: NVIDIA H100 80GB HBM3
      use:
        idleSince: "2026-12-31T06:48:09Z"
      uuid: GPU-0300c3fd-b377-7c8f-261b-9e12271f8606
    heartbeat: "2026-12-31T06:48:26Z"
    heartbeatEvery: 5s
    nics:
    - busID: "0000:14:00.0"
      health:
        state: Healthy
      name: mlx5_0
      numaNode: 0
    - busID: 0000:2c:00.0
      health:
        state: Healthy
      name: mlx5_1
      numaNode: 0
    - busID: "0000:44:00.0"
      health:
        state: Healthy
      name: mlx5_2
      numaNode: 0
    - busID: 0000:5c:00.0
      health:
        state: Healthy
      name: mlx5_3
      numaNode: 0
    - busID: 0000:74:00.0
      health:
        state: Healthy
      name: mlx5_4
      numaNode: 1
    - busID: 0000:8c:00.0
      health:
        state: Healthy
      name: mlx5_5
      numaNode: 1
    - busID: 0000:a4:00.0
      health:
        state: Healthy
      name: mlx5_6
      numaNode: 1
    - busID: 0000:bc:00.0
      health:
        state: Healthy
      name: mlx5_7
      numaNode: 1
    pods:
    - activity: Busy
      name: shrunk-0
      namespace: default
      uid: 0d400ffd-ad3f-420c-9879-456cddecc10a
      utilization: 100
    - activity: Busy
      name: shrunk-1
      namespace: default
      uid: ea97c5f9-86ca-4b41-8af7-a3ed1ea9a998
      utilization: 100
- apiVersion: muster.dev/v1alpha1
  kind: Queue
  metadata:
    creationTimestamp: "2026-12-31T06:48:12Z"
    generation: 1
    name: speech
    resourceVersion: "305"
    uid: a5f58be3-ca47-4750-a097-a9b3d435ccca
  spec:
    quota:
      gpu: 16
    weight: 2
  status:
    borrowed:
      gpu: "0"
    conditions:
    - lastTransitionTime: "2026-12-31T06:48:12Z"
      message: ""
      reason: Valid
      status: "True"
      type: Valid
    entitlement:
      gpu: "12"
    quota:
      gpu: "16"
    recentUse:
      gpus: 3.4e-05
      time: "2026-12-31T06:48:18Z"
    used:
      gpu: "4"
    waiting:
      gpu: "8"
    waitingGangs: 1
- apiVersion: muster.dev/v1alpha1
  kind: Queue
  metadata:
    creationTimestamp: "2026-12-31T06:48:11Z"
    generation: 1
    name: vision
    resourceVersion: "304"
    uid: b55ea64d-813f-4dd5-9eb7-356c72535b9d
  spec:
    limit:
      gpu: 32
    quota:
      gpu: 16
  status:
    borrowed:
      gpu: "16"
    conditions:
    - lastTransitionTime: "2026-12-31T06:48:12Z"
      message: ""
      reason: Valid
      status: "True"
      type: Valid
    entitlement:
      gpu: "27"
    quota:
      gpu: "16"
    recentUse:
      gpus: 0.001633
      time: "2026-12-31T06:48:21Z"
    used:
      gpu: "32"
    waiting:
      gpu: "0"
    waitingGangs: 0
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      muster.dev/checkpoint-by: "2026-12-31T06:58:21Z"
      muster.dev/checkpoint-timeout: 1h
      muster.dev/gang-size: "1"
      placement.muster.dev/run: 9a451be2-7c0f-483b-915b-e9ff83597af2
      placement.muster.dev/terms: '{"gang":"borrower","size":1,"queue":"vision","checkpointTimeout":"1h0m0s"}'
      sandbox.muster.dev/gpus: 0|1|2|3|4|5|6|7
      sandbox.muster.dev/started-at: "2026-12-31T06:48:15.022168118Z"
    creationTimestamp: "2026-12-31T06:48:14Z"
    generation: 1
    labels:
      muster.dev/gang: borrower
      muster.dev/queue: vision
    name: borrower-0
    namespace: default
    resourceVersion: "295"
    uid: 9a451be2-7c0f-483b-915b-e9ff83597af2
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "8"
        requests:
          nvidia.com/gpu: "8"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-ss25p
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: n2
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: muster
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-ss25p
      projected:
        defaultMode: 420
        sources:
        - serviceAccountToken:
            expirationSeconds: 3607
            path: token
        - configMap:
            items:
            - key: ca.crt
              path: ca.crt
            name: kube-root-ca.crt
        - downwardAPI:
            items:
            - fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
              path: namespace
  status:
    conditions:
    - lastProbeTime: "2026-12-31T06:58:21Z"
      lastTransitionTime: "2026-12-31T06:48:21Z"
      message: 'gang borrower makes room for gang default/preemptor of queue speech:
        queue speech stays within its quota of 16 GPUs, and queue vision uses 24 where
        its quota is 16'
      reason: Reclaimed
      status: "True"
      type: muster.dev/Evicting
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:14Z"
      observedGeneration: 1
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:15Z"
      observedGeneration: 1
      status: "True"
      type: PodReadyToStartContainers
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:15Z"
      observedGeneration: 1
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:15Z"
      observedGeneration: 1
      status: "True"
      type: Ready
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:15Z"
      observedGeneration: 1
      status: "True"
      type: ContainersReady
    containerStatuses:
    - containerID: sandbox://9a451be2-7c0f-483b-915b-e9ff83597af2-main
      image: none
      imageID: ""
      lastState: {}
      name: main
      ready: true
      restartCount: 0
      started: true
      state:
        running:
          startedAt: "2026-12-31T06:48:15Z"
    observedGeneration: 1
    phase: Running
    qosClass: BestEffort
    startTime: "2026-12-31T06:48:15Z"
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      muster.dev/checkpoint-by: "2026-12-31T07:48:21Z"
      muster.dev/checkpoint-timeout: 1h
      muster.dev/gang-size: "1"
      placement.muster.dev/run: be825f2e-7771-47db-a3bd-0c62c505fe42
      placement.muster.dev/terms: '{"gang":"drained","size":1,"queue":"vision","checkpointTimeout":"1h0m0s"}'
      sandbox.muster.dev/gpus: 0|1|2|3|4|5|6|7
      sandbox.muster.dev/started-at: "2026-12-31T06:48:15.803188092Z"
    creationTimestamp: "2026-12-31T06:48:15Z"
    generation: 1
    labels:
      muster.dev/gang: drained
      muster.dev/queue: vision
    name: drained-0
    namespace: default
    resourceVersion: "292"
    uid: be825f2e-7771-47db-a3bd-0c62c505fe42
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "8"
        requests:
          nvidia.com/gpu: "8"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-5m6vm
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: n3
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: muster
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-5m6vm
      projected:
        defaultMode: 420
        sources:
        - serviceAccountToken:
            expirationSeconds: 3607
            path: token
        - configMap:
            items:
            - key: ca.crt
              path: ca.crt
            name: kube-root-ca.crt
        - downwardAPI:
            items:
            - fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
              path: namespace
  status:
    conditions:
    - lastProbeTime: "2026-12-31T07:48:21Z"
      lastTransitionTime: "2026-12-31T06:48:20Z"
      message: gang drained leaves node n3, which is drained for maintenance
      reason: Drained
      status: "True"
      type: muster.dev/Evicting
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:15Z"
      observedGeneration: 1
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:15Z"
      observedGeneration: 1
      status: "True"
      type: PodReadyToStartContainers
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:15Z"
      observedGeneration: 1
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:15Z"
      observedGeneration: 1
      status: "True"
      type: Ready
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:15Z"
      observedGeneration: 1
      status: "True"
      type: ContainersReady
    containerStatuses:
    - containerID: sandbox://be825f2e-7771-47db-a3bd-0c62c505fe42-main
      image: none
      imageID: ""
      lastState: {}
      name: main
      ready: true
      restartCount: 0
      started: true
      state:
        running:
          startedAt: "2026-12-31T06:48:15Z"
    observedGeneration: 1
    phase: Running
    qosClass: BestEffort
    startTime: "2026-12-31T06:48:15Z"
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      muster.dev/checkpoint-timeout: 1h
      muster.dev/gang-size: "1"
    creationTimestamp: "2026-12-31T06:48:21Z"
    generation: 1
    labels:
      muster.dev/gang: preemptor
      muster.dev/queue: speech
    name: preemptor-0
    namespace: default
    resourceVersion: "302"
    uid: 56369ff1-e448-4233-b94c-3e28c064e41a
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "8"
        requests:
          nvidia.com/gpu: "8"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-bdvm7
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: muster
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-bdvm7
      projected:
        defaultMode: 420
        sources:
        - serviceAccountToken:
            expirationSeconds: 3607
            path: token
        - configMap:
            items:
            - key: ca.crt
              path: ca.crt
            name: kube-root-ca.crt
        - downwardAPI:
            items:
            - fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
              path: namespace
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:21Z"
      message: gang preemptor has its room, and waits for gang default/borrower to
        leave it
      observedGeneration: 1
      reason: WaitingForVictims
      status: "False"
      type: PodScheduled
    phase: Pending
    qosClass: BestEffort
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      muster.dev/checkpoint-timeout: 1h
      muster.dev/gang-size: "3"
      placement.muster.dev/finished: '{"":1}'
      placement.muster.dev/run: 0d400ffd-ad3f-420c-9879-456cddecc10a
      placement.muster.dev/terms: '{"gang":"shrunk","size":3,"queue":"speech","checkpointTimeout":"1h0m0s"}'
      sandbox.muster.dev/gpus: 0|1
      sandbox.muster.dev/started-at: "2026-12-31T06:48:17.426700854Z"
    creationTimestamp: "2026-12-31T06:48:16Z"
    generation: 1
    labels:
      muster.dev/gang: shrunk
      muster.dev/queue: speech
    name: shrunk-0
    namespace: default
    resourceVersion: "290"
    uid: 0d400ffd-ad3f-420c-9879-456cddecc10a
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "2"
        requests:
          nvidia.com/gpu: "2"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-bdkbx
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: n4
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: muster
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-bdkbx
      projected:
        defaultMode: 420
        sources:
        - serviceAccountToken:
            expirationSeconds: 3607
            path: token
        - configMap:
            items:
            - key: ca.crt
              path: ca.crt
            name: kube-root-ca.crt
        - downwardAPI:
            items:
            - fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
              path: namespace
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:17Z"
      observedGeneration: 1
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:17Z"
      observedGeneration: 1
      status: "True"
      type: PodReadyToStartContainers
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:17Z"
      observedGeneration: 1
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:17Z"
      observedGeneration: 1
      status: "True"
      type: Ready
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:17Z"
      observedGeneration: 1
      status: "True"
      type: ContainersReady
    containerStatuses:
    - containerID: sandbox://0d400ffd-ad3f-420c-9879-456cddecc10a-main
      image: none
      imageID: ""
      lastState: {}
      name: main
      ready: true
      restartCount: 0
      started: true
      state:
        running:
          startedAt: "2026-12-31T06:48:17Z"
    observedGeneration: 1
    phase: Running
    qosClass: BestEffort
    startTime: "2026-12-31T06:48:17Z"
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      muster.dev/checkpoint-timeout: 1h
      muster.dev/gang-size: "3"
      placement.muster.dev/run: 0d400ffd-ad3f-420c-9879-456cddecc10a
      placement.muster.dev/terms: '{"gang":"shrunk","size":3,"queue":"speech","checkpointTimeout":"1h0m0s"}'
      sandbox.muster.dev/gpus: 5|6
      sandbox.muster.dev/started-at: "2026-12-31T06:48:17.431419947Z"
    creationTimestamp: "2026-12-31T06:48:17Z"
    generation: 1
    labels:
      muster.dev/gang: shrunk
      muster.dev/queue: speech
    name: shrunk-1
    namespace: default
    resourceVersion: "280"
    uid: ea97c5f9-86ca-4b41-8af7-a3ed1ea9a998
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "2"
        requests:
          nvidia.com/gpu: "2"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-gqtn5
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: n4
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: muster
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-gqtn5
      projected:
        defaultMode: 420
        sources:
        - serviceAccountToken:
            expirationSeconds: 3607
            path: token
        - configMap:
            items:
            - key: ca.crt
              path: ca.crt
            name: kube-root-ca.crt
        - downwardAPI:
            items:
            - fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
              path: namespace
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:17Z"
      observedGeneration: 1
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:17Z"
      observedGeneration: 1
      status: "True"
      type: PodReadyToStartContainers
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:17Z"
      observedGeneration: 1
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:17Z"
      observedGeneration: 1
      status: "True"
      type: Ready
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:17Z"
      observedGeneration: 1
      status: "True"
      type: ContainersReady
    containerStatuses:
    - containerID: sandbox://ea97c5f9-86ca-4b41-8af7-a3ed1ea9a998-main
      image: none
      imageID: ""
      lastState: {}
      name: main
      ready: true
      restartCount: 0
      started: true
      state:
        running:
          startedAt: "2026-12-31T06:48:17Z"
    observedGeneration: 1
    phase: Running
    qosClass: BestEffort
    startTime: "2026-12-31T06:48:17Z"
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      muster.dev/checkpoint-timeout: 1h
      muster.dev/gang-size: "2"
      placement.muster.dev/run: 553632f0-eeb8-4e44-bdfd-809b3be7906f
      placement.muster.dev/terms: '{"gang":"steady","size":2,"queue":"vision","checkpointTimeout":"1h0m0s"}'
      sandbox.muster.dev/gpus: 0|1|2|3|4|5|6|7
      sandbox.muster.dev/started-at: "2026-12-31T06:48:13.967380264Z"
    creationTimestamp: "2026-12-31T06:48:13Z"
    generation: 1
    labels:
      muster.dev/gang: steady
      muster.dev/queue: vision
    name: steady-0
    namespace: default
    resourceVersion: "258"
    uid: 553632f0-eeb8-4e44-bdfd-809b3be7906f
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "8"
        requests:
          nvidia.com/gpu: "8"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-fzc5g
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: n0
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: muster
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-fzc5g
      projected:
        defaultMode: 420
        sources:
        - serviceAccountToken:
            expirationSeconds: 3607
            path: token
        - configMap:
            items:
            - key: ca.crt
              path: ca.crt
            name: kube-root-ca.crt
        - downwardAPI:
            items:
            - fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
              path: namespace
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:13Z"
      observedGeneration: 1
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:13Z"
      observedGeneration: 1
      status: "True"
      type: PodReadyToStartContainers
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:13Z"
      observedGeneration: 1
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:13Z"
      observedGeneration: 1
      status: "True"
      type: Ready
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:13Z"
      observedGeneration: 1
      status: "True"
      type: ContainersReady
    containerStatuses:
    - containerID: sandbox://553632f0-eeb8-4e44-bdfd-809b3be7906f-main
      image: none
      imageID: ""
      lastState: {}
      name: main
      ready: true
      restartCount: 0
      started: true
      state:
        running:
          startedAt: "2026-12-31T06:48:13Z"
    observedGeneration: 1
    phase: Running
    qosClass: BestEffort
    startTime: "2026-12-31T06:48:13Z"
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      muster.dev/checkpoint-timeout: 1h
      muster.dev/gang-size: "2"
      placement.muster.dev/run: 553632f0-eeb8-4e44-bdfd-809b3be7906f
      placement.muster.dev/terms: '{"gang":"steady","size":2,"queue":"vision","checkpointTimeout":"1h0m0s"}'
      sandbox.muster.dev/gpus: 0|1|2|3|4|5|6|7
      sandbox.muster.dev/started-at: "2026-12-31T06:48:13.97097124Z"
    creationTimestamp: "2026-12-31T06:48:13Z"
    generation: 1
    labels:
      muster.dev/gang: steady
      muster.dev/queue: vision
    name: steady-1
    namespace: default
    resourceVersion: "257"
    uid: f3e74c7a-5f09-4641-87aa-928899707bfc
  spec:
    containers:
    - image: none
      imagePullPolicy: Always
      name: main
      resources:
        limits:
          nvidia.com/gpu: "8"
        requests:
          nvidia.com/gpu: "8"
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-rk8dh
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    nodeName: n1
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: muster
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-rk8dh
      projected:
        defaultMode: 420
        sources:
        - serviceAccountToken:
            expirationSeconds: 3607
            path: token
        - configMap:
            items:
            - key: ca.crt
              path: ca.crt
            name: kube-root-ca.crt
        - downwardAPI:
            items:
            - fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
              path: namespace
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:13Z"
      observedGeneration: 1
      status: "True"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:13Z"
      observedGeneration: 1
      status: "True"
      type: PodReadyToStartContainers
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:13Z"
      observedGeneration: 1
      status: "True"
      type: Initialized
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:13Z"
      observedGeneration: 1
      status: "True"
      type: Ready
    - lastProbeTime: null
      lastTransitionTime: "2026-12-31T06:48:13Z"
      observedGeneration: 1
      status: "True"
      type: ContainersReady
    containerStatuses:
    - containerID: sandbox://f3e74c7a-5f09-4641-87aa-928899707bfc-main
      image: none
      imageID: ""
      lastState: {}
      name: main
      ready: true
      restartCount: 0
      started: true
      state:
        running:
          startedAt: "2026-12-31T06:48:13Z"
    observedGeneration: 1
    phase: Running
    qosClass: BestEffort
    startTime: "2026-12-31T06:48:13Z"
kind: List
metadata:
  resourceVersion: ""
