package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// withQueues returns a world of whole nodes under one leaf, whose evicted pods come back. Queues are given as "name: spec".
func withQueues(t tester, nodes int, queues ...string) *world {
	w := newWorld(t).fleet(1, 1, nodes)
	w.recreates = true
	for _, queue := range queues {
		name, spec, _ := strings.Cut(queue, ":")
		w.setQueue(name, spec)
	}
	return w
}

func elastic(queue string, pods int) jobSpec { return job(queue, pods, 8).size(1).in(queue) }

func TestPercentagesFollowTheCluster(t *testing.T) {
	w := withQueues(t, 10, "a: quota: {gpu: 40%}", "b: quota: {gpu: 30%}", "c: quota: {gpu: 30%}")
	w.submit(elastic("a", 20))
	w.expectRunning("a=10")
	w.submit(elastic("b", 20), elastic("c", 20))
	w.run(time.Minute)
	w.expectRunning("a=4 b=3 c=3")
	w.expectLastEviction("Reclaimed: gang a makes room for gang team/c of queue c: queue c stays within its quota of 24 GPUs, and queue a uses 48 where its quota is 32")
	for i := range 10 {
		w.node(fmt.Sprint("new", i), 8)
	}
	w.run(time.Minute)
	w.expectRunning("a=8 b=6 c=6")
	if len(w.evicted) != 6 {
		t.Errorf("evicted %v", w.evicted)
	}
	if s := w.statuses["b"]; fmt.Sprint(s.Quota, s.Entitlement, s.Used, s.Borrowed, s.Waiting, s.WaitingGangs) != "map[gpu:48] map[gpu:48] map[gpu:48] map[gpu:0] map[gpu:112] 1" {
		t.Errorf("the status of b is %+v", s)
	}
}

func TestDepartmentGetsItsQuotaBackForATeamWithNone(t *testing.T) {
	w := withQueues(t, 2, "p: quota: {gpu: 8}", "q: quota: {gpu: 8}", "d: parent: q")
	w.submit(job("big", 2, 8).in("p"))
	w.submit(job("small", 1, 8).in("d"))
	w.run(time.Hour)
	w.expectRunning("big=0 small=1")
	w.expectEvicted("big-0 big-1")
}

func TestQuotaByProduct(t *testing.T) {
	w := withQueues(t, 0, "a: quota: {gpu/H100: 8}", "b: limit: {gpu/H100: 8}")
	for _, name := range []string{"H100-0", "H100-1", "T4-0", "T4-1"} {
		w.node(name, 8, currency.ProductLabel, name[:len(name)-2])
	}
	w.submit(elastic("b", 4))
	w.expectOn("b", "H100-0 T4-0 T4-1")
	w.expectWhy("b", "QueueLimit: gang b has its minimum, and to grow it needs 8 GPUs, and there is room only on GPU products of which its queue may have no more")
	w.submit(job("other", 1, 8))
	w.submit(job("a", 1, 8).in("a").on(currency.ProductLabel, "H100"))
	w.expectRunning("a=1")
	if node := w.where("a")[0]; !strings.HasPrefix(node, "H100") || len(w.evicted) != 1 {
		t.Errorf("a is on %s, after evicting %v", node, w.evicted)
	}
}

func TestLimits(t *testing.T) {
	t.Run("a parent's limit binds its children together", func(t *testing.T) {
		w := withQueues(t, 4, "p: limit: {gpu: 16}", "a: parent: p", "b: parent: p")
		w.submit(elastic("a", 4))
		w.expectWhy("a", "QueueLimit: gang a has its minimum, and to grow it needs 8 GPUs; queue p has a limit of 16, and 16 in use or held")
		w.submit(elastic("b", 4))
		w.run(time.Hour)
		w.expectRunning("a=1 b=1")
	})
	t.Run("of CPU", func(t *testing.T) {
		w := withQueues(t, 1, "a: limit: {cpu: 5}")
		w.submit(job("a", 4, 0).cpus(2).size(1).in("a"))
		w.expectRunning("a=2")
	})
	t.Run("quota that is not lent stays ready", func(t *testing.T) {
		w := withQueues(t, 4, "a: quota: {gpu: 24}, lendingLimit: {gpu: 8}", "b:")
		w.submit(elastic("b", 4))
		w.expectWhy("b", "QueueLimit: gang b has its minimum, and to grow it needs 8 GPUs; lendingLimit keeps 16 GPUs ready for other queues")
		w.submit(elastic("a", 2))
		w.expectRunning("a=2 b=2")
		w.expectEvicted("")
	})
	t.Run("a gang larger than the cluster is told that too", func(t *testing.T) {
		w := withQueues(t, 4, "a: quota: {gpu: 24}, lendingLimit: {gpu: 8}", "b:")
		w.submit(job("b", 5, 8).in("b"))
		w.expectWhy("b", "QueueLimit: gang b needs 40 GPUs; the cluster has only 32, and lendingLimit keeps 16 GPUs ready for other queues")
	})
	t.Run("work that cannot be evicted stays within quota", func(t *testing.T) {
		w := withQueues(t, 3, "a: quota: {gpu: 8}")
		w.submit(elastic("a", 2).with(keys.Preemptible, "false"))
		w.expectRunning("a=1")
		w.submit(job("urgent", 3, 8).in("a").priority(9))
		w.run(time.Hour)
		w.expectEvicted("")
	})
	t.Run("another scheduler's pods count, and stay", func(t *testing.T) {
		w := withQueues(t, 2, "a: limit: {gpu: 8}", "b: quota: {gpu: 16}")
		w.set(event.NamespaceSet{Name: "team", Labels: labels.Set{string(keys.Queue): "a"}})
		w.occupy(8, "n0")
		w.submit(job("a", 1, 8), job("b", 2, 8).in("b"))
		w.run(time.Hour)
		w.expectRunning("a=0 b=0")
		w.expectEvicted("")
	})
}

