package overview

import (
	"cmp"
	"slices"
	"time"

	"github.com/fvbommel/sortorder"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/moment"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// gangs also gives each member its gang's queue.
func (b *builder) gangs(pods []*pod) []Gang {
	scopes := map[workload.GangID]workload.Scope{}
	for _, p := range pods {
		if p.Gang.Scope != "" && !p.ended() {
			scopes[workload.GangID{Namespace: p.Namespace, Name: p.Gang.Name}] = p.Gang.Scope
		}
	}
	for _, p := range pods {
		if p.guessed {
			p.Gang.Scope = scopes[p.Gang]
		}
	}
	separateNamesakes(pods)
	members := map[workload.GangID][]*pod{}
	for _, p := range pods {
		if p.Profile != "" {
			members[p.Gang] = append(members[p.Gang], p)
		}
	}
	gangs := make([]Gang, 0, len(members))
	for _, all := range members {
		slices.SortFunc(all, func(a, b *pod) int { return sortorder.NaturalCompare(a.Name, b.Name) })
		gangs = append(gangs, b.gang(all))
	}
	slices.SortFunc(gangs, func(a, b Gang) int {
		if a.Namespace != b.Namespace {
			return cmp.Compare(a.Namespace, b.Namespace)
		}
		return cmp.Or(sortorder.NaturalCompare(a.Name, b.Name), cmp.Compare(a.Members[0].Name, b.Members[0].Name))
	})
	return gangs
}

func (b *builder) gang(all []*pod) Gang {
	// The pods that have ended may be of an earlier job of this name, so they speak only if no other does.
	current := slices.DeleteFunc(slices.Clone(all), (*pod).ended)
	if len(current) == 0 {
		current = all
	}
	first := current[0]
	g := Gang{Namespace: first.Namespace, Name: first.Gang.Name, Lone: first.Gang.Lone != "", Queue: b.gangQueue(current), Priority: first.Priority}
	var spec workload.Spec
	for _, p := range current {
		g.Priority, g.Created, spec.Size = max(g.Priority, p.Priority), moment.Earliest(g.Created, p.Created), cmp.Or(spec.Size, p.Size)
		g.Usage, g.Deadline = g.Usage.Plus(p.usage), moment.Earliest(g.Deadline, p.Notice)
		if p.Node != "" {
			g.Started, g.Nodes = moment.Earliest(g.Started, p.Started), append(g.Nodes, p.Node)
		}
		switch {
		case p.ended():
		case p.Node != "":
			g.Placed++
		case !p.Leaving:
			g.Unplaced, g.Waiting = g.Unplaced+1, g.Waiting.Plus(p.gpus)
		}
	}
	for _, p := range all {
		p.queue, g.Members = g.Queue, append(g.Members, Member{p.Name, p.Node, p.object})
	}
	for _, p := range current {
		spec.Follow(p.Roster)
	}
	slices.SortFunc(g.Nodes, func(a, b types.NodeName) int { return sortorder.NaturalCompare(string(a), string(b)) })
	g.Nodes, g.Size = slices.Compact(g.Nodes), spec.Size
	if g.State = b.state(&g, all); g.State != Evicting {
		g.Deadline = time.Time{}
	}
	word := lastWord(current, g.State)
	g.Reason, g.Message = reasons.Reason(word.Reason), word.Message
	return g
}

func (b *builder) gangQueue(members []*pod) share.Name {
	var queue share.Name
	for _, p := range members {
		// What a gang started with stands.
		if p.Marks.Terms != nil && p.Queue != "" {
			return p.Queue
		}
		queue = cmp.Or(queue, p.Queue)
	}
	var unsure bool
	if queue == "" && !slices.ContainsFunc(members, func(p *pod) bool { return p.blind }) {
		queue = b.namespaceQueue(members[0].Namespace)
		// A queue that could not be read may pick the namespace.
		unsure = queue == keys.DefaultQueue && b.Lacks(Queues)
	}
	for _, p := range members {
		if queue != "" && !unsure {
			break
		}
		if said := placeInLine.FindStringSubmatch(refusal(p.object).Message); said != nil {
			queue = share.Name(said[1])
		}
	}
	return queue
}

func (b *builder) state(g *Gang, all []*pod) GangState {
	some := func(holds func(*pod) bool) bool { return slices.ContainsFunc(all, holds) }
	staying := slices.DeleteFunc(slices.Clone(all), func(p *pod) bool { return !p.holds() || p.Leaving })
	switch {
	case some(func(p *pod) bool { return p.holds() && !p.Notice.IsZero() }):
		return Evicting
	case len(staying) > 0 && b.belowMinimum(g, staying, all):
		return Repairing
	case slices.ContainsFunc(staying, func(p *pod) bool { return p.object.Status.Phase != corev1.PodRunning }):
		return Starting
	case len(staying) > 0:
		return Running
	case g.Unplaced > 0:
		return Waiting
	case some(func(p *pod) bool { return !p.ended() }):
		return Stopping
	}
	// A Job that has replaced its failed pods ends with one that succeeded.
	latest := slices.MaxFunc(all, func(a, b *pod) int {
		return cmp.Or(a.Created.Compare(b.Created), -cmp.Compare(a.object.Status.Phase, b.object.Status.Phase))
	})
	if latest.object.Status.Phase == corev1.PodSucceeded {
		return Succeeded
	}
	return Failed
}

// belowMinimum counts the members of this run that have succeeded, and lowers the size of a workload that has shrunk.
func (b *builder) belowMinimum(g *Gang, staying, all []*pod) bool {
	var succeeded, deleted int
	for _, p := range all {
		if p.Marks.Run != staying[0].Marks.Run {
			continue
		}
		deleted = max(deleted, p.Marks.Finished.Total())
		if p.object.Status.Phase == corev1.PodSucceeded && workload.Finished(p.object) {
			succeeded++
		}
	}
	if succeeded += deleted; len(staying)+succeeded < g.Size && staying[0].Derived {
		if derivation, _ := b.derive(staying[0].object); derivation.Roster != nil {
			g.Size, succeeded = min(g.Size, derivation.Roster.Size), max(succeeded, derivation.Roster.Finished.Total())
		}
	}
	return len(staying)+succeeded < g.Size && !b.rolls(staying[0])
}

// lastWord is the condition that says most of a gang. Of the members' refusals, the API server's own for a gate says least.
func lastWord(members []*pod, state GangState) corev1.PodCondition {
	var eviction, refused, gated, underused corev1.PodCondition
	for _, p := range members {
		switch {
		case p.Node != "":
			if state == Evicting || state == Failed {
				eviction = cmp.Or(eviction, Condition(p.object, reasons.Evicting, corev1.ConditionTrue))
			}
			if !p.ended() {
				underused = cmp.Or(underused, Condition(p.object, reasons.Underused, corev1.ConditionTrue))
			}
		case p.Leaving || p.ended():
		case p.Gated:
			gated = refusal(p.object)
		// A pod whose gates have just been removed still has that word.
		case refusal(p.object).Reason != corev1.PodReasonSchedulingGated:
			refused = cmp.Or(refused, refusal(p.object))
		}
	}
	return cmp.Or(eviction, refused, gated, underused)
}

// rolls reports whether the pod's ReplicaSet has only a part of its Deployment's replicas, as in a rolling update.
func (b *builder) rolls(p *pod) bool {
	if !p.Owner.Serves() {
		return false
	}
	derivation, _ := b.derive(p.object)
	return derivation.Origin.Revision.Name != "" && derivation.Origin.Revision.Pods < derivation.Origin.Pods
}
