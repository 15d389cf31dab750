package inspect

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
	fake "github.com/muster-scheduler/muster/pkg/internal/view/overview/overviewtest"
)

// same takes a text that begins on the line after its quote.
func same(t *testing.T, got, want string) {
	t.Helper()
	if diff := cmp.Diff(want[1:], got); diff != "" {
		t.Errorf("(-want +got):\n%s\n%s", diff, got)
	}
}

func sameTable(t *testing.T, result show.Result, want string) {
	t.Helper()
	var out strings.Builder
	if err := result.Table.Write(&out); err != nil {
		t.Fatal(err)
	}
	same(t, out.String(), want)
}

func busyCluster(t *testing.T) *fake.Cluster {
	c := fake.New(t)
	c.Node("n1", 2, "metadata: {labels: {network.topology.nvidia.com/leaf: a, nvidia.com/gpu.product: H200}}")
	c.Node("n2", 2, "spec: {unschedulable: true, taints: [{key: repair, effect: NoExecute}]}", fmt.Sprintf("metadata: {labels: {network.topology.nvidia.com/leaf: b}, annotations: {muster.dev/drain-at: %q}}", fake.Ago(-3*time.Hour)))
	c.Report("n1", time.Second, "{index: 0, health: {state: Healthy}}, {index: 1, health: {state: Degraded}}", map[string]int{"a": 90, "notebook": 0})
	const waiting = "status: {waiting: {gpu: 2}, waitingGangs: 1}"
	c.Queue("research", "", 3, 4, 0, waiting)
	c.Queue("vision", "research", 1, 3, 0, waiting, "spec: {limit: {gpu: 50%}}")
	c.Queue("labs", "research", 2, 1, 0)
	c.Queue("interns", "labs", 0, 1, 0)
	c.Pod("a", 1, fake.Bound("n1", `"gang":"train","size":2,"queue":"vision"`))
	c.Pod("b", 1, fake.Bound("n2", `"gang":"train","size":2,"queue":"vision"`))
	c.Pod("notebook", 1, fake.Bound("n1", `"size":1,"queue":"interns"`))
	c.Pod("next", 2)
	c.Pod("new", 1)
	c.Gang("train", v1alpha1.GangRunning, fake.Members("a", "b"), fake.Placed(2, 2))
	c.Gang("notebook", v1alpha1.GangRunning, fake.Members("notebook"), fake.Placed(1, 1), "queue: interns, subject: {independent: true}")
	c.Gang("next", v1alpha1.GangQueued, fake.Members("next"), "pods: {minimum: 1}", fake.Pending(1, 2), fake.InLine(1, 2), fake.Waits("next", fake.NoRoom(1, 2)))
	c.Gang("half", v1alpha1.GangIncomplete, "pods: {minimum: 4}", fake.Pending(2, 16), fake.Waits("half", explain.MissingPods{Exist: 2, Minimum: 4}))
	c.Gang("train-x7k2p", v1alpha1.GangFailed, "subject: {name: train}, pods: {minimum: 1}", fake.EndedBy(fake.Eviction("train", 5*time.Minute, explain.Preempted{}, "old")))
	return c
}

func TestTables(t *testing.T) {
	o := busyCluster(t).Build()
	sameTable(t, listGangs(o.Gangs, o.Time, true, false), `
NAMESPACE   NAME       QUEUE     STATE     PODS   ALLOCATED   WAITING   UTIL   AGE   REASON              PLACE   START-P50   START-P90   USER
team        half       vision    Waiting   0/4    0           16        -      10m   WaitingForMembers   -       unknown     unknown     -
team        next       vision    Waiting   0/1    0           2         -      10m   Unschedulable       -       unknown     unknown     -
team        notebook   interns   Running   1/1    1           0         0%     10m   -                   -       -           -           -
team        train      vision    Running   2/2    2           0         90%    10m   -                   -       -           -           -
team        train      vision    Failed    0/1    0           0         -      10m   Preempted           -       -           -           -
`)
	sameTable(t, listGangs(o.Gangs[3:], o.Time, false, true), `
NAME    QUEUE    STATE     PODS   ALLOCATED   WAITING   UTIL   AGE   REASON      PLACE   START-P50   START-P90   USER   PRIORITY   TIME-LIMIT   TIME-LEFT   NODES    PHASE     OBJECT        MESSAGE
train   vision   Running   2/2    2           0         90%    10m   -           -       -           -           -      0          -            -           n1, n2   Running   train         -
train   vision   Failed    0/1    0           0         -      10m   Preempted   -       -           -           -      0          -            -           -        Failed    train-x7k2p   `+o.Evictions[0].Message+"\n")
	sameTable(t, listQueues(o.Queues, false), `
NAME            QUOTA   ENTITLED   ALLOCATED   BORROWED   LIMIT   WAITING   GANGS   STATE   INELIGIBLE   PER-USER   BUDGET   SPENT
research        3       4          3           0          -       2         1       Valid   16           -          -        -
├─ labs         2       1          1           0          -       0         0       Valid   0            -          -        -
│  └─ interns   0       1          1           1          -       0         0       Valid   0            -          -        -
└─ vision       1       3          2           1          50%     2         1       Valid   16           -          -        -
`)
	sameTable(t, topNodes(o.Nodes, o.Time, true), `
NODE   GPUS   ALLOCATED   USED      UTIL      IDLE      HEALTH     STATE                              QUEUES           PRODUCT   AGENT       FABRIC   TAINTS
n1     2      2           0.9       45%       1         Degraded   Ready                              interns,vision   H200      Reporting   a        -
n2     2      1           unknown   unknown   unknown   unknown    Ready,Cordoned,Tainted,DrainIn3h   vision           unknown   None        b        repair:NoExecute
`)
	queues, err := subtrees(o.Queues, []string{"queue.muster.dev/vision", "labs", "interns"})
	if err != nil {
		t.Fatal(err)
	}
	sameTable(t, topQueues(queues), `
QUEUE        QUOTA   ALLOCATED   USED    UTIL   IDLE
labs         2       1           0       0%     1
└─ interns   0       1           0       0%     1
vision       1       2           >=0.9   90%    >=0
`)
}

