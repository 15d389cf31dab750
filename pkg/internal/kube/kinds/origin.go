package kinds

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// revisionAnnotation numbers a Deployment's ReplicaSets. The Deployment has the number of the latest.
const revisionAnnotation = "deployment.kubernetes.io/revision"

var (
	deploymentKind  = schema.GroupKind{Group: appsv1.GroupName, Kind: "Deployment"}
	replicaSetKind  = schema.GroupKind{Group: appsv1.GroupName, Kind: "ReplicaSet"}
	statefulSetKind = schema.GroupKind{Group: appsv1.GroupName, Kind: "StatefulSet"}
)

// outermost returns the pod's highest owner of a known kind, or nil. A CronJob is of none, so each of its Jobs is a workload.
func outermost(matches []match) *match {
	at := slices.IndexFunc(matches, func(m match) bool { return m.isOwner() })
	if at < 0 {
		return nil
	}
	return &matches[at]
}

// takeOrigin says which workload the pod is of, and of which revision. own is that workload's answer, or nil for a pod in no gang.
func (d *deriver) takeOrigin(m *match, own *answer) {
	d.Origin = workload.Origin{UID: m.owner.UID, Object: m.owner, Created: m.object.CreationTimestamp.Time}
	if own != nil && own.gang != "" {
		d.Origin.Pods = own.total()
	}
	switch m.groupKind() {
	case replicaSetKind:
		d.takeDeploymentRevision(m.object)
	case statefulSetKind:
		name := d.pod.Labels[appsv1.ControllerRevisionHashLabelKey]
		latest, _, _ := unstructured.NestedString(m.object.Content, "status", "updateRevision") // A new StatefulSet has no status.
		if name != "" {
			d.Origin.Revision = workload.Revision{Name: name, Pods: d.Origin.Pods, Superseded: latest != "" && latest != name}
		}
	}
}

func (d *deriver) takeDeploymentRevision(replicaSet *Object) {
	at := slices.IndexFunc(d.near(), func(a ancestor) bool { return a.GroupKind == deploymentKind && metav1.IsControlledBy(replicaSet, a) })
	if at < 0 {
		return
	}
	deployment := d.owners[at]
	replicas, _, _ := unstructured.NestedInt64(replicaSet.Content, "spec", "replicas") // The API server gives it a default.
	number := revisionNumber(replicaSet)
	d.Origin.UID, d.Origin.Created = deployment.UID, deployment.CreationTimestamp.Time
	d.Origin.Object = workload.Owner{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: deploymentKind.Kind, Name: deployment.Name, UID: deployment.UID}
	d.Origin.Revision = workload.Revision{Name: replicaSet.Name, Pods: int(replicas), Superseded: number < revisionNumber(deployment.Object)}
	if d.Origin.Pods > 0 && number > 1 && !d.Origin.Revision.Superseded {
		d.Peer = d.likeItself()
	}
}

// revisionNumber is 0 until the Deployment controller has given one.
func revisionNumber(object *Object) int {
	number, _ := strconv.Atoi(object.Annotations[revisionAnnotation])
	return number
}
