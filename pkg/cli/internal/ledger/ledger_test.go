package ledger

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/queuetree"
	"github.com/muster-scheduler/muster/pkg/cli/internal/times"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/status"
	fake "github.com/muster-scheduler/muster/pkg/internal/view/overview/overviewtest"
)

func ago(hours int) time.Time { return fake.Now.Add(-time.Duration(hours) * time.Hour) }

func between(since, until int) times.Period {
	return times.Period{Since: ago(since), Until: ago(until)}
}

// gangOf has attempts with that many GPUs, whose starts and ends are so many hours ago. With an odd number of those it still runs.
func gangOf(user, queue string, gpus float64, edges ...int) *v1alpha1.Gang {
	s := v1alpha1.GangStatus{User: user, Queue: queue, Phase: v1alpha1.GangSucceeded, Created: metav1.NewTime(ago(edges[0])), PhaseSince: metav1.NewTime(ago(edges[len(edges)-1]))}
	for i := 0; i < len(edges); i += 2 {
		a := v1alpha1.Attempt{Start: metav1.NewTime(ago(edges[i])), GPUs: gpus}
		if i+1 < len(edges) {
			a.End, a.GPUHours = metav1.NewTime(ago(edges[i+1])), gpus*float64(edges[i]-edges[i+1])
		} else {
			a.CountedAt, s.Phase, s.GPUs.Allocated = a.Start, v1alpha1.GangRunning, gpus
		}
		s.Attempts, s.Totals.Attempts, s.Totals.GPUHours = append(s.Attempts, a), s.Totals.Attempts+1, s.Totals.GPUHours+a.GPUHours
	}
	s.Attempts = s.Attempts[max(0, len(s.Attempts)-v1alpha1.MostHistory):]
	return &v1alpha1.Gang{ObjectMeta: metav1.ObjectMeta{Namespace: "team"}, Status: s}
}

func hoursIn(period times.Period, gangs ...*v1alpha1.Gang) float64 {
	return sum(Key{}, Entries(gangs, period, fake.Now), nil).GPUHours
}

func TestOnlyTheHoursWithinThePeriodCount(t *testing.T) {
	twice := gangOf("alice", "vision", 8, 10, 6, 3)
	grown := gangOf("alice", "vision", 8, 10)
	grown.Status.Attempts[0].GPUHours, grown.Status.Attempts[0].CountedAt = 16, metav1.NewTime(ago(2))
	for name, test := range map[string]struct{ got, want float64 }{
		"all of it":                {hoursIn(between(24, 0), twice), 56},
		"a part of each attempt":   {hoursIn(between(7, 2), twice), 16},
		"while it was evicted":     {hoursIn(between(5, 4), twice), 0},
		"before it was submitted":  {hoursIn(between(24, 10), twice), 0},
		"before and after it grew": {hoursIn(between(3, 1), grown), 2 + 8},
		"by a clock that is ahead": {hoursIn(between(1, 0), gangOf("alice", "vision", 8, -1, -2)), 8},
	} {
		if test.got != test.want {
			t.Errorf("%s: got %g GPU-hours, want %g", name, test.got, test.want)
		}
	}
}

// Bills for adjoining periods must add up to the gang's total, also once its first attempts are no longer listed.
func TestPeriodsAddUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		edges := []int{150}
		for _, gap := range rapid.SliceOfN(rapid.IntRange(0, 5), 0, 30).Draw(t, "gaps") {
			edges = append(edges, edges[len(edges)-1]-gap)
		}
		gang, cut := gangOf("alice", "vision", 3, edges...), rapid.IntRange(1, 159).Draw(t, "cut")
		got, want := hoursIn(between(160, cut), gang)+hoursIn(between(cut, 0), gang), gang.Status.Totals.GPUHours+gang.Status.UncountedGPUHours(fake.Now)
		if math.Abs(got-want) > 1e-4 {
			t.Fatalf("the periods have %g GPU-hours, and the gang %g", got, want)
		}
		if attempts := Entries([]*v1alpha1.Gang{gang}, between(160, 0), fake.Now)[0].CountAttempts(); attempts != gang.Status.Totals.Attempts {
			t.Fatalf("%d of %d attempts count", attempts, gang.Status.Totals.Attempts)
		}
	})
}

