package provisioning

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
)

const (
	// lookEvery is how soon the API is noticed once it is served.
	lookEvery = 5 * time.Second
	// answerWithin is how long a request may stay without any condition. Cluster Autoscaler looks every 10 seconds by default,
	// but takes up only one request at a time, and passes over a class that it does not know.
	answerWithin = 5 * time.Minute
	// fillWithin is how long a request of the default class may stay unfilled. The autoscaler would try for a week, even where no
	// one node group could ever fill it. A class that queues for capacity is meant to wait.
	fillWithin = 15 * time.Minute
)

// Run keeps the requests in step until the context ends. Only the leader may call it, once every gang has had a turn:
// it deletes the requests that no gang is known to want.
func (r *Requester) Run(ctx context.Context) {
	if r.class == "" {
		return
	}
	go wait.Until(r.forgetGone, time.Minute, ctx.Done())
	context.AfterFunc(ctx, r.queue.ShutDown)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		klog.FromContext(ctx).V(4).Info("Making no ProvisioningRequests for now", "cause", r.follow(ctx))
	}, lookEvery)
}

// follow works for as long as the API is served, and returns why it is not.
func (r *Requester) follow(ctx context.Context) error {
	own := func(options *metav1.ListOptions) { options.LabelSelector = managedByLabel + "=" + managedBy }
	_, err := r.dynamic.Resource(requests).List(ctx, metav1.ListOptions{Limit: 1})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		r.setServed(false)
	}
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	informer := dynamicinformer.NewFilteredDynamicInformer(r.dynamic, requests, metav1.NamespaceAll, 0, nil, own).Informer()
	enqueue := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil && IsOwn(name.Name) {
			r.queue.Add(name)
		}
	}
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: enqueue, DeleteFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) }})
	err = errors.Join(err, informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			stop(err)
		}
	}))
	if err != nil {
		return err
	}
	go informer.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return context.Cause(ctx)
	}
	r.setServed(true)
	defer r.setServed(false)
	// An item that names no request wakes the loop below, so that it can end.
	context.AfterFunc(ctx, func() { r.queue.Add(cache.ObjectName{}) })
	for ctx.Err() == nil {
		name, _ := r.queue.Get()
		if err := r.sync(ctx, name, informer.GetStore()); err == nil || ctx.Err() != nil {
			r.queue.Forget(name)
		} else {
			klog.FromContext(ctx).Error(err, "Could not write a ProvisioningRequest", "request", name)
			r.queue.AddRateLimited(name)
		}
		r.queue.Done(name)
	}
	return context.Cause(ctx)
}

func (r *Requester) sync(ctx context.Context, name cache.ObjectName, store cache.Store) error {
	open, mayCreate := r.wanted(name)
	item, _, _ := store.GetByKey(name.String()) // A store in memory never fails.
	raw, exists := item.(*unstructured.Unstructured)
	switch {
	case !exists && !mayCreate:
		return nil
	case !exists:
		return r.create(ctx, open)
	}
	var stored provisioningRequest
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, &stored)
	if err != nil {
		return err
	}
	deadline, limited := stored.deadline()
	switch {
	case open == nil || meta.IsStatusConditionTrue(stored.Status.Conditions, bookingExpired): // A gang that still waits then asks again.
		return r.remove(ctx, &stored)
	case limited && !deadline.After(time.Now()):
		klog.FromContext(ctx).Info("A ProvisioningRequest has failed or is overdue, so its pods ask for nodes one by one", "request", name)
		r.decline(open)
	case limited:
		r.queue.AddAfter(name, time.Until(deadline))
	}
	return nil
}

// deadline is when Muster stops waiting for the request, if it ever does.
func (p *provisioningRequest) deadline() (_ time.Time, limited bool) {
	switch conditions := p.Status.Conditions; {
	case meta.IsStatusConditionTrue(conditions, failed):
		return time.Time{}, true
	case len(conditions) == 0:
		return p.CreationTimestamp.Add(answerWithin), true
	case p.Spec.ProvisioningClassName == policy.DefaultProvisioningClass && !meta.IsStatusConditionTrue(conditions, provisioned):
		return p.CreationTimestamp.Add(fillWithin), true
	}
	return time.Time{}, false
}

// create writes the templates first, since the autoscaler takes a request without them for a fault.
func (r *Requester) create(ctx context.Context, open *request) error {
	object, templates := open.objects(r.class)
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	for _, template := range templates {
		if err == nil || apierrors.IsAlreadyExists(err) {
			_, err = r.client.CoreV1().PodTemplates(template.Namespace).Create(ctx, template, metav1.CreateOptions{})
		}
	}
	if err == nil || apierrors.IsAlreadyExists(err) {
		_, err = r.dynamic.Resource(requests).Namespace(object.Namespace).Create(ctx, &unstructured.Unstructured{Object: content}, metav1.CreateOptions{})
	}
	switch {
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
		klog.FromContext(ctx).Info("A ProvisioningRequest is refused, so its pods ask for nodes one by one", "request", open.name, "cause", err)
		r.decline(open)
		return r.removeTemplates(ctx, object)
	case apierrors.IsAlreadyExists(err):
		return nil
	}
	return err
}

func (r *Requester) remove(ctx context.Context, stored *provisioningRequest) error {
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(stored.UID))}
	err := r.dynamic.Resource(requests).Namespace(stored.Namespace).Delete(ctx, stored.Name, options)
	if apierrors.IsConflict(err) { // The watch is behind, and the templates are those of a later request.
		return nil
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	return r.removeTemplates(ctx, stored)
}

func (r *Requester) removeTemplates(ctx context.Context, request *provisioningRequest) error {
	for _, set := range request.Spec.PodSets {
		// A tenant may have written the request, and it must not have Muster delete anyone's own template.
		if !IsOwn(set.PodTemplateRef.Name) {
			continue
		}
		err := r.client.CoreV1().PodTemplates(request.Namespace).Delete(ctx, set.PodTemplateRef.Name, metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return err
		}
	}
	return nil
}
