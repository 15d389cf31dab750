package engine

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

const beatEvery = time.Minute

// agents is the part of a world that plays the node agents and takes what the engine says of their reports.
type agents struct {
	// doings and healths are what the agents see. A pod with no entry is busy, and a GPU healthy.
	doings  map[types.UID]v1alpha1.PodActivity
	healths map[types.NodeName]map[int]v1alpha1.GPU
	dead    map[types.NodeName]bool

	diagnoses   []action.ReportUnderuse
	nodeReports []action.ReportNode
	gpuReport   action.ReportGPUs
}

func newAgents() agents {
	return agents{doings: map[types.UID]v1alpha1.PodActivity{}, healths: map[types.NodeName]map[int]v1alpha1.GPU{}, dead: map[types.NodeName]bool{}}
}

// start makes pods ready. A name without a number is a whole gang.
func (w *world) start(names ...string) {
	for _, pod := range w.named(names...) {
		w.setCondition(pod, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.now)})
	}
}

func (w *world) named(names ...string) (pods []*corev1.Pod) {
	for _, name := range names {
		pods = append(pods, w.members(name)...)
		if w.pods[name] != nil {
			pods = append(pods, w.pods[name])
		}
	}
	return pods
}

func (w *world) setCondition(pod *corev1.Pod, c corev1.PodCondition) {
	pod.Status.Conditions = append(slices.DeleteFunc(pod.Status.Conditions, func(old corev1.PodCondition) bool { return old.Type == c.Type }), c)
	w.announce(pod)
}

func (w *world) diagnose(d action.ReportUnderuse) {
	w.diagnoses = append(w.diagnoses, d)
	c := corev1.PodCondition{Type: reasons.Underused, Status: corev1.ConditionTrue, Reason: string(d.Reason), Message: d.Message}
	if d.Reason == "" {
		c.Status = corev1.ConditionFalse
	}
	for _, p := range d.Pods {
		if pod := w.pods[p.Name]; pod != nil && pod.UID == p.UID {
			w.setCondition(pod, c)
		}
	}
}

func (w *world) doing(activity v1alpha1.PodActivity, names ...string) {
	activity.Since = metav1.NewTime(w.now)
	for _, pod := range w.named(names...) {
		w.doings[pod.UID] = activity
	}
}

var (
	idling  = v1alpha1.PodActivity{Activity: v1alpha1.Idle, Utilization: new(0)}
	busy    = v1alpha1.PodActivity{Activity: v1alpha1.Busy, Utilization: new(95)}
	starved = v1alpha1.PodActivity{Activity: v1alpha1.Starved, StarvedOf: v1alpha1.IO, Utilization: new(0)}
)

// setGPUHealth sets the health of a GPU, which those pods hold, and has the agents say so.
func (w *world) setGPUHealth(node types.NodeName, index int, state v1alpha1.HealthState, pods ...string) {
	w.setHealth(node, index, v1alpha1.Health{State: state, Reason: "Xid 79"}, pods...)
}

func (w *world) setHealth(node types.NodeName, index int, health v1alpha1.Health, pods ...string) {
	if w.healths[node] == nil {
		w.healths[node] = map[int]v1alpha1.GPU{}
	}
	health.Since = metav1.NewTime(w.now)
	gpu := v1alpha1.GPU{Health: health}
	for _, pod := range pods {
		gpu.Use.Pods = append(gpu.Use.Pods, "team/"+pod)
	}
	w.healths[node][index] = gpu
	w.beat()
	w.run(0)
}

// beat has each agent that is alive write its GPUNode.
func (w *world) beat() {
	for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
		if w.dead[name] {
			continue
		}
		object := hardware.Machine{Node: string(name), Model: hardware.H100}.GPUNode()
		status := &object.Status
		status.Heartbeat, status.HeartbeatEvery = metav1.NewTime(w.now), metav1.Duration{Duration: beatEvery}
		for index, gpu := range w.healths[name] {
			status.GPUs[index].Health, status.GPUs[index].Use = gpu.Health, gpu.Use
		}
		for _, pod := range w.pods {
			if pod.Spec.NodeName == string(name) && holdsNode(pod) && (len(pod.Spec.ResourceClaims) > 0 || !pod.Spec.Containers[0].Resources.Requests.Name(wholeGPU, "").IsZero()) {
				activity, found := w.doings[pod.UID]
				if !found {
					activity = busy
				}
				activity.Namespace, activity.Name, activity.UID = pod.Namespace, pod.Name, pod.UID
				status.Pods = append(status.Pods, activity)
			}
		}
		w.settings = slices.DeleteFunc(w.settings, func(e event.Event) bool {
			old, is := e.(event.GPUNodeSet)
			return is && old.Name == name
		})
		w.set(event.ReadGPUNode(object))
	}
}

// watch lets that many heartbeats pass, and then the moment that waiting gangs take to hear of the last.
func (w *world) watch(beats int) {
	w.t.Helper()
	for range beats {
		w.run(beatEvery)
		w.beat()
	}
	w.run(refreshAfter)
}

// expectMarks takes the reasons of the Underused conditions of a gang's pods, with - for none.
func (w *world) expectMarks(gang, want string) {
	w.t.Helper()
	var got []string
	for _, pod := range w.members(gang) {
		at := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == reasons.Underused })
		got = append(got, "-")
		if at >= 0 {
			got[len(got)-1] = cmp.Or(pod.Status.Conditions[at].Reason, "-")
		}
	}
	if strings.Join(got, " ") != want {
		w.t.Fatalf("%s is marked %v, want %s", gang, got, want)
	}
}

func (w *world) expectLastDiagnosis(message string) {
	w.t.Helper()
	if got := w.diagnoses[len(w.diagnoses)-1].Message; got != message {
		w.t.Fatalf("the diagnosis is\n%s\nwant\n%s", got, message)
	}
}
