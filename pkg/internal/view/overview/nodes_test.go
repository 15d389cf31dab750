package overview_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
	fake "github.com/muster-scheduler/muster/pkg/internal/view/overview/overviewtest"
)

const lone = `"size":1,"queue":"vision"`

func TestGPUsCountByEveryRoute(t *testing.T) {
	claim := func(c *fake.Cluster, name, request, node, result string) string {
		status := fmt.Sprintf(`status: {allocation: {devices: {results: [{request: r, driver: gpu.nvidia.com, pool: %[1]s, %s}]},
			nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [%[1]s]}]}]}}}`, node, result)
		if node == "" {
			status = ""
		}
		fake.Add(c, &c.Claims, fmt.Sprintf("metadata: {namespace: team, name: %s}, spec: {devices: {requests: [{name: r, exactly: {%s}}]}}", name, request), status)
		return "spec: {resourceClaims: [{name: c, resourceClaimName: " + name + "}]}"
	}
	const whole, slice = "deviceClassName: gpu.nvidia.com", `deviceClassName: mig.nvidia.com, selectors: [{cel: {expression: "device.attributes['gpu.nvidia.com'].profile == '3g.40gb'"}}]`
	build := func() *fake.Cluster {
		c := fake.New(t)
		c.Classes = hardware.Classes()
		for name, mode := range map[string]hardware.Mode{"dra": hardware.Whole, "mig": hardware.MIG, "shared": hardware.Shared} {
			c.Node(name, 0)
			c.Slices = append(c.Slices, hardware.Machine{Node: name, Model: hardware.H100, GPUs: 2, Mode: mode}.Slices()...)
		}
		c.Node("cpu", 0)
		c.Node("cut", 0, "status: {allocatable: {nvidia.com/mig-2g.20gb: 7}}")
		c.Node("sliced", 8, `metadata: {labels: {nvidia.com/gpu.replicas: "4"}}`)
		c.Pod("replica", 2, fake.Bound("sliced", lone))
		c.Pod("instance", 0, fake.Bound("cut", lone), "spec: {containers: [{name: main, resources: {requests: {nvidia.com/mig-2g.20gb: 1}}}]}")
		c.Pod("share", 0, fake.Bound("shared", lone), claim(c, "share", whole, "shared", "device: gpu-0, shareID: a, consumedCapacity: {memory: 20Gi}"))
		c.Pod("slice", 0, fake.Bound("mig", lone), claim(c, "slice", slice, "", ""))
		common := claim(c, "common", whole, "dra", "device: gpu-0")
		for _, name := range []string{"a", "b", "c"} {
			c.Pod(name, 0, fake.Bound("dra", `"gang":"sharers","size":3`), common)
		}
		claim(c, "stand-in", whole, "dra", "device: gpu-1")
		c.Pod("extended", 1, fake.Bound("dra", lone),
			"status: {extendedResourceClaimStatus: {resourceClaimName: stand-in, requestMappings: [{containerName: main, resourceName: nvidia.com/gpu, requestName: r}]}}")
		return c
	}
	describe := func(o *overview.Overview) (lines []string) {
		for _, n := range o.Nodes {
			lines = append(lines, fmt.Sprint(n.Name, " ", n.Usage.Allocated, " of ", n.Capacity))
			for _, pod := range n.Pods {
				lines[len(lines)-1] += fmt.Sprint(", ", pod.Pod, " ", pod.Usage.Allocated)
			}
		}
		return append(lines, fmt.Sprint(o.Usage.Allocated, " of ", o.Capacity))
	}
	expect(t, describe(build().Build()),
		"cut 0.285 of 1.995, instance 0.285", "dra 2 of 2, a 0.333, b 0.333, c 0.334, extended 1", "mig 0.428 of 1.994, slice 0.428",
		"shared 0.25 of 2, share 0.25", "sliced 0.5 of 2, replica 0.5", "3.463 of 9.989")

	c := build()
	c.Slices = nil
	c.Forbid(overview.Slices)
	expect(t, describe(c.Build()),
		"cpu 0 of unknown", "cut 0.285 of 1.995, instance 0.285", "dra unknown of unknown, a unknown, b unknown, c unknown, extended 1", "mig unknown of unknown, slice unknown",
		"shared unknown of unknown, share unknown", "sliced 0.5 of 2, replica 0.5", "unknown of unknown")
}

