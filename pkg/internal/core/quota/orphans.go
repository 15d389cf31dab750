package quota

import (
	"cmp"
	"maps"
	"slices"
)

// addOrphans gives the running work of each deleted or closed queue a leaf without quota, so that it counts as borrowed.
// Such a leaf takes no new work: Leaf does not return it.
func (t *Tree) addOrphans() {
	t.orphans = map[Name]*Queue{}
	for _, name := range slices.Sorted(maps.Keys(t.accounts)) {
		declared := t.queues[name]
		if declared.isOpen() || len(t.accounts[name].totals[Used]) == 0 {
			continue
		}
		q := &Queue{Spec: Spec{Name: name, terms: terms{weight: 1}}, Up: t.openAncestor(name)}
		if declared != nil {
			q.Fault, q.MinRuntime = declared.Fault, declared.MinRuntime
		}
		t.orphans[name], q.Up.Children = q, append(q.Up.Children, q)
	}
}

func (q *Queue) isOpen() bool { return q != nil && q.Up != nil }

// openAncestor keeps an orphan under the limits that were above its queue, as far as those are known.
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
	return cmp.Or(leaf, t.orphans[name])
}

func (q *Queue) isClosed() bool { return q.Fault != nil && q.Fault.Closed }
