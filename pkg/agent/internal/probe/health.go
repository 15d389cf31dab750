package probe

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// maxXids keeps a storm from holding up a reading. The rest wait for the next.
const maxXids = 256

// xidReport is one Xid of one GPU.
type xidReport struct {
	uuid string
	xid  telemetry.Xid
}

// subscribe gives the GPU a set of its own, because a wait on a shared one may fail for any GPU that is lost.
func (d *device) subscribe() {
	if d.events != nil || !d.needed("Xids", d.lib.lacks("nvmlEventSetWait_v2", "nvmlEventSetFree")) {
		return
	}
	set, err := ask(d, "nvmlEventSetCreate", d.lib.EventSetCreate)
	if !d.needed("Xids", err) {
		return
	}
	d.events = set
	if !d.needed("Xids", d.do("nvmlDeviceRegisterEvents", func() nvml.Return {
		return d.handle.RegisterEvents(nvml.EventTypeXidCriticalError, set)
	})) {
		d.unsubscribe()
	}
}

func (d *device) unsubscribe() {
	if d.events != nil {
		_ = d.events.Free()
		d.events = nil
	}
}

// drainXids leaves it to other calls to say whether this GPU is the one that is lost.
func (d *device) drainXids() (reports []xidReport) {
	for d.events != nil && len(reports) < maxXids {
		event, ret := d.events.Wait(0)
		if ret != nvml.SUCCESS {
			if ret != nvml.ERROR_TIMEOUT {
				d.needed("Xids", ret)
			}
			break
		}
		reports = append(reports, xidReport{d.sourceOf(event), telemetry.Xid(event.EventData)})
	}
	return reports
}

// sourceOf returns the UUID of the GPU that the event names, which is the set's own unless the library shares one queue among all sets.
func (d *device) sourceOf(event nvml.EventData) string {
	if event.Device != d.handle {
		uuid, ret := event.Device.GetUUID()
		if ret == nvml.SUCCESS {
			return uuid
		}
	}
	return d.surveyed.UUID
}

func (d *device) surveyHealth(gpu *telemetry.GPU) {
	gpu.CorrectedECC = d.eccErrors(nvml.MEMORY_ERROR_TYPE_CORRECTED)
	gpu.UncorrectedECC = d.eccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED)

	var rows telemetry.Rows
	if d.got("remapped rows", d.do("nvmlDeviceGetRemappedRows", func() (ret nvml.Return) {
		rows.Correctable, rows.Uncorrectable, rows.Pending, rows.Failed, ret = d.handle.GetRemappedRows()
		return ret
	})) {
		gpu.Rows = &rows
	}

	values, err := d.fields([]nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}})
	if d.got("the recovery action", err) && values[0] != nil {
		gpu.Recovery = recoveryOf(nvml.DeviceGpuRecoveryAction(*values[0]))
	}
}

func recoveryOf(action nvml.DeviceGpuRecoveryAction) telemetry.Recovery {
	switch action {
	// Recovering an IMEX domain is work for its daemons, and neither a reset nor a reboot.
	case nvml.GPU_RECOVERY_ACTION_NONE, nvml.GPU_RECOVERY_ACTION_RECOVER_IMEX_DOMAIN:
		return telemetry.NoRecovery
	case nvml.GPU_RECOVERY_ACTION_DRAIN_AND_RESET:
		return telemetry.DrainAndReset
	}
	return telemetry.ResetNow
}

func (d *device) eccErrors(kind nvml.MemoryErrorType) *uint64 {
	return d.count("ECC errors", "nvmlDeviceGetTotalEccErrors", func() (uint64, nvml.Return) {
		return d.handle.GetTotalEccErrors(kind, nvml.VOLATILE_ECC)
	})
}

func (d *device) count(what string, s symbol, call func() (uint64, nvml.Return)) *uint64 {
	if count, err := ask(d, s, call); d.got(what, err) {
		return &count
	}
	return nil
}
