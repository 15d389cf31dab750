package dra_test

import (
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/structured"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/effort"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

const nodeName = "a"

var (
	allFeatures = dra.Features{ExtendedResources: true, Features: structured.Features{
		AdminAccess: true, PrioritizedList: true, PartitionableDevices: true, DeviceTaints: true, ConsumableCapacity: true,
	}}
	anyTerms = dra.Terms{Choice: dra.AnyChoice}
)

func machine(model hardware.Model, mode hardware.Mode, gpus int) hardware.Machine {
	return hardware.Machine{Node: nodeName, Model: model, Mode: mode, GPUs: gpus}
}

// These write the entries of a claim's spec.devices in YAML.

const sameRoot = ", constraints: [{matchAttribute: resource.kubernetes.io/pcieRoot}]"

func exactly(class, entries string) string {
	return fmt.Sprintf("requests: [{name: gpu, exactly: {deviceClassName: %s, %s}}]", class, entries)
}

func gpus(count int) string { return exactly(hardware.GPUClass, fmt.Sprint("count: ", count)) }
func allGPUs() string       { return exactly(hardware.GPUClass, "allocationMode: All") }
func share(memory string) string {
	return exactly(hardware.GPUClass, "capacity: {requests: {memory: "+memory+"}}")
}

// where writes a selector, in which $ stands for the attributes of NVIDIA's driver.
func where(expression string) string {
	return fmt.Sprintf("selectors: [{cel: {expression: %q}}]", strings.ReplaceAll(expression, "$", "device.attributes['gpu.nvidia.com']"))
}

func mig(profile string, count int) string {
	return exactly(hardware.MIGClass, fmt.Sprintf("count: %d, %s", count, where("$.profile == '"+profile+"'")))
}

func firstAvailable(first, second int) string {
	const option = "{name: %s, deviceClassName: " + hardware.GPUClass + ", count: %d}"
	return fmt.Sprintf("requests: [{name: gpu, firstAvailable: ["+option+", "+option+"]}]", "first", first, "second", second)
}

// parseClaim also sets the defaults that an API server would.
func parseClaim(t rapid.TB, devices string) *resourceapi.ResourceClaim {
	t.Helper()
	claim := &resourceapi.ResourceClaim{}
	if err := yaml.UnmarshalStrict([]byte("{"+devices+"}"), &claim.Spec.Devices); err != nil {
		t.Fatal(err)
	}
	for _, r := range claim.Spec.Devices.Requests {
		if r.Exactly != nil && r.Exactly.AllocationMode == "" {
			r.Exactly.AllocationMode, r.Exactly.Count = resourceapi.DeviceAllocationModeExactCount, max(1, r.Exactly.Count)
		}
		for i := range r.FirstAvailable {
			r.FirstAvailable[i].AllocationMode = resourceapi.DeviceAllocationModeExactCount
		}
	}
	return claim
}

// fixture is one node's devices, and what is booked of them.
type fixture struct {
	dra.Site
	t       rapid.TB
	machine hardware.Machine
	catalog *dra.Catalog
	meter   *effort.Meter
	claims  int
}

func newFixture(t rapid.TB, m hardware.Machine) *fixture { return newFixtureWith(t, m, allFeatures) }

func newFixtureWith(t rapid.TB, m hardware.Machine, features dra.Features) *fixture {
	f := &fixture{Site: dra.Site{Name: nodeName, Local: &dra.Stock{}, Remote: &dra.Stock{}}, t: t, machine: m, meter: &effort.Meter{}}
	f.catalog = dra.NewCatalog(features, currency.Rates{}, f.meter)
	for _, class := range hardware.Classes() {
		f.catalog.SetClass(class.Name, class)
	}
	f.publish(m.Slices()...)
	return f
}

func (f *fixture) publish(published ...*resourceapi.ResourceSlice) {
	for _, slice := range published {
		f.catalog.SetSlice(slice.Name, slice)
	}
	f.update()
}

func (f *fixture) withdraw(slice *resourceapi.ResourceSlice) {
	f.catalog.SetSlice(slice.Name, nil)
	f.update()
}

// report describes the machine's links, and the health of those GPUs that are not healthy.
func (f *fixture) report(health map[int]v1alpha1.HealthState, stale bool) *dra.Report {
	status := f.machine.GPUNode().Status
	for gpu, state := range health {
		status.GPUs[gpu].Health.State = state
	}
	report := dra.ReadReport(&status)
	report.Stale = stale
	f.catalog.SetReport(nodeName, report)
	f.update()
	return report
}

func (f *fixture) update() {
	stocks := map[types.NodeName]*dra.Stock{nodeName: f.Local, dra.Remote: f.Remote}
	for _, node := range f.catalog.Update() {
		stocks[node].SetInventory(f.catalog.Inventory(node))
	}
}

// entry returns a new claim.
func (f *fixture) entry(devices string) dra.Entry {
	f.claims++
	return dra.Entry{ID: dra.ClaimID{Name: fmt.Sprint("c", f.claims)}, Spec: f.catalog.ReadSpec(parseClaim(f.t, devices))}
}

func (f *fixture) askFor(entries ...dra.Entry) *dra.Ask {
	return f.catalog.Ask(entries, dra.ClaimID{}, nil)
}

// ask is that of a pod with one new claim.
func (f *fixture) ask(devices string) *dra.Ask { return f.askFor(f.entry(devices)) }

// allocate chooses, proves and books devices, as the planner does. It returns nil if there are none to be had.
func (f *fixture) allocate(ask *dra.Ask, terms dra.Terms) *dra.Grant {
	f.t.Helper()
	grant, fits := f.Choose(ask, terms, nil)
	if !fits {
		return nil
	}
	proved, err := f.Prove(ask, grant, nil)
	if err != nil {
		f.t.Fatalf("the choice of %v was not proved: %v", grant.Names(), err)
	}
	f.book(proved, 1)
	return proved
}

func (f *fixture) book(grant *dra.Grant, sign int) {
	f.Local.Book(grant.All(), sign)
	f.Remote.Book(grant.All(), sign)
}

// occupy books whole GPUs for a claim that another scheduler allocated.
func (f *fixture) occupy(indexes ...int) *dra.Grant {
	result := &resourceapi.AllocationResult{}
	for _, gpu := range indexes {
		result.Devices.Results = append(result.Devices.Results,
			resourceapi.DeviceRequestAllocationResult{Driver: hardware.GPUDriver, Pool: nodeName, Device: fmt.Sprint("gpu-", gpu)})
	}
	grant := &dra.Grant{Allocations: []*dra.Allocation{dra.ReadAllocation(dra.ClaimID{Name: "other"}, result)}}
	grant.Allocations[0].Node = nodeName
	f.book(grant, 1)
	return grant
}

func (f *fixture) free() (total currency.Milli) {
	f.Local.EachFree(func(free currency.Milli) { total += free })
	return total
}

// gpusOf lists the index of the GPU that each of a grant's devices is, or is cut from.
func gpusOf(grant *dra.Grant) (indexes []int) {
	for _, name := range grant.Names() {
		gpu, _ := hardware.GPUOf(name)
		indexes = append(indexes, gpu)
	}
	slices.Sort(indexes)
	return indexes
}
