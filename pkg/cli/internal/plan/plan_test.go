package plan

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

const onePod = "{apiVersion: v1, kind: Pod, metadata: {name: p}}\n"

func fromText(text string) (*files, error) {
	return readFiles([]string{"-"}, strings.NewReader(text), "team", true)
}

func mustRead(t testing.TB, text string) (*files, objects) {
	t.Helper()
	f, err := fromText(text)
	if err != nil {
		t.Fatal(err)
	}
	s := objects{}
	for _, o := range f.builtins {
		s.apply(o)
	}
	return f, s
}

func expectError(t *testing.T, input string, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("%.200s: the error is %v, and should have %q", input, err, want)
	}
}

// Cobra gives every command the flags that any package has put there.
func TestKubernetesAddsNoGlobalFlags(t *testing.T) {
	pflag.CommandLine.VisitAll(func(f *pflag.Flag) { t.Errorf("--%s is global", f.Name) })
}

func TestFilesAreSorted(t *testing.T) {
	folder := t.TempDir()
	for name, text := range map[string]string{
		"list.json": `{"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"generateName": "p-"}}, {"metadata": {"generateName": "p-", "namespace": "other"}}]}`,
		"more.yml":  "{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: q, namespace: stray}}\n---\n{apiVersion: v1, kind: Service, metadata: {name: s}}",
		"README":    "Not an object.",
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	f, err := readFiles([]string{folder}, nil, "team", false)
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(f.workloads[0].GetNamespace(), " ", f.workloads[1].GetNamespace(), " ", nameOf(f.queues[0]), f.notes)
	if want := "team other /q [Service s is skipped: a plan takes no Service of v1.]"; got != want || f.workloads[0].GetName() == f.workloads[1].GetName() {
		t.Errorf("got %s and %v, want %s", got, f.workloads, want)
	}
}

func TestBadFilesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "standard input is empty",
		"just words":                        "document 1 is not a Kubernetes object",
		onePod + "---\nkind: [":             "standard input, document 2: ",
		onePod + "---\n" + onePod:           "document 2: Pod p: it is also in standard input, document 1",
		strings.Repeat("#", maxFileBytes+1): "larger than the limit of 4 MiB",

		"{apiVersion: v1, kind: Pod}":                                                                                                  "name or generateName is required",
		"{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: other}}":                                                           "--namespace is team",
		"{apiVersion: v1, kind: Pod, metadata: {name: p, labels: {muster.dev/gang-size: 4}}}":                                          "cannot unmarshal number",
		"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: p}, spec: {resources: {requests: {storage: '1e-999999999'}}}}": "power of ten",
		"{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: p}, priority: 1}":                                    `unknown field "priority"`,
		"{apiVersion: muster.dev/v1alpha1, kind: queue, metadata: {name: p}}":                                                          "only the kinds Queue and Booking",
		"{apiVersion: ray.io/v1, kind: RayJob, metadata: {name: p}, spec: {schedulerName: muster}}":                                    "cannot tell the pods of a RayJob",
	} {
		_, err := fromText(text)
		expectError(t, text, err, want)
	}
}

func TestQueuesAreHeldToTheirCRD(t *testing.T) {
	for spec, want := range map[string]string{
		"{quota: {gpu: 40%}, limit: null}":   "<nil>",
		"{quota: {gpu: 9}, limit: {gpu: 8}}": "quota must not exceed limit",
		"{parent: q}":                        "its own parent",
		"{reclaimWithin: soon}":              "must be a duration",
		"{weight: heavy}":                    "spec.weight",
		"{qouta: {}}":                        `unknown field "spec.qouta"`,
	} {
		f, _ := mustRead(t, "{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: q}, spec: "+spec+"}")
		expectError(t, spec, checkQueues(t.Context(), f.queues), want)
	}
}

