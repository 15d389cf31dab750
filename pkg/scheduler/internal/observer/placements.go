package observer

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// The results of a placement.
const bound, failed = "bound", "failed"

// placement is one whose pods are being bound.
type placement struct {
	at      time.Time
	unbound int
	ended   bool
	// whole and bind are nil unless it is traced.
	whole, bind trace.Span
}

func (o *Observer) place(e *engine.Engine, place action.Place, began, ended time.Time) {
	// The API server's clock, which dates the pods, may be ahead.
	created, p := began, &placement{at: ended, unbound: len(place.Bindings)}
	for _, b := range place.Bindings {
		o.binding[b.Pod.UID] = p
		if b.Pod.Created.Before(created) {
			created = b.Pod.Created
		}
	}
	var total currency.Milli
	for _, b := range place.Bindings {
		node, amount := e.GPUsOf(b.Pod.UID)
		total += amount
		o.freed.take(node, amount, func(l lot) {
			for ; l.gpus > 0 && !l.at.Before(created); l.gpus -= currency.Whole {
				o.reuses.WithLabelValues().Observe(ended.Sub(l.at).Seconds())
			}
		})
	}
	queue := place.Bindings[0].Marks.Terms.Queue
	o.waits.WithLabelValues(label(queue, e.HasQueue(queue))).Observe(ended.Sub(created).Seconds())

	// The wait is told of only now, so that a gang costs nothing while it waits, and a new leader tells all of it.
	ctx, whole := o.tracer.Start(context.Background(), "gang", trace.WithTimestamp(created))
	if !whole.IsRecording() {
		return
	}
	whole.SetAttributes(
		attribute.String("k8s.namespace.name", place.Gang.Namespace), attribute.String("muster.gang", place.Gang.Name),
		attribute.String("muster.queue", string(queue)), attribute.Int("muster.pods", len(place.Bindings)), attribute.Float64("muster.gpus", gpus(total)),
	)
	start := func(name string, at time.Time) trace.Span {
		_, span := o.tracer.Start(ctx, name, trace.WithTimestamp(at))
		return span
	}
	start("wait", created).End(trace.WithTimestamp(began))
	start("plan", began).End(trace.WithTimestamp(ended))
	p.whole, p.bind = whole, start("bind", ended)
}

// settle takes the news that a pod is bound or, given a failure, that it will not be.
func (o *Observer) settle(uid types.UID, failure string, now time.Time) {
	p := o.binding[uid]
	if p == nil {
		return
	}
	delete(o.binding, uid)
	p.unbound--
	if p.ended || p.unbound > 0 && failure == "" {
		return
	}
	result := bound
	p.ended = true
	if failure != "" {
		result = failed
	}
	o.binds.WithLabelValues(result).Observe(now.Sub(p.at).Seconds())
	if p.whole == nil {
		return
	}
	for _, span := range []trace.Span{p.bind, p.whole} {
		if failure != "" {
			span.SetStatus(codes.Error, failure)
		}
		span.End(trace.WithTimestamp(now))
	}
}
