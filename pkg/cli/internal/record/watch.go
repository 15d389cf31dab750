package record

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/klog/v2"
)

// watcher feeds a history from a cluster.
type watcher struct {
	client    kubernetes.Interface
	namespace string
	messages  io.Writer
	// changed holds a token while the history has news that has not been saved.
	changed chan struct{}

	mutex   sync.Mutex
	history *history
}

func newWatcher(connection *genericclioptions.ConfigFlags, messages io.Writer) (*watcher, error) {
	config, err := connection.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	config.ContentType = runtime.ContentTypeProtobuf
	w := &watcher{namespace: *connection.Namespace, messages: messages, changed: make(chan struct{}, 1), history: newHistory()}
	w.touch()
	w.client, err = kubernetes.NewForConfig(config)
	return w, err
}

func (w *watcher) touch() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *watcher) tables() *tables {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.history.tables()
}

// news is what an informer says of an object.
type news struct {
	at time.Time
	// listed is set if it was there before the recording.
	listed bool
	gone   bool
	// missed is set if it went while the watch was broken, so that this is not its last state.
	missed bool
}

// source is one kind of object. Only a T is kept of each.
type source[O runtime.Object, T metav1.Object] struct {
	api                 cache.Getter
	resource, namespace string
	// loss is what the tables lack without it. It is empty for one that they cannot do without.
	loss string
	read func(O) T
	take func(T, news)
}

func whole[O metav1.Object](object O) O {
	object.SetManagedFields(nil)
	return object
}

// identity is the least that an informer can keep.
func identity(object *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: object.Namespace, Name: object.Name, UID: object.UID, ResourceVersion: object.ResourceVersion, CreationTimestamp: object.CreationTimestamp,
	}
}

// start returns once all that exists has been read. Pods come last, after all that explains them.
func (w *watcher) start(ctx context.Context) error {
	const noClaims = "GPUs that are claimed may be missed"
	h, core, dra := w.history, w.client.CoreV1().RESTClient(), w.client.ResourceV1().RESTClient()
	for _, s := range []interface {
		start(context.Context, *watcher) error
	}{
		source[*corev1.Node, *machine]{core, "nodes", "", "", readMachine, h.takeMachine},
		source[*corev1.Namespace, *corev1.Namespace]{core, "namespaces", "", "their labels name no queue", whole[*corev1.Namespace], h.takeNamespace},
		source[*batchv1.Job, *submission]{w.client.BatchV1().RESTClient(), "jobs", w.namespace, "a Job arrives with its first pod", readSubmission, h.takeJob},
		source[*resourceapi.DeviceClass, *resourceapi.DeviceClass]{dra, "deviceclasses", "", noClaims, whole[*resourceapi.DeviceClass], h.devices.takeClass},
		source[*resourceapi.ResourceSlice, *resourceapi.ResourceSlice]{dra, "resourceslices", "", noClaims, whole[*resourceapi.ResourceSlice], h.devices.takeSlice},
		source[*resourceapi.ResourceClaimTemplate, *resourceapi.ResourceClaimTemplate]{
			dra, "resourceclaimtemplates", w.namespace, noClaims, whole[*resourceapi.ResourceClaimTemplate], h.devices.takeTemplate,
		},
		source[*resourceapi.ResourceClaim, *resourceapi.ResourceClaim]{dra, "resourceclaims", w.namespace, noClaims, whole[*resourceapi.ResourceClaim], h.devices.takeClaim},
		source[*corev1.Pod, *sighting]{core, "pods", w.namespace, "", sight, h.takePod},
	} {
		if err := s.start(ctx, w); err != nil {
			return err
		}
	}
	w.checkNamespace()
	return nil
}

// checkNamespace only warns, since the namespace may be yet to come. Without the right to list them, none is known.
func (w *watcher) checkNamespace() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if _, found := w.history.queues[w.namespace]; !found && w.namespace != "" && len(w.history.queues) > 0 {
		fmt.Fprintf(w.messages, "There is no namespace %q, so there are no pods to record.\n", w.namespace)
	}
}

func (s source[O, T]) start(ctx context.Context, w *watcher) error {
	// An informer would try for ever where the cause is a wrong address or a missing right.
	lists := cache.NewListWatchFromClient(s.api, s.resource, s.namespace, fields.Everything())
	switch _, err := lists.ListWithContext(ctx, metav1.ListOptions{Limit: 1}); {
	case err == nil:
	case s.loss != "" && apierrors.IsNotFound(err):
		return nil // Kubernetes before 1.34 has no such API.
	case s.loss != "" && apierrors.IsForbidden(err):
		fmt.Fprintf(w.messages, "There is no right to list %s, so %s. The role in deploy/record.yaml has it.\n", s.resource, s.loss)
		return nil
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w; the role in deploy/record.yaml has the rights that are needed", err)
	default:
		return fmt.Errorf("listing %s: %w", s.resource, err)
	}
	broke := func(err error) {
		if ctx.Err() == nil {
			fmt.Fprintf(w.messages, "The watch of %s broke, and will be tried again: %v\n", s.resource, err)
		}
	}
	var example O
	informer := cache.NewSharedInformer(resuming{lists, broke}, example, 0)
	handler, err := informer.AddEventHandler(s.handler(w))
	if err := errors.Join(err, informer.SetTransform(func(object any) (any, error) {
		if full, ok := object.(O); ok {
			return s.read(full), nil
		}
		return object, nil
	}), informer.SetWatchErrorHandlerWithContext(func(_ context.Context, _ *cache.Reflector, err error) { broke(err) })); err != nil {
		return err
	}
	go informer.RunWithContext(klog.NewContext(ctx, klog.Logger{}))
	cache.WaitForCacheSync(ctx.Done(), handler.HasSynced)
	return ctx.Err()
}

// resuming takes up a broken watch where it stopped, for as long as the API server can. By itself an informer would
// often list again, and never learn of a pod that came and went in between.
type resuming struct {
	*cache.ListWatch
	broke func(error)
}

// IsWatchListSemanticsUnSupported has the informer list first, so that every watch has a version to start from.
func (resuming) IsWatchListSemanticsUnSupported() bool { return true }

func (r resuming) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	var failing bool
	return watchtools.NewRetryWatcherWithContext(ctx, options.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			events, err := r.ListWatch.WatchWithContext(ctx, options)
			if err != nil && !failing {
				r.broke(err)
			}
			failing = err != nil
			return events, err
		},
	})
}

func (s source[O, T]) handler(w *watcher) cache.ResourceEventHandler {
	tell := func(object any, n news) {
		n.at = time.Now()
		w.mutex.Lock()
		defer w.mutex.Unlock()
		s.take(object.(T), n)
		w.touch()
	}
	return cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, listed bool) { tell(object, news{listed: listed}) },
		UpdateFunc: func(old, object any) {
			// A new list shows a name that was used again as a change.
			if old.(T).GetUID() != object.(T).GetUID() {
				tell(old, news{gone: true, missed: true})
			}
			tell(object, news{})
		},
		DeleteFunc: func(object any) {
			last, missed := object.(cache.DeletedFinalStateUnknown)
			if missed {
				object = last.Obj
			}
			tell(object, news{gone: true, missed: missed})
		},
	}
}
