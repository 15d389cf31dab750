package monitor

import (
	"context"
	"time"

	"k8s.io/client-go/dynamic"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

const requestTimeout, farewellTimeout = 15 * time.Second, 2 * time.Second

// Run samples the node and writes its GPUNode until the context ends. It hands each sample to observe, which may be nil.
// It needs to get and to apply the GPUNode, and to get the Node.
func (m *Monitor) Run(ctx context.Context, client dynamic.Interface, observe func(Snapshot)) {
	r := &runner{
		Monitor: m, observe: observe, pacer: newPacer(m.config.Node, m.config.Timing),
		store: &store{client: client, node: m.config.Node, owner: m.config.NodeUID},
	}
	ticker := time.NewTicker(m.config.Timing.Sample)
	defer ticker.Stop()
	r.recall(ctx)
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
			r.sample(ctx)
		case conclude := <-r.pending:
			r.pending = nil
			conclude()
		case <-ctx.Done():
		}
	}
	r.withdrawIdleness(ctx)
}

// runner is the state of Run. Requests are made aside, so that none holds up sampling.
type runner struct {
	*Monitor
	observe func(Snapshot)
	store   *store
	pacer   *pacer
	// pending is nil unless a request is under way. It delivers what Run's goroutine is to do with the answer.
	pending chan func()
	// Nothing is written until the stored status has been adopted, and then only what was sampled since.
	adopted  bool
	writable *Snapshot
}

func (r *runner) request(ctx context.Context, do func(context.Context) (conclude func())) {
	pending := make(chan func(), 1)
	r.pending = pending
	go func() {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		pending <- do(ctx)
	}()
}

func (r *runner) sample(ctx context.Context) {
	snapshot := r.Sample(ctx, time.Now())
	// A reading that was cut short says nothing of the node.
	if ctx.Err() != nil {
		return
	}
	if r.observe != nil {
		r.observe(snapshot)
	}
	if r.adopted {
		r.writable = &snapshot
	}
	switch {
	case r.pending != nil:
	case r.adopted:
		r.writeIfDue(ctx)
	default:
		r.recall(ctx)
	}
}

func (r *runner) recall(ctx context.Context) {
	r.request(ctx, func(limited context.Context) func() {
		stored, err := r.store.read(limited)
		return func() {
			r.adopted = err == nil
			if r.adopted {
				r.adopt(stored, time.Now())
			} else {
				r.report(ctx, err)
			}
			if r.sampled.IsZero() {
				r.sample(ctx)
			}
		}
	})
}

func (r *runner) writeIfDue(ctx context.Context) {
	snapshot := r.writable
	status, due := r.pacer.next(*snapshot)
	if !due {
		return
	}
	r.request(ctx, func(limited context.Context) func() {
		err := r.store.write(limited, status)
		return func() {
			r.report(ctx, err)
			if err != nil {
				r.pacer.doubt()
				return
			}
			r.pacer.wrote(status, snapshot.at)
			if r.writable != snapshot {
				r.writeIfDue(ctx)
			}
		}
	})
}

func (r *runner) report(ctx context.Context, err error) {
	if r.config.OnWrite != nil && ctx.Err() == nil {
		r.config.OnWrite(err)
	}
}

// withdrawIdleness takes back all idleness, since nobody will be there to say that a pod has woken.
func (r *runner) withdrawIdleness(ctx context.Context) {
	if r.pending != nil {
		<-r.pending
	}
	if r.writable == nil || r.config.NoFarewell {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
	defer cancel()
	status := withoutIdle(r.writable.Status, "", func(v1alpha1.PodActivity) bool { return true })
	r.report(context.WithoutCancel(ctx), r.store.write(ctx, status))
}
