package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/buildinfo"
	"github.com/muster-scheduler/muster/pkg/internal/core/heldtaint"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

const leaf = "network.topology.nvidia.com/leaf"

func parse[T any](format string, args ...any) (object T) {
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), &object); err != nil {
		panic(err)
	}
	return object
}

// sound is the chart on that many nodes, n0 and so on. The first two pods are the scheduler's.
func sound(t *testing.T, nodes int) *facts {
	t.Helper()
	want, err := shipped()
	got, errAgain := shipped()
	if err := errors.Join(err, errAgain); err != nil {
		t.Fatal(err)
	}
	f := &facts{
		chartContents: want, own: "v1", server: version.Info{Major: "1", Minor: "34+"}, now: time.Date(2030, 1, 1, 0, 0, 10, 0, time.UTC),
		crds: map[string]seen[*definition]{}, rights: map[component]seen[rightsDiff]{},
		enforced: map[string]seen[*admissionv1.ValidatingAdmissionPolicy]{}, bindings: map[string]seen[*admissionv1.ValidatingAdmissionPolicyBinding]{},
	}
	for _, d := range got.definitions {
		f.crds[d.Name] = seen[*definition]{value: &d}
	}
	for _, p := range got.policies {
		f.enforced[p.Name] = seen[*admissionv1.ValidatingAdmissionPolicy]{value: &p}
		f.bindings[p.Name] = seen[*admissionv1.ValidatingAdmissionPolicyBinding]{value: parse[*admissionv1.ValidatingAdmissionPolicyBinding]("spec: {policyName: %s, validationActions: [Deny]}", p.Name)}
	}
	f.filling.policy.value = &admissionv1.MutatingAdmissionPolicy{}
	f.filling.binding.value = parse[*admissionv1.MutatingAdmissionPolicyBinding]("spec: {policyName: %s}", fillPolicy)
	f.lease.value = parse[*coordinationv1.Lease](`{metadata: {labels: {%s: v1}}, spec: {holderIdentity: s0_1234, leaseDurationSeconds: 15, renewTime: "2030-01-01T00:00:00.000000Z"}}`, buildinfo.LabelKey)
	const meta = "metadata: {name: %s, namespace: kube-system, labels: {app.kubernetes.io/component: %s}}"
	f.deployments.value = parse[[]appsv1.Deployment]("[{"+meta+", spec: {replicas: 2, template: {spec: {serviceAccountName: %[1]s}}}, status: {readyReplicas: 2}}]", "muster-scheduler", scheduler)
	f.daemonSets.value = parse[[]appsv1.DaemonSet]("[{"+meta+", spec: {template: {spec: {serviceAccountName: %[1]s}}}}]", "muster-agent", agent)
	pod := func(name string, c component, node string) corev1.Pod {
		return parse[corev1.Pod]("{"+meta+`, spec: {nodeName: %s}, status: {conditions: [{type: Ready, status: "True"}]}}`, name, c, node)
	}
	f.pods.value = []corev1.Pod{pod("s0", scheduler, "cpu"), pod("s1", scheduler, "cpu")}
	for i := range nodes {
		name := fmt.Sprint("n", i)
		f.pods.value = append(f.pods.value, pod("a"+name, agent, name))
		f.nodes.value = append(f.nodes.value, parse[corev1.Node](`{metadata: {name: %s, labels: {%s: a, %s: H100}},
  status: {capacity: {nvidia.com/gpu: 8}, allocatable: {nvidia.com/gpu: 8}, conditions: [{type: Ready, status: "True"}]}}`, name, leaf, currency.ProductLabel))
		f.gpuNodes.value = append(f.gpuNodes.value, parse[v1alpha1.GPUNode](`{metadata: {name: %s},
  status: {heartbeat: "2030-01-01T00:00:00Z", heartbeatEvery: 100s, driver: "580.1", gpus: [{index: 0}], nics: [{name: mlx5_0}]}}`, name))
	}
	f.nodes.value = append(f.nodes.value, parse[corev1.Node]("{metadata: {name: cpu}, status: {capacity: {cpu: 8}, allocatable: {cpu: 8}}}"))
	f.addQueue("team", "True", "Valid")
	return f
}

