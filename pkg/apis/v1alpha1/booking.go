package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Bookings is the resource of Booking objects.
var Bookings = GroupVersion.WithResource("bookings")

// MostBookings is how many may be accepted and not yet over.
const MostBookings = 256

// +genclient
// +genclient:nonNamespaced
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:printcolumn:name=Queue,type=string,JSONPath=`.spec.queue`
// +kubebuilder:printcolumn:name=Pods,type=integer,JSONPath=`.spec.pods`
// +kubebuilder:printcolumn:name="GPUs each",type=integer,JSONPath=`.spec.gpus`
// +kubebuilder:printcolumn:name=Start,type=string,JSONPath=`.spec.start`
// +kubebuilder:printcolumn:name=Duration,type=string,JSONPath=`.spec.duration`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.message`

// A Booking is room for a queue at a future time.
type Booking struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// What is asked for. If a change is refused, what was accepted before stands.
	// +required
	Spec BookingSpec `json:"spec"`
	// The scheduler's answer.
	Status BookingStatus `json:"status,omitzero"`
}

// Refused reports whether the status says no to the spec. What was accepted before may still stand.
func (b *Booking) Refused() bool {
	return b.Status.Phase == BookingRefused || b.Status.Accepted != nil && !b.Status.Accepted.Equal(&b.Spec)
}

// +kubebuilder:object:root=true

// BookingList is a list of Bookings.
type BookingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Booking `json:"items"`
}

// BookingSpec is the room and the time.
type BookingSpec struct {
	// The queue whose work, with that of the queues below it, may use the room.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Queue string `json:"queue"`
	// How many pods the room is for.
	// +required
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16384
	Pods int `json:"pods"`
	// The GPUs of each pod, which are on one node.
	// +required
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1024
	GPUs int `json:"gpus"`
	// When the room is to be free, such as 2030-01-07T08:00:00Z.
	// +required
	Start metav1.Time `json:"start"`
	// How long the queue has it, up to a year.
	// +required
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule=`self.matches('^([0-9]{1,6}([.][0-9]+)?(s|m|h))+$') && duration(self) >= duration('1s') && duration(self) <= duration('8784h')`,message="must be a duration such as 90m or 48h, from 1s to 8784h"
	Duration metav1.Duration `json:"duration"`
	// The GPU product, as the label nvidia.com/gpu.product has it, or a word of that such as H100. The default is any, and just one if that has the room.
	// +kubebuilder:validation:MaxLength=253
	Product string `json:"product,omitempty"`
	// A node label of which all the nodes must have one value, such as that of a spine.
	// +kubebuilder:validation:MaxLength=317
	TopologyRequired string `json:"topologyRequired,omitempty"`
}

// End is when the booking is over.
func (s *BookingSpec) End() time.Time { return s.Start.Add(s.Duration.Duration) }

// Equal reports whether the two ask for the same, in whichever time zone.
func (s *BookingSpec) Equal(other *BookingSpec) bool {
	rezoned := *other
	rezoned.Start = s.Start
	return s.Start.Equal(&other.Start) && *s == rezoned
}

// BookingPhase is where a booking stands.
type BookingPhase string

// The phases of a booking.
const (
	// BookingAccepted means that it has its nodes, and has yet to begin.
	BookingAccepted BookingPhase = "Accepted"
	// BookingActive means that its queue has the room.
	BookingActive BookingPhase = "Active"
	// BookingEnded means that its time is over.
	BookingEnded BookingPhase = "Ended"
	// BookingRefused means that it has no effect. It is judged again if its spec changes.
	BookingRefused BookingPhase = "Refused"
)

// BookingReason says why a booking, or a change to one, is refused, or what an accepted one lacks.
type BookingReason string

// The reasons.
const (
	BookingInvalid           BookingReason = "InvalidSpec"
	BookingInThePast         BookingReason = "InThePast"
	BookingQueueMissing      BookingReason = "MissingQueue"
	BookingOverLimit         BookingReason = "OverLimit"
	BookingTooLarge          BookingReason = "TooLarge"
	BookingNodesOutOfService BookingReason = "NodesOutOfService"
	BookingInMaintenance     BookingReason = "Maintenance"
	BookingOverlaps          BookingReason = "OverlapsBooking"
	BookingWorkInTheWay      BookingReason = "WorkInTheWay"
	BookingTooMany           BookingReason = "TooManyBookings"
	// BookingShort is of an accepted booking that has lost nodes, and has found no others so far.
	BookingShort BookingReason = "LacksNodes"
)

// BookingStatus is how a booking stands.
type BookingStatus struct {
	// Accepted, Active, Ended or Refused.
	Phase BookingPhase `json:"phase,omitempty"`
	// Why it, or the last change to it, is refused, or what it lacks. It is unset if all is as asked.
	Reason BookingReason `json:"reason,omitempty"`
	// How it stands, in words.
	Message string `json:"message,omitempty"`
	// The generation of the spec that has been judged.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The spec that holds. It differs from the object's only after a change that was refused.
	Accepted *BookingSpec `json:"accepted,omitempty"`
	// Why the last change was refused, if it was. What the booking lacks takes its place in reason.
	RefusedChange *BookingRefusal `json:"refusedChange,omitempty"`
	// Where the room is.
	Nodes []BookedNode `json:"nodes,omitempty"`
}

// BookingRefusal says why a booking, or a change to one, is not accepted.
type BookingRefusal struct {
	Reason  BookingReason `json:"reason"`
	Message string        `json:"message"`
}

// BookedNode is a booking's part of one node.
type BookedNode struct {
	Name string `json:"name"`
	GPUs int    `json:"gpus"`
}
