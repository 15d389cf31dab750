package replay

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

func listingWith(labels string) string {
	return "kind: Node\nmetadata: {name: a, labels: {" + labels + "}}\nstatus: {allocatable: {pods: 9, nvidia.com/gpu: 8}}\n"
}

func TestDescribe(t *testing.T) {
	const products = "name,gpus,product,rack\na,8,H100,\nb,8,T4,\n"
	for name, tc := range map[string]struct {
		nodes, job string
		want       []string
		err        string
	}{
		"letter case":     {products, "8,1,h100,", []string{"1 job (1 pod)"}, "<nil>"},
		"too large":       {products, "8,3,,", []string{"the empty fleet has room for 2"}, "1 job can never fit"},
		"unknown product": {products, "8,1,A100,", []string{"no node has the product A100; the nodes have H100|T4"}, "1 job can never fit"},
		"empty level":     {products, "8,1,,rack", []string{`its topology-required is "rack"`}, "1 job can never fit"},
		"usual labels": {listingWith("network.topology.nvidia.com/leaf: l1, network.topology.nvidia.com/spine: s1"), "8,1,,", []string{
			"The label network.topology.nvidia.com/spine is a level.\nThe label network.topology.nvidia.com/leaf is a level.\n", " s1/l1\n",
		}, "<nil>"},
		"a site's own labels": {listingWith("example.com/leaf: l1"), "8,1,,example.com/leaf", []string{
			"The label example.com/leaf is a level for the jobs that name it.", " l1\n",
		}, "<nil>"},
	} {
		t.Run(name, func(t *testing.T) {
			fleet, err := trace.ReadNodes("", strings.NewReader(tc.nodes))
			if err != nil {
				t.Fatal(err)
			}
			workload, err := trace.ReadJobs("", strings.NewReader("name,submit,duration,gpus,pods,product,topology-required\nj,0,1,"+tc.job), fleet)
			if err != nil {
				t.Fatal(err)
			}
			var out strings.Builder
			if err := NewPlan(fleet, workload.Jobs, nil, 1).Describe(&out); fmt.Sprint(err) != tc.err {
				t.Errorf("got error %v, want %s", err, tc.err)
			}
			for _, want := range tc.want {
				if !strings.Contains(out.String(), want) {
					t.Errorf("no %q in:\n%s", want, &out)
				}
			}
		})
	}
}

// The reader foretells the labels that the nodes will get, and the two must not drift apart.
func TestAJobMayNameAnyLabelOfANode(t *testing.T) {
	fleet, err := trace.ReadNodes("", strings.NewReader("name,product,topology.kubernetes.io/zone,Data Hall,Rack\nn,H100,z,h,r\n"))
	if err != nil {
		t.Fatal(err)
	}
	for label := range objects.Nodes(fleet)[0].Labels {
		if _, err := trace.ReadJobs("", strings.NewReader("name,submit,duration,gpus,topology-required\nj,0,1,1,"+label), fleet); err != nil {
			t.Error(err)
		}
	}
}
