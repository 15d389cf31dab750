package engine

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

func singles(name string, pods, gpus int) jobSpec {
	return job(name, pods, gpus).without(keys.Gang).without(keys.GangSize)
}

// turnOver has a pod that has run for long end now. Another of its queue must be waiting to take its place.
func (w *world) turnOver(pod string) {
	w.run(lasting)
	w.remove(pod)
	w.run(time.Second)
}

func TestASinglePodWaitsForWorkToEndBeforeItEvicts(t *testing.T) {
	replica := func(p *corev1.Pod) { p.OwnerReferences[0].Kind = "ReplicaSet" }
	for name, test := range map[string]struct {
		spec      string
		preemptor jobSpec
		quiet     bool
		waits     time.Duration
	}{
		"within its quota":      {spec: "quota: {gpu: 8}", preemptor: singles("c", 1, 4).in("mine"), waits: 5 * time.Minute},
		"a short reclaimWithin": {spec: "quota: {gpu: 8}, reclaimWithin: 1m", preemptor: singles("c", 1, 4).in("mine"), waits: 30 * time.Second},
		"a borrower":            {preemptor: singles("c", 1, 4).in("mine"), waits: lull},
		"when nothing ends":     {preemptor: singles("c", 1, 4).in("mine"), quiet: true},
		"a gang":                {preemptor: job("c", 2, 2).in("mine")},
		"a replica":             {preemptor: singles("c", 1, 4).in("mine").ownedBy("set").edit(replica)},
		"a higher priority":     {preemptor: singles("c", 1, 4).in("other").priority(1)},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).fleet(1, 1, 2)
			w.setQueue("mine", test.spec)
			w.setQueue("other", "")
			w.submit(singles("o", 5, 4).in("other"))
			if !test.quiet {
				w.turnOver("o-0")
			}
			w.submit(test.preemptor)
			if test.waits > 0 {
				w.run(test.waits - 2*time.Second)
				if len(w.evicted) > 0 || !strings.Contains(w.why["c-0"].Message, "work keeps ending, so it waits up to") {
					t.Fatalf("%v are evicted, and it says: %s", w.evicted, w.why["c-0"].Message)
				}
			}
			w.run(2 * time.Second)
			if len(w.evicted) != 1 {
				t.Fatalf("%v are evicted, and it says: %s", w.evicted, w.why["c-0"].Message)
			}
		})
	}
}

func TestAGangHoldsOutForOneLeafWhileWorkKeepsEnding(t *testing.T) {
	// One node is free in each of two leaves of two.
	scattered := func(t *testing.T, holdOut time.Duration, ends bool) *world {
		w := newWorld(t).fleet(1, 2, 2)
		w.engine = New(map[workload.Profile]policy.Profile{keys.SchedulerName: {RepairTimeout: repairTimeout, HoldOut: holdOut}}, w.options, w.rules)
		w.submit(singles("x", 1, 8).on(corev1.LabelHostname, "n0"), singles("y", 1, 8).on(corev1.LabelHostname, "n2"))
		w.submit(singles("short", 1, 8))
		if ends {
			w.run(lasting)
		}
		w.remove("short-0")
		return w
	}
	t.Run("until one has room", func(t *testing.T) {
		w := scattered(t, 10*time.Minute, true)
		w.submit(job("j", 2, 8))
		w.expectWhy("j", "Unschedulable: gang j needs 16 GPUs (2 × 8) under one leaf; the best leaf has room for 1 such pod; it holds out for that until 2030-01-01T00:20:01Z, rather than start scattered, and muster.dev/topology-preferred: "+leaf+" ends the wait")
		w.remove("y-0")
		w.run(0)
		w.expectOn("j", "n2 n3")
	})
	for name, test := range map[string]struct {
		holdOut, waits time.Duration
		ends           bool
		job            jobSpec
	}{
		"until its time is up":         {10 * time.Minute, 10 * time.Minute, true, job("j", 2, 8)},
		"however small it is":          {10 * time.Minute, 10 * time.Minute, true, job("j", 2, 5)},
		"for half its runtime at most": {10 * time.Minute, time.Minute, true, job("j", 2, 8).with(keys.Runtime, "2m")},
		"until work stops ending":      {5 * time.Hour, lull, true, job("j", 2, 8)},
		"not if that is turned off":    {0, 0, true, job("j", 2, 8)},
		"not if nothing ends":          {10 * time.Minute, 0, false, job("j", 2, 8)},
	} {
		t.Run(name, func(t *testing.T) {
			w := scattered(t, test.holdOut, test.ends)
			w.submit(test.job)
			if test.waits > 0 {
				w.run(test.waits - time.Second)
				w.expectOn("j", "")
				w.run(time.Second)
			}
			w.expectOn("j", "n1 n3")
		})
	}
	t.Run("not if no leaf could hold it", func(t *testing.T) {
		w := scattered(t, 10*time.Minute, true)
		w.remove("x-0", "y-0")
		w.occupy(8, "n0", "n2")
		w.submit(job("j", 2, 8))
		w.expectOn("j", "n1 n3")
	})
}
