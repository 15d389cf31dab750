package e2e

import (
	"encoding/csv"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Rack names repeat across spines, and no node's name is a valid Kubernetes name.
const replayNodes = `Name;GPUs;Product;Spine;Rack
Node 1;8;NVIDIA H100;s1;r1
Node 2;8;NVIDIA H100;s2;r1
Node_1;8;NVIDIA H100;s2;r1
Node 4;4;T4;s2;r2
`

type placement struct {
	job, node  string
	gpus       []string
	start, end float64
}

func readPlacements(t *testing.T, path string) (placements []placement) {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	check(t, err)
	for _, row := range rows[1:] {
		p := placement{job: row[0], node: row[2], gpus: strings.Split(row[3], "|"), end: math.Inf(1)}
		p.start, err = strconv.ParseFloat(row[4], 64)
		check(t, err)
		if row[5] != "" {
			p.end, err = strconv.ParseFloat(row[5], 64)
			check(t, err)
		}
		placements = append(placements, p)
	}
	return placements
}

func TestReplay(t *testing.T) {
	jobs := file(t, "jobs.csv", `name,submit,duration,gpus,product,priority,topology-required
Big Run,100,600,16,,,rack
big run,110,300,24,NVIDIA H100,5,
share,120,60,0.5,T4|A10,,
server,130,,2,T4,-1,
beyond --first,999,1,1,,,
`)
	want := map[string]struct {
		submit, duration float64
		nodes            []string
	}{
		"Big Run": {100, 600, []string{"Node 2", "Node_1"}},
		"big run": {110, 300, []string{"Node 1", "Node 2", "Node_1"}},
		"share":   {120, 60, []string{"Node 4"}},
		"server":  {130, math.Inf(1), []string{"Node 4"}},
	}
	out := filepath.Join(t.TempDir(), "placements.csv")
	output := command(t, "replay", "--nodes", file(t, "nodes.csv", replayNodes), "--jobs", jobs, "--first", "4", "--speed", "500", "--placements", out).finish(t, 0)
	contains(t, output, "Replayed 4 jobs (7 pods)", "simulated", "ok      every job ran", "each share takes a whole GPU")

	placements, lastRun := readPlacements(t, out), map[string][]placement{}
	for i, p := range placements {
		// Rows are in order of start, and a job that was preempted has several runs.
		if run := lastRun[p.job]; len(run) > 0 && (run[0].start != p.start || run[0].end != p.end) {
			lastRun[p.job] = nil
		}
		lastRun[p.job] = append(lastRun[p.job], p)
		for _, earlier := range placements[:i] {
			if earlier.node == p.node && p.start < earlier.end && slices.ContainsFunc(p.gpus, func(gpu string) bool { return slices.Contains(earlier.gpus, gpu) }) {
				t.Errorf("%v and %v overlap", earlier, p)
			}
		}
	}
	for name, job := range want {
		var nodes []string
		for _, p := range lastRun[name] {
			nodes = append(nodes, p.node)
			if p.start < job.submit || p.end < p.start+job.duration {
				t.Errorf("%v is earlier or shorter than %v", p, job)
			}
		}
		slices.Sort(nodes)
		if !slices.Equal(nodes, job.nodes) {
			t.Errorf("%s ran on %q, want %q", name, nodes, job.nodes)
		}
	}
}

// The jobs never end and fill the fleet, so each must get no more than it asked for.
func TestReplayWithClaims(t *testing.T) {
	nodes, jobs := "name,gpus,product,devices\nwhole,4,L40S,\n", "name,submit,duration,gpus,pods,product\nfirst,0,1,4,1,L40S\npair,1,,2,2,L40S\n"
	want := []string{"first whole", "pair whole", "pair whole"}
	if !dropsLaterDRA(t) {
		nodes += "small,1,H100,shared\nlarge,1,H200,shared\n"
		for _, name := range []string{"a", "b", "c", "d"} {
			jobs += name + ",0,,0.5,1,\n"
		}
		want = append(want, "share large", "share large", "share small", "share small")
	}
	out := filepath.Join(t.TempDir(), "placements.csv")
	command(t, "replay", "--nodes", file(t, "nodes.csv", nodes), "--devices", "dra", "--jobs", file(t, "jobs.csv", jobs), "--placements", out).finish(t, 0)
	var got, paired []string
	for _, p := range readPlacements(t, out) {
		if p.job == "pair" {
			paired = append(paired, p.gpus...)
		} else if p.job != "first" {
			p.job = "share"
		}
		got = append(got, p.job+" "+p.node)
	}
	slices.Sort(got)
	slices.Sort(paired)
	if !slices.Equal(got, want) || !slices.Equal(paired, []string{"0", "1", "2", "3"}) {
		t.Errorf("the runs are %q, want %q; the pair has GPUs %q", got, want, paired)
	}
}

const queueHead = "---\napiVersion: muster.dev/v1alpha1\nkind: Queue\n"

// The borrower never answers its notice of hours, so only a compressed reclaimWithin lets the owner in before the test
// gives up.
func TestAReplayedBorrowerYieldsAndStartsAgain(t *testing.T) {
	queues := file(t, "queues.yaml", queueHead+"metadata: {name: owners}\nspec: {quota: {gpu: 16}}\n")
	jobs := file(t, "jobs.csv", "name,queue,submit,duration,gpus,checkpoint-timeout\nborrower,Guests,0,,16,8000000\nowner,owners,2000,100,8,\n")
	out := filepath.Join(t.TempDir(), "placements.csv")
	output := command(t, "replay", "--nodes", file(t, "nodes.csv", "name\na\nb\n"), "--jobs", jobs, "--queues", queues, "--speed", "400", "--placements", out).finish(t, 0)
	contains(t, output, "Evicted: 1 gang (1 Reclaimed), 2 pods in all.", "--queues does not declare them: Guests.")
	var order []string
	for _, p := range readPlacements(t, out) {
		order = append(order, p.job)
	}
	if want := []string{"borrower", "borrower", "owner", "borrower", "borrower"}; !slices.Equal(order, want) {
		t.Errorf("the runs are of %q, want %q", order, want)
	}
}

func TestAQueueThatTheCRDRefusesIsNamed(t *testing.T) {
	queues := file(t, "queues.yaml", queueHead+"metadata: {name: a}\n"+queueHead+"metadata: {name: b}\nspec: {quota: {gpu: 9}, limit: {gpu: 8}}\n")
	jobs := file(t, "jobs.csv", "name,submit,duration,gpus\na,0,1,1\n")
	output := command(t, "replay", "--nodes", file(t, "nodes.csv", replayNodes), "--jobs", jobs, "--queues", queues, "--scheduler", "none").finish(t, 1)
	contains(t, output, "queues.yaml, document 2: ", "quota must not exceed limit")
}

func TestAJobThatNeverFitsIsNamed(t *testing.T) {
	jobs := file(t, "jobs.csv", "name,submit,duration,gpus\nhuge,0,1,64\nsmall,0,1,1\n")
	earlier := file(t, "placements.csv", "earlier results")
	output := command(t, "replay", "--nodes", file(t, "nodes.csv", replayNodes), "--jobs", jobs, "--placements", earlier).finish(t, 1)
	contains(t, output, "FAILED  every job ran", "huge can never fit", "At the peak 1 of 28 GPUs")
	if text, err := os.ReadFile(earlier); err != nil || string(text) != "earlier results" {
		t.Errorf("the earlier placements became %q, %v", text, err)
	}
}

func TestBadInputIsRefusedBeforeAnythingStarts(t *testing.T) {
	nodes, jobs := file(t, "nodes.csv", replayNodes), file(t, "jobs.csv", "name,submit,duration,gpus\na,0,1,1\n")
	for want, args := range map[string][]string{
		`bad.csv, line 3, column "duration": "soon" is not a number`: {"--jobs", file(t, "bad.csv", "name,submit,duration,gpus\na,0,1,1\nb,0,soon,1\n")},
		"bad.yaml, document 1: is not of kind Queue":                 {"--jobs", jobs, "--queues", file(t, "bad.yaml", "kind: Pod\n")},
		"--placements: open":          {"--jobs", jobs, "--placements", filepath.Join(t.TempDir(), "missing", "out.csv")},
		"is an input of this replay":  {"--jobs", jobs, "--placements", jobs},
		"--speed must be between":     {"--jobs", jobs, "--speed", "0"},
		`--scheduler: exec: "nosuch"`: {"--jobs", jobs, "--scheduler", "nosuch"},
	} {
		output := command(t, append([]string{"replay", "--nodes", nodes}, args...)...).finish(t, 1)
		contains(t, output, want)
		if strings.Contains(output, "Starting") {
			t.Errorf("a control plane was started for %v", args)
		}
	}
}
