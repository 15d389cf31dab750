package engine

import (
	"math"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

func (w *world) expectSpent(queue quota.Name, hours float64, level string) {
	w.t.Helper()
	w.run(publishedWithin)
	status := w.statuses[queue]
	// The status may be a minute behind.
	if got := status.Budget.SpentGPUHours; math.Abs(got-hours) > 0.3 || status.Conditions[1].Reason != level {
		w.t.Fatalf("%s has spent %v GPU-hours and says %s, want %v and %s", queue, got, status.Conditions[1].Reason, hours, level)
	}
}

func TestGPUBudget(t *testing.T) {
	const budget = "quota: {gpu: 16}, budget: {gpuHours: 100, period: Week}"
	t.Run("counts the queues below, and the time between two leaders", func(t *testing.T) {
		w := withQueues(t, 2, "dept: "+budget, "a: parent: dept", "b: parent: dept")
		w.submit(job("a", 1, 8).in("a"), job("b", 1, 2).in("b"))
		w.run(3 * time.Hour)
		w.expectSpent("dept", 30, v1alpha1.BudgetAvailable)
		w.now = w.now.Add(5 * time.Hour)
		w.crash()
		w.expectSpent("dept", 80, v1alpha1.BudgetLow)
		w.run(3 * time.Hour)
		w.expectSpent("dept", 110, v1alpha1.BudgetSpent)
		w.expectEvicted("")
		// The first of January 2030 is a Tuesday.
		w.run(time.Date(2030, 1, 7, 1, 0, 0, 0, time.UTC).Sub(w.now))
		w.expectSpent("dept", 10, v1alpha1.BudgetAvailable)
	})
	t.Run("starts again only for a period that began later", func(t *testing.T) {
		for _, c := range []struct {
			from, to v1alpha1.Period
			on       time.Time
			want     float64
		}{
			{v1alpha1.Month, v1alpha1.Week, time.Date(2030, 1, 29, 0, 0, 0, 0, time.UTC), 0},
			{v1alpha1.Week, v1alpha1.Month, time.Date(2030, 1, 29, 0, 0, 0, 0, time.UTC), 8},
			{v1alpha1.Month, v1alpha1.Week, time.Date(2030, 3, 26, 0, 0, 0, 0, time.UTC), 0}, // Both end on the first of April.
		} {
			w := withQueues(t, 1)
			w.now = c.on
			w.setQueue("lab", "budget: {gpuHours: 100, period: "+string(c.from)+"}")
			w.submit(job("j", 1, 8).in("lab"))
			w.run(time.Hour)
			w.setQueue("lab", "budget: {gpuHours: 100, period: "+string(c.to)+"}")
			w.expectSpent("lab", c.want, v1alpha1.BudgetAvailable)
		}
	})
	spent := func(t *testing.T) *world {
		w := withQueues(t, 2, "lab: "+budget, "other:")
		w.submit(job("spender", 2, 8).in("lab"))
		w.run(7 * time.Hour)
		return w
	}
	t.Run("once spent, leaves only what nobody else wants", func(t *testing.T) {
		w := spent(t)
		w.remove("spender-0", "spender-1")
		w.submit(sweep("lab", 2, 8).in("lab"), sweep("other", 2, 8).in("other"))
		w.run(time.Hour)
		w.expectRunning("lab=0 other=2")
		w.remove("other-0")
		w.run(0)
		w.expectRunning("lab=1")
	})
	t.Run("once spent, holds no room", func(t *testing.T) {
		w := spent(t)
		w.remove("spender-0", "spender-1")
		w.submit(job("small", 1, 8).in("other"), job("large", 2, 8).in("lab"))
		w.run(time.Hour)
		w.submit(job("later", 1, 8).in("other"))
		w.expectRunning("later=1")
	})
	t.Run("gives the quota back when it is raised", func(t *testing.T) {
		w := spent(t)
		w.remove("spender-0", "spender-1")
		w.submit(pinned(job("safe", 1, 8).in("lab")))
		w.expectSays("safe", "QueueLimit", "the budget of queue lab is spent")
		w.setQueue("lab", "quota: {gpu: 16}, budget: {gpuHours: 1000, period: Week}")
		w.expectSpent("lab", 112, v1alpha1.BudgetAvailable)
		w.expectRunning("safe=1")
	})
}

func TestEachAttemptIsCountedAndReportedOnce(t *testing.T) {
	w := withQueues(t, 2, "lab:")
	w.submit(job("j", 2, 8).size(1).asJob().in("lab").by("alice"))
	w.run(time.Hour)
	w.submit(job("urgent", 1, 8).in("lab").priority(9))
	w.publishAndCrash()
	w.run(time.Hour)
	w.submit(job("second", 1, 8).in("lab").priority(9))
	w.run(time.Hour)
	w.remove("second-0")
	w.run(30 * time.Minute)
	w.outcomes["j"] = v1alpha1.GangSucceeded
	w.succeed("j-0")
	w.remove("j-1")
	w.run(time.Hour)
	w.crash()
	w.run(time.Hour)

	var got []v1alpha1.Attempt
	for _, report := range w.attempts {
		if report.Gang == "j" && report.Account == (quota.Account{Queue: "lab", User: "alice"}) && report.Number == len(got)+1 {
			got = append(got, report.Attempt)
		}
	}
	near := func(got, want float64) bool { return math.Abs(got-want) < 0.01 }
	total := w.gangStatus("j").Totals.GPUHours
	if len(w.attempts) != 3 || len(got) != 2 || !near(got[0].GPUHours, 16+8) || !near(got[1].GPUHours, 4) || got[1].Ended != v1alpha1.AttemptSucceeded || !near(total, 28) {
		t.Fatalf("it has %v GPU-hours, and the reports are %+v", total, w.attempts)
	}
}

func TestHoursStayWithWhoRanThem(t *testing.T) {
	w := withQueues(t, 1, "lab:")
	w.submit(sweep("alice", 2, 8).in("lab"))
	w.run(time.Hour)
	// Its Job is being deleted, and the pod that waits loses the keys that it had from there.
	w.remove("alice-0")
	w.pods["alice-1"].Annotations = map[string]string{"muster.dev/queue": "missing"}
	w.announce(w.pods["alice-1"])
	w.run(publishedWithin)
	w.remove("alice-1")
	if s := w.gangStatus("alice"); s.User != "alice" || s.Queue != "lab" {
		t.Fatalf("its hours go to %s in queue %s", s.User, s.Queue)
	}
}

func TestAJobThatEndsWhileNobodyLeadsIsChargedUntilItsEnd(t *testing.T) {
	w := withQueues(t, 2, "dept: quota: {gpu: 16}, budget: {gpuHours: 50, period: Week}", "lab: parent: dept")
	w.submit(job("j", 1, 8).asJob().in("lab"), sweep("s", 2, 2).in("lab"))
	w.run(time.Hour)
	ended := metav1.NewTime(w.now.Add(time.Hour))
	for _, name := range []string{"j-0", "s-0"} {
		w.pods[name].Status.Phase = corev1.PodSucceeded
		w.pods[name].Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: ended}}}}
	}
	w.now = w.now.Add(5 * time.Hour)
	w.crash()
	w.run(time.Minute)
	w.expectSpent("dept", 2*8+2*2+6*2, v1alpha1.BudgetAvailable)
	if attempt := w.gangStatus("j").Attempts[0]; !attempt.End.Equal(&ended) || math.Abs(attempt.GPUHours-16) > 0.01 {
		t.Errorf("the gang's attempt is %+v", attempt)
	}
	if s := w.gangStatus("s"); math.Abs(s.Totals.GPUHours+s.UncountedGPUHours(w.now)-16) > 0.1 {
		t.Errorf("the sweep's attempts are %+v", s.Attempts)
	}
}
