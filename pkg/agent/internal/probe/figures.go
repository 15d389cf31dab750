package probe

import (
	"encoding/binary"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

var throttles = []struct {
	bit    uint64
	reason telemetry.Throttle
}{
	{nvml.ClocksEventReasonSwPowerCap, telemetry.PowerCap},
	{nvml.ClocksThrottleReasonHwSlowdown, telemetry.Slowdown},
	{nvml.ClocksEventReasonSwThermalSlowdown, telemetry.SoftwareThermal},
	{nvml.ClocksThrottleReasonHwThermalSlowdown, telemetry.HardwareThermal},
	{nvml.ClocksThrottleReasonHwPowerBrakeSlowdown, telemetry.PowerBrake},
}

// measure reads what changes from one reading to the next.
func (d *device) measure(gpu *telemetry.GPU) {
	if d.work.mig {
		gpu.Slices = d.measureSlices()
	} else {
		gpu.Utilization = d.utilization()
	}
	// Under MIG the sum over the instances is for privileged users only, and each instance has its own figure.
	if memory, err := d.memory(d.handle); err == nil || !d.work.mig && d.got("memory", err) {
		gpu.MemoryUsed = new(telemetry.Bytes(memory.Used))
	}
	if power, err := ask(d, "nvmlDeviceGetPowerUsage", d.handle.GetPowerUsage); d.got("power", err) {
		gpu.Power = new(telemetry.Milliwatts(power))
	}
	if energy, err := ask(d, "nvmlDeviceGetTotalEnergyConsumption", d.handle.GetTotalEnergyConsumption); d.got("energy", err) {
		gpu.Energy = new(telemetry.Millijoules(energy))
	}
	if degrees, err := ask(d, "nvmlDeviceGetTemperature", func() (uint32, nvml.Return) {
		return d.handle.GetTemperature(nvml.TEMPERATURE_GPU)
	}); d.got("the temperature", err) {
		gpu.Temperature = new(telemetry.Celsius(degrees))
	}
	gpu.Throttling = d.throttling()
}

// memory prefers the version that does not count what the driver reserves as used.
func (d *device) memory(of nvml.Device) (nvml.Memory, error) {
	if memory, err := ask(d, "nvmlDeviceGetMemoryInfo_v2", of.GetMemoryInfo_v2); err == nil {
		return nvml.Memory{Total: memory.Total, Used: memory.Used}, nil
	}
	return ask(d, "nvmlDeviceGetMemoryInfo", of.GetMemoryInfo)
}

func (d *device) throttling() (reasons []telemetry.Throttle) {
	bits, err := ask(d, "nvmlDeviceGetCurrentClocksEventReasons", d.handle.GetCurrentClocksEventReasons)
	if err != nil {
		bits, err = ask(d, "nvmlDeviceGetCurrentClocksThrottleReasons", d.handle.GetCurrentClocksThrottleReasons)
	}
	if !d.got("throttling", err) {
		return nil
	}
	for _, t := range throttles {
		if bits&t.bit != 0 {
			reasons = append(reasons, t.reason)
		}
	}
	return reasons
}

// fields reads many values in one call. One that the GPU or the driver does not have is nil.
func (d *device) fields(wanted []nvml.FieldValue) ([]*uint64, error) {
	values := make([]*uint64, len(wanted))
	err := d.do("nvmlDeviceGetFieldValues", func() nvml.Return { return d.handle.GetFieldValues(wanted) })
	for i, field := range wanted {
		if err == nil && nvml.Return(field.NvmlReturn) == nvml.SUCCESS {
			values[i] = integer(nvml.ValueType(field.ValueType), field.Value)
		}
	}
	return values, err
}

// integer reads an nvmlValue_t, which is a union.
func integer(kind nvml.ValueType, value [8]byte) *uint64 {
	switch kind {
	case nvml.VALUE_TYPE_UNSIGNED_SHORT:
		return new(uint64(binary.NativeEndian.Uint16(value[:])))
	case nvml.VALUE_TYPE_UNSIGNED_INT, nvml.VALUE_TYPE_SIGNED_INT:
		return new(uint64(binary.NativeEndian.Uint32(value[:])))
	case nvml.VALUE_TYPE_UNSIGNED_LONG, nvml.VALUE_TYPE_UNSIGNED_LONG_LONG, nvml.VALUE_TYPE_SIGNED_LONG_LONG:
		return new(binary.NativeEndian.Uint64(value[:]))
	}
	return nil
}

// sum is nil if no count is known.
func sum(counts ...*uint64) (total *uint64) {
	for _, count := range counts {
		if count != nil {
			total = new(ptr.Deref(total, 0) + *count)
		}
	}
	return total
}