func TestRecentUseOrdersEqualBorrowersAndOutlivesARestart(t *testing.T) {
	w := withQueues(t, 1, "a:", "b:")
	w.submit(job("first", 1, 8).in("a"))
	w.run(time.Hour)
	w.submit(job("a", 1, 8).in("a"), job("b", 1, 8).in("b"))
	w.run(time.Minute)
	w.expectEvicted("")

	w.settings = nil
	w.setQueue("a", "")
	w.setQueue("b", "")
	w.succeed("first-0")
	w.crash()
	w.run(0)
	w.expectRunning("a=0 b=1")
}

func TestFaultyQueuesHarmNobody(t *testing.T) {
	for spec, want := range map[string]string{
		"parent: nobody":            "MissingParent",
		"parent: loop":              "ParentCycle",
		"quota: {disk: 1}":          "InvalidSpec",
		"quota: {gpu: 1e999999999}": "InvalidSpec",
	} {
		t.Run(spec, func(t *testing.T) {
			w := withQueues(t, 4, "fine: quota: {gpu: 8}", "loop: parent: odd", "odd: "+spec)
			w.submit(elastic("fine", 4))
			w.submit(elastic("odd", 4))
			w.run(time.Hour)
			w.expectEvicted("")
			if got := w.statuses["odd"].Conditions[0]; got.Status != "False" || got.Reason != want {
				t.Errorf("odd says %+v", got)
			}
			if fine := w.statuses["fine"]; fine.Quota["gpu"] != "8" || fine.Conditions[0].Status != "True" {
				t.Errorf("fine says %+v", fine)
			}
		})
	}
}

func TestAnInvalidWeightCountsAsOneAndCostsNoQuota(t *testing.T) {
	for _, weight := range []string{"0", "1000000000"} {
		w := withQueues(t, 4, "fine: quota: {gpu: 8}", "odd: quota: {gpu: 8}, weight: "+weight)
		w.submit(elastic("fine", 4))
		w.submit(elastic("odd", 4))
		w.run(time.Hour)
		w.expectRunning("fine=2 odd=2")
		if got := w.statuses["odd"].Conditions[0]; got.Status != "False" || got.Reason != "InvalidWeight" {
			t.Errorf("odd says %+v", got)
		}
	}
}

func TestAMisspeltProductTakesNoQuotaFromSiblings(t *testing.T) {
	w := withQueues(t, 4, "fine: quota: {gpu: 32}", "odd: quota: {gpu/h100: 32}")
	w.expectQuotas("fine=32 odd=0")
	if got := w.statuses["odd"].Conditions[0]; got.Status != "False" || got.Reason != "QuotaTooLarge" {
		t.Errorf("odd says %+v", got)
	}
}

func TestAResourceThatNoNodeHasIsPointedOut(t *testing.T) {
	w := withQueues(t, 1, "typo: limit: {nvidia.com/h100: 2}")
	w.run(time.Second)
	if got := w.statuses["typo"].Conditions[0]; got.Reason != "UnknownProduct" || !strings.Contains(got.Message, "no node has nvidia.com/h100") {
		t.Errorf("it says %+v", got)
	}
}

func TestQuotaAboveALimitTakesNothingFromSiblings(t *testing.T) {
	w := withQueues(t, 2, "a: quota: {gpu: 16}", "b: quota: {gpu: 100%}, limit: {gpu: 0, gpu/typo: 1}")
	w.run(time.Second)
	if a, b := w.statuses["a"].Quota["gpu"], w.statuses["b"].Conditions[0].Reason; a != "16" || b != "UnknownProduct" {
		t.Errorf("a has a quota of %s, and b says %s", a, b)
	}
}

