package probe

import (
	"errors"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// errorFields are replays and recoveries up to NVLink 4, and recoveries from NVLink 5.
var errorFields = []uint32{
	nvml.FI_DEV_NVLINK_ERROR_DL_REPLAY, nvml.FI_DEV_NVLINK_ERROR_DL_RECOVERY, nvml.FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS,
}

// wires counts a GPU's active links by where they lead. It is nil where that is unknown.
type wires struct {
	switched int
	// direct is by bus id.
	direct map[string]int
}

// nvlinks is the same from either side, though the two were seen at different times.
func nvlinks(a, b *sighting) int {
	if a.wires == nil || b.wires == nil {
		return 0
	}
	return min(a.wires.switched, b.wires.switched) + min(a.wires.direct[b.BusID], b.wires.direct[a.BusID])
}

func (d *device) surveyLinks(s *sighting) {
	w, whole := &wires{direct: map[string]int{}}, true
	for link := range nvml.NVLINK_MAX_LINKS {
		state, err := askLink(d, "nvmlDeviceGetNvLinkState", d.handle.GetNvLinkState, link)
		if errors.Is(err, nvml.ERROR_INVALID_ARGUMENT) {
			break
		}
		// A GPU may have gaps in the numbers of its links.
		if errors.Is(err, nvml.ERROR_NOT_SUPPORTED) {
			continue
		}
		if err == nil {
			up := state == nvml.FEATURE_ENABLED || d.asleep(link)
			s.Links = append(s.Links, telemetry.Link{Index: link, Up: up})
			if up {
				err = d.follow(link, w)
			}
		}
		whole = d.needed("NVLinks", err) && whole
	}
	if whole {
		s.wires = w
	}
	s.Switched = w.switched > 0
	d.countLinkErrors(s.Links)
}

// asleep reports whether a link is only saving power, as from NVLink 5 it may.
func (d *device) asleep(link int) bool {
	values, _ := d.fields([]nvml.FieldValue{{FieldId: nvml.FI_DEV_NVLINK_GET_STATE, ScopeId: uint32(link)}})
	return values[0] != nil && *values[0] == nvml.NVLINK_STATE_SLEEP
}

func askLink[T any](d *device, s symbol, call func(link int) (T, nvml.Return), link int) (T, error) {
	return ask(d, s, func() (T, nvml.Return) { return call(link) })
}

func (d *device) follow(link int, w *wires) error {
	kind, err := askLink(d, "nvmlDeviceGetNvLinkRemoteDeviceType", d.handle.GetNvLinkRemoteDeviceType, link)
	if err != nil {
		kind = nvml.NVLINK_DEVICE_TYPE_UNKNOWN
	}
	if kind == nvml.NVLINK_DEVICE_TYPE_SWITCH {
		w.switched++
		return nil
	}
	info, err := askLink(d, "nvmlDeviceGetNvLinkRemotePciInfo_v2", d.handle.GetNvLinkRemotePciInfo, link)
	if err != nil && !errors.Is(err, nvml.ERROR_NOT_SUPPORTED) {
		return err
	}
	// Where the driver does not say what the remote is, one that is not on the bus is taken for a switch.
	remote := busID(info)
	hidden := err != nil || remote == "" || strings.HasPrefix(remote, "ffff")
	switch {
	case kind == nvml.NVLINK_DEVICE_TYPE_UNKNOWN && (hidden || d.sysfs.isNVSwitch(remote)):
		w.switched++
	case !hidden:
		w.direct[remote]++
	}
	return nil
}

func (d *device) countLinkErrors(links []telemetry.Link) {
	if len(links) == 0 {
		return
	}
	var wanted []nvml.FieldValue
	for _, link := range links {
		for _, field := range errorFields {
			wanted = append(wanted, nvml.FieldValue{FieldId: field, ScopeId: uint32(link.Index)})
		}
	}
	// What the fields leave out is asked for the old way, which reports its own errors.
	values, _ := d.fields(wanted)
	for i, counts := range slices.Collect(slices.Chunk(values, len(errorFields))) {
		link := &links[i]
		link.Errors = sum(counts...)
		link.OnlyRecoveries = link.Errors != nil && counts[0] == nil
		if link.Errors == nil && link.Up {
			link.Errors = sum(d.linkCounter(link.Index, nvml.NVLINK_ERROR_DL_REPLAY), d.linkCounter(link.Index, nvml.NVLINK_ERROR_DL_RECOVERY))
		}
	}
}

func (d *device) linkCounter(link int, counter nvml.NvLinkErrorCounter) *uint64 {
	return d.count("NVLink errors", "nvmlDeviceGetNvLinkErrorCounter", func() (uint64, nvml.Return) {
		return d.handle.GetNvLinkErrorCounter(link, counter)
	})
}
