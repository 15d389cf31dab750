package admission

import (
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/accounting"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
)

// gate returns what keeps a gang's pods out of line, or nil. The first case that holds is the one that they are told.
func (a *Admitter) gate(g *state.Gang) (obstacle explain.Fact, notes []explain.Fact) {
	if len(g.Pending) == 0 {
		return incompleteReplica(g), nil
	}
	members := a.parts.Members
	// Policy must not cost a running gang its repair.
	byPolicy, repairing := a.PolicyGate(g), g.Shortfall() > 0 && accounting.Admitted(g)
	missing, unfenced := members.Missing(g), a.parts.Recovery.Unfenced(g)
	backingOff, failedBind := a.parts.BackOffs.BackingOff(g), a.parts.BackOffs.LastBindFailure(g)
	switch {
	case members.Outdated(g):
		return explain.OldRevisionStopping{}, nil
	case members.Fault(g) != nil:
		return explain.InvalidGang{Fault: members.Fault(g)}, nil
	case byPolicy != nil && !repairing:
		return byPolicy, nil
	case missing != nil && unfenced != nil:
		return *unfenced, nil
	case missing != nil && members.SplitOff(g):
		return missing, []explain.Fact{explain.SplitFromNamesake{}}
	case missing != nil:
		return missing, nil
	case g.UnderNotice():
		return explain.UnderNotice{}, nil
	case a.parts.Idle.KeptOut(g) > 0:
		return explain.KeptOutAsIdle{Until: a.parts.Idle.ProbationEnds(g)}, nil
	case !backingOff.Until.IsZero():
		return backingOff, nil
	case g.EvictedPodsStopping(a.store.Now):
		return explain.EvictedPodsStopping{}, nil
	case failedBind != nil && !a.parts.Line.BackOffEnds(g).IsZero() && !members.Settling(g):
		return *failedBind, nil
	}
	return nil, nil
}

// PolicyGate returns what forbids the gang to start, however complete its pods are, or nil. It is also asked of a running gang,
// which is not moved if its replacement would have to wait. So it must go by g.Members, g.Spec and g.Queue, and not by g.Turn.
func (a *Admitter) PolicyGate(g *state.Gang) explain.Fact {
	if fault := a.store.Queues.Admit(g.Queue, g.ID.Namespace, a.store.NamespaceLabels(g.ID.Namespace)); fault != nil {
		return explain.InvalidQueue{Fault: fault}
	}
	return a.parts.Controls.Gate(g)
}

func incompleteReplica(g *state.Gang) explain.Fact {
	if len(g.Incomplete) == 0 {
		return nil
	}
	p := g.Incomplete[0]
	return explain.IncompleteReplica{Pod: p.Info.Name, Exist: len(p.Replica.Placed) + len(p.Replica.Pending), Size: p.Replica.Size}
}

// pausesBriefly reports whether the gang stays out of line for a moment that is not worth a message.
func (a *Admitter) pausesBriefly(g *state.Gang) bool {
	// Members that are being bound may be called back yet. To complete the gang now could start only a part of it.
	unconfirmed := g.Shortfall() > 0 && g.Binding > 0
	return unconfirmed || a.parts.Members.Settling(g) || !a.parts.Line.BackOffEnds(g).IsZero()
}

// NextDeadline is when time alone next opens or closes a gate, or lets the gang evict.
func (a *Admitter) NextDeadline(g *state.Gang) time.Time {
	_, banEnds := a.parts.Preemption.Ban(g)
	return moment.Earliest(a.parts.Line.BackOffEnds(g), a.parts.BackOffs.BackingOff(g).Until, banEnds)
}
