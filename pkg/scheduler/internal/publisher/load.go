package publisher

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// loadTimeout is the longest that a new leader puts off scheduling for what the last one knew.
const loadTimeout = 10 * time.Second

// Load returns the stored objects that can be decoded. There are none if the CRD or the right to list is missing.
// With an error it returns those that it had read by then. An object has no status if its creator stopped before writing one.
func (p *Publisher) Load(ctx context.Context) ([]*v1alpha1.Gang, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	logger := klog.FromContext(ctx)
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return p.lister.List(ctx, options)
	})
	pages.PageBufferSize = 1
	var gangs []*v1alpha1.Gang
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		object, _ := item.(*unstructured.Unstructured) // A dynamic client lists nothing else.
		p.setStored(types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}, true)
		if gang := Decode(object); gang != nil {
			gangs = append(gangs, gang)
		}
		return nil
	})
	p.mu.Lock()
	p.loadIncomplete = err != nil
	p.mu.Unlock()
	switch {
	case unavailable(err):
		logger.Info("Going on without the stored Gang objects", "cause", err)
	case err != nil:
		return gangs, fmt.Errorf("listing Gang objects: %w", err)
	}
	return gangs, nil
}

// AddStored takes the place of Load, for a caller that has all the stored objects already.
func (p *Publisher) AddStored(names []types.NamespacedName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stored.Insert(names...)
}

// Decode returns nil for an object that cannot be decoded.
func Decode(object *unstructured.Unstructured) *v1alpha1.Gang {
	var gang v1alpha1.Gang
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &gang); err != nil {
		klog.InfoS("Skipping a Gang object that cannot be decoded", "gang", klog.KObj(object), "cause", err)
		return nil
	}
	gang.ManagedFields = nil
	return &gang
}
