package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
)

// Each member is tied to one node, by a volume or a selector. The gang must start, and evict only what those nodes lack.
func TestMembersClearTheNodesThatTheyAreTiedTo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const nodes = 6
		w := newWorld(t).fleet(1, 2, nodes/2)
		victimGPUs, gpus := rapid.SampledFrom([]int{1, 4, 8}).Draw(t, "victimGPUs"), rapid.SampledFrom([]int{1, 2, 4}).Draw(t, "gpus")
		w.submit(job("low", nodes*8/victimGPUs, victimGPUs).without(keys.Gang).without(keys.GangSize))
		size, wanted, homes := rapid.IntRange(2, 5).Draw(t, "size"), map[string]int{}, []string{}
		for i := range size {
			home := rapid.Custom(func(t *rapid.T) string { return fmt.Sprint("n", rapid.IntRange(0, nodes-1).Draw(t, "node")) }).
				Filter(func(node string) bool { return wanted[node]+gpus <= 8 }).Draw(t, "home")
			member := job("db", 1, gpus).from(i).size(size).priority(9)
			w.createPods(rapid.SampledFrom([]jobSpec{member.mounting(home), member.on(corev1.LabelHostname, home)}).Draw(t, "tie"))
			wanted[home], homes = wanted[home]+gpus, append(homes, home)
		}
		w.run(time.Minute)
		w.expectOn("db", strings.Join(homes, " "))
		var least int
		for _, needed := range wanted {
			least += (needed + victimGPUs - 1) / victimGPUs
		}
		if len(w.evicted) != least {
			t.Fatalf("it evicted %v, where %d would do", w.evicted, least)
		}
	})
}

func TestPodsThatExcludeEachOtherClearOneSlotOnEachNode(t *testing.T) {
	w := newWorld(t).fleet(1, 4, 8)
	w.rules.exclusions = []planner.Exclusion{{Label: corev1.LabelHostname}}
	w.submit(job("low", 32*8, 1).without(keys.Gang).without(keys.GangSize))
	w.submit(job("apart", 30, 1).apart(corev1.LabelHostname).priority(9))
	w.run(time.Minute)
	if nodes := sets.New(w.where("apart")...); len(nodes) != 30 || len(w.evicted) != 30 {
		t.Errorf("it is on %d nodes, after %d evictions: %s", len(nodes), len(w.evicted), w.why["apart"].Message)
	}
}

func TestMorePodsThanPlacesAreRefusedWithoutASearch(t *testing.T) {
	w := newWorld(t).fleet(1, 10, 20)
	w.rules.exclusions = []planner.Exclusion{{Label: corev1.LabelHostname}}
	cost := w.effortOf(func() { w.submit(job("apart", 201, 1).apart(corev1.LabelHostname)) })
	w.expectWhy("apart", "Unschedulable: gang apart needs 201 GPUs (201 × 1); no way was found to fit more than 200 of these 201 pods together: "+
		"each needs a node of its own, by their anti-affinity; it would not fit even if all of Muster's other work ended")
	if cost > policy.DefaultSearchBudget {
		t.Errorf("that took %s", cost)
	}
}
