apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpunodes.muster.dev
  # Deleting a CRD deletes its objects, so helm uninstall leaves it.
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: muster.dev
  scope: Cluster
  names: {kind: GPUNode, listKind: GPUNodeList, plural: gpunodes, singular: gpunode}
  versions:
    # There is no status subresource, so that one write creates the object whole.
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Product, type: string, jsonPath: '.status.gpus[0].product'}
        - {name: Memory, type: string, jsonPath: '.status.gpus[0].memory'}
        - {name: Failed GPU, type: integer, jsonPath: '.status.gpus[?(@.health.state=="Failed")].index'}
        - {name: Failure, type: string, jsonPath: '.status.gpus[?(@.health.state=="Failed")].health.reason'}
        - {name: Degraded, type: string, jsonPath: '.status.gpus[?(@.health.state=="Degraded")].health.reason'}
        - {name: Unknown, type: string, jsonPath: '.status.unknown[0]'}
        - {name: Heartbeat, type: date, jsonPath: .status.heartbeat}
        - {name: Clique, type: string, priority: 1, jsonPath: .status.clique}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            A GPUNode describes the GPUs of the node of the same name. The columns of kubectl get show the first GPU,
            the first that has failed, the first that is degraded, and the first thing that the agent cannot see.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            status:
              description: What was last seen of the node.
              type: object
              properties:
                heartbeat:
                  description: When the node was last seen. An object without one, as written by hand, never goes stale.
                  type: string
                  format: date-time
                heartbeatEvery:
                  description: The longest that the agent means to leave between two writes. The list of pods is believed for twice that.
                  type: string
                  maxLength: 32
                bootID: {description: The kernel's boot id. An agent takes over nothing from another boot., type: string, maxLength: 128}
                driver: {description: The version of the GPU driver., type: string, maxLength: 128}
                unknown:
                  description: What the agent cannot see, and why.
                  type: array
                  maxItems: 64
                  items: {type: string, maxLength: 1024}
                pods:
                  description: Each pod that holds any of the GPUs, and what it does with them.
                  type: array
                  maxItems: 1024
                  items:
                    type: object
                    required: [namespace, name]
                    properties:
                      namespace: {type: string, maxLength: 63}
                      name: {type: string, maxLength: 253}
                      uid: {type: string, maxLength: 128}
                      activity: {description: It is left out where unknown., type: string, enum: [Busy, Idle, Starved]}
                      since:
                        description: An Idle or Starved pod has been so without a break from then until the heartbeat.
                        type: string
                        format: date-time
                      starvedOf: {description: What a Starved pod's processes wait for., type: string, enum: [CPU, Memory, IO]}
                      utilization:
                        description: The mean over the pod's GPUs and over the time between two heartbeats, in percent.
                        type: integer
                        minimum: 0
                        maximum: 100
                clique:
                  description: The multi-node NVLink domain, as the label nvidia.com/gpu.clique names it.
                  type: string
                  maxLength: 253
                gpus:
                  description: The physical GPUs, each with its row of the link matrix. A row that is left out is unknown.
                  type: array
                  maxItems: 64
                  items:
                    type: object
                    required: [index]
                    properties:
                      index: {description: The GPU's number in nvidia-smi., type: integer, minimum: 0}
                      uuid: {description: The identifier that the driver gives it., type: string, maxLength: 128}
                      minor: {description: The number in /dev/nvidia0., type: integer, minimum: 0}
                      product: {description: The model's name., type: string, maxLength: 128}
                      busID: &busID
                        description: The PCI address, such as 0000:3b:00.0.
                        type: string
                        maxLength: 32
                      memory:
                        description: The GPU's memory, as a quantity such as 80Gi.
                        x-kubernetes-int-or-string: true
                        maxLength: 24
                        minimum: 0
                        pattern: '^[0-9]+([.][0-9]+)?([kMGTP]|[KMGTP]i|e[0-9]{1,2})?$'
                      numaNode: &numaNode
                        description: The NUMA node of the nearest CPUs. It is left out where unknown.
                        type: integer
                        minimum: 0
                      mig:
                        description: The slices that have been cut from the GPU.
                        type: array
                        maxItems: 64
                        items:
                          type: object
                          required: [uuid]
                          properties:
                            uuid: {type: string, maxLength: 128}
                            profile: {description: A name such as 3g.40gb., type: string, maxLength: 64}
                      nvlinks:
                        description: The number of NVLinks to each of the node's GPUs, in their order, directly or through a switch.
                        type: array
                        maxItems: 64
                        items: {type: integer, minimum: 0, maximum: 255}
                      pcie:
                        description: >-
                          The path over PCIe to each of the node's GPUs, in their order, as nvidia-smi topo -m writes it.
                          X is the GPU itself. An empty entry is unknown, and counts as SYS.
                        type: array
                        maxItems: 64
                        items: {type: string, enum: [X, PIX, PXB, PHB, NODE, SYS, ""]}
                      nics:
                        description: The path over PCIe to each of the node's NICs, in their order.
                        type: array
                        maxItems: 256
                        items: {type: string, enum: [PIX, PXB, PHB, NODE, SYS, ""]}
                      health: &health
                        description: How far the device can be trusted.
                        type: object
                        properties:
                          state: {description: It is left out where unknown., type: string, enum: [Healthy, Degraded, Failed]}
                          reason: {description: Why the device is not healthy., type: string, maxLength: 1024}
                          since: {description: When the device ceased to be healthy., type: string, format: date-time}
                      use:
                        description: Who has the GPU, and whether they work it.
                        type: object
                        properties:
                          pods:
                            description: The pods that hold it or a part of it, as namespace/name.
                            type: array
                            maxItems: 256
                            items: {type: string, maxLength: 317}
                          idleSince:
                            description: Set while the GPU is known to do nothing.
                            type: string
                            format: date-time
                nics:
                  description: The InfiniBand and RoCE adapters.
                  type: array
                  maxItems: 256
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {description: "The device's name, such as mlx5_0.", type: string, maxLength: 64}
                      busID: *busID
                      numaNode: *numaNode
                      health: *health
