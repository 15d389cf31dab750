package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// These are the scheduler's rules for the people in a team. Each goes through a change of leader.
func TestTeams(t *testing.T) {
	t.Parallel()
	p := startControlPlane(t)
	p.run(t, "bad settings are refused on apply", (*cluster).refuseBadSettings)
	p.run(t, "users take turns, within their limit", (*cluster).takeTurns)
	p.run(t, "a hold stays with its job", (*cluster).holdOneJob)
	p.run(t, "a time limit is hard", (*cluster).reachTimeLimit)
	p.run(t, "a budget is spent", (*cluster).spendBudget)
	p.run(t, "a booking is cleared, lent and repaired", (*cluster).keepBooking)
	p.run(t, "a plan knows of holds and bookings and who asks", (*cluster).planForATeam)
}

// awaitObject waits until one of Muster's objects exists, and is as wanted.
func awaitObject[T v1alpha1.Gang | v1alpha1.Queue | v1alpha1.Booking](c *cluster, resource schema.GroupVersionResource, name, what string, wanted func(*T) bool) *T {
	c.t.Helper()
	namespace, object := "", new(T)
	if resource == v1alpha1.Gangs {
		namespace = c.namespace
	}
	defer func() {
		if c.t.Failed() {
			c.t.Logf("%s is %+v", name, object)
		}
	}()
	eventually(c.t, name+" "+what, func() bool {
		raw, err := c.dynamic.Resource(resource).Namespace(namespace).Get(c.t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return false
		}
		text, err := raw.MarshalJSON()
		object = new(T)
		check(c.t, cmp.Or(err, json.Unmarshal(text, object)))
		return wanted(object)
	})
	return object
}

func (c *cluster) awaitPhase(name string, phase v1alpha1.GangPhase) *v1alpha1.Gang {
	c.t.Helper()
	return awaitObject(c, v1alpha1.Gangs, name, "is "+string(phase), func(g *v1alpha1.Gang) bool { return g.Status.Phase == phase })
}

func (c *cluster) editGang(name, spec string) {
	c.t.Helper()
	_, err := c.dynamic.Resource(v1alpha1.Gangs).Namespace(c.namespace).Patch(c.t.Context(), name, types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{})
	check(c.t, err)
}

