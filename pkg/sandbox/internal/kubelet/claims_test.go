package kubelet

import (
	"cmp"
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/kubernetes/fake"
	st "k8s.io/kubernetes/pkg/scheduler/testing"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

func TestClaims(t *testing.T) {
	allocated := func(node, pod string) *resourceapi.ResourceClaim {
		half := map[resourceapi.QualifiedName]resource.Quantity{hardware.Memory: resource.MustParse("40Gi")}
		claim := st.MakeResourceClaim().Name("c").Allocation(&resourceapi.AllocationResult{
			NodeSelector: st.MakeNodeSelector().In("metadata.name", []string{node}, st.NodeSelectorTypeMatchFields).Obj(),
			Devices: resourceapi.DeviceAllocationResult{Results: []resourceapi.DeviceRequestAllocationResult{
				{Driver: hardware.GPUDriver, Device: "gpu-12", ConsumedCapacity: half},
				{Driver: hardware.GPUDriver, Device: "gpu-3-mig-1g10gb-19-0"},
				{Driver: hardware.GPUDriver, Device: "gpu-3-mig-1g10gb-19-1"},
				{Driver: "example.com", Device: "gpu-0", ConsumedCapacity: half},
			}},
		}).Obj()
		claim.Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", UID: testPod(pod).Obj().UID}}
		return claim
	}
	named := testPod("p").PodResourceClaims(v1.PodResourceClaim{Name: "gpus", ResourceClaimName: new("c")}).Obj()
	unbacked := testPod("p").Req(amounts{trace.ResourceGPU: "1"}).Obj()
	backed := unbacked.DeepCopy()
	backed.Status.ExtendedResourceClaimStatus = &v1.PodExtendedResourceClaimStatus{ResourceClaimName: "c"}

	for name, tc := range map[string]struct {
		pod   *v1.Pod
		claim *resourceapi.ResourceClaim
		want  string
	}{
		"a claim":              {named, allocated("n", "p"), "3|12 40Gi"},
		"an extended resource": {backed, allocated("n", "p"), "3|12 40Gi"},
		"nothing behind it":    {unbacked, nil, "no claim backs its nvidia.com/gpu"},
		"missing":              {named, nil, `resourceclaims.resource.k8s.io "c" not found`},
		"not allocated":        {named, st.MakeResourceClaim().Name("c").Obj(), "claim c is not allocated"},
		"another pod's":        {backed, allocated("n", "other"), "claim c is not reserved for this pod"},
		"another node's":       {named, allocated("other", "p"), "claim c is allocated on another node"},
	} {
		t.Run(name, func(t *testing.T) {
			client := fake.NewClientset(
				cmp.Or(tc.claim, st.MakeResourceClaim().Name("unrelated").Obj()),
				hardware.Machine{Node: "n", Model: hardware.H100, Mode: hardware.Whole}.Slices()[0])
			devices, err := claimedBy(t.Context(), client.ResourceV1(), st.MakeNode().Name("n").Obj(), tc.pod)
			got := fmt.Sprint(devices.gpus(), new(devices.memory()))
			if err != nil {
				got = err.Error()
			}
			if got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}
