package harness

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestAScheduleIsAStableSortWithoutTheCancelled(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		s := Schedule[int]{Cancelled: func(change int) bool { return change%5 == 0 }}
		var times []time.Time
		var want, got []int
		for change := range random.IntN(50) {
			times = append(times, start.Add(time.Duration(random.IntN(10))*time.Second))
			s.Add(times[change], change)
			if !s.Cancelled(change) {
				want = append(want, change)
			}
		}
		slices.SortStableFunc(want, func(a, b int) int { return times[a].Compare(times[b]) })
		for now := s.Next(); !now.IsZero(); now = s.Next() {
			due := slices.Collect(s.TakeDue(now))
			if len(due) == 0 || slices.ContainsFunc(due, func(change int) bool { return !times[change].Equal(now) }) {
				t.Fatalf("%v are due at %v, of %v", due, now, times)
			}
			got = append(got, due...)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}
