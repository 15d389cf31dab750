package backoff

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
)

const (
	// toleratedBindFailures are taken for races and passing faults.
	toleratedBindFailures = 2
	// After more than those, the gang evicts nothing for this long, doubled each time up to the limit.
	firstBindBan, longestBindBan = time.Minute, time.Hour
	// dryRunAgainAfter does not grow, since a dry run evicts nobody.
	dryRunAgainAfter = 30 * time.Second
)

// bindFailures is what has become of a gang's binds since it was last whole.
type bindFailures struct {
	attempts, bans int
	// counted is set once the present attempt has failed.
	counted bool
	// last is nil until a bind has failed, and lastPod is the last pod that could not be bound, even in a dry run.
	last    *explain.BindFailed
	lastPod types.UID
	// avoid has the nodes on which that has happened.
	avoid sets.Set[types.NodeName]
	// afterEvictions is set if others were evicted for the placement that is being bound.
	afterEvictions bool
	mayEvictAt     time.Time
}

var binds = state.NewGangKey[bindFailures]()

func (b *bindFailures) avoidNode(node types.NodeName) {
	if b.avoid == nil {
		b.avoid = sets.New[types.NodeName]()
	}
	b.avoid.Insert(node)
}

// Placed is for each placement of a gang. Any later pod replaces nothing that Muster evicted.
func (t *Tracker) Placed(g *state.Gang, afterEvictions bool) {
	b := binds.Of(g)
	b.counted, b.afterEvictions = false, b.afterEvictions || afterEvictions
	if g.ID.Lone == "" {
		delete(t.carryOvers, state.LineageOf(g.Pending[0].Info))
	}
}

// BindFailed is for a pod that still has its node. The cause is empty if it was only called back with the rest of its gang.
func (t *Tracker) BindFailed(p *state.Pod, cause string) {
	t.line.BackOff(p.Gang)
	if cause == "" {
		return
	}
	b, now := binds.Of(p.Gang), t.store.Now
	b.avoidNode(p.Node)
	b.last = &explain.BindFailed{Pod: p.Info.Name, Node: p.Node, Error: cause}
	if b.counted { // The failures of one attempt count once.
		return
	}
	b.attempts, b.counted, b.lastPod = b.attempts+1, true, p.Info.UID
	if b.attempts > toleratedBindFailures && !b.mayEvictAt.After(now) {
		b.mayEvictAt = now.Add(moment.Doubled(firstBindBan, b.bans, longestBindBan))
		b.bans++
	}
}

// DryRunRefused keeps the gang, and others of its lineage, from evicting for a time.
func (t *Tracker) DryRunRefused(g *state.Gang, bind planner.Assignment, cause string) {
	b := binds.Of(g)
	b.lastPod = bind.Pod.UID
	b.avoidNode(bind.Node)
	t.refusedDryRuns[state.LineageOf(bind.Pod)] = explain.BindWouldFail{
		Bind: explain.BindFailed{Pod: bind.Pod.Name, Node: bind.Node, Error: cause}, Until: t.store.Now.Add(dryRunAgainAfter),
	}
}

// Whole is for a gang that has its minimum, and whose binds have all been seen.
func (t *Tracker) Whole(g *state.Gang) {
	b := binds.Of(g)
	b.afterEvictions = false
	if len(g.Pending) == 0 {
		*b = bindFailures{}
		t.line.ResetBackOff(g)
	}
}

// LastBindFailure is nil if there has been none since the gang was last refused for another reason.
func (t *Tracker) LastBindFailure(g *state.Gang) *explain.BindFailed { return binds.Of(g).last }

// Refused is for a gang that has been told something newer than its last bind failure.
func (t *Tracker) Refused(g *state.Gang) { binds.Of(g).last = nil }

// LastRefusedPod is the last that could not be bound, if any.
func (t *Tracker) LastRefusedPod(g *state.Gang) types.UID { return binds.Of(g).lastPod }

// FailedNodes are those on which a bind of the gang has failed. The caller must not change it.
func (t *Tracker) FailedNodes(g *state.Gang) sets.Set[types.NodeName] { return binds.Of(g).avoid }

// AfterEvictions reports whether others were evicted for the placement that is being bound.
func (t *Tracker) AfterEvictions(g *state.Gang) bool { return binds.Of(g).afterEvictions }

// KeepsRoom reports whether the room of a failed bind stays the gang's for its next attempt.
// Otherwise its victims would take it back, and be evicted again.
func (t *Tracker) KeepsRoom(g *state.Gang) bool {
	b := binds.Of(g)
	return b.afterEvictions && b.attempts <= toleratedBindFailures
}
