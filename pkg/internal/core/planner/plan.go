package planner

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/cluster/packing"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// proposal is a node for the pod with that index in Request.Pods.
type proposal struct {
	pod  int
	host *cluster.Domain
}

// layout places every pod of a request. It is nil where there is none.
type layout []proposal

// plan is the working state of one request.
type plan struct {
	Request
	cluster *cluster.Cluster
	tree    *cluster.Tree
	rules   Rules

	// These are depths in the tree, 0 where the gang names no such key. Leaves are the parents of nodes.
	required, preferred, leaves int
	// needLabels has the depths at which the gang cannot do with nodes that lack the label.
	needLabels []int
	// bounds are the domains of which the gang may use one: those of its required key, or the root.
	bounds []*cluster.Domain
	// scatter is set where each pod is a replica by itself, to keep apart from the others.
	scatter bool
	// cpuFirst is set where the pods go to nodes without GPUs first.
	cpuFirst bool
	coupling workload.Coupling
	terms    dra.Terms

	// members and replicas count the pods in each domain, the tentative ones included.
	members, replicas map[*cluster.Domain]int
	// homes has the required domain of each subgroup that has a member on a node, and present counts its members in its preferred ones.
	homes   map[*Subgroup]*cluster.Domain
	present map[presence]int
	// pins has the one node that a pod can go on, where its selector names it.
	pins  map[int]*cluster.Domain
	ties  dra.Ties
	trail []step
	// inexact is set once a node had fewer devices than its slots promised.
	inexact bool

	// shaped is the member whose lastShape was last asked for, as it is for node after node.
	shaped    *Member
	lastShape packing.Shape
	// wasted is the last answer of the mix, since neighbouring nodes tend to be alike. open is scratch space.
	wasted wasted
	open   []share

	// surveys has that of each class, and shared those that another class may have too.
	surveys map[workload.Class]*survey
	shared  []*survey
	// fatal ends the plan: no other node would meet it.
	fatal *rejection
	// deadEnd is the furthest that the search came.
	deadEnd *deadEnd
	// crowding is set if it made a search needless.
	crowding *crowding
	// patience is what is left for backtracking.
	patience int
	// anyLayout is set where it matters only whether the gang fits.
	anyLayout bool
	// personal is set once the rules have objected to something that is the pod's own, such as its labels. Volumes do not count.
	personal bool
	// unoffered is set once an explanation has blamed a GPU resource that no node has.
	unoffered bool
}

// step is a proposal that has been taken, with what it takes to undo it.
type step struct {
	proposal
	grant *dra.Grant
	// newlyHomed has the subgroups whose domains this step has fixed.
	newlyHomed []*Subgroup
	tied       []dra.ClaimID
	undo       func()
}

func newPlan(c *cluster.Cluster, rules Rules, request Request) *plan {
	tree := request.tree(c)
	p := &plan{
		Request:   request,
		cluster:   c,
		tree:      tree,
		rules:     rules,
		patience:  patiencePerPlan,
		required:  tree.Depth(request.Topology.Required),
		preferred: tree.Depth(request.Topology.Preferred),
		leaves:    tree.NodeDepth() - 1,
		scatter:   request.Spread && request.Topology == fabric.Constraints{},
		terms:     dra.Terms{Choice: dra.AnyChoice, Links: request.Links},
		ties:      dra.Ties{},
		members:   map[*cluster.Domain]int{},
		replicas:  map[*cluster.Domain]int{},
		homes:     map[*Subgroup]*cluster.Domain{},
		surveys:   map[workload.Class]*survey{},
	}
	p.cpuFirst, p.needLabels = p.prefersCPUNodes(), p.labelsNeeded()
	p.findPins()
	p.look(len(request.Pods) + len(request.Placed) + len(request.Replicas))
	for _, member := range request.Pods {
		p.coupling = max(p.coupling, member.Pod.Traits.Coupling)
	}
	for _, anchor := range request.Placed {
		host := tree.Host(anchor.Node)
		if host == nil {
			continue
		}
		p.setHomes(anchor.Subgroup, host)
		p.countPresence(anchor.Subgroup, host, 1)
		if !anchor.Exempt { // The others do not follow a member that could go anywhere.
			count(p.members, host, 1)
		}
	}
	for _, node := range request.Replicas {
		count(p.replicas, tree.Host(node), 1)
	}
	p.bounds = slices.DeleteFunc(slices.Clone(tree.Layers[p.required]), func(d *cluster.Domain) bool { return !p.labelled(d) })
	if len(p.bounds) > 1 {
		home := slices.MaxFunc(p.bounds, func(a, b *cluster.Domain) int { return cmp.Compare(p.members[a], p.members[b]) })
		if p.members[home] > 0 {
			p.bounds = []*cluster.Domain{home}
		}
	}
	return p
}

// costOfLook is the effort of considering one pod, node or victim.
const costOfLook = 100 * time.Nanosecond

func (p *plan) look(times int) { p.cluster.Meter().Spend(time.Duration(times) * costOfLook) }

func (p *plan) exhausted() bool { return p.cluster.Meter().Exhausted() }

