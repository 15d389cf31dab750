package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/nvmlstub"
)

// fastTiming lets a test see in seconds what takes minutes. The scheduler believes an agent for two heartbeats.
var fastTiming = []string{"--sample-every=200ms", "--quiet-after=1s", "--heartbeat-every=3s"}

// agent is muster-agent on a node whose driver, kubelet and kernel the test plays.
type agent struct {
	*exec.Cmd
	t       testing.TB
	plane   *controlPlane
	node    string
	driver  *nvmlstub.Stub
	kubelet *kubelet
	// kubeconfig is that of the account in deploy/agent.yaml, bound to a pod on the node.
	kubeconfig, logFile string
}

// agent starts one with fastTiming and 8 GPUs at 0% on a node that exists, and waits for its GPUNode.
func (c *cluster) agent(node string, flags ...string) *agent {
	c.t.Helper()
	a := c.equip(c.t, node, machineOf(node))
	a.start(slices.Concat(fastTiming, flags)...)
	a.await("it has 8 healthy GPUs", allHealthy)
	return a
}

func machineOf(node string) nvmlstub.Machine {
	machine := nvmlstub.NVSwitch(8)
	for i := range machine.GPUs {
		machine.GPUs[i].UUID = uuidOf(node, strconv.Itoa(i))
	}
	return machine
}

func uuidOf(node, index string) string { return "GPU-" + node + "-" + index }

func allHealthy(status v1alpha1.GPUNodeStatus) bool {
	return len(status.GPUs) == 8 && !slices.ContainsFunc(status.GPUs, func(gpu v1alpha1.GPU) bool { return gpu.Health.State != v1alpha1.Healthy })
}

