package rayjobs

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic/fake"
	corefake "k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
)

// story is a RayJob that runs on a cluster of a head and a worker, on a virtual clock. The test plays KubeRay and the writer.
type story struct {
	*testing.T
	core *corefake.Clientset
	ray  *fake.FakeDynamicClient
	stop context.CancelFunc
}

func (s *story) check(_ runtime.Object, err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
	time.Sleep(time.Second)
}

// lead starts a new watcher, in place of any other.
func (s *story) lead() {
	s.stop()
	watcher, err := NewWatcher(s.core, s.ray)
	s.check(nil, err)
	ctx, stop := context.WithCancel(s.Context())
	s.stop = stop
	go watcher.Run(ctx)
	time.Sleep(time.Second)
}

func (s *story) create(name, nodeType string) {
	var pod corev1.Pod
	s.check(nil, yaml.Unmarshal([]byte(headText), &pod))
	pod.Name, pod.Labels[nodeTypeLabel] = name, nodeType
	s.check(s.core.CoreV1().Pods("team").Create(s.Context(), &pod, metav1.CreateOptions{}))
}

func (s *story) set(pod string, kind corev1.PodConditionType, status corev1.ConditionStatus) {
	patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": %q, "status": %q, "lastTransitionTime": %q}]}}`, kind, status, timestamp())
	s.check(s.core.CoreV1().Pods("team").Patch(s.Context(), pod, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"))
}

func (s *story) notify(pod string) { s.set(pod, reasons.Evicting, corev1.ConditionTrue) }

func (s *story) remove(pod string) {
	s.check(nil, s.core.CoreV1().Pods("team").Delete(s.Context(), pod, metav1.DeleteOptions{}))
}

func (s *story) evict(pod string) {
	s.notify(pod)
	s.remove(pod)
}

func (s *story) patchJob(format string, values ...any) {
	patch, err := yaml.YAMLToJSON(fmt.Appendf(nil, format, values...))
	s.check(nil, err)
	s.check(s.ray.Resource(jobs).Namespace("team").Patch(s.Context(), "j", types.MergePatchType, patch, metav1.PatchOptions{}))
}

func (s *story) submit() {
	s.patchJob("status: {jobDeploymentStatus: Running, jobStatus: RUNNING, rayClusterName: c, startTime: %q}", timestamp())
}

func (s *story) fail(reason string) {
	s.patchJob("status: {jobDeploymentStatus: Failed, jobStatus: FAILED, reason: %s, failed: 1, endTime: %q}", reason, timestamp())
}

func (s *story) selectCluster() { s.patchJob("spec: {clusterSelector: {ray.io/cluster: c}}") }

func (s *story) expect(want state, cluster string) {
	s.Helper()
	object, err := s.ray.Resource(jobs).Namespace("team").Get(s.Context(), "j", metav1.GetOptions{})
	s.check(nil, err)
	job := readJob(object)
	if job.state != want || job.cluster != cluster {
		s.Fatalf("the RayJob is %s on %q, want %s on %q", job.state, job.cluster, want, cluster)
	}
	if want != failed && (job.failures > 0 || !job.ended.IsZero()) {
		s.Fatalf("the RayJob is %s, with %d failures and an end at %s", job.state, job.failures, job.ended)
	}
}

func timestamp() string { return time.Now().UTC().Format(time.RFC3339) }

func TestWatcher(t *testing.T) {
	for name, play := range map[string]func(*story){
		"an entrypoint that exits late in a notice is run again": func(s *story) {
			s.notify("head")
			time.Sleep(time.Hour)
			s.expect(running, "c")
			s.fail("AppFailed")
			s.expect(retrying, "c")
		},
		"before KubeRay fails the RayJob, if there is time": func(s *story) {
			s.notify("head")
			s.patchJob("status: {jobStatus: FAILED}")
			s.expect(retrying, "c")
		},
		"and by a leader that comes later": func(s *story) {
			s.stop()
			s.notify("head")
			s.fail("AppFailed")
			s.lead()
			s.expect(retrying, "c")
		},
		"a job that fails of the loss of a worker is run again": func(s *story) {
			s.evict("worker")
			time.Sleep(blameFor - time.Minute)
			s.expect(running, "c")
			s.fail("AppFailed")
			s.expect(retrying, "c")
		},
		"one that fails long after stays failed": func(s *story) {
			s.evict("worker")
			time.Sleep(blameFor)
			s.fail("AppFailed")
			s.expect(failed, "c")
		},
		"so does one that failed before": func(s *story) {
			s.fail("AppFailed")
			s.evict("head")
			s.expect(failed, "c")
		},
		"and one that is past its deadline": func(s *story) {
			s.notify("head")
			s.fail("DeadlineExceeded")
			s.expect(failed, "c")
		},
		"and one whose head someone else deleted": func(s *story) {
			s.selectCluster()
			s.remove("head")
			s.fail("AppFailed")
			s.expect(failed, "c")
		},
		"and one that a person submitted": func(s *story) {
			s.patchJob("spec: {submissionMode: InteractiveMode}")
			s.notify("head")
			s.fail("AppFailed")
			s.expect(failed, "c")
		},
		"a job on a selected cluster waits for the new head, under any leader": func(s *story) {
			s.selectCluster()
			s.notify("head")
			s.expect(running, "c")
			s.remove("head")
			s.create("next", "head")
			time.Sleep(time.Hour)
			s.lead()
			s.expect(waitingForCluster, "c")
			s.set("next", corev1.PodReady, corev1.ConditionTrue)
			s.expect(retrying, "")
		},
		"so does one that is submitted meanwhile, and its own failure then stands": func(s *story) {
			s.selectCluster()
			s.evict("head")
			s.create("next", "head")
			time.Sleep(time.Hour)
			s.submit()
			s.expect(waitingForCluster, "c")
			s.set("next", corev1.PodReady, corev1.ConditionTrue)
			s.submit()
			s.expect(running, "c")
			s.fail("AppFailed")
			s.expect(failed, "c")
		},
		"one that exits under a notice waits until that is over": func(s *story) {
			s.selectCluster()
			s.notify("head")
			s.fail("AppFailed")
			s.expect(waitingForCluster, "c")
			s.set("head", reasons.Evicting, corev1.ConditionFalse)
			s.expect(retrying, "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var job unstructured.Unstructured
				s := &story{T: t, core: corefake.NewClientset(), stop: func() {}}
				s.check(nil, yaml.Unmarshal([]byte(jobText), &job))
				s.ray = fake.NewSimpleDynamicClient(runtime.NewScheme(), &job)
				s.lead()
				s.create("head", "head")
				s.create("worker", "worker")
				s.set("head", corev1.PodReady, corev1.ConditionTrue)
				s.submit()
				play(s)
			})
		})
	}
}
