package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// parents maps each live process to its parent. A zombie is dead: in a container, nothing may be there to reap it.
func parents(t *testing.T) map[string]string {
	t.Helper()
	table, err := exec.CommandContext(t.Context(), "ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "stat=").Output()
	check(t, err)
	live := map[string]string{}
	for line := range strings.Lines(string(table)) {
		if cells := strings.Fields(line); len(cells) == 3 && !strings.HasPrefix(cells[2], "Z") {
			live[cells[0]] = cells[1]
		}
	}
	return live
}

func TestNothingIsLeftBehind(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			s := command(t)
			s.connect(t)
			var children []string
			for pid, parent := range parents(t) {
				if parent == strconv.Itoa(s.Process.Pid) {
					children = append(children, pid)
				}
			}
			if len(children) < 3 {
				t.Fatalf("found children %v, want at least etcd, kube-apiserver and the scheduler", children)
			}
			clean := func() bool {
				live := parents(t)
				return s.leftNoFile(t) && !slices.ContainsFunc(children, func(pid string) bool { return live[pid] != "" })
			}
			check(t, s.Process.Signal(signal))
			if err := s.Wait(); signal == syscall.SIGKILL {
				eventually(t, "the children and files are gone", clean)
			} else if err != nil || !clean() {
				t.Errorf("exit: %v; clean: %t", err, clean())
			}
		})
	}
}

func TestARejectedConfigurationStopsTheSandbox(t *testing.T) {
	config := file(t, "config.yaml", "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nparallelism: -1\n")
	output := command(t, "up", "--scheduler-config", config).finish(t, 1)
	contains(t, output, "muster-scheduler stopped", "parallelism")
	if strings.Contains(output, "export KUBECONFIG") {
		t.Error("it claimed to be ready")
	}
}

