package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/cli/internal/plan/expand"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/jobpolicy"
)

// stuckAfter is how long after its grace period a pod is still expected to go.
const stuckAfter = 30 * time.Second

// podResult is what became of one of Muster's pods. Its replacement shares it.
type podResult struct {
	*workload.Pod
	fromFiles bool
	// refusal is what the pod says at first, if it has to wait.
	refusal        explanation
	start, restart *placement
	noticeAt       time.Time
	eviction       *eviction
}

// explanation says why a pod waits or is evicted.
type explanation struct {
	reason  reasons.Reason
	message string
}

type placement struct {
	at      time.Time
	node    types.NodeName
	queue   quota.Name
	devices []string
}

type eviction struct {
	explanation
	placement
	notice time.Duration
}

// deletion is the end of a terminating pod.
type deletion struct {
	pod     types.UID
	evicted bool
}

// carryOut plays the API server, the kubelets and the controllers. The actions that it passes over change no decision.
func (s *simulation) carryOut(a action.Action) {
	switch a := a.(type) {
	case action.Place:
		s.bind(a.Bindings)
		s.createDue()
	case action.Refuse:
		for _, pod := range a.Pods {
			if result := s.results[pod.UID]; result.refusal.reason == "" || !s.Now().After(s.applied.Add(settle)) {
				result.refusal = explanation{a.ReasonOf(pod), a.Message}
			}
		}
	case action.GiveNotice:
		for _, pod := range a.Pods {
			if result := s.results[pod.UID]; result.noticeAt.IsZero() {
				result.noticeAt = s.Now()
			}
		}
		if s.follows && !s.Now().After(s.horizon) && a.By.After(s.lastNotice) {
			s.lastNotice = a.By
			s.follow(a.By)
		}
	case action.WithdrawNotice:
		for _, pod := range a.Pods {
			s.results[pod.UID].noticeAt = time.Time{}
		}
	case action.Evict:
		for _, e := range a.Evictions {
			for _, pod := range e.Pods {
				s.evict(pod, explanation{e.Reason, e.Message})
			}
		}
	case action.Deallocate:
		s.reserve(a.Claim, nil)
	case action.ReportQueues:
		s.queues = a.Queues
	case action.ReportBooking:
		if !s.Now().After(s.applied.Add(settle)) {
			s.bookings[a.Name] = a.Status
		}
	case action.CheckOwner: // A controller that is alive has made its replacements by now.
		s.Send(event.OwnerGone{Gang: a.Gang})
	}
}

func (s *simulation) follow(until time.Time) {
	until = until.Add(settle)
	if until.After(s.end) {
		s.end = until
	}
}

// set tells kube-scheduler's cache and the engine how a pod stands.
func (s *simulation) set(pod *corev1.Pod) {
	s.pods[pod.UID] = pod
	if pod.Spec.NodeName == "" {
		s.waiting[pod.UID] = pod
	} else {
		delete(s.waiting, pod.UID)
		_ = s.cache.AddPod(klog.Logger{}, pod) // It fails only for a pod that it has.
	}
	if !s.cluster.config.serves(pod) {
		s.Send(event.PodSet{Pod: workload.Occupant(pod)})
		return
	}
	derived, _ := s.policy.Derive(pod, s.owners.find) // No lookup here is ever pending.
	member, result := workload.Derive(pod, derived.Derivation), s.results[pod.UID]
	member.Startup = workload.Startup{} // No kubelet reports here, so every pod is taken to start.
	if result == nil {
		result = &podResult{}
		s.results[pod.UID] = result
	}
	result.Pod = member
	if result.fromFiles {
		for _, warning := range derived.Warnings {
			s.cluster.notes.add("Of %s: %s.", member.Gang, warning)
		}
	}
	s.Send(event.PodSet{Pod: member})
}

func (s *simulation) bind(bindings []action.Binding) {
	for _, b := range bindings {
		// This keeps a volume that is promised to the pod from the next gang. The snapshot forgets the pod at its next update.
		if b.Pod.Traits.Coupling != workload.Independent {
			s.rules.Assume(b.Pod, b.Node)
		}
		result, pod := s.results[b.Pod.UID], s.waiting[b.Pod.UID].DeepCopy()
		pod.Spec.NodeName, pod.Annotations = string(b.Node), labels.Merge(pod.Annotations, b.Marks.Annotations())
		if placed := (&placement{s.Now(), b.Node, b.Marks.Terms.Queue, b.Devices.Names()}); result.eviction == nil {
			result.start = placed
		} else if result.restart == nil {
			result.restart = placed
		}
		s.set(pod)
	}
}

