package engine

import (
	"strings"
	"testing"
	"time"
)

// nearlyFull has room for two drivers and for none of their workers, until its work ends.
func nearlyFull(t *testing.T) *world {
	w := newWorld(t).fleet(1, 1, 1)
	w.submit(job("old", 1, 6))
	return w
}

func TestADriverStartsWithoutItsHoldSoThatAutoscalersSeeItsWorkers(t *testing.T) {
	w := nearlyFull(t)
	a, aWorkers := w.drives("a", 2, 3, true)
	b, _ := w.drives("b", 2, 3, true)
	w.submit(a, b)
	w.run(holdRoomFor - time.Second)
	w.expectRunning("a=0 b=0")
	w.run(time.Second)
	w.expectRunning("a=1 b=0")
	w.submit(aWorkers)
	w.run(3 * holdRoomFor)
	if why := w.why["a"]; why.Reason != "Unschedulable" || len(why.Pods) != 2 {
		t.Fatalf("the workers are told %+v", why)
	}
	w.expectRunning("a=1 b=0")

	// The workers are older than b, which would fit the new node whole.
	w.node("bought", 8)
	w.run(time.Minute)
	w.expectRunning("a=3 b=1")
	w.expectEvicted("")
}

func TestADriverThatCreatesNoWorkersKeepsTheNextWaitingOnlyForATime(t *testing.T) {
	w := nearlyFull(t)
	a, _ := w.drives("a", 2, 3, true)
	b, _ := w.drives("b", 2, 3, true)
	w.submit(a, b)
	w.run(2*holdRoomFor - time.Second)
	w.expectRunning("a=1 b=0")
	w.run(time.Second)
	w.expectRunning("a=1 b=1")
}

func TestAGangThatNeedsItsLatePodsNeverStartsWithoutTheirRoom(t *testing.T) {
	w := nearlyFull(t)
	a, _ := w.drives("a", 2, 3, false)
	w.submit(a)
	w.run(3 * holdRoomFor)
	w.expectRunning("a=0")
	if why := w.why["a"].Message; !strings.Contains(why, "add their nodes yourself") {
		t.Fatalf("it says %q", why)
	}
}

func TestADriverAtItsQueuesLimitKeepsItsHold(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 2)
	w.setQueue("q", "limit: {gpu: 8}")
	a, _ := w.drives("a", 2, 3, true)
	w.submit(job("old", 1, 6).in("q"), a.in("q"))
	w.run(3 * holdRoomFor)
	w.expectRunning("old=1 a=0")
}