func TestKubelets(t *testing.T) {
	client, kubeconfig := command(t, "up", "--nodes", file(t, "nodes.csv", "name\n"), "--scheduler", "none", "--default-scheduler").connect(t)
	if info, err := os.Stat(kubeconfig); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the kubeconfig is %v, %v; want mode 0600", info, err)
	}
	info, err := client.ServerVersion()
	check(t, err)
	if served, err := version.ParseSemantic(info.GitVersion); err != nil || served.Major() != 1 {
		t.Errorf("the server's version is %q", info.GitVersion)
	}

	_, err = client.CoreV1().Nodes().Create(t.Context(), &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "late"},
		Status: v1.NodeStatus{
			Allocatable: v1.ResourceList{"nvidia.com/gpu": resource.MustParse("4"), v1.ResourcePods: resource.MustParse("10")},
			Conditions:  []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
		},
	}, metav1.CreateOptions{})
	check(t, err)
	pods := client.CoreV1().Pods(metav1.NamespaceDefault)
	run := func(name, node string, annotations map[string]string, want v1.PodPhase) *v1.Pod {
		t.Helper()
		_, err := pods.Create(t.Context(), &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations},
			Spec: v1.PodSpec{NodeName: node, RestartPolicy: v1.RestartPolicyNever, Containers: []v1.Container{{
				Name: "main", Image: "none", Resources: v1.ResourceRequirements{Limits: v1.ResourceList{"nvidia.com/gpu": resource.MustParse("3")}},
			}}},
		}, metav1.CreateOptions{})
		check(t, err)
		return awaitPhase(t, client, name, want)
	}

	if pod := run("scheduled", "", map[string]string{"sandbox.muster.dev/checkpoint-takes": "10ms"}, v1.PodRunning); pod.Annotations["sandbox.muster.dev/gpus"] != "0|1|2" || !pod.Status.ContainerStatuses[0].Ready {
		t.Errorf("the running pod has annotations %v and status %v", pod.Annotations, pod.Status)
	}
	contains(t, run("overfills", "late", nil, v1.PodFailed).Status.Message, "Pod was rejected", "Requested: 3, Available: 1")
	_, err = pods.Patch(t.Context(), "scheduled", types.MergePatchType, []byte(`{"metadata":{"annotations":{"muster.dev/checkpoint-by":"2030-01-02T03:04:05Z"}}}`), metav1.PatchOptions{})
	check(t, err)
	eventually(t, "the notice is answered", func() bool {
		pod, err := pods.Get(t.Context(), "scheduled", metav1.GetOptions{})
		check(t, err)
		return pod.Annotations["muster.dev/checkpoint-done"] != "" && pod.Status.Phase == v1.PodRunning
	})
	check(t, pods.Delete(t.Context(), "scheduled", metav1.DeleteOptions{}))
	eventually(t, "the deleted pod is gone", func() bool {
		_, err := pods.Get(t.Context(), "scheduled", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	run("reuses", "late", map[string]string{"sandbox.muster.dev/run-for": "10ms"}, v1.PodSucceeded)
}

// inventory counts what a sandbox published, by kind.
func inventory(t *testing.T, client *kubernetes.Clientset) string {
	t.Helper()
	ctx, all := t.Context(), metav1.ListOptions{}
	nodes, err := client.CoreV1().Nodes().List(ctx, all)
	check(t, err)
	published, err := client.ResourceV1().ResourceSlices().List(ctx, all)
	check(t, err)
	classes, err := client.ResourceV1().DeviceClasses().List(ctx, all)
	check(t, err)
	text, err := client.RESTClient().Get().AbsPath("/apis", v1alpha1.GroupVersion.String(), v1alpha1.GPUNodes.Resource).DoRaw(ctx)
	check(t, err)
	var gpuNodes struct{ Items []v1alpha1.GPUNode }
	check(t, json.Unmarshal(text, &gpuNodes))
	plugin, cliques := 0, sets.New[string]()
	for i, node := range nodes.Items {
		if _, found := node.Status.Allocatable["nvidia.com/gpu"]; found {
			plugin++
		}
		clique := node.Labels["nvidia.com/gpu.clique"]
		if i >= len(gpuNodes.Items) || gpuNodes.Items[i].Name != node.Name || gpuNodes.Items[i].Status.Clique != clique {
			t.Fatalf("%s has no GPUNode with the clique %q", node.Name, clique)
		}
		cliques.Insert(clique)
	}
	return fmt.Sprintf("%d nodes, %d with nvidia.com/gpu, %d cliques, %d slices, %d classes",
		len(nodes.Items), plugin, cliques.Delete("").Len(), len(published.Items), len(classes.Items))
}

// dropsLaterDRA reports whether the API server under test lacks shares, partitions and extended resources by default.
func dropsLaterDRA(t testing.TB) bool {
	t.Helper()
	server := os.Getenv("MUSTER_APISERVER")
	if server == "" {
		return false
	}
	text, err := exec.CommandContext(t.Context(), server, "--version").Output()
	check(t, err)
	served, err := version.ParseGeneric(strings.TrimPrefix(strings.TrimSpace(string(text)), "Kubernetes "))
	check(t, err)
	return served.LessThan(version.MajorMinor(1, 36))
}

func TestFleets(t *testing.T) {
	for _, tc := range []struct {
		fleet, devices string
		// needs is the feature that an old API server is said to lack.
		needs, want string
	}{
		{"h100", "plugin", "", "16 nodes, 16 with nvidia.com/gpu, 0 cliques, 0 slices, 0 classes"},
		{"h200", "mig", "", "16 nodes, 0 with nvidia.com/gpu, 0 cliques, 16 slices, 3 classes"},
		{"b200", "dynamic-mig", "DRAPartitionableDevices", "16 nodes, 0 with nvidia.com/gpu, 0 cliques, 144 slices, 3 classes"},
		{"gb200", "dra", "", "36 nodes, 0 with nvidia.com/gpu, 2 cliques, 72 slices, 3 classes"},
		{"pcie", "shared", "DRAConsumableCapacity", "16 nodes, 0 with nvidia.com/gpu, 0 cliques, 16 slices, 3 classes"},
		{"mixed", "plugin", "the feature DRA", "34 nodes, 8 with nvidia.com/gpu, 2 cliques, 40 slices, 3 classes"},
	} {
		t.Run(tc.fleet, func(t *testing.T) {
			s := command(t, "up", "--scheduler=none", "--fleet", tc.fleet, "--devices", tc.devices)
			if tc.needs != "" && dropsLaterDRA(t) {
				contains(t, s.finish(t, 1), tc.needs, "on by default from 1.36")
				return
			}
			client, _ := s.connect(t)
			if got := inventory(t, client); got != tc.want {
				t.Errorf("got  %s\nwant %s", got, tc.want)
			}
		})
	}
}

// submitPod asks for one device of a class or, with no class, for that many nvidia.com/gpu.
func submitPod(t *testing.T, client *kubernetes.Clientset, name, node, class string, gpus int64) {
	t.Helper()
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1.PodSpec{NodeName: node, Containers: []v1.Container{{Name: "main", Image: "none"}}},
	}
	if class == "" {
		pod.Spec.Containers[0].Resources.Limits = v1.ResourceList{"nvidia.com/gpu": *resource.NewQuantity(gpus, resource.DecimalSI)}
	} else {
		pod.Spec.ResourceClaims = []v1.PodResourceClaim{{Name: "gpu", ResourceClaimName: &name}}
		_, err := client.ResourceV1().ResourceClaims(metav1.NamespaceDefault).Create(t.Context(), &resourceapi.ResourceClaim{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{
				{Name: "gpu", Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: class}},
			}}},
		}, metav1.CreateOptions{})
		check(t, err)
	}
	_, err := client.CoreV1().Pods(metav1.NamespaceDefault).Create(t.Context(), pod, metav1.CreateOptions{})
	check(t, err)
}

