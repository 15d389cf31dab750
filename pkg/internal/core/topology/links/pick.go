package links

// Pick returns the best count GPUs of among, which lies within free, or 0 if there are too few. With linked, only
// Linked sets will do. The order is:
//
//  1. the most NVLinks, summed over pairs;
//  2. the least PCIe distance, summed over the pairs without NVLink;
//  3. the fewest pairs that are not known to share a NUMA node;
//  4. the least sum of each GPU's distance to its nearest NIC;
//  5. the best remainder of free, by 1 to 3;
//  6. the lowest positions.
//
// Past 20,000 candidate sets it may miss the best, but still finds one if there is one.
func (w *Wiring) Pick(among, free Set, count int, linked bool) Set {
	free &= w.all
	q := question{among: among & free, free: free, count: count, linked: linked}
	if count < 1 || count > q.among.Len() {
		return 0
	}
	slot := w.picks.slot(q)
	if slot.question != q {
		slot.question, slot.answer = q, w.answer(q)
	}
	return slot.answer
}

type question struct {
	among, free Set
	count       int
	linked      bool
}

const memoBits = 5

// memo keeps the latest answer for each hash. An empty slot matches no question, since none has a count of zero.
type memo [1 << memoBits]answered

type answered struct {
	question question
	answer   Set
}

func (m *memo) slot(q question) *answered {
	const golden = 0x9e3779b97f4a7c15
	hash := uint64(q.count) << 1
	if q.linked {
		hash++
	}
	hash = ((hash*golden+uint64(q.among))*golden + uint64(q.free)) * golden
	return &m[hash>>(64-memoBits)]
}
