package trace

import (
	"cmp"
	"fmt"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

const fieldDevices field = "devices"

// Machine is the node's hardware. It lacks the name and clique that the node will have in a cluster.
func (n *Node) Machine() (machine hardware.Machine, hasGPUs bool) {
	if n.GPUs() == 0 {
		return hardware.Machine{}, false
	}
	model, known := hardware.Lookup(string(n.Product))
	if !known {
		model = hardware.Plain(string(n.Product))
	}
	return hardware.Machine{Model: model, GPUs: n.GPUs(), Mode: cmp.Or(n.Devices, hardware.Plugin)}, true
}

func (n *Node) setDevices(mode hardware.Mode) error {
	machine, hasGPUs := n.Machine()
	if !hasGPUs {
		return nil
	}
	n.Devices = mode
	return machine.Model.Check(mode)
}

// DefaultDevices gives a mode to the nodes that have GPUs and no mode of their own.
func (f *Fleet) DefaultDevices(mode hardware.Mode) error {
	for i := range f.Nodes {
		if node := &f.Nodes[i]; node.Devices == "" {
			if err := node.setDevices(mode); err != nil {
				return fmt.Errorf("%q on node %s %w", mode, node.Name, err)
			}
		}
	}
	return nil
}

func readDevices(r *row, node *Node) {
	if r.text(fieldDevices) == "" {
		return
	}
	mode, err := hardware.ParseMode(r.text(fieldDevices))
	if err == nil {
		err = node.setDevices(mode)
	}
	if err != nil {
		r.refuse(fieldDevices, err.Error())
	}
}
