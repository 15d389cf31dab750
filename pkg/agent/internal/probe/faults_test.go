package probe_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/agent/internal/probe"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
	"github.com/muster-scheduler/muster/test/nvmlstub"
)

const impatient = 300 * time.Millisecond

func fault(gpu telemetry.GPU) telemetry.Fault { return gpu.Fault }
func identity(gpu telemetry.GPU) v1alpha1.GPU { return gpu.GPU }
func xids(gpu telemetry.GPU) []telemetry.Xid  { return gpu.Xids }

func whole(reading telemetry.Reading) bool { return len(reading.Unknown) == 0 }

func says(t *testing.T, reading telemetry.Reading, words string) {
	t.Helper()
	if !strings.Contains(strings.Join(reading.Unknown, "\n"), words) {
		t.Errorf("unknown is %q; want %q in it", reading.Unknown, words)
	}
}

// alone runs the test again in a process that has never called a library, and says whether this is that process.
func alone(t *testing.T) bool {
	const variable = "MUSTER_TEST_ALONE"
	if os.Getenv(variable) != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = append(os.Environ(), variable+"=1")
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

func TestLibraryArrivesLate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "libnvidia-ml.so.1")
	r := play(t, nvmlstub.NVSwitch(2), probe.Config{Library: path})
	got := r.read()
	says(t, got, "NVML cannot be loaded: "+path)
	equal(t, "lacks", got.Lacks, []v1alpha1.Lack{{Source: v1alpha1.SourceNVML, Message: got.Unknown[0]}})
	equal(t, "GPUs and NICs", []int{len(got.GPUs), len(got.NICs)}, []int{0, 2})
	equal(t, "unknown, the next time", r.read().Unknown, got.Unknown)

	if err := os.Symlink(r.Library, path); err != nil {
		t.Fatal(err)
	}
	equal(t, "faults", each(r.read(), fault), []telemetry.Fault{"", ""})
}

func TestDriverComesAndGoes(t *testing.T) {
	m := nvmlstub.NVSwitch(2)
	m.NoDriver = true
	r := play(t, m, probe.Config{})
	blind := r.read()
	says(t, blind, "NVML cannot start: Driver Not Loaded")
	equal(t, "lacks", blind.Lacks, []v1alpha1.Lack{{Source: v1alpha1.SourceDriver, Message: blind.Unknown[0]}})

	r.Change(func(m *nvmlstub.Machine) { m.NoDriver = false })
	before := r.read()
	equal(t, "faults", each(before, fault), []telemetry.Fault{"", ""})

	r.Change(func(m *nvmlstub.Machine) { m.NoDriver = true })
	for range 3 {
		got := r.read()
		says(t, got, "Driver Not Loaded")
		equal(t, "faults", each(got, fault), []telemetry.Fault{telemetry.Silent, telemetry.Silent})
		equal(t, "GPUs", each(got, identity), each(before, identity))
	}
	r.Change(func(m *nvmlstub.Machine) { m.NoDriver = false })
	equal(t, "unknown", r.read().Unknown, nil)

	// This reload falls between two readings.
	r.Change(func(m *nvmlstub.Machine) { m.NoDriver = true })
	r.Change(func(m *nvmlstub.Machine) { m.NoDriver, m.Driver = false, "590.1" })
	equal(t, "the driver", r.readUntil("the new driver", whole).Driver, "590.1")
	r.Xid(1, 63)
	equal(t, "Xids", each(r.read(), xids), [][]telemetry.Xid{nil, {63}})
}

func TestOnlyALastingMismatchMakesTheLibraryObsolete(t *testing.T) {
	r := play(t, nvmlstub.NVSwitch(1), probe.Config{})
	obsoleteAfter := func(readings int, mismatch bool) bool {
		r.Change(func(m *nvmlstub.Machine) { m.Mismatch = mismatch })
		for range readings {
			equal(t, "whole", whole(r.read()), !mismatch)
		}
		return r.probe.Obsolete() != nil
	}
	equal(t, "if it never worked", obsoleteAfter(20, true), false)
	for range 2 {
		equal(t, "while it works", obsoleteAfter(1, false), false)
		equal(t, "after a short mismatch", obsoleteAfter(11, true), false)
	}
	equal(t, "after a lasting one", obsoleteAfter(1, true), true)
}

