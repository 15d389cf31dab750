package dra

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"
)

// View is what the allocator is shown. It takes the first devices that will do, so listing the chosen
// ones first steers it, and it costs the same on any size of cluster.
type View struct {
	Slices []*resourceapi.ResourceSlice
	State  structured.AllocatedState
}

// NewView returns a view of no devices.
func NewView() *View {
	return &View{State: structured.AllocatedState{
		AllocatedDevices:         sets.New[structured.DeviceID](),
		AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity:       structured.NewConsumedCapacityCollection(),
	}}
}

// show lists those devices in that order. Partitions in use are listed too, since the allocator works the counters out from them.
func (v *View) show(s *Stock, devices []*device) {
	if s.inventory == nil {
		return
	}
	listed := make([]bool, len(s.usage))
	devices = slices.Clone(devices)
	for _, d := range s.inventory.devices {
		if len(d.counterUses) > 0 && s.inUse(d) {
			devices = append(devices, d)
		}
	}
	for _, p := range s.inventory.pools {
		var merged []resourceapi.Device
		for _, d := range devices {
			if d.pool == p && !listed[d.index] {
				listed[d.index], merged = true, append(merged, *d.Device)
				v.mark(s, d)
			}
		}
		if merged == nil {
			continue
		}
		// The allocator sorts a pool's slices by name, so the devices go in one.
		slice := *p.template
		slice.Spec.Devices, slice.Spec.SharedCounters = merged, nil
		shown := []resourceapi.ResourceSlice{slice}
		for _, counters := range p.slices {
			if len(counters.Spec.SharedCounters) > 0 {
				shown = append(shown, *counters)
			}
		}
		for i := range shown {
			shown[i].Spec.Pool.ResourceSliceCount = int64(len(shown))
			v.Slices = append(v.Slices, &shown[i])
		}
	}
}

// showAll lists the slices as they are, since those of remote devices say which nodes reach them.
func (v *View) showAll(s *Stock) {
	for _, p := range s.inventory.pools {
		v.Slices = append(v.Slices, p.slices...)
	}
	for _, d := range s.inventory.devices {
		v.mark(s, d)
	}
}

func (v *View) mark(s *Stock, d *device) {
	switch t := s.usage[d.index]; {
	case t.owners > 0:
		v.State.AllocatedDevices.Insert(d.id)
	case t.sharers > 0:
		v.markShare(use{d, t.consumed})
	}
}

func (v *View) markShare(u use) {
	v.State.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(u.id, ptr.To[types.UID]("others")))
	v.State.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(u.id, u.consumed()))
}

// leaveOnly shows each shared device with no more room than those uses take, so that a larger share of it does not fit.
func (v *View) leaveOnly(s *Stock, uses []use) {
	spare := map[*device][]int64{}
	for _, u := range uses {
		if u.amounts == nil {
			continue
		}
		if spare[u.device] == nil {
			spare[u.device] = slices.Clone(u.limits)
			for i, amount := range s.usage[u.index].consumed {
				spare[u.device][i] -= amount
			}
		}
		for i, amount := range u.amounts {
			spare[u.device][i] -= amount
		}
	}
	for d, amounts := range spare {
		v.markShare(use{d, amounts})
	}
}

// The allocator's backtracking can be exponential. It gets maxSteps, some tens of milliseconds, until an ask has
// used those up maxAbandonedSearches times. It then gets quickSteps, which do for a node that has the devices to spare.
const (
	maxSteps             = 20_000
	maxAbandonedSearches = 4
	quickSteps           = 300
)

var errTooManySteps = errors.New("the search takes too long")

// stepLimit is a context that ends after a number of looks at it. The allocator looks at each step, so
// this bounds it with no clock, and the same input always gets the same answer.
type stepLimit struct {
	context.Context
	left int
}

func (r *stepLimit) Err() error {
	r.left--
	if r.left < 0 {
		return errTooManySteps
	}
	return nil
}

// allocate returns nil if the claims do not fit.
func (c *Catalog) allocate(
	view *View, node *corev1.Node, known classes, claims []*resourceapi.ResourceClaim, steps int,
) ([]resourceapi.AllocationResult, error) {
	ctx := &stepLimit{context.Background(), steps}
	defer func() { c.meter.Spend(effortPerSearch + time.Duration(steps-ctx.left)*effortPerStep) }()
	allocator, err := structured.NewAllocator(ctx, c.features.Features, view.State, known, view.Slices, c.cel)
	if err != nil {
		return nil, err
	}
	return allocator.Allocate(ctx, node, claims)
}

// classes is a structured.DeviceClassLister.
type classes map[string]*resourceapi.DeviceClass

func (c classes) List() ([]*resourceapi.DeviceClass, error) {
	return slices.Collect(maps.Values(c)), nil
}

func (c classes) Get(name string) (*resourceapi.DeviceClass, error) {
	if c[name] == nil {
		return nil, fmt.Errorf("device class %s does not exist", name)
	}
	return c[name], nil
}