func TestOnlyAFreshReportIsBelieved(t *testing.T) {
	const gpus = "{index: 0, health: {state: Failed}}, {index: 1, health: {state: Healthy}}, {index: 2, use: {pods: [team/busy]}}, {index: 3, use: {pods: [team/idle]}}"
	for age, want := range map[time.Duration]string{
		time.Minute:      "Reporting {3 2 0.8 1} Failed: Healthy:new :busy=80 :idle=0",
		4 * time.Minute:  "Silent {3 0 unknown unknown} Failed: Healthy:new :busy :idle",
		-2 * time.Minute: "Silent {3 0 unknown unknown} Failed: Healthy:new :busy :idle",
		15 * time.Minute: "Silent {3 0 unknown unknown} :new : :busy :idle",
	} {
		c := fake.New(t)
		c.Node("n1", 3)
		for _, name := range []string{"busy", "idle", "new"} {
			c.Pod(name, 1, fake.Bound("n1", lone))
		}
		c.Report("n1", age, gpus, map[string]int{"busy": 80, "idle": 0, "gone": 100})
		n := c.Build().Nodes[0]
		got := fmt.Sprint(n.Agent, " ", n.Usage)
		for _, gpu := range n.GPUs {
			got += fmt.Sprint(" ", gpu.Health.State, ":")
			for _, index := range gpu.Pods {
				got += n.Pods[index].Pod
			}
			if gpu.Utilization != nil {
				got += fmt.Sprint("=", *gpu.Utilization)
			}
		}
		expect(t, []string{got}, want)
	}
}

func TestNodesFollowTheFabric(t *testing.T) {
	c := fake.New(t)
	at := func(spine, leaf string) string {
		return fmt.Sprintf("metadata: {labels: {network.topology.nvidia.com/spine: %s, network.topology.nvidia.com/leaf: %s}}", spine, leaf)
	}
	drain := func(from, until time.Duration) string {
		return fmt.Sprintf("metadata: {annotations: {muster.dev/drain-at: %q, muster.dev/drain-until: %q}}", fake.Ago(from), fake.Ago(until))
	}
	c.Node("a", 8, at("s2", "l1"), drain(time.Hour, -time.Hour))
	c.Node("n10", 8, at("s1", "l1"), drain(-time.Hour, -2*time.Hour))
	c.Node("n9", 8, at("s1", "l1"), drain(2*time.Hour, time.Hour))
	c.Node("stray", 8, "metadata: {annotations: {muster.dev/drain-at: soon}}")
	var got []string
	for _, n := range c.Build().Nodes {
		got = append(got, fmt.Sprint(n.Name, " ", strings.Join(n.Path, "/"), " ", !n.DrainAt.IsZero(), n.Draining))
	}
	expect(t, got, "stray / false false", "n9 s1/l1 false false", "n10 s1/l1 true false", "a s2/l1 true true")
}

func TestNodesThatTakeNoWorkHaveNoFreeGPUs(t *testing.T) {
	c := fake.New(t)
	const oneFailed = "{index: 0, health: {state: Healthy}}, {index: 3, health: {state: Failed}}"
	quarantine := func(node string, age time.Duration, gpus, annotation string) {
		c.Node(node, 2)
		c.Report(node, age, gpus, nil)
		c.GPUNodes[len(c.GPUNodes)-1].Annotations = map[string]string{v1alpha1.QuarantineAnnotation: annotation}
	}
	quarantine("closed", 0, oneFailed, `{"gpus":[3],"closed":true}`)
	quarantine("one-out", 0, oneFailed, `{"gpus":[3]}`)
	quarantine("over-the-limit", 0, oneFailed, "")
	quarantine("repaired", 0, "{index: 0}, {index: 3}", `{"gpus":[3],"closed":true}`)
	quarantine("stale", time.Hour, oneFailed, `{"gpus":[3],"closed":true}`)
	c.Node("cordoned", 2, "spec: {unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}")
	c.Node("tainted", 2, "spec: {taints: [{key: team, value: speech, effect: NoSchedule}, {key: soft, effect: PreferNoSchedule}]}")
	c.Node("usual", 2, "spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}, {key: muster.dev/held, effect: NoSchedule}]}")
	var got []string
	for _, n := range c.Build().Nodes {
		got = append(got, fmt.Sprint(n.Name, " ", n.Free, n.Obstacles(), n.GPUs[1].Quarantined, n.Taints, n.Tainted))
	}
	expect(t, got,
		"closed 0 [closed for a failed GPU] true [] false", "cordoned 0 [cordoned] false [] false", "one-out 1 [] true [] false", "over-the-limit 2 [] false [] false",
		"repaired 2 [] false [] false", "stale 2 [] false [] false", "tainted 2 [] false [team=speech:NoSchedule] true",
		"usual 2 [] false [nvidia.com/gpu:NoSchedule muster.dev/held:NoSchedule] false")
}

