apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.muster.dev
  # Deleting a CRD deletes its objects, so helm uninstall leaves it.
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: muster.dev
  scope: Cluster
  names: {kind: Queue, listKind: QueueList, plural: queues, singular: queue}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Parent, type: string, jsonPath: .spec.parent}
        - {name: Quota, type: string, jsonPath: .status.quota.gpu}
        - {name: Entitled, type: string, jsonPath: .status.entitlement.gpu}
        - {name: Used, type: string, jsonPath: .status.used.gpu}
        - {name: Borrowed, type: string, jsonPath: .status.borrowed.gpu}
        - {name: Waiting, type: string, jsonPath: .status.waiting.gpu}
        - {name: Gangs waiting, type: integer, jsonPath: .status.waitingGangs}
        - {name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].reason'}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Valid")].message'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A Queue is a team's share of the cluster. The columns of kubectl get count GPUs.
          type: object
          x-kubernetes-validations:
            - rule: "!has(self.spec) || !has(self.spec.parent) || self.spec.parent != self.metadata.name"
              message: a queue cannot be its own parent
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              x-kubernetes-validations:
                - rule: >-
                    !has(self.quota) || !has(self.limit) || self.quota.all(r, !(r in self.limit) ||
                    type(self.quota[r]) != int || type(self.limit[r]) != int || self.quota[r] <= self.limit[r])
                  message: quota must not exceed limit
                - rule: "!self.?releaseIdle.orValue(false) || has(self.idleAfter)"
                  message: releaseIdle needs idleAfter
              properties:
                parent:
                  description: The queue whose share this one divides with its siblings. With none, it divides the cluster.
                  type: string
                  maxLength: 253
                quota:
                  description: >-
                    What is guaranteed, and lent while unused. Keys are gpu, gpu/<product> or a pod resource such as cpu.
                    Values are quantities, or percentages of the parent's quota.
                  type: object
                  maxProperties: 32
                  additionalProperties: &amount
                    x-kubernetes-int-or-string: true
                    maxLength: 24
                    x-kubernetes-validations:
                      - rule: >-
                          type(self) == int ? self >= 0 :
                          self.matches('^([0-9]+([.][0-9]+)?(m|[kMGTP]|[KMGTP]i)?|(100|[0-9]{1,2}([.][0-9]+)?)%)$')
                        message: must be a quantity that is not negative, such as 16, "0.5" or 2Ti, or a percentage up to 100%
                limit:
                  description: What is never exceeded, written as quota is.
                  type: object
                  maxProperties: 32
                  additionalProperties: *amount
                lendingLimit:
                  description: How much of the quota may be lent. The rest stays ready. A percentage is of this queue's quota. The default is all.
                  type: object
                  maxProperties: 32
                  additionalProperties: *amount
                weight:
                  description: The queue's share of what quotas leave over, from 1 to 1000000. The default is 1.
                  type: integer
                  format: int64
                  x-kubernetes-validations:
                    - {rule: self >= 0, message: must not be negative}
                reclaimWithin:
                  description: Quota comes back this fast, cutting borrowers' notice, budgets and minRuntime short. The default is 10m.
                  type: string
                  maxLength: 32
                  x-kubernetes-validations: &duration
                    - rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')
                      message: must be a duration such as 0s, 90s or 1h30m
                minRuntime:
                  description: A gang is not evicted this soon after it starts, unless a claimant's reclaimWithin runs out. The default is 0s.
                  type: string
                  maxLength: 32
                  x-kubernetes-validations: *duration
                reserveAfter:
                  description: The first gang in line has nodes held for it after this wait. The default is 10m.
                  type: string
                  maxLength: 32
                  x-kubernetes-validations: *duration
                idleAfter:
                  description: Work whose GPUs have been idle this long yields to any waiting work, even within quota. The default is never.
                  type: string
                  maxLength: 32
                  x-kubernetes-validations:
                    - rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(s|m|h))+$') && duration(self) >= duration('1s')
                      message: must be a duration such as 90s or 1h30m, of at least 1s; leave it out for never
                releaseIdle:
                  description: Evict such work even when nobody waits, so that a node autoscaler can shrink the cluster.
                  type: boolean
                namespaceSelector:
                  description: The namespaces that may submit to this queue and to those below it. The default is all.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties: {type: string}
                    matchExpressions:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            message: In and NotIn need values, and Exists and DoesNotExist take none
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: {type: string}}
            status:
              description: The figures include those of the queues below.
              type: object
              properties:
                quota: {description: The quota as it fits the parent's., type: object, additionalProperties: {type: string}}
                entitlement: {description: The fair share at today's demand., type: object, additionalProperties: {type: string}}
                used: {description: What bound pods request., type: object, additionalProperties: {type: string}}
                borrowed: {description: Use above the quota., type: object, additionalProperties: {type: string}}
                waiting: {description: What the waiting gangs that could run ask for., type: object, additionalProperties: {type: string}}
                waitingGangs: {type: integer}
                recentUse:
                  description: The GPUs held by the queue's own pods, averaged with a half-life, as of that time.
                  type: object
                  required: [gpus, time]
                  properties:
                    gpus: {type: number}
                    time: {type: string, format: date-time}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
