package observer

import (
	"flag"
	"os"
	"regexp"
	"testing"

	"github.com/muster-scheduler/muster/pkg/internal/node/nodemetrics"
)

var update = flag.Bool("update", false, "write the tables of docs/reference/metrics.md")

func TestTheReferenceIsCurrent(t *testing.T) {
	const path = "../../../../docs/reference/metrics.md"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	prose := regexp.MustCompile(`(?m)^\| Metric \|.*\n(^\|.*\n)+`).Split(string(page), -1)
	if len(prose) != 3 {
		t.Fatal("docs/reference/metrics.md must have two tables: the scheduler's, and the agent's")
	}
	want := prose[0] + catalog.Markdown() + prose[1] + nodemetrics.Reference() + prose[2]
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want {
		t.Error("docs/reference/metrics.md is stale: run go test ./pkg/scheduler/internal/observer -update")
	}
}
