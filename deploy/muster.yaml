# All of Muster, once REGISTRY and TAG are replaced: see docs/tasks/install.md. Deleting all of it deletes every Queue, Booking and Gang.
# Made from deploy/helm/muster by hack/manifests.sh. Edit the chart, and run make manifests.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: muster-scheduler, namespace: "kube-system", labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: muster-agent, namespace: "kube-system", labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: agent}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: muster-scheduler, namespace: "kube-system", labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: muster-scheduler, namespace: "kube-system", labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: bookings.muster.dev
spec:
  group: muster.dev
  names:
    kind: Booking
    listKind: BookingList
    plural: bookings
    singular: booking
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.queue
      name: Queue
      type: string
    - jsonPath: .spec.pods
      name: Pods
      type: integer
    - jsonPath: .spec.gpus
      name: GPUs each
      type: integer
    - jsonPath: .spec.start
      name: Start
      type: string
    - jsonPath: .spec.duration
      name: Duration
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Booking is room for a queue at a future time.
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
          spec:
            description: What is asked for. If a change is refused, what was accepted
              before stands.
            properties:
              duration:
                description: How long the queue has it, up to a year.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90m or 48h, from 1s to 8784h
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(s|m|h))+$') && duration(self)
                    >= duration('1s') && duration(self) <= duration('8784h')
              gpus:
                description: The GPUs of each pod, which are on one node.
                maximum: 1024
                minimum: 1
                type: integer
              pods:
                description: How many pods the room is for.
                maximum: 16384
                minimum: 1
                type: integer
              product:
                description: The GPU product, as the label nvidia.com/gpu.product
                  has it, or a word of that such as H100. The default is any, and
                  just one if that has the room.
                maxLength: 253
                type: string
              queue:
                description: The queue whose work, with that of the queues below it,
                  may use the room.
                maxLength: 253
                minLength: 1
                type: string
              start:
                description: When the room is to be free, such as 2030-01-07T08:00:00Z.
                format: date-time
                type: string
              topologyRequired:
                description: A node label of which all the nodes must have one value,
                  such as that of a spine.
                maxLength: 317
                type: string
            required:
            - duration
            - gpus
            - pods
            - queue
            - start
            type: object
          status:
            description: The scheduler's answer.
            properties:
              accepted:
                description: The spec that holds. It differs from the object's only
                  after a change that was refused.
                properties:
                  duration:
                    description: How long the queue has it, up to a year.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90m or 48h, from 1s to 8784h
                      rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(s|m|h))+$') &&
                        duration(self) >= duration('1s') && duration(self) <= duration('8784h')
                  gpus:
                    description: The GPUs of each pod, which are on one node.
                    maximum: 1024
                    minimum: 1
                    type: integer
                  pods:
                    description: How many pods the room is for.
                    maximum: 16384
                    minimum: 1
                    type: integer
                  product:
                    description: The GPU product, as the label nvidia.com/gpu.product
                      has it, or a word of that such as H100. The default is any,
                      and just one if that has the room.
                    maxLength: 253
                    type: string
                  queue:
                    description: The queue whose work, with that of the queues below
                      it, may use the room.
                    maxLength: 253
                    minLength: 1
                    type: string
                  start:
                    description: When the room is to be free, such as 2030-01-07T08:00:00Z.
                    format: date-time
                    type: string
                  topologyRequired:
                    description: A node label of which all the nodes must have one
                      value, such as that of a spine.
                    maxLength: 317
                    type: string
                required:
                - duration
                - gpus
                - pods
                - queue
                - start
                type: object
              message:
                description: How it stands, in words.
                type: string
              nodes:
                description: Where the room is.
                items:
                  description: BookedNode is a booking's part of one node.
                  properties:
                    gpus:
                      type: integer
                    name:
                      type: string
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that has been judged.
                format: int64
                type: integer
              phase:
                description: Accepted, Active, Ended or Refused.
                type: string
              reason:
                description: Why it, or the last change to it, is refused, or what
                  it lacks. It is unset if all is as asked.
                type: string
              refusedChange:
                description: Why the last change was refused, if it was. What the
                  booking lacks takes its place in reason.
                properties:
                  message:
                    type: string
                  reason:
                    description: BookingReason says why a booking, or a change to
                      one, is refused, or what an accepted one lacks.
                    type: string
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: gangs.muster.dev
spec:
  group: muster.dev
  names:
    kind: Gang
    listKind: GangList
    plural: gangs
    singular: gang
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.queue
      name: Queue
      type: string
    - jsonPath: .status.gpus.total
      name: GPUs
      type: number
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.created
      name: Age
      type: date
    - jsonPath: .status.user
      name: User
      priority: 1
      type: string
    - jsonPath: .status.pods.minimum
      name: Minimum
      priority: 1
      type: integer
    - jsonPath: .status.pods.placed
      name: Placed
      priority: 1
      type: integer
    - jsonPath: .status.pods.pending
      name: Pending
      priority: 1
      type: integer
    - jsonPath: .status.waiting.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Gang is what the scheduler knows of one gang, or of the independent pods of one workload.
          The scheduler creates it, and keeps it for seven days after the work has ended.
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
          spec:
            description: Spec is the only part that people write.
            properties:
              extension:
                description: Extension is added to its time limit, as far as the queue's
                  maxTimeLimit allows. It does nothing for a gang that has no limit.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 2h, of at most 10000h
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(s|m|h))+$') && duration(self)
                    <= duration('10000h')
              hold:
                description: Hold keeps its waiting pods from starting. They keep
                  their place in line, and running pods stay.
                type: boolean
              priority:
                description: Priority overrides that of its pods, up to the queue's
                  maxPriority. A lower one counts only while they wait.
                format: int32
                maximum: 1000000000
                minimum: -1000000000
                type: integer
              resumes:
                description: Resumes counts the times that it was resumed. Any change
                  lets pods that a time limit has stopped start again, with the whole
                  limit.
                format: int64
                type: integer
            type: object
          status:
            description: GangStatus is how a gang stands, and what has happened to
              it.
            properties:
              attempts:
                description: Attempts are the last ten times that it has had nodes,
                  oldest first.
                items:
                  description: Attempt is the time from when a gang gets nodes until
                    it has none.
                  properties:
                    countedAt:
                      description: CountedAt is when its GPUs last changed. It is
                        unset once it has ended.
                      format: date-time
                      type: string
                    end:
                      description: End is unset while the attempt goes on.
                      format: date-time
                      type: string
                    ended:
                      description: Ended is Succeeded, Failed, Suspended, Deleted,
                        or the reason of the eviction that ended it.
                      type: string
                    for:
                      description: For is the gang that got the room, as namespace/name.
                      type: string
                    gpuHours:
                      description: GPUHours is what it was allocated up to its end,
                        or while it goes on, up to CountedAt.
                      type: number
                    gpus:
                      description: GPUs is the most that it had at once.
                      type: number
                    message:
                      description: Message says why in words.
                      type: string
                    start:
                      description: Start is when its first pods got nodes.
                      format: date-time
                      type: string
                  type: object
                type: array
              created:
                description: Created is when its first pod was created.
                format: date-time
                type: string
              demand:
                description: Demand is what it adds to the figures of its queue. Pods
                  that are too few to start, or could never start, add nothing.
                properties:
                  gangs:
                    description: Gangs is its part of the Queue's status.waitingGangs.
                      Each independent pod counts as one.
                    type: integer
                  gpus:
                    description: GPUs is its part of the Queue's status.waiting.gpu.
                    type: number
                type: object
              drainBlocked:
                description: DrainBlocked is set while something keeps it on a node
                  that is drained.
                properties:
                  message:
                    description: Message says it in words.
                    type: string
                  node:
                    description: Node is the one that it concerns, if any.
                    type: string
                  reason:
                    description: Reason names it.
                    type: string
                type: object
              evictions:
                description: Evictions are the last ten times that it has lost pods,
                  oldest first.
                items:
                  description: Eviction is the pods that a gang loses for one reason.
                  properties:
                    count:
                      description: Count is how many pods.
                      type: integer
                    for:
                      description: For is the gang that gets the room, as namespace/name.
                      type: string
                    message:
                      description: Message says why in words.
                      type: string
                    nodes:
                      description: Nodes names up to 8 of their nodes.
                      items:
                        type: string
                      type: array
                    pods:
                      description: Pods names up to 8 of them.
                      items:
                        type: string
                      type: array
                    reason:
                      description: Reason is that of the pods' DisruptionTarget condition.
                      type: string
                    time:
                      description: Time is when they were deleted. In a notice, it
                        is when they will be at the latest.
                      format: date-time
                      type: string
                  type: object
                type: array
              expectedStart:
                description: ExpectedStart is when the pods that wait are likely to
                  start. It is unset where there is no ground for an estimate.
                properties:
                  median:
                    description: Median is the time by which it is as likely to have
                      started as not.
                    format: date-time
                    type: string
                  p90:
                    description: P90 is the time by which nine in ten such gangs have
                      started. It is unset if that is too far off to tell.
                    format: date-time
                    type: string
                type: object
              gpus:
                description: GPUs counts the GPUs of those pods.
                properties:
                  allocated:
                    description: Allocated is what its placed pods have.
                    type: number
                  pending:
                    description: Pending is what its pending pods ask for, whether
                      or not they could ever get it.
                    type: number
                  total:
                    description: Total is the sum of the other two. Once the gang
                      has ended, it is what its last attempt had.
                    type: number
                type: object
              handover:
                description: Handover is what the next leader needs, and could not
                  work out from the pods.
                properties:
                  carryOvers:
                    description: CarryOvers are what its pods have from the evicted
                      pods that they replace.
                    items:
                      description: CarryOver is the age and back-off that replacements
                        take over from evicted pods.
                      properties:
                        backOff:
                          description: BackOff follows failures to start.
                          properties:
                            cause:
                              description: Cause is what was wrong the last time.
                              type: string
                            failures:
                              description: Failures counts the attempts that have
                                failed in a row.
                              type: integer
                            mayEvictAt:
                              description: MayEvictAt is when they may evict other
                                work.
                              format: date-time
                              type: string
                            programs:
                              description: Programs are digests of the images and
                                commands that failed. Pods with others are not held
                                back.
                              items:
                                type: string
                              type: array
                            retryAt:
                              description: RetryAt is when they may take free room.
                              format: date-time
                              type: string
                          type: object
                        controller:
                          description: Controller is the one whose next independent
                            pod takes it over.
                          type: string
                        pod:
                          description: Pod is the independent pod that has taken it
                            over. It is unset for a gang, and until the replacement
                            exists.
                          type: string
                        since:
                          description: Since is its age in line.
                          format: date-time
                          type: string
                        until:
                          description: Until is when no replacement is expected any
                            more. It is unset once they have come.
                          format: date-time
                          type: string
                      type: object
                    type: array
                  clocks:
                    description: Clocks count the time toward its time limit.
                    items:
                      description: Clock is what a gang, or one independent pod, has
                        used of its time limit.
                      properties:
                        controller:
                          description: Controller is the one whose next independent
                            pod takes it over, and Rank the index which that pod must
                            have, if any.
                          type: string
                        extension:
                          type: string
                        leftAt:
                          description: LeftAt is when the last pod that had it went.
                            It is unset while there is one.
                          format: date-time
                          type: string
                        limit:
                          description: Limit is the one that it first started with,
                            and Extension what it has been granted of spec.extension.
                          type: string
                        pod:
                          description: Pod is the independent pod that has it. It
                            is unset for a gang, and until the replacement exists.
                          type: string
                        rank:
                          type: integer
                        runningSince:
                          format: date-time
                          type: string
                        stopped:
                          description: Stopped is set once the limit is reached, and
                            StoppedAtResumes is what spec.resumes was then.
                          type: boolean
                        stoppedAtResumes:
                          format: int64
                          type: integer
                        used:
                          description: Used is the time of the attempts that have
                            ended, and RunningSince the start of one that has not.
                          type: string
                      type: object
                    type: array
                  crashLoop:
                    description: CrashLoop is set while its pods keep failing soon
                      after they start.
                    properties:
                      attempts:
                        description: Attempts counts them.
                        type: integer
                      backOff:
                        description: BackOff follows from earlier loops that lasted
                          for the ready timeout.
                        properties:
                          cause:
                            description: Cause is what was wrong the last time.
                            type: string
                          failures:
                            description: Failures counts the attempts that have failed
                              in a row.
                            type: integer
                          mayEvictAt:
                            description: MayEvictAt is when they may evict other work.
                            format: date-time
                            type: string
                          programs:
                            description: Programs are digests of the images and commands
                              that failed. Pods with others are not held back.
                            items:
                              type: string
                            type: array
                          retryAt:
                            description: RetryAt is when they may take free room.
                            format: date-time
                            type: string
                        type: object
                      last:
                        description: Last is when the last failed.
                        format: date-time
                        type: string
                      since:
                        description: Since is when the first failed.
                        format: date-time
                        type: string
                    type: object
                  finished:
                    description: Finished counts the members that have succeeded,
                      in a gang of several workloads.
                    properties:
                      byRole:
                        additionalProperties:
                          type: integer
                        description: ByRole has the count for each role.
                        type: object
                      run:
                        description: Run is the value of the mark placement.muster.dev/run
                          on its pods.
                        type: string
                    type: object
                  lacksNodesSince:
                    description: LacksNodesSince is when its queue's waitForNodes
                      began to run for it.
                    format: date-time
                    type: string
                  probation:
                    description: Probation follows an eviction for idleness.
                    properties:
                      controller:
                        description: Controller is the one whose pods were evicted.
                        type: string
                      from:
                        format: date-time
                        type: string
                      keptOut:
                        description: KeptOut counts that controller's new pods that
                          may not start at all until it is over.
                        type: integer
                      least:
                        description: Least is how long it would have lasted without
                          doubling.
                        type: string
                      until:
                        format: date-time
                        type: string
                    type: object
                  reservedSince:
                    description: ReservedSince is when nodes were first reserved for
                      it.
                    format: date-time
                    type: string
                type: object
              notice:
                description: Notice is the eviction that its pods have been told of,
                  and that has yet to happen.
                properties:
                  count:
                    description: Count is how many pods.
                    type: integer
                  for:
                    description: For is the gang that gets the room, as namespace/name.
                    type: string
                  message:
                    description: Message says why in words.
                    type: string
                  nodes:
                    description: Nodes names up to 8 of their nodes.
                    items:
                      type: string
                    type: array
                  pods:
                    description: Pods names up to 8 of them.
                    items:
                      type: string
                    type: array
                  reason:
                    description: Reason is that of the pods' DisruptionTarget condition.
                    type: string
                  time:
                    description: Time is when they were deleted. In a notice, it is
                      when they will be at the latest.
                    format: date-time
                    type: string
                type: object
              phase:
                description: Phase is where the gang stands. Independent pods have
                  the phase of the one that has come furthest.
                type: string
              phaseSince:
                description: PhaseSince is when it entered that phase.
                format: date-time
                type: string
              pods:
                description: Pods counts its pods.
                properties:
                  failed:
                    description: Failed pods have crashed, or been rejected by a kubelet.
                    type: integer
                  minimum:
                    description: Minimum is how many must start together. It is 0
                      for independent pods.
                    type: integer
                  missing:
                    description: Missing is how many more must get nodes for the gang,
                      and each of its roles, to have its minimum.
                    type: integer
                  pending:
                    description: Pending pods exist and have no node.
                    type: integer
                  placed:
                    description: Placed pods have a node, and are not being deleted.
                    type: integer
                  succeeded:
                    description: Succeeded pods have done their part.
                    type: integer
                  terminating:
                    description: Terminating pods have a node, and are being deleted.
                    type: integer
                type: object
              priority:
                description: 'Priority is the one that counts: the spec''s, or else
                  the highest among its pods, up to the queue''s maxPriority.'
                format: int32
                type: integer
              queue:
                description: Queue is the one that it waits in or is charged to.
                type: string
              reason:
                description: 'Reason sums the status up in one word: why it is evicted,
                  waits, underuses its GPUs or has ended.'
                type: string
              subject:
                description: Subject says which pods this object stands for.
                properties:
                  controllers:
                    description: Controllers are the last 32 objects that directly
                      own its pods.
                    items:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                    type: array
                  independent:
                    description: Independent is set if each pod is scheduled by itself,
                      as those of a sweep or a Deployment are.
                    type: boolean
                  members:
                    description: Members names up to 256 of its pods. Once it has
                      none, they are the last that it had.
                    items:
                      type: string
                    type: array
                  name:
                    description: Name is the gang's, or for independent pods the workload's.
                      The object has another name if this one was taken or is not
                      a valid one.
                    type: string
                  scope:
                    description: Scope tells gangs of one name apart. It means nothing
                      by itself.
                    type: string
                  workloads:
                    description: Workloads are the last 32 objects that its pods were
                      submitted with. A pod that has no owner and no gang is its own
                      workload.
                    items:
                      description: ObjectReference names an object in the gang's namespace.
                      properties:
                        apiVersion:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        uid:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                      type: object
                    type: array
                type: object
              timeLimit:
                description: TimeLimit is set if it has one. Of independent pods,
                  it is that of the one that will reach it first.
                properties:
                  ends:
                    description: Ends is when it is reached. It is set only while
                      the gang has nodes.
                    format: date-time
                    type: string
                  extension:
                    description: Extension is the part of that which has been granted
                      of spec.extension.
                    type: string
                  limit:
                    description: Limit is the gang's own, or its queue's default.
                    type: string
                  stopped:
                    description: Stopped is 1 for a gang that has reached it and stays
                      out. Of independent pods, it counts those that do.
                    type: integer
                  used:
                    description: Used is what earlier attempts have taken of it.
                    type: string
                type: object
              totals:
                description: Totals count all its attempts and evictions, also those
                  that are no longer listed.
                properties:
                  attempts:
                    type: integer
                  evictions:
                    type: integer
                  gpuHours:
                    description: GPUHours is the sum of the attempts' own figures.
                    type: number
                type: object
              underused:
                description: Underused is set while pods make poor use of their GPUs.
                properties:
                  message:
                    description: Message says it in words.
                    type: string
                  node:
                    description: Node is the one that it concerns, if any.
                    type: string
                  reason:
                    description: Reason names it.
                    type: string
                type: object
              user:
                description: User is who submitted it, or else its namespace.
                type: string
              waiting:
                description: Waiting says why pods wait. Of independent pods, it is
                  about the one that has waited longest.
                properties:
                  behind:
                    description: Behind is set further down the line. At least that
                      many gangs are ahead of it.
                    type: integer
                  code:
                    description: Code is the main obstacle.
                    type: string
                  free:
                    description: Free is how much is free on the nodes that they may
                      use.
                    type: string
                  level:
                    description: Level is the label of the topology domain that must
                      hold them all.
                    type: string
                  limit:
                    description: Limit is the bound of a queue that they would break,
                      or the most that a node has.
                    type: string
                  message:
                    description: Message says all of this in words. Its wording may
                      change with any release.
                    type: string
                  needed:
                    description: Needed is how much the pods that must start together
                      ask for.
                    type: string
                  node:
                    description: Node is the one that the obstacle concerns.
                    type: string
                  notes:
                    description: Notes are the further things that the message mentions.
                    items:
                      description: WaitCode names one thing that keeps pods waiting.
                        The manual lists them.
                      type: string
                    type: array
                  position:
                    description: Position is its place in its queue's line, from 1.
                      It is given for the first 20.
                    type: integer
                  reason:
                    description: Reason is that of the pods' PodScheduled condition.
                    type: string
                  resource:
                    description: Resource is what it lacks, in the name that pods
                      or queues use. Needed, Free and Limit are quantities of it.
                    type: string
                  ruledOut:
                    description: RuledOut has the commonest reasons for which nodes
                      with room would not do.
                    items:
                      description: RuledOut counts the nodes that one rule closes
                        to a pod.
                      properties:
                        code:
                          description: Code is NodesFiltered for all of kube-scheduler's
                            filters.
                          type: string
                        example:
                          description: Example is one of them.
                          type: string
                        nodes:
                          description: Nodes is how many.
                          type: integer
                        reason:
                          description: Reason is the rule's own words.
                          type: string
                      type: object
                    type: array
                  startBy:
                    description: StartBy is when the work in its way has said that
                      it will have ended.
                    format: date-time
                    type: string
                  until:
                    description: Until is when a wait that ends by itself does so.
                    format: date-time
                    type: string
                  victims:
                    description: Victims are the first gangs that must leave before
                      it starts, as namespace/name.
                    items:
                      type: string
                    type: array
                type: object
            type: object
        type: object
    selectableFields:
    - jsonPath: .status.phase
    - jsonPath: .status.queue
    served: true
    storage: true
    subresources:
      status: {}
