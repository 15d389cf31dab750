package links

// cost packs the first three criteria of Pick so that sums compare in their order, and less is better.
// No sum over the ordered pairs of MaxGPUs carries from one field into the next.
type cost int64

const (
	perOtherNUMA cost = 1
	perPCIeStep  cost = 1 << 16
	perNVLink    cost = -1 << 32
)

func (p pair) cost() cost {
	c := cost(p.nvlinks) * perNVLink
	if p.nvlinks == 0 {
		c = cost(p.pcie) * perPCIeStep
	}
	if !p.oneNUMA {
		c += perOtherNUMA
	}
	return c
}

// costTo sums the pairs of one GPU with each of a set.
func (w *Wiring) costTo(gpu int, s Set) (sum cost) {
	row := w.costs[gpu]
	for ; s != 0; s &= s - 1 {
		sum += row[s.first()]
	}
	return sum
}

// choice is a set with the sums by which it is judged.
type choice struct {
	gpus   Set
	within cost
	toNICs int
	// toFree sums each member's cost to every free GPU. The remainder costs that of all free pairs + within - toFree,
	// so between equal sets the greater toFree leaves the better remainder.
	toFree cost
}

// beats compares choices of one size. Any beats the empty one.
func (c choice) beats(other choice) bool {
	switch {
	case other.gpus == 0:
		return true
	case c.within != other.within:
		return c.within < other.within
	case c.toNICs != other.toNICs:
		return c.toNICs < other.toNICs
	case c.toFree != other.toFree:
		return c.toFree > other.toFree
	}
	return c.gpus.before(other.gpus)
}
