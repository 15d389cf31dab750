package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/nvmlstub"
)

func TestAgent(t *testing.T) {
	plane := startControlPlane(t)
	plane.run(t, "once", testOnce)
	plane.run(t, "activity", testActivity)
	plane.run(t, "shared and claimed devices", testAttribution)
	plane.run(t, "own node only", testAgentPolicy)
	plane.run(t, "no driver and then an old one", testLateDriver)
	plane.run(t, "driver upgrade", testDriverUpgrade)
	plane.run(t, "faults", testAgentFaults)
	plane.run(t, "API server outage", testAgentOutage)
	plane.run(t, "no cgroups", testNoCgroups)
}

func TestAgentRefuses(t *testing.T) {
	machine := machineOf("n0")
	machine.NoDriver = true
	driver := nvmlstub.New(t, machine)
	for flags, want := range map[string]string{
		"--once": "Driver Not Loaded",
		"--once --nvml-library=" + driver.Library + ".2": driver.Library + ".2",
		"--node-name=GPU_1":                        `"GPU_1" cannot name a node`,
		"--boot-id-file=" + driver.Sysfs + "/none": "--boot-id-file: open",
		"--sample-every=0":                         "--sample-every is 0s",
		"--sample-every=2m":                        "--quiet-after is 1m0s",
		"--heartbeat-every=-1s":                    "--heartbeat-every is -1s",
		"--sample-every=1s --forgive-after=10ms":   "--forgive-after is 10ms",
		"":                                         "finding the cluster",
	} {
		output, err := agentCommand(t, driver, strings.Fields("--node-name=n0 "+flags)...).CombinedOutput()
		if err == nil {
			t.Errorf("%s succeeded", flags)
		}
		contains(t, string(output), want)
	}
}

func testOnce(c *cluster) {
	command := agentCommand(c.t, nvmlstub.New(c.t, machineOf("once")), "--once")
	command.Env = append(command.Env, "NODE_NAME=once")
	output, err := command.Output()
	check(c.t, err)
	var printed v1alpha1.GPUNode
	check(c.t, yaml.UnmarshalStrict(output, &printed))
	if status := printed.Status; printed.Name != "once" || !allHealthy(status) || len(status.NICs) != 8 || len(status.Unknown) > 0 ||
		!slices.Equal(status.GPUs[1].NVLinks, []int{18, 0, 18, 18, 18, 18, 18, 18}) {
		c.t.Errorf("it printed:\n%s", output)
	}
	c.apply(string(output))
}

