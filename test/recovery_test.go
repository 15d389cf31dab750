package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

// plainJob applies an Indexed Job of whole nodes that fails at its first counted failure. Its keys are YAML entries for the pods' annotations.
func (c *cluster) plainJob(name string, pods int, keys string) {
	c.t.Helper()
	c.apply(fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {completionMode: Indexed, parallelism: %d, completions: %[2]d, backoffLimit: 0,
  template: {metadata: {annotations: {%s}}, spec: {schedulerName: muster, restartPolicy: Never,
    containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 8}}}]}}}}`, name, pods, keys))
}

func (c *cluster) jobStatus(name string) batchv1.JobStatus {
	c.t.Helper()
	job, err := c.client.BatchV1().Jobs(c.namespace).Get(c.t.Context(), name, metav1.GetOptions{})
	check(c.t, err)
	return job.Status
}

func (c *cluster) expectTrainNeverFailed() {
	c.t.Helper()
	if status := c.jobStatus("train"); status.Failed > 0 || len(status.UncountedTerminatedPods.Failed) > 0 {
		c.t.Errorf("the Job has counted a failure: %+v", status)
	}
}

// awaitPodsThat returns the pods whose names start so and for which a condition holds, once there are that many.
func (c *cluster) awaitPodsThat(prefix string, count int, what string, holds func(corev1.Pod) bool) (pods []corev1.Pod) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%d pods of %s %s", count, prefix, what), func() bool {
		pods = slices.DeleteFunc(c.pods(prefix), func(pod corev1.Pod) bool { return !holds(pod) })
		return len(pods) == count
	})
	return pods
}

func (c *cluster) awaitRunning(prefix string, count int) []corev1.Pod {
	c.t.Helper()
	return c.awaitPodsThat(prefix, count, "run", func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
	})
}

func TestJobUnderNotice(t *testing.T) {
	plane := startControlPlane(t)
	noticed := func(c *cluster) []corev1.Pod {
		c.fleet(1, 2)
		c.schedule("")
		c.plainJob("train", 2, `muster.dev/gang: "true", muster.dev/checkpoint-timeout: 1h`)
		c.awaitRunning("train", 2)
		c.submit(gang{name: "claimant", pods: 2, gpus: 8, spec: urgent})
		return c.awaitPodsThat("train", 2, "have notice", func(pod corev1.Pod) bool { return pod.Annotations[string(keys.CheckpointBy)] != "" })
	}
	plane.run(t, "counts no failure for pods that answer by exiting", func(c *cluster) {
		for _, pod := range noticed(c) {
			c.patch(pod.Name, `{"status": {"phase": "Failed"}}`, "status")
		}
		c.bound("claimant", 2)
		c.remove("claimant-0")
		c.remove("claimant-1")
		c.awaitRunning("train", 2)
		c.expectTrainNeverFailed()
	})
	plane.run(t, "keeps its place in line under a new leader", func(c *cluster) {
		c.fleet(1, 1)
		leader := c.schedule("")
		c.plainJob("train", 1, "")
		c.awaitRunning("train", 1)
		time.Sleep(time.Second) // Ages count whole seconds.
		c.submit(gang{name: "younger", pods: 1, gpus: 8})
		time.Sleep(time.Second)
		c.submit(gang{name: "claimant", pods: 1, gpus: 8, spec: urgent})
		c.bound("claimant", 1)
		c.awaitPodsThat("train", 1, "waits", func(pod corev1.Pod) bool { return pending(pod) && why(&pod) != "" })
		leader.kill()
		c.remove("claimant-0")
		c.schedule("")
		c.awaitRunning("train", 1)
	})
	exitsUnderNotice := func(c *cluster, jobSpec string, restart corev1.RestartPolicy) corev1.Pod {
		c.fleet(1, 1)
		c.schedule("")
		c.apply(fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: train}, spec: {%s,
  template: {metadata: {annotations: {muster.dev/checkpoint-timeout: 1h}}, spec: {schedulerName: muster, restartPolicy: %s,
    containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 8}}}]}}}}`, jobSpec, restart))
		c.awaitRunning("train", 1)
		c.submit(gang{name: "claimant", pods: 1, gpus: 8, spec: urgent})
		pod := c.awaitPodsThat("train", 1, "has notice", func(pod corev1.Pod) bool { return pod.Annotations[string(keys.CheckpointBy)] != "" })[0]
		c.patch(pod.Name, `{"metadata": {"annotations": {"sandbox.muster.dev/crashes-after": "1ms"}}}`)
		c.bound("claimant", 1)
		return pod
	}
	plane.run(t, "outlives an exit that the kubelet answers with restarts", func(c *cluster) {
		exitsUnderNotice(c, "backoffLimit: 3", corev1.RestartPolicyOnFailure)
		c.remove("claimant-0")
		c.awaitRunning("train", 1)
		c.expectTrainNeverFailed()
	})
	plane.run(t, "is rid of a pod whose exit code would fail it", func(c *cluster) {
		exited := exitsUnderNotice(c, "podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: NotIn, values: [0]}}]}", corev1.RestartPolicyNever)
		c.awaitPodsThat(exited.Name, 0, "are left", func(corev1.Pod) bool { return true })
	})
	plane.run(t, "ignores an exit by its own rule on disruptions, with no scheduler to step in", func(c *cluster) {
		c.fleet(1, 1)
		leader := c.schedule("")
		c.apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: train}, spec: {podFailurePolicy: {rules: [
    {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}, {action: FailJob, onExitCodes: {operator: NotIn, values: [0]}}]},
  template: {metadata: {annotations: {muster.dev/checkpoint-timeout: 1h}}, spec: {schedulerName: muster, restartPolicy: Never,
    containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 8}}}]}}}}`)
		c.awaitRunning("train", 1)
		targeted := func(pod corev1.Pod) bool {
			return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
			})
		}
		c.submit(gang{name: "withdrawn", pods: 1, gpus: 8, spec: urgent})
		c.awaitPodsThat("train", 1, "is a target of disruption", targeted)
		c.remove("withdrawn-0")
		c.awaitPodsThat("train", 0, "is a target of disruption", targeted)

		c.submit(gang{name: "claimant", pods: 1, gpus: 8, spec: urgent})
		pod := c.awaitPodsThat("train", 1, "is a target of disruption", targeted)[0]
		leader.kill()
		c.patch(pod.Name, `{"metadata": {"annotations": {"sandbox.muster.dev/crashes-after": "1ms"}}}`)
		c.awaitPodsThat("train", 1, "replaces it", pending)
		c.expectTrainNeverFailed()
	})
	plane.run(t, "completes if its pods do", func(c *cluster) {
		for _, pod := range noticed(c) {
			c.succeed(pod.Name)
		}
		eventually(c.t, "the Job completes", func() bool { return c.jobStatus("train").CompletionTime != nil })
	})
	plane.run(t, "counts again once the notice is withdrawn", func(c *cluster) {
		pods := noticed(c)
		c.remove("claimant-0")
		c.remove("claimant-1")
		c.awaitPodsThat("train", 2, "are tracked", func(pod corev1.Pod) bool { return slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer) })
		c.patch(pods[0].Name, `{"status": {"phase": "Failed"}}`, "status")
		eventually(c.t, "the Job counts the failure", func() bool { return c.jobStatus("train").Failed > 0 })
	})
}

func TestJobWithAFailurePolicy(t *testing.T) {
	plane := startControlPlane(t)
	start := func(c *cluster, rule string) corev1.Pod {
		c.fleet(1, 1)
		c.schedule("pluginConfig: [{name: FairShare, args: {nodeLostAfter: 1s}}]")
		c.apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: train}, spec: {podFailurePolicy: {rules: [` + rule + `]},
  template: {metadata: {annotations: {sandbox.muster.dev/stop-takes: 2s}, finalizers: [example.com/slow]}, spec: {schedulerName: muster, restartPolicy: Never,
    containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 8}}}]}}}}`)
		return c.awaitRunning("train", 1)[0]
	}
	// The finalizer keeps a stopped pod in the Job controller's sight.
	finish := func(c *cluster) {
		check(c.t, c.client.BatchV1().Jobs(c.namespace).Delete(c.t.Context(), "train", metav1.DeleteOptions{}))
		for _, pod := range c.pods("train") {
			c.patch(pod.Name, `{"metadata": {"finalizers": null}}`)
		}
	}
	plane.run(t, "about exit codes outlives the signal of an eviction", func(c *cluster) {
		start(c, "{action: FailJob, onExitCodes: {operator: NotIn, values: [0]}}")
		defer finish(c)
		c.submit(gang{name: "claimant", pods: 1, gpus: 8, spec: urgent})
		c.bound("claimant", 1)
		c.remove("claimant-0")
		c.awaitRunning("train", 1)
		c.expectTrainNeverFailed()
	})
	plane.run(t, "that counts disruptions counts a lost node", func(c *cluster) {
		lost := start(c, "{action: Count, onPodConditions: [{type: DisruptionTarget}]}")
		defer finish(c)
		_, err := c.client.CoreV1().Nodes().Patch(c.t.Context(), lost.Spec.NodeName, types.StrategicMergePatchType,
			[]byte(`{"metadata": {"annotations": {"sandbox.muster.dev/kubelet": "dead"}}, "status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}`), metav1.PatchOptions{}, "status")
		check(c.t, err)
		eventually(c.t, "the Job counts the pod", func() bool { return c.jobStatus("train").Failed == 1 })
	})
}

