package planner_test

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/core/effort"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

func oneIn(t *rapid.T, n int, label string) bool { return rapid.IntRange(1, n).Draw(t, label) == n }

// drawNodes makes partly used nodes under two spines of two racks each. Some are tainted.
func drawNodes(t *rapid.T, most int) (specs []nodeSpec) {
	for i := range rapid.IntRange(2, most).Draw(t, "nodes") {
		r := rapid.IntRange(0, 3).Draw(t, "rack")
		n := node(fmt.Sprintf("s%d/r%d/n%d", r/2, r, i)).using(rapid.SampledFrom([]int64{0, 0, 0, 1, 3, 4, 6}).Draw(t, "used"))
		n.hasTaint = oneIn(t, 6, "taint")
		specs = append(specs, n)
	}
	return specs
}

func drawPod(t *rapid.T) podSpec {
	return podSpec{
		gpus:     rapid.SampledFrom([]int64{4, 2, 3, 5, 1, 8, 0}).Draw(t, "GPUs"),
		cores:    rapid.SampledFrom([]int64{1, 6, 9}).Draw(t, "cores"),
		hostPort: oneIn(t, 4, "host port"),
	}
}

// drawRequest makes a gang of up to two kinds of pod, with any mix of a required level, roles, segments and exempt pods.
func drawRequest(t *rapid.T, most int) planner.Request {
	specs := slices.Repeat([]podSpec{drawPod(t)}, rapid.IntRange(1, most).Draw(t, "pods"))
	other, others := drawPod(t), rapid.IntRange(0, len(specs)-1).Draw(t, "pods of another kind")
	other.Exempt = oneIn(t, 4, "exempt")
	for i := range others {
		specs[i] = other
	}
	level := rapid.SampledFrom([]fabric.Key{"", spine, rack})
	topology := fabric.Constraints{Required: level.Draw(t, "required")}
	if oneIn(t, 2, "roles") {
		first := rapid.IntRange(0, len(specs)).Draw(t, "pods of the first role")
		inRole("a", specs[:first], level.Draw(t, "a requires"), level.Draw(t, "a prefers"))
		inRole("b", specs[first:], level.Draw(t, "b requires"), "")
	}
	if oneIn(t, 4, "long segments") {
		inSegments(specs, 4, spine)
	}
	if oneIn(t, 2, "segments") {
		inPairs(specs)
	}
	r := request(specs, topology)
	r.Spread = oneIn(t, 5, "spread")
	return r
}

// drawVictims starts gangs of one or two pods wherever they fit, and puts them in the pool.
func drawVictims(t *rapid.T, f *fixture) {
	for i := range rapid.IntRange(3, 8).Draw(t, "running gangs") {
		spec := drawPod(t)
		var on []types.NodeName
		for _, n := range rapid.SliceOfNDistinct(rapid.SampledFrom(f.nodes), 1, 2, rapid.ID).Draw(t, "its nodes") {
			pod := spec.build("")
			if f.cluster.Node(n.name).Free.Copies(pod.Requests) > 0 && f.rules.Check(pod, n.name) == nil {
				on = append(on, n.name)
			}
		}
		if on != nil {
			f.allowEviction(f.run(fmt.Sprint("v", i), spec, on...), rapid.Int64Range(0, 1).Draw(t, "priority"))
		}
	}
}

// check says what is wrong with putting each pod on the node of its index, once the victims are gone.
// It goes by the fixture's own records, and asks neither the cluster nor the rules.
func (f *fixture) check(r planner.Request, on []types.NodeName, victims []*planner.Victim) error {
	if len(on) != len(r.Pods) {
		return fmt.Errorf("%d nodes for %d pods", len(on), len(r.Pods))
	}
	all := slices.DeleteFunc(slices.Clone(f.running), func(a planner.Assignment) bool {
		return slices.ContainsFunc(victims, func(v *planner.Victim) bool { return slices.Contains(v.Pods, a) })
	})
	for i, member := range r.Pods {
		all = append(all, planner.Assignment{Pod: member.Pod, Node: on[i]})
	}
	for i, member := range r.Pods {
		n := f.rules.nodes[on[i]]
		for s := range member.Subgroup.Outwards() {
			first := slices.IndexFunc(r.Pods, func(m planner.Member) bool { return slices.Contains(slices.Collect(m.Subgroup.Outwards()), s) })
			if !n.sharesDomain(f.rules.nodes[on[first]], s.Required) {
				return errors.New("a subgroup is not in one domain")
			}
		}
		first := slices.IndexFunc(r.Pods, func(m planner.Member) bool { return !m.Exempt })
		switch {
		case n.hasTaint:
			return errors.New("a pod is on a tainted node")
		case !member.Exempt && !n.sharesDomain(f.rules.nodes[on[first]], r.Topology.Required):
			return errors.New("the gang is not in one required domain")
		case !n.holds(all):
			return errors.New("a node is overfilled, or its port is used twice")
		}
	}
	return nil
}

