package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

func oneH100(t *testing.T) *world { return newWorld(t).machines(hardware.H100, hardware.Whole, "a") }

func (w *world) editClaim(name string, change func(*resourceapi.ResourceClaim)) {
	claim := w.claims[name].DeepCopy()
	change(claim)
	w.store(claim)
}

func TestACopyOfTheClaimForExtendedResourcesFreesNothing(t *testing.T) {
	w := oneH100(t)
	w.submit(job("first", 1, 8))
	copied := w.newClaim("copy", exactly("count: 8"))
	copied.Annotations, copied.OwnerReferences = w.claims["first-0"].Annotations, w.claims["first-0"].OwnerReferences
	w.store(copied)
	w.submit(job("second", 1, 0).claiming("count: 8"))
	w.expectRunning("first=1 second=0")
}

func TestAClaimThatLosesItsOwnerStillGoesWithItsPod(t *testing.T) {
	w := oneH100(t)
	w.submit(job("first", 1, 8))
	w.editClaim("first-0", func(c *resourceapi.ResourceClaim) { c.OwnerReferences = nil })
	w.submit(job("urgent", 1, 8).priority(9))
	w.expectRunning("first=0 urgent=1")
	w.remove("urgent-0")
	w.deleteClaim(w.claims["first-0"])
	w.run(time.Minute)
	checkEmpty(t, w.engine)
}

func TestWorkThatIsNotPreemptiblePaysInFullForAClaimThatItJoins(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b")
	w.setQueue("owner", "quota: {gpu: 12}")
	w.setQueue("borrower", "quota: {gpu: 4}")
	for _, claim := range []string{"x", "y"} {
		user := func(name string, pods int) jobSpec {
			return job(name+claim, pods, 0).claiming("count: 4").sharing(claim).in("borrower")
		}
		w.submit(user("plain", 3))
		w.submit(user("pinned", 1).with(keys.Preemptible, "false"))
	}
	w.expectRunning("pinnedx=1 pinnedy=0 plainy=3")
	w.submit(job("mine", 3, 0).claiming("count: 4").in("owner"))
	w.expectRunning("mine=3 pinnedx=1 plainy=0")
}

func TestASharerThatIsOverdueLeavesTheWholeBillToTheOthers(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b")
	w.setQueue("q", "limit: {gpu: 8}")
	user := func(name string) jobSpec { return job(name, 1, 0).claiming("count: 8").sharing("common").in("q") }
	w.submit(user("x"), user("y"))
	w.pods["y-0"].DeletionTimestamp = &metav1.Time{Time: w.now}
	w.announce(w.pods["y-0"])
	w.run(5 * time.Minute)
	w.submit(job("more", 1, 0).claiming("count: 4").in("q"))
	w.expectRunning("x=1 more=0")
}

func TestTheRoomKeptForSharersCountsTheirClaimOnce(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b")
	w.ownersLive = true
	w.setQueue("q", "limit: {gpu: 8}")
	w.submit(job("j", 4, 0).claiming("count: 4").sharing("common").in("q").ownedBy("j"))
	w.remove("j-0", "j-1", "j-2", "j-3")
	w.submit(job("k", 1, 0).claiming("count: 4").in("q"), job("over", 1, 0).claiming("").in("q"))
	w.expectRunning("k=1 over=0")
}

func TestThePlannedDevicesOfADeletedPodWaitForItsBindToEnd(t *testing.T) {
	for _, written := range []bool{false, true} {
		w := oneH100(t)
		w.createPods(job("j", 1, 0).claiming("count: 8"), job("next", 1, 0).claiming("count: 8"))
		w.step()
		b, pod := w.binds[0], w.pods["j-0"]
		w.binds = nil
		w.remove("j-0")
		w.run(time.Second)
		w.expectRunning("next=0")
		wait := time.Duration(0)
		if written { // Unreserve then takes the pod out, so the claim controller never deallocates.
			w.writeClaims(b, pod)
			w.editClaim("j-0", func(c *resourceapi.ResourceClaim) { c.Status.ReservedFor = nil })
			wait = overdueAfter
		}
		w.events = append(w.events, event.BindFailed{UID: b.Pod.UID, Cause: "not found"})
		w.run(wait)
		w.expectRunning("next=1")
		w.expectDevices("j-0", "")
	}
}

func TestNobodyIsEvictedFromAClaimThatWouldKeepItsDevices(t *testing.T) {
	w := oneH100(t)
	w.submit(job("low", 1, 0).claiming("count: 8"))
	w.editClaim("low-0", func(c *resourceapi.ResourceClaim) { c.Finalizers = nil })
	w.submit(job("urgent", 1, 0).claiming("count: 8").priority(9))
	w.run(10 * time.Minute)
	w.expectEvicted("")
}

