package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

const sameRoot = ", constraints: [{matchAttribute: resource.kubernetes.io/pcieRoot}]"

func TestAGangsClaimsAreAllocatedTogetherOrNotAtAll(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b").machines(hardware.H200, hardware.Whole, "c", "d")
	w.submit(job("j", 3, 0).claiming("count: 8, " + where("$productName.contains('H200')")))
	w.expectWhy("j", "Unschedulable: gang j needs 24 GPUs (3 × 8); 16 that match are free")
	w.expectDevices("j-0", "")
	w.machines(hardware.H200, hardware.Whole, "e").run(0)
	w.expectOn("j", "c d e")
}

func TestClaimsPackAndStayClose(t *testing.T) {
	w := newWorld(t)
	for i := range 6 {
		w.machine(hardware.Machine{Node: fmt.Sprint("n", i), Model: hardware.H100, Mode: hardware.Whole}, true, leaf, fmt.Sprint(i/3))
	}
	w.submit(job("small", 2, 0).claiming("count: 2"), job("large", 6, 0).claiming("count: 4"), job("rest", 1, 0).claiming("count: 4"))
	w.expectOn("small", "n0 n0")
	w.expectOn("large", "n3 n3 n4 n4 n5 n5")
	w.expectOn("rest", "n0")
}

func TestTheFirstAvailableOptionWinsOnAnyNode(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a").machines(hardware.H200, hardware.Whole, "b")
	w.take("a", hardware.H100, 0)
	either := fmt.Sprintf("requests: [{name: gpu, firstAvailable: [{name: new, deviceClassName: gpu.nvidia.com, count: 5, %s}, {name: old, deviceClassName: gpu.nvidia.com, count: 6}]}]",
		where("$productName.contains('H200')"))
	w.submit(job("first", 1, 0).devices(either), job("second", 1, 0).devices(either))
	w.expectOn("first", "b")
	w.expectOn("second", "a")
	if request := results(w.claims["second-0"])[0].Request; request != "gpu/old" {
		t.Fatalf("the second got %s", request)
	}
}

func TestAClaimForAllNeedsEveryDeviceFree(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b")
	w.take("a", hardware.H100, 3)
	w.submit(job("one", 1, 0).claiming("allocationMode: All"), job("two", 1, 0).claiming("allocationMode: All"))
	w.expectDevices("one-0", "b/0 b/1 b/2 b/3 b/4 b/5 b/6 b/7")
	w.expectWhy("two", "Unschedulable: gang two needs every matching GPU on 1 node; the nodes have room for 0 such pods")
}

func TestMatchConstraints(t *testing.T) {
	w := newWorld(t).machines(hardware.L40S, hardware.Whole, "a")
	w.take("a", hardware.L40S, 0, 2, 5)
	w.submit(job("pair", 1, 0).devices(exactly("count: 2")+sameRoot), job("next", 1, 0).devices(exactly("count: 2")+sameRoot))
	w.expectDevices("pair-0", "a/6 a/7")
	w.expectWhy("next", "Unschedulable: gang next needs 2 GPUs; the nodes have room for 0 such pods; its devices must also agree in resource.kubernetes.io/pcieRoot")
}

// nics publishes a NIC on each NUMA node that is named.
func (w *world) nics(node string, numaNodes ...int) {
	w.addClass(parse[resourceapi.DeviceClass](w, `{metadata: {name: nic}, spec: {selectors: [{cel: {expression: "device.driver == 'nic'"}}]}}`))
	var devices []string
	for _, numa := range numaNodes {
		devices = append(devices, fmt.Sprintf("{name: nic-%d, attributes: {resource.kubernetes.io/numaNode: {int: %[1]d}}}", numa))
	}
	w.publish(parse[resourceapi.ResourceSlice](w, fmt.Sprintf("{metadata: {name: %s-nics}, spec: {driver: nic, nodeName: %[1]s, pool: {name: %[1]s, resourceSliceCount: 1}, devices: [%s]}}", node, strings.Join(devices, ", "))))
}

