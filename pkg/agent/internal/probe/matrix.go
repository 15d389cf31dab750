package probe

import (
	"context"
	"fmt"
	"maps"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

var levels = map[nvml.GpuTopologyLevel]v1alpha1.Distance{
	// Two GPUs on one board have the board's switch between them.
	nvml.TOPOLOGY_INTERNAL:   v1alpha1.OneBridge,
	nvml.TOPOLOGY_SINGLE:     v1alpha1.OneBridge,
	nvml.TOPOLOGY_MULTIPLE:   v1alpha1.SomeBridges,
	nvml.TOPOLOGY_HOSTBRIDGE: v1alpha1.HostBridge,
	nvml.TOPOLOGY_NODE:       v1alpha1.SameNUMA,
	nvml.TOPOLOGY_SYSTEM:     v1alpha1.OtherNUMA,
}

// pair is the UUIDs of two GPUs, in order.
type pair [2]string

func pairOf(a, b string) pair { return pair{min(a, b), max(a, b)} }

// paths has the distances over PCIe that NVML has given, which do not change, and why it withheld any.
type paths struct {
	known map[pair]v1alpha1.Distance
	err   error
}

// tracePaths is an asyncCall of its own because each call touches two GPUs. It asks only of those that have just answered.
func (p *Probe) tracePaths(ctx context.Context, handles map[string]nvml.Device, survey bool) {
	var wanted []pair
	for a := range handles {
		for b := range handles {
			if _, known := p.paths.known[pair{a, b}]; a < b && !known {
				wanted = append(wanted, pair{a, b})
			}
		}
	}
	if len(wanted) > 0 && (p.paths.err == nil || survey) {
		lib, known := p.lib, maps.Clone(p.paths.known)
		p.tracing.start(func() paths {
			found := paths{known, lib.lacks("nvmlDeviceGetTopologyCommonAncestor")}
			if found.err != nil {
				return found
			}
			var worst nvml.Return
			for _, ends := range wanted {
				level, ret := handles[ends[0]].GetTopologyCommonAncestor(handles[ends[1]])
				worst = max(worst, ret)
				if ret == nvml.SUCCESS {
					known[ends] = levels[level]
				} else {
					found.err = worst
				}
			}
			return found
		})
	}
	if found, ended := p.tracing.wait(ctx); ended {
		p.paths = found
	}
}

func (p *Probe) pathGaps() []string {
	err := p.paths.err
	if !p.tracing.idle() {
		err = errHangs
	}
	if err == nil {
		return nil
	}
	return []string{fmt.Sprint("cannot read the PCIe distances between GPUs: ", err)}
}

// withMatrix gives each GPU its rows.
func withMatrix(seen []sighting, between map[pair]v1alpha1.Distance, nics []nic) (gpus []telemetry.GPU) {
	// On some hosts NVML says SYS even within a NUMA node, and nvidia-smi then says the same of the NICs.
	acrossBridges := v1alpha1.SameNUMA
	for _, a := range seen {
		for _, b := range seen {
			if between[pairOf(a.UUID, b.UUID)] == v1alpha1.OtherNUMA && a.pci.distance(b.pci) == v1alpha1.SameNUMA {
				acrossBridges = v1alpha1.OtherNUMA
			}
		}
	}
	for i, s := range seen {
		gpu := s.GPU
		gpu.PCIe = make([]v1alpha1.Distance, len(seen))
		if s.wires != nil {
			gpu.NVLinks = make([]int, len(seen))
		}
		for j := range seen {
			gpu.PCIe[j] = between[pairOf(s.UUID, seen[j].UUID)]
			if j != i && s.wires != nil {
				gpu.NVLinks[j] = nvlinks(&s, &seen[j])
			}
		}
		gpu.PCIe[i] = v1alpha1.Self
		for _, n := range nics {
			distance := s.pci.distance(n.pci)
			if distance == v1alpha1.SameNUMA {
				distance = acrossBridges
			}
			gpu.NICs = append(gpu.NICs, distance)
		}
		gpus = append(gpus, gpu)
	}
	return gpus
}
