package usage

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-scheduler/muster/pkg/cli/internal/queuetree"
	fake "github.com/muster-scheduler/muster/pkg/internal/view/overview/overviewtest"
)

func TestSumsOfQueues(t *testing.T) {
	c := fake.New(t)
	for name, parent := range map[string]string{"research": "", "vision": "research", "speech": "research", "brief": "research", "unused": ""} {
		c.Queue(name, parent, 0, 0, 0)
	}
	// A sample stands for an hour. The queue brief ran between two readings.
	measured := map[string]float64{"vision": 80, "speech": 39.7}
	h := &history{
		allocated: map[string]map[string]float64{"vision": {"H100": 80 * secondsPerHour}, "speech": {"A100": 39.7 * secondsPerHour}, "brief": {"H100": 0.3 * secondsPerHour}},
		interval:  secondsPerHour, measured: measured, metered: measured, queues: queuetree.New(c.Queues...),
		used: map[string]float64{"vision": 60, "speech": 20}, idle: map[string]float64{"vision": 0, "speech": 10}, watts: map[string]float64{"vision": 40000, "speech": 7000},
	}
	report := func(prices map[string]float64, only ...string) (rows []string, notes string) {
		r := newReport(h, rates{prices: prices}, only)
		for _, row := range r.result(rates{prices: prices}).Table.Rows {
			rows = append(rows, strings.Join(row, " "))
		}
		if len(r.records().Rows) != len(r.Items) {
			t.Errorf("the CSV counts a queue twice: %v", r.records().Rows)
		}
		return rows, strings.Join(r.Notes, "\n")
	}

	rows, notes := report(nil, "research", "unused")
	want := []string{
		"research 120.0 80.0 10.0 67% 100% 47.0",
		"├─ brief 0.3 <unknown> <unknown> <unknown> 0% <unknown>",
		"├─ speech 39.7 20.0 10.0 50% 100% 7.0",
		"└─ vision 80.0 60.0 0.0 75% 100% 40.0",
		"TOTAL 120.0 80.0 10.0 67% 100% 47.0",
	}
	if diff := cmp.Diff(want, rows); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if !strings.Contains(notes, "use and idleness cover 119.70 of 120.00 GPU-hours") || !strings.Contains(notes, "No GPUs were allocated to unused in") {
		t.Errorf("the notes are:\n%s", notes)
	}

	// A department is not shown with only a part of its queues, and no sum has only a part of its cost.
	rows, _ = report(map[string]float64{"h100": 2}, "vision", "speech")
	want = []string{"speech 39.7 20.0 10.0 50% 100% 7.0 <unknown> <unknown>", "vision 80.0 60.0 0.0 75% 100% 40.0 160.00 0.00", "TOTAL 119.7 80.0 10.0 67% 100% 47.0 <unknown> <unknown>"}
	if diff := cmp.Diff(want, rows); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
