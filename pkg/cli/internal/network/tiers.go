package network

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/fvbommel/sortorder"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// Tier gives each host the switch that names its domain.
type Tier map[HostName]*Switch

// Tiers groups the hosts, narrowest first. A domain of tier t is what hangs together without a switch higher
// than t. So domains nest, and a branch that lacks a tier keeps there the domain that it had below.
func (n *Network) Tiers() []Tier {
	if !n.Ranked {
		n.rank()
	}
	groups, top := domains{}, 0
	for _, leaves := range n.Hosts {
		for _, leaf := range leaves[1:] {
			groups.join(leaves[0], leaf)
		}
	}
	tiers := []Tier{groups.tier(n.Hosts)}
	n.warnOfMerges(groups, 0)
	n.warnOfChains(tiers[0])
	for _, cable := range n.Cables {
		top = max(top, cable.tier())
	}
	for t := 1; t <= min(top, fabric.MaxSwitchLevels-1); t++ {
		for _, cable := range n.Cables {
			if cable.tier() == t {
				groups.join(cable[0], cable[1])
			}
		}
		tiers = append(tiers, groups.tier(n.Hosts))
		if n.Ranked || t == 1 || tiers[t].size() < tiers[t-1].size() {
			n.warnOfMerges(groups, t)
		}
	}
	if top >= fabric.MaxSwitchLevels {
		n.Warnings = append(n.Warnings, fmt.Sprintf("kept the narrowest %d of %d tiers, which is all that Muster uses", len(tiers), top+1))
	}
	// A leaf with no host is two cables from the hosts, and would pass for a tier above the spines.
	for last := len(tiers) - 1; !n.Ranked && last > 1 && tiers[last].size() == tiers[last-1].size(); last-- {
		tiers = tiers[:last]
	}
	return tiers
}

func (t Tier) size() int { return sets.New(slices.Collect(maps.Values(t))...).Len() }

// rank sets each switch's height to its distance from the nearest leaf, and drops the cables that lead to no host.
func (n *Network) rank() {
	peers, reached := map[*Switch][]*Switch{}, sets.New[*Switch]()
	for _, c := range n.Cables {
		peers[c[0]], peers[c[1]] = append(peers[c[0]], c[1]), append(peers[c[1]], c[0])
	}
	for _, leaves := range n.Hosts {
		reached.Insert(leaves...)
	}
	for queue := reached.UnsortedList(); len(queue) > 0; queue = queue[1:] {
		for _, peer := range peers[queue[0]] {
			if !reached.Has(peer) {
				peer.Height = queue[0].Height + 1
				reached.Insert(peer)
				queue = append(queue, peer)
			}
		}
	}
	n.Cables = slices.DeleteFunc(n.Cables, func(c Cable) bool { return !reached.Has(c[0]) })
	level := sets.New[string]()
	for _, c := range n.Cables {
		if c[0].Height+c[1].Height == 0 {
			level.Insert(fmt.Sprintf("%q to %q", min(c[0].Name, c[1].Name), max(c[0].Name, c[1].Name)))
		}
	}
	Warn(n, "switches with hosts are cabled to each other; if one is a spine, leave its hosts out with --nodes", sets.List(level))
}

// warnOfChains finds the groups that may owe their size to one stray cable.
func (n *Network) warnOfChains(tier Tier) {
	members, served := map[*Switch]int{}, map[*Switch]int{}
	for host, leaves := range n.Hosts {
		members[tier[host]]++
		for leaf := range sets.New(leaves...) {
			served[leaf]++
		}
	}
	for host, leaves := range n.Hosts {
		if slices.ContainsFunc(leaves, func(leaf *Switch) bool { return served[leaf] == members[tier[host]] }) {
			delete(members, tier[host])
		}
	}
	var names []string
	for group := range members {
		names = append(names, fmt.Sprintf("%q", group.Name))
	}
	slices.Sort(names)
	Warn(n, "no one leaf reaches every host of these tier-0 groups, so a stray or missing cable may have shaped them", names)
}

func (n *Network) warnOfMerges(groups domains, tier int) {
	others := map[*Switch]int{}
	for s := range groups {
		if root := groups.root(s); s.Height == tier && root.Height == tier {
			others[root]++
		}
	}
	var merges []string
	for root, count := range others {
		merges = append(merges, fmt.Sprintf("%q (%d switches)", root.Name, count+1))
	}
	slices.SortFunc(merges, sortorder.NaturalCompare)
	Warn(n, fmt.Sprintf("merged tier-%d switches that share what is below them", tier), merges)
}

// domains is a disjoint-set forest. Each root is the highest switch of its set, and of those the first by name,
// so that a domain's name does not depend on the order of the file.
type domains map[*Switch]*Switch

func (d domains) root(s *Switch) *Switch {
	root := s
	for d[root] != nil {
		root = d[root]
	}
	for s != root {
		next := d[s]
		d[s], s = root, next
	}
	return root
}

func (d domains) join(a, b *Switch) {
	a, b = d.root(a), d.root(b)
	if a == b {
		return
	}
	if cmp.Or(cmp.Compare(b.Height, a.Height), sortorder.NaturalCompare(a.Name, b.Name)) > 0 {
		a, b = b, a
	}
	d[b] = a
}

func (d domains) tier(hosts Hosts) Tier {
	tier := Tier{}
	for host, leaves := range hosts {
		tier[host] = d.root(leaves[0])
	}
	return tier
}
