// Package explain has the typed reasons for which pods wait or are evicted, and is the only place that puts them into words.
//
// The engine says what it has found with the types of this package. Messages, the fields of a Gang's status, advice and
// the manual's tables all come from here, so a message may be reworded without any reader noticing.
package explain

import (
	"strings"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Fact is one thing that keeps pods waiting. Each has a row in Codes.
type Fact interface {
	// Code names the fact in a Gang's status.
	Code() v1alpha1.WaitCode
	// describe returns the fact as a clause of the message, and enters its figures in the status.
	describe(r *report) string
}

// Refusal is why a gang's pending pods get no nodes for now.
type Refusal struct {
	Gang workload.GangID
	// Surplus is set if the gang has its minimum, and only further pods wait.
	Surplus bool
	// Obstacle is the main fact. Its clause follows the name of the gang.
	Obstacle Fact
	// Notes follow the obstacle, each after a semicolon.
	Notes []Fact
}

// report is a refusal that is being rendered.
type report struct {
	v1alpha1.Waiting
	gang workload.GangID
}

// note lists a code that an obstacle's own clause covers.
func (r *report) note(code v1alpha1.WaitCode) { r.Notes = append(r.Notes, code) }

// Render returns the refusal in the form in which it is published.
func (f Refusal) Render() v1alpha1.Waiting {
	r := &report{gang: f.Gang}
	r.Code, r.Reason = f.Obstacle.Code(), ReasonOf(f.Obstacle)
	var message strings.Builder
	message.WriteString(f.Gang.String())
	if f.Surplus {
		message.WriteString(" has its minimum, and to grow it")
	}
	message.WriteString(" " + f.Obstacle.describe(r))
	for _, note := range f.Notes {
		r.note(note.Code())
		message.WriteString("; " + note.describe(r))
	}
	r.Message = message.String()
	return r.Waiting
}

// ReasonOf returns the reason of the PodScheduled condition that goes with an obstacle.
func ReasonOf(obstacle Fact) reasons.Reason { return rowOf[obstacle.Code()].Reason }
