package explain

import (
	"fmt"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Booked is a booking that another queue's gang is in the way of. It is a cause of eviction.
type Booked struct {
	Name        string
	Queue       quota.Name
	From, Until time.Time
	// Lent is set if the gang makes room for one of that queue, and not for the start.
	Lent bool
}

// Reason implements Cause.
func (Booked) Reason() reasons.Reason { return reasons.Booked }

func (c Booked) why(workload.GangID) string {
	if c.Lent {
		return fmt.Sprintf("it runs in room that booking %s has only lent", c.Name)
	}
	return fmt.Sprintf("leaves the room that booking %s gives queue %s from %s", c.Name, c.Queue, timestamp(c.From))
}

// RulesOut is the reason for a node that the booking closes to a gang.
func (c Booked) RulesOut() string {
	return fmt.Sprintf("node(s) were booked from %s to %s, and took only work that would leave in time", timestamp(c.From), timestamp(c.Until))
}

// BookingRefusal is why a booking, or a change to one, is not accepted.
type BookingRefusal v1alpha1.BookingRefusal

// OfChange rewords the refusal for a booking that was accepted before.
func (r *BookingRefusal) OfChange() {
	r.Message = "the change is refused, and the booking stands as it was: " + r.Message
}

// InvalidBooking is for a spec that cannot be acted on.
func InvalidBooking(err error) *BookingRefusal {
	return &BookingRefusal{Reason: v1alpha1.BookingInvalid, Message: err.Error()}
}

// BookingInThePast is for a start that had gone by when it was asked for.
func BookingInThePast(spec *v1alpha1.BookingSpec) *BookingRefusal {
	return &BookingRefusal{Reason: v1alpha1.BookingInThePast, Message: fmt.Sprintf("its start, %s, is in the past", timestamp(spec.Start.Time))}
}

// BookingWithoutQueue is for a queue that does not exist, or is faulty.
func BookingWithoutQueue(queue quota.Name, exists bool) *BookingRefusal {
	if exists {
		return &BookingRefusal{Reason: v1alpha1.BookingQueueMissing, Message: fmt.Sprintf("queue %s is faulty", queue)}
	}
	return &BookingRefusal{Reason: v1alpha1.BookingQueueMissing, Message: fmt.Sprintf("queue %s does not exist", queue)}
}

// BookingOverLimit is for more GPUs than the queue could use.
func BookingOverLimit(asked, booked, limit currency.Milli, queue quota.Name) *BookingRefusal {
	message := fmt.Sprintf("it asks for %s, and queue %s has a limit of %s", gpus(asked), queue, gpus(limit))
	if booked > 0 {
		message += fmt.Sprintf(", with %s booked already for that time", gpus(booked))
	}
	return &BookingRefusal{Reason: v1alpha1.BookingOverLimit, Message: message}
}

// TooManyBookings is for one more than there may be.
func TooManyBookings() *BookingRefusal {
	return &BookingRefusal{Reason: v1alpha1.BookingTooMany, Message: fmt.Sprintf("%d bookings are accepted and not over, and that is the most", v1alpha1.MostBookings)}
}

// BookingShortage is a booking for which there is too little room.
type BookingShortage struct {
	Spec   *v1alpha1.BookingSpec
	Level  fabric.Key
	Reason v1alpha1.BookingReason
	// Room counts the pods that would fit.
	Room int
	// Rivals are the bookings that overlap it, and Notice the longest that running work could not be given.
	Rivals []string
	Notice time.Duration
	// Products are those that the nodes have, if none has the one that is asked for.
	Products []currency.Product
}

func bookedRoom(spec *v1alpha1.BookingSpec) string {
	resource := quota.GPU
	if spec.Product != "" {
		resource = quota.OfProduct(currency.Product(spec.Product))
	}
	return fmt.Sprintf("room for %s of %s", Count(spec.Pods, "pod"), resource.Describe(int64(spec.GPUs)*int64(currency.Whole)))
}

// Refusal puts the shortage into words.
func (s BookingShortage) Refusal() *BookingRefusal {
	message, where := "it asks for "+bookedRoom(s.Spec), "the cluster"
	if s.Level != "" {
		message, where = message+" in one "+s.Level.Noun(), "the best "+s.Level.Noun()
	}
	message += fmt.Sprintf(", and %s has room for %d", where, s.Room)
	switch s.Reason {
	case v1alpha1.BookingNodesOutOfService:
		message += " on nodes that are in service"
	case v1alpha1.BookingInMaintenance:
		message += " on nodes that have no maintenance in that time"
	case v1alpha1.BookingOverlaps:
		message += " beside the bookings that overlap it: " + strings.Join(s.Rivals[:min(len(s.Rivals), maxListed)], ", ")
	case v1alpha1.BookingWorkInTheWay:
		message += " beside failed GPUs, other schedulers' pods and work that cannot be evicted by then"
		if s.Notice > 0 {
			message += fmt.Sprintf("; some work needs %s of notice, so a later start may do", s.Notice)
		}
	default:
		if len(s.Products) > 0 {
			message += fmt.Sprintf("; the products that it has are %v", s.Products)
		}
	}
	return &BookingRefusal{Reason: s.Reason, Message: message}
}

// BookingStanding is a booking that has been accepted.
type BookingStanding struct {
	Terms *v1alpha1.BookingSpec
	// Lacking counts the pods whose room is on nodes that have failed.
	Nodes, Lacking int
	QueueMissing   bool
}

// Render returns what its status says.
func (s BookingStanding) Render(now time.Time) (phase v1alpha1.BookingPhase, reason v1alpha1.BookingReason, message string) {
	message = fmt.Sprintf("%s on %s, from %s to %s", bookedRoom(s.Terms), Count(s.Nodes, "node"), timestamp(s.Terms.Start.Time), timestamp(s.Terms.End()))
	phase = v1alpha1.BookingActive
	switch {
	case !s.Terms.End().After(now):
		return v1alpha1.BookingEnded, "", "it had " + message
	case s.Terms.Start.After(now):
		phase = v1alpha1.BookingAccepted
	}
	switch {
	case s.QueueMissing:
		return phase, v1alpha1.BookingQueueMissing, fmt.Sprintf("it has %s, but keeps nobody out while queue %s is missing or faulty", message, s.Terms.Queue)
	case s.Lacking > 0:
		return phase, v1alpha1.BookingShort, fmt.Sprintf("it has %s, but the room of %s is out of use, and no other is to be had so far", message, Count(s.Lacking, "pod"))
	}
	return phase, "", "it has " + message
}
