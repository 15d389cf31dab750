package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/pager"
	"k8s.io/kubernetes/pkg/features"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/heldtaint"
	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
	"github.com/muster-scheduler/muster/pkg/internal/kube/profiles"
	"github.com/muster-scheduler/muster/pkg/internal/kube/translation"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

// cluster is what was read of the cluster.
type cluster struct {
	client  kubernetes.Interface
	dynamic dynamic.Interface
	mapper  meta.RESTMapper

	config   *configuration
	objects  objects
	queues   named
	reports  []event.GPUNodeSet
	gangs    []*v1alpha1.Gang
	bookings []*unstructured.Unstructured
	// lists has the kinds of owner that have been asked for.
	lists map[schema.GroupVersionResource]listing
	notes notes
}

type named = map[types.NamespacedName]*unstructured.Unstructured

type listing struct {
	objects named
	err     error
}

// notes are sentences for the reader of a plan.
type notes []string

func (n *notes) add(format string, args ...any) { *n = append(*n, fmt.Sprintf(format, args...)) }

func (n notes) list() []string { return slices.Compact(slices.Sorted(slices.Values(n))) }

// readOnly holds even against a plugin of Kubernetes that should one day write as it answers.
type readOnly struct{ http.RoundTripper }

func (r readOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && !strings.HasSuffix(request.URL.Path, whoAmI) {
		return nil, errors.New("a plan changes nothing")
	}
	return r.RoundTripper.RoundTrip(request)
}

// connect also sets the feature gates as the scheduler would on that cluster.
func connect(ctx context.Context, flags genericclioptions.RESTClientGetter) (*cluster, error) {
	connection, err := flags.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	connection.QPS, connection.WarningHandler = -1, rest.NoWarnings{}
	connection.Wrap(func(next http.RoundTripper) http.RoundTripper { return readOnly{next} })
	version, _, err := profiles.Emulation(ctx, connection)
	if err != nil {
		return nil, err
	}
	if err := utilfeature.DefaultMutableFeatureGate.SetEmulationVersion(version); err != nil {
		return nil, err
	}
	c := &cluster{objects: objects{}, lists: map[schema.GroupVersionResource]listing{}}
	c.dynamic, err = dynamic.NewForConfig(connection)
	if err != nil {
		return nil, err
	}
	connection.ContentType = runtime.ContentTypeProtobuf
	c.client, err = kubernetes.NewForConfig(connection)
	if err != nil {
		return nil, err
	}
	c.mapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.client.Discovery()))
	return c, nil
}

// read lists all that the scheduler watches from its start. It tries every kind, to name all missing rights at once.
func (c *cluster) read(ctx context.Context) error {
	var mu sync.Mutex
	var refused missingRights
	var group errgroup.Group
	each := func(resource schema.GroupVersionResource, page pager.ListPageFunc, take func(object)) {
		group.Go(func() error {
			var found []object
			err := survey.List(ctx, &found, page, "")
			mu.Lock()
			defer mu.Unlock()
			if apierrors.IsForbidden(err) {
				refused = append(refused, resource.GroupResource())
			} else if err != nil && !apierrors.IsNotFound(err) { // The scheduler too does without a CRD.
				return fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
			}
			for _, o := range found {
				take(o)
			}
			return nil
		})
	}
	for _, b := range builtins {
		resource, _ := meta.UnsafeGuessKindToResource(b.kind())
		if resource.Resource != "devicetaintrules" || utilfeature.DefaultFeatureGate.Enabled(features.DRADeviceTaintRules) {
			each(resource, c.builtinPages(resource), c.takeBuiltin)
		}
	}
	c.queues = named{}
	each(v1alpha1.Queues, c.customPages(v1alpha1.Queues), func(o object) { c.queues[nameOf(o)] = o.(*unstructured.Unstructured) })
	each(v1alpha1.GPUNodes, c.customPages(v1alpha1.GPUNodes), func(o object) {
		c.reports = append(c.reports, translation.GPUNode(o.(*unstructured.Unstructured)))
	})
	group.Go(func() error { return errors.Join(c.readGangs(ctx), c.readBookings(ctx)) })
	if err := group.Wait(); err != nil || len(refused) == 0 {
		return err
	}
	return refused
}

