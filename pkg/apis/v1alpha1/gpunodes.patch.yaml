# A JSON patch of the generated CRD. No marker gives a minimum to a field that may also be a string.
- op: add
  path: /spec/versions/0/schema/openAPIV3Schema/properties/status/properties/gpus/items/properties/memory/minimum
  value: 0
