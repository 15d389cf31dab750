package state

import (
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
)

// RefreshAfter is how long a refusal stands when nothing has happened that is likely to lift it.
const RefreshAfter = time.Second

// RecheckEvery covers what no event tells of, such as an extender that changes its mind.
const RecheckEvery = time.Minute

// Refusal is the result of a turn that does not start a gang.
type Refusal struct {
	planner.Refusal
	// Reason is the one that goes with the obstacle.
	Reason reasons.Reason
	// WithinQuota is set if the gang's queue is owed the room.
	WithinQuota bool
	// VictimsProtected is set if there are victims that only a disruption budget or minRuntime keeps.
	VictimsProtected bool
	// Pinned is set if only the end of other work that cannot be evicted would help.
	Pinned bool
	// RetryAt is when the answer may change with no event.
	RetryAt time.Time
}

// NewRefusal returns one for an obstacle that the engine itself has found.
func NewRefusal(obstacle explain.Fact) *Refusal {
	return &Refusal{Refusal: planner.Refusal{Obstacle: obstacle}, Reason: explain.ReasonOf(obstacle)}
}

// Note adds a fact to the message.
func (r *Refusal) Note(fact explain.Fact) { r.Notes = append(r.Notes, fact) }

// RetryBy brings RetryAt forward. It ignores zero.
func (r *Refusal) RetryBy(at time.Time) { r.RetryAt = moment.Earliest(r.RetryAt, at) }

// LacksRoomOrQuota reports whether evictions or a reservation could help.
func (r *Refusal) LacksRoomOrQuota() bool {
	return r.Reason == reasons.Unschedulable || r.Reason == reasons.QueueLimit
}
