package e2e

import (
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

var rfc3339 = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z`)

// asOfNow moves every time in a recording by as much as makes the first, which is that of the recording, the present.
func asOfNow(t testing.TB, recording string) string {
	parse := func(text string) time.Time {
		at, err := time.Parse(time.RFC3339, text)
		check(t, err)
		return at
	}
	shift := time.Since(parse(rfc3339.FindString(recording))).Truncate(time.Second)
	return rfc3339.ReplaceAllStringFunc(recording, func(text string) string { return parse(text).Add(shift).Format(time.RFC3339Nano) })
}

// restore creates the objects of a recording, each with its status.
func (c *cluster) restore(path string) {
	c.t.Helper()
	text, err := yaml.YAMLToJSON([]byte(asOfNow(c.t, read(c.t, path))))
	check(c.t, err)
	var recorded unstructured.UnstructuredList
	check(c.t, recorded.UnmarshalJSON(text))
	for _, object := range recorded.Items {
		mapping, err := c.mapper.RESTMapping(object.GroupVersionKind().GroupKind())
		check(c.t, err)
		if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
			object.SetNamespace(c.namespace)
		}
		objects := c.dynamic.Resource(mapping.Resource).Namespace(object.GetNamespace())
		// The API server gives out new UIDs, and the garbage collector would not find the old owners.
		object.SetResourceVersion("")
		object.SetUID("")
		object.SetOwnerReferences(nil)
		strict := metav1.FieldValidationStrict
		_, err = objects.Create(c.t.Context(), &object, metav1.CreateOptions{FieldValidation: strict})
		check(c.t, err)
		if mapping.Resource == v1alpha1.GPUNodes { // It has no status subresource.
			continue
		}
		status := &unstructured.Unstructured{Object: map[string]any{"status": object.Object["status"]}}
		status.SetGroupVersionKind(object.GroupVersionKind())
		status.SetName(object.GetName())
		_, err = objects.ApplyStatus(c.t.Context(), object.GetName(), status, metav1.ApplyOptions{FieldManager: "release", Force: true})
		check(c.t, err)
	}
}

// standing is what an upgrade must not change of a bound pod.
type standing struct {
	Node, CheckpointBy string
	Deleted            bool
}

func (c *cluster) standings() map[string]standing {
	standings := map[string]standing{}
	for _, pod := range slices.DeleteFunc(c.pods(""), func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" }) {
		standings[pod.Name] = standing{pod.Spec.NodeName, pod.Annotations[string(keys.CheckpointBy)], pod.DeletionTimestamp != nil}
	}
	return standings
}

// expectGang waits until a Gang has that phase and reason.
func (c *cluster) expectGang(name string, phase v1alpha1.GangPhase, reason reasons.Reason) {
	c.t.Helper()
	gangs := c.as("").muster().MusterV1alpha1().Gangs(c.namespace)
	eventually(c.t, "Gang "+name+" is "+string(phase)+" "+string(reason), func() bool {
		gang, err := gangs.Get(c.t.Context(), name, metav1.GetOptions{})
		return err == nil && gang.Status.Phase == phase && gang.Status.Reason == reason
	})
}

// The objects are as the last release left them. testdata/release/record.sh tells how they came about.
func TestUpgradeWithEvictionsUnderWay(t *testing.T) {
	// The admission policies would let only the scheduler write these pods, so they come afterwards.
	plane := startUninstalled(t, "--nodes", file(t, "nodes.csv", "name\n"))
	plane.run(t, "from the last release", func(c *cluster) {
		c.restore("testdata/release/objects.yaml")
		// A scheduler that began afresh would rather evict this.
		c.node("spare")
		c.submit(gang{name: "cheap", pods: 1, gpus: 1, keys: "muster.dev/queue: vision", spec: "nodeName: spare"})
		check(t, c.applyIn(t.Context(), metav1.NamespaceSystem, read(t, "../deploy/rbac.yaml")+"---\n"+read(t, "../deploy/policy.yaml")))
		c.kubeconfig = c.kubeconfigOf(t, metav1.NamespaceSystem, "muster-scheduler", nil)
		before := c.standings()
		if len(before) != 7 || before["borrower-0"].CheckpointBy == "" || before["drained-0"].CheckpointBy == "" {
			t.Fatalf("the recording has these bound pods: %v", before)
		}

		c.schedule(hasty)
		c.expectGang("steady", v1alpha1.GangRunning, "")
		c.expectGang("shrunk", v1alpha1.GangRunning, "")
		c.expectGang("borrower", v1alpha1.GangEvicting, reasons.Reclaimed)
		c.expectGang("drained", v1alpha1.GangEvicting, reasons.Drained)
		c.expectGang("preemptor", v1alpha1.GangPreempting, "WaitingForVictims")
		eventually(t, "the node with the failed GPU is in quarantine", func() bool {
			node, err := c.as("").muster().MusterV1alpha1().GPUNodes().Get(t.Context(), "n4", metav1.GetOptions{})
			check(t, err)
			return node.Annotations[v1alpha1.QuarantineAnnotation] != ""
		})
		// A gang that has lost a member is given up after the repair timeout. So once this one has been, shrunk would have too.
		c.submit(gang{name: "broken", pods: 1, size: "2", keys: "muster.dev/queue: vision", spec: "nodeName: spare"})
		c.bound("broken", 0)
		after := c.standings()
		delete(after, "broken-0")
		if diff := cmp.Diff(before, after); diff != "" {
			t.Fatalf("the upgrade has changed:\n%s", diff)
		}

		c.patch("borrower-0", `{"metadata": {"annotations": {"muster.dev/checkpoint-done": "`+before["borrower-0"].CheckpointBy+`"}}}`)
		c.expectOn("preemptor", before["borrower-0"].Node)
		for _, gang := range []string{"steady", "shrunk", "cheap", "drained"} {
			for _, pod := range c.pods(gang) {
				if pod.DeletionTimestamp != nil || len(c.events(pod.Name, string(reasons.NoticeWithdrawn))) > 0 {
					t.Errorf("%s has been disturbed", pod.Name)
				}
			}
		}
	})
}
