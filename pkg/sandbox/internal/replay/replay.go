package replay

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-scheduler/muster/pkg/sandbox/internal/controlplane"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/kubelet"
)

const (
	// patience is how long a cluster with waiting jobs may stand still before they are given up. It outlasts
	// kube-scheduler's longest back-off.
	patience = 15 * time.Second
	// gangPatience applies while a gang is partly bound. It outlasts the 2 minutes after which the scheduler evicts one.
	gangPatience = 150 * time.Second
	pollPeriod   = 200 * time.Millisecond
)

type player struct {
	plan   *Plan
	client kubernetes.Interface
	began  time.Time

	mu        sync.Mutex
	record    *record
	submitted int
	lag       time.Duration
	// over freezes the record, which the result then owns.
	over bool
}

// Run plays the plan until every job has run, nothing more can, a node is overfilled, or evictions do not stop. It draws
// progress on out.
func (p *Plan) Run(ctx context.Context, cluster *controlplane.Cluster, out io.Writer) (*Result, error) {
	pl := &player{plan: p, client: cluster.Client, record: newRecord(p)}
	if err := p.Prepare(ctx, cluster); err != nil {
		return nil, err
	}
	if _, err := cluster.Informers.Core().V1().Pods().Informer().AddEventHandler(kubelet.PodHandler(
		func(pod *v1.Pod) { pl.observe(pod, false) },
		func(pod *v1.Pod) { pl.observe(pod, true) },
	)); err != nil {
		return nil, err
	}
	pl.began = kubelet.Now()
	group, ctx := errgroup.WithContext(ctx)
	submitting, stopSubmitting := context.WithCancel(ctx)
	group.Go(func() error {
		if err := pl.submit(submitting); submitting.Err() == nil {
			return err
		}
		return nil
	})
	group.Go(func() error {
		defer stopSubmitting()
		return pl.follow(ctx, out)
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return &Result{record: pl.record, began: pl.began, took: kubelet.Now().Sub(pl.began), lag: pl.lag}, nil
}

func (pl *player) observe(pod *v1.Pod, deleted bool) {
	pl.mu.Lock()
	defer pl.mu.Unlock()
	if !pl.over {
		pl.record.observe(pod, deleted, kubelet.Now())
	}
}

// submit creates one Job at a time, which keeps their order and cannot swamp a slow API server.
func (pl *player) submit(ctx context.Context) error {
	for _, job := range pl.plan.jobs {
		if job.obstacle != "" {
			continue
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pl.plan.due(job.Job, pl.began).Sub(kubelet.Now())):
		}
		object := pl.plan.object(job)
		if _, err := pl.client.BatchV1().Jobs(object.Namespace).Create(ctx, object, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("submitting job %s: %w", job.Name, err)
		}
		pl.mu.Lock()
		pl.submitted++
		pl.record.demandChanged()
		pl.lag = max(pl.lag, kubelet.Now().Sub(pl.plan.due(job.Job, pl.began)))
		pl.record.busy(kubelet.Now())
		pl.mu.Unlock()
	}
	return nil
}

func (pl *player) follow(ctx context.Context, out io.Writer) error {
	first, _ := pl.tally()
	display := newProgress(out, first.total)
	defer display.close()
	return wait.PollUntilContextCancel(ctx, pollPeriod, true, func(context.Context) (bool, error) {
		t, over := pl.tally()
		display.show(t)
		return over, nil
	})
}

func (pl *player) tally() (t tally, over bool) {
	pl.mu.Lock()
	defer pl.mu.Unlock()
	for _, job := range pl.record.jobs {
		switch {
		case job.obstacle != "":
			continue
		case job.settled():
			t.done++
		case job.running > 0:
			t.running++
		}
		t.total++
	}
	t.waiting = max(0, pl.submitted-t.done-t.running)
	t.evictedPods = pl.record.evictedPods
	stalled := pl.submitted == t.total && pl.outOfPatience(kubelet.Now().Sub(pl.record.busyUntil))
	// A refused pod is replaced and refused again, for ever.
	pl.over = t.done == t.total || stalled || len(pl.record.refusals) > 0 || len(pl.record.storms) > 0
	return t, pl.over
}

func (pl *player) outOfPatience(still time.Duration) bool {
	return still > gangPatience || still > patience && len((&Result{record: pl.record}).partlyBound()) == 0
}
