package overview_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
	fake "github.com/muster-scheduler/muster/pkg/internal/view/overview/overviewtest"
)

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestGangsAreAsTheirObjectsSay(t *testing.T) {
	preempted := func(age time.Duration) v1alpha1.Eviction {
		return fake.Eviction("train", age, explain.Preempted{}, "a", "b")
	}
	const independent = "subject: {independent: true}"
	for name, test := range map[string]struct {
		phase  v1alpha1.GangPhase
		scraps []string
		want   string
	}{
		"incomplete": {v1alpha1.GangIncomplete, []string{"pods: {minimum: 3}", fake.Pending(2, 16), fake.Waits("train", explain.MissingPods{Exist: 2, Minimum: 3})},
			"Waiting 0/3 0+16, 16 ineligible WaitingForMembers MissingPods"},
		"queued": {v1alpha1.GangQueued, []string{"pods: {minimum: 2}", fake.Pending(2, 16), fake.InLine(1, 16), fake.Waits("train", fake.NoRoom(2, 8))},
			"Waiting 0/2 0+16, 0 ineligible Unschedulable NotEnoughGPUs"},
		"with surplus that waits": {v1alpha1.GangRunning, []string{fake.Placed(2, 16), fake.Pending(1, 8), fake.InLine(1, 8), fake.Waits("train", fake.NoRoom(1, 8))},
			"Running 2/2 16+8, 0 ineligible Unschedulable NotEnoughGPUs"},
		"without its launcher, though it has as many pods as its minimum": {v1alpha1.GangRepairing, []string{fake.Placed(2, 16), "pods: {missing: 1}"}, "Repairing 2/2 16+0, 0 ineligible"},
		"with slices": {v1alpha1.GangRunning, []string{independent, fake.Placed(2, 0.285)}, "Running 2/1 0.285+0, 0 ineligible"},
		"idle":        {v1alpha1.GangRunning, []string{fake.Placed(2, 16), "underused: {reason: Idle}"}, "Running 2/2 16+0, 0 ineligible Idle"},
		"under notice": {v1alpha1.GangEvicting, []string{fake.Placed(2, 16), "underused: {reason: Idle}", fake.Notice(preempted(-time.Minute))},
			"Evicting 2/2 16+0, 0 ineligible Preempted"},
		"being evicted": {v1alpha1.GangEvicting, []string{"pods: {minimum: 2, terminating: 2}", fake.Lost(preempted(0))}, "Evicting 0/2 0+0, 0 ineligible Preempted"},
		"being deleted": {v1alpha1.GangRunning, []string{"pods: {minimum: 2, terminating: 2}"}, "Stopping 0/2 0+0, 0 ineligible"},
		"of a Job that backs off": {v1alpha1.GangIncomplete, []string{"pods: {minimum: 2, failed: 2}", fake.Waits("train", explain.AwaitingNewPods{})},
			"Waiting 0/2 0+0, 0 ineligible WaitingForMembers AwaitingNewPods"},
		"evicted for good":     {v1alpha1.GangFailed, []string{"pods: {minimum: 2}", fake.EndedBy(preempted(time.Hour))}, "Failed 0/2 0+0, 0 ineligible Preempted"},
		"of a newer scheduler": {"Held", []string{"reason: OnHold"}, "Held 0/0 0+0, 0 ineligible OnHold"},
	} {
		t.Run(name, func(t *testing.T) {
			c := fake.New(t)
			c.Gang("train", test.phase, test.scraps...)
			g := c.Build().Gangs[0]
			expect(t, []string{strings.TrimSpace(fmt.Sprintf("%s %d/%d %s+%s, %s ineligible %s %s", g.State, g.Placed, g.Size, g.Usage.Allocated, g.Waiting, g.Ineligible, g.Reason, g.Code))}, test.want)
		})
	}
}