func TestLinkedGPUsNearANIC(t *testing.T) {
	w := newWorld(t).machines(hardware.A6000, hardware.Whole, "a", "b")
	w.nics("a", 1)
	w.nics("b", 0, 1)
	w.take("a", hardware.A6000, 4)
	w.submit(job("bound", 1, 0).on(corev1.LabelHostname, "a").devices(exactly("count: 2", "deviceClassName: nic") + ", constraints: [{matchAttribute: resource.kubernetes.io/numaNode}]"))
	w.expectDevices("bound-0", "a/6 a/7 a/nic-1")
	w.take("b", hardware.A6000, 0, 2)
	w.submit(job("unbound", 1, 0).claiming("count: 4", "deviceClassName: nic"))
	w.expectDevices("unbound-0", "b/4 b/5 b/6 b/7 b/nic-1")
}

func TestTaintedDevicesGoOnlyToThoseWhoTolerateThem(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a")
	for _, slice := range w.slices {
		tainted := slice.DeepCopy()
		for i := range tainted.Spec.Devices {
			tainted.Spec.Devices[i].Taints = []resourceapi.DeviceTaint{{Key: "repair", Effect: resourceapi.DeviceTaintEffectNoSchedule}}
		}
		w.publish(tainted)
	}
	w.submit(job("plain", 1, 0).claiming(""), job("tolerant", 1, 0).claiming("tolerations: [{key: repair, operator: Exists}]"))
	w.expectOn("tolerant", "a")
	w.expectWhy("plain", "Unschedulable: gang plain cannot get devices for pod plain-0: claim plain-0, request r0: the devices that match have taints, such as repair, that it does not tolerate")
}

func TestPodsThatShareAClaimGoWhereAllOfThemFit(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b")
	w.submit(job("other", 1, 0).claiming("").cpus(30))
	w.submit(job("j", 3, 0).cpus(16).claiming("count: 2").sharing("common"))
	w.expectOn("j", "b b b")
	w.submit(job("late", 1, 0).claiming("count: 2").sharing("common"), job("large", 1, 0).cpus(20).claiming("count: 2").sharing("common"))
	w.expectOn("late", "b")
	w.expectWhy("large", "Unschedulable: gang large needs 20 CPUs; the nodes have room for 0 such pods; on 1 node there is too little cpu; claim common has its devices on node b")
	w.submit(job("wide", 5, 0).cpus(7).claiming("").sharing("second"))
	w.expectWhy("wide", "Unschedulable: gang wide needs 1 GPU; the nodes have room for 0 such pods; on 2 nodes there is too little cpu; the pods that share claim second must all reach its devices")
}

func TestMembersOfSeveralShapesShareAClaim(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b")
	w.submit(job("other", 1, 0).claiming("").cpus(30))
	w.submit(job("j", 1, 0).size(3).cpus(30).claiming("").sharing("common"), job("j", 2, 0).from(1).size(3).cpus(10).claiming("").sharing("common"))
	w.expectOn("j", "b b b")
}

func TestDevicesThatAnyNodeReaches(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b", "c")
	w.addClass(parse[resourceapi.DeviceClass](w, `{metadata: {name: licence}, spec: {selectors: [{cel: {expression: "device.driver == 'licence'"}}]}}`))
	w.publish(parse[resourceapi.ResourceSlice](w, "{metadata: {name: licences}, spec: {driver: licence, allNodes: true, pool: {name: site, resourceSliceCount: 1}, devices: [{name: one}, {name: two}]}}"))
	w.submit(job("three", 3, 0).cpus(40).claiming("deviceClassName: licence"))
	w.expectRunning("three=0")
	w.submit(job("all", 3, 0).cpus(40).claiming("deviceClassName: licence").sharing("common"), job("own", 1, 0).claiming("count: 8", "deviceClassName: licence"))
	w.expectOn("all", "a b c")
	w.expectRunning("own=1")
	w.submit(job("none", 1, 0).claiming("deviceClassName: licence"))
	w.expectRunning("none=0")
	w.succeed("own-0")
	w.run(0)
	w.expectRunning("none=1")
}

