package demo

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// The fourth act: a team books a leaf for a deadline, and another cannot have the same room.
const bookedAhead, bookedFor = 24 * time.Hour, 48 * time.Hour

func (s *Story) bookLeaf(ctx context.Context) error {
	start, duration := metav1.NewTime(time.Now().Add(bookedAhead).Truncate(time.Hour)), metav1.Duration{Duration: bookedFor}
	accepted, err := s.book(ctx, "paper", v1alpha1.BookingAccepted, v1alpha1.BookingSpec{
		Queue: lender.name, Pods: teamPods, GPUs: podGPUs, Start: start, Duration: duration, TopologyRequired: s.levels[len(s.levels)-1].Label,
	})
	if err != nil {
		return err
	}
	refused, err := s.book(ctx, "benchmark", v1alpha1.BookingRefused, v1alpha1.BookingSpec{
		Queue: otherTeam.name, Pods: len(s.nodes), GPUs: podGPUs, Start: metav1.NewTime(start.Add(bookedFor / 2)), Duration: duration,
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "\n10. The trials are deleted. %s books a leaf for a paper, from tomorrow for two days, and is answered at once:\n\n     %s: %s\n\n",
		lender.name, accepted.Phase, accepted.Message)
	fmt.Fprintf(s.out, "    %s asks for the whole cluster from the day after:\n\n     %s: %s\n", otherTeam.name, refused.Phase, refused.Message)
	return nil
}

// book returns the scheduler's answer, which must have that phase.
func (s *Story) book(ctx context.Context, name string, want v1alpha1.BookingPhase, spec v1alpha1.BookingSpec) (*v1alpha1.BookingStatus, error) {
	booking := &v1alpha1.Booking{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	booking.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Booking"))
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(booking)
	if err != nil {
		return nil, err
	}
	bookings := s.cluster.Dynamic.Resource(v1alpha1.Bookings)
	_, err = bookings.Create(ctx, &unstructured.Unstructured{Object: fields}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	err = wait.PollUntilContextTimeout(ctx, pollPeriod, stepTimeout, true, func(ctx context.Context) (bool, error) {
		object, err := bookings.Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, booking)
		}
		return booking.Status.Phase != "", err
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("waiting for the answer to booking %s: %w", name, err)
	case booking.Status.Phase != want:
		return nil, fmt.Errorf("booking %s should be %s, and is %s: %s", name, want, booking.Status.Phase, booking.Status.Message)
	}
	return &booking.Status, nil
}
