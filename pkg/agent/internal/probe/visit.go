package probe

import (
	"context"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// slot is one of NVML's indexes: its device, and the call that is out to it.
type slot struct {
	asyncCall[visit]
	device *device
	// uuid is that of the GPU last seen at the index. The device's own is out of reach while a call hangs.
	uuid string
}

// loaded is the library, if it could be loaded, and its enumeration.
type loaded struct {
	lib *library
	enumeration
	// unread is what was left when NVML was shut down.
	unread []xidReport
}

// count loads and initializes NVML if need be, and returns the number of GPUs.
func (p *Probe) count(ctx context.Context) (int, error) {
	if p.closed {
		return 0, errClosed
	}
	p.collectLate()
	lib := p.lib
	restart := p.restart && p.counting.idle() && p.quiet()
	var devices []*device
	if restart {
		devices = p.dropSlots()
	}
	p.counting.start(func() loaded {
		if lib == nil {
			var err error
			lib, err = load(p.config.Library, p.config.Host)
			if err != nil {
				return loaded{enumeration: enumeration{err: err}}
			}
		}
		var unread []xidReport
		if restart {
			unread = lib.shutDown(devices)
		}
		return loaded{lib, lib.enumerate(), unread}
	})
	found, ended := p.counting.wait(ctx)
	if !ended {
		return 0, errHangs
	}
	p.open(found)
	if found.err != nil {
		p.restart = true
		return 0, found.err
	}
	p.driver = found.driver
	return found.gpus, nil
}

// collectLate takes in the calls that have ended since a reading gave up on them. Their figures are too old to use.
func (p *Probe) collectLate() {
	if found, ended := p.counting.poll(); ended {
		p.open(found)
	}
	if found, ended := p.tracing.poll(); ended {
		p.paths = found
	}
	for _, slot := range p.slots {
		if v, ended := slot.poll(); ended {
			p.collect(slot, v)
		}
	}
}

func (p *Probe) collect(slot *slot, v visit) {
	slot.uuid = v.UUID
	p.note(v.reports)
}

func (p *Probe) open(found loaded) {
	p.lib = found.lib
	p.note(found.unread)
}

func (p *Probe) note(reports []xidReport) {
	for _, report := range reports {
		p.xids[report.uuid] = append(p.xids[report.uuid], report.xid)
	}
}

// quiet says that no call holds a handle, so that NVML may be shut down.
func (p *Probe) quiet() bool {
	return p.tracing.idle() && !slices.ContainsFunc(p.slots, func(slot *slot) bool { return !slot.idle() })
}

func (p *Probe) dropSlots() (devices []*device) {
	for _, slot := range p.slots {
		devices = append(devices, slot.device)
	}
	p.slots, p.restart = nil, false
	return devices
}

// visit looks at all GPUs at once, and returns a sighting for each of NVML's indexes.
func (p *Probe) visit(ctx context.Context, count int, survey bool) []sighting {
	for i := len(p.slots); i < count; i++ {
		p.slots = append(p.slots, &slot{device: &device{lib: p.lib, host: p.config.Host, sysfs: sysfs(p.config.Sysfs), index: i}})
	}
	// An index past the count is visited too, for the Xids of the GPU that had it.
	for i, slot := range p.slots {
		// The GPUs take turns, since the driver answers one call at a time, and a reading that overruns proves no pod idle.
		due := (p.readings-1)%p.config.SurveyEvery == i%p.config.SurveyEvery
		slot.start(func() visit { return slot.device.visit(due) })
	}
	sightings, handles := make([]sighting, len(p.slots)), map[string]nvml.Device{}
	for i, slot := range p.slots {
		v, ended := slot.wait(ctx)
		if !ended {
			sightings[i].UUID, sightings[i].broken = slot.uuid, errHangs
			continue
		}
		p.collect(slot, v)
		sightings[i] = v.sighting
		if v.broken == nil {
			handles[v.UUID] = slot.device.handle
		}
		p.restart = p.restart || driverGone(v.broken)
	}
	// With no GPU answering there is nothing to lose by starting over, and old handles may be the whole trouble.
	p.restart = p.restart || survey && len(handles) == 0
	p.tracePaths(ctx, handles, survey)
	return sightings[:count]
}
