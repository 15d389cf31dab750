package bench

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// tracesVariable names a folder with philly/, itp/ and openb/. docs/reference/measurements.md says where each is published.
const tracesVariable = "MUSTER_TRACES"

// published lists the files of one trace. Without the variable, the benchmark is skipped.
func published(b *testing.B, pattern string) []string {
	b.Helper()
	folder := os.Getenv(tracesVariable)
	if folder == "" {
		b.Skip(tracesVariable + " is not set")
	}
	if !filepath.IsAbs(folder) {
		folder = filepath.Join("..", folder) // The user typed it at the repository's root.
	}
	files, err := filepath.Glob(filepath.Join(folder, pattern))
	check(b, err)
	if len(files) == 0 {
		b.Fatalf("%s is %s, which has no %s", tracesVariable, os.Getenv(tracesVariable), pattern)
	}
	return files
}

func stem(path string) string { return strings.TrimSuffix(filepath.Base(path), ".csv") }

// row is a line of a table as it was published, or as muster wrote it.
type row struct {
	t     testing.TB
	file  string
	line  int
	cells map[string]string
}

func readTable(t testing.TB, path string) (rows []row) {
	t.Helper()
	in, err := os.Open(path)
	check(t, err)
	defer in.Close()
	records, err := csv.NewReader(in).ReadAll()
	if err != nil || len(records) < 2 {
		t.Fatalf("%s is not a table with rows: %v", path, err)
	}
	for i, record := range records[1:] {
		r := row{t, path, i + 2, map[string]string{}}
		for j, header := range records[0] {
			r.cells[header] = record[j]
		}
		rows = append(rows, r)
	}
	return rows
}

func (r row) check(column string, err error) {
	if err != nil {
		r.t.Fatalf("%s, line %d, column %q: %v; the file must be as published", r.file, r.line, column, err)
	}
}

func (r row) number(column string) float64 {
	value, err := strconv.ParseFloat(r.cells[column], 64)
	r.check(column, err)
	return value
}

func (r row) whole(column string) int { return int(r.number(column)) }

func philly(b *testing.B) sharing {
	var jobs []job
	for _, r := range readTable(b, published(b, "philly/philly.csv")[0]) {
		submit, err := time.Parse(time.DateTime, r.cells["timestamp"])
		r.check("timestamp", err)
		jobs = append(jobs, job{team("t" + r.cells["cluster"]), float64(submit.Unix()), r.number("duration"), r.whole("num_gpus")})
	}
	return pool(jobs, 0.65)
}

// itp takes each cluster's file for a team.
func itp(b *testing.B) sharing {
	var jobs []job
	for _, path := range published(b, "itp/*.csv") {
		for _, r := range readTable(b, path) {
			jobs = append(jobs, job{team(stem(path)), r.number("submission_time"), r.number("duration"), r.whole("num_gpu")})
		}
	}
	return pool(jobs, 0.9)
}

func openb(b *testing.B, podList string) (p packing) {
	for _, r := range readTable(b, published(b, "openb/openb_node_list_gpu_node.csv")[0]) {
		p.nodes = append(p.nodes, shape{1000 * r.whole("gpu"), r.whole("cpu_milli"), r.whole("memory_mib"), r.cells["model"]})
	}
	for _, r := range readTable(b, podList) {
		p.pods = append(p.pods, shape{r.whole("num_gpu") * r.whole("gpu_milli"), r.whole("cpu_milli"), r.whole("memory_mib"), r.cells["gpu_spec"]})
	}
	return p
}

func BenchmarkPublic(b *testing.B) {
	const c1, c2, c3, c4, c5 = "cluster01", "cluster02", "cluster03", "cluster04", "cluster05"
	// The defaults were chosen on the tuned workloads. The others show how they carry over, so tune nothing on those.
	for _, c := range []struct {
		name  string
		trace func(*testing.B) sharing
		load  float64
		rack  int
		teams []team
	}{
		{"tuned/philly", philly, 0.65, 8, nil},
		{"tuned/philly-80", philly, 0.8, 4, nil},
		{"tuned/itp", itp, 0.9, 8, nil},
		{"tuned/itp-234", itp, 0.9, 16, []team{c2, c3, c4}},
		{"tuned/itp-125", itp, 0.8, 4, []team{c1, c2, c5}},
		{"tuned/itp-135", itp, 0.85, 8, []team{c1, c3, c5}},
		{"tuned/itp-45", itp, 0.8, 4, []team{c4, c5}},
		{"untuned/philly-60", philly, 0.6, 4, nil},
		{"untuned/itp-80", itp, 0.8, 4, nil},
		{"untuned/itp-1245", itp, 0.85, 8, []team{c1, c2, c4, c5}},
		{"untuned/itp-123", itp, 0.75, 16, []team{c1, c2, c3}},
		{"untuned/itp-24", itp, 0.95, 8, []team{c2, c4}},
		{"untuned/itp-35", itp, 0.8, 4, []team{c3, c5}},
	} {
		b.Run(c.name, func(b *testing.B) { c.trace(b).vary(c.load, c.rack, c.teams...).benchmark(b) })
	}
	b.Run("openb", func(b *testing.B) {
		for _, list := range published(b, "openb/openb_pod_list_*.csv") {
			b.Run(strings.TrimPrefix(stem(list), "openb_pod_list_"), func(b *testing.B) { openb(b, list).benchmark(b) })
		}
	})
}
