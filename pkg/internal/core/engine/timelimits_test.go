package engine

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
)

func TestTimeLimitOutlastsEvictionsAndLeaders(t *testing.T) {
	for name, limited := range map[string]jobSpec{"gang": job("j", 1, 8).asJob(), "lone pod": sweep("j", 1, 8)} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, 1)
			w.submit(limited.limited("1h"))
			w.run(20 * time.Minute)
			w.publishAndCrash()
			w.submit(job("urgent", 1, 8).priority(9))
			w.run(5 * time.Hour)
			w.publishAndCrash()
			w.remove("urgent-0")
			w.run(39 * time.Minute)
			w.publishAndCrash()
			w.expectRunning("j=1")
			w.run(time.Minute)
			w.expectGang("j", "Held TimeLimitReached [Preempted TimeLimitReached]")

			// Neither a new pod nor a new leader lets it back in.
			w.remove("j-0")
			w.run(time.Hour)
			w.publishAndCrash()
			w.submit(limited.limited("1h"))
			w.publishAndCrash()
			w.run(time.Hour)
			w.expectRunning("j=0")

			w.resume("j")
			w.crash()
			w.run(59 * time.Minute)
			w.expectRunning("j=1")
			w.run(time.Minute)
			w.publishAndCrash()
			w.run(time.Hour)
			w.expectRunning("j=0")
		})
	}
}

func TestTimeLimit(t *testing.T) {
	t.Run("stops one pod of a sweep, and the rest go on", func(t *testing.T) {
		w := withQueues(t, 1)
		w.submit(sweep("s", 3, 8).limited("1h"))
		w.run(time.Hour)
		w.expectSays("s-0", "Held", "time limit")
		w.remove("s-1")
		w.run(0)
		w.expectRunning("s=1")
	})
	t.Run("keeps nobody out for a pod that finishes under its notice", func(t *testing.T) {
		w := withQueues(t, 1)
		trials := sweep("s", 1, 8).limited("1h").saves("5m").without("batch.kubernetes.io/job-completion-index")
		w.submit(trials)
		w.run(56 * time.Minute)
		w.succeed("s-0")
		w.submit(trials.from(1))
		w.expectRunning("s=1")
	})
	t.Run("is not extended by a resume, a disruption budget or an edit", func(t *testing.T) {
		w := withQueues(t, 1)
		w.allowDisruptions(0)
		w.submit(job("j", 1, 8).asJob().limited("1h"))
		w.run(30 * time.Minute)
		w.resume("j")
		w.pods["j-0"].Annotations[string(keys.TimeLimit)] = "9h"
		w.publishAndCrash()
		w.run(30 * time.Minute)
		w.expectRunning("j=0")
	})
	for name, j := range map[string]jobSpec{"with notice": job("j", 1, 8).saves("5m"), "without": job("j", 1, 8)} {
		t.Run("is not put off by a drain that a disruption budget blocks, "+name, func(t *testing.T) {
			w := withQueues(t, 1)
			w.allowDisruptions(0)
			w.submit(j.asJob().limited("1h"))
			w.service("n0", 0, 0)
			w.run(time.Hour + time.Second)
			w.expectGang("j", "Held TimeLimitReached [TimeLimitReached]")
		})
	}
	t.Run("starts afresh for a new job of the same name", func(t *testing.T) {
		w := withQueues(t, 1)
		w.submit(job("j", 1, 8).ownedBy("first").limited("1h"))
		w.run(2 * time.Hour)
		w.remove("j-0")
		w.submit(job("j", 1, 8).ownedBy("second").limited("1h"))
		w.expectRunning("j=1")
	})
	t.Run("gives its notice after a pause", func(t *testing.T) {
		w := withQueues(t, 1)
		w.submit(job("j", 1, 8).asJob().limited("1h").saves("5m"))
		w.set(event.Paused(true))
		w.run(2 * time.Hour)
		w.set(event.Paused(false))
		w.run(0)
		w.expectNotice("j-0", 5*time.Minute)
	})
	t.Run("lets a gang backfill", func(t *testing.T) {
		w := withQueues(t, 2)
		w.submit(job("running", 1, 8).limited("3h"), job("large", 2, 8))
		w.run(11 * time.Minute)
		w.submit(job("long", 1, 8).limited("4h"), job("short", 1, 8).limited("1h"))
		w.expectRunning("long=0 short=1")
		w.expectSays("large", "Unschedulable", "the work in its way is due to end by 2030-01-01T03:00:00Z")
	})
	t.Run("of zero is refused", func(t *testing.T) {
		w := withQueues(t, 1)
		w.submit(job("j", 1, 8).limited("0s"))
		w.expectSays("j", "InvalidGang", "it must be at least 1s")
	})
}

func TestTimeLimitsOfAQueue(t *testing.T) {
	w := withQueues(t, 4, "dept:", "lab: parent: dept")
	w.submit(job("earlier", 1, 8).asJob().in("lab"))
	w.setQueue("dept", "defaultTimeLimit: 1h, maxTimeLimit: 3h")
	w.submit(job("silent", 1, 8).asJob().in("lab"), job("stated", 1, 8).asJob().in("lab").limited("2h"), job("greedy", 1, 8).in("lab").limited("4h"))
	w.expectSays("greedy", "InvalidGang", "has a muster.dev/time-limit of 4h0m0s, and queue lab allows at most 3h0m0s")
	w.publishAndCrash()
	w.run(time.Hour)
	w.expectRunning("earlier=1 silent=0 stated=1")
	w.run(9 * time.Hour)
	w.expectRunning("earlier=1 stated=0")
}

