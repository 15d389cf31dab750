package engine

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
)

// followAsStandby offers the events so far to the engine. left has the last word of each node and pod that it has not taken.
func (w *world) followAsStandby(left map[string]event.Event) {
	for _, ev := range w.events {
		var subject string
		switch ev := ev.(type) {
		case event.NodeSet:
			subject = "node " + string(ev.Name)
		case event.NodeGone:
			subject = "node " + string(ev.Name)
		case event.PodSet:
			subject = "pod " + string(ev.Pod.UID)
		case event.PodGone:
			subject = "pod " + string(ev.UID)
		default:
			continue
		}
		left[subject] = ev
		if taken := w.engine.Preload(w.now, ev); taken {
			delete(left, subject)
		}
	}
	w.events = nil
}

// changeCluster adds, changes or removes one of a few nodes, or another scheduler's pod on it.
func (w *world) changeCluster(choice, index int) {
	name := types.NodeName(fmt.Sprint("n", index))
	other, node := w.pods["on-"+string(name)], w.nodes[name]
	switch {
	case choice <= 1:
		w.node(string(name), 8)
	case choice == 2 && node.Name != "":
		node.Readiness = event.Readiness{State: event.Unreachable, Since: w.now}
		w.nodes[name], w.events = node, append(w.events, node)
	case choice == 3:
		delete(w.nodes, name)
		w.events = append(w.events, event.NodeGone{Name: name})
	case other == nil:
		pod := job("other", 1, choice/7).cpus(10 * choice % 64).pod(0)
		pod.Name, pod.Spec.NodeName, pod.Spec.SchedulerName = "on-"+string(name), string(name), corev1.DefaultSchedulerName
		w.create(pod)
	case choice == 4:
		w.terminate(other.Name)
	default:
		w.remove(other.Name)
	}
}

func TestAnEngineThatWasPreloadedDecidesAsANewOneDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const nodes, choices = 5, 8
		history := rapid.SliceOfN(rapid.IntRange(0, nodes*choices-1), 10, 60).Draw(t, "history")
		cpus := rapid.IntRange(1, 30).Draw(t, "cpus")
		outcome := func(preloaded bool) (decided []string) {
			w, left := newWorld(t), map[string]event.Event{}
			w.setQueue("default", "limit: {cpu: 250}")
			for _, change := range history {
				w.changeCluster(change%choices, change/choices)
				w.followAsStandby(left)
				w.now = w.now.Add(20 * time.Second)
			}
			w.events = w.storedSettings()
			for _, subject := range slices.Sorted(maps.Keys(left)) {
				w.events = append(w.events, left[subject])
			}
			if !preloaded {
				w.crash()
			}
			w.submit(job("gang", 2, 8).cpus(cpus), singles("single", 8, 2).cpus(cpus))
			w.run(time.Minute)
			for _, name := range slices.Sorted(maps.Keys(w.pods)) {
				decided = append(decided, name+" "+w.pods[name].Spec.NodeName+" "+w.why[name].Message)
			}
			statuses, err := json.Marshal(w.statuses)
			if err != nil {
				t.Fatal(err)
			}
			return append(decided, string(statuses))
		}
		if diff := cmp.Diff(outcome(false), outcome(true)); diff != "" {
			t.Fatalf("(-new +preloaded):\n%s", diff)
		}
	})
}

func TestOnlyWhatCallsForNoDecisionIsPreloaded(t *testing.T) {
	w, left := newWorld(t).fleet(1, 1, 3), map[string]event.Event{}
	w.occupy(0, "n0")
	w.occupy(1, "n1")
	w.changeCluster(2, 2)
	w.createPods(job("ours", 1, 0))
	w.followAsStandby(left)
	want := []string{"node n2", "pod " + string(w.pods["on-n1"].UID), "pod " + string(w.pods["ours-0"].UID)}
	if got := slices.Sorted(maps.Keys(left)); !slices.Equal(got, want) {
		t.Errorf("%v are left for the first step, want %v", got, want)
	}
}
