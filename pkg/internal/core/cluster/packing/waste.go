package packing

import "math"

// Costs are in thousandths of a GPU.
const (
	// step is the cost of one point of Waste.
	step = 10
	// openCost is charged for any wholly free node, and largestCost if it could hold the largest shape.
	openCost    = 10
	largestCost = 250
	// A wholly free node costs one more for every cpuPerCost of CPU, up to maxCPUCost. The biggest
	// nodes are thus opened last, before any pod has shown that it needs one.
	cpuPerCost = 5000
	maxCPUCost = 100
	// scarceCost is charged for each free GPU of a product that the pods tied to it could fill alone.
	scarceCost = 500
)

const (
	// starvedPercent is how much of a GPU counts as lost when a shape fits the node, but CPU or
	// memory would run out before that GPU. Lighter pods can usually take it, so this is small.
	starvedPercent = 5
	maxMemo        = 1 << 15
)

type question struct {
	room  Room
	shape Shape
	pods  int
}

// Waste is the change in a node's expected fragmentation if that many pods go there. Lower is better,
// and near-equal nodes tie. Pods that do not fit are taken to use up what there is.
func (m *Mix) Waste(r Room, s Shape, pods int) int32 {
	q := question{r, s, pods}
	points, ok := m.memo[q]
	if ok {
		return points
	}
	points = int32(math.Round(float64(m.cost(r, s, pods)) / step))
	if s.GPUs == 0 && r.Total > 0 {
		points++
	}
	if m.memo == nil || len(m.memo) >= maxMemo {
		m.memo = map[question]int32{}
	}
	m.memo[q] = points
	return points
}

func (m *Mix) cost(r Room, s Shape, pods int) int64 {
	after := r.after(s, pods)
	opens := r.Total > 0 && r.Whole == r.Total
	var sum, weight int64
	for _, t := range m.scored {
		change := after.unusable(t.shape) - r.unusable(t.shape)
		if opens && s.Product == "" && t.shape.Product != "" {
			// Only scarcity may have a node opened to spare a product.
			change += r.free() - after.free()
		}
		sum += t.pods * change
		weight += t.pods
	}
	cost := sum/max(weight, 1) + int64(m.pressure[r.Product]*scarceCost*float64(r.Whole-after.Whole))
	if opens {
		cost += openCost + min(max(r.CPU, 0)/cpuPerCost, maxCPUCost)
		if big := m.largest; big.GPUs <= r.Whole && big.CPU <= r.CPU && big.Memory <= r.Memory && r.offers(big.Product) {
			cost += largestCost
		}
	}
	return cost
}

// unusable is the free thousandths that pods of a one-GPU shape could not use.
func (r *Room) unusable(s Shape) int64 {
	usable, slots := int64(r.Whole)*whole, int64(r.Whole)*int64(whole/s.Each)
	for _, part := range r.parts {
		if int32(part) < s.Each {
			break
		}
		usable += int64(part)
		slots += int64(int32(part) / s.Each)
	}
	fit := min(slots, times(r.CPU, s.CPU), times(r.Memory, s.Memory))
	if fit <= 0 || !r.offers(s.Product) {
		return r.free()
	}
	return r.free() - usable + usable*(slots-fit)*starvedPercent/(100*slots)
}
