package planner

import (
	"cmp"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// Placing one kind of pod after another can take more nodes or switches than a mixed gang needs. For a small one, the best
// layout is found by a knapsack like the splitter's, over mixes in place of numbers: a mix is so many pods of each kind.

const (
	// maxMixes allows a leader and 63 workers, or three kinds of 4 pods each.
	maxMixes = 128
	// maxMixCells bounds nodes times mixes. In a larger cluster, only the part around the first layout is searched.
	maxMixCells = 20_000
)

// mix numbers a combination: the count of each kind is one digit of it. 0 is no pod, and the highest is the whole gang.
type mix int

// mixer finds the layout with the least span, and then the fewest nodes.
type mixer struct {
	*plan
	// kinds has the pods that are interchangeable, with the most numerous last. strides has the value of each one's digit.
	kinds   [][]int
	strides []mix
	// counts has the digits of each mix.
	counts [][]int
	// ofSubgroup marks the kinds that are in each subgroup, and ofGang those that are not exempt.
	ofSubgroup map[*Subgroup][]bool
	ofGang     []bool
	// given has, for each mix that a domain and its earlier siblings take together, the part that the domain takes.
	given map[*cluster.Domain][]mix
}

// mixCost is what it takes for a domain to hold a mix. Its zero value says that the domain cannot.
type mixCost struct {
	possible bool
	span     span
	nodes    int
	// slack is the free GPUs of the nodes used, so that the tighter fit wins a tie.
	slack currency.Milli
}

func (a *mixCost) beats(b *mixCost) bool {
	return !b.possible || cmp.Or(a.span.compare(&b.span), a.nodes-b.nodes, cmp.Compare(a.slack, b.slack)) < 0
}

// tighten returns a layout on fewer switches or nodes, if the gang is small and mixed and has one. Otherwise it returns the one that it was given.
func (p *plan) tighten(proposals layout) layout {
	for {
		m := p.mixer()
		if m == nil || p.plainlyBest(proposals) {
			return proposals
		}
		best := m.best(proposals)
		if best == nil || !p.closer(best, proposals) {
			return proposals
		}
		rejected := p.verify(best)
		if rejected == nil {
			return best
		}
		learned := p.learn(*rejected)
		if !learned {
			return proposals
		}
	}
}

func (p *plan) closer(a, b layout) bool {
	x, y := p.priceOf(a), p.priceOf(b)
	if p.Even {
		return x.span.switches().compare(y.span.switches()) < 0
	}
	return cmp.Or(x.span.compare(&y.span), x.nodes-y.nodes) < 0
}

// plainlyBest reports whether a new gang lies under one leaf, on so few nodes that the largest could not spare one.
func (p *plan) plainlyBest(proposals layout) bool {
	leaf := proposals[0].host.Parent
	if len(p.Placed) > 0 || slices.ContainsFunc(proposals, func(s proposal) bool { return s.host.Parent != leaf }) {
		return false
	}
	largest := slices.MaxFunc(p.tree.Root().Hosts, func(a, b *cluster.Domain) int { return cmp.Compare(a.FreeGPUs, b.FreeGPUs) })
	nodes := p.priceOf(proposals).nodes
	return nodes == 1 || currency.Milli(nodes-1)*largest.FreeGPUs < p.gpus()
}

// mixer returns nil unless the gang is small and mixed, and wants to be close together.
func (p *plan) mixer() *mixer {
	if len(p.Pods) < 2 || len(p.Pods) >= maxMixes || p.scatter || p.cpuFirst || p.stopped() {
		return nil
	}
	type interchangeable struct {
		kind
		Position
	}
	kindOf := func(pod int) interchangeable { return interchangeable{p.kind(pod), p.Pods[pod].Position} }
	alike := true
	for pod := range p.Pods {
		alike = alike && p.kind(pod) == p.kind(0) && p.preferring(pod) == p.preferring(0)
	}
	if alike && p.Topology.SubgroupsRequire == "" {
		return nil
	}
	m := &mixer{plan: p, kinds: groupBy(p.everyPod(), kindOf), ofSubgroup: map[*Subgroup][]bool{}, given: map[*cluster.Domain][]mix{}}
	slices.SortStableFunc(m.kinds, func(a, b []int) int { return len(a) - len(b) })
	mixes := 1
	for k, pods := range m.kinds {
		m.strides, mixes = append(m.strides, mix(mixes)), mixes*(len(pods)+1)
		if mixes > maxMixes {
			return nil
		}
		m.ofGang = append(m.ofGang, !p.Pods[pods[0]].Exempt)
		for s := range p.Pods[pods[0]].Subgroup.Outwards() {
			if m.ofSubgroup[s] == nil {
				m.ofSubgroup[s] = make([]bool, len(m.kinds))
			}
			m.ofSubgroup[s][k] = true
		}
	}
	if all := batches(p, p.kind); len(all) == 1 && all[0].parts == nil {
		return nil // The splitter is exact for these.
	}
	m.counts = make([][]int, mixes)
	for x := range m.counts {
		for k, pods := range m.kinds {
			m.counts[x] = append(m.counts[x], x/int(m.strides[k])%(len(pods)+1))
		}
	}
	return m
}

// best returns the best layout in the widest domain around a known one that is small enough to search, or nil if none is.
func (m *mixer) best(known layout) layout {
	small := func(d *cluster.Domain) bool { return d != nil && len(d.Hosts)*len(m.counts) <= maxMixCells }
	scope := known[0].host
	for small(scope.Parent) {
		scope = scope.Parent
	}
	if slices.ContainsFunc(known, func(s proposal) bool { return !scope.Contains(s.host) }) {
		return nil
	}
	whole := mix(len(m.counts) - 1)
	if costs := m.costs(scope); costs == nil || !costs[whole].possible || m.exhausted() {
		return nil
	}
	defer m.rewind(0)
	taken := m.deal(scope, whole, slices.Clone(m.kinds))
	if !taken {
		return nil
	}
	return m.lift()
}

// costs has an entry for each mix. It is nil for a domain that takes no pod.
func (m *mixer) costs(d *cluster.Domain) []mixCost {
	m.look(len(m.kinds))
	if m.exhausted() || !slices.ContainsFunc(m.kinds, func(pods []int) bool { return m.gauge(pods[0]).Slots(d) > 0 }) {
		return nil
	}
	costs := make([]mixCost, len(m.counts))
	if d.Node != nil {
		used := mixCost{possible: true}
		if !m.near(d) {
			used.nodes, used.slack = 1, d.FreeGPUs
		}
		m.fillHost(d, 0, 0, func(x mix) { costs[x] = used })
		return costs
	}
	costs[0].possible = true
	for _, child := range d.Children {
		if more := m.costs(child); more != nil {
			costs = m.merge(costs, more, child)
		}
	}
	entry := m.entry(d)
	for x := 1; x < len(costs); x++ {
		costs[x].possible = costs[x].possible && m.keepsConstraints(d, mix(x))
		costs[x].span = costs[x].span.plus(entry)
		for s, kinds := range m.ofSubgroup {
			if some, _ := m.holds(mix(x), kinds); some && m.enters(s, d) {
				costs[x].span = costs[x].span.plus(onePreferredDomain)
			}
		}
	}
	return costs
}

// fillHost reports the mixes that a node can take, with pods of the kinds from k on added to those that it has.
func (m *mixer) fillHost(host *cluster.Domain, k int, has mix, takes func(mix)) {
	if k == len(m.kinds) {
		takes(has)
		return
	}
	m.look(1)
	pods := m.kinds[k]
	room := min(len(pods), host.Node.Slots(m.need(pods[0])))
	if allowed := m.allowed(pods[0]); allowed != nil {
		room = min(room, allowed(host))
	}
	defer m.rewind(len(m.trail))
	for n := range room + 1 {
		// No kind follows the last, so its pods need not be taken.
		taken := n == 0 || k == len(m.kinds)-1 || m.take(proposal{pods[n-1], host})
		if !taken {
			return
		}
		m.fillHost(host, k+1, has+mix(n)*m.strides[k], takes)
	}
}

// merge extends the costs of some children by one more.
func (m *mixer) merge(have, more []mixCost, child *cluster.Domain) []mixCost {
	merged, given := slices.Clone(have), make([]mix, len(have))
	for y := 1; y < len(more); y++ {
		if !more[y].possible {
			continue
		}
		m.look(1 + len(have)/optionsPerLook)
		for x := range len(have) - y {
			if !have[x].possible || !m.addsUp(mix(x), mix(y)) {
				continue
			}
			sum := mixCost{true, have[x].span.plus(more[y].span), have[x].nodes + more[y].nodes, have[x].slack + more[y].slack}
			if sum.beats(&merged[x+y]) {
				merged[x+y], given[x+y] = sum, mix(y)
			}
		}
	}
	m.given[child] = given
	return merged
}

// addsUp reports whether two mixes together have no more of any kind than the gang has.
func (m *mixer) addsUp(x, y mix) bool {
	for k, pods := range m.kinds {
		if m.counts[x][k]+m.counts[y][k] > len(pods) {
			return false
		}
	}
	return true
}

// holds reports whether a mix has some of the pods of the marked kinds, and whether it has all.
func (m *mixer) holds(x mix, kinds []bool) (some, all bool) {
	all = true
	for k, marked := range kinds {
		if marked {
			some, all = some || m.counts[x][k] > 0, all && m.counts[x][k] == len(m.kinds[k])
		}
	}
	return some, all
}

// keepsConstraints reports whether the domain has all or none of whatever must share a domain of its level, and may have it.
func (m *mixer) keepsConstraints(d *cluster.Domain, x mix) bool {
	if some, all := m.holds(x, m.ofGang); some && d.Depth == m.required && (!all || !slices.Contains(m.bounds, d)) {
		return false
	}
	for s, kinds := range m.ofSubgroup {
		some, all := m.holds(x, kinds)
		if some && d.Depth == m.requiredDepth(s) && (!all || !d.Labelled || d.Depth > 0 && cmp.Or(m.homes[s], d) != d) {
			return false
		}
	}
	return true
}

// deal takes proposals for a mix in a domain, in rank order, from the pods that are left of each kind.
func (m *mixer) deal(d *cluster.Domain, x mix, left [][]int) bool {
	if d.Node != nil {
		for k, count := range m.counts[x] {
			distributed := m.distribute(left[k][:count], []share{{host: d, pods: count}})
			if !distributed {
				return false
			}
			left[k] = left[k][count:]
		}
		return true
	}
	parts := make([]mix, len(d.Children))
	for i, child := range slices.Backward(d.Children) {
		if given := m.given[child]; given != nil {
			parts[i], x = given[x], x-given[x]
		}
	}
	for i, child := range d.Children {
		dealt := parts[i] == 0 || m.deal(child, parts[i], left)
		if !dealt {
			return false
		}
	}
	return true
}