---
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: queues.muster.dev
spec:
  group: muster.dev
  names:
    kind: Queue
    listKind: QueueList
    plural: queues
    singular: queue
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.parent
      name: Parent
      type: string
    - jsonPath: .status.quota.gpu
      name: Quota
      type: string
    - jsonPath: .status.entitlement.gpu
      name: Entitled
      type: string
    - jsonPath: .status.used.gpu
      name: Used
      type: string
    - jsonPath: .status.borrowed.gpu
      name: Borrowed
      type: string
    - jsonPath: .status.waiting.gpu
      name: Waiting
      type: string
    - jsonPath: .status.waitingGangs
      name: Gangs waiting
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Valid")].reason
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="WithinBudget")].reason
      name: Budget
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Valid")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Queue is a team's share of the cluster. The columns of kubectl
          get count GPUs.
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
          spec:
            description: What the queue is promised and allowed. Every field is optional.
            properties:
              budget:
                description: Once it is spent, this queue and those below it have
                  no quota until the period ends, and only borrow what nobody else
                  wants.
                properties:
                  gpuHours:
                    exclusiveMinimum: true
                    maximum: 1000000000000
                    minimum: 0
                    type: number
                  period:
                    description: Periods follow the calendar in UTC, and a week begins
                      on Monday.
                    enum:
                    - Day
                    - Week
                    - Month
                    - Quarter
                    - Year
                    type: string
                required:
                - gpuHours
                - period
                type: object
              defaultTimeLimit:
                description: The time limit of gangs that state none. The default
                  is the parent's, or else maxTimeLimit.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90m or 48h, from 1s to 10000h;
                    leave it out for no limit
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(s|m|h))+$') && duration(self)
                    >= duration('1s') && duration(self) <= duration('10000h')
              hold:
                description: Nothing new starts in this queue or those below it. Running
                  work stays.
                type: boolean
              idleAfter:
                description: Work whose GPUs have been idle this long yields to any
                  waiting work, even within quota. The default is never.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s or 1h30m, of at least 1s;
                    leave it out for never
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(s|m|h))+$') && duration(self)
                    >= duration('1s')
              lendingLimit:
                additionalProperties:
                  maxLength: 24
                  x-kubernetes-int-or-string: true
                  x-kubernetes-validations:
                  - message: must be a quantity that is not negative, such as 16,
                      "0.5" or 2Ti, or a percentage up to 100%
                    rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+([.][0-9]+)?(m|[kMGTP]|[KMGTP]i)?|(100|[0-9]{1,2}([.][0-9]+)?)%)$'')'
                description: How much of the quota may be lent. The rest stays ready.
                  A percentage is of this queue's quota. The default is all.
                maxProperties: 32
                type: object
                x-kubernetes-validations:
                - message: names must be gpu, gpu/<product>, or a pod resource such
                    as cpu, memory or nvidia.com/gpu
                  messageExpression: 'self.filter(r, !r.matches(''^(gpu|gpu/.+|cpu|memory|ephemeral-storage|pods|hugepages-[0-9]+[A-Za-z]*|[a-z0-9][-a-z0-9.]*/[A-Za-z0-9][-A-Za-z0-9_.]*)$'')
                    || r.matches(''^(requests|limits)[.]|^(count|gpus|nvidia)/|/(GPU|Gpu|(?i:gpus))$|/MIG-'')).map(r,
                    ''%s is not the name of a resource: write %s''.format([r, r.matches(''^(requests|limits)[.]'')
                    ? ''it without the prefix, as in cpu, gpu or nvidia.com/gpu''
                    : r.matches(''^(?i:gpus?)/'') ? ''gpu/<product>'' : r.matches(''(?i:gpu)'')
                    ? ''gpu'' : ''gpu, gpu/<product>, cpu, memory, ephemeral-storage,
                    pods, or a name as pods request it, such as nvidia.com/mig-1g.10gb'']))[0]'
                  rule: self.all(r, r.matches('^(gpu|gpu/.+|cpu|memory|ephemeral-storage|pods|hugepages-[0-9]+[A-Za-z]*|[a-z0-9][-a-z0-9.]*/[A-Za-z0-9][-A-Za-z0-9_.]*)$')
                    && !r.matches('^(requests|limits)[.]|^(count|gpus|nvidia)/|/(GPU|Gpu|(?i:gpus))$|/MIG-'))
                - message: 'gpu includes nvidia.com/gpu, other vendors'' GPUs and
                    MIG slices: write either gpu or those names'
                  rule: '!(''gpu'' in self) || !self.exists(r, r.matches(''/gpu$|^nvidia[.]com/mig-''))'
              limit:
                additionalProperties:
                  maxLength: 24
                  x-kubernetes-int-or-string: true
                  x-kubernetes-validations:
                  - message: must be a quantity that is not negative, such as 16,
                      "0.5" or 2Ti, or a percentage up to 100%
                    rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+([.][0-9]+)?(m|[kMGTP]|[KMGTP]i)?|(100|[0-9]{1,2}([.][0-9]+)?)%)$'')'
                description: What is never exceeded, written as quota is.
                maxProperties: 32
                type: object
                x-kubernetes-validations:
                - message: names must be gpu, gpu/<product>, or a pod resource such
                    as cpu, memory or nvidia.com/gpu
                  messageExpression: 'self.filter(r, !r.matches(''^(gpu|gpu/.+|cpu|memory|ephemeral-storage|pods|hugepages-[0-9]+[A-Za-z]*|[a-z0-9][-a-z0-9.]*/[A-Za-z0-9][-A-Za-z0-9_.]*)$'')
                    || r.matches(''^(requests|limits)[.]|^(count|gpus|nvidia)/|/(GPU|Gpu|(?i:gpus))$|/MIG-'')).map(r,
                    ''%s is not the name of a resource: write %s''.format([r, r.matches(''^(requests|limits)[.]'')
                    ? ''it without the prefix, as in cpu, gpu or nvidia.com/gpu''
                    : r.matches(''^(?i:gpus?)/'') ? ''gpu/<product>'' : r.matches(''(?i:gpu)'')
                    ? ''gpu'' : ''gpu, gpu/<product>, cpu, memory, ephemeral-storage,
                    pods, or a name as pods request it, such as nvidia.com/mig-1g.10gb'']))[0]'
                  rule: self.all(r, r.matches('^(gpu|gpu/.+|cpu|memory|ephemeral-storage|pods|hugepages-[0-9]+[A-Za-z]*|[a-z0-9][-a-z0-9.]*/[A-Za-z0-9][-A-Za-z0-9_.]*)$')
                    && !r.matches('^(requests|limits)[.]|^(count|gpus|nvidia)/|/(GPU|Gpu|(?i:gpus))$|/MIG-'))
              maxPriority:
                description: Higher priorities count as this one, here and in the
                  queues below.
                format: int32
                type: integer
              maxTimeLimit:
                description: The longest time limit that a gang may state, here and
                  in the queues below.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90m or 48h, from 1s to 10000h;
                    leave it out for no limit
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(s|m|h))+$') && duration(self)
                    >= duration('1s') && duration(self) <= duration('10000h')
              minRuntime:
                description: A gang is not evicted this soon after it starts, unless
                  a preemptor's reclaimWithin runs out. The default is 0s.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 0s, 90s or 1h30m
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')
              namespaceSelector:
                description: Closes this queue, and those below it, to other namespaces.
                  If it asks for a label, it also confines the namespaces that it
                  picks to their own queues.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: must be the key of a label, such as team or example.com/team
                            rule: '!format.qualifiedName().validate(self).hasValue()'
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values, and Exists and DoesNotExist
                          take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be that of a label, such as team or example.com/team
                      rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                type: object
                x-kubernetes-map-type: atomic
              parent:
                description: The queue whose share this one divides with its siblings.
                  With none, it divides the cluster.
                maxLength: 253
                type: string
              perUserLimit:
                additionalProperties:
                  maxLength: 24
                  x-kubernetes-int-or-string: true
                  x-kubernetes-validations:
                  - message: must be a quantity above zero, such as 8 or "0.5", or
                      a percentage up to 100%; to start nothing, set hold
                    rule: 'type(self) == int ? self > 0 : self.matches(''^([0-9]+([.][0-9]+)?(m|[kMGTP]|[KMGTP]i)?|(100|[0-9]{1,2}([.][0-9]+)?)%)$'')
                      && self.matches(''[1-9]'')'
                description: What one user may hold in this queue and those below
                  it, written as quota is. A percentage is of this queue's quota.
                maxProperties: 32
                type: object
                x-kubernetes-validations:
                - message: names must be gpu, gpu/<product>, or a pod resource such
                    as cpu, memory or nvidia.com/gpu
                  messageExpression: 'self.filter(r, !r.matches(''^(gpu|gpu/.+|cpu|memory|ephemeral-storage|pods|hugepages-[0-9]+[A-Za-z]*|[a-z0-9][-a-z0-9.]*/[A-Za-z0-9][-A-Za-z0-9_.]*)$'')
                    || r.matches(''^(requests|limits)[.]|^(count|gpus|nvidia)/|/(GPU|Gpu|(?i:gpus))$|/MIG-'')).map(r,
                    ''%s is not the name of a resource: write %s''.format([r, r.matches(''^(requests|limits)[.]'')
                    ? ''it without the prefix, as in cpu, gpu or nvidia.com/gpu''
                    : r.matches(''^(?i:gpus?)/'') ? ''gpu/<product>'' : r.matches(''(?i:gpu)'')
                    ? ''gpu'' : ''gpu, gpu/<product>, cpu, memory, ephemeral-storage,
                    pods, or a name as pods request it, such as nvidia.com/mig-1g.10gb'']))[0]'
                  rule: self.all(r, r.matches('^(gpu|gpu/.+|cpu|memory|ephemeral-storage|pods|hugepages-[0-9]+[A-Za-z]*|[a-z0-9][-a-z0-9.]*/[A-Za-z0-9][-A-Za-z0-9_.]*)$')
                    && !r.matches('^(requests|limits)[.]|^(count|gpus|nvidia)/|/(GPU|Gpu|(?i:gpus))$|/MIG-'))
              quota:
                additionalProperties:
                  maxLength: 24
                  x-kubernetes-int-or-string: true
                  x-kubernetes-validations:
                  - message: must be a quantity that is not negative, such as 16,
                      "0.5" or 2Ti, or a percentage up to 100%
                    rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]+([.][0-9]+)?(m|[kMGTP]|[KMGTP]i)?|(100|[0-9]{1,2}([.][0-9]+)?)%)$'')'
                description: |-
                  What is guaranteed, and lent while unused. Keys are gpu, gpu/<product> or a pod resource such as cpu or nvidia.com/gpu.
                  Values are quantities, or percentages of the parent's quota.
                maxProperties: 32
                type: object
                x-kubernetes-validations:
                - message: names must be gpu, gpu/<product>, or a pod resource such
                    as cpu, memory or nvidia.com/gpu
                  messageExpression: 'self.filter(r, !r.matches(''^(gpu|gpu/.+|cpu|memory|ephemeral-storage|pods|hugepages-[0-9]+[A-Za-z]*|[a-z0-9][-a-z0-9.]*/[A-Za-z0-9][-A-Za-z0-9_.]*)$'')
                    || r.matches(''^(requests|limits)[.]|^(count|gpus|nvidia)/|/(GPU|Gpu|(?i:gpus))$|/MIG-'')).map(r,
                    ''%s is not the name of a resource: write %s''.format([r, r.matches(''^(requests|limits)[.]'')
                    ? ''it without the prefix, as in cpu, gpu or nvidia.com/gpu''
                    : r.matches(''^(?i:gpus?)/'') ? ''gpu/<product>'' : r.matches(''(?i:gpu)'')
                    ? ''gpu'' : ''gpu, gpu/<product>, cpu, memory, ephemeral-storage,
                    pods, or a name as pods request it, such as nvidia.com/mig-1g.10gb'']))[0]'
                  rule: self.all(r, r.matches('^(gpu|gpu/.+|cpu|memory|ephemeral-storage|pods|hugepages-[0-9]+[A-Za-z]*|[a-z0-9][-a-z0-9.]*/[A-Za-z0-9][-A-Za-z0-9_.]*)$')
                    && !r.matches('^(requests|limits)[.]|^(count|gpus|nvidia)/|/(GPU|Gpu|(?i:gpus))$|/MIG-'))
                - message: 'gpu includes nvidia.com/gpu, other vendors'' GPUs and
                    MIG slices: write either gpu or those names'
                  rule: '!(''gpu'' in self) || !self.exists(r, r.matches(''/gpu$|^nvidia[.]com/mig-''))'
              reclaimWithin:
                description: Quota comes back this fast, cutting borrowers' notice,
                  budgets and minRuntime short. The default is 10m.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 0s, 90s or 1h30m
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')
              releaseIdle:
                description: Evict such work even when nobody waits, so that a node
                  autoscaler can shrink the cluster.
                type: boolean
              reserveAfter:
                description: The first gang in line has nodes held for it after this
                  wait. The default is 10m.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 0s, 90s or 1h30m
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')
              waitForNodes:
                description: A gang that lacks room waits this long for a node autoscaler
                  before it evicts, and reclaimWithin starts after that. The default
                  is 0s.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 0s, 90s or 1h30m
                  rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')
              weight:
                description: The queue's share of what quotas leave over, from 1 to
                  1000000. The default is 1.
                format: int64
                type: integer
                x-kubernetes-validations:
                - message: must not be negative
                  rule: self >= 0
            type: object
            x-kubernetes-validations:
            - message: quota must not exceed limit
              rule: '!has(self.quota) || !has(self.limit) || self.quota.all(r, !(r
                in self.limit) || type(self.quota[r]) != int || type(self.limit[r])
                != int || self.quota[r] <= self.limit[r])'
            - message: releaseIdle needs idleAfter
              rule: '!self.?releaseIdle.orValue(false) || has(self.idleAfter)'
            - message: defaultTimeLimit must not exceed maxTimeLimit
              rule: '!has(self.defaultTimeLimit) || !has(self.maxTimeLimit) || duration(self.defaultTimeLimit)
                <= duration(self.maxTimeLimit)'
          status:
            description: The figures include those of the queues below.
            properties:
              borrowed:
                additionalProperties:
                  description: Amount is a quantity, such as "16" or "2Ti", or a percentage,
                    such as "40%".
                  type: string
                description: Use above the quota.
                type: object
              budget:
                description: Set if the queue has a budget.
                properties:
                  periodEnd:
                    description: When the budget is renewed.
                    format: date-time
                    type: string
                  spentGPUHours:
                    description: The GPU-hours that were allocated in this period,
                      since the queue has had a budget.
                    type: number
                  time:
                    description: When that was counted.
                    format: date-time
                    type: string
                type: object
              conditions:
                description: The condition Valid says whether the queue is as its
                  spec intends. WithinBudget has the reason BudgetLow from 80%.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              entitlement:
                additionalProperties:
                  description: Amount is a quantity, such as "16" or "2Ti", or a percentage,
                    such as "40%".
                  type: string
                description: The fair share at today's demand.
                type: object
              quota:
                additionalProperties:
                  description: Amount is a quantity, such as "16" or "2Ti", or a percentage,
                    such as "40%".
                  type: string
                description: The quota as it fits the parent's.
                type: object
              recentUse:
                description: The GPUs held by the queue's own pods, averaged with
                  a half-life, as of that time.
                properties:
                  gpus:
                    type: number
                  time:
                    format: date-time
                    type: string
                required:
                - gpus
                - time
                type: object
              used:
                additionalProperties:
                  description: Amount is a quantity, such as "16" or "2Ti", or a percentage,
                    such as "40%".
                  type: string
                description: What bound pods request.
                type: object
              waiting:
                additionalProperties:
                  description: Amount is a quantity, such as "16" or "2Ti", or a percentage,
                    such as "40%".
                  type: string
                description: What the waiting gangs that could run ask for.
                type: object
              waitingGangs:
                description: How many gangs wait.
                type: integer
            type: object
        type: object
        x-kubernetes-validations:
        - message: a queue cannot be its own parent
          rule: '!has(self.spec) || !has(self.spec.parent) || self.spec.parent !=
            self.metadata.name'
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-agent, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: agent}}
rules:
  - apiGroups: [muster.dev]
    resources: [gpunodes]
    verbs: [get, create, patch]
  # For the UID of its Node, which owns the GPUNode, so that both go together.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  # For the UIDs of the pods on its node, which the kubelet does not give.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
