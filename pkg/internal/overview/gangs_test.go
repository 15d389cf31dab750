package overview_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-scheduler/muster/pkg/internal/overview"
	fake "github.com/muster-scheduler/muster/pkg/internal/overview/overviewtest"
)

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestGangs(t *testing.T) {
	const (
		pair       = `"gang":"train","size":2,"queue":"vision"`
		succeeded  = "status: {phase: Succeeded}"
		askForGang = `metadata: {labels: {muster.dev/gang: "true"}}`
	)
	ofJob := fake.OwnedBy("batch/v1", "Job", "train")
	jobSet := func(c *fake.Cluster, scraps ...string) {
		c.Workload("jobset.x-k8s.io/v1alpha2", "JobSet", "set", "labels: {muster.dev/queue: vision}",
			"spec: {replicatedJobs: [{name: w, replicas: 3, template: {spec: {template: {}}}}]}")
		for _, job := range []string{"set-w-0", "set-w-1"} {
			c.Workload("batch/v1", "Job", job, fake.Owner("jobset.x-k8s.io/v1alpha2", "JobSet", "set"), "spec: {}")
			c.Pod(job+"-x", 8, append(scraps, fake.OwnedBy("batch/v1", "Job", job),
				"metadata: {labels: {jobset.sigs.k8s.io/jobset-name: set, jobset.sigs.k8s.io/replicatedjob-name: w}}")...)
		}
	}
	for name, test := range map[string]struct {
		build func(*fake.Cluster)
		want  string
	}{
		"in the queue that picks its namespace": {func(c *fake.Cluster) {
			fake.Add(c, &c.Namespaces, "metadata: {name: team, labels: {team: speech}}")
			fake.Add(c, &c.Queues, "metadata: {name: speech}", "spec: {namespaceSelector: {matchLabels: {team: speech}}}")
			c.Pod("a", 1)
		}, "a speech Waiting 0/1 0+1"},
		"which the scheduler's word gives if queues are hidden": {func(c *fake.Cluster) {
			c.Forbid(overview.Queues)
			c.Pod("a", 1, fake.Refused("Unschedulable", "pod a needs 1 GPU; it is number 2 in queue speech"))
		}, "a speech Waiting 0/1 0+1 Unschedulable"},
		"waiting, in its namespace's queue": {func(c *fake.Cluster) {
			fake.Add(c, &c.Namespaces, "metadata: {name: team, labels: {muster.dev/queue: speech}}")
			c.Pod("a", 8, fake.InGang("train", 2), `spec: {schedulingGates: [{name: g}]}`, fake.Refused("SchedulingGated", "gates"))
			c.Pod("b", 8, fake.InGang("train", 2), fake.Refused("WaitingForMembers", "gang train has 1 of its 2 pods"))
		}, "train speech Waiting 0/2 0+16 WaitingForMembers"},
		"marks outrank an edit": {func(c *fake.Cluster) {
			c.Pod("a", 8, fake.Bound("n1", pair), fake.InGang("other", 9))
			c.Pod("b", 8, fake.Bound("n2", pair), "metadata: {labels: {muster.dev/queue: speech}}")
			c.Pod("c", 8, fake.InGang("train", 2), fake.Refused("Unschedulable", "gang train has its minimum, and to grow it needs 8 GPUs"))
		}, "train vision Running 2/2 16+8 Unschedulable"},
		"containers yet to start": {func(c *fake.Cluster) {
			c.Pod("a", 1, fake.Bound("n1", `"size":1`), "status: {phase: Pending}")
		}, "a default Starting 1/1 1+0"},
		"a lost member": {func(c *fake.Cluster) {
			c.Pod("a", 8, fake.Bound("n1", pair))
			c.Pod("b", 8, fake.Bound("n2", pair), "status: {phase: Failed}")
		}, "train vision Repairing 1/2 8+0"},
		"a member that succeeded still counts": {func(c *fake.Cluster) {
			c.Pod("a", 8, fake.Bound("n1", pair))
			c.Pod("b", 8, fake.Bound("n2", pair), succeeded)
		}, "train vision Running 1/2 8+0"},
		"and so does one that was then deleted": {func(c *fake.Cluster) {
			c.Pod("a", 8, fake.Bound("n1", pair), `metadata: {annotations: {placement.muster.dev/finished: '{"":1}'}}`)
		}, "train vision Running 1/2 8+0"},
		"but not one of an earlier run": {func(c *fake.Cluster) {
			c.Pod("a", 8, fake.Bound("n1", pair))
			c.Pod("b", 8, fake.Bound("n2", pair), succeeded, "metadata: {annotations: {placement.muster.dev/run: earlier}}")
		}, "train vision Repairing 1/2 8+0"},
		"a workload that shrank is whole": {func(c *fake.Cluster) {
			c.Workload("batch/v1", "Job", "train", "", "spec: {parallelism: 1}")
			c.Pod("a", 8, ofJob, askForGang, fake.Bound("n1", pair+`,"scope":"train","derived":true`))
		}, "train vision Running 1/1 8+0"},
		"under notice": {func(c *fake.Cluster) {
			c.Pod("a", 8, fake.Bound("n1", `"size":1`), fake.Noticed("Reclaimed", "pod a makes room"))
		}, "a default Evicting 1/1 8+0 Reclaimed"},
		"being deleted": {func(c *fake.Cluster) {
			c.Pod("a", 8, fake.Bound("n1", `"size":1`), fmt.Sprintf("metadata: {deletionTimestamp: %q}", fake.Ago(0)))
		}, "a default Stopping 1/1 8+0"},
		"ended": {func(c *fake.Cluster) {
			c.Pod("a", 8, fake.Bound("n1", pair), succeeded)
			c.Pod("b", 8, fake.Bound("n2", pair), "status: {phase: Failed}")
			c.Pod("first-try", 8, fake.Bound("n1", `"gang":"z","size":1`), "status: {phase: Failed}")
			c.Pod("retry", 8, fake.Bound("n1", `"gang":"z","size":1`), succeeded, fmt.Sprintf("metadata: {creationTimestamp: %q}", fake.Ago(time.Minute)))
		}, "train vision Failed 0/2 0+0; z default Succeeded 0/1 0+0"},
		"a JobSet gives the gang, size and queue": {func(c *fake.Cluster) { jobSet(c) }, "set vision Waiting 0/3 0+16"},
		"unreadable, its label still gives the gang": {func(c *fake.Cluster) {
			jobSet(c)
			c.Blind = true
		}, "set  Waiting 0/0 0+16"},
		"and the scheduler's word gives the queue": {func(c *fake.Cluster) {
			jobSet(c, fake.Refused("Unschedulable", "gang set-w needs 24 GPUs; it is number 2 in queue vision, with nodes held for it"))
			c.Blind = true
		}, "set-w vision Waiting 0/0 0+16 Unschedulable"},
		"a replacement joins its bound gang, though its owner is unreadable": {func(c *fake.Cluster) {
			c.Pod("a", 8, ofJob, askForGang, fake.Bound("n1", pair+`,"scope":"train","derived":true`))
			c.Pod("b", 8, ofJob, askForGang)
			c.Blind = true
		}, "train vision Repairing 1/2 8+8"},
		"a kind that only the scheduler knows": {func(c *fake.Cluster) {
			c.Workload("example.com/v1", "Sweep", "s", "", "spec: {}")
			for _, name := range []string{"a", "b"} {
				c.Pod(name, 1, fake.OwnedBy("example.com/v1", "Sweep", "s"), fake.Refused("Unschedulable", "gang s needs 2 GPUs"))
			}
		}, "s default Waiting 0/0 0+2 Unschedulable"},
		"an absurd request": {func(c *fake.Cluster) { c.Pod("a", 1<<60) }, "a default Waiting 0/1 0+1000000"},
		"a PodGroup": {func(c *fake.Cluster) {
			c.Workload("scheduling.volcano.sh/v1beta1", "PodGroup", "group", "", "spec: {minMember: 4}")
			c.Pod("a", 1, "metadata: {annotations: {scheduling.k8s.io/group-name: group}}")
		}, "group default Waiting 0/4 0+1"},
		"a profile of any name is known by its work, and another scheduler is not": {func(c *fake.Cluster) {
			c.Pod("a", 1, "spec: {schedulerName: tight}", fake.Refused("QueueLimit", "pod a needs 1 GPU"))
			c.Pod("b", 1, "spec: {schedulerName: volcano}", fake.Refused("Unschedulable", "pod group is not ready"))
			c.Pod("c", 1, "spec: {schedulerName: default-scheduler, nodeName: n1}")
		}, "a default Waiting 0/1 0+1 QueueLimit"},
	} {
		t.Run(name, func(t *testing.T) {
			c := fake.New(t)
			test.build(c)
			var got []string
			for _, g := range c.Build().Gangs {
				got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s %s %d/%d %s+%s %s", g.Name, g.Queue, g.State, g.Placed, g.Size, g.Usage.Allocated, g.Waiting, g.Reason)))
			}
			expect(t, got, strings.Split(test.want, "; ")...)
		})
	}
}

