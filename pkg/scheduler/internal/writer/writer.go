// Package writer makes the scheduler's changes to pods, claims, queues and bookings, binds aside, away from the scheduling goroutine.
package writer

import (
	"context"
	"encoding/json"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/kubernetes/pkg/apis/core/validation"
	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/rayjobs"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/workers"
)

const (
	// The writer has its own, lower, rate limit, so explanations never hold up binds.
	writesPerSecond = 100
	workerCount     = 4
	// podWorkers lets all the ranks of a large gang be removed within the second for which the Job controller gathers their exits.
	podWorkers = 32
)

// Writer explains why pods wait, notifies, evicts and marks bound ones, and reports on queues.
type Writer struct {
	client kubernetes.Interface
	// urgent makes the writes that must come before the Job controller's next look at a pod. It has the rate limit of binds.
	urgent   kubernetes.Interface
	dynamic  dynamic.Interface
	pods     corelisters.PodLister
	recorder events.EventRecorder
	rayJobs  *rayjobs.Watcher
	// consumed names the ProvisioningRequest that stands for a waiting pod, if any does.
	consumed func(*workload.Pod) (name string, known bool)
	// jobTerms has those of the Jobs that were last evicted, by UID.
	jobTerms *lru.Cache

	mu             sync.Mutex
	explanations   map[workload.GangID]*explanation
	gangs          workqueue.TypedDelayingInterface[workload.GangID]
	podWrites      map[types.UID]*writeList
	podQueue       workqueue.TypedRateLimitingInterface[types.UID]
	reports        map[quota.Name]report
	queues         workqueue.TypedDelayingInterface[quota.Name]
	bookingReports map[string]*action.ReportBooking
	bookings       workqueue.TypedDelayingInterface[string]
	quarantines    map[types.NodeName]v1alpha1.Quarantine
	nodes          workqueue.TypedDelayingInterface[types.NodeName]
	claims         workqueue.TypedDelayingInterface[*resourceapi.ResourceClaim]
}

// New returns a writer that queues its work until Run.
func New(connection *rest.Config, pods corelisters.PodLister, recorder events.EventRecorder, consumed func(*workload.Pod) (name string, known bool)) (*Writer, error) {
	urgent, err := kubernetes.NewForConfig(connection)
	if err != nil {
		return nil, err
	}
	connection = rest.CopyConfig(connection)
	connection.QPS = min(connection.QPS, writesPerSecond)
	connection.Burst = max(1, int(connection.QPS))
	client, err := kubernetes.NewForConfig(connection)
	if err != nil {
		return nil, err
	}
	statuses, err := dynamic.NewForConfig(connection)
	if err != nil {
		return nil, err
	}
	rayJobs, err := rayjobs.NewWatcher(client, statuses)
	return &Writer{
		rayJobs:        rayJobs,
		dynamic:        statuses,
		client:         client,
		urgent:         urgent,
		pods:           pods,
		recorder:       recorder,
		consumed:       consumed,
		jobTerms:       lru.New(rememberedJobs),
		explanations:   map[workload.GangID]*explanation{},
		gangs:          workqueue.NewTypedDelayingQueue[workload.GangID](),
		podWrites:      map[types.UID]*writeList{},
		podQueue:       workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.UID](retryAfter/10, 3*retryAfter)),
		reports:        map[quota.Name]report{},
		queues:         workqueue.NewTypedDelayingQueue[quota.Name](),
		bookingReports: map[string]*action.ReportBooking{},
		bookings:       workqueue.NewTypedDelayingQueue[string](),
		quarantines:    map[types.NodeName]v1alpha1.Quarantine{},
		nodes:          workqueue.NewTypedDelayingQueue[types.NodeName](),
		claims:         workqueue.NewTypedDelayingQueue[*resourceapi.ResourceClaim](),
	}, err
}

// Run writes until the context ends.
func (w *Writer) Run(ctx context.Context) {
	var group sync.WaitGroup
	for range workerCount {
		group.Go(func() { workers.Work(ctx, w.gangs, w.explain) })
	}
	for range podWorkers {
		group.Go(func() { workers.Work(ctx, w.podQueue, w.carryOut) })
	}
	group.Go(func() { workers.Work(ctx, w.queues, w.writeStatus) })
	group.Go(func() { workers.Work(ctx, w.bookings, w.writeBooking) })
	group.Go(func() { workers.Work(ctx, w.claims, w.deallocate) })
	group.Go(func() { workers.Work(ctx, w.nodes, w.writeQuarantine) })
	group.Go(func() { w.rayJobs.Run(ctx) })
	<-ctx.Done()
	w.gangs.ShutDown()
	w.podQueue.ShutDown()
	w.queues.ShutDown()
	w.bookings.ShutDown()
	w.claims.ShutDown()
	w.nodes.ShutDown()
	group.Wait()
}

// edits set entries, or with nil remove them.
type edits map[string]*string

// metadata makes a patch fail unless the pod is still the one that it was written for.
type metadata struct {
	UID             types.UID `json:"uid"`
	ResourceVersion string    `json:"resourceVersion,omitempty"`
	Annotations     edits     `json:"annotations,omitempty"`
	Labels          edits     `json:"labels,omitempty"`
	// A strategic merge patch leaves the other finalizers as they are.
	AddFinalizers    []string `json:"finalizers,omitempty"`
	RemoveFinalizers []string `json:"$deleteFromPrimitiveList/finalizers,omitempty"`
}

type podPatch struct {
	Metadata metadata          `json:"metadata"`
	Status   *corev1.PodStatus `json:"status,omitempty"`
	// untrack has the pod taken out of its Job's count by the same write.
	untrack bool
	// forced is set if the pod is about to be deleted without its kubelet.
	forced bool
}

func withConditions(meta metadata, conditions ...corev1.PodCondition) podPatch {
	return podPatch{Metadata: meta, Status: &corev1.PodStatus{Conditions: conditions}}
}

func (p podPatch) untracked() podPatch {
	p.untrack = true
	return p
}

func (w *Writer) patch(ctx context.Context, pod *workload.Pod, patch podPatch) (*corev1.Pod, error) {
	return patchPod(ctx, w.client, pod, patch)
}

func patchPod(ctx context.Context, client kubernetes.Interface, pod *workload.Pod, patch podPatch) (*corev1.Pod, error) {
	patch.Metadata.UID = pod.UID
	text, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	// The status subresource takes annotations too, and is the one that schedulers may write.
	return client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, text, metav1.PatchOptions{}, "status")
}

// stopping is true once the scheduler shuts down. A write that this cuts short is no fault, and the next leader makes it again.
func stopping(ctx context.Context) bool { return ctx.Err() != nil }

// current returns the pod as last seen, or nil if it has ended or been replaced.
func (w *Writer) current(pod *workload.Pod) *corev1.Pod {
	if object, err := w.pods.Pods(pod.Namespace).Get(pod.Name); err == nil && object.UID == pod.UID {
		return object
	}
	return nil
}

func (w *Writer) warn(pod *corev1.Pod, reason, action, message string) {
	w.recorder.Eventf(pod, nil, corev1.EventTypeWarning, reason, action, "%s", clip(message))
}

// Caution tells of something about a pod that does not keep it from running.
func (w *Writer) Caution(pod *corev1.Pod, message string) {
	w.warn(pod, string(reasons.MarkerIgnored), "Scheduling", "pod "+pod.Name+" goes on, but "+message)
}

func clip(message string) string {
	return strings.ToValidUTF8(message[:min(len(message), validation.NoteLengthLimit)], "")
}