func TestWatchingADeviceTakesNothing(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a")
	w.submit(job("work", 1, 0).claiming("count: 4"), job("watch", 2, 0).claiming("adminAccess: true, allocationMode: All"), job("more", 1, 0).claiming("count: 4"))
	w.expectRunning("work=1 watch=2 more=1")
}

func TestExtendedResourcesComeFromEitherRoute(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Plugin, "a").machines(hardware.H100, hardware.Whole, "b")
	w.setQueue("q", "")
	w.submit(job("j", 3, 4).in("q"), job("claim", 1, 0).claiming("count: 3").in("q"), job("more", 1, 2).in("q"))
	w.expectOn("j", "a a b")
	w.expectOn("claim", "b")
	w.expectWhy("more", "Unschedulable: gang more needs 2 GPUs; 1 that matches is free")
	w.expectUse("15")
	w.crash()
	w.expectUse("15")
	w.expectRunning("more=0")
}

func TestAPoolThatIsBeingRewrittenIsLeftAlone(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a")
	w.submit(job("running", 1, 0).claiming("count: 4"))
	published := hardware.Machine{Node: "a", Model: hardware.H100, Mode: hardware.Whole}.Slices()[0]
	half := published.DeepCopy()
	half.Spec.Pool.Generation, half.Spec.Pool.ResourceSliceCount = 2, 2
	w.publish(half)
	w.submit(job("j", 1, 0).claiming("count: 4"), job("k", 1, 0).claiming(""))
	w.expectRunning("j=0")
	w.publish(published)
	w.run(0)
	w.expectRunning("j=1 k=0")
}

func TestBadClaimsHoldTheirGangAlone(t *testing.T) {
	const list = "[0,1,2,3,4,5,6,7,8,9]"
	costly := fmt.Sprintf("%[1]s.all(a, %[1]s.all(b, %[1]s.all(c, %[1]s.all(d, a+b+c+d >= 0))))", list)
	for request, want := range map[string]string{
		"deviceClassName: tpu":    "Blocked: gang j cannot start, because of pod j-0: claim j-0, request r0: device class tpu does not exist",
		where("$colour == 'red'"): "Blocked: gang j cannot start, because of pod j-0: claim j-0, request r0: selector 1 fails on device gpu.nvidia.com/a/gpu-0: no such key: colour",
		where(costly):             "Blocked: gang j cannot start, because of pod j-0: claim j-0, request r0: selector 1 is refused: it costs too much",
		"count: 33":               "Blocked: gang j cannot start, because of pod j-0: claim j-0, request r0 takes the claim past the 32 devices",
		"count: 9":                "request r0: it needs 9 devices on one node, and none has more than 8 that match",
		slice("1g.10gb"):          "request r0: no node has a device of class mig.nvidia.com",
		memory("100Gi"):           "request r0: no GPU has memory >= 100Gi; the largest has 80Gi",

		where("#memory.compareTo(quantity('141Gi')) >= 0"):                               "Unschedulable: gang j cannot get devices for pod j-0: claim j-0, request r0: no GPU has memory >= 141Gi; the largest has 80Gi",
		where("$brand == 'Nvidia' && #memory.isGreaterThan(quantity('1Ti'))"):            "no GPU has memory > 1Ti; the largest has 80Gi",
		where("$productName.contains('L40') && #memory.isGreaterThan(quantity('60Gi'))"): "no GPU that meets the other conditions has memory > 60Gi; the largest has 48Gi",
		where("$productName == 'H200'"):                                                  `no GPU has productName == "H200"; they have "NVIDIA H100 80GB HBM3", "NVIDIA L40S"`,
		where("['x'].exists(b, b == $brand)"):                                            "no GPU matches ['x'].exists(",
	} {
		w := newWorld(t).machines(hardware.H100, hardware.Whole, "a", "b").machines(hardware.L40S, hardware.Whole, "c")
		w.submit(job("j", 2, 0).claiming(request), job("next", 1, 0).claiming("count: 8"))
		w.expectRunning("j=0 next=1")
		if got := fmt.Sprintf("%s: %s", w.why["j"].Reason, w.why["j"].Message); !strings.Contains(got, want) {
			t.Errorf("%s says\n%s\nwant\n%s", request, got, want)
		}
	}
}

