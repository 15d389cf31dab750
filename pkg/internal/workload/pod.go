// Package workload reads pods: what each one needs, which gang it is in, and what that gang asks for.
package workload

import (
	"cmp"
	"strconv"
	"time"

	"github.com/fvbommel/sortorder"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/capacity"
)

// Profile is a scheduler name that Muster serves.
type Profile string

// Role is a part of a gang.
type Role string

// Rank is a pod's place among those of its role and owner.
type Rank int

// NoRank is the rank of a pod whose controller does not number its pods.
const NoRank Rank = -1

// GangID identifies a gang.
type GangID struct {
	Namespace, Name string
	// Lone is the pod that is a gang by itself. Name is then the pod's.
	Lone types.UID
}

// String is how a message refers to the gang.
func (id GangID) String() string {
	if id.Lone != "" {
		return "pod " + id.Name
	}
	return "gang " + id.Name
}

// Qualified is how a message refers to a gang that may be in another namespace.
func (id GangID) Qualified() string {
	id.Name = id.Namespace + "/" + id.Name
	return id.String()
}

// Service identifies pods that are replicas of each other.
type Service struct {
	Namespace, Name string
}

// Owner is the controller of a pod. It is zero for a bare pod.
type Owner struct {
	APIVersion, Kind, Name string
	UID                    types.UID
}

// Pod is what the engine knows of a pod. It is never changed once made.
type Pod struct {
	UID             types.UID
	Namespace, Name string
	// Node is empty while the pod waits.
	Node     types.NodeName
	Requests capacity.Resources
	Shape    capacity.Shape
	// Leaving is set once the pod is being deleted. It takes up room until it is gone.
	Leaving bool
	// Grace is how long the pod may take to stop. GoneBy is when that runs out, once it is leaving.
	Grace  time.Duration
	GoneBy time.Time

	// Terms, with the Profile in them, are empty for another scheduler's pod, and so is everything below.
	Terms
	Gang GangID
	// Fault is the first malformed key.
	Fault    error
	Owner    Owner
	Service  Service
	Rank     Rank
	Priority int32
	Created  time.Time
	// Gated is set while the pod has scheduling gates.
	Gated  bool
	Traits Traits
	Sharing
	// Marks are read only once the pod is bound: a template could carry another pod's.
	Marks Marks
}

// Occupant reads another scheduler's pod, which only takes up room.
func Occupant(pod *corev1.Pod) *Pod {
	// A resize in progress holds the larger of the old and the new request.
	requests := capacity.FromList(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true}))
	requests[corev1.ResourcePods] = 1
	return &Pod{
		UID:       pod.UID,
		Namespace: pod.Namespace,
		Name:      pod.Name,
		Node:      types.NodeName(pod.Spec.NodeName),
		Requests:  requests,
		Shape:     requests.Shape(),
		Leaving:   pod.DeletionTimestamp != nil,
		Grace:     time.Duration(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0)) * time.Second,
		GoneBy:    ptr.Deref(pod.DeletionTimestamp, metav1.Time{}).Time,
	}
}

// Member reads a pod that names one of Muster's profiles.
func Member(pod *corev1.Pod) *Pod {
	p := Occupant(pod)
	p.Priority = ptr.Deref(pod.Spec.Priority, 0)
	p.Created = pod.CreationTimestamp.Time
	p.Gated = len(pod.Spec.SchedulingGates) > 0
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		p.Owner = Owner{owner.APIVersion, owner.Kind, owner.Name, owner.UID}
	}
	p.Service = Service{pod.Namespace, cmp.Or(pod.Labels["app.kubernetes.io/name"], pod.Labels["app"], string(p.Owner.UID))}
	p.Rank = readRank(pod, batchv1.JobCompletionIndexAnnotation, appsv1.PodIndexLabel)
	p.Traits, p.Sharing = readTraits(&pod.Spec, p.Shape), readSharing(pod)
	if p.Node != "" {
		p.Marks = readMarks(pod)
	}
	if p.Marks.Terms != nil {
		p.Terms = *p.Marks.Terms
	} else {
		p.Terms, p.Fault = readKeys(pod)
	}
	p.Profile = Profile(pod.Spec.SchedulerName)
	if p.Gang = (GangID{Namespace: pod.Namespace, Name: p.GangName}); p.GangName == "" {
		p.Gang.Name, p.Gang.Lone = pod.Name, pod.UID
	}
	return p
}

func readRank(pod *corev1.Pod, from ...keys.Key) Rank {
	for _, key := range from {
		if text, found := key.Lookup(pod); found {
			if rank, err := strconv.Atoi(text); err == nil && rank >= 0 {
				return Rank(rank)
			}
		}
	}
	return NoRank
}

// CompareRanks orders the members of a gang so that neighbours in the job are neighbours in the list.
func CompareRanks(a, b *Pod) int {
	if order := cmp.Compare(a.Role, b.Role); order != 0 {
		return order
	}
	if a.Owner != b.Owner {
		return cmp.Or(sortorder.NaturalCompare(a.Owner.Name, b.Owner.Name), cmp.Compare(a.Owner.UID, b.Owner.UID))
	}
	if a.Rank != b.Rank {
		return cmp.Compare(a.Rank, b.Rank)
	}
	return cmp.Or(sortorder.NaturalCompare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
}
