package explain

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the tables of docs/reference/reasons.md")

func referenceTables() []string {
	var obstacles, notes, causes strings.Builder
	obstacles.WriteString("| Code | Pods' reason | Meaning | What to do |\n|---|---|---|---|\n")
	notes.WriteString("| Code | Meaning | What to do |\n|---|---|---|\n")
	causes.WriteString("| Reason | Class | Meaning | What to do |\n|---|---|---|---|\n")
	for _, row := range Codes {
		if row.Reason == "" {
			fmt.Fprintf(&notes, "| `%s` | %s | %s |\n", row.Code, row.Meaning, row.Advice)
		} else {
			fmt.Fprintf(&obstacles, "| `%s` | `%s` | %s | %s |\n", row.Code, row.Reason, row.Meaning, row.Advice)
		}
	}
	for _, row := range Causes {
		fmt.Fprintf(&causes, "| `%s` | %s | %s | %s |\n", row.Reason, row.Class, row.Meaning, row.Advice)
	}
	return []string{obstacles.String(), notes.String(), causes.String()}
}

func TestTheReferenceIsCurrent(t *testing.T) {
	const path = "../../../../docs/reference/reasons.md"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	tables := referenceTables()
	prose := regexp.MustCompile(`(?m)^\| (Code|Reason) \|.*\n(^\|.*\n)+`).Split(string(page), -1)
	if len(prose) != len(tables)+1 {
		t.Fatal("docs/reference/reasons.md must have three tables: obstacles, notes and evictions")
	}
	want := prose[0] + tables[0] + prose[1] + tables[1] + prose[2] + tables[2] + prose[3]
	switch {
	case *update:
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	case string(page) != want:
		t.Error("docs/reference/reasons.md is stale: run make generate")
	}
}