func TestLosingTheDevicesMakesTheProcessObsolete(t *testing.T) {
	r := play(t, nvmlstub.NVSwitch(1), probe.Config{})
	r.read()
	r.Change(func(m *nvmlstub.Machine) { m.Denied = true })
	for range 12 {
		equal(t, "obsolete too soon", r.probe.Obsolete(), nil)
		says(t, r.read(), "Unknown Error")
	}
	equal(t, "obsolete", r.probe.Obsolete() != nil, true)
}

func TestXidsAreReportedOnce(t *testing.T) {
	r := play(t, nvmlstub.NVSwitch(3), probe.Config{})
	r.read()
	r.Xid(2, 13)
	r.Xid(0, 31)
	r.Xid(2, 48)
	equal(t, "Xids", each(r.read(), xids), [][]telemetry.Xid{{31}, nil, {13, 48}})
	equal(t, "Xids, the next time", each(r.read(), xids), [][]telemetry.Xid{nil, nil, nil})
}

func TestBrokenGPUStaysAsLastSeen(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*nvmlstub.GPU)
		want telemetry.Fault
	}{
		"off the bus":      {func(g *nvmlstub.GPU) { g.Fault = nvmlstub.Lost }, telemetry.Lost},
		"out of the count": {func(g *nvmlstub.GPU) { g.Gone = true }, telemetry.Lost},
		"needs a reset":    {func(g *nvmlstub.GPU) { g.Fault = nvmlstub.ResetRequired }, telemetry.NeedsReset},
		"for no reason":    {func(g *nvmlstub.GPU) { g.Fault = nvmlstub.UnknownError }, telemetry.Silent},
		"behind its UUID": {func(g *nvmlstub.GPU) {
			g.Refuse = map[string]nvmlstub.Return{"nvmlDeviceGetPowerUsage": nvmlstub.Lost}
		}, telemetry.Lost},
	} {
		t.Run(name, func(t *testing.T) {
			r := play(t, nvmlstub.NVSwitch(3), probe.Config{})
			before := r.read()
			r.Xid(1, 79)
			r.Xid(2, 13)
			r.changeGPU(1, c.edit)
			for _, want := range [][][]telemetry.Xid{{nil, {79}, {13}}, {nil, nil, nil}} {
				got := r.read()
				equal(t, "faults", each(got, fault), []telemetry.Fault{"", c.want, ""})
				equal(t, "Xids", each(got, xids), want)
				equal(t, "GPUs", each(got, identity), each(before, identity))
				says(t, got, "GPU 1: cannot be read")
			}
			r.changeGPU(1, func(g *nvmlstub.GPU) { g.Fault, g.Gone, g.Refuse = 0, false, nil })
			equal(t, "GPUs", each(r.read(), identity), each(before, identity))
			equal(t, "unknown", r.read().Unknown, nil)
		})
	}
}

func TestLostAtStartUp(t *testing.T) {
	m := nvmlstub.NVSwitch(3)
	m.GPUs[1].Fault = nvmlstub.Lost
	r := play(t, m, probe.Config{})
	got := r.read()
	equal(t, "faults", each(got, fault), []telemetry.Fault{"", telemetry.Lost, ""})
	equal(t, "NVLinks", each(got, nvlinks), [][]int{{0, 0, 18}, nil, {18, 0, 0}})

	r.changeGPU(1, func(g *nvmlstub.GPU) { g.Fault = 0 })
	equal(t, "NVLinks", each(r.read(), nvlinks), [][]int{{0, 18, 18}, {18, 0, 18}, {18, 18, 0}})
}

func TestReplacedGPU(t *testing.T) {
	r := play(t, nvmlstub.NVSwitch(2, "GPU-a", "GPU-b"), probe.Config{})
	r.read()
	r.changeGPU(0, func(g *nvmlstub.GPU) { g.UUID = "GPU-c" })
	equal(t, "UUIDs", each(r.read(), func(gpu telemetry.GPU) string { return gpu.UUID }), []string{"GPU-c", "GPU-b"})
}

