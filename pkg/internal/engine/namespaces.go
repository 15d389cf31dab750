package engine

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/pkg/internal/share"
)

// namespaceQueue is the queue of a namespace's pods that name none, and of other schedulers' pods in it.
func (e *Engine) namespaceQueue(namespace string) share.Name {
	return e.tree.Tenant(namespace, e.namespaces[namespace]).Home
}

// rebillOthers follows a change of the queues, whose selectors may now give a namespace another queue. A gang's pods follow in its review.
func (e *Engine) rebillOthers() {
	for _, p := range e.pods {
		if p.gang == nil {
			e.rebill(p)
		}
	}
}

// createdOnNode is true of a member that was created with nodeName, and so was never admitted to a queue.
func (p *pod) createdOnNode() bool { return p.Node != "" && p.Marks.Terms == nil }

// admitted reports whether any of the gang's holders was admitted to its queue.
func (g *gang) admitted() bool {
	return slices.ContainsFunc(g.holders, func(p *pod) bool { return !p.createdOnNode() })
}

func (e *Engine) setNamespace(name string, namespaceLabels labels.Set) {
	// Where another keeps quota, every pod is in the default queue.
	if e.options.Quotaless || maps.Equal(e.namespaces[name], namespaceLabels) {
		return
	}
	queue := e.namespaceQueue(name)
	e.namespaces[name] = namespaceLabels
	for _, g := range e.gangs {
		if g.id.Namespace == name {
			e.touch(g)
		}
	}
	if queue != e.namespaceQueue(name) {
		for _, p := range e.pods {
			e.rebill(p)
		}
	}
	if namespaceLabels == nil {
		delete(e.namespaces, name)
		e.tree.ForgetTenant(name)
	}
}
