package observer

import (
	"cmp"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// board is where the scheduling goroutine leaves figures for scrapes, which do the adding up.
type board struct {
	mu      sync.Mutex
	figures *engine.Figures
	tally   action.ReportGPUs
	// seconds has the GPU-seconds up to at. The clock is read under the lock, so that they never fall.
	seconds map[account]float64
	at      time.Time
}

type account struct{ queue, product string }

func (b *board) setGPUs(tally action.ReportGPUs) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tally = tally
}

// setFigures returns the queues of the figures that it replaces.
func (b *board) setFigures(figures *engine.Figures, now func() time.Time) (before map[quota.Name]*engine.QueueFigures) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.accrue(now())
	if b.figures != nil {
		before = b.figures.Queues
	}
	b.figures = figures
	maps.DeleteFunc(b.seconds, func(a account, _ float64) bool {
		return a.queue != noQueue && figures.Queues[quota.Name(a.queue)] == nil
	})
	return before
}

func (b *board) accrue(now time.Time) {
	if b.figures != nil {
		for queue, products := range b.figures.Allocated {
			for product, amount := range products {
				b.seconds[account{label(queue, b.figures.Queues[queue] != nil), productLabel(product)}] += gpus(amount) * now.Sub(b.at).Seconds()
			}
		}
	}
	b.at = now
}

func (b *board) read(now func() time.Time) view {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.accrue(now())
	return view{b.figures, b.tally, maps.Clone(b.seconds), b.at}
}

// view is the board at the time of a scrape.
type view struct {
	*engine.Figures
	tally   action.ReportGPUs
	seconds map[account]float64
	now     time.Time
}

func (v view) collect(out chan<- prometheus.Metric) {
	for product, amount := range v.Capacity {
		out <- capacityGPUs.Sample(gpus(amount), productLabel(product))
	}
	for name, q := range v.Queues {
		queue := string(name)
		out <- queueInfo.Sample(1, queue, string(q.Parent))
		out <- queueQuota.Sample(gpus(q.Quota), queue)
		out <- queueEntitlement.Sample(gpus(q.Entitlement), queue)
		out <- queueWaiting.Sample(gpus(q.Waiting), queue)
		out <- queueGangs.Sample(float64(q.Gangs), queue)
		out <- queueEffort.Sample(q.Effort.Seconds(), queue)
		out <- queueOldest.Sample(v.since(q.Since), queue)
		out <- queueOverdue.Sample(v.since(q.OwedBy), queue)
		if q.Budget > 0 {
			out <- queueBudget.Sample(q.Budget, queue)
			out <- queueSpent.Sample(q.Spent, queue)
		}
	}
	for a, seconds := range v.seconds {
		out <- queueSeconds.Sample(seconds, a.queue, a.product)
	}
	out <- unqueuedGangs.Sample(float64(v.Unqueued))
	for node, due := range v.ReportsDue {
		if late := v.since(due); late > 0 {
			out <- nodeSilent.Sample(late, string(node))
		}
	}
	v.collectHoldings(out)
	v.collectTally(out)
}

func (v view) collectHoldings(out chan<- prometheus.Metric) {
	type place struct {
		node, queue string
		measured    bool
	}
	// used is in hundredths of its unit, so that the sum is exact in any order.
	type use struct{ allocated, measured, used, idle currency.Milli }
	places, uses := map[place]currency.Milli{}, map[string]use{}
	for name := range v.Queues {
		uses[string(name)] = use{}
	}
	for _, h := range v.Holdings {
		queue := v.label(h.Queue)
		places[place{string(h.Node), queue, h.Utilization != nil}] += h.GPUs
		u := uses[queue]
		u.allocated += h.GPUs
		if h.Utilization != nil {
			u.measured, u.used = u.measured+h.GPUs, u.used+h.GPUs*currency.Milli(*h.Utilization)
			if h.Idle {
				u.idle += h.GPUs
			}
		}
		uses[queue] = u
	}
	for p, amount := range places {
		out <- nodeAllocated.Sample(gpus(amount), p.node, p.queue, strconv.FormatBool(p.measured))
	}
	for queue, u := range uses {
		out <- queueAllocated.Sample(gpus(u.allocated), queue)
		if u.measured > 0 {
			out <- queueMeasured.Sample(gpus(u.measured), queue)
			out <- queueUsed.Sample(gpus(u.used)/100, queue)
			out <- queueIdle.Sample(gpus(u.idle), queue)
		}
	}
}

func (v view) collectTally(out chan<- prometheus.Metric) {
	underused := map[action.Underuse]currency.Milli{}
	for u, amount := range v.tally.Underused {
		u.Queue = quota.Name(v.label(u.Queue))
		underused[u] += amount
	}
	for u, amount := range underused {
		out <- underusedGPUs.Sample(gpus(amount), string(u.Queue), string(u.Reason), string(u.Input))
	}
	out <- failedGPUs.Sample(float64(v.tally.Failed))
	out <- quarantinedGPUs.Sample(float64(v.tally.Quarantined))
	out <- overLimitGPUs.Sample(float64(v.tally.OverLimit))
}

func (v view) label(queue quota.Name) string { return label(queue, v.Queues[queue] != nil) }

// since is 0 for a time that is not set or still to come.
func (v view) since(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return max(0, v.now.Sub(t).Seconds())
}

func gpus(amount currency.Milli) float64 { return float64(amount) / float64(currency.Whole) }

func productLabel(product currency.Product) string { return cmp.Or(string(product), noProduct) }