func TestHang(t *testing.T) {
	const silent = telemetry.Silent
	for name, c := range map[string]struct {
		edit func(*nvmlstub.Machine)
		want []telemetry.Fault
	}{
		"one GPU":    {func(m *nvmlstub.Machine) { m.GPUs[1].Hang = nvmlstub.EveryCall }, []telemetry.Fault{"", silent, ""}},
		"one call":   {func(m *nvmlstub.Machine) { m.GPUs[0].Hang = "nvmlDeviceGetPowerUsage" }, []telemetry.Fault{silent, "", ""}},
		"all GPUs":   {func(m *nvmlstub.Machine) { m.Hang = "nvmlDeviceGetTemperature" }, []telemetry.Fault{silent, silent, silent}},
		"the driver": {func(m *nvmlstub.Machine) { m.Hang = nvmlstub.EveryCall }, []telemetry.Fault{silent, silent, silent}},
	} {
		t.Run(name, func(t *testing.T) {
			r := play(t, nvmlstub.NVSwitch(3), probe.Config{Patience: impatient})
			before := r.readUntil("every GPU", whole)
			r.Change(c.edit)
			hung := func(got telemetry.Reading) bool { return slices.Equal(each(got, fault), c.want) }
			r.readUntil("the hang", hung)
			goroutines := runtime.NumGoroutine()
			for range 30 {
				got := r.readUntil("the hang", hung)
				says(t, got, "has not returned")
				equal(t, "GPUs", each(got, identity), each(before, identity))
			}
			if more := runtime.NumGoroutine() - goroutines; more > 5 {
				t.Errorf("30 readings left %d more goroutines", more)
			}

			r.Change(func(m *nvmlstub.Machine) {
				m.GPUs[slices.Index(c.want, silent)].Xids = []uint64{119}
			})
			r.Change(func(m *nvmlstub.Machine) { m.Hang, m.GPUs[0].Hang, m.GPUs[1].Hang = "", "", "" })
			var heard []telemetry.Xid
			r.readUntil("recovery, with the Xid that came meanwhile", func(got telemetry.Reading) bool {
				heard = append(heard, slices.Concat(each(got, xids)...)...)
				return whole(got) && slices.Equal(heard, []telemetry.Xid{119})
			})
		})
	}
}

func TestHangAtStartUp(t *testing.T) {
	for call, want := range map[string]string{
		"nvmlInit_v2":                         "cannot read any GPU",
		"nvmlDeviceGetName":                   "GPU 0, 1: cannot be read",
		"nvmlDeviceGetTopologyCommonAncestor": "cannot read the PCIe distances between GPUs",
	} {
		t.Run(call, func(t *testing.T) {
			m := nvmlstub.NVSwitch(2)
			m.Hang = call
			r := play(t, m, probe.Config{Patience: impatient})
			r.readUntil(want, func(got telemetry.Reading) bool {
				return slices.Equal(got.Unknown, []string{want + ": a call to the driver has not returned"})
			})
			r.Change(func(m *nvmlstub.Machine) { m.Hang = "" })
			equal(t, "PCIe", r.readUntil("recovery", whole).GPUs[0].PCIe, distances("X SYS"))
		})
	}
}

// Whatever befalls the GPUs, each keeps its index and its links, and is Lost exactly when it is.
func TestRosterSurvivesAnyFaults(t *testing.T) {
	const gpus = 4
	r := play(t, nvmlstub.NVSwitch(gpus), probe.Config{SurveyEvery: 3})
	before := each(r.read(), identity)
	rapid.Check(t, func(t *rapid.T) {
		want := make([]telemetry.Fault, gpus)
		if rapid.IntRange(0, 3).Draw(t, "reload") == 0 {
			r.Change(func(m *nvmlstub.Machine) { m.NoDriver = true })
			r.read()
		}
		states := rapid.SliceOfN(rapid.SampledFrom([]string{"well", "lost", "gone"}), gpus, gpus).Draw(t, "states")
		r.Change(func(m *nvmlstub.Machine) {
			m.NoDriver = false
			for i, state := range states {
				m.GPUs[i].Fault, m.GPUs[i].Gone = 0, state == "gone"
				if state != "well" {
					m.GPUs[i].Fault, want[i] = nvmlstub.Lost, telemetry.Lost
				}
			}
		})
		got := r.read()
		equal(t, "faults", each(got, fault), want)
		equal(t, "GPUs", each(got, identity), before)
	})
}
