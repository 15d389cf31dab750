# What muster-scheduler serves when it is given no --config. Copy it, and delete what you do not change.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  resourceName: muster-scheduler
clientConnection:
  qps: 2000
  burst: 2000
profiles:
  # Packs: each gang on the fewest switches, and small jobs away from whole domains.
  - schedulerName: muster
    plugins: &plugins
      multiPoint:
        enabled:
          # A pod's own preferences outrank closeness. Raise Topology's weight to turn that round.
          - {name: TaintToleration, weight: 30}
          - {name: NodeAffinity, weight: 20}
          - {name: PodTopologySpread, weight: 20}
          - {name: InterPodAffinity, weight: 20}
          - {name: Gang}
          - {name: Topology, weight: 1}
          - {name: Devices}
          - {name: FairShare}
          - {name: ModelWeights, weight: 2}
    pluginConfig:
      # These hold for the whole cluster, whichever profile gives them.
      - name: FairShare
        args:
          historyHalfLife: 24h
          setback: 72h
          evictionsPerMinute: 1000
          dryRun: false
          consolidate: false
          prefetchPods: 64
          prefetchAfter: 1m
          nodeLostAfter: 1m
          # Only for accelerators that do not count already.
          # gpuResources: {example.com/tpu: 1}
          # gpuDrivers: [tpu.example.com]
      - name: Devices
        args:
          packing: LeastFragmentation
          bindingTimeout: 10m
      - name: Gang
        args:
          keepRoomFor: 30s
          repairTimeout: 2m
          readyTimeout: 30m
      - name: Topology
        args:
          strategy: Pack
          holdOut: 10m
          # Only for nodes that lack the usual labels. Widest first.
          # levels: [example.com/hall, example.com/rack]

  # Spreads the replicas of a service over zones, switches and nodes.
  - schedulerName: muster-spread
    plugins: *plugins
    pluginConfig:
      - name: Topology
        args:
          strategy: Spread
