// Package translation says what Kubernetes' objects mean to the engine. The scheduler and muster plan both go by it,
// so that a plan sees the cluster as the scheduler does.
package translation

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
)

// Namespace gives a namespace's labels, and for kube-system whether evictions are paused.
func Namespace(ns *corev1.Namespace) []event.Event {
	events := []event.Event{event.NamespaceSet{Name: ns.Name, Labels: ns.Labels}}
	if ns.Name == metav1.NamespaceSystem {
		events = append(events, event.Paused(maintenance.Paused(ns)))
	}
	return events
}

// Budget gives a disruption budget, which allows nothing while its status is out of date.
func Budget(b *policyv1.PodDisruptionBudget) []event.Event {
	// A selector that does not parse comes back nil, and protects nothing, as with the eviction API.
	selector, _ := metav1.LabelSelectorAsSelector(b.Spec.Selector)
	set := event.DisruptionBudgetSet{Namespace: b.Namespace, Name: b.Name, Selector: selector}
	if b.Status.ObservedGeneration >= b.Generation {
		set.Allowed = int(b.Status.DisruptionsAllowed)
	}
	return []event.Event{set}
}

// Success gives a Succeeded pod, if it has done its part.
func Success(pod *corev1.Pod) []event.Event {
	if !workload.Finished(pod) {
		return nil
	}
	return []event.Event{event.PodSucceeded{Pod: workload.Member(pod), At: workload.EndedAt(pod)}}
}

// Failure gives a Failed pod, if its kubelet rejected it or it crashed.
func Failure(pod *corev1.Pod) []event.Event {
	if rejection, rejected := workload.ReadRejection(pod); rejected {
		return []event.Event{event.PodRejected{Pod: workload.Member(pod), Rejection: rejection}}
	}
	if crash, crashed := workload.ReadCrash(pod); crashed {
		return []event.Event{event.PodCrashed{Pod: workload.Member(pod), Crash: crash, At: workload.EndedAt(pod)}}
	}
	return nil
}

// Job reports false unless the Job names a gang that other Jobs could name too.
func Job(job *batchv1.Job) (event.JobSeen, bool) {
	lookup := func(key keys.Key) string {
		text, found := key.Lookup(&job.Spec.Template)
		if !found {
			text, _ = key.Lookup(job)
		}
		return strings.TrimSpace(text)
	}
	gang, parallelism := lookup(keys.Gang), ptr.Deref(job.Spec.Parallelism, 1)
	failed := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobFailed || c.Type == batchv1.JobFailureTarget)
	})
	owner := metav1.GetControllerOfNoCopy(job)
	operated := owner != nil && owner.Kind != "CronJob"
	return event.JobSeen{
		Name: job.Name, Scheduler: workload.Profile(job.Spec.Template.Spec.SchedulerName), Awaited: !failed && !operated && job.DeletionTimestamp == nil,
		UID: job.UID, Gang: workload.GangID{Namespace: job.Namespace, Name: gang}, Role: workload.Role(lookup(keys.Role)),
		Pods: int(min(parallelism, ptr.Deref(job.Spec.Completions, parallelism))), Succeeded: int(job.Status.Succeeded),
		Created: job.CreationTimestamp.Time, Completed: ptr.Deref(job.Status.CompletionTime, metav1.Time{}).Time,
	}, gang != "" && !strings.EqualFold(gang, "true") && !strings.EqualFold(gang, "false")
}

// Queue gives a queue, which is closed if it cannot be read.
func Queue(object *unstructured.Unstructured) []event.Event {
	var queue v1alpha1.Queue
	err := decode(object, &queue)
	queue.Name = object.GetName()
	spec := quota.Read(&queue)
	if err != nil {
		spec.Reject(err)
	}
	return []event.Event{event.QueueSet{Spec: spec}}
}

// Booking gives a booking, which is refused if it cannot be read.
func Booking(object *unstructured.Unstructured) []event.Event {
	booking := &v1alpha1.Booking{}
	err := decode(object, booking)
	booking.Name, booking.UID, booking.Generation = object.GetName(), object.GetUID(), object.GetGeneration()
	return []event.Event{event.BookingSet{Booking: booking, Fault: err}}
}

// GangSpec reads just that part of a Gang object.
func GangSpec(object *unstructured.Unstructured) (spec v1alpha1.GangSpec, err error) {
	fields, _ := object.Object["spec"].(map[string]any)
	if len(fields) > 0 {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec)
	}
	return spec, err
}

// GPUNode gives an agent's report, which has a fault if it cannot be read.
func GPUNode(object *unstructured.Unstructured) event.GPUNodeSet {
	var typed v1alpha1.GPUNode
	if err := decode(object, &typed); err != nil {
		return event.GPUNodeSet{Name: types.NodeName(object.GetName()), Report: &dra.Report{Fault: err}}
	}
	return event.ReadGPUNode(&typed)
}

func decode[T v1alpha1.Queue | v1alpha1.Booking | v1alpha1.GPUNode](raw *unstructured.Unstructured, into *T) error {
	text, err := raw.MarshalJSON()
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

// ErrMissing is what a kinds.Store says of an object that is not there. It ends up in a waiting pod's message.
var ErrMissing = kinds.ErrMissing

// Unserved is what a kinds.Store says of a kind that the API server lacks.
func Unserved(ref kinds.Reference) error {
	return fmt.Errorf("cannot be read: the API server does not serve %.253s in version %.100s; is its CRD installed?", ref.GroupKind, strings.Join(ref.Versions, " or "))
}
