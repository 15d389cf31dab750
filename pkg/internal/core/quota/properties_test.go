package quota_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// rounding is how many GPUs a figure may be off, since each division rounds down to a thousandth.
const rounding = 0.02

// queueModel is a queue with its own pods. A quota of 0 is left unstated, and so is an infinite limit.
type queueModel struct {
	name, parent          quota.Name
	quota, limit, weight  float64
	usedGPUs, waitingGPUs float64
}

// model is a cluster and its queues, parents first.
type model struct {
	capacity float64
	queues   []queueModel
}

type shape bool

const (
	flat   shape = false
	nested shape = true
)

func drawGPUs(t *rapid.T, most int, label string) float64 {
	return float64(rapid.IntRange(0, most).Draw(t, label))
}

func drawModel(t *rapid.T, s shape) model {
	m := model{capacity: 16 + drawGPUs(t, 48, "capacity above 16")}
	parents := []quota.Name{""}
	for i := range rapid.IntRange(2, 6).Draw(t, "queues") {
		q := queueModel{
			name: quota.Name(fmt.Sprint("q", i)), parent: rapid.SampledFrom(parents).Draw(t, "parent"),
			quota: drawGPUs(t, 16, "quota"), limit: rapid.SampledFrom([]float64{math.Inf(1), math.Inf(1), 20, 6}).Draw(t, "limit"),
			weight:   float64(rapid.IntRange(1, 4).Draw(t, "weight")),
			usedGPUs: 4 * drawGPUs(t, 6, "pods of 4 GPUs running"), waitingGPUs: drawGPUs(t, 40, "waiting"),
		}
		m.queues = append(m.queues, q)
		if s == nested {
			parents = append(parents, q.name)
		}
	}
	return m
}

func (q queueModel) spec() string {
	text := fmt.Sprintf("%s parent: %q, weight: %v", q.name, q.parent, q.weight)
	if q.quota > 0 {
		text += fmt.Sprintf(", quota: {gpu: %v}", q.quota)
	}
	if !math.IsInf(q.limit, 1) {
		text += fmt.Sprintf(", limit: {gpu: %v}", q.limit)
	}
	return text
}

func (m model) build(t *rapid.T) *quota.Tree {
	tree := newTree(t, m.capacity)
	for _, q := range m.queues {
		tree.Set(quota.Read(readQueue(t, q.spec())))
		tree.Post(q.name, quota.Used, gpus(q.usedGPUs), 1)
		tree.Post(q.name, quota.Waiting, gpus(q.waitingGPUs), 1)
	}
	return tree
}

// total adds up a figure over a queue and all those below it.
func (m model) total(name quota.Name, figures gpusByQueue) float64 {
	sum := figures[name]
	for _, q := range m.queues {
		if q.parent == name {
			sum += m.total(q.name, figures)
		}
	}
	return sum
}

// demand is what a queue and those below it could use within their limits.
func (m model) demand(of queueModel) float64 {
	sum := of.usedGPUs + of.waitingGPUs
	for _, q := range m.queues {
		if q.parent == of.name {
			sum += m.demand(q)
		}
	}
	return min(sum, of.limit)
}

func TestEntitlementsAddUpToTheClusterOrToAllThatIsWanted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawModel(t, nested)
		got, want := m.total(theCluster, entitlements(m.build(t))), m.demand(queueModel{name: theCluster, limit: m.capacity})
		if got > want+1e-9 || got < want-rounding {
			t.Fatalf("the entitlements add up to %v, want %v", got, want)
		}
	})
}

func TestAnEntitlementLiesBetweenQuotaAndDemand(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawModel(t, nested)
		tree := m.build(t)
		for _, q := range m.queues {
			got, least := m.total(q.name, entitlements(tree)), min(quotas(tree)[q.name], m.demand(q))
			if got < least-rounding || got > m.demand(q)+1e-9 {
				t.Fatalf("%s is entitled to %v, want from %v to %v", q.name, got, least, m.demand(q))
			}
		}
	})
}

func TestChildrensQuotasFitTheirParents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawModel(t, nested)
		all, left := quotas(m.build(t)), gpusByQueue{theCluster: m.capacity}
		for _, q := range m.queues {
			left[q.name], left[q.parent] = all[q.name], left[q.parent]-all[q.name]
			if left[q.parent] < -1e-9 || q.quota > 0 && all[q.name] > q.quota {
				t.Fatalf("the quota of %s is above what it states, or what its parent has left: %v", q.name, all)
			}
		}
	})
}

func TestNoQueueBorrowsMoreForItsWeightThanOneThatWantsMore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawModel(t, flat)
		tree := m.build(t)
		entitled, guaranteed := entitlements(tree), quotas(tree)
		borrowed := func(q queueModel) float64 { return max(0, entitled[q.name]-guaranteed[q.name]) / q.weight }
		for _, short := range m.queues {
			for _, other := range m.queues {
				if entitled[short.name] < m.demand(short)-rounding && borrowed(other) > borrowed(short)+rounding {
					t.Fatalf("%s wants more and borrows %v per weight, while %s borrows %v", short.name, borrowed(short), other.name, borrowed(other))
				}
			}
		}
	})
}