func TestStatus(t *testing.T) {
	status := func(c *fake.Cluster) string {
		var out strings.Builder
		o := c.Build()
		o.Gangs = withoutPast(o.Gangs)
		if err := writeStatus(&out, &c.Objects, o, false); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	c := busyCluster(t)
	fake.Add(c, &c.Leases, `spec: {holderIdentity: replica-1, leaseDurationSeconds: 15, renewTime: "2030-01-01T11:59:59.000000Z"}`)
	fake.Add(c, &c.Namespaces, `metadata: {name: kube-system, annotations: {muster.dev/pause-evictions: "true"}}`)
	same(t, status(c), `
Scheduler    replica-1 leads; evictions are paused
Nodes        2 with GPUs: 1 cordoned
Allocated    3 of 4 GPUs (75%)
Used         0.9 of the 2 GPUs measured (45%), with 1 idle; there is no reading yet of the other 1
Health       1 healthy, 1 degraded, 2 unknown
Agents       1 reporting, 1 missing
Queues       4 declared
Gangs        2 waiting, 2 running
Evictions    1 in the last day
Unreported   no Gang object yet for 1 pod: team/new

WAITING     QUEUE    GPUS   AGE   REASON              PLACE   START-P50   START-P90   USER
team/half   vision   16     10m   WaitingForMembers   -       unknown     unknown     -
team/next   vision   2      10m   Unschedulable       -       unknown     unknown     -

EVICTED      PODS   WHEN     REASON      FOR
team/train   1      5m ago   Preempted   speech/asr
`)

	tenant := fake.New(t)
	tenant.Namespace, tenant.Pods = "team", c.Pods[:3]
	tenant.Forbid(overview.Nodes, overview.Queues, overview.GPUNodes, overview.Leases)
	tenant.Gaps = append(tenant.Gaps, overview.Gap{Resource: overview.Gangs, Cause: overview.NotInstalled})
	same(t, status(tenant), `
Scheduler   unknown
Nodes       unknown
Allocated   unknown
Used        unknown
Health      unknown
Agents      unknown
Queues      unknown
Gangs       unknown in namespace team
Evictions   unknown in namespace team
Unknown     you may not list nodes, queues, gpunodes, leases; the cluster has no CRD gangs.muster.dev
`)
}

func TestASweepIsOneRow(t *testing.T) {
	c := fake.New(t)
	var names []string
	for i := range 200 {
		names = append(names, c.Pod(fmt.Sprint("trial-", i), 1).Name)
	}
	c.Gang("sweep", v1alpha1.GangRunning, "subject: {independent: true}", fake.Members(names...), fake.Placed(12, 12), fake.Pending(188, 188), fake.Waits("trial-12", fake.NoRoom(1, 1)))
	o := c.Build()
	sameTable(t, listGangs(o.Gangs, o.Time, false, false), `
NAME    QUEUE    STATE     PODS     ALLOCATED   WAITING   UTIL      AGE   REASON          PLACE   START-P50   START-P90   USER
sweep   vision   Running   12/200   12          188       unknown   10m   Unschedulable   -       unknown     unknown     -
`)
	sameTable(t, show.Result{Table: waitingTable(o)}, `
WAITING      QUEUE    GPUS   AGE   REASON          PLACE   START-P50   START-P90   USER
team/sweep   vision   188    10m   Unschedulable   -       unknown     unknown     -
`)
}

func TestANodeClosedForAFailedGPUIsNotReady(t *testing.T) {
	c := fake.New(t)
	c.Node("n1", 2)
	c.Report("n1", 0, "{index: 0, health: {state: Healthy}}, {index: 1, health: {state: Failed}}", nil)
	c.GPUNodes[0].Annotations = map[string]string{v1alpha1.QuarantineAnnotation: `{"gpus":[1],"closed":true}`}
	o := c.Build()
	sameTable(t, topNodes(o.Nodes, o.Time, false), `
NODE   GPUS   ALLOCATED   USED   UTIL   IDLE   HEALTH   STATE    QUEUES
n1     2      0           0      -      0      Failed   Closed   -
`)
	nodes, _, _ := describeNodes(o.Nodes)
	same(t, nodes, "\n1 with GPUs: 1 closed for a failed GPU")
}

func TestOfferLeavesOutWhatAShellWouldExpand(t *testing.T) {
	got, _ := Offer([]string{"tr$(id)", "train", "tr ain", "train", "trial", "trim", "other", "tr\x1b"}, []string{"trial"}, "tr")
	same(t, strings.Join(got, " "), "\ntrain trim")
}
