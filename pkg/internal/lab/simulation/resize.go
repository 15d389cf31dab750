package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/quantity"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// resized is the scenario on that many nodes: whole copies of the fleet, and then a part of one.
func (s Scenario) resized(count int) Scenario {
	given, faults := s.Fleet, s.Faults
	s.Fleet, s.Faults.byNode = &trace.Fleet{Levels: given.Levels}, map[trace.NodeName][]trace.Fault{}
	var labels []fabric.Labels
	for i := range given.Nodes {
		labels = append(labels, given.Nodes[i].Labels)
	}
	var configured []fabric.Key
	if s.Settings != nil {
		configured = s.Settings.Levels
	}
	places := append(fabric.Levels(labels, configured, fabric.Constraints{}), corev1.LabelHostname)
	for round := 0; len(s.Fleet.Nodes) < count; round++ {
		for _, i := range sample(given, count-len(s.Fleet.Nodes)) {
			n := replica(given.Nodes[i], round, places)
			s.Fleet.Nodes, s.Faults.byNode[n.Name] = append(s.Fleet.Nodes, n), faults.shifted(faults.byNode[given.Nodes[i].Name], round)
		}
	}
	s.Queues = slices.Clone(s.Queues)
	for i := range s.Queues {
		spec := &s.Queues[i].Spec
		for _, amounts := range []*map[v1alpha1.Resource]v1alpha1.Amount{&spec.Quota, &spec.Limit, &spec.LendingLimit} {
			*amounts = scaled(*amounts, float64(count)/float64(len(given.Nodes)))
		}
	}
	return s
}

// sample chooses up to count nodes, in the fleet's order. Each kind of node has one before any has two, and then they keep their proportions.
func sample(fleet *trace.Fleet, count int) []int {
	type build struct {
		need
		devices string
		closed  bool
	}
	kinds := map[build][]int{}
	for i := range fleet.Nodes {
		n := &fleet.Nodes[i]
		b := build{need{trace.MilliGPUs(n.GPUs()), n.Allocatable.Cpu().MilliValue(), n.Allocatable.Memory().Value(), string(n.Product)}, string(n.Devices), closed(n)}
		// Listed nodes of one build differ a little in memory.
		b.cpu, b.memory = int64(math.Round(4*math.Log2(float64(b.cpu+1)))), int64(math.Round(4*math.Log2(float64(b.memory+1))))
		kinds[b] = append(kinds[b], i)
	}
	order, chosen := make([]float64, len(fleet.Nodes)), make([]int, len(fleet.Nodes))
	for _, nodes := range kinds {
		for place, i := range nodes {
			order[i], chosen[i] = float64(place)/float64(len(nodes)), i
		}
	}
	slices.SortStableFunc(chosen, func(a, b int) int { return cmp.Compare(order[a], order[b]) })
	return slices.Sorted(slices.Values(chosen[:min(count, len(chosen))]))
}

// replica is the node in a further copy of the fleet, which has switches of its own. places are the labels that say where it is.
func replica(n trace.Node, round int, places []fabric.Key) trace.Node {
	if round == 0 {
		return n
	}
	suffix := fmt.Sprintf("--copy-%d", round)
	n.Name, n.Domains, n.Labels = n.Name+trace.NodeName(suffix), slices.Clone(n.Domains), maps.Clone(n.Labels)
	for i, domain := range n.Domains {
		if domain != "" {
			n.Domains[i] += suffix
		}
	}
	for _, key := range places {
		if n.Labels[string(key)] != "" {
			n.Labels[string(key)] += suffix
		}
	}
	return n
}

// scaled leaves percentages as they are, since they follow the fleet already.
func scaled(amounts map[v1alpha1.Resource]v1alpha1.Amount, factor float64) map[v1alpha1.Resource]v1alpha1.Amount {
	amounts = maps.Clone(amounts)
	for name, amount := range amounts {
		parsed, err := quantity.Parse(string(amount))
		if err == nil {
			amounts[name] = v1alpha1.Amount(strconv.FormatFloat(parsed.AsApproximateFloat64()*factor, 'f', 3, 64))
		}
	}
	return amounts
}
