package kubelet

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// describe puts a status in a line: the phase, and the state of each container.
func describe(pod *v1.Pod) string {
	words := []string{string(pod.Status.Phase)}
	if podutil.IsPodReady(pod) {
		words = append(words, "Ready")
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch state := status.State; {
		case state.Running != nil:
			words = append(words, "runs")
		case state.Terminated != nil:
			words = append(words, fmt.Sprint("exit=", state.Terminated.ExitCode))
		default:
			words = append(words, state.Waiting.Reason)
		}
		if last := status.LastTerminationState.Terminated; last != nil {
			words = append(words, fmt.Sprintf("restarts=%d last=%d", status.RestartCount, last.ExitCode))
		}
	}
	return strings.TrimSpace(strings.Join(words, " ") + " " + pod.Status.Message)
}

// play lists a pod's statuses over 40 seconds. Like the kubelets it steps only after a write, a deletion or the wait that was asked for.
func play(pod *v1.Pod, deleteAt time.Duration) (story []string) {
	r := &admittedPod{admitted: second(0), sharedClock: &sharedClock{began: second(0)}}
	for at := time.Duration(0); at < 40*time.Second && !podutil.IsPodTerminal(pod); {
		next, wait := r.step(pod, second(0).Add(at))
		switch {
		case next != pod:
			pod, story = next, append(story, fmt.Sprint(at, " ", describe(next)))
		case deleteAt > at && (wait == 0 || at+wait >= deleteAt):
			at, pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = deleteAt, &metav1.Time{}, pod.Spec.TerminationGracePeriodSeconds
		case wait == 0:
			return story
		default:
			at += wait
		}
	}
	return story
}

func TestLivesOfPods(t *testing.T) {
	const starts = "0s Running Ready runs"
	for name, tc := range map[string]struct {
		annotations string
		policy      v1.RestartPolicy
		init        bool
		grace       int64
		deleteAt    time.Duration
		want        []string
	}{
		"stops at once":                  {grace: 30, deleteAt: time.Second, want: []string{starts, "1s Failed exit=143"}},
		"stops within its grace period":  {annotations: "stop-takes=5s run-for=3s", grace: 30, deleteAt: time.Second, want: []string{starts, "6s Failed exit=143"}},
		"is killed after it":             {annotations: "stop-takes=1h", grace: 30, deleteAt: time.Second, want: []string{starts, "31s Failed exit=137"}},
		"has at least two seconds":       {annotations: "stop-takes=1h", deleteAt: time.Second, want: []string{starts, "3s Failed exit=137"}},
		"loads before it is ready":       {annotations: "ready-after=7s", want: []string{"0s Running runs", "7s Running Ready runs"}},
		"initializes":                    {annotations: "init-takes=4s", init: true, want: []string{"0s Pending runs PodInitializing", "4s Running Ready exit=0 runs"}},
		"is deleted as it initializes":   {annotations: "init-takes=1h", init: true, deleteAt: time.Second, want: []string{"0s Pending runs PodInitializing", "1s Failed exit=143 PodInitializing"}},
		"crashes, and is not restarted":  {annotations: "crashes-after=2s run-for=3s", policy: v1.RestartPolicyNever, want: []string{starts, "2s Failed exit=1"}},
		"succeeds before it would crash": {annotations: "crashes-after=4s run-for=3s", policy: v1.RestartPolicyOnFailure, want: []string{starts, "3s Succeeded exit=0"}},
		"crashes in a loop": {annotations: "crashes-after=2s run-for=3s stop-takes=1h", policy: v1.RestartPolicyAlways, deleteAt: 39 * time.Second, want: []string{
			starts, "2s Running exit=1",
			"3s Running Ready runs restarts=1 last=1", "5s Running exit=1 restarts=1 last=1", "15s Running CrashLoopBackOff restarts=1 last=1",
			"20s Running Ready runs restarts=2 last=1", "22s Running exit=1 restarts=2 last=1", "32s Running CrashLoopBackOff restarts=2 last=1",
			"39s Failed exit=1",
		}},
		"has no init container": {annotations: "init-takes=4s", want: []string{"0s Failed sandbox.muster.dev/init-takes: the pod has no init container"}},
		"has a bad duration":    {annotations: "stop-takes=5", want: []string{`0s Failed sandbox.muster.dev/stop-takes: "5" is not a duration such as 90s`}},
	} {
		t.Run(name, func(t *testing.T) {
			pod := testPod("p").Container("main").TerminationGracePeriodSeconds(tc.grace).Obj()
			pod.Spec.RestartPolicy = tc.policy
			if tc.init {
				pod.Spec.InitContainers = []v1.Container{{Name: "init"}}
			}
			for pair := range strings.FieldsSeq(tc.annotations) {
				key, value, _ := strings.Cut(pair, "=")
				metav1.SetMetaDataAnnotation(&pod.ObjectMeta, AnnotationPrefix+key, value)
			}
			if diff := cmp.Diff(tc.want, play(pod, tc.deleteAt)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestFailedPullsBackOff(t *testing.T) {
	var changes []string
	var last string
	for at := time.Duration(0); at < 11*time.Minute; at += time.Second {
		if reason := failedPull(testPod("p").Container("main").Obj(), "denied", at).Reason; reason != last {
			changes, last = append(changes, fmt.Sprint(at, " ", reason)), reason
		}
	}
	want := []string{
		"0s ErrImagePull", "10s ImagePullBackOff", "15s ErrImagePull", "25s ImagePullBackOff", "40s ErrImagePull", "50s ImagePullBackOff",
		"1m25s ErrImagePull", "1m35s ImagePullBackOff", "2m50s ErrImagePull", "3m0s ImagePullBackOff",
		"5m35s ErrImagePull", "5m45s ImagePullBackOff", "10m40s ErrImagePull", "10m50s ImagePullBackOff",
	}
	if diff := cmp.Diff(want, changes); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