func (f *facts) addQueue(name, status, why string) {
	f.queues.value = append(f.queues.value, parse[queue]("{metadata: {name: %s}, status: {conditions: [{type: Valid, status: %q, reason: %s, message: because}]}}", name, status, why))
}

func (f *facts) configure(plugin, args string) {
	f.configs.value = []corev1.ConfigMap{{Data: map[string]string{"config.yaml": fmt.Sprintf("profiles: [{pluginConfig: [{name: %s, args: {%s}}]}]", plugin, args)}}}
}

// publish adds a DRA driver's slice on n0, and a class for NVIDIA's.
func (f *facts) publish(driver string) {
	f.slices.value = append(f.slices.value, parse[resourceapi.ResourceSlice]("spec: {driver: %s, nodeName: n0, devices: [{name: gpu-0}]}", driver))
	f.classes.value = parse[[]resourceapi.DeviceClass](`[{spec: {selectors: [{cel: {expression: "device.driver == 'gpu.nvidia.com'"}}]}}]`)
}

func (f *facts) withdraw(nodes ...int) {
	for _, i := range nodes {
		f.nodes.value[i].Status.Allocatable["nvidia.com/gpu"] = resource.Quantity{}
	}
}

func (f *facts) unlabel(key string, nodes ...int) {
	for _, i := range nodes {
		delete(f.nodes.value[i].Labels, key)
	}
}

// editNode adds the fields to n1.
func (f *facts) editNode(fields string) {
	if err := yaml.Unmarshal([]byte(fields), &f.nodes.value[1]); err != nil {
		panic(err)
	}
}

func (f *facts) setPod(i int, status string) {
	f.pods.value[i].Status = parse[corev1.PodStatus]("%s", status)
}

