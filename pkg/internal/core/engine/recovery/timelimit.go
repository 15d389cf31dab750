package recovery

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

// findTimeLimit gives the notice early enough for it to be over when the limit is reached.
func (m *Manager) findTimeLimit(g *state.Gang) (e *disruption.Eviction, again time.Time) {
	limit := g.TimeLimit
	if limit.Ends.IsZero() {
		return nil, again
	}
	// A notice as long as the limit would leave a gang that answers it no time to work.
	notice := min(g.Spec.CheckpointTimeout.Duration, limit.Total/2)
	if noticeAt := limit.Ends.Add(-notice); noticeAt.After(m.store.Now) && !limit.Stopped {
		return nil, noticeAt
	}
	return &disruption.Eviction{Gang: g, Pods: slices.Clone(g.Placed), Whole: true, Cause: explain.TimeLimitReached{Limit: limit.Total}}, m.store.Future(limit.Ends)
}
