package hardware

// memorySlices is how many parts a GPU's memory has, for the placement of MIG instances.
const memorySlices = 8

// shape is what a MIG profile has in common on every model.
type shape struct {
	id int
	// An instance takes size memory slices, from one of starts.
	size   int
	starts []int
}

var (
	oneSlice    = shape{19, 1, []int{0, 1, 2, 3, 4, 5, 6}}
	withMedia   = shape{20, 1, []int{0, 1, 2, 3, 4, 5, 6}}
	moreMemory  = shape{15, 2, []int{0, 2, 4, 6}}
	twoSlices   = shape{14, 2, []int{0, 2, 4}}
	threeSlices = shape{9, 4, []int{0, 4}}
	fourSlices  = shape{5, 4, []int{0}}
	sevenSlices = shape{0, memorySlices, []int{0}}
)

// profile is a row of nvidia-smi mig -lgip. The figures differ a little from one driver release to the next.
type profile struct {
	shape
	name                                                            string
	memoryMiB                                                       int64
	multiprocessors, copyEngines, decoders, jpegEngines, ofaEngines int64
}

// In each list the last profile is the whole GPU.
var (
	a100Profiles = []profile{
		{oneSlice, "1g.10gb", 9728, 14, 1, 0, 0, 0},
		{withMedia, "1g.10gb+me", 9728, 14, 1, 1, 1, 1},
		{moreMemory, "1g.20gb", 19968, 14, 1, 1, 0, 0},
		{twoSlices, "2g.20gb", 19968, 28, 2, 1, 0, 0},
		{threeSlices, "3g.40gb", 40192, 42, 3, 2, 0, 0},
		{fourSlices, "4g.40gb", 40192, 56, 4, 2, 0, 0},
		{sevenSlices, "7g.80gb", 80896, 98, 7, 5, 1, 1},
	}
	h100Profiles = []profile{
		{oneSlice, "1g.10gb", 9984, 16, 1, 1, 1, 0},
		{withMedia, "1g.10gb+me", 9984, 16, 1, 1, 1, 1},
		{moreMemory, "1g.20gb", 20096, 26, 1, 1, 1, 0},
		{twoSlices, "2g.20gb", 20096, 32, 2, 2, 2, 0},
		{threeSlices, "3g.40gb", 40448, 60, 3, 3, 3, 0},
		{fourSlices, "4g.40gb", 40448, 64, 4, 4, 4, 0},
		{sevenSlices, "7g.80gb", 81152, 132, 8, 7, 7, 1},
	}
	h200Profiles = []profile{
		{oneSlice, "1g.18gb", 16384, 16, 1, 1, 1, 0},
		{withMedia, "1g.18gb+me", 16384, 16, 1, 1, 1, 1},
		{moreMemory, "1g.35gb", 33024, 26, 1, 1, 1, 0},
		{twoSlices, "2g.35gb", 33024, 32, 2, 2, 2, 0},
		{threeSlices, "3g.71gb", 71168, 60, 3, 3, 3, 0},
		{fourSlices, "4g.71gb", 71168, 64, 4, 4, 4, 0},
		{sevenSlices, "7g.141gb", 143360, 132, 8, 7, 7, 1},
	}
	b200Profiles = []profile{
		{oneSlice, "1g.23gb", 20992, 18, 2, 1, 1, 0},
		{withMedia, "1g.23gb+me", 20992, 18, 2, 1, 1, 1},
		{moreMemory, "1g.45gb", 45312, 30, 2, 1, 1, 0},
		{twoSlices, "2g.45gb", 45312, 36, 4, 2, 2, 0},
		{threeSlices, "3g.90gb", 91136, 70, 6, 3, 3, 0},
		{fourSlices, "4g.90gb", 91136, 72, 8, 4, 4, 0},
		{sevenSlices, "7g.180gb", 182784, 148, 16, 7, 7, 1},
	}
	gb200Profiles = []profile{
		{oneSlice, "1g.23gb", 22528, 18, 2, 1, 1, 0},
		{withMedia, "1g.23gb+me", 22528, 18, 2, 1, 1, 1},
		{moreMemory, "1g.47gb", 46592, 32, 2, 1, 1, 0},
		{twoSlices, "2g.47gb", 46592, 38, 4, 2, 2, 0},
		{threeSlices, "3g.93gb", 93696, 72, 6, 3, 3, 0},
		{fourSlices, "4g.93gb", 93696, 76, 8, 4, 4, 0},
		{sevenSlices, "7g.186gb", 188416, 152, 16, 7, 7, 1},
	}
)

// instance is a profile at one of its placements.
type instance struct {
	profile
	start int
}

// instances lists every one that a GPU of the model could be cut into.
func (m Model) instances() []instance {
	var all []instance
	for _, p := range m.profiles {
		for _, start := range p.starts {
			all = append(all, instance{p, start})
		}
	}
	return all
}

// precut lists the instances of the layout that NVIDIA's MIG manager calls all-balanced.
func (m Model) precut() []instance {
	starts := map[int][]int{twoSlices.id: {0}, oneSlice.id: {2, 3}, threeSlices.id: {4}}
	var cut []instance
	for _, p := range m.profiles {
		for _, start := range starts[p.id] {
			cut = append(cut, instance{p, start})
		}
	}
	return cut
}