func TestEachFinding(t *testing.T) {
	forbidden := apierrors.NewForbidden(schema.GroupResource{Resource: "things"}, "", errors.New("no"))
	says := func(sentence string, sources ...v1alpha1.Source) func(*facts) {
		return func(f *facts) {
			report := &f.gpuNodes.value[1].Status
			report.Unknown = append(report.Unknown, sentence)
			for _, source := range sources {
				report.Lacks = append(report.Lacks, v1alpha1.Lack{Source: source, Message: sentence})
			}
		}
	}
	const (
		operatorNode = `metadata: {labels: {nvidia.com/gpu.deploy.driver: "true", nvidia.com/gpu.deploy.client: "true"}}`
		searching    = `{nodeSelector: {nvidia.com/gpu.deploy.client: "true"}, volumes: [{hostPath: {path: /}}], containers: [{securityContext: {privileged: true}}]}`
	)
	blind := func(node, pod string) func(*facts) {
		return func(f *facts) {
			says("NVML cannot be loaded", v1alpha1.SourceNVML)(f)
			f.editNode(node)
			*f.agentPod() = parse[corev1.PodSpec]("%s", pod)
			f.agentPod().ServiceAccountName = "muster-agent"
		}
	}
	// Each finding is its level, its reason and its objects. text is somewhere in a message or a fix.
	for name, test := range map[string]struct {
		spoil      func(*facts)
		want, text string
	}{
		"nothing wrong":    {spoil: func(*facts) {}, text: "s0 leads; 2 replicas ready"},
		"an old server":    {func(f *facts) { f.server.EmulationMinor = "33" }, "Error KubernetesTooOld []", "is Kubernetes 1.33"},
		"a new server":     {func(f *facts) { f.server = version.Info{GitVersion: "v1.38.2-gke.1"} }, "Warning KubernetesTooNew []", "treats as 1.37"},
		"the newest known": {spoil: func(f *facts) { f.server = version.Info{GitVersion: "v1.37.2"} }},
		"another version":  {func(f *facts) { f.own = "v2" }, "Warning VersionSkew []", "is v2, and the scheduler is v1"},

		"an upgrade that left out the Booking CRD": {func(f *facts) { delete(f.crds, "bookings.muster.dev") }, "Error CRDMissing []", "bookings.muster.dev is not installed"},
		"no CRD":                                {func(f *facts) { delete(f.crds, "queues.muster.dev") }, "Error CRDMissing []", "deploy/crds"},
		"an upgrade that left out the Gang CRD": {func(f *facts) { delete(f.crds, "gangs.muster.dev") }, "Error CRDMissing []", "gangs.muster.dev is not installed"},
		"an old CRD": {func(f *facts) {
			delete(f.crds["gpunodes.muster.dev"].value.Spec.Versions[0].Schema.Root.Properties["status"].Properties["gpus"].Items.Properties, "health")
		}, "Error CRDOutdated [v1alpha1.status.gpus.health]", ""},
		"a newer CRD": {spoil: func(f *facts) {
			f.crds["queues.muster.dev"].value.Spec.Versions[0].Schema.Root.Properties["more"] = shape{}
		}},

		"the user lacks a right": {func(f *facts) {
			f.rights[viewer] = seen[rightsDiff]{value: rightsDiff{lacking: []right{{Verb: "list", Resource: "nodes"}}}}
		}, "Warning UserLacksRights [list nodes]", "muster-viewer"},
		"the scheduler's rights differ": {func(f *facts) {
			f.rights[scheduler] = seen[rightsDiff]{value: rightsDiff{[]right{prefetching, {Verb: "patch", Group: "muster.dev", Resource: "queues", Subresource: "status"}}, needless[:1]}}
		}, "Error AccountLacksRights [patch queues.muster.dev/status]; Warning AccountHasTooMuch [get secrets]", "kube-system/muster-scheduler"},
		"no prefetching": {func(f *facts) {
			f.rights[scheduler] = seen[rightsDiff]{value: rightsDiff{lacking: []right{prefetching}}}
		}, "", "pulls no images"},
		"no right to ask":         {func(f *facts) { f.rights[agent] = seen[rightsDiff]{err: forbidden} }, "Unchecked Forbidden []", "subjectaccessreviews"},
		"a scheduler on a laptop": {func(f *facts) { f.deployments.value = nil; delete(f.enforced, "muster-prefetch") }, "Unchecked AccountUnknown []", "from outside the chart"},

		"no policy":                {func(f *facts) { delete(f.enforced, "muster-marks") }, "Error PolicyMissing []", "tenants can rewrite"},
		"it only warns":            {func(f *facts) { f.bindings["muster-agent"].value.Spec.ValidationActions[0] = admissionv1.Warn }, "Error PolicyNotEnforced []", "any node's agent"},
		"a moved account":          {func(f *facts) { f.deployments.value[0].Namespace = "ml" }, "Error PolicyMisdirected []; Error PolicyMisdirected []; Error PolicyMisdirected []", "can run any pod"},
		"no filling of users":      {func(f *facts) { f.server.Minor, f.filling = "36", filling{} }, "Warning UsersNotFilledIn []", "deploy/fill-user.yaml"},
		"too old to fill users in": {spoil: func(f *facts) { f.server.Minor, f.filling = "35", filling{} }},
		"no taint policy":          {func(f *facts) { delete(f.enforced, "muster-taint") }, "Error PolicyMissing []", "cordon or empty any node"},
		"other rules":              {func(f *facts) { f.enforced["muster-marks"].value.Spec.Validations[0].Expression = "true" }, "Warning PolicyDiffers []", ""},

		"a lease that ran out": {func(f *facts) { f.now = f.now.Add(6 * time.Second) }, "Unchecked VersionUnknown []; Error NoLeader []", "kubectl get pods"},
		"a lease given up":     {func(f *facts) { f.lease.value.Spec.HolderIdentity = nil }, "Unchecked VersionUnknown []; Error NoLeader []", ""},
		"a bad argument":       {func(f *facts) { f.configure("Topology", "strategy: Tight") }, "Error ConfigInvalid []", `Unsupported value: "Tight"`},
		"taints and no leader": {func(f *facts) {
			f.lease.value, f.nodes.value[1].Spec.Taints = nil, []corev1.Taint{heldtaint.Taint()}
		}, "Unchecked VersionUnknown []; Error NoLeader []; Error TaintsLeft [n1]", "muster-scheduler remove-taints"},
		"taints and a leader": {spoil: func(f *facts) { f.nodes.value[1].Spec.Taints = []corev1.Taint{heldtaint.Taint()} }},
		"a pause": {func(f *facts) {
			f.system.value = new(parse[corev1.Namespace](`metadata: {annotations: {muster.dev/pause-evictions: "yes"}}`))
		}, "Warning EvictionsPaused []", "pause-evictions-"},
		"one replica": {func(f *facts) { *f.deployments.value[0].Spec.Replicas = 1 }, "Warning NoStandby []", ""},
		"two installations": {func(f *facts) {
			f.deployments.value = append(f.deployments.value, f.deployments.value[0])
			f.deployments.value[1].Namespace = "ml"
		}, "Warning InstalledTwice [kube-system/muster-scheduler ml/muster-scheduler]", ""},
		"pods refused": {func(f *facts) {
			f.deployments.value[0].Status = parse[appsv1.DeploymentStatus](`conditions: [{type: ReplicaFailure, status: "True", message: over quota}]`)
		}, "Error PodsRefused []", "over quota"},
		"no image": {func(f *facts) { f.setPod(1, "containerStatuses: [{state: {waiting: {reason: ImagePullBackOff}}}]") }, "Warning PodNotReady [s1]", "image.repository"},
		"a crash": {func(f *facts) {
			f.setPod(1, `containerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {message: "starting\nError: bad flag\n"}}}]`)
		}, "Warning PodNotReady [s1]", "CrashLoopBackOff: Error: bad flag"},
		"no memory": {func(f *facts) { f.setPod(2, "containerStatuses: [{lastState: {terminated: {reason: OOMKilled}}}]") }, "Warning PodNotReady [an0]", "agent.resources.limits.memory"},
		"no room": {func(f *facts) {
			f.setPod(0, `conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: taints}]`)
		}, "Warning PodNotReady [s0]", "Unschedulable: taints"},
		"an old pod": {spoil: func(f *facts) { f.setPod(0, "phase: Failed") }},

		"no agent":          {func(f *facts) { f.daemonSets.value, f.gpuNodes.value = nil, nil }, "Warning AgentNotInstalled [n0 n1 n2]", "agent.enabled"},
		"no pod, no report": {func(f *facts) { f.pods.value, f.gpuNodes.value = f.pods.value[:4], f.gpuNodes.value[:1] }, "Warning AgentMissing [n2]; Warning AgentMute [n1]", "agent.nodeSelector"},
		"a stale agent":     {func(f *facts) { f.gpuNodes.value[2].Status.Heartbeat.Time = f.now.Add(-201 * time.Second) }, "Warning AgentStale [n2]", ""},
		"written by hand":   {spoil: func(f *facts) { f.gpuNodes.value[2].Status.Heartbeat = metav1.Time{} }},
		"no library":        {says("cannot read any GPU: NVML cannot be loaded: no such file", v1alpha1.SourceNVML), "Warning AgentLacksNVML [n1]", "agent.privileged to true"},
		"no library, under the Operator's runtime": {blind(operatorNode, "{nodeSelector: {nvidia.com/gpu.deploy.client: 'true'}}"), "Warning AgentLacksNVML [n1]", "agent.runtimeClassName to nvidia"},
		"no driver container yet":                  {blind(operatorNode, searching), "Warning AgentLacksNVML [n1]", "component=nvidia-driver"},
		"no driver on GKE":                         {blind("metadata: {labels: {cloud.google.com/gke-accelerator: nvidia-l4}}", searching), "Warning AgentLacksNVML [n1]", "gpu-driver-version"},
		"plain Bottlerocket":                       {blind("status: {nodeInfo: {osImage: Bottlerocket OS 1.35.0 (aws-k8s-1.34)}}", searching), "Warning AgentLacksNVML [n1]", "ends in -nvidia"},
		"a driver elsewhere":                       {blind("{}", searching), "Warning AgentLacksNVML [n1]", "agent.driverRoot"},
		"an agent that stays for an upgrade":       {func(f *facts) { f.editNode(operatorNode) }, "Warning AgentBlocksUpgrades [n1]", "gpu.deploy.client"},
		"an upgrade under way": {func(f *facts) {
			f.editNode("metadata: {labels: {nvidia.com/gpu.deploy.client: paused-for-driver-upgrade}}")
			f.gpuNodes.value[1].Status.Heartbeat.Time = f.now.Add(-time.Hour)
		}, "Warning AgentPaused [n1]", "return by themselves"},
		"a runtime class that is gone": {func(f *facts) {
			f.pods.value, f.gpuNodes.value = f.pods.value[:4], f.gpuNodes.value[:2]
			f.agentPod().RuntimeClassName = new("nvidia")
		}, "Warning AgentMissing [n2]", "The RuntimeClass nvidia must exist"},
		"no driver":   {says("cannot read any GPU: NVML cannot start: Driver Not Loaded", v1alpha1.SourceDriver), "Warning AgentLacksDriver [n1]", "nvidia-smi"},
		"no kubelet":  {says("which pods hold the GPUs: asking the kubelet at /x: refused", v1alpha1.SourceKubelet), "Warning AgentLacksKubelet [n1]", "kubeletRoot"},
		"no pressure": {says("they have no cgroup v2 under /x", v1alpha1.SourcePressure), "Warning AgentLacksPressure [n1]", "psi=1"},
		"another gap": {says("the GPUs are in different NVLink cliques"), "Warning AgentHasGaps [n1]", "different NVLink cliques"},
		"two gaps on a node": {func(f *facts) {
			says("they have no cgroup v2 under /x", v1alpha1.SourcePressure)(f)
			says("the GPUs are in different NVLink cliques")(f)
		}, "Warning AgentLacksPressure [n1]; Warning AgentHasGaps [n1]", "n1 says: the GPUs are in different NVLink cliques"},
		"sick devices": {func(f *facts) {
			f.gpuNodes.value[0].Status.GPUs[0].Health = v1alpha1.Health{State: v1alpha1.Failed, Reason: "Xid 79"}
			f.gpuNodes.value[1].Status.NICs[0].Health = v1alpha1.Health{State: v1alpha1.Degraded, Reason: "errors"}
		}, "Warning DeviceFailed [n0 GPU 0 (Xid 79)]; Warning DeviceDegraded [n1 mlx5_0 (errors)]", "muster drain"},

		"only a zone and a clique": {func(f *facts) {
			f.unlabel(leaf, 0, 1, 2)
			f.nodes.value[0].Labels[corev1.LabelTopologyZone], f.nodes.value[0].Labels["nvidia.com/gpu.clique"] = "a", "b"
		}, "Warning FabricAbsent []", "muster fabric import"},
		"an empty label":   {func(f *facts) { f.nodes.value[1].Labels[leaf] = "" }, "Warning FabricPartial [n1]", "1 of 3 GPU nodes lack " + leaf},
		"a misspelt level": {func(f *facts) { f.configure("Topology", "levels: [example.com/rak]") }, "Warning LevelUnused []", "example.com/rak"},
		"no product":       {func(f *facts) { f.unlabel(currency.ProductLabel, 2) }, "Warning ProductAbsent [n2]", ""},

		"one offers nothing":  {func(f *facts) { f.withdraw(1) }, "Warning NoGPUOffered [n1]", ""},
		"none offers any":     {func(f *facts) { f.withdraw(0, 1, 2) }, "Error NoGPUOffered [n0 n1 n2]", ""},
		"only the label says": {func(f *facts) { f.nodes.value[0].Status.Capacity, f.nodes.value[0].Status.Allocatable = nil, nil }, "Warning NoGPUOffered [n0]", ""},
		"no GPU node":         {func(f *facts) { f.nodes.value = f.nodes.value[3:] }, "Warning NoGPUs []", "gpuResources"},
		"an accelerator of one's own": {func(f *facts) {
			f.nodes.value = parse[[]corev1.Node](`[{status: {capacity: {example.com/tpu: 4}, allocatable: {example.com/tpu: 4}, conditions: [{type: Ready, status: "True"}]}}]`)
			f.configure("FairShare", "gpuResources: {example.com/tpu: 1}")
			f.setVariable(gpuResourcesSetting, `["example.com/tpu"]`)
		}, "", "1 node by device plugin"},
		"a node that is down": {func(f *facts) { f.nodes.value[0].Status.Conditions, f.gpuNodes.value = nil, f.gpuNodes.value[1:] }, "Warning NodeNotReady [n0]", ""},
		"two drivers":         {func(f *facts) { f.gpuNodes.value[0].Status.Driver = "570.2" }, "Warning MixedDrivers [n0 (570.2)]", "580.1 on 2 nodes"},
		"plugin and DRA":      {func(f *facts) { f.publish("gpu.nvidia.com") }, "Error OfferedTwice [n0]", ""},
		"moved to DRA":        {func(f *facts) { f.publish("gpu.nvidia.com"); f.withdraw(0); f.unlabel(currency.ProductLabel, 0) }, "", "2 nodes by device plugin, 1 by DRA"},
		"plugin and IMEX":     {spoil: func(f *facts) { f.publish("compute-domain.nvidia.com") }},
		"no class":            {func(f *facts) { f.publish("gpu.amd.com") }, "Error DeviceClassMissing []", "gpu.amd.com"},

		"a node that is back from fencing": {func(f *facts) {
			f.nodes.value[0].Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeOutOfService, Effect: corev1.TaintEffectNoExecute}}
		}, "Warning NodeOutOfService [n0]", ""},
		"faulty queues": {func(f *facts) {
			f.addQueue("a", "False", "MissingParent")
			f.addQueue("b", "True", "QuotaScaledDown")
			f.queues.value = append(f.queues.value, parse[queue]("metadata: {name: c}"))
		}, "Error MissingParent [a]; Warning QuotaScaledDown [b]; Unchecked QueueUnread [c]", "Create its parent"},

		"nodes hidden":   {func(f *facts) { f.nodes = seen[[]corev1.Node]{err: forbidden} }, "Unchecked Forbidden []; Unchecked Forbidden []; Unchecked Forbidden []", "muster-viewer"},
		"a read is slow": {func(f *facts) { f.queues = seen[[]queue]{err: errors.New("timeout")} }, "Unchecked Unreadable []", "queues: timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			f := sound(t, 3)
			test.spoil(f)
			findings := examine(f)
			var got []string
			for _, found := range findings {
				if found.Level != fine {
					got = append(got, fmt.Sprint(found.Level, " ", found.Reason, " ", found.Objects))
				}
				if (found.Fix == "") != (found.Level == fine) {
					t.Errorf("%s has the fix %q", found.Reason, found.Fix)
				}
			}
			if diff := cmp.Diff(test.want, strings.Join(got, "; ")); diff != "" {
				t.Error(diff)
			}
			if !strings.Contains(fmt.Sprint(findings), test.text) {
				t.Errorf("%q is missing from %v", test.text, findings)
			}
		})
	}
}

