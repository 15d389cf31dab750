package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// replicaID is a replica's name or, for one without, its role and its number among those.
type replicaID struct {
	name   string
	role   workload.Role
	number int
}

// replica is members that are of use only together, as the gang's last review found them.
type replica struct {
	id                  replicaID
	size                int
	holders, candidates []*pod
}

// partial reports whether some of the replica has nodes, and not enough.
func (r *replica) partial() bool { return r != nil && len(r.holders) > 0 && len(r.holders) < r.size }

// groupReplicas gives each member its replica, if it is part of one.
func (g *gang) groupReplicas() {
	g.replicas = nil
	var byID map[replicaID]*replica
	var unnamed workload.Headcount
	for _, p := range slices.Concat(g.holders, g.candidates) {
		p.replica = nil
		stated := p.statedReplica
		if stated.Size == 0 || g.id.Lone != "" {
			continue
		}
		if byID == nil {
			byID, unnamed = map[replicaID]*replica{}, workload.Headcount{}
		}
		id := replicaID{name: stated.Name}
		if id.name == "" {
			id.role, id.number = p.Role, unnamed[p.Role]/stated.Size
			unnamed[p.Role]++
		}
		if byID[id] == nil {
			byID[id] = &replica{id: id, size: stated.Size}
			g.replicas = append(g.replicas, byID[id])
		}
		p.replica = byID[id]
		p.replica.size = min(p.replica.size, stated.Size)
		if p.holdsNode() {
			p.replica.holders = append(p.replica.holders, p)
		} else {
			p.replica.candidates = append(p.replica.candidates, p)
		}
	}
}

// setAsideIncomplete takes the pods whose replica lacks others out of the candidates. A gang that lacks members anyway just says so.
func (g *gang) setAsideIncomplete() {
	if len(g.replicas) == 0 || g.absentees() != "" {
		return
	}
	g.candidates = slices.DeleteFunc(g.candidates, func(p *pod) bool {
		r := p.replica
		incomplete := r != nil && len(r.holders)+len(r.candidates) < r.size
		if incomplete {
			g.incomplete = append(g.incomplete, p)
		}
		return incomplete
	})
}

func (g *gang) describeIncomplete() string {
	p := g.incomplete[0]
	return fmt.Sprintf("%s grows by whole replicas, and that of pod %s has %d of its %d pods", g.id, p.Name, len(p.replica.holders)+len(p.replica.candidates), p.replica.size)
}

// inWholeReplicas groups some of the candidates into the least that can be placed: the rest of a replica, or a pod that is in none.
// It leaves out the replicas that those pods would not complete. Replicas that are partly bound come first.
func inWholeReplicas(candidates []*pod) [][]*pod {
	groups := make([][]*pod, 0, len(candidates))
	var at map[*replica]int
	for i, p := range candidates {
		index, begun := at[p.replica]
		if begun {
			groups[index] = append(groups[index], p)
			continue
		}
		if p.replica != nil {
			if at == nil {
				at = map[*replica]int{}
			}
			at[p.replica] = len(groups)
		}
		groups = append(groups, candidates[i:i+1:i+1])
	}
	if at == nil {
		return groups
	}
	groups = slices.DeleteFunc(groups, func(pods []*pod) bool {
		r := pods[0].replica
		return r != nil && len(r.holders)+len(pods) < r.size
	})
	slices.SortStableFunc(groups, func(a, b []*pod) int {
		if a[0].replica.partial() == b[0].replica.partial() {
			return 0
		}
		return firstIf(a[0].replica.partial())
	})
	return groups
}

// piece is equal for the members that leave an elastic gang together: a replica or a segment, whichever is larger, or else one pod.
type piece struct {
	replica *replica
	segment planner.Segment
	pod     *pod
}

func (g *gang) pieceOf(p *pod, numbered segments) piece {
	switch {
	case p.replica != nil && p.replica.size >= g.spec.SegmentSize:
		return piece{replica: p.replica}
	case numbered[p] != 0:
		return piece{segment: numbered[p]}
	}
	return piece{pod: p}
}

// awaitsReplacement reports whether a member that has gone has left its replica partly bound.
func (g *gang) awaitsReplacement(lost *pod) bool {
	return lost.replica != nil && slices.ContainsFunc(g.replicas, func(r *replica) bool { return r.id == lost.replica.id && r.partial() })
}

// releasePartialReplicas evicts what is left of a surplus replica that could not be repaired. It reports whether it did.
// While the gang is below its minimum, the repair of the whole gang decides.
func (e *Engine) releasePartialReplicas(g *gang) bool {
	before, timeout := g.partialUntil, e.profiles[g.spec.Profile].RepairTimeout
	g.partialUntil = nil
	if e.paused || g.shortfall() > 0 || len(g.replicas) == 0 || g.noticed() {
		return false
	}
	var evictions []*eviction
	for _, r := range g.replicas {
		if !r.partial() {
			continue
		}
		until, known := before[r.id]
		if !known {
			until = e.now.Add(timeout)
		}
		if g.partialUntil == nil {
			g.partialUntil = map[replicaID]time.Time{}
		}
		g.partialUntil[r.id] = until
		if !until.After(e.now) && g.unconfirmed == 0 {
			message := fmt.Sprintf("%s gives up a replica: that has %d of the %d pods that it needs, and could not be made whole in %s", g.id, len(r.holders), r.size, timeout)
			evictions = append(evictions, &eviction{gang: g, pods: r.holders, reason: reasons.GangIncomplete, message: message})
		}
	}
	e.evict(evictions...)
	return len(evictions) > 0
}

// nextReplicaDeadline is when a replica that is partly bound is next given up.
func (e *Engine) nextReplicaDeadline(g *gang) (next time.Time) {
	for _, until := range g.partialUntil {
		next = earliest(next, e.ahead(until))
	}
	return next
}
