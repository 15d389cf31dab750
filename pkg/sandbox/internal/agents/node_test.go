package agents

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	st "k8s.io/kubernetes/pkg/scheduler/testing"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/kubelet"
)

func TestEachPodIsFoundOnItsDevices(t *testing.T) {
	pod := func(name string, use telemetry.Percent, resource v1.ResourceName, devices ...string) kubelet.Running {
		asks := map[v1.ResourceName]string{resource: "1"}
		return kubelet.Running{Pod: st.MakePod().Name(name).UID(name).Req(asks).Obj(), Load: kubelet.Load{Use: use}, Devices: devices}
	}
	const shared, slice = "nvidia.com/gpu.shared", "nvidia.com/mig-1g.10gb"
	for mode, tc := range map[hardware.Mode]struct {
		pods []kubelet.Running
		want []string
	}{
		hardware.TimeSliced: {
			[]kubelet.Running{pod("a", 0, shared), pod("b", 0, shared), pod("c", 70, shared), pod("d", 70, "cpu")},
			[]string{"a 0 70", "b 1 0", "c 0 70"},
		},
		hardware.PluginMIG:  {[]kubelet.Running{pod("a", 0, slice), pod("b", 70, slice)}, []string{"a 0 1g.10gb 0", "b 0 1g.10gb 70"}},
		hardware.Shared:     {[]kubelet.Running{pod("a", 60, "cpu", "gpu-1"), pod("b", 70, "cpu", "gpu-1")}, []string{"a 1 100", "b 1 100"}},
		hardware.DynamicMIG: {[]kubelet.Running{pod("a", 0, "cpu", "gpu-0"), pod("b", 70, "cpu", "gpu-1-mig-3g40gb-9-4")}, []string{"a 0 0", "b 1 3g.40gb 70"}},
	} {
		t.Run(string(mode), func(t *testing.T) {
			n := newNode(hardware.Machine{Node: "n", Model: hardware.H100, GPUs: 2, Mode: mode}, func() (*v1.Node, []kubelet.Running) {
				return &v1.Node{}, tc.pods
			})
			figures := map[telemetry.Device]string{}
			for _, gpu := range n.Read(t.Context()).GPUs {
				if gpu.Utilization != nil {
					figures[telemetry.Device{GPU: gpu.UUID}] = fmt.Sprint(gpu.Index, *gpu.Utilization)
				}
				for i, mig := range gpu.MIG {
					figures[telemetry.Device{GPU: gpu.UUID, MIG: mig.UUID}] = fmt.Sprintf("%d %s %v", gpu.Index, mig.Profile, *gpu.Slices[i].Utilization)
				}
			}
			var got []string
			for _, tenant := range n.tenants {
				for _, device := range tenant.Devices {
					got = append(got, tenant.Name+" "+figures[device])
				}
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestParseXids(t *testing.T) {
	for text, want := range map[string]string{
		"":                "map[] <nil>",
		"3=79, 0=74,3=48": "map[0:[74] 3:[79 48]] <nil>",
		"79":              `map[] sandbox.muster.dev/xid: "79" is not a GPU's index and an Xid, such as 3=79`,
		"-1=79":           "map[] sandbox.muster.dev/xid: there is no GPU -1; the last is 7",
	} {
		if got := fmt.Sprint(parseXids(text, 8)); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
