package engine

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// history does random things to a world. The world itself fails a bind that overfills a node.
type history struct {
	*world
	gangs map[string]submitted
}

type submitted struct {
	alike
	spec    jobSpec
	minimum int
}

func (h *history) submitGang(t *rapid.T) {
	name, gang := fmt.Sprint("g", len(h.gangs)), drawAlike(t)
	gang.pods = gang.pods%6 + 1
	minimum := rapid.SampledFrom([]int{gang.pods, gang.pods, (gang.pods + 1) / 2}).Draw(t, "minimum")
	spec := gang.job(name).size(minimum).ownedBy(name).priority(rapid.Int32Range(0, 1).Draw(t, "priority"))
	if rapid.Bool().Draw(t, "mixed") {
		spec = spec.edit(func(p *corev1.Pod) {
			if p.Name == name+"-0" {
				p.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse("40")
			}
		})
	}
	if rapid.IntRange(0, 4).Draw(t, "spread") == 4 {
		spec = spec.spread()
	}
	h.gangs[name] = submitted{gang, spec, minimum}
	h.createPods(spec)
}

func (h *history) drawPod(t *rapid.T, eligible func(*corev1.Pod) bool) string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(h.pods)), func(name string) bool { return !eligible(h.pods[name]) })
	if len(names) == 0 {
		t.Skip("no such pod")
	}
	return rapid.SampledFrom(names).Draw(t, "pod")
}

// recreate does what a Job controller would.
func (h *history) recreate() {
	for _, name := range slices.Sorted(maps.Keys(h.gangs)) {
		for i := range h.gangs[name].pods {
			if pod := h.gangs[name].spec.pod(i); h.pods[pod.Name] == nil {
				h.create(pod)
			}
		}
	}
}

// present counts the members that are bound, have succeeded or are about to be bound.
func (h *history) present(gang string) (count int) {
	for _, pod := range h.members(gang) {
		if pod.Spec.NodeName != "" || slices.ContainsFunc(h.binds, func(b action.Binding) bool { return b.Pod.UID == pod.UID }) {
			count++
		}
	}
	return count
}

func (h *history) checkPlace(place action.Place) {
	if got, want := h.present(place.Gang.Name)+len(place.Bindings), h.gangs[place.Gang.Name].minimum; got < want {
		h.t.Fatalf("a Place brings %s to %d of its %d pods", place.Gang, got, want)
	}
}

func (h *history) checkTopology(*rapid.T) {
	for name, gang := range h.gangs {
		bySegment := map[int][]string{}
		for i := range gang.pods {
			if pod := h.pods[fmt.Sprint(name, "-", i)]; pod != nil && holdsNode(pod) {
				segment := i / max(gang.segment, 1)
				bySegment[segment] = append(bySegment[segment], pod.Spec.NodeName)
			}
		}
		for _, nodes := range bySegment {
			gang.checkRules(h.world, nodes)
		}
		gang.segment = 0
		gang.checkRules(h.world, h.where(name))
	}
}

// settleBind is the move that makes the oldest bind, or has it fail.
func (h *history) settleBind(fail bool) func(*rapid.T) {
	return func(t *rapid.T) {
		if len(h.binds) == 0 {
			t.Skip("nothing to bind")
		}
		h.refuseBind = func(action.Binding) bool { return fail }
		h.bind()
		h.refuseBind = nil
	}
}

func TestInvariantsHoldThroughAnyHistory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, _ := drawCluster(t, 6)
		h := &history{w, map[string]submitted{}}
		w.onPlace = h.checkPlace
		t.Repeat(map[string]func(*rapid.T){
			"":          h.checkTopology,
			"submit":    h.submitGang,
			"step":      func(*rapid.T) { w.step() },
			"bind":      h.settleBind(false),
			"fail bind": h.settleBind(true),
			"succeed":   func(t *rapid.T) { w.succeed(h.drawPod(t, holdsNode)) },
			"lose": func(t *rapid.T) {
				w.remove(h.drawPod(t, func(p *corev1.Pod) bool { return p.Status.Phase != corev1.PodSucceeded }))
			},
			"recreate": func(*rapid.T) { h.recreate() },
			"add node": func(*rapid.T) { w.node(fmt.Sprint("n", len(w.nodes)), 8, spine, "0", leaf, "0") },
			"crash":    func(*rapid.T) { w.crash() },
			"wait":     func(t *rapid.T) { w.run(time.Duration(rapid.IntRange(0, 150).Draw(t, "seconds")) * time.Second) },
		})

		w.run(2 * repairTimeout)
		h.checkTopology(t)
		for name, gang := range h.gangs {
			if running := len(w.where(name)); running > 0 && h.present(name) < gang.minimum {
				t.Fatalf("%s is left with %d of its %d pods", name, h.present(name), gang.minimum)
			}
			waits := slices.ContainsFunc(w.members(name), func(p *corev1.Pod) bool { return p.Spec.NodeName == "" })
			if waits && w.why[name].Message == "" {
				t.Fatalf("%s waits and does not say why", name)
			}
		}

		// An engine that starts afresh must find nothing to do, or the old one missed a wake-up.
		old := w.engine
		w.onPlace = func(place action.Place) { t.Fatalf("%s was left waiting, though it fits", place.Gang) }
		w.crash()
		w.run(0)

		w.engine, w.onPlace = old, nil
		w.remove(slices.Collect(maps.Keys(w.pods))...)
		w.run(replacementWait + publishedWithin)
		checkEmpty(t, old)
	})
}

func checkEmpty(t tester, e *Engine) {
	for _, kind := range []string{"state.Pod", "state.Gang", "holds.Hold", "disruption.Eviction", "devices.claim", "queueing.group"} {
		if left := pathsTo(e, kind); len(left) > 0 {
			t.Fatalf("the engine remembers a %s in %v, though the pods are gone", kind, left)
		}
	}
	if left := privateLen(e.members, "succeeded"); left > 0 || e.ledger.GPUs() != 0 {
		t.Fatalf("the engine remembers %d successes, and holds %d thousandths of a GPU", left, e.ledger.GPUs())
	}
	for _, host := range e.store.Cluster.Tree(nil, fabric.Constraints{}).Root().Hosts {
		if !maps.Equal(host.Node.Free, host.Node.Allocatable) {
			t.Fatalf("%s has %v free of %v", host.Node.Name, host.Node.Free, host.Node.Allocatable)
		}
		if host.FreeGPUs != host.GPUs {
			t.Fatalf("%s has %d thousandths of a GPU free, of %d", host.Node.Name, host.FreeGPUs, host.GPUs)
		}
	}
}
