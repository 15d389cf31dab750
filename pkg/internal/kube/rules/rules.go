// Package rules answers the planner's questions with kube-scheduler's Filter and Score plugins, for the scheduler and for muster plan.
package rules

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/profile"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/profiles"
)

const trialKey fwk.StateKey = config.GangPlugin + "/trial"

// IsTrial reports whether the state is that of a question from the planner, as against a scheduling cycle.
func IsTrial(state fwk.CycleState) bool {
	_, err := state.Read(trialKey)
	return err == nil
}

// Rules answers the planner with the plugins of each pod's profile. It reads and briefly changes the
// framework's snapshot, so it belongs to the scheduling goroutine.
type Rules struct {
	ctx        context.Context
	frameworks profile.Map
	policy     *profiles.Set
	snapshot   *schedulercache.Snapshot
	waiting    map[types.UID]*corev1.Pod
	// removed has the bound pods that are out of the snapshot for now.
	removed map[types.UID]fwk.PodInfo
	// lateClaims has the volume claims of the placeholders that are in the snapshot for now.
	lateClaims map[types.UID][]corev1.PersistentVolumeClaim

	// trials hold until the snapshot changes.
	trials map[types.UID]*trial
	// filters has the Filter plugins of each profile.
	filters map[workload.Profile][]string
	// scorers has the Score plugins of each profile, and opinions those that matter to each class of pod.
	scorers  map[workload.Profile][]string
	opinions map[profileClass][]string
	// outOfTreeRefused is set when an out-of-tree plugin objects.
	outOfTreeRefused bool
}

type profileClass struct {
	profile workload.Profile
	class   workload.Class
}

var _ planner.Rules = &Rules{}

// trial is a pod after PreFilter.
type trial struct {
	framework framework.Framework
	pod       *corev1.Pod
	state     fwk.CycleState
	nodes     *fwk.PreFilterResult
	// narrowedBy has the out-of-tree plugins that have a part in nodes.
	narrowedBy []string
	objection  *planner.Objection
}

func (t *trial) Clone() fwk.StateData { return t }

// New returns rules that find the pods they are asked about in waiting, which the caller keeps up.
func New(ctx context.Context, policy *profiles.Set, frameworks profile.Map, snapshot *schedulercache.Snapshot, waiting map[types.UID]*corev1.Pod) *Rules {
	r := &Rules{ctx: ctx, policy: policy, frameworks: frameworks, snapshot: snapshot, waiting: waiting, filters: map[workload.Profile][]string{}, scorers: map[workload.Profile][]string{}}
	for name, f := range frameworks {
		for _, plugin := range f.ListPlugins().Filter.Enabled {
			r.filters[workload.Profile(name)] = append(r.filters[workload.Profile(name)], plugin.Name)
		}
		for _, plugin := range f.ListPlugins().Score.Enabled {
			r.scorers[workload.Profile(name)] = append(r.scorers[workload.Profile(name)], plugin.Name)
		}
	}
	r.lateClaims = map[types.UID][]corev1.PersistentVolumeClaim{}
	r.trials, r.opinions, r.removed = map[types.UID]*trial{}, map[profileClass][]string{}, map[types.UID]fwk.PodInfo{}
	return r
}

// Reset forgets all answers. Call it after updating the snapshot.
func (r *Rules) Reset() {
	if len(r.trials) > 0 {
		r.trials, r.opinions = map[types.UID]*trial{}, map[profileClass][]string{}
	}
}

// object returns what the plugins are asked about, or nil if the pod has gone.
func (r *Rules) object(pod *workload.Pod) *corev1.Pod {
	if pod.Like != nil {
		like := *pod.Like
		like.UID, like.Name = pod.UID, pod.Name
		lateVolumes{r.frameworks[string(pod.Profile)].SharedInformerFactory()}.mountExisting(&like, pod.VolumeClaims)
		return &like
	}
	if gone := r.removed[pod.UID]; gone != nil { // The question is where its replacement could go.
		replacement := gone.GetPod().DeepCopy()
		replacement.Spec.NodeName = ""
		return replacement
	}
	return r.waiting[pod.UID]
}

