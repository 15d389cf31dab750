package autoscaling

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/holds"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
)

// An autoscaler keeps any node that an Unschedulable pod would fit. So a gang that has got only some of its nodes, or has got them
// under the wrong switches, would have them stand idle for as long as it waits. Such a gang stops asking for a while.

// These are multiples of the option NewNodesTimeout. The first pause must outlast the time that an autoscaler waits before it removes a node.
const (
	firstPause, longestPause = 4, 32
	reviewsPerTimeout        = 15
)

// pause is how a gang has fared with new nodes.
type pause struct {
	// note is zero while the gang asks. count counts its pauses, and endedAt is when the last one ended.
	note    explain.NewNodesUnused
	count   int
	endedAt time.Time
}

// nodeTimes are when a node was created, and when a review last found it in use.
type nodeTimes struct{ created, used time.Time }

// SetNode takes in when a node was created. The zero time forgets the node.
func (rs *Requests) SetNode(name types.NodeName, created time.Time) {
	if created.IsZero() {
		delete(rs.nodes, name)
		return
	}
	if known := rs.nodes[name]; known == nil || !known.created.Equal(created) {
		rs.nodes[name] = &nodeTimes{created: created}
	}
	rs.reviewSoon()
}

func (rs *Requests) reviewSoon() {
	if timeout := rs.store.Options.NewNodesTimeout; timeout > 0 && len(rs.nodes) > 0 && len(rs.lacking) > 0 {
		rs.review.SetBy(rs.store.Now.Add(timeout / reviewsPerTimeout))
	}
}

// Review begins and ends pauses, when that is due, and tells those gangs. A stalled reservation makes no use of its nodes.
func (rs *Requests) Review(tell func(*state.Gang, Cap)) {
	if !rs.review.Expired(rs.store.Now) {
		return
	}
	rs.review.Stop()
	defer rs.reviewSoon()
	var changed []*state.Gang
	stalled := slices.DeleteFunc(slices.Clone(rs.ledger.All(holds.Reservation)), func(h *holds.Hold) bool { return !h.Stalled() })
	resume := rs.ledger.Suspend(stalled...)
	unused := rs.surveyNodes()
	for _, g := range slices.SortedFunc(maps.Keys(rs.lacking), state.CompareIDs) {
		p := &requests.Of(g).pause
		before := p.note
		switch timeout := rs.store.Options.NewNodesTimeout; {
		case rs.store.Passed(p.note.Until):
			p.note, p.endedAt = explain.NewNodesUnused{}, rs.store.Now
		case p.note.Until.IsZero() && len(unused) > 0:
			if nodes := rs.waitedInVain(g, unused); nodes > 0 {
				p.note = explain.NewNodesUnused{Nodes: nodes, Until: rs.store.Now.Add(moment.Doubled(firstPause*timeout, p.count, longestPause*timeout))}
				p.count++
			}
		}
		if p.note != before {
			changed = append(changed, g)
		}
	}
	resume()
	for _, g := range changed {
		rs.Remove(g)
		tell(g, rs.Add(g))
	}
}

// surveyNodes notes which nodes are in use, and lists the others, newest first. A node is in use if Muster runs anything
// there, or if any GPU is taken or held.
func (rs *Requests) surveyNodes() (unused []*cluster.Node) {
	for name, times := range rs.nodes {
		node := rs.store.Cluster.Node(name)
		if node == nil {
			continue
		}
		if node.Room.Whole < node.Room.Total || rs.runsMemberOn(name) {
			times.used = rs.store.Now
		} else {
			unused = append(unused, node)
		}
	}
	slices.SortFunc(unused, func(a, b *cluster.Node) int {
		return cmp.Or(rs.nodes[b.Name].created.Compare(rs.nodes[a.Name].created), cmp.Compare(a.Name, b.Name))
	})
	return unused
}

func (rs *Requests) runsMemberOn(node types.NodeName) bool {
	for p := range rs.store.PodsOn(node) {
		if p.Gang != nil {
			return true
		}
	}
	return false
}

// waitedInVain counts the unused nodes that have come since the gang began to ask, and suit its largest pod.
// It is 0 while they are still coming.
func (rs *Requests) waitedInVain(g *state.Gang, unused []*cluster.Node) (nodes int) {
	d := rs.placer.Demand(g)
	if d == nil {
		return 0
	}
	// The pods' age is known to any leader. Nodes' ages are in whole seconds, as theirs are.
	since := moment.Latest(g.Pending[0].Info.Created, requests.Of(g).pause.endedAt)
	pod := slices.MaxFunc(d.Pods, func(a, b planner.Member) int { return cmp.Compare(a.GPUs, b.GPUs) }).Pod
	need := cluster.Need{Shape: pod.Shape, Requests: pod.Requests, Devices: pod.Devices, Terms: dra.Terms{Choice: dra.AnyChoice}}
	for _, node := range unused {
		times := rs.nodes[node.Name]
		switch {
		case times.created.Before(since):
			return nodes
		case node.Slots(need) == 0 || (planner.Lasting{Rules: rs.placer.Rules()}).Check(pod, node.Name) != nil:
		case !rs.store.Passed(moment.Latest(times.created, times.used).Add(rs.store.Options.NewNodesTimeout)):
			return 0
		default:
			nodes++
		}
	}
	return nodes
}
