package accounting

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// QueueOf returns the queue that a gang waits in, or runs in. That is fixed by its first Place.
func (b *Books) QueueOf(g *state.Gang) quota.Name {
	name, tenant := g.Spec.Queue, b.store.Tenant(g.ID.Namespace)
	if b.store.Options.Quotaless || len(g.Placed) > 0 && createdOnNode(g.Placed[0]) && tenant.Refusal(name) != nil {
		return tenant.Home
	}
	return cmp.Or(name, tenant.Home)
}

// createdOnNode is true of a member that was created with nodeName, and so never passed its queue's selector.
func createdOnNode(p *state.Pod) bool { return p.Info.Node != "" && p.Info.Marks.Terms == nil }

// Admitted reports whether any of the gang's placed members was admitted to its queue.
func Admitted(g *state.Gang) bool {
	return slices.ContainsFunc(g.Placed, func(p *state.Pod) bool { return !createdOnNode(p) })
}

// RebillOthers follows a change of the queues, whose selectors may now give a namespace another queue.
// A gang's pods follow when it is reconciled.
func (b *Books) RebillOthers() {
	for p := range b.store.Pods() {
		if p.Gang == nil {
			b.Rebill(p)
		}
	}
}

// SetNamespace takes in a namespace's labels. They are nil once it is gone. FollowNamespaces must come after.
func (b *Books) SetNamespace(name string, namespaceLabels labels.Set) {
	// Where another keeps quota, every pod is in the default queue.
	if b.store.Options.Quotaless || maps.Equal(b.store.NamespaceLabels(name), namespaceLabels) {
		return
	}
	before := b.store.Tenant(name).Home
	b.store.SetNamespace(name, namespaceLabels)
	for g := range b.store.Gangs() {
		if g.ID.Namespace == name {
			b.store.ReconcileSoon(g)
		}
	}
	b.homesChanged = b.homesChanged || before != b.store.Tenant(name).Home
	if namespaceLabels == nil {
		b.store.Queues.ForgetTenant(name)
	}
}

// FollowNamespaces bills the pods of the namespaces that now have another queue. That visits every pod, so it is done once for many.
func (b *Books) FollowNamespaces() {
	if !b.homesChanged {
		return
	}
	b.homesChanged = false
	for p := range b.store.Pods() {
		b.Rebill(p)
	}
}