func TestNoNoticeOutlastsATimeLimit(t *testing.T) {
	w := withQueues(t, 1)
	w.submit(job("j", 1, 8).asJob().limited("1h").saves("50m"))
	w.run(29 * time.Minute)
	w.submit(job("urgent", 1, 8).priority(9))
	w.run(31*time.Minute + time.Second)
	w.expectRunning("j=0 urgent=1")
}

func TestAClockWaitsForPodsThatComeLate(t *testing.T) {
	w := withQueues(t, 1)
	w.ownersLive, w.recreates = true, false
	j := job("j", 1, 8).asJob().limited("1h")
	w.submit(j)
	w.run(55 * time.Minute)
	w.submit(job("urgent", 1, 8).priority(9))
	w.run(20 * time.Hour)
	w.remove("urgent-0")
	w.submit(j)
	w.run(5 * time.Minute)
	w.expectRunning("j=0")
}

func TestAGangKeepsTheDefaultThatItFirstStartedWith(t *testing.T) {
	t.Run("over an eviction", func(t *testing.T) {
		w := withQueues(t, 1, "lab: defaultTimeLimit: 8h")
		w.submit(job("j", 1, 8).asJob().in("lab"))
		w.run(3 * time.Hour)
		w.setQueue("lab", "defaultTimeLimit: 2h")
		w.submit(job("urgent", 1, 8).in("lab").priority(9))
		w.publishAndCrash()
		w.remove("urgent-0")
		w.run(time.Minute)
		w.expectRunning("j=1")
	})
	for name, j := range map[string]jobSpec{"a gang": job("j", 1, 8).asJob(), "a lone pod": sweep("j", 1, 8)} {
		t.Run(name+" stays out although the queue has no default any more", func(t *testing.T) {
			w := withQueues(t, 1, "lab: defaultTimeLimit: 1h")
			w.submit(j.in("lab"))
			w.setQueue("lab", "")
			w.run(61 * time.Minute)
			w.publishAndCrash()
			w.expectRunning("j=0")
			w.resume("j")
			w.run(10 * time.Hour)
			w.expectRunning("j=1")
		})
	}
}

func TestExtendingATimeLimit(t *testing.T) {
	for name, j := range map[string]jobSpec{"gang": job("j", 1, 8).asJob(), "lone pod": sweep("j", 1, 8)} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, 1, "lab: maxTimeLimit: 3h")
			w.submit(j.in("lab").limited("1h").saves("10m"))
			w.run(55 * time.Minute)
			w.extend("j", 5*time.Hour)
			w.run(time.Hour)
			w.setQueue("lab", "maxTimeLimit: 1h")
			w.publishAndCrash()
			w.run(64 * time.Minute)
			w.expectEvicted("")
			w.run(2 * time.Minute)
			w.expectRunning("j=0")
			if limit := w.gangStatus("j").TimeLimit; limit.Limit.Duration != 3*time.Hour || limit.Stopped != 1 {
				t.Fatalf("its limit is %+v", limit)
			}
		})
	}
}

func TestAGangWithAMalformedKeyIsStillItsUsers(t *testing.T) {
	w := withQueues(t, 1)
	w.submit(job("j", 1, 8).by("alice").limited("90"))
	w.run(time.Minute)
	w.expectSays("j", "InvalidGang", "it needs a unit, as in 90s or 90m")
	if user := w.gangStatus("j").User; user != "alice" {
		t.Fatalf("its user is %q", user)
	}
}

func TestWhatHappensToALimitWhileNobodyLeads(t *testing.T) {
	j := job("j", 1, 8).ownedBy("job").limited("1h")
	start := func(t *testing.T) *world {
		w := withQueues(t, 1)
		w.submit(j)
		w.run(50 * time.Minute)
		return w
	}
	t.Run("an extension counts, although the old limit has passed", func(t *testing.T) {
		w := start(t)
		w.specs[gangName("j")] = v1alpha1.GangSpec{Extension: metav1.Duration{Duration: time.Hour}}
		w.now = w.now.Add(15 * time.Minute)
		w.crash()
		w.run(50 * time.Minute)
		w.expectEvicted("")
		w.run(6 * time.Minute)
		w.expectEvicted("j-0")
	})
	t.Run("a suspension stops the count", func(t *testing.T) {
		w := start(t)
		w.outcomes["job"] = v1alpha1.GangSuspended
		delete(w.pods, "j-0")
		w.crash()
		w.run(5 * time.Hour)
		delete(w.outcomes, "job")
		w.submit(j)
		w.run(9 * time.Minute)
		w.expectRunning("j=1")
		w.run(2 * time.Minute)
		w.expectEvicted("j-0")
	})
}

func TestAnExtensionKeepsNoReservedRoom(t *testing.T) {
	w := withQueues(t, 2)
	w.submit(job("running", 1, 8).asJob().limited("3h"), job("large", 2, 8))
	w.run(time.Hour)
	w.submit(job("short", 1, 8).asJob().limited("1h"))
	w.expectRunning("short=1")
	w.extend("short", 100*time.Hour)
	w.run(125 * time.Minute)
	w.expectRunning("large=2 short=0")
}
