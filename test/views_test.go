package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// onlooker runs muster as one user.
type onlooker struct {
	*cluster
	program, flags []string
	environment    []string
}

func (c *cluster) onlooker() onlooker {
	return onlooker{c, []string{binary(c.t, "muster")}, []string{"-n", c.namespace}, append(os.Environ(), "KUBECONFIG="+c.admin, "KUBECACHEDIR="+c.t.TempDir())}
}

// reading returns a user who may read only those resources, in this namespace.
func (o onlooker) reading(resources ...string) onlooker {
	o.t.Helper()
	name := "reads-" + strings.Join(resources, "-")
	o.apply(fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: %[1]s}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %[1]s}, rules: [{apiGroups: ["", muster.dev], resources: [%[2]s], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s},
 roleRef: {kind: Role, name: %[1]s}, subjects: [{kind: ServiceAccount, name: %[1]s, namespace: %[3]s}]}`, name, strings.Join(resources, ", "), o.namespace))
	token, err := o.client.CoreV1().ServiceAccounts(o.namespace).CreateToken(o.t.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	check(o.t, err)
	o.flags = append(slices.Clone(o.flags), "--kubeconfig", o.kubeconfig, "--token", token.Status.Token)
	return o
}

// sees waits until the command exits with that status and prints each text, with runs of spaces as one.
func (o onlooker) sees(line string, status int, wants ...string) {
	o.t.Helper()
	// The flags go before the last word of a request for completion.
	words := strings.Split(line, " ")
	at := len(words)
	if slices.Contains(words, "__complete") {
		at--
	}
	args := slices.Concat(o.program[1:], words[:at], o.flags, words[at:])
	var output string
	var passed bool
	defer func() {
		if !passed {
			o.t.Logf("it printed:\n%s", output)
		}
	}()
	eventually(o.t, fmt.Sprintf("muster %s exits with %d and says %q", line, status, wants), func() bool {
		cmd := exec.CommandContext(o.t.Context(), o.program[0], args...)
		cmd.Env = o.environment
		text, _ := cmd.CombinedOutput() // The status tells.
		output = string(text)
		if bytes.ContainsAny(text, "\x1b\u009b\u202e") {
			o.t.Fatalf("muster %s steers the terminal: %q", line, text)
		}
		squeezed := strings.Join(strings.Fields(output), " ")
		passed = cmd.ProcessState.ExitCode() == status && !slices.ContainsFunc(wants, func(want string) bool { return !strings.Contains(squeezed, want) })
		return passed
	})
}

func viewedJob(name string, pods, gpus int, spec string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, labels: {muster.dev/gang: "true"}}, spec: {parallelism: %d, completions: %[2]d, %[4]s
  template: {spec: {schedulerName: muster, restartPolicy: Never, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: %[3]d}}}]}}}}`, name, pods, gpus, spec)
}

