// Package ibnet reads the output of ibnetdiscover.
package ibnet

import (
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/pkg/cli/internal/network"
	"github.com/muster-scheduler/muster/pkg/internal/lab/capture"
)

var (
	// A managed switch describes itself as MF0;name:model/unit.
	managedSwitch = regexp.MustCompile(`(?i)^MF\d+;([^:]+):`)
	// A host describes an adapter by its own name and, as a rule, the device's: node7 mlx5_0, or node7 HCA-1.
	hostAdapter = regexp.MustCompile(`^([\w.-]+)(?:\s+([a-z][\w-]*\d\w*)(?:\s.*)?)?$`)
	// These are what firmware says, and what a system says before it has its name.
	nameless = regexp.MustCompile(`^(localhost|ubuntu|hca-\d+|mlx\d_\d+|mt\d{4,5})([.\s]|$)|\s(connectx|bluefield|mellanox)`)
)

// Starts reports whether the line can be the first of a dump, after its comments.
func Starts(l capture.Line) bool {
	text := trimmed(l)
	return idLine.MatchString(text) || recordLine.MatchString(text) || cableLine.MatchString(text)
}

// Read takes the lines from the first that Starts.
func Read(lines []capture.Line) (*network.Network, error) {
	d, err := parse(lines)
	if err != nil {
		return nil, err
	}
	n := &network.Network{Hosts: network.Hosts{}}
	switches, hosts := d.switches(), d.hosts(n)
	for _, c := range d.cables {
		from, to := switches[c.from.device], switches[c.to.device]
		if host := hosts[c.from.device]; host != "" && to != nil {
			n.Hosts[host] = append(n.Hosts[host], to)
		} else if from != nil && to != nil && c.from.device < c.to.device {
			n.Cables = append(n.Cables, network.Cable{from, to})
		}
	}
	unswitched := sets.New[network.HostName]()
	for _, host := range hosts {
		if n.Hosts[host] == nil {
			unswitched.Insert(host)
		}
	}
	network.Warn(n, "left out hosts that are cabled to no switch", sets.List(unswitched))
	return n, nil
}

// switches go by their GUIDs where their descriptions do not tell them apart, as those of unmanaged ones do not.
func (d *dump) switches() map[id]*network.Switch {
	switches, uses := map[id]*network.Switch{}, map[string]int{}
	for _, r := range d.records {
		if !r.id.isSwitch() {
			continue
		}
		name := r.description
		if match := managedSwitch.FindStringSubmatch(name); match != nil {
			name = match[1]
		}
		switches[r.id] = &network.Switch{Name: name}
		uses[name]++
	}
	for id, s := range switches {
		if s.Name == "" || uses[s.Name] > 1 || len(validation.IsValidLabelValue(s.Name)) > 0 {
			s.Name = string(id)
		}
	}
	return switches
}

func (d *dump) hosts(n *network.Network) map[id]network.HostName {
	hosts, devices := map[id]network.HostName{}, sets.New[string]()
	unnamed, shared := map[string]int{}, sets.New[network.HostName]()
	for _, r := range d.records {
		description := strings.ToLower(r.description)
		// An aggregation node is a part of a switch, and no loss.
		if !r.id.isAdapter() || strings.Contains(description, "aggregation node") {
			continue
		}
		match := hostAdapter.FindStringSubmatch(description)
		if match == nil || nameless.MatchString(description) {
			unnamed[r.description]++
			continue
		}
		hosts[r.id] = network.HostName(match[1])
		// No machine has two devices of one name. Machines that share a name would join their leaves into one group.
		if match[2] != "" && devices.Has(description) {
			shared.Insert(hosts[r.id])
		}
		devices.Insert(description)
	}
	for id, host := range hosts {
		if shared.Has(host) {
			delete(hosts, id)
		}
	}
	var descriptions []string
	for _, description := range sets.List(sets.KeySet(unnamed)) {
		descriptions = append(descriptions, fmt.Sprintf("%.64q (%d)", description, unnamed[description]))
	}
	network.Warn(n, "left out adapters whose descriptions name no host", descriptions)
	network.Warn(n, "left out names that several machines seem to share, since two adapters have one description", sets.List(shared))
	return hosts
}
