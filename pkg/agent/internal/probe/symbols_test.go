package probe_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-scheduler/muster/pkg/agent/internal/probe"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
	"github.com/muster-scheduler/muster/test/nvmlstub"
)

// motley takes the probe down every path.
func motley() nvmlstub.Machine {
	m := nvmlstub.NVSwitch(4)
	m.Fabric.Cluster[0] = 1
	m.GPUs[0].MIG = []nvmlstub.Instance{{UUID: "MIG-a", Profile: "7g.80gb"}}
	m.GPUs[1].GPM, m.GPUs[1].LinkCounters = false, nvmlstub.ByCall
	m.GPUs[1].Refuse = map[string]nvmlstub.Return{
		"nvmlDeviceGetMemoryInfo_v2": nvmlstub.NotSupported, "nvmlDeviceGetGpuFabricInfoV": nvmlstub.NotSupported,
		"nvmlDeviceGetCurrentClocksEventReasons": nvmlstub.NotSupported,
	}
	m.GPUs[2].Links, m.GPUs[3].Links = nvmlstub.Links(2, 3), nvmlstub.Links(2, 2)
	return m
}

// A call to a function that is not there ends the process, so each case passes only if none was made.
func TestAnySymbolMayBeMissing(t *testing.T) {
	// The probe has another way to what these give, on all the GPUs.
	spare := []string{
		"nvmlDeviceGetMemoryInfo_v2", "nvmlDeviceGetGpuFabricInfoV", "nvmlDeviceGetCurrentClocksEventReasons",
		"nvmlDeviceGetNvLinkRemoteDeviceType", "nvmlDeviceGetSamples", "nvmlGpmSampleGet",
		// A driver that lacks one of these is taken to have no such engine.
		"nvmlDeviceGetEncoderUtilization", "nvmlDeviceGetDecoderUtilization", "nvmlDeviceGetJpgUtilization", "nvmlDeviceGetOfaUtilization",
	}
	// These leave MIG instances without GPM, which is said in other words.
	gpm := []string{"nvmlGpmSampleFree", "nvmlGpmQueryDeviceSupport"}
	for _, symbol := range nvmlstub.Functions() {
		t.Run(symbol, func(t *testing.T) {
			if !alone(t) {
				return
			}
			r := play(t, motley(), probe.Config{}, symbol)
			unknown := r.read().Unknown
			time.Sleep(110 * time.Millisecond)
			got := telemetry.Reading{Unknown: append(unknown, r.read().Unknown...)}
			switch {
			case slices.Contains(spare, symbol):
				equal(t, "unknown", got.Unknown, nil)
			case slices.Contains(gpm, symbol):
				says(t, got, "no GPM")
			default:
				says(t, got, "the library lacks "+symbol)
			}
		})
	}
}

func TestOldDriver(t *testing.T) {
	if !alone(t) {
		return
	}
	without := slices.DeleteFunc(nvmlstub.Functions(), func(symbol string) bool {
		return !slices.ContainsFunc([]string{"Gpm", "Fabric", "MemoryInfo_v2", "ClocksEvent", "RemoteDeviceType"}, func(part string) bool {
			return strings.Contains(symbol, part)
		})
	})
	m := nvmlstub.NVSwitch(2)
	m.GPUs[0].Links = nvmlstub.Links(12, nvmlstub.Switch)
	m.GPUs[0].Utilization, m.GPUs[0].ClockReasons = 80, 8|32|128
	got := play(t, m, probe.Config{}, without...).read()
	equal(t, "unknown", got.Unknown, []string{"GPU 0, 1: cannot read the NVLink fabric: the library lacks nvmlDeviceGetGpuFabricInfo"})
	equal(t, "NVLinks", each(got, nvlinks), [][]int{{0, 12}, {12, 0}})
	equal(t, "utilization", *got.GPUs[0].Utilization, 80)
	equal(t, "throttling", got.GPUs[0].Throttling, []telemetry.Throttle{telemetry.Slowdown, telemetry.SoftwareThermal, telemetry.PowerBrake})
}
