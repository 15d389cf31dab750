package probe

import (
	"errors"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

var errNoGPM = errors.New("the GPU or its driver has no GPM")

// slice is a MIG device.
type slice struct {
	v1alpha1.MIGInstance
	telemetry.Slice
	handle nvml.Device
	// instance is the id of its GPU instance, unless unplaced says why that is unknown.
	instance int
	unplaced error
	gpm      *gpmMeter
}

func (d *device) surveyMIG(gpu *telemetry.GPU) {
	mode, err := ask(d, "nvmlDeviceGetMigMode", func() (int, nvml.Return) {
		current, _, ret := d.handle.GetMigMode()
		return current, ret
	})
	d.work.mig, d.work.hasGPM = d.got("MIG instances", err) && mode == nvml.DEVICE_MIG_ENABLE, d.supportsGPM()
	gpu.LinksOff = d.work.mig
	before := d.slices
	d.slices = nil
	if d.work.mig {
		d.work.gpm.free()
		d.slices = d.findSlices()
	}
	for _, old := range before {
		if i := slices.IndexFunc(d.slices, func(s slice) bool { return s.UUID == old.UUID && s.instance == old.instance }); i >= 0 {
			d.slices[i].gpm = old.gpm
		} else {
			old.gpm.free()
		}
	}
	for _, s := range d.slices {
		gpu.MIG, gpu.Slices = append(gpu.MIG, s.MIGInstance), append(gpu.Slices, s.Slice)
	}
}

func (d *device) findSlices() (found []slice) {
	slots, err := ask(d, "nvmlDeviceGetMaxMigDeviceCount", d.handle.GetMaxMigDeviceCount)
	if !d.needed("MIG instances", err) {
		return nil
	}
	for slot := range slots {
		handle, err := ask(d, "nvmlDeviceGetMigDeviceHandleByIndex", func() (nvml.Device, nvml.Return) {
			return d.handle.GetMigDeviceHandleByIndex(slot)
		})
		if errors.Is(err, nvml.ERROR_NOT_FOUND) || !d.needed("MIG instances", err) {
			continue
		}
		s := slice{handle: handle, gpm: &gpmMeter{}}
		s.UUID, err = ask(d, "nvmlDeviceGetUUID", handle.GetUUID)
		if !d.needed("MIG instances", err) {
			continue
		}
		// The name is the GPU's and then the profile's. Unlike the table of profiles it needs no privilege.
		if name, err := ask(d, "nvmlDeviceGetName", handle.GetName); d.got("MIG profiles", err) {
			_, s.Profile, _ = strings.Cut(name, " MIG ")
		}
		d.got("the placement of MIG instances", d.place(&s))
		found = append(found, s)
	}
	return found
}

func (d *device) place(s *slice) error {
	s.instance, s.unplaced = ask(d, "nvmlDeviceGetGpuInstanceId", s.handle.GetGpuInstanceId)
	if s.unplaced != nil {
		return s.unplaced
	}
	instance, err := ask(d, "nvmlDeviceGetGpuInstanceById", func() (nvml.GpuInstance, nvml.Return) {
		return d.handle.GetGpuInstanceById(s.instance)
	})
	if err != nil {
		return err
	}
	info, err := ask(d, "nvmlGpuInstanceGetInfo", instance.GetInfo)
	if err == nil {
		s.Placement, s.ProfileID = new(int(info.Placement.Start)), new(int(info.ProfileId))
	}
	return err
}

func (d *device) measureSlices() (figures []telemetry.Slice) {
	for _, s := range d.slices {
		// An instance's id and handle pass to the next that is cut, whose work must not be taken for this one's.
		if uuid, err := ask(d, "nvmlDeviceGetUUID", s.handle.GetUUID); err != nil || uuid != s.UUID {
			d.outdated, figures = true, append(figures, s.Slice)
			continue
		}
		if memory, err := d.memory(s.handle); d.got("the memory of MIG instances", err) {
			s.MemoryUsed = new(telemetry.Bytes(memory.Used))
		}
		err := s.unplaced
		if !d.work.hasGPM {
			err = errNoGPM
		}
		if err == nil {
			s.Utilization, err = s.gpm.read(d, "nvmlGpmMigSampleGet", func(sample nvml.GpmSample) nvml.Return {
				return d.handle.GpmMigSampleGet(s.instance, sample)
			})
		}
		d.needed("the utilization of MIG instances", err)
		figures = append(figures, s.Slice)
	}
	return figures
}
