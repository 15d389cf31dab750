package plan

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/kube/profiles"
)

// testCluster is a cluster that needs no API server. Its nodes n0, n1 and so on have 8 GPUs.
type testCluster struct {
	*cluster
	t   testing.TB
	ago metav1.Time
}

// emptyAPIServer has no objects. What a plan is to know of the cluster is in its copy.
func emptyAPIServer(t testing.TB) *kubernetes.Clientset {
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	return kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1})
}

func newTestCluster(t testing.TB, nodes int, queues string) *testCluster {
	t.Helper()
	config, err := profiles.Decode([]byte(emptyConfig))
	if err != nil {
		t.Fatal(err)
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(queueKind, meta.RESTScopeRoot)
	mapper.Add(bookingKind, meta.RESTScopeRoot)
	// With a LimitRange in the namespace, its plugin does not ask the client for one.
	f, objects := mustRead(t, "{apiVersion: v1, kind: Namespace, metadata: {name: team}}\n---\n{apiVersion: v1, kind: LimitRange, metadata: {name: none}}\n"+queues)
	s := &testCluster{&cluster{client: emptyAPIServer(t), mapper: mapper, config: &configuration{config, "defaults"}, objects: objects, queues: named{}}, t, metav1.NewTime(time.Now().Add(-time.Hour))}
	for _, queue := range f.queues {
		s.queues[nameOf(queue)] = queue.Unstructured
	}
	for i := range nodes {
		room := corev1.ResourceList{"pods": resource.MustParse("110"), "nvidia.com/gpu": resource.MustParse("8")}
		s.objects.put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i)}, Status: corev1.NodeStatus{Allocatable: room}})
	}
	return s
}

func queueText(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: %s}, spec: {%s}}\n", name, spec)
}

func podText(name string, gpus int, annotations string) string {
	return fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: %s, annotations: {%s}}, spec: {schedulerName: muster, containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: %d}}}]}}
