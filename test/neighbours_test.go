package e2e

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"
)

// TestNeighbours runs Muster beside the real programs of test/neighbours. `make test-neighbours` builds them, which takes long.
func TestNeighbours(t *testing.T) {
	if os.Getenv("MUSTER_NEIGHBOURS") == "" {
		t.Skip("make test-neighbours runs this")
	}
	for name, test := range map[string]func(*testing.T){
		"Karpenter": testKarpenter, "ProvisioningRequest": testProvisioningRequestDefinition, "KEDA": testKEDA,
		"Kueue": testKueue, "MultiKueue": testMultiKueue, "Volcano": testVolcano,
		"mpi-operator": testMPIOperator, "Trainer": testTrainer, "training-operator": testTrainingOperator,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// neighbour returns the path of a program, such as "kueue/kueue", or of a file of its source, under "kueue/source".
func neighbour(path string) string { return filepath.Join(os.Getenv("MUSTER_NEIGHBOURS"), path) }

// patiently is eventually for what another program does on its own slow clock.
func patiently(t testing.TB, what string, holds func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 250*time.Millisecond, 4*time.Minute, true, func(context.Context) (bool, error) { return holds(), nil })
	if err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

func (p *controlPlane) createNamespace(t testing.TB, name string) {
	t.Helper()
	_, err := p.client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	check(t, err)
}

// example is a manifest from another project's source.
type example struct {
	t      testing.TB
	object map[string]any
}

func readExample(t testing.TB, path string) example {
	t.Helper()
	e := example{t: t}
	check(t, yaml.Unmarshal([]byte(read(t, neighbour(path))), &e.object))
	unstructured.RemoveNestedField(e.object, "metadata", "namespace")
	return e
}

// with sets the field at a dotted path to a value in YAML. A step of 0 goes to the first item of a list.
func (e example) with(path, value string) example {
	e.t.Helper()
	steps, at := strings.Split(path, "."), e.object
	for i := 0; i < len(steps)-1; i++ {
		next := at[steps[i]]
		if list, isList := next.([]any); isList && steps[i+1] == "0" {
			next, i = list[0], i+1
		}
		fields, isMap := next.(map[string]any)
		if !isMap {
			e.t.Fatalf("the example has no %s of %s", steps[i], path)
		}
		at = fields
	}
	var parsed any
	check(e.t, yaml.Unmarshal([]byte(value), &parsed))
	at[steps[len(steps)-1]] = parsed
	return e
}

func (e example) String() string {
	text, err := yaml.Marshal(e.object)
	check(e.t, err)
	return string(text)
}

const eightGPUs = "{limits: {nvidia.com/gpu: 8}}"

// waitsStartsAndSurvives is for a workload j that has just been submitted, of which three pods fill a node each.
// It must have none of that many pods bound on two nodes, all on three, and be evicted without failing.
func (c *cluster) waitsStartsAndSurvives(pods int, sound func()) {
	c.t.Helper()
	c.fleet(1, 2)
	c.schedule("")
	c.awaitPods("j", pods)
	c.expectWaiting("j", "needs 24 GPUs")
	c.node("n2")
	c.bound("j", pods)
	c.evictRepeatedly(sound)
}

// expectNotFailed looks at the conditions of the workload j.
func (c *cluster) expectNotFailed(k workloadKind) {
	c.t.Helper()
	object, err := c.objectsOf(k).Get(c.t.Context(), "j", metav1.GetOptions{})
	check(c.t, err)
	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, condition := range conditions {
		if fields, _ := condition.(map[string]any); fields["type"] == "Failed" && fields["status"] == "True" {
			c.t.Fatalf("the %s has failed: %v", k.kind, fields)
		}
	}
}
