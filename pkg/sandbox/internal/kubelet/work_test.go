package kubelet

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	st "k8s.io/kubernetes/pkg/scheduler/testing"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
)

func second(n int64) time.Time { return time.Unix(1000+n, 0) }

func TestEachNoticeIsAnsweredOnce(t *testing.T) {
	r := &admittedPod{sharedClock: &sharedClock{began: second(0)}}
	pod := st.MakePod().Phase(v1.PodRunning).Annotation(AnnotationCheckpointTakes, "5s").Obj()
	expect := func(at int64, wantAnswer bool, wantWait time.Duration) {
		t.Helper()
		r.trackNotice(pod, second(at))
		next, due := r.work(pod, second(at))
		wait := until(second(at), due)
		if answered := next != nil && !awaitsAnswer(next); answered != wantAnswer || wait != wantWait {
			t.Fatalf("at second %d: answered %t and waits %s, want %t and %s", at, answered, wait, wantAnswer, wantWait)
		}
		if next != nil {
			pod = next
		}
	}
	notify := func() { pod.Annotations[string(keys.CheckpointBy)] = "2030-01-02T03:04:05Z" }
	withdraw := func() {
		delete(pod.Annotations, string(keys.CheckpointBy))
		delete(pod.Annotations, string(keys.CheckpointDone))
	}
	expect(0, false, 0)
	notify()
	expect(10, false, 5*time.Second)
	withdraw()
	expect(15, false, 0)
	for _, at := range []int64{20, 40} {
		notify()
		expect(at, false, 5*time.Second)
		expect(at+5, true, 0)
		expect(at+15, false, 0)
		withdraw()
	}
}

func TestAGangEvictedAtItsEndHasOneFate(t *testing.T) {
	for firstDeletion, want := range map[int64]v1.PodPhase{9: v1.PodFailed, 10: v1.PodSucceeded} {
		together := &sharedClock{began: second(0)}
		for _, at := range []int64{firstDeletion, 11} {
			pod := st.MakePod().Phase(v1.PodRunning).Annotation(objects.AnnotationRunFor, "10s").
				Condition(v1.DisruptionTarget, v1.ConditionTrue, "Reclaimed").Terminating().Obj()
			if next, _ := (&admittedPod{sharedClock: together}).step(pod, second(at)); next.Status.Phase != want {
				t.Errorf("with the first deletion at second %d, the pod deleted at %d is %s, want %s", firstDeletion, at, next.Status.Phase, want)
			}
		}
	}
}
