// Package estimator estimates the starts of waiting gangs on a goroutine of its own. The scheduling goroutine only hands it a
// snapshot when it asks for one, and never waits for it.
package estimator

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/journal"
	"github.com/muster-scheduler/muster/pkg/internal/core/estimate"
)

const (
	// leastPause is between two rounds. After a long one the pause is pauseFactor times as long, which leaves it a tenth of one core.
	leastPause  = 5 * time.Second
	pauseFactor = 9
	// longestRound ends one that its own bounds have not. What is published then stands.
	longestRound = time.Minute
	// writesPerSecond is a fifth of what the publisher may make, and mostWrites what one round may give it at once.
	writesPerSecond = 10
	mostWrites      = 200
)

// Estimator asks for a snapshot, estimates, and posts what has changed, over and over.
type Estimator struct {
	estimator *estimate.Estimator
	// post gives the engine events. It must cause a Step even if there are none.
	post      func(...event.Event)
	asked     atomic.Bool
	snapshots chan *journal.Snapshot
}

// New returns one that does nothing until Run.
func New(selector estimate.Selector, post func(...event.Event)) *Estimator {
	return &Estimator{estimator: estimate.New(selector), post: post, snapshots: make(chan *journal.Snapshot, 1)}
}

// Offer is for the scheduling goroutine, whenever the engine has caught up. It takes a snapshot only if one is asked for.
func (e *Estimator) Offer(take func() *journal.Snapshot) {
	asked := e.asked.Swap(false)
	if asked {
		e.snapshots <- take()
	}
}

// Run begins with the Gang objects that the last leader has left, and goes on until the context ends.
func (e *Estimator) Run(ctx context.Context, stored []*v1alpha1.Gang) {
	e.estimator.Relearn(stored, time.Now())
	for pause := leastPause; ; {
		e.asked.Store(true)
		e.post()
		select {
		case <-ctx.Done():
			return
		case s := <-e.snapshots:
			began := time.Now()
			err := e.round(ctx, s, min(mostWrites, writesPerSecond*int(pause/time.Second)))
			if err != nil && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Could not estimate when the waiting gangs will start", "waiting", len(s.Waiting), "running", len(s.Running))
			}
			pause = max(leastPause, pauseFactor*time.Since(began))
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// round turns a panic into an error, since no estimate is worth a scheduler.
func (e *Estimator) round(ctx context.Context, s *journal.Snapshot, writes int) (err error) {
	ctx, cancel := context.WithTimeout(ctx, longestRound)
	defer cancel()
	defer func() {
		cause := recover()
		if cause != nil {
			err = fmt.Errorf("%v\n%s", cause, debug.Stack())
		}
	}()
	starts := e.estimator.Estimate(ctx, s, func(*journal.Job) bool { return true })
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if changes := estimate.Changes(s, starts, writes); len(changes) > 0 {
		e.post(changes...)
	}
	return nil
}
