package engine

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// dryRunBindsWith has the engine ask for dry runs. With nil, they go unanswered.
func (w *world) dryRunBindsWith(refuse func(*workload.Pod, types.NodeName) error) {
	w.options.DryRunBinds, w.engine.store.Options.DryRunBinds, w.refuseDryRun = true, true, refuse
}

func (w *world) answerDryRun(run action.DryRun) {
	if w.refuseDryRun == nil {
		return
	}
	answer := event.DryRunEnded{Queue: run.Queue, Gang: run.Gang}
	for _, bind := range run.Binds {
		if err := w.refuseDryRun(bind.Pod, bind.Node); err != nil && answer.Refused == nil {
			answer.Refused, answer.Cause = &bind, err.Error()
		}
	}
	w.events = append(w.events, answer)
}

func TestOnlyItsOwnQueueWaitsForADryRun(t *testing.T) {
	w := withQueues(t, 2, "a: quota: {gpu: 8}", "b: quota: {gpu: 8}")
	w.dryRunBindsWith(nil)
	w.submit(job("low", 1, 8).in("a"), job("first", 1, 1).in("b"))
	w.submit(job("urgent", 1, 8).in("a").priority(9), job("second", 1, 8).in("a").priority(5))
	w.submit(job("other", 1, 1).in("b"))
	w.expectRunning("low=1 other=1")
	w.expectEvicted("")

	w.dryRunBindsWith(func(*workload.Pod, types.NodeName) error { return nil })
	w.events = append(w.events, event.DryRunEnded{Queue: "a", Gang: workload.GangID{Namespace: "team", Name: "urgent"}})
	w.run(time.Second)
	w.expectRunning("urgent=1 second=0 low=0")
}
