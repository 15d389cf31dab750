package engine

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
)

// A booker and a queue within its quota each have a claim on a gang that lies partly in a booking. They must not evict each other in turns.
func TestAGangThatABookingCoversInPart(t *testing.T) {
	for name, c := range map[string]struct {
		nodes         int
		booked, quota string
		other, paper  jobSpec
		want          string
	}{
		"more pods than were booked": {3, "pods: 2, gpus: 8", "0", job("train", 2, 8).asJob(), job("paper", 3, 8), "train=2 paper=0"},
		"larger pods":                {2, "pods: 1, gpus: 4", "0", sweep("train", 2, 8), job("paper", 1, 8), "train=2 paper=0"},
		"the rest within its quota":  {3, "pods: 2, gpus: 8", "8", job("train", 2, 8).asJob(), job("paper", 3, 8), "train=0 paper=3"},
	} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, c.nodes, "lab: quota: {gpu: "+c.quota+"}", "other: quota: {gpu: 16}")
			w.book("b", 0, "queue: lab, duration: 48h, "+c.booked)
			w.run(time.Hour)
			w.submit(c.other.in("other"))
			w.submit(c.paper.asJob().in("lab"))
			w.run(12 * time.Hour)
			w.expectRunning(c.want)
			if len(w.evicted) > 2 {
				t.Fatalf("evicted: %v", w.evicted)
			}
		})
	}
}

func TestABookerGoesFirstOnlyIntoItsBooking(t *testing.T) {
	w := withQueues(t, 2, "lab:", "other: quota: {gpu: 16}")
	w.submit(at("n0", job("small", 1, 4).in("other")), at("n1", job("ends", 1, 8).in("other")))
	w.book("b", 0, forLab(1, 1))
	w.submit(job("owed", 1, 8).in("other").polite(), job("big", 1, 8).in("lab").on(corev1.LabelHostname, "n1"))
	w.remove("ends-0")
	w.run(time.Minute)
	w.expectRunning("owed=1 big=0")
}

func TestWorkThatNeedsNoNoticeStaysUntilTheBookerWantsTheRoom(t *testing.T) {
	w := withQueues(t, 1, "lab:", "other: quota: {gpu: 8}")
	w.submit(job("train", 1, 8).asJob().in("other"))
	w.book("b", time.Hour, forLab(1, 8))
	w.run(time.Hour + time.Minute)
	w.expectEvicted("")
	w.submit(job("paper", 1, 8).in("lab"))
	w.expectRunning("paper=1 train=0")
}

func TestBookingsThatOverlapShareTheQueuesLimit(t *testing.T) {
	w := withQueues(t, 2, "lab: limit: {gpu: 8}")
	w.book("first", time.Hour, forLab(1, 8))
	w.book("second", 2*time.Hour, forLab(1, 8))
	w.book("later", 3*time.Hour, forLab(1, 8))
	w.expectBooking("second", "Refused OverLimit")
	if len(w.bookings["later"].Status.Nodes) != 1 {
		t.Fatalf("the booking that follows the first has %+v", w.bookings["later"].Status)
	}
}

func TestTheLongestGracePeriodOfAGangCountsBeforeABooking(t *testing.T) {
	w := withQueues(t, 2, "lab:", "other:")
	w.book("b", time.Hour, forLab(1, 8))
	w.run(45 * time.Minute)
	j := job("j", 2, 8).asJob().in("other").saves("1m")
	slow := j.pod(1)
	slow.Spec.TerminationGracePeriodSeconds = new(int64(1200))
	w.create(j.pod(0))
	w.create(slow)
	w.run(14 * time.Minute)
	w.expectRunning("j=0")
	w.expectEvicted("")
}

func TestALostMemberIsReplaced(t *testing.T) {
	for name, prepare := range map[string]func(*world){
		"before a booking that the gang will have left": func(w *world) { w.book("b", 11*time.Hour, forLab(2, 8)) },
		"although the budget is spent": func(w *world) {
			w.setQueue("other", "quota: {gpu: 16}, budget: {gpuHours: 50, period: Month}")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, 2, "lab:", "other: quota: {gpu: 16}")
			w.ownersLive = true
			j := pinned(job("j", 2, 8).asJob().in("other")).limited("10h")
			w.submit(j)
			prepare(w)
			w.run(5 * time.Hour)
			w.remove("j-1")
			w.run(0)
			w.create(j.pod(1))
			w.run(time.Hour)
			w.expectRunning("j=2")
			w.expectEvicted("")
		})
	}
}

func TestANoticeThatIsWithdrawnOnLentRoomEvictsNobody(t *testing.T) {
	for name, play := range map[string]func(*world){
		"the booker's gang is held": func(w *world) {
			w.submit(job("paper", 1, 8).in("lab"))
			w.hold("paper")
		},
		"the time limit is extended": func(w *world) {
			w.run(55 * time.Minute)
			w.extend("train", 5*time.Hour)
		},
		"it is extended while nobody leads": func(w *world) {
			w.run(55 * time.Minute)
			w.specs[gangName("train")] = v1alpha1.GangSpec{Extension: metav1.Duration{Duration: 5 * time.Hour}}
			w.crash()
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, 1, "lab:", "other:")
			w.book("b", 0, "queue: lab, duration: 48h, pods: 1, gpus: 8")
			w.run(time.Hour)
			w.submit(job("train", 1, 8).asJob().in("other").limited("1h").saves("10m"))
			play(w)
			w.run(30 * time.Minute)
			w.expectEvicted("")
		})
	}
}

