// Package planner finds nodes for one gang, or says why there are none.
//
// It lays the gang out by room alone, which is exact for alike pods and quick, and then has the rules
// check the result. An objection narrows the nodes and the gang is laid out again. Only what that
// cannot settle, such as pods that constrain each other across nodes, goes to a search.
package planner

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// Segment numbers a run of ranks that must share a domain. It is 0 in a gang without segments.
type Segment int

// Member is a pod to place.
type Member struct {
	Pod     *workload.Pod
	Segment Segment
}

// Anchor is a member that already has a node.
type Anchor struct {
	Node    types.NodeName
	Segment Segment
}

// Policy is the part of a request that comes from the profile.
type Policy struct {
	// Levels replace the usual fabric labels, widest first.
	Levels []fabric.Key
	// Spread keeps replicas apart instead of packing them.
	Spread bool
}

// Request asks for nodes for all of Pods, or none.
type Request struct {
	Policy
	Topology fabric.Constraints
	// Pods are in rank order.
	Pods []Member
	// Spare pods may follow later. They get no node, but Pods go where there is room for them too, if anywhere has.
	Spare  []Member
	Placed []Anchor
	// Replicas has the node of each pod to keep away from under Spread.
	Replicas []types.NodeName
	// Avoid, if set, rules nodes out.
	Avoid func(*cluster.Node) bool
}

// Assignment puts a pod on a node.
type Assignment struct {
	Pod  *workload.Pod
	Node types.NodeName
}

// Place returns a node for every pod, in an order in which the rules accept them one after another.
// It leaves the cluster and the rules as it found them.
func Place(c *cluster.Cluster, rules Rules, request Request) ([]Assignment, *Refusal) {
	p := newPlan(c, rules, request)
	seats := p.withSpare()
	if seats == nil {
		if seats = p.negotiate(); seats == nil {
			seats = p.search()
		}
		if seats == nil {
			return nil, p.explain()
		}
		seats = p.prefer(seats)
	}
	assignments := make([]Assignment, len(seats))
	for i, s := range seats {
		assignments[i] = Assignment{p.Pods[s.pod].Pod, s.spot.Node.Name}
	}
	return assignments, nil
}

// withSpare plans for the spare pods too, and keeps the part that was asked for.
func (p *plan) withSpare() layout {
	if len(p.Spare) == 0 {
		return nil
	}
	request := p.Request
	request.Pods, request.Spare = slices.Concat(p.Pods, p.Spare), nil
	all := newPlan(p.cluster, p.rules, request)
	seats := all.negotiate()
	if p.effort += all.effort; seats == nil {
		return nil
	}
	seats = slices.DeleteFunc(all.prefer(seats), func(s seat) bool { return s.pod >= len(p.Pods) })
	if p.verify(seats) != nil {
		return nil
	}
	return seats
}

// negotiate lays the gang out until the rules accept it, or an objection teaches nothing new.
func (p *plan) negotiate() layout {
	for {
		seats := p.arrange()
		if seats == nil {
			return nil
		}
		rejected := p.verify(seats)
		if rejected == nil {
			return seats
		}
		if !p.learn(*rejected) {
			return nil
		}
	}
}

// Verify reports whether an earlier plan would still work, once the pods in without are gone.
func Verify(c *cluster.Cluster, rules Rules, plan, without []Assignment) bool {
	defer Vacate(c, rules, without)()
	request := Request{Pods: make([]Member, len(plan))}
	for i, a := range plan {
		request.Pods[i].Pod = a.Pod
	}
	p := newPlan(c, rules, request)
	defer p.rewind(0)
	for i, a := range plan {
		if spot := p.tree.Spot(a.Node); spot == nil || p.gauge(i).Slots(spot) == 0 || p.admit(seat{i, spot}) != nil {
			return false
		}
	}
	return true
}

// Vacate takes bound pods out of the cluster and the rules, and returns the undo.
func Vacate(c *cluster.Cluster, rules Rules, pods []Assignment) (undo func()) {
	for _, a := range pods {
		c.Refund(a.Node, a.Pod.Requests)
		rules.Remove(a.Pod, a.Node)
	}
	return func() {
		for _, a := range pods {
			c.Charge(a.Node, a.Pod.Requests)
			rules.Restore(a.Pod, a.Node)
		}
	}
}
