package engine

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

func (w *world) expectUse(gpus string) {
	w.t.Helper()
	w.run(2 * time.Second)
	if string(w.statuses["q"].Used["gpu"]) != gpus {
		w.t.Fatalf("q uses %v, want %s GPUs", w.statuses["q"].Used, gpus)
	}
}

func (j jobSpec) asking(name corev1.ResourceName, count int64) jobSpec {
	return j.edit(func(p *corev1.Pod) {
		p.Spec.Containers[0].Resources.Requests[name] = *resource.NewQuantity(count, resource.DecimalSI)
	})
}

func TestEveryRouteCountsTowardOneLimit(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Plugin, "plugin").machines(hardware.H100, hardware.PluginMIG, "cut").machines(hardware.L40S, hardware.TimeSliced, "sliced").
		machines(hardware.H200, hardware.Shared, "shared").machines(hardware.A100, hardware.DynamicMIG, "dynamic")
	w.setQueue("q", "limit: {gpu: 6}")
	w.submit(
		job("whole", 1, 2).in("q"),
		job("cut", 1, 0).asking("nvidia.com/mig-3g.40gb", 1).in("q"),
		job("replicas", 2, 0).asking("nvidia.com/gpu.shared", 1).in("q"),
		job("third", 1, 0).claiming(memory("47Gi")).in("q"),
		job("slice", 1, 0).claiming(slice("4g.40gb")).in("q"),
		job("trio", 3, 0).claiming("count: 2").sharing("common").in("q"),
		job("over", 1, 0).claiming(slice("2g.20gb")).in("q"),
		job("under", 1, 0).claiming(slice("1g.10gb")).in("q"),
	)
	w.expectRunning("whole=1 cut=1 replicas=2 third=1 slice=1 trio=3 over=0 under=1")
	w.expectUse("5.974")
	w.expectWhy("over", "QueueLimit: gang over needs 0.285 GPUs; queue q has a limit of 6, and 5.974 in use or held")
	w.crash()
	w.expectUse("5.974")
}

func TestASharedClaimIsChargedOnceForAsLongAsItIsUsed(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a")
	w.setQueue("q", "limit: {gpu: 1}")
	user := func(name string) jobSpec { return job(name, 1, 0).claiming("").sharing("common").in("q") }
	w.submit(user("a"), user("b"), user("c"))
	w.expectRunning("a=1 b=1 c=1")
	w.expectUse("1")
	w.remove("a-0", "b-0")
	w.expectUse("1")
	w.remove("c-0")
	w.expectUse("0")
}

func TestOneNameCostsWhatItIsWorthOnEachNode(t *testing.T) {
	w := newWorld(t)
	w.node("replicas", 4, "nvidia.com/gpu.replicas", "4", currency.ProductLabel, "T4-SHARED")
	w.node("whole", 8, currency.ProductLabel, "T4")
	w.setQueue("q", "limit: {gpu: 1.5}")
	w.submit(job("three", 3, 1).in("q"))
	w.occupy(7, "whole")
	// The fuller node would cost too much.
	w.submit(job("fourth", 1, 1).in("q"), job("fifth", 1, 1).in("q"))
	w.expectOn("fourth", "replicas")
	w.expectUse("1")
	w.expectWhy("fifth", "QueueLimit: gang fifth needs 1 GPU; queue q has a limit of 1.5, and 1 in use or held")
}

func TestClaimsCountByProduct(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "h100").machines(hardware.H200, hardware.Whole, "h200")
	w.setQueue("q", "limit: {gpu/NVIDIA-H100-80GB-HBM3: 2}")
	w.submit(job("any", 1, 0).claiming("count: 4").in("q"), job("tied", 1, 0).claiming("count: 4, "+where("$productName.contains('H100')")).in("q"))
	w.expectOn("any", "h200")
	w.expectWhy("tied", "QueueLimit: gang tied needs 4 NVIDIA-H100-80GB-HBM3 GPUs; queue q has a limit of 2, and 0 in use or held")
}

func TestAnArgumentAddsAccelerators(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.nodes["n0"].Allocatable["example.com/tpu-core"] = 8
	w.nics("n0", 0, 1)
	w.setQueue("q", "")
	w.restart(policy.Options{HalfLife: time.Hour, Rates: currency.Rates{Resources: map[corev1.ResourceName]currency.Milli{"example.com/tpu-core": 500}, Drivers: []string{"nic"}}})
	w.submit(job("cores", 1, 0).asking("example.com/tpu-core", 3).in("q"), job("claim", 1, 0).claiming("deviceClassName: nic").in("q"))
	w.expectUse("2.5")
}

