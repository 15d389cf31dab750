package admission

import (
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/autoscaling"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// endRefused ends a full turn that has not started the gang.
func (a *Admitter) endRefused(g *state.Gang, refusal *state.Refusal, c *class, heldForOthers currency.Milli) {
	line := a.parts.Line
	switch cutShort := a.store.Meter.Exhausted() && a.parts.Ledger.Nomination(g) == nil; {
	case line.Paused(g): // It waits for a dry run.
		line.Requeue(g)
		return
	case refusal.Cause == planner.Unfinished || cutShort && a.toldMore(g):
		a.leaveUnfinished(g)
		return
	case cutShort:
		refusal.General = false
		refusal.Note(explain.SearchContinues{})
	}
	if refusal.Reason == reasons.Unschedulable {
		retries := a.startWithoutLateRoom(g)
		if retries {
			return
		}
		if heldForOthers > 0 {
			refusal.Note(explain.RoomHeld{GPUs: heldForOthers})
		}
		if a.parts.Nodes.AnyQuarantined() {
			refusal.Note(a.parts.Nodes.QuarantineNote(a.parts.Placer.Demand(g).Pods[0].Pod))
		}
	}
	c = a.classAfterTurn(g, c, refusal)
	if c == nil {
		a.park(g, refusal)
		return
	}
	if refusal.Obstacle.Code() != explain.OverUserLimit { // That holds for no other user.
		line.SetClassRefusal(c.key, c.circumstances, refusal)
	}
	a.parkInClass(g, refusal, c)
}

// leaveUnfinished ends a turn that has shown nothing about the gang. It keeps its reservation, and the refusal of its last long turn.
func (a *Admitter) leaveUnfinished(g *state.Gang) {
	if !a.parts.Line.LongTurnFree(g) && !a.toldMore(g) {
		a.refuse(g, explain.Refusal{Obstacle: explain.Searching{}})
	}
	a.parts.Line.Park(g)
}

// toldMore reports whether the gang has been told more than an unfinished turn could tell it.
func (a *Admitter) toldMore(g *state.Gang) bool {
	return gangRecords.Of(g).told != "" && a.parts.Line.SearchConcluded(g)
}

func (a *Admitter) refuseLevel(g *state.Gang, level explain.UnknownLevel) {
	// The gang's required level may be that of its only subgroup.
	if level.Key == "" || level.Key == keys.TopologyRequired && g.Spec.Topology.Required == "" {
		level.Key = g.Spec.KeyNaming(level.Level)
	}
	for _, known := range a.store.Cluster.Tree(a.store.ProfileOf(g).Levels, fabric.Constraints{}).Levels {
		if strings.EqualFold(path.Base(string(known)), string(level.Level)) {
			level.Meant = known
		}
	}
	refusal := explain.Refusal{Obstacle: level}
	if a.parts.Placer.LevelMayCome(g) {
		refusal.Obstacle = explain.NoNodesWithLevel(level)
	}
	a.refuse(g, refusal)
	a.parts.Line.Park(g)
}

// park is for a refusal that holds for this gang alone.
func (a *Admitter) park(g *state.Gang, refusal *state.Refusal) {
	line := a.parts.Line
	a.record(g, refusal)
	a.refuse(g, a.withOutlook(g, refusal))
	if refusal.Cause == planner.Failed {
		line.BackOff(g)
		g.ReconcileBy(line.BackOffEnds(g))
		return
	}
	line.Park(g)
	if !refusal.General {
		line.RetryBy(a.store.Now.Add(state.RecheckEvery))
	}
}

// parkInClass is for one that holds for the gang's whole class. Only gangs that simply wait for room, or for their user's other work to end, can have the first speak for them.
func (a *Admitter) parkInClass(g *state.Gang, refusal *state.Refusal, c *class) {
	waitsInClass := refusal.Reason == reasons.Unschedulable || refusal.Obstacle.Code() == explain.OverUserLimit
	if !waitsInClass || !g.Wait.Possible || g.Turn.Repair || g.Turn.Surplus {
		a.park(g, refusal)
		return
	}
	near := a.parts.Line.Ahead(g) < queueing.ExactPositions
	a.record(g, refusal)
	if near {
		a.refuse(g, a.withOutlook(g, refusal))
	} else {
		a.refuse(g, explain.Refusal{Obstacle: explain.FarDownTheLine{Obstacle: refusal.Obstacle, Queue: g.Queue, Behind: queueing.ExactPositions}, Notes: setbackNote(g)})
	}
	a.parts.Line.ParkInClass(g, a.groupKey(g, c), a.parts.Placer.Demand(g).Pods[0].Pod.Footprint(), queueing.Rank{Runtime: g.Runtime(g.Pending), WithinQuota: near && refusal.WithinQuota})
}

// record tells the other parts of a refusal.
func (a *Admitter) record(g *state.Gang, refusal *state.Refusal) {
	parts := &a.parts
	lacksRoom := refusal.Reason == reasons.Unschedulable
	parts.BackOffs.Refused(g)
	if lacksRoom && !g.Turn.Repair && !g.Turn.Surplus {
		parts.Line.NoteLackOfRoom(g)
	}
	parts.Preemption.NoteLackOfNodes(g, refusal)
	parts.Preemption.NoteWithinQuota(g, refusal.WithinQuota && !parts.Preemption.WaitsForNodes(g, refusal))
	a.reservations.Refused(g, refusal)
	if lacksRoom {
		parts.Line.RetryBy(parts.Placer.HoldOut(g, parts.Placer.Demand(g)).Until)
	}
	parts.Line.RetryBy(refusal.RetryAt)
}

// withOutlook adds the notes that are the gang's own, and so no part of a refusal that its class may share.
func (a *Admitter) withOutlook(g *state.Gang, refusal *state.Refusal) explain.Refusal {
	members, lacksRoom := a.parts.Members, refusal.Reason == reasons.Unschedulable
	notes := slices.Clip(refusal.Notes)
	if lacksRoom {
		if holdOut := a.parts.Placer.HoldOut(g, a.parts.Placer.Demand(g)); holdOut.Level != "" {
			notes = append(notes, holdOut)
		}
	}
	if refusal.LacksRoomOrQuota() && members.OldRevisionRuns(g) {
		notes = append(notes, explain.RollingUpdate{})
	}
	if placeholders := members.Placeholders(g); placeholders > 0 {
		notes = append(notes, explain.LatePodsCounted{Pods: placeholders})
	}
	if lacksRoom && members.LateRoomOverdue(g) && !members.LatePodsDispensable(g) {
		notes = append(notes, explain.LatePodsUnseen{})
	}
	spentBy := a.store.Queues.Controls(g.Queue).SpentBy
	if spentBy != "" && refusal.LacksRoomOrQuota() {
		notes = append(notes, explain.BudgetSpent{Queue: spentBy, Until: a.store.Queues.BudgetRenewedAt(spentBy)})
	}
	switch {
	case !refusal.LacksRoomOrQuota():
	case !g.Wait.Fits:
		notes = append(notes, explain.NeverFits{})
	case !g.Wait.Possible && spentBy != "" && g.Spec.Preemptible == workload.Never: // It may fit once the quota is back.
	case !g.Wait.Possible:
		notes = append(notes, explain.TooLargeForQueue{})
	default:
		notes = append(append(notes, setbackNote(g)...), a.reservations.Outlook(g))
	}
	return explain.Refusal{Surplus: g.Turn.Surplus, Obstacle: refusal.Obstacle, Notes: notes}
}

// setbackNote does not say how far, or each doubling would rewrite the pods of a whole sweep.
func setbackNote(g *state.Gang) []explain.Fact {
	if g.Turn.Setback == 0 {
		return nil
	}
	return []explain.Fact{explain.SetBack{}}
}

// refuse tells the gang's pods, unless they have been told the same.
func (a *Admitter) refuse(g *state.Gang, refusal explain.Refusal) {
	refusal.Gang = g.ID
	r, waiting := gangRecords.Of(g), refusal.Render()
	reason := waiting.Reason
	a.parts.Claims.DeallocateUnused(g, reason)
	if waiting.Message == r.told {
		return
	}
	r.refusal, r.told = refusal, waiting.Message
	a.nodeRequests.Remove(g)
	if reason == reasons.Unschedulable {
		capped := a.nodeRequests.Add(g)
		if capped.Fact() != nil {
			a.tell(g, capped)
			return
		}
	}
	a.emit(g, &waiting, nil)
}

// tell repeats the gang's last refusal, with how far it may ask for nodes.
func (a *Admitter) tell(g *state.Gang, capped autoscaling.Cap) {
	refusal := gangRecords.Of(g).refusal
	if note := capped.Fact(); note != nil {
		refusal.Notes = append(slices.Clip(refusal.Notes), note)
	}
	a.emit(g, new(refusal.Render()), capped.Pods)
}

func (a *Admitter) emit(g *state.Gang, waiting *v1alpha1.Waiting, capped sets.Set[types.UID]) {
	gangRecords.Of(g).waiting = waiting
	pods := append(state.RealInfos(g.Pending), state.Infos(g.Incomplete)...)
	refusal := action.Refuse{Gang: g.ID, Pods: pods, Reason: waiting.Reason, Message: waiting.Message, Capped: capped}
	lacksNodes := waiting.Reason == reasons.Unschedulable || waiting.Reason == reasons.NewNodesUnused
	if a.store.Options.RequestNodes && lacksNodes && !g.Turn.Surplus && !g.Turn.Repair {
		for _, member := range a.parts.Placer.Demand(g).Pods {
			// A launcher may well belong in another node group.
			if !member.Exempt || member.GPUs > 0 {
				refusal.Together = append(refusal.Together, member.Pod)
			}
		}
	}
	a.store.Emit(refusal)
	a.store.StatusChanged(g)
}

// Waiting is what the gang's pending pods were last told, or nil. The caller must not change it.
func (a *Admitter) Waiting(g *state.Gang) *v1alpha1.Waiting { return gangRecords.Of(g).waiting }
