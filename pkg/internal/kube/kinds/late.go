package kinds

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/quantity"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// maxPieces bounds the placeholders for pods that a gang can do without.
const maxPieces = 1024

// lateEntry is one item of what the expression Late gives.
type lateEntry struct {
	Role     workload.Role           `json:"role"`
	Count    int64                   `json:"count"`
	Template *corev1.PodTemplateSpec `json:"template"`
	Total    corev1.ResourceList     `json:"total"`

	Series      workload.Series      `json:"series"`
	SegmentSize workload.SegmentSize `json:"segmentSize"`

	StatefulSet struct {
		Name                 string                         `json:"name"`
		FirstOrdinal         workload.Rank                  `json:"firstOrdinal"`
		VolumeClaimTemplates []corev1.PersistentVolumeClaim `json:"volumeClaimTemplates"`
	} `json:"statefulSet"`
}

// expect puts the late pods in the roster.
func (a *answer) expect(list *structpb.Value, pod *corev1.Pod, key func(keys.Key) (string, bool)) error {
	if len(list.GetListValue().GetValues()) == 0 {
		return nil
	}
	var entries []lateEntry
	text, err := list.MarshalJSON()
	err = cmp.Or(err, quantity.CheckJSON(text, &entries))
	if err == nil {
		err = json.Unmarshal(text, &entries)
	}
	if err != nil {
		return fmt.Errorf("late: %w", err)
	}
	for _, entry := range entries {
		like := likeness(pod, entry.Template)
		late := workload.Late{Role: entry.Role, Resource: corev1.ResourcePods, Amount: min(entry.Count, keys.MaxGangSize+1), Like: like}
		late.Series, late.SegmentSize = entry.Series, entry.SegmentSize
		late.StatefulSet, late.FirstRank = entry.StatefulSet.Name, max(0, entry.StatefulSet.FirstOrdinal)
		switch {
		case entry.Template != nil:
			addClaims(&late, &entry.Template.Spec, entry.StatefulSet.VolumeClaimTemplates)
		case !a.Dispensable: // A driver's claims say nothing of its executors'.
			addClaims(&late, &pod.Spec, entry.StatefulSet.VolumeClaimTemplates)
		}
		switch {
		case entry.Total != nil:
			late.Resource, late.Amount = divide(like, entry.Total, workload.Occupant(pod).Requests)
		case a.Dispensable && entry.Role != "":
			if err := restate(&late, key); err != nil {
				return err
			}
			late.Amount = min(late.Amount, maxPieces)
			// Such a pod needs nobody: its creator may be outside the cluster, or with another scheduler.
			if a.role == late.Role && a.roster.RoleSizes[a.role] == 0 {
				a.roster, a.staged = &workload.Roster{Of: a.roster.Of, Size: 1}, true
				return nil
			}
		}
		// The gang's minimum is of this role, if it names no other.
		if len(a.roster.RoleSizes) == 0 {
			a.roster.RoleSizes = map[workload.Role]int{late.Role: a.roster.Size}
		}
		if late.Resource != "" && (late.Resource != corev1.ResourcePods || late.Amount > int64(a.roster.RoleSizes[late.Role])) {
			tolerate(like)
			a.roster.Late = append(a.roster.Late, late)
		}
	}
	return nil
}

// likeness is a pod with only those parts of the template that decide where it fits, and can be judged before it exists.
// Without a template it is like the pod at hand, whose tolerations it gets either way: admission may have added them.
func likeness(pod *corev1.Pod, template *corev1.PodTemplateSpec) *corev1.Pod {
	from := &pod.Spec
	if template != nil {
		from = &template.Spec
	}
	bare := func(containers []corev1.Container) (kept []corev1.Container) {
		for _, c := range containers {
			requests := corev1.ResourceList{}
			maps.Copy(requests, c.Resources.Limits)
			maps.Copy(requests, c.Resources.Requests)
			kept = append(kept, corev1.Container{RestartPolicy: c.RestartPolicy, Resources: corev1.ResourceRequirements{Requests: requests}})
		}
		return kept
	}
	like := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace}, Spec: corev1.PodSpec{
		SchedulerName: pod.Spec.SchedulerName, NodeSelector: from.NodeSelector, Tolerations: slices.Concat(from.Tolerations, pod.Spec.Tolerations),
		Containers: bare(from.Containers), InitContainers: bare(from.InitContainers), Resources: from.Resources, Overhead: from.Overhead,
	}}
	if from.Affinity != nil && from.Affinity.NodeAffinity != nil {
		like.Spec.Affinity = &corev1.Affinity{NodeAffinity: from.Affinity.NodeAffinity}
	}
	return like
}

// tolerate does what the admission plugin ExtendedResourceToleration would.
func tolerate(like *corev1.Pod) {
	for _, name := range workload.Occupant(like).Requests.Names() {
		if strings.Contains(string(name), "/") {
			like.Spec.Tolerations = append(like.Spec.Tolerations, corev1.Toleration{Key: string(name), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
		}
	}
}

func request(like *corev1.Pod, requests corev1.ResourceList) {
	like.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}
	like.Spec.InitContainers, like.Spec.Resources, like.Spec.Overhead = nil, nil, nil
}

// divide makes the pod one piece of what a total leaves beside the first pod: a GPU, or else that pod's CPU, with its part of the rest.
// It returns the resource by which to count, which is empty if nothing is left.
func divide(like *corev1.Pod, total corev1.ResourceList, first capacity.Resources) (by corev1.ResourceName, amount int64) {
	all, rest := capacity.FromList(total), capacity.Resources{}
	for name, amount := range all {
		// Volcano's totals also have the names of a ResourceQuota, such as count/pods and requests.cpu.
		if left := amount - first[name]; left > 0 && (name == corev1.ResourceCPU || name == corev1.ResourceMemory || capacity.IsGPU(name) && !strings.HasPrefix(string(name), "requests.") && !strings.HasPrefix(string(name), "limits.")) {
			rest[name] = left
		}
	}
	if len(rest) == 0 {
		return "", 0
	}
	by = rest.Names()[0]
	pieces := rest[by]
	if !capacity.IsGPU(by) {
		pieces /= cmp.Or(first[by], rest[by])
	}
	pieces = min(max(pieces, 1), maxPieces)
	requests := corev1.ResourceList{}
	for name, left := range rest {
		requests[name] = resource.MustParse(capacity.Quantity(name, left/pieces))
	}
	request(like, requests)
	return by, first[by] + rest[by]/pieces*pieces
}

// restate lets a driver's keys say what no object does.
func restate(late *workload.Late, key func(keys.Key) (string, bool)) error {
	if text, found := key(keys.LatePods); found {
		count, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return fmt.Errorf("%s is %.100q: it must be a whole number", keys.LatePods, text)
		}
		late.Amount = int64(count)
	}
	if text, found := key(keys.LateRequests); found {
		requests := corev1.ResourceList{}
		for pair := range strings.SplitSeq(text, ",") {
			name, amount, _ := strings.Cut(pair, "=")
			parsed, err := quantity.Parse(amount)
			if err != nil {
				return fmt.Errorf("%s is %.100q: it must be like cpu=4,memory=16Gi,nvidia.com/gpu=1, and %w", keys.LateRequests, text, err)
			}
			requests[corev1.ResourceName(strings.TrimSpace(name))] = parsed
		}
		request(late.Like, requests)
	}
	return nil
}
