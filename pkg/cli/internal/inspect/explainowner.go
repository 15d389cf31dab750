package inspect

import (
	"cmp"
	"slices"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/kube/intent"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

// explainWorkload says why an owner has no pods. One that cannot be read may still show in an event.
func (q *inquiry) explainWorkload() (a answer, found bool) {
	var w intent.Intent
	failure := q.failedCreation()
	a = answer{Namespace: q.objects.Namespace, State: noPods}
	switch {
	case q.workload != nil:
		a.Kind, a.Name = q.workload.GetKind(), q.workload.GetName()
		w = intent.Read(q.workload)
	case failure != nil:
		a.Kind, a.Name = cmp.Or(failure.InvolvedObject.Kind, "workload"), failure.InvolvedObject.Name
	default:
		return a, false
	}
	done, failed, refused := w.Succeeded, w.Failed, w.CannotCreatePods
	switch {
	case done != nil:
		a.State = overview.Succeeded
		a.sumUp("finished %s ago", since(done.LastTransitionTime.Time, q.Time))
	case failed != nil:
		a.State, a.Reason, a.Message = overview.Failed, reasons.Reason(failed.Reason), failed.Message
		a.sumUp("failed %s ago", since(failed.LastTransitionTime.Time, q.Time))
		if at := slices.IndexFunc(q.found, func(e entry) bool { return podTrouble(e.pod) != "" }); at >= 0 {
			a.tell("Kubelet", "%s", podTrouble(q.found[at].pod))
		}
	case w.Deleted:
		a.State = overview.Stopping
		a.sumUp("is being deleted")
	case w.Suspended:
		a.State, a.Advice = overview.Suspended, []string{"Set suspend to false in its spec."}
		a.sumUp("is suspended, so it has no pods for Muster to place")
		if q.workload.GetLabels()[kueueQueue] != "" {
			a.Advice = []string{"It has the label " + kueueQueue + ". If Kueue runs here, that resumes it once it is admitted. If not, set suspend to false in its spec."}
		}
	case w.ScaledToZero:
		a.Reason, a.Advice = "ScaledToZero", []string{"Raise its replicas or parallelism."}
		a.sumUp("is scaled to 0, so it has no pods for Muster to place")
	case refused != nil:
		a.Reason, a.Message, a.Advice = reasons.Reason(refused.Reason), refused.Message, adviseCreation(refused.Message)
		a.sumUp("cannot create its pods")
	case failure != nil:
		a.Reason, a.Message, a.Advice = reasons.Reason(failure.Reason), failure.Message, adviseCreation(failure.Message)
		a.sumUp("cannot create its pods")
	case w.Schedule != "":
		a.sumUp("has no pods now, and runs on the schedule %s", w.Schedule)
	default:
		a.sumUp("has no pods for Muster to place")
		a.Advice = []string{"Its controller has yet to make any, or is backing off after a failure or an eviction. If this lasts, check that the controller runs."}
		if q.warningsUnread {
			a.tell("Events", "unknown, since you cannot list them; they would show a ResourceQuota or an admission policy that refuses its pods")
		}
	}
	return a, true
}

const kueueQueue = "kueue.x-k8s.io/queue-name"
