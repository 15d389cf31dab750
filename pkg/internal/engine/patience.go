package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/share"
)

// A gang waits for better terms only while work keeps ending. Where none does, waiting would gain it nothing.
const (
	// lasting is how long a pod must have run for its end to count. One that ends at once says nothing of the others.
	lasting = 10 * time.Minute
	// lull is how long after the last such end more are expected, and the most that a borrower waits for one.
	lull = time.Hour
)

// noteEnd is for a pod that is about to give up its node.
func (e *Engine) noteEnd(p *pod) {
	if p.gang != nil && p.node != "" && p.gpus > 0 && !p.evicted && !p.isPlaceholder() && e.now.Sub(p.started) >= lasting {
		e.endedAt = e.now
	}
}

func (e *Engine) turnsOver() bool { return e.endedAt.Add(lull).After(e.now) }

// owedPatience leaves half of reclaimWithin for the victims' notice.
func (e *Engine) owedPatience(g *gang) time.Duration {
	if leaf := e.tree.Leaf(g.queue); leaf != nil {
		return leaf.ReclaimWithin / 2
	}
	return 0
}

// bides reports whether a single pod leaves other queues' work alone for now. Room that falls free goes to the
// neediest queue, so shares even out with no eviction. A gang of several cannot count on that, since its room would
// have to fall free all at once, and a replica of a service has users waiting.
func (e *Engine) bides(g *gang, v *verdict) bool {
	if len(g.demand.Pods) > 1 || g.demand.Spread || g.candidates[0].Owner.Serves() || g.turn.repair || v.reason != reasons.Unschedulable {
		return false
	}
	patience := lull
	if v.owed {
		patience = e.owedPatience(g)
	}
	until := e.ahead(earliest(g.waitingSince(), e.endedAt).Add(patience))
	if e.endedAt.IsZero() || until.IsZero() {
		return false
	}
	v.retryAt = earliest(v.retryAt, until)
	v.Detail += fmt.Sprintf("; work keeps ending, so it waits up to %s before it evicts any", patience)
	return true
}

// onlyShares reports whether the claimant's share is its only ground against anyone. Priority, idleness and a reservation do not wait.
func (p *pool) onlyShares() bool {
	outranks := func(s *source) bool {
		return s.lane == p.claimant.lane && s.lane.running[0].tenure.priority < p.priority
	}
	return len(p.idlers)+len(p.orphans) == 0 && !slices.ContainsFunc(p.sources, outranks) && (p.claimant.reservation == nil || p.guests == 0)
}

// holdOut returns the level of which the gang takes only one domain for now, if any, and until when.
// A scattered start slows the whole run, so it is worth a short wait.
func (e *Engine) holdOut(g *gang, d *demand) (fabric.Key, time.Time) {
	wait := e.profiles[g.spec.Profile].HoldOut
	if wait == 0 || d.cost[share.GPU] == 0 || len(d.Pods) < 2 || d.Spread || d.Topology != (fabric.Constraints{}) || len(d.Placed) > 0 || g.turn.repair ||
		d.Pods[0].Pod.Owner.Serves() || !e.turnsOver() {
		return "", time.Time{}
	}
	tree := e.cluster.Tree(d.Levels, d.Topology)
	if len(tree.Levels) == 0 {
		return "", time.Time{}
	}
	if runtime := g.runtime(g.candidates); runtime > 0 {
		wait = min(wait, runtime/2)
	}
	until := earliest(g.since.Add(wait), e.endedAt.Add(lull))
	if !g.owedSince.IsZero() {
		until = earliest(until, g.owedSince.Add(e.owedPatience(g)))
	}
	if level := tree.Levels[len(tree.Levels)-1]; until.After(e.now) && e.fitsEmptied(d, fabric.Constraints{Required: level}) {
		return level, until
	}
	return "", time.Time{}
}

// holdOutNote is no part of a verdict, since gangs that share one have deadlines of their own.
func (e *Engine) holdOutNote(g *gang, reason reasons.Reason) string {
	if reason != reasons.Unschedulable {
		return ""
	}
	level, until := e.holdOut(g, g.demand)
	if level == "" {
		return ""
	}
	// Rounded up, so that the wait is over by the time that is shown.
	shown := until.Add(time.Second - 1).UTC().Format(time.RFC3339)
	return fmt.Sprintf("; it holds out for that until %s, rather than start scattered, and %s: %s ends the wait", shown, keys.TopologyPreferred, level)
}
