package quota

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// Category is one of the totals that a queue's account keeps.
type Category int

const (
	// Used is what the queue's pods take up on nodes.
	Used Category = iota
	// Leaving is the part of Used that is on its way out.
	Leaving
	// Pinned is the part of Used and Promised that cannot be evicted.
	Pinned
	// Promised is room held for pods that are about to start.
	Promised
	// Reserved counts toward limits only: room held for a gang that has waited long, and other queues' part of a shared claim.
	Reserved
	// Booked is the part of Used that is in the queue's bookings. It counts toward limits, and toward no share.
	Booked
	// Waiting is what waiting gangs ask for.
	Waiting
	categories
)

// account is kept by name, whether or not such a queue exists.
type account struct {
	totals [categories]Amounts
	// recent is the decayed mean of used GPUs as of at.
	recent float64
	at     time.Time
}

// Queue is a queue in the tree. It and its figures are valid until the tree's queues or capacity change.
type Queue struct {
	Spec
	Fault    *Fault
	Children []*Queue
	// Up is the parent in the tree. It is nil for the root and for a closed queue.
	Up *Queue
	// Own stands for the pods of a queue that also has children. It is a leaf of the same name.
	Own *Queue

	// tooLarge is set if the quota is taken for a mistake, and says why.
	tooLarge string

	depth     int
	standings []standing
	// account is nil but for a leaf that has one.
	account  *account
	tree     *Tree
	controls Controls
}

// Tree holds the queues and their accounts.
type Tree struct {
	halfLife time.Duration
	specs    map[Name]Spec
	accounts map[Name]*account
	users    map[Account]*userAccount
	// changedUsers are those whose changed is set.
	changedUsers []Account
	budgets      map[Name]*meter
	// parents has the last known parent of every queue, deleted ones included.
	parents map[Name]Name
	// installed is what the nodes have, and capacity what of that is divided: all that has work or can take it.
	installed, capacity Amounts
	restricted          Amounts
	now                 time.Time

	root   *Queue
	queues map[Name]*Queue
	// orphans stand for the running work of queues that are deleted or closed.
	orphans map[Name]*Queue
	// resources index every queue's standings. GPU is first.
	resources       []Resource
	built, upToDate bool
	// bounded is set if any queue has a limit, on use or on lending, and limitsUsers if one is for each user.
	bounded, limitsUsers bool
	// access is nil after a change of the queues, until it is next needed.
	access *Access
}

// NewTree returns a tree that has only the default queue. Past use fades by half in each halfLife.
func NewTree(halfLife time.Duration) *Tree {
	return &Tree{
		halfLife: halfLife, specs: map[Name]Spec{}, parents: map[Name]Name{}, accounts: map[Name]*account{},
		users: map[Account]*userAccount{}, budgets: map[Name]*meter{},
		installed: Amounts{}, capacity: Amounts{}, restricted: Amounts{},
	}
}

// SetTime must be called before any change that happens later than the last.
// It reports whether that has changed the quotas, as the end of a budget does.
func (t *Tree) SetTime(now time.Time) (quotasChanged bool) {
	t.now = now
	return t.advanceBudgets()
}

// Set adds or replaces a queue. Its stored history is taken up unless the tree has one of its own.
func (t *Tree) Set(spec Spec) {
	if _, known := t.specs[spec.Name]; !known && spec.history != nil {
		a := t.account(spec.Name)
		a.recent, a.at = spec.history.GPUs, spec.history.Time.Time
	}
	t.specs[spec.Name], t.parents[spec.Name], t.built = spec, spec.Parent, false
	t.setBudget(spec.Name, spec.budget)
	t.access = nil
}

// Remove drops a queue. What is charged to it stands.
func (t *Tree) Remove(name Name) {
	delete(t.specs, name)
	delete(t.budgets, name)
	t.access = nil
	t.built = false
}

// Declared reports whether there is any Queue object.
func (t *Tree) Declared() bool { return len(t.specs) > 0 }

// AddCapacity adds to what the nodes have. A negative count subtracts.
func (t *Tree) AddCapacity(amounts Amounts, times int) {
	t.installed.Add(amounts, times)
	t.capacity.Add(amounts, times)
	t.built = false
}

// SetAside leaves a part of that out of what is divided. A negative count takes it back in.
func (t *Tree) SetAside(amounts Amounts, times int) {
	t.capacity.Add(amounts, -times)
	t.built = false
}

// Restrict leaves a part of the capacity out of entitlements. Unlike SetAside, it shrinks no quota for the sake of one that is unused.
func (t *Tree) Restrict(amounts Amounts, times int) {
	t.restricted.Add(amounts, times)
	t.upToDate = false
}

// Post adds an entry to a queue's account. A negative count takes it back.
func (t *Tree) Post(name Name, category Category, amounts Amounts, times int) {
	if len(amounts) == 0 {
		return
	}
	a := t.account(name)
	if category == Used && amounts[GPU] > 0 {
		a.recent, a.at = t.recent(a), t.now
	}
	a.totals[category].Add(amounts, times)
	if category == Booked {
		t.Restrict(amounts, times)
	}
	if !t.built {
		return
	}
	leaf := t.Charged(name)
	if leaf == nil {
		t.built = category != Used || times < 0 // Otherwise it needs an orphan.
		return
	}
	leaf.account = a
	t.addToTotals(leaf, category, amounts, times)
}

