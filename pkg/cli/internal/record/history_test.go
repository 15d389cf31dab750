package record

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

const (
	never = -1
	leaf  = "network.topology.nvidia.com/leaf"
)

func second(n int) metav1.Time { return metav1.Unix(1_750_000_000+int64(n), 0) }

// life is a pod in the namespace ns, with one GPU unless it says otherwise.
type life struct {
	name                    string
	created, started, ended int
	failed                  bool
	// owner is a kind and a name. keys are pairs, and so are requests.
	owner, keys, requests string
	change                func(*corev1.Pod)
}

func pairs(text string) map[string]string {
	found := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		found[key] = value
	}
	return found
}

func amounts(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, amount := range pairs(text) {
		list[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return list
}

func (l life) pod() *corev1.Pod {
	if l.requests == "" {
		l.requests = "nvidia.com/gpu=1"
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "ns", Name: l.name, UID: types.UID(fmt.Sprint("uid-", l.name, "-", l.created)), CreationTimestamp: second(l.created), Labels: pairs(l.keys),
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: amounts(l.requests)}}}},
	}
	if kind, name, owned := strings.Cut(l.owner, " "); owned {
		version := map[string]string{"Job": "batch/v1"}[kind]
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: version, Kind: kind, Name: name, UID: types.UID("uid-" + name), Controller: new(true)}}
	}
	if l.started != never {
		pod.Spec.NodeName = "a"
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: second(l.started)}}
	}
	if l.ended != never {
		pod.Status.Phase = corev1.PodSucceeded
		if l.failed {
			pod.Status.Phase = corev1.PodFailed
		}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: second(l.ended)}}}}
	}
	if l.change != nil {
		l.change(pod)
	}
	return pod
}

func node(name string, created int, labels, offers string) *machine {
	return readMachine(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: second(created), Labels: pairs(labels)},
		Status:     corev1.NodeStatus{Allocatable: amounts("cpu=64 memory=1Ti " + offers)},
	})
}

func twoNodes() *history {
	h := newHistory()
	h.takeMachine(node("a", 0, "nvidia.com/gpu.product=H100 pool=fast "+leaf+"=1", "nvidia.com/gpu=8"), news{})
	h.takeMachine(node("b", 0, "nvidia.com/gpu.product=T4-SHARED nvidia.com/gpu.replicas=4 "+leaf+"=2", "nvidia.com/gpu.shared=8"), news{})
	return h
}

func (h *history) list(lives ...life) *history {
	for _, l := range lives {
		h.takePod(sight(l.pod()), news{listed: true})
	}
	return h
}

// written gives the tables as text, and as the simulator would read them.
func written(t rapid.TB, h *history) (nodes, jobs, notes string, read []trace.Job) {
	t.Helper()
	var nodeTable, jobTable bytes.Buffer
	tables := h.tables()
	if err := trace.WriteNodes(&nodeTable, tables.fleet); err != nil {
		t.Fatal(err)
	}
	if err := trace.WriteJobs(&jobTable, tables.jobs); err != nil {
		t.Fatal(err)
	}
	nodes, jobs = nodeTable.String(), jobTable.String()
	fleet, err := trace.ReadNodes("nodes.csv", &nodeTable)
	if err != nil {
		t.Fatal(err, nodes)
	}
	workload, err := trace.ReadJobs("jobs.csv", &jobTable, fleet)
	if err != nil {
		t.Fatal(err, jobs)
	}
	return nodes, jobs, strings.Join(tables.notes, "\n"), workload.Jobs
}

func expect(t *testing.T, h *history, columns, rows, note string) {
	t.Helper()
	_, jobs, notes, _ := written(t, h)
	want := "name,submit,duration,gpus,pods,cpu,memory,product,priority," + columns + "\n" + strings.Join(strings.Fields(rows), "\n") + "\n"
	if diff := cmp.Diff(want, jobs); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if !strings.Contains(notes, note) {
		t.Errorf("%q is missing from:\n%s", note, notes)
	}
}