func TestEachPodIsInTheGangThatItsObjectNames(t *testing.T) {
	ofJob := func(name string) string { return fake.OwnedBy("batch/v1", "Job", name) }
	const failed = "status: {phase: Failed}"
	many := func(prefix string) string {
		names := make([]string, 256)
		for i := range names {
			names[i] = fmt.Sprint(prefix, i)
		}
		return fake.Members(names...)
	}
	for name, test := range map[string]struct {
		build func(*fake.Cluster)
		want  string
	}{
		"a small Job with the name of a gang that runs": {func(c *fake.Cluster) {
			c.Gang("nightly", v1alpha1.GangRunning, fake.Members("monday"))
			c.Gang("nightly-x7k2p", v1alpha1.GangIncomplete, "subject: {name: nightly}", fake.Members("tuesday"))
			c.Pod("monday", 8, fake.InGang("nightly", 2), fake.Bound("n1", `"gang":"nightly","size":2`))
			c.Pod("tuesday", 8, fake.InGang("nightly", 2))
		}, "nightly: monday; nightly-x7k2p: tuesday"},
		"a new pod with the name of one that has gone": {func(c *fake.Cluster) {
			c.Gang("old", v1alpha1.GangFailed, fake.Members("a"))
			c.Pod("a", 1)
		}, "old:; unreported a"},
		"the pods that an ended gang has left": {func(c *fake.Cluster) {
			c.Gang("old", v1alpha1.GangFailed, fake.Members("last"), fake.OfJob("train", "train"))
			c.Pod("first", 1, ofJob("train"), failed)
			c.Pod("last", 1, ofJob("train"), failed)
			c.Pod("forgotten", 1, failed)
		}, "old: first last"},
		"a sweep's newest pod": {func(c *fake.Cluster) {
			c.Gang("sweep", v1alpha1.GangQueued, fake.Members("a"), fake.OfJob("sweep", "sweep"))
			c.Pod("a", 1, ofJob("sweep"))
			c.Pod("b", 1, ofJob("sweep"))
		}, "sweep: a; unreported b"},
		"more pods than an object names": {func(c *fake.Cluster) {
			c.Gang("bare", v1alpha1.GangQueued, many("bare-"))
			c.Gang("left", v1alpha1.GangQueued, many("left-"), fake.OfJob("pair", "pair"))
			c.Gang("right", v1alpha1.GangQueued, many("right-"), fake.OfJob("pair", "pair"))
			c.Gang("sweep", v1alpha1.GangQueued, many("sweep-"), fake.OfJob("sweep", "sweep"))
			c.Pod("a", 1, fake.InGang("bare", 300))
			c.Pod("b", 1, ofJob("pair"), fake.InGang("right", 300))
			c.Pod("c", 1, ofJob("sweep"))
			c.Pod("unclear", 1, ofJob("pair"))
		}, "bare: a; left:; right: b; sweep: c"},
		"a profile of any name is known by its work, and another scheduler is not": {func(c *fake.Cluster) {
			c.Gang("g", v1alpha1.GangQueued, fake.Members("a", "resubmitted"))
			c.Pod("a", 1, "spec: {schedulerName: tight}")
			c.Pod("b", 1, "spec: {schedulerName: tight}")
			c.Pod("c", 1, "spec: {schedulerName: volcano}")
			c.Pod("resubmitted", 1, "spec: {schedulerName: default-scheduler}")
		}, "g: a; unreported b"},
		"an object with no status yet": {func(c *fake.Cluster) {
			fake.Add(c, &c.Gangs, "metadata: {namespace: team, name: a}")
			c.Pod("a", 1)
		}, "unreported a"},
		"objects that cannot be read are not missing": {func(c *fake.Cluster) {
			c.Forbid(overview.Gangs)
			c.Pod("a", 1)
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := fake.New(t)
			test.build(c)
			var got []string
			o := c.Build()
			for _, g := range o.Gangs {
				line := g.Object + ":"
				for _, m := range g.Members {
					line += " " + m.Name
				}
				got = append(got, line)
			}
			for _, pod := range o.Unreported {
				got = append(got, "unreported "+pod.Name)
			}
			expect(t, []string{strings.Join(got, "; ")}, test.want)
		})
	}
}

func TestEvictionsAreFiledUnderTheirGangs(t *testing.T) {
	c := fake.New(t)
	c.Gang("train", v1alpha1.GangRunning, fake.Lost(
		fake.Eviction("train", 30*time.Hour, explain.Preempted{}, "a", "b"),
		fake.Eviction("train", 9*time.Hour, explain.Preempted{}, "c", "d"),
		fake.Eviction("train", time.Minute, explain.GPUFailed{Pod: "e", Node: "n1"}, "e")))
	c.Gang("sweep", v1alpha1.GangFailed, fake.EndedBy(fake.Eviction("sweep", time.Hour, explain.Preempted{}, "trial")))
	c.Gang("notebook", v1alpha1.GangEvicting, fake.Notice(fake.Eviction("notebook", -4*time.Minute, explain.IdleReclaimed{}, "notebook")))
	var got []string
	for _, e := range c.Build().Evictions {
		got = append(got, fmt.Sprint(fake.Now.Sub(e.Time), " ", e.Queue, "/", e.Gang, e.Pods, e.Nodes, " ", e.Reason, " for ", e.Preemptor, " notice ", !e.Deadline.IsZero()))
	}
	expect(t, got,
		"-4m0s vision/notebook[notebook] [n1] IdleReclaimed for  notice true",
		"1m0s vision/train[e] [n1] GPUFailed for  notice false",
		"1h0m0s vision/sweep[trial] [n1] Preempted for speech/asr notice false",
		"9h0m0s vision/train[c d] [n1] Preempted for speech/asr notice false")
}

func TestScheduler(t *testing.T) {
	lease := func(holder string, age time.Duration) string {
		return fmt.Sprintf("spec: {holderIdentity: %q, leaseDurationSeconds: 15, renewTime: %q}", holder, fake.Now.Add(-age).Format("2006-01-02T15:04:05.000000Z"))
	}
	for _, test := range []struct {
		leases []string
		want   overview.Leadership
	}{
		{nil, overview.NoLease},
		{[]string{lease("a", time.Second), lease("old", time.Hour)}, overview.Leading},
		{[]string{lease("a", 16*time.Second)}, overview.NoLeader},
		{[]string{lease("", time.Second)}, overview.NoLeader},
	} {
		c := fake.New(t)
		for _, text := range test.leases {
			fake.Add(c, &c.Leases, text)
		}
		if got := c.Build().Scheduler.State; got != test.want {
			t.Errorf("%v: %s, want %s", test.leases, got, test.want)
		}
	}
}
