package trace

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func queueYAML(name, spec string) string {
	return fmt.Sprintf("{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: %s}, spec: {%s}}\n", name, spec)
}

func TestReadQueues(t *testing.T) {
	queues, err := ReadQueues("q.yaml", strings.NewReader("# Teams\n---\n"+queueYAML("a", "parent: b, quota: {gpu: 8}")+
		"---\nkind: List\nitems:\n- "+queueYAML("b", "quota: {gpu: 40%}")+"---\n"))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, queue := range queues {
		got = append(got, fmt.Sprintf("%s: %s %s", queue.Source, queue.Name, queue.Spec.Quota["gpu"]))
	}
	if diff := cmp.Diff([]string{"q.yaml, document 1: a 8", "q.yaml, document 2, item 1: b 40%"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestBadQueuesAreRefused(t *testing.T) {
	for want, document := range map[string]string{
		"yaml: line":                   "spec: [\n",
		"is not of kind Queue":         "name,gpus\nn,8\n",
		`its kind is "queue"`:          "kind: queue\n",
		"and this has tabs":            "spec:\n\tweight: 1\n",
		`apiVersion is ""`:             "kind: Queue\n",
		`unknown field "spec.qouta"`:   queueYAML("b", "qouta: {gpu: 1}"),
		`metadata.name is "Team B"`:    queueYAML("Team B", ""),
		`invalid duration "soon"`:      queueYAML("b", "minRuntime: soon"),
		"the duration -1s is negative": queueYAML("b", "reserveAfter: -1s"),
		`"items" already set`:          "kind: List\nitems: []\nitems: []\n",
		"already declared in q.yaml":   queueYAML("a", ""),
		`the parent of b is "c"`:       queueYAML("b", "parent: c"),
	} {
		_, err := ReadQueues("q.yaml", strings.NewReader(queueYAML("a", "")+"---\n"+document))
		if err == nil || !strings.HasPrefix(err.Error(), "q.yaml, document 2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in document 2", err, want)
		}
	}
}

func TestAListInJSONMayNotHaveItsItemsTwice(t *testing.T) {
	_, err := ReadQueues("q.json", strings.NewReader(`{"kind": "List", "items": [], "items": []}`))
	if err == nil || !strings.Contains(err.Error(), `duplicate field "items"`) {
		t.Fatalf("got %v", err)
	}
}
