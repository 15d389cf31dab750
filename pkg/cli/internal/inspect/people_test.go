package inspect

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
	fake "github.com/muster-scheduler/muster/pkg/internal/view/overview/overviewtest"
)

func expected(median, p90 time.Duration) string {
	return fmt.Sprintf("expectedStart: {median: %q, p90: %q}", fake.Ago(-median), fake.Ago(-p90))
}

// team has a department that is on hold and out of budget, and a gang in each state that people bring about.
func team(t *testing.T) *scene {
	s := &scene{Cluster: fake.New(t)}
	budget := func(spent float64, reason string) string {
		return fmt.Sprintf(`spec: {budget: {gpuHours: 1000, period: Month}}, status: {budget: {spentGPUHours: %g, periodEnd: "2030-02-01T00:00:00Z"},
			conditions: [{type: Valid, reason: Valid}, {type: WithinBudget, reason: %s}]}`, spent, reason)
	}
	s.Queue("research", "", 16, 16, 8, budget(1020, v1alpha1.BudgetSpent), "spec: {hold: true, maxPriority: 50}")
	s.Queue("vision", "research", 8, 8, 8, budget(999.9, v1alpha1.BudgetLow), "spec: {perUserLimit: {gpu: 8}}")
	s.Queue("speech", "", 8, 8, 0, "spec: {budget: {gpuHours: 0.5, period: Day}, perUserLimit: {gpu: 25%, cpu: 64}}")
	s.Booking("deadline", 24*time.Hour, v1alpha1.BookingAccepted)
	s.Booking("clash", 25*time.Hour, v1alpha1.BookingRefused, "status: {reason: OverlapsBooking}")
	line := func(entries string) string {
		return "waiting: {code: NotEnoughGPUs, reason: Unschedulable, " + entries + "}"
	}
	s.Gang("train", v1alpha1.GangQueued, "user: 王芳, priority: 50", fake.Pending(1, 8), line("position: 1"), expected(3*time.Hour, 9*time.Hour),
		"timeLimit: {limit: 200h, used: 199h}").Spec.Priority = new(int32(500))
	s.Gang("late", v1alpha1.GangQueued, `user: "bob\e[2J"`, fake.Pending(1, 8), line("behind: 20"))
	s.Gang("paused", v1alpha1.GangHeld, "user: bob", fake.Pending(1, 8), "waiting: {code: Held, reason: Held}", expected(time.Hour, time.Hour)).Spec.Hold = true
	s.Gang("overran", v1alpha1.GangHeld, "user: bob", fake.Pending(1, 8), "waiting: {code: TimeLimitReached, reason: Held}, timeLimit: {limit: 90m, used: 91m}")
	s.Gang("runs", v1alpha1.GangRunning, "user: bob, priority: 7", fake.Placed(1, 8), fmt.Sprintf("timeLimit: {limit: 1h, ends: %q}", fake.Ago(-50*time.Minute))).Spec.Hold = true
	return s
}

func TestWhyTellsOfPeopleAndTime(t *testing.T) {
	s := team(t)
	s.Namespace = "team"
	for name, wants := range map[string][]string{
		"train": {
			"User 王芳", "Start median in 3h (2030-01-01T15:00:00Z); 90th percentile in 9h (2030-01-01T21:00:00Z)", "Time limit 200h; 1h left, and waiting takes none of it",
			"Priority 50 counts: muster prioritize has set 500, and queue research has a maxPriority of 50",
			"Per user vision lets each user hold at most gpu=8",
			"Budget vision has spent 999.9 of the month's 1000 GPU-hours (99%), and is running low; renewed in 30d (2030-02-01T00:00:00Z)",
			"Booking deadline gives vision 128 GPUs from 2030-01-02T12:00:00Z to 2030-01-04T12:00:00Z",
			"Queue hold research is on hold", "Budget research has spent 1020 of the month's 1000 GPU-hours (102%), so it has no quota", "!clash", "!To resume",
		},
		"late":    {`User bob\x1b[2J`, "Start unknown", "!Time limit", "!Priority"},
		"paused":  {"Gang paused is on hold", "To resume muster resume gang/paused -n team", "!median"},
		"overran": {"Gang overran is held", "Time limit 1h30m, which has been reached", "To resume muster resume gang/overran -n team", "!Start"},
		"runs":    {"has been running", "Time limit 1h; 50m left, until 2030-01-01T12:50:00Z", "Priority 7", "Hold its pods that have nodes stay", "muster resume gang/runs"},
	} {
		s.asked.name = name
		inOrder(t, s.why(t), wants)
	}
}

