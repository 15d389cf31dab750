// Package placement works out what a gang asks for, and looks for free room for it that its queue can afford.
// Package planner does the search itself.
package placement

import (
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/accounting"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/booking"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/devices"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/membership"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/nodehealth"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Placer has the rules that the planner asks, and the answers that are worth keeping.
type Placer struct {
	store    *state.Store
	claims   *devices.Claims
	books    *accounting.Books
	nodes    *nodehealth.Nodes
	bookings *booking.Bookings
	ledger   *holds.Ledger
	backOffs *backoff.Tracker
	members  *membership.Members

	// metered are the driver's rules. rules adds the engine's own to them.
	metered *meteredRules
	rules   planner.Rules

	// estimates has the price of each class of pod, and fits says which demands would fit the emptied cluster.
	estimates map[workload.Class]estimate
	fits      map[fitKey]bool
	// cachedAt is what the versions were when those were last known to hold.
	cachedAt state.Versions
	// lastEnd is when a lasting pod last gave up its GPUs unasked.
	lastEnd time.Time
	// confinedTo is nil but during a Confine.
	confinedTo *booking.Room
}

// gangRecord is what this package knows of a gang.
type gangRecord struct {
	// demand is what the gang last asked for, and wants the cost of all its pending pods. They stand until it is reconciled.
	demand *Demand
	wants  quota.Amounts
	// stride caps how much surplus the next attempt asks for. 0 is no cap.
	stride int
	// skippedOptions counts the first options of its claims that its queue could never afford.
	skippedOptions int
}

var (
	gangRecords = state.NewGangKey[gangRecord]()
	// inMix is set on a pod once packing has heard of it.
	inMix = state.NewPodKey[bool]()
)

// Parts are those that a Placer reads.
type Parts struct {
	Claims   *devices.Claims
	Books    *accounting.Books
	Nodes    *nodehealth.Nodes
	Bookings *booking.Bookings
	Ledger   *holds.Ledger
	BackOffs *backoff.Tracker
	Members  *membership.Members
}

// New returns a placer that asks the driver's rules.
func New(store *state.Store, parts Parts, rules planner.Rules) *Placer {
	pl := &Placer{
		store: store, claims: parts.Claims, books: parts.Books, nodes: parts.Nodes, bookings: parts.Bookings, ledger: parts.Ledger, backOffs: parts.BackOffs, members: parts.Members,
		estimates: map[workload.Class]estimate{}, fits: map[fitKey]bool{},
	}
	pl.metered = &meteredRules{Rules: rules, placer: pl}
	pl.rules = nodeRules{pl.metered, pl}
	return pl
}

// Rules are the driver's and the engine's own.
func (pl *Placer) Rules() planner.Rules { return pl.rules }

// dropStale empties the caches that a change has outdated.
func (pl *Placer) dropStale() {
	now := pl.store.Versions
	if now.Rules != pl.cachedAt.Rules {
		clear(pl.estimates)
	}
	if now.Rules != pl.cachedAt.Rules || now.Emptied != pl.cachedAt.Emptied {
		clear(pl.fits)
	}
	pl.cachedAt = now
}

// Reset is for a gang whose members have just been counted. It works out what they need of devices, and forgets its demand.
func (pl *Placer) Reset(g *state.Gang) {
	r := gangRecords.Of(g)
	r.demand = nil
	pl.claims.Equip(g.Pending, r.skippedOptions)
}

// Placed is for each placement of a gang. Its next attempt at surplus asks for twice as much.
func (pl *Placer) Placed(g *state.Gang) {
	r := gangRecords.Of(g)
	r.stride *= 2
	if r.stride >= len(g.Pending) {
		r.stride = 0
	}
}

// AddToMix tells packing of a pod, once.
func (pl *Placer) AddToMix(p *state.Pod, gpus currency.Milli) {
	if added := inMix.Of(p); !*added {
		*added = true
		pl.store.Mix.Observe(planner.Member{Pod: p.Info, GPUs: gpus}.Shape(), 1, p.Info.Products...)
	}
}
