package planner

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
)

// shortage is a class of pods for which too few devices are free, wherever they are.
type shortage struct {
	pod int
	explain.NotEnoughDevices
}

// deviceShortage returns the devices that the gang needs, if any, and the first class of pods that is short of them.
func (p *plan) deviceShortage(classes [][]int) (need explain.Need, short *shortage) {
	for _, pods := range classes {
		ask := p.Pods[pods[0]].Pod.Devices
		each, found := ask.Amount()
		if !found {
			continue
		}
		claims := len(pods)
		if each.Shared {
			claims = 1
		}
		need.Devices = append(need.Devices, explain.DeviceNeed{Noun: each.Noun, Claims: claims, Each: each.Total, All: each.Count == 0})
		if free, known := p.freeDevices(pods[0], ask); known && free < claims*each.Count && short == nil {
			short = &shortage{pods[0], explain.NotEnoughDevices{
				Free: free, Request: each.Request, RuledOut: p.ruledOut(pods[0], p.tree.Root()), Conditions: ask.Conditions(),
			}}
		}
	}
	return need, short
}

func (p *plan) freeDevices(pod int, ask *dra.Ask) (free int, known bool) {
	for _, host := range p.hostsFor(pod) {
		if p.barred(p.surveys[p.class(pod)], host) {
			continue
		}
		here, known := host.Node.Site().Free(ask)
		if !known {
			return 0, false
		}
		for name := range p.Pods[pod].Pod.Requests {
			if ask.Backs(name) && host.Node.Allocatable[name] > 0 {
				here = int(max(0, host.Node.Free[name]))
			}
		}
		free += here
	}
	return free, true
}

// unknownLinks counts the nodes that might do for gpu-links: required, if only their links were known.
func (p *plan) unknownLinks() (unknown explain.SomeLinksUnknown) {
	for _, host := range p.tree.Root().Hosts {
		inventory := host.Node.Site().Local.Inventory()
		if host.FreeGPUs <= currency.Whole || inventory.Reported() || host.Node.Labels.Has(fabric.Clique) {
			continue
		}
		if unknown.Nodes == 0 {
			unknown.Example, unknown.Lack = host.Node.Name, inventory.Unreported()
		}
		unknown.Nodes++
	}
	return unknown
}

// offeredGPUs lists the names under which device plugins offer GPUs.
func (p *plan) offeredGPUs() []string {
	names := sets.New[string]()
	for _, host := range p.tree.Root().Hosts {
		for name, amount := range host.Node.Allocatable {
			if amount > 0 && host.Node.PriceList.Rate(name) > 0 {
				names.Insert(string(name))
			}
		}
	}
	return sets.List(names)
}
