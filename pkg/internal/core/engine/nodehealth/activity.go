package nodehealth

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
)

// Activity is what an agent that is still believed says of a pod. Its Name is empty if there is no such word.
type Activity struct {
	v1alpha1.PodActivity
	// Heartbeat is when the agent said it. It is believed until BelievedUntil.
	Heartbeat, BelievedUntil time.Time
	HeartbeatEvery           time.Duration
}

// ActivityOf returns that of a pod.
func (ns *Nodes) ActivityOf(p *state.Pod) Activity {
	n := ns.byName[p.Node]
	if n == nil || p.State != state.Bound || !n.believedUntil.After(ns.store.Now) {
		return Activity{}
	}
	return Activity{n.activities[p.Info.UID], n.heartbeat, n.believedUntil, n.heartbeatEvery}
}

// AnyActivities reports whether any agent reports on any pod.
func (ns *Nodes) AnyActivities() bool { return ns.withActivities > 0 }

// ReportsDue has, for each node with an agent, when its last word stops being believed.
func (ns *Nodes) ReportsDue() map[types.NodeName]time.Time {
	due := map[types.NodeName]time.Time{}
	for name, n := range ns.byName {
		if n.object != nil && !n.believedUntil.IsZero() {
			due[name] = n.believedUntil
		}
	}
	return due
}

func (ns *Nodes) setActivities(n *node, pods []v1alpha1.PodActivity) {
	if len(n.activities) > 0 {
		ns.withActivities--
	}
	n.activities = nil
	if len(pods) == 0 {
		return
	}
	ns.withActivities++
	n.activities = make(map[types.UID]v1alpha1.PodActivity, len(pods))
	for _, activity := range pods {
		n.activities[activity.UID] = activity
	}
}
