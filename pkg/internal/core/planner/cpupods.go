package planner

import (
	"math"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
)

// Pods without GPUs go to nodes without GPUs first, even if the fabric has a closer place. On a GPU node, the CPU and
// memory that they take can leave GPUs that no pod can use.

func (p *plan) usesNoGPU(m Member) bool {
	return m.GPUs == 0 && m.Pod.Devices == nil && p.cluster.Face().Worth(m.Pod.Requests) == 0
}

// prefersCPUNodes reports whether no pod uses a GPU, and the cluster has nodes of both kinds.
func (p *plan) prefersCPUNodes() bool {
	root := p.tree.Root()
	return root.GPUs > 0 && !slices.ContainsFunc(p.Pods, func(m Member) bool { return !p.usesNoGPU(m) }) &&
		slices.ContainsFunc(root.Hosts, func(host *cluster.Domain) bool { return host.GPUs == 0 })
}

// putOnCPUNodes places some of a batch's pods on nodes without GPUs, and returns the rest. Where the pods must
// share a domain that has yet to be chosen, it places all or none.
func (p *plan) putOnCPUNodes(b *batch, pods []int, scopes []*cluster.Domain) (rest []int) {
	allowed := p.allowed(pods[0])
	onCPUNodes := func(host *cluster.Domain) int {
		switch {
		case host.GPUs > 0:
			return 0
		case allowed != nil:
			return allowed(host)
		}
		return math.MaxInt
	}
	count := len(pods)
	if len(scopes) == 1 && b.runs == nil {
		count = p.splitter(b, count, onCPUNodes).capacity(scopes[0])
	}
	if count == 0 {
		return pods
	}
	before := len(p.trail)
	placed := p.distribute(pods[:count], p.splitter(b, count, onCPUNodes).into(scopes))
	if !placed {
		p.rewind(before)
		return pods
	}
	return pods[count:]
}
