package quota

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// declare adds queues, oldest first, each as its name and the entries of its spec.
func declare(t *testing.T, tree *Tree, queues ...string) {
	t.Helper()
	for _, text := range queues {
		name, spec, _ := strings.Cut(text, " ")
		queue := v1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(int64(len(tree.specs)), 0)}}
		err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &queue.Spec)
		if err != nil {
			t.Fatal(err)
		}
		tree.Set(Read(&queue))
	}
}

func TestWhoMayUseWhichQueue(t *testing.T) {
	tree := NewTree(time.Hour)
	declare(t, tree,
		"lab", "alpha parent: lab", "inner parent: lab", "deep parent: inner",
		"dept namespaceSelector: {matchLabels: {dept: perception}}",
		"vision parent: dept", "speech parent: dept",
		"robots parent: dept, namespaceSelector: {matchLabels: {team: robots}}",
		"spare namespaceSelector: {matchExpressions: [{key: spare, operator: Exists}]}",
		"extra namespaceSelector: {matchExpressions: [{key: extra, operator: In, values: [a, b]}]}",
		"empty namespaceSelector: {}",
		"staff namespaceSelector: {matchExpressions: [{key: role, operator: NotIn, values: [intern]}]}",
		"broken parent: nobody, namespaceSelector: {matchLabels: {team: broken}}")
	all := []Name{"default", "lab", "alpha", "inner", "deep", "dept", "vision", "speech", "robots", "spare", "extra", "empty", "staff", "broken"}
	// Each wants the queue of pods that name none, and then all that the namespace may use.
	for namespaceLabels, want := range map[string]string{
		"":                                        "default [default alpha deep empty staff]",
		"role=intern":                             "default [default alpha deep empty]",
		"muster.dev/queue=alpha":                  "alpha [alpha]",
		"muster.dev/queue=lab":                    "lab [lab alpha deep]",
		"muster.dev/queue=default":                "default [default]",
		"muster.dev/queue=":                       "default [default]",
		"muster.dev/queue=typo":                   "typo []",
		"muster.dev/queue=alpha,spare=yes":        "alpha [alpha spare]",
		"muster.dev/queue=vision":                 "vision []",
		"muster.dev/queue=vision,dept=perception": "vision [vision]",
		"muster.dev/queue=dept,dept=perception,team=robots": "dept [dept vision speech robots]",
		"dept=perception":             "dept [vision speech]",
		"dept=perception,team=robots": "robots [robots]",
		"dept=perception,extra=a":     "extra [vision speech extra]",
		"extra=b,spare=yes":           "spare [spare extra]",
		"team=robots":                 "robots []",
		"team=broken":                 "broken []",
	} {
		set, err := labels.ConvertSelectorToLabelsMap(namespaceLabels)
		if err != nil {
			t.Fatal(err)
		}
		var admitted []Name
		for _, name := range all {
			if tree.Admit(name, "team", set) == nil {
				admitted = append(admitted, name)
			}
		}
		got := fmt.Sprint(tree.Tenant("team", set).Home, " ", admitted)
		if got != want {
			t.Errorf("with the labels %q: got %s, want %s", namespaceLabels, got, want)
		}
	}
}

func TestAccessFollowsTheQueues(t *testing.T) {
	tree, team := NewTree(time.Hour), labels.Set{"team": "a"}
	expect := func(queue Name, want string) {
		t.Helper()
		got := fmt.Sprint(tree.Admit(queue, "team", team))
		if got != want {
			t.Errorf("queue %s:\ngot  %s\nwant %s", queue, got, want)
		}
	}
	expect("default", "<nil>")
	declare(t, tree, "a namespaceSelector: {matchLabels: {team: a}}")
	expect("default", "namespace team may not use queue default, since it is confined to a and the queues below; name one of those, or have an administrator add the namespace to the namespaceSelector of queue default")
	for i := range 7 {
		declare(t, tree, fmt.Sprint("q", i, " parent: a"))
	}
	expect("a", "queue a has children, so it takes pods only from a namespace labelled muster.dev/queue=a; set muster.dev/queue on the pods to a queue below it: q0, q1, q2, q3, q4, 2 more")
	tree.Remove("a")
	expect("default", "<nil>")
	team = labels.Set{"muster.dev/queue": "a"}
	expect("a", "queue a does not exist; create it, or correct the label muster.dev/queue of namespace team")
	declare(t, tree, "a parent: q0")
	expect("a", "queue a is faulty: its parents go round in a cycle: [a q0 a]")
}
