# A team of two, with a namespace of its own and 16 GPUs of its department's 32. docs/tasks/people.md follows it for a week.
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: science
spec:
  quota: {gpu: 32}
---
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: robotics
spec:
  parent: science
  quota: {gpu: 16}
  # It cannot borrow, so that its work waits even on an empty cluster.
  limit: {gpu: 16}
---
apiVersion: v1
kind: Namespace
metadata:
  name: robotics
  labels: {muster.dev/queue: robotics}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: researchers
  namespace: robotics
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: alice}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: bob}