// tenant is a pod that is already bound to n0. Its annotations are YAML entries.
func tenant(name string, gpus int, annotations string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, annotations: {%s}},
  spec: {nodeName: n0, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: %d}}}]}}`, name, annotations, gpus)
}

// expectPods waits for a list such as "a:Busy b:StarvedIO c:", in which c's activity is unknown.
func (a *agent) expectPods(want string) v1alpha1.GPUNodeStatus {
	a.t.Helper()
	return a.await("its pods are "+want, func(status v1alpha1.GPUNodeStatus) bool {
		var pods []string
		for _, pod := range status.Pods {
			pods = append(pods, fmt.Sprintf("%s:%s%s", pod.Name, pod.Activity, pod.StarvedOf))
		}
		return strings.Join(pods, " ") == want
	})
}

// expectUnknown also checks that the agent holds itself to be alive.
func (a *agent) expectUnknown(text string) v1alpha1.GPUNodeStatus {
	a.t.Helper()
	defer a.get("/healthz")
	return a.await("this is unknown: "+text, func(status v1alpha1.GPUNodeStatus) bool {
		return strings.Contains(strings.Join(status.Unknown, "\n"), text)
	})
}

func (a *agent) expectRecovered() {
	a.t.Helper()
	a.await("all is well", func(status v1alpha1.GPUNodeStatus) bool { return allHealthy(status) && len(status.Unknown) == 0 })
}

func testActivity(c *cluster) {
	c.node("n0")
	a := c.agent("n0")
	a.use(90, 0)
	a.starve("loader", "io")
	for _, name := range []string{"train", "loader", "notebook"} {
		c.apply(tenant(name, 2, ""))
		eventually(c.t, name+" runs", func() bool { return !pending(c.pods(name)[0]) })
	}
	c.apply(tenant("web", 0, ""))
	status := a.expectPods("loader:StarvedIO notebook:Idle train:Busy")
	if got, want := status.Pods[1].UID, c.pods("notebook")[0].UID; got != want {
		c.t.Errorf("the notebook's UID is %q, want %q", got, want)
	}
	train := `namespace="` + c.namespace + `",pod="train"`
	contains(c.t, a.get("/metrics"),
		`muster_gpu_utilization_ratio{gpu="0",uuid="GPU-n0-0"} 0.9`,
		`muster_gpu_power_watts{gpu="0",uuid="GPU-n0-0"} 70`+"\n",
		`muster_gpu_pod_share_ratio{gpu="1",`+train+`,uuid="GPU-n0-1"} 1`,
		`muster_gpu_pod_activity{activity="busy",`+train+`} 1`,
		`muster_gpu_pod_starved{input="io",namespace="`+c.namespace+`",pod="loader"} 1`,
		`muster_nic_port_rate_bytes_per_second{link_layer="InfiniBand",nic="mlx5_0",port="1"} 5e+10`)

	a.starve("loader", "")
	a.use(50, 5)
	c.succeed("train")
	a.expectPods("loader:Idle notebook:Busy")

	check(c.t, a.Process.Signal(syscall.SIGTERM))
	check(c.t, a.Wait())
	a.expectPods("loader: notebook:Busy")
}

func testAttribution(c *cluster) {
	c.node("n0")
	machine := machineOf("n0")
	machine.GPUs[0].Utilization, machine.GPUs[1].Utilization = 80, 80
	machine.GPUs[3].MIG = []nvmlstub.Instance{
		{UUID: "MIG-a", Profile: "3g.40gb", ProfileID: 9, Placement: 4, Utilization: 60}, {UUID: "MIG-b", Profile: "1g.10gb", ProfileID: 19},
	}
	a := c.equip(c.t, "n0", machine)
	a.start(fastTiming...)
	for name, devices := range map[string]string{
		"replica-0": pluginDevices + `: "GPU-n0-0::0"`, "replica-1": pluginDevices + `: "GPU-n0-0::1 GPU-n0-0::2"`,
		"claim-busy": claimedDevices + ": gpu-1", "claim-idle": claimedDevices + ": gpu-2", "stray": claimedDevices + ": gpu-4 gpu-99",
		"slice-busy": claimedDevices + ": gpu-3-mig-3g40gb-9-4", "slice-idle": pluginDevices + ": MIG-b",
	} {
		c.apply(tenant(name, 0, devices))
	}
	status := a.expectPods("claim-busy:Busy claim-idle:Idle replica-0:Busy replica-1:Busy slice-busy:Busy slice-idle:Idle stray:")
	if got, want := status.GPUs[0].Use.Pods, []string{c.namespace + "/replica-0", c.namespace + "/replica-1"}; !slices.Equal(got, want) {
		c.t.Errorf("GPU 0 is held by %q, want %q", got, want)
	}
	a.expectUnknown("the kubelet names GPUs that the driver does not list")
	contains(c.t, a.get("/metrics"),
		`muster_gpu_pod_share_ratio{gpu="0",namespace="`+c.namespace+`",pod="replica-1",uuid="GPU-n0-0"} 0.5`,
		`muster_gpu_pod_share_ratio{gpu="3",namespace="`+c.namespace+`",pod="slice-busy",uuid="GPU-n0-3"} 0.75`,
		`muster_gpu_mig_utilization_ratio{gpu="3",mig="MIG-b",uuid="GPU-n0-3"} 0`+"\n")
}

func testAgentPolicy(c *cluster) {
	c.node("own")
	a, ctx := c.agent("own"), c.t.Context()
	as := func(kubeconfig string) dynamic.ResourceInterface {
		connection, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
		check(c.t, err)
		connection.QPS = -1
		return dynamic.NewForConfigOrDie(connection).Resource(v1alpha1.GPUNodes)
	}
	write := func(client dynamic.ResourceInterface, node string) error {
		_, err := client.Patch(ctx, node, types.ApplyPatchType,
			[]byte("{apiVersion: muster.dev/v1alpha1, kind: GPUNode, metadata: {name: "+node+"}, status: {clique: forged}}"),
			metav1.PatchOptions{FieldManager: "agent", DryRun: []string{metav1.DryRunAll}})
		return err
	}
	refused := func(err error, want string) {
		c.t.Helper()
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), want) {
			c.t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
	const foreign = "the agent on own may write only the GPUNode of that name"
	own := as(a.kubeconfig)
	eventually(c.t, "the policy is in force", func() bool { return write(own, "new") != nil })
	c.apply("{apiVersion: muster.dev/v1alpha1, kind: GPUNode, metadata: {name: other}}")
	check(c.t, write(own, "own"))
	refused(write(own, "new"), foreign)
	refused(write(own, "other"), foreign)
	refused(write(as(c.agentAccount(c.t, nil)), "own"), "this one names no node")
	refused(own.Delete(ctx, "other", metav1.DeleteOptions{}), `cannot delete resource "gpunodes"`)

	// The policy holds even where the account has been given more than it needs.
	c.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: lavish},
  rules: [{apiGroups: [muster.dev], resources: [gpunodes], verbs: [delete]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: lavish},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lavish}, subjects: [{kind: ServiceAccount, name: muster-agent, namespace: kube-system}]}`)
	eventually(c.t, "it may delete its own", func() bool { return own.Delete(ctx, "own", metav1.DeleteOptions{}) == nil })
	refused(own.Delete(ctx, "other", metav1.DeleteOptions{}), foreign)
	check(c.t, c.client.RbacV1().ClusterRoleBindings().Delete(ctx, "lavish", metav1.DeleteOptions{}))
	check(c.t, c.dynamic.Resource(v1alpha1.GPUNodes).Delete(ctx, "other", metav1.DeleteOptions{}))
	a.await("it is back", allHealthy)
}

