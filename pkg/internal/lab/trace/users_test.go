package trace

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestUsersAreRead(t *testing.T) {
	const accounting = "JobID|User|Submit|Elapsed|AllocTRES\n1|Alice|1750000000|00:01:00|gres/gpu=1\n1.batch||1750000000|00:01:00|gres/gpu=1\n2|李雷|1750000001|00:01:00|gres/gpu=1\n"
	for text, want := range map[string][]UserName{
		jobsHeader + "\na,0,1,1\n":                                                  {""},
		jobsHeader + ",User\na,0,1,1, Alice \nb,1,1,1\nc,2,1,1,007\n":               {"Alice", "", "007"},
		jobsHeader + ",muster.dev/user\na,0,1,1,'=a\nb,1,1,1,=a\nc,2,1,1,'t Hart\n": {"=a", "=a", "'t Hart"},
		accounting: {"Alice", "李雷"},
	} {
		workload, err := readJobs(t, text)
		if err != nil {
			t.Fatal(err)
		}
		var got []UserName
		for _, job := range workload.Jobs {
			got = append(got, job.User)
		}
		diff := cmp.Diff(want, got)
		if diff != "" || workload.Ignored != nil {
			t.Errorf("%q, with %q ignored:\n%s", text, workload.Ignored, diff)
		}
	}
	for _, cell := range []string{strings.Repeat("é", 127), "\"a\nb\"", "a\x1b[2J"} {
		_, err := readJobs(t, jobsHeader+",user\na,0,1,1,"+cell+"\n")
		if !strings.Contains(fmt.Sprint(err), `line 2, column "user"`) || !strings.Contains(fmt.Sprint(err), "at most 253 bytes on one line") {
			t.Errorf("%q: got %v", cell, err)
		}
	}
}

func TestUsersSurviveARoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		user := UserName(strings.TrimSpace(rapid.StringMatching(`'{0,2}[=+@-]?[\pL\pN\pS ,;|"'=]{0,20}`).Draw(t, "user")))
		if strings.IndexAny(user.cell(), "=+-@") == 0 {
			t.Fatalf("%q is written as a formula", user)
		}
		var table strings.Builder
		err := WriteJobs(&table, []Job{{Name: "a", Pods: 1, User: user}, {Name: "b", Pods: 1}})
		if err != nil {
			t.Fatal(err)
		}
		workload, err := ReadJobs("jobs.csv", strings.NewReader(table.String()), &Fleet{})
		if err != nil {
			t.Fatal(err)
		}
		if workload.Jobs[0].User != user || workload.Jobs[1].User != "" {
			t.Fatalf("got %q and %q from:\n%s", workload.Jobs[0].User, workload.Jobs[1].User, &table)
		}
	})
}
