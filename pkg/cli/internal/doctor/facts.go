package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/buildinfo"
)

// seen is the outcome of one read. What does not exist is no error, and is nil.
type seen[T any] struct {
	value T
	err   error
}

// queue leaves the spec as it came, so that one which cannot be decoded hides no other.
type queue struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage      `json:"spec"`
	Status            v1alpha1.QueueStatus `json:"status"`
}

type facts struct {
	chartContents
	tenancy
	// own is this command's version, as a label.
	own    string
	server version.Info
	// now is the API server's time, since the clock of the user's machine may be far off.
	now time.Time

	lease       seen[*coordinationv1.Lease]
	system      seen[*corev1.Namespace]
	configs     seen[[]corev1.ConfigMap]
	deployments seen[[]appsv1.Deployment]
	daemonSets  seen[[]appsv1.DaemonSet]
	pods        seen[[]corev1.Pod]
	nodes       seen[[]corev1.Node]
	slices      seen[[]resourceapi.ResourceSlice]
	classes     seen[[]resourceapi.DeviceClass]
	gpuNodes    seen[[]v1alpha1.GPUNode]
	queues      seen[[]queue]

	// These three are by name.
	crds     map[string]seen[*definition]
	enforced map[string]seen[*admissionv1.ValidatingAdmissionPolicy]
	bindings map[string]seen[*admissionv1.ValidatingAdmissionPolicyBinding]
	filling  filling
	// rights has the viewer for the user, and each other component that is installed.
	rights map[component]seen[rightsDiff]
}

const patience = time.Minute

// gather fails only if the server does not answer at all.
func gather(ctx context.Context, config *rest.Config) (f *facts, err error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Timeout, config.WarningHandler = -1, cmp.Or(config.Timeout, patience), rest.NoWarnings{}
	var clock serverClock
	config.Wrap(clock.wrap)
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	f = &facts{own: buildinfo.Label()}
	f.chartContents, err = shipped()
	if err != nil {
		return nil, err
	}
	r := reader{ctx, client}
	if err := r.decode(r.get("/version"), &f.server); err != nil {
		return nil, fmt.Errorf("asking %s for its version: %w", config.Host, err)
	}
	// The time goes with the lease, which lasts seconds. Anything that is read later only looks younger.
	f.lease = one[coordinationv1.Lease](r, "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases", schedulerName)
	f.now = clock.now()

	var reads sync.WaitGroup
	labelled := func(path string) *rest.Request { return r.get(path).Param("labelSelector", ours) }
	reads.Go(func() { f.pods = all[corev1.Pod](r, labelled("/api/v1/pods")) })
	reads.Go(func() { f.nodes = all[corev1.Node](r, r.get("/api/v1/nodes")) })
	reads.Go(func() { f.slices = all[resourceapi.ResourceSlice](r, r.get("/apis/resource.k8s.io/v1/resourceslices")) })
	reads.Go(func() {
		f.gpuNodes = all[v1alpha1.GPUNode](r, r.get("/apis", v1alpha1.GroupVersion.String(), v1alpha1.GPUNodes.Resource))
	})
	f.system = one[corev1.Namespace](r, "/api/v1/namespaces", metav1.NamespaceSystem)
	f.queues = all[queue](r, r.get("/apis", v1alpha1.GroupVersion.String(), v1alpha1.Queues.Resource))
	reads.Go(func() { f.readTenancy(r) })
	f.classes = all[resourceapi.DeviceClass](r, r.get("/apis/resource.k8s.io/v1/deviceclasses"))
	// RBAC can grant a list by name, but not by label.
	f.configs = all[corev1.ConfigMap](r, labelled("/api/v1/configmaps").Param("fieldSelector", "metadata.name="+schedulerName))
	f.deployments = all[appsv1.Deployment](r, labelled("/apis/apps/v1/deployments"))
	f.daemonSets = all[appsv1.DaemonSet](r, labelled("/apis/apps/v1/daemonsets"))
	f.readInstalled(r)
	f.rights = r.rights(f)
	reads.Wait()
	return f, nil
}

