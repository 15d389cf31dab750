package observer

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// rig is a real engine on a virtual clock. An evicted pod stays until it is ended.
type rig struct {
	t         rapid.TB
	observer  *Observer
	engine    *engine.Engine
	spans     *tracetest.SpanRecorder
	now, wake time.Time
	pods      map[string]*corev1.Pod
	binding   []action.Binding
	boundAt   map[string]time.Time
}

func newRig(t rapid.TB, nodes int) *rig {
	r := &rig{
		t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), spans: tracetest.NewSpanRecorder(),
		pods: map[string]*corev1.Pod{}, boundAt: map[string]time.Time{},
	}
	r.observer = New(func() time.Time { return r.now }, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans)))
	r.engine = engine.New(map[workload.Profile]policy.Profile{keys.SchedulerName: policy.DefaultProfile}, policy.DefaultOptions, planner.NoRules{})
	for i := range nodes {
		r.tell(event.NodeSet{
			Name: types.NodeName(fmt.Sprint("n", i)), Labels: map[string]string{currency.ProductLabel: "H100"},
			Allocatable: capacity.Resources{"nvidia.com/gpu": 8, corev1.ResourcePods: 110},
		})
	}
	return r
}

func (r *rig) tell(events ...event.Event) {
	for again := true; again; events, again = nil, r.wake.Equal(r.now) {
		var actions []action.Action
		actions, r.wake = r.observer.Step(r.engine, events...)
		for _, a := range actions {
			if place, ok := a.(action.Place); ok {
				r.binding = append(r.binding, place.Bindings...)
			}
		}
	}
}

// pass completes the binds, and then wakes the engine only when it asks.
func (r *rig) pass(d time.Duration) {
	for end := r.now.Add(d); ; r.tell() {
		for len(r.binding) > 0 {
			r.bind()
		}
		if r.wake.IsZero() || r.wake.After(end) {
			r.now = end
			return
		}
		r.now = r.wake
	}
}

func (r *rig) bind() {
	b := r.binding[0]
	r.binding, r.pods[b.Pod.Name].Spec.NodeName = r.binding[1:], string(b.Node)
	r.boundAt[b.Pod.Name] = r.now
	r.tell(event.PodSet{Pod: workload.Member(r.pods[b.Pod.Name])})
}

func (r *rig) submit(name, queue string, pods, gpus int) {
	var events []event.Event
	for i := range pods {
		id := fmt.Sprint(name, "-", i)
		r.pods[id] = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: id, UID: types.UID(id), CreationTimestamp: metav1.NewTime(r.now), Labels: map[string]string{
				string(keys.Gang): name, string(keys.GangSize): fmt.Sprint(pods), string(keys.Queue): queue,
			}},
			Spec: corev1.PodSpec{SchedulerName: keys.SchedulerName, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{"nvidia.com/gpu": *resource.NewQuantity(int64(gpus), resource.DecimalSI)},
			}}}},
		}
		events = append(events, event.PodSet{Pod: workload.Member(r.pods[id])})
	}
	r.tell(events...)
}

func (r *rig) end(pod string) {
	delete(r.pods, pod)
	r.tell(event.PodGone{UID: types.UID(pod)})
}

func (r *rig) declare(name, parent string, gpus v1alpha1.Amount) {
	r.tell(event.QueueSet{Spec: quota.Read(&v1alpha1.Queue{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.QueueSpec{Parent: parent, Quota: map[v1alpha1.Resource]v1alpha1.Amount{"gpu": gpus}},
	})})
}

// scrape returns the lines that are no comments.
func (r *rig) scrape() (lines []string) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(r.observer)
	families, err := registry.Gather()
	var text strings.Builder
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(&text, family) // A builder takes every write.
	}
	if err != nil {
		r.t.Fatal(err)
	}
	return slices.DeleteFunc(strings.Split(strings.TrimSpace(text.String()), "\n"), func(line string) bool { return line[0] == '#' })
}

