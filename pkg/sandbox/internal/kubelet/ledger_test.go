package kubelet

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	st "k8s.io/kubernetes/pkg/scheduler/testing"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

type amounts = map[v1.ResourceName]string

func testNode() *v1.Node {
	return st.MakeNode().Name("n").Capacity(amounts{"cpu": "4", "memory": "8Gi", "pods": "3", trace.ResourceGPU: "4", "rdma/ib": "1"}).Obj()
}

func testPod(name string) *st.PodWrapper { return st.MakePod().Name(name).UID(name).Node("n") }

func TestAdmission(t *testing.T) {
	for name, tc := range map[string]struct {
		pods []amounts
		// want has each pod's GPUs, or the reason that it is refused.
		want []string
	}{
		"GPUs":                   {[]amounts{{trace.ResourceGPU: "3"}, {trace.ResourceGPU: "2"}, {trace.ResourceGPU: "1"}}, []string{"0|1|2", "UnexpectedAdmissionError", "3"}},
		"cpu":                    {[]amounts{{"cpu": "3"}, {"cpu": "1001m"}, {"cpu": "1"}}, []string{"", "OutOfcpu", ""}},
		"memory":                 {[]amounts{{"memory": "9Gi"}}, []string{"OutOfmemory"}},
		"pods":                   {[]amounts{{}, {}, {}, {}}, []string{"", "", "", "OutOfpods"}},
		"other resources":        {[]amounts{{"rdma/ib": "1"}, {"rdma/ib": "1"}}, []string{"", "OutOfrdma/ib"}},
		"a refusal holds no GPU": {[]amounts{{trace.ResourceGPU: "4", "cpu": "5"}, {trace.ResourceGPU: "4"}}, []string{"OutOfcpu", "0|1|2|3"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLedger()
			var got []string
			for i, requests := range tc.pods {
				pod := testPod(fmt.Sprint("p", i)).Req(requests).Obj()
				if l.admit(t.Context(), testNode(), pod) {
					got = append(got, l.admittedPod(pod).gpus.String())
				} else {
					got = append(got, l.refusals[pod.UID].reason)
				}
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestReleasedGPUsAreReused(t *testing.T) {
	l, node := newLedger(), testNode()
	node.Status.Allocatable[trace.ResourceGPU] = resource.MustParse("3")
	first, second := testPod("first").Req(amounts{trace.ResourceGPU: "1"}).Obj(), testPod("second").Req(amounts{trace.ResourceGPU: "1"}).Obj()
	third := testPod("third").Req(amounts{trace.ResourceGPU: "2"}).Obj()
	l.admit(t.Context(), node, first)
	l.admit(t.Context(), node, second)
	l.free(first)
	if !l.admit(t.Context(), node, third) || l.admittedPod(third).gpus.String() != "0|2" {
		t.Errorf("got %+v, want GPUs 0|2", l.admittedPod(third))
	}
}

func TestGangClock(t *testing.T) {
	l, members, owner := newLedger(), map[string]*v1.Pod{}, types.UID("job")
	arrive := func(name string, want ...string) {
		t.Helper()
		members[name] = testPod(name).Label(string(keys.Gang), "g").Annotation(string(keys.GangSize), "2").Obj()
		members[name].OwnerReferences = []metav1.OwnerReference{{UID: owner, Controller: new(true)}}
		l.admit(t.Context(), testNode(), members[name])
		var got []string
		for _, pod := range l.arrive(members[name]) {
			got = append(got, pod.Name)
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("%s started the clocks of %v, want %v", name, got, want)
		}
	}
	arrive("lost")
	l.forget(members["lost"])
	arrive("a")
	arrive("b", "a", "b")
	// A member that has succeeded still counts, or a replacement for the other would wait for ever.
	l.free(members["a"])
	l.forget(members["b"])
	arrive("replacement", "replacement")
	// It counts even once it is deleted, but not for another job of that name.
	l.forget(members["a"])
	l.forget(members["replacement"])
	arrive("last", "last")
	l.forget(members["last"])
	owner = "next"
	arrive("first")
}
