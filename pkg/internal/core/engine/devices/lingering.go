package devices

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// bookItself keeps the devices of a claim taken while no pod has them, or if the end of its pods would not free them.
func (cs *Claims) bookItself(c *claim) {
	own, now := c.allocation, cs.store.Now
	kept := c.reservedFor(func(r resourceapi.ResourceClaimConsumerReference) bool { return r.Resource != "pods" }) ||
		len(c.onNodes) > 0 && !c.planned && c.object != nil && !c.deallocatesItself() && len(c.object.OwnerReferences) == 0
	for p := range c.onNodes {
		// A pod that was created on another node books nothing that is there.
		if own != nil && !kept && (own.Node == p.Node || own.Node == dra.Remote) {
			own = nil
		}
	}
	if own != c.booked {
		if c.booked != nil {
			cs.store.Cluster.Refund(c.booked.Node, c.asPod().Load())
			cs.line.RoomVacated()
		}
		c.booked, c.goneBy = own, now.Add(state.OverdueAfter)
		if own != nil {
			cs.store.Cluster.Charge(own.Node, c.asPod().Load())
			cs.line.RoomShrank()
		}
	}
	cs.lingering.Delete(c)
	if own != nil && !kept && len(c.onNodes) == 0 {
		cs.lingering.Insert(c)
		cs.sweepBy(c.goneBy)
	}
}

func (cs *Claims) sweepBy(at time.Time) {
	cs.sweep.SetBy(moment.Latest(at, cs.store.Now.Add(state.RefreshAfter)))
}

// deallocatesItself reports whether the claim controller will take the devices back. It leaves those that no scheduler gave.
func (c *claim) deallocatesItself() bool {
	return c.object != nil && slices.Contains(c.object.Finalizers, resourceapi.Finalizer)
}

// asPod is a claim's own booking, in the form in which the planner can set it aside.
func (c *claim) asPod() planner.Assignment {
	return planner.Assignment{Pod: &workload.Pod{}, Node: c.booked.Node, Devices: &dra.Grant{Allocations: []*dra.Allocation{c.booked}}}
}

func (c *claim) reservedFor(picked func(resourceapi.ResourceClaimConsumerReference) bool) bool {
	return c.object != nil && slices.ContainsFunc(c.object.Status.ReservedFor, picked)
}

// AnyLingering reports whether any claim has devices and no pod.
func (cs *Claims) AnyLingering() bool { return len(cs.lingering) > 0 }

// Lingering yields the devices of each such claim, and when they should be free, unless that has passed.
func (cs *Claims) Lingering() iter.Seq2[planner.Assignment, time.Time] {
	return func(yield func(planner.Assignment, time.Time) bool) {
		for c := range cs.lingering {
			if c.goneBy.After(cs.store.Now) && !yield(c.asPod(), c.goneBy) {
				return
			}
		}
	}
}

// AbandonBind keeps the planned devices of a pod that is going, until its bind has ended one way or the other.
func (cs *Claims) AbandonBind(p *state.Pod) {
	for _, c := range users.Of(p).claims {
		if c.planned && p.State == state.Binding {
			c.abandonedBy = p.Info.UID
		}
	}
}

// BindEnded frees what AbandonBind kept.
func (cs *Claims) BindEnded(pod types.UID) {
	for c := range cs.lingering {
		if c.abandonedBy == pod {
			c.abandonedBy = ""
			cs.settle(c)
		}
	}
}

// DeallocateUnused frees the devices that a refused gang has from a bind that never happened. Those that
// no scheduler allocated are left, unless they may be what keeps the gang from the nodes with room.
func (cs *Claims) DeallocateUnused(g *state.Gang, reason reasons.Reason) {
	if len(cs.lingering) == 0 || reason == reasons.WaitingForVictims {
		return
	}
	notPending := func(r resourceapi.ResourceClaimConsumerReference) bool {
		p := cs.store.Pod(r.UID)
		return p == nil || p.State != state.Pending
	}
	for _, p := range g.Pending {
		for _, c := range users.Of(p).claims {
			// Upstream clears away the claim for an extended resource in two writes, and the first takes off the finalizer.
			byScheduler := c.deallocatesItself() || c.id.Pod != ""
			if cs.lingering.Has(c) && !c.reservedFor(notPending) && (reason == reasons.Unschedulable || byScheduler) {
				cs.deallocate(c)
			}
		}
	}
}

// Sweep frees the overdue devices that nothing else will. A bind that fails after its pod has gone takes
// the pod out of the claim, and the claim controller acts only on a claim from which it has taken one itself.
func (cs *Claims) Sweep() {
	if !cs.sweep.Expired(cs.store.Now) {
		return
	}
	cs.sweep.Stop()
	byName := func(a, b *claim) int {
		return cmp.Or(cmp.Compare(a.id.Namespace, b.id.Namespace), cmp.Compare(a.id.Name, b.id.Name), cmp.Compare(a.id.Pod, b.id.Pod))
	}
	for _, c := range slices.SortedFunc(maps.Keys(cs.lingering), byName) {
		switch {
		case c.goneBy.After(cs.store.Now):
			cs.sweepBy(c.goneBy)
		case c.planned:
			c.abandonedBy = ""
			cs.settle(c)
		case len(c.users) == 0 && c.deallocatesItself() && len(c.object.Status.ReservedFor) == 0:
			cs.deallocate(c)
		}
	}
}

func (cs *Claims) deallocate(c *claim) {
	if !c.deallocating && !c.planned {
		c.deallocating = true
		cs.store.Emit(action.Deallocate{Claim: c.object})
		cs.settle(c)
	}
}
