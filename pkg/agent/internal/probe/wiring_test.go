package probe_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/muster-scheduler/muster/pkg/agent/internal/probe"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
	"github.com/muster-scheduler/muster/test/nvmlstub"
)

type slot = nvmlstub.Slot

func at(numa, hostBridge int, switches ...int) slot {
	return slot{NUMA: numa, HostBridge: hostBridge, Switches: switches}
}

// board has GPUs and NICs in those slots, and no NVLink.
func board(gpus, nics []slot) nvmlstub.Machine {
	m, port := nvmlstub.NVSwitch(len(gpus)), nvmlstub.NVSwitch(len(nics))
	m.NICs = port.NICs
	for i, s := range gpus {
		m.GPUs[i].Slot, m.GPUs[i].Links = s, nil
	}
	for i, s := range nics {
		m.NICs[i].Slot = s
	}
	return m
}

func switched(m nvmlstub.Machine, count int, to nvmlstub.Remote) nvmlstub.Machine {
	for i := range m.GPUs {
		m.GPUs[i].Links = nvmlstub.Links(count, to)
	}
	return m
}

// cabled joins each GPU on a path to the next by so many links.
func cabled(m nvmlstub.Machine, count int, paths ...[]int) nvmlstub.Machine {
	for _, path := range paths {
		for i, b := range path[1:] {
			a := path[i]
			m.GPUs[a].Links = append(m.GPUs[a].Links, nvmlstub.Links(count, nvmlstub.Remote(b))...)
			m.GPUs[b].Links = append(m.GPUs[b].Links, nvmlstub.Links(count, nvmlstub.Remote(a))...)
		}
	}
	return m
}

func TestPCIeTree(t *testing.T) {
	slots := []slot{at(0, 0, 0, 0), at(0, 0, 0, 1), at(0, 0, 0), at(0, 0, 1), at(0, 0), at(0, 1, 0), at(1, 0, 0), at(-1, 0)}
	got := play(t, board(slots, slots), probe.Config{}).read()
	equal(t, "to the GPUs", got.GPUs[0].PCIe, distances("X PXB PXB PHB PHB NODE SYS SYS"))
	equal(t, "to the NICs", got.GPUs[0].NICs, distances("PIX PXB PXB PHB PHB NODE SYS SYS"))
	equal(t, "from a root port", got.GPUs[4].NICs, distances("PHB PHB PHB PHB PHB NODE SYS SYS"))
	equal(t, "NUMA nodes", []*int{got.GPUs[6].NUMANode, got.GPUs[7].NUMANode, got.NICs[7].NUMANode}, []*int{new(1), nil, nil})
	equal(t, "NVLinks", got.GPUs[0].NVLinks, make([]int, len(slots)))
}

func TestDirectLinks(t *testing.T) {
	m := cabled(board(make([]slot, 4), nil), 2, []int{0, 1, 2})
	m = cabled(m, 1, []int{0, 3})
	m.GPUs[1].LinkCounters, m.GPUs[2].LinkCounters = nvmlstub.ByCall, nvmlstub.ByNVLink5Field
	r := play(t, m, probe.Config{})
	equal(t, "NVLinks", each(r.read(), nvlinks), [][]int{{0, 2, 0, 1}, {2, 0, 2, 0}, {0, 2, 0, 0}, {1, 0, 0, 0}})

	r.Change(func(m *nvmlstub.Machine) {
		m.GPUs[0].Links[1].Down = true
		for _, gpu := range m.GPUs {
			gpu.Links[0].Replays, gpu.Links[0].Recoveries = 10, 3
		}
	})
	got := r.read()
	equal(t, "NVLinks with one down at one end", each(got, nvlinks)[:2], [][]int{{0, 1, 0, 1}, {1, 0, 2, 0}})
	equal(t, "errors", each(got, func(gpu telemetry.GPU) uint64 { return *gpu.Links[0].Errors }), []uint64{13, 13, 3, 13})
}