func (f *facts) readInstalled(r reader) {
	const admission = "/apis/admissionregistration.k8s.io/v1/"
	f.crds = map[string]seen[*definition]{}
	f.enforced = map[string]seen[*admissionv1.ValidatingAdmissionPolicy]{}
	f.bindings = map[string]seen[*admissionv1.ValidatingAdmissionPolicyBinding]{}
	for _, d := range f.definitions {
		f.crds[d.Name] = one[definition](r, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", d.Name)
	}
	for _, p := range f.policies {
		f.enforced[p.Name] = one[admissionv1.ValidatingAdmissionPolicy](r, admission+"validatingadmissionpolicies", p.Name)
		f.bindings[p.Name] = one[admissionv1.ValidatingAdmissionPolicyBinding](r, admission+"validatingadmissionpolicybindings", p.Name)
	}
	f.filling.policy = one[admissionv1.MutatingAdmissionPolicy](r, admission+"mutatingadmissionpolicies", fillPolicy)
	f.filling.binding = one[admissionv1.MutatingAdmissionPolicyBinding](r, admission+"mutatingadmissionpolicybindings", fillPolicy)
}

// account is a service account.
type account struct{ namespace, name string }

func (a account) user() string { return "system:serviceaccount:" + a.namespace + ":" + a.name }

func (a account) identity() identity {
	return identity{a.user(), []string{everyone, "system:serviceaccounts", "system:serviceaccounts:" + a.namespace}}
}

// accountOf returns that of a component's pods. It is nil if the component is not installed.
func (f *facts) accountOf(c component) (*account, error) {
	for _, d := range f.deployments.value {
		if c == scheduler && componentOf(d.ObjectMeta) == c {
			return accountIn(d.Namespace, d.Spec.Template), nil
		}
	}
	for _, d := range f.daemonSets.value {
		if c == agent && componentOf(d.ObjectMeta) == c {
			return accountIn(d.Namespace, d.Spec.Template), nil
		}
	}
	return nil, map[component]error{scheduler: f.deployments.err, agent: f.daemonSets.err}[c]
}

func accountIn(namespace string, pod corev1.PodTemplateSpec) *account {
	return &account{namespace, cmp.Or(pod.Spec.ServiceAccountName, "default")}
}

// reader takes JSON, so that one function reads built-in and custom kinds, and only the fields that matter.
type reader struct {
	ctx    context.Context
	client kubernetes.Interface
}

func (r reader) get(path ...string) *rest.Request {
	return r.client.Discovery().RESTClient().Get().AbsPath(path...).SetHeader("Accept", "application/json")
}

func (r reader) decode(request *rest.Request, into any) error {
	result := request.Do(r.ctx)
	body, err := result.Raw()
	if err != nil {
		return result.Error() // It has the server's own message.
	}
	return json.Unmarshal(body, into)
}

func one[T any](r reader, path ...string) (s seen[*T]) {
	s.err = r.decode(r.get(path...), &s.value)
	if apierrors.IsNotFound(s.err) {
		s.err = nil
	}
	return s
}

func all[T any](r reader, request *rest.Request) seen[[]T] {
	var list struct {
		Items []T `json:"items"`
	}
	if err := r.decode(request, &list); err != nil && !apierrors.IsNotFound(err) {
		return seen[[]T]{err: err}
	}
	return seen[[]T]{value: list.Items}
}

// serverClock follows the Date header of the answers that pass through it.
type serverClock struct {
	next http.RoundTripper
	date atomic.Pointer[time.Time]
}

func (c *serverClock) wrap(next http.RoundTripper) http.RoundTripper {
	c.next = next
	return c
}

func (c *serverClock) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.next.RoundTrip(request)
	if err == nil {
		if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			c.date.Store(&date)
		}
	}
	return response, err
}

func (c *serverClock) now() time.Time { return *cmp.Or(c.date.Load(), new(time.Now())) }
