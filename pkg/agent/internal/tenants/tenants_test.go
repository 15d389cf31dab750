package tenants

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/types"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// The minor numbers are not the indexes, as on many machines.
var gpus = []telemetry.GPU{
	{GPU: v1alpha1.GPU{Index: 0, UUID: "GPU-a", Minor: new(1)}},
	{GPU: v1alpha1.GPU{Index: 1, UUID: "GPU-b", Minor: new(0)}},
	{
		GPU:    v1alpha1.GPU{Index: 2, UUID: "GPU-c", MIG: []v1alpha1.MIGInstance{{UUID: "MIG-x"}, {UUID: "MIG-y"}}, Minor: new(2)},
		Slices: []telemetry.Slice{{ProfileID: new(9), Placement: new(4)}, {ProfileID: new(20), Placement: new(0)}},
	},
}

type container = podresources.ContainerResources

func plugin(resource string, ids ...string) *container {
	return &container{Devices: []*podresources.ContainerDevices{{ResourceName: resource, DeviceIds: ids}}}
}

func claim(driver, device string) *container {
	return &container{DynamicResources: []*podresources.DynamicResource{{ClaimResources: []*podresources.ClaimResource{{DriverName: driver, DeviceName: device}}}}}
}

func TestDevices(t *testing.T) {
	for name, c := range map[string]struct {
		containers []*container
		want       string
		stray      bool
	}{
		"whole GPUs":              {containers: []*container{plugin("nvidia.com/gpu", "GPU-b", "GPU-a")}, want: "GPU-b GPU-a"},
		"replicas of one GPU":     {containers: []*container{plugin("nvidia.com/gpu.shared", "GPU-a::0", "GPU-a::11")}, want: "GPU-a"},
		"a renamed resource":      {containers: []*container{plugin("nvidia.com/a100", "GPU-a", "GPU-z")}, want: "GPU-a", stray: true},
		"a replica of a slice":    {containers: []*container{plugin("nvidia.com/mig-3g.40gb", "MIG-x::2")}, want: "GPU-cMIG-x"},
		"GKE's plugin":            {containers: []*container{plugin("nvidia.com/gpu", "nvidia0", "nvidia1/vgpu3")}, want: "GPU-b GPU-a"},
		"a slice of GKE's plugin": {containers: []*container{plugin("nvidia.com/gpu", "nvidia2/gi1")}, stray: true},
		"other devices": {containers: []*container{
			plugin("amd.com/gpu", "gpu-0"), plugin("nvidia.com/hostdev", "0000:3b:00.0"),
			claim("gpu.amd.com", "gpu-0"), claim("compute-domain.nvidia.com", "channel-0"),
		}},
		"a claim, by minor number":     {containers: []*container{claim(draDriver, "gpu-0")}, want: "GPU-b"},
		"a claim of two containers":    {containers: []*container{claim(draDriver, "gpu-1"), claim(draDriver, "gpu-1")}, want: "GPU-a"},
		"a claimed slice":              {containers: []*container{claim(draDriver, "gpu-2-mig-3g40gb-9-4")}, want: "GPU-cMIG-x"},
		"a claimed slice with engines": {containers: []*container{claim(draDriver, "gpu-2-mig-1g10gb-me-20-0")}, want: "GPU-cMIG-y"},
		"an older driver's slice":      {containers: []*container{claim(draDriver, "gpu-2-mig-9-4-4")}, want: "GPU-cMIG-x"},
		"a slice that is not cut yet":  {containers: []*container{claim(draDriver, "gpu-0"), claim(draDriver, "gpu-2-mig-1g10gb-19-1")}, want: "GPU-b", stray: true},
	} {
		t.Run(name, func(t *testing.T) {
			devices, stray := catalogOf(gpus).heldBy(&podresources.PodResources{Containers: c.containers})
			var got []string
			for _, device := range devices {
				got = append(got, device.GPU+device.MIG)
			}
			if strings.Join(got, " ") != c.want || stray != c.stray {
				t.Errorf("got %q and stray %t, want %q and %t", got, stray, c.want, c.stray)
			}
		})
	}
}

var pressures = map[v1alpha1.Input]time.Duration{v1alpha1.CPU: time.Microsecond, v1alpha1.Memory: 2 * time.Millisecond, v1alpha1.IO: 3 * time.Second}

func makeCgroup(t *testing.T, path string) {
	t.Helper()
	check(t, os.MkdirAll(path, 0o700))
	for name, total := range map[string]string{"cpu": "1", "memory": "2000", "io": "3000000"} {
		text := "some avg10=0.00 avg60=0.10 avg300=0.00 total=" + total + "\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=7\n"
		check(t, os.WriteFile(filepath.Join(path, name+".pressure"), []byte(text), 0o600))
	}
}

