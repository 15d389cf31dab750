package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// inRole returns a user who has one of Kubernetes' own roles in this namespace, and no other right.
func (o onlooker) inRole(role string) onlooker {
	o.t.Helper()
	o.apply(fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s}, roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %[1]s}]}", role))
	o.flags = append(slices.Clone(o.flags), "--as", role)
	return o
}

// neverSees runs each command once, and all must succeed.
func (o onlooker) neverSees(secret string, lines ...string) {
	o.t.Helper()
	for _, line := range lines {
		cmd := exec.CommandContext(o.t.Context(), o.program[0], slices.Concat(strings.Fields(line), o.flags)...)
		cmd.Env = o.environment
		output, err := cmd.CombinedOutput()
		if err != nil || strings.Contains(string(output), secret) {
			o.t.Errorf("muster %s: %v; it must succeed, and not say %q:\n%s", line, err, secret, output)
		}
	}
}

// closeQueues takes the read of Queues and Bookings from everyone, as a site may.
func (c *cluster) closeQueues() (reopen func()) {
	c.t.Helper()
	bindings := c.client.RbacV1().ClusterRoleBindings()
	binding, err := bindings.Get(c.t.Context(), "muster-view-queues", metav1.GetOptions{})
	check(c.t, err)
	check(c.t, bindings.Delete(c.t.Context(), binding.Name, metav1.DeleteOptions{}))
	return func() {
		binding.ResourceVersion = ""
		_, err := bindings.Create(c.t.Context(), binding, metav1.CreateOptions{})
		check(c.t, err)
	}
}

// researchersSeeTheirOwnTeam needs a node of 8 GPUs in the rack a.
func (c *cluster) researchersSeeTheirOwnTeam() {
	const onRack = "nodeSelector: {rack: a}"
	c.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: ` + c.namespace + `, labels: {muster.dev/queue: vision}}}` + "\n" +
		queue("research", "quota: {gpu: 4}, budget: {gpuHours: 1000, period: Year}") + queue("speech", "quota: {gpu: 4}") +
		queue("vision", "parent: research, quota: {gpu: 4}, perUserLimit: {gpu: 4}, maxPriority: 10, budget: {gpuHours: 500, period: Year}"))
	rival := &cluster{c.controlPlane, c.t, c.namespace + "-rival"}
	rival.apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + rival.namespace + ", labels: {muster.dev/queue: speech}}}\n---\n" +
		"{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
	defer rival.clear()
	c.schedule("")
	rival.submit(gang{name: "secret", pods: 1, gpus: 4, spec: onRack})
	c.submit(gang{name: "runs", pods: 1, gpus: 4, spec: onRack + ", priorityClassName: urgent", keys: "muster.dev/user: 王芳, muster.dev/time-limit: 2h"})
	rival.bound("secret", 1)
	c.bound("runs", 1)
	rival.submit(gang{name: "secret-too", pods: 1, gpus: 4, spec: onRack})
	c.submit(gang{name: "next", pods: 1, gpus: 4, spec: onRack, keys: "muster.dev/user: bob"}, gang{name: "more", pods: 1, gpus: 4, spec: onRack, keys: "muster.dev/user: 王芳"})
	start := time.Now().Add(48 * time.Hour).UTC().Format(time.RFC3339)
	c.apply(`{apiVersion: muster.dev/v1alpha1, kind: Booking, metadata: {name: deadline}, spec: {queue: vision, pods: 1, gpus: 8, start: "` + start + `", duration: 1h}}`)

	viewer, editor := c.onlooker().inRole("view"), c.onlooker().inRole("edit")
	for _, researcher := range []onlooker{viewer, editor} {
		researcher.sees("queues", 0, "└─ vision 4 8 4 0 - 8 2 Valid unknown 4 500/Year 0%", "deadline vision 8 "+start, "Accepted",
			c.namespace+"/next vision 4", "Unschedulable 1 ", "goes to the queue vision")
		researcher.sees("why next", 0, "number 1 in queue vision", "User bob", "Start median in", "90th percentile in", "vision has 4 GPUs allocated, a quota of 4",
			"vision has spent", "of the year's 500 GPU-hours", "of the year's 1000 GPU-hours", "deadline gives vision 8 GPUs from "+start)
		researcher.neverSees("secret", "queues -o wide", "queues -o json", "gangs -o json", "why next -o json", "status -o json")
	}
	viewer.sees("queues vision", 0, "Above vision, research has spent")
	viewer.sees("why runs", 0, "User 王芳", "Time limit 2h;", "left, until", "Priority 10 counts: queue vision has a maxPriority of 10")
	viewer.sees("why more", 0, "OverUserLimit", "vision lets each user hold at most gpu=4")
	viewer.sees("gangs --user 王芳 -o jsonpath=[{.items[*].name}]", 0, "[more runs]")
	viewer.sees("gangs --user Bob", 0, "did you mean bob?")
	viewer.sees("why "+rival.namespace+"/secret", 1, "you may not list gangs in namespace "+rival.namespace)

	_, err := c.as("edit").muster().MusterV1alpha1().Gangs(c.namespace).Patch(c.t.Context(), "next", types.MergePatchType, []byte(`{"spec": {"hold": true}}`), metav1.PatchOptions{})
	check(c.t, err)
	viewer.sees("gangs --state held", 0, "next vision Held 0/1")
	viewer.sees("why next", 0, "Gang next is on hold", "muster resume gang/next -n "+c.namespace)

	defer c.closeQueues()()
	viewer.sees("queues", 0, "vision unknown unknown unknown", c.namespace+"/more vision 4",
		"Quotas and budgets are unknown: you may not list queues; ask an administrator", "Bookings are unknown")
	viewer.sees("why more", 0, "OverUserLimit", "its standing is unknown, since you cannot list queues")
	viewer.sees("gangs", 0, "runs vision Running")
}
