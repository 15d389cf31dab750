package monitor

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// gpuHealth follows one GPU.
type gpuHealth struct {
	symptoms
	// unreachable and unrecovered are set by what only a reset cures.
	unreachable, unrecovered bool
	energy, uncorrected      counter
	links                    map[int]*linkHealth
	throttled                time.Time
	// beforeBoot is the reason that the GPU had in an earlier boot.
	beforeBoot string
}

type linkHealth struct {
	wasUp  bool
	errors errorRate
}

func (h *gpuHealth) judge(gpu telemetry.GPU, now time.Time, timing Timing) v1alpha1.Health {
	if gpu.Fault == "" && h.wasReset(gpu) {
		*h = gpuHealth{}
	}
	for _, xid := range gpu.Xids {
		state, reason := judgeXid(xid)
		h.note(state, reason, now)
	}
	switch gpu.Fault {
	case "":
		h.examineMemory(gpu, now)
		h.examineLinks(gpu, now)
		h.examineClocks(gpu, now, timing)
		if gpu.NeedsRecovery != nil {
			h.unrecovered = *gpu.NeedsRecovery
		}
		if h.unrecovered {
			h.failed.note("the driver asks for a reset or a reboot", now)
		}
		h.forgive(now, timing.Forgive)
	case telemetry.Silent:
		h.throttled = time.Time{}
	default:
		h.unreachable = true
		h.failed.note(string(gpu.Fault), now)
	}
	return h.health(gpu.Fault == "")
}

// wasReset is asked once of each reading in which the GPU answers.
func (h *gpuHealth) wasReset(gpu telemetry.GPU) bool {
	reloaded := h.energy.move((*uint64)(gpu.Energy)) < 0
	if gpu.NeedsRecovery != nil && *gpu.NeedsRecovery || gpu.Rows != nil && gpu.Rows.Pending {
		return false
	}
	return reloaded || h.unreachable || h.unrecovered && gpu.NeedsRecovery != nil
}

func (h *gpuHealth) examineMemory(gpu telemetry.GPU, now time.Time) {
	if h.uncorrected.move(gpu.UncorrectedECC) > 0 {
		h.failed.note("an uncorrected memory error", now)
	}
	if gpu.Rows != nil && gpu.Rows.Failed {
		h.failed.note("a row of memory could not be remapped", now)
	}
	if gpu.Rows != nil && gpu.Rows.Pending {
		const pending = "a row of memory is remapped at the next reset"
		h.degraded.note(pending, now)
		// It proves that a GPU which has failed has not been reset since.
		if len(h.failed.causes) > 0 {
			h.failed.note(pending, now)
		}
	}
}

func (h *gpuHealth) examineLinks(gpu telemetry.GPU, now time.Time) {
	// MIG turns the links off.
	if h.links == nil || len(gpu.MIG) > 0 {
		h.links = map[int]*linkHealth{}
	}
	for _, link := range gpu.Links {
		known := entry(h.links, link.Index)
		if link.Up {
			known.wasUp = true
		} else if down := fmt.Sprintf("NVLink %d is down", link.Index); known.wasUp || down == h.beforeBoot || h.degraded.find(down) >= 0 {
			h.degraded.note(down, now)
		}
		if known.errors.high(link.Errors, now) {
			h.degraded.note(fmt.Sprintf("NVLink %d makes errors", link.Index), now)
		}
	}
}

func (h *gpuHealth) examineClocks(gpu telemetry.GPU, now time.Time, timing Timing) {
	has := func(reason telemetry.Throttle) bool { return slices.Contains(gpu.Throttling, reason) }
	var reason string
	switch {
	case has(telemetry.HardwareThermal) || has(telemetry.SoftwareThermal):
		reason = "it is throttled by heat"
	case has(telemetry.Slowdown) || has(telemetry.PowerBrake):
		reason = "the hardware holds its clocks down"
	default:
		h.throttled = time.Time{}
		return
	}
	if h.throttled.IsZero() {
		h.throttled = now
	}
	if now.Sub(h.throttled) >= timing.QuietAfter {
		h.degraded.note(reason, now)
	}
}