func TestPodsBecomeJobs(t *testing.T) {
	const gang = "muster.dev/gang=g muster.dev/gang-size=2"
	for name, tc := range map[string]struct {
		pods                []life
		columns, rows, note string
	}{
		"a gang, and its name used again": {
			pods: []life{
				{name: "a", started: 5, ended: 105, keys: gang}, {name: "b", created: 1, started: 5, ended: 105, keys: gang + " muster.dev/queue==cmd"},
				{name: "c", created: 110, started: never, ended: never, keys: gang},
			},
			columns: "queue,gang-size", rows: "ns/g,0,100,1,2,0,0,,0,'=cmd, ns/g#2,110,,1,1,0,0,,0,ns,2", note: "still waiting, which have no duration and so never end: 1",
		},
		"a gang that is over within a second": {
			pods:    []life{{name: "a", started: 1, ended: 1, keys: gang}, {name: "b", created: 1, started: 1, ended: 1, keys: gang}},
			columns: "queue", rows: "ns/g,0,0,1,2,0,0,,0,ns",
		},
		"a Job's pod is replaced, however late": {
			pods: []life{
				{name: "a", ended: 100, owner: "Job j"}, {name: "b", ended: 40, failed: true, owner: "Job j"}, {name: "c", created: 500, started: 500, ended: 560, owner: "Job j"},
			},
			columns: "queue", rows: "ns/j,0,100,1,2,0,0,,0,ns",
		},
		"a Job in waves": {
			pods: []life{
				{name: "a", ended: 10, owner: "Job j"}, {name: "b", ended: 10, owner: "Job j"},
				{name: "c", created: 10, started: 10, ended: 20, owner: "Job j"}, {name: "d", created: 10, started: 10, ended: 20, owner: "Job j"},
			},
			columns: "queue", rows: "ns/j,0,20,1,2,0,0,,0,ns",
		},
		"a Job whose pods took turns": {
			pods:    []life{{name: "a", ended: 10, owner: "Job j"}, {name: "b", started: 10, ended: 20, owner: "Job j"}},
			columns: "queue,gang-size", rows: "ns/j,0,10,1,2,0,0,,0,ns,1",
		},
		"replicas, whatever group was made for them": {
			pods: []life{
				{name: "a", ended: never, owner: "ReplicaSet r", keys: "scheduling.k8s.io/group-name=podgroup-uid-r"},
				{name: "b", ended: 50, failed: true, owner: "ReplicaSet r", keys: "pod-group-name=pg-web-1"},
				{name: "c", created: 51, started: 60, ended: 70, failed: true, owner: "ReplicaSet r", keys: "pod-group-name=pg-web-1"},
				{name: "d", created: 900, started: 900, ended: never, owner: "ReplicaSet r"},
			},
			columns: "queue", rows: "ns/a,0,,1,1,0,0,,0,ns ns/b,0,60,1,1,0,0,,0,ns ns/d,900,,1,1,0,0,,0,ns", note: "still running, which have no duration and so never end: 2",
		},
		"another scheduler's group, with a launcher": {
			pods: []life{
				{name: "launcher", ended: 30, owner: "Job l", keys: "scheduling.x-k8s.io/pod-group=mpi", requests: "cpu=500m memory=1Mi"},
				{name: "w0", ended: 30, keys: "scheduling.x-k8s.io/pod-group=mpi", requests: "amd.com/gpu=8 memory=64Gi"},
				{name: "w1", ended: 30, keys: "scheduling.x-k8s.io/pod-group=mpi", requests: "amd.com/gpu=8 memory=64Gi"},
			},
			columns: "queue,gang", rows: "ns/mpi/0,0,30,0,1,500m,0,,0,ns,ns/mpi ns/mpi/1,0,30,8,2,0,64Gi,,0,ns,ns/mpi",
		},
		"what is left out": {
			pods: []life{
				{name: "web", ended: never, requests: "cpu=1"}, {name: "nic", ended: never, requests: "rdma/ib=1"}, {name: "tester", ended: never, owner: "DaemonSet d"},
				{name: "cancelled", started: never, ended: 5, failed: true}, {name: "kept", created: 9, started: 9, ended: 10},
			},
			columns: "queue", rows: "ns/kept,0,1,1,1,0,0,,0,ns", note: "use no GPU: 3.\nJobs left out because they ended before they started: 1.",
		},
		"parts of a GPU": {
			pods: []life{
				{name: "kai", ended: 1, requests: "cpu=1", change: func(p *corev1.Pod) { p.Annotations = pairs("gpu-fraction=0.3") }},
				{name: "mig", ended: 1, requests: "nvidia.com/mig-3g.40gb=1"},
				{name: "sliced", started: never, ended: never, requests: "nvidia.com/gpu.shared=1"},
			},
			columns: "queue", rows: "ns/kai,0,1,0.3,1,1,0,,0,ns ns/mig,0,1,0.428,1,0,0,,0,ns ns/sliced,0,,0.25,1,0,0,,0,ns",
		},
		"keys, and a product by any label": {
			pods: []life{
				{name: "a", ended: 1, keys: "muster.dev/topology-required=" + leaf + " muster.dev/topology-preferred=nowhere muster.dev/preemptible=false", change: func(p *corev1.Pod) {
					p.Spec.NodeSelector, p.Spec.Priority, p.Spec.ActiveDeadlineSeconds = pairs("pool=fast"), new(int32(2_000_000_000)), new(int64(60))
				}},
			},
			columns: "queue,topology-required,preemptible,runtime", rows: "ns/a,0,1,1,1,0,0,H100,1000000000,ns," + leaf + ",false,60", note: "lost a topology key",
		},
	} {
		t.Run(name, func(t *testing.T) { expect(t, twoNodes().list(tc.pods...), tc.columns, tc.rows, tc.note) })
	}
}

