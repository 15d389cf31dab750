# Made from pkg/apis/v1alpha1 by hack/generate.sh. Deleting a CRD deletes its objects, so helm uninstall leaves it.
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
