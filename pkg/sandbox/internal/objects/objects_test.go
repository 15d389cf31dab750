package objects

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/pkg/internal/trace"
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

func TestLabelsAndAnnotations(t *testing.T) {
	fleet, err := trace.ReadNodes("", strings.NewReader("name,product,topology.kubernetes.io/zone,example.com/spine,Rack\nn,H100,z,s,r\n"))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(map[string]string{
		"kubernetes.io/hostname": "n", "kubernetes.io/os": "linux", "nvidia.com/gpu.product": "H100", "topology.kubernetes.io/zone": "z",
		"fabric.topograph.run/tier-1": "s", "example.com/spine": "s", "fabric.topograph.run/tier-0": "r", "rack": "r",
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
