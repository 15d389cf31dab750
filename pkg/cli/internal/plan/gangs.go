package plan

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

// readGangs lists the Gang objects, which alone have the holds, the time that is left of a limit, the ages in line, back-offs, probations and finished members.
// The scheduler too can do without them.
func (c *cluster) readGangs(ctx context.Context) error {
	switch err := survey.ListGangs(ctx, &c.gangs, c.client, ""); {
	case apierrors.IsForbidden(err):
		c.notes.add("You may not list %s in every namespace, so the plan does not know of holds and back-offs, or of the age in line of evicted work.", v1alpha1.Gangs.GroupResource())
	case err != nil && !apierrors.IsNotFound(err):
		return fmt.Errorf("listing %s: %w", v1alpha1.Gangs.GroupResource(), err)
	}
	return nil
}
