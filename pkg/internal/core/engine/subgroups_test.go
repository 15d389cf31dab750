package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// prefillAndDecode is a gang of 3 pods of 8 GPUs and 4 of 4, with that key on each role.
func prefillAndDecode(key keys.Key) []jobSpec {
	return []jobSpec{
		job("j", 3, 8).size(7).role("prefill", 3).with(key, leaf),
		job("j", 4, 4).size(7).from(3).role("decode", 4).with(key, leaf),
	}
}

func TestEachRoleGetsALeafOfItsOwn(t *testing.T) {
	w := newWorld(t).fleet(1, 3, 3)
	w.occupy(8, "n0", "n3", "n6")
	w.submit(prefillAndDecode(keys.RoleTopologyRequired)...)
	w.expectWhy("j", "Unschedulable: gang j needs 40 GPUs (4 × 4, 3 × 8), role decode under one leaf, role prefill under one leaf; "+
		"the best leaf has room for 2 of the 3 pods of role prefill")
	w.remove("on-n6")
	w.run(0)
	w.expectOn("j", "n6 n7 n8 n1 n1 n2 n2")

	// A new leader knows each role's leaf from the pods that remain.
	w.remove("j-3", "j-4", "on-n3")
	w.occupy(8, "n1")
	w.createPods(job("j", 2, 4).size(7).from(3).role("decode", 4))
	w.crash()
	w.run(0)
	w.expectOn("j", "n6 n7 n8 n2 n2")
	w.remove("on-n0")
	w.run(0)
	w.expectOn("j", "n6 n7 n8 n0 n0 n2 n2")
}

func TestARolesPreferredLeafOutweighsTheGangsSpines(t *testing.T) {
	w := newWorld(t).fleet(2, 3, 3)
	w.occupy(8, "n0", "n3", "n6", "n12", "n13", "n14", "n15", "n16", "n17")
	w.submit(prefillAndDecode(keys.RoleTopologyPreferred)...)
	w.expectOn("j", "n9 n10 n11 n1 n1 n2 n2")
}

func TestAGangEvictsForEachRoleWhereThatDoesLeastDamage(t *testing.T) {
	w := newWorld(t).fleet(1, 3, 3)
	for _, node := range []string{"n0", "n1", "n2", "n3", "n6", "n7"} {
		w.submit(job("on"+node, 1, 8).on(corev1.LabelHostname, node))
	}
	roles := prefillAndDecode(keys.RoleTopologyRequired)
	w.submit(roles[0].priority(1), roles[1].priority(1))
	w.run(time.Hour)
	if nodes := w.where("j"); len(w.evicted) != 2 || len(nodes) != 7 || w.spans(nodes[:3], leaf) != 1 || w.spans(nodes[3:], leaf) != 1 {
		t.Errorf("it evicted %v, and runs on %v", w.evicted, nodes)
	}
}

func TestSegmentsLieWithinSegments(t *testing.T) {
	nested := job("j", 12, 8).with(keys.SegmentSize, "3, 6").with(keys.SegmentTopology, leaf+","+spine)
	w := newWorld(t).fleet(3, 3, 3)
	// The spines keep 3+2+2, 3+3+0 and 3+3+3 nodes. The first has room for six pods, and not for two threes.
	w.occupy(8, "n3", "n6", "n15", "n16", "n17")
	w.submit(nested)
	w.expectOn("j", "n9 n10 n11 n12 n13 n14 n18 n19 n20 n21 n22 n23")

	w = newWorld(t).fleet(2, 3, 3)
	w.occupy(8, "n3", "n6")
	w.submit(nested)
	w.expectWhy("j", "Unschedulable: gang j needs 96 GPUs (12 × 8), each segment of 6 under one spine, each segment of 3 under one leaf; the nodes have room for 1 of the 2 segments")
}

func TestAMemberWithoutGPUsIsExemptUnlessItAsks(t *testing.T) {
	launcher := job("j", 1, 0).size(3).from(2).role("launcher", 1).on("pool", "cpu")
	for name, test := range map[string]struct {
		keys     map[keys.Key]string
		launcher jobSpec
		want     string
	}{
		"from the gang's level": {map[keys.Key]string{keys.TopologyRequired: leaf}, launcher, "n2 n3 cpu"},
		"from segments":         {map[keys.Key]string{keys.SegmentTopology: leaf, keys.SegmentSize: "2"}, launcher, "n2 n3 cpu"},
		"by its key":            {map[keys.Key]string{keys.TopologyRequired: leaf}, launcher.with(keys.TopologyExempt, "false"), ""},
		"by its role's level":   {map[keys.Key]string{keys.TopologyRequired: leaf}, launcher.with(keys.RoleTopologyRequired, leaf), ""},
		"by another level":      {map[keys.Key]string{keys.TopologyRequired: leaf}, launcher.with(keys.RoleTopologyRequired, "pool"), "n2 n3 cpu"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).fleet(1, 3, 2)
			w.node("cpu", 0, "pool", "cpu")
			w.occupy(8, "n0", "n4")
			workers, launcher := job("j", 2, 8).size(3).role("worker", 2), test.launcher
			for key, value := range test.keys {
				workers, launcher = workers.with(key, value), launcher.with(key, value)
			}
			w.submit(workers, launcher)
			w.expectOn("j", test.want)
		})
	}
}

