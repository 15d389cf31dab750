package ledger

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/times"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/status"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

// retentionNotes say where the scheduler may have deleted gangs that were in the period. The gangs are all that were listed, of any user and queue.
func retentionNotes(gangs []*v1alpha1.Gang, period times.Period, now time.Time) (notes []string) {
	stamp := func(t time.Time) string { return times.Stamp(t.In(now.Location())) }
	if kept := now.Truncate(time.Second).Add(-status.KeepFor); period.Since.Before(kept) {
		notes = append(notes, fmt.Sprintf("A gang is kept for %d days after its end, so those that ended before %s are missing.", status.KeepFor/(24*time.Hour), stamp(kept)))
	}
	var total int
	counts, oldest := map[string]int{}, map[string]time.Time{}
	for _, gang := range gangs {
		if namespace := gang.Namespace; gang.Status.Phase.Ended() {
			total++
			counts[namespace]++
			oldest[namespace] = moment.Earliest(oldest[namespace], gang.Status.PhaseSince.Time)
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(counts)) {
		if counts[namespace] >= status.MostEndedInNamespace && oldest[namespace].After(period.Since) {
			notes = append(notes, fmt.Sprintf("Namespace %s has the most ended gangs that are kept, %d, so those that ended before %s may be missing.",
				namespace, status.MostEndedInNamespace, stamp(oldest[namespace])))
		}
	}
	if total >= status.MostEnded {
		notes = append(notes, fmt.Sprintf("The cluster has the most ended gangs that are kept, %d, so the oldest of the busiest namespaces may be missing.", status.MostEnded))
	}
	return notes
}
