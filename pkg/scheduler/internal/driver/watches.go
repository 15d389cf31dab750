package driver

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/kube/translation"
)

// watch sets up the feeds of all that kube-scheduler's cache does not hold.
func (d *driver) watch(handle fwk.Handle) error {
	var errs []error
	add := func(f *feed, err error) { d.feeds, errs = append(d.feeds, f), append(errs, err) }
	for _, name := range d.profileNames() {
		add(d.watchEnded(d.ctx, handle.ClientSet(), name, corev1.PodSucceeded))
		add(d.watchEnded(d.ctx, handle.ClientSet(), name, corev1.PodFailed))
	}
	add(watchJobs(d.ctx, handle.ClientSet(), d.inbox))
	factory := handle.SharedInformerFactory()
	pods := factory.Core().V1().Pods().Informer()
	errs = append(errs, d.watchOthersPending(pods), d.watchRestarts(pods))
	add(namespaces.feed(factory.Core().V1().Namespaces().Informer(), d.inbox))
	add(budgets.feed(factory.Policy().V1().PodDisruptionBudgets().Informer(), d.inbox))
	add(watchCustom(d, v1alpha1.Queues, d.queues(), nil))
	add(watchCustom(d, v1alpha1.GPUNodes, gpuNodes, toGPUNode))
	d.gangs = &gangWatch{}
	gangs, err := watchCustom(d, v1alpha1.Gangs, gangSpecs, d.gangs.transform)
	d.gangs.store = gangs.informer.GetStore()
	add(gangs, err)
	add(watchCustom(d, v1alpha1.Bookings, d.bookings(), nil))
	return errors.Join(errs...)
}

var namespaces = reading[*corev1.Namespace]{
	set:  translation.Namespace,
	gone: func(ns *corev1.Namespace) []event.Event { return []event.Event{event.NamespaceSet{Name: ns.Name}} },
}

var budgets = reading[*policyv1.PodDisruptionBudget]{
	set: translation.Budget,
	gone: func(b *policyv1.PodDisruptionBudget) []event.Event {
		return []event.Event{event.DisruptionBudgetSet{Namespace: b.Namespace, Name: b.Name}}
	},
}

func (d *driver) queues() reading[*unstructured.Unstructured] {
	return reading[*unstructured.Unstructured]{
		set: translation.Queue,
		gone: func(q *unstructured.Unstructured) []event.Event {
			d.writer.ForgetQueue(quota.Name(q.GetName()))
			return []event.Event{event.QueueGone{Name: quota.Name(q.GetName())}}
		},
		changed: func(old, q *unstructured.Unstructured) bool { return old.GetGeneration() != q.GetGeneration() },
	}
}

func (d *driver) bookings() reading[*unstructured.Unstructured] {
	return reading[*unstructured.Unstructured]{
		set: translation.Booking,
		gone: func(b *unstructured.Unstructured) []event.Event {
			d.writer.ForgetBooking(b.GetName())
			return []event.Event{event.BookingGone{Name: b.GetName()}}
		},
		changed: func(old, b *unstructured.Unstructured) bool { return old.GetGeneration() != b.GetGeneration() },
	}
}

// watchCustom does not wait for the CRD: until it is installed there are just no such objects.
// Nor does it wait for the right to read any but Queues, without which every quota would be broken.
func watchCustom[T metav1.Object](d *driver, resource schema.GroupVersionResource, r reading[T], transform cache.TransformFunc) (*feed, error) {
	informer := dynamicinformer.NewFilteredDynamicInformer(d.dynamic, resource, metav1.NamespaceAll, 0, nil, nil).Informer()
	f, err := r.feed(informer, d.inbox)
	err = errors.Join(err, informer.SetTransform(transform), informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		if !apierrors.IsNotFound(err) && (!apierrors.IsForbidden(err) || resource == v1alpha1.Queues) {
			cache.DefaultWatchErrorHandler(ctx, r, err)
		} else if !f.absent.Swap(true) {
			klog.FromContext(ctx).Info("Going on without a custom resource until it can be read", "resource", resource.GroupResource(), "cause", err)
		}
	}))
	go func() {
		// An API server builds a custom resource's cache at the first request. It answers a short list meanwhile, but
		// tells a watch to come back in a second, and nothing is decided until then. The watch reports any error.
		_, _ = d.dynamic.Resource(resource).List(d.ctx, metav1.ListOptions{Limit: 1})
		informer.RunWithContext(d.ctx)
	}()
	return f, err
}
