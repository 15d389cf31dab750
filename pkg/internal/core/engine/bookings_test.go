package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// forLab is the rest of a booking of two hours.
func forLab(pods, gpus int) string {
	return fmt.Sprintf("queue: lab, duration: 2h, pods: %d, gpus: %d", pods, gpus)
}

// bookable has two leaves of two nodes. Queue other is guaranteed them all.
func bookable(t *testing.T) *world {
	w := newWorld(t).fleet(1, 2, 2)
	w.recreates = true
	w.setQueue("lab", "")
	w.setQueue("other", "quota: {gpu: 32}")
	return w
}

func TestARefusedBookingSaysWhyAndEvictsNobody(t *testing.T) {
	for name, c := range map[string]struct {
		prepare      func(*world)
		in           time.Duration
		spec         string
		reason, says string
	}{
		"past":            {nil, -time.Hour, forLab(1, 8), "InThePast", "is in the past"},
		"mistyped year":   {nil, 400 * 24 * time.Hour, forLab(1, 8), "InvalidSpec", "is more than a year away"},
		"too many pods":   {nil, time.Hour, forLab(5, 8), "TooLarge", "it asks for room for 5 pods of 8 GPUs, and the cluster has room for 4"},
		"too large a pod": {nil, time.Hour, forLab(1, 9), "TooLarge", "has room for 0"},
		"no such product": {nil, time.Hour, forLab(1, 8) + ", product: B200", "TooLarge", "8 B200 GPUs"},
		"over one leaf":   {nil, time.Hour, forLab(3, 8) + ", topologyRequired: leaf", "TooLarge", "the best leaf has room for 2"},
		"no such level":   {nil, time.Hour, forLab(1, 8) + ", topologyRequired: rack", "InvalidSpec", "the levels are spine, leaf"},
		"no such queue":   {nil, time.Hour, "queue: nobody, duration: 1h, pods: 1, gpus: 8", "MissingQueue", "queue nobody does not exist"},
		"over its limit":  {func(w *world) { w.setQueue("lab", "limit: {gpu: 8}") }, time.Hour, forLab(2, 8), "OverLimit", "has a limit of 8 GPUs"},
		"cordon":          {func(w *world) { w.cordon("n0", true) }, time.Hour, forLab(4, 8), "NodesOutOfService", "has room for 3"},
		"maintenance":     {func(w *world) { w.service("n0", 150*time.Minute, time.Hour) }, time.Hour, forLab(4, 8), "Maintenance", "has room for 3"},
		"overlap":         {func(w *world) { w.book("first", 10*time.Hour, forLab(1, 4)) }, 9 * time.Hour, forLab(4, 8), "OverlapsBooking", "overlap it: first"},
		"pinned work":     {func(w *world) { w.submit(pinned(job("safe", 1, 1).in("other"))) }, time.Hour, forLab(4, 8), "WorkInTheWay", "cannot be evicted"},
		"too soon":        {nil, time.Minute, forLab(4, 8), "WorkInTheWay", "some work needs 5m0s of notice"},
	} {
		t.Run(name, func(t *testing.T) {
			w := bookable(t)
			w.submit(job("filler", 1, 8).asJob().in("other").saves("5m").with(keys.Runtime, "2h").on("kubernetes.io/hostname", "n3"))
			if c.prepare != nil {
				c.prepare(w)
			}
			w.book("b", c.in, c.spec)
			w.publishAndCrash()
			w.run(2 * time.Hour)
			w.expectBooking("b", "Refused "+c.reason)
			w.expectEvicted("")
			if got := w.bookings["b"].Status.Message; !strings.Contains(got, c.says) {
				t.Fatalf("it says %q", got)
			}
		})
	}
}

