package dashboard

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

func TestWorkIsDoneOnlyForAChangeThatIsLookedAt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reads, name := 0, "first"
		m := &mirror{reader: &survey.Reader{}, feeds: []*feed{{synced: true, fill: func(o *overview.Objects) {
			reads++
			o.Nodes = []*corev1.Node{{
				ObjectMeta: metav1.ObjectMeta{Name: name},
				Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8")}},
			}}
		}}}}
		s := &snapshots{mirror: m}
		look := func(wantReads int, want string) (tag string) {
			t.Helper()
			latest, err := s.latest()
			if err != nil || reads != wantReads || !strings.Contains(string(latest.plain), want) {
				t.Fatalf("after %d reads the state is %+v, %v; want %d reads and %s", reads, latest, err, wantReads, want)
			}
			return latest.tag
		}

		first := look(1, "first")
		time.Sleep(maxAge / 2)
		look(1, "first")
		time.Sleep(10 * maxAge)
		if look(2, "first") != first {
			t.Error("time alone changed the tag")
		}
		name = "second"
		m.changes.Add(100)
		if look(3, "second") == first {
			t.Error("a change kept the tag")
		}
		name = "third"
		// Nobody looks while this changes, and the page that opens in the outage must still get it, with its time.
		heard := time.Now()
		m.notePing(heard, nil)
		time.Sleep(time.Hour)
		m.notePing(time.Now(), errors.New("no route"))
		lost := look(4, fmt.Sprintf(`"lost":"no route","asOf":%q`, heard.Format(time.RFC3339)))
		look(4, "third")
		time.Sleep(maxAge)
		if look(5, "third") != lost {
			t.Error("time alone changed the picture of an outage")
		}
		m.notePing(time.Now(), nil)
		if look(6, "third") == lost {
			t.Error("the outage outlasted its end")
		}
	})
}

func TestRunsJoinOnlyGPUsThatAreAlike(t *testing.T) {
	whole := overview.GPU{Allocated: overview.One, Pods: []int{0}}
	degraded := whole
	degraded.Health.State = v1alpha1.Degraded
	got := newRow(&overview.Node{
		Name: "a", Ready: true, Cordoned: true,
		Pods: []overview.PlacedPod{
			{Namespace: "x", Pod: "train-0", Gang: "train", Queue: "vision", Activity: v1alpha1.Idle, Usage: overview.Usage{Allocated: 3250}},
			{Namespace: "x", Pod: "foreign", Queue: "speech", Usage: overview.Usage{Allocated: 250}, Activity: v1alpha1.Busy},
		},
		GPUs: []overview.GPU{whole, whole, degraded, {Allocated: overview.One / 2, Pods: []int{0, 1}}, {}, {}},
	})
	vision, train := []quota.Name{"vision"}, []string{"x/train"}
	want := row{Name: "a", Closed: "cordoned", Shares: []share{{"vision", "x/train", 3250}, {"speech", "x/foreign", 250}}, Runs: []run{
		{Count: 2, Allocated: overview.One, Activity: v1alpha1.Idle, Queues: vision, Gangs: train},
		{Count: 1, Allocated: overview.One, Activity: v1alpha1.Idle, Queues: vision, Gangs: train, Health: v1alpha1.Degraded},
		{Count: 1, Allocated: overview.One / 2, Queues: []quota.Name{"speech", "vision"}, Gangs: []string{"x/foreign", "x/train"}},
		{Count: 2},
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
