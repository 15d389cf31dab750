package engine

import (
	"testing"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

func TestPlaceInLineOutlastsTheLeader(t *testing.T) {
	for name, evicted := range map[string]jobSpec{"gang": job("old", 1, 8).asJob(), "lone pod": job("old", 1, 8).asJob().without(keys.Gang)} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, 1)
			w.submit(evicted)
			w.submit(job("young", 1, 8), job("urgent", 1, 8).priority(9))
			w.expectEvicted("old-0")
			w.publishAndCrash()
			w.run(0)
			w.remove("urgent-0")
			w.run(0)
			w.expectRunning("old=1 young=0")
		})
	}
}

func TestStartBackOffOutlastsTheLeader(t *testing.T) {
	w := withQueues(t, 2)
	w.submit(patientFor("30m", job("stuck", 2, 8).priority(9)), job("honest", 2, 8))
	w.run(30 * time.Minute)
	w.publishAndCrash()
	w.run(0)
	w.expectSays("stuck", "BackingOff", "has failed to start 1 time(s)")
	w.run(30*time.Minute - publishedWithin - time.Second)
	w.expectRunning("stuck=0 honest=2")
	w.run(time.Second)
	w.expectRunning("stuck=2 honest=0")
}

func TestEvictionForIdlenessOutlastsTheLeader(t *testing.T) {
	for name, c := range map[string]struct {
		queue  string
		rivals []jobSpec
	}{
		"reclaimed": {"idleAfter: 5m", []jobSpec{job("train", 2, 8).in("other")}},
		"released":  {"idleAfter: 5m, releaseIdle: true", nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := lab(t, c.queue, notebook.ownedBy("set"))
			w.recreates = true
			w.watch(5)
			w.submit(c.rivals...)
			w.publishAndCrash()
			w.watch(4)
			w.expectRunning("nb=0")
			w.watch(2)
			w.expectRunning("nb=2")
		})
	}
}
