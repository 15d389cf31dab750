package monitor

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// gpuHealth follows one GPU.
type gpuHealth struct {
	symptoms
	// unreachable is set by what only a reset cures.
	unreachable bool
	// recovery is what the driver last asked for.
	recovery                telemetry.Recovery
	energy, uncorrected     counter
	links                   map[int]*linkHealth
	throttled, joiningSince time.Time
	// beforeBoot is the reason that the GPU had in an earlier boot.
	beforeBoot string
}

// judge takes all the node's GPUs as siblings.
func (h *gpuHealth) judge(gpu telemetry.GPU, siblings []telemetry.GPU, now time.Time, timing Timing) v1alpha1.Health {
	if gpu.Fault == "" && h.wasReset(gpu) {
		*h = gpuHealth{}
	}
	for _, xid := range gpu.Xids {
		gravity, reason := judgeXid(xid)
		if xid == doubleBitXid {
			gravity = h.memoryGravity(gpu)
		}
		h.note(gravity, reason, now)
	}
	switch gpu.Fault {
	case "":
		h.examineMemory(gpu, now)
		h.examineFabric(gpu.Fabric, now, timing)
		h.examineLinks(gpu, siblings, now)
		h.examineClocks(gpu, now, timing)
		h.examineRecovery(gpu.Recovery, now)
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
	if needsReset(gpu.Recovery) || gpu.Rows != nil && gpu.Rows.Pending {
		return false
	}
	return reloaded || h.unreachable || needsReset(h.recovery) && gpu.Recovery == telemetry.NoRecovery
}

func needsReset(recovery telemetry.Recovery) bool {
	return recovery == telemetry.DrainAndReset || recovery == telemetry.ResetNow
}

func (h *gpuHealth) examineRecovery(recovery telemetry.Recovery, now time.Time) {
	h.recovery = cmp.Or(recovery, h.recovery)
	switch h.recovery {
	case telemetry.DrainAndReset:
		h.note(Contained, "the driver asks for a reset once its work has stopped", now)
	case telemetry.ResetNow:
		h.note(Fatal, "the driver asks for a reset or a reboot", now)
	}
}

// memoryGravity is that of an uncorrected memory error, which is fatal unless the driver says that it has contained it.
func (h *gpuHealth) memoryGravity(gpu telemetry.GPU) Gravity {
	_, containedReason := judgeXid(containedMemoryXid)
	if gpu.Recovery == telemetry.DrainAndReset || slices.Contains(gpu.Xids, containedMemoryXid) || h.failed.find(containedReason) >= 0 {
		return Contained
	}
	return Fatal
}

func (h *gpuHealth) examineMemory(gpu telemetry.GPU, now time.Time) {
	if h.uncorrected.move(gpu.UncorrectedECC) > 0 {
		h.note(h.memoryGravity(gpu), "an uncorrected memory error", now)
	}
	if gpu.Rows != nil && gpu.Rows.Failed {
		h.failed.note("a row of memory could not be remapped", now)
	}
	if gpu.Rows != nil && gpu.Rows.Pending {
		const pending = "a row of memory is remapped at the next reset"
		h.degraded.note(pending, now)
		// It proves that a GPU which has failed has not been reset since.
		if len(h.failed.causes) > 0 {
			h.note(Contained, pending, now)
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