func TestTheReportStaysShortAndIsOnlyText(t *testing.T) {
	f := sound(t, 200)
	for i := range f.gpuNodes.value {
		f.gpuNodes.value[i].Status.Unknown = []string{fmt.Sprintf("\x1b[2J\nOK %d", i)}
	}
	for wide, want := range map[bool]string{false: "n0, n1, n2, n3, n4, and 195 more", true: "n198, n199\n"} {
		var out strings.Builder
		if err := examine(f).write(&out, wide); err != nil {
			t.Fatal(err)
		}
		text := out.String()
		if !strings.Contains(text, want) || !strings.Contains(text, `says: \x1b[2J\nOK 0`) || strings.Count(text, "\n") != len(checks)+4 || !strings.HasSuffix(text, "0 errors, 1 warning, 0 unchecked\n") {
			t.Errorf("with wide %v:\n%s", wide, text)
		}
	}
}

func TestNeedsAreTheChartsOnWhatIsServed(t *testing.T) {
	f := sound(t, 0)
	served := map[schema.GroupResource]bool{{Resource: "nodes"}: true, {Group: "coordination.k8s.io", Resource: "leases"}: true}
	needs := f.needs(scheduler, served)
	want := []string{"list nodes", "watch nodes", "patch nodes", "get leases.coordination.k8s.io muster-scheduler", "update leases.coordination.k8s.io muster-scheduler", "create leases.coordination.k8s.io"}
	if diff := cmp.Diff(want, names(needs)); diff != "" || needs[len(needs)-1].Namespace != metav1.NamespaceSystem {
		t.Errorf("%s: %#v", diff, needs)
	}
	for _, role := range f.roles {
		for _, rule := range role.Rules {
			if componentOf(role.ObjectMeta) == viewer && slices.ContainsFunc(rule.Verbs, func(verb string) bool { return !slices.Contains([]string{"get", "list", "watch"}, verb) }) {
				t.Errorf("the viewer may %v", rule)
			}
		}
	}
	for _, policy := range f.policies {
		if unguarded[policy.Name] == "" {
			t.Errorf("nothing says what %s guards", policy.Name)
		}
	}
}
