package usage

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

// figure is nil where it is unknown.
type figure *float64

func times(f figure, factor float64) figure {
	if f == nil {
		return nil
	}
	return new(*f * factor)
}

// ratio is unknown unless both sums are known.
func ratio(parts, wholes map[string]float64, queue string) figure {
	if part, known := parts[queue]; known && wholes[queue] > 0 {
		return new(part / wholes[queue])
	}
	return nil
}

type report struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	Items []row     `json:"items"`
	Total row       `json:"total"`
	Notes []string  `json:"notes,omitempty"`
}

// row has GPU-hours, but for the fields that say otherwise.
type row struct {
	Queue     string  `json:"queue,omitempty"`
	Allocated float64 `json:"allocatedGPUHours"`
	// Measured is the part of Allocated for which there are readings. The rest is taken to be like it.
	Measured float64 `json:"measuredGPUHours"`
	Used     figure  `json:"usedGPUHours"`
	Idle     figure  `json:"idleGPUHours"`
	Energy   figure  `json:"energyKWh"`
	Carbon   figure  `json:"carbonKg"`
	Cost     figure  `json:"cost"`
	IdleCost figure  `json:"idleCost"`
}

func (r *row) estimates() []*figure {
	return []*figure{&r.Used, &r.Idle, &r.Energy, &r.Carbon, &r.Cost, &r.IdleCost}
}

func (r *row) figures() []figure {
	return []figure{&r.Allocated, &r.Measured, r.Used, r.Idle, r.Energy, r.Carbon, r.Cost, r.IdleCost}
}

const (
	secondsPerHour = 3600
	// wellMeasured is the share of a queue's GPU-hours below which the report says that its figures are estimates.
	wellMeasured = 0.9
	// A queue with under this share of the GPU-hours may have run between two readings. It does not make the total unknown.
	negligible = 0.001
)

func newReport(h *history, rates rates, only []string) *report {
	r := &report{Since: h.since, Until: h.until, Items: []row{}, Notes: h.notes}
	var unmeasured, unmetered []string
	products := map[string]bool{}
	for _, queue := range slices.Sorted(maps.Keys(h.allocated)) {
		if len(only) > 0 && !slices.Contains(only, queue) {
			continue
		}
		item := newRow(h, rates, queue)
		r.Items = append(r.Items, item)
		if item.Measured < wellMeasured*item.Allocated {
			unmeasured = append(unmeasured, queue)
		} else if h.hours(h.metered[queue]) < wellMeasured*item.Allocated {
			unmetered = append(unmetered, queue)
		}
		for product := range h.allocated[queue] {
			products[product] = true
		}
	}
	r.addUp()
	if h.interval > 0 {
		r.noteAbout(unmeasured, "Under 90%% of the GPU-hours of %s have readings. Use, idleness and energy are scaled up from those, or unknown with none.")
		r.noteAbout(unmetered, "Under 90%% of the GPU-hours of %s have readings of power. Energy is scaled up from those, or unknown with none.")
	}
	r.noteAbout(slices.DeleteFunc(slices.Clone(only), func(queue string) bool { return h.allocated[queue] != nil }), "No GPUs were allocated to %s in this period.")
	if len(r.Items)+len(only) == 0 {
		r.Notes = append(r.Notes, "No GPUs were allocated in this period.")
	}
	r.notePrices(rates, slices.Sorted(maps.Keys(products)))
	return r
}

// hours turns a sum of a rule's samples, in GPUs, into GPU-hours.
func (h *history) hours(sum float64) float64 { return sum * h.interval / secondsPerHour }

func newRow(h *history, rates rates, queue string) row {
	r := row{Queue: queue, Cost: new(0.0)}
	for _, product := range slices.Sorted(maps.Keys(h.allocated[queue])) {
		hours := h.allocated[queue][product] / secondsPerHour
		r.Allocated, r.Cost = r.Allocated+hours, plus(r.Cost, times(rates.price(product), hours))
	}
	r.Measured = min(r.Allocated, h.hours(h.measured[queue]))
	r.Used = times(ratio(h.used, h.measured, queue), r.Allocated)
	if idle := ratio(h.idle, h.measured, queue); idle != nil {
		r.Idle, r.IdleCost = times(idle, r.Allocated), times(r.Cost, *idle)
	}
	r.Energy = times(ratio(h.watts, h.metered, queue), r.Allocated/1000)
	if rates.carbon != nil {
		r.Carbon = times(r.Energy, *rates.carbon/1000)
	}
	return r
}

func plus(a, b figure) figure {
	if a == nil || b == nil {
		return nil
	}
	return new(*a + *b)
}

// addUp makes the total, and then rounds all to what the samples can tell.
func (r *report) addUp() {
	for _, item := range r.Items {
		r.Total.Allocated, r.Total.Measured = r.Total.Allocated+item.Allocated, r.Total.Measured+item.Measured
	}
	for i, total := range r.Total.estimates() {
		var sum, known, unknown float64
		for _, item := range r.Items {
			if f := *item.estimates()[i]; f != nil {
				sum, known = sum+*f, known+item.Allocated
			} else {
				unknown += item.Allocated
			}
		}
		if known > 0 && unknown < negligible*r.Total.Allocated {
			*total = &sum
		}
	}
	for i := range r.Items {
		r.Items[i].round()
	}
	r.Total.round()
}

func (r *row) round() {
	for _, f := range r.figures() {
		if f != nil {
			*f = math.Round(*f*1e4) / 1e4
		}
	}
}

func (r *report) noteAbout(names []string, format string) {
	const most = 10
	if len(names) > most {
		names = append(names[:most:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	if len(names) > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf(format, strings.Join(names, ", ")))
	}
}

func (r *report) notePrices(rates rates, products []string) {
	if len(rates.prices) == 0 {
		return
	}
	r.noteAbout(slices.DeleteFunc(slices.Sorted(maps.Keys(rates.prices)), func(name string) bool {
		return name == "" || slices.ContainsFunc(products, func(product string) bool { return names(name, product) })
	}), "The price of %s fits no product in this report.")
	r.noteAbout(slices.DeleteFunc(products, func(product string) bool { return rates.price(product) != nil }), "There is no price for %s, so the cost of its queues is unknown.")
}
