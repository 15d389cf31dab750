package replay

import (
	"testing"
	"time"

	"github.com/muster-scheduler/muster/pkg/sandbox/internal/kubelet"
)

func TestPatience(t *testing.T) {
	for _, tc := range []struct {
		bound int
		still time.Duration
		over  bool
	}{
		{0, 10 * time.Second, false},
		{0, 16 * time.Second, true},
		{1, 140 * time.Second, false},
		{1, 151 * time.Second, true},
		{2, 16 * time.Second, true},
	} {
		h := newHistory(t, "a,0,5,1,2\n")
		for rank := range tc.bound {
			h.bind("a", rank, "n1")
		}
		h.busyUntil = kubelet.Now().Add(-tc.still)
		if _, over := (&player{plan: h.plan, record: h.record, submitted: 1}).tally(); over != tc.over {
			t.Errorf("with %d of 2 pods bound and %s of stillness, over is %t", tc.bound, tc.still, over)
		}
	}
}
