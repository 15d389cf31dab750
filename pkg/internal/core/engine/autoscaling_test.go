package engine

import (
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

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

// buy adds a node as an autoscaler would, with the time of its creation.
func (w *world) buy(name string, labels ...string) {
	w.node(name, 8, labels...)
	node := w.nodes[types.NodeName(name)]
	node.Created = w.now
	w.nodes[node.Name], w.events[len(w.events)-1] = node, node
}

func TestAGangThatNewNodesHaveNotHelpedStopsAskingForAWhile(t *testing.T) {
	const timeout, asking = 15 * time.Minute, "j-0 j-1 j-2"
	w := newWorld(t)
	w.engine.store.Options.NewNodesTimeout = timeout
	w.buy("old", "pool", "gpu")
	w.run(time.Minute)
	w.submit(job("j", 3, 8).on("pool", "gpu").with(keys.TopologyRequired, leaf))
	w.buy("unsuitable", leaf, "a")
	w.run(4 * timeout)
	w.expectNodesAskedFor(asking)

	// Each node that comes gives the others more time.
	w.buy("a", "pool", "gpu", leaf, "a")
	w.run(timeout - time.Minute)
	w.buy("b", "pool", "gpu", leaf, "b")
	w.run(timeout - time.Minute)
	w.expectNodesAskedFor(asking)
	w.run(3 * time.Minute)
	w.expectNodesAskedFor("")
	if why := w.why["j"]; why.Reason != reasons.NewNodesUnused || !strings.Contains(why.Message, "cannot start on the 2 nodes that came") {
		t.Fatalf("it says %s: %s", why.Reason, why.Message)
	}

	w.deleteNode("b")
	w.run(4*timeout - 5*time.Minute)
	w.expectNodesAskedFor("")
	w.run(10 * time.Minute)
	w.expectNodesAskedFor(asking)

	// The second pause is twice as long, and the gang starts during it all the same.
	w.buy("c", "pool", "gpu", leaf, "a")
	w.run(8 * timeout)
	w.expectNodesAskedFor("")
	w.buy("d", "pool", "gpu", leaf, "a")
	w.run(time.Minute)
	w.expectOn("j", "a c d")
}

func TestAQueueMayWaitForNodesBeforeItEvicts(t *testing.T) {
	start := func() *world {
		w := withQueues(t, 1, "a: quota: {gpu: 8}, waitForNodes: 20m, reclaimWithin: 5m")
		w.submit(job("borrower", 1, 8).saves("3m"))
		w.submit(job("j", 1, 8).in("a"))
		w.run(19 * time.Minute)
		w.expectNodesAskedFor("j-0")
		return w
	}
	w := start()
	w.buy("new")
	w.run(time.Hour)
	w.expectOn("j", "new")
	w.expectEvicted("")

	// The wait does not come out of the borrower's notice.
	w = start()
	w.run(3 * time.Minute)
	w.expectEvicted("")
	w.run(3 * time.Minute)
	w.expectOn("j", "n0")
}

func TestAGangThatRequiresLinksAsksForItsFirstNodes(t *testing.T) {
	w := newWorld(t)
	w.node("cpu", 0)
	w.submit(job("j", 2, 8).with(keys.GPULinks, "required"))
	w.expectNodesAskedFor("j-0 j-1")
	w.fleet(1, 1, 2)
	w.expectNodesAskedFor("")
}

func TestNoRoomIsHeldOnADeletedNode(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 2)
	w.submit(job("j", 2, 8).ownedBy("job"))
	w.remove("j-1")
	w.submit(job("first", 1, 8))
	if message := w.why["first"].Message; !strings.Contains(message, "is held") {
		t.Fatalf("while the node exists, it says %q", message)
	}
	w.deleteNode("n1")
	w.submit(job("second", 1, 8))
	w.run(5 * time.Second)
	if message := w.why["second"].Message; message == "" || strings.Contains(message, "is held") {
		t.Errorf("it says %q", message)
	}
}

func TestANodeIsUnusedFromWhenItsWorkEnded(t *testing.T) {
	w := newWorld(t)
	w.engine.store.Options.NewNodesTimeout = 15 * time.Minute
	w.node("cpu", 0)
	w.submit(job("j", 2, 8))
	w.run(time.Minute)
	w.buy("a")
	w.submit(job("other", 1, 8))
	w.run(3 * time.Hour)
	w.remove("other-0")
	w.run(13 * time.Minute)
	w.expectNodesAskedFor("j-0 j-1")
	w.run(4 * time.Minute)
	w.expectNodesAskedFor("")
}

func TestAStalledReservationLetsNewNodesGo(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.engine.store.Options.NewNodesTimeout = 15 * time.Minute
	w.submit(job("long", 1, 8))
	w.submit(job("j", 2, 8))
	w.run(time.Minute)
	w.buy("a")
	w.run(4 * time.Hour)
	w.expectNodesAskedFor("j-0 j-1")
	w.run(30 * time.Minute)
	w.expectNodesAskedFor("")
	w.remove("long-0")
	w.run(0)
	w.expectOn("j", "a n0")
}
