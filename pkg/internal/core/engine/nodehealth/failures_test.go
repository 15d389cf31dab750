package nodehealth

import (
	"fmt"
	"testing"
	"time"
)

func TestWhenANodeIsClosedToAll(t *testing.T) {
	for name, c := range map[string]struct {
		cause      Cause
		namespaces int
		startsOne  bool
		want       bool
	}{
		"its own fault":                    {cause: RejectedByFault, namespaces: 1, want: true},
		"rejections in two namespaces":     {cause: Rejected, namespaces: 2, want: true},
		"one tenant's rejections":          {cause: Rejected, namespaces: 1},
		"pods that did not start":          {cause: NotStarted, namespaces: 3},
		"faults with a success in between": {cause: RejectedByFault, namespaces: 1, startsOne: true},
	} {
		f, now := NewFailures(), epoch
		for i := range closeAfter {
			now = now.Add(time.Minute)
			if c.startsOne && i == 1 {
				f.Started("n", now)
			}
			f.Add(now, now, "n", Workload{fmt.Sprint(i % c.namespaces), fmt.Sprint(i)}, c.cause)
		}
		if f.Closed(now, "n") != c.want {
			t.Errorf("%s: closed is %v", name, !c.want)
		}
		for !f.Next().IsZero() {
			f.Advance(f.Next())
		}
		if f.Any() {
			t.Errorf("%s: never forgotten", name)
		}
	}
}

func TestOneTenantsFailuresSteerOnlyThatTenant(t *testing.T) {
	f := NewFailures()
	for _, name := range []string{"a", "b"} {
		f.Add(epoch, epoch, "n", Workload{"team", name}, NotStarted)
	}
	if own, other := f.Avoided(Workload{"team", "c"}), f.Avoided(Workload{"other", "c"}); len(own) != 1 || len(other) != 0 {
		t.Errorf("the tenant avoids %v, and another %v", own, other)
	}
}

func TestPodsThatAreRejectedTogetherCountOnce(t *testing.T) {
	f, w := NewFailures(), Workload{"team", "train"}
	for range 8 {
		f.Add(epoch, epoch, "n", w, RejectedByFault)
	}
	if !f.ClosedTo(epoch.Add(firstBackOff-time.Second), "n", w) || f.ClosedTo(epoch.Add(firstBackOff), "n", w) || f.Closed(epoch, "n") {
		t.Errorf("the node's history is %+v", f.nodes["n"].workloads[w])
	}
}