func TestSearchesThatWereGivenUpKeepNobodyFromAFreeNode(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b", "c", "d", "e", "f")
	for i, node := range []string{"a", "b", "c", "d", "e"} {
		w.take(node, hardware.H100, i)
	}
	// The requests differ, so that only the allocator can tell that seven GPUs will not do.
	var requests []string
	for i := range 8 {
		requests = append(requests, where(fmt.Sprintf("$type != 'x%d'", i)))
	}
	eight := exactly(requests...)
	w.submit(job("j", 1, 0).devices(eight), job("k", 1, 0).devices(eight))
	w.expectOn("j", "f")
	w.remove("onagpu0-0")
	w.run(0)
	w.expectOn("k", "a")
}

func TestAPodFitsALimitOnTheNodesWhereItCostsLeast(t *testing.T) {
	w := newWorld(t).machines(hardware.L40S, hardware.Shared, "a").machines(hardware.H200, hardware.Shared, "b")
	w.setQueue("q", "limit: {gpu: 0.25}")
	w.submit(job("j", 1, 0).in("q").claiming(memory("24Gi")))
	w.expectOn("j", "b")

	w = newWorld(t)
	w.node("replicas", 32, "nvidia.com/gpu.replicas", "4", currency.ProductLabel, "T4-SHARED")
	w.node("whole", 1, currency.ProductLabel, "T4")
	w.setQueue("q", "limit: {gpu: 0.5}")
	w.submit(job("j", 1, 1).in("q"))
	w.expectOn("j", "replicas")
}

func TestASliceOfAWholeGPUHasNoNVLink(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.DynamicMIG, "a")
	two := func(name string) jobSpec { return job(name, 1, 0).claiming("count: 2, " + slice("7g.80gb")) }
	w.submit(two("linked").with(keys.GPULinks, "required"), two("plain"))
	w.expectRunning("linked=0 plain=1")
}

func TestAnOptionThatNoClaimCouldHoldIsPassedOver(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.DynamicMIG, "a")
	w.submit(job("j", 1, 0).devices("requests: [{name: gpu, firstAvailable: [{name: many, count: 40, " + slice("1g.10gb") + "}, {name: one, deviceClassName: gpu.nvidia.com}]}]"))
	w.expectRunning("j=1")
}

func TestADroppedDistinctAttributeIsNamed(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.MIG, "a")
	w.restart(policy.Options{HalfLife: time.Hour})
	dropped := w.newClaim("j-0", exactly("count: 2, deviceClassName: mig.nvidia.com"))
	dropped.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: `{"spec":{"devices":{"constraints":[{"distinctAttribute":"gpu.nvidia.com/parentUUID"}]}}}`}
	w.store(dropped)
	w.submit(job("j", 1, 0).claiming(""))
	w.expectWhy("j", "Blocked: gang j cannot start, because of pod j-0: claim j-0, its constraint distinctAttribute needs Kubernetes 1.36, or the feature gate DRAConsumableCapacity on both the API server and Muster")
}

func TestTheSelectorsOfAClaimShareOneAllowance(t *testing.T) {
	w := oneH100(t)
	var requests []string
	for r := range 8 {
		var selectors []string
		for s := range resourceapi.DeviceSelectorsMaxSize {
			selectors = append(selectors, fmt.Sprintf(`{cel: {expression: "device.attributes['gpu.nvidia.com'].uuid != '%d-%d'"}}`, r, s))
		}
		requests = append(requests, "selectors: ["+strings.Join(selectors, ", ")+"]")
	}
	w.submit(job("j", 1, 0).claiming(slices.Clone(requests)...), job("one", 1, 0).claiming(requests[0]))
	w.expectRunning("j=0 one=1")
	if why := w.why["j"].Message; !strings.Contains(why, "costs too much to evaluate on every device, together with the requests before it") {
		t.Fatalf("it says %q", why)
	}
}

func TestNodesThatDifferInWhatAConstraintSeesAreCountedApart(t *testing.T) {
	w := newWorld(t).machines(hardware.L40S, hardware.Whole, "a", "b")
	scattered := hardware.Machine{Node: "a", Model: hardware.L40S, Mode: hardware.Whole}.Slices()[0]
	for i, d := range scattered.Spec.Devices {
		d.Attributes["resource.kubernetes.io/pcieRoot"] = resourceapi.DeviceAttribute{StringValue: new(fmt.Sprint(i))}
	}
	w.publish(scattered)
	w.submit(job("j", 4, 0).devices(exactly("count: 2") + ", constraints: [{matchAttribute: resource.kubernetes.io/pcieRoot}]"))
	w.expectOn("j", "b b b b")
}

func TestAClaimThatWasHalfClearedAwayDoesNotBlockItsPod(t *testing.T) {
	w := oneH100(t)
	w.refuseBind = func(action.Binding) bool {
		w.editClaim("j-0", func(claim *resourceapi.ResourceClaim) { claim.Finalizers = nil })
		w.refuseBind = nil
		return true
	}
	w.submit(job("j", 1, 8))
	w.run(time.Minute)
	w.expectOn("j", "a")
}
