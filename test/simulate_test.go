package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// decisions lists each job's runs in order, as the nodes of its pods.
func decisions(t *testing.T, path string) map[string][]string {
	t.Helper()
	runs := map[string][]string{}
	for _, p := range readPlacements(t, path) {
		runs[p.job] = append(runs[p.job], p.node)
	}
	return runs
}

// No two events of the trace are so close that the sandbox's delays could swap them. Real pods end one by one,
// so no node is left free with which a waiting gang could start on the first of them.
func TestTheSimulatorDecidesAsTheSandboxDoes(t *testing.T) {
	files := []string{
		"--nodes", file(t, "nodes.csv", "name,gpus,product,rack\na1,8,H100,a\na2,8,H100,a\nb1,8,H100,b\nb2,8,H100,b\nc1,4,T4,c\n"),
		"--queues", file(t, "queues.yaml", queue("owner", "quota: {gpu: 24}")+"\n---\n"+queue("guest", "quota: {gpu: 8}")),
		"--jobs", file(t, "jobs.csv", `name,queue,submit,duration,gpus,pods,product,priority
small,guest,0,,2,1,H100,1
lent,guest,1000,4000,8,2,,
cheap,guest,2000,,4,1,T4,1
own,owner,3000,2000,8,2,,
late,owner,4000,,8,1,,
`),
	}
	replayed, simulated := filepath.Join(t.TempDir(), "replayed.csv"), filepath.Join(t.TempDir(), "simulated.csv")
	command(t, slices.Concat([]string{"replay", "--speed", "500", "--placements", replayed}, files)...).finish(t, 0)
	output, err := exec.CommandContext(t.Context(), binary(t, "muster"), slices.Concat([]string{"simulate", "-o", "json", "--placements", simulated}, files)...).Output()
	check(t, err)
	var figures struct{ Finished, Running, EvictionsPer100 float64 }
	check(t, json.Unmarshal(output, &figures))
	if fmt.Sprint(figures) != "{2 3 20}" {
		t.Errorf("the figures are %s", output)
	}
	if diff := cmp.Diff(decisions(t, replayed), decisions(t, simulated)); diff != "" {
		t.Errorf("the sandbox and the simulator differ:\n%s", diff)
	}
}

func TestSimulateSummarizesAndRefuses(t *testing.T) {
	nodes, jobs := file(t, "nodes.csv", "name\na\n"), file(t, "jobs.csv", "name,submit,duration,gpus\nfirst,0,3600,8\nsecond,0,3600,8\nhuge,0,1,16\n")
	late := file(t, "late.csv", "name,submit,duration,gpus,gang\nearly,0,1,1,g\nlate,3600,1,1,g\n")
	faults := file(t, "faults.json", `[{"node_id": "a", "event_time": 0.01, "event_type": "fault_start"}, {"node_id": "a", "event_time": 1, "event_type": "fault_end"}]`)
	for _, c := range []struct {
		args  []string
		fails bool
		want  string
	}{
		{[]string{"--jobs", jobs}, false, "Finished 2 Left waiting 1 Peak allocation 100.0% Goodput 100.0% Mean delay 0.50 h"},
		{[]string{"--jobs", jobs}, false, `Job "huge" is left waiting: gang huge needs 16 GPUs (2 × 8)`},
		{[]string{"--jobs", jobs, "--drop"}, false, "Finished 1 Dropped 2"},
		{[]string{"--jobs", file(t, "bad.csv", "name,submit,duration,gpus\nj,0,soon,1\n")}, true, `bad.csv, line 2, column "duration"`},
		{[]string{"--jobs", jobs, "-o", "yaml"}, true, "it must be text or json"},
		{[]string{"--jobs", jobs, "--restart-cost", "-1s"}, true, "must not be negative"},
		{[]string{"--jobs", jobs, "--placements", filepath.Join(t.TempDir(), "no", "out.csv")}, true, "Finished 2"},
		{[]string{"--jobs", jobs, "--policy", "fifo,Static", "--policy", "fifo"}, false, "muster fifo static Finished 2 2 2"},
		{[]string{"--jobs", jobs, "--policy", "slurm"}, true, `"slurm" is not static, fifo, greedy or muster`},
		{[]string{"--jobs", jobs, "--faults", faults}, false, "Evictions per 100 jobs 0.0 Node faults 1 Jobs interrupted by faults 1"},
		{[]string{"--jobs", jobs, "--faults", jobs}, true, "jobs.csv: is not a JSON list"},
		{[]string{"--jobs", jobs, "--plan-for", "p50=1h"}, false, "Plan for p50=1h Fewest nodes 2 GPUs 16 Wait at p50 0.00 h Runs out first GPUs"},
		{[]string{"--jobs", late, "--plan-for", "p100=1m"}, true, "no fleet meets p100=1m: even on 8 nodes that wait is 1.00 h"},
		{[]string{"--jobs", jobs, "--plan-for", "95=1h"}, true, "must start with a percentile"},
		{[]string{"--jobs", jobs, "--plan-for", "p95=1"}, true, "must end with a wait"},
		{[]string{"--jobs", jobs, "--plan-for", "p95=1h", "--drop"}, true, "give one of them"},
		{[]string{"--jobs", jobs, "--config", faults}, true, "faults.json: "},
		{nil, true, "--nodes and --jobs are both needed"},
	} {
		output, err := exec.CommandContext(t.Context(), binary(t, "muster"), append([]string{"simulate", "--nodes", nodes}, c.args...)...).CombinedOutput()
		contains(t, strings.Join(strings.Fields(string(output)), " "), c.want)
		if (err != nil) != c.fails {
			t.Errorf("%v: %v", c.args, err)
		}
	}
}

