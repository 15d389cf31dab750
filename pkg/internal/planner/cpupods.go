package planner

import (
	"math"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/cluster"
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
		slices.ContainsFunc(root.Spots, func(spot *cluster.Domain) bool { return spot.GPUs == 0 })
}

// putOnCPUNodes seats some of a batch's pods on nodes without GPUs, and returns the rest. Where the pods must
// share a domain that has yet to be chosen, it seats all or none.
func (p *plan) putOnCPUNodes(b *batch, pods []int, scopes []*cluster.Domain) (rest []int) {
	allowed := p.allowed(pods[0])
	onCPUNodes := func(spot *cluster.Domain) int {
		switch {
		case spot.GPUs > 0:
			return 0
		case allowed != nil:
			return allowed(spot)
		}
		return math.MaxInt
	}
	count := len(pods)
	if len(scopes) == 1 && b.run == 0 {
		count = p.splitter(b, count, onCPUNodes).capacity(scopes[0])
	}
	if count == 0 {
		return pods
	}
	before := len(p.trail)
	seated := p.distribute(pods[:count], p.splitter(b, count, onCPUNodes).into(scopes))
	if !seated {
		p.rewind(before)
		return pods
	}
	return pods[count:]
}
