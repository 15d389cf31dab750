package overview_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	fake "github.com/muster-scheduler/muster/pkg/internal/view/overview/overviewtest"
)

func TestBookingsAreThoseThatStillMatter(t *testing.T) {
	const day = 24 * time.Hour
	c := fake.New(t)
	c.Booking("over", -3*day, v1alpha1.BookingEnded)
	c.Booking("over-with-no-leader", -3*day, v1alpha1.BookingActive)
	c.Booking("refused-long-ago", -3*day, v1alpha1.BookingRefused, fmt.Sprintf("metadata: {creationTimestamp: %q}", fake.Ago(4*day)))
	c.Booking("past", -3*day, v1alpha1.BookingRefused, "status: {reason: InThePast}")
	c.Booking("new", 2*day, "")
	c.Booking("corrected", 3*day, v1alpha1.BookingRefused, "metadata: {generation: 2}, status: {observedGeneration: 1, reason: TooLarge}")
	c.Booking("grown", day, v1alpha1.BookingAccepted, "spec: {pods: 1000}, status: {reason: TooLarge}")
	var got []string
	for _, b := range c.Build().Bookings {
		got = append(got, fmt.Sprintf("%s %s %s %s", b.Name, b.Phase, b.GPUs, b.Reason))
	}
	diff := cmp.Diff([]string{"past Refused 128 InThePast", "grown Accepted 128 TooLarge", "new Unreported 128 ", "corrected Unreported 128 "}, got)
	if diff != "" {
		t.Error(diff)
	}
}
