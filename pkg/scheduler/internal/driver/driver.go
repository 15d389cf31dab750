// Package driver runs the engine inside kube-scheduler.
//
// The engine takes the place of the scheduling queue. When kube-scheduler asks for its next pod, on
// the leader and after every watch has synced, the driver steps the engine until it places a gang,
// and then hands out that gang's pods. A pod therefore enters a scheduling cycle once, with its
// node known, and a waiting pod costs kube-scheduler nothing.
package driver

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"github.com/muster-scheduler/muster/pkg/internal/engine"
	"github.com/muster-scheduler/muster/pkg/internal/plugins"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/groups"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/observer"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/owners"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/puller"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/tainter"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/watchdog"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/writer"
)

// driver belongs to the scheduling goroutine, but for its inbox.
type driver struct {
	ctx       context.Context
	scheduler *scheduler.Scheduler
	snapshot  *schedulercache.Snapshot
	pods      corelisters.PodLister
	nodes     corelisters.NodeLister
	devices   fwk.SharedDRAManager
	client    kubernetes.Interface
	dynamic   dynamic.Interface
	// feeds are the watches of our own.
	feeds []*feed

	inbox   *inbox
	engine  *engine.Engine
	rules   *plugins.Rules
	shared  *plugins.Shared
	writer  *writer.Writer
	puller  *puller.Puller
	tainter *tainter.Tainter
	heralds heralds
	owners  *owners.Store
	groups  *groups.Reporter
	derivations
	observer *observer.Observer
	watchdog *watchdog.Watchdog

	lead, takeOver sync.Once
	// leads is set, for any goroutine, once this process is the leader.
	leads atomic.Bool
	// awaitLease blocks until this process surely leads, or the context ends.
	awaitLease func(context.Context) error
	// waiting has the objects of our unbound pods, as the engine last heard of them.
	waiting map[types.UID]*corev1.Pod
	round   *plugins.Round
	wake    time.Time
}

// Attach hooks the engine into a scheduler that has been set up and not yet run.
func Attach(ctx context.Context, s *scheduler.Scheduler, shared *plugins.Shared, watcher *observer.Observer, dog *watchdog.Watchdog, awaitLease func(context.Context) error) error {
	var handle fwk.Handle
	for _, profile := range s.Profiles {
		handle = profile // The profiles share all that we take from one.
	}
	snapshot, ok := handle.SnapshotSharedLister().(*schedulercache.Snapshot)
	if !ok {
		return errors.New("kube-scheduler's snapshot is of an unknown type")
	}
	core := handle.SharedInformerFactory().Core().V1()
	d := &driver{
		ctx:        ctx,
		scheduler:  s,
		snapshot:   snapshot,
		pods:       core.Pods().Lister(),
		nodes:      core.Nodes().Lister(),
		devices:    handle.SharedDRAManager(),
		client:     handle.ClientSet(),
		inbox:      newInbox(),
		watchdog:   dog,
		shared:     shared,
		observer:   watcher,
		awaitLease: awaitLease,
		heralds:    heralds{notes: map[types.UID]string{}},
		waiting:    map[types.UID]*corev1.Pod{},
	}
	d.derivations = derivations{pending: map[types.UID]bool{}, warned: map[warning]struct{}{}}
	d.rules = plugins.NewRules(ctx, s.Profiles, snapshot, d.waiting)
	shared.Options.Features, shared.Options.TaintHeldNodes = plugins.DeviceFeatures(), true
	shared.Options.DryRunBinds, shared.Options.SearchBudget = true, engine.DefaultSearchBudget
	d.engine = engine.New(shared.Profiles, shared.Options, d.rules)
	var err error
	if d.writer, err = writer.New(handle.KubeConfig(), d.pods, handle.EventRecorder()); err != nil {
		return err
	}
	if d.puller, err = puller.New(handle.KubeConfig(), d.pods, d.nodes, handle.EventRecorder(), shared.Options.PrefetchPods); err != nil {
		return err
	}
	if d.tainter, err = tainter.New(handle.KubeConfig(), core.Nodes()); err != nil {
		return err
	}
	if d.dynamic, err = dynamic.NewForConfig(handle.KubeConfig()); err != nil {
		return err
	}
	if d.groups, err = groups.New(handle.KubeConfig(), slices.Collect(maps.Keys(s.Profiles))); err != nil {
		return err
	}
	d.owners = owners.New(ctx, d.dynamic, handle.ClientSet().Discovery(), d.pods, shared.Fields, d.inbox.podChanged)
	if err := d.watch(handle); err != nil {
		return err
	}
	for name, profile := range s.Profiles {
		s.Profiles[name] = terseProfile{profile, &d.heralds}
	}
	s.Cache = tappedCache{s.Cache, d.inbox}
	s.SchedulingQueue = tappedQueue{s.SchedulingQueue, d.inbox}
	s.NextEntity, s.FailureHandler = d.next, d.failed
	return nil
}