func (r *Rules) trial(pod *workload.Pod) *trial {
	t := r.trials[pod.UID]
	if t == nil {
		t = &trial{framework: r.frameworks[string(pod.Profile)], pod: r.object(pod), state: framework.NewCycleState()}
		if t.pod == nil {
			t.objection = &planner.Objection{Kind: planner.NoNode, Reason: "the pod has gone"}
			return t
		}
		t.state.Write(trialKey, t)
		var status *fwk.Status
		var narrowing sets.Set[string]
		t.nodes, status, narrowing = t.framework.RunPreFilterPlugins(r.ctx, t.state, t.pod)
		t.objection = r.objection(pod, status, planner.NoNode)
		t.narrowedBy = slices.DeleteFunc(sets.List(narrowing), profiles.BuiltIn)
		r.outOfTreeRefused = r.outOfTreeRefused || len(t.narrowedBy) > 0
		r.trials[pod.UID] = t
	}
	return t
}

// Check runs PreFilter, Filter and the extenders' filters.
func (r *Rules) Check(pod *workload.Pod, node types.NodeName) *planner.Objection {
	t := r.trial(pod)
	if t.objection != nil {
		return t.objection
	}
	info, err := r.snapshot.Get(string(node))
	switch {
	case err != nil:
		return &planner.Objection{Reason: "node(s) were being removed"}
	case !t.nodes.AllNodes() && !t.nodes.NodeNames.Has(string(node)):
		return t.notNamed(pod)
	}
	if o := r.objection(pod, t.framework.RunFilterPlugins(r.ctx, t.state, t.pod, info), planner.NotThisNode); o != nil {
		return o
	}
	lacking := r.checkLateVolumes(pod, t, info)
	if lacking != nil {
		return lacking
	}
	return t.askExtenders(info)
}

func (t *trial) askExtenders(node fwk.NodeInfo) *planner.Objection {
	for _, extender := range t.framework.Extenders() {
		if !extender.IsInterested(t.pod) {
			continue
		}
		switch passed, _, _, err := extender.Filter(t.pod, []fwk.NodeInfo{node}); {
		case err != nil && !extender.IsIgnorable():
			return &planner.Objection{Kind: planner.Failure, Reason: err.Error()}
		case err == nil && len(passed) == 0:
			return &planner.Objection{Reason: "node(s) were refused by extender " + extender.Name()}
		}
	}
	return nil
}

// Assume adds the pod to the snapshot and runs Reserve, which is how others see the volumes it would take.
func (r *Rules) Assume(pod *workload.Pod, node types.NodeName) (func(), *planner.Objection) {
	if o := r.Check(pod, node); o != nil {
		return nil, o
	}
	t := r.trial(pod)
	assumed := *t.pod
	assumed.Spec.NodeName = string(node)
	info, err := framework.NewPodInfo(&assumed)
	if err == nil {
		err = r.snapshot.AssumePod(info)
	}
	if err != nil {
		return nil, &planner.Objection{Kind: planner.Failure, Reason: err.Error()}
	}
	r.Reset()
	if len(pod.VolumeClaims) > 0 {
		r.lateClaims[pod.UID] = pod.VolumeClaims
	}
	undo := func() {
		delete(r.lateClaims, pod.UID)
		t.framework.RunReservePluginsUnreserve(r.ctx, t.state, &assumed, string(node))
		if err := r.snapshot.ForgetPod(klog.FromContext(r.ctx), &assumed); err != nil {
			utilruntime.HandleErrorWithContext(r.ctx, err, "Could not take a planned pod out of the snapshot", "pod", klog.KObj(&assumed))
		}
		r.Reset()
	}
	if o := r.objection(pod, t.framework.RunReservePluginsReserve(r.ctx, t.state, &assumed, string(node)), planner.NotThisNode); o != nil {
		undo()
		return nil, o
	}
	return undo, nil
}

