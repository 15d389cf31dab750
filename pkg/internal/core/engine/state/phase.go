package state

import "github.com/muster-scheduler/muster/pkg/apis/v1alpha1"

// Phase is where a gang stands in its life cycle. The published phase is the same one.
type Phase = v1alpha1.GangPhase

// Facts are all that a phase depends on.
type Facts struct {
	// Placed is set if any member has a node, and Whole if the gang has its minimum.
	Placed, Whole bool
	// Started is set if the containers of every placed member run.
	Started bool
	// LosingMinimum is set if the members that are under notice would leave it too few.
	LosingMinimum bool
	// RoomKept is set while room is held for the replacements of members that it has lost.
	RoomKept bool
	// Nominated is set while room is held that others are to leave.
	Nominated bool
	// Stopping is set while pods that Muster has evicted are within their grace period.
	Stopping bool
	// Held is set while it waits for someone to resume it.
	Held bool
	// Complete is set if enough of its pods exist for it to start.
	Complete bool
	// Outcome is Succeeded, Failed or Suspended once it has no pods, and no others are expected.
	Outcome Phase
}

// NextPhase is the one transition function. The first case that holds decides.
//
// It goes by how things stand and not by the event that led there, since one Step may bring many events,
// and a new leader finds each gang in the middle of its life.
func NextPhase(current Phase, f Facts) Phase {
	switch {
	case f.Outcome != "":
		return f.Outcome
	case f.LosingMinimum:
		return v1alpha1.GangEvicting
	case !f.Whole && (f.Placed || f.RoomKept):
		return v1alpha1.GangRepairing
	case f.Placed && (f.Started || current == v1alpha1.GangRunning): // A container that restarts does not undo the start.
		return v1alpha1.GangRunning
	case f.Placed:
		return v1alpha1.GangStarting
	case f.Nominated:
		return v1alpha1.GangPreempting
	case f.Stopping:
		return v1alpha1.GangEvicting
	case f.Held:
		return v1alpha1.GangHeld
	case f.Complete:
		return v1alpha1.GangQueued
	}
	return v1alpha1.GangIncomplete
}

// Phase returns the gang's phase as of its last Transition.
func (g *Gang) Phase() Phase { return g.phase }

// Transition is the only way to change a gang's phase.
func (g *Gang) Transition(f Facts) { g.phase = NextPhase(g.phase, f) }
