package engine

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/placement"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

// drawContendedCluster draws a small cluster on which there is every ground for an eviction, and returns how to build it.
func drawContendedCluster(t *rapid.T) (build func() *world) {
	nodes, quota := rapid.IntRange(1, 2).Draw(t, "nodes"), rapid.SampledFrom([]int{0, 4, 8, 12}).Draw(t, "quota")
	terms := fmt.Sprintf("reclaimWithin: 2m, minRuntime: %s, reserveAfter: %s",
		rapid.SampledFrom([]string{"0s", "0s", "5m"}).Draw(t, "minRuntime"), rapid.SampledFrom([]string{"0s", "1m", "1h"}).Draw(t, "reserveAfter"))
	return func() *world {
		w := newWorld(t).fleet(1, 2, nodes)
		w.recreates = true
		w.setQueue("a", fmt.Sprintf("quota: {gpu: %d}, %s", quota, terms))
		w.setQueue("b", "quota: {gpu: 4}, limit: {gpu: 24}, "+terms)
		w.setQueue("c", terms)
		return w
	}
}

func drawContender(t *rapid.T, name string) jobSpec {
	j := job(name, rapid.IntRange(1, 3).Draw(t, "pods"), rapid.SampledFrom([]int{8, 8, 4, 1}).Draw(t, "gpus")).in(rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "queue"))
	kinds := []jobSpec{
		j, j, j.priority(1), j.size(1), j.cpus(40), j.with(keys.TopologyRequired, leaf), j.with(keys.CheckpointTimeout, "1m"),
		j.with(keys.Runtime, "2m"), j.with(keys.Runtime, "1h"), j.with(keys.Preemptible, "true"), j.with(keys.Preemptible, "false"),
	}
	return kinds[rapid.IntRange(0, len(kinds)-1).Draw(t, "kind")]
}

// drawChange is the end of a gang that runs in the world, or the arrival of one with that name.
func drawChange(t *rapid.T, w *world, name string) func(*world) {
	if running := placedPods(w); len(running) > 0 && rapid.IntRange(0, 2).Draw(t, "end") == 0 {
		gang := w.pods[rapid.SampledFrom(running).Draw(t, "pod")].Annotations[string(keys.Gang)]
		return func(w *world) {
			for _, pod := range w.members(gang) {
				w.remove(pod.Name)
			}
		}
	}
	j := drawContender(t, name)
	return func(w *world) { w.createPods(j) }
}

// lagLong does as the simulator does. Bringing the messages up to date gives every gang a full turn, which would hide a lost one.
func (w *world) lagLong() { w.engine.store.Options.Lag = 6 * time.Hour }

func TestSkippingTurnsChangesNoDecision(t *testing.T) {
	var skippable int
	rapid.Check(t, func(t *rapid.T) {
		build := drawContendedCluster(t)
		skipping, thorough := build(), build()
		thorough.onStep = func() { thorough.engine.line.RetryAllInFull() }
		skipping.lagLong()
		for i := range 12 {
			change, pause := drawChange(t, skipping, fmt.Sprint("g", i)), rapid.SampledFrom([]time.Duration{2 * time.Second, 45 * time.Second, 4 * time.Minute}).Draw(t, "pause")
			var outcomes []string
			for _, w := range []*world{skipping, thorough} {
				change(w)
				w.run(pause)
				outcome := fmt.Sprint("evicted ", w.evicted)
				for _, pod := range placedPods(w) {
					outcome += fmt.Sprint(", ", pod, " on ", w.pods[pod].Spec.NodeName)
				}
				outcomes = append(outcomes, outcome)
			}
			if outcomes[0] != outcomes[1] {
				t.Fatalf("with turns skipped: %s\nwith every turn:   %s", outcomes[0], outcomes[1])
			}
			for g := range skipping.engine.store.Gangs() {
				if skipping.engine.line.LacksOnlyRoom(g) && skipping.engine.placer.Demand(g).Bulk.Pods > 0 {
					skippable++
				}
			}
		}
	})
	if skippable == 0 {
		t.Error("no gang could have had a turn skipped")
	}
}

func TestNoSearchForVictimsIsSkippedThatWouldFindSome(t *testing.T) {
	outcomes := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		w := drawContendedCluster(t)()
		e := w.engine
		// Those that could evict then go on waiting, beside those that could not.
		e.store.Options.DryRun = true
		for i := range 10 {
			drawChange(t, w, fmt.Sprint("g", i))(w)
			w.run(45 * time.Second)
			for _, g := range slices.SortedFunc(e.store.Gangs(), state.CompareIDs) {
				if !e.line.Contains(g) || e.placer.Demand(g) == nil {
					continue
				}
				found := findsVictims(e, g, false)
				outcomes[found]++
				if found && !findsVictims(e, g, true) {
					t.Fatalf("%s has victims, and the search for them is skipped", g.ID)
				}
			}
		}
	})
	if len(outcomes) < 2 {
		t.Errorf("the searches all ended alike: %v", outcomes)
	}
}

// findsVictims is for a dry run, in which a search that succeeds says so and evicts nobody. A demand with no bulk has no bound.
func findsVictims(e *Engine, g *state.Gang, bounded bool) bool {
	defer e.ledger.Suspend(e.ledger.Of(g)...)()
	d := e.placer.Demand(g)
	if bulk := d.Bulk; !bounded {
		d.Bulk = placement.Bulk{}
		defer func() { d.Bulk = bulk }()
	}
	refusal := &state.Refusal{Reason: reasons.Unschedulable, WithinQuota: !g.Wait.WithinQuotaSince.IsZero()}
	e.preemption.Nominate(g, refusal)
	return slices.ContainsFunc(refusal.Notes, func(note explain.Fact) bool { return note.Code() == explain.EvictionsBlocked{}.Code() })
}

func TestASkippedTurnKeepsTheTimeAtWhichBackfillEnds(t *testing.T) {
	w := withQueues(t, 2, "default: reserveAfter: 1m")
	w.lagLong()
	w.submit(job("long", 1, 8).with(keys.Runtime, "1h"), job("big", 2, 8))
	w.run(time.Minute)
	w.submit(job("liar", 1, 1).with(keys.Runtime, "10m"))
	w.succeed("long-0")
	w.run(time.Minute)
	w.submit(job("newcomer", 1, 8))
	w.run(10 * time.Minute)
	w.expectRunning("big=2 liar=0")
}

func TestAGangWhoseTurnIsSkippedGetsWhatANominationLeavesOver(t *testing.T) {
	w := withQueues(t, 2, "a: reserveAfter: 0s", "b: quota: {gpu: 4}, reserveAfter: 0s", "c: reserveAfter: 0s")
	w.lagLong()
	for _, j := range []jobSpec{job("old", 1, 8).in("a"), job("victim", 1, 8).in("a"), job("skipped", 1, 4).in("a"), job("preemptor", 1, 4).in("c"), job("wide", 2, 8).in("b")} {
		w.createPods(j)
		w.run(2 * time.Second)
	}
	w.expectRunning("victim=0 preemptor=1 skipped=1")
}
