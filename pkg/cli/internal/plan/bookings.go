package plan

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

// readBookings does without them where the scheduler would.
func (c *cluster) readBookings(ctx context.Context) error {
	switch err := survey.List(ctx, &c.bookings, c.customPages(v1alpha1.Bookings), ""); {
	case apierrors.IsForbidden(err):
		c.notes.add("You may not list %s, so the plan does not know of booked room.", v1alpha1.Bookings.GroupResource())
	case err != nil && !apierrors.IsNotFound(err):
		return fmt.Errorf("listing %s: %w", v1alpha1.Bookings.GroupResource(), err)
	}
	return nil
}

// admitBookings returns the files' bookings as they would be stored. One that exists keeps its status, so a refusal stands
// unless the spec changes.
func (c *cluster) admitBookings(ctx context.Context, manifests []manifest) (bookings []*v1alpha1.Booking, err error) {
	if err := checkBookings(ctx, manifests); err != nil {
		return nil, err
	}
	for _, m := range manifests {
		old, err := c.existing(ctx, m)
		if err != nil {
			return nil, err
		}
		var asked v1alpha1.Booking
		if err := strictDecode(m.Object, &asked); err != nil {
			return nil, m.wrapError(err)
		}
		stored := &v1alpha1.Booking{ObjectMeta: metav1.ObjectMeta{Name: m.GetName(), UID: m.GetUID(), CreationTimestamp: metav1.Now()}}
		if old != nil {
			// What cannot be read of the old spec is about to be replaced.
			_ = runtime.DefaultUnstructuredConverter.FromUnstructured(old.Object, stored)
		}
		if !stored.Spec.Equal(&asked.Spec) {
			stored.Spec, stored.Generation = asked.Spec, stored.Generation+1
		}
		bookings = append(bookings, stored)
	}
	return bookings, nil
}

// bookingReport is the answer that a booking of the files would get at once.
type bookingReport struct {
	Name string `json:"name"`
	// Refused is also set for a change that is refused, where the status is that of the booking as it stands.
	Refused bool                   `json:"refused"`
	Status  v1alpha1.BookingStatus `json:"status"`
}

func (o *outcome) reportBookings(bookings []*v1alpha1.Booking) []bookingReport {
	reports := []bookingReport{}
	for _, booking := range bookings {
		answered := *booking
		if status, changed := o.bookings[booking.Name]; changed {
			answered.Status = status
		}
		reports = append(reports, bookingReport{booking.Name, answered.Refused(), answered.Status})
	}
	return reports
}

// noteDistantBookings keeps "nothing would be evicted" from being read as a promise.
func (c *cluster) noteDistantBookings(reports []bookingReport, horizon time.Time) {
	for _, b := range reports {
		if !b.Refused && b.Status.Accepted.Start.After(horizon) {
			c.notes.add("Booking %s begins later than this looks ahead. Other work that is still on its nodes then may be evicted.", b.Name)
		}
	}
}
