package simulation

import (
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// Resource is something that nodes run out of.
type Resource string

// The resources, named as in a quota.
const (
	GPU    Resource = "gpu"
	CPU    Resource = "cpu"
	Memory Resource = "memory"
)

var resources = []Resource{GPU, CPU, Memory}

// request is what one pod of a job takes. Memory is in KiB, so that sums do not overflow.
func (r Resource) request(job *trace.Job) int64 {
	switch r {
	case CPU:
		return new(job.CPU).MilliValue()
	case Memory:
		return new(job.Memory).Value() >> 10
	}
	return int64(job.GPUs)
}

// offered is what the open nodes have.
func (r Resource) offered(fleet *trace.Fleet) (sum float64) {
	for i := range fleet.Nodes {
		if n := &fleet.Nodes[i]; !closed(n) {
			sum += float64(r.request(&trace.Job{GPUs: trace.MilliGPUs(n.GPUs()) * trace.GPU, CPU: *n.Allocatable.Cpu(), Memory: *n.Allocatable.Memory()}))
		}
	}
	return sum
}

// allocation gives the most of a resource that was allocated at once, and the integral of what was.
func (r Resource) allocation(s Scenario, o *Outcome) (peak, integral float64) {
	allocated := make([]change[int64], 0, 2*len(o.Placements))
	for i, p := range o.Placements {
		if amount := r.request(&s.Jobs[o.placed[i]]); amount > 0 {
			allocated = append(allocated, change[int64]{p.Start, amount}, change[int64]{p.End, -amount})
			integral += float64(amount) * float64(min(p.End, o.End)-p.Start)
		}
	}
	levels(allocated, func(sum int64, _ trace.Seconds) { peak = max(peak, float64(sum)) })
	return peak, integral
}

// scarcity gives each resource's peak in percent, and the one with the highest. Of those that tie, it is the fullest on average.
func scarcity(s Scenario, o *Outcome) (peaks map[Resource]float64, first Resource) {
	peaks = map[Resource]float64{}
	var fullest float64
	for _, r := range resources {
		offered := r.offered(s.Fleet)
		if offered == 0 {
			continue
		}
		peak, integral := r.allocation(s, o)
		peaks[r] = 100 * peak / offered
		if peaks[r] > peaks[first] || peaks[r] == peaks[first] && integral/offered > fullest {
			first, fullest = r, integral/offered
		}
	}
	return peaks, first
}
