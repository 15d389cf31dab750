package trace

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

const jobsHeader = "name,submit,duration,gpus"

func readJobs(t *testing.T, text string) (*Workload, error) {
	t.Helper()
	fleet, err := ReadNodes("nodes.csv", strings.NewReader("name,gpus,product,spine,rack\na,8,H100,s,r\nb,8,H100\nc,8,H100\nd,16,H100\ne,4,T4\n"))
	if err != nil {
		t.Fatal(err)
	}
	return ReadJobs("jobs.csv", strings.NewReader(text), fleet)
}

func TestReadJobs(t *testing.T) {
	for name, tc := range map[string]struct {
		text string
		want []string
	}{
		"order of submission": {
			jobsHeader + "\nlate,9,,1\nb,2.5,60,0.25\na,2.5,0,0\n",
			[]string{"b at 2.5 for 60: 1×250 0 0 []", "a at 2.5 for 0: 1×0 0 0 []", "late at 9 for : 1×1000 0 0 []"},
		},
		"split into whole nodes of the usual size": {
			jobsHeader + ",pods,cpu,product\nfits,0,1,16,,8,\nlarge,0,1,28,,8,\nsmall-nodes,0,1,8,,8,T4\nas-told,0,1,32,1,8,T4 | H100\n",
			[]string{"fits at 0 for 1: 1×16000 8 0 []", "large at 0 for 1: 4×8000 2 0 []", "small-nodes at 0 for 1: 2×4000 4 0 [T4]", "as-told at 0 for 1: 1×32000 8 0 [T4 H100]"},
		},
		"ITP headers": {"job_id,submission_time,duration,num_gpu\nx,5,600,2\n", []string{"x at 5 for 600: 1×2000 0 0 []"}},
		"Philly headers": {
			"timestamp,duration,num_gpus,gpu_time,cluster\n2020-01-02 00:00:10,5.0,1,5.0,red\n2020-01-01 23:59:00,7.0,2,14.0,blue\n",
			[]string{"job-2 at 0 for 7: 1×2000 0 0 []", "job-1 at 70 for 5: 1×1000 0 0 []"},
		},
		"openb headers": {
			"name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time,scheduled_time\n" +
				"a,500,1024,1,300,T4,10,100,40\nb,1000,2048,2,1000,,20,50,\nc,1000,0,0,0,,30,30,30\n",
			[]string{"a at 10 for 60: 1×300 500m 1Gi [T4]", "b at 20 for 30: 1×2000 1 2Gi []", "c at 30 for 0: 1×0 1 0 []"},
		},
		"openb without times": {"name,cpu_milli,memory_mib,num_gpu,gpu_milli\na,500,1024,1,1000\n", []string{"a at 0 for : 1×1000 500m 1Gi []"}},
		"spellings of dates": {
			jobsHeader + "\na,2020-01-02T00:00:00Z,1,1\nb,2020/1/2 0:01,1,1\nc,02.01.2020 00:02:00,1,1\nd,2020-01-02T01:03:00.5+01:00,1,1\ne,2 Jan 2020 12:04 AM,1,1\n",
			[]string{"a at 0 for 1: 1×1000 0 0 []", "b at 60 for 1: 1×1000 0 0 []", "c at 120 for 1: 1×1000 0 0 []", "d at 180.5 for 1: 1×1000 0 0 []", "e at 240 for 1: 1×1000 0 0 []"},
		},
		"a later row puts the month first": {
			jobsHeader + "\na,4/1/2025 14:05,1,1\nb,3/31/2025 14:05,1,1\nc,4/2/25 2:05 PM,1,1\n",
			[]string{"b at 0 for 1: 1×1000 0 0 []", "a at 86400 for 1: 1×1000 0 0 []", "c at 172800 for 1: 1×1000 0 0 []"},
		},
		"a later row puts the day first": {
			jobsHeader + "\na,01/04/2025,1,1\nb,31/03/2025,1,1\n",
			[]string{"b at 0 for 1: 1×1000 0 0 []", "a at 86400 for 1: 1×1000 0 0 []"},
		},
		"spellings of durations": {
			jobsHeader + "\na,0,1:00:00,1\nb,0,2h,1\nc,0,36:01:02.5,1\n",
			[]string{"a at 0 for 3600: 1×1000 0 0 []", "b at 0 for 7200: 1×1000 0 0 []", "c at 0 for 129662.5: 1×1000 0 0 []"},
		},
		"products in any case": {jobsHeader + ",product\na,0,1,8,t4|A10\n", []string{"a at 0 for 1: 2×4000 0 0 [T4 A10]"}},
		"spellings of numbers": {
			"name;submit;duration;gpus\na;1 200;1.234,5;0,125\nb;1,200,000;1e3;2.0\n",
			[]string{"a at 1200 for 1234.5: 1×125 0 0 []", "b at 1200000 for 1000: 1×2000 0 0 []"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			workload, err := readJobs(t, tc.text)
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, j := range workload.Jobs {
				got = append(got, fmt.Sprintf("%s at %s for %s: %d×%d %s %s %v", j.Name, j.Submit, j.Duration, j.Pods, j.GPUs, &j.CPU, &j.Memory, j.Products))
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestKeyColumns(t *testing.T) {
	got, err := readJobs(t, jobsHeader+",Queue,muster.dev/topology-required,Segment Size,preemptible,runtime,role,priority,owner\na,0,1,1,vision,rack,2.0,FALSE,90,,-3,ann\n")
	if err != nil {
		t.Fatal(err)
	}
	want := &Workload{Ignored: []string{"owner"}, Jobs: []Job{{
		Name: "a", Duration: 1, Pods: 1, GPUs: GPU, Priority: -3,
		Settings: map[keys.Key]string{keys.Queue: "vision", keys.TopologyRequired: "rack", keys.SegmentSize: "2", "muster.dev/preemptible": "false"},
		Times:    map[keys.Key]Seconds{"muster.dev/runtime": 90},
	}}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestDatesAsDaysGetAWarning(t *testing.T) {
	for rows, want := range map[string][]string{
		"\na,0,1,1\nb,45748.375,1,1\n": nil,
		"\na,45747.5,1,1\nb,45748.375,1,1\n": {
			`jobs.csv: column "submit" is read as seconds. If it is a spreadsheet's count of days, format it as a date and time.`,
		},
	} {
		workload, err := readJobs(t, jobsHeader+rows)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, workload.Warnings); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestBadJobs(t *testing.T) {
	for name, tc := range map[string]struct{ text, want string }{
		"no duration column": {"name,submit,gpus\na,0,1\n", `the header has no column "duration"`},
		"cut short":          {jobsHeader + "\na,0\n", `jobs.csv, line 2, column "duration": missing`},
		"no GPUs":            {jobsHeader + "\na,0,1,\n", `column "gpus": is empty`},
		"one and a half":     {jobsHeader + "\na,0,1,1.5\n", "neither a whole number nor a share"},
		"NaN":                {jobsHeader + "\na,0,NaN,1\n", `"NaN" is not a number`},
		"negative":           {jobsHeader + "\na,0,-1,1\n", "is not between 0 and"},
		"milliseconds":       {jobsHeader + "\na,1700000000000,1,1\n", "is not between 0 and"},
		"ambiguous comma":    {jobsHeader + "\na,0,\"3,600\",1\n", "decimal mark or a thousands separator"},
		"ambiguous point":    {"name;submit;duration;gpus\na;0;3.600;1\n", "decimal mark or a thousands separator"},
		"ambiguous date":     {jobsHeader + "\na,01/02/2024,1,1\n", "the day or the month first"},
		"both orders":        {jobsHeader + "\na,3/31/2025,1,1\nb,31/3/2025,1,1\n", "the day first on line 3 and the month first on line 2"},
		"short year":         {jobsHeader + "\na,25/03/31,1,1\n", "the day or the year first"},
		"hours or minutes":   {jobsHeader + "\na,0,1:30,1\n", `"1:30" is not a number of seconds`},
		"negative span":      {jobsHeader + "\na,0,-2h,1\n", "is not between 0 and"},
		"required level": {jobsHeader + ",topology-required\na,0,1,1,row\n",
			`jobs.csv, line 2, column "topology-required": "row" is neither a level nor a label of any node; the levels are spine, rack`},
		"preferred level":   {jobsHeader + ",topology-preferred\na,0,1,1,row\n", `column "topology-preferred": "row" is neither`},
		"segment level":     {jobsHeader + ",segment-topology\na,0,1,1,row\n", `column "segment-topology": "row" is neither`},
		"dates and seconds": {jobsHeader + "\na,2024-01-02,1,1\nb,5,1,1\n", `line 3, column "submit": "5" is not a date`},
		"dates as days":     {"timestamp,duration,num_gpus,gpu_time\n43007.33,1,1,1\n", "count of days"},
		"too many pods":     {jobsHeader + ",pods\na,0,1,1,16385\n", `column "pods": "16385" is not between 1 and 16384`},
		"too many if split": {jobsHeader + "\na,0,1,131080\n", "takes 16385 pods; the limit is 16384"},
		"gang size":         {jobsHeader + ",gang-size\na,0,1,1,abc\n", `column "gang-size": "abc" is not a number`},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := readJobs(t, tc.text); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got error %v, want one with %q", err, tc.want)
			}
		})
	}
}

func TestWritePlacements(t *testing.T) {
	var got strings.Builder
	if err := WritePlacements(&got, []Placement{
		{Job: "a, b", Pod: 1, Node: "n", GPUs: GPUIndexes{0, 3}, Start: 1.5, End: 12000000},
		{Job: "=1+1", Node: "@n", Start: 2, End: Forever},
	}); err != nil {
		t.Fatal(err)
	}
	want := "job,pod,node,gpus,start,end\n\"a, b\",1,n,0|3,1.5,12000000\n'=1+1,0,'@n,,2,\n"
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
