package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

func (w *world) cordon(name string, cordoned bool) {
	node := w.nodes[types.NodeName(name)]
	node.Cordoned, w.rules.tainted[node.Name] = cordoned, cordoned
	w.nodes[node.Name], w.events = node, append(w.events, node, event.RulesChanged{})
}

func (w *world) taint(name string) {
	node := w.nodes[types.NodeName(name)]
	node.Taints, w.rules.tainted[node.Name] = []workload.TaintKey{"example.com/repair"}, true
	w.nodes[node.Name], w.events = node, append(w.events, node, event.RulesChanged{})
}

func (w *world) deleteNode(name string) {
	delete(w.nodes, types.NodeName(name))
	w.events = append(w.events, event.NodeGone{Name: types.NodeName(name)})
}

// expectQuotas takes GPUs by queue, as "a=8 b=0".
func (w *world) expectQuotas(quotas string) {
	w.t.Helper()
	w.run(time.Second)
	for entry := range strings.FieldsSeq(quotas) {
		queue, want, _ := strings.Cut(entry, "=")
		if got := w.statuses[quota.Name(queue)].Quota["gpu"]; string(got) != want {
			w.t.Fatalf("queue %s has a quota of %s, want %s", queue, got, want)
		}
	}
}

func pinned(j jobSpec) jobSpec { return j.with(keys.Preemptible, "false") }

func TestQuotaOutlastsLostNodes(t *testing.T) {
	t.Run("scaled down in proportion", func(t *testing.T) {
		w := withQueues(t, 4, "main: quota: {gpu: 28}", "side: quota: {gpu: 4}")
		w.deleteNode("n3")
		w.submit(job("side", 6, 4).size(1).in("side"))
		w.submit(job("main", 2, 8).in("main"))
		w.expectRunning("main=2 side=2")
		w.expectQuotas("main=21 side=3")
	})
	t.Run("with most of the cluster cordoned", func(t *testing.T) {
		w := withQueues(t, 4, "main: quota: {gpu: 24}", "side: quota: {gpu: 8}")
		for _, node := range []string{"n1", "n2", "n3"} {
			w.cordon(node, true)
		}
		w.expectQuotas("main=6 side=2")
		if got := w.statuses["main"].Conditions[0].Message; !strings.HasSuffix(got, "with 24 GPUs out of service") {
			t.Error(got)
		}
	})
	t.Run("a mistaken one still takes back what the others leave", func(t *testing.T) {
		w := withQueues(t, 4, "fine: quota: {gpu: 8}", "odd: quota: {gpu: 1000}")
		w.submit(elastic("fine", 4))
		w.submit(elastic("odd", 4))
		w.expectRunning("fine=1 odd=3")
		w.expectQuotas("fine=8 odd=24")
		if got := w.statuses["odd"].Conditions[0]; got.Status != "False" || got.Reason != "QuotaTooLarge" {
			t.Errorf("odd says %+v", got)
		}
	})
	t.Run("work that is not preemptible gets the stated quota", func(t *testing.T) {
		w := withQueues(t, 3, "a: quota: {gpu: 16}", "b: quota: {gpu: 16}")
		w.submit(pinned(elastic("a", 3)))
		w.expectRunning("a=2")
	})
	t.Run("but no more than its department's", func(t *testing.T) {
		w := withQueues(t, 2, "p: quota: {gpu: 8}", "q: quota: {gpu: 8}", "a: parent: p, quota: {gpu: 8}", "b: parent: p, quota: {gpu: 8}")
		w.submit(pinned(job("a", 1, 8).in("a")), pinned(job("b", 1, 8).in("b")))
		w.expectRunning("a=1 b=0")
		w.expectSays("b", "QueueLimit", "must fit the quota of queue p, which is 8")
	})
}

