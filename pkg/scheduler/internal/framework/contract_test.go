package framework

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"

	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
)

// Each test here pins something that kube-scheduler does and does not promise. The API server's answer
// to a second bind is pinned by TestProfiles in ./test, and claims by the tests of devices there.

func TestEveryChangeComesThroughTheCacheOrTheQueue(t *testing.T) {
	r := start(t, "")
	r.pod("waits", "1", nil)
	if queued, _ := r.Upstream.SchedulingQueue.PendingPods(); len(queued) > 0 {
		t.Errorf("kube-scheduler's own queue has %v", queued)
	}
	bound := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "runs", UID: "runs"}, Spec: corev1.PodSpec{NodeName: "n0"}}
	r.create(bound)
	r.await("pod runs is cached")
	bound.Labels = map[string]string{"app": "new"}
	if _, err := r.client.CoreV1().Pods("team").Update(t.Context(), bound, metav1.UpdateOptions{}); err != nil {
		t.Fatal(err)
	}
	r.await("neighbours changed")
	r.create(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "data"}})
	r.await("volumes of team changed")
	r.create(&resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}})
	r.await("*v1.DeviceClass changed")
	if r.count("hint") > 0 {
		t.Error("there was a hint, and no out-of-tree plugin to need one")
	}
}

func TestAPodThatIsReplacedUnseenIsReportedAsGone(t *testing.T) {
	r := start(t, "")
	old := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "runs", UID: "old"}, Spec: corev1.PodSpec{NodeName: "n0"}}
	r.create(old)
	r.await("pod runs changed")
	replacement := old.DeepCopy()
	replacement.UID, replacement.Spec.NodeName = "new", "n1"
	if err := r.Upstream.Cache.UpdatePod(klog.Background(), old, replacement); err != nil {
		t.Fatal(err)
	}
	if r.BoundPod(old) != nil || r.BoundPod(replacement) == nil || r.count("pod runs changed") != 3 {
		t.Errorf("the cache has %v and %v, after %d reports", r.BoundPod(old), r.BoundPod(replacement), r.count("pod runs changed"))
	}
}

func TestAPluginsActivateReachesTheListener(t *testing.T) {
	r := start(t, "")
	before := r.count("rules changed")
	r.Handle.Activate(klog.Background(), nil)
	if r.count("rules changed") == before {
		t.Error("it went to kube-scheduler's own queue")
	}
}

func TestAPlacementBindsOnItsNodesWithOneEvent(t *testing.T) {
	r := start(t, "")
	r.place("a", "b")
	r.await("bound a to n0")
	r.await("bound b to n1")
	want := "Normal Scheduled Successfully assigned team/a to n0, as one of 2 pods of "
	if got := <-r.recorder.Events; !strings.HasPrefix(got, want) {
		t.Errorf("the first event is %q, want %q", got, want)
	}
}

// gate is a Permit and a PreBind plugin that has one answer for pod b.
type gate struct {
	permit, preBind fwk.Code
	timeout         time.Duration
}

func (gate) Name() string { return "Gate" }

func (g gate) Permit(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ string) (*fwk.Status, time.Duration) {
	if pod.Name != "b" {
		return nil, 0
	}
	return fwk.NewStatus(g.permit, "no"), g.timeout
}

func (gate) PreBindPreFlight(context.Context, fwk.CycleState, *corev1.Pod, string) (*fwk.PreBindPreFlightResult, *fwk.Status) {
	return nil, nil
}

func (g gate) PreBind(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ string) *fwk.Status {
	if pod.Name != "b" {
		return nil
	}
	return fwk.NewStatus(g.preBind, "no")
}

