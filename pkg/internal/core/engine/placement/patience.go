package placement

import (
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// A gang waits for better terms only while work keeps ending. Where none does, waiting would gain it nothing.
const (
	// Lasting is how long a pod must have run for its end to count. One that ends at once says nothing of the others.
	Lasting = 10 * time.Minute
	// Lull is how long after the last such end more are expected, and the most that a borrower waits for one.
	Lull = time.Hour
)

// NoteEnd is for a member that is about to give up its node.
func (pl *Placer) NoteEnd(p *state.Pod) {
	if p.Node != "" && p.GPUs > 0 && !p.Evicted && !p.IsPlaceholder() && pl.store.Now.Sub(p.Started) >= Lasting {
		pl.lastEnd = pl.store.Now
	}
}

// LastEnd is when a lasting pod last gave up its GPUs unasked, or zero.
func (pl *Placer) LastEnd() time.Time { return pl.lastEnd }

// RestoreLastEnd takes that up from another engine.
func (pl *Placer) RestoreLastEnd(at time.Time) { pl.lastEnd = at }

// WorkKeepsEnding reports whether more such ends are expected.
func (pl *Placer) WorkKeepsEnding() bool { return pl.lastEnd.Add(Lull).After(pl.store.Now) }

// PatienceWithinQuota is the longest that a gang waits by choice for what is its own. It leaves half of reclaimWithin for the victims' notice.
func (pl *Placer) PatienceWithinQuota(g *state.Gang) time.Duration {
	if leaf := pl.store.Queues.Leaf(g.Queue); leaf != nil {
		return leaf.ReclaimWithin / 2
	}
	return 0
}

// HoldOut returns the level of which the gang takes only one domain for now, and until when. It is zero if there is none.
// A scattered start slows the whole run, so it is worth a short wait.
func (pl *Placer) HoldOut(g *state.Gang, d *Demand) explain.HoldingOut {
	if len(d.Pods) < 2 || d.Cost[quota.GPU] == 0 || d.Spread || d.Topology != (fabric.Constraints{}) || len(d.Placed) > 0 || g.Turn.Repair {
		return explain.HoldingOut{}
	}
	wait := pl.store.ProfileOf(g).HoldOut
	if wait == 0 || d.Pods[0].Pod.Owner.Serves() || !pl.WorkKeepsEnding() {
		return explain.HoldingOut{}
	}
	levels := pl.store.Cluster.Tree(d.Levels, d.Topology).Levels
	if len(levels) == 0 {
		return explain.HoldingOut{}
	}
	if runtime := g.Runtime(g.Pending); runtime > 0 {
		wait = min(wait, runtime/2)
	}
	until := moment.Earliest(g.Since.Add(wait), pl.lastEnd.Add(Lull))
	if since := g.Wait.WithinQuotaSince; !since.IsZero() {
		until = moment.Earliest(until, since.Add(pl.PatienceWithinQuota(g)))
	}
	if lowest := levels[len(levels)-1]; until.After(pl.store.Now) && pl.fitsEmptied(d, fabric.Constraints{Required: lowest}) {
		return explain.HoldingOut{Level: lowest, Until: until}
	}
	return explain.HoldingOut{}
}