// stopped reports whether there is no use in going on, or no budget for it.
func (p *plan) stopped() bool { return p.fatal != nil || p.exhausted() }

// noBudget ends a walk over the pods as any objection does. It is never shown.
var noBudget = Objection{General: true}

func count(counts map[*cluster.Domain]int, host *cluster.Domain, change int) {
	for d := host; d != nil; d = d.Parent {
		counts[d] += change
	}
}

// take places a pod for now, by room alone. It reports false if the node lacks the devices, or the budget is spent.
func (p *plan) take(s proposal) bool {
	if p.exhausted() {
		return false
	}
	grant, fits := s.host.Node.Choose(p.need(s.pod), p.ties)
	p.inexact = p.inexact || !fits
	if fits {
		p.occupy(s, grant)
	}
	return fits
}

func (p *plan) occupy(s proposal, grant *dra.Grant) {
	member := p.Pods[s.pod]
	p.cluster.Charge(s.host.Node.Name, cluster.Load{Requests: member.Pod.Requests, Devices: grant})
	p.tally(s, 1)
	taken := step{proposal: s, grant: grant, newlyHomed: p.setHomes(member.Subgroup, s.host)}
	for _, a := range grant.All() {
		if p.ties[a.Claim] == nil && member.Pod.Devices.Particular(a.Claim) {
			p.ties[a.Claim], taken.tied = a, append(taken.tied, a.Claim)
		}
	}
	p.trail = append(p.trail, taken)
}

// admit places a pod for now, if the rules allow it.
func (p *plan) admit(s proposal) *Objection {
	pod, node := p.Pods[s.pod].Pod, s.host.Node
	var undo func()
	var objection *Objection
	grant, fits := node.Choose(p.need(s.pod), p.ties)
	switch {
	case p.exhausted():
		objection = &noBudget
	case !fits:
		objection = &noDevices
	case p.coupling == workload.Independent:
		objection = p.rules.Check(pod, node.Name)
	default:
		undo, objection = p.rules.Assume(pod, node.Name)
	}
	if objection != nil {
		p.note(rejection{proposal: s, Objection: *objection})
		return objection
	}
	p.occupy(s, grant)
	p.trail[len(p.trail)-1].undo = undo
	return nil
}

// rewind gives up every proposal but the first few.
func (p *plan) rewind(keep int) {
	for _, s := range slices.Backward(p.trail[keep:]) {
		member := p.Pods[s.pod]
		p.cluster.Refund(s.host.Node.Name, cluster.Load{Requests: member.Pod.Requests, Devices: s.grant})
		for _, id := range s.tied {
			delete(p.ties, id)
		}
		p.tally(s.proposal, -1)
		for _, subgroup := range s.newlyHomed {
			delete(p.homes, subgroup)
		}
		if s.undo != nil {
			s.undo()
		}
	}
	p.trail = p.trail[:keep]
}

func (p *plan) tally(s proposal, change int) {
	count(p.members, s.host, change)
	p.countPresence(p.Pods[s.pod].Subgroup, s.host, change)
	if p.scatter {
		count(p.replicas, s.host, change)
	}
}

// lift returns the proposals that have been taken as a layout, and gives them up.
func (p *plan) lift() layout {
	proposals := make(layout, len(p.trail))
	for i, s := range p.trail {
		proposals[i] = s.proposal
	}
	p.rewind(0)
	return proposals
}

// near reports whether the gang already uses the domain, so that one more member there adds no switch.
func (p *plan) near(d *cluster.Domain) bool { return !p.scatter && p.members[d] > 0 }

func (p *plan) need(pod int) cluster.Need {
	subject := p.Pods[pod].Pod
	return cluster.Need{Shape: subject.Shape, Requests: subject.Requests, Devices: subject.Devices, Terms: p.terms}
}

func (p *plan) gauge(pod int) *cluster.Gauge { return p.tree.Gauge(p.need(pod)) }

// gpus is what the pods are expected to take together.
func (p *plan) gpus() (total currency.Milli) {
	for _, member := range p.Pods {
		total += member.GPUs
	}
	return total
}

// everyPod lists the indexes of all the pods.
func (p *plan) everyPod() []int {
	pods := make([]int, len(p.Pods))
	for i := range pods {
		pods[i] = i
	}
	return pods
}

// groupBy splits pods by a key, keeping their order within and between groups.
func groupBy[K comparable](pods []int, key func(pod int) K) [][]int {
	var groups [][]int
	index := map[K]int{}
	for _, pod := range pods {
		k := key(pod)
		if _, found := index[k]; !found {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], pod)
	}
	return groups
}

func (p *plan) class(pod int) workload.Class { return p.Pods[pod].Pod.Traits.Class }

// peers is equal for pods that suit the same nodes, as far as can be told without asking.
type peers struct {
	class   workload.Class
	volumes workload.Volumes
	// only is set for a pod that has no peer.
	only *workload.Pod
}

func (p *plan) peers(pod int) peers {
	subject := p.Pods[pod].Pod
	if subject.Traits.Individual() {
		return peers{only: subject}
	}
	return peers{class: subject.Traits.Class, volumes: subject.Volumes()}
}
