package plan

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
)

// Idleness is believed for two heartbeats, and the rest of a report for a quarter of an hour.
const (
	idleAfter   = 5 * time.Second
	othersAfter = 5 * time.Minute
	// idleEvery is how often the clock stops, to see whether a pod has been idle for long enough.
	idleEvery = time.Minute
)

// agents repeat their last reports, each as late as it was. Otherwise time alone would mend failed GPUs and wake idle pods.
type agents struct {
	// idle has the reports with an idle pod.
	idle, others               []event.GPUNodeSet
	read, idleSent, othersSent time.Time
}

func newAgents(reports []event.GPUNodeSet, read time.Time) *agents {
	a := &agents{read: read, idleSent: read, othersSent: read}
	for _, report := range reports {
		switch {
		case report.Heartbeat.IsZero():
		case slices.ContainsFunc(report.Pods, func(p v1alpha1.PodActivity) bool { return p.Activity == v1alpha1.Idle }):
			a.idle = append(a.idle, report)
		default:
			a.others = append(a.others, report)
		}
	}
	return a
}

// nextIdleReport is zero if no pod is idle. The other reports are repeated only when the clock stops for something else.
func (a *agents) nextIdleReport() time.Time {
	if len(a.idle) == 0 {
		return time.Time{}
	}
	return a.idleSent.Add(idleEvery)
}

// repeat returns the reports that are due.
func (a *agents) repeat(now time.Time) (events []event.Event) {
	send := func(reports []event.GPUNodeSet, sent *time.Time, after time.Duration) {
		if now.Sub(*sent) < after {
			return
		}
		*sent = now
		for _, report := range reports {
			report.Heartbeat = report.Heartbeat.Add(now.Sub(a.read))
			events = append(events, report)
		}
	}
	send(a.idle, &a.idleSent, idleAfter)
	send(a.others, &a.othersSent, othersAfter)
	return events
}