func TestOnlyGPUsThatCanTakeWorkAreDivided(t *testing.T) {
	for name, impair := range map[string]func(w *world, node string){
		"cordoned":            func(w *world, node string) { w.cordon(node, true) },
		"unreachable":         func(w *world, node string) { w.setReadiness(event.Unreachable, node) },
		"drained":             func(w *world, node string) { w.service(node, 0, time.Hour) },
		"due for maintenance": func(w *world, node string) { w.service(node, time.Hour, time.Hour) },
		"tainted":             func(w *world, node string) { w.taint(node) },
		"failed":              func(w *world, node string) { w.setGPUHealth(types.NodeName(node), 0, v1alpha1.Failed) },
	} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, 4, "a:", "b:")
			w.options.QuarantinePercent = 100
			w.crash()
			impair(w, "n2")
			impair(w, "n3")
			w.submit(elastic("a", 2))
			w.submit(elastic("b", 2))
			w.run(time.Minute)
			w.expectRunning("a=1 b=1")
		})
	}
	t.Run("a taint scales no quota down, and counts only while nothing tolerates it", func(t *testing.T) {
		w := withQueues(t, 2, "a: quota: {gpu: 16}", "b:")
		w.taint("n1")
		w.submit(job("b", 3, 8).size(1).in("b"))
		w.expectQuotas("a=16")
		before := w.statuses["b"].Entitlement["gpu"]
		w.submit(job("tolerant", 1, 1).size(2).edit(func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Key: "example.com/repair"}} }))
		w.run(time.Second)
		if after := w.statuses["b"].Entitlement["gpu"]; before != "8" || after != "16" {
			t.Errorf("b is entitled to %s, and then to %s", before, after)
		}
	})
	t.Run("quotas that are wanted share what a taint leaves", func(t *testing.T) {
		w := withQueues(t, 4, "a: quota: {gpu: 16}", "b: quota: {gpu: 16}", "borrower:")
		w.taint("n2")
		w.taint("n3")
		w.submit(elastic("borrower", 2))
		w.submit(elastic("a", 2))
		w.expectRunning("a=2")
		w.submit(elastic("b", 2))
		w.expectRunning("a=1 b=1")
	})
	t.Run("tainted devices", func(t *testing.T) {
		w := withQueues(t, 0, "a:", "b:").machines(hardware.H100, hardware.Whole, "sound", "faulty")
		for _, slice := range (hardware.Machine{Node: "faulty", Model: hardware.H100, Mode: hardware.Whole}).Slices() {
			for i := range slice.Spec.Devices {
				slice.Spec.Devices[i].Taints = []resourceapi.DeviceTaint{{Key: "example.com/repair", Effect: resourceapi.DeviceTaintEffectNoSchedule}}
			}
			w.publish(slice)
		}
		w.submit(job("a", 2, 0).claiming("count: 4").size(1).in("a"))
		w.submit(job("b", 2, 0).claiming("count: 4").size(1).in("b"))
		w.run(time.Minute)
		w.expectRunning("a=1 b=1")
	})
	t.Run("those with work count until it ends", func(t *testing.T) {
		w := withQueues(t, 2, "a: quota: {gpu: 100%}")
		w.submit(at("n1", job("old", 1, 4).in("a")))
		w.cordon("n1", true)
		w.expectQuotas("a=12")
		w.succeed("old-0")
		w.expectQuotas("a=8")
		w.cordon("n1", false)
		w.expectQuotas("a=16")
	})
}

func TestCPUWorkPrefersNodesWithoutGPUs(t *testing.T) {
	for name, test := range map[string]struct {
		job  jobSpec
		want string
	}{
		"a pod":                   {job("j", 1, 0).cpus(8), "cpu0"},
		"a gang":                  {job("j", 2, 0).cpus(40), "cpu0 cpu1"},
		"as many of it as fit":    {job("j", 3, 0).cpus(40), "cpu0 cpu1 n0"},
		"replicas that spread":    {job("j", 2, 0).cpus(8).spread(), "cpu0 cpu1"},
		"unless it names a level": {job("j", 1, 0).cpus(8).with(keys.TopologyRequired, leaf), "n0"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).fleet(1, 1, 4)
			w.node("cpu0", 0)
			w.node("cpu1", 0)
			w.submit(at("n0", job("train", 1, 4)))
			w.submit(test.job)
			w.expectOn("j", test.want)
		})
	}
}

