package kinds

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// ownedBy is metadata. Every object's UID is its kind and name.
func ownedBy(apiVersion, kind, name string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %[2]s-%[3]s, controller: true}]", apiVersion, kind, name)
}

func object(apiVersion, kind, name, metadata, rest string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, %s}, %s}", apiVersion, kind, name, metadata, rest)
}

// derive describes a pod with that metadata, among those objects.
func derive(t *testing.T, c *Catalog, metadata string, objects ...string) string {
	t.Helper()
	var pod corev1.Pod
	if err := yaml.Unmarshal([]byte("{metadata: {name: p, uid: Pod-p, "+metadata+"}, spec: {containers: [{resources: {requests: {cpu: 1}}}]}}"), &pod); err != nil {
		t.Fatal(err)
	}
	result, err := c.Derive(&pod, func(ref Reference) (*Object, error) {
		for _, text := range objects {
			var u unstructured.Unstructured
			if err := yaml.Unmarshal([]byte(text), &u); err != nil {
				t.Fatalf("%s: %v", text, err)
			}
			u.SetUID(types.UID(u.GetKind() + "-" + u.GetName()))
			if u.GroupVersionKind().GroupKind() == ref.GroupKind && u.GetName() == ref.Name {
				return Read(&u, c.Fields(ref.GroupKind)), nil
			}
		}
		if ref.Name == "slow" {
			return nil, ErrPending
		}
		return nil, errors.New("does not exist")
	})
	if err != nil {
		return "pending"
	}
	p := workload.Derive(&pod, result.Derivation)
	if p.Fault != nil {
		return "fault: " + p.Fault.Error()
	}
	spec := p.Spec
	spec.Follow(p.Roster)
	words := []string{p.Gang.String(), string(p.Scope), fmt.Sprint("size=", spec.Size), string(p.Role), string(spec.Queue)}
	if p.Roster != nil {
		for _, late := range p.Roster.Late {
			words = append(words, fmt.Sprintf("late=%d×%s", late.Amount, strings.TrimSpace(string(workload.Occupant(late.Like).Shape))))
		}
	}
	for _, warning := range result.Warnings {
		words = append(words, "warning: "+warning)
	}
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " | ")
}

func catalog(t *testing.T, own string) (*Catalog, error) {
	t.Helper()
	var entries []config.WorkloadKind
	if err := yaml.UnmarshalStrict([]byte(own), &entries); err != nil {
		t.Fatal(err)
	}
	return New(entries)
}

func TestTheBuiltInKindsPassAnOperatorsChecks(t *testing.T) {
	kinds, err := builtin()
	if err != nil || len(kinds) == 0 {
		t.Fatal(err)
	}
	var before []config.WorkloadKind
	for _, k := range kinds {
		if err := k.check(before); err != nil {
			t.Errorf("%s: %v", k.Name, err)
		}
		before = append(before, k.WorkloadKind)
	}
}