func TestOneFailedMemberHasTheCauseAndNoneBinds(t *testing.T) {
	const no, waits = fwk.Unschedulable, fwk.Wait
	for name, test := range map[string]struct {
		gate
		then  func(*rig)
		cause string
	}{
		"Permit rejects":  {gate: gate{permit: no}, cause: "no (plugin Gate)"},
		"PreBind rejects": {gate: gate{preBind: no}, cause: "no (plugin Gate)"},
		"the wait ends":   {gate: gate{permit: waits, timeout: time.Millisecond}, cause: "rejected due to timeout after waiting 1ms at plugin Gate (plugin Gate)"},
		"it is rejected while it waits": {
			gate: gate{permit: waits, timeout: time.Hour}, cause: "no (plugin Gate)",
			then: func(r *rig) { r.Handle.GetWaitingPod("b").Reject("Gate", "no") },
		},
		"it is deleted while it waits": {
			gate: gate{permit: waits, timeout: time.Hour}, cause: "removed",
			then: func(r *rig) { _ = r.client.CoreV1().Pods("team").Delete(r.t.Context(), "b", metav1.DeleteOptions{}) },
		},
	} {
		// The plugin runs after Gang, and then before it.
		for _, order := range []string{"multiPoint: {enabled: [{name: Gang}, {name: Gate}]}", "multiPoint: {enabled: [{name: Gate}]}"} {
			for _, pods := range [][]string{{"a", "b"}, {"b", "a"}} {
				t.Run(fmt.Sprint(name, order, pods), func(t *testing.T) {
					r := start(t, "plugins: {"+order+"}", test.gate)
					r.place(pods...)
					if test.then != nil {
						test.then(r)
					}
					r.await("b failed: %s", test.cause)
					r.await("a failed: ")
					if r.count("bound")+r.count("failed while cached") > 0 {
						t.Errorf("%d pods were bound, and %d were still assumed when they failed", r.count("bound"), r.count("failed while cached"))
					}
				})
			}
		}
	}
}

func TestAGangThatWaitsForAPermitStopsNoOther(t *testing.T) {
	r := start(t, "plugins: {multiPoint: {enabled: [{name: Gate}]}}", gate{permit: fwk.Wait, timeout: time.Hour})
	r.place("a", "b")
	r.place("other")
	r.await("bound other to n0")
	if bound := r.count("bound"); bound != 1 {
		t.Fatalf("%d pods were bound while b waited, want only the other", bound)
	}
	r.Handle.GetWaitingPod("b").Allow("Gate")
	r.await("bound a to n0")
	r.await("bound b to n1")
}

func TestTheFiltersSeeAssumedPodsAndNameThemselves(t *testing.T) {
	r := start(t, "")
	first, second := r.pod("first", "8", nil), r.pod("second", "8", nil)
	if err := r.Refresh(klog.Background()); err != nil {
		t.Fatal(err)
	}
	undo, objection := r.Rules.Assume(first, "n0")
	if objection != nil {
		t.Fatal(objection)
	}
	if got := r.Rules.Check(second, "n0"); got == nil || got.Kind != planner.Full || !got.General {
		t.Errorf("beside an assumed pod, the objection is %+v", got)
	}
	undo()
	if got := r.Rules.Check(second, "n0"); got != nil {
		t.Errorf("after the undo, the objection is %+v", got)
	}
}

// Topology is no Score plugin to kube-scheduler, so its weight is read by a copy of kube-scheduler's rule.
func TestTopologyIsEnabledAndWeightedAsAScorePluginIs(t *testing.T) {
	for _, plugins := range []string{
		"multiPoint: {enabled: [{name: X}]}",
		"multiPoint: {enabled: [{name: X, weight: 3}]}",
		"multiPoint: {enabled: [{name: X, weight: 3}]}, score: {enabled: [{name: X, weight: 5}]}",
		"multiPoint: {enabled: [{name: X, weight: 3}]}, score: {enabled: [{name: X}]}",
		"multiPoint: {enabled: [{name: X, weight: 3}]}, score: {disabled: [{name: X}]}",
		"multiPoint: {enabled: [{name: X, weight: 3}]}, score: {disabled: [{name: '*'}]}",
		"multiPoint: {disabled: [{name: X}]}, score: {disabled: [{name: '*'}], enabled: [{name: X, weight: 5}]}",
	} {
		weights := map[string]int32{}
		for _, name := range []string{"Topology", "ModelWeights"} {
			r, err := build(t, "plugins: {"+strings.ReplaceAll(plugins, "X", name)+"}")
			if err != nil {
				t.Fatalf("%s: %v", plugins, err)
			}
			scorers := r.Upstream.Profiles["muster"].ListPlugins().Score.Enabled
			if name == "Topology" {
				weights[name] = r.Policy.Settings["muster"].TopologyWeight
			} else if i := slices.IndexFunc(scorers, func(p schedulerconfig.Plugin) bool { return p.Name == name }); i >= 0 {
				weights[name] = scorers[i].Weight
			}
		}
		if weights["Topology"] != weights["ModelWeights"] {
			t.Errorf("%s: %v", plugins, weights)
		}
	}
}
