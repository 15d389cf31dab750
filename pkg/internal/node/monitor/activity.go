package monitor

import (
	"maps"
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

const (
	quietUpTo    telemetry.Percent = 1
	starvedBelow telemetry.Percent = 20
	// A pod that stalls for these shares of the time is under pressure, and starved. Even a sleeping process waits a
	// little for a CPU whenever it wakes.
	pressedShare, starvedShare = 0.05, 0.1
)

var inputs = [...]v1alpha1.Input{v1alpha1.CPU, v1alpha1.Memory, v1alpha1.IO}

// activity follows what GPUs and pods do.
type activity struct {
	timing Timing
	// quiet has the time since which each quiet GPU has been so, by UUID.
	quiet map[string]time.Time
	pods  map[types.UID]*history
}

// history is what is known of a pod since anything about it was last unknown.
type history struct {
	looks          []look
	quiet, starved time.Time
	// idle is the start of its first idle episode, or of the latest that lasted for Forgive. It alone outlasts a break.
	idle time.Time
}

// look is one sample of a pod.
type look struct {
	at         time.Time
	mean, peak telemetry.Percent
	stalled    [len(inputs)]time.Duration
}

func (a *activity) interrupt() {
	clear(a.quiet)
	for _, h := range a.pods {
		h.interrupt()
	}
}

func (h *history) interrupt() { *h = history{idle: h.idle} }

func (a *activity) judge(gpus []telemetry.GPU, tenants []telemetry.Tenant, now time.Time) (all []v1alpha1.PodActivity, restless map[types.UID]bool) {
	a.followGPUs(gpus, now)
	previous := a.pods
	a.pods, restless = make(map[types.UID]*history, len(tenants)), map[types.UID]bool{}
	for _, tenant := range tenants {
		pod := v1alpha1.PodActivity{Namespace: tenant.Namespace, Name: tenant.Name, UID: tenant.UID}
		h := previous[tenant.UID]
		if h == nil {
			h = &history{}
		}
		a.pods[tenant.UID] = h
		if look, known := lookAt(tenant, gpus, now); known {
			h.add(look, a.timing)
			h.describe(&pod, a.timing)
		} else {
			h.interrupt()
		}
		if pod.Activity == v1alpha1.Idle && (h.idle.IsZero() || now.Sub(h.quiet) >= a.timing.Forgive) {
			h.idle = h.quiet
		}
		if !h.idle.IsZero() && !h.idle.Equal(h.quiet) {
			restless[pod.UID] = true
		}
		all = append(all, pod)
	}
	return all, restless
}

func (a *activity) followGPUs(gpus []telemetry.GPU, now time.Time) {
	maps.DeleteFunc(a.quiet, func(uuid string, _ time.Time) bool {
		return !slices.ContainsFunc(gpus, func(gpu telemetry.GPU) bool { return gpu.UUID == uuid && isQuiet(&gpu) })
	})
	for i := range gpus {
		if _, already := a.quiet[gpus[i].UUID]; !already && isQuiet(&gpus[i]) {
			a.quiet[gpus[i].UUID] = now
		}
	}
}

func isQuiet(gpu *telemetry.GPU) bool {
	use, known := utilization(gpu, "")
	return known && use <= quietUpTo
}

func (a *activity) idleSince(uuid string, now time.Time) metav1.Time {
	if since := a.quiet[uuid]; lasted(since, now, a.timing.QuietAfter) {
		return stampAfter(since)
	}
	return metav1.Time{}
}

// lasted says whether a span has begun, and is that long even as the API server keeps it.
func lasted(since, now time.Time, length time.Duration) bool {
	return !since.IsZero() && stamp(now).Sub(stampAfter(since).Time) >= length
}

// utilization is that of one MIG instance, or of the whole GPU. One that is cut up is as busy as its busiest instance.
func utilization(gpu *telemetry.GPU, mig string) (use telemetry.Percent, known bool) {
	if gpu.Fault != "" {
		return 0, false
	}
	if mig == "" && gpu.Utilization != nil {
		return *gpu.Utilization, valid(gpu.Utilization)
	}
	for i, instance := range gpu.MIG {
		if mig != "" && instance.UUID != mig {
			continue
		}
		if i >= len(gpu.Slices) || !valid(gpu.Slices[i].Utilization) {
			return 0, false
		}
		use, known = max(use, *gpu.Slices[i].Utilization), true
	}
	return use, known
}

// valid is false for NaN too.
func valid(use *telemetry.Percent) bool { return use != nil && *use >= 0 }

func lookAt(tenant telemetry.Tenant, gpus []telemetry.GPU, now time.Time) (l look, known bool) {
	if tenant.UID == "" || tenant.Stray || tenant.Stalled == nil || len(tenant.Devices) == 0 {
		return look{}, false
	}
	for _, device := range tenant.Devices {
		i := slices.IndexFunc(gpus, func(gpu telemetry.GPU) bool { return gpu.UUID == device.GPU })
		if i < 0 {
			return look{}, false
		}
		use, known := utilization(&gpus[i], device.MIG)
		if !known {
			return look{}, false
		}
		l.mean += min(use, 100) / telemetry.Percent(len(tenant.Devices))
		l.peak = max(l.peak, use)
	}
	l.at = now
	for i, input := range inputs {
		l.stalled[i] = tenant.Stalled[input]
	}
	return l, true
}

// worstStall is the input for which the pod waited longest between two looks, and for what share of that time.
func worstStall(from, to look) (worst v1alpha1.Input, share float64) {
	for i, input := range inputs {
		if s := float64(to.stalled[i]-from.stalled[i]) / float64(to.at.Sub(from.at)); s > share {
			worst, share = input, s
		}
	}
	return worst, share
}

// follows is false where a count has fallen, as in a new cgroup.
func (l look) follows(earlier look) bool {
	for i := range inputs {
		if l.stalled[i] < earlier.stalled[i] {
			return false
		}
	}
	return true
}

func (h *history) add(l look, timing Timing) {
	if len(h.looks) > 0 && !l.follows(h.looks[len(h.looks)-1]) {
		h.interrupt()
	}
	h.looks = append(h.looks, l)
	switch {
	case l.peak > quietUpTo:
		h.quiet = time.Time{}
	case h.quiet.IsZero():
		h.quiet = l.at
	case h.pressed(l, timing.QuietAfter):
		h.quiet = time.Time{}
	}
	// The mean is over a heartbeat, unless those are so rare that the looks would pile up.
	h.looks = h.last(max(timing.QuietAfter, min(timing.Heartbeat, 2*timing.QuietAfter)))
}

// pressed judges the quiet episode's last window as a whole, so that a moment's wait, as for an autosave, does not end
// it. A steady stall ends each episode before it is a window long.
func (h *history) pressed(latest look, window time.Duration) bool {
	from := h.last(min(window, latest.at.Sub(h.quiet)))[0]
	_, share := worstStall(from, latest)
	return share*min(1, float64(latest.at.Sub(from.at))/float64(window)) >= pressedShare
}

// last returns the fewest of the latest looks that span that long, or all there are.
func (h *history) last(span time.Duration) []look {
	start, looks := h.looks[len(h.looks)-1].at.Add(-span), h.looks
	for len(looks) > 1 && !looks[1].at.After(start) {
		looks = looks[1:]
	}
	return looks
}

func (h *history) describe(pod *v1alpha1.PodActivity, timing Timing) {
	recent := h.last(timing.QuietAfter)
	from, to := recent[0], recent[len(recent)-1]
	input, stall := worstStall(from, to)
	switch {
	case to.at.Sub(from.at) < timing.QuietAfter || stall < starvedShare || meanUse(recent) >= starvedBelow:
		h.starved = time.Time{}
	case h.starved.IsZero():
		h.starved = from.at
	}
	pod.Activity, pod.Utilization = v1alpha1.Busy, new(int(math.Round(float64(meanUse(h.looks)))))
	switch {
	case !h.starved.IsZero():
		pod.Activity, pod.Since, pod.StarvedOf = v1alpha1.Starved, stampAfter(h.starved), input
	case lasted(h.quiet, to.at, timing.QuietAfter):
		pod.Activity, pod.Since = v1alpha1.Idle, stampAfter(h.quiet)
	}
}

func meanUse(looks []look) telemetry.Percent {
	var sum telemetry.Percent
	for _, l := range looks {
		sum += l.mean
	}
	return sum / telemetry.Percent(len(looks))
}
