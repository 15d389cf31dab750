package dra_test

import (
	"context"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

// setup is a machine, and the claims that are worth making on it.
type setup struct {
	machine hardware.Machine
	claims  []string
}

var setups = []setup{
	{machine(hardware.L40S, hardware.Whole, 8), []string{gpus(1), gpus(2), gpus(3), gpus(2) + sameRoot, firstAvailable(4, 2), allGPUs()}},
	{machine(hardware.H100, hardware.Shared, 2), []string{share("10Gi"), share("30Gi"), share("50Gi"), gpus(1)}},
	{machine(hardware.H100, hardware.MIG, 2), []string{mig("1g.10gb", 1), mig("1g.10gb", 3), mig("2g.20gb", 1), mig("3g.40gb", 2)}},
	{machine(hardware.H100, hardware.DynamicMIG, 2), []string{
		gpus(1), mig("1g.10gb", 1), mig("2g.20gb", 2), mig("3g.40gb", 1), mig("4g.40gb", 1),
	}},
}

func drawSetup(t *rapid.T) (*fixture, *rapid.Generator[string]) {
	s := setups[rapid.IntRange(0, len(setups)-1).Draw(t, "setup")]
	f := newFixture(t, s.machine)
	if rapid.Bool().Draw(t, "links are reported") {
		f.report(nil, false)
	}
	return f, rapid.SampledFrom(s.claims)
}

// upstream is Kubernetes' allocator, with books of its own. It shares no state with the package under test.
type upstream struct {
	slices []*resourceapi.ResourceSlice
	inUse  map[*dra.Grant][]resourceapi.DeviceRequestAllocationResult
}

var (
	selectorCache = cel.NewCache(100, cel.Features{EnableConsumableCapacity: true})
	deviceClasses = classLister(hardware.Classes())
)

type classLister []*resourceapi.DeviceClass

func (l classLister) List() ([]*resourceapi.DeviceClass, error) { return l, nil }

func (l classLister) Get(name string) (*resourceapi.DeviceClass, error) {
	return l[slices.IndexFunc(l, func(class *resourceapi.DeviceClass) bool { return class.Name == name })], nil
}

// allocate returns the devices for a claim, or nil. If any are named, it may choose only among those.
func (u upstream) allocate(t *rapid.T, claim string, only ...string) []resourceapi.DeviceRequestAllocationResult {
	state := dra.NewView().State
	for _, results := range u.inUse {
		for _, r := range results {
			id := structured.MakeDeviceID(r.Driver, r.Pool, r.Device)
			if r.ShareID == nil {
				state.AllocatedDevices.Insert(id)
				continue
			}
			state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, r.ShareID))
			state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, r.ConsumedCapacity))
		}
	}
	var shown []*resourceapi.ResourceSlice
	for _, slice := range u.slices {
		// Devices in use stay, since the allocator works the counters out from them.
		narrowed := *slice
		narrowed.Spec.Devices = slices.DeleteFunc(slices.Clone(slice.Spec.Devices), func(d resourceapi.Device) bool {
			inUse := state.AllocatedDevices.Has(structured.MakeDeviceID(slice.Spec.Driver, slice.Spec.Pool.Name, d.Name))
			return only != nil && !slices.Contains(only, d.Name) && !inUse
		})
		shown = append(shown, &narrowed)
	}
	allocator, err := structured.NewAllocator(context.Background(), allFeatures.Features, state, deviceClasses, shown, selectorCache)
	if err != nil {
		t.Fatal(err)
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName}}
	results, err := allocator.Allocate(context.Background(), node, []*resourceapi.ResourceClaim{parseClaim(t, claim)})
	if err != nil {
		t.Fatal(err)
	}
	if results == nil {
		return nil
	}
	return results[0].Devices.Results
}

// The allocator gives no device twice and overdraws no counter or capacity, so neither does a choice that it accepts.
func TestKubernetesAllocatorAgreesWithEveryChoiceAndRefusal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, anyClaim := drawSetup(t)
		u := upstream{f.machine.Slices(), map[*dra.Grant][]resourceapi.DeviceRequestAllocationResult{}}
		var grants []*dra.Grant
		for range rapid.IntRange(4, 12).Draw(t, "claims") {
			if len(grants) > 0 && rapid.IntRange(0, 3).Draw(t, "a claim ends first if 3") == 3 {
				i := rapid.IntRange(0, len(grants)-1).Draw(t, "which")
				f.book(grants[i], -1)
				delete(u.inUse, grants[i])
				grants = slices.Delete(grants, i, i+1)
			}
			claim := anyClaim.Draw(t, "claim")
			grant := f.allocate(f.ask(claim), anyTerms)
			results := u.allocate(t, claim, grant.Names()...)
			var devices []string
			for _, r := range results {
				devices = append(devices, r.Device)
			}
			if diff := cmp.Diff(slices.Sorted(slices.Values(devices)), slices.Sorted(slices.Values(grant.Names()))); diff != "" {
				t.Fatalf("devices (-allocator +chosen):\n%s", diff)
			}
			if f.Local.Overbooked() {
				t.Fatal("the stock counts as overbooked")
			}
			if grant != nil {
				grants, u.inUse[grant] = append(grants, grant), results
			}
		}
	})
}

func TestCopiesCountsThePodsThatThenGetDevices(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, anyClaim := drawSetup(t)
		counted := anyClaim.Draw(t, "counted claim")
		for _, claim := range rapid.SliceOfN(anyClaim, 0, 3).Draw(t, "earlier claims") {
			f.Copies(f.ask(counted), anyTerms) // A count that is remembered must not outlast a change.
			f.allocate(f.ask(claim), anyTerms)
		}
		copies, served := f.Copies(f.ask(counted), anyTerms), 0
		for served <= copies {
			grant := f.allocate(f.ask(counted), anyTerms)
			if grant == nil {
				break
			}
			served++
		}
		if served != copies {
			t.Fatalf("Copies is %d, and %d pods got devices", copies, served)
		}
	})
}

func TestWhatIsFreeAndWhatGrantsCostAddUpToTheInventory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, anyClaim := drawSetup(t)
		var grants []*dra.Grant
		for _, claim := range rapid.SliceOfN(anyClaim, 1, 6).Draw(t, "claims") {
			grants = append(grants, f.allocate(f.ask(claim), anyTerms))
		}
		grants = rapid.Permutation(grants).Draw(t, "order in which they end")
		for ended := range len(grants) + 1 {
			total := f.free()
			for _, grant := range grants[ended:] {
				for _, allocation := range grant.All() {
					for _, cost := range f.catalog.Cost(allocation) {
						total += cost
					}
				}
			}
			if worth := f.Local.Inventory().Worth(); total != worth {
				t.Fatalf("with %d claims ended they add up to %d, want %d", ended, total, worth)
			}
			if ended < len(grants) {
				f.book(grants[ended], -1)
			}
		}
	})
}