func (s *simulation) evict(pod *workload.Pod, why explanation) {
	result := s.results[pod.UID]
	// A pod that has said when it ends, and is not late yet, would have gone by itself.
	if runtime := cmp.Or(result.Runtime.Duration, result.Lifetime); runtime > 0 {
		started := result.Started
		if placed := cmp.Or(result.restart, result.start); placed != nil {
			started = placed.at
		}
		if end := started.Add(runtime); end.After(s.applied) && !end.After(s.Now()) {
			s.deletions.Add(s.Now(), deletion{pod: pod.UID})
			return
		}
	}
	if result.eviction == nil {
		result.eviction = &eviction{explanation: why, placement: placement{at: s.Now(), node: result.Node, queue: result.Queue}}
		if !result.noticeAt.IsZero() {
			result.eviction.notice = s.Now().Sub(result.noticeAt)
		}
	}
	s.victims[pod.Owner.UID]++
	gone := s.Now().Add(pod.Grace)
	s.deletions.Add(gone, deletion{pod: pod.UID, evicted: true})
	if s.follows && !s.Now().After(s.lastNotice) {
		s.follow(gone)
	}
}

// deleteDue removes the pods whose time is up. Victims that have a controller are replaced a step later, so that the
// engine does not give the new pod the age of the old.
func (s *simulation) deleteDue() {
	for _, pod := range s.replaced {
		s.create(pod)
	}
	s.replaced = nil
	for d := range s.deletions.TakeDue(s.Now()) {
		pod := s.pods[d.pod]
		if pod == nil {
			continue
		}
		delete(s.pods, pod.UID)
		delete(s.waiting, pod.UID)
		if pod.Spec.NodeName != "" {
			_ = s.cache.RemovePod(klog.Logger{}, pod) // It has every pod with a node.
		}
		s.Send(event.PodGone{UID: pod.UID})
		s.removeFromClaims(pod)
		// A pod that another pod made, such as a Spark executor, is taken to go with its maker.
		if owner := metav1.GetControllerOfNoCopy(pod); d.evicted && owner != nil && owner.Kind != "Pod" && !s.fails(pod.Namespace, owner) {
			s.replaced = append(s.replaced, pod)
		}
	}
}

// fails reports whether the owner is a Job that the evictions so far have used up.
func (s *simulation) fails(namespace string, owner *metav1.OwnerReference) bool {
	kind := batchv1.SchemeGroupVersion.WithKind("Job")
	if schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind) != kind {
		return false
	}
	var job batchv1.Job
	object, err := s.cluster.lookUp(s.ctx, referenceTo(kind, &metav1.ObjectMeta{Namespace: namespace, Name: owner.Name}))
	if err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &job) != nil || !jobpolicy.Fails(&job, s.victims[owner.UID]) {
		return false
	}
	if s.follows {
		s.cluster.notes.add("Job %s/%s would fail of its eviction, as its podFailurePolicy asks.", namespace, owner.Name)
	}
	return true
}

// create makes a pod of that model. A replacement keeps its victim's UID, which other pods and volumes may refer to.
func (s *simulation) create(model *corev1.Pod) {
	pod := model.DeepCopy()
	pod.CreationTimestamp, pod.DeletionTimestamp, pod.Spec.NodeName, pod.Status = metav1.NewTime(s.Now()), nil, "", corev1.PodStatus{}
	maps.DeleteFunc(pod.Annotations, func(key, _ string) bool {
		return key == string(keys.CheckpointBy) || strings.HasPrefix(key, "placement."+keys.Prefix)
	})
	s.makeClaims(pod)
	s.set(pod)
}

// createDue creates the files' pods that wait for no others.
func (s *simulation) createDue() {
	waits := func(wave *expand.Wave) bool {
		return !s.created[wave] || slices.ContainsFunc(wave.Pods, func(pod *corev1.Pod) bool { return s.results[pod.UID].start == nil })
	}
	s.uncreated = slices.DeleteFunc(s.uncreated, func(wave *expand.Wave) bool {
		if slices.ContainsFunc(wave.After, waits) {
			return false
		}
		for _, pod := range wave.Pods {
			if wave.Beside != "" && len(wave.After[0].Pods) > 0 {
				node := find[*corev1.Node](s.objects, "", string(s.results[wave.After[0].Pods[0].UID].start.node))
				pod.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, labels.Set{wave.Beside: node.Labels[wave.Beside]})
			}
			s.results[pod.UID] = &podResult{fromFiles: true}
			s.create(pod)
		}
		s.created[wave] = true
		return true
	})
}
