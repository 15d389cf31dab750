package probe

import (
	"cmp"
	"maps"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// knownGPUs has every GPU that has been seen, by UUID. Each keeps the index that it first had, whatever NVML does to its own.
type knownGPUs map[string]sighting

// reconcile takes a sighting for each of NVML's indexes, and returns all the node's GPUs by their own. A GPU that none of
// the sightings accounts for is broken for the reason given.
func (k knownGPUs) reconcile(sightings []sighting, absent error) []sighting {
	present := map[string]bool{}
	for i, s := range sightings {
		if s.broken == nil {
			present[s.UUID] = true
			k.record(s, i)
		}
	}
	// An index that fails is that of the GPU last seen there, unless that one has answered from another.
	var nameless []int
	for i, s := range sightings {
		switch {
		case s.broken == nil:
		case s.UUID == "" || present[s.UUID]:
			nameless = append(nameless, i)
		default:
			if _, known := k[s.UUID]; !known {
				k.record(s, i)
			}
			present[s.UUID] = true
			k.markBroken(s.UUID, s.broken)
		}
	}
	for _, s := range k.byIndex() {
		if present[s.UUID] {
			continue
		}
		cause := absent
		if len(nameless) > 0 {
			match := max(slices.Index(nameless, s.Index), 0)
			cause = sightings[nameless[match]].broken
			nameless = slices.Delete(nameless, match, match+1)
		}
		k.markBroken(s.UUID, cause)
	}
	all := k.byIndex()
	for _, i := range nameless {
		unidentified := sighting{broken: sightings[i].broken}
		unidentified.Index, unidentified.Fault = freeIndex(all, i), faultOf(unidentified.broken)
		all = append(all, unidentified)
	}
	slices.SortFunc(all, compareIndexes)
	return all
}

func (k knownGPUs) record(s sighting, index int) {
	if known, ok := k[s.UUID]; ok {
		s.Index = known.Index
	} else {
		// A new GPU in the place of an old one has replaced it.
		maps.DeleteFunc(k, func(_ string, old sighting) bool { return s.BusID != "" && old.BusID == s.BusID })
		s.Index = freeIndex(k.byIndex(), index)
	}
	k[s.UUID] = s
}

// markBroken keeps what the GPU is and how it is wired, and drops its figures. Silence does not clear a known fault.
func (k knownGPUs) markBroken(uuid string, cause error) {
	s := k[uuid]
	if faultOf(cause) != telemetry.Silent || s.Fault == "" || s.Fault == telemetry.Silent {
		s.broken = cause
	}
	last := s.GPU
	s.gaps, s.GPU = nil, telemetry.GPU{GPU: last.GPU, Fault: faultOf(s.broken)}
	for _, slice := range last.Slices {
		s.Slices = append(s.Slices, telemetry.Slice{Placement: slice.Placement, ProfileID: slice.ProfileID})
	}
	k[uuid] = s
}

// errUncounted is the fault of a GPU that a working driver no longer lists.
const errUncounted = nvml.ERROR_GPU_IS_LOST

func (k knownGPUs) byIndex() []sighting { return slices.SortedFunc(maps.Values(k), compareIndexes) }

func compareIndexes(a, b sighting) int { return cmp.Compare(a.Index, b.Index) }

func freeIndex(taken []sighting, from int) int {
	for slices.ContainsFunc(taken, func(s sighting) bool { return s.Index == from }) {
		from++
	}
	return from
}
