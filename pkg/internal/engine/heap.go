package engine

// order is one way to sort gangs.
type order interface {
	before(a, b *gang) bool
	// index is where a gang keeps its place in such a heap, counted from 1.
	index(g *gang) *int
}

// gangHeap is a container/heap from which any gang can be removed.
type gangHeap[O order] []*gang

func (h *gangHeap[O]) order() (o O)       { return o }
func (h *gangHeap[O]) Len() int           { return len(*h) }
func (h *gangHeap[O]) Less(i, j int) bool { return h.order().before((*h)[i], (*h)[j]) }

func (h *gangHeap[O]) Swap(i, j int) {
	gangs := *h
	gangs[i], gangs[j] = gangs[j], gangs[i]
	*h.order().index(gangs[i]), *h.order().index(gangs[j]) = i+1, j+1
}

func (h *gangHeap[O]) Push(item any) {
	if g, ok := item.(*gang); ok {
		*h = append(*h, g)
		*h.order().index(g) = len(*h)
	}
}

func (h *gangHeap[O]) Pop() any {
	last := len(*h) - 1
	g := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	*h.order().index(g) = 0
	return g
}