func TestAJobArrivesBeforeItsPods(t *testing.T) {
	h := twoNodes().list(life{name: "a", created: 50, started: 50, ended: 60}, life{name: "b", created: 90, started: 90, ended: 95, owner: "Job held"})
	h.takeJob(&submission{ObjectMeta: metav1.ObjectMeta{UID: "uid-held", CreationTimestamp: second(20)}}, news{})
	h.takeNamespace(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ns", Labels: pairs("muster.dev/queue=team")}}, news{})
	expect(t, h, "queue", "ns/held,0,5,1,1,0,0,,0,team ns/a,30,10,1,1,0,0,,0,team", "")
}

func TestClaims(t *testing.T) {
	h := newHistory()
	h.takeMachine(node("a", 0, "", ""), news{})
	for _, class := range hardware.Classes() {
		h.devices.takeClass(class, news{})
	}
	published := hardware.Machine{Node: "a", Model: hardware.H100, GPUs: 8, Mode: hardware.Shared}.Slices()
	for _, slice := range published {
		h.devices.takeSlice(slice, news{})
	}
	for name, template := range map[string]*resourceapi.ResourceClaimTemplate{"four": objects.Claim(4), "share": objects.ShareClaim(250, []resource.Quantity{hardware.H100.Memory})} {
		template.Namespace, template.Name = "ns", name
		h.devices.takeTemplate(template, news{})
	}
	h.devices.takeClaim(&resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "common"}, Spec: objects.Claim(1).Spec.Spec}, news{})
	claiming := func(name string, claim corev1.PodResourceClaim) life {
		return life{name: name, ended: 9, requests: "cpu=1", change: func(p *corev1.Pod) { p.Spec.ResourceClaims = []corev1.PodResourceClaim{claim} }}
	}
	h.list(
		claiming("a", corev1.PodResourceClaim{ResourceClaimTemplateName: new("four")}), claiming("b", corev1.PodResourceClaim{ResourceClaimTemplateName: new("share")}),
		claiming("c", corev1.PodResourceClaim{ResourceClaimName: new("common")}), claiming("d", corev1.PodResourceClaim{ResourceClaimName: new("common")}),
		claiming("e", corev1.PodResourceClaim{ResourceClaimTemplateName: new("gone")}),
		life{name: "f", ended: 9, requests: resourceapi.ResourceDeviceClassPrefix + hardware.GPUClass + "=2"},
	)
	expect(t, h, "queue", `ns/a,0,9,4,1,1,0,,0,ns ns/b,0,9,0.25,1,1,0,NVIDIA-H100-80GB-HBM3,0,ns ns/c,0,9,0.5,1,1,0,,0,ns ns/d,0,9,0.5,1,1,0,,0,ns
		ns/f,0,9,2,1,0,0,,0,ns`, "GPUs are not known: 1")
	for _, slice := range published {
		h.devices.takeSlice(slice, news{gone: true})
	}
	if nodes, _, _, _ := written(t, h); !strings.Contains(nodes, "a,8,64,1Ti,NVIDIA-H100-80GB-HBM3") {
		t.Errorf("once its driver has stopped the node is:\n%s", nodes)
	}
}