func TestCPUWorkThatKeepsGuaranteedGPUsIdle(t *testing.T) {
	crunch, model := singles("crunch", 4, 0).cpus(16).in("etl"), job("model", 2, 4).cpus(16).in("train")
	for name, test := range map[string]struct {
		train, etl, want string
	}{
		"is reclaimed":                {"quota: {gpu: 8}", "", "model=2 crunch=2"},
		"stays for a borrower":        {"", "", "model=0 crunch=4"},
		"stays within its own quota":  {"quota: {gpu: 8}", "quota: {cpu: 64}", "model=0 crunch=4"},
		"goes as far as it borrows":   {"quota: {gpu: 8}", "quota: {cpu: 32}", "model=2 crunch=2"},
		"and no further":              {"quota: {gpu: 8}", "quota: {cpu: 48}", "model=0 crunch=4"},
		"minRuntime ends in due time": {"quota: {gpu: 8}", "minRuntime: 9h", "model=2 crunch=2"},
	} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, 1, "train: "+test.train, "etl: "+test.etl)
			w.submit(crunch)
			w.submit(model)
			w.run(quota.DefaultReclaimWithin)
			w.expectRunning(test.want)
		})
	}
	t.Run("is safe from that only in proportion to a quota of GPUs", func(t *testing.T) {
		w := withQueues(t, 4, "train: quota: {gpu: 24}", "etl: quota: {gpu: 8}")
		w.submit(pinned(job("crunch", 4, 0).size(1).cpus(64).in("etl")))
		w.submit(job("model", 3, 8).cpus(8).in("train"))
		w.expectRunning("crunch=1 model=3")
	})
	t.Run("cannot be made safe from that without a quota", func(t *testing.T) {
		w := withQueues(t, 1, "train: quota: {gpu: 8}", "etl:")
		w.submit(pinned(crunch))
		w.expectSays("crunch-0", "Unschedulable", "no quota of queue etl covers it")
		w.node("cpu", 0)
		w.submit(model)
		w.expectRunning("model=2 crunch=4")
	})
	t.Run("is not a member of a gang whose GPU pods are still binding", func(t *testing.T) {
		w := withQueues(t, 4, "train: quota: {gpu: 4}")
		w.createPods(pinned(job("model", 1, 4).size(1).in("train")))
		w.step()
		w.createPods(pinned(job("model", 1, 0).size(1).cpus(64).in("train").from(1)))
		w.step()
		if len(w.binds) != 2 {
			t.Errorf("there are %d binds to make, want one for each member", len(w.binds))
		}
	})
}

func TestWorkInADeletedQueueIsBorrowed(t *testing.T) {
	running := func(t *testing.T, j jobSpec, queues ...string) *world {
		w := withQueues(t, 2, append(queues, "dept:", "old: parent: dept, quota: {gpu: 16}")...)
		w.submit(j.in("old"))
		return w
	}
	for name, ev := range map[string]func(*world){
		"deleted":               func(w *world) { w.set(event.QueueGone{Name: "old"}) },
		"before a new leader":   func(w *world) { w.set(event.QueueGone{Name: "old"}); w.crash() },
		"its parent is deleted": func(w *world) { w.set(event.QueueGone{Name: "dept"}) },
	} {
		t.Run(name, func(t *testing.T) {
			w := running(t, job("old", 2, 8))
			ev(w)
			w.setQueue("owner", "quota: {gpu: 8}")
			w.submit(job("owner", 1, 8).in("owner"))
			w.expectRunning("old=0 owner=1")
		})
	}
	t.Run("and shown in its parent", func(t *testing.T) {
		w := running(t, job("old", 2, 8))
		w.set(event.QueueGone{Name: "old"})
		w.run(time.Second)
		if s := w.statuses["dept"]; s.Used["gpu"] != "16" || s.Borrowed["gpu"] != "16" {
			t.Errorf("the status of dept is %+v", s)
		}
	})
	t.Run("work that is not preemptible stays until quota is overdue", func(t *testing.T) {
		w := running(t, pinned(job("old", 2, 8)))
		w.set(event.QueueGone{Name: "old"})
		w.setQueue("owner", "quota: {gpu: 8}")
		w.submit(job("owner", 1, 8).in("owner"))
		w.run(quota.DefaultReclaimWithin - time.Second)
		w.expectEvicted("")
		w.run(time.Second)
		w.expectRunning("old=0 owner=1")
	})
	t.Run("a faulty queue loses nothing to borrowers", func(t *testing.T) {
		w := running(t, elastic("old", 2), "borrower:")
		w.setQueue("old", "parent: typo, quota: {gpu: 16}")
		w.submit(elastic("borrower", 2))
		w.run(2 * time.Hour)
		w.expectEvicted("")
	})
}

