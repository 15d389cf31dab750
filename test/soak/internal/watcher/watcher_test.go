package watcher

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	repair    = 10 * time.Second
	lag       = 2 * time.Second
	patience  = time.Minute
	keepRoom  = time.Second
	lostAfter = 5 * time.Second
)

// history is a made-up one, on nodes a to d of 8 GPUs.
type history struct {
	*Ledger
	wall time.Time
	pods map[string]*corev1.Pod
	// blind is set while the leader has no watch of nodes.
	blind bool
}

func newHistory() *history {
	h := &history{wall: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), pods: map[string]*corev1.Pod{}}
	h.Ledger = NewLedger(Rules{
		Repair: repair, Lag: lag, Patience: patience, KeepRoom: keepRoom, NodeLostAfter: lostAfter, WatchesNodes: func() bool { return !h.blind },
		Queues: map[string]Queue{"all": {Limit: 24}, "left": {Parent: "all", Limit: 16}, "right": {Parent: "all"}},
		Nodes:  map[string]int{"a": 8, "b": 8, "c": 8, "d": 8}, Templates: map[string]int{"eight": 8},
	}, func() time.Time { return h.wall })
	h.report("a b c d", corev1.ConditionTrue)
	return h
}

type edit func(*corev1.Pod)

func key(name, value string) edit { return func(p *corev1.Pod) { p.Annotations[name] = value } }
func in(queue string) edit        { return key(queueKey, queue) }
func on(node string) edit         { return func(p *corev1.Pod) { p.Spec.NodeName = node } }
func urgent(p *corev1.Pod)        { p.Spec.Priority = new(int32(1)) }
func foreign(p *corev1.Pod)       { p.Spec.SchedulerName = corev1.DefaultSchedulerName }
func succeeds(p *corev1.Pod)      { p.Status.Phase = corev1.PodSucceeded }
func fails(p *corev1.Pod)         { p.Status.Phase = corev1.PodFailed }

func claims(p *corev1.Pod) {
	p.Spec.Containers, p.Spec.ResourceClaims = nil, []corev1.PodResourceClaim{{ResourceClaimTemplateName: new("eight")}}
}

func (h *history) deletion(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{Time: h.wall} }

func marked(reason, claimant string) edit {
	return func(p *corev1.Pod) {
		p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, Message: "it makes room for gang ns/" + claimant + " of queue q: because",
		})
	}
}

func (h *history) noticed(within time.Duration) edit {
	return func(p *corev1.Pod) {
		p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: "muster.dev/Evicting", Status: corev1.ConditionTrue, LastProbeTime: metav1.NewTime(h.wall.Add(within))})
	}
}

// gang creates pods of 8 GPUs, and binds one to each node that is named. A dash leaves one waiting.
func (h *history) gang(name, nodes string, edits ...edit) {
	for i, node := range strings.Fields(nodes) {
		id := fmt.Sprint(name, i)
		h.pods[id] = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: id, UID: types.UID(id), Annotations: map[string]string{gangKey: name, sizeKey: strconv.Itoa(len(strings.Fields(nodes)))}},
			Spec: corev1.PodSpec{SchedulerName: "muster", Containers: []corev1.Container{{
				Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8")}},
			}}},
		}
		h.change(id, edits...)
		if node != "-" {
			h.change(id, on(node))
		}
	}
}

// unseen changes a pod while the watch is broken.
func (h *history) unseen(name string, edits ...edit) *corev1.Pod {
	h.pods[name] = h.pods[name].DeepCopy()
	for _, e := range edits {
		e(h.pods[name])
	}
	return h.pods[name]
}

func (h *history) change(name string, edits ...edit) { h.Pod(h.unseen(name, edits...), false) }

// serve lets time pass with every probe answered.
func (h *history) serve(span time.Duration) {
	for range span / Tick {
		sent := h.wall.Add(time.Millisecond)
		h.wall = h.wall.Add(Tick)
		h.Answered(sent)
	}
}

func (h *history) outage(span time.Duration) { h.wall = h.wall.Add(span) }

func (h *history) allocate(pod, device string) {
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{
		Name: pod + "-gpus", UID: types.UID(pod + "-gpus"), OwnerReferences: []metav1.OwnerReference{{UID: types.UID(pod), Controller: new(true)}},
	}}
	if device != "" {
		claim.Status.Allocation = &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{
			Results: []resourceapi.DeviceRequestAllocationResult{{Pool: "a", Device: device}},
		}}
	}
	h.Claim(claim, false)
}

