package share

import (
	"cmp"
	"maps"
	"slices"
)

// addRemnants gives the running work of each deleted or closed queue a leaf without quota, so that it counts as borrowed.
// Such a leaf takes no new work: Leaf does not return it.
func (t *Tree) addRemnants() {
	t.remnants = map[Name]*Queue{}
	for _, name := range slices.Sorted(maps.Keys(t.accounts)) {
		declared := t.queues[name]
		if declared.isOpen() || len(t.accounts[name].ledgers[Used]) == 0 {
			continue
		}
		q := &Queue{Spec: Spec{Name: name, weight: 1}, Up: t.openAncestor(name)}
		if declared != nil {
			q.Fault, q.MinRuntime = declared.Fault, declared.MinRuntime
		}
		t.remnants[name], q.Up.Children = q, append(q.Up.Children, q)
	}
}

func (q *Queue) isOpen() bool { return q != nil && q.Up != nil }

// openAncestor keeps a remnant under the limits that were above its queue, as far as those are known.
func (t *Tree) openAncestor(name Name) *Queue {
	for range MaxDepth { // The parents may go round in a cycle.
		name = t.parents[name]
		if t.queues[name].isOpen() {
			return t.queues[name]
		}
	}
	return t.root
}

// Charged returns the leaf that running work of that name counts toward, even if its queue is deleted or closed.
// It is nil only if there is neither such a queue nor such work.
func (t *Tree) Charged(name Name) *Queue {
	leaf := t.Leaf(name)
	return cmp.Or(leaf, t.remnants[name])
}

func (q *Queue) isClosed() bool { return q.Fault != nil && q.Fault.Closed }
