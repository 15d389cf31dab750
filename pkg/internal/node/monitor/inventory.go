package monitor

import (
	"cmp"
	"slices"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// gpuKey is a GPU's UUID, or its index if it was lost before it could be asked for that.
type gpuKey struct {
	uuid  string
	index int
}

func keyOf(gpu v1alpha1.GPU) gpuKey {
	if gpu.UUID == "" {
		return gpuKey{index: gpu.Index}
	}
	return gpuKey{uuid: gpu.UUID}
}

// inventory is what stands in for the parts of a reading that are missing.
type inventory struct {
	// stored is what an earlier agent wrote, until the driver has named every GPU or its replacement.
	stored  v1alpha1.GPUNodeStatus
	holders map[gpuKey][]string
}

func (in *inventory) adopt(stored v1alpha1.GPUNodeStatus) {
	in.stored = stored
	for _, gpu := range stored.GPUs {
		if _, known := in.holders[keyOf(gpu)]; !known {
			in.holders[keyOf(gpu)] = gpu.Use.Pods
		}
	}
}

// gpuEntry is a GPU, with its positions in the reading and in the stored status. Either is -1 where it has no row there.
type gpuEntry struct {
	telemetry.GPU
	read, stored int
}

func nameless(gpu telemetry.GPU) bool { return gpu.UUID == "" }

// complete adds the stored GPUs that the driver cannot name or no longer counts.
func (in *inventory) complete(reading telemetry.Reading) telemetry.Reading {
	noDriver := len(reading.GPUs) == 0 && len(reading.Unknown) > 0
	if noDriver {
		reading.Clique = cmp.Or(reading.Clique, in.stored.Clique)
	}
	entries := in.missing(reading, noDriver)
	if len(entries) == 0 {
		in.stored = v1alpha1.GPUNodeStatus{}
		return reading
	}
	// Those that have no name are among the missing, as far as these go.
	accounted := len(entries)
	var newcomers []gpuEntry
	for i, gpu := range reading.GPUs {
		was := slices.IndexFunc(in.stored.GPUs, func(old v1alpha1.GPU) bool { return !nameless(gpu) && old.UUID == gpu.UUID })
		switch {
		case nameless(gpu) && accounted > 0:
			accounted--
		case was >= 0:
			// NVML's own indexes have moved up to fill the gap.
			gpu.Index = in.stored.GPUs[was].Index
			entries = append(entries, gpuEntry{gpu, i, was})
		default:
			newcomers = append(newcomers, gpuEntry{gpu, i, -1})
		}
	}
	for _, s := range newcomers {
		for slices.ContainsFunc(entries, func(taken gpuEntry) bool { return taken.Index == s.Index }) {
			s.Index++
		}
		entries = append(entries, s)
	}
	slices.SortFunc(entries, func(a, b gpuEntry) int { return cmp.Compare(a.Index, b.Index) })
	reading.GPUs = nil
	for _, s := range entries {
		s.NVLinks = row(s, entries, in.stored.GPUs, func(gpu v1alpha1.GPU) []int { return gpu.NVLinks })
		s.PCIe = row(s, entries, in.stored.GPUs, func(gpu v1alpha1.GPU) []v1alpha1.Distance { return gpu.PCIe })
		reading.GPUs = append(reading.GPUs, s.GPU)
	}
	return reading
}

// missing returns the stored GPUs that the reading does not name, and whose place on the bus no other has taken.
func (in *inventory) missing(reading telemetry.Reading, noDriver bool) (entries []gpuEntry) {
	var faults []telemetry.Fault
	for _, gpu := range reading.GPUs {
		if nameless(gpu) {
			faults = append(faults, gpu.Fault)
		}
	}
	sameNICs := slices.EqualFunc(reading.NICs, in.stored.NICs, func(a telemetry.NIC, b v1alpha1.NIC) bool { return a.Name == b.Name })
	for i, old := range in.stored.GPUs {
		inItsPlace := func(gpu telemetry.GPU) bool { return gpu.UUID == old.UUID || old.BusID != "" && gpu.BusID == old.BusID }
		// One that never had a name would not be recognized on its return.
		if old.UUID == "" && !noDriver || slices.ContainsFunc(reading.GPUs, inItsPlace) {
			continue
		}
		old.Health, old.Use = v1alpha1.Health{}, v1alpha1.Use{}
		if !sameNICs {
			old.NICs = nil
		}
		entries = append(entries, gpuEntry{telemetry.GPU{GPU: old, Slices: make([]telemetry.Slice, len(old.MIG))}, -1, i})
	}
	for i := range entries {
		switch {
		case len(faults) == len(entries):
			entries[i].Fault = faults[i]
		case noDriver || slices.Contains(faults, telemetry.Silent):
			// Any of them may be the one that is only slow to answer.
			entries[i].Fault = telemetry.Silent
		default:
			entries[i].Fault = telemetry.Lost
		}
	}
	return entries
}

// row is a GPU's row of a link matrix: as read between two that were read, and otherwise as stored.
func row[T comparable](from gpuEntry, entries []gpuEntry, stored []v1alpha1.GPU, of func(v1alpha1.GPU) []T) (cells []T) {
	own := of(from.GPU.GPU)
	if len(own) == 0 {
		return nil
	}
	at := func(list []T, i int) (cell T) {
		if i < len(list) {
			return list[i]
		}
		return cell
	}
	for _, to := range entries {
		var cell T
		switch {
		case from.read >= 0 && to.read >= 0:
			cell = at(own, to.read)
		case from.stored >= 0 && to.stored >= 0:
			cell = cmp.Or(at(of(stored[from.stored]), to.stored), at(of(stored[to.stored]), from.stored))
		}
		cells = append(cells, cell)
	}
	return cells
}

// excusePassedThrough does not call a GPU lost that a virtual machine has. Its health is unknown.
func excusePassedThrough(reading telemetry.Reading) telemetry.Reading {
	for i, gpu := range reading.GPUs {
		if gpu.Fault == telemetry.Lost && slices.Contains(reading.PassedThrough, gpu.BusID) {
			reading.GPUs[i].Fault = telemetry.Silent
		}
	}
	return reading
}

func holders(uuid string, tenants []telemetry.Tenant) []string {
	var names []string
	for _, tenant := range tenants {
		if slices.ContainsFunc(tenant.Devices, func(d telemetry.Device) bool { return d.GPU == uuid }) {
			names = append(names, tenant.String())
		}
	}
	return names
}

func byName(a, b telemetry.Tenant) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
