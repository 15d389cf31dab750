package engine

import (
	"testing"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

func TestHold(t *testing.T) {
	t.Run("lets a running gang stay and be repaired, and not grow", func(t *testing.T) {
		w := withQueues(t, 3)
		j := job("j", 2, 8).asJob()
		w.submit(j)
		w.hold("j")
		w.remove("j-1")
		w.run(0)
		w.create(j.pod(1))
		w.create(j.pod(2))
		w.run(time.Hour)
		w.expectRunning("j=2")
		w.resume("j")
		w.expectRunning("j=3")
	})
	t.Run("covers the later pods of a sweep", func(t *testing.T) {
		w := withQueues(t, 2)
		w.submit(sweep("s", 1, 8))
		w.hold("s")
		w.submit(sweep("s", 1, 8).from(1))
		w.expectRunning("s=1")
	})
	t.Run("calls a preemption off", func(t *testing.T) {
		w := withQueues(t, 1)
		w.submit(job("victim", 1, 8).saves("5m"))
		w.submit(job("urgent", 1, 8).priority(9))
		w.hold("urgent")
		w.run(time.Hour)
		w.expectEvicted("")
	})
	t.Run("does not pass to the next job of that name", func(t *testing.T) {
		w := withQueues(t, 1)
		w.submit(job("full", 1, 8), job("j", 1, 8).ownedBy("first"))
		w.hold("j")
		w.remove("full-0", "j-0")
		w.submit(job("j", 2, 8).ownedBy("second"))
		w.publishAndCrash()
		w.run(0)
		w.expectSays("j", "Unschedulable", "")
	})
	t.Run("of a queue covers those below it", func(t *testing.T) {
		w := withQueues(t, 2, "dept:", "lab: parent: dept")
		w.submit(job("running", 1, 8).in("lab"))
		w.setQueue("dept", "hold: true")
		w.submit(job("new", 1, 8).in("lab"))
		w.expectSays("new", "Held", "queue dept is on hold")
		w.setQueue("dept", "")
		w.run(0)
		w.expectRunning("running=1 new=1")
	})
}

func TestMaxPriority(t *testing.T) {
	w := withQueues(t, 1, "dept: maxPriority: 10", "lab: parent: dept, maxPriority: 50")
	w.submit(job("teammate", 1, 8).in("lab").priority(10))
	w.submit(job("pushy", 1, 8).in("lab").priority(1000))
	w.prioritize("pushy", 2000)
	w.expectEvicted("")
	if got := w.gangStatus("pushy").Priority; got != 10 {
		t.Fatalf("its priority is %d", got)
	}
	w.prioritize("teammate", 9)
	w.run(time.Hour)
	w.expectEvicted("")
}

func TestARaisedPriorityHoldsOnceTheGangRuns(t *testing.T) {
	w := withQueues(t, 1, "lab: maxPriority: 100")
	w.submit(job("usual", 1, 8).in("lab").priority(5), job("raised", 1, 8).in("lab"))
	w.prioritize("raised", 9)
	w.publishAndCrash()
	w.run(time.Hour)
	w.expectRunning("raised=1")
	w.expectEvicted("usual-0")
}

func TestARaisedPriorityEvictsNobodyInAQueueWithNoMaximum(t *testing.T) {
	w := withQueues(t, 1)
	w.submit(job("serving", 1, 8).priority(5))
	w.submit(job("older", 1, 8).priority(5), job("raised", 1, 8))
	w.prioritize("raised", 9)
	w.run(time.Hour)
	w.expectEvicted("")
	w.remove("serving-0")
	w.run(time.Hour)
	w.expectRunning("raised=1 older=0")
}

func TestARaisedGangKeepsNoOtherOfItsPriorityFromPreempting(t *testing.T) {
	w := withQueues(t, 1)
	w.submit(job("usual", 1, 8).priority(5), job("raised", 1, 8))
	w.prioritize("raised", 9)
	w.submit(job("urgent", 1, 8).priority(9))
	w.expectRunning("urgent=1")
}

func (j jobSpec) limited(to string) jobSpec { return j.with(keys.TimeLimit, to) }

func TestARaisedPriorityTakesOverNoEviction(t *testing.T) {
	w := withQueues(t, 1)
	w.submit(job("victim", 1, 8).asJob().priority(50).saves("10m"))
	w.submit(job("urgent", 1, 8).priority(100), job("pushy", 1, 8))
	w.prioritize("pushy", 1000)
	w.run(15 * time.Minute)
	w.expectRunning("urgent=1 pushy=0")
}
