package share

import (
	"fmt"
	"slices"
)

// AgainstCPUWork returns the claim's right to evict another leaf's work that uses no GPU, or nil. Such work can keep
// guaranteed GPUs idle by filling their nodes. It is borrowed unless its queue has a quota of CPU or the like, and is within that.
func (c *Claim) AgainstCPUWork(leaf *Queue) *Right {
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

// ExplainCPUWork is Explain for a right of AgainstCPUWork.
func (c *Claim) ExplainCPUWork(right *Right) string {
	return fmt.Sprintf("%s stays within its quota of %s, which work without GPUs keeps idle, and no quota of %s covers that work",
		right.mine.Title(), GPU.Describe(right.mine.standings[0].quota), right.leaf.Title())
}

// MayPinGPUNodes reports whether the queue may put work on GPU nodes that uses no GPU and cannot be evicted.
// A queue with no quota at all may not, once any other has GPUs guaranteed.
func (t *Tree) MayPinGPUNodes(q *Queue) bool {
	hasQuota := func(s standing) bool { return s.quota > 0 }
	hasGPUs := func(top *Queue) bool { return hasQuota(top.standings[0]) }
	return slices.ContainsFunc(q.standings, hasQuota) || !slices.ContainsFunc(t.Root().Children, hasGPUs)
}
