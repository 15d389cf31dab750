package state

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/timers"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// queueState is what the store keeps about queues, beside their tree.
type queueState struct {
	// These expire when the queues' statuses are due, and when a budget next changes them.
	queueReport, budgetChange *timers.Timer
	reserved                  map[quota.Name]reservedRoom
}

// SetNamespace replaces a namespace's labels. They are nil for one that is gone.
func (s *Store) SetNamespace(name string, namespaceLabels labels.Set) {
	s.namespaces[name] = namespaceLabels
	if namespaceLabels == nil {
		delete(s.namespaces, name)
	}
}

// NamespaceLabels is nil for a namespace that is unknown.
func (s *Store) NamespaceLabels(name string) labels.Set { return s.namespaces[name] }

// Namespaces returns a copy of the index. The labels in it are never changed.
func (s *Store) Namespaces() map[string]labels.Set { return maps.Clone(s.namespaces) }

// Tenant says which queues a namespace may use.
func (s *Store) Tenant(namespace string) *quota.Tenant {
	return s.Queues.Tenant(namespace, s.namespaces[namespace])
}

// Ask is that cost, as the gang would add it to its queue. Its Queue is nil if that has gone.
func (s *Store) Ask(g *Gang, cost quota.Amounts) quota.Ask {
	leaf := s.Queues.Leaf(g.Queue)
	// A spent budget takes the quota away, and must not cost running work its repair.
	excused := s.Options.Quotaless || g.Turn.Repair && leaf != nil && leaf.OverBudget()
	return quota.Ask{Queue: leaf, User: g.User, Cost: cost, Pinned: g.Spec.Preemptible == workload.Never && !excused, ReservedAhead: s.ReservedAhead(g)}
}

// reservedRoom is the gang of a queue that has nodes reserved, and the GPUs on those.
type reservedRoom struct {
	gang *Gang
	gpus currency.Milli
}

// SetReserved enters the GPUs that are reserved for a queue's gang, or 0 once none are.
func (s *Store) SetReserved(queue quota.Name, g *Gang, gpus currency.Milli) {
	if gpus > 0 {
		s.reserved[queue] = reservedRoom{g, gpus}
	} else if s.reserved[queue].gang == g {
		delete(s.reserved, queue)
	}
}

// Reserved returns the GPUs that are reserved for a queue's gang.
func (s *Store) Reserved(queue quota.Name) currency.Milli { return s.reserved[queue].gpus }

// ReservedAhead is those GPUs, for each other gang of the queue that has no higher priority. Were they not counted,
// smaller gangs would keep the queue at its entitlement, and the large one would never have the right to its room.
func (s *Store) ReservedAhead(g *Gang) currency.Milli {
	ahead, found := s.reserved[g.Queue]
	if !found || ahead.gang == g || g.Turn.Repair || g.phase == v1alpha1.GangPreempting || g.Turn.Priority > ahead.gang.Turn.Priority {
		return 0
	}
	return ahead.gpus
}

// Rights weighs that cost against the other queues.
func (s *Store) Rights(g *Gang, cost quota.Amounts) *quota.Rights {
	return s.Queues.Rights(s.Ask(g, cost))
}

// Excesses lists the bounds that the cost would break. There are none for a repair in a queue that has gone.
func (s *Store) Excesses(g *Gang, cost quota.Amounts, horizon quota.Horizon) []quota.Excess {
	if ask := s.Ask(g, cost); ask.Queue != nil {
		return s.Queues.Exceeds(ask, horizon)
	}
	return nil
}

// QuotaDueAt is when a gang that waits within its quota must have it back. It is zero for any other.
func (s *Store) QuotaDueAt(g *Gang) time.Time {
	leaf := s.Queues.Leaf(g.Queue)
	if leaf == nil || g.Wait.WithinQuotaSince.IsZero() {
		return time.Time{}
	}
	return g.Wait.WithinQuotaSince.Add(leaf.ReclaimWithin)
}

// QuotaOverdue reports whether the gang has waited its queue's reclaimWithin.
func (s *Store) QuotaOverdue(g *Gang) bool { return s.Passed(s.QuotaDueAt(g)) }

// ReservationDueAt is when the gang will have waited its queue's reserveAfter. It is zero if that queue has gone.
func (s *Store) ReservationDueAt(g *Gang) time.Time {
	if leaf := s.Queues.Leaf(g.Queue); leaf != nil {
		return g.WaitingSince().Add(leaf.ReserveAfter)
	}
	return time.Time{}
}

// ReportQueuesSoon is for a change to any queue's figures.
func (s *Store) ReportQueuesSoon() {
	if s.Queues.Declared() {
		s.queueReport.SetBy(s.Now.Add(s.Options.Lag))
	}
}

// ReportQueues emits the queues' statuses, if that is due.
func (s *Store) ReportQueues(waitingGangs func(quota.Name) int) {
	if !s.queueReport.Expired(s.Now) {
		return
	}
	s.queueReport.Stop()
	if s.Queues.Declared() && len(s.podsOn) > 0 { // Recent use changes with time alone.
		s.queueReport.Set(s.Now.Add(max(s.Options.Lag, s.Queues.HistoryStep())))
	}
	s.Emit(action.ReportQueues{Queues: s.Queues.Statuses(waitingGangs)})
}

// WatchBudgets has the engine woken when a budget next crosses a mark, or its status is due. It is for the end of a Step.
func (s *Store) WatchBudgets() { s.budgetChange.Set(s.Queues.NextBudgetChange()) }
