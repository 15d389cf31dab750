package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// says runs muster once, since a command that changes something would say otherwise the second time.
func (o onlooker) says(line string, status int, wants ...string) string {
	o.t.Helper()
	cmd := exec.CommandContext(o.t.Context(), o.program[0], slices.Concat(strings.Fields(line), o.flags)...)
	cmd.Env = append(slices.Clone(o.environment), "TZ=UTC")
	output, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != status {
		o.t.Fatalf("muster %s: exit status %d, want %d:\n%s", line, got, status, output)
	}
	contains(o.t, strings.Join(strings.Fields(string(output)), " "), wants...)
	return string(output)
}

// withRole returns a user who has one of Kubernetes' own roles in this namespace, and nothing else.
func (o onlooker) withRole(user, role string) onlooker {
	o.t.Helper()
	o.apply(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s},
 roleRef: {kind: ClusterRole, name: %[2]s}, subjects: [{kind: User, name: %[1]s}]}`, user, role))
	o.flags = append(slices.Clone(o.flags), "--as", user)
	o.sees("gangs", 0)
	return o
}

func TestCommandsForPeople(t *testing.T) {
	t.Parallel()
	p := startControlPlane(t)
	p.run(t, "hold, resume, prioritize and history, with rights in one namespace", (*cluster).controlGangs)
	p.run(t, "extend, and a researcher's view of an eviction", (*cluster).extendAndBeEvicted)
	p.run(t, "book", (*cluster).bookRoom)
}

func (c *cluster) extendAndBeEvicted() {
	c.fleet(1, 1)
	c.apply(queue("vision", "maxTimeLimit: 2h") + "---\n" + queue("serving", "quota: {gpu: 8}"))
	c.schedule("")
	admin := c.onlooker()
	alice := admin.withRole("alice", "edit")
	c.submit(gang{name: "train", pods: 1, gpus: 8, keys: "muster.dev/queue: vision, muster.dev/time-limit: 1h, muster.dev/checkpoint-timeout: 5m"})
	c.bound("train", 1)
	alice.sees("why train", 0, "Time limit 1h;")
	alice.says("extend train 90", 1, "give a duration with its unit")
	alice.says("extend train 1d", 0, "has a time limit of 2h0m0s, where it had 1h0m0s", "Queue vision has a maxTimeLimit")
	alice.sees("why train", 0, "Time limit 2h;")
	alice.says("extend train 1h", 1, "nothing was changed")

	other := c.namespace + "-other"
	c.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: ` + other + `}}`)
	theirs := *c
	theirs.namespace = other
	theirs.submit(gang{name: "secret", pods: 1, gpus: 8, keys: "muster.dev/queue: serving"})
	admin.sees("why train", 0, "makes room for gang "+other+"/secret of queue serving")
	alice.sees("why train", 0, "makes room for another namespace's work of queue serving")
	if shown := alice.says("why train -o json", 0); strings.Contains(shown, "secret") {
		c.t.Errorf("a researcher is shown another team's pod:\n%s", shown)
	}
	theirs.remove("secret-0")
}

func (c *cluster) controlGangs() {
	c.fleet(1, 1)
	c.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: ` + c.namespace + `, labels: {muster.dev/queue: vision}}}