func TestOnlyRealAdaptersAreListed(t *testing.T) {
	r := play(t, nvmlstub.NVSwitch(4), probe.Config{})
	dir := filepath.Join(r.Sysfs, "class/infiniband")
	if err := errors.Join(
		os.Symlink("../0000:00:00.0", filepath.Join(dir, "mlx5_0/device/physfn")),
		os.WriteFile(filepath.Join(dir, "mlx5_1/ports/1/link_layer"), []byte("Unknown\n"), 0o644),
		os.RemoveAll(filepath.Join(dir, "mlx5_2/ports/1/counters")),
		os.Remove(filepath.Join(dir, "mlx5_2/device")),
	); err != nil {
		t.Fatal(err)
	}
	got := r.read()
	equal(t, "distances", got.GPUs[3].NICs, []v1alpha1.Distance{v1alpha1.UnknownDistance, v1alpha1.OneBridge})
	equal(t, "an adapter on no bus and with no counters", got.NICs[0], telemetry.NIC{
		NIC:   v1alpha1.NIC{Name: "mlx5_2"},
		Ports: []telemetry.Port{{Number: 1, LinkLayer: "InfiniBand", Active: true, BitsPerSecond: 400e9}},
	})
}

func TestClique(t *testing.T) {
	r := play(t, nvmlstub.NVSwitch(2), probe.Config{})
	for _, c := range []struct {
		fabric *nvmlstub.Fabric
		want   string
	}{
		{nil, ""},
		{&nvmlstub.Fabric{Clique: 7}, ""},
		{&nvmlstub.Fabric{Cluster: [16]byte{0xf0}, Joining: true}, ""},
		{&nvmlstub.Fabric{Cluster: [16]byte{0xf0}}, "f0000000-0000-0000-0000-000000000000.0"},
	} {
		r.Change(func(m *nvmlstub.Machine) { m.Fabric = c.fabric })
		got := r.read()
		equal(t, "the clique", got.Clique, c.want)
		equal(t, "unknown", got.Unknown, nil)
	}
}

func TestFabric(t *testing.T) {
	r := play(t, nvmlstub.NVSwitch(1), probe.Config{})
	joined := func(fault string) telemetry.Fabric {
		return telemetry.Fabric{State: telemetry.FabricJoined, Fault: fault}
	}
	for _, c := range []struct {
		fabric *nvmlstub.Fabric
		want   telemetry.Fabric
	}{
		{nil, telemetry.Fabric{}},
		{&nvmlstub.Fabric{HealthMask: 0x51aa}, joined("")},
		{&nvmlstub.Fabric{HealthMask: 0x1a9}, joined("its bandwidth is degraded")},
		{&nvmlstub.Fabric{HealthMask: 0x19a}, joined("a route is unhealthy")},
		{&nvmlstub.Fabric{HealthMask: 0x4aa}, joined("its configuration is incorrect")},
		{&nvmlstub.Fabric{Joining: true}, telemetry.Fabric{State: telemetry.FabricJoining}},
		{&nvmlstub.Fabric{Joining: true, HealthMask: 0x2000}, telemetry.Fabric{}},
		{&nvmlstub.Fabric{Status: nvmlstub.UnknownError}, telemetry.Fabric{State: telemetry.FabricRefused, Fault: "Unknown Error"}},
	} {
		r.Change(func(m *nvmlstub.Machine) { m.Fabric = c.fabric })
		equal(t, fmt.Sprintf("the fabric %+v", c.fabric), r.read().GPUs[0].Fabric, c.want)
	}
}

func TestASleepingLinkIsUp(t *testing.T) {
	m := nvmlstub.NVSwitch(1)
	m.GPUs[0].Links = []nvmlstub.Link{{To: nvmlstub.HiddenSwitch, Asleep: true}, {To: nvmlstub.HiddenSwitch, Down: true}}
	links := play(t, m, probe.Config{}).read().GPUs[0].Links
	equal(t, "up", []bool{links[0].Up, links[1].Up}, []bool{true, false})
}

func TestAPortInAPodIsDetached(t *testing.T) {
	r := play(t, nvmlstub.NVSwitch(1), probe.Config{})
	for _, inPod := range []bool{false, true, false} {
		r.Change(func(m *nvmlstub.Machine) {
			m.NICs[0].Ports[0] = nvmlstub.Port{Ethernet: true, Down: true, InPod: inPod}
		})
		equal(t, "detached", r.read().NICs[0].Ports[0].Detached, inPod)
	}
}

func TestPassedThroughGPUsAreNamed(t *testing.T) {
	r := play(t, nvmlstub.NVSwitch(2), probe.Config{})
	r.changeGPU(1, func(g *nvmlstub.GPU) { g.Gone, g.VFIO = true, true })
	equal(t, "passed through", r.read().PassedThrough, []string{r.BusID(1)})
}