func TestPrecedenceAndBadOwners(t *testing.T) {
	c, _ := New(nil)
	ofJob, ofSet, ofTorch := ownedBy("batch/v1", "Job", "j"), ownedBy("apps/v1", "StatefulSet", "s"), ownedBy("kubeflow.org/v1", "PyTorchJob", "t")
	job := func(metadata string) string {
		return object("batch/v1", "Job", "j", metadata, "spec: {parallelism: 4, completions: 9}")
	}
	ordered := object("apps/v1", "StatefulSet", "s", "", "spec: {replicas: 3}")
	torch := func(version, metadata string, workers int) string {
		return object("kubeflow.org/"+version, "PyTorchJob", "t", metadata, fmt.Sprintf("spec: {pytorchReplicaSpecs: {Master: {}, Worker: {replicas: %d}}}", workers))
	}
	worker := "labels: {training.kubeflow.org/replica-type: worker}, " + ofTorch
	volcano := object("scheduling.volcano.sh/v1beta1", "PodGroup", "g", "", "spec: {minMember: 2, queue: lab}")
	inVolcano, lab := "annotations: {scheduling.k8s.io/group-name: g}", object("muster.dev/v1alpha1", "Queue", "lab", "", "")
	const advice = "; to go on without it, give the pod muster.dev/gang and muster.dev/gang-size"
	for _, test := range []struct {
		name, pod string
		objects   []string
		want      string
	}{
		{"a bare pod", "", nil, "pod p | size=1"},
		{"a Job is no gang unasked", ofJob, []string{job("labels: {muster.dev/queue: q}")}, "pod p | size=1 | q"},
		{"a Job asks", ofJob, []string{job(`labels: {muster.dev/gang: "true"}`)}, "gang j | Job-j | size=4"},
		{"its pods ask by a name that others may share", "labels: {muster.dev/gang: x}, " + ofJob, []string{job("")}, "gang x | size=4"},
		{"a size alone asks", `labels: {muster.dev/gang-size: "2"}, ` + ofJob, []string{job("")}, "gang j | Job-j | size=2"},
		{"the pod's key beats the owner's", "labels: {muster.dev/queue: mine}, " + ofJob, []string{job("labels: {muster.dev/queue: q}")}, "pod p | size=1 | mine"},
		{"the nearer owner wins", ofJob, []string{job("labels: {muster.dev/queue: near}, " + ownedBy("batch/v1", "CronJob", "c")),
			object("batch/v1", "CronJob", "c", "labels: {muster.dev/queue: far}", "")}, "pod p | size=1 | near"},
		{"a pod passes on its queue, and not its gang", ownedBy("v1", "Pod", "parent"),
			[]string{object("v1", "Pod", "parent", `labels: {muster.dev/queue: q, muster.dev/gang: x, muster.dev/gang-size: "2"}`, "")}, "pod p | size=1 | q"},
		{"a misspelt key on the owner", ofJob, []string{job("labels: {muster.dev/qeue: q}")}, `fault: muster.dev/qeue is "q" on the owner or group of pod p: there is no such key`},
		{"a kind that is always a gang", worker, []string{torch("v1", "", 3)}, "gang t | PyTorchJob-t | size=4 | worker"},
		{"opting out", worker, []string{torch("v1", `labels: {muster.dev/gang: "false"}`, 3)}, "pod p | size=1"},
		{"a name and a size stand alone", `annotations: {muster.dev/gang: x, muster.dev/gang-size: "9"}, ` + worker, []string{torch("v1", "", 3)}, "gang x | size=9"},
		{"a group beats the kind", inVolcano + ", " + worker, []string{torch("v1", "", 3), volcano, lab}, "gang g | Volcano PodGroup | size=2 | lab"},
		{"a stated size that takes in late pods", `labels: {muster.dev/gang: x, muster.dev/gang-size: "3"}, ` + ofSet, []string{ordered}, "gang x | size=1 | late=3×cpu=1000 pods=1"},
		{"a queue that Muster lacks", inVolcano, []string{volcano}, "gang g | Volcano PodGroup | size=2 | warning: Muster has no queue \"lab\", " +
			"which comes from its Volcano PodGroup, so it is in its namespace's queue; `muster import queues` converts queues"},
		{"two groups", "labels: {scheduling.x-k8s.io/pod-group: h}, " + inVolcano, []string{volcano, lab, object("scheduling.x-k8s.io/v1alpha1", "PodGroup", "h", "", "spec: {minMember: 5}")},
			"gang g | Volcano PodGroup | size=2 | lab | warning: it names both a Volcano PodGroup and a scheduler-plugins PodGroup, and the first counts"},
		{"two queues", "labels: {kai.scheduler/queue: lab, scheduling.volcano.sh/queue-name: other}", []string{lab},
			`pod p | size=1 | lab | warning: muster.dev/queue is "lab" from its KAI keys and "other" from its Volcano keys, and the first counts`},
		{"a missing LocalQueue", "labels: {kueue.x-k8s.io/queue-name: gone}", nil,
			`pod p | size=1 | warning: its Kueue LocalQueue "gone" does not exist, nor a queue of that name, so it is in its namespace's queue`},
		{"a bare pod asks for its workload's gang", `labels: {muster.dev/gang: "true", muster.dev/gang-size: "2"}`, nil,
			`gang true | size=2 | warning: muster.dev/gang is "true" and it has no workload of a known kind, so it joins every such pod of its namespace; give the gang a name`},
		{"a driver says what it will create", `labels: {spark-app-selector: app, spark-role: driver}, annotations: {muster.dev/late-pods: "8", muster.dev/late-requests: "cpu=4, nvidia.com/gpu=1"}`, nil,
			"gang app | spark-submit | size=1 | driver | late=8×cpu=4000 nvidia.com/gpu=1 pods=1"},
		{"it says so outlandishly", "labels: {spark-app-selector: app, spark-role: driver, muster.dev/late-pods: '99999', muster.dev/late-requests: cpu=1e99}", nil,
			"gang app | spark-submit | size=1 | driver | late=1024×cpu=281474976710656 pods=1"},
		{"an executor needs no driver", "labels: {spark-app-selector: app, spark-role: executor}", nil, "gang app | spark-submit | size=1 | executor"},
		{"a bare pod opts out", `labels: {muster.dev/gang: "false"}`, nil, "pod p | size=1"},
		{"a pod is not in its creator's workload", ownedBy("v1", "Pod", "parent"),
			[]string{object("v1", "Pod", "parent", ofTorch, ""), torch("v1", `labels: {muster.dev/queue: q, muster.dev/gang-size: "2"}`, 3)}, "pod p | size=1 | q"},
		{"it says so badly", "labels: {spark-app-selector: app, spark-role: driver, muster.dev/late-pods: many}", nil,
			`fault: its spark-submit cannot be understood: muster.dev/late-pods is "many": it must be a whole number` + advice},

		{"an owner is being looked up", ownedBy("batch/v1", "Job", "slow"), nil, "pending"},
		{"a missing group", inVolcano, nil, `fault: scheduling.k8s.io/group-name names Volcano PodGroup "g", which does not exist` + advice},
		{"a missing owner that is always a gang", worker, nil, "fault: its owner, PyTorchJob t, does not exist" + advice},
		{"a missing link to one", "labels: {jobset.sigs.k8s.io/jobset-name: s}, " + ofJob, nil, "fault: its owner, Job j, does not exist" + advice},
		{"a missing owner that would give the size", `labels: {muster.dev/gang: "true"}, ` + ofJob, nil, "fault: its owner, Job j, does not exist" + advice},
		{"a missing owner that is not needed", ofJob, nil, "pod p | size=1 | warning: its owner, Job j, does not exist, so nothing is taken from that"},
		{"keys that need no owner", `annotations: {muster.dev/gang: x, muster.dev/gang-size: "9"}, ` + worker, nil,
			"gang x | size=9 | warning: its owner, PyTorchJob t, does not exist, so nothing is taken from that"},
		{"an unknown version", worker, []string{torch("v9", "", 3)},
			"fault: its owner, PyTorchJob t, is of version v9, and Muster knows only v1; describe that one under the Gang plugin's kinds" + advice},
		{"a cycle", ofJob, []string{job(ofSet), object("apps/v1", "StatefulSet", "s", ofJob, "")}, "fault: its owner, Job j, is among its own owners" + advice},
		{"too many pods", worker, []string{torch("v1", "", 20_000)}, "fault: its PyTorchJob cannot be understood: it has 20001 pods, and a gang may have at most 16384" + advice},
		{"a field of another type", ofJob, []string{object("batch/v1", "Job", "j", `labels: {muster.dev/gang: "true"}`, "spec: {parallelism: many}")},
			"fault: its Job cannot be understood: size: type conversion error from 'string' to 'int'" + advice},
	} {
		if got := derive(t, c, test.pod, test.objects...); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", test.name, got, test.want)
		}
	}
}