// takeBuiltin keeps an object as the scheduler sees it. Muster's own pods ignore the taint that shows held room to others.
func (c *cluster) takeBuiltin(o object) {
	if node, ok := o.(*corev1.Node); ok {
		o = heldtaint.Without(node)
	}
	c.objects.put(o)
}

func (c *cluster) builtinPages(resource schema.GroupVersionResource) pager.ListPageFunc {
	root := "/apis"
	if resource.Group == "" {
		root = "/api"
	}
	return func(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
		return c.client.CoreV1().RESTClient().Get().AbsPath(path.Join(root, resource.Group, resource.Version, resource.Resource)).
			VersionedParams(&page, scheme.ParameterCodec).Do(ctx).Get()
	}
}

func (c *cluster) customPages(resource schema.GroupVersionResource) pager.ListPageFunc {
	return func(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
		return c.dynamic.Resource(resource).List(ctx, page)
	}
}

// failure is a lookup that the scheduler may well manage, so that a plan without it could be wrong.
type failure struct{ error }

// lookUp finds an owner or a group. An error that is no failure completes the sentence "the object ...".
func (c *cluster) lookUp(ctx context.Context, ref kinds.Reference) (*unstructured.Unstructured, error) {
	objects, name := c.queues, types.NamespacedName{Name: ref.Name}
	if ref.GroupKind != queueKind.GroupKind() {
		mapping, err := c.mapping(ref)
		if err != nil {
			return nil, err
		}
		found := c.list(ctx, mapping.Resource)
		if found.err != nil {
			return nil, failure{found.err}
		}
		objects = found.objects
		if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
			name.Namespace = ref.Namespace
		}
	}
	if o := objects[name]; o != nil && (ref.UID == "" || ref.UID == o.GetUID()) {
		return o, nil
	}
	return nil, translation.ErrMissing
}

func (c *cluster) list(ctx context.Context, resource schema.GroupVersionResource) listing {
	found, listed := c.lists[resource]
	if !listed {
		var objects []*unstructured.Unstructured
		found = listing{named{}, survey.List(ctx, &objects, c.customPages(resource), "")}
		if apierrors.IsForbidden(found.err) {
			found.err = missingRights{resource.GroupResource()}
		}
		for _, o := range objects {
			found.objects[nameOf(o)] = o
		}
		c.lists[resource] = found
	}
	return found
}

func (c *cluster) mapping(ref kinds.Reference) (*meta.RESTMapping, error) {
	mapping, err := c.mapper.RESTMapping(ref.GroupKind, ref.Versions...)
	if meta.IsNoMatchError(err) {
		return nil, translation.Unserved(ref)
	} else if err != nil {
		return nil, failure{err}
	}
	return mapping, nil
}

// missingRights are the resources that the user may not list.
type missingRights []schema.GroupResource

func (m missingRights) Error() string {
	byGroup := map[string][]string{}
	for _, r := range slices.SortedFunc(slices.Values(m), func(a, b schema.GroupResource) int { return cmp.Compare(a.Resource, b.Resource) }) {
		byGroup[r.Group] = append(byGroup[r.Group], r.Resource)
	}
	text := "a plan reads the whole cluster, and you may not. Ask to be bound to the ClusterRole muster-viewer, or for a ClusterRole with these rules:"
	for _, group := range slices.Sorted(maps.Keys(byGroup)) {
		text += fmt.Sprintf("\n  - {apiGroups: [%q], resources: [%s], verbs: [list]}", group, strings.Join(byGroup[group], ", "))
	}
	return text
}
