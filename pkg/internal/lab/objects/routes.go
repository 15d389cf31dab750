package objects

import (
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// Route is how a job's pods ask for GPUs.
type Route struct {
	// Claim is nil where they ask for nvidia.com/gpu, the one request that both plugin and DRA nodes can meet.
	Claim *resourceapi.ResourceClaimTemplate
	// Share is set where the claim is for part of a GPU.
	Share bool
}

// Routes gives each job's route on a fleet, in the jobs' order.
func Routes(fleet *trace.Fleet, jobs []trace.Job) []Route {
	type demand struct {
		gpus     trace.MilliGPUs
		products string
	}
	routes, known := make([]Route, len(jobs)), map[demand]Route{}
	for i := range jobs {
		d := demand{jobs[i].GPUs, fmt.Sprintf("%q", jobs[i].Products)}
		if _, found := known[d]; !found && d.gpus > 0 {
			known[d] = route(fleet, &jobs[i])
		}
		routes[i] = known[d]
	}
	return routes
}

func route(fleet *trace.Fleet, job *trace.Job) Route {
	var sharedSizes []resource.Quantity
	var plugin, claims bool
	for i := range fleet.Nodes {
		machine, hasGPUs := fleet.Nodes[i].Machine()
		if !hasGPUs || !job.Accepts(fleet.Nodes[i].Product) {
			continue
		}
		plugin, claims = plugin || !machine.Mode.DRA(), claims || machine.Mode.DRA()
		if machine.Mode == hardware.Shared && !slices.ContainsFunc(sharedSizes, machine.Model.Memory.Equal) {
			sharedSizes = append(sharedSizes, machine.Model.Memory)
		}
	}
	switch {
	case job.GPUs.IsShare() && len(sharedSizes) > 0:
		return Route{Claim: ShareClaim(job.GPUs, sharedSizes), Share: true}
	case plugin || !claims:
		return Route{}
	}
	return Route{Claim: Claim(job.GPUs.Devices())}
}
