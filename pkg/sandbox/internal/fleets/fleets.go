// Package fleets holds the sandbox's built-in fleets.
package fleets

import (
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// Default names the fleet of a sandbox that is given none.
const Default = "h100"

// Names lists the fleets for a person.
const Names = "h100, h200, b200, gb200, pcie or mixed"

// nvl72 is the number of nodes in a GB200 rack.
const nvl72 = 18

// group is some like nodes. With no mode they take the fleet's default.
type group struct {
	nodes int
	model hardware.Model
	mode  hardware.Mode
}

// leaf is the nodes under one switch. Its GB200s make one clique.
type leaf []group

func leaves(count, nodes int, model hardware.Model) []leaf {
	return slices.Repeat([]leaf{{{nodes: nodes, model: model}}}, count)
}

var builtIn = map[string][]leaf{
	"h100":  leaves(4, 4, hardware.H100),
	"h200":  leaves(4, 4, hardware.H200),
	"b200":  leaves(4, 4, hardware.B200),
	"gb200": leaves(2, nvl72, hardware.GB200),
	"pcie":  slices.Concat(leaves(2, 4, hardware.L40S), leaves(2, 4, hardware.A6000)),
	"mixed": {
		{{4, hardware.H100, hardware.Plugin}},
		{{4, hardware.H100, hardware.Plugin}},
		{{2, hardware.H100, hardware.Whole}, {2, hardware.H200, hardware.Whole}},
		{{2, hardware.B200, hardware.Whole}, {2, hardware.A100, hardware.Whole}},
		{{4, hardware.GB200, hardware.Whole}},
		{{4, hardware.GB200, hardware.Whole}},
		{{2, hardware.H100, hardware.Shared}, {1, hardware.H100, hardware.MIG}, {1, hardware.H100, hardware.DynamicMIG}},
		{{1, hardware.H100, hardware.PluginMIG}, {1, hardware.L40S, hardware.TimeSliced}},
		{{2, hardware.L40S, hardware.Whole}, {2, hardware.A6000, hardware.Whole}},
	},
}

// New returns a fleet with two leaves to a spine. Node gpu-b3 is the third under leaf-b.
func New(name string) (*trace.Fleet, error) {
	layout, found := builtIn[name]
	if !found {
		return nil, fmt.Errorf("%q is not %s", name, Names)
	}
	fleet := &trace.Fleet{Levels: []trace.Level{"network.topology.nvidia.com/spine", "network.topology.nvidia.com/leaf"}}
	for i, groups := range layout {
		letter, first := 'a'+rune(i), len(fleet.Nodes)
		for _, g := range groups {
			for range g.nodes {
				node := trace.NewNode(trace.NodeName(fmt.Sprintf("gpu-%c%d", letter, len(fleet.Nodes)-first+1)), g.model.GPUs)
				node.Product, node.Devices = trace.Product(g.model.Label()), g.mode
				node.Domains = []string{fmt.Sprintf("spine-%d", i/2+1), fmt.Sprintf("leaf-%c", letter)}
				if g.model.Name == hardware.GB200.Name {
					node.Labels = map[string]string{hardware.LabelClique: fmt.Sprintf("00000000-0000-4000-8000-%012d.1", i+1)}
				}
				fleet.Nodes = append(fleet.Nodes, node)
			}
		}
	}
	return fleet, nil
}