// next blocks until a pod has a planned node. It returns nil once the scheduler is stopping.
func (d *driver) next(logger klog.Logger) (framework.QueuedEntityInfo, error) {
	d.lead.Do(d.start)
	defer d.watchdog.Busy(0) // The pod's scheduling cycle runs on this goroutine too.
	for d.ctx.Err() == nil {
		if pod := d.nextOfRound(); pod != nil {
			// A pod whose affinity does not parse has not passed the planner's PreFilter.
			info, _ := framework.NewPodInfo(pod)
			queued := framework.QueueingParams{Timestamp: time.Now(), Attempts: 1, InitialAttemptTimestamp: &pod.CreationTimestamp.Time}
			return &framework.QueuedPodInfo{PodInfo: info, QueueingParams: queued}, nil
		}
		d.watchdog.Idle()
		if !d.inbox.wait(d.ctx, d.wake) {
			continue
		}
		// The process may have been frozen while it waited, and another may lead by now.
		leads := d.awaitLease(d.ctx) == nil
		if !leads {
			break
		}
		if err := d.step(logger); err != nil {
			return nil, err
		}
	}
	return nil, nil //nolint:nilnil // This is how kube-scheduler's own queue says that it is closed.
}

func (d *driver) nextOfRound() *corev1.Pod {
	if d.round == nil {
		return nil
	}
	binding, dropped := d.round.Next()
	if binding != nil {
		return d.waiting[binding.Pod.UID]
	}
	for _, b := range dropped {
		d.heralds.dismiss(b.Pod.UID)
		d.inbox.bindFailed(d.waiting[b.Pod.UID], "")
	}
	d.round = nil
	d.shared.AwaitBinds(d.ctx)
	return nil
}

func (d *driver) step(logger klog.Logger) error {
	news := d.inbox.drain()
	d.watchdog.Busy(news.size() + len(d.waiting))
	events := d.translate(news)
	// The snapshot comes second, so that the rules know at least what the engine does. Where they know
	// more, the inbox has the news by now, and another step follows.
	err := d.scheduler.Cache.UpdateSnapshot(logger, d.snapshot)
	d.rules.Reset()
	var actions []engine.Action
	actions, d.wake = d.observer.Step(d.engine, events...)
	metrics.UnschedulablePods().Set(float64(len(d.waiting)))
	for _, action := range actions {
		switch action := action.(type) {
		case engine.Place:
			logger.V(2).Info("Placing", "gang", klog.KRef(action.Gang.Namespace, action.Gang.Name), "pods", len(action.Bindings))
			d.writer.Withdraw(action.Gang)
			d.heralds.appoint(action)
			d.round = d.shared.Begin(d.scheduler.Profiles[string(action.Bindings[0].Pod.Profile)], action)
		case engine.Refuse:
			logger.V(3).Info("Waiting", "gang", klog.KRef(action.Gang.Namespace, action.Gang.Name), "why", action.Message)
			d.writer.Refuse(action)
		case engine.Release:
			logger.Info("Deallocating a claim that no pod on a node uses", "claim", klog.KObj(action.Claim))
			d.writer.Release(action)
		case engine.Notify:
			logger.Info("Giving notice", "gang", klog.KRef(action.Gang.Namespace, action.Gang.Name), "by", action.By, "why", action.Message)
			d.writer.Notify(action)
		case engine.Withdraw:
			d.writer.Reprieve(action)
		case engine.Evict:
			for _, e := range action.Evictions {
				logger.Info("Evicting", "gang", klog.KRef(e.Gang.Namespace, e.Gang.Name), "pods", len(e.Pods), "why", e.Message)
			}
			d.writer.Evict(action, d.tainter.Await())
		case engine.Taint:
			d.tainter.Set(action.Node, action.Held)
		case engine.Prefetch:
			d.puller.Order(action)
		case engine.Diagnose:
			d.writer.Diagnose(action)
		case engine.NodeNews:
			logger.Info("News of a node", "node", action.Node, "reason", action.Reason, "message", action.Message)
			d.writer.Tell(action)
		case engine.Preempted:
			d.writer.Preempted(action)
		case engine.Report:
			d.writer.Report(action)
		case engine.CheckOwner:
			go d.checkOwner(action)
		case engine.DryRun:
			go d.dryRun(action)
		case engine.Mark:
			d.writer.Mark(action)
		}
	}
	if d.engine.CaughtUp() { // Every gang has had a turn, so it is known which of the last leader's pulls and taints are still wanted.
		d.takeOver.Do(func() {
			go d.puller.Run(d.ctx)
			d.tainter.RemoveStale()
		})
	}
	return err
}

// failed replaces kube-scheduler's handler, which would requeue the pod alone and call it Unschedulable.
// By now the pod is unreserved and out of the cache.
func (d *driver) failed(ctx context.Context, profile framework.Framework, info *framework.QueuedPodInfo, status *fwk.Status, _ *fwk.NominatingInfo, start time.Time) {
	d.heralds.dismiss(info.Pod.UID)
	cause := plugins.Cause(status)
	if cause != "" {
		klog.FromContext(ctx).Info("A planned pod was not bound", "pod", klog.KObj(info.Pod), "cause", cause)
		metrics.PodScheduleError(profile.ProfileName(), metrics.SinceInSeconds(start))
	}
	d.inbox.bindFailed(info.Pod, cause)
}
