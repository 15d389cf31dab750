package objects

import (
	"cmp"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// The scheduler's defaults, which must be spelled out to be compressed.
var (
	defaultReclaimWithin = metav1.Duration{Duration: quota.DefaultReclaimWithin}
	defaultReserveAfter  = metav1.Duration{Duration: quota.DefaultReserveAfter}
)

// Queue returns a Queue whose durations are in real time.
func Queue(name string, spec v1alpha1.QueueSpec, speed Speed) (*unstructured.Unstructured, error) {
	spec.ReclaimWithin = compress(cmp.Or(spec.ReclaimWithin, &defaultReclaimWithin), speed)
	spec.ReserveAfter = compress(cmp.Or(spec.ReserveAfter, &defaultReserveAfter), speed)
	if spec.MinRuntime != nil {
		spec.MinRuntime = compress(spec.MinRuntime, speed)
	}
	if spec.WaitForNodes != nil {
		spec.WaitForNodes = compress(spec.WaitForNodes, speed)
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&spec)
	if err != nil {
		return nil, err
	}
	// The CRD compares a quota with its limit only where both are numbers.
	for _, field := range []string{"quota", "limit"} {
		amounts, _ := fields[field].(map[string]any)
		for resource, amount := range amounts {
			text, _ := amount.(string)
			if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
				amounts[resource] = whole
			}
		}
	}
	queue := &unstructured.Unstructured{Object: map[string]any{"spec": fields}}
	queue.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Queue"))
	queue.SetName(name)
	return queue, nil
}

// compress rounds up to a millisecond, the finest unit that the CRD takes.
func compress(span *metav1.Duration, speed Speed) *metav1.Duration {
	return &metav1.Duration{Duration: (speed.Real(trace.Seconds(span.Seconds())) + time.Millisecond - 1).Truncate(time.Millisecond)}
}
