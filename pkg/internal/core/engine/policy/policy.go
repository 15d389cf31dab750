// Package policy has the settings of the engine.
package policy

import (
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// Profile is how the pods of one scheduler name are treated.
type Profile struct {
	planner.Policy
	// KeepRoomFor is how long the room of a lost member waits for its replacement.
	KeepRoomFor time.Duration
	// RepairTimeout is how long a gang may stay partly bound before it is evicted.
	RepairTimeout time.Duration
	// HoldRoomFor is how long after a gang's last start room is held for the pods that it is to create.
	HoldRoomFor time.Duration
	// HoldOut is the longest that a gang waits for room under one leaf, where it would fit scattered.
	HoldOut time.Duration
	// ReadyTimeout is how long a member's containers may fail to run, unless its gang says otherwise. 0 is for ever.
	ReadyTimeout time.Duration
}

// Options hold for the whole cluster.
type Options struct {
	// HalfLife is how fast past use is forgotten.
	HalfLife time.Duration
	// Setback is how much younger a waiting pod counts among its user's, for each doubling of the GPU time that it is expected to take.
	// At 0 they go oldest first.
	Setback time.Duration
	// EvictionsPerMinute limits the pods that are chosen as victims. 0 is no limit.
	EvictionsPerMinute int
	// DryRun says what would be evicted for a gang, and evicts nothing for it.
	DryRun bool
	// Consolidate moves any work to join fragments of free room, for any gang and at once.
	Consolidate bool
	// Quotaless leaves quota to whoever admits the pods: there are no queues, and nothing is evicted to make room.
	Quotaless bool
	// QuarantinePercent is the most of the GPUs that failures may take out of use.
	QuarantinePercent int
	// PrefetchPods is the most pods that the driver may have pulling images. At 0 there is no Prefetch.
	PrefetchPods int
	// PrefetchAfter is how long a node must have been held for a gang before its images are pulled there, unless victims have notice.
	PrefetchAfter time.Duration
	// NodeLostAfter is how long a node may be unreachable before its pods are replaced. 0 is for ever.
	NodeLostAfter time.Duration
	// NewNodesTimeout is how long new nodes may stand unused before the gang that they suit stops asking for more. 0 is for ever.
	NewNodesTimeout time.Duration
	// ProvisioningClass is that of the driver's ProvisioningRequests. RequestNodes is set by a driver that makes them.
	ProvisioningClass string
	RequestNodes      bool
	// TaintHeldNodes is set by a driver that carries out Taint and BlockScaleDown.
	TaintHeldNodes bool
	// DryRunBinds is set by a driver that carries out DryRun. Nobody is then evicted for a gang until one has passed.
	DryRunBinds bool
	// PublishGangs is set by a driver that carries out PublishGang and DeleteGang.
	PublishGangs bool
	// SearchBudget is the effort of an ordinary turn, and the unit by which queues share the scheduler's time.
	// At 0 every search runs to its end, which suits a clock that stands still during a Step.
	SearchBudget time.Duration
	// Lag is how far the statuses of queues and gangs, and the figures in a waiting gang's message, may fall behind. It
	// changes no decision. 0 is a second.
	Lag time.Duration
	// Rates adds to what counts as a GPU.
	Rates currency.Rates
	// Features are the parts of DRA that the cluster has.
	Features dra.Features
}

// What holds where no argument says otherwise.
var (
	DefaultProfile = Profile{KeepRoomFor: 30 * time.Second, RepairTimeout: 2 * time.Minute, HoldRoomFor: 15 * time.Minute, HoldOut: 10 * time.Minute, ReadyTimeout: 30 * time.Minute}
	DefaultOptions = Options{
		HalfLife: 24 * time.Hour, Setback: 72 * time.Hour, EvictionsPerMinute: 1000, QuarantinePercent: 20, PrefetchPods: 64, PrefetchAfter: time.Minute,
		NodeLostAfter: time.Minute, NewNodesTimeout: 15 * time.Minute, ProvisioningClass: DefaultProvisioningClass,
	}
)

// DefaultProvisioningClass has Cluster Autoscaler add all of a request's nodes or none.
const DefaultProvisioningClass = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"

// DefaultSearchBudget keeps one turn well below what another team would notice.
const DefaultSearchBudget = 25 * time.Millisecond
