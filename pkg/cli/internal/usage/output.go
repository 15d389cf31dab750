package usage

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/cli/internal/times"
)

// result leaves out of the table the columns whose input was not given.
func (r *report) result(rates rates) show.Result {
	result := show.Result{Value: r, Table: show.Table{Header: []string{"QUEUE", "ALLOCATED", "USED", "IDLE", "UTILIZATION", "MEASURED", "KWH"}}}
	if rates.carbon != nil {
		result.Table.Header = append(result.Table.Header, "KG-CO2E")
	}
	if len(rates.prices) > 0 {
		result.Table.Header = append(result.Table.Header, "COST", "IDLE-COST")
	}
	add := func(name string, r row) {
		percentOf := func(hours float64) float64 { return 100 / max(hours, 1e-4) }
		cells := []string{
			name, cell("%.1f", &r.Allocated), cell("%.1f", r.Used), cell("%.1f", r.Idle),
			cell("%.0f%%", scaled(r.Used, percentOf(r.Allocated-r.LeftOut))), cell("%.0f%%", scaled(&r.Measured, percentOf(r.Allocated))), cell("%.1f", r.Energy),
		}
		if rates.carbon != nil {
			cells = append(cells, cell("%.1f", r.Carbon))
		}
		if len(rates.prices) > 0 {
			cells = append(cells, cell("%.2f", r.Cost), cell("%.2f", r.IdleCost))
		}
		result.Table.Rows = append(result.Table.Rows, cells)
	}
	for _, line := range r.outline {
		add(line.Queue, line)
	}
	for _, item := range r.Items {
		result.Names = append(result.Names, item.Queue)
	}
	if len(r.Items) > 1 {
		add("TOTAL", r.Total)
	}
	return result
}

func cell(format string, f figure) string {
	if f == nil {
		return "<unknown>"
	}
	return fmt.Sprintf(format, *f)
}

// records has the same columns whatever the flags. An unknown cell is empty.
func (r *report) records() show.Table {
	table := show.Table{Header: strings.Fields("queue since until allocated_gpu_hours measured_gpu_hours used_gpu_hours idle_gpu_hours energy_kwh carbon_kg cost idle_cost")}
	for _, item := range r.Items {
		record := []string{item.Queue, times.Stamp(r.Since), times.Stamp(r.Until)}
		for _, f := range item.figures() {
			var text string
			if f != nil {
				text = strconv.FormatFloat(*f, 'f', -1, 64)
			}
			record = append(record, text)
		}
		table.Rows = append(table.Rows, record)
	}
	return table
}
