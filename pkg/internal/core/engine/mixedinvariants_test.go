package engine

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// observations are what a mixedHistory must remember, under one leader, to check the invariants.
type observations struct {
	// ageWhenEvicted has each gang that has been evicted whole, and has yet to start again.
	ageWhenEvicted map[string]time.Time
	partialSince   map[string]time.Time
	// evictedFor has the gangs for which others have been evicted since the last check, and that have not started since.
	evictedFor map[string]bool
	// effortSoFar is the engine's count before its last Step.
	effortSoFar time.Duration
}

func newObservations() observations {
	return observations{ageWhenEvicted: map[string]time.Time{}, partialSince: map[string]time.Time{}, evictedFor: map[string]bool{}}
}

func (h *mixedHistory) checkInvariants() {
	for _, name := range slices.Sorted(maps.Keys(h.gangs)) {
		h.checkKeepsItsPlace(name)
		h.checkHasAWayOut(name)
		h.checkEvictionPaidOff(name)
		h.checkHasItsQuota(name)
		h.checkUsesFreeGPUs(name)
	}
	h.checkPeople()
	clear(h.evictedFor)
}

func (h *mixedHistory) engineGang(name string) *state.Gang {
	return h.engine.store.Gang(workload.Member(h.gangs[name].spec.pod(0)).Gang)
}

// checkPlace is that gangs start whole, and that no limit is passed.
func (h *mixedHistory) checkPlace(place action.Place) {
	h.checkMayStart(place)
	name := place.Gang.Name
	delete(h.ageWhenEvicted, name)
	maps.DeleteFunc(h.evictedFor, func(other string, _ bool) bool { return other == name || h.moreUrgent(name, other) })
	if got := len(h.running(name)) + len(place.Bindings); got < h.gangs[name].minimum {
		h.t.Fatalf("a Place brings %s to %d of its %d pods", name, got, h.gangs[name].minimum)
	}
	queue, added := h.gangs[name].queue, len(place.Bindings)*h.gangs[name].gpus
	if used := h.used("a") + added; queue == "a" && used > teamLimit {
		h.t.Fatalf("%s takes its queue to %d GPUs", name, used)
	}
	if used := h.used("a") + h.used("b") + added; (queue == "a" || queue == "b") && used > departmentLimit {
		h.t.Fatalf("%s takes its department to %d GPUs", name, used)
	}
}

func (h *mixedHistory) used(queue string) (gpus int) {
	for name, g := range h.gangs {
		if g.queue == queue {
			gpus += len(h.running(name)) * g.gpus
		}
	}
	return gpus
}

var preemptorOf = regexp.MustCompile(`makes room for gang team/(\w+) `)

// checkEvict is that making room leaves no gang broken, and spares what is protected.
func (h *mixedHistory) checkEvict(a action.Evict) {
	for _, ev := range a.Evictions {
		name, match := ev.Gang.Name, preemptorOf.FindStringSubmatch(ev.Message)
		h.checkCause(ev, match != nil)
		if match == nil {
			continue
		}
		g, before := h.gangs[name], len(h.running(name))
		left := before - len(ev.Pods)
		switch {
		case g.pinned && !h.deleted[g.queue]:
			h.t.Fatalf("work that is not preemptible is evicted: %s", ev.Message)
		case left > 0 && left < g.minimum && before >= g.minimum:
			h.t.Fatalf("%d pods are left: %s", left, ev.Message)
		case left == 0:
			h.ageWhenEvicted[name] = slices.MinFunc(h.members(name), func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }).CreationTimestamp.Time
		}
		h.evictedFor[match[1]] = true
	}
}

// checkKeepsItsPlace is that an evicted gang is back in line, as old as it was.
func (h *mixedHistory) checkKeepsItsPlace(name string) {
	age, evicted := h.ageWhenEvicted[name]
	if g := h.engineGang(name); evicted && g != nil && g.Since.After(age) {
		h.t.Fatalf("%s has waited since %v, and after its eviction counts from %v", name, age, g.Since)
	}
}

// checkHasAWayOut is that a gang does not stay partly bound, and that one which waits says why.
func (h *mixedHistory) checkHasAWayOut(name string) {
	const longestRepair = longestJobBackOff + 10*time.Minute
	running := len(h.running(name))
	// A queue that has used up its share of the searches rests for a moment.
	waits := slices.ContainsFunc(h.members(name), func(p *corev1.Pod) bool {
		return p.Spec.NodeName == "" && h.now.Sub(p.CreationTimestamp.Time) > 5*time.Second
	})
	if waits && h.why[name].Message == "" {
		h.t.Fatalf("%s waits and does not say why", name)
	}
	switch since, known := h.partialSince[name]; {
	case running == 0 || running >= h.gangs[name].minimum:
		delete(h.partialSince, name)
	case !known:
		h.partialSince[name] = h.now
	case h.now.Sub(since) > longestRepair:
		h.t.Fatalf("%s has had only %d pods since %v", name, running, since)
	}
}

// checkEvictionPaidOff is that the room has gone to the gang that it was made for, or is still held for it.
// Only more urgent work of its queue may take it over.
func (h *mixedHistory) checkEvictionPaidOff(name string) {
	hasTheRoom := func(held *holds.Hold) bool { return held.Gang.ID.Name == name || h.moreUrgent(held.Gang.ID.Name, name) }
	if h.evictedFor[name] && !slices.ContainsFunc(h.engine.ledger.All(holds.Nomination), hasTheRoom) {
		h.t.Fatalf("pods were evicted for %s in vain:%s", name, h.describe())
	}
}