func TestQueues(t *testing.T) {
	build := func() *fake.Cluster {
		c := fake.New(t)
		c.Queue("vision", "research", 4, 6, 5)
		c.Queue("research", "", 10, 12, 5, "status: {waiting: {gpu: 2}}")
		c.Queue("ping", "pong", 0, 0, 0)
		c.Queue("pong", "ping", 0, 0, 0)
		c.Queue("orphan", "absent", 0, 0, 0)
		fake.Add(c, &c.Queues, "metadata: {name: fresh}")
		c.Pod("a", 6, fake.Bound("n1", lone))
		c.Gang("incomplete", v1alpha1.GangIncomplete, fake.Pending(2, 16))
		c.Gang("too-large", v1alpha1.GangQueued, fake.Pending(40, 320))
		c.Gang("unpublished", v1alpha1.GangQueued, fake.Pending(1, 1), fake.InLine(1, 1))
		c.Gang("misspelt", v1alpha1.GangQueued, "queue: vison", fake.Pending(1, 1))
		c.Gang("sweep", v1alpha1.GangRunning, "queue: default", fake.Pending(4, 12), fake.InLine(3, 3))
		c.Pod("theirs", 3, "spec: {schedulerName: default-scheduler, nodeName: n1}")
		return c
	}
	describe := func(c *fake.Cluster) (lines []string) {
		for _, q := range c.Build().Queues {
			lines = append(lines, fmt.Sprint(strings.Repeat(">", q.Depth), q.Name, " ", q.State, " ", q.Quota, q.Entitlement, q.Usage.Allocated, q.Borrowed, q.Waiting, q.Ineligible))
		}
		return lines
	}
	// What waits in a declared queue is what kubectl shows, even while the gangs are a step ahead.
	expect(t, describe(build()),
		"default Implicit 0 unknown 3 3 3 9", "fresh Unreported unknown unknown 0 unknown unknown 0", "orphan Valid 0 0 0 0 0 0",
		"research Valid 10 12 6 0 2 336", ">vision Valid 4 6 6 2 0 336", "vison Missing 0 0 0 0 0 1", "ping Valid 0 0 0 0 0 0", ">pong Valid 0 0 0 0 0 0")

	// With the pods of one namespace, only a status tells of a whole queue.
	c := build()
	c.Namespace, c.Queues = "team", c.Queues[:2]
	expect(t, describe(c),
		"default Implicit 0 unknown unknown unknown unknown unknown", "research Valid 10 12 5 0 2 unknown", ">vision Valid 4 6 5 1 0 unknown", "vison Missing 0 0 unknown unknown unknown unknown")
}

func TestWhatCannotBeReadIsNotZero(t *testing.T) {
	c := fake.New(t)
	c.Node("n1", 1)
	c.Forbid(overview.Pods, overview.GPUNodes, overview.Leases)
	o := c.Build()
	text, err := json.Marshal(o.Nodes[0])
	if err != nil {
		t.Fatal(err)
	}
	expect(t, []string{string(text), fmt.Sprint(o.Scheduler.State, " ", o.Usage.Allocated)},
		`{"name":"n1","path":[],"ready":true,"agent":"Unknown","capacity":1,"free":null,"usage":{"allocated":null,"measured":0,"used":null,"idle":null},"gpus":[{"index":0,"allocated":null}]}`,
		"Unknown unknown")
}

