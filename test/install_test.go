package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// earlierChart is the chart with a CRD that lacks the field spec.minRuntime.
func earlierChart(t testing.TB) string {
	t.Helper()
	folder := t.TempDir()
	check(t, os.CopyFS(folder, os.DirFS(chartFolder)))
	path := filepath.Join(folder, "definitions/queues.yaml")
	check(t, os.WriteFile(path, []byte(strings.Replace(read(t, path), " minRuntime:", " leastRuntime:", 1)), 0o600))
	return folder
}

// runningWork is what must outlast an upgrade and an uninstall.
func (c *cluster) runningWork() (work []string) {
	c.t.Helper()
	for _, pod := range c.pods("") {
		work = append(work, fmt.Sprintln(pod.Name, pod.UID, pod.Spec.NodeName, pod.Status.Phase, pod.DeletionTimestamp, pod.Annotations))
	}
	queues, err := c.dynamic.Resource(v1alpha1.Queues).List(c.t.Context(), metav1.ListOptions{})
	check(c.t, err)
	for _, q := range queues.Items {
		work = append(work, fmt.Sprintln(q.GetName(), q.GetUID(), q.GetDeletionTimestamp(), q.Object["spec"]))
	}
	return work
}

func (c *cluster) expectRunningWork(want []string) {
	c.t.Helper()
	if diff := cmp.Diff(want, c.runningWork()); diff != "" {
		c.t.Fatal(diff)
	}
}