func TestAHopelessSearchIsGivenUp(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.DynamicMIG, "a", "b", "c", "d", "e", "f")
	// Eight GPUs cannot give nine slices that are all on different ones, but there are many ways to try.
	w.submit(job("j", 1, 0).devices(exactly("count: 9, "+slice("1g.10gb"))+", constraints: [{distinctAttribute: gpu.nvidia.com/parentUUID}]"), job("next", 1, 0).claiming(slice("1g.10gb")))
	w.expectRunning("next=1")
	if why := w.why["j"]; !strings.Contains(why.Message, "takes too long") {
		t.Fatalf("it says %+v", why)
	}
}

func TestAClaimOrClassThatComesLaterStartsThePod(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a")
	w.submit(job("j", 1, 0).claiming("").without(claimAnnotation), job("k", 1, 0).claiming("deviceClassName: any"))
	w.expectWhy("j", "Blocked: gang j cannot start, because of pod j-0: claim j-0 does not exist")
	w.store(w.newClaim("j-0", exactly("")))
	w.addClass(parse[resourceapi.DeviceClass](w, "{metadata: {name: any}}"))
	w.run(0)
	w.expectRunning("j=1 k=1")
}

func TestARequestThatNeedsALaterKubernetesSaysSo(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a")
	w.restart(policy.Options{HalfLife: time.Hour})
	dropped := w.newClaim("dropped-0", exactly(""))
	dropped.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: `{"spec":{"devices":{"requests":[{"name":"r0","exactly":{"capacity":{"requests":{"memory":"1Gi"}}}}]}}}`}
	w.store(dropped)
	w.submit(job("share", 1, 0).claiming(memory("1Gi")), job("dropped", 1, 0).claiming(""), job("extended", 1, 1))
	for gang, gate := range map[string]string{"share": "DRAConsumableCapacity", "dropped": "DRAConsumableCapacity", "extended": "DRAExtendedResource"} {
		if message := w.why[gang].Message; !strings.Contains(message, "needs Kubernetes 1.36, or the feature gate "+gate) {
			t.Errorf("%s says %q", gang, message)
		}
	}
}

func TestAFailedGangLeavesNoClaimAllocated(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a")
	w.refuseBind = func(b action.Binding) bool { return b.Pod.Gang.Name == "j" }
	w.submit(job("j", 2, 0).claiming("count: 4"))
	w.expectDevices("j-0", "")
	w.expectDevices("j-1", "")
	w.submit(job("next", 1, 0).claiming("count: 8"))
	w.expectRunning("next=1")
}

func TestMIGSlicesKeepTheLargestProfilesPossible(t *testing.T) {
	w := newWorld(t)
	w.machine(hardware.Machine{Node: "a", Model: hardware.H100, GPUs: 2, Mode: hardware.DynamicMIG}, true)
	for i, profile := range []string{"1g.10gb", "2g.20gb", "4g.40gb"} {
		w.submit(job(fmt.Sprint("s", i), 1, 0).claiming(slice(profile)))
	}
	w.expectDevices("s0-0", "a/0-mig-1g10gb-19-6")
	w.expectDevices("s1-0", "a/0-mig-2g20gb-14-4")
	w.expectDevices("s2-0", "a/0-mig-4g40gb-5-0")
	w.submit(job("whole", 1, 0).claiming(""), job("more", 1, 0).claiming(slice("1g.10gb")))
	w.expectDevices("whole-0", "a/1")
	w.expectWhy("more", "Unschedulable: gang more needs 1 GPU slice; 0 that match are free")
}

func TestACutGPUFillsBeforeAnotherNodeIsCut(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.DynamicMIG, "a", "b")
	w.submit(job("wholes", 1, 0).claiming("count: 7").on(corev1.LabelHostname, "a"), job("first", 1, 0).claiming(slice("3g.40gb")).on(corev1.LabelHostname, "b"))
	w.submit(job("second", 1, 0).claiming(slice("3g.40gb")))
	w.expectDevices("second-0", "b/0-mig-3g40gb-9-0")
}

