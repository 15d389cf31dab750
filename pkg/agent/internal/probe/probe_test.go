package probe_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/agent/internal/probe"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/links"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
	"github.com/muster-scheduler/muster/test/nvmlstub"
)

// rig is a probe, and the stub that it has loaded.
type rig struct {
	*nvmlstub.Stub
	t     *testing.T
	probe *probe.Probe
}

// play surveys at every reading and all but never gives up, unless the config says otherwise.
func play(t *testing.T, machine nvmlstub.Machine, config probe.Config, without ...string) *rig {
	stub := nvmlstub.New(t, machine, without...)
	stub.Setenv()
	if config.Library == "" {
		config.Library = stub.Library
	}
	if config.Patience == 0 {
		config.Patience = time.Minute
	}
	config.Sysfs, config.SurveyEvery = stub.Sysfs, max(config.SurveyEvery, 1)
	r := &rig{stub, t, probe.New(config)}
	t.Cleanup(func() {
		if err := r.probe.Close(); err != nil && config.Patience != impatient {
			t.Error(err)
		}
	})
	return r
}

// read checks what must hold of every reading.
func (r *rig) read() telemetry.Reading {
	r.t.Helper()
	reading := r.probe.Read(r.t.Context())
	var status v1alpha1.GPUNodeStatus
	for _, gpu := range reading.GPUs {
		status.GPUs = append(status.GPUs, gpu.GPU)
		if len(gpu.Slices) != len(gpu.MIG) {
			r.t.Fatalf("GPU %d has %d slices for %d instances", gpu.Index, len(gpu.Slices), len(gpu.MIG))
		}
		if gpu.Fault != "" && gpu.Utilization != nil {
			r.t.Fatalf("GPU %d has a utilization though %s", gpu.Index, gpu.Fault)
		}
	}
	for _, nic := range reading.NICs {
		status.NICs = append(status.NICs, nic.NIC)
	}
	if _, err := links.Read(&status); err != nil && len(status.GPUs) > 0 {
		r.t.Fatalf("the scheduler would refuse the matrix: %v", err)
	}
	return reading
}

func (r *rig) readUntil(what string, done func(telemetry.Reading) bool) telemetry.Reading {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		reading := r.read()
		if done(reading) {
			return reading
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("never saw %s; the last reading is %+v", what, reading)
		}
	}
}

func (r *rig) changeGPU(position int, edit func(*nvmlstub.GPU)) {
	r.Change(func(m *nvmlstub.Machine) { edit(&m.GPUs[position]) })
}

