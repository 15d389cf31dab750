package cluster

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-scheduler/muster/test/binaries"
	"github.com/muster-scheduler/muster/test/cluster/internal/rig"
	"github.com/muster-scheduler/muster/test/nvmlstub"
)

// systemNode has no GPUs and never fails. The scheduler's replicas run there.
const systemNode = "system"

func rigFolder() rig.Folder { return rig.Folder(filepath.Join(binaries.Root(), "bin/cluster")) }

func isolate(tests func() int) (int, error) { return rig.Isolate(rigFolder(), tests) }

// realCluster has the Helm chart installed on real kubelets.
type realCluster struct {
	*rig.Cluster
	stopFollowing func()
}

var _ release = realCluster{}

func startReal(t *testing.T) cluster {
	t.Logf("The logs are in %s", rigFolder().Logs())
	c, err := rig.Start(t.Context(), rigFolder())
	check(t, err)
	_, err = c.AddNode(t.Context(), rig.NodeSpec{Name: systemNode, Images: []rig.Image{rig.Scheduler}})
	check(t, err)
	check(t, c.Helm("install", "muster", filepath.Join(binaries.Root(), "deploy/helm/muster"), "--namespace", metav1.NamespaceSystem, "--wait",
		"--set", "image.repository="+rig.Repository+",image.tag="+rig.Tag, "--set-json", fmt.Sprintf(`scheduler.nodeSelector={%q: %q}`, corev1.LabelHostname, systemNode),
		// The stub follows a file beside it. Pods have no cgroups here, and no story waits a minute to see a GPU idle.
		"--set-json", fmt.Sprintf(`agent.env=[{"name": "MUSTER_NVML_STUB", "value": "/host/root%s/state"}]`, rig.DriverRoot),
		"--set-json", `agent.extraArgs=["--cgroup-root=", "--quiet-after=10s"]`))
	return realCluster{c, followSchedulers(t, c.Client)}
}

// complaint matches a right that the chart does not grant, and a crash.
var complaint = regexp.MustCompile(`(?m)^.*(is forbidden: User|panic).*$`)

// followSchedulers copies each replica's log until it is told to stop, and then fails the test for a complaint in it.
func followSchedulers(t *testing.T, client kubernetes.Interface) (stop func()) {
	pods := client.CoreV1().Pods(metav1.NamespaceSystem)
	replicas, err := pods.List(t.Context(), metav1.ListOptions{LabelSelector: schedulerPods})
	check(t, err)
	if len(replicas.Items) == 0 {
		t.Fatal("the chart has started no scheduler")
	}
	ctx, cancel := context.WithCancel(t.Context())
	var following sync.WaitGroup
	stop = func() {
		cancel()
		following.Wait()
	}
	t.Cleanup(stop)
	for _, replica := range replicas.Items {
		stream, err := pods.GetLogs(replica.Name, &corev1.PodLogOptions{Follow: true}).Stream(ctx)
		check(t, err)
		file, err := os.Create(filepath.Join(rigFolder().Logs(), replica.Name+".log"))
		check(t, err)
		following.Go(func() {
			defer file.Close()
			defer stream.Close()
			log, _ := io.ReadAll(io.TeeReader(stream, file)) // It ends by being cancelled.
			if complaint.Match(log) {
				t.Errorf("%s has logged: %s", replica.Name, complaint.Find(log))
			}
		})
	}
	return stop
}

func (c realCluster) connect() (kubernetes.Interface, string) { return c.Client, c.Kubeconfig }

func (c realCluster) addNode(ctx context.Context, name string, labels map[string]string) (node, error) {
	n, err := c.AddNode(ctx, rig.NodeSpec{Name: name, Labels: labels, GPUs: gpusPerNode, Images: []rig.Image{rig.Agent}})
	if err != nil {
		return nil, err
	}
	err = wait.PollUntilContextTimeout(ctx, time.Second, hang, true, func(ctx context.Context) (bool, error) {
		agents, err := c.Client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{
			LabelSelector: agentPods, FieldSelector: "spec.nodeName=" + name,
		})
		return err == nil && len(agents.Items) == 1 && isRunning(&agents.Items[0]), err
	})
	if err != nil {
		return nil, fmt.Errorf("waiting until muster-agent runs on %s: %w", name, err)
	}
	return realNode{n}, nil
}

// runs looks for the container among the machine's processes, and so takes no component's word for it.
func (realCluster) runs(_ context.Context, pod *corev1.Pod) (bool, error) {
	processes, err := procfs.AllProcs()
	return slices.ContainsFunc(processes, func(p procfs.Proc) bool {
		environment, _ := p.Environ() // A process that has just ended has none.
		return slices.Contains(environment, uidVariable+"="+string(pod.UID))
	}), err
}

func (c realCluster) uninstall() error {
	// Helm takes the replicas' rights away before they stop, and they rightly complain of that.
	c.stopFollowing()
	return c.Helm("uninstall", "muster", "--namespace", metav1.NamespaceSystem)
}

type realNode struct{ *rig.Node }

func (n realNode) killKubelet(context.Context) error        { return n.KillKubelet() }
func (n realNode) restartKubelet(ctx context.Context) error { return n.StartKubelet(ctx) }

func (n realNode) installDriver(ctx context.Context, stub *nvmlstub.Stub) error {
	plugin := filepath.Join(binaries.Root(), "bin/controllers/nvidia-device-plugin")
	return n.InstallDriver(ctx, rig.Driver{Folder: filepath.Dir(stub.Library), Plugin: plugin, Environment: []string{stub.Env()}, GPUs: stubGPUs})
}

func (n realNode) rejectPods(context.Context) error {
	n.FailAllocations()
	return nil
}
