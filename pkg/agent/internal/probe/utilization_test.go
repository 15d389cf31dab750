package probe_test

import (
	"testing"
	"time"

	"github.com/muster-scheduler/muster/pkg/agent/internal/probe"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
	"github.com/muster-scheduler/muster/test/nvmlstub"
)

// tick is longer than the driver takes to refresh GPM or to add a sample to its buffer.
const tick = 200 * time.Millisecond

func TestBurstBetweenReadingsIsSeen(t *testing.T) {
	m := nvmlstub.NVSwitch(2)
	m.GPUs[1].GPM = false
	r := play(t, m, probe.Config{})
	r.read()
	r.SetUtilization(100)
	time.Sleep(tick)
	r.SetUtilization(0)
	time.Sleep(tick)
	for _, gpu := range r.read().GPUs {
		if *gpu.Utilization <= 0 || *gpu.Utilization >= 100 {
			t.Errorf("GPU %d is at %v%% after a burst", gpu.Index, *gpu.Utilization)
		}
	}
	time.Sleep(tick)
	for _, gpu := range r.read().GPUs {
		equal(t, "utilization once the burst is past", *gpu.Utilization, 0)
	}
}

func TestUnknownUtilizationIsNotZero(t *testing.T) {
	m := nvmlstub.NVSwitch(1)
	m.GPUs[0].GPM = false
	m.GPUs[0].Refuse = map[string]nvmlstub.Return{
		"nvmlDeviceGetSamples": nvmlstub.NotSupported, "nvmlDeviceGetUtilizationRates": nvmlstub.NotSupported,
		"nvmlDeviceGetTotalEccErrors": nvmlstub.NotSupported,
	}
	got := play(t, m, probe.Config{}).read()
	equal(t, "utilization", got.GPUs[0].Utilization, nil)
	equal(t, "ECC errors", got.GPUs[0].UncorrectedECC, nil)
	equal(t, "unknown", got.Unknown, []string{"GPU 0: cannot read utilization: Not Supported"})
}

func TestVideoWorkCounts(t *testing.T) {
	m := nvmlstub.NVSwitch(3)
	m.GPUs[0].GPM, m.GPUs[0].Utilization = false, 25
	m.GPUs[2].MIG = []nvmlstub.Instance{{UUID: "MIG-a", Profile: "7g.80gb"}}
	r := play(t, m, probe.Config{})
	r.read()
	for want, media := range map[telemetry.Percent]nvmlstub.Media{
		10: {Encoder: 10, Decoder: 5}, 20: {Decoder: 20}, 30: {JPEG: 30}, 40: {Encoder: 5, OpticalFlow: 40},
	} {
		r.Change(func(m *nvmlstub.Machine) {
			m.GPUs[0].Media, m.GPUs[1].Media, m.GPUs[2].MIG[0].Media = media, media, media
		})
		time.Sleep(tick)
		got := r.read().GPUs
		equal(t, "utilization", []*telemetry.Percent{got[0].Utilization, got[1].Utilization, got[2].Slices[0].Utilization},
			[]*telemetry.Percent{new(max(want, 25)), &want, &want})
	}

	r.Change(func(m *nvmlstub.Machine) {
		m.GPUs[0].Media, m.GPUs[0].Refuse = nvmlstub.Media{}, map[string]nvmlstub.Return{"nvmlDeviceGetEncoderUtilization": nvmlstub.NotSupported}
		m.GPUs[1].Refuse = map[string]nvmlstub.Return{"nvmlDeviceGetDecoderUtilization": nvmlstub.UnknownError}
	})
	got := r.read()
	equal(t, "with no encoder", got.GPUs[0].Utilization, new(telemetry.Percent(25)))
	equal(t, "with a mute decoder", got.GPUs[1].Utilization, nil)
	equal(t, "unknown", got.Unknown, []string{"GPU 1: cannot read the utilization of video engines: Unknown Error"})
}

func TestMIG(t *testing.T) {
	m := nvmlstub.NVSwitch(2)
	m.GPUs[0].MIG = []nvmlstub.Instance{
		{UUID: "MIG-a", Profile: "3g.40gb", ProfileID: 9, Placement: 4, Utilization: 60, MemoryUsed: 1 << 30},
		{},
		{UUID: "MIG-b", Profile: "1g.10gb+me", ProfileID: 20},
	}
	m.GPUs[1].MIG = []nvmlstub.Instance{{UUID: "MIG-c", Profile: "7g.40gb"}}
	m.GPUs[1].GPM, m.GPUs[1].Refuse = false, map[string]nvmlstub.Return{"nvmlDeviceGetGpuInstanceById": nvmlstub.NoPermission}
	r := play(t, m, probe.Config{SurveyEvery: 100})
	equal(t, "utilization from one sample", r.read().GPUs[0].Slices[0].Utilization, nil)
	time.Sleep(tick)
	got := r.read()
	equal(t, "instances", got.GPUs[0].MIG, []v1alpha1.MIGInstance{{UUID: "MIG-a", Profile: "3g.40gb"}, {UUID: "MIG-b", Profile: "1g.10gb+me"}})
	equal(t, "slices", each(got, func(gpu telemetry.GPU) []telemetry.Slice { return gpu.Slices }), [][]telemetry.Slice{{
		{Placement: new(4), ProfileID: new(9), Utilization: new(telemetry.Percent(60)), MemoryUsed: new(telemetry.Bytes(1 << 30))},
		{Placement: new(0), ProfileID: new(20), Utilization: new(telemetry.Percent(0)), MemoryUsed: new(telemetry.Bytes(0))},
	}, {{MemoryUsed: new(telemetry.Bytes(0))}}})
	equal(t, "utilization of the whole", got.GPUs[0].Utilization, nil)
	equal(t, "rows", got.GPUs[0].Rows, nil)
	equal(t, "unknown", got.Unknown, []string{
		"GPU 1: cannot read the placement of MIG instances: Insufficient Permissions",
		"GPU 1: cannot read the utilization of MIG instances: the GPU or its driver has no GPM",
	})

	r.changeGPU(0, func(g *nvmlstub.GPU) { g.MIG[2].UUID = "MIG-d" })
	equal(t, "utilization of an instance that is gone", r.read().GPUs[0].Slices[1].Utilization, nil)
	got = r.read()
	equal(t, "the instance cut in its place", got.GPUs[0].MIG[1].UUID, "MIG-d")
	equal(t, "utilization of the one that stayed", got.GPUs[0].Slices[0].Utilization, new(telemetry.Percent(60)))
}