func TestTablesOfPeopleAndTime(t *testing.T) {
	s := team(t)
	s.Namespace = "team"
	o := s.Build()
	sameTable(t, listQueues(o.Queues, false), `
NAME        QUOTA   ENTITLED   ALLOCATED   BORROWED   LIMIT   WAITING   GANGS   STATE                    INELIGIBLE   PER-USER         BUDGET       SPENT
research    16      16         8           0          -       0         0       Valid,Held,BudgetSpent   unknown      -                1000/Month   102%
└─ vision   8       8          8           0          -       0         0       Valid,Held,BudgetLow     unknown      8                1000/Month   99%
speech      8       8          0           0          -       0         0       Valid                    unknown      cpu=64,gpu=25%   0.5/Day      unknown
`)
	sameTable(t, show.Result{Table: waitingTable(o)}, `
WAITING        QUEUE    GPUS   AGE   REASON          PLACE   START-P50   START-P90   USER
team/late      vision   8      10m   Unschedulable   >20     unknown     unknown     bob\x1b[2J
team/overran   vision   8      10m   Held            -       -           -           bob
team/paused    vision   8      10m   Held            -       -           -           bob
team/train     vision   8      10m   Unschedulable   1       3h          9h          王芳
`)
	var out strings.Builder
	err := writeStatus(&out, &s.Objects, o, false)
	if err != nil {
		t.Fatal(err)
	}
	inOrder(t, out.String(), []string{
		"3 declared; on hold: research", "2 waiting, 2 held, 1 running", "Budgets 3 declared; spent: research; running low: vision (99%)", "Bookings 1 accepted, 1 refused",
		"deadline vision 128 2030-01-02T12:00:00Z 2030-01-04T12:00:00Z Accepted -", "clash vision 128", "Refused OverlapsBooking",
	})
}

func TestAnEstimateThatHasPassedSaysSo(t *testing.T) {
	for age, want := range map[time.Duration]string{-time.Minute: "60s", 0: "now", overdueAfter: "now", time.Hour: "overdue"} {
		same(t, timeTo(fake.Now.Add(-age), fake.Now), "\n"+want)
	}
	same(t, timeTo(time.Time{}, fake.Now), "\nunknown")
}

func TestUserNamesASubmitterUnlessItChangesTheCredentials(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	err := os.WriteFile(path, []byte(`{current-context: a, contexts: [{name: a, context: {user: alice}}], users: [{name: alice}, {name: admin}]}`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"alice": "alice/", "bob": "bob/", "admin": "/admin"} {
		var submitter string
		cmd, connection := &cobra.Command{Run: func(*cobra.Command, []string) {}}, genericclioptions.NewConfigFlags(true)
		connection.AddFlags(cmd.Flags())
		cmd.SetArgs([]string{"--kubeconfig", path, "--user", name})
		cmd.SetErr(io.Discard)
		err := filterByUser(cmd, connection, &submitter).Execute()
		if err != nil {
			t.Fatal(err)
		}
		same(t, submitter+"/"+*connection.AuthInfoName, "\n"+want)
	}
}

func TestALimitThatCameLaterIsNotShownForPodsThatRun(t *testing.T) {
	g := &overview.Gang{Independent: true, Placed: 6, Unplaced: 2, TimeLimit: &v1alpha1.TimeLimit{Limit: metav1.Duration{Duration: time.Hour}}}
	_, left := timeLimitCells(g, time.Time{})
	if text := describeTimeLimit(g, time.Time{}); left != nothing || text != "1h for each pod that has yet to start; those that run have none" {
		t.Errorf("it says %q, with %q left", text, left)
	}
}