func TestAnOperatorsKinds(t *testing.T) {
	c, err := catalog(t, `
- {name: Sweep, group: example.com, kind: Sweep, versions: [v1], gang: object.metadata.name, size: object.spec.trials}
- {name: Job, group: batch, kind: Job, versions: [v1], gang: object.metadata.name, size: "lists.range(object.spec.parallelism).map(i, lists.range(1000).sum()).size()"}`)
	if err != nil {
		t.Fatal(err)
	}
	ofJob := ownedBy("batch/v1", "Job", "j")
	for want, objects := range map[string][]string{
		"gang s | Sweep-s | size=7":  {object("batch/v1", "Job", "j", ownedBy("example.com/v1", "Sweep", "s"), "spec: {parallelism: 2}"), object("example.com/v1", "Sweep", "s", "", "spec: {trials: 7}")},
		"gang j | Job-j | size=2":    {object("batch/v1", "Job", "j", "", "spec: {parallelism: 2}")},
		"actual cost limit exceeded": {object("batch/v1", "Job", "j", "", "spec: {parallelism: 9000}")},
	} {
		if got := derive(t, c, ofJob, objects...); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for entries, want := range map[string]string{
		"[{kind: X}]":                               "kinds[0]: name is missing",
		"[{name: x, marks: [a]}, {name: x}]":        "kinds[1]: name: there are two entries for x",
		"[{name: x, kind: X}]":                      "kinds[0]: versions is missing",
		"[{name: x, gang: owner.name}]":             "kinds[0]: gang needs size or roles",
		"[{name: x, role: 'objet.name'}]":           "kinds[0]: role: ERROR: <input>:1:1: undeclared reference to 'objet'",
		"[{name: x, keys: {muster.dev/gang: '1'}}]": "kinds[0]: keys: muster.dev/gang is not one of",
	} {
		if _, err := catalog(t, entries); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", entries, err, want)
		}
	}
}

func TestARayJobsGangOutlastsItsCluster(t *testing.T) {
	c, err := New(nil)
	if err != nil {
		t.Fatal(err)
	}
	// A RayService runs two clusters at once during an upgrade, so each is a gang of its own.
	for owner, want := range map[string]string{"RayJob": "gang j | RayJob-j | size=1 | headgroup", "RayService": "gang j-x7k | RayCluster-j-x7k | size=1 | headgroup"} {
		labels := "labels: {ray.io/originated-from-crd: " + owner + ", ray.io/originated-from-cr-name: j}, "
		got := derive(t, c, "labels: {ray.io/node-type: head}, "+ownedBy("ray.io/v1", "RayCluster", "j-x7k"),
			object("ray.io/v1", "RayCluster", "j-x7k", labels+ownedBy("ray.io/v1", owner, "j"), "spec: {}"), object("ray.io/v1", owner, "j", "", "spec: {}"))
		if got != want {
			t.Errorf("under a %s: %q, want %q", owner, got, want)
		}
	}
}