func TestAnExtensionKeepsNoBookedRoom(t *testing.T) {
	for name, j := range map[string]jobSpec{"with notice": job("j", 1, 8).saves("10m"), "without": job("j", 1, 8)} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, 1, "lab:", "other: quota: {gpu: 8}")
			w.book("b", 2*time.Hour, forLab(1, 8))
			w.submit(pinned(j.asJob().in("other")).limited("1h"))
			w.extend("j", 100*time.Hour)
			w.run(105 * time.Minute)
			w.expectRunning("j=1")
			w.run(16 * time.Minute)
			w.submit(job("paper", 1, 8).in("lab"))
			w.expectRunning("paper=1 j=0")
		})
	}
	t.Run("but comes first for the rest of a node", func(t *testing.T) {
		w := withQueues(t, 1, "lab:", "other: quota: {gpu: 8}")
		w.submit(job("older", 1, 4).asJob().in("other"))
		w.run(time.Minute)
		w.submit(pinned(job("j", 1, 4).asJob().in("other")).limited("1h"))
		w.extend("j", 100*time.Hour)
		w.book("b", 2*time.Hour, forLab(1, 4))
		w.run(121 * time.Minute)
		w.submit(job("paper", 1, 4).in("lab"))
		w.expectRunning("paper=1 j=1 older=0")
	})
}

func TestABookingLeavesANodeThatProtectedWorkHasTaken(t *testing.T) {
	w := withQueues(t, 2, "lab:", "other: quota: {gpu: 8}")
	w.book("b", 2*time.Hour, forLab(1, 8))
	w.expectBooking("b", "Accepted n0=8")
	w.set(event.QueueGone{Name: "lab"})
	w.submit(at("n0", pinned(job("j", 1, 8).in("other"))))
	w.expectRunning("j=1")
	w.setQueue("lab", "")
	w.run(0)
	w.expectBooking("b", "Accepted n1=8")
}

func TestALostMemberIsReplacedBesideBookedGPUs(t *testing.T) {
	w := withQueues(t, 2, "lab:", "other: quota: {gpu: 16}")
	w.ownersLive = true
	j := pinned(job("j", 3, 4).asJob().in("other"))
	w.submit(j)
	w.book("b", 1000*time.Hour, forLab(1, 4))
	w.expectBooking("b", "Accepted n1=4")
	w.run(time.Hour)
	w.remove("j-2")
	w.run(0)
	w.create(j.pod(2))
	w.run(time.Hour)
	w.expectRunning("j=3")
	w.expectEvicted("")
	w.expectBooking("b", "Accepted n1=4")
}

// The jobs in the booking say when they end, which makes their node look the first to fall free.
func TestNoReservationWaitsForAnotherQueuesBookedRoom(t *testing.T) {
	w := withQueues(t, 2, "lab:", "other:")
	w.book("b", 0, "queue: lab, duration: 48h, pods: 1, gpus: 8")
	booked := func(i int) jobSpec { return job(fmt.Sprint("booked", i), 1, 8).in("lab").limited("40m") }
	small := func(i int) jobSpec { return job(fmt.Sprint("small", i), 1, 4).in("other") }
	w.submit(booked(0), small(0), small(1))
	w.run(time.Minute)
	w.submit(job("big", 1, 8).in("other").polite())
	for i := range 2 {
		w.run(15 * time.Minute)
		w.submit(booked(i + 1))
		w.remove(fmt.Sprint("booked", i, "-0"))
		w.run(15 * time.Minute)
		w.submit(small(i + 2))
		w.remove(fmt.Sprint("small", i, "-0"))
	}
	w.run(time.Minute)
	w.expectRunning("big=1 booked2=1")
}

func TestABookerThatComesInTheLastSecondsHasItsRoomCleared(t *testing.T) {
	w := withQueues(t, 1, "lab:", "other: quota: {gpu: 8}")
	train := job("train", 1, 8).asJob().in("other").pod(0)
	train.Spec.TerminationGracePeriodSeconds = new(int64(30))
	w.create(train)
	w.book("b", time.Hour, forLab(1, 8))
	w.run(time.Hour - 20*time.Second)
	w.expectEvicted("")
	w.submit(job("paper", 1, 8).in("lab"))
	w.run(5 * time.Second)
	w.expectEvicted("train-0")
}

func TestARefusedChangeHidesNoLossOfNodes(t *testing.T) {
	w := withQueues(t, 2, "lab:")
	w.book("b", time.Hour, forLab(2, 8))
	w.changeBooking("b", "pods: 20")
	n1 := w.nodes["n1"]
	delete(w.nodes, "n1")
	w.events = append(w.events, event.NodeGone{Name: "n1"})
	w.run(0)
	w.expectBooking("b", "Accepted LacksNodes n0=8 n1=8")
	w.crash()
	w.run(time.Minute)
	w.expectBooking("b", "Accepted LacksNodes n0=8 n1=8")
	w.events = append(w.events, n1)
	w.run(0)
	w.expectBooking("b", "Accepted TooLarge n0=8 n1=8")
}