func (h *mixedHistory) moreUrgent(a, b string) bool {
	return h.gangs[a].queue == h.gangs[b].queue && h.priority(a) > h.priority(b)
}

// lacksRoom reports whether a gang that may go on any node has been refused for want of room, with nothing disturbed for that long.
func (h *mixedHistory) lacksRoom(name string, calmFor time.Duration) bool {
	return h.gangs[name].plain && len(h.where(name)) == 0 && h.why[name].Reason == reasons.Unschedulable && h.now.Sub(h.disturbedAt) > calmFor
}

// fitsOnSoundNodes counts room on the nodes where nothing is wrong, as if those gangs had ended.
func (h *mixedHistory) fitsOnSoundNodes(name string, without func(mixedGang) bool) bool {
	g, slots := h.gangs[name], 0
	for _, node := range pluginNodes {
		n := h.nodes[types.NodeName(node)]
		if len(h.bookedOn(node)) > 0 || n.Cordoned || h.silent(node) || h.failed(n.Name) || len(h.quarantines[n.Name].GPUs) > 0 || n.Maintenance.Stands(h.now.Add(-mixedReclaimWithin-beatEvery)) {
			continue
		}
		free := h.free(n.Name)
		for other, spec := range h.gangs {
			for _, pod := range h.running(other) {
				if pod.Spec.NodeName == node && without(spec) {
					free.Add(workload.Occupant(pod).Requests, 1)
				}
			}
		}
		slots += free.Copies(capacity.Resources{wholeGPU: int64(g.gpus), corev1.ResourceCPU: int64(g.cpus) * 1000})
	}
	return slots >= g.minimum
}

// checkHasItsQuota is that a gang within its quota does not wait past reclaimWithin for room that a queue without any holds.
func (h *mixedHistory) checkHasItsQuota(name string) {
	g := h.gangs[name]
	if !h.lacksRoom(name, 3*mixedReclaimWithin) || len(h.bookings) > 0 || len(h.engine.ledger.All(holds.Nomination))+len(h.engine.ledger.All(holds.Move)) > 0 {
		return
	}
	if ban, _ := h.engine.preemption.Ban(h.engineGang(name)); ban != nil {
		return
	}
	guaranteed, _ := strconv.ParseFloat(string(h.statuses[quota.Name(g.queue)].Quota["gpu"]), 64)
	used := h.used(g.queue)
	if g.queue != "c" {
		used = h.used("a") + h.used("b")
	}
	// Its own queue may be keeping the room for a gang that is ahead of it.
	if float64(used+g.minimum*g.gpus) <= guaranteed && h.engine.line.Ahead(h.engineGang(name)) == 0 && h.fitsOnSoundNodes(name, func(other mixedGang) bool { return other.queue == "borrower" }) {
		h.t.Fatalf("%s is within its quota, and waits:%s", name, h.describe())
	}
}

// checkUsesFreeGPUs is that a gang which fits waits only for held room, or for ten minutes.
func (h *mixedHistory) checkUsesFreeGPUs(name string) {
	if !h.lacksRoom(name, 0) || h.now.Sub(h.members(name)[0].CreationTimestamp.Time) <= 10*time.Minute {
		return
	}
	heldForOthers, ownRoom := h.engine.ledger.GPUs(), 0
	for _, own := range h.engine.ledger.Of(h.engineGang(name)) {
		for _, gpus := range own.Nodes() {
			heldForOthers, ownRoom = heldForOthers-gpus, ownRoom+1
		}
	}
	if heldForOthers == 0 && privateLen(h.engine.others, "taints", "holds") <= ownRoom && h.fitsOnSoundNodes(name, func(mixedGang) bool { return false }) {
		h.t.Fatalf("%s fits, and waits:%s", name, h.describe())
	}
}

// checkEffort is that no Step keeps other teams waiting for long, by the engine's count of its searches. Only long turns may,
// and their queues must then go without one for many times as long.
func (h *mixedHistory) checkEffort() {
	const ordinary = 100 * time.Millisecond
	spent := h.engine.store.Meter.Spent() - h.effortSoFar
	h.effortSoFar += spent
	if spent <= ordinary {
		return
	}
	var pauses time.Duration
	for _, lane := range private(h.engine.line, "lanes").Seq2() {
		pauses += max(0, privateTime(lane, "longTurns", "nextAt").Sub(h.engine.store.Now))
	}
	for _, queue := range private(h.engine.admission.Reservations(), "queues").Seq2() {
		pauses += max(0, privateTime(queue, "forecastAt").Sub(h.engine.store.Now))
	}
	if pauses < 5*spent {
		h.t.Fatalf("one Step took %v, and the queues pause for only %v:%s", spent, pauses, h.describe())
	}
}

// describe is for the message of a failure.
func (h *mixedHistory) describe() (text string) {
	for _, name := range slices.Sorted(maps.Keys(h.gangs)) {
		text += fmt.Sprintf("\n%s of queue %s is on %v: %s", name, h.gangs[name].queue, h.where(name), h.why[name].Message)
	}
	return text + "\n" + h.lastEvictions()
}
