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
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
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
	Scope           Scope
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

// Serves reports whether the owner keeps replicas running, as against running a job to its end.
func (o Owner) Serves() bool { return o.Kind == "ReplicaSet" || o.Kind == "StatefulSet" }

// IsJob reports whether the owner is Kubernetes' own Job.
func (o Owner) IsJob() bool {
	return o.Kind == "Job" && o.APIVersion == batchv1.SchemeGroupVersion.String()
}

// Pod is what the engine knows of a pod. It is never changed once made.
type Pod struct {
	UID             types.UID
	Namespace, Name string
	Tolerates       []TaintKey
	// Node is empty while the pod waits.
	Node     types.NodeName
	Requests capacity.Resources
	Shape    capacity.Shape
	// Claims are the pod's resource claims. Devices is what they come to, on a pod that has been Equipped.
	Claims  []Claim
	Devices *dra.Ask
	bare    *Pod
	// Leaving is set once the pod is being deleted. It takes up room until it is gone.
	Leaving bool
	// Grace is how long the pod may take to stop. GoneBy is when that runs out, once it is leaving.
	Grace  time.Duration
	GoneBy time.Time

	// Terms, with the Profile in them, are empty for another scheduler's pod, and so is everything below.
	Terms
	Gang GangID
	// Fault is the first malformed key.
	Fault error
	Owner Owner
	// Workload is the owner that recreates the gang's pods. It may be further up than Owner.
	Workload Owner
	Origin   Origin
	Roster   *Roster
	Replica  Replica
	Lineup   *Lineup
	Peer     *Late
	// Finished and JobFailures are as in Derivation.
	Finished, JobFailures int
	Kin                   Kin
	Service               Service
	Rank                  Rank
	Series                Series
	OwnSegmentSize        SegmentSize
	Priority              int32
	Created               time.Time
	// Gated is set while the pod has scheduling gates.
	Gated  bool
	Traits Traits
	Sharing
	Program Program
	// Startup is zero while the pod waits.
	Startup Startup
	// AtMostOne is set if the pod must not be replaced while it may still be running.
	AtMostOne bool
	// Marks are read only once the pod is bound: a template could carry another pod's.
	Marks Marks
	// Like is set on a placeholder, which exists only in the engine. It is what the rules are asked about.
	Like *corev1.Pod
	// VolumeClaims are a placeholder's, as in Late.VolumeClaims.
	VolumeClaims []corev1.PersistentVolumeClaim
}

// Occupant reads another scheduler's pod, which only takes up room.
func Occupant(pod *corev1.Pod) *Pod {
	requests := requestsOf(pod)
	return &Pod{
		UID:       pod.UID,
		Namespace: pod.Namespace,
		Name:      pod.Name,
		Node:      types.NodeName(pod.Spec.NodeName),
		Requests:  requests,
		Shape:     requests.Shape(),
		Claims:    readClaims(pod),
		Leaving:   pod.DeletionTimestamp != nil,
		Grace:     time.Duration(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0)) * time.Second,
		GoneBy:    ptr.Deref(pod.DeletionTimestamp, metav1.Time{}).Time,
	}
}

// Member reads a pod that names one of Muster's profiles, by its own keys alone.
func Member(pod *corev1.Pod) *Pod { return Derive(pod, Derivation{}) }

// Derive is Member, with what the pod's owners and other schedulers' markers add.
func Derive(pod *corev1.Pod, d Derivation) *Pod {
	p := Occupant(pod)
	p.Priority = ptr.Deref(cmp.Or(d.Priority, pod.Spec.Priority), 0)
	p.Created = pod.CreationTimestamp.Time
	p.Gated = len(pod.Spec.SchedulingGates) > 0
	p.Tolerates = readTolerations(&pod.Spec)
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		p.Owner = Owner{owner.APIVersion, owner.Kind, owner.Name, owner.UID}
	}
	p.Service = Service{pod.Namespace, cmp.Or(pod.Labels["app.kubernetes.io/name"], pod.Labels["app"], string(p.Owner.UID))}
	p.Rank = readRank(pod, batchv1.JobCompletionIndexAnnotation, appsv1.PodIndexLabel)
	if d.Ranked {
		p.Rank, p.Series = d.Rank, d.Series
	}
	p.OwnSegmentSize = d.SegmentSize
	p.Workload = cmp.Or(d.Workload, p.Owner)
	p.Origin, p.Replica, p.Lineup, p.Peer = d.Origin, d.Replica, d.Lineup, d.Peer
	if p.Origin.UID == "" && p.Owner.UID != "" && p.Owner.Kind != "Pod" {
		p.Origin.UID = p.Owner.UID
	}
	if p.Origin.UID != "" && p.Origin.Created.IsZero() {
		p.Origin.Created = p.Created
	}
	p.Traits, p.Sharing = readTraits(&pod.Spec, p.Requests), readSharing(pod)
	p.NeverPreempts = p.NeverPreempts || d.NeverPreempts
	if p.Node != "" {
		p.Marks, p.Startup = readMarks(pod), readStartup(pod, p.Started)
	}
	p.Program, p.AtMostOne = readProgram(&pod.Spec), atMostOne(p.Owner, &pod.Spec)
	p.JobFailures = d.JobFailures
	p.Terms, p.Fault = readKeys(pod, d)
	if p.Marks.Terms != nil {
		if p.GangName != p.Marks.Terms.GangName || p.Scope != p.Marks.Terms.Scope.Declared() {
			if d.Roster != nil && p.GangName != p.Marks.Terms.GangName {
				p.Kin = Kin{GangID{Namespace: pod.Namespace, Name: p.GangName, Scope: p.Scope}, p.Role}
			}
			d.Roster, d.Finished = nil, 0
		}
		p.Terms, p.Fault = *p.Marks.Terms, nil
	}
	p.Profile, p.Roster, p.Finished = Profile(pod.Spec.SchedulerName), d.Roster, d.Finished
	p.Gang = (GangID{Namespace: pod.Namespace, Name: p.GangName, Scope: p.Scope})
	if p.GangName == "" {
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
	if a.Series != b.Series || a.Series != "" {
		return cmp.Or(cmp.Compare(a.Series, b.Series), cmp.Compare(a.Rank, b.Rank), sortorder.NaturalCompare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
	}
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
