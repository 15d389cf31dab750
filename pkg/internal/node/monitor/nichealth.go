package monitor

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// nicHealth follows one NIC. Many have no cable, so one that was never active has no health.
type nicHealth struct {
	symptoms
	wasActive bool
	ports     map[int]*portHealth
}

type portHealth struct {
	wasActive bool
	downs     counter
	errors    errorRate
}

func (h *nicHealth) adopt(stored v1alpha1.Health, now time.Time) {
	h.symptoms.adopt(stored, now)
	h.wasActive = h.wasActive || stored.State != ""
}

func (h *nicHealth) judge(nic telemetry.NIC, now time.Time, timing Timing) v1alpha1.Health {
	if len(nic.Ports) == 0 {
		return h.health(false)
	}
	if h.ports == nil {
		h.ports = map[int]*portHealth{}
	}
	if slices.ContainsFunc(nic.Ports, func(port telemetry.Port) bool { return port.Detached }) {
		// A move into a pod or back takes the port down, so nothing that was seen until now counts.
		*h = nicHealth{ports: map[int]*portHealth{}}
	}
	var active, down bool
	for _, port := range nic.Ports {
		active = active || port.Active
		down = h.examine(port, now) || down
	}
	h.wasActive = h.wasActive || active
	switch {
	case down:
	case active:
		h.failed = episode{}
	case h.wasActive:
		h.failed.note("no port is active", now)
	}
	h.forgive(now, timing.Forgive)
	return h.health(h.wasActive)
}

// examine says whether the port has failed.
func (h *nicHealth) examine(port telemetry.Port, now time.Time) (failed bool) {
	known := entry(h.ports, port.Number)
	says := func(what string) string { return fmt.Sprintf("port %d %s", port.Number, what) }
	if !port.Active && (known.wasActive || h.failed.find(says("is down")) >= 0) {
		failed = true
		h.failed.note(says("is down"), now)
	}
	flapped, errs := known.downs.move(port.Downs) > 0, known.errors.high(port.Errors, usualErrorLimit, now)
	// A port that comes back is still under suspicion.
	if failed || known.wasActive && flapped {
		h.degraded.note(says("has lately been down"), now)
	}
	if known.wasActive && errs {
		h.degraded.note(says("makes errors"), now)
	}
	known.wasActive = known.wasActive || port.Active
	return failed
}