func (t *Tree) account(name Name) *account {
	a := t.accounts[name]
	if a == nil {
		a = &account{at: t.now}
		for i := range a.totals {
			a.totals[i] = Amounts{}
		}
		t.accounts[name] = a
	}
	return a
}

// recent brings the mean up to now. Use has been constant since it was last stored.
func (t *Tree) recent(a *account) float64 {
	return t.decayed(a.recent, a.totals[Used][GPU], a.at)
}

// Root returns the cluster as a queue, with every figure up to date.
func (t *Tree) Root() *Queue {
	if !t.built {
		t.build()
		t.built, t.upToDate = true, false
	}
	if !t.upToDate {
		t.recompute()
		t.upToDate = true
	}
	return t.root
}

// Leaf returns the queue that stands for the pods of that name, or nil if there is none or it is closed.
// Its figures are as of the last call of Root.
func (t *Tree) Leaf(name Name) *Queue {
	if !t.built {
		t.Root()
	}
	q := t.queues[name]
	if q == nil || q.Up == nil {
		return nil
	}
	return cmp.Or(q.Own, q)
}

func (t *Tree) build() {
	t.root, t.queues = &Queue{}, map[Name]*Queue{}
	t.queues[keys.DefaultQueue] = &Queue{Spec: Read(&v1alpha1.Queue{})}
	t.queues[keys.DefaultQueue].Name = keys.DefaultQueue
	named := map[Resource]bool{}
	t.bounded, t.limitsUsers = false, false
	oldestFirst := slices.SortedFunc(maps.Values(t.specs), func(a, b Spec) int {
		return cmp.Or(a.created.Compare(b.created), cmp.Compare(a.Name, b.Name))
	})
	for i, spec := range oldestFirst {
		q := &Queue{Spec: spec, Fault: spec.fault}
		t.queues[spec.Name] = q
		if i >= MaxQueues {
			q.Fault = &Fault{"TooManyQueues", fmt.Sprintf("there are more than %d queues, and this is among the newest", MaxQueues), true}
			continue
		}
		t.bounded = t.bounded || len(spec.limit)+len(spec.lending)+len(spec.userLimit) > 0
		t.limitsUsers = t.limitsUsers || len(spec.userLimit) > 0
		for _, bounds := range []map[Resource]bound{spec.quota, spec.limit, spec.lending, spec.userLimit} {
			for r := range bounds {
				named[r] = true
			}
		}
	}
	for _, amounts := range []Amounts{t.installed, t.capacity} {
		for r := range amounts {
			named[r] = named[r] || r.IsGPU()
		}
	}
	maps.DeleteFunc(named, func(r Resource, keep bool) bool { return !keep || r == GPU })
	t.resources = append([]Resource{GPU}, slices.Sorted(maps.Keys(named))...)

	names := slices.Sorted(maps.Keys(t.queues))
	faults := make([]*Fault, len(names))
	for i, name := range names {
		faults[i] = t.parentFault(t.queues[name])
	}
	for i, name := range names {
		if q := t.queues[name]; faults[i] != nil {
			q.Fault = faults[i]
		} else {
			q.Up = cmp.Or(t.queues[q.Parent], t.root)
			q.Up.Children = append(q.Up.Children, q)
		}
	}
	t.addOrphans()
	t.root.prepare(len(t.resources))
	t.inheritControls(t.root, noControls)
	for i := range t.resources {
		t.computeQuotas(i)
	}
	t.sumUsage(t.root)
}

// parentFault follows a queue's parents, and returns what keeps it from the root.
func (t *Tree) parentFault(q *Queue) *Fault {
	path := []Name{q.Name}
	for at := q; ; at = t.queues[at.Parent] {
		switch closed := at.Fault != nil && at.Fault.Closed; {
		case closed && at == q:
			return at.Fault
		case closed:
			return &Fault{"FaultyParent", fmt.Sprintf("queue %s, above it, is faulty", at.Name), true}
		case at.Parent == "":
			return nil
		case t.queues[at.Parent] == nil:
			return &Fault{"MissingParent", fmt.Sprintf("queue %s, the parent of %s, does not exist", at.Parent, at.Name), true}
		case slices.Contains(path, at.Parent):
			return &Fault{"ParentCycle", fmt.Sprintf("its parents go round in a cycle: %v", append(path, at.Parent)), true}
		case len(path) == MaxDepth:
			return &Fault{"TooDeep", fmt.Sprintf("it is more than %d queues deep", MaxDepth), true}
		}
		path = append(path, at.Parent)
	}
}

func (q *Queue) prepare(resources int) {
	if q.Up != nil && len(q.Children) > 0 {
		// The queue's own pods follow its settings. Its bounds and its place in the tree are the queue's alone.
		q.Own = &Queue{Up: q, Spec: q.Spec}
		q.Own.Parent, q.Own.terms = "", terms{weight: 1}
		q.Children = append(q.Children, q.Own)
	}
	q.standings = make([]standing, resources)
	for _, child := range q.Children {
		child.depth = q.depth + 1
		child.prepare(resources)
	}
}

// Contains reports whether other is q or lies below it.
func (q *Queue) Contains(other *Queue) bool { return other.above(q.depth) == q }

func (q *Queue) above(depth int) *Queue {
	for q.depth > depth {
		q = q.Up
	}
	return q
}
