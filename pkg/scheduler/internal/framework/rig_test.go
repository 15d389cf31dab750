package framework

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/profiles"
)

const leafKey = "network.topology.nvidia.com/leaf"

// rig is the real kube-scheduler on a fake client. The test's goroutine is the scheduling goroutine, and the rig is the listener.
type rig struct {
	*Scheduler
	events.EventBroadcasterAdapter
	t        *testing.T
	client   *fake.Clientset
	recorder *events.FakeRecorder
	pods     map[types.UID]*corev1.Pod

	mu sync.Mutex
	// heard counts the calls to the listener, and the binds, by their descriptions.
	heard map[string]int
}

// build makes a scheduler of one profile, which is YAML.
func build(t *testing.T, profile string, plugins ...fwk.Plugin) (*rig, error) {
	t.Helper()
	file, err := profiles.Decode([]byte("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nprofiles: [{" + profile + "}]"))
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, client: fake.NewClientset(), recorder: events.NewFakeRecorder(100), pods: map[types.UID]*corev1.Pod{}, heard: map[string]int{}}
	r.client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		binding, is := action.(clienttesting.CreateAction).GetObject().(*corev1.Binding)
		if is {
			r.hear("bound %s to %s", binding.Name, binding.Target.Name)
			r.hear("bound")
		}
		return is, binding, nil
	})
	registry := frameworkruntime.Registry{}
	for _, plugin := range plugins {
		registry[plugin.Name()] = func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return plugin, nil }
	}
	config := &appconfig.Config{ComponentConfig: *file, Client: r.client, InformerFactory: informers.NewSharedInformerFactory(r.client, 0), EventBroadcaster: r}
	r.Scheduler, err = New(t.Context(), new(config.Complete()), registry)
	return r, err
}

// start also adds nodes n0 to n3, with 8 CPUs each, two to a leaf.
func start(t *testing.T, profile string, plugins ...fwk.Plugin) *rig {
	t.Helper()
	r, err := build(t, profile, plugins...)
	if err != nil {
		t.Fatal(err)
	}
	r.Attach(t.Context(), r, r.pods, func(klog.Logger) (*corev1.Pod, error) { return r.NextPlanned(t.Context()), nil })
	r.Handle.SharedInformerFactory().Start(t.Context().Done())
	r.Handle.SharedInformerFactory().WaitForCacheSync(t.Context().Done())
	for i := range 4 {
		room := corev1.ResourceList{"cpu": resource.MustParse("8"), "pods": resource.MustParse("110")}
		r.create(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i), Labels: map[string]string{leafKey: fmt.Sprint(i / 2)}},
			Status:     corev1.NodeStatus{Allocatable: room},
		})
		r.await("node n%d is cached", i)
	}
	return r
}

func (r *rig) create(object runtime.Object) {
	r.t.Helper()
	if err := r.client.Tracker().Add(object); err != nil {
		r.t.Fatal(err)
	}
}

// pod adds a waiting pod, and reads it as the driver does.
func (r *rig) pod(name, cpus string, annotations map[string]string) *workload.Pod {
	r.t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(name), Annotations: annotations},
		Spec: corev1.PodSpec{SchedulerName: "muster", Containers: []corev1.Container{
			{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse(cpus)}}},
		}},
	}
	r.pods[pod.UID] = pod
	r.create(pod)
	r.await("pod %s changed", name)
	member := workload.Member(pod)
	member.Traits = member.Traits.With(r.Traits(pod))
	return member
}

// place takes new pods through their scheduling cycles, on n0, n1 and so on.
func (r *rig) place(names ...string) {
	r.t.Helper()
	place := action.Place{Gang: workload.GangID{Namespace: "team", Name: "job"}}
	for i, name := range names {
		marks := workload.Marks{Terms: &workload.Terms{}}
		place.Bindings = append(place.Bindings, action.Binding{Pod: r.pod(name, "1", nil), Node: types.NodeName(fmt.Sprint("n", i)), Marks: marks})
	}
	r.Begin(place)
	for r.cycles.placement != nil {
		r.Upstream.ScheduleOne(r.t.Context())
	}
}

func (r *rig) hear(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.heard[fmt.Sprintf(format, args...)]++
}

func (r *rig) count(what string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.heard[what]
}

func (r *rig) await(format string, args ...any) {
	r.t.Helper()
	what := fmt.Sprintf(format, args...)
	err := wait.PollUntilContextTimeout(r.t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return r.count(what) > 0, nil })
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.t.Fatalf("never heard %q, only %v", what, r.heard)
	}
}

func (r *rig) NewRecorder(string) events.EventRecorderLogger { return r.recorder }

func (r *rig) PodChanged(pod *corev1.Pod) {
	if _, err := r.CachedPod(pod); err == nil {
		r.hear("pod %s is cached", pod.Name)
	}
	r.hear("pod %s changed", pod.Name)
}

func (r *rig) NodeChanged(node *corev1.Node) {
	if r.Node(types.NodeName(node.Name)) != nil {
		r.hear("node %s is cached", node.Name)
	}
}

func (r *rig) DeviceChanged(_, object any)     { r.hear("%T changed", object) }
func (r *rig) VolumesChanged(namespace string) { r.hear("volumes of %s changed", namespace) }
func (r *rig) NeighboursChanged()              { r.hear("neighbours changed") }
func (r *rig) RulesChanged()                   { r.hear("rules changed") }
func (r *rig) HintArrived()                    { r.hear("hint") }

func (r *rig) BindFailed(pod *corev1.Pod, cause string) {
	if _, err := r.CachedPod(pod); err == nil {
		r.hear("failed while cached")
	}
	r.hear("%s failed: %s", pod.Name, cause)
}