func TestEvictions(t *testing.T) {
	const reclaimed = "gang sweep makes room for gang speech/asr of queue speech: queue speech stays within its quota"
	c := fake.New(t)
	c.Evicted("sweep-0", 50*time.Minute, "Reclaimed", reclaimed)
	c.Evicted("sweep-10", 5*time.Minute, "Reclaimed", reclaimed)
	c.Evicted("sweep-2", 5*time.Minute+time.Second, "Reclaimed", reclaimed)
	c.Evicted("sweep-2", 6*time.Minute, "CheckpointNotice", "Save by then: "+reclaimed)
	c.Evicted("spared", 7*time.Minute, "NoticeWithdrawn", "The pod is not to be evicted after all")
	c.Evicted("theirs", time.Minute, "Preempted", "Preempted by pod x")
	c.Events[len(c.Events)-1].Action = "Preempting"
	c.Pod("notebook", 1, fake.Bound("n1", `"size":1`), fake.Noticed("IdleReleased", "pod notebook is released"))
	var got []string
	for _, e := range c.Build().Evictions {
		got = append(got, fmt.Sprint(fake.Now.Sub(e.Time), " ", e.Gang, e.Pods, " ", e.Reason, " for ", e.Claimant, " notice ", !e.Deadline.IsZero()))
	}
	expect(t, got,
		"1m0s notebook[notebook] IdleReleased for  notice true",
		"5m0s sweep[sweep-2 sweep-10] Reclaimed for speech/asr notice false",
		"50m0s sweep[sweep-0] Reclaimed for speech/asr notice false")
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

func TestSecondJobOfOneGangNameIsShownApart(t *testing.T) {
	c := fake.New(t)
	for _, job := range []string{"monday", "tuesday"} {
		c.Workload("batch/v1", "Job", job, "", "spec: {parallelism: 2}")
	}
	for _, rank := range []string{"0", "1"} {
		c.Pod("monday-"+rank, 8, fake.OwnedBy("batch/v1", "Job", "monday"), fake.Bound("n"+rank, `"gang":"nightly","size":2`))
		c.Pod("tuesday-"+rank, 8, fake.OwnedBy("batch/v1", "Job", "tuesday"), fake.InGang("nightly", 2))
	}
	var got []string
	for _, g := range c.Build().Gangs {
		got = append(got, fmt.Sprint(g.Name, " ", g.State, " ", g.Members[0].Name))
	}
	expect(t, got, "nightly Running monday-0", "nightly Waiting tuesday-0")
}
