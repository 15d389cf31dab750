package quota

import "github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"

// Figures is how a queue stands in GPUs. Quota covers the queues below it. The others are of its own
// pods, so that they add up over all queues.
type Figures struct {
	Parent                      Name
	Quota, Entitlement, Waiting currency.Milli
	// Budget is 0 where there is none. It and Spent are in GPU-hours, and cover the queues below.
	Budget, Spent float64
}

// Figures returns those of every queue that exists, which the default one always does.
func (t *Tree) Figures() map[Name]Figures {
	t.Root()
	figures := make(map[Name]Figures, len(t.queues))
	for name, q := range t.queues {
		f := Figures{Parent: q.Parent}
		if leaf := t.Leaf(name); leaf != nil {
			own := &leaf.standings[0]
			f.Quota = currency.Milli(q.standings[0].quota)
			f.Entitlement, f.Waiting = currency.Milli(own.entitlement), currency.Milli(own.totals[Waiting])
		}
		if m := t.budgets[name]; m != nil {
			f.Budget, f.Spent = m.GPUHours, m.spent
		}
		figures[name] = f
	}
	return figures
}

// Exists reports whether there is such a queue, be it faulty.
func (t *Tree) Exists(name Name) bool {
	t.Leaf(name)
	return t.queues[name] != nil
}

// Capacity returns the GPUs that the nodes offer, in service or not.
func (t *Tree) Capacity() Products { return t.installed.products() }

// Allocated returns the GPUs that are charged under each name, whether or not such a queue exists.
func (t *Tree) Allocated() map[Name]Products {
	allocated := map[Name]Products{}
	for name, a := range t.accounts {
		if a.totals[Used][GPU] > 0 {
			allocated[name] = a.totals[Used].products()
		}
	}
	return allocated
}

// Products counts GPUs by product. The empty product has those that name none.
type Products map[currency.Product]currency.Milli

func (a Amounts) products() Products {
	products, rest := Products{}, a[GPU]
	for r, amount := range a {
		if product, is := r.Product(); is {
			products[product], rest = currency.Milli(amount), rest-amount
		}
	}
	if rest > 0 {
		products[""] = currency.Milli(rest)
	}
	return products
}
