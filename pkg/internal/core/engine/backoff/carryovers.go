package backoff

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// carryOver is what the pods that replace evicted ones take over from them. It bridges the time until the controller has
// made new pods, in which a gang may have no pod at all. A gang has one, for all its new pods.
// Pods that are scheduled one by one have one each, for one new pod of their controller.
type carryOver struct {
	// since and setback keep their place in line.
	since   time.Time
	setback time.Duration
	backOff BackOff
	// workloads tell a replacement from a new job of the same name, and programs tell whether the fault may have been corrected.
	workloads sets.Set[types.UID]
	programs  sets.Set[workload.Program]
	// until is when no replacement is expected any more.
	until time.Time
	// restored is set if it comes from an earlier leader, and so may be for pods that are bound by now.
	// takenBy is then the independent pod that had taken it over, if one had.
	restored bool
	takenBy  types.UID
}

func workloadUID(p *workload.Pod) types.UID { return cmp.Or(p.Workload.UID, p.Owner.UID) }

// Evicted is for pods of one gang that go because Muster has said so. Without a new back-off, they pass on their own.
func (t *Tracker) Evicted(g *state.Gang, pods []*state.Pod, next BackOff) {
	pods = slices.DeleteFunc(slices.Clone(pods), (*state.Pod).IsPlaceholder)
	if len(pods) == 0 {
		return
	}
	c := carryOver{since: g.Since, setback: g.Turn.Setback, backOff: cmp.Or(next, t.standing(pods)), workloads: sets.New[types.UID](), programs: sets.New[workload.Program]()}
	for _, p := range pods {
		c.workloads.Insert(workloadUID(p.Info))
		c.programs.Insert(p.Info.Program)
		c.until = moment.Latest(c.until, t.store.Now.Add(p.Info.Grace+ReplacementWait))
	}
	lineage := state.LineageOf(pods[0].Info)
	if g.ID.Lone == "" {
		delete(t.carryOvers, lineage)
	}
	t.carryOvers[lineage] = append(t.carryOvers[lineage], c)
}

// Inherit gives a new member what is left for it, if anything is.
func (t *Tracker) Inherit(p *state.Pod) {
	lineage := state.LineageOf(p.Info)
	left := t.carryOvers[lineage]
	at := slices.IndexFunc(left, func(c carryOver) bool { return c.takenBy == p.Info.UID })
	if at < 0 {
		at = slices.IndexFunc(left, func(c carryOver) bool { return c.isFor(p.Info, t.store.Now) })
	}
	if at < 0 {
		return
	}
	p.Since, p.Setback = moment.Earliest(p.Since, left[at].since), left[at].setback
	if left[at].programs.Has(p.Info.Program) {
		podRecords.Of(p).inherited = left[at].backOff
	}
	if p.Info.Gang.Lone != "" {
		t.carryOvers[lineage] = slices.Delete(left, at, at+1)
	}
}

func (c *carryOver) isFor(p *workload.Pod, now time.Time) bool {
	switch {
	case c.takenBy != "" || !c.until.After(now) || !c.workloads.Has(workloadUID(p)):
		return false
	case !c.restored:
		return p.Node == ""
	case p.Gang.Lone != "": // A new leader hears of the older siblings as new pods too. Times are stored in whole seconds.
		evictedAt := c.until.Add(-p.Grace - ReplacementWait)
		return !p.Created.Before(evictedAt.Truncate(time.Second))
	}
	return true
}