// Whichever way the GPUs are counted, there are as many.
func TestSumsAgree(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		c := fake.New(t)
		c.Queue("q1", "q0", 0, 0, 0)
		c.Queue("q0", "", 0, 0, 0)
		var teams []*v1alpha1.GangStatus
		for team := range 3 {
			teams = append(teams, &c.Gang(fmt.Sprint("g", team), v1alpha1.GangRunning, fmt.Sprint("queue: q", team)).Status)
		}
		var want overview.GPUs
		for n := range rapid.IntRange(1, 3).Draw(r, "nodes") {
			node, replicas, percents := fmt.Sprint("n", n), rapid.SampledFrom([]int{1, 4}).Draw(r, "replicas"), map[string]int{}
			c.Node(node, 4*replicas, fmt.Sprintf(`metadata: {labels: {nvidia.com/gpu.replicas: "%d"}}`, replicas))
			for i := range rapid.IntRange(0, 4*replicas).Draw(r, "pods") {
				name, team := fmt.Sprint(node, "-", i), rapid.IntRange(0, 2).Draw(r, "team")
				pod := c.Pod(name, 1, fake.Bound(node, fmt.Sprintf(`"gang":"g%d","size":1,"queue":"q%[1]d"`, team)))
				if percent := rapid.IntRange(-50, 100).Draw(r, "percent"); percent >= 0 {
					percents[name] = percent
				} else if percent < -25 {
					pod.Status.Phase = corev1.PodSucceeded
					continue
				}
				want += overview.One / overview.GPUs(replicas)
				teams[team].Subject.Members = append(teams[team].Subject.Members, name)
				teams[team].GPUs.Allocated += 1 / float64(replicas)
			}
			c.Report(node, time.Duration(rapid.IntRange(0, 300).Draw(r, "age"))*time.Second, "", percents)
		}
		o := c.Build()
		var nodes, gangs, queues overview.Usage
		var gpus overview.GPUs
		for _, n := range o.Nodes {
			nodes = nodes.Plus(n.Usage)
			for _, gpu := range n.GPUs {
				gpus += gpu.Allocated
			}
		}
		for _, g := range o.Gangs {
			gangs = gangs.Plus(g.Usage)
		}
		for _, q := range o.Queues {
			if q.Depth == 0 {
				queues = queues.Plus(q.Usage)
			}
		}
		if u := o.Usage; u.Allocated != want || gpus != want || nodes != u || gangs != u || queues != u || u.Used > u.Measured || u.Measured > u.Allocated {
			r.Fatalf("%s are allocated, and there are %s on GPUs, %v on nodes, %v in gangs, %v in queues and %v in all", want, gpus, nodes, gangs, queues, u)
		}
	})
}

// BenchmarkBuild has 5,000 nodes with agents, 36,000 pods that run, and 4,000 that wait.
func BenchmarkBuild(b *testing.B) {
	c := fake.New(b)
	for n := range 5000 {
		node, percents := fmt.Sprint("n", n), map[string]int{}
		c.Node(node, 8, fmt.Sprintf("metadata: {labels: {network.topology.nvidia.com/spine: s%d, network.topology.nvidia.com/leaf: l%d}}", n/256, n/16))
		scraps := []string{fake.Bound(node, fmt.Sprintf(`"gang":"g%d","size":8,"queue":"q%d"`, n, n%50))}
		if n%10 == 0 {
			scraps = nil
		}
		subject := &c.Gang(fmt.Sprint("g", n), v1alpha1.GangRunning, fake.Members(node+"-first")).Status.Subject
		first := c.Pod(node+"-first", 1, scraps...)
		for i := range 7 {
			pod := first.DeepCopy()
			pod.Name = fmt.Sprint(node, "-", i)
			pod.UID, percents[pod.Name], c.Pods = types.UID(pod.Name), 50, append(c.Pods, pod)
			subject.Members = append(subject.Members, pod.Name)
		}
		c.Report(node, 0, "", percents)
	}
	for b.Loop() {
		if o := c.Build(); len(o.Gangs) != 5000 || o.Usage.Allocated != 36000*overview.One {
			b.Fatalf("%d gangs have %s GPUs", len(o.Gangs), o.Usage.Allocated)
		}
	}
}

func TestWhatAQueueHoldsInItsBookingIsNotBorrowed(t *testing.T) {
	c := fake.New(t)
	c.Namespace = "team" // The pods of other namespaces are not seen, so the status tells what is allocated.
	c.Queue("vision", "", 8, 8, 32, "status: {borrowed: {gpu: 4}}")
	queues := c.Build().Queues
	vision := queues[slices.IndexFunc(queues, func(q overview.Queue) bool { return q.Name == "vision" })]
	if got := vision.Borrowed.String(); got != "4" {
		t.Errorf("it has borrowed %s GPUs, want 4", got)
	}
}
