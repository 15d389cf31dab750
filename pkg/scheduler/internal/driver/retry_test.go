package driver

import (
	"testing"
	"time"
)

func TestPluginRetry(t *testing.T) {
	start := time.Unix(1000, 0)
	var r pluginRetry
	for i, step := range []struct {
		at, wake             time.Duration
		hinted, refused      bool
		wantRules, wantGangs bool
	}{
		{hinted: true}, // No plugin has objected, so an event costs nothing.
		{refused: true, wake: retryAfter},
		{at: time.Second, hinted: true, refused: true, wantGangs: true, wake: retryAfter},
		{at: time.Second + time.Millisecond, hinted: true, wake: time.Second + hintInterval},
		{at: time.Second + hintInterval, wantGangs: true, wake: retryAfter},
		{at: retryAfter, wantRules: true},
	} {
		n := &news{hinted: step.hinted}
		r.addDue(start.Add(step.at), n)
		if step.refused {
			r.arm(start.Add(step.at))
		}
		var wake time.Duration
		if at := r.wake(time.Time{}); !at.IsZero() {
			wake = at.Sub(start)
		}
		if n.rulesChanged != step.wantRules || n.neighboursChanged != step.wantGangs || wake != step.wake {
			t.Errorf("step %d: rules %t, gangs %t, wake %s; want %+v", i, n.rulesChanged, n.neighboursChanged, wake, step)
		}
	}
}
