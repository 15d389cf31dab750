package trace

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

const sacctNodesTable = "name,gpus,product\nn1,8,NVIDIA-A100-SXM4-80GB\nn2,8,NVIDIA-A100-SXM4-80GB\nn3,4,V100\nn4,4,NVIDIA-A10\n"

func readAccounting(t rapid.TB, text string) (*Workload, error) {
	t.Helper()
	fleet, err := ReadNodes("nodes.csv", strings.NewReader(sacctNodesTable))
	if err != nil {
		t.Fatal(err)
	}
	return ReadJobs("sacct.txt", strings.NewReader(text), fleet)
}

func describeRuns(workload *Workload) (lines []string) {
	for _, j := range workload.Jobs {
		line := fmt.Sprintf("%s at %s for %s: %d×%d %s %s", j.Name, j.Submit, j.Duration, j.Pods, j.GPUs, &j.CPU, &j.Memory)
		if j.Products != nil {
			line += fmt.Sprint(" ", j.Products)
		}
		for _, key := range []keys.Key{keys.Queue, keys.Gang, keys.Runtime} {
			if cell := j.keyCell(key); cell != "" {
				line += fmt.Sprintf(" %s=%s", strings.TrimPrefix(string(key), keys.Prefix), cell)
			}
		}
		lines = append(lines, line)
	}
	return lines
}

