package simulate

import (
	"fmt"
	"html"
	"os"
	"slices"
	"strings"
	"testing"
)

const twoJobs = "name,submit,duration,gpus,queue\na,0,60,8,vision\nb,0,60,8,speech\n"

func queue(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: %s}, spec: {%s}}\n", name, spec)
}

// inFolder moves to a new folder with 16 GPUs in nodes.csv, twoJobs in jobs.csv, and the files, which may replace those.
func inFolder(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for _, set := range []map[string]string{{"nodes.csv": "name,gpus,product\nn1,8,H100\nn2,8,H100\n", "jobs.csv": twoJobs}, files} {
		for name, text := range set {
			if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func execute(args ...string) (stderr string, err error) {
	var figures, notes strings.Builder
	cmd := NewCommand()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetOut(&figures)
	cmd.SetErr(&notes)
	cmd.SetArgs(slices.Concat([]string{"--nodes", "nodes.csv", "--jobs", "jobs.csv"}, args))
	err = cmd.Execute()
	return notes.String(), err
}

func contents(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestWhatWillNotWorkAsWrittenIsNoted(t *testing.T) {
	crowd := twoJobs
	for i := range 12 {
		crowd += fmt.Sprintf("j%d,0,1,1,t%02d\n", i, i)
	}
	for name, c := range map[string]struct{ jobs, vision, want string }{
		"all is well":        {twoJobs + "c,0,1,1,\n", "quota: {gpu: 8, cpu: 100, memory: 1Ti}, limit: {gpu: 8}", ""},
		"a selector":         {twoJobs, "namespaceSelector: {matchLabels: {team: vision}}", ""},
		"letter case":        {twoJobs + "c,0,1,1,Vision\nd,0,1,1,<b>\n", "", `q.yaml does not declare these queues of jobs.csv: "<b>", "Vision" (it has "vision"). Here they run with no quota`},
		"many undeclared":    {crowd, "", `"t08", "t09", and 2 more. Here`},
		"an unknown column":  {strings.Replace(twoJobs, "queue", "team", 1), "", "Ignoring these columns of jobs.csv: team.\nNo job of jobs.csv names a queue"},
		"an unknown product": {twoJobs, "limit: {gpu/h100: 4}", "q.yaml, document 1: queue vision is UnknownProduct: no node has gpu/h100"},
		"too large":          {twoJobs, "quota: {gpu: 160}", "queue vision is QuotaTooLarge: its quota is 160 GPUs and the cluster has 16"},
		"no weight":          {twoJobs, "weight: 0", "queue vision is InvalidWeight"},
		"oversubscribed":     {twoJobs, "quota: {gpu: 12}", "q.yaml, document 2: queue speech is QuotaScaledDown"},
	} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, map[string]string{"jobs.csv": c.jobs, "q.yaml": queue("vision", c.vision) + queue("speech", "quota: {gpu: 8}"), "b.yaml": "stuck: {max: 0}"})
			notes, err := execute("--queues", "q.yaml", "--bounds", "b.yaml", "--report", "r.html")
			if err != nil || !strings.Contains(notes, c.want) || (notes == "") != (c.want == "") {
				t.Fatalf("got %q and %v, want %q", notes, err, c.want)
			}
			page := contents(t, "r.html")
			for note := range strings.Lines(notes) {
				if !strings.Contains(page, "<li>"+html.EscapeString(strings.TrimSpace(note))) {
					t.Errorf("the report lacks %q", note)
				}
			}
		})
	}
}