// equip prepares all that an agent needs, with a driver that lacks the functions named.
func (p *controlPlane) equip(t testing.TB, node string, machine nvmlstub.Machine, without ...string) *agent {
	t.Helper()
	pod := "agent-" + node
	check(t, p.applyIn(t.Context(), metav1.NamespaceSystem, read(t, "../deploy/agent.yaml")+fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {nodeName: %s, serviceAccountName: muster-agent, containers: [{name: agent, image: none}]}}`, pod, node)))
	a := &agent{
		t: t, plane: p, node: node, driver: nvmlstub.New(t, machine, without...), kubelet: p.startKubelet(t, node), logFile: file(t, "log", ""),
		kubeconfig: p.agentAccount(t, &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod}),
	}
	t.Cleanup(func() {
		a.kill()
		if t.Failed() {
			t.Logf("the log of the agent on %s:\n%s", node, read(t, a.logFile))
		}
		// Either may have gone with the node.
		for _, err := range []error{
			p.client.CoreV1().Pods(metav1.NamespaceSystem).Delete(context.Background(), pod, *metav1.NewDeleteOptions(0)),
			p.dynamic.Resource(v1alpha1.GPUNodes).Delete(context.Background(), node, metav1.DeleteOptions{}),
		} {
			if !apierrors.IsNotFound(err) {
				check(t, err)
			}
		}
	})
	return a
}

// agentAccount returns a kubeconfig whose token is bound to that object, if any.
func (p *controlPlane) agentAccount(t testing.TB, bound *authenticationv1.BoundObjectReference) string {
	t.Helper()
	return p.kubeconfigOf(t, metav1.NamespaceSystem, "muster-agent", bound)
}

// agentCommand leaves no path at its default, so that a test never sees the machine that it runs on.
func agentCommand(t testing.TB, driver *nvmlstub.Stub, flags ...string) *exec.Cmd {
	t.Helper()
	none := filepath.Join(t.TempDir(), "none")
	command := exec.Command(binary(t, "muster-agent"), append([]string{
		"--nvml-library", driver.Library, "--host-root", none, "--sysfs-root", driver.Sysfs, "--kubeconfig", none, "--pod-resources-socket", none, "--cgroup-root", none,
		"--boot-id-file", file(t, "boot_id", "first\n"),
	}, flags...)...)
	command.Env = append(os.Environ(), driver.Env())
	return command
}

func (a *agent) start(flags ...string) {
	a.t.Helper()
	log, err := os.Create(a.logFile)
	check(a.t, err)
	defer log.Close()
	a.Cmd = agentCommand(a.t, a.driver, append([]string{
		"--node-name", a.node, "--kubeconfig", a.kubeconfig, "--metrics-address", "127.0.0.1:0",
		"--pod-resources-socket", a.kubelet.socket, "--cgroup-root", a.kubelet.cgroups,
	}, flags...)...)
	a.Stderr = log
	check(a.t, a.Start())
}

// kill gives the agent no chance of a last word. One that has ended by itself fails the test.
func (a *agent) kill() {
	if a.Cmd != nil && a.ProcessState == nil {
		_ = a.Process.Kill()
		if err := a.Wait(); a.ProcessState.Exited() {
			a.t.Errorf("the agent on %s ended by itself: %v", a.node, err)
		}
	}
}

// use sets the utilization of those GPUs, or of all.
func (a *agent) use(percent int, gpus ...int) { a.driver.SetUtilization(percent, gpus...) }

func (a *agent) xid(gpu int, code uint64) { a.driver.Xid(gpu, code) }

// lose has a GPU fall off the bus.
func (a *agent) lose(gpu int) {
	a.driver.Change(func(m *nvmlstub.Machine) { m.GPUs[gpu].Fault = nvmlstub.Lost })
}

// starve has the pods of that name wait half the time for "cpu", "memory" or "io", from now on. An empty input ends it.
func (a *agent) starve(pod, input string) {
	a.kubelet.mu.Lock()
	defer a.kubelet.mu.Unlock()
	a.kubelet.starved[pod] = input
}

// status is empty while there is no GPUNode.
func (a *agent) status() v1alpha1.GPUNodeStatus {
	a.t.Helper()
	var gpuNode v1alpha1.GPUNode
	if object, err := a.plane.dynamic.Resource(v1alpha1.GPUNodes).Get(a.t.Context(), a.node, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		check(a.t, err)
		check(a.t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &gpuNode))
	}
	return gpuNode.Status
}

// await returns the first status of which something holds.
func (a *agent) await(what string, holds func(v1alpha1.GPUNodeStatus) bool) (status v1alpha1.GPUNodeStatus) {
	a.t.Helper()
	defer func() {
		if a.t.Failed() {
			a.t.Logf("the status of %s: %+v", a.node, status)
		}
	}()
	eventually(a.t, "the GPUNode "+a.node+" says that "+what, func() bool {
		status = a.status()
		return holds(status)
	})
	return status
}

// address is where the agent serves.
func (a *agent) address() string {
	a.t.Helper()
	var address []string
	eventually(a.t, "the agent serves", func() bool {
		address = regexp.MustCompile(`address="(127\.0\.0\.1:\d+)"`).FindStringSubmatch(read(a.t, a.logFile))
		return address != nil
	})
	return address[1]
}

// get fails the test unless the agent answers with 200.
func (a *agent) get(path string) string {
	a.t.Helper()
	response, err := http.Get("http://" + a.address() + path)
	check(a.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		a.t.Fatalf("%s: %s: %v", path, response.Status, err)
	}
	return string(body)
}

// metric returns the value of a series, which must be there.
func (a *agent) metric(series string) float64 {
	a.t.Helper()
	_, rest, _ := strings.Cut(a.get("/metrics"), "\n"+series+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		a.t.Fatalf("%s: %v", series, err)
	}
	return value
}

// Annotations that give a pod devices by the names that a device plugin or the DRA driver would, in place of the sandbox's choice.
const pluginDevices, claimedDevices = "test.muster.dev/plugin", "test.muster.dev/claimed"

// kubelet serves PodResources, and keeps cgroups, for the pods that run on one node.
type kubelet struct {
	podresources.UnimplementedPodResourcesListerServer
	t                     testing.TB
	node, socket, cgroups string
	pods                  cache.Store
	server                *grpc.Server

	mu      sync.Mutex
	starved map[string]string
	// stalled is by the path of the pressure file, as of listed.
	stalled map[string]time.Duration
	listed  time.Time
}

func (p *controlPlane) startKubelet(t testing.TB, node string) *kubelet {
	t.Helper()
	// The name of a test can make its own directory too long for a socket.
	dir, err := os.MkdirTemp("", "kubelet") //nolint:usetesting
	check(t, err)
	pods := coreinformers.NewFilteredPodInformer(p.client, metav1.NamespaceAll, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = "status.phase=Running,spec.nodeName=" + node
	})
	go pods.RunWithContext(t.Context())
	k := &kubelet{
		t: t, node: node, socket: filepath.Join(dir, "kubelet.sock"), cgroups: filepath.Join(dir, "cgroup"),
		pods: pods.GetStore(), starved: map[string]string{}, stalled: map[string]time.Duration{}, listed: time.Now(),
	}
	k.start()
	t.Cleanup(func() {
		k.stop()
		check(t, os.RemoveAll(dir))
	})
	return k
}

func (k *kubelet) start() {
	listener, err := net.Listen("unix", k.socket)
	check(k.t, err)
	server := grpc.NewServer()
	podresources.RegisterPodResourcesListerServer(server, k)
	go func() { _ = server.Serve(listener) }() // It ends with stop.
	k.server = server
}

// stop removes the socket.
func (k *kubelet) stop() { k.server.GracefulStop() }

// List also brings the cgroups up to date, since the agent reads them next.
func (k *kubelet) List(context.Context, *podresources.ListPodResourcesRequest) (*podresources.ListPodResourcesResponse, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	elapsed := time.Since(k.listed)
	k.listed = k.listed.Add(elapsed)
	listing := &podresources.ListPodResourcesResponse{}
	for _, object := range k.pods.List() {
		pod := object.(*corev1.Pod)
		if err := k.press(pod, elapsed); err != nil {
			return nil, err
		}
		listing.PodResources = append(listing.PodResources,
			&podresources.PodResources{Namespace: pod.Namespace, Name: pod.Name, Containers: []*podresources.ContainerResources{k.devices(pod)}})
	}
	return listing, nil
}

func (k *kubelet) devices(pod *corev1.Pod) *podresources.ContainerResources {
	ids, names := strings.Fields(pod.Annotations[pluginDevices]), strings.Fields(pod.Annotations[claimedDevices])
	if len(ids)+len(names) == 0 {
		for _, index := range strings.Fields(strings.ReplaceAll(pod.Annotations["sandbox.muster.dev/gpus"], "|", " ")) {
			if len(pod.Spec.ResourceClaims) > 0 {
				names = append(names, "gpu-"+index)
			} else {
				ids = append(ids, uuidOf(k.node, index))
			}
		}
	}
	claim := &podresources.DynamicResource{}
	for _, name := range names {
		claim.ClaimResources = append(claim.ClaimResources, &podresources.ClaimResource{DriverName: "gpu.nvidia.com", PoolName: k.node, DeviceName: name})
	}
	return &podresources.ContainerResources{
		Devices:          []*podresources.ContainerDevices{{ResourceName: "nvidia.com/gpu", DeviceIds: ids}},
		DynamicResources: []*podresources.DynamicResource{claim},
	}
}

func (k *kubelet) press(pod *corev1.Pod, elapsed time.Duration) error {
	cgroup := filepath.Join(k.cgroups, "kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod"+strings.ReplaceAll(string(pod.UID), "-", "_")+".slice")
	if err := os.MkdirAll(cgroup, 0o700); err != nil {
		return err
	}
	for _, input := range []string{"cpu", "memory", "io"} {
		path := filepath.Join(cgroup, input+".pressure")
		if k.starved[pod.Name] == input {
			k.stalled[path] += elapsed / 2
		}
		text := fmt.Appendf(nil, "some avg10=0.00 avg60=0.00 avg300=0.00 total=%d\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=0\n", k.stalled[path].Microseconds())
		if err := os.WriteFile(path, text, 0o600); err != nil {
			return err
		}
	}
	return nil
}
