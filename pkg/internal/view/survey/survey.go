// Package survey lists what an overview is made from, with whatever rights the user has.
package survey

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

// Everything is all that an overview can use.
var Everything = []overview.Resource{
	overview.Gangs, overview.Pods, overview.Nodes, overview.Namespaces, overview.Queues, overview.Bookings, overview.GPUNodes,
	overview.Classes, overview.Slices, overview.Claims, overview.Leases,
}

// Reader reads one cluster.
type Reader struct {
	Client  kubernetes.Interface
	Dynamic dynamic.Interface
	// Mapper knows short names too.
	Mapper meta.RESTMapper
	// Home is the namespace of --namespace, or else of the context.
	Home string
}

// New makes no request.
func New(connection genericclioptions.RESTClientGetter) (*Reader, error) {
	config, err := connection.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.ContentType, config.QPS, config.WarningHandlerWithContext = runtime.ContentTypeProtobuf, -1, rest.NoWarnings{}
	r := &Reader{}
	var errs [4]error
	r.Client, errs[0] = kubernetes.NewForConfig(config)
	r.Dynamic, errs[1] = dynamic.NewForConfig(config)
	r.Mapper, errs[2] = connection.ToRESTMapper()
	r.Home, _, errs[3] = connection.ToRawKubeConfigLoader().Namespace()
	return r, errors.Join(errs[:]...)
}

// Read lists those resources at once: gangs, pods and claims in that namespace, or with none in all.
// A missing right, and any resource that is not asked for, is a gap. So is a fault, unless it is with pods or the only resource.
func (r *Reader) Read(ctx context.Context, namespace string, resources ...overview.Resource) (*overview.Objects, error) {
	o := &overview.Objects{Namespace: namespace}
	errs := make([]error, len(Everything))
	var group sync.WaitGroup
	for i, resource := range Everything {
		errs[i] = errUnasked
		if slices.Contains(resources, resource) {
			group.Go(func() { errs[i] = r.read(ctx, o, resource) })
		}
	}
	group.Go(func() { o.Site = r.Site(ctx) })
	group.Wait()
	for i, err := range errs {
		switch resource := Everything[i]; {
		case err == nil || apierrors.IsNotFound(err) && resource != overview.Pods && resource != overview.Gangs:
		case apierrors.IsForbidden(err) || apierrors.IsNotFound(err) && resource == overview.Gangs:
			o.Gaps = append(o.Gaps, NewGap(resource, err))
		case !errors.Is(err, errUnasked) && (resource == overview.Pods || len(resources) == 1):
			return nil, fmt.Errorf("listing %s: %w", resource, err)
		default:
			o.Gaps = append(o.Gaps, NewGap(resource, err))
		}
	}
	return o, nil
}

// NewGap names the cause of a list that has failed.
func NewGap(resource overview.Resource, err error) overview.Gap {
	switch {
	case apierrors.IsForbidden(err):
		return overview.Gap{Resource: resource, Cause: overview.Forbidden}
	case apierrors.IsNotFound(err):
		return overview.Gap{Resource: resource, Cause: overview.NotInstalled}
	}
	return overview.Gap{Resource: resource, Cause: err.Error()}
}

// Unasked is the cause of a gap that the caller chose.
const Unasked = "not asked for"

var errUnasked = errors.New(Unasked)

func (r *Reader) read(ctx context.Context, o *overview.Objects, resource overview.Resource) (err error) {
	core, dra := r.Client.CoreV1(), r.Client.ResourceV1()
	switch resource {
	case overview.Pods:
		return List(ctx, &o.Pods, core.Pods(o.Namespace).List, "")
	case overview.Nodes:
		return List(ctx, &o.Nodes, core.Nodes().List, "")
	case overview.Classes:
		return List(ctx, &o.Classes, dra.DeviceClasses().List, "")
	case overview.Slices:
		return List(ctx, &o.Slices, dra.ResourceSlices().List, "")
	case overview.Claims:
		return List(ctx, &o.Claims, dra.ResourceClaims(o.Namespace).List, "")
	case overview.Gangs:
		return ListGangs(ctx, &o.Gangs, r.Client, o.Namespace)
	case overview.Queues:
		return listCustom(ctx, &o.Queues, core.RESTClient(), v1alpha1.Queues, metav1.NamespaceAll)
	case overview.Bookings:
		return listCustom(ctx, &o.Bookings, core.RESTClient(), v1alpha1.Bookings, metav1.NamespaceAll)
	case overview.GPUNodes:
		return listCustom(ctx, &o.GPUNodes, core.RESTClient(), v1alpha1.GPUNodes, metav1.NamespaceAll)
	case overview.Namespaces:
		// A role in a namespace may give the right to get that one.
		err = List(ctx, &o.Namespaces, core.Namespaces().List, "")
		if apierrors.IsForbidden(err) && o.Namespace != "" {
			if own, err := core.Namespaces().Get(ctx, o.Namespace, metav1.GetOptions{}); err == nil {
				o.Namespaces = []*corev1.Namespace{own}
				return nil
			}
		}
	case overview.Leases:
		leases := r.Client.CoordinationV1().Leases
		err = List(ctx, &o.Leases, leases(metav1.NamespaceAll).List, "metadata.name="+overview.LeaseName)
		if apierrors.IsForbidden(err) {
			if usual, err := leases(metav1.NamespaceSystem).Get(ctx, overview.LeaseName, metav1.GetOptions{}); err == nil {
				o.Leases = append(o.Leases, usual)
				return nil
			}
		}
	}
	return err
}

// pageSize bounds the API server's memory, and keeps 40,000 pods to a few round trips.
const pageSize = 5000

// List sets into to the objects that a field selector matches. On an error it leaves into alone.
func List[T metav1.Object, L runtime.Object](ctx context.Context, into *[]T, list func(context.Context, metav1.ListOptions) (L, error), fields string) error {
	var all []T
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	err := pages.EachListItem(ctx, metav1.ListOptions{FieldSelector: fields, Limit: pageSize}, func(item runtime.Object) error {
		object := item.(T)
		object.SetManagedFields(nil)
		all = append(all, object)
		return nil
	})
	if err == nil {
		*into = all
	}
	return err
}

// ListGangs is List for the Gang objects of one namespace, or with none of all.
func ListGangs(ctx context.Context, into *[]*v1alpha1.Gang, client kubernetes.Interface, namespace string) error {
	return listCustom(ctx, into, client.CoreV1().RESTClient(), v1alpha1.Gangs, namespace)
}

// listCustom decodes each object by itself, where the generated client would fail the whole list for one that is malformed.
// That is also several times quicker than by way of a dynamic client.
func listCustom[T any](ctx context.Context, into *[]*T, client rest.Interface, resource schema.GroupVersionResource, namespace string) error {
	var all []*T
	for next := ""; ; {
		text, err := client.Get().AbsPath("/apis", resource.Group, resource.Version).NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource).
			SetHeader("Accept", runtime.ContentTypeJSON).Param("limit", strconv.Itoa(pageSize)).Param("continue", next).DoRaw(ctx)
		if err != nil {
			return err
		}
		var page struct {
			Metadata metav1.ListMeta
			Items    []json.RawMessage
		}
		if err := json.Unmarshal(text, &page); err != nil {
			return err
		}
		for _, item := range page.Items {
			object := new(T)
			_ = json.Unmarshal(item, object) // The metadata comes first, so a malformed object still has its name.
			all = append(all, object)
		}
		next = page.Metadata.Continue
		if next == "" {
			*into = all
			return nil
		}
	}
}
