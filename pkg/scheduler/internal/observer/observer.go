// Package observer makes metrics and spans of what goes into the engine and what comes out. It changes no decision.
package observer

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// The pause between two takings of the figures is pauseFactor times what the last one took, within these bounds.
const (
	minPause, maxPause = time.Second, 10 * time.Second
	pauseFactor        = 100
)

// Observer belongs to the scheduling goroutine, but for Collect.
type Observer struct {
	now    func() time.Time
	tracer trace.Tracer

	waits, decisions, binds, reuses *prometheus.HistogramVec
	evictions, evictedPods          *prometheus.CounterVec

	// gangWrites is set before the first Step, if at all.
	gangWrites func() (pending, failed int)

	board     board
	refreshAt time.Time
	freed     freed
	binding   map[types.UID]*placement
}

// New returns the observer of a standby. It is the leader's from the first Step.
func New(now func() time.Time, tracing trace.TracerProvider) *Observer {
	o := &Observer{
		now: now, tracer: tracing.Tracer("muster.dev/scheduler"),
		waits: newWaits(), decisions: newDecisions(), binds: newBinds(), reuses: newReuses(), evictions: newEvictions(), evictedPods: newEvictedPods(),
		board: board{seconds: map[account]float64{}}, freed: freed{}, binding: map[types.UID]*placement{},
	}
	o.reuses.WithLabelValues()
	o.binds.WithLabelValues(bound)
	o.binds.WithLabelValues(failed)
	// These start at 0, or a rate would miss the first eviction for each reason.
	for _, cause := range explain.Causes {
		if cause.Class != "" {
			o.evictions.WithLabelValues(string(cause.Reason))
			o.evictedPods.WithLabelValues(string(cause.Reason))
		}
	}
	return o
}

// CountGangWrites has each scrape ask how the writes of Gang objects stand. It must precede the first Step.
func (o *Observer) CountGangWrites(count func() (pending, failed int)) { o.gangWrites = count }

// Step is the engine's own, at the present time. It may ask to be woken sooner, to bring the figures up to date.
func (o *Observer) Step(e *engine.Engine, events ...event.Event) (actions []action.Action, wake time.Time) {
	began := o.now()
	for _, ev := range events {
		o.hear(e, ev, began)
	}
	actions, wake = e.Step(began, events...)
	ended, placed := o.now(), false
	for _, a := range actions {
		switch a := a.(type) {
		case action.Place:
			placed = true
			o.place(e, a, began, ended)
		case action.Evict:
			for _, eviction := range a.Evictions {
				o.evictions.WithLabelValues(string(eviction.Reason)).Inc()
				o.evictedPods.WithLabelValues(string(eviction.Reason)).Add(float64(len(eviction.Pods)))
			}
		case action.ReportGPUs:
			o.board.setGPUs(a)
		}
	}
	o.decisions.WithLabelValues(strconv.FormatBool(placed)).Observe(ended.Sub(began).Seconds())
	if o.refreshAt.After(ended) {
		return actions, moment.Earliest(wake, o.refreshAt)
	}
	return actions, moment.Earliest(wake, o.refresh(e, began))
}

// hear comes before the engine does, which then forgets what a pod held.
func (o *Observer) hear(e *engine.Engine, ev event.Event, now time.Time) {
	switch ev := ev.(type) {
	case event.PodSet:
		if ev.Pod.Node != "" {
			o.settle(ev.Pod.UID, "", now)
		}
	case event.BindFailed:
		o.settle(ev.UID, "a pod was not bound", now)
	case event.PodGone:
		o.settle(ev.UID, "a pod was deleted", now)
		node, gpus := e.GPUsOf(ev.UID)
		o.freed.add(node, gpus, now)
	case event.NodeGone:
		delete(o.freed, ev.Name)
	}
}

// refresh returns when the figures change with no news, which is when an agent's word lapses.
func (o *Observer) refresh(e *engine.Engine, stepped time.Time) (again time.Time) {
	began, figures := o.now(), e.Figures()
	before := o.board.setFigures(figures, o.now)
	for name := range figures.Queues {
		if before[name] == nil {
			o.waits.WithLabelValues(string(name))
		}
	}
	for name := range before {
		if figures.Queues[name] == nil {
			o.waits.DeleteLabelValues(string(name))
		}
	}
	for _, due := range figures.ReportsDue {
		if due.After(stepped) {
			again = moment.Earliest(again, due)
		}
	}
	o.refreshAt = began.Add(min(max(pauseFactor*o.now().Sub(began), minPause), maxPause))
	return again
}

// label keeps a name that a tenant made up out of the metrics.
func label(queue quota.Name, exists bool) string {
	if exists {
		return string(queue)
	}
	return noQueue
}

// Describe promises nothing, since what is served depends on who leads.
func (*Observer) Describe(chan<- *prometheus.Desc) {}

// Collect serves a scrape. A standby has only muster_leader, so that no sum counts twice.
func (o *Observer) Collect(out chan<- prometheus.Metric) {
	view := o.board.read(o.now)
	if view.Figures == nil {
		out <- leader.Sample(0)
		return
	}
	out <- leader.Sample(1)
	view.collect(out)
	if o.gangWrites != nil {
		pending, failed := o.gangWrites()
		out <- pendingGangWrites.Sample(float64(pending))
		out <- failedGangWrites.Sample(float64(failed))
	}
	for _, c := range []prometheus.Collector{o.waits, o.decisions, o.binds, o.reuses, o.evictions, o.evictedPods} {
		c.Collect(out)
	}
}
