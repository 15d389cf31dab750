// Package watchdog notices a scheduling loop that is stuck, so that another process can take over.
//
// Only work is watched. A standby, a new leader that waits for its watches, and a loop that waits for news or for its lease are all healthy.
package watchdog

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// One piece of work may take so long. A new leader's first takes in the whole cluster, and a gang may have thousands of pods.
const (
	allowance          = 30 * time.Second
	allowancePerObject = 10 * time.Millisecond
)

// tick is how often the time is counted. Counting ticks leaves out the time for which the whole process was frozen.
const tick = time.Second

// Watchdog is a health check of the scheduling loop. Its zero value is idle.
type Watchdog struct {
	mu sync.Mutex
	// allowed is 0 while the loop is idle.
	taken, allowed time.Duration
}

// Busy says that the loop begins a piece of work, which may concern that many objects.
func (w *Watchdog) Busy(objects int) { w.begin(allowance + time.Duration(objects)*allowancePerObject) }

// Idle says that the loop waits.
func (w *Watchdog) Idle() { w.begin(0) }

func (w *Watchdog) begin(allowed time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.taken, w.allowed = 0, allowed
}

// Run counts the time until the context ends.
func (w *Watchdog) Run(ctx context.Context) {
	for ticks := time.Tick(tick); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			w.mu.Lock()
			w.taken += tick
			w.mu.Unlock()
		}
	}
}

// Name implements healthz.HealthChecker.
func (*Watchdog) Name() string { return "scheduling-loop" }

// Check fails while one piece of work has taken longer than it may.
func (w *Watchdog) Check(*http.Request) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.allowed > 0 && w.taken > w.allowed {
		return fmt.Errorf("the scheduling loop has been stuck for %s", w.taken)
	}
	return nil
}

// Guard returns a lock that is not renewed while the loop is stuck. At its renew deadline, the leader elector
// then releases the lease, and kube-scheduler exits.
func (w *Watchdog) Guard(lock resourcelock.Interface) resourcelock.Interface {
	return guardedLock{lock, w}
}

type guardedLock struct {
	resourcelock.Interface
	watchdog *Watchdog
}

func (l guardedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if err := l.watchdog.Check(nil); err != nil && record.HolderIdentity == l.Identity() {
		return err
	}
	return l.Interface.Update(ctx, record)
}
