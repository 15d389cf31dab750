package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// This file has the moves and invariants of a mixedHistory that concern users, holds, time limits, budgets and bookings.

const (
	mixedUserLimit = 16
	mixedTimeLimit = 12 * time.Minute
	mixedBudget    = 6
)

// people is what the history counts for itself, whoever leads.
type people struct {
	// ran is how long each gang has had nodes since it was last resumed, less its extension.
	ran map[string]time.Duration
	// spent is in GPU-hours, of the department.
	spent     float64
	countedAt time.Time
	queueHeld bool
}

func gangName(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: "team", Name: name}
}

// count must come before any change to the pods.
func (h *mixedHistory) count() {
	passed := h.now.Sub(h.countedAt)
	h.countedAt = h.now
	for name := range h.gangs {
		if len(h.running(name)) > 0 {
			h.ran[name] += passed
		}
	}
	h.spent += float64(h.used("a")+h.used("b")) * passed.Hours()
}

// publishedGang lets a second pass, so that each gang has its object.
func (h *mixedHistory) publishedGang(t *rapid.T) string {
	if len(h.gangs) == 0 {
		t.Skip("there is no gang")
	}
	h.settle(publishedWithin)
	return rapid.SampledFrom(slices.Sorted(maps.Keys(h.gangs))).Draw(t, "gang")
}

func (h *mixedHistory) holdGang(t *rapid.T) { h.hold(h.publishedGang(t)) }

func (h *mixedHistory) resumeAny(t *rapid.T) { h.resumeGang(h.publishedGang(t)) }

func (h *mixedHistory) resumeGang(name string) {
	if g := h.engineGang(name); g != nil && g.TimeLimit.Stopped {
		h.ran[name] = -h.specs[gangName(name)].Extension.Duration
	}
	h.resume(name)
}

// extendLimit takes the extension off what the gang has run, so that one limit serves for all the checks.
func (h *mixedHistory) extendLimit(t *rapid.T) {
	name := h.publishedGang(t)
	g := h.engineGang(name)
	if !h.gangs[name].limited || g == nil || g.TimeLimit.Stopped || len(g.Members) == 0 {
		t.Skip("it has no limit to extend")
	}
	by := time.Duration(rapid.IntRange(1, 10).Draw(t, "minutes")) * time.Minute
	h.ran[name] -= by
	h.extend(name, by)
}

func (h *mixedHistory) prioritizeGang(t *rapid.T) {
	name := h.publishedGang(t)
	g := h.gangs[name]
	g.priority = rapid.Int32Range(0, 3).Draw(t, "priority")
	h.gangs[name] = g
	h.prioritize(name, g.priority)
}

// priority is the one that counts.
func (h *mixedHistory) priority(name string) int32 {
	if h.gangs[name].queue == "c" {
		return min(h.gangs[name].priority, 1)
	}
	return h.gangs[name].priority
}

func (h *mixedHistory) toggleQueueHold(*rapid.T) {
	h.queueHeld = !h.queueHeld
	h.setQueue("a", fmt.Sprint(mixedQueues["a"], ", hold: ", h.queueHeld))
}

func (h *mixedHistory) toggleBooking(t *rapid.T) {
	name := rapid.SampledFrom([]string{"first", "second"}).Draw(t, "booking")
	if h.bookings[name] != nil {
		h.cancelBooking(name)
		return
	}
	h.book(name, time.Duration(rapid.IntRange(0, 6).Draw(t, "minutes"))*time.Minute, fmt.Sprintf("queue: %s, pods: %d, gpus: %d, duration: 40m",
		rapid.SampledFrom([]string{"b", "c", "borrower"}).Draw(t, "queue"), rapid.IntRange(1, 3).Draw(t, "pods"), rapid.SampledFrom([]int{4, 8}).Draw(t, "gpus")))
}

// bookedOn lists the bookings that have a part of a node, and are not over.
func (h *mixedHistory) bookedOn(node string) (bookings []*v1alpha1.Booking) {
	for _, b := range h.bookings {
		if b.Spec.End().After(h.now) && slices.ContainsFunc(b.Status.Nodes, func(n v1alpha1.BookedNode) bool { return n.Name == node }) {
			bookings = append(bookings, b)
		}
	}
	return bookings
}

// checkMayStart is that nothing starts that is held, or would take its user past the limit. A repair is no start.
func (h *mixedHistory) checkMayStart(place action.Place) {
	name := place.Gang.Name
	g, running := h.gangs[name], len(h.running(name))
	repair := running > 0 && running < g.minimum
	if !repair && (h.specs[gangName(name)].Hold || h.queueHeld && g.queue == "a") {
		h.t.Fatalf("%s starts, though it is held", name)
	}
	held := len(place.Bindings) * g.gpus
	for other, spec := range h.gangs {
		if spec.user == g.user && (spec.queue == "a" || spec.queue == "b") {
			held += len(h.running(other)) * spec.gpus
		}
	}
	if (g.queue == "a" || g.queue == "b") && held > mixedUserLimit {
		h.t.Fatalf("%s takes %s to %d GPUs", name, g.user, held)
	}
}

