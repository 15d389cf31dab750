package record

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// sighting is what is kept of a pod at one moment.
type sighting struct {
	metav1.ObjectMeta
	// member is nil, and all below is zero, for a pod that cannot be part of a GPU job.
	member *workload.Pod
	group  group
	// claims keep their templates, since a finished pod's own claims are deleted.
	claims []workload.Claim
	// fraction is a share that is asked for by annotation.
	fraction currency.Milli
	// nodeRules is equal for pods whose affinity is.
	nodeRules string
	affinity  nodeaffinity.RequiredNodeAffinity

	// started is when it got its node, finished when its last container did, and deleted when that was asked for.
	started, finished, deleted time.Time
	// lastChange is the latest time in its status.
	lastChange          time.Time
	terminal, succeeded bool
}

// kaiFraction is how a pod asks KAI for part of a GPU.
const kaiFraction = "gpu-fraction"

func sight(pod *corev1.Pod) *sighting {
	s := &sighting{ObjectMeta: identity(&pod.ObjectMeta)}
	member := workload.Member(pod)
	group, fraction := groupOf(pod, member), readFraction(pod)
	devices := fraction > 0 || len(member.Claims) > 0 ||
		slices.ContainsFunc(member.Requests.Names(), func(name corev1.ResourceName) bool { return strings.Contains(string(name), "/") })
	// A launcher has no GPU, and belongs to a job that has. The pods of a batch Job are all alike.
	if !devices && !forMuster(member) && group.tie != together || member.Owner.Kind == "DaemonSet" {
		return s
	}
	// Muster marks a pod that it binds with the queue that it fell to, which would part it from its namespace's others.
	if _, named := keys.Queue.Lookup(pod); !named && member.Queue == keys.DefaultQueue {
		member.Queue = ""
	}
	member.Labels = nil
	s.member, s.group, s.fraction, s.claims = member, group, fraction, readClaims(pod)
	rules, _ := json.Marshal(corev1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Affinity: &corev1.Affinity{ // API types always encode.
		NodeAffinity: ptr.Deref(pod.Spec.Affinity, corev1.Affinity{}).NodeAffinity,
	}})
	s.nodeRules, s.affinity = string(rules), nodeaffinity.GetRequiredNodeAffinity(pod)
	s.readTimes(pod)
	return s
}

func forMuster(member *workload.Pod) bool {
	return member.Profile == keys.SchedulerName || member.Profile == keys.SpreadSchedulerName
}

func readFraction(pod *corev1.Pod) currency.Milli {
	if part, err := strconv.ParseFloat(pod.Annotations[kaiFraction], 64); err == nil && 0 < part && part < 1 {
		return max(1, currency.Milli(part*float64(currency.Whole)+0.5))
	}
	return 0
}

func readClaims(pod *corev1.Pod) (claims []workload.Claim) {
	for _, entry := range pod.Spec.ResourceClaims {
		name, _, _ := resourceclaim.Name(pod, &entry) // It has none until it is made from its template.
		claim := workload.Claim{Name: ptr.Deref(name, ""), Template: ptr.Deref(entry.ResourceClaimTemplateName, "")}
		if claim.Template != "" || !slices.Contains(claims, claim) {
			claims = append(claims, claim)
		}
	}
	return claims
}

func (s *sighting) readTimes(pod *corev1.Pod) {
	s.succeeded = pod.Status.Phase == corev1.PodSucceeded
	s.terminal = s.succeeded || pod.Status.Phase == corev1.PodFailed
	if pod.Spec.NodeName != "" {
		s.started = s.member.Started
	}
	if pod.DeletionTimestamp != nil {
		s.deleted = pod.DeletionTimestamp.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
	}
	s.lastChange = cmp.Or(s.started, pod.CreationTimestamp.Time)
	for _, condition := range pod.Status.Conditions {
		if condition.LastTransitionTime.After(s.lastChange) {
			s.lastChange = condition.LastTransitionTime.Time
		}
	}
	if s.terminal {
		s.finished = workload.EndedAt(pod)
	}
}