// slowVictims has evicted pods stay until the test removes them.
func (w *world) slowVictims() { w.staysUntilForced = func(*corev1.Pod) bool { return true } }

func TestUrgentWorkTakesOverRoomThatIsBeingCleared(t *testing.T) {
	routine, urgent := job("routine", 2, 4).in("owner").priority(1), job("urgent", 2, 4).in("owner").priority(9)
	t.Run("while the victims stop", func(t *testing.T) {
		w := withQueues(t, 1, "owner: quota: {gpu: 8}", "borrower:")
		w.slowVictims()
		w.submit(job("borrower", 2, 4).in("borrower"))
		w.submit(routine)
		w.submit(urgent)
		w.expectSays("urgent", "WaitingForVictims", "waits for gang team/borrower")
		w.remove("borrower-0", "borrower-1")
		w.run(time.Minute)
		w.expectRunning("urgent=2 routine=0")
		w.expectEvicted("borrower-0 borrower-1")
	})
	t.Run("under the notice that they have", func(t *testing.T) {
		w := withQueues(t, 1, "owner:")
		w.submit(job("low", 2, 4).in("owner").saves("5m"))
		w.submit(routine)
		w.run(3 * time.Minute)
		w.submit(urgent)
		w.run(2*time.Minute + time.Second)
		w.expectRunning("urgent=2 routine=0")
		w.expectEvicted("low-0 low-1")
	})
	t.Run("as it falls free", func(t *testing.T) {
		w := withQueues(t, 1, "owner: quota: {gpu: 8}", "borrower:")
		w.slowVictims()
		w.submit(job("borrower", 2, 4).in("borrower"))
		w.submit(routine)
		w.remove("borrower-0", "borrower-1")
		w.submit(urgent.polite())
		w.expectRunning("urgent=2 routine=0")
	})
	t.Run("but not evictions that it has no right to", func(t *testing.T) {
		w := withQueues(t, 1, "owner: quota: {gpu: 2}", "borrower: quota: {gpu: 6}")
		w.submit(job("borrower", 1, 8).in("borrower").saves("5m"))
		w.submit(job("small", 1, 1).in("owner"))
		w.submit(urgent)
		w.remove("small-0")
		w.run(time.Hour)
		w.expectEvicted("")
	})
	t.Run("and leaves a nomination that fits beside it", func(t *testing.T) {
		w := withQueues(t, 1, "owner: quota: {gpu: 8}", "borrower:")
		w.slowVictims()
		w.submit(job("borrower", 1, 8).in("borrower"))
		w.submit(job("routine", 1, 4).in("owner"))
		w.submit(job("urgent", 1, 4).in("owner").priority(9))
		w.remove("borrower-0")
		w.run(0)
		w.expectRunning("urgent=1 routine=1")
	})
}