func TestSimulateTakesAConfigurationAndWritesTheFirstPolicysPlacements(t *testing.T) {
	placements := filepath.Join(t.TempDir(), "out.csv")
	files := []string{
		"simulate", "-o", "json", "--placements", placements, "--nodes", file(t, "nodes.csv", "name\na\n"),
		"--queues", file(t, "queues.yaml", queue("owner", "quota: {gpu: 8}")),
		"--jobs", file(t, "jobs.csv", "name,queue,submit,duration,gpus\nlent,guest,0,7200,8\nown,owner,3600,60,8\n"),
	}
	dryRun := file(t, "config.yaml", `{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, profiles: [{pluginConfig: [{name: FairShare, args: {dryRun: true}}]}]}`)
	for flags, want := range map[string]string{
		"--policy greedy":        "{50 map[greedy:{0}]} 1",
		"--policy muster,greedy": "{50 map[greedy:{0}]} 2",
		"--config " + dryRun:     "{0 map[]} 1",
	} {
		output, err := exec.CommandContext(t.Context(), binary(t, "muster"), slices.Concat(files, strings.SplitN(flags, " ", 2))...).Output()
		check(t, err)
		var figures struct {
			EvictionsPer100 float64
			Baselines       map[string]struct{ EvictionsPer100 float64 }
		}
		check(t, json.Unmarshal(output, &figures))
		if got := fmt.Sprint(figures, len(decisions(t, placements)["lent"])); got != want {
			t.Errorf("%s: the evictions and the borrower's runs are %s, and not %s", flags, got, want)
		}
	}
}

// inspector shows the report on a narrow screen, and prints what the browser made of it.
const inspector = `<iframe src="/report" width="380" onload="
	const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
	const drawn = id => all('#' + id + ' .area').filter(area => area.getBoundingClientRect().height > 2).length;
	document.body.textContent = [
		'allocation', drawn('allocation'), 'waiting', drawn('waiting'), 'teams', drawn('teams'), 'quotas', all('.rule').length,
		'foreign', all('script, [src], [href]').length, 'overflows', page.documentElement.scrollWidth > page.documentElement.clientWidth,
		page.body.innerText.replace(/\s+/g, ' '),
	].join(' ');
"></iframe>`

func TestTheReportShowsInABrowser(t *testing.T) {
	browser, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("chromium is not on PATH")
	}
	check(t, err)
	const markup = `<img src=/leak></svg><script>x</script>`
	jobs := "name,queue,submit,duration,gpus\n" + markup + ",team-0,0,1,800\nodd," + markup + ",0,3600,8\n"
	for i := range 99 {
		jobs += fmt.Sprintf("j%d,team-%d,0,3600,8\n", i, i)
	}
	report := filepath.Join(t.TempDir(), "report.html")
	check(t, exec.CommandContext(t.Context(), binary(t, "muster"), "simulate", "--policy", "fifo", "--report", report, "--jobs", file(t, "jobs.csv", jobs),
		"--nodes", file(t, "nodes.csv", "name,gpus\na,8\nb,8\n"), "--queues", file(t, "queues.yaml", queue("team-0", "quota: {gpu: 8}"))).Run())
	page := read(t, report)
	if len(page) > 100<<10 {
		t.Errorf("the page has %d bytes", len(page))
	}
	var strays atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, found := map[string]string{"/": inspector, "/report": page, "/favicon.ico": ""}[r.URL.Path]
		if !found {
			strays.Add(1)
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		fmt.Fprint(w, body)
	}))
	defer server.Close()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + t.TempDir(), "--dump-dom", server.URL,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // It does not start as root otherwise.
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*hang)
	defer cancel()
	shown, err := exec.CommandContext(ctx, browser, args...).Output()
	check(t, err)
	contains(t, html.UnescapeString(string(shown)), "allocation 2 waiting 2 teams 100 quotas 1 foreign 0 overflows false",
		"muster fifo Finished 100 100 Left waiting 1 1", markup+" mean", `Job "`+markup+`" is left waiting under fifo`)
	if strays.Load() > 0 {
		t.Error("the page fetched something")
	}
}
