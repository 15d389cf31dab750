package nodehealth

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func nameOf(i int) types.NodeName { return types.NodeName(fmt.Sprint("n", i)) }

func all(types.NodeName) bool { return true }

func TestHowManySilentNodesAreTooMany(t *testing.T) {
	for _, c := range []struct {
		nodes, longGone, silent int
		want                    State
	}{
		{1, 0, 1, Lost}, {2, 0, 1, Lost}, {4, 0, 2, Lost}, {9, 0, 3, Lost}, {512, 0, 32, Lost},
		{2, 0, 2, UnreachableWithMany}, {3, 0, 2, UnreachableWithMany}, {8, 0, 3, UnreachableWithMany}, {512, 0, 200, UnreachableWithMany},
		// Nodes that died long ago neither make a crowd nor hide one.
		{10, 5, 1, Lost}, {20, 14, 3, UnreachableWithMany},
	} {
		o := NewOutages(time.Minute)
		for i := range c.nodes {
			switch {
			case i < c.silent:
				o.Set(epoch, nameOf(i), event.Readiness{State: event.Unreachable, Since: epoch})
			case i < c.silent+c.longGone:
				o.Set(epoch, nameOf(i), event.Readiness{State: event.Unreachable, Since: epoch.Add(-time.Duration(i) * time.Hour)})
			default:
				o.Set(epoch, nameOf(i), event.Readiness{})
			}
		}
		o.Advance(epoch.Add(time.Minute), all)
		if got := o.State(nameOf(0)); got != c.want {
			t.Errorf("%+v: the state is %d", c, got)
		}
	}
}

func TestNoNodeIsLostWithoutATimeout(t *testing.T) {
	o := NewOutages(0)
	o.Set(epoch, "n", event.Readiness{State: event.Unreachable, Since: epoch})
	o.Advance(epoch.Add(time.Hour), all)
	if o.State("n") != Unreachable || !o.Next().IsZero() {
		t.Errorf("the state is %d, and changes at %s", o.State("n"), o.Next())
	}
}
