# The scheduler's account and rights, and the roles of those who use Muster.
# Made from deploy/helm/muster by hack/manifests.sh. Edit the chart, and run make manifests.
apiVersion: v1
kind: ServiceAccount
metadata: {name: muster-scheduler, namespace: "kube-system", labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: scheduler}}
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
