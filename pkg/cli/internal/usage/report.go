package usage

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/pkg/cli/internal/queuetree"
	"github.com/muster-scheduler/muster/pkg/cli/internal/times"
)

// figure is nil where it is unknown.
type figure *float64

func scaled(f figure, factor float64) figure {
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
	times.Period
	// Items are of each queue's own pods. Departments are the queues that have others below them, with those included.
	Items       []row    `json:"items"`
	Departments []row    `json:"departments,omitempty"`
	Total       row      `json:"total"`
	Notes       []string `json:"notes,omitempty"`

	// outline has the rows of the table, each named with the branches that lead to it.
	outline []row
}

// row has GPU-hours, but for the fields that say otherwise.
type row struct {
	Queue     string  `json:"queue,omitempty"`
	Allocated float64 `json:"allocatedGPUHours"`
	// Measured is the part of Allocated for which there are readings. The rest is taken to be like it.
	Measured float64 `json:"measuredGPUHours"`
	// LeftOut is the part of Allocated that is of queues with no readings at all. Used and Idle are of the rest.
	LeftOut  float64 `json:"leftOutGPUHours,omitempty"`
	Used     figure  `json:"usedGPUHours"`
	Idle     figure  `json:"idleGPUHours"`
	Energy   figure  `json:"energyKWh"`
	Carbon   figure  `json:"carbonKg"`
	Cost     figure  `json:"cost"`
	IdleCost figure  `json:"idleCost"`
}

func (r *row) figures() []figure {
	return []figure{&r.Allocated, &r.Measured, r.Used, r.Idle, r.Energy, r.Carbon, r.Cost, r.IdleCost}
}

const (
	secondsPerHour = 3600
	// wellMeasured is the share of a queue's GPU-hours below which the report says that its figures are estimates.
	wellMeasured = 0.9
	// A queue with under this share of the GPU-hours does not make a sum's cost unknown for lack of a price.
	negligible = 0.001
)

func newReport(h *history, rates rates, only []string) *report {
	r := &report{Period: h.Period, Items: []row{}, Notes: h.notes}
	var unmeasured, unmetered []string
	products := map[string]bool{}
	for _, queue := range slices.Sorted(maps.Keys(h.allocated)) {
		if len(only) > 0 && !h.queues.Within(queue, only...) {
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
	r.addUp(h.queues, only)
	if h.interval > 0 {
		r.noteAbout(unmeasured, "Under 90%% of the GPU-hours of %s have readings. Use, idleness and energy are scaled up from those, or unknown with none.")
		r.noteAbout(unmetered, "Under 90%% of the GPU-hours of %s have readings of power. Energy is scaled up from those, or unknown with none.")
	}
	r.noteLeftOut("use and idleness", func(item row) figure { return item.Used })
	r.noteLeftOut("energy", func(item row) figure { return item.Energy })
	r.noteAbout(slices.DeleteFunc(slices.Clone(only), func(top string) bool {
		return slices.ContainsFunc(r.Items, func(item row) bool { return h.queues.Within(item.Queue, top) })
	}), "No GPUs were allocated to %s in this period.")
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
		r.Allocated, r.Cost = r.Allocated+hours, plus(r.Cost, scaled(rates.price(product), hours))
	}
	r.Measured = min(r.Allocated, h.hours(h.measured[queue]))
	r.Used = scaled(ratio(h.used, h.measured, queue), r.Allocated)
	if r.Used == nil {
		r.LeftOut = r.Allocated
	}
	if idle := ratio(h.idle, h.measured, queue); idle != nil {
		r.Idle, r.IdleCost = scaled(idle, r.Allocated), scaled(r.Cost, *idle)
	}
	r.Energy = scaled(ratio(h.watts, h.metered, queue), r.Allocated/1000)
	if rates.carbon != nil {
		r.Carbon = scaled(r.Energy, *rates.carbon/1000)
	}
	return r
}

func plus(a, b figure) figure {
	if a == nil || b == nil {
		return nil
	}
	return new(*a + *b)
}

// addUp makes the departments and the total, and then rounds all to what the samples can tell.
func (r *report) addUp(queues queuetree.Tree, tops []string) {
	var names []string
	within := map[string][]row{}
	for _, item := range r.Items {
		names = append(names, item.Queue)
		for _, above := range queues.Path(item.Queue) {
			within[above] = append(within[above], item)
		}
	}
	for _, line := range queues.Outline(names, tops) {
		r.outline = append(r.outline, sum(line.Label, within[line.Name]))
		if line.Department {
			r.Departments = append(r.Departments, sum(line.Name, within[line.Name]))
		}
	}
	r.Total = sum("", r.Items)
	for i := range r.Items {
		r.Items[i].round()
	}
}

// sum has what the readings tell of, and leaves out the queues that have none. A cost that leaves some out would be wrong, so that is unknown.
func sum(name string, parts []row) row {
	total := row{Queue: name}
	var unpriced float64
	for _, part := range parts {
		total.Allocated, total.Measured, total.LeftOut = total.Allocated+part.Allocated, total.Measured+part.Measured, total.LeftOut+part.LeftOut
		total.Used, total.Idle = addKnown(total.Used, part.Used), addKnown(total.Idle, part.Idle)
		total.Energy, total.Carbon = addKnown(total.Energy, part.Energy), addKnown(total.Carbon, part.Carbon)
		total.Cost, total.IdleCost = addKnown(total.Cost, part.Cost), addKnown(total.IdleCost, part.IdleCost)
		if part.Cost == nil {
			unpriced += part.Allocated
		}
	}
	if unpriced >= negligible*total.Allocated {
		total.Cost, total.IdleCost = nil, nil
	}
	total.round()
	return total
}

// addKnown is unknown only if both are. It shares no memory with the part, which is rounded later.
func addKnown(total, part figure) figure {
	if part == nil {
		return total
	}
	return plus(cmp.Or(total, new(0.0)), part)
}

// noteLeftOut says how much of the allocation a total is about, if that is a part of it.
func (r *report) noteLeftOut(what string, of func(row) figure) {
	var missing float64
	for _, item := range r.Items {
		if of(item) == nil {
			missing += item.Allocated
		}
	}
	if missing > 0 && of(r.Total) != nil {
		r.Notes = append(r.Notes, fmt.Sprintf("The sums of %s cover %.2f of %.2f GPU-hours. The rest is of queues with no such readings.", what, r.Total.Allocated-missing, r.Total.Allocated))
	}
}

func (r *row) round() {
	for _, f := range append(r.figures(), &r.LeftOut) {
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
