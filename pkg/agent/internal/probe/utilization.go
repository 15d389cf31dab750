package probe

import (
	"errors"
	"math"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// gpmRefresh is how far apart two samples of GPM must be.
const gpmRefresh = 100 * time.Millisecond

// mediaEngines work with no kernel running. GPM has a metric for each unit of one, from first to last.
var mediaEngines = []struct {
	symbol      symbol
	read        func(nvml.Device) (percent, period uint32, ret nvml.Return)
	first, last nvml.GpmMetricId
}{
	{"nvmlDeviceGetEncoderUtilization", nvml.Device.GetEncoderUtilization, nvml.GPM_METRIC_NVENC_0_UTIL, nvml.GPM_METRIC_NVENC_3_UTIL},
	{"nvmlDeviceGetDecoderUtilization", nvml.Device.GetDecoderUtilization, nvml.GPM_METRIC_NVDEC_0_UTIL, nvml.GPM_METRIC_NVDEC_7_UTIL},
	{"nvmlDeviceGetJpgUtilization", nvml.Device.GetJpgUtilization, nvml.GPM_METRIC_NVJPG_0_UTIL, nvml.GPM_METRIC_NVJPG_7_UTIL},
	{"nvmlDeviceGetOfaUtilization", nvml.Device.GetOfaUtilization, nvml.GPM_METRIC_NVOFA_0_UTIL, nvml.GPM_METRIC_NVOFA_1_UTIL},
}

// workMeter is what a whole GPU's utilization is measured from.
type workMeter struct {
	mig, hasGPM bool
	gpm         gpmMeter
	// sampled is the time of the newest sample seen in the driver's buffer.
	sampled uint64
}

func (d *device) supportsGPM() bool {
	if d.lib.lacks("nvmlGpmSampleFree") != nil {
		return false
	}
	support, err := ask(d, "nvmlGpmQueryDeviceSupport", d.handle.GpmQueryDeviceSupport)
	return err == nil && support.IsSupportedDevice != 0
}

// utilization is that of the busiest of the GPU's parts. It is unknown if an engine that the GPU has does not answer.
func (d *device) utilization() *telemetry.Percent {
	highest := d.kernelUtilization()
	if highest == nil {
		return nil
	}
	for _, engine := range mediaEngines {
		percent, err := ask(d, engine.symbol, func() (uint32, nvml.Return) {
			percent, _, ret := engine.read(d.handle)
			return percent, ret
		})
		if errors.Is(err, nvml.ERROR_NOT_SUPPORTED) || errors.Is(err, missing(engine.symbol)) {
			continue
		}
		if !d.needed("the utilization of video engines", err) {
			return nil
		}
		highest = new(max(*highest, telemetry.Percent(percent)))
	}
	return highest
}

// kernelUtilization is the share of time in which any kernel ran. GPM and the driver's buffer cover the time since the last
// reading. The plain rate covers a second at most, so it serves only when they have nothing.
func (d *device) kernelUtilization() *telemetry.Percent {
	if d.work.hasGPM {
		if percent, _ := d.work.gpm.read(d, "nvmlGpmSampleGet", d.handle.GpmSampleGet); percent != nil {
			d.work.sampled = 0
			return percent
		}
	}
	if percent := d.bufferedUtilization(); percent != nil {
		return percent
	}
	if rates, err := ask(d, "nvmlDeviceGetUtilizationRates", d.handle.GetUtilizationRates); d.needed("utilization", err) {
		return new(telemetry.Percent(rates.Gpu))
	}
	return nil
}

func (d *device) bufferedUtilization() *telemetry.Percent {
	var kind nvml.ValueType
	since := d.work.sampled
	samples, err := ask(d, "nvmlDeviceGetSamples", func() (samples []nvml.Sample, ret nvml.Return) {
		kind, samples, ret = d.handle.GetSamples(nvml.GPU_UTILIZATION_SAMPLES, since)
		return samples, ret
	})
	if err != nil {
		return nil
	}
	var total, count uint64
	for _, sample := range samples {
		if value := integer(kind, sample.SampleValue); value != nil && sample.TimeStamp > since {
			total, count = total+*value, count+1
			d.work.sampled = max(d.work.sampled, sample.TimeStamp)
		}
	}
	if since == 0 || count == 0 {
		return nil
	}
	return new(telemetry.Percent(total) / telemetry.Percent(count))
}

// gpmMeter keeps the sample against which the next is measured.
type gpmMeter struct {
	last    nvml.GpmSample
	at      time.Time
	percent *telemetry.Percent
}

// read has no figure the first time.
func (m *gpmMeter) read(d *device, s symbol, take func(nvml.GpmSample) nvml.Return) (*telemetry.Percent, error) {
	if time.Since(m.at) <= gpmRefresh {
		return m.percent, nil
	}
	before := *m
	defer before.free()
	*m = gpmMeter{}
	sample, err := ask(d, "nvmlGpmSampleAlloc", d.lib.GpmSampleAlloc)
	if err != nil {
		return nil, err
	}
	m.last = sample
	if err := d.do(s, func() nvml.Return { return take(sample) }); err != nil {
		m.free()
		return nil, err
	}
	m.at = time.Now()
	if before.last != nil {
		m.percent, err = d.activeBetween(before.last, sample)
	}
	return m.percent, err
}

// activeBetween does not use the share of busy SMs, by which a small kernel that runs all the time looks idle.
func (d *device) activeBetween(first, second nvml.GpmSample) (*telemetry.Percent, error) {
	highest, err := d.highestMetric(first, second, nvml.GPM_METRIC_GRAPHICS_UTIL, nvml.GPM_METRIC_GRAPHICS_UTIL)
	if err != nil {
		return nil, err
	}
	// Each engine has a query of its own, lest a driver that does not know one refuse all.
	for _, engine := range mediaEngines {
		if percent, err := d.highestMetric(first, second, engine.first, engine.last); err == nil {
			highest = max(highest, percent)
		}
	}
	return &highest, nil
}

// highestMetric fails only if none of the metrics has a value.
func (d *device) highestMetric(first, second nvml.GpmSample, from, to nvml.GpmMetricId) (telemetry.Percent, error) {
	query := &nvml.GpmMetricsGetType{NumMetrics: uint32(to - from + 1), Sample1: first, Sample2: second}
	for i := range query.NumMetrics {
		query.Metrics[i].MetricId = uint32(from) + i
	}
	if err := d.do("nvmlGpmMetricsGet", func() nvml.Return { return d.lib.GpmMetricsGet(query) }); err != nil {
		return 0, err
	}
	highest, cause := -1.0, nvml.ERROR_NO_DATA
	for _, metric := range query.Metrics[:query.NumMetrics] {
		if ret := nvml.Return(metric.NvmlReturn); ret != nvml.SUCCESS {
			cause = ret
		} else if !math.IsNaN(metric.Value) {
			highest = max(highest, metric.Value)
		}
	}
	if highest < 0 {
		return 0, cause
	}
	return telemetry.Percent(min(highest, 100)), nil
}

func (m *gpmMeter) free() {
	if m.last != nil {
		_ = m.last.Free()
	}
	*m = gpmMeter{}
}