---
{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: research}, spec: {maxPriority: 50}}
---
{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: vision}, spec: {parent: research, quota: {gpu: 8}}}`)
	c.schedule("")
	admin := c.onlooker()
	alice, guest := admin.withRole("alice", "edit"), admin.withRole("guest", "view")
	c.submit(gang{name: "first", pods: 1, gpus: 8, keys: `muster.dev/preemptible: "false"`})
	c.bound("first", 1)

	// The job has no Gang object yet.
	c.apply(viewedJob("train", 1, 8, ""))
	alice.says("hold job/train", 0, "Gang train is on hold", "keeps its place")
	alice.sees("history train", 0, "vision Held 8")
	c.submit(gang{name: "older", pods: 1, gpus: 8}, gang{name: "newer", pods: 1, gpus: 8})
	alice.says("prioritize older-0 -5", 0, "Gang older has priority -5")
	alice.says("prioritize newer 1000", 0, "counts as 50: that is the maxPriority of queue research")
	alice.sees("gangs older newer -o jsonpath={.items[*].priority}", 0, "50 -5")
	alice.says("resume older", 0, "nothing to resume")
	alice.says("hold trian first", 1, "did you mean train?", "keeps its 1 pod on nodes")
	guest.says("hold older", 1, "needs the right to patch gangs.muster.dev in namespace "+c.namespace)
	alice.says("hold default/train", 1, "you may not list gangs in namespace default")
	alice.says("hold queue/vision", 1, "needs the right to patch queues.muster.dev")

	c.succeed("first-0")
	c.bound("newer", 1)
	admin.says("hold queue/research", 0, "Queue research is on hold")
	alice.sees("why older", 0, "QueueHeld")
	c.succeed("newer-0")
	alice.says("prioritize older --clear", 0, "the priority of its pods again")
	alice.says("resume train", 0, "Gang train is resumed", "while queue research is on hold")
	alice.sees("why train", 0, "QueueHeld")
	alice.sees("gangs older -o jsonpath=[{.items[*].priority}]", 0, "[0]")
	admin.says("resume queue research", 0, "Queue research is resumed")
	c.bound("train", 1)
	c.expectWaiting("older", "")
	alice.sees("history --attempts first", 0, " Succeeded")
	alice.sees("resume first", 1, "gang first has ended, as Succeeded")

	c.remove("older-0")
	alice.says("extend train 1h", 0, "has no time limit")
	c.apply(`{apiVersion: v1, kind: Pod, metadata: {name: notes, annotations: {muster.dev/user: system:admin}}, spec: {schedulerName: muster, containers: [{name: main, image: none}]}}`)
	guest.sees("history --by user,queue -o csv --queue research", 0, "user,queue,since", "system:admin,vision,", c.namespace+",vision,")
	guest.says("history --by queue", 0, "research 5 4 ", "└─ vision 5 4 ")
	guest.says("history --since 30d -u nobody", 0, "kept for 7 days", "No gang matches")
	guest.says("history -A", 1, "you may not list gangs in all namespaces")
	admin.flags = nil
	admin.says("usage --by user --queue research --price 2", 0, "USER GANGS ATTEMPTS GPU-HOURS SHARE COST", "system:admin 1 1 0.00")

	var past struct {
		Items []struct {
			GPUHours float64
			Attempts []struct{ Start, End time.Time }
		}
	}
	check(c.t, json.Unmarshal([]byte(guest.says("history first -o json", 0)), &past))
	// An object's times are whole seconds.
	attempt, seconds := past.Items[0].Attempts[0], past.Items[0].GPUHours*3600/8
	if ran := attempt.End.Sub(attempt.Start).Seconds(); seconds <= 0 || seconds < ran-2 || seconds > ran+2 {
		c.t.Errorf("8 GPUs for %gs are counted as %g GPU-hours", ran, past.Items[0].GPUHours)
	}
}

func (c *cluster) bookRoom() {
	c.fleet(4, 1)
	c.apply(queue("vision", "") + "---\n" + queue("speech", ""))
	admin := c.onlooker()
	const ask = " --queue vision --gpus 8 --topology-required spine --start tuesday --duration 2d --pods "
	admin.says("book deadline --timeout 200ms"+ask+"3", 1, "24 GPUs (3 × 8) within one spine in queue vision, from Tue 20", "00:00 UTC to Thu 20", "no answer has come")
	c.schedule("")
	admin.says("book deadline"+ask+"3", 1, "it is refused, as TooLarge")
	admin.says("bookings", 0, "deadline vision Refused 3 8 Tue", "TooLarge")
	admin.says("book deadline"+ask+"2", 0, "It is accepted, on 2 nodes")
	admin.says("book deadline --pods 3", 1, "the change is refused", "(TooLarge). It is still for 16 GPUs")
	admin.says("book deadline --duration 3d", 0, "16 GPUs (2 × 8) within one spine", "to Fri 20", "It is accepted")
	admin.says("book brief --queue vision --pods 1 --gpus 8 --start now --duration 1h", 0, "It is active")
	time.Sleep(time.Second)
	admin.says("book brief --duration 1s", 0, "it has ended, and its room is given up")
	admin.says("book brief --cancel", 0, "is cancelled")
	admin.says("book past"+ask+"1 --start 2020-01-01", 1, "refused, as InThePast")

	// The same command is judged again, once what was in its way has gone.
	const all = "book all --queue speech --pods 4 --gpus 8 --start tuesday --duration 1h"
	admin.says(all, 1, "refused, as OverlapsBooking")
	alice := admin.withRole("alice", "edit")
	alice.says("bookings -o name", 0, "booking/past booking/all booking/deadline")
	alice.says("book deadline --cancel", 1, "needs the right to delete bookings.muster.dev")
	admin.says("book booking/deadline --cancel", 0, "Booking deadline is cancelled")
	admin.says(all, 0, "It is accepted, on 4 nodes")
	admin.says("book deadline --cancel", 1, `there is no booking "deadline"`)
}