// The file is what sacct -a -P -D of Slurm 22.05 printed, on a cluster with make-believe GPUs.
func TestSacctAsSlurmPrintsIt(t *testing.T) {
	text, err := os.ReadFile("testdata/sacct.txt")
	if err != nil {
		t.Fatal(err)
	}
	want := []string{
		"1 at 0 for 10: 2×8000 1 100Gi [NVIDIA-A100-SXM4-80GB] queue=vision runtime=129600",
		"2 at 0 for 3: 5×1000 400m 400Mi [NVIDIA-A100-SXM4-80GB] queue=nlp-lab runtime=1800",
		"3 at 0 for 3: 1×1000 1 1536Mi queue=nlp-lab runtime=7200",
		"5+0 at 0 for 3: 1×2000 1 1000Mi [NVIDIA-A100-SXM4-80GB] queue=vision gang=5+",
		"5+1 at 0 for 3: 1×0 4 4000Mi queue=vision gang=5+",
		"7 at 0 for 2: 1×142 1 1000Mi queue=vision",
		"9 at 0 for 2: 1×428 1 1000Mi queue=vision",
		"4_0 at 0 for 2: 1×1000 1 1000Mi [V100] queue=vision",
		"12 at 1 for 6: 1×0 1 1000Mi queue=nlp-lab",
		"4_1 at 3 for 2: 1×1000 1 1000Mi [V100] queue=vision",
		"4_2 at 7 for 2: 1×1000 1 1000Mi [V100] queue=vision",
		"13 at 9 for 1: 1×1000 1 1000Mi [NVIDIA-A100-SXM4-80GB] queue=nlp-lab",
		"16 at 34 for 15: 2×8000 1 1000Mi [NVIDIA-A100-SXM4-80GB] queue=vision",
	}
	notes := []string{
		"sacct.txt: jobs read from sacct: 13.",
		"sacct.txt: left out as steps, which run within their jobs: 16.",
		"sacct.txt: left out because they never started, or ran for under a second: 3.",
		"sacct.txt: left out because they use shards or MPS, whose part of a GPU sacct does not give: 1.",
		"sacct.txt: still running, and given the time that they had run: 1.",
		"sacct.txt: given smaller pods, since their GPUs do not divide evenly among their nodes: 1.",
		"sacct.txt: without GPUs, and run on these nodes too unless sacct -r keeps to the GPU partitions: 1.",
		`sacct.txt: no node's product matches these GPU types, so their jobs take any: "1g.10gb", "3g.40gb".`,
		`sacct.txt: renamed to suit a Queue: "nlp_lab" to nlp-lab.`,
	}
	trailingBars := strings.Replace(strings.ReplaceAll(string(text), "\n", "|\n"), "two|\n", "two\n", 1)
	for _, text := range []string{string(text), trailingBars} {
		workload, err := readAccounting(t, text)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, describeRuns(workload)) + cmp.Diff(notes, workload.Warnings); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

const (
	sacctHeader = "JobID|Submit|Elapsed|AllocTRES"
	noon        = "2025-03-31T12:00:00"
)

func TestSacctForms(t *testing.T) {
	for name, tc := range map[string]struct {
		text string
		want []string
		note string
	}{
		"lengths of time": {
			text: sacctHeader + "|Timelimit\n1|NOON|2-01:00:00|gres/gpu=1|UNLIMITED\n2|NOON|05:30|gres/gpu=1|1:00:00\n3|NOON|00:10:29|gres/gpu=1|00:10:00\n4|NOON|00:00:01|gres/gpu=1|Partition_Limit\n",
			want: []string{"1 at 0 for 176400: 1×1000 0 0", "2 at 0 for 330: 1×1000 0 0 runtime=3600", "3 at 0 for 629: 1×1000 0 0 runtime=629", "4 at 0 for 1: 1×1000 0 0"},
		},
		"raw columns and Unix times": {
			text: "JobIDRaw|Submit|ElapsedRaw|TimelimitRaw|ReqTRES\n2|1743422460|90|2|gres/gpu=12\n1|1743422400|5|UNLIMITED|gres/gpu=1\n",
			want: []string{"1 at 0 for 5: 1×1000 0 0", "2 at 60 for 90: 2×8000 0 0 runtime=120"},
		},
		"End less Start": {
			text: "JobID|Submit|Start|End|AllocTRES\n1|NOON|2025-03-31T12:01:00|Unknown|gres/gpu=1\n2|NOON|NOON|2025-03-31T13:00:00|gres/gpu=1\n3|NOON|NOON|NOON|\n",
			want: []string{"1 at 0 for 3540: 1×1000 0 0", "2 at 0 for 3600: 1×1000 0 0"}, note: "never started, or ran for under a second: 1",
		},
		"other time formats": {
			text: sacctHeader + "\n1|04/01/25 12:00|00:01|gres/gpu=1\n2|03/31/25 12:00|00:01|gres/gpu=1\n3|Wed Apr  2 12:00:00 2025|00:01|gres/gpu=1\n",
			want: []string{"2 at 0 for 1: 1×1000 0 0", "1 at 86400 for 1: 1×1000 0 0", "3 at 172800 for 1: 1×1000 0 0"},
		},
		"other resources named gpu": {
			text: sacctHeader + "\n1|NOON|00:01|cpu=8,energy=1.5G,gres/gpu:a10=2,gres/gpumem=40G,gres/gpuutil=100,license/x@y=1,mem=1T,node=1\n",
			want: []string{"1 at 0 for 1: 1×2000 8 1Ti [NVIDIA-A10]"},
		},
		"MIG": {
			text: sacctHeader + "\n1|NOON|00:01|gres/gpu:a100_2g.20gb=2,gres/gpu=2,node=1\n2|NOON|00:01|gres/gpu:nvidia_a30_1g.6gb=1,gres/gpu=1\n3|NOON|00:01|gres/gpu:3g.40gb=3,node=1\n",
			want: []string{"1 at 0 for 1: 1×570 0 0 [NVIDIA-A100-SXM4-80GB]", "2 at 0 for 1: 1×250 0 0", "3 at 0 for 1: 1×2000 0 0"},
		},
		"GRES": {
			text: "JobID|Submit|Elapsed|AllocGRES|ReqGRES|NNodes|AllocCPUS|ReqMem\n1|NOON|00:01|gpu:8|gpu:8|2|16|4Gn\n2|NOON|00:01|7696487:2,nic:0||1|4|500Mc\n3|NOON|00:01|||1K|1024|0?\n4|NOON|00:01|gpu:v100:2||1|1|2G\n",
			want: []string{"1 at 0 for 1: 2×4000 8 4Gi", "2 at 0 for 1: 1×2000 4 2000Mi", "3 at 0 for 1: 1024×0 1 0", "4 at 0 for 1: 1×2000 1 2Gi [V100]"},
		},
		"GPUs that only GRES tracks": {
			text: sacctHeader + "|AllocGRES\n1|NOON|00:01|cpu=2,mem=256,node=1|gpu:2\n", want: []string{"1 at 0 for 1: 1×2000 2 256Mi"},
		},
		"GPUs that nothing tracks": {text: sacctHeader + "\n1|NOON|00:01|cpu=2,node=1\n", want: []string{"1 at 0 for 1: 1×0 2 0"}, note: "AccountingStorageTRES"},
		"a requeued job": {
			text: sacctHeader + "\n1|NOON|00:12|gres/gpu=1\n1|2025-03-31T12:00:15|00:20|gres/gpu=1\n",
			want: []string{"1 at 0 for 12: 1×1000 0 0", "1#2 at 15 for 20: 1×1000 0 0"}, note: "later runs under one ID, each taken as a job: 1",
		},
		"exports that overlap": {
			text: sacctHeader + "|State\n1|NOON|00:12|gres/gpu=1|RUNNING\n" + sacctHeader + "|State\n1|NOON|00:20|gres/gpu=1|COMPLETED\n",
			want: []string{"1 at 0 for 20: 1×1000 0 0"}, note: "repeats of other rows: 1",
		},
		"components agree": {
			text: sacctHeader + "|Partition|Timelimit\n1+0|NOON|00:01|gres/gpu=1|a|01:00\n1+1|NOON|00:01|cpu=1|b|02:00\n",
			want: []string{"1+0 at 0 for 1: 1×1000 0 0 queue=a gang=1+ runtime=120", "1+1 at 0 for 1: 1×0 1 0 queue=a gang=1+ runtime=120"},
		},
		"accounts stay apart": {
			text: sacctHeader + "|Account\n1|NOON|00:01|gres/gpu=1|a_b\n2|NOON|00:01|gres/gpu=1|a-b\n",
			want: []string{"1 at 0 for 1: 1×1000 0 0 queue=a_b", "2 at 0 for 1: 1×1000 0 0 queue=a-b"},
		},
		"bars in either of two columns": {
			text: "JobID|JobName|Account|Submit|Elapsed|Constraints|AllocTRES\n1|\"x|y|a|NOON|00:01||gres/gpu=1\n2|x|b|NOON|00:01|a100|v100|gres/gpu=1\n",
			want: []string{"1 at 0 for 1: 1×1000 0 0 queue=a", "2 at 0 for 1: 1×1000 0 0 queue=b"},
		},
		"saved by a spreadsheet": {
			text: "Usage in March\n\nJob ID,SUBMIT,elapsed,Alloc TRES,Account\r\n1,3/31/2025 12:00,0:00:05,\"cpu=2,gres/gpu=1\",Vision\r\n",
			want: []string{"1 at 0 for 5: 1×1000 2 0 queue=vision"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			workload, err := readAccounting(t, strings.ReplaceAll(tc.text, "NOON", noon))
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(tc.want, describeRuns(workload)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if notes := strings.Join(workload.Warnings, "\n"); !strings.Contains(notes, tc.note) {
				t.Errorf("%q is missing from:\n%s", tc.note, notes)
			}
		})
	}
}

func TestBadSacct(t *testing.T) {
	for name, tc := range map[string]struct{ text, want string }{
		"default columns": {
			"JobID|JobName|Partition|Account|AllocCPUS|State|ExitCode\n1|x|gpu|a|2|COMPLETED|0:0\n",
			"sacct.txt, line 1: this output of sacct lacks Submit, Elapsed, AllocTRES; " + sacctAdvice,
		},
		"without -P":       {"JobID           JobName \n------------ ---------- \n1                 train \n", "without -P"},
		"with -n":          {"1|NOON|00:01|cpu=1,node=1\n", "leaves out the header"},
		"relative times":   {sacctHeader + "\n1|Ystday 12:00|00:01|cpu=1\n", `line 2, column "Submit": "Ystday 12:00" is neither a Unix time nor a whole date`},
		"a date of digits": {sacctHeader + "\n1|20250331|00:01|cpu=1\n", "is neither a Unix time"},
		"clocks go back":   {"JobID|Submit|Start|End|AllocTRES\n1|NOON|NOON|2025-03-31T11:30:00|cpu=1\n", `column "End"`},
		"a part of a day":  {sacctHeader + "\n1|NOON|0.25|cpu=1\n", `column "Elapsed": "0.25" is not a length of time`},
		"cut short":        {sacctHeader + "\n1|NOON\n", `line 2, column "Elapsed": missing`},
		"no resources":     {sacctHeader + "\n1|NOON|00:01\n", `column "AllocTRES": is empty, though the job ran`},
		"cut in a list":    {sacctHeader + "\n1|NOON|00:01|cpu=1,gres/g\n", "is not a list such as"},
		"no amount":        {sacctHeader + "\n1|NOON|00:01|gres/gpu=many\n", "has no amount for gres/gpu"},
		"no ID":            {sacctHeader + "\nTotal|NOON|00:01|cpu=1\n", `"Total" is not a job's ID`},
		"too large":        {sacctHeader + "\n1|NOON|00:01|node=16385\n", "past the limit of 16384 nodes"},
		"commas":           {"JobID,Submit,Elapsed,AllocTRES\n1,NOON,00:01,cpu=1,gres/gpu=1\n", "the row has 5 cells and the header has 4"},
		"unclear bars":     {"JobID|JobName|Account|Comment|Submit|Elapsed|AllocTRES\n1|x|y|a|z|NOON|00:01|cpu=1\n", "not clear which of them hold a bar"},
		"our own table":    {"JobID,submit,duration,gpus\n1,0,1,1\n", `the header has no column "name"`},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := readAccounting(t, strings.ReplaceAll(tc.text, "NOON", noon)); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got error %v, want one with %q", err, tc.want)
			}
		})
	}
}

func TestSacctKeepsEveryGPU(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.IntRange(1, 64).Draw(t, "nodes")
		gpus, name := rapid.IntRange(nodes, 8*nodes).Draw(t, "gpus"), rapid.StringMatching(`[a-z0-9|",= ]{0,12}`).Draw(t, "name")
		workload, err := readAccounting(t, fmt.Sprintf("JobID|JobName|Submit|Elapsed|AllocTRES\n1|%s|%s|00:01|gres/gpu=%d,node=%d\n", name, noon, gpus, nodes))
		if err != nil {
			t.Fatal(err)
		}
		if job := workload.Jobs[0]; job.Pods*job.GPUs.Devices() != gpus || job.Pods < nodes || gpus%nodes == 0 && job.Pods != nodes {
			t.Errorf("%d GPUs on %d nodes became %d × %d", gpus, nodes, job.Pods, job.GPUs.Devices())
		}
	})
}