func TestAGangWithoutAnyGPUKeepsItsLevel(t *testing.T) {
	w := newWorld(t).fleet(1, 2, 1)
	w.submit(job("j", 2, 0).cpus(40).with(keys.TopologyRequired, leaf))
	w.expectOn("j", "")
}

func TestAGangIsSplitEvenlyIfItAsks(t *testing.T) {
	for split, want := range map[string]string{"packed": "n0 n1 n2 n3 n4 n5", "even": "n0 n1 n2 n5 n6 n7"} {
		w := newWorld(t).fleet(1, 2, 5)
		w.submit(job("j", 6, 8).with(keys.TopologySplit, split))
		w.expectOn("j", want)
	}
}

func TestPodsThatArePinnedToManyNodesAreOneGang(t *testing.T) {
	const nodes = 4 * workload.MaxClasses
	w := newWorld(t).fleet(2, 16, nodes/32)
	w.submit(job("low", 1, 8).on(corev1.LabelHostname, "n7"))
	w.occupy(8, "n9")
	var pods []jobSpec
	for i := range nodes {
		pods = append(pods, job("j", 1, 8).size(nodes).from(i).on(corev1.LabelHostname, fmt.Sprint("n", i)).priority(1).with(keys.TopologyPreferred, leaf))
	}
	w.submit(pods...)
	w.run(time.Minute)
	w.expectEvicted("")
	w.remove("on-n9")
	w.run(time.Hour)
	w.expectEvicted("low-0")
	if got := len(w.where("j")); got != nodes {
		t.Errorf("%d pods are placed: %s", got, w.why["j"].Message)
	}
}

// inSubgroups has each pod's name, such as "j-0", give its subgroups as a group object would. A path reads "root:2/a:3", with minimums.
func (w *world) inSubgroups(paths ...string) {
	w.derive = func(pod *corev1.Pod) workload.Derivation {
		var index int
		if _, err := fmt.Sscanf(pod.Name, "j-%d", &index); err != nil {
			return workload.Derivation{}
		}
		d := workload.Derivation{Roster: &workload.Roster{Size: 1}}
		for step := range strings.SplitSeq(paths[index], "/") {
			name, minimum, _ := strings.Cut(step, ":")
			d.Subgroups = append(d.Subgroups, workload.Subgroup{Name: name, Minimum: int(minimum[0] - '0'), Indivisible: strings.HasSuffix(minimum, "!")})
			d.Keys = map[keys.Key]string{keys.GangSize: "", keys.Role: name}
		}
		return d
	}
}

func TestAMinimumOfSubgroupsTakesAnyThatFit(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 5)
	w.inSubgroups("top:2/a:2", "top:2/a:2", "top:2/b:2", "top:2/b:2", "top:2/c:2", "top:2/c:2", "top:2/c:2")
	w.submit(job("j", 2, 8).on("pool", "later"))
	w.expectWhy("j", "WaitingForMembers: gang j has pods of 1 of the 2 subgroups that top needs")
	w.submit(job("j", 5, 8).from(2))
	w.expectOn("j", "n0 n1 n2 n3 n4")

	// The third subgroup is surplus, and starts whole or not at all.
	w.node("x", 8, "pool", "later")
	w.run(time.Hour)
	w.expectOn("j", "n0 n1 n2 n3 n4")
	w.node("y", 8, "pool", "later")
	w.run(time.Minute)
	w.expectOn("j", "x y n0 n1 n2 n3 n4")

	// With any two of the three whole, the gang is not broken. What is left of the third goes.
	w.remove("j-2")
	w.crash()
	w.run(time.Hour)
	w.expectEvicted("j-3")
}

func TestASurplusSubgroupsOwnSurplusWaitsForItsMinimum(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 2)
	w.inSubgroups("top:1/a:1", "top:1/b:2", "top:1/b:2", "top:1/b:2")
	w.submit(job("j", 4, 8))
	w.expectOn("j", "n0")
	w.node("x", 8)
	w.run(time.Minute)
	if got := len(w.where("j")); got != 3 {
		t.Errorf("%d pods are placed, want 3", got)
	}
}

