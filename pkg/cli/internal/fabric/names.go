package fabric

import (
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/pkg/cli/internal/network"
	"github.com/muster-scheduler/muster/pkg/internal/lab/capture"
)

// naming turns the names of hosts into those of nodes.
type naming struct {
	domain string
	// cluster is nil where the user gave no list of nodes.
	cluster sets.Set[network.HostName]
}

// readNodeNames takes the first column of `kubectl get nodes`, with or without -o name.
func readNodeNames(lines []capture.Line) (sets.Set[network.HostName], error) {
	names := sets.New[network.HostName]()
	for _, l := range lines {
		name := strings.TrimPrefix(strings.Fields(l.Text)[0], "node/")
		if name == "NAME" {
			continue
		}
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return nil, capture.Faultf(l.Number, "%.40q is not a node's name; --nodes takes the output of 'kubectl get nodes -o name'", name)
		}
		names.Insert(network.HostName(name))
	}
	if len(names) == 0 {
		return nil, errors.New("no nodes; --nodes takes the output of 'kubectl get nodes -o name'")
	}
	return names, nil
}

// rename leaves the network with only the hosts that can be nodes. It returns the cluster's other nodes.
func (m naming) rename(n *network.Network) (absent []network.HostName) {
	byShortName := map[network.HostName][]network.HostName{}
	for node := range m.cluster {
		byShortName[short(node)] = append(byShortName[short(node)], node)
	}
	nodes := network.Hosts{}
	var invalid, unknown, doubled []network.HostName
	for _, host := range sets.List(sets.KeySet(n.Hosts)) {
		name := host
		if m.domain != "" && name == short(name) {
			name += network.HostName("." + m.domain)
		}
		// Two names in different domains are two machines, so one of the pair has to be short.
		if alike := byShortName[short(name)]; len(alike) == 1 && (name == short(name) || alike[0] == short(name)) {
			name = alike[0]
		}
		switch {
		case len(validation.IsDNS1123Subdomain(string(name))) > 0:
			invalid = append(invalid, host)
		case m.cluster != nil && !m.cluster.Has(name):
			unknown = append(unknown, name)
		case nodes[name] != nil:
			doubled = append(doubled, host)
		default:
			nodes[name] = n.Hosts[host]
		}
	}
	n.Hosts, absent = nodes, sets.List(m.cluster.Difference(sets.KeySet(nodes)))
	network.Warn(n, "left out hosts whose names no node can have", invalid)
	network.Warn(n, "left out hosts that --nodes does not list", unknown)
	network.Warn(n, "left out hosts that come to the same node as another", doubled)
	network.Warn(n, "the file has no place for these nodes, so they get no labels", absent)
	return absent
}

func short(name network.HostName) network.HostName {
	first, _, _ := strings.Cut(string(name), ".")
	return network.HostName(first)
}
