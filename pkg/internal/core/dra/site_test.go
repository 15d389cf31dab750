package dra_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

func TestWhichGPUsClaimsGet(t *testing.T) {
	type health = map[int]v1alpha1.HealthState
	var (
		twoH100s = machine(hardware.H100, hardware.Whole, 2)
		// NVLink bridges join GPUs 0 and 1, 2 and 3, and so on. In an L40S machine, PCIe switches do.
		bridged  = machine(hardware.A6000, hardware.Whole, 8)
		switched = machine(hardware.L40S, hardware.Whole, 8)
	)
	for name, tc := range map[string]struct {
		machine           hardware.Machine
		occupied          []int
		health            health
		unreported, stale bool
		links             dra.Links
		sound             bool
		// claims are allocated in order. want has the GPUs of each, or nil if it gets none.
		claims []string
		want   [][]int
	}{
		"a GPU goes to one claim": {machine: twoH100s, claims: []string{gpus(1), gpus(1), gpus(1)}, want: [][]int{{0}, {1}, nil}},
		"a claim gets all that it needs or nothing": {
			machine: twoH100s, occupied: []int{0}, claims: []string{gpus(2), gpus(1)}, want: [][]int{nil, {1}},
		},
		"a claim for all gets all":       {machine: twoH100s, claims: []string{allGPUs()}, want: [][]int{{0, 1}}},
		"a claim for all needs all free": {machine: twoH100s, occupied: []int{1}, claims: []string{allGPUs()}, want: [][]int{nil}},
		"a claim for all gets nothing if one has failed": {
			machine: twoH100s, health: health{1: v1alpha1.Failed}, claims: []string{allGPUs()}, want: [][]int{nil},
		},
		"a selector that matches nothing gets nothing": {
			machine: twoH100s, claims: []string{exactly(hardware.GPUClass, where("$.productName.contains('B200')"))}, want: [][]int{nil},
		},
		"the second option serves once the first cannot": {
			machine: machine(hardware.H100, hardware.Whole, 4), claims: []string{firstAvailable(3, 1), firstAvailable(3, 1)},
			want: [][]int{{0, 1, 2}, {3}},
		},
		"admin access takes up nothing": {
			machine: twoH100s, claims: []string{exactly(hardware.GPUClass, "count: 2, adminAccess: true"), gpus(2)}, want: [][]int{nil, {0, 1}},
		},
		"two GPUs are a bridged pair": {
			machine: bridged, occupied: []int{0, 3, 6}, claims: []string{gpus(2)}, want: [][]int{{4, 5}},
		},
		"one GPU breaks no pair while a single one is free": {
			machine: bridged, occupied: []int{4}, claims: []string{gpus(1)}, want: [][]int{{5}},
		},
		"without a report, the slices' PCIe roots guide the choice": {
			machine: switched, unreported: true, occupied: []int{0, 3, 6}, claims: []string{gpus(2)}, want: [][]int{{4, 5}},
		},
		"a constraint refuses GPUs under two roots": {
			machine: switched, occupied: []int{0, 2, 5}, claims: []string{gpus(2) + sameRoot, gpus(2) + sameRoot}, want: [][]int{{6, 7}, nil},
		},
		"required NVLink refuses GPUs of two pairs": {
			machine: bridged, occupied: []int{0, 2, 5}, links: dra.Required, claims: []string{gpus(2), gpus(2)}, want: [][]int{{6, 7}, nil},
		},
		"required NVLink needs a report": {
			machine: twoH100s, unreported: true, links: dra.Required, claims: []string{gpus(2)}, want: [][]int{nil},
		},
		"a stale report does for required NVLink": {
			machine: twoH100s, stale: true, links: dra.Required, claims: []string{gpus(2)}, want: [][]int{{0, 1}},
		},
		"a stale report does not do for wanted NVLink": {
			machine: twoH100s, stale: true, links: dra.Wanted, claims: []string{gpus(2)}, want: [][]int{nil},
		},
		"a failed GPU is never given": {
			machine: twoH100s, health: health{0: v1alpha1.Failed}, claims: []string{gpus(1), gpus(1)}, want: [][]int{{1}, nil},
		},
		"a degraded GPU is given last": {
			machine: twoH100s, health: health{0: v1alpha1.Degraded}, claims: []string{gpus(1), gpus(1)}, want: [][]int{{1}, {0}},
		},
		"a degraded GPU is not given where the terms rule it out": {
			machine: twoH100s, health: health{0: v1alpha1.Degraded}, sound: true, claims: []string{gpus(1), gpus(1)}, want: [][]int{{1}, nil},
		},
		"a share goes to the fullest GPU that has room": {
			machine: machine(hardware.H100, hardware.Shared, 2),
			claims:  []string{share("40Gi"), share("60Gi"), share("10Gi"), share("30Gi"), share("20Gi")}, want: [][]int{{0}, {1}, {1}, {0}, nil},
		},
		"MIG slices fill one GPU and leave the other whole": {
			machine: machine(hardware.H100, hardware.DynamicMIG, 2),
			claims:  []string{mig("1g.10gb", 1), mig("3g.40gb", 1), mig("2g.20gb", 1), gpus(1), gpus(1)}, want: [][]int{{0}, {0}, {0}, {1}, nil},
		},
		"a small MIG slice is cut where it leaves the largest possible": {
			machine: machine(hardware.H100, hardware.DynamicMIG, 1), claims: []string{mig("1g.10gb", 1), mig("4g.40gb", 1)}, want: [][]int{{0}, {0}},
		},
		"a GPU that is taken whole has no MIG slices": {
			machine: machine(hardware.H100, hardware.DynamicMIG, 1), claims: []string{gpus(1), mig("1g.10gb", 1)}, want: [][]int{{0}, nil},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, tc.machine)
			if !tc.unreported {
				f.report(tc.health, tc.stale)
			}
			f.occupy(tc.occupied...)
			var got [][]int
			for _, claim := range tc.claims {
				got = append(got, gpusOf(f.allocate(f.ask(claim), dra.Terms{Choice: dra.AnyChoice, Links: tc.links, Sound: tc.sound})))
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("GPUs (-want +got):\n%s", diff)
			}
		})
	}
}

