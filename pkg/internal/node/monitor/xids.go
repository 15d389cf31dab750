package monitor

import (
	"fmt"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// Gravity is the state in which an Xid leaves a healthy GPU.
func Gravity(xid telemetry.Xid) v1alpha1.HealthState {
	state, _ := judgeXid(xid)
	return state
}

// judgeXid goes by the action that NVIDIA's catalogue of Xids advises.
func judgeXid(xid telemetry.Xid) (state v1alpha1.HealthState, reason string) {
	state, meaning := v1alpha1.Failed, string(telemetry.NeedsReset)
	switch xid {
	case 13, 31, 32, 43, 45, 63, 68, 69, 92, 94, 121:
		// The application is at fault, or nothing need be done.
		return v1alpha1.Healthy, ""
	case 62, 64, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158:
	case 48:
		meaning = "a double-bit memory error"
	case 79:
		meaning = string(telemetry.Lost)
	case 74, 144, 145, 149, 150:
		state, meaning = v1alpha1.Degraded, "an NVLink error"
	default:
		state, meaning = v1alpha1.Degraded, "an error of unknown gravity"
	}
	return state, fmt.Sprintf("Xid %d: %s", xid, meaning)
}
