# Made from pkg/apis/v1alpha1 by hack/generate.sh. Deleting a CRD deletes its objects, so helm uninstall leaves it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: gpunodes.muster.dev
spec:
  group: muster.dev
  names:
    kind: GPUNode
    listKind: GPUNodeList
    plural: gpunodes
    singular: gpunode
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.gpus[0].product
      name: Product
      type: string
    - jsonPath: .status.gpus[0].memory
      name: Memory
      type: string
    - jsonPath: .status.gpus[?(@.health.state=="Failed")].index
      name: Failed GPU
      type: integer
    - jsonPath: .status.gpus[?(@.health.state=="Failed")].health.reason
      name: Failure
      type: string
    - jsonPath: .status.gpus[?(@.health.state=="Degraded")].health.reason
      name: Degraded
      type: string
    - jsonPath: .status.unknown[0]
      name: Unknown
      type: string
    - jsonPath: .status.heartbeat
      name: Heartbeat
      type: date
    - jsonPath: .status.clique
      name: Clique
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          A GPUNode describes the GPUs of the node of the same name. The columns of kubectl get show the first GPU,
          the first that has failed, the first that is degraded, and the first thing that the agent cannot see.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          status:
            description: What was last seen of the node.
            properties:
              bootID:
                description: The kernel's boot id. An agent takes over nothing from
                  another boot.
                maxLength: 128
                type: string
              clique:
                description: The multi-node NVLink domain, as the label nvidia.com/gpu.clique
                  names it.
                maxLength: 253
                type: string
              driver:
                description: The version of the GPU driver.
                maxLength: 128
                type: string
              gpus:
                description: The physical GPUs, each with its row of the link matrix.
                  A row that is left out is unknown.
                items:
                  description: GPU is one physical GPU, and its row of the link matrix.
                    A list that is left out is unknown.
                  properties:
                    busID:
                      description: The PCI address, such as 0000:3b:00.0.
                      maxLength: 32
                      type: string
                    health:
                      description: How far the device can be trusted.
                      properties:
                        contained:
                          description: Set for a failed GPU whose running work is
                            unharmed. That work gets its checkpoint notice before
                            it is evicted.
                          type: boolean
                        reason:
                          description: Why the device is not healthy.
                          maxLength: 1024
                          type: string
                        since:
                          description: When the device ceased to be healthy.
                          format: date-time
                          type: string
                        state:
                          description: It is left out where unknown.
                          enum:
                          - Healthy
                          - Degraded
                          - Failed
                          type: string
                      type: object
                    index:
                      description: The GPU's number in nvidia-smi.
                      minimum: 0
                      type: integer
                    memory:
                      description: The GPU's memory, as a quantity such as 80Gi.
                      maxLength: 24
                      minimum: 0
                      pattern: ^[0-9]+([.][0-9]+)?([kMGTP]|[KMGTP]i|e[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    mig:
                      description: The slices that have been cut from the GPU.
                      items:
                        description: MIGInstance is a slice that has been cut from
                          a GPU.
                        properties:
                          profile:
                            description: A name such as 3g.40gb.
                            maxLength: 64
                            type: string
                          uuid:
                            maxLength: 128
                            type: string
                        required:
                        - uuid
                        type: object
                      maxItems: 64
                      type: array
                    minor:
                      description: The number in /dev/nvidia0. NVIDIA's DRA driver
                        names the device by it.
                      minimum: 0
                      type: integer
                    nics:
                      description: The path over PCIe to each of the node's NICs,
                        in their order.
                      items:
                        description: Distance is a path over PCIe, as nvidia-smi topo
                          -m writes it.
                        enum:
                        - PIX
                        - PXB
                        - PHB
                        - NODE
                        - SYS
                        - ""
                        type: string
                      maxItems: 256
                      type: array
                    numaNode:
                      description: The NUMA node of the nearest CPUs. It is left out
                        where unknown.
                      minimum: 0
                      type: integer
                    nvlinks:
                      description: The number of NVLinks to each of the node's GPUs,
                        in their order, directly or through a switch.
                      items:
                        maximum: 255
                        minimum: 0
                        type: integer
                      maxItems: 64
                      type: array
                    pcie:
                      description: |-
                        The path over PCIe to each of the node's GPUs, in their order, as nvidia-smi topo -m writes it.
                        X is the GPU itself. An empty entry is unknown, and counts as SYS.
                      items:
                        description: Distance is a path over PCIe, as nvidia-smi topo
                          -m writes it.
                        enum:
                        - X
                        - PIX
                        - PXB
                        - PHB
                        - NODE
                        - SYS
                        - ""
                        type: string
                      maxItems: 64
                      type: array
                    product:
                      description: The model's name.
                      maxLength: 128
                      type: string
                    use:
                      description: Who has the GPU, and whether they work it.
                      properties:
                        idleSince:
                          description: Set while the GPU is known to do nothing.
                          format: date-time
                          type: string
                        pods:
                          description: The pods that hold it or a part of it, as namespace/name.
                          items:
                            maxLength: 317
                            type: string
                          maxItems: 256
                          type: array
                      type: object
                    uuid:
                      description: The identifier that the driver gives it.
                      maxLength: 128
                      type: string
                  required:
                  - index
                  type: object
                maxItems: 64
                type: array
              heartbeat:
                description: When the node was last seen. An object without one, as
                  written by hand, never goes stale.
                format: date-time
                type: string
              heartbeatEvery:
                description: The longest that the agent means to leave between two
                  writes. The list of pods is believed for twice that.
                maxLength: 32
                type: string
              lacks:
                description: The sources that the agent cannot reach, for programs.
                items:
                  description: Lack is one cause for which a source cannot be reached.
                  properties:
                    message:
                      description: The cause, which is also a sentence under unknown.
                      maxLength: 1024
                      type: string
                    source:
                      description: The source.
                      maxLength: 63
                      type: string
                  required:
                  - source
                  type: object
                maxItems: 64
                type: array
              nics:
                description: The InfiniBand and RoCE adapters.
                items:
                  description: NIC is an InfiniBand or RoCE adapter.
                  properties:
                    busID:
                      description: The PCI address, such as 0000:3b:00.0.
                      maxLength: 32
                      type: string
                    health:
                      description: How far the device can be trusted.
                      properties:
                        contained:
                          description: Set for a failed GPU whose running work is
                            unharmed. That work gets its checkpoint notice before
                            it is evicted.
                          type: boolean
                        reason:
                          description: Why the device is not healthy.
                          maxLength: 1024
                          type: string
                        since:
                          description: When the device ceased to be healthy.
                          format: date-time
                          type: string
                        state:
                          description: It is left out where unknown.
                          enum:
                          - Healthy
                          - Degraded
                          - Failed
                          type: string
                      type: object
                    name:
                      description: The device's name, such as mlx5_0.
                      maxLength: 64
                      type: string
                    numaNode:
                      description: The NUMA node of the nearest CPUs. It is left out
                        where unknown.
                      minimum: 0
                      type: integer
                  required:
                  - name
                  type: object
                maxItems: 256
                type: array
              pods:
                description: Each pod that holds any of the GPUs, and what it does
                  with them.
                items:
                  description: PodActivity says what one pod does with its GPUs.
                  properties:
                    activity:
                      description: It is left out where unknown.
                      enum:
                      - Busy
                      - Idle
                      - Starved
                      type: string
                    name:
                      maxLength: 253
                      type: string
                    namespace:
                      maxLength: 63
                      type: string
                    since:
                      description: An Idle or Starved pod has been so without a break
                        from then until the heartbeat.
                      format: date-time
                      type: string
                    starvedOf:
                      description: What a Starved pod's processes wait for.
                      enum:
                      - CPU
                      - Memory
                      - IO
                      type: string
                    uid:
                      description: It is left out until the agent has it from the
                        API server.
                      maxLength: 128
                      type: string
                    utilization:
                      description: The mean over the pod's GPUs and over the time
                        between two heartbeats, in percent.
                      maximum: 100
                      minimum: 0
                      type: integer
                  required:
                  - name
                  - namespace
                  type: object
                maxItems: 1024
                type: array
              unknown:
                description: What the agent cannot see, and why.
                items:
                  maxLength: 1024
                  type: string
                maxItems: 64
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