func testLateDriver(c *cluster) {
	c.node("n0")
	machine := machineOf("n0")
	machine.NoDriver = true
	a := c.equip(c.t, "n0", machine, "nvmlGpmQueryDeviceSupport", "nvmlGpmSampleGet", "nvmlGpmMetricsGet", "nvmlDeviceGetTotalEnergyConsumption")
	a.start(fastTiming...)
	c.apply(tenant("train", 1, ""))
	a.expectUnknown("Driver Not Loaded")
	a.use(40)
	a.driver.Change(func(m *nvmlstub.Machine) { m.NoDriver = false })
	a.expectPods("train:Busy")
	figures := a.get("/metrics")
	contains(c.t, figures, `muster_gpu_utilization_ratio{gpu="0",uuid="GPU-n0-0"} 0.4`)
	if strings.Contains(figures, "muster_gpu_energy") {
		c.t.Error("there is a figure for energy, which this driver cannot give")
	}
}

func testDriverUpgrade(c *cluster) {
	c.node("n0")
	a := c.agent("n0")
	c.apply(tenant("claim", 0, claimedDevices+": gpu-3"))
	a.expectPods("claim:Idle")
	a.driver.Change(func(m *nvmlstub.Machine) { m.Mismatch = true })
	eventually(c.t, "the agent gives up", func() bool {
		return strings.Contains(read(c.t, a.logFile), "does not match the library that is loaded: start the agent again")
	})
	if a.Wait() == nil {
		c.t.Error("it exited with 0")
	}

	// The new agent also finds a GPU fewer.
	a.driver.Change(func(m *nvmlstub.Machine) { m.Mismatch, m.Driver, m.GPUs[3].Gone = false, "590.1", true })
	a.start(fastTiming...)
	a.await("it has the new driver, and GPU 3 is lost under its pod", func(status v1alpha1.GPUNodeStatus) bool {
		return status.Driver == "590.1" && len(status.GPUs) == 8 && status.GPUs[3].Health.State == v1alpha1.Failed &&
			slices.Equal(status.GPUs[3].Use.Pods, []string{c.namespace + "/claim"}) &&
			status.GPUs[4].Health.State == v1alpha1.Healthy && slices.Equal(status.GPUs[4].NVLinks, []int{18, 18, 18, 18, 0, 18, 18, 18})
	})
}

