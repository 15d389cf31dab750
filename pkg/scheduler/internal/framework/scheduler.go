// Package framework joins the engine to kube-scheduler. It has the plugins that take pods through their cycles,
// and every use of kube-scheduler's internals but those of package rules. contract_test.go checks what it assumes of them.
//
// The engine takes the place of the scheduling queue. When kube-scheduler asks for its next pod, on the leader and after every
// watch has synced, it gets those of the current placement. A pod therefore enters a scheduling cycle once, with its
// node known, and a waiting pod costs kube-scheduler nothing.
package framework

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	upstream "k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/profiles"
	"github.com/muster-scheduler/muster/pkg/internal/kube/rules"
)

// Scheduler is kube-scheduler with Muster's plugins. Its methods belong to the scheduling goroutine, unless they say otherwise.
type Scheduler struct {
	// Upstream is for app.Run.
	Upstream *scheduler.Scheduler
	// Effective has the profiles as --write-config-to shows them.
	Effective []schedulerconfig.KubeSchedulerProfile
	Policy    *profiles.Set
	// Handle is that of one profile. They all share the clients and the informers.
	Handle fwk.Handle
	// Rules is set by Attach.
	Rules *rules.Rules

	snapshot  *schedulercache.Snapshot
	cycles    *cycles
	outOfTree outOfTree
	events    *gangEvents
	listener  Listener
	waiting   map[types.UID]*corev1.Pod
}

// Attach diverts the queue to the listener, before the scheduler runs. The caller keeps up waiting, with its unbound pods.
// Next is called for each scheduling cycle. It blocks until it has a pod from NextPlanned, and returns nil on a stop.
func (s *Scheduler) Attach(ctx context.Context, listener Listener, waiting map[types.UID]*corev1.Pod, next func(klog.Logger) (*corev1.Pod, error)) {
	s.listener, s.waiting, s.events = listener, waiting, &gangEvents{notes: map[types.UID]string{}}
	u := s.Upstream
	s.Rules = rules.New(ctx, s.Policy, u.Profiles, s.snapshot, waiting)
	u.Cache = reportingCache{bucketedCache{u.Cache}, listener}
	u.SchedulingQueue = divertedQueue{u.SchedulingQueue, listener, len(s.outOfTree) > 0}
	for name, profile := range u.Profiles {
		profile.SetPodActivator(u.SchedulingQueue)
		u.Profiles[name] = terseProfile{profile, s.events}
	}
	u.FailureHandler = s.failed
	u.NextEntity = func(logger klog.Logger) (upstream.QueuedEntityInfo, error) {
		pod, err := next(logger)
		if pod == nil {
			return nil, err // With no error, this is how kube-scheduler's own queue says that it is closed.
		}
		info, _ := upstream.NewPodInfo(pod) // A pod whose affinity does not parse has not passed the planner's PreFilter.
		queued := upstream.QueueingParams{Timestamp: time.Now(), Attempts: 1, InitialAttemptTimestamp: &pod.CreationTimestamp.Time}
		return &upstream.QueuedPodInfo{PodInfo: info, QueueingParams: queued}, nil
	}
}

// Refresh brings the rules up to date with the cache.
func (s *Scheduler) Refresh(logger klog.Logger) error {
	err := s.Upstream.Cache.UpdateSnapshot(logger, s.snapshot)
	s.Rules.Reset()
	metrics.UnschedulablePods().Set(float64(len(s.waiting)))
	return err
}

// Begin makes a Place the current placement.
func (s *Scheduler) Begin(place action.Place) {
	guarded := slices.ContainsFunc(place.Bindings, func(b action.Binding) bool { return s.outOfTree.guards(b.Pod.Profile) })
	s.events.expect(place)
	s.cycles.placement = newPlacement(s.Handle, place.Bindings, guarded)
}

// NextPlanned returns the next pod of the current placement, or nil once the engine may plan another.
func (s *Scheduler) NextPlanned(ctx context.Context) *corev1.Pod {
	if s.cycles.placement == nil {
		return nil
	}
	binding, dropped := s.cycles.placement.next(ctx)
	if binding != nil {
		return s.waiting[binding.Pod.UID]
	}
	for _, b := range dropped {
		s.events.take(b.Pod.UID)
		s.listener.BindFailed(s.waiting[b.Pod.UID], "")
	}
	s.cycles.placement = nil
	s.cycles.awaitBinds(ctx)
	return nil
}

// failed replaces kube-scheduler's handler, which would requeue the pod alone and call it Unschedulable.
// By now the pod is unreserved and out of the cache.
func (s *Scheduler) failed(ctx context.Context, profile upstream.Framework, info *upstream.QueuedPodInfo, status *fwk.Status, _ *fwk.NominatingInfo, start time.Time) {
	s.events.take(info.Pod.UID)
	cause := causeOf(status)
	if cause != "" {
		klog.FromContext(ctx).Info("A planned pod was not bound", "pod", klog.KObj(info.Pod), "cause", cause)
		metrics.PodScheduleError(profile.ProfileName(), metrics.SinceInSeconds(start))
	}
	s.listener.BindFailed(info.Pod, cause)
}

// Traits returns what the out-of-tree plugins of a pod's profile add to its traits.
func (s *Scheduler) Traits(pod *corev1.Pod) workload.OutOfTree { return s.outOfTree.traits(pod) }

// Serves reports whether a pod names one of the profiles. Any goroutine may call it.
func (s *Scheduler) Serves(pod *corev1.Pod) bool {
	return s.Upstream.Profiles.HandlesSchedulerName(pod.Spec.SchedulerName)
}

// Node returns the cache's copy of a node, or nil.
func (s *Scheduler) Node(name types.NodeName) *corev1.Node {
	info, err := s.Upstream.Cache.GetNode(string(name))
	if err != nil {
		return nil
	}
	return info.Node()
}

// BoundPod returns the cache's copy of a pod, or nil if it has none or the pod is only assumed. Only this goroutine
// assumes pods, so one that is not assumed at the first look is not at the second.
func (s *Scheduler) BoundPod(pod *corev1.Pod) *corev1.Pod {
	if assumed, err := s.Upstream.Cache.IsAssumedPod(pod); assumed || err != nil {
		return nil
	}
	cached, _ := s.Upstream.Cache.GetPod(pod)
	return cached
}

// CachedPod returns the cache's copy of a pod that is bound or assumed.
func (s *Scheduler) CachedPod(pod *corev1.Pod) (*corev1.Pod, error) {
	return s.Upstream.Cache.GetPod(pod)
}
