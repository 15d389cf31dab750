# Made from pkg/apis/v1alpha1 by hack/generate.sh. Deleting a CRD deletes its objects, so helm uninstall leaves it.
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
