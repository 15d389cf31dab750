package framework

import (
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
)

var noDevices = dra.NewView()

// viewManager is kube-scheduler's DRA manager, with one pod's view in place of the cluster's devices.
type viewManager struct {
	fwk.SharedDRAManager
	// view is set and read on the scheduling goroutine only.
	view *dra.View
}

func (m *viewManager) ResourceSlices() fwk.ResourceSliceLister { return m }

func (m *viewManager) ListWithDeviceTaintRules() ([]*resourceapi.ResourceSlice, error) {
	return m.view.Slices, nil
}

func (m *viewManager) ResourceClaims() fwk.ResourceClaimTracker {
	return viewClaims{m.SharedDRAManager.ResourceClaims(), m}
}

type viewClaims struct {
	fwk.ResourceClaimTracker
	manager *viewManager
}

func (c viewClaims) GatherAllocatedState() (*structured.AllocatedState, error) {
	return &c.manager.view.State, nil
}

func (c viewClaims) ListAllAllocatedDevices() (sets.Set[structured.DeviceID], error) {
	return c.manager.view.State.AllocatedDevices, nil
}

// Get shows a pending allocation as made. Upstream would refuse the second pod that names such a
// claim, and the first would wait for it at Permit for ever.
func (c viewClaims) Get(namespace, name string) (*resourceapi.ResourceClaim, error) {
	claim, err := c.ResourceClaimTracker.Get(namespace, name)
	if err != nil || claim.Status.Allocation != nil {
		return claim, err
	}
	pending := c.GetPendingAllocation(claim.UID)
	if pending == nil {
		return c.ResourceClaimTracker.Get(namespace, name) // It may have been written meanwhile.
	}
	claim = claim.DeepCopy()
	claim.Status.Allocation = pending.DeepCopy()
	return claim, nil
}

type viewHandle struct {
	fwk.Handle
	manager *viewManager
}

func (h viewHandle) SharedDRAManager() fwk.SharedDRAManager { return h.manager }
