package provisioning

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// waitingGang returns a requester that has yet to look for the API, and a function that refuses a gang of two.
func waitingGang(t *testing.T) (_ *Requester, member *workload.Pod, refuse func(reasons.Reason)) {
	store := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	var members []*workload.Pod
	for _, name := range []string{"a", "b"} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace: "team", Name: name, UID: types.UID(name), Annotations: map[string]string{string(keys.Gang): "j", string(keys.GangSize): "2"},
		}}
		err := store.Add(pod)
		if err != nil {
			t.Fatal(err)
		}
		members = append(members, workload.Member(pod))
	}
	r, err := New(&rest.Config{}, "any", corelisters.NewPodLister(store), func(action.Refuse) {})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.queue.ShutDown)
	return r, members[0], func(reason reasons.Reason) {
		r.Refuse(action.Refuse{Gang: members[0].Gang, Reason: reason, Together: members})
	}
}

func TestANewLeaderChangesNoPodUntilItKnowsWhetherTheAPIIsServed(t *testing.T) {
	r, member, refuse := waitingGang(t)
	refuse(reasons.Unschedulable)
	if _, known := r.Consumed(member); known {
		t.Error("it has an answer before it has looked")
	}
	r.setServed(false)
	if name, known := r.Consumed(member); !known || name != "" {
		t.Errorf("without the API, the answer is %q, %v", name, known)
	}
}

func TestAPausedGangKeepsItsRequestAndMakesNoOther(t *testing.T) {
	r, member, refuse := waitingGang(t)
	r.setServed(true)
	refuse(reasons.Unschedulable)
	name, _ := r.Consumed(member)
	key := cache.NewObjectName("team", name)
	refuse(reasons.NewNodesUnused)
	open, mayCreate := r.wanted(key)
	if open == nil || mayCreate {
		t.Fatalf("during the pause, it wants %v and may create it: %v", open, mayCreate)
	}
	r.decline(open)
	refuse(reasons.Unschedulable)
	open, mayCreate = r.wanted(key)
	if open == nil || !mayCreate {
		t.Errorf("after the pause, it wants %v and may create it: %v", open, mayCreate)
	}
}