// expect takes a line for each series that must be there. One that starts with ! has text that no series may have.
func (r *rig) expect(lines string) {
	r.t.Helper()
	all := r.scrape()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		text, absent := strings.CutPrefix(strings.TrimSpace(line), "!")
		if !absent {
			if slices.Contains(all, text) {
				continue
			}
			text = text[:strings.IndexAny(text, "{ ")]
		}
		if found := slices.DeleteFunc(slices.Clone(all), func(s string) bool { return !strings.Contains(s, text) }); !absent || len(found) > 0 {
			r.t.Errorf("want %s, got %q", strings.TrimSpace(line), found)
		}
	}
}

func TestAStandbyAddsToNoSum(t *testing.T) {
	if got := newRig(t, 0).scrape(); !slices.Equal(got, []string{"muster_leader 0"}) {
		t.Errorf("got %q", got)
	}
}

func TestWaitAndReuseWithNoQueueDeclared(t *testing.T) {
	r := newRig(t, 2)
	r.submit("first", "default", 1, 8)
	r.submit("second", "default", 1, 8)
	r.pass(time.Minute)
	r.submit("big", "default", 2, 8)
	r.submit("never", "default", 3, 8)
	r.pass(time.Minute)
	r.expect(`
		muster_leader 1
		muster_capacity_gpus{product="H100"} 16
		muster_queue_allocated_gpus{queue="default"} 16
		muster_queue_entitlement_gpus{queue="default"} 16
		muster_queue_waiting_gpus{queue="default"} 16
		muster_queue_waiting_gangs{queue="default"} 2
		muster_queue_oldest_wait_seconds{queue="default"} 60
		muster_node_allocated_gpus{measured="false",node="n0",queue="default"} 8
		!muster_queue_used_gpus`)
	r.end("first-0")
	r.pass(100 * time.Second)
	r.end("second-0")
	r.pass(time.Minute)
	r.expect(`
		muster_gpu_reuse_seconds_count 16
		muster_gpu_reuse_seconds_sum 800
		muster_gang_wait_seconds_sum{queue="default"} 160
		muster_gang_bind_seconds_count{result="bound"} 3
		muster_decision_seconds_count{placed="true"} 3
		muster_queue_oldest_wait_seconds{queue="default"} 0`)

	// GPUs that lay free before the work came were not kept from it.
	r.end("big-0")
	r.end("big-1")
	r.pass(time.Hour)
	r.submit("late", "default", 2, 8)
	r.pass(time.Minute)
	r.expect("muster_gpu_reuse_seconds_count 16\nmuster_gang_wait_seconds_count{queue=\"default\"} 4")
}

func TestQueuesAndEvictions(t *testing.T) {
	r := newRig(t, 2)
	r.declare("research", "", "16")
	r.declare("vision", "research", "16")
	r.submit("borrower", "default", 2, 8)
	r.pass(time.Minute)
	r.tell(event.Paused(true))
	r.submit("owner", "vision", 1, 8)
	r.pass(15 * time.Minute)
	r.expect(`
		muster_queue_info{parent="research",queue="vision"} 1
		muster_queue_quota_gpus{queue="research"} 16
		muster_queue_entitlement_gpus{queue="research"} 0
		muster_queue_entitlement_gpus{queue="vision"} 8
		muster_queue_overdue_seconds{queue="vision"} 300
		muster_evictions_total{reason="Reclaimed"} 0`)
	r.tell(event.Paused(false))
	r.pass(time.Second)
	r.end("borrower-0")
	r.end("borrower-1")
	r.pass(time.Minute)
	r.expect(`
		muster_evictions_total{reason="Reclaimed"} 1
		muster_evicted_pods_total{reason="Reclaimed"} 2
		muster_queue_allocated_gpus{queue="research"} 0
		muster_queue_allocated_gpus{queue="vision"} 8
		muster_queue_overdue_seconds{queue="vision"} 0`)
	r.tell(event.QueueGone{Name: "vision"})
	r.pass(time.Minute)
	r.expect("muster_queue_allocated_gpus{queue=\"(none)\"} 8\n!vision")
	if problems, err := testutil.CollectAndLint(r.observer); err != nil || len(problems) > 0 {
		t.Errorf("%v: %v", err, problems)
	}
}