func TestWhatCountsAsFinished(t *testing.T) {
	plane := startControlPlane(t)
	plane.run(t, "not a replica that its node's shutdown stopped", func(c *cluster) {
		c.fleet(1, 2)
		c.schedule("")
		c.apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: llm}, spec: {replicas: 2, selector: {matchLabels: {app: llm}},
  template: {metadata: {labels: {app: llm}, annotations: {muster.dev/gang: "true"}},
    spec: {schedulerName: muster, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 8}}}]}}}}`)
		pods := c.awaitRunning("llm", 2)
		for _, node := range []string{"n0", "n1"} {
			c.taint(node, `[{"key": "shutdown", "effect": "NoSchedule"}]`)
		}
		c.succeed(pods[0].Name, pods[1].Name)
		c.awaitPodsThat("llm", 2, "wait as a gang of two", func(pod corev1.Pod) bool { return strings.Contains(why(&pod), "needs 16 GPUs") })
	})
	plane.run(t, "a Job that finished and lost its pods while nobody led", func(c *cluster) {
		const both = `muster.dev/gang: both, muster.dev/gang-size: "2"`
		c.fleet(1, 2)
		first := c.schedule("")
		c.plainJob("a", 1, both)
		c.plainJob("b", 1, both)
		a := c.awaitRunning("a", 1)[0]
		c.awaitRunning("b", 1)
		first.kill()
		c.succeed(a.Name)
		eventually(c.t, "Job a completes", func() bool { return c.jobStatus("a").CompletionTime != nil })
		c.remove(a.Name)

		c.schedule("")
		c.submit(gang{name: "claimant", pods: 2, gpus: 8, spec: urgent})
		c.bound("claimant", 2)
		c.remove("claimant-0")
		c.remove("claimant-1")
		c.awaitRunning("b", 1)
	})
}

func (c *cluster) heldNodes() (names []string) {
	c.t.Helper()
	nodes, err := c.client.CoreV1().Nodes().List(c.t.Context(), metav1.ListOptions{})
	check(c.t, err)
	for _, node := range nodes.Items {
		if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == keys.HeldTaint }) {
			names = append(names, node.Name)
		}
	}
	return names
}

func TestBesideTheDefaultScheduler(t *testing.T) {
	plane := startControlPlane(t, "--default-scheduler")
	theirs := func(c *cluster, name string, gpus int, spec string) {
		c.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: %d}}}], %s}}`, name, gpus, spec))
	}
	plane.run(t, "room that falls free bit by bit goes to the claimant, across a failover", func(c *cluster) {
		c.fleet(1, 2)
		first := c.schedule("")
		c.submit(gang{name: "victim", pods: 1, size: "2", gpus: 8}, gang{name: "victim", first: 1, pods: 1, size: "2", gpus: 8, keys: "sandbox.muster.dev/stop-takes: 8s"})
		c.awaitRunning("victim", 2)
		theirs(c, "rival", 1, "")
		c.submit(gang{name: "claimant", pods: 2, gpus: 8, spec: urgent})
		eventually(c.t, "one victim has gone", func() bool { return len(c.pods("victim")) < 2 })
		first.kill()
		c.schedule("")
		c.bound("claimant", 2)
		eventually(c.t, "the taints are gone", func() bool { return len(c.heldNodes()) == 0 })
		if node := c.pods("rival")[0].Spec.NodeName; node != "" {
			c.t.Errorf("the rival is on %s", node)
		}
	})
	plane.run(t, "its preemption is respected, and why tells of it", func(c *cluster) {
		c.fleet(1, 1)
		c.schedule("")
		c.submit(gang{name: "quick", pods: 1, gpus: 4}, gang{name: "slow", pods: 1, gpus: 4, keys: "sandbox.muster.dev/stop-takes: 3s"})
		c.awaitRunning("", 2)
		c.submit(gang{name: "next", pods: 1, gpus: 4})
		theirs(c, "rival", 8, urgent)
		c.awaitRunning("rival", 1)
		if next := c.pods("next"); len(next) != 1 || next[0].Spec.NodeName != "" {
			c.t.Error("a pod was put into the room that the default scheduler was clearing")
		}
		eventually(c.t, "why tells of it", func() bool {
			output, _ := exec.CommandContext(c.t.Context(), binary(c.t, "muster"), "why", "slow", "--kubeconfig", c.admin, "-n", c.namespace).CombinedOutput()
			return strings.Contains(string(output), "PreemptedByScheduler: gang slow is preempted on node n0 by another scheduler")
		})
	})
}

func TestNobodyIsEvictedForAGangWhoseBindsAreRefused(t *testing.T) {
	startControlPlane(t).run(t, "by a policy", func(c *cluster) {
		c.apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: house-rule}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding]}]},
  validations: [{expression: "!request.name.startsWith('barred')", message: it breaks a house rule}]}}`)
		c.apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: house-rule}, spec: {policyName: house-rule, validationActions: [Deny]}}`)
		eventually(c.t, "the policy is in force", func() bool {
			err := c.client.CoreV1().Pods(c.namespace).Bind(c.t.Context(),
				&corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "barred"}, Target: corev1.ObjectReference{Name: "n0"}}, metav1.CreateOptions{})
			return err != nil && strings.Contains(err.Error(), "house rule")
		})
		c.fleet(1, 1)
		c.schedule("")
		c.submit(gang{name: "honest", pods: 1, gpus: 8})
		c.awaitRunning("honest", 1)
		c.submit(gang{name: "barred", pods: 1, gpus: 8, spec: urgent})
		c.expectWaiting("barred", "it would be refused the bind of pod barred-0 to node n0")
		c.awaitRunning("honest", 1)
	})
}
