package probe

import (
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/google/uuid"

	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// fabricFlag is a field of the fabric's health mask, in which 1 is true and 2 is false.
type fabricFlag struct {
	shift   int
	meaning string
}

func (f fabricFlag) in(mask uint32) uint32 { return mask >> f.shift & 0x3 }

const flagTrue, flagFalse = 1, 2

// Route recovery and the recovery from an access timeout are left out, since they end by themselves.
var fabricFaults = []fabricFlag{
	{nvml.GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY, "a route is unhealthy"},
	{nvml.GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW, "its bandwidth is degraded"},
}

var partitionAssigned = fabricFlag{shift: nvml.GPU_FABRIC_HEALTH_MASK_SHIFT_PARTITION_ASSIGNED}

func (d *device) surveyFabric(s *sighting) {
	info, err := d.fabricInfo()
	if !d.got("the NVLink fabric", err) || info.State == nvml.GPU_FABRIC_STATE_NOT_SUPPORTED {
		return
	}
	status, cluster := nvml.Return(info.Status), uuid.UUID(info.ClusterUuid)
	switch {
	case info.State != nvml.GPU_FABRIC_STATE_COMPLETED && (partitionAssigned.in(info.HealthMask) == flagFalse || d.host.partitionsFabric()):
		s.LinksOff = true
	case info.State != nvml.GPU_FABRIC_STATE_COMPLETED:
		s.Fabric = telemetry.Fabric{State: telemetry.FabricJoining}
	case status != nvml.SUCCESS:
		s.Fabric = telemetry.Fabric{State: telemetry.FabricRefused, Fault: status.Error()}
	default:
		s.Fabric = telemetry.Fabric{State: telemetry.FabricJoined, Fault: fabricFault(info.HealthMask)}
		// The fabric of a single board has no cluster.
		if cluster != uuid.Nil {
			s.clique = fmt.Sprintf("%s.%d", cluster, info.CliqueId)
		}
	}
}

func (d *device) fabricInfo() (nvml.GpuFabricInfo_v2, error) {
	info, err := ask(d, "nvmlDeviceGetGpuFabricInfoV", func() (nvml.GpuFabricInfo_v2, nvml.Return) { return d.handle.GetGpuFabricInfoV().V2() })
	if err == nil {
		return info, nil
	}
	old, err := ask(d, "nvmlDeviceGetGpuFabricInfo", d.handle.GetGpuFabricInfo)
	return nvml.GpuFabricInfo_v2{ClusterUuid: old.ClusterUuid, Status: old.Status, CliqueId: old.CliqueId, State: old.State}, err
}

func fabricFault(mask uint32) string {
	for _, flag := range fabricFaults {
		if flag.in(mask) == flagTrue {
			return flag.meaning
		}
	}
	configuration := mask >> nvml.GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION & nvml.GPU_FABRIC_HEALTH_MASK_WIDTH_INCORRECT_CONFIGURATION
	if configuration > nvml.GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_NONE {
		return "its configuration is incorrect"
	}
	return ""
}
