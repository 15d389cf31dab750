package e2e

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// recorder runs muster in a folder of its own, with the rights of one service account.
type recorder struct {
	*cluster
	dir        string
	connection []string
}

func (c *cluster) recorder(namespace, account string) *recorder {
	c.t.Helper()
	token, err := c.client.CoreV1().ServiceAccounts(namespace).CreateToken(c.t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	check(c.t, err)
	return &recorder{c, c.t.TempDir(), []string{"--kubeconfig", c.kubeconfig, "--token", token.Status.Token}}
}

func (r *recorder) muster(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.t.Context(), binary(r.t, "muster"), args...)
	cmd.Dir = r.dir
	return cmd
}

func (r *recorder) record(flags ...string) *exec.Cmd {
	return r.muster(slices.Concat([]string{"record"}, r.connection, flags)...)
}

// jobs gives the recorded jobs in order of name, without their namespace, a replica's suffix or their times.
func (r *recorder) jobs() (jobs []string) {
	r.t.Helper()
	text, _ := os.ReadFile(filepath.Join(r.dir, "jobs.csv")) // It may be yet to come.
	rows, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	check(r.t, err)
	for _, row := range rows[min(1, len(rows)):] {
		name, state := regexp.MustCompile(`^.*?/|-.*`).ReplaceAllString(row[0], ""), "ended"
		if row[2] == "" {
			state = "open"
		}
		jobs = append(jobs, fmt.Sprintf("%s %s %s", name, state, strings.TrimRight(strings.Join(row[3:], ","), ",")))
	}
	slices.Sort(jobs)
	return jobs
}

func (r *recorder) expectSimulated(want string) {
	r.t.Helper()
	output, err := r.muster("simulate", "--nodes", "nodes.csv", "--jobs", "jobs.csv", "-o", "json").Output()
	check(r.t, err)
	var figures struct{ Jobs, Finished, Running int }
	check(r.t, json.Unmarshal(output, &figures))
	if fmt.Sprintf("%+v", figures) != want {
		r.t.Errorf("want %s, and the figures are %s", want, output)
	}
}