func TestWhatAgentsSay(t *testing.T) {
	r := newRig(t, 1)
	r.submit("busy", "default", 1, 4)
	r.submit("idle", "default", 1, 2)
	r.submit("unseen", "default", 1, 1)
	r.pass(time.Minute)
	r.tell(event.GPUNodeSet{Name: "n0", Report: &dra.Report{}, Heartbeat: r.now, Every: time.Minute, Pods: []v1alpha1.PodActivity{
		{UID: "busy-0", Name: "busy-0", Activity: v1alpha1.Busy, Utilization: new(75)},
		{UID: "idle-0", Name: "idle-0", Activity: v1alpha1.Idle, Utilization: new(0), Since: metav1.NewTime(r.now)},
	}})
	r.pass(time.Minute)
	r.expect(`
		muster_queue_measured_gpus{queue="default"} 6
		muster_queue_used_gpus{queue="default"} 3
		muster_queue_idle_gpus{queue="default"} 2
		muster_node_allocated_gpus{measured="false",node="n0",queue="default"} 1
		!muster_node_report_overdue_seconds`)
	r.pass(2 * time.Minute)
	r.expect(`
		muster_node_report_overdue_seconds{node="n0"} 60
		muster_node_allocated_gpus{measured="false",node="n0",queue="default"} 7
		!muster_queue_used_gpus`)
}

func TestSpans(t *testing.T) {
	r := newRig(t, 2)
	r.submit("first", "default", 1, 8)
	r.pass(time.Second)
	began := r.now
	r.submit("train", "default", 2, 8)
	r.pass(time.Minute)
	r.spans.Reset()
	r.end("first-0")
	r.bind()
	r.now = r.now.Add(2 * time.Second)
	r.tell(event.BindFailed{UID: r.binding[0].Pod.UID, Cause: "refused"})
	var got []string
	for _, span := range r.spans.Ended() {
		got = append(got, fmt.Sprint(span.Name(), " ", span.StartTime().Sub(began), " ", span.EndTime().Sub(began), " ", span.Status().Code == codes.Error))
	}
	if want := []string{"wait 0s 1m0s false", "plan 1m0s 1m0s false", "bind 1m0s 1m2s true", "gang 0s 1m2s true"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	r.expect(`muster_gang_bind_seconds_sum{result="failed"} 2`)
}

// Whatever tenants call their work and its queues, it is counted once, and under no name of theirs.
func TestGPUSecondsAddUpUnderBoundedLabels(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, 2)
		r.declare("vision", "", "0")
		r.tell(event.Paused(true))
		r.pass(time.Minute)
		var want, got float64
		for i := range rapid.IntRange(1, 20).Draw(t, "steps") {
			if pods := slices.Sorted(maps.Keys(r.pods)); len(pods) > 0 && rapid.Bool().Draw(t, "ends") {
				r.end(rapid.SampledFrom(pods).Draw(t, "pod"))
			} else {
				r.submit(fmt.Sprint("tenant", i), rapid.SampledFrom([]string{"default", "vision", fmt.Sprint("tenant", i)}).Draw(t, "queue"), 1, rapid.IntRange(1, 8).Draw(t, "gpus"))
			}
			const step = 11 * time.Minute
			r.pass(step)
			for name, pod := range r.pods {
				if pod.Spec.NodeName != "" {
					// A pod starts within a step when a reservation moves off its node.
					ran := min(step, r.now.Sub(r.boundAt[name]))
					want += pod.Spec.Containers[0].Resources.Requests.Name("nvidia.com/gpu", "").AsApproximateFloat64() * ran.Seconds()
				}
			}
			r.expect("!tenant\n!team")
		}
		for _, seconds := range r.observer.board.read(r.observer.now).seconds {
			got += seconds
		}
		// At each step, the figures of 16 GPUs may lag by a second.
		if math.Abs(got-want) > 20*16 || len(r.observer.binding) > 0 {
			t.Fatalf("%v GPU-seconds, want %v; %d pods are still binding", got, want, len(r.observer.binding))
		}
	})
}

func BenchmarkFigures(b *testing.B) {
	r := newRig(b, 5000)
	for i := range 5000 {
		r.submit(fmt.Sprint("g", i), "default", 8, 1)
	}
	for b.Loop() {
		r.engine.Figures()
	}
}
