package trace

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

const headerWithNote = "name,submit,duration,gpus,note\n"

func jobsError(text string) error {
	_, err := ReadJobs("f", strings.NewReader(text), &Fleet{})
	return err
}

func nodesError(text string) error {
	_, err := ReadNodes("f", strings.NewReader(text))
	return err
}

func queuesError(text string) error {
	_, err := ReadQueues("f", strings.NewReader(text))
	return err
}

func TestInputPastALimitIsRefusedInLittleMemory(t *testing.T) {
	const listed = "kind: Node\nmetadata: {name: a}\nstatus: {capacity: {cpu: '1e-999999999'}, allocatable: {%s}}"
	commas := strings.Repeat(",", 20<<20)
	for _, test := range []struct {
		read       func(string) error
		text, want string
	}{
		{jobsError, commas, "f, line 1: longer than the limit of 1 MiB for one line"},
		{jobsError, headerWithNote + "a,0,1,1\r\n" + commas, "f, line 3: longer than the limit of 1 MiB"},
		{jobsError, "JobID|Submit|Elapsed|AllocTRES\r" + strings.Repeat("|", 20<<20), "f, line 2: longer than the limit of 1 MiB"},
		{jobsError, headerWithNote + "a,0,1,1\nb,0,1,1,\"" + strings.Repeat("c,0,1,1\n", 1<<19), "f, line 3: the row is longer than the limit of 1 MiB"},
		{jobsError, "name,submit,duration,gpus\n" + strings.Repeat("a,0,1,1\n", MaxJobs+1), "f, line 1000002: more rows than the limit"},
		{nodesError, "name\n" + commas, "f, line 2: longer than the limit of 1 MiB"},
		{nodesError, `{"items": [{}` + strings.Repeat(",{}", 1<<20) + "]}", "past the limit of 20000 nodes"},
		{nodesError, fmt.Sprintf(listed, "cpu: '1e-999999999'"), `status.allocatable[cpu]: "1e-999999999" has a power of ten`},
		{nodesError, fmt.Sprintf(listed, "nvidia.com/gpu: '1e30'"), "GPUs; the limit is 1024"},
		{queuesError, commas, "f: larger than the limit of 16 MiB"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := test.read(test.text)
		runtime.ReadMemStats(&after)
		// This counts what is freed at once, too. To keep the rows would take gigabytes.
		allocated := (after.TotalAlloc - before.TotalAlloc) >> 20
		if !strings.Contains(fmt.Sprint(err), test.want) || allocated > 300 {
			t.Errorf("%.60q: got %v after allocating %d MiB, want %s", test.text, err, allocated, test.want)
		}
	}
}

func TestLongLinesWithinTheLimitAreRead(t *testing.T) {
	note := strings.Repeat("x", MaxLineBytes-len("a,0,1,1,"))
	workload, err := ReadJobs("f", strings.NewReader(headerWithNote+"a,0,1,1,"+note+"\nb,0,1,1,"+note+"\nc,0,1,1"), &Fleet{})
	if err != nil || len(workload.Jobs) != 3 {
		t.Errorf("rows at the limit gave %v", err)
	}
	if jobsError(headerWithNote+"a,0,1,1,x"+note+"\n") == nil {
		t.Error("a row one byte past the limit is accepted")
	}
	fleet, err := ReadNodes("f", strings.NewReader(
		`{"items": [{"metadata": {"name": "a", "annotations": {"a": "`+note+note+`"}}, "status": {"allocatable": {"nvidia.com/gpu": "4"}}}]}`))
	if err != nil || fleet.GPUs() != 4 {
		t.Errorf("JSON on one line gave %v", err)
	}
}