# What kube-scheduler's code needs. Its own role would also let Muster take the default scheduler's lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-scheduler-core, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [nodes, namespaces, services, replicationcontrollers], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  # To bind volumes that wait for their first pod.
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [list, watch, update]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments], verbs: [list, watch]}
  # To allocate devices. A pod that asks a DRA node for an extended resource gets a claim made for it.
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, devicetaintrules], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status, resourceclaims/binding], verbs: [update, patch]}
  # To check those who read its metrics.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-scheduler-queues, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
rules:
  - {apiGroups: [muster.dev], resources: [queues, bookings], verbs: [get, list, watch]}
  - {apiGroups: [muster.dev], resources: [queues/status, bookings/status], verbs: [patch]}
  # The patch is for the annotation that says which GPUs are in quarantine.
  - {apiGroups: [muster.dev], resources: [gpunodes], verbs: [list, watch, patch]}
  # The patch clears the spec when a new job takes over the name.
  - {apiGroups: [muster.dev], resources: [gangs], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [muster.dev], resources: [gangs/status], verbs: [patch]}
  # The owners and groups that gangs are derived from. The chart's value extraWorkloads adds your own kinds.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get, list, watch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get, list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get, list, watch]}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mpijobs], verbs: [get, list, watch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [get, list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [get, list, watch]}
  - {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications, scheduledsparkapplications], verbs: [get, list, watch]}
  - {apiGroups: [flink.apache.org], resources: [flinkdeployments], verbs: [get, list, watch]}
  - {apiGroups: [serving.kserve.io], resources: [inferenceservices, llminferenceservices], verbs: [get, list, watch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.sigs.k8s.io, scheduling.volcano.sh, scheduling.run.ai], resources: [podgroups], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [compositepodgroups], verbs: [get, list, watch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues], verbs: [get, list, watch]}
  # For the status that others expect of a scheduler. Volcano's CRD has no subresource for it.
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, podgroups/status], verbs: [patch]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups/status], verbs: [patch]}
  # To ask Cluster Autoscaler for a gang's nodes in one request.
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, watch, create, delete]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [create, delete]}
  # To have KubeRay retry a RayJob whose head is evicted. The policy muster-rayjob keeps it to that.
  - {apiGroups: [ray.io], resources: [rayjobs/status], verbs: [patch]}
