package engine

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
)

// Whatever has broken, once the faults end every gang that fits runs whole, and nothing of the faults is left in the engine.
func TestEveryStateHasAWayOut(t *testing.T) {
	const nodes = 6
	rapid.Check(t, func(t *rapid.T) {
		w := withQueues(t, nodes)
		w.options.TaintHeldNodes = true
		w.crash()
		w.staysUntilForced = func(p *corev1.Pod) bool { return w.nodes[nodeOf(p)].Readiness.State != event.Ready }
		var gangs []jobSpec
		for i, pods := range rapid.SampledFrom([][]int{{2, 2, 1}, {4, 1}, {3, 3}}).Draw(t, "sizes") {
			gangs = append(gangs, job(fmt.Sprint("g", i), pods, 8).asJob().with(keys.ReadyTimeout, "3m").priority(int32(i)))
		}
		w.submit(gangs...)
		// play has the controllers replace pods, and the kubelets that answer stop and start theirs, but for the one named.
		play := func(stuck string) {
			for _, name := range slices.Sorted(maps.Keys(w.pods)) {
				switch pod := w.pods[name]; {
				case pod.Spec.NodeName == "" || w.staysUntilForced(pod):
				case pod.DeletionTimestamp != nil:
					w.remove(name)
				case name != stuck && pod.Status.ContainerStatuses == nil:
					w.report(containerRuns, name)
				}
			}
			for _, g := range gangs {
				for i := range g.pods {
					if pod := g.pod(i); w.pods[pod.Name] == nil {
						w.create(pod)
					}
				}
			}
		}
		for range rapid.IntRange(1, 12).Draw(t, "faults") {
			node := fmt.Sprint("n", rapid.IntRange(0, nodes-1).Draw(t, "node"))
			name := rapid.SampledFrom(slices.Sorted(maps.Keys(w.pods))).Draw(t, "pod")
			switch fault := rapid.SampledFrom([]string{"silence", "return", "reject", "delete", "failover", "nominate", "never start"}).Draw(t, "fault"); {
			case fault == "silence":
				w.setReadiness(event.Unreachable, node)
			case fault == "return":
				w.setReadiness(event.Ready, node)
			case fault == "reject" && holdsNode(w.pods[name]) && w.pods[name].DeletionTimestamp == nil:
				w.reject("UnexpectedAdmissionError", name)
			case fault == "delete":
				w.remove(name)
			case fault == "failover":
				w.crash()
				clear(w.heldTaints)
			case fault == "nominate":
				w.pendElsewhere(types.NodeName(node))
			}
			w.run(time.Duration(rapid.IntRange(0, 200).Draw(t, "seconds")) * time.Second)
			play(name)
		}
		for i := range nodes {
			w.setReadiness(event.Ready, fmt.Sprint("n", i))
		}
		for range 60 {
			play("")
			w.run(time.Minute)
		}
		for _, g := range gangs {
			w.expectRunning(fmt.Sprint(g.name, "=", g.pods))
		}
		w.expectTaints("")
		w.remove(slices.Collect(maps.Keys(w.pods))...)
		w.events = append(w.events, event.PodGone{UID: "rival"})
		w.run(2 * time.Hour)
		checkEmpty(t, w.engine)
		others := w.engine.others
		left := remembered(w.engine, "nodehealth.outage") + remembered(w.engine, "nodehealth.history") +
			privateLen(others, "taints", "holds") + privateLen(others, "nominations") + privateLen(others, "gpuPods")
		if left > 0 {
			t.Fatalf("the engine remembers %d faults: %+v", left, others)
		}
	})
}
