package framework

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/effort"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// byAnnotation lets a pod onto the nodes under "only", and scores the one under "likes". A pod with "alone" needs an empty node.
type byAnnotation struct{}

func (byAnnotation) Name() string { return "Mine" }

func (byAnnotation) Filter(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	if only := pod.Annotations["only"]; only != "" && !strings.Contains(only, node.Node().Name) || pod.Annotations["alone"] != "" && len(node.GetPods()) > 0 {
		return fwk.NewStatus(fwk.Unschedulable, "node(s) did not suit")
	}
	return nil
}

func (byAnnotation) Score(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	if pod.Annotations["likes"] == node.Node().Name {
		return fwk.MaxScore, nil
	}
	return 0, nil
}

func (byAnnotation) ScoreExtensions() fwk.ScoreExtensions { return nil }

// declaring is the same plugin, with the optional interface.
type declaring struct{ byAnnotation }

func (declaring) EquivalenceClass(pod *corev1.Pod) (string, bool) {
	return pod.Annotations["only"] + "/" + pod.Annotations["likes"], pod.Annotations["alone"] == ""
}

// plan places one pod of that many CPUs for each annotation, which is key=value. It returns their nodes, or the refusal.
func (r *rig) plan(topology fabric.Constraints, full []types.NodeName, cpus string, annotations ...string) (string, *planner.Refusal) {
	r.t.Helper()
	c := cluster.New(currency.Rates{}, &effort.Meter{})
	for i := range 4 {
		node := r.Node(types.NodeName(fmt.Sprint("n", i)))
		room := capacity.FromList(node.Status.Allocatable)
		c.SetNode(types.NodeName(node.Name), node.Labels, room)
		if slices.Contains(full, types.NodeName(node.Name)) {
			c.Charge(types.NodeName(node.Name), cluster.Load{Requests: room})
		}
	}
	request := planner.Request{Policy: r.Policy.Settings["muster"].Policy, Topology: topology}
	for i, annotation := range annotations {
		key, value, _ := strings.Cut(annotation, "=")
		request.Pods = append(request.Pods, planner.Member{Pod: r.pod(fmt.Sprint(i), cpus, map[string]string{key: value})})
	}
	if err := r.Refresh(klog.Background()); err != nil {
		r.t.Fatal(err)
	}
	assignments, refusal := planner.Place(c, r.Rules, request)
	slices.SortFunc(assignments, func(a, b planner.Assignment) int { return strings.Compare(a.Pod.Name, b.Pod.Name) })
	var nodes []string
	for _, a := range assignments {
		nodes = append(nodes, string(a.Node))
	}
	return strings.Join(nodes, " "), refusal
}

func TestPlanningWithAnOutOfTreePlugin(t *testing.T) {
	const filters, heavy = "filter: {enabled: [{name: Mine}]}", "score: {enabled: [{name: Mine, weight: 5}]}"
	for _, plugin := range []fwk.Plugin{byAnnotation{}, declaring{}} {
		for name, test := range map[string]struct{ plugins, pods, want string }{
			"each pod has its own nodes":     {filters, "only=n3 only=n0 only=n2", "n3 n0 n2"},
			"members see each other":         {filters, "alone=yes alone=yes", "n0 n1"},
			"each pod has its own scores":    {heavy, "likes=n3 likes=n0 likes=n2", "n3 n0 n2"},
			"a heavier Topology wins":        {heavy + ", multiPoint: {enabled: [{name: Topology, weight: 6}]}", "likes=n3 likes=n0", "n0 n0"},
			"without Topology any gain wins": {"multiPoint: {enabled: [{name: Mine}], disabled: [{name: Topology}]}", "likes=n3 likes=n0", "n3 n0"},
		} {
			t.Run(fmt.Sprintf("%T %s", plugin, name), func(t *testing.T) {
				r := start(t, "plugins: {"+test.plugins+"}", plugin)
				if got, refusal := r.plan(fabric.Constraints{}, nil, "1", strings.Fields(test.pods)...); got != test.want {
					t.Errorf("the pods are on %q, want %q; the refusal is %+v", got, test.want, refusal)
				}
			})
		}
	}
}

func TestOnlyADeclaredRefusalHoldsForAClass(t *testing.T) {
	for plugin, wantGeneral := range map[fwk.Plugin]bool{byAnnotation{}: false, declaring{}: true} {
		r := start(t, "plugins: {filter: {enabled: [{name: Mine}]}}", plugin)
		_, refusal := r.plan(fabric.Constraints{}, nil, "1", "only=none", "only=none")
		if refusal == nil || refusal.General != wantGeneral {
			t.Errorf("%T: the refusal is %+v", plugin, refusal)
		}
		if !r.Rules.TakeOutOfTreeRefusal() || r.Rules.TakeOutOfTreeRefusal() {
			t.Errorf("%T: the refusal was not reported just once", plugin)
		}
		refused, other := r.pod("refused", "1", map[string]string{"only": "none"}), r.pod("other", "1", nil)
		if shares := refused.Traits.Class == other.Traits.Class && other.Traits.Coupling <= workload.ByVolumes; shares {
			t.Errorf("%T: a pod that the plugin lets in would share the refusal", plugin)
		}
	}
}

func TestWithoutTopologyOnlyRequiredKeysCount(t *testing.T) {
	const disabled = "plugins: {multiPoint: {disabled: [{name: Topology}]}}"
	for name, test := range map[string]struct {
		profile  string
		topology fabric.Constraints
		want     string
	}{
		"enabled":   {want: "n2 n3"},
		"disabled":  {profile: disabled, want: "n0 n2"},
		"preferred": {profile: disabled, topology: fabric.Constraints{Preferred: leafKey}, want: "n0 n2"},
		"required":  {profile: disabled, topology: fabric.Constraints{Required: leafKey}, want: "n2 n3"},
	} {
		if got, refusal := start(t, test.profile).plan(test.topology, []types.NodeName{"n1"}, "8", "a=", "a="); got != test.want {
			t.Errorf("%s: the pods are on %q, want %q; the refusal is %+v", name, got, test.want, refusal)
		}
	}
}

// binder is a plugin of that name, at extension points that Muster keeps to itself.
type binder string

func (b binder) Name() string                                                        { return string(b) }
func (binder) PreEnqueue(context.Context, *corev1.Pod) *fwk.Status                   { return nil }
func (binder) Bind(context.Context, fwk.CycleState, *corev1.Pod, string) *fwk.Status { return nil }

func TestOutOfTreePluginsThatCannotWorkAreRefused(t *testing.T) {
	for _, test := range []struct{ name, profile, want string }{
		{"Mine", "plugins: {bind: {enabled: [{name: Mine}]}}", "profiles[0].plugins: Mine must be disabled at bind"},
		{"Mine", "plugins: {preEnqueue: {enabled: [{name: Mine}]}}", "Mine must be disabled at preEnqueue"},
		{"Mine", "pluginConfig: [{name: Mien}]", `there is no plugin "Mien"`},
		{"Gang", "", "has the name of one that is built in"},
	} {
		if _, err := build(t, test.profile, binder(test.name)); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s: the error is %v, want %q", test.profile, err, test.want)
		}
	}
}