// wholeNodeJob has one pod, and fails at its first failure, so that it shows whether an eviction counts as one.
func wholeNodeJob(name, keys string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {backoffLimit: 0, template: {metadata: {annotations: {%s}},
  spec: {schedulerName: muster, restartPolicy: Never, terminationGracePeriodSeconds: 1,
    containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 8}}}]}}}}`, name, keys)
}

func booking(name string, start time.Time, spec string) string {
	return fmt.Sprintf("{apiVersion: muster.dev/v1alpha1, kind: Booking, metadata: {name: %s}, spec: {start: %q, %s}}", name, start.UTC().Format(time.RFC3339), spec)
}

func (c *cluster) refuseBadSettings() {
	for object, want := range map[string]string{
		queue("q", "perUserLimit: {gpu: 0}"):                                 "above zero",
		queue("q", "perUserLimit: {gpus: 8}"):                                "not the name of a resource",
		queue("q", "maxTimeLimit: 0s"):                                       "leave it out for no limit",
		queue("q", "defaultTimeLimit: 2d"):                                   "such as 90m or 48h",
		queue("q", "defaultTimeLimit: 2h, maxTimeLimit: 1h"):                 "must not exceed maxTimeLimit",
		queue("q", "budget: {gpuHours: -1, period: Month}"):                  "should be greater than 0",
		queue("q", "budget: {gpuHours: 1, period: Fortnight}"):               `supported values: "Day", "Week", "Month"`,
		booking("b", time.Now(), "queue: q, pods: 0, gpus: 8, duration: 1h"): "spec.pods",
		booking("b", time.Now(), "queue: q, pods: 1, gpus: 8, duration: 0s"): "from 1s to 8784h",
	} {
		if err := c.try(object); err == nil || !strings.Contains(err.Error(), want) {
			c.t.Errorf("%s: got %v, want %s", object, err, want)
		}
	}
}

func (c *cluster) takeTurns() {
	c.fleet(1, 1)
	c.apply(queue("lab", "perUserLimit: {gpu: 6}"))
	leader := c.schedule("")
	submit := func(name, user string) {
		c.submit(gang{name: name, pods: 1, gpus: 2, keys: "muster.dev/queue: lab, muster.dev/user: " + user})
	}
	for _, name := range []string{"a1", "a2", "a3"} {
		submit(name, "alice")
		c.bound(name, 1)
	}
	submit("a4", "alice")
	awaitObject(c, v1alpha1.Gangs, "a4", "is over its user's limit", func(g *v1alpha1.Gang) bool { return g.Status.Reason == "OverUserLimit" })
	submit("b1", "bob")
	c.bound("b1", 1)
	submit("notebook", "佐藤")
	if user := c.awaitPhase("notebook", v1alpha1.GangQueued).Status.User; user != "佐藤" {
		c.t.Errorf("its user is %s", user)
	}
	leader.kill()
	c.succeed("a1-0")
	c.schedule("")
	c.bound("notebook", 1)
	c.awaitPhase("a4", v1alpha1.GangQueued)
}

func (c *cluster) holdOneJob() {
	c.fleet(1, 1)
	leader := c.schedule("")
	c.submit(gang{name: "first", pods: 1, gpus: 8})
	c.bound("first", 1)
	c.apply(wholeNodeJob("train", ""))
	c.awaitPhase("train", v1alpha1.GangQueued)
	leader.kill()
	c.editGang("train", `{"hold":true}`)
	c.succeed("first-0")
	c.schedule("")
	c.awaitPhase("train", v1alpha1.GangHeld)

	check(c.t, c.client.BatchV1().Jobs(c.namespace).Delete(c.t.Context(), "train", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
	for _, pod := range c.pods("train") {
		_ = c.client.CoreV1().Pods(c.namespace).Delete(c.t.Context(), pod.Name, *metav1.NewDeleteOptions(0)) // The garbage collector may be first.
	}
	c.awaitPhase("train", v1alpha1.GangFailed)
	c.apply(wholeNodeJob("train", ""))
	if next := c.awaitPhase("train", v1alpha1.GangRunning); next.Spec.Hold {
		c.t.Error("the next job of that name is on hold")
	}
}

func (c *cluster) reachTimeLimit() {
	c.fleet(1, 1)
	c.apply(queue("lab", "defaultTimeLimit: 6s"))
	leader := c.schedule("")
	c.apply(wholeNodeJob("train", "muster.dev/queue: lab, muster.dev/user: alice, muster.dev/checkpoint-timeout: 2s"))
	awaitObject(c, v1alpha1.Gangs, "train", "is stopped", func(g *v1alpha1.Gang) bool {
		return g.Status.Phase == v1alpha1.GangHeld && g.Status.Reason == "TimeLimitReached" && g.Status.Totals.GPUHours > 0
	})
	leader.kill()
	contains(c.t, leader.log.String(), `"Giving notice"`, `"Attempt ended" namespace="`+c.namespace+`" gang="train" attempt=1 user="alice" queue="lab"`, `ended="TimeLimitReached"`)

	c.schedule("")
	c.submit(gang{name: "next", pods: 1, gpus: 8})
	c.bound("next", 1)
	c.succeed("next-0")
	c.editGang("train", `{"resumes":1}`)
	awaitObject(c, v1alpha1.Gangs, "train", "starts again", func(g *v1alpha1.Gang) bool { return g.Status.Totals.Attempts == 2 })
}

func (c *cluster) spendBudget() {
	c.fleet(1, 2)
	// Eight GPUs take four and a half seconds to spend it.
	c.apply(queue("lab", "quota: {gpu: 16}, budget: {gpuHours: 0.01, period: Year}"))
	leader := c.schedule("")
	c.submit(gang{name: "spender", pods: 1, gpus: 8, keys: "muster.dev/queue: lab"}, gang{name: "borrower", pods: 1, gpus: 8})
	awaitObject(c, v1alpha1.Queues, "lab", "has spent its budget", func(q *v1alpha1.Queue) bool {
		return q.Status.Budget != nil && q.Status.Budget.SpentGPUHours >= 0.01 && q.Status.Conditions[1].Reason == v1alpha1.BudgetSpent
	})
	leader.kill()
	c.submit(gang{name: "next", pods: 1, gpus: 8, keys: "muster.dev/queue: lab"})
	c.schedule("")
	awaitObject(c, v1alpha1.Gangs, "next", "has no quota", func(g *v1alpha1.Gang) bool {
		return g.Status.Waiting != nil && strings.Contains(g.Status.Waiting.Message, "the budget of queue lab is spent")
	})
	c.bound("spender", 1)
	c.apply(queue("lab", "quota: {gpu: 16}, budget: {gpuHours: 100, period: Year}"))
	c.bound("next", 1)
}

func (c *cluster) keepBooking() {
	c.fleet(1, 1)
	c.apply(queue("lab", "") + queue("other", "quota: {gpu: 8}"))
	leader := c.schedule("")
	c.apply(wholeNodeJob("filler", "muster.dev/queue: other, muster.dev/checkpoint-timeout: 2s"))
	c.awaitPhase("filler", v1alpha1.GangRunning)
	start := time.Now().Add(8 * time.Second)
	c.apply(booking("deadline", start, "queue: lab, pods: 1, gpus: 8, duration: 1h"))
	awaitObject(c, v1alpha1.Bookings, "deadline", "is accepted", func(b *v1alpha1.Booking) bool { return b.Status.Accepted != nil })
	c.apply(booking("rival", start.Add(time.Minute), "queue: other, pods: 1, gpus: 8, duration: 1h"))
	awaitObject(c, v1alpha1.Bookings, "rival", "is refused", func(b *v1alpha1.Booking) bool { return b.Status.Reason == v1alpha1.BookingOverlaps })
	lent := awaitObject(c, v1alpha1.Gangs, "filler", "leaves, and borrows the room", func(g *v1alpha1.Gang) bool { return g.Status.Totals.Attempts == 2 })
	if ended := lent.Status.Attempts[0].Ended; ended != "Booked" {
		c.t.Errorf("its first attempt has ended as %s", ended)
	}

	leader.kill()
	c.submit(gang{name: "paper", pods: 1, gpus: 8, keys: "muster.dev/queue: lab"})
	c.schedule("")
	c.expectOn("paper", "n0")
	c.succeed("paper-0")
	c.node("spare")
	check(c.t, c.client.CoreV1().Nodes().Delete(c.t.Context(), "n0", metav1.DeleteOptions{}))
	awaitObject(c, v1alpha1.Bookings, "deadline", "has another node", func(b *v1alpha1.Booking) bool {
		return b.Status.Reason == "" && len(b.Status.Nodes) == 1 && b.Status.Nodes[0].Name == "spare"
	})
}

func (c *cluster) planForATeam() {
	c.fleet(1, 2)
	c.apply(queue("lab", "perUserLimit: {gpu: 8}") + queue("other", "quota: {gpu: 8}"))
	c.schedule("")
	c.submit(gang{name: "first", pods: 2, gpus: 8})
	c.bound("first", 2)
	c.submit(gang{name: "held", pods: 2, gpus: 8})
	c.editGang(c.awaitPhase("held", v1alpha1.GangQueued).Name, `{"hold":true}`)
	c.awaitPhase("held", v1alpha1.GangHeld)
	c.succeed("first-0", "first-1")
	plan := func(keys string, wants ...string) {
		c.t.Helper()
		manifest := file(c.t, "job.yaml", wholeNodeJob("new", keys))
		output, _ := exec.CommandContext(c.t.Context(), binary(c.t, "muster"), "plan", "--kubeconfig", c.admin, "-n", c.namespace, "-f", manifest).CombinedOutput()
		contains(c.t, strings.Join(strings.Fields(string(output)), " "), wants...)
	}
	plan("muster.dev/queue: other", "would start now", "Nothing would be evicted.")

	c.apply(booking("deadline", time.Now().Add(10*time.Hour), "queue: lab, pods: 2, gpus: 8, duration: 1h"))
	awaitObject(c, v1alpha1.Bookings, "deadline", "is accepted", func(b *v1alpha1.Booking) bool { return b.Status.Accepted != nil })
	plan(`muster.dev/queue: other, muster.dev/preemptible: "false"`, "2 node(s) were booked")

	if c.servesMutatingPolicies() {
		c.fillInUsers()
		c.submit(gang{name: "mine", pods: 1, gpus: 8, keys: "muster.dev/queue: lab"})
		c.awaitPhase("mine", v1alpha1.GangRunning)
		plan("muster.dev/queue: lab", "has a limit of 8 for each user")
	}
}