---
# To keep other schedulers and node autoscalers off the room that it holds. The policy muster-taint keeps this to that.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-scheduler-taint, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
rules: [{apiGroups: [""], resources: [nodes], verbs: [patch]}]
---
# To pull images for waiting gangs. The policy muster-prefetch keeps this to pods that run nothing. The scheduler works without it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-scheduler-prefetch, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
rules: [{apiGroups: [""], resources: [pods], verbs: [create]}]
---
# Kubernetes adds this to its roles view, edit and admin, so whoever can see a namespace's pods can see its gangs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-view-gangs
  labels:
    app.kubernetes.io/component: tenant
    app.kubernetes.io/name: muster
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules: [{apiGroups: [muster.dev], resources: [gangs], verbs: [get, list, watch]}]
---
# Kubernetes adds this to its roles edit and admin, for muster hold, resume and prioritize. The policy muster-gangs keeps it to the spec.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-edit-gangs
  labels:
    app.kubernetes.io/component: tenant
    app.kubernetes.io/name: muster
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules: [{apiGroups: [muster.dev], resources: [gangs], verbs: [patch]}]
---
# Queues and Bookings are in no namespace, so a team's own roles cannot show it its quota, budget or bookings.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-view-queues, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: tenant}}
rules: [{apiGroups: [muster.dev], resources: [queues, bookings], verbs: [get, list, watch]}]
---
# For muster book. It is bound to nobody, since a booking may be for any queue, and takes room from the others.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-booker, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: booker}}
rules:
  - {apiGroups: [muster.dev], resources: [bookings], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [muster.dev], resources: [queues], verbs: [get, list, watch]}
