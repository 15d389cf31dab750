package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"
)

const (
	mustNameMuster = "must set schedulerName: muster"
	noNodeName     = "may not set nodeName"
	noToleration   = "may not tolerate muster.dev/held"
	ofDaemonSet    = "ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: d, uid: d, controller: true}]"
)

var dryRun = []string{metav1.DryRunAll}

// requester makes requests in a subtest's namespace as some user, and keeps the API server's warnings.
type requester struct {
	*cluster
	config   *rest.Config
	warnings []string
}

func (r *requester) HandleWarningHeader(_ int, _, text string) { r.warnings = append(r.warnings, text) }

func (c *cluster) as(user string) *requester {
	c.t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", c.admin)
	check(c.t, err)
	r := &requester{cluster: c, config: config}
	config.Impersonate.UserName, config.WarningHandler = user, r
	return r
}

// namespaceOwner returns a user who may do anything inside the namespace.
func (c *cluster) namespaceOwner() *requester {
	c.t.Helper()
	c.apply("{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: owner}, roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: owner}]}")
	owner := c.as("owner")
	eventually(c.t, "the owner has its rights", func() bool { return owner.tryPod("", asking("cpu: 1")) == nil })
	return owner
}

func (r *requester) tryCreate(text string) error {
	r.t.Helper()
	var object unstructured.Unstructured
	check(r.t, yaml.Unmarshal([]byte(text), &object))
	mapping, err := r.mapper.RESTMapping(object.GroupVersionKind().GroupKind())
	check(r.t, err)
	_, err = dynamic.NewForConfigOrDie(r.config).Resource(mapping.Resource).Namespace(r.namespace).Create(r.t.Context(), &object, metav1.CreateOptions{DryRun: dryRun})
	return err
}

func (r *requester) tryPod(metadata, spec string) error {
	r.t.Helper()
	return r.tryCreate(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: tried, %s}, spec: {%s}}", metadata, spec))
}

func (r *requester) awaitRefusal(spec string) {
	r.t.Helper()
	eventually(r.t, "a pod is told to name Muster", func() bool { return strings.Contains(fmt.Sprint(r.tryPod("", spec)), mustNameMuster) })
}

// asking is the containers of a pod with those limits.
func asking(limits string) string {
	return "containers: [{name: main, image: none, resources: {limits: {" + limits + "}}}]"
}

// expectVerdict wants the error to contain the text, or to be nil if that is empty.
func expectVerdict(t testing.TB, what string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("%.200s: got %v, want %q", what, err, want)
	}
}

func (c *cluster) labelNamespace(labels string) {
	c.t.Helper()
	c.apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + c.namespace + ", labels: {" + labels + "}}}")
}