func (n nodeSpec) sharesDomain(other nodeSpec, key fabric.Key) bool {
	switch key {
	case spine:
		return n.spine == other.spine
	case rack:
		return n.rack == other.rack
	}
	return true
}

func (n nodeSpec) holds(all []planner.Assignment) bool {
	var gpus, cpu, ports int64
	for _, a := range all {
		if a.Node != n.name {
			continue
		}
		gpus, cpu = gpus+a.Pod.Requests[gpu], cpu+a.Pod.Requests[corev1.ResourceCPU]
		if hasHostPort(a.Pod) {
			ports++
		}
	}
	return gpus <= n.gpus && cpu <= coresPerNode*1000 && ports <= 1
}

// placements yields, by brute force, every way to place the request once the victims are gone.
func (f *fixture) placements(r planner.Request, victims []*planner.Victim) iter.Seq[[]types.NodeName] {
	return func(yield func([]types.NodeName) bool) {
		var extend func(on []types.NodeName) bool
		extend = func(on []types.NodeName) bool {
			part := r
			part.Pods = r.Pods[:len(on)]
			if f.check(part, on, victims) != nil {
				return true
			}
			if len(on) == len(r.Pods) {
				return yield(on)
			}
			for _, n := range f.nodes {
				if !extend(append(on, n.name)) {
					return false
				}
			}
			return true
		}
		extend(nil)
	}
}

func (f *fixture) anyPlacement(r planner.Request, victims []*planner.Victim) []types.NodeName {
	for on := range f.placements(r, victims) {
		return on
	}
	return nil
}

func TestAPlacementKeepsEveryConstraint(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		specs := drawNodes(t, 24)
		for i := range specs {
			specs[i].score = rapid.Int64Range(0, 2).Draw(t, "score")
		}
		f, r := newFixture(t, specs...), drawRequest(t, 10)
		assignments, refusal := f.place(r)
		if refusal != nil {
			return
		}
		if err := f.check(r, nodesOf(r, assignments), nil); err != nil {
			t.Fatalf("placed on %v: %v", nodesOf(r, assignments), err)
		}
	})
}

func TestAGangIsRefusedOnlyIfBruteForceFindsNoPlacement(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, r := newFixture(t, drawNodes(t, 6)...), drawRequest(t, 5)
		_, refusal := f.place(r)
		if on := f.anyPlacement(r, nil); (on == nil) != (refusal != nil) {
			t.Fatalf("brute force finds %v, and the refusal is %+v", on, refusal)
		}
	})
}

func TestAlikePodsSpanAsFewSpinesAndThenRacksAsBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := newFixture(t, drawNodes(t, 6)...)
		r := request(pods(rapid.IntRange(2, 4).Draw(t, "pods"), rapid.Int64Range(3, 8).Draw(t, "GPUs")), fabric.Constraints{})
		span := func(on []types.NodeName) []int {
			spines, racks := sets.New[string](), sets.New[string]()
			for _, name := range on {
				spines.Insert(f.rules.nodes[name].spine)
				racks.Insert(f.rules.nodes[name].rack)
			}
			return []int{len(spines), len(racks)}
		}
		assignments, _ := f.place(r)
		got := nodesOf(r, assignments)
		for other := range f.placements(r, nil) {
			if got == nil || slices.Compare(span(other), span(got)) < 0 {
				t.Fatalf("%v spans %v spines and racks, and %v only %v", got, span(got), other, span(other))
			}
		}
	})
}

// footprint is what placements are ranked by: the domains that subgroups prefer, the spines, the racks, the wholly free ones among those, and the nodes.
func (f *fixture) footprint(r planner.Request, on []types.NodeName) []int {
	preferred, spines, racks, whole := sets.New[string](), sets.New[string](), sets.New[string](), sets.New[string]()
	for i, name := range on {
		n := f.rules.nodes[name]
		spines.Insert(n.spine)
		racks.Insert(n.rack)
		for key, domain := range n.labels() {
			if !slices.ContainsFunc(f.nodes, func(other nodeSpec) bool { return other.labels()[key] == domain && other.usedGPUs > 0 }) {
				whole.Insert(domain)
			}
		}
		for s := range r.Pods[i].Subgroup.Outwards() {
			if s.Preferred != "" {
				preferred.Insert(s.Name + n.labels()[string(s.Preferred)])
			}
		}
	}
	return []int{len(preferred), len(spines), len(racks), len(whole), len(sets.New(on...))}
}

func TestASmallMixedGangTakesAsFewSwitchesAndThenNodesAsBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, r := newFixture(t, drawNodes(t, 6)...), drawRequest(t, 5)
		r.Spread = false
		mixed := slices.ContainsFunc(r.Pods, func(m planner.Member) bool { return m.Pod.Shape != r.Pods[0].Pod.Shape })
		if !mixed || slices.ContainsFunc(r.Pods, func(m planner.Member) bool { return hasHostPort(m.Pod) }) {
			return
		}
		assignments, _ := f.place(r)
		got := nodesOf(r, assignments)
		// A gang that has one leaf and the fewest nodes is not searched for a leaf that is less free.
		compared := func(on []types.NodeName) []int {
			footprint := f.footprint(r, on)
			if footprint[2] == 1 && footprint[3] == f.footprint(r, got)[3] || f.footprint(r, got)[2] > 1 {
				return footprint
			}
			return footprint[:3]
		}
		for other := range f.placements(r, nil) {
			if better := compared(other); slices.Compare(better, f.footprint(r, got)[:len(better)]) < 0 {
				t.Fatalf("%v takes %v, and %v only %v", got, f.footprint(r, got), other, better)
			}
		}
	})
}