---
# For a service that submits work in its users' names, such as JupyterHub. Only the policy muster-keys asks for this right. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-delegate, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: delegate}}
rules: [{apiGroups: [muster.dev], resources: [users], verbs: [impersonate]}]
---
# All that the muster command reads. It is bound to nobody, since it shows every team's pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-viewer, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: viewer}}
rules:
  - {apiGroups: [muster.dev], resources: [queues, gpunodes, gangs, bookings], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes, pods, namespaces, persistentvolumes, persistentvolumeclaims, limitranges], verbs: [get, list, watch]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [get, list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates, devicetaintrules], verbs: [get, list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [muster-scheduler], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [muster-scheduler], verbs: [get, list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [queues.muster.dev, gpunodes.muster.dev, gangs.muster.dev, bookings.muster.dev], verbs: [get]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [muster-marks, muster-gangs, muster-keys, muster-prefetch, muster-taint, muster-rayjob, muster-agent, muster-tenants, muster-picked-tenants]
    verbs: [get]
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings], resourceNames: [muster-fill-user], verbs: [get]}
  # The owners and groups that gangs are derived from. The chart's value extraWorkloads adds your own kinds.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get, list, watch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get, list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get, list, watch]}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mpijobs], verbs: [get, list, watch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [get, list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [get, list, watch]}
  - {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications, scheduledsparkapplications], verbs: [get, list, watch]}
  - {apiGroups: [flink.apache.org], resources: [flinkdeployments], verbs: [get, list, watch]}
  - {apiGroups: [serving.kserve.io], resources: [inferenceservices, llminferenceservices], verbs: [get, list, watch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.sigs.k8s.io, scheduling.volcano.sh, scheduling.run.ai], resources: [podgroups], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [compositepodgroups], verbs: [get, list, watch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster-agent, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: agent}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-agent}
