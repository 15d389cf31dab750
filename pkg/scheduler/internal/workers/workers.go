// Package workers hands the items of a work queue to a function.
package workers

import (
	"context"
	"sync"

	"k8s.io/client-go/util/workqueue"
)

// Work handles one item after another, until the queue is shut down.
func Work[T comparable](ctx context.Context, queue workqueue.TypedInterface[T], handle func(context.Context, T)) {
	for item, stopped := queue.Get(); !stopped; item, stopped = queue.Get() {
		handle(ctx, item)
		queue.Done(item)
	}
}

// Run has so many goroutines Work until the context ends. It then shuts the queue down, and waits for them.
func Run[T comparable](ctx context.Context, count int, queue workqueue.TypedInterface[T], handle func(context.Context, T)) {
	var group sync.WaitGroup
	for range count {
		group.Go(func() { Work(ctx, queue, handle) })
	}
	<-ctx.Done()
	queue.ShutDown()
	group.Wait()
}
