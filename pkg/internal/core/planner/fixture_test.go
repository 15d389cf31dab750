package planner_test

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/effort"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

const (
	gpu corev1.ResourceName = "nvidia.com/gpu"

	spine fabric.Key = "example.com/spine"
	rack  fabric.Key = "example.com/rack"

	coresPerNode = 16
)

// nodeSpec describes a node of 8 GPUs and 16 cores.
type nodeSpec struct {
	name        types.NodeName
	spine, rack string
	// usedGPUs are taken by pods that cannot be evicted.
	gpus, usedGPUs int64
	hasTaint       bool
	score          int64
}

// node reads a path: "a", "r1/a" with a rack, or "s1/r1/a" with a spine too.
func node(path string) nodeSpec {
	parts := append([]string{"", ""}, strings.Split(path, "/")...)
	parts = parts[len(parts)-3:]
	return nodeSpec{spine: parts[0], rack: parts[1], name: types.NodeName(parts[2]), gpus: 8}
}

func nodes(paths ...string) (specs []nodeSpec) {
	for _, path := range paths {
		specs = append(specs, node(path))
	}
	return specs
}

func (n nodeSpec) using(gpus int64) nodeSpec    { n.usedGPUs = gpus; return n }
func (n nodeSpec) withoutGPUs() nodeSpec        { n.gpus = 0; return n }
func (n nodeSpec) tainted() nodeSpec            { n.hasTaint = true; return n }
func (n nodeSpec) scoring(score int64) nodeSpec { n.score = score; return n }

func (n nodeSpec) labels() fabric.Labels {
	labels := fabric.Labels{string(spine): n.spine, string(rack): n.rack}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	return labels
}

// podSpec describes a pod. Two pods with a host port cannot share a node.
type podSpec struct {
	gpus, cores int64
	hostPort    bool
	planner.Position
}

func pods(count int, gpus int64) []podSpec {
	return slices.Repeat([]podSpec{{gpus: gpus, cores: 1}}, count)
}

func withHostPort(specs []podSpec) []podSpec {
	for i := range specs {
		specs[i].hostPort = true
	}
	return specs
}

// inPairs makes a segment under one rack of every two pods.
func inPairs(specs []podSpec) []podSpec { return inSegments(specs, 2, rack) }

// inSegments cuts the innermost subgroups that the pods are in into segments.
func inSegments(specs []podSpec, size int, level fabric.Key) []podSpec {
	var segment *planner.Subgroup
	var filled int
	for i := range specs {
		if segment == nil || filled == size || segment.Parent != specs[i].Subgroup {
			segment, filled = &planner.Subgroup{Parent: specs[i].Subgroup, Required: level}, 0
		}
		specs[i].Subgroup, filled = segment, filled+1
	}
	return specs
}

func inRole(name string, specs []podSpec, required, preferred fabric.Key) {
	role := &planner.Subgroup{Name: "role " + name, Required: required, Preferred: preferred}
	for i := range specs {
		specs[i].Subgroup = role
	}
}

func (s podSpec) build(name string) *workload.Pod {
	requests := capacity.Resources{gpu: s.gpus, corev1.ResourceCPU: s.cores * 1000}
	maps.DeleteFunc(requests, func(_ corev1.ResourceName, amount int64) bool { return amount == 0 })
	pod := &workload.Pod{UID: types.UID(name), Name: name, Requests: requests, Shape: requests.Shape()}
	pod.Traits.Class = workload.Class(s.gpus<<16 | s.cores<<1)
	if s.hostPort {
		pod.Traits.Class, pod.Traits.Coupling = pod.Traits.Class|1, workload.ByFilters
	}
	return pod
}

func hasHostPort(pod *workload.Pod) bool { return pod.Traits.Coupling == workload.ByFilters }

// fakeRules stands in for kube-scheduler's plugins, with taints, one host port, and a fixed score for each node.
type fakeRules struct {
	planner.NoRules
	nodes map[types.NodeName]nodeSpec
	// portUsers counts the pods with the host port on each node.
	portUsers map[types.NodeName]int
	closeness int64
	// objection, if set, is the answer for every pod and node.
	objection *planner.Objection
}

func (r *fakeRules) Check(pod *workload.Pod, node types.NodeName) *planner.Objection {
	switch {
	case r.objection != nil:
		return r.objection
	case r.nodes[node].hasTaint:
		return &planner.Objection{Reason: "had a taint", General: true}
	case hasHostPort(pod) && r.portUsers[node] > 0:
		return &planner.Objection{Reason: "had no free port"}
	}
	return nil
}