func TestAnySliceIsTheSmallest(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.MIG, "a")
	w.setQueue("q", "")
	w.submit(job("j", 2, 0).in("q").claiming("deviceClassName: mig.nvidia.com"))
	w.expectUse("0.284")
	if a, b := results(w.claims["j-0"])[0].Device, results(w.claims["j-1"])[0].Device; a[:6] != b[:6] {
		t.Fatalf("%s and %s are of different GPUs", a, b)
	}
}

func TestSharesFitBest(t *testing.T) {
	w := newWorld(t)
	w.machine(hardware.Machine{Node: "a", Model: hardware.H100, GPUs: 2, Mode: hardware.Shared}, true)
	for i, amount := range []string{"40Gi", "56Gi", "24Gi", "40Gi", "1Gi"} {
		w.submit(job(fmt.Sprint("s", i), 1, 0).claiming(memory(amount)))
	}
	w.expectDevices("s2-0", "a/1")
	w.expectDevices("s3-0", "a/0")
	w.expectWhy("s4", "Unschedulable: gang s4 needs 1 GPU share; 0 that match are free")
}

func TestLinkedGPUsAreChosenAndLeft(t *testing.T) {
	w := newWorld(t).machines(hardware.A6000, hardware.Whole, "a")
	w.take("a", hardware.A6000, 2)
	w.submit(job("one", 1, 0).claiming(""), job("two", 1, 0).claiming("", ""), job("four", 1, 0).claiming("count: 4"))
	w.expectDevices("one-0", "a/3")
	w.expectDevices("two-0", "a/0 a/1")
	w.expectDevices("four-0", "a/4 a/5 a/6 a/7")
}

// brokenPairs has two nodes of bridged GPUs. a has two free, which are not a pair.
func brokenPairs(t *testing.T) *world {
	w := newWorld(t).machines(hardware.A6000, hardware.Whole, "a", "b")
	w.take("a", hardware.A6000, 0, 2, 4, 5, 6, 7)
	return w
}

func TestANodeWithLinkedGPUsBeatsAFullerOne(t *testing.T) {
	w := brokenPairs(t)
	w.submit(job("j", 1, 0).claiming("count: 2"))
	w.expectDevices("j-0", "b/0 b/1")
}

func TestAStaleReportLosesOnlyThePreference(t *testing.T) {
	w := brokenPairs(t)
	w.run(staleAfter)
	w.submit(job("required", 1, 0).claiming("count: 2").with(keys.GPULinks, "required"), job("j", 1, 0).claiming("count: 2").on(corev1.LabelHostname, "a"))
	w.expectDevices("required-0", "b/0 b/1")
	w.expectDevices("j-0", "a/1 a/3")

	w = brokenPairs(t)
	w.run(staleAfter)
	w.submit(job("j", 1, 0).claiming("count: 2"))
	w.expectOn("j", "a")
}

func TestRequiredLinks(t *testing.T) {
	linked := func(name string, gpus int) jobSpec { return job(name, 1, gpus).with(keys.GPULinks, "Required") }
	w := newWorld(t).machines(hardware.A6000, hardware.Plugin, "bridged").machines(hardware.L40S, hardware.Whole, "pcie")
	w.submit(linked("one", 1), linked("pair", 2))
	w.expectRunning("one=1")
	// The kubelet might pick two GPUs that are not a pair.
	w.expectWhy("pair", "Unschedulable: gang pair needs 2 GPUs, with each pod's GPUs sharing NVLink; the nodes have room for 0 such pods")
	w.machines(hardware.H100, hardware.Plugin, "switched").run(0)
	w.expectOn("pair", "switched")

	w = newWorld(t).fleet(1, 1, 1)
	w.submit(linked("j", 2), job("typo", 1, 2).with(keys.GPULinks, "yes"))
	w.expectWhy("j", "Blocked: gang j needs each pod's GPUs to share NVLink, and no GPUNode says how any node's GPUs are linked; links are unknown on 1 node with free GPUs: the GPUNode of n0 is missing")
	w.expectWhy("typo", `InvalidGang: gang typo is invalid: muster.dev/gpu-links is "yes" on pod typo-0: it must be "required" or "preferred"`)
}

