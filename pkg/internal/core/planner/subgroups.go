package planner

import (
	"iter"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// Subgroup is members of a gang that have a topology of their own: a role, a segment, or the pods of a group object.
// Subgroups nest, and are told apart by their addresses. Their keys must be in Request.Topology.
type Subgroup struct {
	Parent *Subgroup
	// Name is how a message refers to it, such as "role decode". It is empty for a segment.
	Name                string
	Required, Preferred fabric.Key
	// SegmentSize is for messages too.
	SegmentSize int
}

// Outwards yields the subgroup and then those that it lies in. It yields nothing for nil.
func (s *Subgroup) Outwards() iter.Seq[*Subgroup] {
	return func(yield func(*Subgroup) bool) {
		for at := s; at != nil && yield(at); {
			at = at.Parent
		}
	}
}

// below returns the subgroup that lies directly in outer and holds s. It is nil if s is outer itself.
func (s *Subgroup) below(outer *Subgroup) *Subgroup {
	for inner := range s.Outwards() {
		if inner.Parent == outer {
			return inner
		}
	}
	return nil
}

// Position is where a member stands among the gang's constraints.
type Position struct {
	// Subgroup is the innermost that the member is in, or nil.
	Subgroup *Subgroup
	// Exempt is set if the member need not be in the gang's required domain. Its subgroups bind it all the same.
	Exempt bool
}

// presence is a subgroup in one domain of its preferred level.
type presence struct {
	subgroup *Subgroup
	domain   *cluster.Domain
}

// requiredDepth is 0 for a subgroup that requires nothing.
func (p *plan) requiredDepth(s *Subgroup) int { return p.tree.Depth(s.Required) }

// confined lists the pods that are not exempt.
func (p *plan) confined() []int {
	return slices.DeleteFunc(p.everyPod(), func(pod int) bool { return p.Pods[pod].Exempt })
}

// boundsOf returns the domains of which some pods may use one.
func (p *plan) boundsOf(exempt bool) []*cluster.Domain {
	if exempt {
		return p.tree.Layers[0]
	}
	return p.bounds
}

// labelsNeeded lists the depths at which some pod that is not exempt must be on a labelled node.
func (p *plan) labelsNeeded() (depths []int) {
	if p.required > 0 {
		depths = append(depths, p.required)
	}
	for _, member := range p.Pods {
		for s := range member.Subgroup.Outwards() {
			if depth := p.requiredDepth(s); !member.Exempt && depth > 0 && !slices.Contains(depths, depth) {
				depths = append(depths, depth)
			}
		}
	}
	return depths
}

func labelledAt(d *cluster.Domain, depth int) bool { return d.Depth < depth || d.At(depth).Labelled }

// labelled is false for a domain that cannot hold the gang, since its nodes lack a key that some member must stay within.
func (p *plan) labelled(d *cluster.Domain) bool {
	return !slices.ContainsFunc(p.needLabels, func(depth int) bool { return !labelledAt(d, depth) })
}

// reachable is labelled for one pod.
func (p *plan) reachable(d *cluster.Domain, pod int) bool { return p.labelLacking(d, pod) == "" }

// labelLacking returns a level that a pod requires and a domain is outside of, if there is one.
func (p *plan) labelLacking(d *cluster.Domain, pod int) fabric.Key {
	if !p.Pods[pod].Exempt && !labelledAt(d, p.required) {
		return p.Topology.Required
	}
	for s := range p.Pods[pod].Subgroup.Outwards() {
		if !labelledAt(d, p.requiredDepth(s)) {
			return s.Required
		}
	}
	return ""
}

// setHomes makes the host's domains the homes of those of a member's subgroups that have none, and returns those subgroups.
func (p *plan) setHomes(innermost *Subgroup, host *cluster.Domain) (newlyHomed []*Subgroup) {
	for s := range innermost.Outwards() {
		if depth := p.requiredDepth(s); depth > 0 && p.homes[s] == nil && host.At(depth).Labelled {
			p.homes[s], newlyHomed = host.At(depth), append(newlyHomed, s)
		}
	}
	return newlyHomed
}

// countPresence counts a member into or out of the preferred domains of its subgroups.
func (p *plan) countPresence(innermost *Subgroup, host *cluster.Domain, change int) {
	for s := range innermost.Outwards() {
		if depth := p.tree.Depth(s.Preferred); depth > 0 {
			if p.present == nil {
				p.present = map[presence]int{}
			}
			p.present[presence{s, host.At(depth)}] += change
		}
	}
}

// preferring returns the innermost of a pod's subgroups that has a preferred level, or nil.
func (p *plan) preferring(pod int) *Subgroup {
	for s := range p.Pods[pod].Subgroup.Outwards() {
		if p.tree.Depth(s.Preferred) > 0 {
			return s
		}
	}
	return nil
}

// enters reports whether the domain is of the subgroup's preferred level, and has none of its members yet.
func (p *plan) enters(s *Subgroup, d *cluster.Domain) bool {
	return d.Depth > 0 && d.Depth == p.tree.Depth(s.Preferred) && p.present[presence{s, d}] == 0
}

// bySubgroup lists the pods of each subgroup, those of the subgroups within it included.
func (p *plan) bySubgroup() map[*Subgroup][]int {
	pods := map[*Subgroup][]int{}
	for pod, member := range p.Pods {
		for s := range member.Subgroup.Outwards() {
			pods[s] = append(pods[s], pod)
		}
	}
	return pods
}

// possibleHomes returns the domains within a scope that a batch with parts may use, whatever their room.
func (p *plan) possibleHomes(b *batch, scope *cluster.Domain) (homes []*cluster.Domain) {
	candidates := p.tree.Layers[b.depth]
	if home := p.homes[b.subgroup]; home != nil {
		candidates = []*cluster.Domain{home}
	}
	for _, d := range candidates {
		switch {
		case !d.Labelled:
		case scope.Contains(d):
			homes = append(homes, d)
		case d.Contains(scope):
			homes = append(homes, scope)
		}
	}
	return homes
}

// homesFor returns those of the possible homes that might have the room, nearest to the gang first.
func (p *plan) homesFor(b *batch, scope *cluster.Domain) []*cluster.Domain {
	return p.nearestFirst(p.holding(p.possibleHomes(b, scope), b.pods))
}

func (p *plan) nearestFirst(domains []*cluster.Domain) []*cluster.Domain {
	slices.SortStableFunc(domains, func(a, b *cluster.Domain) int {
		if order := p.meeting(b) - p.meeting(a); order != 0 {
			return order
		}
		return p.tighter(a, b)
	})
	return domains
}

// meeting returns the depth of the narrowest domain that holds both d and some of the gang.
func (p *plan) meeting(d *cluster.Domain) int {
	for d.Depth > 0 && !p.near(d) {
		d = d.Parent
	}
	return d.Depth
}
