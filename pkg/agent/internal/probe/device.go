package probe

import (
	"errors"
	"fmt"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// device reads whichever GPU has one of NVML's indexes. No call of it touches another GPU.
type device struct {
	lib   *library
	host  Host
	sysfs sysfs
	index int

	handle nvml.Device
	// surveyed has what changes slowly. A survey replaces its slices and never edits them, since readings share them.
	surveyed sighting
	outdated bool
	events   nvml.EventSet
	work     workMeter
	slices   []slice

	// gaps and broken belong to the look in progress.
	gaps   []string
	broken error
}

// sighting is one look at a GPU.
type sighting struct {
	telemetry.GPU
	pci    function
	wires  *wires
	clique string
	// gaps says what could not be read, and broken why nothing could.
	gaps   []string
	broken error
}

// visit is a sighting, and the Xids of the GPU that had the index until then, which is nearly always the same.
type visit struct {
	sighting
	reports []xidReport
}

func (d *device) visit(survey bool) visit {
	d.gaps, d.broken = nil, nil
	v := visit{reports: d.drainXids()}
	d.outdated = d.outdated || survey || len(v.reports) > 0
	d.attach()
	if d.broken == nil && d.outdated {
		d.survey()
	}
	v.sighting = d.surveyed
	if d.broken == nil {
		d.measure(&v.GPU)
	}
	v.gaps, v.broken = slices.Concat(d.surveyed.gaps, d.gaps), d.broken
	d.outdated = d.outdated || d.broken != nil
	return v
}

// attach runs on every look because the indexes move up when a GPU leaves the count.
func (d *device) attach() {
	handle, ret := d.lib.DeviceGetHandleByIndex(d.index)
	var uuid string
	if ret == nvml.SUCCESS {
		uuid, ret = handle.GetUUID()
	}
	if ret != nvml.SUCCESS {
		d.broken = ret
		return
	}
	if uuid != d.surveyed.UUID || handle != d.handle {
		d.release()
		*d = device{lib: d.lib, host: d.host, sysfs: d.sysfs, index: d.index, handle: handle, outdated: true}
		d.surveyed.UUID = uuid
	}
}

func (d *device) release() {
	d.unsubscribe()
	d.work.gpm.free()
	for _, s := range d.slices {
		s.gpm.free()
	}
}

func (d *device) survey() {
	earlier := d.gaps
	d.gaps = nil
	var s sighting
	s.UUID = d.surveyed.UUID
	d.subscribe()
	d.identify(&s)
	d.surveyLinks(&s)
	d.surveyMIG(&s.GPU)
	d.surveyFabric(&s)
	d.surveyHealth(&s.GPU)
	if d.broken == nil {
		s.gaps = d.gaps
		d.surveyed, d.outdated = s, false
	}
	d.gaps = earlier
}

func (d *device) identify(s *sighting) {
	if name, err := ask(d, "nvmlDeviceGetName", d.handle.GetName); d.got("the product", err) {
		s.Product = name
	}
	if minor, err := ask(d, "nvmlDeviceGetMinorNumber", d.handle.GetMinorNumber); d.got("the minor number", err) {
		s.Minor = &minor
	}
	if memory, err := d.memory(d.handle); d.got("memory", err) {
		s.Memory = resource.NewQuantity(int64(memory.Total), resource.BinarySI)
	}
	// The versions before _v3 do not fill BusId.
	if info, err := ask(d, "nvmlDeviceGetPciInfo_v3", d.handle.GetPciInfo); d.got("the bus id", err) {
		s.BusID = busID(info)
		s.pci, err = d.sysfs.function(s.BusID)
		s.NUMANode = s.pci.numa
		if err != nil {
			d.got("the place on the PCI bus", fmt.Errorf("%s does not list it", d.sysfs))
		}
	}
}

// do makes a call if the library has it and the GPU has not broken down.
func (d *device) do(s symbol, call func() nvml.Return) error {
	if d.broken != nil {
		return d.broken
	}
	if err := d.lib.lacks(s); err != nil {
		return err
	}
	ret := call()
	if ret == nvml.SUCCESS {
		return nil
	}
	if faultOf(ret) != telemetry.Silent || driverGone(ret) {
		d.broken = ret
	}
	return ret
}

func ask[T any](d *device, s symbol, call func() (T, nvml.Return)) (value T, err error) {
	err = d.do(s, func() (ret nvml.Return) {
		value, ret = call()
		return ret
	})
	return value, err
}

// got notes a gap if there was an error, unless the GPU simply has no such thing.
func (d *device) got(what string, err error) bool {
	return !errors.Is(err, nvml.ERROR_NOT_SUPPORTED) && d.needed(what, err)
}

// needed is got for what the agent cannot do its job without.
func (d *device) needed(what string, err error) bool {
	if err != nil {
		d.gaps = append(d.gaps, fmt.Sprintf("cannot read %s: %v", what, err))
	}
	return err == nil
}

func faultOf(err error) telemetry.Fault {
	switch {
	case errors.Is(err, nvml.ERROR_GPU_IS_LOST):
		return telemetry.Lost
	case errors.Is(err, nvml.ERROR_RESET_REQUIRED):
		return telemetry.NeedsReset
	}
	return telemetry.Silent
}

func driverGone(err error) bool {
	return errors.Is(err, nvml.ERROR_UNINITIALIZED) || errors.Is(err, nvml.ERROR_DRIVER_NOT_LOADED) ||
		errors.Is(err, nvml.ERROR_LIB_RM_VERSION_MISMATCH)
}
