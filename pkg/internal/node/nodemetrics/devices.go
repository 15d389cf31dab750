package nodemetrics

import (
	"strconv"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

var (
	gpuInfo        = catalog.Gauge("muster_gpu_info", "Always 1.", ofGPU("product", "bus_id", "driver")...)
	gpuHealth      = catalog.Gauge("muster_gpu_health", "1 for one of `healthy`, `degraded` and `failed`.", ofGPU("state")...)
	gpuUtilization = catalog.Gauge("muster_gpu_utilization_ratio", "How much the GPU is worked. Absent under MIG.", ofGPU()...)
	memoryTotal    = catalog.Gauge("muster_gpu_memory_bytes", "The GPU's memory.", ofGPU()...)
	memoryUsed     = catalog.Gauge("muster_gpu_memory_used_bytes", "The GPU's memory that is in use.", ofGPU()...)
	power          = catalog.Gauge("muster_gpu_power_watts", "The power that the GPU draws.", ofGPU()...)
	energy         = catalog.Counter("muster_gpu_energy_joules_total", "The energy that the GPU has used since the driver was loaded.", ofGPU()...)
	temperature    = catalog.Gauge("muster_gpu_temperature_celsius", "The GPU's temperature.", ofGPU()...)
	throttled      = catalog.Gauge("muster_gpu_throttled", "Present while `power_cap`, `hardware_slowdown`, `software_thermal`, `hardware_thermal` or `power_brake` holds the GPU's clocks down.", ofGPU("reason")...)
	eccErrors      = catalog.Counter("muster_gpu_ecc_errors_total", "Memory errors since the driver was loaded, `corrected` or `uncorrected`.", ofGPU("kind")...)
	remappedRows   = catalog.Gauge("muster_gpu_remapped_rows", "Rows of memory that have been remapped, by the kind of error.", ofGPU("kind")...)
	remapPending   = catalog.Gauge("muster_gpu_row_remap_pending", "1 if a row is remapped at the next reset.", ofGPU()...)
	remapFailed    = catalog.Gauge("muster_gpu_row_remap_failed", "1 if a row could not be remapped.", ofGPU()...)
	linkUp         = catalog.Gauge("muster_gpu_nvlink_up", "1 if the NVLink is active.", ofGPU("link")...)
	linkErrors     = catalog.Counter("muster_gpu_nvlink_errors_total", "Errors on the NVLink that cost a replay or a recovery.", ofGPU("link")...)

	migInfo        = catalog.Gauge("muster_gpu_mig_info", "Always 1. `mig` is the instance's UUID.", ofGPU("mig", "profile")...)
	migUtilization = catalog.Gauge("muster_gpu_mig_utilization_ratio", "How much the MIG instance is worked.", ofGPU("mig")...)
	migMemoryUsed  = catalog.Gauge("muster_gpu_mig_memory_used_bytes", "The MIG instance's memory that is in use.", ofGPU("mig")...)

	nicHealth  = catalog.Gauge("muster_nic_health", "1 for one of `healthy`, `degraded` and `failed`.", "nic", "state")
	portUp     = catalog.Gauge("muster_nic_port_up", "1 if the port is active.", ofPort...)
	portRate   = catalog.Gauge("muster_nic_port_rate_bytes_per_second", "The port's rate.", ofPort...)
	portDowns  = catalog.Counter("muster_nic_port_downs_total", "The times that the port's link went down.", ofPort...)
	portErrors = catalog.Counter("muster_nic_port_errors_total", "Damaged symbols and packets.", ofPort...)

	ofPort       = []string{"nic", "port", "link_layer"}
	healthStates = []v1alpha1.HealthState{v1alpha1.Healthy, v1alpha1.Degraded, v1alpha1.Failed}
)

func collectGPU(s scope, gpu *telemetry.GPU) {
	if gpu.Memory != nil {
		s.put(memoryTotal, gpu.Memory.AsApproximateFloat64())
	}
	for _, instance := range gpu.MIG {
		s.with(instance.UUID, instance.Profile).put(migInfo, 1)
	}
	if gpu.Fault != "" {
		return
	}
	ifKnown(s, gpuUtilization, gpu.Utilization, percent)
	ifKnown(s, memoryUsed, gpu.MemoryUsed, whole)
	ifKnown(s, power, gpu.Power, milli)
	ifKnown(s, energy, gpu.Energy, milli)
	ifKnown(s, temperature, gpu.Temperature, whole)
	// A reading does not tell "none" from "unknown", so a reason that does not hold has no series.
	for _, reason := range gpu.Throttling {
		s.with(string(reason)).put(throttled, 1)
	}
	corrected, uncorrected := s.with("corrected"), s.with("uncorrected")
	ifKnown(corrected, eccErrors, gpu.CorrectedECC, whole)
	ifKnown(uncorrected, eccErrors, gpu.UncorrectedECC, whole)
	if rows := gpu.Rows; rows != nil {
		corrected.put(remappedRows, float64(rows.Correctable))
		uncorrected.put(remappedRows, float64(rows.Uncorrectable))
		s.flag(remapPending, rows.Pending)
		s.flag(remapFailed, rows.Failed)
	}
	for _, link := range gpu.Links {
		s := s.with(strconv.Itoa(link.Index))
		s.flag(linkUp, link.Up)
		ifKnown(s, linkErrors, link.Errors, whole)
	}
	for i, slice := range gpu.Slices {
		s := s.with(gpu.MIG[i].UUID)
		ifKnown(s, migUtilization, slice.Utilization, percent)
		ifKnown(s, migMemoryUsed, slice.MemoryUsed, whole)
	}
}

func collectNIC(s scope, health v1alpha1.Health, ports []telemetry.Port) {
	oneOf(s, nicHealth, health.State, healthStates)
	for _, port := range ports {
		s := s.with(strconv.Itoa(port.Number), port.LinkLayer)
		s.flag(portUp, port.Active)
		if port.BitsPerSecond > 0 {
			s.put(portRate, float64(port.BitsPerSecond)/8)
		}
		ifKnown(s, portDowns, port.Downs, whole)
		ifKnown(s, portErrors, port.Errors, whole)
	}
}
