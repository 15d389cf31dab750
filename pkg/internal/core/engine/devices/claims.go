// Package devices follows ResourceClaims: which pods use each, which devices it has, and who pays for them.
// Package dra chooses the devices.
package devices

import (
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/timers"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Claims has every ResourceClaim, and those that pods name and that do not exist.
type Claims struct {
	store *state.Store
	line  *queueing.Line
	// reprice is called for a pod whose part of a claim's cost may have changed.
	reprice func(*state.Pod)
	byID    map[dra.ClaimID]*claim
	// extended has, by their own names, the claims that stand for a pod's extended resources. byID has those under the pod.
	extended map[dra.ClaimID]*claim
	// changed claims have pending users that have yet to hear of it.
	changed []*claim
	// lingering claims have devices and no pod, and are expected to give them up.
	lingering sets.Set[*claim]
	sweep     *timers.Timer
	// reallocated has the nodes where a bound pod's devices have changed since the last search for conflicts.
	reallocated sets.Set[types.NodeName]
}

// claim is a ResourceClaim and the pods that name it. Either may be heard of first.
//
// Its devices are booked by each of those pods that has a node, so they fall free with the last.
// While none has, the claim books them itself.
type claim struct {
	id dra.ClaimID
	// object is nil while there is none.
	object *resourceapi.ResourceClaim
	spec   *dra.Spec
	// onNodes are the users that have a node.
	users, onNodes state.PodSet
	payers         payers

	// allocation is the object's, or while planned is set, the one that a bind is about to write.
	allocation *dra.Allocation
	planned    bool
	// abandonedBy is a pod that went while it was being bound, and whose bind may yet write the plan.
	abandonedBy types.UID
	// booked is what the claim has booked itself, and goneBy when that should have been deallocated.
	booked *dra.Allocation
	goneBy time.Time
	// deallocating is set from a Deallocate until the object changes.
	deallocating bool
	// changed is set while the claim is in the list of that name.
	changed bool
}

// user is what this package knows of a pod.
type user struct {
	// named are the claims that the pod names, and claims those that have been made, with any for its extended resources.
	named  []workload.Claim
	claims []*claim
	// equippedAt is the version of the catalog for which Info.Devices holds, or 0.
	equippedAt int
	conflict   *explain.DeviceConflict
}

var users = state.NewPodKey[user]()

// New returns one with no claims.
func New(store *state.Store, line *queueing.Line, reprice func(*state.Pod)) *Claims {
	return &Claims{
		store: store, line: line, reprice: reprice, byID: map[dra.ClaimID]*claim{}, extended: map[dra.ClaimID]*claim{},
		lingering: sets.New[*claim](), sweep: store.Timers.New(), reallocated: sets.New[types.NodeName](),
	}
}

func (cs *Claims) ensure(id dra.ClaimID) *claim {
	c := cs.byID[id]
	if c != nil {
		return c
	}
	c = &claim{id: id, users: state.PodSet{}, onNodes: state.PodSet{}}
	cs.byID[id] = c
	if p := cs.store.Pod(id.Pod); p != nil && p.Info.Namespace == id.Namespace {
		u := users.Of(p)
		u.claims = append(u.claims, c)
		c.enrol(p)
	}
	return c
}

func (c *claim) enrol(p *state.Pod) {
	c.users.Insert(p)
	if p.Node != "" {
		c.onNodes.Insert(p)
	} else {
		c.onNodes.Delete(p)
	}
}

func extendedClaimOf(p *workload.Pod) dra.ClaimID {
	return dra.ClaimID{Namespace: p.Namespace, Pod: p.UID}
}

// Set files a claim by its name, or under the pod for whose extended resources it stands. The object is nil once it is gone.
// A tenant can edit what tells the two apart, so that is settled when the claim gets its devices, and stays while it has them.
func (cs *Claims) Set(name types.NamespacedName, object *resourceapi.ResourceClaim) {
	id := dra.ClaimID{Namespace: name.Namespace, Name: name.Name}
	allocated := object != nil && object.Status.Allocation != nil
	if c := cs.extended[id]; c != nil {
		if allocated && object.UID == c.object.UID {
			cs.setObject(c, object)
			return
		}
		delete(cs.extended, id)
		cs.setObject(c, nil)
	}
	c := cs.ensure(id)
	if allocated && c.allocation == nil && len(c.users) == 0 {
		pod, extended := dra.StandsFor(object)
		if extended && cs.ensure(pod).object == nil {
			cs.setObject(c, nil)
			c = cs.ensure(pod)
			cs.extended[id] = c
		}
	}
	cs.setObject(c, object)
}

func (cs *Claims) setObject(c *claim, object *resourceapi.ResourceClaim) {
	switch old := c.object; {
	case old != nil && object == nil:
		c.spec, c.deallocating, c.abandonedBy = nil, false, ""
	case old == nil || old.UID != object.UID:
		c.spec, c.deallocating = nil, false
	case old.ResourceVersion != object.ResourceVersion:
		c.deallocating = false
	}
	c.object = object
	cs.settle(c)
}

// Names reports whether those are the claims that the pod is known to name.
func (cs *Claims) Names(p *state.Pod, named []workload.Claim) bool {
	return slices.Equal(users.Of(p).named, named)
}

// Attach makes a pod the user of the claims that it names, and of no others.
func (cs *Claims) Attach(p *state.Pod, named []workload.Claim) {
	u := users.Of(p)
	before := u.claims
	u.claims, u.named, u.equippedAt = nil, named, 0
	for _, claim := range named {
		if claim.Name != "" {
			u.claims = append(u.claims, cs.ensure(dra.ClaimID{Namespace: p.Info.Namespace, Name: claim.Name}))
		}
	}
	if c := cs.byID[extendedClaimOf(p.Info)]; c != nil && p.State != state.Gone {
		u.claims = append(u.claims, c)
	}
	for _, c := range before {
		c.users.Delete(p)
		c.onNodes.Delete(p)
	}
	cs.PodMoved(p)
	for _, c := range before {
		cs.settle(c)
	}
}

// PodMoved is for a pod that has been put on a node or taken off one.
func (cs *Claims) PodMoved(p *state.Pod) {
	claims := users.Of(p).claims
	for _, c := range claims {
		c.enrol(p)
	}
	for _, c := range claims {
		cs.settle(c)
	}
}

// settle brings the books in line after a change to a claim, or to one of its users.
func (cs *Claims) settle(c *claim) {
	var stored *dra.Allocation
	if c.object != nil {
		stored = dra.ReadAllocation(c.id, c.object.Status.Allocation)
	}
	c.planned = c.planned && stored == nil && (len(c.onNodes) > 0 || c.abandonedBy != "")
	if !c.planned {
		c.abandonedBy = ""
		if !stored.Same(c.allocation) {
			c.allocation = stored
			cs.line.RoomGrew()
		}
	}
	cs.bookItself(c)
	for p := range c.onNodes {
		if grant := cs.Allocated(p); !slices.Equal(grant.All(), p.Devices.All()) {
			cs.store.SetDevices(p, grant)
			cs.reallocated.Insert(p.Node)
		}
	}
	cs.apportion(c)
	if !c.changed && len(c.users) > len(c.onNodes) {
		c.changed, cs.changed = true, append(cs.changed, c)
	}
	if len(c.users) == 0 && c.object == nil && !c.planned {
		delete(cs.byID, c.id)
	}
}

// Allocated lists what a pod's claims have now. It is nil if that is nothing.
func (cs *Claims) Allocated(p *state.Pod) *dra.Grant {
	var allocations []*dra.Allocation
	for _, c := range users.Of(p).claims {
		if c.allocation != nil {
			allocations = append(allocations, c.allocation)
		}
	}
	if allocations == nil {
		return nil
	}
	return &dra.Grant{Allocations: allocations}
}

// Plan records the devices that a Place gives a pod, until its claims show them.
func (cs *Claims) Plan(grant *dra.Grant) {
	for _, allocation := range grant.All() {
		c := cs.ensure(allocation.Claim)
		if c.allocation == nil {
			c.allocation, c.planned = allocation, true
		}
	}
}

// Planned lists the pod's claims whose devices are chosen and not yet written.
func (cs *Claims) Planned(p *state.Pod) (ids []dra.ClaimID) {
	for _, c := range users.Of(p).claims {
		if c.planned {
			ids = append(ids, c.id)
		}
	}
	return ids
}

// Empty reports whether nothing is known of any claim.
func (cs *Claims) Empty() bool { return len(cs.byID)+len(cs.extended)+len(cs.lingering) == 0 }
