package dra_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/effort"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

func h100s(worth currency.Milli) map[currency.Product]currency.Milli {
	return map[currency.Product]currency.Milli{currency.ProductOf(hardware.H100.Product): worth}
}

func TestWhatAnInventoryIsWorth(t *testing.T) {
	for name, tc := range map[string]struct {
		mode   hardware.Mode
		change func(*fixture)
		want   currency.Milli
	}{
		"whole GPUs count one each":          {mode: hardware.Whole, want: 2000},
		"partitions that overlap count once": {mode: hardware.DynamicMIG, want: 2000},
		"a failed GPU counts nothing": {
			mode: hardware.Whole, change: func(f *fixture) { f.report(map[int]v1alpha1.HealthState{1: v1alpha1.Failed}, false) }, want: 1000,
		},
		"a pool that lacks a slice counts nothing": {
			mode: hardware.DynamicMIG, change: func(f *fixture) { f.withdraw(f.machine.Slices()[1]) },
		},
		"a pool that names a device twice counts nothing": {
			mode: hardware.Whole,
			change: func(f *fixture) {
				slice := f.machine.Slices()[0]
				slice.Spec.Devices[1].Name = slice.Spec.Devices[0].Name
				f.publish(slice)
			},
		},
		"only a pool's newest generation counts": {
			mode: hardware.Whole,
			change: func(f *fixture) {
				slice := machine(hardware.H100, hardware.Whole, 3).Slices()[0]
				slice.Name, slice.Spec.Pool.Generation = "newer", 2
				f.publish(slice)
			},
			want: 3000,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, machine(hardware.H100, tc.mode, 2))
			if tc.change != nil {
				tc.change(f)
			}
			if got := f.Local.Inventory().Worth(); got != tc.want {
				t.Errorf("got %d thousandths, want %d", got, tc.want)
			}
		})
	}
}

func TestAnAllocationKeepsItsCostAndItsDevicesWhileTheDriverRestarts(t *testing.T) {
	for name, tc := range map[string]struct {
		mode  hardware.Mode
		claim string
		want  currency.Milli
	}{
		"whole GPUs":                         {hardware.Whole, gpus(2), 2000},
		"a MIG slice, by its compute":        {hardware.DynamicMIG, mig("3g.40gb", 1), 3 * currency.Whole / 7},
		"a share, by its part of the memory": {hardware.Shared, share("20Gi"), 250},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, machine(hardware.H100, tc.mode, 2))
			allocation := f.allocate(f.ask(tc.claim), anyTerms).Allocations[0]
			if diff := cmp.Diff(h100s(tc.want), f.catalog.Cost(allocation)); diff != "" {
				t.Errorf("cost (-want +got):\n%s", diff)
			}
			for _, slice := range f.machine.Slices() {
				f.withdraw(slice)
			}
			if diff := cmp.Diff(h100s(tc.want), f.catalog.Cost(allocation)); diff != "" {
				t.Errorf("cost while the slices are gone (-want +got):\n%s", diff)
			}
			f.publish(f.machine.Slices()...)
			if f.free() != 2000-tc.want {
				t.Errorf("%d thousandths are free once the slices are back, want %d", f.free(), 2000-tc.want)
			}
		})
	}
}

func TestAFailureAffectsOnlyTheGrantsOnThatGPU(t *testing.T) {
	f := newFixture(t, machine(hardware.H100, hardware.DynamicMIG, 2))
	onFirst, onSecond := f.allocate(f.ask(gpus(1)), anyTerms), f.allocate(f.ask(mig("1g.10gb", 1)), anyTerms)
	failure := f.report(map[int]v1alpha1.HealthState{1: v1alpha1.Failed}, false).Failures[0]
	if first, second := f.catalog.Uses(onFirst, failure), f.catalog.Uses(onSecond, failure); first || !second {
		t.Errorf("GPU 1 failed, and affects the grant of GPU 0: %v, and a slice of GPU 1: %v", first, second)
	}
}