func TestNodes(t *testing.T) {
	h := newHistory()
	for i, place := range []string{"1 rack=x", "1 rack=y", "2 rack=z"} {
		h.takeMachine(node(fmt.Sprint("n", i), 10*i, leaf+"="+place, "nvidia.com/gpu=8"), news{})
	}
	h.takeMachine(node("n0", 0, leaf+"=1 rack=x", "nvidia.com/gpu=0"), news{})
	h.takeMachine(node("n1", 10, leaf+"=1 rack=y", "nvidia.com/gpu=8"), news{gone: true, at: second(50).Time})
	h.takeMachine(node("later", 60, "", "nvidia.com/gpu=4"), news{})
	h.list(life{name: "a", ended: 1, keys: "muster.dev/topology-required=rack"})
	nodes, _, _, _ := written(t, h)
	if diff := cmp.Diff("name,gpus,cpu,memory,product,tier-1,tier-0\nn0,8,64,1Ti,,1,x\nn1,8,64,1Ti,,1,y\nn2,8,64,1Ti,,2,z\n", nodes); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	expect(t, h, "queue,topology-required", "ns/a,0,1,1,1,0,0,,0,ns,tier-0", "had the most GPUs: 1.\nThe levels are tier-1 for "+leaf+", tier-0 for rack.")
}

func TestPodsThatWentWhileTheWatchWasBroken(t *testing.T) {
	w := &watcher{history: twoNodes(), changed: make(chan struct{}, 1)}
	handler := source[*corev1.Pod, *sighting]{take: w.history.takePod}.handler(w)
	ago := int(time.Since(second(0).Time).Seconds()) - 1000
	running := func(name string, since int) *sighting {
		return sight(life{name: name, created: since, started: since, ended: never, owner: map[byte]string{'r': "ReplicaSet r"}[name[0]]}.pod())
	}
	handler.OnAdd(running("r1", ago+1), true)
	handler.OnAdd(running("r2", ago+500), false)
	handler.OnDelete(cache.DeletedFinalStateUnknown{Obj: running("r1", ago+1)})
	handler.OnAdd(running("a", ago), true)
	handler.OnAdd(running("b", ago), true)
	handler.OnDelete(cache.DeletedFinalStateUnknown{Obj: running("a", ago)})
	handler.OnUpdate(running("b", ago), running("b", ago+900))
	_, table, notes, jobs := written(t, w.history)
	if len(jobs) != 4 || jobs[2].Name != "ns/r1" || jobs[2].Duration != trace.Forever || jobs[3].Name != "ns/b#2" || !strings.Contains(notes, "until it was back: 3") {
		t.Fatalf("%s%s", table, notes)
	}
	for _, job := range jobs[:2] {
		if job.Duration < 1000 || job.Duration == trace.Forever {
			t.Errorf("%s ran for %q", job.Name, job.Duration)
		}
	}
}

func TestTablesLoadAndKeepTheGPUTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h, want := twoNodes(), 0
		for i := range rapid.IntRange(1, 20).Draw(t, "pods") {
			l := life{
				name: fmt.Sprint("p", i), created: rapid.IntRange(0, 300).Draw(t, "created"), failed: rapid.Bool().Draw(t, "failed"),
				owner: rapid.SampledFrom([]string{"", "Job j", "Job k", "ReplicaSet r", "PyTorchJob j"}).Draw(t, "owner"),
				keys: rapid.SampledFrom([]string{
					"", "muster.dev/gang=j", "muster.dev/gang=-\"x,y muster.dev/gang-size=3 muster.dev/role=a muster.dev/role-size=2", "ray.io/cluster=j", "muster.dev/runtime=soon",
				}).Draw(t, "keys"),
			}
			gpus, length := rapid.IntRange(1, 2).Draw(t, "gpus"), rapid.IntRange(0, 100).Draw(t, "length")
			l.started = l.created + rapid.IntRange(0, 50).Draw(t, "wait")
			l.ended, l.requests, want = l.started+length, fmt.Sprint("nvidia.com/gpu=", gpus), want+gpus*length
			h.list(l)
		}
		_, table, _, jobs := written(t, h)
		var got, rounding float64
		for _, job := range jobs {
			gpus := float64(job.Pods * job.GPUs.Devices())
			got, rounding = got+gpus*float64(job.Duration), rounding+gpus/2
		}
		if got < float64(want)-rounding || got > float64(want)+rounding {
			t.Errorf("the pods had %d GPU seconds, and the table has %v:\n%s", want, got, table)
		}
	})
}