func (r *fakeRules) Assume(pod *workload.Pod, node types.NodeName) (func(), *planner.Objection) {
	if objection := r.Check(pod, node); objection != nil {
		return nil, objection
	}
	r.Restore(pod, node)
	return func() { r.Remove(pod, node) }, nil
}

func (r *fakeRules) Remove(pod *workload.Pod, node types.NodeName) {
	if hasHostPort(pod) {
		r.portUsers[node]--
	}
}

func (r *fakeRules) Restore(pod *workload.Pod, node types.NodeName) {
	if hasHostPort(pod) {
		r.portUsers[node]++
	}
}

func (r *fakeRules) Exclusions(pod *workload.Pod) []planner.Exclusion {
	if hasHostPort(pod) {
		return []planner.Exclusion{{Port: "8080"}}
	}
	return nil
}

func (r *fakeRules) Content(_ *workload.Pod, node types.NodeName) bool {
	for _, other := range r.nodes {
		if other.score > r.nodes[node].score {
			return false
		}
	}
	return true
}

func (r *fakeRules) Score(pod *workload.Pod, nodes []types.NodeName) planner.Scores {
	scores := planner.Scores{ByNode: map[types.NodeName]int64{}, Closeness: r.closeness}
	for _, node := range nodes {
		if r.Check(pod, node) == nil {
			scores.ByNode[node] = r.nodes[node].score
		}
	}
	return scores
}

// damage has a priority, of which several victims count the highest, and lost GPUs, which add up.
func damage(priority, gpus int64) planner.Damage {
	return planner.Damage{Tier: planner.Tier{PriorityRank: int32(priority)}, Loss: planner.Loss{GPUs: gpus}}
}

// fakePool lets any of its victims go, within two optional bounds on their GPUs.
type fakePool struct {
	victims []*planner.Victim
	taken   sets.Set[*planner.Victim]
	// maxGPUs, unless 0, is the most that may go. minGPUs must go whatever the room, as at a queue's limit.
	maxGPUs, minGPUs int64
	// acceptsAnyDamage is the answer to whether a closer placement is worth its damage.
	acceptsAnyDamage bool
}

func gpusOf(victims ...*planner.Victim) (gpus int64) {
	for _, v := range victims {
		for _, a := range v.Pods {
			gpus += a.Pod.Requests[gpu]
		}
	}
	return gpus
}

func (p *fakePool) On(node *cluster.Node) []*planner.Victim {
	return slices.DeleteFunc(slices.Clone(p.victims), func(v *planner.Victim) bool {
		return !slices.ContainsFunc(v.Pods, func(a planner.Assignment) bool { return a.Node == node.Name })
	})
}

func (p *fakePool) Take(v *planner.Victim) bool {
	if p.maxGPUs > 0 && p.takenGPUs()+gpusOf(v) > p.maxGPUs {
		return false
	}
	p.taken.Insert(v)
	return true
}

func (p *fakePool) takenGPUs() int64                 { return gpusOf(p.taken.UnsortedList()...) }
func (p *fakePool) All() iter.Seq[*planner.Victim]   { return slices.Values(p.victims) }
func (p *fakePool) Return(v *planner.Victim)         { p.taken.Delete(v) }
func (p *fakePool) Accepts(_, _ planner.Damage) bool { return p.acceptsAnyDamage }
func (p *fakePool) Owing() bool                      { return p.takenGPUs() < p.minGPUs }
func (p *fakePool) Pays(v *planner.Victim) bool      { return gpusOf(v) > 0 }

// fixture is a cluster with running pods, and the rules and the pool that go with it.
type fixture struct {
	t       rapid.TB
	nodes   []nodeSpec
	cluster *cluster.Cluster
	rules   *fakeRules
	pool    *fakePool
	running []planner.Assignment
}

func newFixture(t rapid.TB, specs ...nodeSpec) *fixture {
	f := &fixture{
		t: t, nodes: specs,
		cluster: cluster.New(currency.Rates{}, &effort.Meter{}),
		rules:   &fakeRules{nodes: map[types.NodeName]nodeSpec{}, portUsers: map[types.NodeName]int{}},
		pool:    &fakePool{taken: sets.New[*planner.Victim]()},
	}
	for _, n := range specs {
		allocatable := capacity.Resources{corev1.ResourceCPU: coresPerNode * 1000}
		if n.gpus > 0 {
			allocatable[gpu] = n.gpus
		}
		f.cluster.SetNode(n.name, n.labels(), allocatable)
		f.rules.nodes[n.name], f.rules.portUsers[n.name] = n, 0
		if n.usedGPUs > 0 {
			f.run("fixed-"+string(n.name), podSpec{gpus: n.usedGPUs}, n.name)
		}
	}
	return f
}