func TestWhichNodesABookingGets(t *testing.T) {
	t.Run("free ones, under one switch", func(t *testing.T) {
		w := bookable(t)
		w.submit(at("n0", job("busy", 1, 1)))
		w.book("b", time.Hour, forLab(2, 8))
		w.expectBooking("b", "Accepted n2=8 n3=8")
	})
	t.Run("parts of one node, and the same at another time", func(t *testing.T) {
		w := withQueues(t, 1, "lab:")
		w.book("early", time.Hour, forLab(1, 4))
		w.book("late", 3*time.Hour, forLab(2, 2))
		w.book("across", 2*time.Hour, forLab(1, 4))
		w.book("more", 2*time.Hour, forLab(1, 1))
		w.expectBooking("across", "Accepted n0=4")
		w.expectBooking("more", "Refused OverlapsBooking")
	})
	t.Run("of one product", func(t *testing.T) {
		w := withQueues(t, 0, "lab:")
		for i, product := range []string{"NVIDIA-A100", "NVIDIA-H100-80GB", "NVIDIA-H100-80GB"} {
			w.node(fmt.Sprint("n", i), 8, currency.ProductLabel, product)
		}
		w.book("b", time.Hour, forLab(2, 8))
		w.expectBooking("b", "Accepted n1=8 n2=8")
		w.book("by a word", 5*time.Hour, forLab(1, 8)+", product: h100")
		w.expectBooking("by a word", "Accepted n1=8")
	})
	t.Run("once its queue has come", func(t *testing.T) {
		w := withQueues(t, 1)
		w.book("b", time.Hour, forLab(1, 8))
		w.setQueue("lab", "")
		w.run(0)
		w.expectBooking("b", "Accepted n0=8")
	})
	t.Run("none past the most bookings", func(t *testing.T) {
		w := withQueues(t, 1, "lab:")
		for i := range v1alpha1.MostBookings + 1 {
			w.book(fmt.Sprint("b", i), time.Duration(2*i+1)*time.Hour, forLab(1, 8))
		}
		w.expectBooking(fmt.Sprint("b", v1alpha1.MostBookings-1), "Accepted n0=8")
		w.expectBooking(fmt.Sprint("b", v1alpha1.MostBookings), "Refused TooManyBookings")
	})
}

func TestBeforeABookingBegins(t *testing.T) {
	t.Run("only work that will leave in time starts", func(t *testing.T) {
		w := bookable(t)
		w.book("b", time.Hour, forLab(4, 8))
		other := func(name string) jobSpec { return job(name, 1, 1).asJob().in("other") }
		w.submit(other("plain"), pinned(other("safe")), pinned(other("short")).limited("30m"), other("slow").saves("2h"))
		w.expectRunning("plain=1 safe=0 short=1 slow=0")
		w.expectSays("safe", "Unschedulable", "4 node(s) were booked from")
	})
	t.Run("the full notice outlasts the leader", func(t *testing.T) {
		w := bookable(t)
		w.submit(job("filler", 4, 8).asJob().in("other").saves("20m"))
		w.book("b", time.Hour, forLab(1, 8))
		w.run(time.Hour - 20*time.Minute - 2*time.Second)
		w.expectNotice("filler-0", 20*time.Minute)
		w.publishAndCrash()
		w.run(19 * time.Minute)
		w.expectRunning("filler=4")
		w.run(time.Minute)
		w.expectRunning("filler=0")
	})
	t.Run("only the booked part of a node is cleared", func(t *testing.T) {
		w := withQueues(t, 1, "lab:")
		w.submit(sweep("s", 4, 2).saves("5m"))
		w.book("b", time.Hour, forLab(1, 2))
		w.run(time.Hour)
		w.expectEvicted("s-3")
	})
	for name, end := range map[string]func(*world){
		"cancelling it":      func(w *world) { w.cancelBooking("b") },
		"deleting its queue": func(w *world) { w.set(event.QueueGone{Name: "lab"}) },
	} {
		t.Run(name+" withdraws the notice", func(t *testing.T) {
			w := bookable(t)
			w.submit(job("filler", 4, 8).in("other").saves("20m"))
			w.book("b", time.Hour, forLab(1, 8))
			w.run(50 * time.Minute)
			end(w)
			w.run(time.Hour)
			w.expectEvicted("")
		})
	}
}