func TestViews(t *testing.T) {
	p := startFleet(t, "--agent-speed=60", "--nodes", file(t, "nodes.csv", "name,gpus,product,devices,rack\na1,8,H100,plugin,a\nb1,8,H100,dra,b\n"))
	p.run(t, "from no scheduler to an eviction", func(c *cluster) {
		admin := c.onlooker()
		tenant, podsOnly, gangsOnly := admin.reading("pods", "events", "gangs"), admin.reading("pods"), admin.reading("gangs")
		c.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: ` + c.namespace + `, labels: {muster.dev/queue: vision}}}
---
{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: research}}
---
{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: vision}, spec: {parent: research, quota: {gpu: 4}}}`)
		c.submit(
			gang{name: "sweep", pods: 2, gpus: 4, keys: "sandbox.muster.dev/gpu-use: '50', muster.dev/checkpoint-timeout: 1h", spec: "nodeSelector: {rack: a}"},
			gang{name: "notebook", pods: 1, keys: "sandbox.muster.dev/gpu-use: '0'", spec: c.each("three", gpus(3))},
			gang{name: "stray", pods: 1, scheduler: "mustr"},
		)
		admin.sees("status", 0, "Scheduler has no lease", "Allocated 0 of 16 GPUs", "Gangs none", "no Gang object yet for 3 pods")
		tenant.sees("why sweep", 0, "Pod sweep-0 has waited", "no Gang object names it yet")
		c.schedule("", "--leader-elect=true", "--leader-elect-lease-duration=5m", "--leader-elect-renew-deadline=4m")
		c.bound("sweep", 2)
		c.apply(viewedJob("train", 3, 8, ""))
		c.apply(viewedJob("paused", 1, 1, "suspend: true,"))
		c.apply(`{apiVersion: v1, kind: Pod, metadata: {name: odd, annotations: {muster.dev/gang: "odd\u202e", muster.dev/gang-size: "2"}},
  spec: {schedulerName: muster, containers: [{name: main, image: none}]}}`)

		// An administrator sees allocation by both routes, and use.
		admin.sees("top", 0, "a1 8 8 4 50% 0 Healthy Ready vision", "b1 8 3 0 0% 3 Healthy Ready vision", "└─ vision 4 11 4 36% 3")
		admin.sees("top nodes -l rack=b -o name", 0, "node/b1")
		admin.sees("queues", 0, "research 4 11 11 7 - 0 ", "Valid 24 - - - └─ vision 4 11 11 7 - 0 ")
		admin.sees("status", 0, "leads", "Allocated 11 of 16 GPUs (69%)", "Agents 2 reporting", c.namespace+"/train vision 24")
		admin.sees("gangs -A --state waiting -o custom-columns=N:.name,SIZE:.size --no-headers", 0, `odd\u202e 2 train 3`)
		admin.sees("why job/train", 0, "gang train needs 24 GPUs (3 × 8)", "vision has 11 GPUs allocated, a quota of 4", "Waiting will not help")
		admin.sees("why paused", 0, "Job paused is suspended")
		admin.sees("why trian", 1, "did you mean train?")
		admin.sees("why default/train", 1, "so add -n "+c.namespace)
		admin.sees("__complete top nodes ", 0, "a1 b1 :4")
		admin.sees("__complete queues v", 0, "vision :4")
		admin.sees("__complete why job/", 0, "job/paused job/train :4")

		// A tenant gets the answer, and is told what is unknown.
		tenant.sees("why train", 0, "Gang train has waited", "gang train needs 24 GPUs (3 × 8)", "3 pods for 24 GPUs", "Waiting will not help")
		tenant.sees("why sweep-1", 0, "Gang sweep has been running", "2 pods with 8 GPUs, on a1", "vision has 11 GPUs allocated, a quota of 4")
		tenant.sees("why stray", 0, `its schedulerName is "mustr"`)
		tenant.sees("why odd", 0, `Gang odd\u202e has waited`)
		tenant.sees("why paused", 1, "you cannot read cronjobs, deployments, jobs")
		tenant.sees("gangs", 0, "notebook vision Running 1/1 3 0 unknown", "sweep vision Running 2/2 8 0 unknown", "train vision Waiting 0/3 0 24", "you may not list nodes")
		tenant.sees("gangs -l app=notebook -o jsonpath={.items[*].usage}", 0, `"used":null`)
		tenant.sees("status", 0, "Allocated unknown", "2 waiting, 2 running in namespace "+c.namespace)
		tenant.sees("gangs -A", 1, "you may not list gangs in all namespaces")
		tenant.sees("top", 1, "you may not list nodes")
		gangsOnly.sees("why job/train", 0, "Gang train has waited", "Waiting will not help")
		podsOnly.sees("why train", 0, "gang train needs 24 GPUs (3 × 8)", "only the pod's own status: you may not list gangs")
		podsOnly.sees("gangs", 1, "you may not list gangs in namespace "+c.namespace)

		// An eviction is explained while it is under way, and then from the Gang object alone.
		c.submit(gang{name: "urgent", pods: 1, gpus: 8, spec: "priorityClassName: urgent, nodeSelector: {rack: a}"})
		tenant.sees("why sweep", 0, "is under notice, as Preempted", "makes room for gang "+c.namespace+"/urgent")
		tenant.sees("why urgent", 0, "as WaitingForVictims")
		for _, pod := range []string{"sweep-0", "sweep-1"} {
			c.patch(pod, `{"metadata":{"annotations":{"muster.dev/checkpoint-done":"yes"}}}`)
		}
		gangsOnly.sees("why sweep-1", 0, "Gang sweep was evicted", "from a1: 2 pods, as Preempted: gang sweep makes room")
		tenant.sees("gangs -o jsonpath=[{.items[*].name}]", 0, `[notebook odd\u202e train urgent]`)
		tenant.sees("gangs --all", 0, "sweep vision Failed 0/2")

		// The independent pods of a Job share a row, and a Job that is submitted again starts with no history.
		c.apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: sweep}, spec: {parallelism: 20, completions: 20,
  template: {spec: {schedulerName: muster, restartPolicy: Never, ` + c.each("one", gpus(1)) + `containers: [{name: main, image: none}]}}}}`)
		tenant.sees("gangs sweep --state running", 0, "sweep vision Running 5/20 5 15")
		tenant.sees("why sweep", 0, "Job sweep has 5 pods on nodes and 15 waiting", "another gang of this name ended")
		tenant.sees("why sweep -o jsonpath=[{.items[*].evictions}]", 0, "[]")

		// Events also tell of pods that were never made. No controller here keeps a quota's status.
		c.apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: few}, spec: {hard: {pods: 1}}}`)
		_, err := c.client.CoreV1().ResourceQuotas(c.namespace).Patch(c.t.Context(), "few", "application/merge-patch+json",
			[]byte(`{"status":{"hard":{"pods":"1"},"used":{"pods":"1"}}}`), metav1.PatchOptions{}, "status")
		check(c.t, err)
		eventually(c.t, "the quota refuses pods", func() bool {
			err := c.try(`{apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: {containers: [{name: main, image: none}]}}`)
			if err == nil {
				c.remove("probe")
			}
			return err != nil
		})
		c.apply(viewedJob("late", 1, 1, ""))
		tenant.sees("why late", 0, "Job late cannot create its pods", "exceeded quota: few", "A ResourceQuota")

		c.t.(*testing.T).Run("kubectl muster", func(t *testing.T) {
			kubectl, err := exec.LookPath("kubectl")
			if err != nil && os.Getenv("CI") == "" {
				t.Skip(err)
			}
			check(t, err)
			plugin, links := (&cluster{p, t, c.namespace}).onlooker(), t.TempDir()
			for _, name := range []string{"kubectl-muster", "kubectl_complete-muster"} {
				check(t, os.Symlink(binary(t, "muster"), filepath.Join(links, name)))
			}
			plugin.program, plugin.environment = []string{kubectl}, append(plugin.environment, "PATH="+links)
			plugin.sees("muster why train", 0, "gang train needs 24 GPUs")
			plugin.sees("muster why --help", 0, "Usage: kubectl muster why [KIND/]NAME")
			plugin.sees("__complete muster why tr", 0, "train :4")
		})
	})
	p.run(t, "researchers see their own team", (*cluster).researchersSeeTheirOwnTeam)
	p.run(t, "the scheduler's arguments count", (*cluster).viewsFollowTheConfiguration)
}

func (c *cluster) viewsFollowTheConfiguration() {
	c.node("tpu", "example.com/hall", "west")
	c.offer("tpu", "example.com/tpu", 4)
	c.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: muster-scheduler, labels: {app.kubernetes.io/name: muster}}, data: {config.yaml:
  "profiles: [{pluginConfig: [{name: FairShare, args: {gpuResources: {example.com/tpu: 1}}}, {name: Topology, args: {levels: [example.com/hall]}}]}]"}}`)
	c.submit(gang{name: "train", pods: 1, limits: "example.com/tpu: 3", spec: "nodeName: tpu"})
	c.onlooker().sees("top nodes tpu", 0, "tpu 12 3")
	c.onlooker().sees("top nodes tpu -o jsonpath={.items[0].path}", 0, "west")
}
