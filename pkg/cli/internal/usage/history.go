package usage

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/queuetree"
	"github.com/muster-scheduler/muster/pkg/cli/internal/times"
)

// history is what Prometheus has of a period.
type history struct {
	times.Period
	// allocated has GPU-seconds by queue and product. They come from a counter, so a gap in the scrapes loses none.
	allocated map[string]map[string]float64
	// These add up the samples of the recording rules, by queue. Each sample stands for interval seconds.
	measured, used, idle, metered, watts map[string]float64
	interval                             float64
	queues                               queuetree.Tree
	notes                                []string
}

// inquiry asks about one period. After an error it asks no more.
type inquiry struct {
	server
	times.Period
	selector string

	warnings []string
	err      error
}

func (q *inquiry) read(ctx context.Context) (*history, error) {
	h := &history{Period: q.Period, allocated: map[string]map[string]float64{}}
	h.notes = q.gaps(ctx)
	// Each leader counts from 0. `max` is for one that two jobs scrape.
	for _, s := range q.ask(ctx, "sum by (queue, product) (max by (queue, product, instance) (increase(muster_queue_allocated_gpu_seconds_total%s[%s])))", q.selector, promDuration(q.Length())) {
		if queue := string(s.Metric["queue"]); s.Value > 0 {
			if h.allocated[queue] == nil {
				h.allocated[queue] = map[string]float64{}
			}
			h.allocated[queue][string(s.Metric["product"])] = float64(s.Value)
		}
	}
	h.measured, h.used, h.idle = q.sum(ctx, "queue:muster_measured:gpus"), q.sum(ctx, "queue:muster_used:gpus"), q.sum(ctx, "queue:muster_idle:gpus")
	h.metered, h.watts = q.sum(ctx, "queue:muster_metered:gpus"), q.sum(ctx, "queue:muster_power:watts")
	h.queues = q.tree(ctx)
	// It is the median, because an interval that spans a gap seems longer. A history shorter than a step has only its last.
	step, ticks := max(q.Length()/samplesOfPeriod, minPeriod/4), "cluster:muster_evaluation:timestamp_seconds"+q.selector
	for _, s := range q.ask(ctx, "max(quantile_over_time(0.5, idelta(%[1]s[%[2]s])[%[3]s:%[4]s])) or max(idelta(%[1]s[%[3]s]))",
		ticks, promDuration(max(step, 10*time.Minute)), promDuration(q.Length()), promDuration(step)) {
		h.interval = float64(s.Value)
	}
	if h.interval == 0 {
		h.notes = append(h.notes, "Prometheus did not have the rules of deploy/monitoring in this period, so only allocation is known.")
	}
	slices.Sort(q.warnings)
	for _, warning := range slices.Compact(q.warnings) {
		h.notes = append(h.notes, "Prometheus warns: "+warning)
	}
	return h, q.err
}

// tree puts each queue where it was at the end of the period. One that had gone by then is where it was for longest.
func (q *inquiry) tree(ctx context.Context) queuetree.Tree {
	longest := q.ask(ctx, "topk by (queue) (1, sum by (queue, parent) (count_over_time(muster_queue_info%s[%s])))", q.selector, promDuration(q.Length()))
	last := q.ask(ctx, "topk by (queue) (1, max by (queue, parent) (timestamp(muster_queue_info%s)))", q.selector)
	tree := queuetree.Tree{}
	for _, s := range slices.Concat(longest, last) {
		tree[string(s.Metric["queue"])] = &v1alpha1.Queue{Spec: v1alpha1.QueueSpec{Parent: string(s.Metric["parent"])}}
	}
	return tree
}

func (q *inquiry) sum(ctx context.Context, record string) map[string]float64 {
	sums := map[string]float64{}
	for _, s := range q.ask(ctx, "sum by (queue) (sum_over_time(%s%s[%s]))", record, q.selector, promDuration(q.Length())) {
		sums[string(s.Metric["queue"])] = float64(s.Value)
	}
	return sums
}

// ask leaves out what is no number.
func (q *inquiry) ask(ctx context.Context, format string, parts ...any) model.Vector {
	if q.err != nil {
		return nil
	}
	value, warnings, err := q.Query(ctx, fmt.Sprintf(format, parts...), q.Until)
	q.note(warnings, err)
	vector, _ := value.(model.Vector)
	return slices.DeleteFunc(vector, func(s *model.Sample) bool { return math.IsNaN(float64(s.Value)) || math.IsInf(float64(s.Value), 0) })
}

func (q *inquiry) note(warnings prometheus.Warnings, err error) {
	q.warnings = append(q.warnings, warnings...)
	if err != nil {
		q.err = q.explain(err)
	}
}

// samplesOfPeriod is how finely a period is searched for gaps.
const samplesOfPeriod = 2000

// gaps says in which parts of the period Prometheus saw no leader.
func (q *inquiry) gaps(ctx context.Context) (notes []string) {
	// A step must hold a scrape.
	step := min(q.Length(), max(q.Length()/samplesOfPeriod, 2*time.Minute)).Truncate(time.Second)
	start := q.Until.Add(step - q.Length().Truncate(step))
	query := fmt.Sprintf("max(max_over_time(muster_leader%s[%s])) == 1", q.selector, promDuration(step))
	value, warnings, err := q.QueryRange(ctx, query, prometheus.Range{Start: start, End: q.Until, Step: step})
	q.note(warnings, err)
	if err != nil {
		return nil
	}
	matrix, _ := value.(model.Matrix)
	if len(matrix) == 0 || len(matrix[0].Values) == 0 {
		q.err = fmt.Errorf("no sample of muster_leader from %s to %s is in the Prometheus at %s: check that it scraped the scheduler then, and any --match",
			times.Stamp(q.Since), times.Stamp(q.Until), q.name)
		return nil
	}
	seen := matrix[0].Values
	first, last := seen[0].Timestamp.Time().In(q.Since.Location()), seen[len(seen)-1].Timestamp.Time().In(q.Since.Location())
	if first.After(start) || last.Before(q.Until) {
		notes = append(notes, fmt.Sprintf("Prometheus has less history than was asked for: the figures cover at most %s, from %s to %s.",
			roughly(last.Sub(first)+step), times.Stamp(first.Add(-step)), times.Stamp(last)))
	}
	if missing := last.Sub(first) + step - time.Duration(len(seen))*step; missing > 0 {
		notes = append(notes, fmt.Sprintf("Prometheus saw no leader for at least %s in between. Allocation in such a gap counts if the same leader ran all through it.", roughly(missing)))
	}
	return notes
}

func promDuration(d time.Duration) string { return fmt.Sprintf("%ds", d/time.Second) }

func roughly(d time.Duration) string {
	if d > 24*time.Hour {
		d = d.Round(time.Hour)
	}
	return model.Duration(d.Round(time.Minute)).String()
}
