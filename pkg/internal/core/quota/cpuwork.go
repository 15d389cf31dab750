package quota

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// AgainstCPUWork returns the ask's right to evict another leaf's work that uses no GPU, or nil. Such work can keep
// guaranteed GPUs idle by filling their nodes. It is borrowed unless its queue has a quota of CPU or the like, and is within that.
func (c *Rights) AgainstCPUWork(leaf *Queue) *Right {
	mine, theirs := c.rivals(leaf)
	if mine == nil || c.ask.Cost[GPU] == 0 || !c.within(mine, quota) {
		return nil
	}
	covered := false
	for i, r := range c.tree.resources {
		if r.IsGPU() || !leaf.standings[i].named {
			continue
		}
		right := &Right{ByQuota: true, resource: i, leaf: leaf, mine: mine, theirs: theirs}
		if c.allows(right, 1) {
			return right
		}
		covered = true
	}
	if covered {
		return nil
	}
	return &Right{ByQuota: true, unlimited: true, leaf: leaf, mine: mine, theirs: theirs}
}

// CompareCPUWork is Compare for a right that AgainstCPUWork gave.
func (c *Rights) CompareCPUWork(right *Right) Comparison {
	return Comparison{Resource: GPU, ByQuota: true, Mine: right.mine.Title(), Theirs: right.leaf.Title(), MyBound: right.mine.standings[0].assured}
}

// MayPinGPUNodes reports whether work that uses no GPU, and cannot be evicted, may go on GPU nodes. Once any queue has GPUs
// guaranteed, such work needs a quota of CPU or the like, or must fit the part of the cluster that its queue's GPUs stand for.
func (t *Tree) MayPinGPUNodes(ask Ask) bool {
	hasGPUs := func(q *Queue) bool { return q.standings[0].quota > 0 }
	if !slices.ContainsFunc(t.Root().Children, hasGPUs) {
		return true
	}
	for i, r := range t.resources {
		if !r.IsGPU() && ask.Cost[r] > 0 && ask.Queue.standings[i].named {
			return true // Exceeds holds it to that quota.
		}
	}
	pinned := t.account(ask.Queue.Name).totals[Pinned]
	for _, r := range []Resource{Resource(corev1.ResourceCPU), Resource(corev1.ResourceMemory)} {
		if ask.Cost[r] > 0 && pinned[r]+ask.Cost[r] > scale(t.capacity[r], ask.Queue.standings[0].quota, t.capacity[GPU]) {
			return false
		}
	}
	return true
}
