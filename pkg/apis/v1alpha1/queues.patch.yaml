# A JSON patch of the generated CRD, with the rules that markers cannot give: those for the keys and values of
# a map, and those for the fields of Kubernetes' own types. Run make generate after a change.

# The names of resources.
- op: add
  path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/quota/x-kubernetes-validations
  value:
    - &names
      rule: >-
        self.all(r, r.matches('^(gpu|gpu/.+|cpu|memory|ephemeral-storage|pods|hugepages-[0-9]+[A-Za-z]*|[a-z0-9][-a-z0-9.]*/[A-Za-z0-9][-A-Za-z0-9_.]*)$') &&
        !r.matches('^(requests|limits)[.]|^(count|gpus|nvidia)/|/(GPU|Gpu|(?i:gpus))$|/MIG-'))
      message: names must be gpu, gpu/<product>, or a pod resource such as cpu, memory or nvidia.com/gpu
      messageExpression: >-
        self.filter(r, !r.matches('^(gpu|gpu/.+|cpu|memory|ephemeral-storage|pods|hugepages-[0-9]+[A-Za-z]*|[a-z0-9][-a-z0-9.]*/[A-Za-z0-9][-A-Za-z0-9_.]*)$') ||
        r.matches('^(requests|limits)[.]|^(count|gpus|nvidia)/|/(GPU|Gpu|(?i:gpus))$|/MIG-')).map(r, '%s is not the name of a resource: write %s'.format([r,
        r.matches('^(requests|limits)[.]') ? 'it without the prefix, as in cpu, gpu or nvidia.com/gpu' :
        r.matches('^(?i:gpus?)/') ? 'gpu/<product>' :
        r.matches('(?i:gpu)') ? 'gpu' :
        'gpu, gpu/<product>, cpu, memory, ephemeral-storage, pods, or a name as pods request it, such as nvidia.com/mig-1g.10gb']))[0]
    - &oneTotal
      rule: "!('gpu' in self) || !self.exists(r, r.matches('/gpu$|^nvidia[.]com/mig-'))"
      message: "gpu includes nvidia.com/gpu, other vendors' GPUs and MIG slices: write either gpu or those names"
- op: add
  path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/limit/x-kubernetes-validations
  value: [*names]
- op: add
  path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/lendingLimit/x-kubernetes-validations
  value: [*names, *oneTotal]
- op: add
  path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/perUserLimit/x-kubernetes-validations
  value: [*names]

# Their amounts.
- op: add
  path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/quota/additionalProperties
  value: &amount
    x-kubernetes-int-or-string: true
    maxLength: 24
    x-kubernetes-validations:
      - rule: >-
          type(self) == int ? self >= 0 :
          self.matches('^([0-9]+([.][0-9]+)?(m|[kMGTP]|[KMGTP]i)?|(100|[0-9]{1,2}([.][0-9]+)?)%)$')
        message: must be a quantity that is not negative, such as 16, "0.5" or 2Ti, or a percentage up to 100%
- op: add
  path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/limit/additionalProperties
  value: *amount
- op: add
  path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/lendingLimit/additionalProperties
  value: *amount
- op: add
  path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/perUserLimit/additionalProperties
  value:
    x-kubernetes-int-or-string: true
    maxLength: 24
    x-kubernetes-validations:
      - rule: >-
          type(self) == int ? self > 0 :
          self.matches('^([0-9]+([.][0-9]+)?(m|[kMGTP]|[KMGTP]i)?|(100|[0-9]{1,2}([.][0-9]+)?)%)$') && self.matches('[1-9]')
        message: must be a quantity above zero, such as 8 or "0.5", or a percentage up to 100%; to start nothing, set hold

# A selector that does not parse would close the queue.
- op: add
  path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/namespaceSelector/properties
  value:
    matchLabels:
      type: object
      maxProperties: 64
      x-kubernetes-validations:
        - rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
          message: each key must be that of a label, such as team or example.com/team
      additionalProperties: &labelValue
        type: string
        pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'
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
          key:
            type: string
            maxLength: 317
            x-kubernetes-validations:
              - rule: "!format.qualifiedName().validate(self).hasValue()"
                message: must be the key of a label, such as team or example.com/team
          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
          values: {type: array, items: *labelValue}

# Stored conditions need not meet the stricter rules of Kubernetes' own.
- op: add
  path: /spec/versions/0/schema/openAPIV3Schema/properties/status/properties/conditions/items
  value:
    type: object
    required: [type, status]
    properties:
      type: {type: string}
      status: {type: string}
      reason: {type: string}
      message: {type: string}
      observedGeneration: {type: integer, format: int64}
      lastTransitionTime: {type: string, format: date-time}
