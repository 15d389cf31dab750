package engine

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

func TestNeighbouringRanksSitTogether(t *testing.T) {
	w := newWorld(t).fleet(1, 3, 2)
	w.submit(job("j", 12, 4))
	w.expectOn("j", "n0 n0 n1 n1 n2 n2 n3 n3 n4 n4 n5 n5")
}

func TestLargestSpinesAreNotAlwaysBest(t *testing.T) {
	w := newWorld(t)
	for i, at := range []string{"a1", "a2", "a3", "a4", "b1", "b1", "b1", "c1", "c1", "c1"} {
		w.node(fmt.Sprint("n", i), 8, spine, at[:1], leaf, at[1:])
	}
	w.submit(job("j", 6, 8))
	w.expectOn("j", "n4 n5 n6 n7 n8 n9")
}

func TestPreferredLevelOutweighsWiderOnes(t *testing.T) {
	for want, j := range map[string]jobSpec{
		"n0 n1 n2 n3": job("j", 4, 8),
		"n0 n1 n4 n5": job("j", 4, 8).with(keys.TopologyPreferred, leaf),
	} {
		w := newWorld(t)
		for i, at := range []string{"a1", "a1", "a2", "a3", "b1", "b1"} {
			w.node(fmt.Sprint("n", i), 8, spine, at[:1], leaf, at[1:])
		}
		w.submit(j)
		w.expectOn("j", want)
	}
}

func TestSmallJobsKeepOutOfWholeDomains(t *testing.T) {
	w := newWorld(t).fleet(1, 2, 2)
	w.occupy(4, "n2", "n3")
	w.submit(job("pair", 2, 3), job("one", 1, 1), job("cpu", 1, 0).cpus(1))
	w.expectOn("pair", "n2 n3")
	w.expectOn("one", "n2")
	w.expectOn("cpu", "n2")
}

func TestPodFillsTheTightestNodeOfAnyUsedLeaf(t *testing.T) {
	w := newWorld(t).fleet(1, 2, 2)
	w.occupy(8, "n0")
	w.occupy(7, "n3")
	w.submit(job("j", 1, 1))
	w.expectOn("j", "n3")
}

func TestNVLinkDomains(t *testing.T) {
	t.Run("within a leaf", func(t *testing.T) {
		w := newWorld(t)
		for i, name := range []string{"a", "b", "a", "b", "b"} {
			w.node(fmt.Sprint("n", i), 4, leaf, "l", clique, name)
		}
		w.submit(job("j", 3, 4))
		w.expectOn("j", "n1 n3 n4")
	})
	t.Run("across leaves", func(t *testing.T) {
		w := newWorld(t)
		for i, at := range []string{"a1", "b2", "b2", "b3", "b3"} {
			w.node(fmt.Sprint("n", i), 4, clique, at[:1], leaf, at[1:])
		}
		w.submit(job("j", 4, 4).with(keys.TopologyRequired, clique))
		w.expectOn("j", "n1 n2 n3 n4")
	})
}

func TestAnyLabelCanBeRequired(t *testing.T) {
	w := newWorld(t)
	for i, at := range []string{"x1", "y1", "y2", " 2", " 2"} {
		w.node(fmt.Sprint("n", i), 8, leaf, at[1:], "example.com/power", map[byte]string{'x': "x", 'y': "y"}[at[0]])
	}
	w.submit(job("j", 2, 8).with(keys.TopologyRequired, "example.com/power"), job("host", 2, 4).with(keys.TopologyRequired, corev1.LabelHostname))
	w.expectOn("j", "n1 n2")
	w.expectOn("host", "n0 n0")
}

func TestUnlabelledNodesDoNotPassForOneLeaf(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 4)
	w.node("a", 8)
	w.node("b", 8)
	w.submit(job("j", 2, 8))
	w.expectOn("j", "n0 n1")
}

func TestMixedGangTakesALeafThatHoldsAllOfIt(t *testing.T) {
	w := newWorld(t).fleet(1, 2, 3)
	w.occupy(8, "n0")
	w.submit(job("j", 2, 8).size(4), job("j", 2, 4).from(2).size(4))
	w.expectOn("j", "n3 n4 n5 n5")
}

func TestMixedSegmentsStayWhole(t *testing.T) {
	w := newWorld(t).fleet(1, 3, 2)
	w.occupy(8, "n0")
	shapes := []int{8, 4, 8, 4}
	for i, gpus := range shapes {
		w.createPods(job("j", 1, gpus).from(i).size(len(shapes)).segments(2))
	}
	w.run(0)
	w.expectOn("j", "n2 n3 n4 n5")
}

func TestScoresAgainstCloseness(t *testing.T) {
	for closeness, want := range map[int64]string{100: "n3 n7 n0", 10_000: "n0 n1 n2"} {
		w := newWorld(t).fleet(1, 2, 4)
		w.rules.liked["n3"], w.rules.liked["n7"], w.rules.closeness = 2000, 2000, closeness
		w.submit(job("j", 3, 8))
		w.expectOn("j", want)
	}
}

func TestSpread(t *testing.T) {
	t.Run("replicas take the emptiest domain, widest first", func(t *testing.T) {
		w := newWorld(t).fleet(2, 2, 2)
		for i := range 8 {
			w.submit(job("web", 1, 1).from(i).without(keys.Gang).spread())
		}
		w.expectOn("web", "n0 n4 n2 n6 n1 n5 n3 n7")
	})
	t.Run("so do the members of a gang", func(t *testing.T) {
		w := newWorld(t).fleet(2, 2, 2)
		w.submit(job("web", 4, 1).spread())
		w.expectOn("web", "n0 n4 n2 n6")
	})
	for name, replicas := range map[string]jobSpec{"alone": job("web", 4, 1).size(1).without(keys.Gang), "as a gang": job("web", 4, 1)} {
		t.Run("so do those that evict for their room, "+name, func(t *testing.T) {
			w := newWorld(t).fleet(1, 4, 1)
			w.submit(job("train", 32, 1).size(1).without(keys.Gang))
			w.submit(replicas.spread().priority(9))
			w.run(time.Minute)
			if got := slices.Sorted(slices.Values(w.where("web"))); fmt.Sprint(got) != "[n0 n1 n2 n3]" || len(w.evicted) != 4 {
				t.Errorf("web is on %v, after evicting %v", got, w.evicted)
			}
		})
	}
	t.Run("a replica with a topology key stays in one piece", func(t *testing.T) {
		w := newWorld(t).fleet(2, 2, 2)
		w.submit(job("a", 2, 2).spread().with(keys.TopologyRequired, leaf), job("b", 2, 2).spread().with(keys.TopologyRequired, leaf))
		w.expectOn("a", "n0 n0")
		w.expectOn("b", "n4 n4")
	})
}

func TestRequiredKeyMayCutAcrossSegmentDomains(t *testing.T) {
	w := newWorld(t)
	for i := range 4 {
		w.node(fmt.Sprint("n", i), 8, clique, "a", leaf, fmt.Sprint(i/2))
	}
	w.node("cpu", 0, leaf, "0")
	w.submit(job("j", 4, 8).with(keys.TopologyRequired, clique).segments(2))
	w.expectOn("j", "n0 n1 n2 n3")
}
