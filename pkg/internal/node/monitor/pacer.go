package monitor

import (
	"hash/crc32"
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

const (
	// Every write is paid from a budget, which holds this many and fills a little faster than heartbeats empty it.
	budgetSize, refillPerHeartbeat = 20, 1.4
	// reserve is kept for pods that go idle for the first time, so that what flaps cannot hold up their proof.
	reserve = 10
	// proofs is the number of multiples of QuietAfter at which idleness is written.
	proofs = 5
	// jitter is the most by which a node shortens its heartbeat, so that nodes that start together drift apart.
	jitter = 0.1
)

// pacer decides when a status is written.
type pacer struct {
	timing Timing
	period time.Duration
	budget *rate.Limiter
	stored v1alpha1.GPUNodeStatus
	// storedAt is zero while it is not known what the API server holds.
	storedAt time.Time
}

func newPacer(node string, timing Timing) *pacer {
	shortened := 1 - jitter*float64(crc32.ChecksumIEEE([]byte(node)))/math.MaxUint32
	return &pacer{
		timing: timing, period: time.Duration(shortened * float64(timing.Heartbeat)),
		budget: rate.NewLimiter(refillPerHeartbeat*rate.Every(timing.Heartbeat), budgetSize),
	}
}

// next returns what is to be written of a snapshot, and whether that is due.
func (p *pacer) next(s Snapshot) (status v1alpha1.GPUNodeStatus, due bool) {
	left, age := p.budget.TokensAt(s.at), s.at.Sub(p.storedAt)
	ample := left > reserve
	stored := make(map[types.UID]v1alpha1.PodActivity, len(p.stored.Pods))
	for _, pod := range p.stored.Pods {
		stored[pod.UID] = pod
	}
	status = s.Status
	if !ample {
		// To call a pod Idle is to owe a write when it wakes.
		status = withoutIdle(status, v1alpha1.Busy, func(pod v1alpha1.PodActivity) bool {
			return s.restless[pod.UID] && !sameEpisode(pod, stored[pod.UID])
		})
	}
	if p.storedAt.IsZero() || age < 0 || age >= p.period-p.timing.Sample || woke(p.stored, status) || failed(p.stored, status) {
		return status, true
	}
	for _, pod := range status.Pods {
		was, listed := stored[pod.UID]
		switch {
		case pod.Activity == v1alpha1.Idle:
			due = due || (ample || left >= 1 && !s.restless[pod.UID]) && p.proved(pod, status) > p.proved(was, p.stored)
		case listed && pod.UID != "" || pod.Activity == v1alpha1.Starved:
			due = due || ample && pod.Activity != was.Activity
		}
	}
	return status, due || ample && !sameHardware(p.stored, status)
}

// proved is the number of times, up to proofs, that a status shows a pod to have been idle for QuietAfter.
func (p *pacer) proved(pod v1alpha1.PodActivity, status v1alpha1.GPUNodeStatus) int {
	if pod.Activity != v1alpha1.Idle {
		return 0
	}
	return min(proofs, int(status.Heartbeat.Sub(pod.Since.Time)/p.timing.QuietAfter))
}

// wrote records a status that the API server has taken, and the time of its sample.
func (p *pacer) wrote(status v1alpha1.GPUNodeStatus, at time.Time) {
	p.stored, p.storedAt = status, at
	p.budget.ReserveN(at, 1)
}

// doubt makes the next status due. A write that fails may still have been carried out.
func (p *pacer) doubt() { p.storedAt = time.Time{} }

// withoutIdle gives the chosen of the Idle pods another activity.
func withoutIdle(status v1alpha1.GPUNodeStatus, instead v1alpha1.Activity, chosen func(v1alpha1.PodActivity) bool) v1alpha1.GPUNodeStatus {
	status.Pods = slices.Clone(status.Pods)
	for i, pod := range status.Pods {
		if pod.Activity == v1alpha1.Idle && chosen(pod) {
			status.Pods[i].Activity, status.Pods[i].Since = instead, metav1.Time{}
		}
	}
	return status
}
