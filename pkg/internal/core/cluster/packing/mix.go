// Package packing scores a placement by the fragmentation that it causes for the requests seen so far.
//
// The method follows Weng et al., "Beware of Fragmentation: Scheduling GPU-Sharing Workloads with
// Fragmentation Gradient Descent", USENIX ATC 2023. It differs in learning the requests as they
// arrive, in counting memory, and in charging for the first pod on a wholly free node.
package packing

import (
	"cmp"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

const (
	// maxScored is how many of the commonest shapes a score weighs.
	maxScored = 64
	// maxKnown is how many shapes are counted. Past it, the rarer half is forgotten.
	maxKnown = 1024
	// halfLife is the number of pods after which an arrival counts half.
	halfLife = 4096
	// largestLife is the number of pods for which the largest shape is remembered.
	largestLife = 4 * halfLife
)

// Shape is what one pod asks for.
type Shape struct {
	// CPU is in thousandths and Memory in bytes.
	CPU, Memory int64
	// GPUs is 0 for a CPU-only pod. Each is the thousandths of each GPU, 1000 for whole ones.
	GPUs, Each int32
	// Product is empty for any.
	Product currency.Product
}

func compareShapes(a, b Shape) int {
	return cmp.Or(cmp.Compare(a.GPUs, b.GPUs), cmp.Compare(a.Each, b.Each), cmp.Compare(a.CPU, b.CPU),
		cmp.Compare(a.Memory, b.Memory), cmp.Compare(a.Product, b.Product))
}

type tally struct {
	shape Shape
	pods  int64
}

// Mix is the shapes that have been asked for lately. The zero value is ready.
// Waste writes to it too, so it is not safe for concurrent use.
type Mix struct {
	// known counts pods by what they ask for with each GPU. Counted by their full size, large pods
	// would push small ones off a half-used node and onto a wholly free one.
	known map[Shape]int64
	// largest stands for the pods that few nodes can hold, which are too rare to matter by weight.
	largest Shape
	// now counts the pods seen, and the other three are times by that count.
	now, halveAt, refreshAt, largestUntil int64

	scarcity
	scored []tally
	memo   map[question]int32
}

// Observe records the arrival of that many pods, and the products that they accept, if they name any.
func (m *Mix) Observe(s Shape, pods int, products ...currency.Product) {
	// No placement changes what a CPU-only pod can make of a GPU.
	if s.GPUs <= 0 || s.Each <= 0 || pods <= 0 {
		return
	}
	if m.known == nil {
		m.known, m.halveAt = map[Shape]int64{}, halfLife
	}
	count := int64(min(pods, halfLife))
	m.now += count
	m.ask(float64(count)*float64(s.GPUs)*float64(s.Each), products)
	if compareShapes(s, m.largest) >= 0 || m.now > m.largestUntil {
		if s != m.largest {
			clear(m.memo)
		}
		m.largest, m.largestUntil = s, m.now+largestLife
	}
	s.CPU, s.Memory, s.GPUs = s.CPU/int64(s.GPUs), s.Memory/int64(s.GPUs), 1
	novel := m.known[s] == 0 && len(m.known) < maxScored
	m.known[s] += count
	if m.now >= m.halveAt {
		m.halve()
	}
	if novel || m.now >= m.refreshAt || len(m.known) > maxKnown {
		m.refresh()
	}
}

func (m *Mix) halve() {
	m.halveAt = m.now + halfLife
	m.fade()
	for shape, pods := range m.known {
		m.known[shape] = pods / 2
		if pods < 2 {
			delete(m.known, shape)
		}
	}
}

// refresh empties the memo, so it is next due only when the counts have grown by an eighth.
func (m *Mix) refresh() {
	var total int64
	ranked := make([]tally, 0, len(m.known))
	for shape, pods := range m.known {
		ranked = append(ranked, tally{shape, pods})
		total += pods
	}
	slices.SortFunc(ranked, func(a, b tally) int {
		return cmp.Or(cmp.Compare(b.pods, a.pods), compareShapes(a.shape, b.shape))
	})
	if len(ranked) > maxKnown {
		for _, rare := range ranked[maxKnown/2:] {
			delete(m.known, rare.shape)
		}
	}
	m.scored, m.refreshAt = ranked[:min(len(ranked), maxScored)], m.now+total/8
	m.weigh()
	clear(m.memo)
}
