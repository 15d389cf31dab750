package inspect

import (
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

// evictionsTold is how many of a gang's evictions an answer lists, unless it is to give everything.
const evictionsTold = 3

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// tellHistory adds what the gang's object remembers. A notice that stands is the answer itself.
func (q *inquiry) tellHistory(a *answer, g *overview.Gang) {
	evictions := g.Evictions()
	a.Evictions, a.Attempts = append(a.Evictions, evictions...), append(a.Attempts, g.Status.Attempts...)
	var told int
	for _, e := range evictions {
		if !e.Deadline.IsZero() || told == evictionsTold && !q.everything {
			continue
		}
		text := fmt.Sprintf("%s ago, at %s", since(e.Time, q.Time), timestamp(e.Time))
		if len(e.Nodes) > 0 {
			text += ", from " + some(e.Nodes, 3)
		}
		text += fmt.Sprintf(": %s, as %s", explain.Count(e.Count, "pod"), e.Reason)
		if e.Message != "" && e.Message != a.Message {
			text += ": " + e.Message
		}
		a.tell("Evicted", "%s", text)
		told++
	}
	totals, last := g.Status.Totals, g.LastAttempt()
	if totals.Evictions > told {
		a.tell("Evictions", "%d in all; kubectl describe gang %s has the last %d", totals.Evictions, g.Object, len(g.Status.Evictions))
	}
	switch {
	case !last.End.IsZero():
		a.tell("Attempts", "%d; the last had %s for %s, until %s, and ended as %s",
			totals.Attempts, gpuCount(overview.FromFloat(last.GPUs)), since(last.Start.Time, last.End.Time), timestamp(last.End.Time), last.Ended)
	case totals.Attempts > 1:
		a.tell("Attempts", "%d, with this one", totals.Attempts)
	}
}

// tellEarlier points to the gangs that have had the name before. What happened to them is no part of this answer.
func (q *inquiry) tellEarlier(a *answer, earlier []*overview.Gang) {
	if len(earlier) == 0 {
		return
	}
	text := fmt.Sprintf("another gang of this name ended %s ago", since(earlier[0].Status.PhaseSince.Time, q.Time))
	if len(earlier) > 1 {
		text = fmt.Sprintf("%d other gangs of this name have ended, the last %s ago", len(earlier), since(earlier[0].Status.PhaseSince.Time, q.Time))
	}
	a.tell("Earlier", "%s; add -o wide to see why", text)
}
