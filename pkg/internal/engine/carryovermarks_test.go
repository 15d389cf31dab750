package engine

import (
	"testing"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// markCarryOver does as the writer does with a refusal.
func (w *world) markCarryOver(refusal Refuse) {
	for _, p := range refusal.Pods {
		if pod := w.pods[p.Name]; pod != nil && pod.UID == p.UID && refusal.CarryOver != nil {
			pod.Annotations[workload.CarryOverMark] = refusal.CarryOver.On(pod.UID)
		}
	}
}

func TestPlaceInLineOutlastsTheLeader(t *testing.T) {
	for name, evicted := range map[string]jobSpec{"gang": job("old", 1, 8).asJob(), "lone pod": job("old", 1, 8).asJob().without(keys.Gang)} {
		t.Run(name, func(t *testing.T) {
			w := teams(t, 1)
			w.submit(evicted)
			w.submit(job("young", 1, 8), job("urgent", 1, 8).priority(9))
			w.expectEvicted("old-0")
			w.crash()
			w.run(0)
			w.remove("urgent-0")
			w.run(0)
			w.expectRunning("old=1 young=0")
		})
	}
}

func TestCopiedCarryOverGivesNoPlaceInLine(t *testing.T) {
	w := teams(t, 1)
	w.submit(job("first", 1, 8), job("second", 1, 8))
	w.submit(job("copy", 1, 8).with(workload.CarryOverMark, workload.CarryOver{Since: w.now.Add(-time.Hour)}.On("another pod")))
	w.remove("first-0")
	w.run(0)
	w.expectRunning("second=1 copy=0")
}

func TestStartBackOffOutlastsTheLeader(t *testing.T) {
	w := teams(t, 2)
	w.submit(patientFor("30m", job("stuck", 2, 8).priority(9)), job("honest", 2, 8))
	w.run(30 * time.Minute)
	w.crash()
	w.run(0)
	w.expectSays("stuck", "BackingOff", "has failed to start 1 time(s)")
	w.run(30*time.Minute - time.Second)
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
			w.crash()
			w.watch(4)
			w.expectRunning("nb=0")
			w.watch(2)
			w.expectRunning("nb=2")
		})
	}
}