func TestOptionsCanBeRuledOutAtEitherEnd(t *testing.T) {
	f := newFixture(t, machine(hardware.H100, hardware.Whole, 4))
	ask := f.ask(firstAvailable(3, 1))
	got := map[string]int{
		"both":                f.Copies(ask, anyTerms),
		"only the first":      f.Copies(ask, dra.Terms{Choice: 0}),
		"only the second":     f.Copies(ask.Skipping(1), anyTerms),
		"both, after undoing": f.Copies(ask.Skipping(1).Skipping(0), anyTerms),
	}
	want := map[string]int{"both": 2, "only the first": 1, "only the second": 4, "both, after undoing": 2}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("pods that fit on 4 GPUs, with options of 3 and 1 (-want +got):\n%s", diff)
	}
	if grant := f.allocate(ask.Skipping(1), anyTerms); len(grant.Names()) != 1 {
		t.Errorf("with its first option skipped, the claim got %v", grant.Names())
	}
}

func TestPodsThatShareAClaimTakeItsDevicesOnce(t *testing.T) {
	f := newFixture(t, machine(hardware.H100, hardware.Whole, 4))
	entry := f.entry(gpus(3))
	entry.Shared = true
	first := f.allocate(f.askFor(entry), anyTerms)
	second, _ := f.Choose(f.askFor(entry), anyTerms, dra.Ties{entry.ID: first.Allocations[0]})
	if diff := cmp.Diff(first.Names(), second.Names()); diff != "" {
		t.Fatalf("devices (-first pod +second pod):\n%s", diff)
	}
	f.book(second, 1)
	f.book(first, -1)
	if f.free() != 1000 || f.Local.Overbooked() {
		t.Errorf("with one of the two pods left, %d thousandths are free, want 1000", f.free())
	}
}

func TestAPodWhoseClaimIsAllocatedFitsOnlyWhereItsDevicesServe(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*fixture)
		want   bool
	}{
		"on their node":                     {func(*fixture) {}, true},
		"not on another":                    {func(f *fixture) { f.Name = "b" }, false},
		"not once one has failed":           {func(f *fixture) { f.report(map[int]v1alpha1.HealthState{0: v1alpha1.Failed}, false) }, false},
		"not while another claim holds one": {func(f *fixture) { f.occupy(0) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, machine(hardware.H100, hardware.Whole, 2))
			entry := f.entry(gpus(1))
			entry.Allocation = f.occupy(0).Allocations[0]
			tc.change(f)
			if _, fits := f.Choose(f.askFor(entry), anyTerms, nil); fits != tc.want {
				t.Errorf("the pod fits: %v", fits)
			}
		})
	}
}

