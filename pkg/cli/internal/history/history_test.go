package history

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/ledger"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/cli/internal/times"
	fake "github.com/muster-scheduler/muster/pkg/internal/view/overview/overviewtest"
)

func TestMain(m *testing.M) {
	time.Local = time.UTC
	m.Run()
}

func TestLists(t *testing.T) {
	c := fake.New(t)
	c.Gang("train", v1alpha1.GangRunning, fake.OfJob("nightly", "1"), fmt.Sprintf(`user: "CN=张伟,O=lab", created: %q, gpus: {allocated: 8}, totals: {attempts: 5, gpuHours: 38},
		attempts: [{start: %q, end: %q, gpus: 8, gpuHours: 8, ended: Reclaimed, for: speech/asr}, {start: %[4]q, countedAt: %[4]q, gpus: 8}]`,
		fake.Ago(9*time.Hour), fake.Ago(3*time.Hour), fake.Ago(2*time.Hour), fake.Ago(30*time.Minute)))
	c.Gang("odd", v1alpha1.GangHeld, `user: "=cmd()\e[2J", reason: Held, gpus: {total: 2}`)
	for _, test := range []struct {
		options
		names        []string
		output, want string
	}{
		{want: `NAME USER QUEUE PHASE GPUS START END ATTEMPTS GPU-HOURS REASON train CN=张伟,O=lab vision Running 8 - - 5 42.00 - odd =cmd()\x1b[2J vision Held 2 - - 0 0.00 Held`},
		{options: options{attempts: true}, names: []string{"job/nightly"}, want: "vision 1..3 - - - 30.00 - train CN=张伟,O=lab vision 4 8 2030-01-01T09:00 2030-01-01T10:00 8.00 Reclaimed train CN=张伟,O=lab vision 5 8 2030-01-01T11:30 - 4.00 -"},
		{output: "csv", want: `namespace,name,object,user,queue,phase,gpus,submitted,start,end,attempts,gpu_hours,reason team,train,train,"CN=张伟,O=lab",vision,Running,8,2030-01-01T03:00:00Z,,,5,42, team,odd,odd,'=cmd()\x1b[2J,vision,Held,2,2030-01-01T11:50:00Z,,,0,0,Held`},
		{options: options{users: []string{"CN=张伟,O=lab"}}, output: "jsonpath={.gpuHours} {.items[*].name} {.items[0].attempts[1].for}", want: "42 train speech/asr"},
		{options: options{users: []string{"bob,=cmd()\x1b[2J"}}, output: "jsonpath=[{.items[*].name}]", want: "[odd]"},
		{options: options{users: []string{"bob"}}, output: "jsonpath={.items}{.notes}", want: `[]["No gang matches."]No gang matches.`},
	} {
		var out strings.Builder
		cmd := &cobra.Command{}
		cmd.SetOut(&out)
		cmd.SetErr(&out)
		test.format = show.NewReportFormat(cmd)
		_ = cmd.Flags().Set("output", test.output) // It takes any text.
		l := ledger.New(c.Gangs, nil, ledger.Query{Period: times.Period{Since: fake.Now.Add(-24 * time.Hour), Until: fake.Now}, Namespace: "team"}, fake.Now)
		err := test.format.PrintReport(cmd, test.report(l, test.names))
		if err != nil || !strings.HasSuffix(strings.Join(strings.Fields(out.String()), " "), test.want) {
			t.Errorf("got %v and\n%s\nwant it to end in\n%s", err, &out, test.want)
		}
	}
}