func TestASharedClaimCountsInFullTowardEachLimit(t *testing.T) {
	w := newWorld(t).machines(hardware.H100, hardware.Whole, "n")
	w.setQueue("a", "limit: {gpu: 4}")
	w.setQueue("b", "")
	shared := func(queue string) jobSpec { return job(queue, 1, 0).claiming("count: 4").sharing("common").in(queue) }
	w.submit(shared("a"), shared("b"))
	w.submit(job("more", 1, 0).claiming("count: 2").in("a"))
	w.expectRunning("a=1 b=1 more=0")
	w.remove("a-0")
	w.run(0)
	w.expectRunning("more=1")
}

func TestFragmentsAreJoinedForQuota(t *testing.T) {
	// Each node is half full of work that is within its quota.
	fragmented := func(t *testing.T, small func(jobSpec) jobSpec, queues ...string) *world {
		w := withQueues(t, 4, append([]string{"big: quota: {gpu: 16}", "small: quota: {gpu: 16}"}, queues...)...)
		w.ownersLive = true
		for i := range 4 {
			w.submit(small(singles(fmt.Sprint("s", i), 1, 4).in("small").ownedBy(fmt.Sprint("s", i))))
			w.occupy(4, fmt.Sprint("n", i))
			w.run(0)
		}
		w.remove("on-n0", "on-n1", "on-n2", "on-n3")
		w.submit(job("big", 2, 8).in("big"))
		w.run(quota.DefaultReclaimWithin - time.Second)
		w.expectEvicted("")
		return w
	}
	replica := func(j jobSpec) jobSpec { return j.controlledBy("apps/v1", "ReplicaSet") }
	for name, small := range map[string]func(jobSpec) jobSpec{
		"replicas":         replica,
		"preemptible work": func(j jobSpec) jobSpec { return j.with(keys.Preemptible, "true") },
	} {
		t.Run("by moving "+name, func(t *testing.T) {
			w := fragmented(t, small)
			w.run(time.Second)
			w.expectRunning("big=2 s0=1 s1=1 s2=1 s3=1")
			if len(w.evictions) != 2 || w.evictions[0].Reason != "Consolidated" {
				t.Errorf("the evictions are %+v", w.evictions)
			}
		})
	}
	t.Run("with the whole of their notice", func(t *testing.T) {
		w := fragmented(t, func(j jobSpec) jobSpec { return j.saves("20m") })
		w.run(20 * time.Minute)
		w.expectEvicted("")
		w.run(2 * time.Second)
		w.expectRunning("big=2 s0=1 s1=1 s2=1 s3=1")
	})
	t.Run("within the replicas' budget", func(t *testing.T) {
		w := fragmented(t, replica)
		w.allowDisruptions(0)
		w.run(time.Hour)
		w.expectEvicted("")
		w.allowDisruptions(1)
		w.run(5 * time.Minute)
		if len(w.evicted) != 1 {
			t.Fatalf("evicted %v", w.evicted)
		}
		w.allowDisruptions(1) // Its replacement is ready.
		w.run(time.Second)
		w.expectRunning("big=2 s0=1 s1=1 s2=1 s3=1")
	})
	t.Run("and not for ever if that budget stays spent", func(t *testing.T) {
		w := fragmented(t, replica)
		w.allowDisruptions(1)
		w.run(awaitReplacementFor + time.Minute)
		w.expectSays("big", "Unschedulable", "a disruption budget")
	})
	t.Run("by moving more of a borrower than could be evicted", func(t *testing.T) {
		w := fragmented(t, func(j jobSpec) jobSpec { return j }, "small: quota: {gpu: 15}")
		w.run(time.Minute)
		w.expectRunning("big=2 s0=1 s1=1 s2=1 s3=1")
	})
	t.Run("but not by moving what could not start again", func(t *testing.T) {
		w := fragmented(t, replica)
		w.setQueue("child", "parent: small")
		w.run(time.Hour)
		w.expectEvicted("")
	})
	t.Run("or else named", func(t *testing.T) {
		w := fragmented(t, func(j jobSpec) jobSpec { return j })
		w.run(time.Hour)
		w.expectEvicted("")
		w.expectSays("big", "Unschedulable", "in fragments on")
		w.expectSays("big", "Unschedulable", "muster.dev/checkpoint-timeout")
	})
}