func TestRecord(t *testing.T) {
	const product = "NVIDIA-H100-80GB-HBM3"
	p := startFleet(t, "--nodes", file(t, "nodes.csv", "name,gpus,product,devices,rack\na1,8,"+product+",plugin,a\na2,8,"+product+",plugin,a\nb1,8,"+product+",dra,b\nc1,4,T4,plugin,c\n"))
	check(t, p.applyIn(t.Context(), metav1.NamespaceSystem, read(t, "../deploy/record.yaml")))
	running := func(c *cluster, prefix string, count int) (names []string) {
		eventually(c.t, fmt.Sprint(count, " pods of ", prefix, " run"), func() bool {
			names = nil
			for _, pod := range c.pods(prefix) {
				if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
					names = append(names, pod.Name)
				}
			}
			return len(names) == count
		})
		return names
	}
	// No scheduler runs unless a subtest starts one, so these pods name their nodes.
	template := func(name, node, annotations string) string {
		return fmt.Sprintf(`template: {metadata: {labels: {app: %s}, annotations: {%s}},
  spec: {nodeName: %s, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 1, cpu: 2, memory: 8Gi}}}]`, name, annotations, node)
	}

	p.run(t, "what exists", func(c *cluster) {
		c.schedule("")
		c.submit(
			gang{name: "train", pods: 2, gpus: 8, keys: "muster.dev/topology-required: fabric.topograph.run/tier-0, muster.dev/runtime: 1h", spec: "priorityClassName: urgent"},
			gang{name: "claim", pods: 1, spec: c.each("three", gpus(3))},
		)
		c.succeed(running(c, "train", 2)...)
		running(c, "claim", 1)
		c.submit(gang{name: "waits", pods: 2, gpus: 2, scheduler: "other", keys: "muster.dev/queue: '=1+1'", spec: "nodeSelector: {rack: c}"})

		r := c.recorder(metav1.NamespaceSystem, "muster-record")
		output, err := r.record().CombinedOutput()
		if err != nil || bytes.Contains(output, []byte("no right")) {
			c.t.Fatalf("%v: %s", err, output)
		}
		contains(c.t, string(output), "nodes.csv: nodes 4, GPUs 28.", "jobs.csv: jobs 3.")
		nodes := "name,gpus,cpu,memory,product,fabric.topograph.run/tier-0\n" + strings.ReplaceAll("a1,8,P,a\na2,8,P,a\nb1,8,P,b\n", "P", "128,2Ti,"+product) + "c1,4,128,2Ti,T4,c\n"
		if diff := cmp.Diff(nodes, read(c.t, filepath.Join(r.dir, "nodes.csv"))) + cmp.Diff([]string{
			"claim open 3,1,0,0,,0," + c.namespace,
			"train ended 8,2,0,0,,100," + c.namespace + ",fabric.topograph.run/tier-0,3600",
			"waits open 2,2,0,0,T4,0,'=1+1",
		}, r.jobs()); diff != "" {
			c.t.Errorf("(-want +got):\n%s", diff)
		}
		r.expectSimulated("{Jobs:3 Finished:1 Running:2}")

		before := read(c.t, filepath.Join(r.dir, "jobs.csv"))
		output, err = r.record("--nodes", "other.csv").CombinedOutput()
		contains(c.t, string(output), "jobs.csv exists")
		if left, _ := os.ReadDir(r.dir); err == nil || len(left) != 2 || read(c.t, filepath.Join(r.dir, "jobs.csv")) != before {
			c.t.Errorf("a second recording gave %v, and left %v", err, left)
		}

		output, err = r.record("--nodes", "other.csv", "--jobs", "none.csv", "--namespace", metav1.NamespaceSystem).CombinedOutput()
		check(c.t, err)
		contains(c.t, string(output), "other.csv: nodes 4", "none.csv: jobs 0.")
	})

	p.run(t, "a broken watch and Ctrl-C", func(c *cluster) {
		r, relayed := c.recorder(metav1.NamespaceSystem, "muster-record"), file(c.t, "kubeconfig", read(c.t, c.kubeconfig))
		between := (&agent{t: c.t, kubeconfig: relayed}).relay()
		between.mend(c.t)
		c.apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: serve}, spec: {replicas: 2, selector: {matchLabels: {app: serve}}, ` + template("serve", "a1", "") + "}}}}")
		lost := running(c, "serve", 2)[0]
		var output bytes.Buffer
		cmd := r.record("--watch", "--kubeconfig", relayed)
		cmd.Stdout, cmd.Stderr = &output, &output
		check(c.t, cmd.Start())
		eventually(c.t, "the replicas are recorded", func() bool { return len(r.jobs()) == 2 })

		between.cut()
		c.remove(lost)
		c.apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: brief}, spec: {parallelism: 2, completions: 2, ` +
			template("brief", "a2", "") + ", restartPolicy: Never}}}}")
		brief := running(c, "brief", 2)
		// A pod's times are in whole seconds. Unless both run into the next one, they may seem to have run one after the other.
		time.Sleep(time.Second)
		for _, pod := range brief {
			c.patch(pod, `{"metadata": {"annotations": {"sandbox.muster.dev/run-for": "1ms"}}}`)
		}
		eventually(c.t, "the Job is done", func() bool {
			return len(slices.DeleteFunc(c.pods("brief"), func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodSucceeded })) == 2
		})
		running(c, "serve", 2)
		// No list will show this one.
		c.submit(gang{name: "unseen", pods: 1, gpus: 4, spec: "nodeName: c1"})
		c.remove(running(c, "unseen", 1)[0])
		eventually(c.t, "the pod is gone", func() bool { return len(c.pods("unseen")) == 0 })
		between.mend(c.t)
		eventually(c.t, "the recording has caught up", func() bool {
			return slices.ContainsFunc(r.jobs(), func(job string) bool { return strings.HasPrefix(job, "unseen ended") })
		})

		check(c.t, cmd.Process.Signal(os.Interrupt))
		if err := cmd.Wait(); err != nil {
			c.t.Fatalf("%v: %s", err, &output)
		}
		if diff := cmp.Diff([]string{
			"brief ended 1,2,2,8Gi,,0," + c.namespace, "serve open 1,1,2,8Gi,,0," + c.namespace, "serve open 1,1,2,8Gi,,0," + c.namespace, "unseen ended 4,1,0,0,,0," + c.namespace,
		}, r.jobs()); diff != "" {
			c.t.Errorf("(-want +got):\n%s%s", diff, &output)
		}
		r.expectSimulated("{Jobs:4 Finished:2 Running:2}")
	})

	p.run(t, "a set time, and no rights", func(c *cluster) {
		r := c.recorder(metav1.NamespaceSystem, "muster-record")
		output, err := r.record("--for", "200ms", "--namespace", "misspelt").CombinedOutput()
		check(c.t, err)
		contains(c.t, string(output), `There is no namespace "misspelt"`, "jobs.csv: jobs 0.")

		r = c.recorder(c.namespace, "default")
		output, err = r.record("--watch").CombinedOutput()
		contains(c.t, string(output), "nodes is forbidden", "deploy/record.yaml")
		if left, _ := os.ReadDir(r.dir); err == nil || len(left) > 0 {
			c.t.Errorf("a recording without rights gave %v, and left %v", err, left)
		}
	})
}

func TestSimulateReadsSacct(t *testing.T) {
	nodes := file(t, "nodes.csv", "name,gpus,product\nn1,8,A100\nn2,8,A100\nn3,4,V100\n")
	output, err := exec.CommandContext(t.Context(), binary(t, "muster"), "simulate", "--nodes", nodes, "--jobs", "../pkg/internal/lab/trace/testdata/sacct.txt").CombinedOutput()
	check(t, err)
	contains(t, strings.Join(strings.Fields(string(output)), " "), "left out as steps, which run within their jobs: 16.", "Finished 13", `"nlp-lab"`)
}