func testAgentFaults(c *cluster) {
	c.node("n0")
	a := c.agent("n0")
	c.apply(tenant("notebook", 1, ""))
	a.expectPods("notebook:Idle")

	a.driver.Change(func(m *nvmlstub.Machine) { m.Hang = nvmlstub.EveryCall })
	// The reading in which the hang begins still has figures for the GPUs that had answered.
	a.expectUnknown("cannot read any GPU: a call to the driver has not returned")
	a.expectPods("notebook:")
	if strings.Contains(a.get("/metrics"), "muster_gpu_utilization_ratio") {
		c.t.Error("there is a figure for utilization while the driver hangs")
	}
	a.driver.Change(func(m *nvmlstub.Machine) { m.Hang = "" })
	a.expectRecovered()

	a.kubelet.stop()
	if status := a.expectUnknown(a.kubelet.socket); len(status.Pods) > 0 || !allHealthy(status) {
		c.t.Errorf("with no kubelet: %+v", status)
	}
	a.kubelet.start()
	a.expectPods("notebook:Idle")

	a.xid(1, 13)
	a.xid(2, 48)
	a.lose(0)
	status := a.await("two GPUs have failed", func(status v1alpha1.GPUNodeStatus) bool {
		return status.GPUs[0].Health.State == v1alpha1.Failed && status.GPUs[2].Health.State == v1alpha1.Failed
	})
	if status.GPUs[1].Health.State != v1alpha1.Healthy || len(status.GPUs[0].Use.Pods) != 1 || status.Pods[0].Activity != "" {
		c.t.Errorf("got %+v", status)
	}
	contains(c.t, a.get("/metrics"), `muster_gpu_health{gpu="0",state="failed",uuid="GPU-n0-0"} 1`,
		`muster_gpu_xids_total{class="harmless",gpu="1",uuid="GPU-n0-1",xid="13"} 1`, `muster_gpu_xids_total{class="fatal",gpu="2",uuid="GPU-n0-2",xid="48"} 1`)
	contains(c.t, read(c.t, a.logFile), "GPU 0 is Failed: it has fallen off the bus")

	// The driver does not repeat an Xid for a new agent.
	a.kill()
	a.driver.Change(func(m *nvmlstub.Machine) { m.GPUs[0].Fault = 0 })
	a.start(fastTiming...)
	if status := a.expectPods("notebook:Idle"); status.GPUs[2].Health.State != v1alpha1.Failed {
		c.t.Errorf("after a restart, GPU 2 is %+v", status.GPUs[2].Health)
	}

	a.kill()
	a.start(append(slices.Clone(fastTiming), "--boot-id-file", file(c.t, "boot_id", "second\n"))...)
	a.await("a reboot has cleared it", func(status v1alpha1.GPUNodeStatus) bool { return status.BootID == "second" && allHealthy(status) })
}

// relay stands between an agent and the API server.
type relay struct {
	open atomic.Pointer[context.Context]
	cut  context.CancelFunc
}

// relay points the agent's kubeconfig at a new one, which starts cut.
func (a *agent) relay() *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(a.t, err)
	context.AfterFunc(a.t.Context(), func() { listener.Close() })
	config, err := clientcmd.LoadFromFile(a.kubeconfig)
	check(a.t, err)
	cluster := config.Clusters[config.Contexts[config.CurrentContext].Cluster]
	server := strings.TrimPrefix(cluster.Server, "https://")
	cluster.Server = "https://" + listener.Addr().String()
	check(a.t, clientcmd.WriteToFile(*config, a.kubeconfig))

	r := &relay{}
	r.mend(a.t)
	r.cut()
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go carry(*r.open.Load(), near, server)
		}
	}()
	return r
}

