package engine

import (
	"testing"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

func TestFailedGPUStaysInQuarantineOnANodeWhoseClockIsBehind(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 1)
	beatLate := func() {
		w.now = w.now.Add(-time.Hour)
		w.beat()
		w.now = w.now.Add(time.Hour)
	}
	w.healths["n0"] = map[int]v1alpha1.GPU{0: {Health: v1alpha1.Health{State: v1alpha1.Failed, Reason: "Xid 79"}}}
	beatLate()
	w.run(beatEvery)
	beatLate()
	beatLate() // A watch that starts again repeats what it has sent.
	w.submit(job("next", 1, 4))
	w.run(staleAfter - time.Second)
	w.expectRunning("next=0")
	w.run(time.Second)
	w.expectRunning("next=1")
}
