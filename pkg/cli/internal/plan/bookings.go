package plan

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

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