func TestTenantsCannotPassMusterBy(t *testing.T) {
	plane, gpu := startControlPlane(t), asking("nvidia.com/gpu: 1")

	for name, confine := range map[string]func(*cluster){
		"a labelled namespace": func(c *cluster) { c.labelNamespace("muster.dev/queue: vision") },
		"a namespace that a selector picks": func(c *cluster) {
			c.labelNamespace("team: vision")
			c.apply(queue("other", "") + queue("vision", "namespaceSelector: {matchLabels: {team: vision}}"))
		},
	} {
		plane.run(t, name, func(c *cluster) {
			owner := c.namespaceOwner()
			c.apply("{apiVersion: v1, kind: Pod, metadata: {name: earlier}, spec: {" + gpu + "}}")
			confine(c)
			owner.awaitRefusal(gpu)
			owner.checkNewPods()
			owner.checkEarlierPod()
			owner.checkClaims()
			owner.checkWorkloads()
		})
	}

	plane.run(t, "only a selector that asks for a label picks", func(c *cluster) {
		c.labelNamespace("team: vision, floor: two")
		owner := c.namespaceOwner()
		expectVerdict(c.t, "with no queue", owner.tryPod("", gpu), "")
		for i, selector := range []string{
			"",
			"matchLabels: {team: speech}",
			"matchLabels: {team: vision, site: north}",
			"matchExpressions: [{key: team, operator: NotIn, values: [speech]}, {key: site, operator: DoesNotExist}]",
			"matchExpressions: [{key: team, operator: In, values: [speech]}]",
			"matchExpressions: [{key: site, operator: Exists}]",
			"matchExpressions: [{key: team, operator: Exists}, {key: floor, operator: NotIn, values: [two]}]",
			"matchLabels: {team: vision}, matchExpressions: [{key: floor, operator: DoesNotExist}]",
		} {
			c.apply(queue(fmt.Sprint("q", i), "namespaceSelector: {"+selector+"}"))
		}
		for _, terms := range []string{"{key: team, operator: In, values: [speech, vision]}, {key: site, operator: NotIn, values: [north]}", "{key: floor, operator: Exists}"} {
			c.apply(queue("picks", "namespaceSelector: {matchExpressions: ["+terms+"]}"))
			owner.awaitRefusal(gpu)
			c.apply(queue("picks", "weight: 1"))
			eventually(c.t, "none of the others picks it", func() bool { return owner.tryPod("", gpu) == nil })
		}
	})

	plane.run(t, "doctor reports the ways round that remain", func(c *cluster) {
		c.labelNamespace("muster.dev/queue: vision")
		c.apply("{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: team}, roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: Group, name: researchers}]}")
		c.namespaceOwner().awaitRefusal(gpu)
		c.apply("{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {restartPolicy: Never, " + gpu + "}}}}")
		// about gives the reasons of the findings that name an object.
		about := func(object string) string {
			output, _ := exec.Command(binary(c.t, "muster"), "doctor", "--kubeconfig", c.admin, "-o", "json").Output() // No scheduler leads, which is an error.
			var report struct {
				Items []struct {
					Reason  string
					Objects []string
				}
			}
			check(c.t, json.Unmarshal(output, &report))
			var reasons []string
			for _, finding := range report.Items {
				if slices.Contains(finding.Objects, object) {
					reasons = append(reasons, finding.Reason)
				}
			}
			return strings.Join(reasons, " ")
		}
		eventually(c.t, "it names the Job", func() bool { return about("Job "+c.namespace+"/j") == "WorkloadsRefused" })
		eventually(c.t, "it names the editors", func() bool { return about("Group researchers in "+c.namespace) == "TenantMayCreateDaemonSets" })
		c.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: no-daemonsets}, spec: {hard: {count/daemonsets.apps: 0}}}")
		contains(c.t, about("User owner in "+c.namespace), "TenantMayRelabel TenantMayWriteMarks")
	})

	plane.run(t, "the chart allows another scheduler, and knows the configuration", func(c *cluster) {
		policy, err := renderChart(c.t, `{allowedSchedulers: [volcano], scheduler: {config: {profiles: [
  {schedulerName: mine, pluginConfig: [{name: FairShare, args: {gpuResources: {example.com/tpu: 1}}}]}]}}}`, "--show-only=templates/policy.yaml")
		check(c.t, err)
		c.apply(policy)
		c.labelNamespace("muster.dev/queue: vision")
		owner := c.namespaceOwner()
		owner.awaitRefusal(asking("example.com/tpu: 1"))
		for spec, want := range map[string]string{
			"schedulerName: mine, tolerations: [{operator: Exists}]":                          "",
			"schedulerName: volcano, tolerations: [{key: nvidia.com/gpu, operator: Exists}]":  "",
			"schedulerName: volcano, tolerations: [{operator: Exists, effect: NoExecute}]":    "",
			"schedulerName: volcano, tolerations: [{operator: Exists}]":                       noToleration,
			"schedulerName: volcano, tolerations: [{key: muster.dev/held, operator: Exists}]": noToleration,
			"schedulerName: volcano, nodeName: n0":                                            noNodeName,
			"schedulerName: default-scheduler":                                                mustNameMuster,
		} {
			expectVerdict(c.t, spec, owner.tryPod("", spec+", "+gpu), want)
		}
		c.apply("{apiVersion: v1, kind: Pod, metadata: {name: waiting}, spec: {schedulerName: volcano, " + gpu + "}}")
		for patch, want := range map[string]string{
			`[{"op": "add", "path": "/spec/tolerations/-", "value": {"operator": "Exists"}}]`: noToleration,
			`[{"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}]`:                "",
		} {
			_, err := c.client.CoreV1().Pods(c.namespace).Patch(c.t.Context(), "waiting", types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
			expectVerdict(c.t, patch, err, want)
		}
	})

	t.Run("pods can be created while the Queue CRD is missing", func(t *testing.T) {
		c := &cluster{controlPlane: plane, t: t, namespace: "unrelated"}
		// The API server keeps a kind that it has once found, so this names one that it never had.
		c.apply(strings.ReplaceAll(read(t, "../deploy/policy.yaml"), "kind: Queue}", "kind: Missing}"))
		c.labelNamespace("muster.dev/queue: vision")
		c.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
		owner := c.namespaceOwner()
		owner.awaitRefusal("schedulerName: volcano, " + gpu)
		c.labelNamespace("")
		eventually(t, "it is untouched", func() bool { return owner.tryPod("", gpu) == nil })
	})
}

