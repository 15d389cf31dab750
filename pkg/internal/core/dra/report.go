package dra

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/links"
)

// Report is what a GPUNode says of a node's links and health.
type Report struct {
	// Clique is the node's multi-node NVLink domain, if it has one.
	Clique string
	// Stale is set once the report is too old to prefer one GPU to another by. It still vouches for
	// gpu-links: required, since cables do not move, and a silent agent must not stop any work.
	Stale bool

	// Fault is set, and the links are unknown, if the object makes no sense.
	Fault error

	Health   Health
	Failures []Failure
	// Cut is set if any GPU has MIG instances.
	Cut bool

	wiring *links.Wiring
	// gpus are in the wiring's order.
	gpus []identity
}

// identity is how a GPU is known in both a slice and a report. Either field may be empty.
type identity struct{ uuid, busID string }

func (a identity) matches(b identity) bool {
	if a.uuid != "" && b.uuid != "" {
		return strings.EqualFold(a.uuid, b.uuid)
	}
	return a.busID != "" && strings.EqualFold(a.busID, b.busID)
}

// ReadReport never fails: a link matrix that makes no sense becomes the report's fault.
func ReadReport(status *v1alpha1.GPUNodeStatus) *Report {
	report := &Report{Clique: status.Clique}
	report.wiring, report.Fault = links.Read(status)
	for _, gpu := range status.GPUs[:min(len(status.GPUs), links.MaxGPUs)] {
		report.gpus, report.Cut = append(report.gpus, identity{gpu.UUID, gpu.BusID}), report.Cut || len(gpu.MIG) > 0
	}
	report.readHealth(status)
	return report
}

// Len counts the GPUs of a report, which may be nil.
func (r *Report) Len() int {
	if r == nil {
		return 0
	}
	return len(r.gpus)
}

func (r *Report) equal(other *Report) bool {
	if r == nil || other == nil {
		return r == other
	}
	return r.Clique == other.Clique && r.Stale == other.Stale && r.Health == other.Health && slices.Equal(r.gpus, other.gpus) &&
		r.wiring.Equal(other.wiring) && fmt.Sprint(r.Fault) == fmt.Sprint(other.Fault)
}