func TestPodsAreAdmittedAsByTheAPIServer(t *testing.T) {
	_, s := mustRead(t, `{apiVersion: v1, kind: List, items: [
  {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, value: 7, globalDefault: true},
  {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: vm}, handler: vm, overhead: {podFixed: {cpu: 1}}, scheduling: {nodeSelector: {pool: vm}}},
  {apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, max: {cpu: 2}}]}}]}`)
	gate, err := newGate(t.Context(), kubernetes.New(nil), s)
	if err != nil {
		t.Fatal(err)
	}
	admit := func(container, spec string) (*corev1.Pod, error) {
		pod := &corev1.Pod{}
		if err := yaml.UnmarshalStrict(fmt.Appendf(nil, "{metadata: {name: p, namespace: team}, spec: {containers: [{name: c, image: i, %s}], %s}}", container, spec), pod); err != nil {
			t.Fatal(err)
		}
		return pod, gate.admit(t.Context(), pod)
	}
	pod, err := admit("securityContext: {privileged: true}, resources: {limits: {nvidia.com/gpu: 8}}", "runtimeClassName: vm")
	member := workload.Member(pod)
	if got := fmt.Sprintln(err, member.Priority, member.Requests["nvidia.com/gpu"], member.Requests["cpu"], member.Grace, pod.Spec.NodeSelector); got != "<nil> 7 8 3000 30s map[pool:vm]\n" {
		t.Error(got)
	}
	for parts, want := range map[[2]string]string{
		{"", "priorityClassName: gone"}:                    "no PriorityClass with name gone",
		{"resources: {requests: {nvidia.com/gpu: 1}}", ""}: "Limit must be set",
		{"resources: {limits: {cpu: 3}}", ""}:              "maximum cpu usage per Container is 2",
	} {
		_, err := admit(parts[0], parts[1])
		expectError(t, fmt.Sprint(parts), err, want)
	}
}

func TestANewClaimIsBoundUnlessThatIsLeftToTheScheduler(t *testing.T) {
	_, s := mustRead(t, `{apiVersion: storage.k8s.io/v1, kind: StorageClassList, items: [
  {metadata: {name: nfs, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}, provisioner: example.com/nfs},
  {metadata: {name: disk}, provisioner: example.com/disk, volumeBindingMode: WaitForFirstConsumer}]}`)
	for class, want := range map[*string]string{nil: "nfs true Bound", new("disk"): "disk false Pending", new("gone"): "gone false Pending"} {
		claim := &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: class}}
		claim.Name = want
		guessed := addVolumeClaim(s, claim)
		if got := fmt.Sprint(*claim.Spec.StorageClassName, " ", guessed, " ", claim.Status.Phase); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if mode := find[*storagev1.StorageClass](s, "", "nfs").VolumeBindingMode; mode == nil {
		t.Error("the class has no defaults")
	}
}

func TestOnlyWhatDiffersIsReported(t *testing.T) {
	start := time.Now()
	with, without := &outcome{applied: start, results: map[types.UID]*podResult{}}, &outcome{applied: start, results: map[types.UID]*podResult{}}
	after := func(minutes int) *placement {
		return &placement{at: start.Add(time.Duration(minutes) * time.Minute), node: "n", queue: "q"}
	}
	evicted := func(minutes int) podResult {
		return podResult{eviction: &eviction{explanation: explanation{"Preempted", "for \x1b[2J"}, placement: *after(minutes)}}
	}
	waits := podResult{refusal: explanation{"Unschedulable", "no room"}}
	for name, results := range map[string][2]podResult{
		"anyway": {evicted(5), evicted(5)}, "sooner": {evicted(1), evicted(5)}, "spared": {{}, evicted(5)},
		"next": {{start: after(2)}, {start: after(2)}}, "started": {{start: after(0)}, waits}, "passed": {waits, {start: after(2)}}, "stuck": {waits, waits},
	} {
		pod := &workload.Pod{UID: types.UID(name), Name: name, Gang: workload.GangID{Namespace: "a", Name: name}}
		results[0].Pod, results[1].Pod = pod, pod
		with.results[pod.UID], without.results[pod.UID] = &results[0], &results[1]
	}
	r := compare(with, without, &change{})
	var text strings.Builder
	err := r.print(&text, show.NewFormat(&cobra.Command{}))
	want := `Evicted:
gang a/sooner would lose 1 pod on n, after 1m
  Preempted: for \x1b[2J

No longer evicted:
gang a/spared would keep 1 pod on n

Started, of the work that waits:
gang a/started would start now, in queue q: 1 pod on n

Held up, of the work that waits:
gang a/passed would wait.
  Unschedulable: no room
`
	if err != nil || !strings.HasPrefix(text.String(), want) || r.status() != statusEvicts {
		t.Errorf("%v, status %d:\n%s", err, r.status(), &text)
	}
}