func (r *requester) checkNewPods() {
	gpu, cpu := asking("nvidia.com/gpu: 1"), asking("cpu: 1")
	var huge strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&huge, "example.com/r%d: 1, ", i)
	}
	verdicts := map[string]string{
		"schedulerName: muster, " + gpu:               "",
		"schedulerName: muster-spread, " + gpu:        "",
		"schedulerName: volcano, " + gpu:              mustNameMuster,
		"schedulerName: muster, nodeName: n0, " + gpu: noNodeName,
		"nodeName: n0, " + cpu:                        "",
		"containers: [{name: main, image: none}]":     "",
		asking("nvidia.com/gpu: 0, rdma/hca: 1"):      "",
		asking(huge.String() + "nvidia.com/gpu: 1"):   mustNameMuster,
		"initContainers: [{name: first, image: none, resources: {limits: {nvidia.com/gpu: 1}}}], " + cpu:               mustNameMuster,
		"containers: [{name: main, image: none, resources: {requests: {deviceclass.resource.kubernetes.io/h100: 1}}}]": mustNameMuster,
		"resourceClaims: [{name: a, resourceClaimName: a}], " + cpu:                                                    mustNameMuster,
		"resourceClaims: [{name: a, resourceClaimTemplateName: a}], nodeName: n0, " + cpu:                              noNodeName,
	}
	for _, name := range []string{"amd.com/gpu", "nvidia.com/gpu.shared", "nvidia.com/mig-1g.10gb", "habana.ai/gaudi", "huawei.com/Ascend910", "mthreads.com/vgpu"} {
		verdicts[asking(name+": 1")] = mustNameMuster
	}
	for spec, want := range verdicts {
		expectVerdict(r.t, spec, r.tryPod("", spec), want)
	}
	expectVerdict(r.t, "a pod that only claims to be a DaemonSet's", r.tryPod(ofDaemonSet, gpu), mustNameMuster)
	expectVerdict(r.t, "a DaemonSet's pod", r.as("system:serviceaccount:kube-system:daemon-set-controller").tryPod(ofDaemonSet, gpu), "")
	expectVerdict(r.t, "a Job's pod", r.as("system:serviceaccount:kube-system:job-controller").tryPod(ofDaemonSet, gpu), mustNameMuster)
}

