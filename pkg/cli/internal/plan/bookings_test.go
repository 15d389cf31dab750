package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

func bookingText(name, queue string, pods int, start time.Time) string {
	return fmt.Sprintf("---\n{apiVersion: muster.dev/v1alpha1, kind: Booking, metadata: {name: %s}, spec: {queue: %s, pods: %d, gpus: 8, start: %q, duration: 2h}}\n",
		name, queue, pods, start.UTC().Format(time.RFC3339))
}

// storeBookings gives the cluster bookings that the scheduler has yet to answer.
func (s *testCluster) storeBookings(text string) {
	stored := listing{objects: named{}}
	s.lists = map[schema.GroupVersionResource]listing{v1alpha1.Bookings: stored}
	f, _ := mustRead(s.t, text)
	for _, m := range f.bookings {
		m.SetGeneration(1)
		s.bookings, stored.objects[nameOf(m)] = append(s.bookings, m.Unstructured), m.Unstructured
	}
}

func TestABookingInTheFiles(t *testing.T) {
	soon, tomorrow := time.Now().Add(10*time.Minute), time.Now().Add(24*time.Hour)
	for name, tc := range map[string]struct {
		text   string
		status int
		want   []string
	}{
		"on a free node":   {bookingText("new", "lab", 1, soon), 0, []string{"booking new would be accepted, on n1", "Nothing would be evicted."}},
		"with a victim":    {bookingText("new", "lab", 2, soon) + podText("p", 8, "muster.dev/queue: lab") + podText("q", 8, "muster.dev/queue: lab"), statusEvicts, []string{"on n0, n1", "pod team/busy would lose"}},
		"with its queue":   {bookingText("new", "fresh", 1, soon) + queueText("fresh", ""), 0, []string{"booking new would be accepted"}},
		"beyond the plan":  {bookingText("new", "lab", 1, tomorrow), 0, []string{"Note: Booking new begins later than this looks ahead"}},
		"overlapping":      {bookingText("new", "lab", 2, tomorrow), statusFails, []string{"booking new would be refused.", "OverlapsBooking"}},
		"in the past":      {bookingText("new", "lab", 1, time.Now().Add(-time.Hour)), statusFails, []string{"InThePast", "Nothing would be evicted."}},
		"unchanged":        {bookingText("old", "lab", 1, tomorrow), 0, []string{"booking old would be accepted"}},
		"grown":            {bookingText("old", "lab", 2, tomorrow), 0, []string{"booking old would be accepted, on n0, n1"}},
		"a refused change": {bookingText("old", "lab", 3, tomorrow), statusFails, []string{"TooLarge: the change is refused"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTestCluster(t, 2, queueText("lab", ""))
			s.pod("busy", "n0", "default", 8)
			s.storeBookings(bookingText("old", "lab", 1, tomorrow))
			r, page := s.answer(tc.text)
			for _, want := range tc.want {
				if !strings.Contains(page, want) || r.status() != tc.status {
					t.Errorf("want %q and status %d, got status %d:\n%s", want, tc.status, r.status(), page)
				}
			}
		})
	}
}

func TestBookingsAreHeldToTheirCRD(t *testing.T) {
	good := bookingText("b", "lab", 1, time.Now())
	for text, want := range map[string]string{
		good:                                 "<nil>",
		strings.Replace(good, "2h", "2d", 1): "must be a duration",
		strings.Replace(good, "pods: 1, ", "", 1):                     "spec.pods: Required",
		strings.Replace(good, "gpus: 8", "gpus: 8, prodcut: H100", 1): `unknown field "spec.prodcut"`,
	} {
		f, _ := mustRead(t, text)
		expectError(t, text, checkBookings(t.Context(), f.bookings), want)
	}
}
