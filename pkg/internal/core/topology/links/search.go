package links

// maxSwaps bounds the improvement of a greedy choice.
const maxSwaps = 16

type search struct {
	question
	wiring *Wiring
	toFree [MaxGPUs]cost
	best   choice
}

func (w *Wiring) answer(q question) Set {
	s := search{question: q, wiring: w}
	for gpu := range q.among.All() {
		s.toFree[gpu] = w.costTo(gpu, q.free)
	}
	if q.among.enumerable(q.count) {
		s.enumerate(choice{}, q.among, q.count)
		return s.best.gpus
	}
	for seed := range q.among.All() {
		s.grow(seed)
	}
	for range maxSwaps {
		if !s.swap() {
			break
		}
	}
	return s.best.gpus
}

func (s *search) with(c choice, gpu int) choice {
	return choice{
		gpus:   c.gpus | 1<<gpu,
		within: c.within + s.wiring.costTo(gpu, c.gpus),
		toNICs: c.toNICs + int(s.wiring.nearestNIC[gpu]),
		toFree: c.toFree + s.toFree[gpu],
	}
}

func (s *search) without(c choice, gpu int) choice {
	return choice{
		gpus:   c.gpus &^ (1 << gpu),
		within: c.within - s.wiring.costTo(gpu, c.gpus),
		toNICs: c.toNICs - int(s.wiring.nearestNIC[gpu]),
		toFree: c.toFree - s.toFree[gpu],
	}
}

func (s *search) offer(c choice) {
	if c.beats(s.best) && (!s.linked || s.wiring.Linked(c.gpus)) {
		s.best = c
	}
}

// enumerate offers every way to fill the missing places of c from the candidates.
func (s *search) enumerate(c choice, candidates Set, missing int) {
	for candidates.Len() >= missing {
		next := s.with(c, candidates.first())
		candidates &= candidates - 1
		if missing == 1 {
			s.offer(next)
		} else {
			s.enumerate(next, candidates, missing-1)
		}
	}
}

// grow offers the set that results from adding the best GPU each time. Where links are required it adds only peers,
// so it succeeds whenever the seed is connected to enough GPUs.
func (s *search) grow(seed int) {
	c := s.with(choice{}, seed)
	for range s.count - 1 {
		candidates := s.among &^ c.gpus
		if s.linked {
			candidates &= s.wiring.peersOf(c.gpus)
		}
		if candidates == 0 {
			return
		}
		var best choice
		for gpu := range candidates.All() {
			if next := s.with(c, gpu); next.beats(best) {
				best = next
			}
		}
		c = best
	}
	s.offer(c)
}

// swap offers every exchange of one GPU of the best set, and reports whether any was better.
func (s *search) swap() bool {
	start := s.best
	for out := range start.gpus.All() {
		s.enumerate(s.without(start, out), s.among&^start.gpus, 1)
	}
	return s.best != start
}