// checkEarlierPod is about a GPU pod that was created before the namespace was confined.
func (r *requester) checkEarlierPod() {
	ctx, pods := r.t.Context(), kubernetes.NewForConfigOrDie(r.config).CoreV1().Pods(r.namespace)
	_, err := pods.Patch(ctx, "earlier", types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`), metav1.PatchOptions{})
	expectVerdict(r.t, "an edit", err, "")
	more := `{"spec":{"containers":[{"name":"main","resources":{"requests":{"nvidia.com/gpu":"8"},"limits":{"nvidia.com/gpu":"8"}}}]}}`
	_, err = pods.Patch(ctx, "earlier", types.StrategicMergePatchType, []byte(more), metav1.PatchOptions{}, "resize")
	expectVerdict(r.t, "a resize", err, "only cpu and memory")

	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "earlier"}, Target: corev1.ObjectReference{Name: "n0"}}
	const onlySchedulers = "only the cluster's schedulers may bind"
	expectVerdict(r.t, "a binding", pods.Bind(ctx, binding, metav1.CreateOptions{}), onlySchedulers)
	expectVerdict(r.t, "a binding by the older path", r.tryCreate("{apiVersion: v1, kind: Binding, metadata: {name: earlier}, target: {name: n0}}"), onlySchedulers)
	for _, user := range []string{"system:kube-scheduler", "system:serviceaccount:kube-system:muster-scheduler"} {
		err := kubernetes.NewForConfigOrDie(r.as(user).config).CoreV1().Pods(r.namespace).Bind(ctx, binding, metav1.CreateOptions{DryRun: dryRun})
		expectVerdict(r.t, "a binding by "+user, err, "")
	}
}

func (r *requester) checkClaims() {
	r.apply("{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: a}, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: any}}]}}}")
	// From Kubernetes 1.36 an allocation takes this right too, which no namespace can grant.
	r.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: allocate}, rules: [{apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [update]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: allocate}, roleRef: {kind: ClusterRole, name: allocate}, subjects: [{kind: User, name: owner}]}`)
	claim, err := r.client.ResourceV1().ResourceClaims(r.namespace).Get(r.t.Context(), "a", metav1.GetOptions{})
	check(r.t, err)
	allocate := func(who *requester, driver string) error {
		claim.Status.Allocation = &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{
			Results: []resourceapi.DeviceRequestAllocationResult{{Request: "a", Driver: driver, Pool: "n0", Device: "d0"}},
		}}
		_, err := kubernetes.NewForConfigOrDie(who.config).ResourceV1().ResourceClaims(r.namespace).UpdateStatus(r.t.Context(), claim, metav1.UpdateOptions{DryRun: dryRun})
		return err
	}
	eventually(r.t, "the owner may allocate what is no GPU", func() bool { return allocate(r, "nic.example.com") == nil })
	expectVerdict(r.t, "a GPU by hand", allocate(r, "gpu.nvidia.com"), "only the cluster's schedulers may allocate")
	expectVerdict(r.t, "a GPU by Muster", allocate(r.as("system:serviceaccount:kube-system:muster-scheduler"), "gpu.nvidia.com"), "")
}

func (r *requester) checkWorkloads() {
	for _, workload := range []string{
		"apiVersion: batch/v1, kind: Job, spec: {template: {spec: {restartPolicy: Never, %s}}}",
		"apiVersion: batch/v1, kind: CronJob, spec: {schedule: '@daily', jobTemplate: {spec: {template: {spec: {restartPolicy: Never, %s}}}}}",
		"apiVersion: apps/v1, kind: Deployment, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {%s}}}",
	} {
		for scheduler, warned := range map[string]bool{"muster": false, "default-scheduler": true} {
			r.warnings = nil
			check(r.t, r.tryCreate(fmt.Sprintf("{metadata: {name: w}, "+workload+"}", "schedulerName: "+scheduler+", "+asking("nvidia.com/gpu: 1"))))
			if (len(r.warnings) > 0) != warned || warned && !strings.Contains(r.warnings[0], mustNameMuster) {
				r.t.Errorf("%s, for %s, got the warnings %q", workload, scheduler, r.warnings)
			}
		}
	}
}
