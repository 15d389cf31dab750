package objects

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

func TestNamesAreValidAndDistinct(t *testing.T) {
	long := strings.Repeat("0a", 32)
	seen := map[string]string{}
	for _, name := range []string{"a-b", "a b", "A-B", "a_b", "-", "_", "训练", long, long + "1", long[:63]} {
		job, node := JobName(trace.JobName(name)), NodeName(trace.NodeName(name))
		if faults := append(validation.IsDNS1123Label(job+"-16383"), validation.IsDNS1123Label(node)...); len(faults) > 0 {
			t.Errorf("%q became job %q and node %q: %v", name, job, node, faults)
		}
		if other, found := seen[job]; found {
			t.Errorf("%q and %q both became %q", name, other, job)
		}
		seen[job] = name
	}
	if seen["a-b"] != "a-b" {
		t.Error("a valid name was changed")
	}
}

func TestQueueDurationsAreCompressed(t *testing.T) {
	queue, err := Queue("a", v1alpha1.QueueSpec{
		Quota:      map[v1alpha1.Resource]v1alpha1.Amount{"gpu": "8", "cpu": "40%"},
		MinRuntime: &metav1.Duration{Duration: time.Second}, ReserveAfter: &metav1.Duration{},
	}, 10_000)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(map[string]any{
		"quota": map[string]any{"gpu": int64(8), "cpu": "40%"}, "minRuntime": "1ms", "reserveAfter": "0s", "reclaimWithin": "60ms",
	}, queue.Object["spec"]); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestNodesOfferGPUsByTheirMode(t *testing.T) {
	for mode, want := range map[hardware.Mode]string{
		hardware.Plugin:     "NVIDIA-H100-80GB-HBM3 ×1: gpu=2",
		hardware.Whole:      "NVIDIA-H100-80GB-HBM3 ×1:",
		hardware.TimeSliced: "NVIDIA-H100-80GB-HBM3 ×4: gpu.shared=8",
		hardware.PluginMIG:  "NVIDIA-H100-80GB-HBM3 ×1: mig-1g.10gb=4 mig-2g.20gb=2 mig-3g.40gb=2",
	} {
		row := trace.NewNode("n", 2)
		row.Product, row.Devices = "nvidia h100 80gb hbm3", mode
		node := Nodes(&trace.Fleet{Nodes: []trace.Node{row}})[0]
		got := fmt.Sprintf("%s ×%s:", node.Labels[currency.ProductLabel], node.Labels["nvidia.com/gpu.replicas"])
		for _, name := range slices.Sorted(maps.Keys(node.Status.Allocatable)) {
			if kind, found := strings.CutPrefix(string(name), "nvidia.com/"); found {
				got += fmt.Sprintf(" %s=%s", kind, new(node.Status.Allocatable[name]))
			}
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", mode, got, want)
		}
	}
}

func TestACliqueColumnReachesTheMachine(t *testing.T) {
	fleet, err := trace.ReadNodes("", strings.NewReader("name,gpus,product,nvidia.com/gpu.clique\nn,4,GB200,rack.1\ncpu,0,,\n"))
	if err != nil {
		t.Fatal(err)
	}
	if machines := Machines(fleet); len(machines) != 1 || machines["n"].GPUNode().Status.Clique != "rack.1" {
		t.Errorf("got %+v", machines)
	}
}

func TestLabelsAndAnnotations(t *testing.T) {
	fleet, err := trace.ReadNodes("", strings.NewReader("name,product,topology.kubernetes.io/zone,example.com/spine,Rack\nn,H100,z,s,r\n"))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(map[string]string{
		"kubernetes.io/hostname": "n", "kubernetes.io/os": "linux", "nvidia.com/gpu.product": "H100", "topology.kubernetes.io/zone": "z",
		"fabric.topograph.run/tier-1": "s", "example.com/spine": "s", "fabric.topograph.run/tier-0": "r", "rack": "r",
		"nvidia.com/gpu.count": "8", "nvidia.com/gpu.memory": "81920", "nvidia.com/gpu.replicas": "1", "nvidia.com/gpu.sharing-strategy": "none",
		"nvidia.com/gpu.family": "hopper", "nvidia.com/gpu.compute.major": "9", "nvidia.com/gpu.compute.minor": "0", "nvidia.com/mig.capable": "true",
	}, Nodes(fleet)[0].Labels); diff != "" {
		t.Errorf("node labels (-want +got):\n%s", diff)
	}

	workload, err := trace.ReadJobs("", strings.NewReader(
		"name,submit,duration,gpus,pods,gang,topology-required,topology-preferred,runtime\nprefill,0,60,1,2,serve,zone,RACK,120\ndecode,0,,1,3,serve,,,\n"), fleet)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(map[string]string{
		"muster.dev/gang": "serve", "muster.dev/gang-size": "5",
		"muster.dev/topology-required": "topology.kubernetes.io/zone", "muster.dev/topology-preferred": "fabric.topograph.run/tier-0",
		"muster.dev/runtime": "12s", "sandbox.muster.dev/run-for": "6s",
	}, Job(&workload.Jobs[0], Gangs(workload.Jobs)[0], LevelsOf(fleet), 10).Spec.Template.Annotations); diff != "" {
		t.Errorf("pod annotations (-want +got):\n%s", diff)
	}
}

func TestAJobsPodsNameItsUser(t *testing.T) {
	for _, user := range []trace.UserName{"", "李雷@example.com"} {
		job := Job(&trace.Job{Name: "a", Pods: 1, User: user}, &Gang{Pods: 1}, Levels{}, 1)
		got, found := job.Spec.Template.Annotations["muster.dev/user"]
		if got != string(user) || found != (user != "") {
			t.Errorf("%q: the annotations are %q", user, job.Spec.Template.Annotations)
		}
	}
}