func TestWithADevicePluginOnlyASureLinkIsPreferred(t *testing.T) {
	w := newWorld(t).machines(hardware.A6000, hardware.Plugin, "bridged").machines(hardware.H100, hardware.Plugin, "switched")
	w.occupy(4, "bridged")
	w.submit(job("pair", 1, 2), job("one", 1, 1))
	w.expectOn("pair", "switched")
	w.expectOn("one", "bridged")
}

func TestWithoutAReportPCIeDecides(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"a", "b"} {
		w.machine(hardware.Machine{Node: name, Model: hardware.L40S, Mode: hardware.Whole}, false)
	}
	w.take("a", hardware.L40S, 0, 1, 2, 4, 5, 6)
	w.take("b", hardware.L40S, 0, 2, 4, 5)
	w.submit(job("j", 1, 0).claiming("count: 2"))
	w.expectDevices("j-0", "b/6 b/7")
}

func TestAReportOfOtherGPUsIsIgnored(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "a")
	report := dra.ReadReport(&hardware.Machine{Node: "other", Model: hardware.A6000, GPUs: 2}.GPUNode().Status)
	w.set(event.GPUNodeSet{Name: "a", Report: report})
	w.submit(job("j", 1, 0).claiming("count: 8"))
	w.expectOn("j", "a")
}

func TestAGangWithChannelsStaysInOneClique(t *testing.T) {
	w := newWorld(t)
	for i := range 6 {
		m := hardware.Machine{Node: fmt.Sprint("n", i), Model: hardware.GB200, Mode: hardware.Whole, Clique: fmt.Sprint("rack.", i/3)}
		w.machine(m, true)
		delete(w.nodes[types.NodeName(m.Node)].Labels, clique) // The GPUNode will do.
	}
	withChannel := func(name string, pods int) jobSpec {
		return job(name, pods, 0).claiming("count: 4", "deviceClassName: "+hardware.ChannelClass)
	}
	w.submit(withChannel("a", 2), withChannel("b", 2), withChannel("c", 2))
	w.expectOn("a", "n0 n1")
	w.expectOn("b", "n3 n4")
	w.expectWhy("c", "Unschedulable: gang c needs 8 GPUs (2 × 4) under one gpu.clique; the best gpu.clique has room for 1 such pod; one node must meet all of a pod's requests")
	w.submit(withChannel("larger", 4))
	w.remove("a-0", "a-1", "b-0", "b-1", "c-0", "c-1")
	w.run(0)
	w.expectRunning("larger=4")

	// A launcher has no channel, and runs on a node that is in no clique.
	w.remove("larger-0", "larger-1", "larger-2", "larger-3")
	w.node("cpu", 0, "pool", "cpu")
	w.submit(withChannel("a", 2), withChannel("b", 2))
	w.submit(withChannel("mpi", 2).size(3), job("mpi", 1, 0).size(3).from(2).on("pool", "cpu"))
	w.expectOn("mpi", "")
	w.remove("b-0", "b-1")
	w.run(0)
	w.expectOn("mpi", "n3 n4 cpu")
}

func TestPackingLeavesNoGPUWithoutCPU(t *testing.T) {
	place := func(bestFit bool) *world {
		w := newWorld(t).fleet(1, 1, 2)
		profile := testProfiles[keys.SchedulerName]
		profile.BestFit = bestFit
		w.engine.store.Profiles = profiles{keys.SchedulerName: profile}
		w.submit(job("a", 1, 5).cpus(44), job("b", 1, 4).cpus(24), job("usual", 3, 1).cpus(4).size(99))
		w.submit(job("j", 1, 1).cpus(20))
		return w
	}
	place(true).expectOn("j", "n0")
	place(false).expectOn("j", "n1")
}