func TestDuringABooking(t *testing.T) {
	t.Run("its queue's work is safe, and on top of its quota, until the end", func(t *testing.T) {
		w := withQueues(t, 3, "lab: quota: {gpu: 8}", "other: quota: {gpu: 16}")
		w.submit(sweep("other", 3, 8).in("other"))
		w.book("b", time.Hour, forLab(2, 8))
		w.run(time.Hour)
		w.submit(job("paper", 2, 8).asJob().in("lab"))
		w.publishAndCrash()
		w.run(119 * time.Minute)
		w.expectRunning("paper=2 other=1")
		if got := w.statuses["lab"].Borrowed["gpu"]; got != "0" {
			t.Fatalf("it borrows %s", got)
		}
		w.run(time.Hour)
		w.expectRunning("paper=0 other=3")
	})
	t.Run("a gang that waited gets the room before it is lent", func(t *testing.T) {
		w := bookable(t)
		w.submit(sweep("other", 6, 8).in("other"), job("paper", 2, 8).in("lab"))
		w.book("b", time.Hour, forLab(2, 8))
		w.run(time.Hour)
		w.expectRunning("paper=2")
		if len(w.evicted) != 2 {
			t.Fatalf("evicted %v", w.evicted)
		}
	})
	t.Run("its queue takes back no more than it has booked", func(t *testing.T) {
		w := withQueues(t, 1, "lab:", "other: quota: {gpu: 8}")
		w.book("b", 0, forLab(1, 2))
		w.submit(sweep("other", 8, 1).in("other"))
		w.submit(job("wide", 4, 1).in("lab"))
		w.submit(sweep("lab", 4, 1).in("lab"))
		w.run(5 * time.Minute)
		w.expectRunning("wide=0 lab=2 other=6")
	})
	t.Run("a disruption budget holds for reclaimWithin", func(t *testing.T) {
		w := withQueues(t, 1, "lab:", "other: quota: {gpu: 8}")
		w.book("b", 0, forLab(1, 8))
		w.allowDisruptions(0)
		w.submit(job("serve", 1, 8).in("other"))
		w.submit(job("paper", 1, 8).in("lab"))
		w.run(9 * time.Minute)
		w.expectRunning("paper=0")
		w.run(time.Minute)
		w.expectRunning("paper=1")
	})
	t.Run("a change that is refused loses nothing", func(t *testing.T) {
		w := bookable(t)
		w.book("b", 0, forLab(2, 8))
		w.run(time.Hour)
		w.changeBooking("b", "pods: 9")
		w.publishAndCrash()
		w.run(0)
		w.expectBooking("b", "Active TooLarge n0=8 n1=8")
		w.changeBooking("b", "pods: 2, duration: 5h")
		w.run(3 * time.Hour)
		w.expectBooking("b", "Active n0=8 n1=8")
	})
}

func TestABookedNodeThatFailsIsReplaced(t *testing.T) {
	t.Run("under the gang that runs there", func(t *testing.T) {
		w := withQueues(t, 3, "lab:", "other: quota: {gpu: 24}")
		w.ownersLive = true
		w.book("b", 0, forLab(2, 8))
		w.submit(job("paper", 2, 8).asJob().in("lab"))
		w.submit(job("filler", 1, 8).asJob().in("other"))
		w.setReadiness(event.Unreachable, "n0")
		w.run(5 * time.Minute)
		w.expectBooking("b", "Active n1=8 n2=8")
		w.expectOn("paper", "n2 n1")
	})
	t.Run("by moving whole, where its switch has no other", func(t *testing.T) {
		w := bookable(t)
		w.book("b", time.Hour, forLab(2, 8)+", topologyRequired: "+leaf)
		w.service("n0", 2*time.Hour, time.Hour)
		w.run(0)
		w.expectBooking("b", "Accepted n2=8 n3=8")
	})
	t.Run("as soon as there is another", func(t *testing.T) {
		w := withQueues(t, 2, "lab:")
		w.book("b", time.Hour, forLab(2, 8))
		w.deleteNode("n0")
		w.run(0)
		w.expectBooking("b", "Accepted LacksNodes n0=8 n1=8")
		w.node("new", 8)
		w.run(time.Minute)
		w.expectBooking("b", "Accepted n1=8 new=8")
	})
}

func TestAutoscalersLeaveBookedNodesAlone(t *testing.T) {
	w := withQueues(t, 2, "lab:")
	var changes []string
	w.onAction = func(a action.Action) {
		if block, is := a.(action.BlockScaleDown); is {
			changes = append(changes, fmt.Sprint(block.Node, " ", block.Blocked))
		}
	}
	w.options.TaintHeldNodes = true
	w.crash()
	w.book("b", time.Hour, forLab(1, 8))
	w.run(4 * time.Hour)
	if got := strings.Join(changes, ", "); got != "n0 true, n0 false" {
		t.Fatalf("got %s", got)
	}
}
