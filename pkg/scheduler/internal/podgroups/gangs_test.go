package podgroups

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

func summary(s status) string {
	text := fmt.Sprintf("%s %d/%d/%d", s.Phase, s.Running, s.Succeeded, s.Failed)
	for _, c := range s.Conditions {
		text += fmt.Sprintf(" %s=%s:%s", c.Type, c.Status, c.Reason)
	}
	return text
}

func TestStatusFollowsTheGang(t *testing.T) {
	type pods = v1alpha1.GangPods
	const scheduled, unscheduled = " 0/0/0 PodGroupInitiallyScheduled=True:Scheduled", " 0/0/0 PodGroupInitiallyScheduled=False:Unschedulable"
	for name, test := range map[string]struct {
		phase           v1alpha1.GangPhase
		pods            pods
		volcano, native string
	}{
		"queued":                 {v1alpha1.GangQueued, pods{Pending: 2, Missing: 2}, "Inqueue 0/0/0 Unschedulable=True:Unschedulable", unscheduled},
		"starting":               {v1alpha1.GangStarting, pods{Placed: 2}, "Running 2/0/0 Scheduled=True:Scheduled", scheduled},
		"surplus waits":          {v1alpha1.GangRunning, pods{Placed: 2, Pending: 1}, "Running 2/0/0 Scheduled=True:Scheduled", scheduled},
		"under notice":           {v1alpha1.GangEvicting, pods{Placed: 2}, "Running 2/0/0 Scheduled=True:Scheduled", scheduled},
		"evicted":                {v1alpha1.GangEvicting, pods{Terminating: 2, Missing: 2}, "Inqueue 0/0/0", " 0/0/0"},
		"a replacement is due":   {v1alpha1.GangRepairing, pods{Placed: 1, Missing: 1}, "Inqueue 1/0/0", " 0/0/0"},
		"a replacement waits":    {v1alpha1.GangRepairing, pods{Placed: 1, Missing: 1, Pending: 1}, "Unknown 1/0/0 Unschedulable=True:Unschedulable", unscheduled},
		"succeeded":              {v1alpha1.GangSucceeded, pods{Succeeded: 2}, "Completed 0/2/0 Scheduled=True:Scheduled", scheduled},
		"failed":                 {v1alpha1.GangFailed, pods{Succeeded: 1, Failed: 1}, "Completed 0/1/1 Scheduled=True:Scheduled", scheduled},
		"suspended halfway":      {v1alpha1.GangSuspended, pods{Succeeded: 1}, "Inqueue 0/1/0", " 0/0/0"},
		"deleted while it waits": {v1alpha1.GangFailed, pods{}, "Inqueue 0/0/0", " 0/0/0"},
	} {
		gangs := sum([]*v1alpha1.GangStatus{{Phase: test.phase, Pods: test.pods, Waiting: &v1alpha1.Waiting{Reason: "Unschedulable"}}})
		if got := summary(volcanoStatus(&podGroup{}, gangs)); got != test.volcano {
			t.Errorf("%s: Volcano's status is %q, want %q", name, got, test.volcano)
		}
		if got := summary(nativeStatus(&podGroup{}, gangs)); got != test.native {
			t.Errorf("%s: Kubernetes' status is %q, want %q", name, got, test.native)
		}
	}
}

func TestWhichGangsAreAGroups(t *testing.T) {
	created := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	pods := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	index := newGangIndex(volcano, corelisters.NewPodLister(pods))
	var changed []string
	index.notify(func(group cache.ObjectName) { changed = append(changed, group.Name) })
	key := func(object string) types.NamespacedName {
		return types.NamespacedName{Namespace: "vision", Name: object}
	}
	// The queue stands for the object's name, which a status lacks.
	set := func(object string, subject v1alpha1.GangSubject, phase v1alpha1.GangPhase, since time.Duration) {
		index.set(key(object), &v1alpha1.GangStatus{Queue: object, Subject: subject, Phase: phase, PhaseSince: metav1.NewTime(created.Add(since))})
	}
	expect := func(what string, want ...string) {
		t.Helper()
		var got []string
		for _, status := range index.of(&metav1.ObjectMeta{Namespace: "vision", Name: "train", CreationTimestamp: metav1.NewTime(created)}) {
			got = append(got, status.Queue)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", what, got, want)
		}
	}
	declared := v1alpha1.GangSubject{Name: "train", Scope: string(volcano.scope)}

	set("namesake", v1alpha1.GangSubject{Name: "train", Scope: "a-jobs-uid"}, v1alpha1.GangRunning, 0)
	set("last-week", declared, v1alpha1.GangSucceeded, -time.Hour)
	expect("a Job of its name, and the gang of an earlier group")
	set("first", declared, v1alpha1.GangFailed, time.Minute)
	expect("a gang that has ended", "first")
	set("second", declared, v1alpha1.GangQueued, 2*time.Minute)
	expect("a live gang beside it", "second")
	for _, object := range []string{"last-week", "first", "second"} {
		index.remove(key(object))
	}

	member := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "vision", Name: "worker", Annotations: map[string]string{"scheduling.k8s.io/group-name": "train"}}}
	overriding := v1alpha1.GangSubject{Name: "mine", Members: []string{"worker"}}
	if err := pods.Add(member); err != nil {
		t.Fatal(err)
	}
	changed = nil
	set("mine", overriding, v1alpha1.GangRunning, 0)
	expect("a gang of another name whose pod names it", "mine")
	if !slices.Equal(changed, []string{"train"}) {
		t.Errorf("the groups that changed are %q", changed)
	}
	if err := pods.Delete(member); err != nil {
		t.Fatal(err)
	}
	set("mine", overriding, v1alpha1.GangSucceeded, time.Minute)
	expect("once that pod has ended", "mine")
	index.remove(key("mine"))
	if len(index.gangs)+len(index.byGroup) > 0 {
		t.Errorf("left over: %v, %v", index.gangs, index.byGroup)
	}
}