func (r *relay) mend(t testing.TB) {
	open, cut := context.WithCancel(t.Context())
	r.open.Store(&open)
	r.cut = cut
}

func carry(ctx context.Context, near net.Conn, server string) {
	defer near.Close()
	far, err := new(net.Dialer).DialContext(ctx, "tcp", server)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { far.Close() })
	go func() { _, _ = io.Copy(far, near) }() // Both end when either side is closed.
	_, _ = io.Copy(near, far)
}

func testAgentOutage(c *cluster) {
	const failures = "muster_agent_write_failures_total"
	c.node("n0")
	a := c.equip(c.t, "n0", machineOf("n0"))
	r := a.relay()
	a.start(fastTiming...)
	eventually(c.t, "it reads the node with no API server", func() bool { return a.metric(failures) > 0 && strings.Contains(a.get("/metrics"), "muster_gpu_info") })
	r.mend(c.t)
	a.expectRecovered()

	r.cut()
	before := a.metric(failures)
	a.xid(3, 79)
	c.apply(tenant("train", 1, ""))
	a.use(70)
	eventually(c.t, "a write fails", func() bool { return a.metric(failures) > before })
	a.get("/healthz")
	r.mend(c.t)
	contains(c.t, a.expectPods("train:Busy").GPUs[3].Health.Reason, "Xid 79")
	contains(c.t, read(c.t, a.logFile), "Could not write the GPUNode", "Wrote the GPUNode again")
}

func testNoCgroups(c *cluster) {
	c.node("n0")
	empty := c.t.TempDir()
	a := c.agent("n0", "--cgroup-root="+empty)
	c.apply(tenant("notebook", 1, ""))
	a.expectUnknown("no cgroup v2 under " + empty)
	a.expectPods("notebook:")
	a.kill()
	a.start(append(slices.Clone(fastTiming), "--cgroup-root=")...)
	a.expectPods("notebook:Idle")
}

// BenchmarkAgent measures a steady node with the default timing, from the agent's start. Each round is a minute with
// four scrapes, so give it -benchtime=5x or more.
func BenchmarkAgent(b *testing.B) {
	plane := startControlPlane(b)
	check(b, plane.applyIn(b.Context(), "", "{apiVersion: v1, kind: Node, metadata: {name: n0}, status: {allocatable: {nvidia.com/gpu: 8, pods: 110}}}"))
	a := plane.equip(b, "n0", machineOf("n0"))
	for i := range 8 {
		check(b, plane.applyIn(b.Context(), metav1.NamespaceDefault, tenant(fmt.Sprint("train-", i), 1, "")))
	}
	a.use(90)
	began := time.Now()
	a.start()
	for scrape := 0; b.Loop(); {
		for range 4 {
			time.Sleep(15 * time.Second)
			scrape++
			a.use(80 + scrape%20)
			a.get("/metrics")
		}
	}
	elapsed, writes := time.Since(began), a.metric("muster_agent_writes_total")
	// The rusage of a child starts at its parent's peak.
	process, err := procfs.NewProc(a.Process.Pid)
	check(b, err)
	memory, err := process.NewStatus()
	check(b, err)
	a.expectPods("train-0:Busy train-1:Busy train-2:Busy train-3:Busy train-4:Busy train-5:Busy train-6:Busy train-7:Busy")
	a.kill()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*(a.ProcessState.UserTime()+a.ProcessState.SystemTime()).Seconds()/elapsed.Seconds(), "%core")
	b.ReportMetric(float64(memory.VmHWM)/(1<<20), "peak-MiB")
	b.ReportMetric(writes/elapsed.Minutes(), "writes/min")
}
