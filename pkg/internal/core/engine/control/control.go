// Package control works out what people have decided for a gang: whose it is, whether it is on hold, the priority that
// counts, and its time limit. It evicts nothing and refuses nothing: packages recovery and admission ask it.
package control

import (
	"cmp"
	"time"

	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// Controls has what outlasts a gang's pods.
type Controls struct {
	store *state.Store
	// left has the clocks that wait for new pods.
	left map[state.Lineage][]*clock
	// users has those of each namespace whose pods name any.
	users map[string]*namespaceUsers
}

// New returns one that knows of no gangs.
func New(store *state.Store) *Controls {
	c := &Controls{store: store, left: map[state.Lineage][]*clock{}, users: map[string]*namespaceUsers{}}
	store.Timers.Every(time.Hour, c.forgetOldClocks)
	return c
}

// Apply sets the policy of a gang that is being reconciled, and has its queue. The live members are those that are not terminating.
func (c *Controls) Apply(g *state.Gang, live []*state.Pod) {
	queue := c.store.Queues.Controls(g.Queue)
	g.MaxPriority = queue.MaxPriority
	if len(live) > 0 {
		g.User = cmp.Or(userOf(g, live), quota.User(g.ID.Namespace))
	}
	c.countUser(g, len(live) > 0)
	// A gang keeps the limit that it started with, so that a new default stops no work that was never told of it.
	limit := g.Spec.TimeLimit.Duration
	if len(g.Placed) == 0 {
		limit = cmp.Or(limit, queue.DefaultTimeLimit)
	}
	c.applyTimeLimit(g, live, limit)
}

// userOf is empty if the gang names none. A gang with a malformed key has no spec, and its user will look for it all the same.
func userOf(g *state.Gang, live []*state.Pod) quota.User {
	if len(g.Placed) > 0 {
		return g.Spec.User
	}
	return cmp.Or(g.Spec.User, live[0].Info.User)
}

// SetObjectSpec takes in the spec of the gang's object. It is called after each reconcile, since a gang learns only then which object is its own.
func (c *Controls) SetObjectSpec(g *state.Gang, spec v1alpha1.GangSpec) {
	resumed := c.resumeIfAsked(g, spec.Resumes)
	extended := c.extend(g, spec.Extension.Duration)
	if resumed || extended || spec.Hold != g.ObjectSpec.Hold || !ptr.Equal(spec.Priority, g.ObjectSpec.Priority) {
		c.store.ReconcileSoon(g)
	}
	g.ObjectSpec = spec
}

// Gate returns what forbids the gang to start, or nil.
func (c *Controls) Gate(g *state.Gang) explain.Fact {
	switch queue := c.store.Queues.Controls(g.Queue); {
	case g.TimeLimit.Stopped:
		return explain.TimeLimitReached{Limit: g.TimeLimit.Total}
	case g.ObjectSpec.Hold:
		return explain.Held{}
	case queue.MaxTimeLimit > 0 && g.TimeLimit.Unextended() > queue.MaxTimeLimit && g.TimeLimit.Used == 0: // Evicted work may come back.
		return explain.TimeLimitTooLong{Limit: g.TimeLimit.Unextended(), Most: queue.MaxTimeLimit, Queue: g.Queue}
	case c.userRefused(g):
		return explain.TooManyUsers{Most: MostUsers}
	case queue.HeldBy != "":
		return explain.QueueHeld{Queue: queue.HeldBy}
	}
	return nil
}
