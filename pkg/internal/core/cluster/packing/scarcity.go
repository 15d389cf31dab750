package packing

import "github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"

// scarcity knows which products the pods that name theirs are short of, so that the others keep off those.
type scarcity struct {
	// supply has the GPUs of each product, and fleet those of all.
	supply map[currency.Product]int64
	fleet  int64
	// tied is the part of asked that each product would have to meet.
	tied  map[currency.Product]float64
	asked float64
	// pressure is how full those pods alone would make each product if all pods filled the fleet, up to 1.
	pressure map[currency.Product]float64
}

// Supply adds thousandths of GPUs of one product to the fleet, or takes them away.
func (m *Mix) Supply(product currency.Product, gpus int64) {
	if m.supply == nil {
		m.supply = map[currency.Product]int64{}
	}
	m.supply[product] += gpus
	if m.supply[product] == 0 {
		delete(m.supply, product)
	}
	m.fleet += gpus
}

// ask shares a demand among the products that it accepts, by their supply. No products means any.
func (s *scarcity) ask(gpus float64, products []currency.Product) {
	var choice int64
	for _, product := range products {
		choice += s.supply[product]
	}
	s.asked += gpus
	if s.tied == nil {
		s.tied = map[currency.Product]float64{}
	}
	for _, product := range products {
		if supply := s.supply[product]; supply > 0 {
			s.tied[product] += gpus * float64(supply) / float64(choice)
		}
	}
}

func (s *scarcity) fade() {
	s.asked /= 2
	for product := range s.tied {
		s.tied[product] /= 2
	}
}

func (s *scarcity) weigh() {
	s.pressure = map[currency.Product]float64{}
	for product, supply := range s.supply {
		s.pressure[product] = min(1, s.tied[product]/s.asked*float64(s.fleet)/float64(supply))
	}
}
