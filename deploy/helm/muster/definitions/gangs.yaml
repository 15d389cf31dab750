# A copy of deploy/crds/gangs.yaml, made by hack/manifests.sh.
# Made from pkg/apis/v1alpha1 by hack/generate.sh. Deleting a CRD deletes its objects, so helm uninstall leaves it.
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
