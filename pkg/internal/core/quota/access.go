package quota

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

// Access says which queues each namespace may use. It stands for as long as the queues do not change.
// The policy muster-picked-tenants has the same rule for which namespaces a selector picks.
type Access struct {
	specs map[Name]*Spec
	// pickers are the queues whose selectors pick namespaces, oldest first.
	pickers  []*Spec
	children map[Name][]Name
	// tenants saves matching a namespace against every selector for each of its pods.
	tenants map[string]*Tenant
}

// Tenant is a namespace, as the queues see it.
type Tenant struct {
	// Home is the queue of its pods that name none, and of other schedulers' pods.
	Home Name
	// Queues are those that it is confined to, with the queues below them. There are none if it is not confined.
	Queues []Name

	access    *Access
	namespace string
	labels    labels.Set
	// label is the queue that it is labelled with, if any.
	label Name
}

// NewAccess takes every declared queue. One that is faulty confines its namespaces like any other.
func NewAccess(specs []Spec) *Access {
	a := &Access{specs: map[Name]*Spec{}, children: map[Name][]Name{}, tenants: map[string]*Tenant{}}
	for i := range specs {
		spec := &specs[i]
		a.specs[spec.Name] = spec
		// A selector that is empty, or only excludes, also matches kube-system and every namespace yet to come.
		if spec.namespaces != nil && !spec.namespaces.Matches(labels.Set{}) {
			a.pickers = append(a.pickers, spec)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(a.specs)) {
		// A queue that is too deep never joins the tree.
		if len(a.lineage(name)) <= MaxDepth {
			parent := a.specs[name].Parent
			a.children[parent] = append(a.children[parent], name)
		}
	}
	slices.SortFunc(a.pickers, func(x, y *Spec) int { return cmp.Or(x.created.Compare(y.created), cmp.Compare(x.Name, y.Name)) })
	return a
}

// Tenant returns the standing of a namespace with those labels.
func (a *Access) Tenant(namespace string, namespaceLabels labels.Set) *Tenant {
	known := a.tenants[namespace]
	if known != nil && maps.Equal(known.labels, namespaceLabels) {
		return known
	}
	t := &Tenant{access: a, namespace: namespace, labels: namespaceLabels}
	if value, labelled := namespaceLabels[string(keys.Queue)]; labelled {
		t.label = Name(cmp.Or(value, keys.DefaultQueue))
		t.Queues = []Name{t.label}
	}
	for _, spec := range a.pickers {
		if spec.Name != t.label && spec.namespaces.Matches(namespaceLabels) {
			t.Queues = append(t.Queues, spec.Name)
		}
	}
	t.narrow()
	t.Home = t.home()
	a.tenants[namespace] = t
	return t
}

// narrow drops a selector's queue where the namespace has one further down. A department's selector picks
// the namespaces of all its teams, and must not open each team's queue to the others.
func (t *Tenant) narrow() {
	above := map[Name]bool{}
	for _, name := range t.Queues {
		for _, ancestor := range t.access.lineage(name)[1:] {
			above[ancestor] = true
		}
	}
	t.Queues = slices.DeleteFunc(t.Queues, func(name Name) bool { return above[name] && name != t.label })
}

// home takes the oldest of several queues, so that a new queue moves nobody's work.
func (t *Tenant) home() Name {
	switch {
	case t.label != "":
		return t.label
	case !t.Confined():
		return keys.DefaultQueue
	}
	return t.Queues[max(0, slices.IndexFunc(t.Queues, t.mayUse))]
}

// lineage is a queue and those above it, as far as they are declared. A cycle ends it.
func (a *Access) lineage(name Name) []Name {
	path := []Name{name}
	for spec := a.specs[name]; spec != nil && len(path) <= MaxDepth; spec = a.specs[spec.Parent] {
		if spec.Parent == "" || slices.Contains(path, spec.Parent) {
			break
		}
		path = append(path, spec.Parent)
	}
	return path
}

// Confined reports whether the namespace is labelled with a queue, or picked by one's selector.
func (t *Tenant) Confined() bool { return len(t.Queues) > 0 }

func (t *Tenant) within(name Name) bool {
	return !t.Confined() || slices.ContainsFunc(t.access.lineage(name), func(at Name) bool { return slices.Contains(t.Queues, at) })
}

// excludedBy returns the first queue from that one up whose selector leaves the namespace out, if any does.
func (t *Tenant) excludedBy(name Name) Name {
	for _, at := range t.access.lineage(name) {
		spec := t.access.specs[at]
		if spec != nil && spec.namespaces != nil && !spec.namespaces.Matches(t.labels) {
			return at
		}
	}
	return ""
}

// onlyParent is true of a queue whose share is its children's, unless the namespace is labelled with it.
func (t *Tenant) onlyParent(name Name) bool {
	return len(t.access.children[name]) > 0 && name != t.label
}

func (t *Tenant) mayUse(name Name) bool {
	return t.within(name) && t.excludedBy(name) == "" && !t.onlyParent(name)
}

// Refusal returns why the namespace may not use a queue, with the fix, or nil. Whether the queue exists is not its concern.
func (t *Tenant) Refusal(name Name) error {
	switch {
	case !t.within(name):
		return fmt.Errorf("namespace %s may not use queue %s, since it is confined to %s and the queues below; "+
			"name one of those, or have an administrator add the namespace to the namespaceSelector of queue %[2]s",
			t.namespace, name, someOf(t.Queues))
	case t.excludedBy(name) != "":
		return fmt.Errorf("the namespaceSelector of queue %s does not admit namespace %s", t.excludedBy(name), t.namespace)
	case t.onlyParent(name):
		return fmt.Errorf("queue %s has children, so it takes pods only from a namespace labelled %s=%[1]s; "+
			"set %[2]s on the pods to a queue below it: %s",
			name, keys.Queue, someOf(t.access.children[name]))
	}
	return nil
}

// someOf keeps a message short, however many queues there are.
func someOf(names []Name) string {
	const most = 5
	var words []string
	for _, name := range names[:min(len(names), most)] {
		words = append(words, string(name))
	}
	if len(names) > most {
		words = append(words, fmt.Sprintf("%d more", len(names)-most))
	}
	return strings.Join(words, ", ")
}

// Tenant returns the standing of a namespace under the tree's queues.
func (t *Tree) Tenant(namespace string, namespaceLabels labels.Set) *Tenant {
	if t.access == nil {
		t.access = NewAccess(slices.Collect(maps.Values(t.specs)))
	}
	return t.access.Tenant(namespace, namespaceLabels)
}

// ForgetTenant frees what is kept about a namespace that is gone.
func (t *Tree) ForgetTenant(namespace string) {
	if t.access != nil {
		delete(t.access.tenants, namespace)
	}
}

// Admit returns why a namespace with those labels cannot submit to a queue, or nil.
func (t *Tree) Admit(name Name, namespace string, namespaceLabels labels.Set) error {
	tenant, open := t.Tenant(namespace, namespaceLabels), t.Leaf(name) != nil
	switch declared := t.queues[name]; {
	case open:
		return tenant.Refusal(name)
	case t.specs[name].Name != "":
		return fmt.Errorf("queue %s is faulty: %s", name, declared.Fault.Message)
	case name == tenant.label:
		return fmt.Errorf("queue %s does not exist; create it, or correct the label %s of namespace %s", name, keys.Queue, namespace)
	}
	return fmt.Errorf("queue %s does not exist", name)
}
