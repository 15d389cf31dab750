package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// TestOutOfTreePlugins builds examples/plugin, which is another module, and runs it with its own configuration.
func TestOutOfTreePlugins(t *testing.T) {
	folder := t.TempDir()
	if output, err := exec.CommandContext(t.Context(), "go", "-C", "../examples/plugin", "build", "-o", filepath.Join(folder, "muster-scheduler"), ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	closed := file(t, "closed-nodes", "")
	config := file(t, "config.yaml", strings.ReplaceAll(read(t, "../examples/plugin/config.yaml"), "file: closed-nodes", "file: "+closed))
	plane := startControlPlane(t)

	plane.run(t, "the example", func(c *cluster) {
		c.node("n0", spine, "0", leaf, "0") // Alone under its spine, so packing prefers it.
		c.node("n1", spine, "1", leaf, "1")
		c.node("store", spine, "1", leaf, "2", "example.com/dataset", "images")
		licensed := func(name string, pods int, spec string) {
			for i := range pods {
				c.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod,
  metadata: {name: %[1]s-%[2]d, labels: {muster.dev/gang: %[1]s, example.com/license: cad}, annotations: {muster.dev/gang-size: "%[3]d"}},
  spec: {schedulerName: muster, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 1}}}], %[4]s}}`, name, i, pods, spec))
			}
		}
		approve := func(pod, answer string) {
			c.patch(pod, `{"metadata":{"annotations":{"example.com/approval":"`+answer+`"}}}`)
		}
		c.startBinary(filepath.Join(folder, "muster-scheduler"), "--kubeconfig", c.kubeconfig, "--secure-port=0", "--leader-elect=false", "--config", config)

		// The members see each other, and a gang that differs only in a label does not share a refusal.
		licensed("first", 3, "")
		c.expectSpan(c.bound("first", 3), corev1.LabelHostname, 3)
		licensed("second", 2, "")
		c.expectWaiting("second", "their limit of pods with this example.com/license (plugin PerNodeLimit)")
		c.submit(gang{name: "free", pods: 2, gpus: 1})
		c.expectOn("free", "n0 n0")

		// At its weight, the score outranks packing.
		c.submit(gang{name: "reader", pods: 2, gpus: 1, keys: "example.com/dataset: images"})
		c.expectOn("reader", "store store")

		// One member's Permit holds the whole gang, and no other.
		c.submit(gang{name: "held", pods: 1, size: "2", gpus: 1, keys: "example.com/approval: pending"}, gang{name: "held", first: 1, pods: 1, size: "2", gpus: 1})
		c.submit(gang{name: "later", pods: 1, gpus: 1})
		c.bound("later", 1)
		approve("held-0", "denied")
		c.expectWaiting("held", "its approval was denied (plugin Approval)")
		approve("held-0", "granted")
		c.bound("held", 2)

		// A change to other pods brings a retry.
		c.patch("first-0", `{"metadata":{"labels":{"example.com/license":null}}}`)
		c.patch("first-1", `{"metadata":{"labels":{"example.com/license":null}}}`)
		c.bound("second", 2)

		// A preemptor evicts the pods that the filter holds against it, and no others.
		licensed("urgent", 1, urgent)
		c.bound("urgent", 1)
		c.expectOn("free", "n0 n0")
		c.expectOn("reader", "store store")

		// The timer brings a retry where no event tells of the change.
		check(c.t, os.WriteFile(closed, []byte("n0 n1 store"), 0o600))
		c.submit(gang{name: "last", pods: 1, gpus: 1})
		c.expectWaiting("last", "were closed (plugin ClosedNodes)")
		time.Sleep(3 * time.Second) // The retries that the last events bring are over by then.
		check(c.t, os.WriteFile(closed, []byte("n0 store"), 0o600))
		c.expectOn("last", "n1")

		job := file(c.t, "pod.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {schedulerName: muster, containers: [{name: main, image: none}]}}")
		output, err := exec.CommandContext(c.t.Context(), binary(c.t, "muster"), "plan", "--kubeconfig", c.admin, "-n", c.namespace, "-f", job, "--config", config).CombinedOutput()
		if err != nil {
			c.t.Errorf("muster plan: %v", err)
		}
		contains(c.t, strings.Join(strings.Fields(string(output)), " "), "Profile muster enables the plugin Approval, which muster does not have. This plan is made without it")
	})
}