func TestCgroupLayouts(t *testing.T) {
	for _, c := range []struct{ root, cgroup string }{
		{cgroup: "kubepods/poda-b"},
		{cgroup: "kubepods/burstable/poda-b"},
		{cgroup: "kubepods/besteffort/poda-b"},
		{cgroup: "kubepods.slice/kubepods-poda_b.slice"},
		{cgroup: "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-poda_b.slice"},
		{cgroup: "kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-poda_b.slice"},
		{root: "kubelet.slice", cgroup: "kubelet-kubepods.slice/kubelet-kubepods-poda_b.slice"},
	} {
		root := filepath.Join(t.TempDir(), c.root)
		makeCgroup(t, filepath.Join(root, c.cgroup))
		got, err := stalled(root, "a-b")
		if diff := cmp.Diff(pressures, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", c.cgroup, err, diff)
		}
	}
}

func TestPressureUnknown(t *testing.T) {
	root := t.TempDir()
	for pod, text := range map[string]string{"off": "", "damaged": "full total=1\n", "huge": "some avg10=0.00 total=18446744073709551615\n"} {
		path := filepath.Join(root, "kubepods", "pod"+pod)
		makeCgroup(t, path)
		check(t, os.Remove(filepath.Join(path, "io.pressure")))
		if text != "" {
			check(t, os.WriteFile(filepath.Join(path, "io.pressure"), []byte(text), 0o600))
		}
	}
	for pod, want := range map[types.UID]string{
		"": "UIDs", "absent": "no cgroup v2 under " + root, "off": "io.pressure: no such file", "damaged": "io.pressure has no line", "huge": "out of range",
	} {
		if got, err := stalled(root, pod); got != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("pod %q: got %v and %v, want an error with %q", pod, got, err, want)
		}
	}
	if got, err := stalled("", ""); got == nil || len(got) > 0 || err != nil {
		t.Errorf("without a root: got %#v and %v, want an empty map", got, err)
	}
}

type kubelet struct {
	podresources.UnimplementedPodResourcesListerServer
}

func (kubelet) List(context.Context, *podresources.ListPodResourcesRequest) (*podresources.ListPodResourcesResponse, error) {
	return &podresources.ListPodResourcesResponse{PodResources: []*podresources.PodResources{
		{Name: "web"},
		{Name: "dcgm", Containers: []*container{claim(draDriver, "gpu-0")}},
		{Name: "train", Containers: []*container{plugin("nvidia.com/gpu", "GPU-a")}},
		{Name: "new", Containers: []*container{plugin("nvidia.com/gpu", "GPU-b", "GPU-z")}},
	}}, nil
}

func TestKubeletComesAndGoes(t *testing.T) {
	root := t.TempDir()
	makeCgroup(t, filepath.Join(root, "kubepods/podtrain"))
	node := Node{Socket: filepath.Join(root, "k#1.sock"), Patience: time.Minute, Cgroups: root, Lookup: func(pod types.NamespacedName) Pod {
		return Pod{UID: types.UID(pod.Name), ByDaemonSet: pod.Name == "train" || pod.Name == "dcgm"}
	}}
	unknown := func() []string {
		sentences, _ := node.Gaps()
		return sentences
	}
	for range 2 {
		if _, err := node.Tenants(t.Context(), gpus); err == nil || !strings.Contains(err.Error(), node.Socket) || len(unknown()) > 0 {
			t.Fatalf("with no kubelet: got %v and %q", err, unknown())
		}
		listener, err := net.Listen("unix", node.Socket)
		check(t, err)
		server := grpc.NewServer()
		podresources.RegisterPodResourcesListerServer(server, kubelet{})
		go func() { _ = server.Serve(listener) }() // It ends with Stop.
		if _, err := node.Tenants(t.Context(), gpus); err != nil || len(unknown()) > 0 {
			t.Errorf("at first sight: got %v and %q", err, unknown())
		}
		got, err := node.Tenants(t.Context(), gpus)
		server.Stop()
		check(t, err)
		if diff := cmp.Diff([]telemetry.Tenant{
			{NamespacedName: types.NamespacedName{Name: "train"}, UID: "train", Devices: []telemetry.Device{{GPU: "GPU-a"}}, Stalled: pressures},
			{NamespacedName: types.NamespacedName{Name: "new"}, UID: "new", Devices: []telemetry.Device{{GPU: "GPU-b"}}, Stray: true},
		}, got); diff != "" || len(unknown()) != 2 {
			t.Errorf("unknown: %q\n%s", unknown(), diff)
		}
		sentences, lacks := node.Gaps()
		if len(lacks) != 1 || lacks[0].Source != v1alpha1.SourcePressure || !slices.Contains(sentences, lacks[0].Message) {
			t.Errorf("it lacks %v", lacks)
		}
	}
}

func TestKubeletHangs(t *testing.T) {
	node := Node{Socket: filepath.Join(t.TempDir(), "k.sock"), Patience: 10 * time.Millisecond}
	listener, err := net.Listen("unix", node.Socket)
	check(t, err)
	defer listener.Close()
	if _, err := node.Tenants(t.Context(), gpus); err == nil || !strings.Contains(err.Error(), "deadline exceeded") {
		t.Errorf("got %v", err)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
