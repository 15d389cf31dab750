package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// partition is nodes that only some teams may use.
type partition struct {
	title string
	teams []string
	nodes []*node
	// due is what its quota still calls for, and gpus what it has.
	due  gpuQuota
	gpus trace.MilliGPUs
}

func (n *node) milliGPUs() trace.MilliGPUs { return trace.MilliGPUs(len(n.busy)) * trace.GPU }

// partitions divides the open nodes. Only Static has more than one.
func (s *simulation) partitions() ([]*partition, error) {
	open := slices.DeleteFunc(slices.Clone(s.fleet), func(n *node) bool { return n.closed })
	if s.Policy != Static {
		return []*partition{{title: "the nodes", teams: teams(s.Jobs), nodes: open}}, nil
	}
	specs, err := declare(s.Scenario)
	if err != nil {
		return nil, err
	}
	withQuota, withoutQuota := partitionsFor(specs, quotas(s.Fleet, specs), teams(s.Jobs))
	products := map[*node]quota.Resource{}
	for i, product := range productsOf(s.Fleet) {
		products[s.fleet[i]] = quota.OfProduct(product)
	}
	// take gives a partition the nodes that it wants, in the fleet's order.
	take := func(p *partition, wants func(*node) bool) {
		open = slices.DeleteFunc(open, func(n *node) bool {
			wanted := n.milliGPUs() > 0 && wants(n)
			if wanted {
				p.nodes, p.gpus = append(p.nodes, n), p.gpus+n.milliGPUs()
				p.due[quota.GPU] -= n.milliGPUs()
				p.due[products[n]] -= n.milliGPUs()
			}
			return wanted
		})
	}
	for _, p := range withQuota {
		for _, product := range p.due.products() {
			take(p, func(n *node) bool {
				return products[n] == product && n.milliGPUs() <= min(p.due[product], p.due[quota.GPU])
			})
		}
	}
	for _, p := range withQuota {
		take(p, func(n *node) bool { return n.milliGPUs() <= p.due[quota.GPU] })
	}
	// Quotas are rounded up while nodes last: first for those that have none, then for those that are furthest short.
	for _, p := range slices.SortedStableFunc(slices.Values(withQuota), func(a, b *partition) int {
		return cmp.Or(cmp.Compare(min(a.gpus, 1), min(b.gpus, 1)), cmp.Compare(b.due[quota.GPU], a.due[quota.GPU]))
	}) {
		take(p, func(*node) bool { return p.due[quota.GPU] > 0 })
	}
	all := slices.DeleteFunc(slices.Concat(withQuota, withoutQuota), func(p *partition) bool { return len(p.teams) == 0 })
	for i, n := range open {
		if n.milliGPUs() == 0 && len(all) > 0 {
			p := all[i%len(all)]
			p.nodes = append(p.nodes, n)
		}
	}
	if len(withoutQuota) > 0 {
		divideEvenly(slices.DeleteFunc(open, func(n *node) bool { return n.milliGPUs() == 0 }), products, withoutQuota)
	}
	return all, nil
}

// divideEvenly gives each partition about as many GPUs, and of each product. Its nodes are neighbours, as private nodes would be.
func divideEvenly(nodes []*node, products map[*node]quota.Resource, among []*partition) {
	type kind struct {
		product quota.Resource
		gpus    trace.MilliGPUs
	}
	due := map[kind][]int{}
	for _, n := range nodes {
		k, poorest := kind{products[n], n.milliGPUs()}, slices.MinFunc(among, func(a, b *partition) int { return cmp.Compare(a.gpus, b.gpus) })
		poorest.gpus += k.gpus
		due[k] = append(due[k], slices.Index(among, poorest))
	}
	for _, owners := range due {
		slices.Sort(owners)
	}
	for _, n := range nodes {
		k := kind{products[n], n.milliGPUs()}
		p := among[due[k][0]]
		p.nodes, due[k] = append(p.nodes, n), due[k][1:]
	}
}

// partitionsFor returns a partition for each queue with more quota than its children, which also serves the teams
// below it that have none. Each other team has a partition with no quota.
func partitionsFor(specs []quota.Spec, quotas map[quota.Name]gpuQuota, teams []string) (withQuota, withoutQuota []*partition) {
	newPartition := func(name string) *partition { return &partition{title: fmt.Sprintf("the nodes of queue %q", name)} }
	byName, parents := map[quota.Name]*partition{}, map[quota.Name]quota.Name{}
	for _, spec := range specs {
		byName[spec.Name], parents[spec.Name] = newPartition(string(spec.Name)), spec.Parent
		byName[spec.Name].due = maps.Clone(quotas[spec.Name])
	}
	for _, spec := range specs {
		if parent := byName[spec.Parent]; parent != nil {
			for r, amount := range quotas[spec.Name] {
				parent.due[r] -= amount
			}
		}
	}
	maps.DeleteFunc(byName, func(_ quota.Name, p *partition) bool { return p.due[quota.GPU] <= 0 })
	for _, spec := range specs {
		if p := byName[spec.Name]; p != nil {
			withQuota = append(withQuota, p)
		}
	}
	for _, team := range teams {
		name := queueOf(team)
		for depth := 0; byName[name] == nil && depth < quota.MaxDepth; depth++ { // Parents may go round in a cycle.
			name = parents[name]
		}
		p := byName[name]
		if p == nil {
			p = newPartition(team)
			withoutQuota = append(withoutQuota, p)
		}
		p.teams = append(p.teams, team)
	}
	return withQuota, withoutQuota
}