func awaitPhase(t *testing.T, client *kubernetes.Clientset, name string, want v1.PodPhase) (pod *v1.Pod) {
	t.Helper()
	eventually(t, name+" is "+string(want), func() bool {
		var err error
		pod, err = client.CoreV1().Pods(metav1.NamespaceDefault).Get(t.Context(), name, metav1.GetOptions{})
		check(t, err)
		return pod.Status.Phase == want
	})
	return pod
}

func TestKubeletsCheckClaims(t *testing.T) {
	nodes := file(t, "nodes.csv", "name,gpus,product,devices\ncut,1,H100,mig\nwhole,2,T4,dra\n")
	client, _ := command(t, "up", "--nodes", nodes, "--scheduler=none", "--default-scheduler").connect(t)
	run := func(name, node, class string, want v1.PodPhase) *v1.Pod {
		t.Helper()
		submitPod(t, client, name, node, class, 2)
		return awaitPhase(t, client, name, want)
	}

	contains(t, run("instance", "", "mig.nvidia.com", v1.PodRunning).Annotations["sandbox.muster.dev/devices"], "gpu-0-mig-")
	contains(t, run("unallocated", "whole", "gpu.nvidia.com", v1.PodFailed).Status.Message, "Pod was rejected: claim unallocated is not allocated")
	contains(t, run("unbacked", "whole", "", v1.PodFailed).Status.Message, "Pod was rejected: no claim backs its nvidia.com/gpu")
	if !dropsLaterDRA(t) {
		contains(t, run("backed", "", "", v1.PodRunning).Annotations["sandbox.muster.dev/gpus"], "0|1")
	}
}

// reported sums up a node's GPUNode: its pods, the GPUs that are held or not healthy, and what is unknown.
func reported(t *testing.T, client *kubernetes.Clientset, name string) string {
	t.Helper()
	text, err := client.RESTClient().Get().AbsPath("/apis", v1alpha1.GroupVersion.String(), v1alpha1.GPUNodes.Resource, name).DoRaw(t.Context())
	if apierrors.IsNotFound(err) {
		return "gone"
	}
	check(t, err)
	var node v1alpha1.GPUNode
	check(t, json.Unmarshal(text, &node))
	var parts []string
	for _, pod := range node.Status.Pods {
		parts = append(parts, fmt.Sprint(pod.Name, " ", pod.Activity, pod.StarvedOf))
	}
	for _, gpu := range node.Status.GPUs {
		if gpu.Health.State != v1alpha1.Healthy || len(gpu.Use.Pods) > 0 {
			parts = append(parts, fmt.Sprint(gpu.Index, " ", gpu.Health.State, gpu.Use.Pods))
		}
	}
	return strings.Join(append(parts, node.Status.Unknown...), ", ")
}

