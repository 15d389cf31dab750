// Package planner finds nodes for one gang, or says why there are none.
//
// It lays the gang out by room alone, which is exact for alike pods and quick, and then has the rules
// check the result. An objection narrows the nodes and the gang is laid out again. Only what that
// cannot settle, such as pods that constrain each other across nodes, goes to a search.
package planner

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/cluster/packing"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Member is a pod to place.
type Member struct {
	Pod *workload.Pod
	Position
	// GPUs is what the pod is expected to take, by whatever route.
	GPUs currency.Milli
}

// Anchor is a member that already has a node.
type Anchor struct {
	Node types.NodeName
	Position
}

// Policy is the part of a request that comes from the profile.
type Policy struct {
	// Levels replace the usual fabric labels, widest first.
	Levels []fabric.Key
	// Flat has no preference in the fabric. The keys that a gang requires, for itself or its subgroups, still hold.
	Flat bool
	// Spread keeps replicas apart instead of packing them.
	Spread bool
	// BestFit takes the fullest node that fits, whatever fragments that leaves.
	BestFit bool
}

// Request asks for nodes for all of Pods, or none.
type Request struct {
	Policy
	Topology fabric.Constraints
	// Even asks for the most even of the splits that take equally few switches.
	Even  bool
	Links dra.Links
	// Mix has the shapes that later pods are expected to have. Without it, a request is packed by BestFit.
	Mix *packing.Mix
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

// tree has the levels by which the request sees the cluster.
func (r Request) tree(c *cluster.Cluster) *cluster.Tree {
	if r.Flat {
		return c.Tree([]fabric.Key{fabric.NoLevel}, r.Topology.Hard())
	}
	return c.Tree(r.Levels, r.Topology)
}

// Avoiding returns the request with more nodes ruled out.
func (r Request) Avoiding(avoid func(*cluster.Node) bool) Request {
	before := r.Avoid
	r.Avoid = func(node *cluster.Node) bool { return before != nil && before(node) || avoid(node) }
	return r
}

// Assignment puts a pod on a node.
type Assignment struct {
	Pod     *workload.Pod
	Node    types.NodeName
	Devices *dra.Grant
}

// Load is what the pod takes up there.
func (a Assignment) Load() cluster.Load {
	return cluster.Load{Requests: a.Pod.Requests, Devices: a.Devices}
}

// Same reports whether two assignments give one pod the same room.
func (a Assignment) Same(other Assignment) bool {
	return a.Pod == other.Pod && a.Node == other.Node && slices.EqualFunc(a.Devices.All(), other.Devices.All(), (*dra.Allocation).Same)
}

// maxDisproofs bounds the nodes that are given up because the allocator rejects the devices chosen there.
const maxDisproofs = 8

// Place returns a node and devices for every pod, in an order in which the rules accept them one after another.
// It leaves the cluster and the rules as it found them. It gives up once the cluster's meter is exhausted.
func Place(c *cluster.Cluster, rules Rules, request Request) ([]Assignment, *Refusal) {
	for disproofs := 0; ; disproofs++ {
		p, proposals := newPlan(c, rules, request).find()
		if proposals == nil {
			return nil, p.explain()
		}
		assignments, rejected := p.prove(proposals)
		if rejected == nil {
			return assignments, nil
		}
		if disproofs == maxDisproofs {
			p.fatal = rejected
			return nil, p.explain()
		}
		request = request.Avoiding(func(node *cluster.Node) bool { return node == rejected.host.Node })
	}
}

// find returns a layout and the plan that it suits, or else the plan that failed.
func (p *plan) find() (*plan, layout) {
	p.checkClaims()
	if p.stopped() {
		return p, nil
	}
	// A pod's order of options is its own preference, so it comes before closeness.
	for choice := range p.lastChoice() {
		choosy := p.under(dra.Terms{Choice: choice, Links: p.Links})
		if proposals := choosy.solve(); proposals != nil {
			return choosy.improve(proposals)
		}
	}
	return p.improve(p.solve())
}

func (p *plan) solve() layout {
	proposals := p.withSpare()
	if proposals != nil {
		return proposals
	}
	proposals = p.negotiate()
	if proposals == nil {
		proposals = p.search()
	}
	if proposals == nil || p.anyLayout {
		return proposals
	}
	defer p.cluster.Meter().Extend()()
	return p.prefer(p.tighten(proposals))
}

// withSpare plans for the spare pods too, and keeps the part that was asked for.
func (p *plan) withSpare() layout {
	if len(p.Spare) == 0 {
		return nil
	}
	request := p.Request
	request.Pods, request.Spare = slices.Concat(p.Pods, p.Spare), nil
	all := newPlan(p.cluster, p.rules, request)
	all.terms = p.terms
	proposals := all.negotiate()
	if proposals == nil {
		return nil
	}
	defer p.cluster.Meter().Extend()()
	proposals = slices.DeleteFunc(all.prefer(all.tighten(proposals)), func(s proposal) bool { return s.pod >= len(p.Pods) })
	if p.verify(proposals) != nil {
		return nil
	}
	return proposals
}

// negotiate lays the gang out until the rules accept it, or an objection teaches nothing new.
func (p *plan) negotiate() layout {
	for {
		proposals := p.arrange()
		if proposals == nil {
			return nil
		}
		rejected := p.verify(proposals)
		if rejected == nil {
			return proposals
		}
		if !p.learn(*rejected) {
			return nil
		}
	}
}

// Verify returns an earlier plan, with its devices chosen afresh, if it would still work once the pods in without are gone.
// It looks at each pod once, and no budget stops it.
func Verify(c *cluster.Cluster, rules Rules, links dra.Links, plan, without []Assignment) []Assignment {
	defer c.Meter().Lift()()
	defer Vacate(c, rules, without)()
	request := Request{Links: links, Pods: make([]Member, len(plan))}
	for i, a := range plan {
		request.Pods[i].Pod = a.Pod
	}
	p, proposals := newPlan(c, rules, request), make(layout, len(plan))
	for i, a := range plan {
		proposals[i] = (proposal{i, p.tree.Host(a.Node)})
		if proposals[i].host == nil {
			return nil
		}
	}
	p.checkClaims()
	if p.fatal != nil || !p.hasRoom(proposals) || p.verify(proposals) != nil {
		return nil
	}
	assignments, _ := p.prove(proposals)
	return assignments
}

// Vacate takes bound pods out of the cluster and the rules, and returns the undo.
func Vacate(c *cluster.Cluster, rules Rules, pods []Assignment) (undo func()) {
	for _, a := range pods {
		c.Refund(a.Node, a.Load())
		rules.Remove(a.Pod, a.Node)
	}
	return func() {
		for _, a := range pods {
			c.Charge(a.Node, a.Load())
			rules.Restore(a.Pod, a.Node)
		}
	}
}