// checkCause is that a time limit stops nothing early, and that a booking evicts only from its own nodes, and ahead of its start only after the full notice.
func (h *mixedHistory) checkCause(ev action.Eviction, forGang bool) {
	name := ev.Gang.Name
	if ev.Reason == reasons.TimeLimitReached && h.ran[name] < mixedTimeLimit-5*time.Second {
		h.t.Fatalf("%s is stopped after %s", name, h.ran[name])
	}
	if ev.Reason != reasons.Booked {
		return
	}
	if !slices.ContainsFunc(h.where(name), func(node string) bool { return len(h.bookedOn(node)) > 0 }) {
		h.t.Fatalf("%s is on no booked node: %s", name, ev.Message)
	}
	pod := h.pods[ev.Pods[0].Name]
	_, answered := pod.Annotations[string(keys.CheckpointDone)]
	deadline, err := time.Parse(time.RFC3339, pod.Annotations[string(keys.CheckpointBy)])
	if ev.Pods[0].CheckpointTimeout.Duration > 0 && !forGang && !answered && (err != nil || deadline.After(h.now)) && len(h.running(name)) == len(h.members(name)) {
		h.t.Fatalf("%s has not had its notice: %s", name, ev.Message)
	}
}

func (h *mixedHistory) checkPeople() {
	for name, g := range h.gangs {
		if g.limited && h.ran[name] > mixedTimeLimit+5*time.Second {
			h.t.Fatalf("%s has run for %s:%s", name, h.ran[name], h.describe())
		}
		h.checkHasItsBooking(name)
	}
	for queue := range mixedQueues {
		if !slices.IsSortedFunc(h.engine.line.Waiting(quota.Name(queue)), state.CompareTurns) {
			h.t.Fatalf("the line of %s is out of order", queue)
		}
	}
	for _, node := range gpuNodes {
		var booked int
		for _, b := range h.bookedOn(node) {
			for _, n := range b.Status.Nodes {
				if n.Name == node && b.Status.Phase == v1alpha1.BookingActive {
					booked += n.GPUs
				}
			}
		}
		if booked > 8 {
			h.t.Fatalf("%d GPUs of %s are booked", booked, node)
		}
	}
	// The scheduler also counts the pods that are stopping, and its status may be a minute behind.
	if status := h.statuses["dept"].Budget; status != nil && status.SpentGPUHours < h.spent-departmentLimit*(2*time.Minute).Hours() {
		h.t.Fatalf("the department has spent %v GPU-hours, and its status says %v", h.spent, status.SpentGPUHours)
	}
}

// checkHasItsBooking is that a gang of one pod does not wait past reclaimWithin while its queue has booked a whole node and runs nothing.
func (h *mixedHistory) checkHasItsBooking(name string) {
	g, calm := h.gangs[name], 2*quota.DefaultReclaimWithin
	if !h.lacksRoom(name, calm) || g.minimum > 1 || h.used(g.queue) > 0 || h.engine.line.Length(quota.Name(g.queue)) > 1 {
		return
	}
	if ban, _ := h.engine.preemption.Ban(h.engineGang(name)); ban != nil {
		return
	}
	for _, node := range pluginNodes {
		for _, b := range h.bookedOn(node) {
			pinnedThere := slices.ContainsFunc(slices.Collect(maps.Keys(h.gangs)), func(other string) bool { return h.gangs[other].pinned && slices.Contains(h.where(other), node) })
			if b.Spec.Queue == g.queue && b.Spec.GPUs == 8 && b.Status.Reason == "" && h.now.Sub(b.Spec.Start.Time) > calm && !pinnedThere && len(h.bookings) == 1 {
				h.t.Fatalf("%s waits, though its queue has booked %s:%s", name, node, h.describe())
			}
		}
	}
}

// releaseAll ends all that people have put in the way of gangs.
func (h *mixedHistory) releaseAll() {
	for _, name := range slices.Sorted(maps.Keys(h.bookings)) {
		h.cancelBooking(name)
	}
	h.queueHeld = false
	h.setQueue("a", mixedQueues["a"])
	h.setQueue("dept", fmt.Sprintf("quota: {gpu: 24}, limit: {gpu: %d}", departmentLimit))
	h.settle(publishedWithin)
	for _, name := range slices.Sorted(maps.Keys(h.gangs)) {
		h.resumeGang(name)
	}
}
