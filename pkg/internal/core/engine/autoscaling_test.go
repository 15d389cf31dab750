package engine

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
)

// expectNodesAskedFor waits for the messages to catch up, and takes the pods that a node autoscaler would buy for.
func (w *world) expectNodesAskedFor(want string) {
	w.t.Helper()
	w.run(2 * time.Second)
	var got []string
	for _, refusal := range w.why {
		for _, p := range refusal.Pods {
			if pod := w.pods[p.Name]; pod != nil && !holdsNode(pod) && refusal.ReasonOf(p) == reasons.Unschedulable {
				got = append(got, p.Name)
			}
		}
	}
	slices.Sort(got)
	if strings.Join(got, " ") != want {
		w.t.Fatalf("nodes are asked for %v, want %s", got, want)
	}
}

func TestNodesAreAskedForOnlyWithinBounds(t *testing.T) {
	t.Run("gangs share a parent's limit, in turn", func(t *testing.T) {
		w := withQueues(t, 0, "p: limit: {gpu: 24}", "a: parent: p", "b: parent: p", "c:")
		w.submit(job("a", 2, 8).in("a"), job("b", 2, 8).in("b"), job("c", 4, 8).in("c"), job("d", 1, 8).in("b"))
		w.expectWhy("b", "QueueLimit: gang b needs 16 GPUs (2 × 8); the cluster has no nodes")
		w.expectNodesAskedFor("a-0 a-1 c-0 c-1 c-2 c-3 d-0")
		w.remove("a-0", "a-1", "c-0", "c-1", "c-2", "c-3")
		w.expectNodesAskedFor("b-0 b-1 d-0")
		w.submit(job("e", 2, 8).in("b").priority(1))
		w.expectNodesAskedFor("d-0 e-0 e-1")
		w.setQueue("p", "")
		w.expectNodesAskedFor("b-0 b-1 d-0 e-0 e-1")
	})
	t.Run("a gang that no node helps has only its turns", func(t *testing.T) {
		w := withQueues(t, 0, "default: limit: {gpu: 8}")
		w.submit(job("a", 1, 8).on("pool", "misspelt"), job("b", 1, 8))
		for _, want := range []string{"a-0", "b-0", "a-0"} {
			w.expectNodesAskedFor(want)
			w.run(orderTurn - time.Minute)
			w.expectNodesAskedFor(want)
			w.run(time.Minute)
		}
	})
	t.Run("priority takes no turn from another queue", func(t *testing.T) {
		w := withQueues(t, 0, "p: limit: {gpu: 16}", "a: parent: p", "b: parent: p")
		w.submit(job("a", 1, 8).in("a").priority(9), job("b", 1, 8).in("a").priority(9))
		w.expectNodesAskedFor("a-0 b-0")
		w.submit(job("c", 1, 8).in("b"))
		w.expectNodesAskedFor("a-0 c-0")
	})
	t.Run("surplus stops at the limit", func(t *testing.T) {
		w := withQueues(t, 0, "default: limit: {gpu: 24}")
		w.submit(job("j", 5, 8).size(2))
		w.expectNodesAskedFor("j-0 j-1 j-2")
		w.node("a", 8)
		w.node("b", 8)
		w.expectNodesAskedFor("j-2")
		w.node("c", 8)
		w.expectNodesAskedFor("")
	})
	t.Run("work that starts uses the limit up", func(t *testing.T) {
		w := withQueues(t, 1, "default: limit: {gpu: 32}")
		w.submit(job("a", 2, 8), job("b", 2, 8))
		w.expectNodesAskedFor("a-0 a-1 b-0 b-1")
		w.submit(job("small", 1, 1))
		w.expectNodesAskedFor("a-0 a-1")
		w.remove("small-0")
		w.expectNodesAskedFor("a-0 a-1 b-0 b-1")
	})
	t.Run("work that cannot be evicted shares the quota", func(t *testing.T) {
		w := withQueues(t, 1, "default: quota: {gpu: 8}")
		pinned := func(name string) jobSpec { return job(name, 1, 8).cpus(999).with(keys.Preemptible, "false") }
		w.submit(pinned("a"), pinned("b"))
		w.expectNodesAskedFor("a-0")
	})
}
