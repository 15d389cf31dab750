package writer

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
)

// ReportBooking writes a booking's status. A later call replaces one that is not yet written.
func (w *Writer) ReportBooking(a action.ReportBooking) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.bookingReports[a.Name] = &a
	w.bookings.Add(a.Name)
}

// ForgetBooking is for one that has been deleted.
func (w *Writer) ForgetBooking(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.bookingReports, name)
}

func (w *Writer) writeBooking(ctx context.Context, name string) {
	w.mu.Lock()
	latest := w.bookingReports[name]
	w.mu.Unlock()
	if latest == nil {
		return
	}
	// The patch fails on another booking of that name, and does not give it this one's nodes.
	uid, _ := json.Marshal(operation[types.UID]{"test", "/metadata/uid", latest.UID}) // Strings, numbers and times always encode.
	status, _ := json.Marshal(operation[v1alpha1.BookingStatus]{"add", "/status", latest.Status})
	patch, _ := json.Marshal([]json.RawMessage{uid, status})
	_, err := w.dynamic.Resource(v1alpha1.Bookings).Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil && !apierrors.IsNotFound(err) && !stopping(ctx) {
		utilruntime.HandleErrorWithContext(ctx, err, "Could not write the status of a booking", "booking", name)
		w.bookings.AddAfter(name, retryAfter)
	}
}
