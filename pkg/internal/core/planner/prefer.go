package planner

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

const (
	// maxRescores bounds how often the nodes are scored for a gang whose members' scores depend on each other.
	maxRescores = 32
	// maxFavourites is how many of the best-scored required domains are tried.
	maxFavourites = 4
)

// scorer lays a gang out by the scores of other plugins.
type scorer struct {
	*plan
	scores map[workload.Class]Scores
	// stride is how many proposals pass before the scores are out of date, and scoredAt when they were taken.
	stride, scoredAt int
}

// prefer returns the layout that follows the pods' scores, if it gains more than the profile gives
// for closeness, or else the one that is best in the fabric.
func (p *plan) prefer(closest layout) layout {
	if p.content(closest) {
		return closest
	}
	s := p.scorer()
	closeness := s.of(0).Closeness * int64(len(closest))
	scoreGap, _ := s.scoreGap(closest)
	if scoreGap == 0 {
		return closest
	}
	favoured := s.favoured()
	if favoured == nil {
		return closest
	}
	remaining, allowed := s.scoreGap(favoured)
	a, b := p.priceOf(favoured), p.priceOf(closest)
	if a.compare(&b) <= 0 {
		closeness = 0
	}
	if allowed && scoreGap-remaining > closeness {
		return favoured
	}
	return closest
}

func (p *plan) scorer() *scorer {
	s := &scorer{plan: p, scores: map[workload.Class]Scores{}, stride: math.MaxInt}
	if p.coupling == workload.ByScores {
		s.stride = (len(p.Pods) + maxRescores - 1) / maxRescores
	}
	// Scores taken with proposals in place would lack the nodes that those proposals fill.
	for pod := range p.Pods {
		s.of(pod)
	}
	return s
}

// content reports whether no other plugin could score any pod higher elsewhere.
func (p *plan) content(proposals layout) bool {
	return !slices.ContainsFunc(proposals, func(s proposal) bool { return !p.rules.Content(p.Pods[s.pod].Pod, s.host.Node.Name) })
}

func (s *scorer) of(pod int) Scores {
	if taken := len(s.trail); s.coupling == workload.ByScores && (taken < s.scoredAt || taken-s.scoredAt >= s.stride) {
		clear(s.scores)
		s.scoredAt = taken
	}
	scores, found := s.scores[s.class(pod)]
	if !found {
		var nodes []types.NodeName
		gauge := s.gauge(pod)
		for _, host := range s.hostsFor(pod) {
			if gauge.Slots(host) > 0 {
				nodes = append(nodes, host.Node.Name)
			}
		}
		scores = s.rules.Score(s.Pods[pod].Pod, nodes)
		s.scores[s.class(pod)] = scores
	}
	return scores
}

// scoreGap sums by how much each pod's node scores below the best, and reports whether the rules accept the layout.
func (s *scorer) scoreGap(proposals layout) (total int64, allowed bool) {
	defer s.rewind(0)
	for _, st := range proposals {
		scores := s.of(st.pod).ByNode
		if own, scored := scores[st.host.Node.Name]; scored {
			best := own
			for _, score := range scores {
				best = max(best, score)
			}
			total += best - own
		}
		if s.admit(st) != nil {
			return 0, false
		}
	}
	return total, true
}

func (s *scorer) favoured() layout {
	all := batches(s.plan, s.class)
	scopes, worth := s.scopes(s.required), map[*cluster.Domain]int64{}
	for _, scope := range scopes {
		worth[scope] = s.worth(all[0], scope)
	}
	slices.SortStableFunc(scopes, func(a, b *cluster.Domain) int { return cmp.Compare(worth[b], worth[a]) })
	for _, scope := range scopes[:min(len(scopes), maxFavourites)] {
		if !slices.ContainsFunc(all, func(b *batch) bool { return !s.follow(b, scope) }) {
			return s.lift()
		}
		s.rewind(0)
	}
	return nil
}

// tiers counts the slots for a pod in a domain by their score.
func (s *scorer) tiers(pod int, scope *cluster.Domain) (descending []int64, slots map[int64]int) {
	scores, gauge := s.of(pod).ByNode, s.gauge(pod)
	slots = map[int64]int{}
	for _, host := range scope.Hosts {
		if score, scored := scores[host.Node.Name]; scored && gauge.Slots(host) > 0 {
			slots[score] += gauge.Slots(host)
		}
	}
	descending = slices.Sorted(maps.Keys(slots))
	slices.Reverse(descending)
	return descending, slots
}

// worth is the total score of a batch on the best nodes of a domain.
func (s *scorer) worth(b *batch, scope *cluster.Domain) (total int64) {
	tiers, slots := s.tiers(b.pods[0], scope)
	left := len(b.pods)
	for _, score := range tiers {
		pods := min(left, slots[score])
		total, left = total+score*int64(pods), left-pods
	}
	return total
}

// follow fills the best-scored nodes first, and among equal ones stays close.
func (s *scorer) follow(b *batch, scope *cluster.Domain) bool {
	if b.parts != nil || s.pins[b.pods[0]] != nil {
		return s.put(b, []*cluster.Domain{scope})
	}
	scope = s.scopeOf(b, scope)
	for pods := b.pods; len(pods) > 0; {
		shares := s.nextShares(b, pods, scope)
		if shares == nil {
			return false
		}
		for _, sh := range shares {
			for _, pod := range pods[:sh.pods] {
				if s.admit(proposal{pod, sh.host}) != nil {
					return false
				}
			}
			pods = pods[sh.pods:]
		}
	}
	return true
}

// nextShares finds room for some of the pods, on the best-scored nodes that take any.
func (s *scorer) nextShares(b *batch, pods []int, scope *cluster.Domain) []share {
	want, perNode := len(pods), math.MaxInt
	switch {
	case s.scatter:
		want = 1
	case s.coupling == workload.ByScores && b.runs != nil:
		want = b.together()
	case s.coupling == workload.ByScores:
		// Pods that go in on one set of scores do not see each other, so they do not share a node.
		want, perNode = min(want, s.stride), 1
	}
	tiers, _ := s.tiers(pods[0], scope)
	scores, allowed := s.of(pods[0]).ByNode, s.allowed(pods[0])
	for _, floor := range tiers {
		tier := func(host *cluster.Domain) int {
			switch score, scored := scores[host.Node.Name]; {
			case !scored || score < floor:
				return 0
			case allowed != nil:
				return min(perNode, allowed(host))
			}
			return perNode
		}
		if fit := s.splitter(b, want, tier).capacity(scope); fit > 0 {
			return s.splitter(b, fit, tier).divide(scope)
		}
	}
	return nil
}
