// Package driver feeds the engine with what the watches see, and hands each of its actions to the part that carries it out.
// It runs on kube-scheduler's scheduling goroutine, whenever that asks for a pod and no placement has one left.
package driver

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/rules"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/estimator"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/framework"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/observer"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/owners"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/podgroups"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/prefetch"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/provisioning"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/publisher"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/scaledownblocker"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/tainter"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/watchdog"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/writer"
)

// driver belongs to the scheduling goroutine, but for its inbox. Until that first asks for a pod, it belongs to the standby.
type driver struct {
	ctx       context.Context
	scheduler *framework.Scheduler
	pods      corelisters.PodLister
	nodes     corelisters.NodeLister
	devices   fwk.SharedDRAManager
	client    kubernetes.Interface
	dynamic   dynamic.Interface
	metadata  metadata.Interface
	// feeds are the watches of our own.
	feeds   []*feed
	gangs   *gangWatch
	standby standby

	inbox     *inbox
	engine    *engine.Engine
	retry     pluginRetry
	writer    *writer.Writer
	puller    *prefetch.Puller
	scaleDown *scaledownblocker.Blocker
	requester *provisioning.Requester
	tainter   *tainter.Tainter
	owners    *owners.Store
	groups    *podgroups.Reporter
	publisher *publisher.Publisher
	estimator *estimator.Estimator
	derivations
	observer *observer.Observer
	watchdog *watchdog.Watchdog
	// outcomeChecks wait for checkOutcomes.
	outcomeChecks chan action.CheckOutcome

	lead, takeOver sync.Once
	// leads is set, for any goroutine, once this process is the leader.
	leads atomic.Bool
	// awaitLease blocks until this process surely leads, or the context ends.
	awaitLease func(context.Context) error
	// waiting has the objects of our unbound pods, as the engine last heard of them.
	waiting map[types.UID]*corev1.Pod
	wake    time.Time
}

// Attach hooks the engine into a scheduler that has been set up and not yet run.
func Attach(ctx context.Context, s *framework.Scheduler, watcher *observer.Observer, dog *watchdog.Watchdog, awaitLease func(context.Context) error) error {
	handle, options := s.Handle, s.Policy.Options
	core := handle.SharedInformerFactory().Core().V1()
	d := &driver{
		ctx:        ctx,
		scheduler:  s,
		pods:       core.Pods().Lister(),
		nodes:      core.Nodes().Lister(),
		devices:    handle.SharedDRAManager(),
		client:     handle.ClientSet(),
		inbox:      newInbox(),
		watchdog:   dog,
		observer:   watcher,
		awaitLease: awaitLease,
		waiting:    map[types.UID]*corev1.Pod{},
	}
	d.outcomeChecks = make(chan action.CheckOutcome, mostOutcomeChecks)
	d.derivations = derivations{pending: map[types.UID]bool{}, last: map[types.UID]workload.Derivation{}, warned: map[warning]struct{}{}}
	s.Attach(ctx, d.inbox, d.waiting, d.next)
	options.Features, options.TaintHeldNodes = rules.DeviceFeatures(), true
	options.DryRunBinds, options.SearchBudget = true, policy.DefaultSearchBudget
	options.PublishGangs, options.RequestNodes = true, options.ProvisioningClass != ""
	newEngine := func() *engine.Engine {
		e := engine.New(s.Policy.Profiles(), options, s.Rules)
		e.KeepJournal() // The estimator needs it.
		return e
	}
	d.estimator = d.newEstimator()
	var err error
	d.requester, err = provisioning.New(handle.KubeConfig(), options.ProvisioningClass, d.pods, func(refusal action.Refuse) { d.writer.Refuse(refusal) })
	if err != nil {
		return err
	}
	d.scaleDown, err = scaledownblocker.New(handle.KubeConfig(), core.Nodes())
	if err != nil {
		return err
	}
	d.writer, err = writer.New(handle.KubeConfig(), d.pods, handle.EventRecorder(), d.requester.Consumed)
	if err != nil {
		return err
	}
	d.puller, err = prefetch.New(handle.KubeConfig(), d.pods, d.nodes, handle.EventRecorder(), options.PrefetchPods)
	if err != nil {
		return err
	}
	d.tainter, err = tainter.New(handle.KubeConfig(), core.Nodes())
	if err != nil {
		return err
	}
	d.dynamic, err = dynamic.NewForConfig(handle.KubeConfig())
	if err != nil {
		return err
	}
	d.metadata, err = metadata.NewForConfig(handle.KubeConfig())
	if err != nil {
		return err
	}
	d.groups, err = podgroups.New(handle.KubeConfig(), d.profileNames(), d.pods)
	if err != nil {
		return err
	}
	d.publisher, err = publisher.New(handle.KubeConfig())
	if err != nil {
		return err
	}
	watcher.CountGangWrites(d.publisher.Writes)
	d.owners = owners.New(ctx, d.dynamic, handle.ClientSet().Discovery(), d.pods, s.Policy.Fields, d.inbox.PodChanged, d.workloadEdited)
	if err := d.watch(handle); err != nil {
		return err
	}
	d.standBy(newEngine, core.Pods().Informer(), core.Nodes().Informer())
	return nil
}