func TestDevicesStandInForAResourceOnlyWhereNoDevicePluginOffersIt(t *testing.T) {
	requests := capacity.Resources{"nvidia.com/gpu": 2}
	for offered, want := range map[int64][]int{0: {0, 1}, 8: nil} {
		f := newFixture(t, machine(hardware.H100, hardware.Whole, 2))
		f.Offered = capacity.Resources{"nvidia.com/gpu": offered}
		grant, fits := f.Choose(f.catalog.Ask(nil, dra.ClaimID{Pod: "uid"}, requests), anyTerms, nil)
		if !fits || !cmp.Equal(want, gpusOf(grant)) || grant.Extended() != (want != nil) {
			t.Errorf("where a device plugin offers %d, the pod gets the devices %v (fits: %v), want %v", offered, gpusOf(grant), fits, want)
		}
	}
}

func TestATaintedGPUNeedsAToleration(t *testing.T) {
	f := newFixture(t, machine(hardware.H100, hardware.Whole, 2))
	slice := f.machine.Slices()[0]
	slice.Spec.Devices[0].Taints = []resourceapi.DeviceTaint{{Key: "repair", Effect: resourceapi.DeviceTaintEffectNoSchedule}}
	f.publish(slice)
	tolerant := exactly(hardware.GPUClass, "tolerations: [{key: repair, operator: Exists}]")
	if without, with := f.Copies(f.ask(gpus(1)), anyTerms), f.Copies(f.ask(tolerant), anyTerms); without != 1 || with != 2 {
		t.Errorf("%d pods fit without the toleration and %d with it, want 1 and 2", without, with)
	}
	if diff := cmp.Diff(h100s(1000), f.Local.Inventory().Tainted()); diff != "" {
		t.Errorf("tainted GPUs (-want +got):\n%s", diff)
	}
}

func TestANICIsChosenNearTheGPU(t *testing.T) {
	const numaNode = "resource.kubernetes.io/numaNode"
	f := newFixture(t, machine(hardware.L40S, hardware.Whole, 8))
	nics := &resourceapi.ResourceSlice{Spec: resourceapi.ResourceSliceSpec{
		Driver: "nic", NodeName: new(nodeName), Pool: resourceapi.ResourcePool{Name: nodeName, ResourceSliceCount: 1},
		Devices: []resourceapi.Device{
			{Name: "nic-0", Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{numaNode: {IntValue: new(int64(0))}}},
			{Name: "nic-1", Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{numaNode: {IntValue: new(int64(1))}}},
		},
	}}
	f.catalog.SetClass("nic", &resourceapi.DeviceClass{Spec: resourceapi.DeviceClassSpec{
		Selectors: []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: "device.driver == 'nic'"}}},
	}})
	f.publish(nics)
	f.occupy(0, 1, 2, 3, 4, 5, 6)
	grant := f.allocate(f.askFor(f.entry(gpus(1)), f.entry(exactly("nic", "count: 1"))), anyTerms)
	if diff := cmp.Diff([]string{"gpu-7", "nic-1"}, grant.Names()); diff != "" {
		t.Errorf("devices (-want +got):\n%s", diff)
	}
}

func TestPodsCompeteForADeviceThatBelongsToNoNode(t *testing.T) {
	f := newFixture(t, machine(hardware.H100, hardware.Whole, 1))
	slice := f.machine.Slices()[0]
	slice.Spec.NodeName, slice.Spec.AllNodes = nil, new(true)
	f.publish(slice)
	first, second := f.ask(gpus(1)), f.ask(gpus(1))
	grant := f.allocate(first, anyTerms)
	if grant == nil || !second.Remote() || !second.Competes(grant) {
		t.Fatalf("the first pod got %v, and the second competes for it: %v", grant.Names(), second.Competes(grant))
	}
	f.Name = "b"
	if other := f.allocate(second, anyTerms); other != nil {
		t.Errorf("a pod on another node got %v too", other.Names())
	}
}
