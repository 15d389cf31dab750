package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func (p *controlPlane) startVolcano(t *testing.T) {
	p.awaitKinds(t, p.installDefinitions(t, neighbour("volcano/source/config/crd/*/bases/*.yaml"))...)
	p.createNamespace(t, "volcano-system")
	hooks := newEndpoint(t)
	documents := strings.Split(read(t, neighbour("volcano/source/installer/volcano-development.yaml")), "\n---")
	documents = slices.DeleteFunc(documents, func(text string) bool { return !strings.Contains(text, "\nwebhooks:") })
	p.registerWebhooks(t, "volcano", strings.Join(documents, "\n---"), hooks)
	p.startProgram(t, neighbour("volcano/webhook-manager"), "--kubeconfig="+p.admin, "--listen-address=127.0.0.1", "--port="+hooks.port, "--webhook-url=https://"+hooks.address,
		"--enabled-admission=/jobs/mutate,/jobs/validate,/podgroups/validate,/queues/mutate,/queues/validate,/hypernodes/validate,/cronjobs/validate",
		"--tls-cert-file="+hooks.folder+"/tls.crt", "--tls-private-key-file="+hooks.folder+"/tls.key", "--ca-cert-file="+hooks.folder+"/ca.crt")
	hooks.await(t, "Volcano's webhook")
	p.startProgram(t, neighbour("volcano/controller-manager"), "--kubeconfig="+p.admin, "--leader-elect=false")
	// Volcano's scheduler has made the first two on any cluster that migrates.
	for _, queue := range [][2]string{{"root", ""}, {"default", "parent: root"}, {"vision", "parent: root, deserved: {nvidia.com/gpu: 24}"}} {
		text := "{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: " + queue[0] + "}, spec: {weight: 1, " + queue[1] + "}}"
		eventually(t, "the queue "+queue[0]+" is accepted", func() bool { return p.applyIn(t.Context(), "", text) == nil })
	}
}

// followMigration runs the first commands of the migration page as they stand there, on a job.
func (c *cluster) followMigration(job string) {
	c.t.Helper()
	folder := filepath.Dir(file(c.t, "job.yaml", job))
	check(c.t, os.Symlink(filepath.Dir(binary(c.t, "muster")), filepath.Join(folder, "bin")))
	kubeconfig := file(c.t, "kubeconfig", read(c.t, c.admin))
	script := exec.CommandContext(c.t.Context(), "bash", "-ec", "kubectl config set-context --current --namespace "+c.namespace+"\n"+shellBlocks(c.t, "../docs/tasks/migrate.md")[0])
	script.Dir, script.Env = folder, append(os.Environ(), "KUBECONFIG="+kubeconfig)
	output, err := script.CombinedOutput()
	if err != nil {
		c.t.Fatalf("the page's commands end with %v:\n%s", err, output)
	}
}

func testVolcano(t *testing.T) {
	plane, kind := startControlPlane(t), workloadKind{volcanoJob.apiVersion, volcanoJob.kind}
	plane.startVolcano(t)
	plane.run(t, "a Volcano Job", func(c *cluster) {
		defer c.removeAll(kind)
		c.fleet(1, 2)
		c.schedule("")
		c.followMigration(readExample(c.t, "volcano/source/example/job.yaml").with("metadata.name", "j").with("spec.queue", "vision").
			with("spec.tasks.0.template.spec.schedulerName", "muster").
			with("spec.tasks.0.replicas", "3").with("spec.tasks.0.template.spec.containers.0.resources", eightGPUs).String())
		c.awaitPods("j", 3)
		c.expectWaiting("j", "needs 24 GPUs")
		c.node("n2")
		c.bound("j", 3)
		c.expectQueue("vision", "24 24 24 0 0 0 Valid")
		eventually(c.t, "the Job runs", func() bool { return strings.Contains(c.statusOf(kind, "state"), "phase:Running") })
		for _, pod := range c.pods("j") {
			c.succeed(pod.Name)
		}
		eventually(c.t, "the Job completes", func() bool { return strings.Contains(c.statusOf(kind, "state"), "phase:Completed") })
	})

	plane.run(t, "a Volcano Job that is evicted more often than it may retry", func(c *cluster) {
		defer c.removeAll(kind)
		c.apply(readExample(c.t, "volcano/source/example/job.yaml").with("metadata.name", "j").with("spec.schedulerName", "muster").with("spec.policies", "[]").
			with("spec.maxRetry", "1").with("spec.tasks.0.replicas", "3").with("spec.tasks.0.template.spec.containers.0.resources", eightGPUs).String())
		c.waitsStartsAndSurvives(3, func() {
			eventually(c.t, "the Job runs", func() bool { return strings.Contains(c.statusOf(kind, "state"), "phase:Running") })
		})
	})
}
