package engine

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

func drawDevices(t *rapid.T, name string, pods int) jobSpec {
	if rapid.IntRange(0, 6).Draw(t, "by resource") == 0 {
		return job(name, pods, rapid.IntRange(1, 2).Draw(t, "gpus"))
	}
	j := job(name, pods, 0).devices(rapid.SampledFrom([]string{
		exactly(""), exactly("count: 2"), exactly("allocationMode: All"), exactly("count: 2") + ", constraints: [{matchAttribute: gpu.nvidia.com/productName}]",
		exactly(memory("20Gi")), exactly(memory("50Gi")), exactly(memory("30Gi"), memory("30Gi")),
		exactly(slice("1g.10gb")), exactly(slice("3g.40gb")), exactly("count: 2, " + slice("2g.20gb")), exactly(slice("4g.40gb"), "deviceClassName: mig.nvidia.com"),
		"requests: [{name: gpu, firstAvailable: [{name: whole, deviceClassName: gpu.nvidia.com}, {name: cut, count: 2, " + slice("1g.10gb") + "}]}]",
	}).Draw(t, "claim"))
	switch rapid.IntRange(0, 5).Draw(t, "sharing") {
	case 0:
		return j.sharing(name)
	case 1:
		return j.sharing("common")
	}
	return j
}

// The world itself fails a bind that oversells a device, a capacity or a counter.
func TestNoDeviceIsBookedTwiceThroughAnyHistory(t *testing.T) {
	const limit = 3000
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		modes := rapid.SampledFrom([]hardware.Mode{hardware.Whole, hardware.Shared, hardware.MIG, hardware.DynamicMIG, hardware.Plugin})
		for i, mode := range rapid.SliceOfN(modes, 1, 3).Draw(t, "nodes") {
			w.machine(hardware.Machine{Node: fmt.Sprint("n", i), Model: hardware.H100, GPUs: 2, Mode: mode}, i%2 == 0)
		}
		w.setQueue("a", "quota: {gpu: 1}, limit: {gpu: 3}")
		w.setQueue("b", "quota: {gpu: 1}")
		w.slowController, w.recreates = rapid.Bool().Draw(t, "slow controller"), rapid.Bool().Draw(t, "recreates")
		h := &history{w, map[string]submitted{}}
		w.onPlace = h.checkPlace
		submit := func(t *rapid.T) {
			name, pods := fmt.Sprint("g", len(h.gangs)), rapid.IntRange(1, 3).Draw(t, "pods")
			minimum := rapid.SampledFrom([]int{pods, pods, 1}).Draw(t, "minimum")
			spec := drawDevices(t, name, pods).size(minimum).ownedBy(name).priority(rapid.Int32Range(0, 1).Draw(t, "priority"))
			spec = spec.in(rapid.SampledFrom([]string{"a", "b"}).Draw(t, "queue"))
			h.gangs[name] = submitted{alike{pods: pods}, spec, minimum}
			h.createPods(spec)
		}
		t.Repeat(map[string]func(*rapid.T){
			"": func(t *rapid.T) {
				var used int64
				for p := range w.engine.store.Pods() {
					if p.Bill.Queue == "a" {
						used += p.Cost[quota.GPU]
					}
				}
				if used > limit {
					t.Fatalf("the queue uses %d", used)
				}
			},
			"submit":    submit,
			"step":      func(*rapid.T) { w.step() },
			"bind":      h.settleBind(false),
			"fail bind": h.settleBind(true),
			"succeed":   func(t *rapid.T) { w.succeed(h.drawPod(t, holdsNode)) },
			"lose": func(t *rapid.T) {
				w.remove(h.drawPod(t, func(p *corev1.Pod) bool { return p.Status.Phase != corev1.PodSucceeded }))
			},
			"sweep": func(*rapid.T) { w.sweep() },
			"crash": func(*rapid.T) { w.crash() },
			"wait":  func(t *rapid.T) { w.run(time.Duration(rapid.IntRange(0, 150).Draw(t, "seconds")) * time.Second) },
		})

		w.slowController = false
		w.sweep()
		w.run(2 * repairTimeout)
		for name, claim := range w.claims {
			if claim.Status.Allocation != nil && !slices.ContainsFunc(slices.Collect(maps.Values(w.pods)), func(p *corev1.Pod) bool {
				return holdsNode(p) && slices.Contains(claimsOf(p), name)
			}) {
				t.Fatalf("claim %s is left allocated", name)
			}
		}
		for name, gang := range h.gangs {
			if len(w.where(name)) > 0 && h.present(name) < gang.minimum {
				t.Fatalf("%s is left with %d of its %d pods", name, h.present(name), gang.minimum)
			}
		}
		w.onEvict = func(e action.Evict) { t.Fatalf("evictions go on: %+v", e) }
		w.run(time.Minute)

		w.onPlace, w.recreates = nil, false
		w.remove(slices.Collect(maps.Keys(w.pods))...)
		for _, claim := range w.claims {
			w.deleteClaim(claim)
		}
		w.run(replacementWait + publishedWithin)
		checkEmpty(t, w.engine)
	})
}

// claimsOf includes the name that the world gives a claim for extended resources.
func claimsOf(pod *corev1.Pod) []string {
	if len(pod.Spec.ResourceClaims) == 0 {
		return []string{pod.Name}
	}
	return []string{*pod.Spec.ResourceClaims[0].ResourceClaimName}
}
