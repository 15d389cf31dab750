// Package slurm reads Slurm's topology.conf and topology.yaml, in their tree and block forms.
package slurm

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/pkg/cli/internal/network"
	"github.com/muster-scheduler/muster/pkg/internal/lab/capture"
)

var (
	// Any of the keys will do, or a first line with one misspelt would pass for a title.
	anyKey   = regexp.MustCompile(`(?i)^\s*(switchname|blockname|blocksizes|include\s+\S+$)|(^|\s)(switchname|blockname|nodes|switches)\s*=|=.*\\$`)
	hostName = regexp.MustCompile(`^[\w.-]+$`)
)

// Starts reports whether the line can be the first of a topology.conf.
func Starts(l capture.Line) bool { return anyKey.MatchString(uncommented(l.Text)) }

// Read takes the lines from the first that Starts.
func Read(lines []capture.Line) (*network.Network, error) {
	entries, err := readEntries(lines)
	if err != nil {
		return nil, err
	}
	return build(entries)
}

func build(entries []entry) (*network.Network, error) {
	byKind := map[key][]entry{}
	for _, e := range entries {
		byKind[e.kind] = append(byKind[e.kind], e)
	}
	n := &network.Network{Hosts: network.Hosts{}, Ranked: true}
	if len(byKind[switchName]) == 0 {
		return n, readBlocks(n, byKind[blockName], byKind[blockSizes])
	}
	if len(byKind[blockName]) > 0 {
		n.Warnings = append(n.Warnings, "left out the blocks, since the file also has switches; remove those to import the blocks")
	}
	return n, readTree(n, byKind[switchName])
}

// define returns a switch for each entry, with its nodes attached, and the place of each name among them.
func define(n *network.Network, entries []entry) ([]*network.Switch, map[string]int, error) {
	defined, places := make([]*network.Switch, len(entries)), map[string]int{}
	sizes := map[*network.Switch]int{}
	var strays []string
	for i, e := range entries {
		if earlier, found := places[e.name]; found {
			return nil, nil, capture.Faultf(e.line, "%.40q is already defined on line %d", e.name, entries[earlier].line)
		}
		own := &network.Switch{Name: e.name}
		defined[i], places[e.name] = own, i
		hosts, err := e.hosts()
		if err != nil {
			return nil, nil, err
		}
		sizes[own] = len(hosts)
		shared := map[*network.Switch]int{}
		for _, host := range hosts {
			if earlier := n.Hosts[host]; earlier != nil {
				shared[earlier[0]]++
			}
		}
		for _, host := range hosts {
			// Leaves with most of their nodes in common are rails. To merge two for a node or so, which is
			// likely a slip, would let a gang that asks for one leaf span both.
			if earlier := n.Hosts[host]; earlier == nil || 2*shared[earlier[0]] > max(sizes[earlier[0]], len(hosts)) {
				n.Hosts[host] = append(earlier, own)
			} else {
				strays = append(strays, fmt.Sprintf("%s (under %q, not %q of line %d)", host, earlier[0].Name, e.name, e.line))
			}
		}
	}
	network.Warn(n, "kept nodes that are listed twice in the first place only", strays)
	return defined, places, nil
}

func (e entry) hosts() ([]network.HostName, error) {
	var hosts []network.HostName
	for _, name := range e.lists[nodes].names() {
		if !hostName.MatchString(name) {
			return nil, capture.Faultf(e.line, "%.40q is not a host name", name)
		}
		hosts = append(hosts, network.HostName(strings.ToLower(name)))
	}
	slices.Sort(hosts)
	return slices.Compact(hosts), nil
}