func TestAnEvenSplitIsAsEvenAsBruteForceOnAsFewSwitches(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := newFixture(t, drawNodes(t, 6)...)
		r := request(pods(rapid.IntRange(2, 6).Draw(t, "pods"), rapid.Int64Range(2, 4).Draw(t, "GPUs")), fabric.Constraints{})
		r.Even, r.Topology.Preferred = true, rapid.SampledFrom([]fabric.Key{"", spine}).Draw(t, "preferred")
		rank := func(on []types.NodeName) []int {
			perDomain := map[string]int{}
			for _, name := range on {
				domain := f.rules.nodes[name].rack
				if r.Topology.Preferred == spine {
					domain = f.rules.nodes[name].spine
				}
				perDomain[domain]++
			}
			shares := slices.Sorted(maps.Values(perDomain))
			return append(f.footprint(r, on)[:3], -shares[0], shares[len(shares)-1])
		}
		assignments, _ := f.place(r)
		got := nodesOf(r, assignments)
		for other := range f.placements(r, nil) {
			if slices.IsSorted(other) && (got == nil || slices.Compare(rank(other), rank(got)) < 0) {
				t.Fatalf("%v is split better than %v", other, got)
			}
		}
	})
}

func TestTheOrderInWhichNodesJoinChangesNoPlacement(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		specs, r := drawNodes(t, 12), drawRequest(t, 6)
		want, _ := newFixture(t, specs...).place(r)
		got, _ := newFixture(t, rapid.Permutation(specs).Draw(t, "order")...).place(r)
		if diff := cmp.Diff(nodesOf(r, want), nodesOf(r, got)); diff != "" {
			t.Fatalf("nodes (-first +second):\n%s", diff)
		}
	})
}

func TestABudgetThatRunsOutGivesNoFalseAnswer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, r := newFixture(t, drawNodes(t, 6)...), drawRequest(t, 5)
		f.state() // Indexing the nodes would use up the budget.
		budget := time.Duration(rapid.IntRange(1, 200).Draw(t, "budget")) * 250 * time.Nanosecond
		f.cluster.Meter().Limit(effort.Budget{Search: budget, Ceiling: 2 * budget})
		assignments, refusal := f.place(r)
		if refusal == nil {
			if err := f.check(r, nodesOf(r, assignments), nil); err != nil {
				t.Fatalf("placed on %v: %v", nodesOf(r, assignments), err)
			}
		} else if on := f.anyPlacement(r, nil); on != nil && refusal.Cause != planner.Unfinished {
			t.Fatalf("the gang fits on %v, and the refusal is %+v", on, refusal)
		}
	})
}

var anySearch = rapid.SampledFrom([]planner.Search{planner.Quick, planner.Thorough, planner.Rough})

func TestVictimsSufficeAndNoneIsNeedless(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, r := newFixture(t, drawNodes(t, 5)...), drawRequest(t, 4)
		drawVictims(t, f)
		f.pool.maxGPUs = rapid.SampledFrom([]int64{0, 4, 8, 12}).Draw(t, "most GPUs that may go")
		eviction := f.preempt(r, nil, anySearch.Draw(t, "search"))
		if eviction == nil {
			return
		}
		if err := f.check(r, nodesOf(r, eviction.Assignments), eviction.Victims); err != nil {
			t.Fatalf("%+v: %v", outcomeOf(r, eviction), err)
		}
		if gpus := gpusOf(eviction.Victims...); f.pool.maxGPUs > 0 && gpus > f.pool.maxGPUs {
			t.Fatalf("%+v takes %d GPUs, and the pool allows %d", outcomeOf(r, eviction), gpus, f.pool.maxGPUs)
		}
		for i, v := range eviction.Victims {
			if on := f.anyPlacement(r, slices.Delete(slices.Clone(eviction.Victims), i, i+1)); on != nil {
				t.Fatalf("%+v: the gang fits on %v if %s stays", outcomeOf(r, eviction), on, v.Pods[0].Pod.Gang.Name)
			}
		}
	})
}

func TestVictimsAreFoundIfEvictingAllWouldDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, r := newFixture(t, drawNodes(t, 5)...), drawRequest(t, 4)
		drawVictims(t, f)
		eviction := f.preempt(r, nil, anySearch.Draw(t, "search"))
		if on := f.anyPlacement(r, f.pool.victims); (on == nil) != (eviction == nil) {
			t.Fatalf("with every victim gone brute force finds %v, and Preempt %+v", on, outcomeOf(r, eviction))
		}
	})
}