// TestInstall is one story, from an empty cluster to an uninstall. Its namespace is not kube-system, so that nothing may assume that.
func TestInstall(t *testing.T) {
	installer(t, "", "helm")
	installer(t, "", "kubectl")
	plane := startUninstalled(t, "--default-scheduler", "--nodes", file(t, "nodes.csv", "name\n"))
	c := &cluster{controlPlane: plane, t: t, namespace: "team"}
	r := chartRelease{c, "muster-system"}
	kubectl := func(args ...string) string { return mustPrint(t, installer(t, c.admin, "kubectl", args...)) }
	c.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: team}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 100}`)
	for _, name := range []string{"n0", "n1"} {
		c.node(name, leaf, "a", gpuCount, "8", "nvidia.com/gpu.product", "H100")
	}
	kubectl("delete", "-f", "../deploy/crds")
	missing := []string{"versions/VersionUnknown", "crds/CRDMissing", "rbac/AccountUnknown", "policies/PolicyMissing"}
	if c.servesMutatingPolicies() {
		missing = append(missing, "policies/UsersNotFilledIn")
	}
	expectDiagnosis(t, c.admin, 1, append(missing, "scheduler/NoLeader", "agents/AgentNotInstalled")...)

	t.Log("Install an earlier chart, and run its pods.")
	contains(t, r.helm("install", "muster", earlierChart(t), "--create-namespace", chartImages), "muster doctor")
	kubectl("wait", "--for=condition=Established", "-f", "../deploy/crds")
	pods := r.replicas()
	if pods[0].Spec.NodeName == pods[1].Spec.NodeName {
		t.Errorf("both replicas are on %s", pods[0].Spec.NodeName)
	}
	leader := r.runScheduler(&pods[0])
	eventually(t, "one leads", func() bool { return r.leaseHolder() != "" })
	standby := r.runScheduler(&pods[1])
	expectDiagnosis(t, c.admin, 1, "crds/CRDOutdated", "agents/AgentMissing")
	agents := []*agent{r.runAgent("n0"), r.runAgent("n1")}

	t.Log("A gang runs, and the agent sees it.")
	c.apply(queue("team", "quota: {gpu: 8}"))
	const inTeam = "muster.dev/queue: team"
	c.submit(gang{name: "low", pods: 2, gpus: 8, keys: inTeam})
	c.bound("low", 2)
	agents[0].await("it sees a pod, and all else", func(s v1alpha1.GPUNodeStatus) bool {
		return allHealthy(s) && len(s.Pods) == 1 && s.Pods[0].Activity != "" && len(s.Unknown) == 0
	})

	t.Log("The standby takes over, and evicts.")
	r.terminate(leader)
	c.submit(gang{name: "high", pods: 2, gpus: 4, keys: inTeam, spec: urgent})
	c.bound("high", 2)
	eventually(t, "only the new gang is left, and runs", func() bool { return len(c.pods("")) == 2 && !slices.ContainsFunc(c.pods(""), pending) })
	work := c.runningWork()
	contains(t, work[0], "placement.muster.dev/")

	t.Log("An upgrade brings the CRD up to date, and rolls the scheduler for its new configuration.")
	r.helm("upgrade", "muster", chartFolder, "--reset-then-reuse-values", "--set-file", "scheduler.config="+configFile(t, "profiles: [{schedulerName: muster}, {schedulerName: added}]"))
	rolled := r.replicas()
	if slices.ContainsFunc(rolled, func(pod corev1.Pod) bool { return pod.UID == pods[0].UID || pod.UID == pods[1].UID }) {
		t.Error("an old pod is left")
	}
	leader = r.runScheduler(&rolled[0])
	r.terminate(standby)
	c.submit(gang{name: "new", pods: 1, gpus: 1, keys: inTeam, scheduler: "added"})
	c.bound("new", 1)
	c.remove("new-0")
	eventually(t, "it is gone", func() bool { return len(c.pods("new-")) == 0 })
	c.expectRunningWork(work)
	expectDiagnosis(t, c.admin, 0)

	t.Log("The scheduler's pod is admitted where only restricted ones are.")
	c.apply("{apiVersion: v1, kind: Namespace, metadata: {name: team, labels: {pod-security.kubernetes.io/enforce: restricted}}}")
	twin := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "twin"}, Spec: *rolled[0].Spec.DeepCopy()}
	twin.Spec.ServiceAccountName, twin.Spec.DeprecatedServiceAccount = "", ""
	_, err := c.client.CoreV1().Pods("team").Create(t.Context(), twin, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	check(t, err)

	r.checkDoctor(kubectl, agents)

	t.Log("An uninstall leaves the work, its marks, its queue, its Bookings and its Gangs, and nothing else.")
	r.terminate(leader)
	c.storeGang("last-week", v1alpha1.GangStatus{Phase: v1alpha1.GangSucceeded})
	c.apply("{apiVersion: muster.dev/v1alpha1, kind: Booking, metadata: {name: deadline}, spec: {queue: team, pods: 1, gpus: 8, start: '2100-01-01T00:00:00Z', duration: 1h}}")
	c.taint("n0", "["+heldTaintJSON+"]")
	c.taint("n1", "["+heldTaintJSON+","+otherTaintJSON+"]")
	check(t, r.uninstall(func(hook *corev1.Pod) corev1.PodPhase {
		kubeconfig := r.kubeconfigFor(hook)
		eventually(t, "the hook's account is held to the taint", func() bool {
			return refusedByTaintPolicy(c.tryNodePatch(kubeconfig, "n0", `{"spec":{"unschedulable":true}}`))
		})
		mustPrint(t, exec.Command(binary(t, "muster-scheduler"), append(hook.Spec.Containers[0].Args, "--kubeconfig", kubeconfig)...))
		return corev1.PodSucceeded
	}))
	c.expectTaintKeys("n0", "")
	c.expectTaintKeys("n1", "other")
	kinds := "pods,jobs,deployments,daemonsets,configmaps,serviceaccounts,pdb,roles,rolebindings,clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings"
	if c.servesMutatingPolicies() {
		kinds += ",mutatingadmissionpolicies,mutatingadmissionpolicybindings"
	}
	uninstalled := func() bool { return !strings.Contains(kubectl("get", kinds, "-A", "-o", "name"), "muster") }
	eventually(t, "nothing is left", uninstalled)
	c.expectRunningWork(work)
	contains(t, kubectl("get", "gangs", "--namespace", c.namespace), "last-week")
	contains(t, kubectl("get", "bookings"), "deadline")

	t.Log("A hook that fails leaves no account behind either.")
	r.helm("install", "muster", chartFolder, chartImages)
	contains(t, fmt.Sprint(r.uninstall(func(*corev1.Pod) corev1.PodPhase { return corev1.PodFailed })), "muster-remove-taints")
	eventually(t, "nothing is left", uninstalled)

	t.Log("The same holds for the plain manifest.")
	kubectl("apply", "-k", overlay(t))
	contains(t, kubectl("get", "deployment/muster-scheduler", "daemonset/muster-agent", "-n", "kube-system", "-o", "jsonpath={..image}"), "example.com/ml/muster-scheduler:v7 example.com/ml/muster-agent:v7")
	kubectl("delete", "-f", "../deploy/muster.yaml", "-l", "app.kubernetes.io/name=muster")
	eventually(t, "nothing is left", uninstalled)
	c.expectRunningWork(work)
}

// overlay returns a folder with the kustomization of docs/tasks/install.md.
func overlay(t testing.TB) string {
	t.Helper()
	text := regexp.MustCompile("(?s)```yaml\n(resources:.*?)```").FindStringSubmatch(read(t, "../docs/tasks/install.md"))[1]
	folder := filepath.Dir(file(t, "kustomization.yaml", strings.NewReplacer("YOUR-REGISTRY", "example.com/ml", "YOUR-TAG", "v7").Replace(text)))
	check(t, os.CopyFS(filepath.Join(folder, "muster/deploy"), os.DirFS("../deploy")))
	return folder
}

// checkDoctor breaks a sound installation in each way that takes a real API server or a real agent to show.
func (r chartRelease) checkDoctor(kubectl func(...string) string, agents []*agent) {
	t := r.t
	t.Log("The doctor passes no check that the user's rights do not allow.")
	user := r.kubeconfigOf(t, r.namespace, "default", nil)
	expectDiagnosis(t, user, 0, "versions/Forbidden", "crds/Forbidden", "rbac/UserLacksRights", "rbac/Forbidden", "policies/Forbidden",
		"scheduler/Forbidden", "agents/Forbidden", "labels/Forbidden", "drivers/Forbidden", "queues/Forbidden")
	kubectl("create", "clusterrolebinding", "viewers", "--clusterrole=muster-viewer", "--serviceaccount="+r.namespace+":default")
	expectDiagnosis(t, user, 0, "rbac/Forbidden")

	t.Log("The doctor finds what is broken.")
	kubectl("create", "clusterrolebinding", "old", "--clusterrole=system:kube-scheduler", "--serviceaccount="+r.home+":muster-scheduler")
	kubectl("delete", "clusterrolebinding/muster-agent", "validatingadmissionpolicybinding/muster-marks")
	r.apply(queue("orphan", "parent: nobody"))
	// Without their rights the agents miss two heartbeats within seconds, so the findings settle only then.
	expectDiagnosis(t, r.admin, 1, "rbac/AccountHasTooMuch", "rbac/AccountLacksRights", "policies/PolicyNotEnforced", "agents/AgentStale", "queues/MissingParent")
	output, _ := exec.Command(binary(t, "muster"), "doctor", "--kubeconfig", r.admin, "-o", "json").Output()
	var report struct {
		Items []struct {
			Level, Fix string
			Objects    []string
		}
	}
	check(t, json.Unmarshal(output, &report))
	contains(t, fmt.Sprint(report), "{Error Install or upgrade", "patch gpunodes.muster.dev", "[orphan]")

	t.Log("Its fixes mend that, and it passes on what real agents say.")
	kubectl("delete", "clusterrolebinding/old", "queue/orphan")
	r.helm("upgrade", "muster", chartFolder, "--reset-then-reuse-values")
	agents[0].xid(3, 74)
	agents[1].kill()
	r.runAgent("n1", "--nvml-library", filepath.Join(t.TempDir(), "none"), "--pod-resources-socket", filepath.Join(t.TempDir(), "none"))
	expectDiagnosis(t, r.admin, 0, "agents/AgentLacksNVML", "agents/AgentLacksKubelet", "agents/DeviceDegraded")
	agents[0].kill()
	kubectl("delete", "clusterrolebinding/viewers")
}