func TestASubgroupThatHasFinishedStillCounts(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 3)
	w.inSubgroups("top:2/a:1", "top:2/inner:2/b:1", "top:2/inner:2/c:1")
	w.submit(job("j", 3, 8))
	w.succeed("j-1")
	w.run(time.Hour)
	w.remove("j-1")
	w.run(time.Hour)
	w.crash()
	w.run(time.Hour)
	w.expectEvicted("")
}

func TestAnIndivisibleGangLosesNoSurplusByItself(t *testing.T) {
	for path, want := range map[string]string{"top:1/a:1": "j-1", "top:1!/a:1": "j-0 j-1", "top:1/a:1!": "j-0 j-1"} {
		w := newWorld(t).fleet(1, 1, 2)
		w.inSubgroups(path, path)
		w.submit(job("j", 2, 8))
		w.submit(job("urgent", 1, 8).priority(1))
		w.run(time.Hour)
		w.expectEvicted(want)
	}
}

func TestASubgroupWithNoMinimumDoesNotStartItsGang(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	w.inSubgroups("top:1/a:2", "top:1/a:2", "top:1/b:2", "top:1/b:2", "top:1/optional:0")
	w.submit(job("j", 5, 8))
	w.expectOn("j", "")
	w.node("x", 8)
	w.node("y", 8)
	w.run(time.Minute)
	if w.pods["j-4"].Spec.NodeName == "" || w.pods["j-0"].Spec.NodeName == "" || w.pods["j-1"].Spec.NodeName == "" {
		t.Errorf("it is on %s, and a subgroup and the optional pod should run", w.where("j"))
	}
}

// Stored marks may have Kueue's topology as keys of the whole gang, where a new pod has it as subgroups.
func TestAReplacementWithSubgroupsJoinsASegmentThatKeysMade(t *testing.T) {
	w := newWorld(t).fleet(1, 3, 2)
	w.derive = func(*corev1.Pod) workload.Derivation {
		return workload.Derivation{Keys: map[keys.Key]string{keys.TopologyRequired: spine, keys.SegmentSize: "2", keys.SegmentTopology: leaf}}
	}
	w.submit(job("j", 4, 8).ownedBy("job"))
	w.run(time.Second)
	w.expectOn("j", "n0 n1 n2 n3")
	w.derive = func(*corev1.Pod) workload.Derivation {
		return workload.Derivation{Subgroups: []workload.Subgroup{{Levels: workload.Levels{Required: spine}}, {Levels: workload.Levels{Required: leaf}, SegmentSize: 2}}}
	}
	w.crash()
	w.run(time.Second)
	w.remove("j-1")
	w.createPods(job("j", 1, 8).size(4).from(1).ownedBy("job"))
	w.run(time.Hour)
	w.expectOn("j", "n0 n1 n2 n3")
	w.expectEvicted("")
}

func TestSegmentsOfOneSizeMayHaveTwoLevels(t *testing.T) {
	w := newWorld(t).fleet(1, 2, 3)
	w.submit(job("j", 6, 8).with(keys.SegmentSize, "3,3").with(keys.SegmentTopology, spine+","+leaf))
	w.expectOn("j", "n0 n1 n2 n3 n4 n5")
}

func TestRefusalsNameTheLevelAtFault(t *testing.T) {
	w := newWorld(t).fleet(1, 2, 2)
	w.node("cpu", 0, corev1.LabelHostname, "cpu")
	launcher := job("j", 1, 0).size(3).from(2).on(corev1.LabelHostname, "cpu").with(keys.TopologyExempt, "false")
	w.submit(job("j", 2, 8).size(3).with(keys.TopologyRequired, leaf), launcher)
	w.submit(job("short", 2, 8).with(keys.RoleTopologyRequired, "leaf"))
	for gang, want := range map[string]string{
		"j":     "the selected node, cpu, lacks the label " + leaf + ", which pod j-2 is not exempt from",
		"short": `muster.dev/role-topology-required is "leaf", and no node has that label; write it in full, as ` + leaf,
	} {
		if got := w.why[gang].Message; !strings.Contains(got, want) {
			t.Errorf("%s says %q, want %q", gang, got, want)
		}
	}
}

func TestAnEvenSplitOverSpinesTakesNoMoreLeaves(t *testing.T) {
	w := newWorld(t).fleet(2, 2, 4)
	w.submit(job("j", 10, 8).with(keys.TopologySplit, "even").with(keys.TopologyPreferred, spine))
	w.expectOn("j", "n0 n1 n2 n3 n4 n5 n8 n9 n10 n11")
}