// Remove takes the pod out of its node in the snapshot.
func (r *Rules) Remove(pod *workload.Pod, node types.NodeName) {
	info, err := r.snapshot.Get(string(node))
	if err != nil {
		return
	}
	if i := slices.IndexFunc(info.GetPods(), func(p fwk.PodInfo) bool { return p.GetPod().UID == pod.UID }); i >= 0 {
		if found := info.GetPods()[i]; info.RemovePod(klog.FromContext(r.ctx), found.GetPod()) == nil {
			r.removed[pod.UID] = found
			r.Reset()
		}
	}
}

// Restore undoes Remove.
func (r *Rules) Restore(pod *workload.Pod, node types.NodeName) {
	if info, err := r.snapshot.Get(string(node)); err == nil && r.removed[pod.UID] != nil {
		info.AddPodInfo(r.removed[pod.UID])
		delete(r.removed, pod.UID)
		r.Reset()
	}
}

// Content is true where every Score plugin skips the pod, or has nothing against the node.
func (r *Rules) Content(pod *workload.Pod, node types.NodeName) bool {
	info, err := r.snapshot.Get(string(node))
	if err != nil || pod.Traits.Coupling == workload.ByScores {
		return false
	}
	opinions, known := r.opinions[profileClass{pod.Profile, pod.Traits.Class}]
	if !known {
		t := r.trial(pod)
		if t.objection != nil || !t.framework.RunPreScorePlugins(r.ctx, t.state, t.pod, []fwk.NodeInfo{info}).IsSuccess() {
			return false
		}
		opinions = slices.DeleteFunc(slices.Clone(r.scorers[pod.Profile]), func(plugin string) bool {
			return t.state.GetSkipScorePlugins().Has(plugin) || indifferent(plugin, t)
		})
		r.opinions[profileClass{pod.Profile, pod.Traits.Class}] = opinions
	}
	discouraged := slices.ContainsFunc(info.Node().Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectPreferNoSchedule })
	return !slices.ContainsFunc(opinions, func(plugin string) bool { return plugin != names.TaintToleration || discouraged })
}

// indifferent is true of a plugin that gives every node one score without skipping the pod.
func indifferent(plugin string, t *trial) bool {
	return plugin == names.VolumeBinding && t.state.GetSkipFilterPlugins().Has(plugin) // The pod has no volume claims.
}

// Score runs PreScore and Score. Scores only rank, so if they fail the pod is placed without them.
func (r *Rules) Score(pod *workload.Pod, nodes []types.NodeName) planner.Scores {
	var feasible []fwk.NodeInfo
	for _, node := range nodes {
		if info, err := r.snapshot.Get(string(node)); err == nil && r.Check(pod, node) == nil {
			feasible = append(feasible, info)
		}
	}
	scores := planner.Scores{ByNode: make(map[types.NodeName]int64, len(feasible)), Closeness: int64(r.policy.Settings[pod.Profile].TopologyWeight) * fwk.MaxScore}
	if len(feasible) == 0 {
		return scores
	}
	t := r.trial(pod)
	var results []fwk.NodePluginScores
	status := t.framework.RunPreScorePlugins(r.ctx, t.state, t.pod, feasible)
	if status.IsSuccess() {
		results, status = t.framework.RunScorePlugins(r.ctx, t.state, t.pod, feasible)
	}
	if !status.IsSuccess() {
		utilruntime.HandleErrorWithContext(r.ctx, status.AsError(), "Could not score nodes", "pod", klog.KObj(t.pod))
	}
	for _, result := range results {
		scores.ByNode[types.NodeName(result.Name)] = result.TotalScore
	}
	return scores
}
