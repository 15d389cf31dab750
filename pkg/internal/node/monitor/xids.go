package monitor

import (
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// Gravity is what a sign of trouble says of a device.
type Gravity string

const (
	// Harmless is the fault of an application, or something that needs no action.
	Harmless Gravity = "harmless"
	// Degrading leaves the device able to work.
	Degrading Gravity = "degrading"
	// Contained rules out new work, and spares the work that runs.
	Contained Gravity = "contained"
	// Fatal leaves the device of no use.
	Fatal Gravity = "fatal"
)

const (
	doubleBitXid       telemetry.Xid = 48
	containedMemoryXid telemetry.Xid = 94
)

// These follow the immediate action in NVIDIA's catalogue of Xids, as of October 2025.
var (
	// harmlessXids have RESTART_APP or IGNORE, or like 45, 154, 171 and 172 only add to another Xid.
	harmlessXids = []telemetry.Xid{
		8, 11, 13, 14, 25, 31, 32, 37, 38, 39, 40, 41, 43, 44, 45, 60, 63, 66, 67, 68, 69, 70, 71, 72, 75, 76, 77, 80, 82, 83, 84, 85, 86, 88, 89,
		92, 93, 96, 97, 98, 99, 100, 101, 102, 103, 104, 105, 106, 107, 108, 121, 126, 127, 128, 129, 130, 131, 132, 133, 134, 135, 137, 139, 141,
		152, 153, 154, 157, 160, 161, 171, 172,
	}
	// resetXids have RESET_GPU.
	resetXids = []telemetry.Xid{46, 62, 64, 95, 110, 119, 120, 136, 140, 143, 155, 156, 158}
	// linkXids have fatal and other variants under one number. A fatal one also shows in the driver's recovery action.
	linkXids = []telemetry.Xid{74, 144, 145, 146, 147, 148, 149, 150}
)

// GravityOf returns that of an Xid by itself.
func GravityOf(xid telemetry.Xid) Gravity {
	gravity, _ := judgeXid(xid)
	return gravity
}

func judgeXid(xid telemetry.Xid) (gravity Gravity, reason string) {
	var meaning string
	switch {
	case slices.Contains(harmlessXids, xid):
		return Harmless, ""
	case slices.Contains(resetXids, xid):
		gravity, meaning = Fatal, string(telemetry.NeedsReset)
	case slices.Contains(linkXids, xid):
		gravity, meaning = Degrading, "an NVLink error"
	case xid == doubleBitXid:
		gravity, meaning = Fatal, "a double-bit memory error"
	case xid == containedMemoryXid:
		gravity, meaning = Contained, "a contained memory error"
	case xid == 79:
		gravity, meaning = Fatal, string(telemetry.Lost)
	case xid == 109:
		// The catalogue asks for a reset, but NVIDIA's device plugin and DRA driver blame the application, and go on offering
		// the GPU. To call it failed would close the whole node.
		gravity, meaning = Degrading, "a context switch timed out"
	default:
		gravity, meaning = Degrading, "an error of unknown gravity"
	}
	return gravity, fmt.Sprintf("Xid %d: %s", xid, meaning)
}