func TestAFaultNamesTheClaimAndTheCause(t *testing.T) {
	for name, tc := range map[string]struct{ claim, want string }{
		"an unknown class":           {exactly("tpu", "count: 1"), "claim c1, request gpu: device class tpu does not exist"},
		"a selector that is not CEL": {exactly(hardware.GPUClass, where("1 +")), "claim c1, request gpu: selector 1 "},
		"an unknown attribute":       {exactly(hardware.GPUClass, where("$.colour == 'red'")), "colour"},
		"too many devices":           {gpus(33), "claim c1, request gpu takes the claim past the 32 devices"},
		"a feature that is off":      {share("10Gi"), "DRAConsumableCapacity"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixtureWith(t, machine(hardware.H100, hardware.Whole, 2), dra.Features{})
			ask := f.ask(tc.claim)
			if got := fmt.Sprint(ask.Fault()); !strings.Contains(got, tc.want) {
				t.Errorf("the fault is %q, and lacks %q", got, tc.want)
			}
			if grant := f.allocate(ask, anyTerms); grant != nil {
				t.Errorf("the claim got %v", grant.Names())
			}
		})
	}
}

func TestAFaultEndsWhenTheClassAppears(t *testing.T) {
	f := newFixture(t, machine(hardware.H100, hardware.Whole, 2))
	ask := f.ask(exactly("late", "count: 1"))
	before := ask.Fault()
	f.catalog.SetClass("late", hardware.Classes()[0])
	f.update()
	if before == nil || ask.Fault() != nil || f.Copies(ask, anyTerms) != 2 {
		t.Errorf("the fault was %v and is %v, and %d pods fit", before, ask.Fault(), f.Copies(ask, anyTerms))
	}
}

func TestWhyNoNodeCouldEverServeAClaim(t *testing.T) {
	for name, tc := range map[string]struct{ claim, want string }{
		"a node could, once it is empty": {gpus(2), ""},
		"too many for one node":          {gpus(3), "claim c1, request gpu: it needs 3 devices on one node, and none has more than 2 that match"},
		"no device of the class":         {mig("1g.10gb", 1), "claim c1, request gpu: no node has a device of class mig.nvidia.com"},
		"one condition of several": {
			exactly(hardware.GPUClass, where("$.type == 'gpu' && $.productName == 'B200'")),
			`claim c1, request gpu: no GPU has productName == "B200"; they have "NVIDIA H100 80GB HBM3"`,
		},
		"a constraint on an unknown attribute": {
			gpus(2) + ", constraints: [{matchAttribute: example.com/board}]",
			"claim c1: no device that matches has the attribute example.com/board, which a constraint names",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, machine(hardware.H100, hardware.Whole, 2))
			f.occupy(0, 1)
			if diff := cmp.Diff(tc.want, f.ask(tc.claim).Never()); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAsksHaveOneKeyOnlyIfAnyNodeWouldAnswerThemAlike(t *testing.T) {
	f := newFixture(t, machine(hardware.H100, hardware.Whole, 2))
	shared := f.entry(gpus(1))
	shared.Shared = true
	type same struct{ Kind, Key bool }
	for name, tc := range map[string]struct {
		other *dra.Ask
		want  same
	}{
		"another claim for the same": {f.ask(gpus(1)), same{Kind: true, Key: true}},
		"a shared claim":             {f.askFor(shared), same{Kind: true}},
		"a claim for more":           {f.ask(gpus(2)), same{}},
	} {
		one := f.ask(gpus(1))
		if got := (same{one.Kind == tc.other.Kind, one.Key == tc.other.Key}); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}

func TestPrepareGoesOnWhereTheBudgetStoppedIt(t *testing.T) {
	f := newFixture(t, machine(hardware.H100, hardware.Whole, 2))
	ask := f.ask(gpus(1))
	var done []bool
	for range 2 {
		undo := f.meter.Limit(effort.Budget{Search: time.Nanosecond, Ceiling: time.Nanosecond})
		done = append(done, ask.Prepare())
		undo()
	}
	if !cmp.Equal(done, []bool{false, true}) || f.Copies(ask, anyTerms) != 2 {
		t.Errorf("with a budget for one node each time, it was done: %v, and %d pods fit", done, f.Copies(ask, anyTerms))
	}
}
