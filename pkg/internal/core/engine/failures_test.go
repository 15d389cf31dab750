package engine

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// controlledBy makes the pods those of a controller of that kind, whose name and UID are the job's name.
func (j jobSpec) controlledBy(apiVersion, kind string) jobSpec {
	return j.ownedBy(j.name).edit(func(p *corev1.Pod) { p.OwnerReferences[0].APIVersion, p.OwnerReferences[0].Kind = apiVersion, kind })
}

func (j jobSpec) asJob() jobSpec { return j.controlledBy("batch/v1", "Job") }

func (w *world) setReadiness(state event.NodeState, nodes ...string) {
	for _, name := range nodes {
		n := w.nodes[types.NodeName(name)]
		n.Readiness = event.Readiness{}
		if state != event.Ready {
			n.Readiness = event.Readiness{State: state, Since: w.now}
		}
		w.nodes[n.Name], w.events = n, append(w.events, n)
	}
}

// terminate begins a pod's deletion, with a grace period of 30 seconds.
func (w *world) terminate(name string) {
	pod := w.pods[name]
	if pod.DeletionTimestamp == nil {
		pod.DeletionTimestamp = new(metav1.NewTime(w.now.Add(30 * time.Second)))
	}
	w.announce(pod)
}

// report gives the pods' one container that status.
func (w *world) report(status corev1.ContainerStatus, pods ...string) {
	for _, name := range pods {
		w.pods[name].Status.ContainerStatuses = []corev1.ContainerStatus{status}
		w.announce(w.pods[name])
	}
}

var (
	containerRuns   = corev1.ContainerStatus{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
	imageNeverPulls = corev1.ContainerStatus{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}
)

// reject has the kubelets turn the pods down, and their controller replace them.
func (w *world) reject(reason string, pods ...string) {
	for _, name := range pods {
		pod := w.pods[name]
		w.events = append(w.events, event.PodRejected{Pod: workload.Member(pod), Rejection: workload.Rejection{Reason: reason, At: w.now}})
		w.remove(name)
		again := pod.DeepCopy()
		again.Spec.NodeName, again.Status = "", corev1.PodStatus{}
		maps.DeleteFunc(again.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, "placement.") })
		w.create(again)
	}
}

// expectSays takes a reason, and a part of the message.
func (w *world) expectSays(gang, reason, part string) {
	w.t.Helper()
	if why := w.why[gang]; string(why.Reason) != reason || !strings.Contains(why.Message, part) {
		w.t.Fatalf("%s says %s: %s; want %s: … %s …", gang, why.Reason, why.Message, reason, part)
	}
}

func (w *world) expectTaints(nodes string) {
	w.t.Helper()
	var got []string
	for _, node := range slices.Sorted(maps.Keys(w.heldTaints)) {
		if w.heldTaints[node] {
			got = append(got, string(node))
		}
	}
	if strings.Join(got, " ") != nodes {
		w.t.Fatalf("the taint is on %v, want %q", got, nodes)
	}
}
