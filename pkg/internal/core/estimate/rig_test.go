package estimate

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/journal"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/harness"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

var epoch = time.Date(2030, time.January, 7, 0, 0, 0, 0, time.UTC)

// unknown is the wait of a gang that has no estimate.
const unknown time.Duration = -1

// tester is what *testing.T and *rapid.T have in common.
type tester interface {
	Helper()
	Context() context.Context
	Fatalf(format string, args ...any)
}

// rig is a cluster with an engine that decides, and an estimator beside it. Evicted pods come back at once.
type rig struct {
	*harness.Harness
	t         tester
	engine    *engine.Engine
	estimator *Estimator
	pods      map[types.UID]*workload.Pod
	takes     map[string]time.Duration
	ends      harness.Schedule[types.UID]
	// started has each job's first start, and objects the Gang objects.
	started map[string]time.Time
	objects map[string]*v1alpha1.Gang
}

// job is a gang, or with one pod an independent pod. It never ends unless it takes some time.
type job struct {
	name, keys, owner string
	pods, gpus        int
	takes             time.Duration
}

// newRig has that many nodes of 8 GPUs.
func newRig(t tester, nodes int) *rig {
	r := &rig{
		t: t, estimator: New(nil), pods: map[types.UID]*workload.Pod{}, takes: map[string]time.Duration{},
		started: map[string]time.Time{}, objects: map[string]*v1alpha1.Gang{},
	}
	options := policy.DefaultOptions
	options.PublishGangs = true
	r.engine = engine.New(map[workload.Profile]policy.Profile{keys.SchedulerName: policy.DefaultProfile}, options, planner.NoRules{})
	r.engine.KeepJournal()
	r.Harness = harness.New(r.engine, r, epoch, harness.LimitFor(1000))
	for i := range nodes {
		r.Send(event.NodeSet{Name: types.NodeName(fmt.Sprint("n", i)), Allocatable: capacity.Resources{"pods": 110, "nvidia.com/gpu": 8}})
	}
	return r
}

func (r *rig) decode(into any, format string, args ...any) {
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), into); err != nil {
		r.t.Fatalf("%v", err)
	}
}

func (r *rig) queue(name, spec string) {
	var queue v1alpha1.Queue
	r.decode(&queue, "{metadata: {name: %s}, spec: {%s}}", name, spec)
	r.Send(event.QueueSet{Spec: quota.Read(&queue)})
}

// submit takes keys without their prefix, as in "queue: a, user: b".
func (r *rig) submit(jobs ...job) {
	for _, j := range jobs {
		var pod corev1.Pod
		r.decode(&pod, "{spec: {schedulerName: muster, containers: [{name: c, resources: {requests: {nvidia.com/gpu: %d}}}]}}", j.gpus)
		pod.Namespace, pod.CreationTimestamp, pod.Annotations = "team", metav1.NewTime(r.Now()), map[string]string{}
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "Trainer", Name: cmp.Or(j.owner, j.name), UID: types.UID(cmp.Or(j.owner, j.name)), Controller: new(true)}}
		if j.pods > 1 {
			j.keys += fmt.Sprintf(", gang: %s, gang-size: %d", j.name, j.pods)
		}
		for pair := range strings.SplitSeq(j.keys, ", ") {
			if key, value, found := strings.Cut(pair, ": "); found {
				pod.Annotations[keys.Prefix+key] = value
			}
		}
		r.takes[j.name] = j.takes
		for rank := range max(1, j.pods) {
			pod.Name, pod.UID = j.name, types.UID(fmt.Sprint(j.name, "/", rank))
			r.set(workload.Member(&pod))
		}
	}
	r.pass(0)
}

func (r *rig) set(pod *workload.Pod) {
	r.pods[pod.UID] = pod
	r.Send(event.PodSet{Pod: pod})
}

func (r *rig) pass(d time.Duration) {
	if err := r.RunFor(r.t.Context(), d); err != nil {
		r.t.Fatalf("%v", err)
	}
}

// teach runs five jobs to their end, one after another.
func (r *rig) teach(like job) {
	for range 5 {
		like.name = fmt.Sprint("past", len(r.takes))
		r.submit(like)
		r.pass(like.takes)
	}
}

func (r *rig) BeforeStep() error {
	for uid := range r.ends.TakeDue(r.Now()) {
		if pod := r.pods[uid]; pod != nil {
			delete(r.pods, uid)
			r.Send(event.PodSucceeded{Pod: pod}, event.PodGone{UID: uid}, event.SuccessDeleted{UID: uid})
		}
	}
	return nil
}

func (r *rig) NextChange() time.Time { return r.ends.Next() }

func (r *rig) CarryOut(actions []action.Action) {
	for _, a := range actions {
		switch a := a.(type) {
		case action.Place:
			for _, b := range a.Bindings {
				r.bind(b)
			}
		case action.Evict:
			for _, e := range a.Evictions {
				for _, pod := range e.Pods {
					r.replace(*r.pods[pod.UID])
				}
			}
		case action.PublishGang:
			r.objects[a.Name.Name] = &v1alpha1.Gang{ObjectMeta: metav1.ObjectMeta{Namespace: a.Name.Namespace, Name: a.Name.Name}, Status: a.Status}
		}
	}
}

func (r *rig) bind(b action.Binding) {
	pod := *r.pods[b.Pod.UID]
	pod.Node, pod.Marks, pod.Started, pod.Ready = b.Node, b.Marks, r.Now(), r.Now()
	r.started[pod.Name] = cmp.Or(r.started[pod.Name], r.Now())
	r.set(&pod)
	if takes := r.takes[pod.Name]; takes > 0 {
		r.ends.Add(r.Now().Add(takes), pod.UID)
	}
}

func (r *rig) replace(pod workload.Pod) {
	delete(r.pods, pod.UID)
	r.Send(event.PodGone{UID: pod.UID})
	pod.UID, pod.Node, pod.Marks, pod.Created = pod.UID+"+", "", workload.Marks{}, r.Now()
	if pod.Gang.Lone != "" {
		pod.Gang.Lone = pod.UID
	}
	r.set(&pod)
}

func all(*journal.Job) bool { return true }

// publish does a round as the scheduler does, and returns the median wait of each job that has one, and how many changes it made.
func (r *rig) publish(most int) (waits map[string]time.Duration, changes int) {
	s := r.engine.Snapshot()
	starts := r.estimator.Estimate(r.t.Context(), s, all)
	waits = map[string]time.Duration{}
	for id, start := range starts {
		waits[id.Name] = start.Median.Sub(r.Now())
	}
	events := Changes(s, starts, most)
	r.Send(events...)
	r.pass(2 * time.Second)
	return waits, len(events)
}

// expect allows a part of each wait, and a few seconds.
func (r *rig) expect(within float64, want map[string]time.Duration) {
	r.t.Helper()
	r.pass(0)
	waits, _ := r.publish(100)
	for name, wait := range want {
		got, known := waits[name]
		if known == (wait == unknown) || known && (got-wait).Abs() > time.Duration(within*float64(wait))+10*time.Second {
			r.t.Fatalf("%s should wait %s, and the estimates are %v", name, wait, waits)
		}
	}
}
