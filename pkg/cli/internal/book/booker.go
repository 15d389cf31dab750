package book

import (
	"context"
	"fmt"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	musterclient "github.com/muster-scheduler/muster/pkg/client/clientset/versioned/typed/apis/v1alpha1"
)

const askEvery = 100 * time.Millisecond

// booker acts on the booking of one name.
type booker struct {
	client musterclient.BookingInterface
	name   string
	out    io.Writer
}

func (b booker) say(format string, args ...any) {
	fmt.Fprintln(b.out, show.Text(fmt.Sprintf(format, args...)))
}

func (b booker) book(ctx context.Context, wish *request, timeout time.Duration) error {
	var asked *v1alpha1.Booking
	// The scheduler's writes of the status conflict with an update.
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		asked, err = b.write(ctx, wish)
		return err
	})
	if err != nil {
		return err
	}
	b.say("Booking %s asks for %s.", b.name, describe(asked.Spec, time.Local))
	judged, err := b.await(ctx, asked, timeout)
	if err != nil {
		return err
	}
	if standing(asked) && judged.Status.Phase == v1alpha1.BookingEnded && !judged.Refused() {
		b.say("That time is over, so it has ended, and its room is given up.")
		return nil
	}
	answer, err := verdict(judged, time.Local)
	if err == nil {
		b.say("%s", answer)
	}
	return err
}

func (b booker) write(ctx context.Context, wish *request) (*v1alpha1.Booking, error) {
	existing, err := b.client.Get(ctx, b.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		existing = nil
	} else if err != nil {
		return nil, explainFailure("get", err)
	}
	spec, err := wish.specFor(existing)
	switch {
	case err != nil:
		return nil, err
	case existing == nil:
		return b.create(ctx, metav1.ObjectMeta{Name: b.name}, spec)
	case !spec.Equal(&existing.Spec):
		return b.update(ctx, existing, spec)
	case !answered(existing) || !existing.Refused():
		return existing, nil
	}
	return b.askAgain(ctx, existing)
}

// askAgain has a refused spec judged anew, since what was in its way may have gone. The scheduler judges each generation only once.
func (b booker) askAgain(ctx context.Context, existing *v1alpha1.Booking) (*v1alpha1.Booking, error) {
	spec := existing.Spec
	if existing.Status.Accepted != nil {
		restored, err := b.update(ctx, existing, *existing.Status.Accepted)
		if err != nil {
			return nil, err
		}
		return b.update(ctx, restored, spec)
	}
	if err := b.client.Delete(ctx, b.name, *metav1.NewRVDeletionPrecondition(existing.ResourceVersion)); err != nil {
		return nil, explainFailure("delete", err)
	}
	return b.create(ctx, metav1.ObjectMeta{Name: b.name, Labels: existing.Labels, Annotations: existing.Annotations}, spec)
}

func (b booker) create(ctx context.Context, meta metav1.ObjectMeta, spec v1alpha1.BookingSpec) (*v1alpha1.Booking, error) {
	created, err := b.client.Create(ctx, &v1alpha1.Booking{ObjectMeta: meta, Spec: spec}, metav1.CreateOptions{})
	return created, explainFailure("create", err)
}

func (b booker) update(ctx context.Context, booking *v1alpha1.Booking, spec v1alpha1.BookingSpec) (*v1alpha1.Booking, error) {
	booking.Spec = spec
	updated, err := b.client.Update(ctx, booking, metav1.UpdateOptions{})
	return updated, explainFailure("update", err)
}

// await returns the booking once the scheduler has judged that generation. It outlasts a failure of the API server.
func (b booker) await(ctx context.Context, asked *v1alpha1.Booking, timeout time.Duration) (latest *v1alpha1.Booking, err error) {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	err = wait.PollUntilContextCancel(ctx, askEvery, true, func(ctx context.Context) (bool, error) {
		var failure error
		latest, failure = b.client.Get(ctx, b.name, metav1.GetOptions{})
		if apierrors.IsNotFound(failure) || failure == nil && (latest.UID != asked.UID || latest.Generation != asked.Generation) {
			return false, fmt.Errorf("someone else has changed or cancelled booking %s meanwhile; muster bookings shows how it stands", b.name)
		}
		return failure == nil && answered(latest), nil
	})
	if wait.Interrupted(err) {
		return nil, fmt.Errorf("no answer has come within %s; the booking stays, muster bookings will show the answer, and muster status says whether the scheduler runs", timeout)
	}
	return latest, err
}

func (b booker) cancel(ctx context.Context) error {
	booking, err := b.client.Get(ctx, b.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no booking %q; muster bookings lists them", b.name)
	} else if err != nil {
		return explainFailure("get", err)
	}
	if err := b.client.Delete(ctx, b.name, *metav1.NewPreconditionDeleteOptions(string(booking.UID))); err != nil {
		return explainFailure("delete", err)
	}
	b.say("Booking %s is cancelled. It was for %s.", b.name, describe(inForce(booking), time.Local))
	return nil
}