func equal[T any](t rapid.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func each[T any](reading telemetry.Reading, of func(telemetry.GPU) T) (values []T) {
	for _, gpu := range reading.GPUs {
		values = append(values, of(gpu))
	}
	return values
}

func nvlinks(gpu telemetry.GPU) []int { return gpu.NVLinks }

func distances(row string) (path []v1alpha1.Distance) {
	for word := range strings.FieldsSeq(row) {
		path = append(path, v1alpha1.Distance(word))
	}
	return path
}

func TestEveryField(t *testing.T) {
	m := nvmlstub.NVSwitch(4)
	m.Fabric = &nvmlstub.Fabric{Cluster: [16]byte{0xab, 15: 1}, Clique: 32766}
	m.NICs = m.NICs[1:]
	m.NICs[2].Name = "mlx5_10"
	m.NICs[2].Ports = []nvmlstub.Port{{Gigabits: 2.5, Down: true, Downs: 3, SymbolErrors: 4, ReceiveErrors: 5}, {Ethernet: true, Gigabits: 200}}
	gpu := &m.GPUs[3]
	gpu.Links = []nvmlstub.Link{{To: nvmlstub.HiddenSwitch, Replays: 1 << 40, Recoveries: 2}, {To: nvmlstub.HiddenSwitch, Down: true}}
	gpu.Utilization, gpu.MemoryUsed, gpu.Milliwatts, gpu.Millijoules, gpu.Celsius, gpu.ClockReasons = 37, 5<<30, 650_000, 1<<41, 71, 1|4|64
	gpu.RecoveryAction, gpu.CorrectedECC, gpu.UncorrectedECC = 1, 7, 8
	gpu.Rows = nvmlstub.Rows{Correctable: 2, Uncorrectable: 1, Pending: true}
	r := play(t, m, probe.Config{})

	got := r.read()
	equal(t, "the driver", got.Driver, "580.126.20")
	equal(t, "the clique", got.Clique, "ab000000-0000-0000-0000-000000000001.32766")
	equal(t, "unknown", got.Unknown, nil)
	equal(t, "the GPU", got.GPUs[3], telemetry.GPU{
		GPU: v1alpha1.GPU{
			Index: 3, Minor: new(3), UUID: gpu.UUID, Product: "NVIDIA H100 80GB HBM3", BusID: "0001:14:00.0", Memory: new(resource.MustParse("81559Mi")),
			NUMANode: new(1), NVLinks: []int{1, 1, 1, 0}, PCIe: distances("SYS SYS NODE X"), NICs: distances("SYS NODE PIX"),
		},
		Utilization: new(telemetry.Percent(37)), MemoryUsed: new(telemetry.Bytes(5 << 30)),
		Power: new(telemetry.Milliwatts(650_000)), Energy: new(telemetry.Millijoules(1 << 41)), Temperature: new(telemetry.Celsius(71)),
		Throttling: []telemetry.Throttle{telemetry.PowerCap, telemetry.HardwareThermal},
		Switched:   true, Fabric: telemetry.Fabric{State: telemetry.FabricJoined},
		Recovery: telemetry.ResetNow, CorrectedECC: new(uint64(7)), UncorrectedECC: new(uint64(8)),
		Rows:  &telemetry.Rows{Correctable: 2, Uncorrectable: 1, Pending: true},
		Links: []telemetry.Link{{Index: 0, Up: true, Errors: new(uint64(1<<40 + 2))}, {Index: 1, Errors: new(uint64(0))}},
	})
	equal(t, "a bus id with a letter", got.GPUs[1].BusID, "0000:0a:00.0")
	equal(t, "the NIC", got.NICs[2], telemetry.NIC{
		NIC: v1alpha1.NIC{Name: "mlx5_10", BusID: "0001:1a:00.0", NUMANode: new(1)},
		Ports: []telemetry.Port{
			{Number: 1, LinkLayer: "InfiniBand", BitsPerSecond: 2.5e9, Downs: new(uint64(3)), Errors: new(uint64(9))},
			{Number: 2, LinkLayer: "Ethernet", Active: true, BitsPerSecond: 200e9, Downs: new(uint64(0)), Errors: new(uint64(0))},
		},
	})
}

func TestOnlyASurveyReadsWhatChangesSlowly(t *testing.T) {
	r := play(t, nvmlstub.NVSwitch(8), probe.Config{SurveyEvery: 12})
	for range 8 {
		r.read()
	}
	r.Change(func(m *nvmlstub.Machine) {
		m.GPUs[0].UncorrectedECC, m.GPUs[1].UncorrectedECC = 1, 1
		m.NICs[0].Ports[0].Downs = 1
	})
	ecc := func(gpu telemetry.GPU) uint64 { return *gpu.UncorrectedECC }
	var got telemetry.Reading
	time.Sleep(150 * time.Millisecond)
	plain := r.Calls(func() { got = r.read() })
	equal(t, "ECC errors between surveys", each(got, ecc)[:2], []uint64{0, 0})
	equal(t, "downs between surveys", *got.NICs[0].Ports[0].Downs, 0)
	if i := slices.IndexFunc(plain, func(call string) bool { return strings.Contains(call, "NvLink") || strings.Contains(call, "Topology") }); i >= 0 {
		t.Errorf("a plain reading called %s", plain[i])
	}

	r.Xid(1, 48)
	r.Change(func(m *nvmlstub.Machine) { m.NICs[0].Ports[0].Down = true })
	got = r.read()
	equal(t, "ECC errors after an Xid", each(got, ecc)[:2], []uint64{0, 1})
	equal(t, "a port that went down", fmt.Sprint(got.NICs[0].Ports[0].Active, *got.NICs[0].Ports[0].Downs), "false 1")

	r.read()
	r.read()
	time.Sleep(150 * time.Millisecond)
	survey := r.Calls(func() { got = r.read() })
	equal(t, "ECC errors after a survey", each(got, ecc)[:2], []uint64{1, 1})
	linkStates := slices.DeleteFunc(survey, func(call string) bool { return call != "nvmlDeviceGetNvLinkState" })
	equal(t, "links asked for in one reading, which are those of one GPU and the first that it lacks", len(linkStates), 19)
}

// BenchmarkRead surveys at the default rate, and reports the processor time of a reading, the stub's included.
func BenchmarkRead(b *testing.B) {
	stub := nvmlstub.New(b, nvmlstub.NVSwitch(8))
	stub.Setenv()
	p := probe.New(probe.Config{Library: stub.Library, Sysfs: stub.Sysfs})
	defer p.Close()
	used := func() time.Duration {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	start := used()
	for b.Loop() {
		p.Read(b.Context())
		time.Sleep(tick)
	}
	b.ReportMetric((used()-start).Seconds()*1000/float64(b.N), "cpu-ms/op")
}
