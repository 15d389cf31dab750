package links

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

const maxNVLinks = math.MaxUint8

var distances = map[v1alpha1.Distance]distance{
	v1alpha1.OneBridge:       oneBridge,
	v1alpha1.SomeBridges:     someBridges,
	v1alpha1.HostBridge:      hostBridge,
	v1alpha1.SameNUMA:        sameNUMA,
	v1alpha1.OtherNUMA:       furthest,
	v1alpha1.UnknownDistance: furthest,
}

// Read returns the wiring that a GPUNode describes, or its first fault. Where only one GPU of a pair says what joins
// them, its word is taken.
func Read(status *v1alpha1.GPUNodeStatus) (*Wiring, error) {
	if status == nil || len(status.GPUs) == 0 {
		return nil, errors.New("no GPUs are listed")
	}
	gpus := status.GPUs
	if len(gpus) > MaxGPUs {
		return nil, fmt.Errorf("%d GPUs are listed; the limit is %d", len(gpus), MaxGPUs)
	}
	nearestNIC := slices.Repeat([]distance{furthest}, len(gpus))
	for j := range gpus {
		if err := checkRow(status, j); err != nil {
			return nil, fmt.Errorf("GPU %d: %w", gpus[j].Index, err)
		}
		for i := range j {
			if err := checkPair(gpus, i, j); err != nil {
				return nil, err
			}
		}
		for nic, path := range gpus[j].NICs {
			if !ailing(status.NICs[nic]) {
				nearestNIC[j] = min(nearestNIC[j], distances[path])
			}
		}
	}
	return newWiring(nearestNIC, func(i, j int) pair {
		a, b := &gpus[i], &gpus[j]
		return pair{
			nvlinks: uint8(cmp.Or(entry(a.NVLinks, j), entry(b.NVLinks, i))),
			pcie:    distances[cmp.Or(entry(a.PCIe, j), entry(b.PCIe, i))],
			oneNUMA: a.NUMANode != nil && b.NUMANode != nil && *a.NUMANode == *b.NUMANode,
		}
	}), nil
}

func ailing(nic v1alpha1.NIC) bool {
	return nic.Health.State == v1alpha1.Failed || nic.Health.State == v1alpha1.Degraded
}

// CutOff reports whether a GPU's way to the network is the worse for a NIC that is not healthy.
func CutOff(status *v1alpha1.GPUNodeStatus, position int) bool {
	paths := status.GPUs[position].NICs
	if len(paths) != len(status.NICs) {
		return false
	}
	sound, lost := furthest+1, furthest+1
	for nic, path := range paths {
		switch {
		case ailing(status.NICs[nic]):
			lost = min(lost, distances[path])
		case status.NICs[nic].Health.State == v1alpha1.Healthy:
			sound = min(sound, distances[path])
		}
	}
	return lost < sound
}

// entry is zero for a row that was left out.
func entry[T any](row []T, i int) (value T) {
	if len(row) > 0 {
		value = row[i]
	}
	return value
}

func checkRow(status *v1alpha1.GPUNodeStatus, position int) error {
	gpu := &status.GPUs[position]
	switch {
	case gpu.Index < 0:
		return errors.New("the index is negative")
	case gpu.NUMANode != nil && *gpu.NUMANode < 0:
		return errors.New("numaNode is negative; leave it out if it is unknown")
	}
	if err := cmp.Or(
		checkLength("nvlinks", len(gpu.NVLinks), len(status.GPUs), "GPU"),
		checkLength("pcie", len(gpu.PCIe), len(status.GPUs), "GPU"),
		checkLength("nics", len(gpu.NICs), len(status.NICs), "NIC"),
		checkDistances("pcie", gpu.PCIe, position),
		checkDistances("nics", gpu.NICs, -1),
	); err != nil {
		return err
	}
	for i, links := range gpu.NVLinks {
		switch {
		case links < 0:
			return fmt.Errorf("nvlinks[%d] is negative", i)
		case links > maxNVLinks:
			return fmt.Errorf("nvlinks[%d] is %d; the limit is %d", i, links, maxNVLinks)
		}
	}
	return nil
}

func checkLength(field string, length, want int, device string) error {
	if length != 0 && length != want {
		return fmt.Errorf("%s has length %d; it needs %d, an entry for each %s", field, length, want, device)
	}
	return nil
}

func checkDistances(field string, row []v1alpha1.Distance, self int) error {
	for i, path := range row {
		_, known := distances[path]
		switch {
		case path == v1alpha1.Self && i != self:
			return fmt.Errorf("%s[%d] is X, which is only for the GPU itself", field, i)
		case path != v1alpha1.Self && !known:
			return fmt.Errorf("%s[%d] is the unknown distance %.20q", field, i, path)
		}
	}
	return nil
}

// checkPair needs both rows to have passed checkRow.
func checkPair(gpus []v1alpha1.GPU, i, j int) error {
	a, b := &gpus[i], &gpus[j]
	there, back := entry(a.PCIe, j), entry(b.PCIe, i)
	switch {
	case a.Index == b.Index:
		return fmt.Errorf("the index %d is repeated", a.Index)
	case a.UUID != "" && a.UUID == b.UUID:
		return fmt.Errorf("the UUID of GPU %d is repeated by GPU %d", a.Index, b.Index)
	case len(a.NVLinks) > 0 && len(b.NVLinks) > 0 && a.NVLinks[j] != b.NVLinks[i]:
		return fmt.Errorf("nvlinks is asymmetric: %d from GPU %d to GPU %d, and %d back", a.NVLinks[j], a.Index, b.Index, b.NVLinks[i])
	case there != back && there != v1alpha1.UnknownDistance && back != v1alpha1.UnknownDistance:
		return fmt.Errorf("pcie is asymmetric: %s from GPU %d to GPU %d, and %s back", there, a.Index, b.Index, back)
	}
	return nil
}
