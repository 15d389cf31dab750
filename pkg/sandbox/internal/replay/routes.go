package replay

import (
	"fmt"
	"io"

	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// wholeGPUs is how many GPUs each pod has to itself.
func (j *plannedJob) wholeGPUs() int {
	if j.Share {
		return 0
	}
	return j.GPUs.Devices()
}

// cost is how much of the fleet each pod takes.
func (j *plannedJob) cost() trace.MilliGPUs {
	if j.Share {
		return j.GPUs
	}
	return trace.MilliGPUs(j.GPUs.Devices()) * trace.GPU
}

// podsOn counts the pods that an empty machine has GPUs for. The job asks for some.
func (j *plannedJob) podsOn(machine hardware.Machine) int {
	switch {
	case machine.GPUs == 0 || !machine.OffersWholeGPUs() || j.Share && machine.Mode != hardware.Shared:
		return 0
	case j.Share:
		return machine.GPUs * int(trace.GPU/j.GPUs)
	}
	return machine.GPUs / j.GPUs.Devices()
}

func (p *Plan) printShares(out io.Writer) {
	claims, rounded := 0, 0
	for _, job := range p.jobs {
		if job.Share {
			claims++
		} else if job.GPUs.IsShare() {
			rounded++
		}
	}
	if claims > 0 {
		fmt.Fprintf(out, "%s asked for a share of a GPU. Each share is a claim for that part of a shared GPU's memory.\n", explain.Count(claims, "job"))
	}
	if rounded > 0 {
		fmt.Fprintf(out, "%s asked for a share of a GPU. Without nodes whose devices are shared, each share takes a whole GPU.\n", explain.Count(rounded, "job"))
	}
}