func TestMoreGPUsLowerNoEntitlement(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tree := drawModel(t, flat).build(t)
		before := entitlements(tree)
		tree.AddCapacity(gpus(8), 1)
		after := entitlements(tree)
		for name := range before {
			if after[name] < before[name]-rounding {
				t.Fatalf("the entitlement of %s fell from %v to %v", name, before[name], after[name])
			}
		}
	})
}

func TestMoreDemandHarmsOnlyOtherQueuesAndHelpsNoneOfThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawModel(t, nested)
		tree, asker := m.build(t), rapid.SampledFrom(m.queues).Draw(t, "asker").name
		before := entitlements(tree)
		tree.Post(asker, quota.Waiting, gpus(8), 1)
		after := entitlements(tree)
		for _, q := range m.queues {
			if gain := after[q.name] - before[q.name]; q.name == asker && gain < -rounding || q.name != asker && gain > rounding {
				t.Fatalf("%s asked for more, and the entitlement of %s changed by %v", asker, q.name, gain)
			}
		}
	})
}

func TestUndoingChangesRestoresEveryFigure(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawModel(t, nested)
		tree := m.build(t)
		want := tree.Figures()
		var undos []func()
		for range rapid.IntRange(1, 6).Draw(t, "changes") {
			q, amount := rapid.SampledFrom(m.queues).Draw(t, "queue"), gpus(1+drawGPUs(t, 1, "GPUs above 1"))
			category := rapid.SampledFrom([]quota.Category{quota.Used, quota.Promised, quota.Waiting}).Draw(t, "category")
			changes := []func(sign int){
				func(sign int) { tree.Post(q.name, category, amount, sign) },
				func(sign int) { tree.AddCapacity(amount, sign) },
				func(sign int) { tree.SetAside(amount, sign) },
				func(sign int) { tree.Restrict(amount, sign) },
				func(sign int) {
					if sign > 0 {
						tree.Remove(q.name)
					} else {
						tree.Set(quota.Read(readQueue(t, q.spec())))
					}
				},
			}
			change := changes[rapid.IntRange(0, len(changes)-1).Draw(t, "change")]
			change(1)
			undos = append(undos, func() { change(-1) })
		}
		for _, undo := range rapid.Permutation(undos).Draw(t, "order") {
			tree.Root() // Figures that are worked out on the way must not last.
			undo()
		}
		if diff := cmp.Diff(want, tree.Figures()); diff != "" {
			t.Fatalf("figures (-before +after):\n%s", diff)
		}
	})
}

func TestAnAskExceedsExactlyTheLimitsThatItWouldBreak(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawModel(t, nested)
		asker, count := rapid.SampledFrom(m.queues).Draw(t, "asker").name, 1+drawGPUs(t, 15, "GPUs above 1")
		used := gpusByQueue{}
		for _, q := range m.queues {
			used[q.name] = q.usedGPUs
		}
		var want []excess
		for _, q := range slices.Backward(m.queues) {
			added := m.total(q.name, gpusByQueue{asker: count})
			if over := m.total(q.name, used) + added - q.limit; added > 0 && over > 0 {
				want = append(want, excess{q.name, quota.GPU, over})
			}
		}
		tree := m.build(t)
		if diff := cmp.Diff(want, excesses(tree, ask(tree, asker, gpus(count)), quota.Now)); diff != "" {
			t.Fatalf("excesses (-want +got):\n%s", diff)
		}
	})
}

func TestVictimsStayWithinTheRightAndGainNoRightInReturn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawModel(t, nested)
		preemptor := &m.queues[rapid.IntRange(0, len(m.queues)-1).Draw(t, "preemptor")]
		preemptor.usedGPUs = drawGPUs(t, 4, "GPUs that it uses") // A full queue would seldom have a right.
		cost := gpus(1 + drawGPUs(t, 7, "GPUs above 1"))
		tree := m.build(t)
		rights := rightsOf(tree, preemptor.name, cost)
		at := slices.IndexFunc(m.queues, func(q queueModel) bool { return rights.Against(tree.Leaf(q.name)) != nil })
		if at < 0 {
			return
		}
		victim := m.queues[at]
		right := rights.Against(tree.Leaf(victim.name))
		takeAll := func() (pods int) {
			for float64(4*pods) < victim.usedGPUs {
				taken := rights.Take(right, gpus(4))
				if !taken {
					break
				}
				pods++
			}
			return pods
		}
		pods := takeAll()
		for range pods {
			rights.Return(right, gpus(4))
		}
		again := takeAll()
		if again != pods {
			t.Fatalf("%d pods could be taken, and %d once they were returned", pods, again)
		}
		limit := float64(rights.Limit(right)) / 1000
		if right.ByQuota {
			limit += 4 // The largest victim comes on top.
		}
		if float64(4*pods) > limit {
			t.Fatalf("%d pods of 4 GPUs were taken, and the right covers %v GPUs", pods, limit)
		}
		if pods == 0 {
			return
		}

		tree.Post(preemptor.name, quota.Waiting, cost, -1)
		tree.Post(preemptor.name, quota.Used, cost, 1)
		tree.Post(victim.name, quota.Used, gpus(4), -pods)
		tree.Post(victim.name, quota.Waiting, gpus(4), pods-1)
		if rightsOf(tree, victim.name, gpus(4)).Against(tree.Leaf(preemptor.name)) != nil {
			t.Fatalf("%s took %d pods from %s, which may now take from it in turn", preemptor.name, pods, victim.name)
		}
	})
}
