package framework

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/utils/keymutex"
)

// bindsInFlight keeps the API server busy without queueing in it. Binds wait their turn in order,
// so a crash finds few gangs half bound.
const bindsInFlight = 32

// claimLocks is enough that two claims seldom share one.
const claimLocks = 1024

// cycles is what the scheduling and binding cycles of all profiles have in common.
type cycles struct {
	// placement is used on the scheduling goroutine only. It is nil between two.
	placement *placement
	binds     *semaphore.Weighted
	// joining has the pods that join one claim take turns.
	joining keymutex.KeyMutex
}

func newCycles() *cycles {
	return &cycles{binds: semaphore.NewWeighted(bindsInFlight), joining: keymutex.NewHashed(claimLocks)}
}

// awaitBinds returns once the binds that are queued now have been sent. Planning further ahead would
// start no pod sooner, and each pod in the queue costs a goroutine and a copy.
func (c *cycles) awaitBinds(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second) // Binds that hang must not stop all decisions.
	defer cancel()
	err := c.binds.Acquire(ctx, 1)
	if err == nil {
		c.binds.Release(1)
	}
}