subjects: [{kind: ServiceAccount, name: muster-agent, namespace: "kube-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster-scheduler-core, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-scheduler-core}
subjects: [{kind: ServiceAccount, name: muster-scheduler, namespace: "kube-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster-scheduler-queues, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-scheduler-queues}
subjects: [{kind: ServiceAccount, name: muster-scheduler, namespace: "kube-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster-scheduler-taint, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-scheduler-taint}
subjects: [{kind: ServiceAccount, name: muster-scheduler, namespace: "kube-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster-scheduler-prefetch, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-scheduler-prefetch}
subjects: [{kind: ServiceAccount, name: muster-scheduler, namespace: "kube-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster-view-queues, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: tenant}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-view-queues}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
# The lease is in kube-system wherever the scheduler runs, so that a cluster never has two leaders.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: muster-scheduler, namespace: kube-system, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [muster-scheduler], verbs: [get, update]}
  # RBAC cannot hold a create to one name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  # To authenticate those who read its metrics.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: muster-scheduler, namespace: kube-system, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-scheduler}
subjects: [{kind: ServiceAccount, name: muster-scheduler, namespace: "kube-system"}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: muster-agent, namespace: "kube-system", labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: agent}}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: agent}}
  updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/name: muster
    spec:
      serviceAccountName: muster-agent
      priorityClassName: system-node-critical
      tolerations:
      - operator: Exists
      # It leaves a node while the GPU Operator upgrades the driver or changes the MIG layout.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: nvidia.com/gpu.present
                operator: In
                values:
                - "true"
              - key: nvidia.com/gpu.deploy.client
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.device-plugin
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.operator-validator
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.dcgm-exporter-dra
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.workload.config
                operator: NotIn
                values:
                - vm-passthrough
                - vm-vgpu
            - matchExpressions:
              - key: feature.node.kubernetes.io/pci-10de.present
                operator: In
                values:
                - "true"
              - key: nvidia.com/gpu.deploy.client
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.device-plugin
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.operator-validator
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.dcgm-exporter-dra
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.workload.config
                operator: NotIn
                values:
                - vm-passthrough
                - vm-vgpu
            - matchExpressions:
              - key: feature.node.kubernetes.io/pci-0300_10de.present
                operator: In
                values:
                - "true"
              - key: nvidia.com/gpu.deploy.client
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.device-plugin
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.operator-validator
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.dcgm-exporter-dra
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.workload.config
                operator: NotIn
                values:
                - vm-passthrough
                - vm-vgpu
            - matchExpressions:
              - key: feature.node.kubernetes.io/pci-0302_10de.present
                operator: In
                values:
                - "true"
              - key: nvidia.com/gpu.deploy.client
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.device-plugin
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.operator-validator
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.dcgm-exporter-dra
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.workload.config
                operator: NotIn
                values:
                - vm-passthrough
                - vm-vgpu
            - matchExpressions:
              - key: nvidia.com/gpu.count
                operator: Exists
              - key: nvidia.com/gpu.deploy.client
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.device-plugin
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.operator-validator
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.dcgm-exporter-dra
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.workload.config
                operator: NotIn
                values:
                - vm-passthrough
                - vm-vgpu
            - matchExpressions:
              - key: cloud.google.com/gke-accelerator
                operator: Exists
              - key: nvidia.com/gpu.deploy.client
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.device-plugin
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.operator-validator
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.deploy.dcgm-exporter-dra
                operator: NotIn
                values:
                - paused-for-driver-upgrade
                - paused-for-mig-change
              - key: nvidia.com/gpu.workload.config
                operator: NotIn
                values:
                - vm-passthrough
                - vm-vgpu
      terminationGracePeriodSeconds: 5
      # Only root may open the kubelet's socket.
      securityContext: {runAsUser: 0, runAsGroup: 0, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: agent
          image: "REGISTRY/muster-agent:TAG"
          imagePullPolicy: IfNotPresent
          args:
            - --metrics-address=:9410
            - --host-root=/host/root
            - --sysfs-root=/host/sys
            - --cgroup-root=/host/sys/fs/cgroup
            - --pod-resources-socket=/host/pod-resources/kubelet.sock
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            # Where NVIDIA's runtime runs the pod, it then mounts NVML and the devices, though the pod requests no GPU.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          ports: [{name: metrics, containerPort: 9410}]
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 30, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 10}
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 0
              memory: 0
          securityContext:
            readOnlyRootFilesystem: true
            # Nothing less lets a container open a device that it was not given.
            privileged: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: pod-resources, mountPath: /host/pod-resources, readOnly: true}
            # The GPU Operator mounts its driver on the node, and may do so after this pod has started.
            - {name: root, mountPath: /host/root, readOnly: true, mountPropagation: HostToContainer}
      volumes:
        - {name: sys, hostPath: {path: /sys, type: Directory}}
        # The folder and not the socket, which a kubelet replaces when it restarts.
        - {name: pod-resources, hostPath: {path: "/var/lib/kubelet/pod-resources", type: Directory}}
        # Where the driver is differs by platform, and a hostPath that does not exist would stop the pod.
        - {name: root, hostPath: {path: /, type: Directory}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: muster-scheduler, namespace: "kube-system", labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
  # An image or a configuration that does not start then takes no working replica away.
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: scheduler
        app.kubernetes.io/name: muster
      # The scheduler reads its file once, so a change must replace the pods.
      annotations:
        checksum/config: 7813488c292fa683483e8db24a46a15617328ca0489a89bee99937ab521dd972
    spec:
      serviceAccountName: muster-scheduler
      priorityClassName: system-cluster-critical
      tolerations:
      - effect: NoSchedule
        key: muster.dev/held
        operator: Exists
      topologySpreadConstraints:
        - topologyKey: "kubernetes.io/hostname"
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
          matchLabelKeys: [pod-template-hash]
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: scheduler
          image: "REGISTRY/muster-scheduler:TAG"
          imagePullPolicy: IfNotPresent
          args:
            - --config=/etc/muster/config.yaml
          ports: [{name: https, containerPort: 10259}]
          startupProbe: {httpGet: {path: /livez, port: https, scheme: HTTPS}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /livez, port: https, scheme: HTTPS}, timeoutSeconds: 10, failureThreshold: 6}
          # A replica is ready once it has read the cluster, whether it leads or stands by.
          readinessProbe: {httpGet: {path: /readyz, port: https, scheme: HTTPS}, periodSeconds: 5, timeoutSeconds: 10}
          resources:
            limits:
              memory: 8Gi
            requests:
              cpu: 500m
              memory: 512Mi
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts: [{name: config, mountPath: /etc/muster, readOnly: true}]
      volumes: [{name: config, configMap: {name: muster-scheduler}}]
---
# RBAC cannot name "its own node". The API server can: a token that the kubelet mounts in a pod carries that pod's node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-agent, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: agent}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [muster.dev], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [gpunodes]}
  matchConditions:
    - name: by-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:muster-agent'
  variables:
    - name: own
      expression: "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')"
    - name: written
      expression: "(object == null ? oldObject : object).metadata.name"
  validations:
    - expression: variables.own != ''
      reason: Forbidden
      message: an agent's token must be bound to a pod on a node, and this one names no node
    - expression: variables.own == '' || variables.own == variables.written
      reason: Forbidden
      messageExpression: "'the agent on ' + variables.own + ' may write only the GPUNode of that name'"
---
# Keeps tenants from rewriting the marks that Muster puts on a pod when it binds it: its queue, its gang's
# size, and whether and how it may be evicted. Muster writes them through subresources, which this leaves alone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-marks, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: after
      expression: "object.metadata.?annotations.orValue({}).transformMap(key, value, key.startsWith('placement.muster.dev/'), value)"
    - name: before
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({}).transformMap(key, value, key.startsWith('placement.muster.dev/'), value)"
  validations:
    - expression: variables.after == variables.before
      message: only Muster sets annotations under placement.muster.dev/; leave them as they are, and out of new pods
---
# A new leader takes a gang's age in line and its back-offs from its Gang. Tenants may patch one, and RBAC cannot keep that
# to the spec, nor stop a role with wildcards. The scheduler and Kubernetes' own controllers have their rights in every namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-gangs, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [muster.dev], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [gangs, gangs/status]}
  variables:
    # A pair, of before and after. An owner reference would have the Gang deleted, and a finalizer would keep it for ever.
    - name: metadata
      expression: >-
        [oldObject, object].map(gang, dyn(gang.metadata).transformMap(field, value, !(field in ['managedFields', 'generation']), value))
    - name: onlySpec
      expression: "request.operation == 'UPDATE' && request.?subResource.orValue('') == '' && variables.metadata[0] == variables.metadata[1]"
  validations:
    - expression: variables.onlySpec || authorizer.group('muster.dev').resource('gangs').check('delete').allowed()
      reason: Forbidden
      message: only Muster and the cluster's administrators write more of a Gang than its spec; use muster hold, resume or prioritize, or change the workload
---
# Turns, limits and accounts go by muster.dev/user, so nobody may give work a name that is not their own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-keys, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["pods","replicationcontrollers"]}
      - {apiGroups: ["ray.io"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["raycronjobs"]}
      - {apiGroups: ["trainer.kubeflow.org"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["trainingruntimes"]}
      - {apiGroups: ["resource.k8s.io"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["resourceclaimtemplates"]}
      - {apiGroups: ["batch"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["jobs","cronjobs"]}
      - {apiGroups: ["apps"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["deployments","replicasets","statefulsets","daemonsets"]}
      - {apiGroups: ["jobset.x-k8s.io"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["jobsets"]}
      - {apiGroups: ["leaderworkerset.x-k8s.io"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["leaderworkersets"]}
      - {apiGroups: ["kubeflow.org"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["pytorchjobs","tfjobs","xgboostjobs","paddlejobs","jaxjobs","mpijobs"]}
      - {apiGroups: ["trainer.kubeflow.org"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["trainjobs"]}
      - {apiGroups: ["ray.io"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["rayclusters","rayjobs","rayservices"]}
      - {apiGroups: ["sparkoperator.k8s.io"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["sparkapplications","scheduledsparkapplications"]}
      - {apiGroups: ["flink.apache.org"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["flinkdeployments"]}
      - {apiGroups: ["serving.kserve.io"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["inferenceservices","llminferenceservices"]}
      - {apiGroups: ["batch.volcano.sh"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["jobs"]}
      - {apiGroups: ["scheduling.k8s.io","scheduling.x-k8s.io","scheduling.sigs.k8s.io","scheduling.volcano.sh","scheduling.run.ai"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["podgroups"]}
      - {apiGroups: ["scheduling.k8s.io"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["compositepodgroups"]}
      - {apiGroups: ["kueue.x-k8s.io"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["localqueues"]}
  matchConditions:
    # Most requests are for pods, which have no templates to search.
    - name: relevant
      expression: >-
        request.kind.kind != 'Pod' || ['muster.dev/user', 'muster.dev/time-limit'].exists(key,
        object.metadata.?annotations[?key].hasValue() || object.metadata.?labels[?key].hasValue())
  variables:
    # Each kind has its templates somewhere else, and CEL has no recursion. So each level goes one field deeper into the new and the old object.
    # It maps paths to the objects and lists that are there, and to the values of Muster's keys that have been found so far.
    - {name: skipped, expression: "['status', 'managedFields', 'containers', 'initContainers', 'volumes', 'affinity', 'tolerations']"}
    - {name: level0, expression: "{'new': dyn(object), 'old': dyn(oldObject)}.transformMap(side, root, root != null, root)"}
    - name: level1
      expression: >-
        variables.level0.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level2
      expression: >-
        variables.level1.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level3
      expression: >-
        variables.level2.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level4
      expression: >-
        variables.level3.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level5
      expression: >-
        variables.level4.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level6
      expression: >-
        variables.level5.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level7
      expression: >-
        variables.level6.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level8
      expression: >-
        variables.level7.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level9
      expression: >-
        variables.level8.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level10
      expression: >-
        variables.level9.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level11
      expression: >-
        variables.level10.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level12
      expression: >-
        variables.level11.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level13
      expression: >-
        variables.level12.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    - name: level14
      expression: >-
        variables.level13.transformMapEntry(path, node, type(node) == string ? {path: node} : node.transformMapEntry(key, value, type(value) == string ?
        string(key).contains('muster.dev/') : (type(value) == map || type(value) == list) && !(string(key) in variables.skipped), {path + '.' + string(key): value}))
    # The singular is for Spark's settings, such as spark.kubernetes.driver.label.muster.dev/user.
    - name: found
      expression: >-
        ['user', 'time-limit'].transformMapEntry(i, key, {key: variables.level14.transformMap(path, value,
        type(value) == string && path.endsWith('.muster.dev/' + key) && path.matches('[.](label|annotation)s?[.]muster[.]dev/'), value)})
    # A value that the object already had may stay, so a colleague can scale or suspend it.
    - {name: had, expression: "variables.found.transformMap(key, values, values.transformList(path, value, path.startsWith('old.'), value))"}
    - name: added
      expression: >-
        variables.found.transformMap(key, values,
        values.transformMapEntry(path, value, path.startsWith('new.') && !(value in variables.had[key]), {path.substring(4): value}))
    - {name: foreign, expression: "variables.added['user'].filter(path, variables.added['user'][path] != request.userInfo.username)"}
    - {name: isAccount, expression: "request.userInfo.username.startsWith('system:serviceaccount:')"}
    # Anyone can write an owner reference, so the writer must also have a right that only the owner's controller has.
    # A person's counts only if it holds in every namespace. Some operators are installed for one namespace.
    - name: controlsOwner
      expression: >-
        object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false))[?0].or(object.metadata.?ownerReferences[?0]).optMap(owner,
        ['status', 'finalizers'].exists(part, authorizer.group(owner.apiVersion.contains('/') ? owner.apiVersion.split('/')[0] : '')
        .resource(owner.kind.lowerAscii() + (owner.kind.endsWith('s') ? 'es' : 's')).subresource(part)
        .namespace(variables.isAccount ? request.namespace : '').check('update').allowed())).orValue(false)
    # Such an account can run pods in kube-system, so there is nothing to keep from it. MultiKueue's copies have no owner.
    - name: createsEverywhere
      expression: "variables.isAccount && authorizer.group(request.resource.group).resource(request.resource.resource).check('create').allowed()"
    - {name: isDelegate, expression: "authorizer.group('muster.dev').resource('users').check('impersonate').allowed()"}
    # These places reach pods that the job creates under its own account. Such pods have the user of their owner in any case.
    - name: relayed
      expression: >-
        variables.added['user'].filter(path,
        request.resource.group == 'sparkoperator.k8s.io' && (path.contains('.executor.') || path.startsWith('metadata.labels.')) ||
        request.resource.group == 'flink.apache.org' && (path.startsWith('spec.podTemplate.') || path.startsWith('spec.taskManager.')))
    # A bare number is refused, since Slurm takes it for minutes. The pattern keeps duration() from failing, which would lose the message.
    - name: badLimits
      expression: >-
        variables.added['time-limit'].transformList(path, text,
        ![text.trim()].exists(t,
        t.matches('^[+]?(([0-9]{1,5}|[0-9]{0,5}[.][0-9]+)h|([0-9]{1,8}|[0-9]{0,8}[.][0-9]+)(m|s|ms)){1,4}$') &&
        duration(t) >= duration('1s') && duration(t) <= duration('10000h')), path)
  validations:
    - expression: size(variables.foreign) == 0 || variables.createsEverywhere || variables.controlsOwner || variables.isDelegate
      reason: Forbidden
      message: muster.dev/user must be your own name, as kubectl auth whoami gives it; correct it, or leave it out
      messageExpression: >-
        'muster.dev/user must be your own name, ' + strings.quote(request.userInfo.username) + ', and ' + variables.foreign[0] + ' is ' +
        strings.quote(variables.added['user'][variables.foreign[0]]) + '; correct it, or leave it out. A service that submits for others needs the ClusterRole muster-delegate'
    - expression: size(variables.relayed) == 0 || variables.createsEverywhere || variables.controlsOwner || variables.isDelegate
      message: >-
        give muster.dev/user as an annotation in this application's own metadata, where it counts for all its pods;
        a Spark driver or a Flink JobManager may not write your name on the pods that it creates
    - expression: size(variables.badLimits) == 0
      message: muster.dev/time-limit must be a duration such as 90m or 48h, from 1s to 10000h; leave it out for the queue's default
      messageExpression: >-
        variables.badLimits[0] + ' is ' + strings.quote(variables.added['time-limit'][variables.badLimits[0]]) +
        ", and must be a duration such as 90m or 48h, from 1s to 10000h; leave it out for the queue's default"
---
# The scheduler may create pods only to pull images. This keeps that right from being one to run anything.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-prefetch, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - {name: scheduler, expression: "request.userInfo.username == 'system:serviceaccount:kube-system:muster-scheduler'"}
  validations:
    - expression: "!has(object.spec.initContainers) && object.spec.containers.all(c, has(c.command) && c.command == ['/dev/null'])"
      message: Muster's scheduler may create only pods that run nothing
    # A volume could put a program at that path. Some clouds add a token to every pod of an account.
    - expression: "!has(object.spec.volumes) || object.spec.volumes.all(v, has(v.projected) && v.projected.sources.all(s, has(s.serviceAccountToken)))"
      message: Muster's scheduler may create only pods that mount nothing
---
# The scheduler may patch nodes only to show other schedulers and node autoscalers where it holds room. RBAC cannot name one taint.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-taint, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - {name: scheduler, expression: "request.userInfo.username == 'system:serviceaccount:kube-system:muster-scheduler'"}
  variables:
    # Each is a pair, of before and after. Fields are left out by name, so those of a later Kubernetes are covered too.
    - name: metadata
      expression: "[oldObject, object].map(node, dyn(node.metadata).transformMap(field, value, !(field in ['managedFields', 'annotations']), value))"
    - name: annotations
      expression: >-
        [oldObject, object].map(node, node.metadata.?annotations.orValue({}).transformMap(key, value,
          !(key in ['muster.dev/added-annotations', 'karpenter.sh/do-not-disrupt', 'cluster-autoscaler.kubernetes.io/scale-down-disabled']), value))
    - name: spec
      expression: "[oldObject, object].map(node, dyn(node.spec).transformMap(field, value, field != 'taints', value))"
    - name: taints
      expression: "[oldObject, object].map(node, node.spec.?taints.orValue([]).filter(t, t.key != 'muster.dev/held' || t.effect != 'NoSchedule'))"
  validations:
    - expression: >-
        variables.metadata[0] == variables.metadata[1] && variables.annotations[0] == variables.annotations[1] &&
        variables.spec[0] == variables.spec[1] && variables.taints[0] == variables.taints[1]
      reason: Forbidden
      message: Muster may change nothing on a node but the taint muster.dev/held:NoSchedule, and the annotations that keep autoscalers from removing it
---
# The scheduler may patch a RayJob's status only to have KubeRay retry it. The status also names the cluster that KubeRay deletes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-rayjob, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [ray.io], apiVersions: ["*"], operations: [UPDATE], resources: [rayjobs/status]}
  matchConditions:
    - {name: scheduler, expression: "request.userInfo.username == 'system:serviceaccount:kube-system:muster-scheduler'"}
  variables:
    - {name: before, expression: "oldObject.status.jobDeploymentStatus"}
    - {name: after, expression: "object.status.jobDeploymentStatus"}
    - {name: selectsCluster, expression: "has(oldObject.spec.clusterSelector)"}
    # A failure is taken back. A cluster that is not the RayJob's own is left out, so that KubeRay cannot delete it.
    - name: editable
      expression: >-
        ['jobDeploymentStatus'] + (variables.before == 'Failed' ? ['failed', 'endTime'] : []) +
        (variables.selectsCluster && !has(object.status.rayClusterName) ? ['rayClusterName'] : [])
    # A pair, of before and after.
    - name: rest
      expression: "[oldObject, object].map(job, dyn(job.status).transformMap(field, value, !(field in variables.editable), value))"
  validations:
    - expression: >-
        variables.before in ['Initializing', 'Running', 'Failed', 'WaitingForCluster'] &&
        (variables.after == 'Retrying' || variables.after == 'WaitingForCluster' && variables.selectsCluster) &&
        variables.rest[0] == variables.rest[1]
      reason: Forbidden
      message: Muster may only have a RayJob retried
---
# In a namespace that is labelled with a queue, GPUs are had only through Muster, where the queue's limit holds.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-tenants, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions: [{key: muster.dev/queue, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods, pods/binding, bindings]}
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [resourceclaims/status]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets]}
  matchConditions:
    - name: relevant
      expression: >-
        (request.kind.kind != 'Pod' || request.operation == 'CREATE' ||
        !has(dyn(object).spec.nodeName) && dyn(object).spec.?tolerations != dyn(oldObject).spec.?tolerations)
  variables:
    # Muster's profiles, and what its configuration adds to the names of GPUs.
    - {name: profiles, expression: '["muster","muster-spread"]'}
    - {name: gpuResources, expression: '[]'}
    - {name: gpuDrivers, expression: '[]'}
    # Other schedulers that may place GPU pods during a migration.
    - {name: allowedSchedulers, expression: '[]'}
    - {name: confined, expression: "true"}
    - {name: kind, expression: "variables.confined ? request.kind.kind : ''"}
    - name: pod
      expression: >-
        variables.kind == 'Pod' ? dyn(object).spec :
        variables.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template.spec : dyn(object).spec.template.spec
    - {name: containers, expression: "variables.pod.containers + variables.pod.?initContainers.orValue([])"}
    - {name: amounts, expression: "variables.containers.map(c, c.?resources.requests.orValue({})) + variables.containers.map(c, c.?resources.limits.orValue({}))"}
    # A policy cannot read a pod's claims, so any counts. So does a pod too large to check within the API server's budget.
    - name: wantsGPUs
      expression: >-
        has(variables.pod.resourceClaims) || size(variables.containers) > 1000 || variables.amounts.map(list, size(list)).sum() > 2000 ||
        variables.amounts.exists(list, list.exists(name, string(list[name]) != '0' && (
        name.contains('gpu') || name.startsWith('nvidia.com/mig-') || name.startsWith('huawei.com/Ascend') || name.startsWith('habana.ai/gaudi') ||
        name.startsWith('deviceclass.resource.kubernetes.io/') || name in variables.gpuResources)))
    # Anyone can write an owner reference, so the creator must also have the right that the DaemonSet controller has.
    - name: perNode
      expression: >-
        variables.kind == 'Pod' && ('system:nodes' in request.userInfo.groups ||
        dyn(object).metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.apiVersion == 'apps/v1' && o.kind == 'DaemonSet') &&
        authorizer.group('apps').resource('daemonsets').subresource('status').check('update').allowed())
    - {name: gpuPod, expression: "!(variables.kind in ['', 'Binding', 'ResourceClaim']) && variables.wantsGPUs && !variables.perNode"}
    - {name: foreign, expression: "variables.gpuPod && !(variables.pod.schedulerName in variables.profiles)"}
  validations:
    - expression: "!variables.gpuPod || !has(variables.pod.nodeName)"
      reason: Forbidden
      message: >-
        this namespace has a Muster queue, so a pod with GPUs or resource claims may not set nodeName;
        set schedulerName: muster, and choose the node with a nodeSelector on kubernetes.io/hostname
    - expression: "!variables.foreign || variables.pod.schedulerName in variables.allowedSchedulers"
      reason: Forbidden
      message: >-
        this namespace has a Muster queue, so a pod with GPUs or resource claims must set schedulerName: muster;
        during a migration, an administrator can list another scheduler in the chart's value allowedSchedulers
    - expression: >-
        !variables.foreign || !(variables.pod.schedulerName in variables.allowedSchedulers) || !has(variables.pod.tolerations) ||
        size(variables.pod.tolerations) <= 1000 &&
        !variables.pod.tolerations.exists(t, t.?key.orValue('') in ['', 'muster.dev/held'] && t.?effect.orValue('') in ['', 'NoSchedule'])
      reason: Forbidden
      message: >-
        another scheduler's pod with GPUs or resource claims may not tolerate muster.dev/held, since it would take room that Muster holds;
        tolerate other taints by their keys, or set schedulerName: muster
    # A binding does not show what its pod asks for. A scheduler is known by having its rights in every namespace.
    - expression: "variables.kind != 'Binding' || authorizer.group('').resource('pods').subresource('binding').check('create').allowed()"
      reason: Forbidden
      message: "this namespace has a Muster queue, so only the cluster's schedulers may bind its pods; set schedulerName: muster on the pod"
    - expression: >-
        variables.kind != 'ResourceClaim' || dyn(oldObject).?status.allocation.hasValue() ||
        !dyn(object).?status.allocation.devices.results.orValue([]).exists(r, r.driver.split('.')[0] in ['gpu', 'gaudi'] || r.driver in variables.gpuDrivers) ||
        authorizer.group('resource.k8s.io').resource('resourceclaims').subresource('status').check('update').allowed()
      reason: Forbidden
      message: "this namespace has a Muster queue, so only the cluster's schedulers may allocate GPUs to its claims; use the claim in a pod with schedulerName: muster"
---
# The same for a namespace that has no such label, and that a queue's namespaceSelector picks. It is evaluated once for each Queue.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-picked-tenants, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  # With Fail, no pod could be created anywhere while the Queue CRD is missing.
  failurePolicy: Ignore
  paramKind: {apiVersion: muster.dev/v1alpha1, kind: Queue}
  matchConstraints:
    namespaceSelector:
      matchExpressions: [{key: muster.dev/queue, operator: DoesNotExist}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods, pods/binding, bindings]}
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [resourceclaims/status]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets]}
  matchConditions:
    - name: relevant
      expression: >-
        params.?spec.namespaceSelector.hasValue() &&
        (request.kind.kind != 'Pod' || request.operation == 'CREATE' ||
        !has(dyn(object).spec.nodeName) && dyn(object).spec.?tolerations != dyn(oldObject).spec.?tolerations)
  variables:
    # Muster's profiles, and what its configuration adds to the names of GPUs.
    - {name: profiles, expression: '["muster","muster-spread"]'}
    - {name: gpuResources, expression: '[]'}
    - {name: gpuDrivers, expression: '[]'}
    # Other schedulers that may place GPU pods during a migration.
    - {name: allowedSchedulers, expression: '[]'}
    - {name: labels, expression: "namespaceObject.metadata.?labels.orValue({})"}
    - {name: matchLabels, expression: "params.spec.namespaceSelector.?matchLabels.orValue({})"}
    - {name: terms, expression: "params.spec.namespaceSelector.?matchExpressions.orValue([])"}
    # A selector that is empty, or only excludes, picks no namespace.
    - name: confined
      expression: >-
        variables.matchLabels.all(key, key in variables.labels && variables.labels[key] == variables.matchLabels[key]) &&
        variables.terms.all(t, (t.operator in ['In', 'Exists']) ==
        (t.key in variables.labels && (t.operator in ['Exists', 'DoesNotExist'] || variables.labels[t.key] in t.values))) &&
        (size(variables.matchLabels) > 0 || variables.terms.exists(t, t.operator in ['In', 'Exists']))
    - {name: kind, expression: "variables.confined ? request.kind.kind : ''"}
    - name: pod
      expression: >-
        variables.kind == 'Pod' ? dyn(object).spec :
        variables.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template.spec : dyn(object).spec.template.spec
    - {name: containers, expression: "variables.pod.containers + variables.pod.?initContainers.orValue([])"}
    - {name: amounts, expression: "variables.containers.map(c, c.?resources.requests.orValue({})) + variables.containers.map(c, c.?resources.limits.orValue({}))"}
    # A policy cannot read a pod's claims, so any counts. So does a pod too large to check within the API server's budget.
    - name: wantsGPUs
      expression: >-
        has(variables.pod.resourceClaims) || size(variables.containers) > 1000 || variables.amounts.map(list, size(list)).sum() > 2000 ||
        variables.amounts.exists(list, list.exists(name, string(list[name]) != '0' && (
        name.contains('gpu') || name.startsWith('nvidia.com/mig-') || name.startsWith('huawei.com/Ascend') || name.startsWith('habana.ai/gaudi') ||
        name.startsWith('deviceclass.resource.kubernetes.io/') || name in variables.gpuResources)))
    # Anyone can write an owner reference, so the creator must also have the right that the DaemonSet controller has.
    - name: perNode
      expression: >-
        variables.kind == 'Pod' && ('system:nodes' in request.userInfo.groups ||
        dyn(object).metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.apiVersion == 'apps/v1' && o.kind == 'DaemonSet') &&
        authorizer.group('apps').resource('daemonsets').subresource('status').check('update').allowed())
    - {name: gpuPod, expression: "!(variables.kind in ['', 'Binding', 'ResourceClaim']) && variables.wantsGPUs && !variables.perNode"}
    - {name: foreign, expression: "variables.gpuPod && !(variables.pod.schedulerName in variables.profiles)"}
  validations:
    - expression: "!variables.gpuPod || !has(variables.pod.nodeName)"
      reason: Forbidden
      message: >-
        this namespace has a Muster queue, so a pod with GPUs or resource claims may not set nodeName;
        set schedulerName: muster, and choose the node with a nodeSelector on kubernetes.io/hostname
    - expression: "!variables.foreign || variables.pod.schedulerName in variables.allowedSchedulers"
      reason: Forbidden
      message: >-
        this namespace has a Muster queue, so a pod with GPUs or resource claims must set schedulerName: muster;
        during a migration, an administrator can list another scheduler in the chart's value allowedSchedulers
    - expression: >-
        !variables.foreign || !(variables.pod.schedulerName in variables.allowedSchedulers) || !has(variables.pod.tolerations) ||
        size(variables.pod.tolerations) <= 1000 &&
        !variables.pod.tolerations.exists(t, t.?key.orValue('') in ['', 'muster.dev/held'] && t.?effect.orValue('') in ['', 'NoSchedule'])
      reason: Forbidden
      message: >-
        another scheduler's pod with GPUs or resource claims may not tolerate muster.dev/held, since it would take room that Muster holds;
        tolerate other taints by their keys, or set schedulerName: muster
    # A binding does not show what its pod asks for. A scheduler is known by having its rights in every namespace.
    - expression: "variables.kind != 'Binding' || authorizer.group('').resource('pods').subresource('binding').check('create').allowed()"
      reason: Forbidden
      message: "this namespace has a Muster queue, so only the cluster's schedulers may bind its pods; set schedulerName: muster on the pod"
    - expression: >-
        variables.kind != 'ResourceClaim' || dyn(oldObject).?status.allocation.hasValue() ||
        !dyn(object).?status.allocation.devices.results.orValue([]).exists(r, r.driver.split('.')[0] in ['gpu', 'gaudi'] || r.driver in variables.gpuDrivers) ||
        authorizer.group('resource.k8s.io').resource('resourceclaims').subresource('status').check('update').allowed()
      reason: Forbidden
      message: "this namespace has a Muster queue, so only the cluster's schedulers may allocate GPUs to its claims; use the claim in a pod with schedulerName: muster"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-agent, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: agent}}
spec:
  policyName: muster-agent
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-marks, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-marks
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-gangs, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-gangs
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-keys, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-keys
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-prefetch, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-prefetch
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-taint, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-taint
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-rayjob, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-rayjob
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-tenants, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-tenants
  validationActions: [Deny]
  matchResources:
    resourceRules: [{apiGroups: ["", resource.k8s.io], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}]
---
# The refusal of a workload's pods shows only in its events, so whoever applies it is warned. A webhook may yet correct the pods.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-tenants-workloads, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-tenants
  validationActions: [Warn]
  matchResources:
    resourceRules: [{apiGroups: [batch, apps], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-picked-tenants, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-picked-tenants
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  matchResources:
    resourceRules: [{apiGroups: ["", resource.k8s.io], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}]
---
# The refusal of a workload's pods shows only in its events, so whoever applies it is warned. A webhook may yet correct the pods.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-picked-tenants-workloads, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
spec:
  policyName: muster-picked-tenants
  validationActions: [Warn]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  matchResources:
    resourceRules: [{apiGroups: [batch, apps], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]
