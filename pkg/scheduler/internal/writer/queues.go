package writer

import (
	"bytes"
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// report is the latest status of a queue.
type report struct {
	conditions []metav1.Condition
	patch      []byte
}

// operation is one of a JSON patch.
type operation[T any] struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value T      `json:"value"`
}

// ReportQueues writes the statuses that have changed.
func (w *Writer) ReportQueues(a action.ReportQueues) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, status := range a.Queues {
		last := w.reports[name]
		for i := range status.Conditions {
			condition := &status.Conditions[i]
			condition.LastTransitionTime = metav1.Now()
			if before := meta.FindStatusCondition(last.conditions, condition.Type); before != nil && before.Status == condition.Status {
				condition.LastTransitionTime = before.LastTransitionTime
			}
		}
		// Replacing the whole status drops the figures of resources that are no longer named.
		patch, err := json.Marshal([]operation[v1alpha1.QueueStatus]{{"add", "/status", status}})
		if err == nil && !bytes.Equal(patch, last.patch) {
			w.reports[name] = report{status.Conditions, patch}
			w.queues.Add(name)
		}
	}
}

// ForgetQueue has the next status of that name written, whatever the last was.
func (w *Writer) ForgetQueue(name quota.Name) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.reports, name)
}

func (w *Writer) writeStatus(ctx context.Context, name quota.Name) {
	w.mu.Lock()
	patch := w.reports[name].patch
	w.mu.Unlock()
	if patch == nil {
		return
	}
	_, err := w.dynamic.Resource(v1alpha1.Queues).Patch(ctx, string(name), types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil && !apierrors.IsNotFound(err) && !stopping(ctx) {
		utilruntime.HandleErrorWithContext(ctx, err, "Could not write the status of a queue", "queue", name)
		w.queues.AddAfter(name, 10*retryAfter)
	}
}
