package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

const (
	spine = "network.topology.nvidia.com/spine"
	leaf  = "network.topology.nvidia.com/leaf"
	// gpuCount is on the sandbox's own nodes, and not on those that a subtest adds.
	gpuCount = "nvidia.com/gpu.count"
)

// controlPlane is a sandbox with no Muster, which the subtests of one test use in turn.
type controlPlane struct {
	client  *kubernetes.Clientset
	dynamic dynamic.Interface
	mapper  meta.RESTMapper
	// kubeconfig is that of the account in deploy/rbac.yaml.
	kubeconfig string
	// admin is the path of an administrator's.
	admin   string
	tenants atomic.Int32
}

// startControlPlane starts one with no nodes.
func startControlPlane(t testing.TB, flags ...string) *controlPlane {
	t.Helper()
	return startFleet(t, append(flags, "--nodes", file(t, "nodes.csv", "name\n"))...)
}

// startFleet starts one with the nodes that the flags give. They stay from one subtest to the next.
func startFleet(t testing.TB, flags ...string) *controlPlane {
	t.Helper()
	p := startUninstalled(t, flags...)
	check(t, p.applyIn(t.Context(), metav1.NamespaceSystem, read(t, "../deploy/rbac.yaml")+"---\n"+read(t, "../deploy/policy.yaml")+`---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 100}`))
	p.kubeconfig = p.kubeconfigOf(t, metav1.NamespaceSystem, "muster-scheduler", nil)
	return p
}

// startUninstalled starts one that has nothing of Muster but the CRDs.
func startUninstalled(t testing.TB, flags ...string) *controlPlane {
	t.Helper()
	client, admin := command(t, append([]string{"up", "--scheduler=none"}, flags...)...).connect(t)
	connection, err := clientcmd.BuildConfigFromFlags("", admin)
	check(t, err)
	connection.QPS = -1
	groups, err := restmapper.GetAPIGroupResources(client.Discovery())
	check(t, err)
	return &controlPlane{client: client, admin: admin, dynamic: dynamic.NewForConfigOrDie(connection), mapper: restmapper.NewDiscoveryRESTMapper(groups)}
}

// kubeconfigOf returns the path of a service account's, whose token is bound to that object, if any.
func (p *controlPlane) kubeconfigOf(t testing.TB, namespace, account string, bound *authenticationv1.BoundObjectReference) string {
	t.Helper()
	token, err := p.client.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), account,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: bound}}, metav1.CreateOptions{})
	check(t, err)
	config, err := clientcmd.LoadFromFile(p.admin)
	check(t, err)
	for name := range config.AuthInfos {
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: token.Status.Token}
	}
	path := file(t, "kubeconfig", "")
	check(t, clientcmd.WriteToFile(*config, path))
	return path
}

// cluster is one subtest's use of a control plane. Its pods, claims and nodes go when it ends.
type cluster struct {
	*controlPlane
	t         testing.TB
	namespace string
}

func (p *controlPlane) run(t *testing.T, name string, test func(*cluster)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		c := &cluster{controlPlane: p, t: t, namespace: fmt.Sprint("team-", p.tenants.Add(1))}
		c.apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + c.namespace + "}}")
		c.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
		defer c.clear()
		test(c)
	})
}

func (c *cluster) clear() {
	ctx, all := c.t.Context(), metav1.ListOptions{}
	if c.t.Failed() {
		for _, pod := range c.pods("") {
			c.t.Logf("%s is %s on %q: %s", pod.Name, pod.Status.Phase, pod.Spec.NodeName, why(&pod))
		}
	}
	background := metav1.DeletePropagationBackground
	check(c.t, c.client.BatchV1().Jobs(c.namespace).DeleteCollection(ctx, metav1.DeleteOptions{PropagationPolicy: &background}, all))
	check(c.t, c.client.AppsV1().Deployments(c.namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, all))
	check(c.t, c.client.AppsV1().ReplicaSets(c.namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, all))
	eventually(c.t, "the pods are gone", func() bool {
		check(c.t, c.client.CoreV1().Pods(c.namespace).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), all))
		return len(c.pods("")) == 0
	})
	check(c.t, c.client.ResourceV1().ResourceClaims(c.namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, all))
	eventually(c.t, "the devices are free", func() bool { return len(c.allocated("")) == 0 })
	check(c.t, c.dynamic.Resource(v1alpha1.Gangs).Namespace(c.namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, all))
	check(c.t, c.dynamic.Resource(v1alpha1.Bookings).DeleteCollection(ctx, metav1.DeleteOptions{}, all))
	check(c.t, c.dynamic.Resource(v1alpha1.Queues).DeleteCollection(ctx, metav1.DeleteOptions{}, all))
	check(c.t, c.client.CoreV1().Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "!" + gpuCount}))
}

func (c *cluster) apply(text string) {
	c.t.Helper()
	check(c.t, c.try(text))
}

