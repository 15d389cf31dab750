package overview

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// recentRefusals is how long a refused booking is shown though its time is past, so that its author sees why.
const recentRefusals = 24 * time.Hour

// Booking is room for a queue. After a change that was refused, it is what was accepted before.
type Booking struct {
	Name  string     `json:"name"`
	Queue quota.Name `json:"queue"`
	// Phase, Reason and Message are the scheduler's, except for the phase BookingUnreported.
	Phase   v1alpha1.BookingPhase  `json:"phase"`
	Reason  v1alpha1.BookingReason `json:"reason,omitempty"`
	Message string                 `json:"message,omitempty"`
	Start   time.Time              `json:"start"`
	End     time.Time              `json:"end"`
	// GPUs are those of all its pods.
	GPUs GPUs `json:"gpus"`
}

// BookingUnreported is the phase of a booking that the scheduler has yet to judge.
const BookingUnreported v1alpha1.BookingPhase = "Unreported"

// Stands reports whether the queue has the room, or will have.
func (b *Booking) Stands() bool {
	return b.Phase == v1alpha1.BookingAccepted || b.Phase == v1alpha1.BookingActive
}

func (b *builder) bookings() (bookings []Booking) {
	for _, object := range b.Bookings {
		booking := newBooking(object)
		lately := !booking.Stands() && b.now.Sub(object.CreationTimestamp.Time) < recentRefusals
		if booking.Phase != v1alpha1.BookingEnded && (booking.End.After(b.now) || lately) {
			bookings = append(bookings, booking)
		}
	}
	slices.SortFunc(bookings, func(a, b Booking) int { return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.Name, b.Name)) })
	return bookings
}

func newBooking(object *v1alpha1.Booking) Booking {
	status := object.Status
	// A refusal of an earlier spec says nothing of this one.
	if status.Phase == "" || status.Phase == v1alpha1.BookingRefused && status.ObservedGeneration < object.Generation {
		status = v1alpha1.BookingStatus{Phase: BookingUnreported}
	}
	spec := cmp.Or(status.Accepted, &object.Spec)
	return Booking{
		Name: object.Name, Queue: quota.Name(spec.Queue), Phase: status.Phase, Reason: status.Reason, Message: status.Message,
		Start: spec.Start.Time, End: spec.End(), GPUs: FromFloat(float64(spec.Pods) * float64(spec.GPUs)),
	}
}