func TestSimulatedAgents(t *testing.T) {
	table := file(t, "nodes.csv", "name,gpus,product,devices\nwhole,4,H100,plugin\ncut,1,H100,mig\n")
	client, _ := command(t, "up", "--nodes", table, "--scheduler=none", "--default-scheduler", "--agent-speed=30").connect(t)
	ctx, pods, nodes := t.Context(), client.CoreV1().Pods(metav1.NamespaceDefault), client.CoreV1().Nodes()
	annotation := func(key, value string) []byte {
		return fmt.Appendf(nil, `{"metadata":{"annotations":{"sandbox.muster.dev/%s":%s}}}`, key, value)
	}
	steer := func(pod, key, value string) {
		_, err := pods.Patch(ctx, pod, types.MergePatchType, annotation(key, strconv.Quote(value)), metav1.PatchOptions{})
		check(t, err)
	}
	xid := func(value string) {
		_, err := nodes.Patch(ctx, "whole", types.MergePatchType, annotation("xid", value), metav1.PatchOptions{})
		check(t, err)
	}
	expect := func(node, want string, allocatable int64) {
		t.Helper()
		eventually(t, node+" reports "+want, func() bool {
			object, err := nodes.Get(ctx, node, metav1.GetOptions{})
			check(t, err)
			return reported(t, client, node) == want && object.Status.Allocatable.Name("nvidia.com/gpu", resource.DecimalSI).Value() == allocatable
		})
	}

	submitPod(t, client, "a", "whole", "", 1)
	expect("whole", "a Busy, 0 Healthy[default/a]", 4)
	steer("a", "gpu-use", "0")
	expect("whole", "a Idle, 0 Healthy[default/a]", 4)
	steer("a", "starved-of", "io")
	expect("whole", "a StarvedIO, 0 Healthy[default/a]", 4)

	xid(`"1=79,3=74"`)
	expect("whole", "a StarvedIO, 0 Healthy[default/a], 1 Failed[], 3 Degraded[]", 3)
	submitPod(t, client, "b", "whole", "", 2)
	steer("a", "gpu-use", "lots")
	expect("whole", "b Busy, 1 Failed[], 2 Healthy[default/b], 3 Degraded[default/b]", 3)
	contains(t, awaitPhase(t, client, "a", v1.PodFailed).Status.Message, `gpu-use: "lots" is not a whole percentage`)
	xid("null")
	expect("whole", "b Busy, 2 Healthy[default/b], 3 Healthy[default/b]", 4)
	xid(`"4=79"`)
	expect("whole", "b Busy, 2 Healthy[default/b], 3 Healthy[default/b], sandbox.muster.dev/xid: there is no GPU 4; the last is 3", 4)

	submitPod(t, client, "c", "", "mig.nvidia.com", 0)
	submitPod(t, client, "d", "", "mig.nvidia.com", 0)
	steer("c", "gpu-use", "0")
	expect("cut", "c Idle, d Busy, 0 Healthy[default/c default/d]", 0)
	check(t, nodes.Delete(ctx, "cut", metav1.DeleteOptions{}))
	eventually(t, "the GPUNode goes with its node", func() bool { return reported(t, client, "cut") == "gone" })
}

func TestBadFleetsAreRefused(t *testing.T) {
	for want, args := range map[string][]string{
		`--fleet: "v100" is not h100`:                   {"--fleet", "v100"},
		`--devices: "mps" is not plugin`:                {"--devices", "mps"},
		`"mig" on node gpu-a1 needs a product with MIG`: {"--fleet", "pcie", "--devices", "MIG"},
		"--agent-speed must be between 1 and 60":        {"--agent-speed", "0"},
		"--nodes or --fleet, not both":                  {"--fleet", "h100", "--nodes", file(t, "nodes.csv", "name\n")},
	} {
		contains(t, command(t, append([]string{"up"}, args...)...).finish(t, 1), want)
	}
}