func TestOnlyPodsWithMatchingDevicesAreEvicted(t *testing.T) {
	w := newWorld(t).machines(hardware.L40S, hardware.Whole, "a")
	w.take("a", hardware.L40S, 0, 1, 2, 3, 4, 7)
	w.submit(job("urgent", 1, 0).priority(9).devices(exactly("count: 2") + sameRoot))
	w.expectEvicted("onagpu7-0")
	w.expectDevices("urgent-0", "a/6 a/7")
}

func TestQuotaComesBackFromClaims(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b")
	w.setQueue("owner", "quota: {gpu: 8}")
	w.setQueue("borrower", "quota: {gpu: 8}")
	w.recreates = true
	w.submit(job("old", 2, 0).claiming("count: 4").in("borrower"), job("new", 2, 4).in("borrower"))
	w.run(time.Minute)
	w.submit(job("mine", 1, 0).claiming("count: 8").in("owner"))
	w.run(time.Hour)
	w.expectRunning("mine=1")
	if len(w.evicted) != 2 {
		t.Fatalf("evicted %v", w.evicted)
	}
}

func TestSlicesAndSharesGiveWayToAWholeGPU(t *testing.T) {
	for mode, part := range map[hardware.Mode]string{hardware.DynamicMIG: slice("3g.40gb"), hardware.Shared: memory("40Gi")} {
		w := newWorld(t)
		w.machine(hardware.Machine{Node: "a", Model: hardware.H100, GPUs: 2, Mode: mode}, true)
		for _, name := range []string{"p", "q", "r"} {
			w.submit(job(name, 1, 0).claiming(part))
		}
		w.submit(job("urgent", 1, 0).claiming("").priority(9))
		w.expectEvicted("r-0")
		w.expectDevices("urgent-0", "a/1")
	}
}

func TestASharedClaimFallsFreeOnlyWithItsLastUser(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a")
	user := func(name string) jobSpec { return job(name, 1, 0).claiming("count: 8").sharing("common") }
	w.submit(user("low"), user("safe").with(keys.Preemptible, "false").priority(1).in("q"))
	w.setQueue("q", "quota: {gpu: 8}")
	w.submit(job("urgent", 2, 0).claiming("").sharing("second").priority(9))
	w.expectEvicted("")
	w.submit(user("other"))
	w.remove("safe-0")
	w.run(time.Second)
	w.expectRunning("low=0 other=0 urgent=2")
}

func TestAClaimThatSomethingElseHoldsIsNoVictim(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a")
	w.submit(job("low", 1, 0).claiming("count: 8"))
	claim := w.claims["low-0"].DeepCopy()
	claim.Status.ReservedFor = append(claim.Status.ReservedFor, resourceapi.ResourceClaimConsumerReference{Resource: "virtualmachines"})
	w.store(claim)
	w.submit(job("urgent", 1, 0).claiming("").priority(9))
	w.expectEvicted("")
}

func TestNoNewVictimsWhileTheOldOnesClaimsLinger(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b")
	w.slowController, w.recreates = true, true
	w.submit(job("low", 2, 0).size(1).claiming("count: 8"))
	w.submit(job("urgent", 1, 0).claiming("count: 8").priority(9))
	w.run(overdueAfter / 2)
	w.expectEvicted("low-1")
	// The replacement names the claim that still has the devices, but those are held for the preemptor.
	w.expectRunning("low=1 urgent=0")
	w.sweep()
	w.run(0)
	w.expectRunning("low=1 urgent=1")
}

func TestDevicesAreHeldForAGangThatHasWaited(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a")
	w.submit(job("first", 1, 0).claiming("count: 4"), job("second", 1, 0).claiming("count: 4"), job("large", 1, 0).claiming("count: 8"))
	w.run(quota.DefaultReserveAfter)
	w.succeed("first-0")
	w.submit(job("small", 1, 0).claiming(""))
	w.expectRunning("small=0")
	w.succeed("second-0")
	w.run(0)
	w.expectRunning("large=1")
}

func TestALostMembersDevicesWaitForItsReplacement(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b")
	members := job("j", 2, 0).claiming("count: 8")
	w.submit(members, job("other", 1, 0).claiming("count: 8"))
	w.remove("j-1")
	w.run(time.Second)
	w.create(members.from(1).pod(1))
	w.run(0)
	w.expectRunning("j=2 other=0")
}

func TestPodsWithClaimsAreMovedToJoinFragments(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b")
	w.restart(policy.Options{HalfLife: time.Hour, Consolidate: true, Features: allFeatures})
	w.recreates = true
	w.submit(job("p", 1, 0).claiming("count: 5").ownedBy("p"), job("filler", 1, 0).claiming("count: 3"), job("q", 1, 0).claiming("count: 3").ownedBy("q"))
	w.succeed("filler-0")
	w.submit(job("large", 1, 0).claiming("count: 8"))
	w.run(time.Second)
	w.expectEvicted("q-0")
	w.expectRunning("p=1 q=1 large=1")
}
