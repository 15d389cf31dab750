# An account for muster-scheduler: the default scheduler's rights, a lease of its own, and queues.
apiVersion: v1
kind: ServiceAccount
metadata: {name: muster-scheduler, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects: [{kind: ServiceAccount, name: muster-scheduler, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster-scheduler-volumes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects: [{kind: ServiceAccount, name: muster-scheduler, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: muster-scheduler, namespace: kube-system}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [muster-scheduler]
    verbs: [get, update]
  # To authenticate those who read its metrics.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [extension-apiserver-authentication]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: muster-scheduler, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-scheduler}
subjects: [{kind: ServiceAccount, name: muster-scheduler, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-scheduler-queues}
rules:
  - apiGroups: [muster.dev]
    resources: [queues]
    verbs: [list, watch]
  - apiGroups: [muster.dev]
    resources: [queues/status]
    verbs: [patch]
  # To tell a Job that is restarting from one that has ended.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster-scheduler-queues}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-scheduler-queues}
subjects: [{kind: ServiceAccount, name: muster-scheduler, namespace: kube-system}]
