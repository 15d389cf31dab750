package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
)

// book creates a booking that starts after that time, from the other entries of its spec in YAML.
func (w *world) book(name string, after time.Duration, spec string) {
	w.t.Helper()
	created := metav1.NewTime(w.now).Rfc3339Copy()
	w.bookings[name] = &v1alpha1.Booking{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: created}}
	w.bookings[name].Spec.Start.Time = created.Add(after)
	w.changeBooking(name, spec)
}

func (w *world) changeBooking(name, spec string) {
	w.t.Helper()
	booking := w.bookings[name]
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &booking.Spec); err != nil {
		w.t.Fatalf("%v", err)
	}
	booking.Generation++
	w.events = append(w.events, event.BookingSet{Booking: booking.DeepCopy()})
	w.run(0)
}

func (w *world) cancelBooking(name string) {
	delete(w.bookings, name)
	w.events = append(w.events, event.BookingGone{Name: name})
	w.run(0)
}

// storedBookings goes through JSON, as the API server does.
func (w *world) storedBookings() (found []event.Event) {
	for _, name := range slices.Sorted(maps.Keys(w.bookings)) {
		text, err := json.Marshal(w.bookings[name])
		stored := &v1alpha1.Booking{}
		err = cmp.Or(err, json.Unmarshal(text, stored))
		if err != nil {
			w.t.Fatalf("%s cannot be stored: %v", name, err)
		}
		found = append(found, event.BookingSet{Booking: stored})
	}
	return found
}

// expectBooking takes its phase, any reason, and its nodes, as in "Accepted n0=8" or "Refused TooLarge".
func (w *world) expectBooking(name, want string) {
	w.t.Helper()
	status := w.bookings[name].Status
	words := strings.Fields(fmt.Sprint(status.Phase, " ", status.Reason))
	for _, node := range status.Nodes {
		words = append(words, fmt.Sprintf("%s=%d", node.Name, node.GPUs))
	}
	if got := strings.Join(words, " "); got != want {
		w.t.Fatalf("booking %s is %q, want %q: %s", name, got, want, status.Message)
	}
}