func (d *driver) profileNames() (names []string) {
	for _, profile := range d.scheduler.Effective {
		names = append(names, profile.SchedulerName)
	}
	return names
}

// next blocks until a pod has a planned node. It returns nil once the scheduler is stopping.
func (d *driver) next(logger klog.Logger) (*corev1.Pod, error) {
	d.lead.Do(d.start)
	defer d.watchdog.Busy(0) // The pod's scheduling cycle runs on this goroutine too.
	for d.ctx.Err() == nil {
		pod := d.scheduler.NextPlanned(d.ctx)
		if pod != nil {
			return pod, nil
		}
		d.watchdog.Idle()
		woken := d.inbox.wait(d.ctx, d.retry.wake(d.wake))
		if !woken {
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
	return nil, nil //nolint:nilnil // There is no pod, and nothing is wrong.
}

func (d *driver) step(logger klog.Logger) error {
	news := d.inbox.drain()
	d.watchdog.Busy(news.size() + len(d.waiting) + len(d.standby.nodes) + len(d.standby.boundPods))
	d.retry.addDue(time.Now(), news)
	events := d.translate(news)
	// The snapshot comes second, so that the rules know at least what the engine does. Where they know
	// more, the inbox has the news by now, and another step follows.
	err := d.scheduler.Refresh(logger)
	var actions []action.Action
	actions, d.wake = d.observer.Step(d.engine, events...)
	refused := d.scheduler.Rules.TakeOutOfTreeRefusal()
	if refused {
		d.retry.arm(time.Now())
	}
	for _, a := range actions {
		switch a := a.(type) {
		case action.Place:
			logger.V(2).Info("Placing", "gang", klog.KRef(a.Gang.Namespace, a.Gang.Name), "pods", len(a.Bindings))
			d.requester.Withdraw(a.Gang)
			d.writer.CancelRefusal(a.Gang)
			d.scheduler.Begin(a)
		case action.Refuse:
			logger.V(3).Info("Waiting", "gang", klog.KRef(a.Gang.Namespace, a.Gang.Name), "why", a.Message)
			d.requester.Refuse(a)
		case action.Deallocate:
			logger.Info("Deallocating a claim that no pod on a node uses", "claim", klog.KObj(a.Claim))
			d.writer.Deallocate(a)
		case action.GiveNotice:
			logger.Info("Giving notice", "gang", klog.KRef(a.Gang.Namespace, a.Gang.Name), "by", a.By, "why", a.Message)
			d.writer.GiveNotice(a)
		case action.WithdrawNotice:
			d.writer.WithdrawNotice(a)
		case action.Evict:
			for _, e := range a.Evictions {
				logger.Info("Evicting", "gang", klog.KRef(e.Gang.Namespace, e.Gang.Name), "pods", len(e.Pods), "why", e.Message)
			}
			d.writer.Evict(a, d.tainter.Await())
		case action.Taint:
			d.tainter.Set(a.Node, a.Held)
		case action.BlockScaleDown:
			d.scaleDown.Set(a.Node, a.Blocked)
		case action.Prefetch:
			d.puller.Order(a)
		case action.ReportUnderuse:
			d.writer.ReportUnderuse(a)
		case action.ReportNode:
			logger.Info("News of a node", "node", a.Node, "reason", a.Reason, "message", a.Message)
			d.writer.ReportNode(a)
		case action.ReportPreemption:
			d.writer.ReportPreemption(a)
		case action.ReportQueues:
			d.writer.ReportQueues(a)
		case action.ReportBooking:
			logger.Info("News of a booking", "booking", a.Name, "phase", a.Status.Phase, "message", a.Status.Message)
			d.writer.ReportBooking(a)
		case action.ReportAttempt:
			logAttempt(logger, a)
		case action.PublishGang:
			d.publisher.Set(a.Name, a.Status)
			d.groups.Set(a.Name, a.Status)
		case action.DeleteGang:
			d.publisher.Delete(a.Name)
			d.groups.Delete(a.Name)
		case action.CheckOutcome:
			d.queueOutcomeCheck(a)
		case action.CheckOwner:
			go d.checkOwner(a)
		case action.DryRun:
			go d.dryRun(a)
		case action.Mark:
			d.writer.Mark(a)
		}
	}
	if d.engine.CaughtUp() { // Every gang has had a turn, so it is known which of the last leader's pulls, requests and holds are still wanted.
		d.estimator.Offer(d.engine.Snapshot)
		d.takeOver.Do(func() {
			go d.puller.Run(d.ctx)
			go d.requester.Run(d.ctx)
			d.tainter.RemoveStale()
			d.scaleDown.ReleaseStale()
		})
	}
	return err
}
