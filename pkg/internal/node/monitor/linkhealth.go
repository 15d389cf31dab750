package monitor

import (
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

type linkHealth struct {
	wasUp  bool
	errors errorRate
}

// A sound link replays a packet now and then. It should never have to recover, which stalls all its traffic.
var (
	usualErrorLimit = errorLimit{count: 10, within: time.Minute}
	recoveryLimit   = errorLimit{count: 2, within: time.Hour}
)

const (
	fewerLinks = "it has fewer NVLinks up than another GPU of the node"
	notJoined  = "it has not joined its NVLink fabric, so check Fabric Manager"
)

func (h *gpuHealth) examineLinks(gpu telemetry.GPU, siblings []telemetry.GPU, now time.Time) {
	if h.links == nil || gpu.LinksOff {
		h.links = map[int]*linkHealth{}
	}
	for _, link := range gpu.Links {
		known, down := entry(h.links, link.Index), fmt.Sprintf("NVLink %d is down", link.Index)
		if link.Up {
			known.wasUp = true
		} else if known.wasUp || down == h.beforeBoot || h.degraded.find(down) >= 0 {
			h.degraded.note(down, now)
		}
		limit := usualErrorLimit
		if link.OnlyRecoveries {
			limit = recoveryLimit
		}
		if known.errors.high(link.Errors, limit, now) {
			h.degraded.note(fmt.Sprintf("NVLink %d makes errors", link.Index), now)
		}
	}
	h.degraded.noteWhile(hasFewerLinks(gpu, siblings), cause{reason: fewerLinks, seen: now})
}

// hasFewerLinks finds the links that were down before the agent started. A card with no link up beside bridged ones has no bridge.
func hasFewerLinks(gpu telemetry.GPU, siblings []telemetry.GPU) bool {
	if gpu.LinksOff || len(gpu.Links) == 0 {
		return false
	}
	own := linksUp(gpu)
	for _, other := range siblings {
		if other.Product == gpu.Product && linksUp(other) > own && (other.Switched || own > 0) {
			return true
		}
	}
	return false
}

func linksUp(gpu telemetry.GPU) (count int) {
	for _, link := range gpu.Links {
		if link.Up {
			count++
		}
	}
	return count
}

// examineFabric allows for the time that Fabric Manager takes after a boot. CUDA does not start on a GPU that has not joined.
func (h *gpuHealth) examineFabric(fabric telemetry.Fabric, now time.Time, timing Timing) {
	joining := fabric.State == telemetry.FabricJoining
	switch {
	case !joining:
		h.joiningSince = time.Time{}
	case h.joiningSince.IsZero():
		h.joiningSince = now
	}
	overdue := joining && (now.Sub(h.joiningSince) >= 2*timing.QuietAfter || h.failed.find(notJoined) >= 0)
	h.degraded.noteWhile(joining, cause{reason: notJoined, seen: now})
	h.failed.noteWhile(overdue, cause{reason: notJoined, seen: now, contained: true})
	switch {
	case fabric.State == telemetry.FabricRefused:
		h.note(Contained, "it could not join its NVLink fabric: "+fabric.Fault, now)
	case fabric.Fault != "":
		h.note(Degrading, "its NVLink fabric reports that "+fabric.Fault, now)
	}
}