// run starts a gang with one such pod on each of the nodes.
func (f *fixture) run(gang string, spec podSpec, on ...types.NodeName) (started []planner.Assignment) {
	for i, node := range on {
		a := planner.Assignment{Pod: spec.build(fmt.Sprint(gang, "-", i)), Node: node}
		a.Pod.Gang.Name = gang
		f.cluster.Charge(node, a.Load())
		f.rules.Restore(a.Pod, node)
		started = append(started, a)
	}
	f.running = append(f.running, started...)
	return started
}

// allowEviction puts a running gang in the pool.
func (f *fixture) allowEviction(gang []planner.Assignment, priority int64) {
	v := &planner.Victim{Pods: gang}
	v.Damage = damage(priority, gpusOf(v))
	f.pool.victims = append(f.pool.victims, v)
	slices.SortStableFunc(f.pool.victims, func(a, b *planner.Victim) int { return a.Damage.Compare(&b.Damage) })
}

func members(prefix string, specs []podSpec) (members []planner.Member) {
	for i, spec := range specs {
		members = append(members, planner.Member{
			Pod: spec.build(fmt.Sprint(prefix, i)), Position: spec.Position, GPUs: currency.Milli(spec.gpus) * currency.Whole,
		})
	}
	return members
}

// request asks for nodes for the pods p0, p1 and so on.
func request(specs []podSpec, topology fabric.Constraints) planner.Request {
	for _, spec := range specs {
		for s := range spec.Subgroup.Outwards() {
			topology.SubgroupsRequire, topology.SubgroupsPrefer = topology.SubgroupsRequire.With(s.Required), topology.SubgroupsPrefer.With(s.Preferred)
		}
	}
	return planner.Request{Policy: planner.Policy{Levels: []fabric.Key{spine, rack}}, Topology: topology, Pods: members("p", specs)}
}

// state is all that the planner changes while it works.
type state struct {
	Free      map[types.NodeName]capacity.Resources
	FreeGPUs  currency.Milli
	PortUsers map[types.NodeName]int
	Taken     int
}

func (f *fixture) state() state {
	s := state{Free: map[types.NodeName]capacity.Resources{}, PortUsers: maps.Clone(f.rules.portUsers), Taken: len(f.pool.taken)}
	s.FreeGPUs = f.cluster.Tree([]fabric.Key{spine, rack}, fabric.Constraints{}).Root().FreeGPUs
	for _, n := range f.nodes {
		s.Free[n.name] = maps.Clone(f.cluster.Node(n.name).Free)
	}
	return s
}

func (f *fixture) expectState(want state) {
	f.t.Helper()
	if diff := cmp.Diff(want, f.state(), cmpopts.EquateEmpty()); diff != "" {
		f.t.Fatalf("the planner left changes behind (-before +after):\n%s", diff)
	}
}

// place calls Place, and checks that it changed nothing.
func (f *fixture) place(r planner.Request) ([]planner.Assignment, *planner.Refusal) {
	f.t.Helper()
	before := f.state()
	assignments, refusal := planner.Place(f.cluster, f.rules, r)
	f.expectState(before)
	if (assignments == nil) == (refusal == nil) {
		f.t.Fatalf("want either assignments or a refusal, got %v and %v", assignments, refusal)
	}
	return assignments, refusal
}

// preempt calls Preempt, and checks that it changed nothing.
func (f *fixture) preempt(r planner.Request, leaving []planner.Assignment, search planner.Search) *planner.Eviction {
	f.t.Helper()
	before := f.state()
	eviction := planner.Preempt(f.cluster, f.rules, r, leaving, f.pool, search)
	f.expectState(before)
	return eviction
}

// nodesOf lists each member's node, in rank order.
func nodesOf(r planner.Request, assignments []planner.Assignment) (nodes []types.NodeName) {
	for _, member := range r.Pods {
		for _, a := range assignments {
			if a.Pod == member.Pod {
				nodes = append(nodes, a.Node)
			}
		}
	}
	return nodes
}

func names(text string) (nodes []types.NodeName) {
	for name := range strings.FieldsSeq(text) {
		nodes = append(nodes, types.NodeName(name))
	}
	return nodes
}
