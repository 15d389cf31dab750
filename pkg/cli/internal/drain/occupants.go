package drain

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// occupants is what runs on the nodes, but for the pods that belong on every node.
type occupants struct {
	gangs []gangPart
	// others counts the pods of other schedulers.
	others int
}

// gangPart is the part of a gang that is on the nodes.
type gangPart []member

// member is a pod, as the marks that it was bound with describe it.
type member struct {
	*workload.Pod
	object *corev1.Pod
}

func (t gangPart) name() string { return show.Text(t[0].Gang.Qualified()) }

func (s site) occupants(ctx context.Context) (found occupants, err error) {
	gangs := map[workload.GangID]gangPart{}
	for _, node := range s.nodes {
		pods, err := s.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
			FieldSelector:   fields.OneTermEqualSelector("spec.nodeName", node.Name).String(),
			ResourceVersion: "0", // The API server's cache has an index by node.
		})
		if err != nil {
			return found, err
		}
		for _, object := range pods.Items {
			switch pod := workload.Member(&object); {
			case object.Status.Phase == corev1.PodSucceeded || object.Status.Phase == corev1.PodFailed:
			case pod.Marks.Terms != nil || pod.Profile == keys.SchedulerName || pod.Profile == keys.SpreadSchedulerName:
				gangs[pod.Gang] = append(gangs[pod.Gang], member{pod, &object})
			case pod.Owner.Kind != "DaemonSet" && pod.Owner.Kind != "Node":
				found.others++
			}
		}
	}
	found.gangs = slices.SortedFunc(maps.Values(gangs), func(a, b gangPart) int { return cmp.Compare(a.name(), b.name()) })
	return found, nil
}
