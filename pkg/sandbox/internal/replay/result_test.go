package replay

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	st "k8s.io/kubernetes/pkg/scheduler/testing"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/kubelet"
)

// The two racks share a name, and are different racks.
const testNodes = "name,gpus,network.topology.nvidia.com/spine,rack\nn1,2,s1,r\nn2,2,s2,r\n"

// history plays pod events into a result, at speed 1.
type history struct {
	*Result
	created int
}

func newHistory(t *testing.T, jobs string) *history {
	t.Helper()
	return newHistoryOn(t, testNodes, jobs)
}

func newHistoryOn(t *testing.T, nodes, jobs string) *history {
	t.Helper()
	fleet, err := trace.ReadNodes("", strings.NewReader(nodes))
	if err != nil {
		t.Fatal(err)
	}
	workload, err := trace.ReadJobs("", strings.NewReader("name,submit,duration,gpus,pods,topology-required\n"+jobs), fleet)
	if err != nil {
		t.Fatal(err)
	}
	return &history{Result: &Result{record: newRecord(NewPlan(fleet, workload.Jobs, nil, 1)), began: time.Unix(1000, 0)}}
}

func (h *history) stamp(second int) string {
	return h.began.Add(time.Duration(second) * time.Second).Format(time.RFC3339Nano)
}

func (h *history) bind(job string, rank int, node string) *v1.Pod {
	h.created++
	pod := st.MakePod().UID(strconv.Itoa(h.created)).Node(node).
		Label(batchv1.JobNameLabel, job).Annotation(batchv1.JobCompletionIndexAnnotation, strconv.Itoa(rank)).Obj()
	h.observe(pod, false, h.began)
	return pod
}

func (h *history) run(job string, rank int, node, gpus string, second int) *v1.Pod {
	return h.begin(h.bind(job, rank, node), gpus, second)
}

func (h *history) begin(pod *v1.Pod, gpus string, second int) *v1.Pod {
	pod.Annotations[kubelet.AnnotationGPUs], pod.Annotations[kubelet.AnnotationStartedAt] = gpus, h.stamp(second)
	h.observe(pod, false, h.began)
	return pod
}

func (h *history) finish(pod *v1.Pod, phase v1.PodPhase, second int) {
	pod.Status.Phase, pod.Annotations[kubelet.AnnotationFinishedAt] = phase, h.stamp(second)
	h.observe(pod, false, h.began)
}

func (h *history) evict(pod *v1.Pod, second int) {
	pod.Status.Conditions = []v1.PodCondition{{Type: v1.DisruptionTarget, Status: v1.ConditionTrue, Reason: "Reclaimed"}}
	h.finish(pod, v1.PodFailed, second)
}

func TestChecks(t *testing.T) {
	for name, tc := range map[string]struct {
		jobs string
		play func(*history)
		want []string
	}{
		"a GPU is reused in turn": {"a,0,5,2,1\nb,0,,2,1\n", func(h *history) {
			h.finish(h.run("a", 0, "n1", "0|1", 0), v1.PodSucceeded, 5)
			h.run("b", 0, "n1", "0|1", 6)
		}, nil},
		"a GPU is held twice": {"a,0,,1,1\nb,0,,1,1\n", func(h *history) {
			h.run("a", 0, "n1", "0", 0)
			h.run("b", 0, "n1", "0", 0)
		}, []string{"pod 0 of a and pod 0 of b both held GPU 0 of n1"}},
		"a node is overfilled": {"a,0,,2,1\nb,0,,1,1\n", func(h *history) {
			h.run("a", 0, "n1", "0|1", 0)
			pod := h.bind("b", 0, "n1")
			pod.Status.Reason, pod.Status.Message = "OutOfcpu", "Pod was rejected: full"
			h.finish(pod, v1.PodFailed, 1)
		}, []string{
			"b was left waiting: no scheduler said why",
			"pod 0 of b made 3 GPUs booked on n1, which has 2",
			"pod 0 of b on n1: OutOfcpu: Pod was rejected: full",
		}},
		"half a gang": {"a,0,5,1,2\n", func(h *history) { h.run("a", 0, "n1", "0", 0) }, []string{
			"a was left waiting: no scheduler said why",
			"the gang of a has 1 of its 2 pods bound",
		}},
		"half a gang is evicted, and the rest only later": {"a,0,,1,2\n", func(h *history) {
			first, second := h.run("a", 0, "n1", "0", 0), h.run("a", 1, "n1", "1", 0)
			h.evict(first, 1)
			first = h.run("a", 0, "n1", "0", 2)
			h.evict(second, 3)
			h.evict(first, 3)
			h.run("a", 0, "n1", "0", 4)
			h.run("a", 1, "n1", "1", 4)
		}, []string{"pod 0 of a was evicted, and pod 1 of a was not"}},
		"evictions never stop": {"a,0,,1,1\n", func(h *history) {
			for second := range stormLosses {
				h.evict(h.run("a", 0, "n1", "0", second), second)
			}
			h.run("a", 0, "n1", "0", stormLosses)
		}, []string{"pod 0 of a was lost 10 times while no job arrived or ended, so the replay was stopped"}},
		"many evictions, each for a job that ends": {"a,0,,1,1\nb,0,1,1,1\n", func(h *history) {
			for second := range stormLosses {
				h.evict(h.run("a", 0, "n1", "0", second), second)
				h.finish(h.run("b", 0, "n1", "0", second), v1.PodSucceeded, second)
			}
			h.run("a", 0, "n1", "0", stormLosses)
		}, nil},
		"jobs that never fit": {"wide,0,5,2,3\ntight,0,5,2,2,rack\n", func(*history) {}, []string{
			"wide can never fit: it needs 3 pods of 2 GPUs; the empty fleet has room for 2",
			"tight can never fit: it needs 2 pods of 2 GPUs under one rack; the best has room for 1",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHistory(t, tc.jobs)
			tc.play(h)
			var got []string
			for _, c := range h.checks() {
				got = append(got, c.violations...)
			}
			if diff := cmp.Diff(tc.want, got); diff != "" || h.Passed() != (tc.want == nil) {
				t.Errorf("passed is %t (-want +got):\n%s", h.Passed(), diff)
			}
		})
	}
}

func TestAnEvictedGangHasTwoRuns(t *testing.T) {
	h := newHistory(t, "a,100,10,1,2\n")
	first, second := h.run("a", 0, "n1", "0", 1), h.run("a", 1, "n1", "1", 2)
	h.evict(second, 5)
	h.evict(first, 6)
	first, second = h.run("a", 0, "n2", "1", 7), h.run("a", 1, "n2", "0", 8)
	h.finish(first, v1.PodSucceeded, 18)
	h.finish(second, v1.PodSucceeded, 19)
	var got []string
	for _, p := range h.Placements() {
		got = append(got, fmt.Sprint(p))
	}
	var summary strings.Builder
	h.Print(&summary)
	if !strings.Contains(summary.String(), "Evicted: 1 gang (1 Reclaimed), 2 pods in all.") {
		t.Errorf("the summary is:\n%s", &summary)
	}
	want := []string{"{a 0 n1 0 102 105}", "{a 1 n1 1 102 105}", "{a 0 n2 1 108 118}", "{a 1 n2 0 108 118}"}
	if diff := cmp.Diff(want, got); diff != "" || !h.Passed() {
		t.Errorf("passed is %t (-want +got):\n%s", h.Passed(), diff)
	}
}
