package planner_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

// draFixture has the nodes a and b in one rack, each with 8 GPUs that a DRA driver publishes.
type draFixture struct {
	*fixture
	catalog *dra.Catalog
}

func newDRAFixture(t *testing.T) draFixture {
	f := newFixture(t, node("r1/a").withoutGPUs(), node("r1/b").withoutGPUs())
	catalog := dra.NewCatalog(dra.Features{}, currency.Rates{}, f.cluster.Meter())
	for _, class := range hardware.Classes() {
		catalog.SetClass(class.Name, class)
	}
	for _, n := range f.nodes {
		for _, slice := range (hardware.Machine{Node: string(n.name), Model: hardware.H100, Mode: hardware.Whole}).Slices() {
			catalog.SetSlice(slice.Name, slice)
		}
	}
	for _, name := range catalog.Update() {
		f.cluster.SetInventory(name, catalog.Inventory(name))
	}
	return draFixture{f, catalog}
}

// claiming asks for nodes for pods that each have a claim for that many GPUs, or that all share one.
func (f draFixture) claiming(count int, gpus int64, shared bool) planner.Request {
	claim := &resourceapi.ResourceClaim{}
	claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Name: "gpu", Exactly: &resourceapi.ExactDeviceRequest{
		DeviceClassName: hardware.GPUClass, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: gpus,
	}}}
	r := request(pods(count, 0), fabric.Constraints{})
	for i := range r.Pods {
		entry := dra.Entry{ID: dra.ClaimID{Name: "shared"}, Spec: f.catalog.ReadSpec(claim), Shared: shared}
		if !shared {
			entry.ID.Name = fmt.Sprint("claim-", i)
		}
		r.Pods[i].Pod = r.Pods[i].Pod.Equipped(f.catalog.Ask([]dra.Entry{entry}, dra.ClaimID{}, nil))
		r.Pods[i].GPUs = currency.Milli(gpus) * currency.Whole
	}
	return r
}

func TestPlaceChoosesDevices(t *testing.T) {
	for name, tc := range map[string]struct {
		pods   int
		gpus   int64
		shared bool
		// want counts the different devices given on each node.
		want map[types.NodeName]int
	}{
		"pods with claims of their own get different devices": {pods: 4, gpus: 4, want: map[types.NodeName]int{"a": 8, "b": 8}},
		"pods with claims are packed":                         {pods: 2, gpus: 3, want: map[types.NodeName]int{"a": 6}},
		"pods that share a claim get the same devices":        {pods: 3, gpus: 6, shared: true, want: map[types.NodeName]int{"a": 6}},
		"too few devices for one pod leave all without":       {pods: 3, gpus: 5, want: map[types.NodeName]int{}},
		"a shared claim keeps its pods on one node":           {pods: coresPerNode + 1, gpus: 1, shared: true, want: map[types.NodeName]int{}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newDRAFixture(t)
			assignments, _ := f.place(f.claiming(tc.pods, tc.gpus, tc.shared))
			devices, got := map[types.NodeName]sets.Set[string]{}, map[types.NodeName]int{}
			for _, a := range assignments {
				devices[a.Node] = devices[a.Node].Union(sets.New(a.Devices.Names()...))
				got[a.Node] = len(devices[a.Node])
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("devices (-want +got):\n%s", diff)
			}
		})
	}
}

func TestPreemptFreesDevices(t *testing.T) {
	f := newDRAFixture(t)
	for _, gpus := range []int64{7, 5} {
		gang, _ := f.place(f.claiming(1, gpus, false))
		gang[0].Pod.UID, gang[0].Pod.Gang.Name = types.UID(gang[0].Node), fmt.Sprint("has-", gpus)
		f.cluster.Charge(gang[0].Node, gang[0].Load())
		f.allowEviction(gang, gpus)
	}
	r := f.claiming(1, 4, false)
	if diff := cmp.Diff(outcome{"has-5", "b"}, outcomeOf(r, f.preempt(r, nil, planner.Quick))); diff != "" {
		t.Errorf("outcome (-want +got):\n%s", diff)
	}
}