func TestLimitsOfTheTree(t *testing.T) {
	w := withQueues(t, 1, "q1:")
	for i := 2; i <= quota.MaxDepth+1; i++ {
		w.setQueue(fmt.Sprint("q", i), fmt.Sprint("parent: q", i-1))
	}
	for i := range quota.MaxQueues - quota.MaxDepth {
		w.setQueue(fmt.Sprintf("z%04d", i), "")
	}
	w.submit(job("deep", 1, 1).in("q16"), job("deeper", 1, 1).in("q17"), job("last", 1, 1).in("z1983"))
	w.expectRunning("deep=1")
	w.expectWhy("deeper", "InvalidQueue: gang deeper cannot be queued: queue q17 is faulty: it is more than 16 queues deep")
	w.expectWhy("last", "InvalidQueue: gang last cannot be queued: queue z1983 is faulty: there are more than 2000 queues, and this is among the newest")
}

func TestQueueThatIsMissingOrClosed(t *testing.T) {
	w := withQueues(t, 2, "dept: namespaceSelector: {matchLabels: {dept: vision}}", "a: parent: dept")
	w.submit(job("typo", 1, 1).in("nope"), job("a", 2, 8).in("a"))
	w.expectWhy("typo", "InvalidQueue: gang typo cannot be queued: queue nope does not exist")
	w.expectWhy("a", "InvalidQueue: gang a cannot be queued: the namespaceSelector of queue dept does not admit namespace team")
	w.set(event.NamespaceSet{Name: "team", Labels: labels.Set{"dept": "vision"}})
	w.run(0)
	w.expectRunning("a=2")

	w.set(event.QueueGone{Name: "a"})
	w.remove("a-1")
	w.submit(job("a", 1, 8).from(1).size(2).in("a"))
	w.run(time.Hour)
	w.expectRunning("a=2")
}

func TestEditingARunningPodGainsNothing(t *testing.T) {
	w := withQueues(t, 1, "a:", "b: quota: {gpu: 8}")
	w.submit(job("a", 1, 8).in("a"))
	edit := job("a", 1, 8).in("b").with(keys.Preemptible, "false").with(keys.CheckpointTimeout, "9h")
	for _, change := range edit.edits {
		change(w.pods["a-0"])
	}
	w.crash()
	w.recreates = false
	w.submit(job("b", 1, 8).in("b"))
	w.expectEvicted("a-0")
}

func TestGangThatCouldNeverFitAddsNoDemand(t *testing.T) {
	w := withQueues(t, 2, "a: reserveAfter: 0s", "b:", "c:")
	w.submit(job("huge", 3, 8).in("a"), elastic("b", 2))
	w.expectWhy("huge", "Unschedulable: gang huge needs 24 GPUs (3 × 8); 16 are free; it would not fit even if all of Muster's other work ended")
	w.submit(elastic("c", 2))
	w.expectRunning("b=1 c=1")
}

func TestRepairEvictsABorrowerInItsDomain(t *testing.T) {
	w := newWorld(t).fleet(1, 2, 3)
	w.setQueue("a", "quota: {gpu: 16}")
	train := job("train", 2, 8).in("a").with(keys.TopologyRequired, leaf)
	w.submit(train)
	w.submit(job("near", 1, 8).on(corev1.LabelHostname, "n2"))
	w.events = append(w.events, event.NodeGone{Name: "n1"})
	w.remove("train-1")
	w.create(train.pod(1))
	w.run(0)
	w.expectOn("train", "n0 n2")
	w.expectEvicted("near-0")
}

func TestRoomIsKeptWhileALiveOwnerRecreatesEveryPod(t *testing.T) {
	for live, want := range map[bool]string{true: "j=2 rival=0", false: "j=0 rival=2"} {
		w, j := withQueues(t, 2), job("j", 2, 8).ownedBy("one")
		w.ownersLive = live
		w.submit(j, job("rival", 2, 8))
		w.remove("j-0", "j-1")
		w.run(keepRoomFor - time.Second)
		w.submit(j)
		w.expectRunning(want)
	}
}

// The scheduler may hear that a pod has gone before it hears that it succeeded, so this is also how a gang ends.
func TestKeptRoomDoesNotCostAQueueWithinItsQuotaOtherWork(t *testing.T) {
	w := withQueues(t, 3, "owner: quota: {gpu: 24}", "borrower:")
	w.ownersLive = true
	w.submit(job("own", 2, 8).in("owner").ownedBy("one"), job("late", 1, 8).in("owner"), job("lent", 2, 8).in("borrower"))
	w.succeed("own-0")
	w.run(0)
	w.events = append(w.events, event.PodGone{UID: w.pods["own-1"].UID})
	w.run(time.Second)
	w.expectEvicted("")
	w.succeed("own-1")
	w.run(0)
	w.expectRunning("late=1 lent=2")
}