func TestAMessageCountsEveryRequestAndNamesWhatElseIsInTheWay(t *testing.T) {
	const roots = ", constraints: [{matchAttribute: resource.kubernetes.io/pcieRoot}]"
	pair := job("j", 1, 0).claiming("count: 2").with(keys.GPULinks, "required").on(corev1.LabelHostname, "a")
	report := func(change func(*v1alpha1.GPUNodeStatus)) func(*world) {
		return func(w *world) {
			status := hardware.Machine{Node: "a", Model: hardware.H100}.GPUNode().Status
			change(&status)
			w.set(event.GPUNodeSet{Name: "a", Report: dra.ReadReport(&status)})
		}
	}
	for _, c := range []struct {
		job     jobSpec
		prepare func(*world)
		want    string
	}{
		{job: job("j", 2, 0).claiming("count: 5", "count: 3"), want: "needs 16 GPUs (2 × 8); 8 that match request r0 are free; one node must meet all"},
		{job: job("j", 1, 0).claiming("count: 5", "count: 5"), want: "needs 10 GPUs; the nodes have room for 0 such pods; one node must meet all of a pod's requests"},
		{job: job("j", 1, 0).devices(exactly("count: 2") + roots), want: "its devices must also agree in resource.kubernetes.io/pcieRoot"},
		{job: job("j", 1, 0).devices(exactly("count: 2") + strings.Replace(roots, "Root", "root", 1)), want: "no device that matches has the attribute resource.kubernetes.io/pcieroot"},
		{job: job("j", 1, 0).claiming(slice("3g.41gb")), want: `they have "3g.40gb", `},
		{job: job("j", 1, 0).claiming(where("$productname == ''")), want: "no such key: productname; use has() for a field that only some devices have; the attributes of this one are architecture, "},
		{job: job("j", 1, 0).claiming("count: 2, deviceClassName: mig.nvidia.com").with(keys.GPULinks, "required"), want: "needs 2 GPU slices, with each pod's GPUs sharing NVLink"},
		{job: job("j", 1, 0).claiming("count: 9").without(keys.Gang).without(keys.GangSize), want: "pod j-0 cannot get devices: claim j-0"},
		{job: job("j", 1, 0).edit(func(p *corev1.Pod) {
			p.Spec.Containers[0].Resources.Requests["nvidia.com/mig-1g.5gb"] = resource.MustParse("1")
		}), want: "no node has any nvidia.com/mig-1g.5gb; nodes offer nvidia.com/mig-1g.10gb, nvidia.com/mig-2g.20gb, nvidia.com/mig-3g.40gb; it would not"},
		{job: pair, prepare: func(w *world) { w.set(event.GPUNodeSet{Name: "a"}) }, want: "links are unknown on 1 node with free GPUs: the GPUNode of a is missing"},
		{job: pair, prepare: report(func(s *v1alpha1.GPUNodeStatus) { s.GPUs[0].NVLinks[1] = 1 }), want: "the GPUNode of a is malformed: nvlinks is asymmetric"},
		{job: pair, prepare: report(func(s *v1alpha1.GPUNodeStatus) { s.GPUs[3].UUID = "other" }), want: "the GPUNode of a has no GPU with the uuid or busID of gpu-3"},
		{job: job("j", 2, 0).claiming("count: 4"), prepare: func(w *world) {
			tainted := hardware.Machine{Node: "a", Model: hardware.H100, Mode: hardware.Whole}.Slices()[0]
			tainted.Spec.Devices[2].Taints = []resourceapi.DeviceTaint{{Key: "repair", Effect: resourceapi.DeviceTaintEffectNoSchedule}}
			w.publish(tainted)
		}, want: "7 that match are free; it does not tolerate the taint repair of gpu.nvidia.com/a/gpu-2"},
	} {
		w := oneH100(t).machines(hardware.H100, hardware.MIG, "b").machines(hardware.H100, hardware.PluginMIG, "c")
		if c.prepare != nil {
			c.prepare(w)
		}
		w.submit(c.job)
		if got := w.why["j"].Message + w.why["j-0"].Message; !strings.Contains(got, c.want) {
			t.Errorf("it says\n%s\nwant\n%s", got, c.want)
		}
	}
}
