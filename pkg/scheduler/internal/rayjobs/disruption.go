package rayjobs

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
)

// blameFor is how long after a disruption a failure is still put down to it. Ray takes a while to give a worker up,
// and a kubelet to show that a notice has been withdrawn. A job that failed by itself in that time gets one more run.
const blameFor = 5 * time.Minute

// rayPod is all that is kept of a RayCluster's pod.
type rayPod struct {
	metav1.ObjectMeta
	cluster     string
	head, ready bool
	// noticedAt is zero unless Muster has given the pod notice, or is evicting it.
	noticedAt time.Time
}

func readPod(object *corev1.Pod) *rayPod {
	pod := &rayPod{
		ObjectMeta: metav1.ObjectMeta{Namespace: object.Namespace, Name: object.Name, ResourceVersion: object.ResourceVersion, DeletionTimestamp: object.DeletionTimestamp},
		head:       IsHead(object),
		ready:      podutil.IsPodReady(object) && object.DeletionTimestamp == nil,
	}
	if owner := controller(object, "RayCluster"); owner != nil {
		pod.cluster = owner.Name
	}
	if _, notice := podutil.GetPodCondition(&object.Status, reasons.Evicting); notice != nil && notice.Status == corev1.ConditionTrue {
		pod.noticedAt = notice.LastTransitionTime.Time
	}
	return pod
}

// serving reports whether the cluster of those pods can take a job: it has a head that is ready, and is about to lose no pod.
func serving(pods []*rayPod) bool {
	var headReady bool
	for _, pod := range pods {
		if !pod.noticedAt.IsZero() {
			return false
		}
		headReady = headReady || pod.head && pod.ready
	}
	return headReady
}

// disruption lasts from the first notice or eviction of a cluster's pods until the cluster serves again, or has no pods.
// Its zero value stands for none.
type disruption struct {
	// ended is zero while it lasts.
	began, ended time.Time
	// headLost is when the head was last seen to be evicted. It is zero once the cluster serves again.
	headLost time.Time
}

// caused reports whether the job has failed, and the disruption may be why.
func (d disruption) caused(job *rayJob, now time.Time) bool {
	at := job.failedAt(now)
	if d.began.IsZero() || at.Before(d.began) {
		return false
	}
	return d.ended.IsZero() || job.started.Before(d.ended) && at.Sub(d.ended) <= blameFor
}

// nextState is what a RayJob on the cluster is to be set to. It is the job's own state if nothing is to be done.
func (d disruption) nextState(job *rayJob, clusterServes bool, now time.Time) state {
	switch {
	case job.state == waitingForCluster && clusterServes:
		return retrying
	case !job.repeatable:
	case job.selectsCluster && (d.caused(job, now) || job.underWay() && !d.headLost.IsZero()):
		return waitingForCluster
	case d.caused(job, now):
		return retrying
	}
	return job.state
}
