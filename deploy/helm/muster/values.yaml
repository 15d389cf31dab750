image:
  # Required. Where you pushed muster-scheduler and muster-agent: the part of their names before the last slash.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # The names of Secrets in the release's namespace.
  pullSecrets: []

crds:
  # Install the CRDs and upgrade them with the chart. An uninstall keeps them, and so every Queue.
  install: true

# More owners of pods for the scheduler and muster-viewer to read, and for the policies on muster.dev/user to cover,
# as [{apiGroups: [example.com], resources: [trainings]}].
extraWorkloads: []

# Other schedulers that may place GPU pods in namespaces that have a queue, as [default-scheduler, volcano]. It is for a migration:
# their pods count against the queue, but no limit stops them.
allowedSchedulers: []

# The groups that may read all Queues and Bookings, and so every team's quota, use and budget. With [], only those whom you give a role may.
queueViewers: ["system:authenticated"]

# From Kubernetes 1.36, write the submitter's name on Muster's work, as muster.dev/user. Work without a name belongs to its namespace.
fillInUser: true

scheduler:
  replicas: 2
  # The replicas prefer different values of these node labels. Add topology.kubernetes.io/zone only if every node has it.
  spreadOver: [kubernetes.io/hostname]
  # A KubeSchedulerConfiguration, as a map or by --set-file. It needs only what differs from Muster's defaults.
  config:
  # Grant the right to create the pods that pull images for waiting gangs.
  prefetch: true
  extraArgs: []
  env: []
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    # Memory grows with the pods of the whole cluster. A CPU limit would leave gangs partly bound for longer.
    limits: {memory: 8Gi}
  priorityClassName: system-cluster-critical
  nodeSelector: {}
  affinity: {}
  # Its pods always tolerate its own taint, muster.dev/held, too.
  tolerations: []
  podLabels: {}
  podAnnotations: {}

agent:
  enabled: true
  # A privileged agent finds the driver among the node's files. One that is not needs NVIDIA's container runtime, as the nodes'
  # default or by runtimeClassName. Unless you say otherwise, it is privileged if no runtime class is named.
  privileged:
  runtimeClassName: ""
  # A folder of the node in which a privileged agent looks for the driver, before the usual ones.
  driverRoot: ""
  # Let an agent that is not privileged see MIG instances, which takes the capability SYS_ADMIN.
  mig: false
  # The kubelet's --root-dir.
  kubeletRoot: /var/lib/kubelet
  # The port of /metrics, /healthz and /readyz.
  port: 9410
  extraArgs: []
  env: []
  extraVolumes: []
  extraVolumeMounts: []
  resources:
    # With any request, Kubernetes would preempt a job to start the agent on a node that is full.
    requests: {cpu: 0, memory: 0}
    limits: {memory: 256Mi}
  priorityClassName: system-node-critical
  # With neither of these two, it runs on the nodes whose labels say that they have NVIDIA GPUs.
  nodeSelector: {}
  affinity: {}
  tolerations: [{operator: Exists}]
  podLabels: {}
  podAnnotations: {}