`, name, annotations, gpus)
}

// pod adds one that has been ready for an hour, or with no node has waited that long.
func (s *testCluster) pod(name, node, queue string, gpus int) *corev1.Pod {
	requests := corev1.ResourceList{"nvidia.com/gpu": *resource.NewQuantity(int64(gpus), resource.DecimalSI)}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(name), CreationTimestamp: s.ago, Annotations: map[string]string{string(keys.Queue): queue}},
		Spec:       corev1.PodSpec{SchedulerName: keys.SchedulerName, NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
	s.objects.put(pod)
	return pod
}

// report adds an agent's, in which that many GPUs have failed.
func (s *testCluster) report(node string, failed int, pods ...v1alpha1.PodActivity) {
	status := v1alpha1.GPUNodeStatus{Heartbeat: metav1.Now(), HeartbeatEvery: metav1.Duration{Duration: time.Minute}, Pods: pods}
	for i := range 8 {
		status.GPUs = append(status.GPUs, v1alpha1.GPU{Index: i})
		if i < failed {
			status.GPUs[i].Health.State = v1alpha1.Failed
		}
	}
	s.reports = append(s.reports, event.ReadGPUNode(&v1alpha1.GPUNode{ObjectMeta: metav1.ObjectMeta{Name: node}, Status: status}))
}

func (s *testCluster) answer(text string) (*report, string) {
	s.t.Helper()
	f, _ := mustRead(s.t, text)
	var page strings.Builder
	r, err := s.plan(s.t.Context(), f, time.Hour)
	if err == nil {
		err = r.print(&page, show.NewFormat(&cobra.Command{}))
	}
	if err != nil {
		s.t.Fatal(err)
	}
	return r, page.String()
}

func (s *testCluster) expect(text string, wants ...string) {
	s.t.Helper()
	_, page := s.answer(text)
	for _, want := range wants {
		if !strings.Contains(page, want) {
			s.t.Errorf("%q is missing from:\n%s", want, page)
		}
	}
}

func TestAFailedGPUDoesNotMendWithTime(t *testing.T) {
	s := newTestCluster(t, 8, "")
	for i := 1; i < 8; i++ {
		s.pod(fmt.Sprint("busy", i), fmt.Sprint("n", i), "default", 8)
	}
	s.report("n0", 1)
	s.expect(podText("p", 8, ""), "pod team/p would wait.", "node n0")
}

func TestAnIdlePodStaysIdleAndABusyOneBusy(t *testing.T) {
	for activity, want := range map[v1alpha1.Activity]string{v1alpha1.Idle: "IdleReclaimed: pod notebook makes room", v1alpha1.Busy: "pod team/p would wait."} {
		s := newTestCluster(t, 1, queueText("lab", "quota: {gpu: 8}, idleAfter: 30m"))
		s.pod("notebook", "n0", "lab", 8)
		s.report("n0", 0, v1alpha1.PodActivity{Namespace: "team", Name: "notebook", UID: "notebook", Activity: activity, Since: metav1.Now()})
		s.expect(podText("p", 8, ""), want)
	}
}

func TestLeavingPodsGoUnlessTheyAreStuck(t *testing.T) {
	for goneIn, want := range map[time.Duration]string{5 * time.Minute: "pod team/p would start within 4m", -5 * time.Minute: "pod team/p would wait."} {
		s := newTestCluster(t, 1, "")
		s.pod("old", "n0", "default", 8).DeletionTimestamp = new(metav1.NewTime(time.Now().Add(goneIn - 10*time.Second)))
		s.expect(podText("p", 8, ""), want, "Nothing would be evicted.")
	}
}

func TestMaintenanceIsHeededAndNotBlamedOnTheFile(t *testing.T) {
	s := newTestCluster(t, 1, "")
	find[*corev1.Node](s.objects, "", "n0").Annotations = map[string]string{string(keys.DrainAt): time.Now().Add(30 * time.Minute).Format(time.RFC3339)}
	s.pod("old", "n0", "default", 1)
	s.expect(podText("long", 1, ""), "pod team/long would wait.", "maintenance", "Nothing would be evicted.")
	s.expect(podText("short", 1, "muster.dev/runtime: 10m"), "pod team/short would start now", "Nothing would be evicted.")
}

func TestAJobsOwnTimeLimitIsNoEviction(t *testing.T) {
	newTestCluster(t, 1, "").expect(podText("short", 1, "muster.dev/time-limit: 10m"), "pod team/short would start now", "Nothing would be evicted.")
}

func TestTheFilesMayDelayWorkThatWaits(t *testing.T) {
	s := newTestCluster(t, 1, queueText("owner", "quota: {gpu: 8}"))
	s.pod("old", "n0", "default", 8).DeletionTimestamp = new(metav1.NewTime(time.Now().Add(time.Minute)))
	s.pod("next", "", "default", 8)
	s.expect(podText("p", 8, ""), "pod team/p would wait.")
	s.expect(podText("p", 8, "muster.dev/queue: owner"), "pod team/p would start within", "Held up, of the work that waits:\npod team/next would wait.")
}

func TestAVictimsReplacementKeepsItsPlaceInLine(t *testing.T) {
	s := newTestCluster(t, 2, queueText("owner", "quota: {gpu: 8}"))
	victim := s.pod("victim", "n0", "default", 8)
	victim.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Keeper", Name: "k", UID: "k", Controller: new(true)}}
	s.pod("old", "n1", "default", 8).DeletionTimestamp = new(metav1.NewTime(time.Now().Add(time.Minute)))
	s.pod("next", "", "default", 8).CreationTimestamp.Time = time.Now().Add(-time.Minute)
	find[*corev1.Node](s.objects, "", "n0").Labels = map[string]string{"pool": "fast"}
	text := strings.Replace(podText("p", 8, "muster.dev/queue: owner"), "spec: {", "spec: {nodeSelector: {pool: fast}, ", 1)
	if answer, page := s.answer(text); len(answer.Evicted) != 1 || len(answer.Delayed) != 1 || !strings.Contains(page, "It would start again with 1 pod on n1") {
		t.Error(page)
	}
}

func TestAChangeThatBreaksAQueueFails(t *testing.T) {
	s := newTestCluster(t, 1, queueText("lab", "quota: {gpu: 8}"))
	if answer, page := s.answer(queueText("lab", "parent: nobody")); answer.status() != statusFails {
		t.Error(page)
	}
}

func TestAQueueThatIsAppliedAsItIsChangesNothing(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		between := func(least, most int) int { return rapid.IntRange(least, most).Draw(r, "") }
		queues := []string{"a", "b", "c"}
		var text string
		for _, name := range queues {
			text += queueText(name, fmt.Sprintf("quota: {gpu: %d}, minRuntime: %dm, reclaimWithin: %dm", between(0, 16), between(0, 90), between(0, 20)))
		}
		nodes := between(2, 6)
		s := newTestCluster(t, nodes, text)
		for i := range 3 * nodes {
			var node string
			if i < 2*nodes {
				node = fmt.Sprint("n", i/2)
			}
			pod := s.pod(fmt.Sprint("p", i), node, queues[between(0, 2)], between(2, 4))
			pod.Spec.Priority, pod.Annotations[string(keys.CheckpointTimeout)] = new(int32(between(0, 2))), fmt.Sprint(between(0, 3), "m")
		}
		if answer, page := s.answer(text); len(answer.Evicted)+len(answer.Spared)+len(answer.Started)+len(answer.Delayed) > 0 {
			r.Fatal(page)
		}
	})
}

// BenchmarkPlan has 5,000 full nodes with agents, 20,000 running pods of which 500 are idle, and 1,000 that wait.
func BenchmarkPlan(b *testing.B) {
	s := newTestCluster(b, 5000, queueText("owner", "quota: {gpu: 512}"))
	for i := range 5000 {
		var activities []v1alpha1.PodActivity
		for j := range 4 {
			pod := s.pod(fmt.Sprint("p", i, "-", j), fmt.Sprint("n", i), "default", 2)
			activities = append(activities, v1alpha1.PodActivity{Name: pod.Name, UID: pod.UID, Activity: v1alpha1.Busy, Since: s.ago})
			if i < 125 {
				activities[j].Activity = v1alpha1.Idle
			}
		}
		s.report(fmt.Sprint("n", i), 0, activities...)
	}
	for i := range 1000 {
		s.pod(fmt.Sprint("w", i), "", "default", 1+i%8)
	}
	var text string
	for i := range 64 {
		text += podText(fmt.Sprint("j-", i), 8, "muster.dev/queue: owner, muster.dev/gang: j, muster.dev/gang-size: '64'")
	}
	for b.Loop() {
		s.expect(text, "gang team/j would start", "... and 236 more")
	}
}

func TestAGangThatWouldWaitGetsAnEstimateFromEndedGangs(t *testing.T) {
	s := newTestCluster(t, 1, "")
	s.pod("busy", "n0", "default", 8)
	s.expect(podText("p", 8, ""), "pod team/p would wait.", "Expected start: unknown")
	for i := range 5 {
		start := metav1.NewTime(s.ago.Add(-100 * time.Hour))
		s.gangs = append(s.gangs, &v1alpha1.Gang{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: fmt.Sprint("past", i)}, Status: v1alpha1.GangStatus{
			Phase: v1alpha1.GangSucceeded, Queue: "default", Created: start, Subject: v1alpha1.GangSubject{Name: fmt.Sprint("past", i)},
			Attempts: []v1alpha1.Attempt{{Start: start, End: metav1.NewTime(start.Add(5 * time.Hour)), GPUs: 8}},
		}})
	}
	// The busy pod has run for one of its five hours.
	r, page := s.answer(podText("p", 8, ""))
	start := r.Gangs[0].ExpectedStart
	if start == nil || start.MedianSeconds < 3*3600 || start.MedianSeconds > 5*3600 || *start.P90Seconds < start.MedianSeconds ||
		!strings.Contains(page, "Expected start, as other work ends: in about ") {
		t.Errorf("the estimate is %v in:\n%s", start, page)
	}
}