func TestSums(t *testing.T) {
	c := fake.New(t)
	for name, parent := range map[string]string{"research": "", "vision": "research", "video": "vision", "speech": "research", "knot": "loop", "loop": "knot"} {
		c.Queue(name, parent, 0, 0, 0)
	}
	gangs := []*v1alpha1.Gang{
		gangOf("alice", "vision", 8, 5, 4, 2), gangOf("bob", "video", 6, 2, 1), gangOf("alice", "speech", 5, 3, 1), gangOf("", "loop", 10, 2, 1), gangOf("carol", "vision", 8, 50, 40),
	}
	for _, test := range []struct {
		by         Dimensions
		queues     []string
		table, csv string
	}{
		{Dimensions{ByQueue}, nil, "loop 1 1 10.00 20%; research 3 4 40.00 80%; ├─ speech 1 1 10.00 20%; └─ vision 2 3 30.00 60%;    └─ video 1 1 6.00 12%; TOTAL 4 5 50.00 100%", "10 10 6 24"},
		{Dimensions{ByQueue}, []string{"vision"}, "vision 2 3 30.00 100%; └─ video 1 1 6.00 20%; TOTAL 2 3 30.00 100%", "6 24"},
		{Dimensions{ByUser}, nil, "alice 2 3 34.00 68%; bob 1 1 6.00 12%; team 1 1 10.00 20%; TOTAL 4 5 50.00 100%", "34 6 10"},
		{Dimensions{ByNamespace, ByUser}, []string{"research"}, "team alice 2 3 34.00 85%; team bob 1 1 6.00 15%; TOTAL  3 4 40.00 100%", "34 6"},
	} {
		r := New(gangs, queuetree.New(c.Queues...), Query{Period: between(24, 0), By: test.by, Queues: test.queues}, fake.Now).Summarize(nil)
		var rows, hours []string
		for _, row := range r.Table.Rows {
			rows = append(rows, strings.Join(row, " "))
		}
		for _, record := range r.CSV.Rows {
			hours = append(hours, record[len(record)-2])
		}
		if diff := cmp.Diff([]string{test.table, test.csv, ""}, []string{strings.Join(rows, "; "), strings.Join(hours, " "), strings.Join(r.Notes, "")}); diff != "" {
			t.Errorf("by %s in %s (-want +got):\n%s", test.by, test.queues, diff)
		}
	}
}

func TestRetentionIsOwnedUpTo(t *testing.T) {
	ended := func(count, namespaces int) (gangs []*v1alpha1.Gang) {
		for i := range count {
			gangs = append(gangs, gangOf("alice", "vision", 1, 6, 5))
			gangs[i].Namespace = fmt.Sprint("team-", i%namespaces)
		}
		return gangs
	}
	for _, test := range []struct {
		gangs []*v1alpha1.Gang
		since int
		want  string
	}{
		{ended(status.MostEndedInNamespace-1, 1), 7 * 24, ""},
		{nil, 7*24 + 1, "those that ended before 2029-12-25T12:00:00Z are missing"},
		{ended(status.MostEndedInNamespace, 1), 24, "Namespace team-0 has the most ended gangs that are kept, 1000, so those that ended before 2030-01-01T07:00:00Z"},
		{ended(status.MostEndedInNamespace, 1), 4, ""},
		{ended(status.MostEnded, 20), 24, "The cluster has the most"},
	} {
		got := strings.Join(retentionNotes(test.gangs, between(test.since, 0), fake.Now), " ")
		if !strings.Contains(got, test.want) || test.want == "" && got != "" {
			t.Errorf("%d gangs since %dh: got %q, want %q", len(test.gangs), test.since, got, test.want)
		}
	}
}