func TestAGateRefusesQueuesThatAClusterCouldNotUse(t *testing.T) {
	for want, queues := range map[string]string{
		"q.yaml has no queues": "# To do\n",
		"q.yaml, document 1: the quota of gpu is 9, above its limit of 8": queue("vision", "quota: {gpu: 9}, limit: {gpu: 8}"),
		"the parent is vision itself":                                     queue("vision", "parent: vision"),
		"the weight is negative":                                          queue("vision", "weight: -1"),
		"releaseIdle needs idleAfter":                                     queue("vision", "releaseIdle: true"),
		"q.yaml, document 1: namespaceSelector":                           queue("vision", "namespaceSelector: {matchExpressions: [{key: a, operator: Near}]}"),
		"undeclaredQueues is 1, above its max of 0":                       queue("vision", ""),
	} {
		inFolder(t, map[string]string{"q.yaml": queues, "b.yaml": "undeclaredQueues: {max: 0}"})
		if _, err := execute("--queues", "q.yaml", "--bounds", "b.yaml"); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	inFolder(t, map[string]string{"q.yaml": queue("vision", "") + queue("speech", ""), "b.yaml": "undeclaredQueues: {max: 0}"})
	if _, err := execute("--queues", "q.yaml", "--bounds", "b.yaml"); err != nil {
		t.Errorf("with every queue declared: %v", err)
	}
	if _, err := execute("--bounds", "b.yaml"); !strings.Contains(fmt.Sprint(err), "no ground for undeclaredQueues") {
		t.Errorf("with no --queues: %v", err)
	}
}

func TestNoFileIsOverwrittenOrSkipped(t *testing.T) {
	inFolder(t, nil)
	if err := os.Symlink("jobs.csv", "link.csv"); err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]string{
		"--placements ./jobs.csv":         "--placements would overwrite jobs.csv, the file of --jobs",
		"--report link.csv":               "--report would overwrite jobs.csv, the file of --jobs",
		"--placements out --report ./out": "--report would overwrite out, the file of --placements",
		"--bounds=":                       "--bounds is empty",
		"--queues=":                       "--queues is empty",
	} {
		if _, err := execute(strings.Fields(args)...); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
	if got := contents(t, "jobs.csv"); got != twoJobs {
		t.Errorf("jobs.csv has become %q", got)
	}
	for range 2 {
		if _, err := execute("--placements", "out.csv", "--report", "out.html"); err != nil {
			t.Errorf("an earlier run's outputs may be replaced, and got %v", err)
		}
	}
}

func TestATableWithOnlyAHeaderIsRefused(t *testing.T) {
	for _, table := range []string{"nodes", "jobs"} {
		inFolder(t, map[string]string{table + ".csv": "name,submit,duration,gpus\n"})
		if _, err := execute(); fmt.Sprint(err) != table+".csv has no "+table {
			t.Errorf("with no %s: %v", table, err)
		}
	}
}

func TestFaultsThatMissTheRunAreNoted(t *testing.T) {
	for day, want := range map[string]bool{"0.0001": false, "30": true} {
		inFolder(t, map[string]string{"f.json": `[{"node_id": "n1", "event_time": ` + day + `, "event_type": "fault_start"}]`})
		if notes, err := execute("--faults", "f.json"); err != nil || strings.Contains(notes, "No fault of f.json struck") != want {
			t.Errorf("on day %s: got %q and %v", day, notes, err)
		}
	}
}

func TestTheReportNamesItsFilesAndExplainsItsBaselines(t *testing.T) {
	inFolder(t, nil)
	if _, err := execute("--policy", "fifo", "--report", "r.html"); err != nil {
		t.Fatal(err)
	}
	const want = "From <code>nodes.csv</code>, <code>jobs.csv</code>. Under fifo, jobs start strictly in order of submission.</p>"
	if page := contents(t, "r.html"); !strings.Contains(page, want) {
		t.Errorf("the report lacks %q:\n%s", want, page)
	}
}

func TestAJobsOwnTimeLimitComesBeforeTheQueuesDefault(t *testing.T) {
	const sacct = "JobID|Account|Submit|Elapsed|Timelimit|AllocTRES\n1|vision|2025-03-31T12:00:00|02:00:00|%s|gres/gpu=1\n"
	for name, c := range map[string]struct {
		jobs    string
		stopped bool
	}{
		"a table's, long enough":  {"name,queue,submit,duration,gpus,time-limit\na,vision,0,2h,1,3h\n", false},
		"a table's, too short":    {"name,queue,submit,duration,gpus,time-limit\na,vision,0,1h,1,30m\n", true},
		"Slurm's":                 {fmt.Sprintf(sacct, "1-00:00:00"), false},
		"Slurm's, all of it used": {fmt.Sprintf(sacct, "02:00:00"), false},
		"none":                    {fmt.Sprintf(sacct, "UNLIMITED"), true},
	} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, map[string]string{"jobs.csv": c.jobs, "q.yaml": queue("vision", "defaultTimeLimit: 90m, maxTimeLimit: 48h"), "b.yaml": "stuck: {max: 0}"})
			if notes, err := execute("--queues", "q.yaml", "--bounds", "b.yaml"); (err != nil) != c.stopped {
				t.Fatalf("got %v and %q, where a stop is %t", err, notes, c.stopped)
			}
		})
	}
}

func TestAQueuesDelayStandsBesideItsFinishedAndStuckJobs(t *testing.T) {
	inFolder(t, map[string]string{"jobs.csv": twoJobs + "c,0,60,16,vision\nd,0,60,16,vision\ne,0,60,64,audio\n"})
	if _, err := execute("--policy", "static", "--report", "r.html"); err != nil {
		t.Fatal(err)
	}
	page := contents(t, "r.html")
	for _, want := range []string{"audio<td>- (0 finished, 1 stuck)<td>", "vision<td>0.02 h (3 finished)<td>"} {
		if !strings.Contains(page, want) {
			t.Errorf("the report lacks %q:\n%s", want, page)
		}
	}
}

func TestCostsAreCheckedAndStated(t *testing.T) {
	inFolder(t, nil)
	for args, want := range map[string]string{
		"--scatter-cost 15":       "such as 0.15 for 15%",
		"--scatter-cost -0.1":     "a fraction from 0",
		"--scatter-cost NaN":      "a fraction from 0",
		"--scatter-cost some":     "or a percentage such as 15%",
		"--report-saves":          "needs --checkpoint-every",
		"--checkpoint-every -30m": "give at least 1s",
	} {
		if _, err := execute(strings.Fields(args)...); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
	notes, err := execute("--scatter-cost", "15%", "--checkpoint-every", "30m", "--report", "r.html")
	if err != nil || !strings.Contains(notes, "--scatter-cost has no effect, since nodes.csv has no racks") {
		t.Errorf("got %q and %v", notes, err)
	}
	if page := contents(t, "r.html"); !strings.Contains(page, "after each 30 min of work") || !strings.Contains(page, "takes 15% longer") {
		t.Errorf("the report does not state the costs:\n%s", page)
	}
	inFolder(t, map[string]string{"nodes.csv": "name,gpus,rack,serial\nn1,8,r,x1\nn2,8,r,x2\n"})
	if notes, err := execute("--scatter-cost", "0.15"); err != nil || !strings.Contains(notes, "no two nodes share one") {
		t.Errorf("with a column of serial numbers: got %q and %v", notes, err)
	}
}
