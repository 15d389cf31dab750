package booking

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// This file works out what one node can give a booking.

// obstacle is something that takes GPUs from a booking. A refusal names the first that leaves too few.
type obstacle int

const (
	size obstacle = iota
	outOfService
	inMaintenance
	otherBookings
	runningWork
	obstacles
)

// foreseeable is how soon a booking must start for today's work to say which nodes will be free.
const foreseeable = 24 * time.Hour

// offer is a node's.
type offer struct {
	// gpus is what is left after each obstacle and those before it.
	gpus [obstacles]int
	// idle is the part of the last that nobody would have to leave.
	idle int
	// rival is one of the other bookings, and notice the longest that is too long.
	rival  string
	notice time.Duration
}

// soundGPUs counts those of a node that neither failures nor other schedulers' pods take.
func (bs *Bookings) soundGPUs(name types.NodeName) int {
	if node := bs.store.Emptied.Node(name); node.Exists() {
		return int(node.Room.Whole)
	}
	return 0
}

// availability says whether a node is in service but for maintenance, and whether its maintenance falls within a booking.
func (bs *Bookings) availability(name types.NodeName, spec *v1alpha1.BookingSpec) (inService, maintained bool) {
	window := bs.nodes.Window(name)
	declared := window != maintenance.Window{}
	inService = bs.nodes.InService(name) || declared && window.Begun(bs.store.Now)
	return inService, declared && window.From.Before(spec.End()) && (window.Until.IsZero() || window.Until.After(spec.Start.Time))
}

func (b *booking) overlaps(spec *v1alpha1.BookingSpec) bool {
	return b.terms.Start.Time.Before(spec.End()) && b.terms.End().After(spec.Start.Time)
}

func (b *booking) covers(at time.Time) bool {
	return !b.terms.Start.After(at) && b.terms.End().After(at)
}

// peak is the highest sum of the bookings' amounts at any moment of a spec's time. Only a start can raise it.
func peak[Amount int | currency.Milli](bookings []*booking, spec *v1alpha1.BookingSpec, amountOf func(*booking) Amount) (most Amount) {
	for _, starting := range bookings {
		var sum Amount
		for _, b := range bookings {
			if starting.overlaps(spec) && b.covers(moment.Latest(starting.terms.Start.Time, spec.Start.Time)) {
				sum += amountOf(b)
			}
		}
		most = max(most, sum)
	}
	return most
}

// bookedBeside is the most GPUs of a node that other bookings have at any moment of this one, and names one of them.
func (bs *Bookings) bookedBeside(b *booking, name types.NodeName, spec *v1alpha1.BookingSpec) (most int, rival string) {
	others := slices.DeleteFunc(slices.Clone(bs.onNode[name]), func(other *booking) bool { return other == b || !other.overlaps(spec) })
	if len(others) == 0 {
		return 0, ""
	}
	return peak(others, spec, func(other *booking) int { return other.gpus[name] }), others[0].object.Name
}

func (bs *Bookings) bookedAt(name types.NodeName, at time.Time) (gpus int) {
	for _, b := range bs.onNode[name] {
		if b.covers(at) {
			gpus += b.gpus[name]
		}
	}
	return gpus
}

func (s *search) offerOf(node *cluster.Node) (o offer) {
	bs, spec, now := s.bookings, s.spec, s.bookings.store.Now
	o.gpus[size] = int(node.Room.Total)
	inService, maintained := bs.availability(node.Name, spec)
	if inService {
		o.gpus[outOfService] = o.gpus[size]
	}
	if maintained || !inService {
		return o
	}
	o.gpus[inMaintenance] = o.gpus[size]
	booked, rival := bs.bookedBeside(s.booking, node.Name, spec)
	o.gpus[otherBookings], o.rival = max(0, o.gpus[size]-booked), rival

	// Once a booking has begun, work on its own nodes is there on loan, and a replacement cannot wait for a full notice.
	owesNotice := !s.replacing && (!s.booking.stage.active() || s.booking.gpus[node.Name] == 0)
	var staying, leaving currency.Milli
	for p := range bs.store.PodsOn(node.Name) {
		if p.Gang == nil || p.Bill.Leaving || p.GPUs == 0 || bs.endsBy(p, spec.Start.Time) {
			continue
		}
		switch notice := p.Gang.Spec.CheckpointTimeout.Duration; {
		case bs.store.Queues.Within(p.Gang.Queue, quota.Name(spec.Queue)):
			leaving += p.GPUs // It stays, but would use up the booking.
		case p.Gang.Spec.Preemptible == workload.Never:
			staying += p.GPUs
		case owesNotice && notice > 0 && now.Add(notice).After(spec.Start.Time):
			staying, o.notice = staying+p.GPUs, max(o.notice, notice)
		default:
			leaving += p.GPUs
		}
	}
	o.gpus[runningWork] = max(0, bs.soundGPUs(node.Name)-booked-wholeGPUs(staying))
	o.idle = o.gpus[runningWork]
	if spec.Start.Sub(now) < foreseeable {
		o.idle = max(0, o.idle-wholeGPUs(leaving))
	}
	return o
}

func wholeGPUs(gpus currency.Milli) int { return int((gpus + currency.Whole - 1) / currency.Whole) }

// endsBy takes a member at its word until it overruns.
func (bs *Bookings) endsBy(p *state.Pod, deadline time.Time) bool {
	end := p.Gang.End()
	return end.After(bs.store.Now) && !end.After(deadline)
}