func tick(h *history) { h.serve(Tick) }

func evict(reason string) func(*history) {
	return func(h *history) { h.change("v0", marked(reason, "c")) }
}

// Each history is sound up to its last step, and that breaks one promise.
func TestEachViolationIsCaughtAndNoSooner(t *testing.T) {
	expectViolations(t, map[string]story{
		"a bind never comes": {func(h *history) { h.gang("g", "a -"); h.serve(repair + lag) }, tick, PartlyBound, "has had 1 of its 2 pods"},
		"a member is lost":   {func(h *history) { h.gang("g", "a b"); h.serve(repair); h.change("g1", fails); h.serve(repair + lag) }, tick, PartlyBound, "g1 is Failed"},
		"a success that was overwritten is run again": {func(h *history) {
			h.gang("g", "a b")
			h.change("g1", key(batchv1.JobCompletionIndexAnnotation, "1"), succeeds)
			h.change("g1", fails)
			h.serve(2 * repair)
			h.pods["again"] = h.pods["g1"]
			h.change("again", on(""), func(p *corev1.Pod) { p.UID, p.Status.Phase = "again", corev1.PodPending })
			h.serve(repair + lag)
		}, tick, PartlyBound, "for 12.5s"},
		"outages stop the clock, and do not turn it back": {func(h *history) {
			h.gang("g", "a -")
			h.serve(repair)
			h.outage(time.Hour)
			h.serve(lag)
		}, tick, PartlyBound, "for 12.5s"},
		"a notice has run out": {func(h *history) {
			h.gang("g", "a -", h.noticed(20*time.Second))
			h.serve(20*time.Second + repair + lag)
		}, tick, PartlyBound, "gang ns/g"},
		"an eviction stops halfway": {func(h *history) {
			h.gang("v", "a b")
			h.gang("c", "-", urgent)
			h.change("v0", marked("Preempted", "c"), h.deletion)
			h.serve(repair + lag)
		}, tick, PartlyBound, "v0 is being deleted"},

		"a queue's limit": {func(h *history) { h.gang("g", "a b", in("left")) }, func(h *history) { h.gang("h", "c", in("left"), claims) }, OverLimit, "queue left has a limit of 16"},
		"a parent's limit": {
			func(h *history) { h.gang("g", "a b", in("left")); h.gang("h", "c", in("right")) },
			func(h *history) { h.gang("i", "d", in("right")) }, OverLimit, "queue all has a limit of 24",
		},
		"a pod that is leaving still counts": {func(h *history) {
			h.gang("v", "a b", in("left"))
			h.gang("c", "-", in("left"), urgent)
			h.change("v0", marked("Preempted", "c"), h.deletion)
		}, func(h *history) { h.change("c0", on("c")) }, OverLimit, "take 24"},

		"a node": {
			func(h *history) { h.gang("f", "a"); h.change("f0", succeeds); h.gang("g", "a") },
			func(h *history) { h.gang("h", "a") }, BookedTwice, "[g0 h0] take 16 GPUs of node a",
		},
		"a node that another scheduler filled long ago": {func(h *history) {
			h.gang("r", "a b", foreign)
			h.serve(lag)
			h.gang("raced", "a")
			h.serve(Tick)
		}, func(h *history) { h.gang("g", "b") }, BookedTwice, "[g0 r1]"},
		"a node, while the watch was broken": {func(h *history) {
			h.gang("f", "a")
			h.gang("g", "-")
			h.gang("h", "-")
			h.Pods([]*corev1.Pod{h.unseen("g0", on("a")), h.pods["h0"], h.unseen("f0", succeeds)})
		}, func(h *history) { h.Pods([]*corev1.Pod{h.pods["g0"], h.unseen("h0", on("a"))}) }, BookedTwice, "[g0 h0]"},
		"a device": {func(h *history) {
			h.gang("g", "- - -", claims)
			h.allocate("g0", "gpu-0")
			h.allocate("g0", "")
			h.allocate("g1", "gpu-0")
			h.allocate("g1", "gpu-0")
		}, func(h *history) { h.allocate("g2", "gpu-0") }, BookedTwice, "g1-gpus and g2-gpus both have a/gpu-0"},

		"a deletion with no mark": {func(h *history) { h.gang("v", "a") }, func(h *history) { h.change("v0", h.deletion) }, Unjustified, "no DisruptionTarget"},
		"a deletion of the last pod of an index": {
			func(h *history) {
				h.gang("v", "a b", key(batchv1.JobCompletionIndexAnnotation, "0"), key(gangKey, ""))
				h.Pod(h.pods["v0"], true)
			},
			func(h *history) { h.Pod(h.pods["v1"], true) }, Unjustified, "v1 was deleted",
		},
		"no claimant": {func(h *history) { h.gang("v", "a") }, evict("Reclaimed"), Unjustified, "names no gang that exists"},
		"a claimant that has started": {func(h *history) {
			h.gang("v", "a b")
			h.gang("c", "c", urgent)
			h.serve(lag)
			h.change("v1", marked("Preempted", "c"))
			h.serve(Tick)
		}, evict("Preempted"), Unjustified, "gang ns/c does not wait"},
		"an equal priority":         {func(h *history) { h.gang("v", "a"); h.gang("c", "-") }, evict("Preempted"), Unjustified, "a higher priority"},
		"a priority across queues":  {func(h *history) { h.gang("v", "a"); h.gang("c", "-", urgent, in("left")) }, evict("Preempted"), Unjustified, "not of the same queue"},
		"a reclaim within a queue":  {func(h *history) { h.gang("v", "a"); h.gang("c", "-") }, evict("Reclaimed"), Unjustified, "is of the same queue"},
		"protected work":            {func(h *history) { h.gang("v", "a", key(preemptibleKey, "false")); h.gang("c", "-", urgent) }, evict("Preempted"), Unjustified, "not preemptible"},
		"another scheduler's pod":   {func(h *history) { h.gang("v", "a", foreign); h.gang("c", "-", urgent) }, evict("Preempted"), Unjustified, "another scheduler's"},
		"work that was no backfill": {func(h *history) { h.gang("v", "a"); h.gang("c", "-") }, evict("BackfillEnded"), Unjustified, "cannot have been backfilled"},
		"a failure that never was":  {func(h *history) { h.gang("v", "a") }, evict("GPUFailed"), Unjustified, "no GPU fails"},
		"a whole gang released":     {func(h *history) { h.gang("v", "a b"); h.serve(2 * repair) }, evict("GangIncomplete"), Unjustified, "below its size"},
		"a gang released early": {func(h *history) {
			h.gang("due", "c -")
			h.serve(repair / 2)
			h.gang("v", "a -")
			h.serve(repair / 2)
			h.change("due0", marked("GangIncomplete", ""))
		}, evict("GangIncomplete"), Unjustified, "v0 is marked GangIncomplete"},

		"a claim outlasts its pod": {func(h *history) {
			h.gang("g", "a", claims)
			h.allocate("g0", "gpu-0")
			h.serve(Tick)
			h.change("g0", succeeds)
			h.serve(patience)
		}, tick, LeakedClaim, "g0-gpus has [a/gpu-0]"},
		"a gang waits on an empty cluster": {func(h *history) {
			h.serve(2 * patience)
			h.gang("f", "a")
			h.gang("g", "- - - -")
			h.serve(patience)
			h.change("f0", succeeds)
			h.serve(patience)
		}, tick, NeverStarted, "The story of gang ns/g"},
	})
}

type story struct {
	sound, last func(*history)
	kind        Kind
	says        string
}

func expectViolations(t *testing.T, stories map[string]story) {
	t.Helper()
	for name, c := range stories {
		t.Run(name, func(t *testing.T) {
			h := newHistory()
			c.sound(h)
			if len(h.Violations) > 0 {
				t.Fatalf("too soon: %v", h.Violations[0])
			}
			c.last(h)
			if len(h.Violations) != 1 || h.Violations[0].Kind != c.kind || !strings.Contains(h.Violations[0].Error(), c.says) {
				t.Fatalf("got %v, want only %q with %q", h.Violations, c.kind, c.says)
			}
		})
	}
}

func TestMembersThatSucceededCountAfterTheyAreDeleted(t *testing.T) {
	h := newHistory()
	h.gang("g", "a b")
	h.change("g0", succeeds)
	h.Pod(h.pods["g0"], true)
	h.serve(patience)
	if len(h.Violations) > 0 || h.Idle() {
		t.Fatalf("violations: %v; idle: %t", h.Violations, h.Idle())
	}
	h.change("g1", succeeds)
	if !h.Idle() {
		t.Fatal("the cluster is not idle")
	}
}
