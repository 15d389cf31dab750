package record

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fvbommel/sortorder"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// machine is what is kept of a node.
type machine struct {
	metav1.ObjectMeta
	allocatable corev1.ResourceList
	offered     capacity.Resources
	priceList   *currency.PriceList
	// gone is zero while it is there.
	gone time.Time
}

func readMachine(node *corev1.Node) *machine {
	m := &machine{ObjectMeta: identity(&node.ObjectMeta), allocatable: node.Status.Allocatable, offered: capacity.FromList(node.Status.Allocatable)}
	m.Labels, m.priceList = node.Labels, currency.Rates{}.PriceList(node.Labels, m.offered)
	return m
}

// takeMachine keeps a node as it was at its best, since a device plugin offers nothing while it restarts.
func (h *history) takeMachine(seen *machine, n news) {
	m := *seen
	if before := h.machines[types.NodeName(m.Name)]; before != nil && before.priceList.Worth(before.offered) > m.priceList.Worth(m.offered) {
		m = *before
	}
	m.gone = (time.Time{})
	if n.gone {
		m.gone = n.at
	}
	h.machines[types.NodeName(m.Name)] = &m
}

// holding counts a node's GPUs by both routes.
func (h *history) holding(m *machine) holding {
	published := h.devices.published[types.NodeName(m.Name)]
	return holding{m.priceList.Worth(m.offered) + published.gpus, cmp.Or(m.priceList.Product, published.product)}
}

// largest returns the nodes of the latest moment at which there were the most GPUs. All that an autoscaler has ever
// added would be a cluster that never was.
func (h *history) largest() []*machine {
	type change struct {
		at   time.Time
		gpus currency.Milli
	}
	var changes []change
	for _, m := range h.machines {
		changes = append(changes, change{m.CreationTimestamp.Time, h.holding(m).gpus})
		if !m.gone.IsZero() {
			changes = append(changes, change{m.gone, -h.holding(m).gpus})
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.gpus, b.gpus)) })
	var gpus, most currency.Milli
	var best time.Time
	for _, c := range changes {
		gpus += c.gpus
		if gpus >= most {
			most, best = gpus, c.at
		}
	}
	machines := slices.DeleteFunc(slices.Collect(maps.Values(h.machines)), func(m *machine) bool {
		return m.CreationTimestamp.After(best) || !m.gone.IsZero() && !m.gone.After(best)
	})
	slices.SortFunc(machines, func(a, b *machine) int { return sortorder.NaturalCompare(a.Name, b.Name) })
	return machines
}

// site is the cluster that the nodes table describes.
type site struct {
	*history
	machines []*machine
	// levels are widest first, and columns has the header of each.
	levels  []fabric.Key
	columns map[fabric.Key]trace.Level
	// accepted has the products that each set of node rules leaves, or nil for all.
	accepted map[string][]trace.Product
}

func (h *history) newSite(pods []*pod) *site {
	s := &site{history: h, machines: h.largest(), columns: map[fabric.Key]trace.Level{}, accepted: map[string][]trace.Product{}}
	labels, named := make([]fabric.Labels, len(s.machines)), sets.New[fabric.Key]()
	for i, m := range s.machines {
		labels[i] = m.Labels
	}
	for _, p := range pods {
		named.Insert(p.member.Topology.Required, p.member.Topology.Segment, p.member.Topology.Preferred)
		for _, segment := range p.member.InnerSegments {
			named.Insert(segment.Level)
		}
		role := roleLevels(p.member)
		named.Insert(role.Required, role.Preferred)
	}
	usual := fabric.Levels(labels, nil, fabric.Constraints{})
	s.levels = usual
	for _, key := range sets.List(named.Delete("", corev1.LabelHostname)) {
		s.levels = fabric.Levels(labels, s.levels, fabric.Constraints{Preferred: key})
	}
	s.levels = s.levels[max(0, len(s.levels)-trace.MaxLevels):]
	// A usual label has its own height among the levels. With any other among them, only tiers keep the order of the columns.
	mixed, tier := slices.ContainsFunc(s.levels, func(key fabric.Key) bool { return !slices.Contains(usual, key) }), 0
	for _, key := range slices.Backward(s.levels) {
		s.columns[key] = trace.Level(key)
		if mixed && key != fabric.Clique {
			s.columns[key] = trace.Level(fmt.Sprint("tier-", tier))
			tier++
		}
	}
	s.columns[corev1.LabelHostname] = corev1.LabelHostname
	return s
}

// renamed explains the columns that are not named as their labels.
func (s *site) renamed() string {
	var pairs []string
	for _, key := range s.levels {
		if string(s.columns[key]) != string(key) {
			pairs = append(pairs, fmt.Sprintf("%s for %s", s.columns[key], key))
		}
	}
	return strings.Join(pairs, ", ")
}

func (s *site) fleet() *trace.Fleet {
	fleet := &trace.Fleet{}
	for _, key := range s.levels {
		fleet.Levels = append(fleet.Levels, s.columns[key])
	}
	for _, m := range s.machines {
		has := s.holding(m)
		node := trace.NewNode(trace.NodeName(m.Name), min(trace.MilliGPUs(has.gpus).Devices(), trace.MaxNodeGPUs))
		node.Allocatable[corev1.ResourceCPU], node.Allocatable[corev1.ResourceMemory] = *m.allocatable.Cpu(), *m.allocatable.Memory()
		node.Product = trace.Product(has.product)
		for _, key := range s.levels {
			node.Domains = append(node.Domains, m.Labels[string(key)])
		}
		fleet.Nodes = append(fleet.Nodes, node)
	}
	return fleet
}

// products goes by the nodes that a pod's selector and affinity leave, whichever labels those name.
func (s *site) products(p *pod) []trace.Product {
	products, known := s.accepted[p.nodeRules]
	if known {
		return products
	}
	all, matched := sets.New[trace.Product](), sets.New[trace.Product]()
	for _, m := range s.machines {
		if has := s.holding(m); has.gpus > 0 {
			all.Insert(trace.Product(has.product))
			if match, _ := p.affinity.Match(&corev1.Node{ObjectMeta: m.ObjectMeta}); match { // A rule that does not parse matches nothing.
				matched.Insert(trace.Product(has.product))
			}
		}
	}
	switch {
	case len(matched) > 0 && len(matched) < len(all) && !matched.Has(""):
		products = sets.List(matched)
	case p.member.Product != "":
		products = []trace.Product{trace.Product(p.member.Product)}
	}
	s.accepted[p.nodeRules] = products
	return products
}
