package control

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// This file turns clocks into a Gang's status.handover, and back.

// Clock returns the gang's. It reports false if the next leader could work that out from the pods.
func (c *Controls) Clock(g *state.Gang) (published v1alpha1.Clock, needed bool) {
	r := recordOf(g)
	if r == nil || r.clock == nil {
		return published, false
	}
	published = r.clock.publish()
	published.Pod = g.ID.Lone
	if g.ID.Lone != "" {
		published.Controller = g.Members[0].Info.Owner.UID
	}
	// The members with which a gang started may all have been replaced by then.
	return published, r.clock.stopped || r.clock.used > 0 || r.clock.extension > 0 || g.ID.Lone == "" && len(g.Placed) > 0
}

// Awaited returns the clocks that wait for new pods of a lineage.
func (c *Controls) Awaited(lineage state.Lineage) (awaited []v1alpha1.Clock) {
	for _, k := range c.left[lineage] {
		if k.until.After(c.store.Now) && (k.pod == "" || !k.leftAt.IsZero()) {
			awaited = append(awaited, k.publish())
		}
	}
	return awaited
}

func (k *clock) publish() v1alpha1.Clock {
	published := v1alpha1.Clock{
		Limit: metav1.Duration{Duration: k.limit}, Extension: metav1.Duration{Duration: k.extension},
		Used: metav1.Duration{Duration: k.used}, RunningSince: metav1.NewTime(k.runningSince), LeftAt: metav1.NewTime(k.leftAt),
		Stopped: k.stopped, StoppedAtResumes: k.stoppedAtResumes,
	}
	if k.rank != workload.NoRank {
		published.Rank = new(int(k.rank))
	}
	return published
}

// PauseUnclaimedClocks is for the restored clocks that no gang has taken up. Their pods went while nobody led.
func (c *Controls) PauseUnclaimedClocks() {
	for _, left := range c.left {
		for _, k := range left {
			k.pause(c.store.Now)
		}
	}
}

// Restore takes up a clock that an earlier leader has published for those workloads.
// One that was running goes on until this leader sees that its pods have gone, since a limit is hard.
func (c *Controls) Restore(lineage state.Lineage, workloads sets.Set[types.UID], published v1alpha1.Clock, spec v1alpha1.GangSpec) {
	if ptr.Deref(published.StoppedAtResumes, spec.Resumes) != spec.Resumes {
		return // It has been resumed since, and may well be running again.
	}
	k := &clock{
		limit: published.Limit.Duration, extension: published.Extension.Duration, used: published.Used.Duration, runningSince: published.RunningSince.Time,
		stopped: published.Stopped, stoppedAtResumes: published.StoppedAtResumes,
	}
	k.heirs = heirs{
		workloads: workloads, pod: published.Pod, rank: workload.Rank(ptr.Deref(published.Rank, int(workload.NoRank))),
		leftAt: published.LeftAt.Time, until: cmp.Or(published.LeftAt.Time, c.store.Now).Add(keepFor), restored: true,
	}
	c.left[lineage] = append(c.left[lineage], k)
}
