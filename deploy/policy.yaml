# Keeps tenants from rewriting the marks that Muster puts on a pod when it binds it: its queue, its gang's
# size, and whether and how it may be evicted. Muster writes them through subresources, which this leaves alone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: muster-marks}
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: muster-marks}
spec:
  policyName: muster-marks
  validationActions: [Deny]