func (c *cluster) try(text string) error { return c.applyIn(c.t.Context(), c.namespace, text) }

// applyIn applies YAML documents, as `kubectl apply --server-side` would.
func (p *controlPlane) applyIn(ctx context.Context, namespace, text string) error {
	for documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		var object unstructured.Unstructured
		if err := documents.Decode(&object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else if len(object.Object) == 0 {
			continue
		}
		mapping, err := p.mapper.RESTMapping(object.GroupVersionKind().GroupKind(), object.GroupVersionKind().Version)
		if err != nil {
			return err
		}
		var scope string
		if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
			scope = namespace
		}
		if _, err := p.dynamic.Resource(mapping.Resource).Namespace(scope).
			Apply(ctx, object.GetName(), &object, metav1.ApplyOptions{FieldManager: "test", Force: true}); err != nil {
			return err
		}
	}
}

// node adds a node with 8 GPUs and 64 CPUs. Labels come in pairs.
func (c *cluster) node(name string, labels ...string) {
	c.t.Helper()
	room := corev1.ResourceList{"cpu": resource.MustParse("64"), "memory": resource.MustParse("1Ti"), "pods": resource.MustParse("110"), "nvidia.com/gpu": resource.MustParse("8")}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status:     corev1.NodeStatus{Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	for pair := range slices.Chunk(labels, 2) {
		node.Labels[pair[0]] = pair[1]
	}
	node, err := c.client.CoreV1().Nodes().Create(c.t.Context(), node, metav1.CreateOptions{})
	eventually(c.t, "the node has no taint", func() bool {
		check(c.t, err)
		ready := len(node.Spec.Taints) == 0
		node, err = c.client.CoreV1().Nodes().Get(c.t.Context(), name, metav1.GetOptions{})
		return ready
	})
}

// fleet adds nodes n0, n1 and so on, two leaves to a spine.
func (c *cluster) fleet(leaves, nodesEach int) {
	c.t.Helper()
	for i := range leaves * nodesEach {
		c.node(fmt.Sprint("n", i), spine, strconv.Itoa(i/nodesEach/2), leaf, strconv.Itoa(i/nodesEach))
	}
}

// offer adds an extended resource to a node, as a device plugin would.
func (c *cluster) offer(node, name string, amount int) {
	c.t.Helper()
	_, err := c.client.CoreV1().Nodes().PatchStatus(c.t.Context(), node, fmt.Appendf(nil, `{"status":{"capacity":{%[1]q:"%[2]d"},"allocatable":{%[1]q:"%[2]d"}}}`, name, amount))
	check(c.t, err)
}

// taint replaces a node's taints with a JSON list.
func (c *cluster) taint(node, taints string) {
	c.t.Helper()
	_, err := c.client.CoreV1().Nodes().Patch(c.t.Context(), node, types.MergePatchType, []byte(`{"spec":{"taints":`+taints+`}}`), metav1.PatchOptions{})
	check(c.t, err)
}

// complaint matches Muster's own errors, and a right that deploy/rbac.yaml lacks. kube-scheduler also
// logs errors that are harmless, as when a busy API server cuts a watch short.
var complaint = regexp.MustCompile(`"Could not |is forbidden: User|panic`)

// scheduler is a running muster-scheduler.
type scheduler struct {
	*exec.Cmd
	log bytes.Buffer
	// cutOff is set where the test makes its writes fail.
	cutOff bool
}

// schedule starts muster-scheduler. A profile is YAML to add to that of `muster`, or empty for no --config.
func (c *cluster) schedule(profile string, flags ...string) *scheduler {
	c.t.Helper()
	flags = append([]string{"--kubeconfig", c.kubeconfig, "--secure-port=0", "--leader-elect=false"}, flags...)
	if profile != "" {
		flags = append(flags, "--config", configFile(c.t, "profiles: [{schedulerName: muster, "+profile+"}]"))
	}
	return c.startScheduler(flags...)
}

// startScheduler starts it with just those flags.
func (c *cluster) startScheduler(flags ...string) *scheduler {
	c.t.Helper()
	return c.startBinary(binary(c.t, "muster-scheduler"), flags...)
}

// startBinary starts any build of the scheduler.
func (c *cluster) startBinary(path string, flags ...string) *scheduler {
	c.t.Helper()
	s := &scheduler{Cmd: exec.Command(path, flags...)}
	s.Stderr = &s.log
	check(c.t, s.Start())
	c.t.Cleanup(func() {
		s.kill()
		if c.t.Failed() || !s.cutOff && complaint.Match(s.log.Bytes()) {
			c.t.Errorf("the scheduler's log:\n%s", &s.log)
		}
	})
	return s
}

func (s *scheduler) kill() {
	if s.ProcessState == nil {
		_ = s.Process.Kill()
		_ = s.Wait() // It reports the signal.
	}
}

func configFile(t testing.TB, body string) string {
	t.Helper()
	return file(t, "config.yaml", "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"+body+"\n")
}
