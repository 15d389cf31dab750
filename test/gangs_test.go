package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

func TestGangs(t *testing.T) {
	plane := startControlPlane(t)

	plane.run(t, "a gang waits whole, with one event for each change", func(c *cluster) {
		const never = "; it would not fit even if all of Muster's other work ended"
		messages := []string{"gang train needs 32 GPUs (4 × 8); 24 are free" + never, "gang train needs 32 GPUs (4 × 8); 23 are free" + never}
		c.fleet(1, 3)
		c.submit(gang{name: "train", pods: 4, gpus: 8})
		c.schedule("")
		c.expectWaiting("train", "Unschedulable: "+messages[0])
		c.submit(gang{name: "cpu", pods: 1}) // The gang is planned again, to the same end.
		c.bound("cpu", 1)
		c.succeed("cpu-0")
		c.submit(gang{name: "small", pods: 1, gpus: 1})
		c.expectWaiting("train", messages[1])
		eventually(c.t, "the events are written", func() bool { return slices.Contains(c.events("train-3", "FailedScheduling"), messages[1]) })
		if got := c.events("train-3", "FailedScheduling"); !slices.Equal(got, messages) {
			c.t.Fatalf("the events are %q", got)
		}
		c.node("n3")
		c.succeed("small-0")
		c.bound("train", 4)
		c.expectEvent("train-0", "Scheduled", "as one of 4 pods of gang train on 4 node(s)")
		c.expectEvent("small-0", "Scheduled", "Successfully assigned")
		if others := c.events("train-3", "Scheduled"); len(others) > 0 {
			c.t.Fatalf("another member has the events %q", others)
		}
	})

	plane.run(t, "rivals do not take a piece each", func(c *cluster) {
		c.fleet(1, 4)
		c.schedule("")
		for i := range 3 {
			c.submit(gang{name: "a", first: i, pods: 1, size: "3", gpus: 8}, gang{name: "b", first: i, pods: 1, size: "3", gpus: 8})
		}
		c.bound("a", 3)
		c.expectWaiting("b", "8 are free")
		c.succeed("a-0", "a-1")
		c.bound("b", 3)
	})

	plane.run(t, "a waiting gang gets an estimate, which the next leader keeps up", func(c *cluster) {
		c.fleet(1, 1)
		leader := c.schedule("")
		gangs := c.as("").muster().MusterV1alpha1().Gangs(c.namespace)
		estimated := func(name string) bool {
			gang, err := gangs.Get(c.t.Context(), name, metav1.GetOptions{})
			return err == nil && gang.Status.ExpectedStart != nil && !gang.Status.ExpectedStart.P90.Before(&gang.Status.ExpectedStart.Median)
		}
		past := []string{"past-a", "past-b", "past-c"}
		for _, name := range past {
			c.submit(gang{name: name, pods: 1, gpus: 1})
			c.bound(name, 1)
		}
		for _, name := range past {
			c.expectGang(name, v1alpha1.GangRunning, "")
			c.succeed(name + "-0")
		}
		c.submit(gang{name: "running", pods: 1, gpus: 8})
		c.bound("running", 1)
		c.submit(gang{name: "next", pods: 1, gpus: 8}, gang{name: "huge", pods: 2, gpus: 8})
		eventually(c.t, "the next gang has an estimate", func() bool { return estimated("next") })
		for _, name := range past {
			c.expectGang(name, v1alpha1.GangSucceeded, "")
		}

		// No gang has declared a run time, so the new leader has only the stored objects to go by.
		leader.kill()
		c.submit(gang{name: "later", pods: 1, gpus: 8})
		c.schedule("")
		eventually(c.t, "the new leader has made an estimate", func() bool { return estimated("later") })
		if !estimated("next") || estimated("huge") || estimated("running") {
			c.t.Error("only the two gangs that wait, and could start, should have an estimate")
		}
	})

	plane.run(t, "a gated member does not count", func(c *cluster) {
		c.fleet(1, 1)
		c.schedule("")
		c.submit(gang{name: "j", pods: 1, size: "2"}, gang{name: "j", first: 1, pods: 1, size: "2", spec: "schedulingGates: [{name: hold}]"})
		c.expectWaiting("j", "WaitingForMembers: gang j has 1 of its 2 pods, not counting 1 with scheduling gates")
		c.patch("j-1", `{"spec":{"schedulingGates":null}}`)
		c.bound("j", 2)
	})

	plane.run(t, "a bad key holds its own gang until it is put right", func(c *cluster) {
		c.fleet(1, 1)
		c.schedule("")
		c.submit(
			gang{name: "word", pods: 1, size: "100%s"},
			gang{name: "huge", pods: 1, size: "16385"},
			gang{name: "split", pods: 1, size: "2"}, gang{name: "split", first: 1, pods: 1, size: "3"},
			gang{name: "rack", pods: 1, keys: "muster.dev/topology-required: example.com/rack"},
			gang{name: "fine", pods: 2},
		)
		c.bound("fine", 2)
		c.expectWaiting("word", `InvalidGang: gang word is invalid: muster.dev/gang-size is "100%s" on pod word-0`)
		c.expectWaiting("huge", `"16385" on pod huge-0: a gang may have at most 16384 pods`)
		c.expectWaiting("split", `members disagree on muster.dev/gang-size: it is "3" on pod split-1 and "2" on another`)
		c.expectWaiting("rack", `muster.dev/topology-required is "example.com/rack", and no node has that label`)
		c.patch("word-0", `{"metadata":{"annotations":{"muster.dev/gang-size":"1"}}}`)
		c.node("racked", "example.com/rack", "a")
		c.bound("word", 1)
		c.expectOn("rack", "racked")
	})

	plane.run(t, "a job that is deleted while it waits leaves its own record", func(c *cluster) {
		c.fleet(1, 1)
		c.schedule("")
		c.apply(viewedJob("large", 2, 8, ""))
		c.expectGang("large", v1alpha1.GangQueued, "NotEnoughGPUs")
		background := metav1.DeletePropagationBackground
		check(c.t, c.client.BatchV1().Jobs(c.namespace).Delete(c.t.Context(), "large", metav1.DeleteOptions{PropagationPolicy: &background}))
		c.expectGang("large", v1alpha1.GangFailed, v1alpha1.AttemptDeleted)
		gangs, err := c.as("").muster().MusterV1alpha1().Gangs(c.namespace).List(c.t.Context(), metav1.ListOptions{})
		check(c.t, err)
		if len(gangs.Items) != 1 {
			c.t.Errorf("there are %d Gang objects", len(gangs.Items))
		}
	})

	plane.run(t, "a job that is suspended has not failed, and goes on when it is resumed", func(c *cluster) {
		c.fleet(1, 1)
		c.schedule("")
		c.apply(viewedJob("paused", 2, 4, ""))
		suspend := func(value bool) {
			patch := fmt.Appendf(nil, `{"spec": {"suspend": %t}}`, value)
			_, err := c.client.BatchV1().Jobs(c.namespace).Patch(c.t.Context(), "paused", types.MergePatchType, patch, metav1.PatchOptions{})
			check(c.t, err)
		}
		c.expectGang("paused", v1alpha1.GangRunning, "")
		suspend(true)
		c.expectGang("paused", v1alpha1.GangSuspended, "")
		suspend(false)
		c.expectGang("paused", v1alpha1.GangRunning, "")
		suspend(true)
		c.expectGang("paused", v1alpha1.GangSuspended, "")
		check(c.t, c.client.BatchV1().Jobs(c.namespace).Delete(c.t.Context(), "paused", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
		c.expectGang("paused", v1alpha1.GangFailed, v1alpha1.AttemptDeleted)
		paused, err := c.as("").muster().MusterV1alpha1().Gangs(c.namespace).Get(c.t.Context(), "paused", metav1.GetOptions{})
		check(c.t, err)
		if attempts := paused.Status.Attempts; len(attempts) != 2 || attempts[0].Ended != v1alpha1.AttemptSuspended || attempts[1].Ended != v1alpha1.AttemptSuspended {
			c.t.Errorf("its attempts are %+v", attempts)
		}
	})

	plane.run(t, "a large gang", func(c *cluster) {
		c.fleet(5, 8)
		c.submit(gang{name: "large", pods: 256, gpus: 1})
		c.schedule("")
		c.expectSpan(slices.Compact(c.bound("large", 256)), leaf, 4)
	})
}

func TestUpstreamFilters(t *testing.T) {
	plane := startControlPlane(t)
	term := func(app, key string) string {
		return fmt.Sprintf("{requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: %s, labelSelector: {matchLabels: {%s}}}]}", key, app)
	}

	plane.run(t, "taints and selectors", func(c *cluster) {
		c.fleet(2, 2)
		c.taint("n3", `[{"key":"broken","effect":"NoSchedule"}]`)
		c.schedule("")
		c.submit(gang{name: "j", pods: 2, gpus: 8, spec: "nodeSelector: {" + leaf + ": '1'}"})
		c.expectWaiting("j", "needs 16 GPUs (2 × 8); 8 are free where it may run; ruled out: 2 node(s) didn't match Pod's node affinity/selector, 1 node(s) had untolerated taint")
		c.taint("n3", "null")
		c.expectOn("j", "n2 n3")
	})

	plane.run(t, "host ports", func(c *cluster) {
		c.fleet(2, 3)
		c.submit(gang{name: "busy", pods: 1, gpus: 8, spec: "nodeName: n0"})
		c.schedule("")
		c.submit(gang{name: "j", pods: 3, gpus: 1, container: "ports: [{containerPort: 80, hostPort: 80}]"})
		c.expectOn("j", "n3 n4 n5")
	})

	plane.run(t, "anti-affinity across leaves", func(c *cluster) {
		c.fleet(2, 2)
		c.schedule("")
		c.submit(gang{name: "j", pods: 3, gpus: 1, spec: "affinity: {podAntiAffinity: " + term("app: j", leaf) + "}"})
		c.expectWaiting("j", "more than 2 of these 3 pods together: each needs a leaf of its own, by their anti-affinity")
		c.node("late", leaf, "late")
		c.expectSpan(c.bound("j", 3), leaf, 3)
	})

	plane.run(t, "affinity to a member that is placed later", func(c *cluster) {
		c.fleet(2, 2)
		c.submit(
			gang{name: "j", pods: 2, size: "3", gpus: 8, spec: "affinity: {podAffinity: " + term("part: head", leaf) + "}"},
			gang{name: "j", first: 2, pods: 1, size: "3", spec: "nodeSelector: {kubernetes.io/hostname: n3}"},
		)
		c.patch("j-2", `{"metadata":{"labels":{"part":"head"}}}`)
		c.schedule("")
		// The head's node is fixed, and either worker may share it.
		if nodes := strings.Join(c.bound("j", 3), " "); nodes != "n2 n3 n3" && nodes != "n3 n2 n3" {
			c.t.Errorf("j is on %s, and its workers should be on n2 and n3", nodes)
		}
	})

	plane.run(t, "topology spread", func(c *cluster) {
		c.fleet(3, 2)
		c.schedule("")
		c.submit(gang{name: "j", pods: 6, gpus: 1,
			spec: "topologySpreadConstraints: [{maxSkew: 1, topologyKey: " + leaf + ", whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: j}}}]"})
		c.expectSpan(c.bound("j", 6), leaf, 3)
	})

	plane.run(t, "local volumes", func(c *cluster) {
		volume := func(node string) {
			c.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {storageClassName: local, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
  local: {path: /disk}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[1]s]}]}]}}}}`, node))
		}
		c.fleet(1, 4)
		c.apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: local}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}")
		volume("n1")
		c.schedule("")
		c.submit(gang{name: "j", pods: 2, gpus: 1, spec: "volumes: [{name: disk, persistentVolumeClaim: {claimName: POD}}]"})
		c.expectWaiting("j", `Blocked: gang j cannot start, because of pod j-0: persistentvolumeclaim "j-0" not found`)
		for _, name := range []string{"j-0", "j-1"} {
			c.apply("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: " + name + "}, spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}")
		}
		c.expectWaiting("j", "more than 1 of these 2 pods together")
		volume("n3")
		c.expectOn("j", "n1 n3")
	})

	// offerNICs publishes a device on each of the nodes, and returns the entry of a pod spec that claims one.
	offerNICs := func(c *cluster, nodes ...string) string {
		c.apply("{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: nic}, spec: {}}")
		for _, node := range nodes {
			c.apply(fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: %s},
  spec: {driver: nic.example.com, nodeName: %[1]s, pool: {name: %[1]s, generation: 1, resourceSliceCount: 1}, devices: [{name: nic}]}}`, node))
		}
		return c.each("nic", request("nic", 1))
	}
	plane.run(t, "resource claims", func(c *cluster) {
		c.fleet(1, 3)
		nic := offerNICs(c, "n1")
		c.schedule("")
		c.submit(gang{name: "j", pods: 2, gpus: 1, spec: nic})
		c.expectWaiting("j", "needs 2 devices (2 × 1); 1 that matches is free")
		offerNICs(c, "n2")
		c.expectOn("j", "n1 n2")
	})

	plane.run(t, "a claim allocated for a bind that failed does not tie the pod to that node", func(c *cluster) {
		c.fleet(1, 3)
		nic := offerNICs(c, "n1", "n2")
		c.denyBinds("object.target.name == 'n1'")
		// A refused bind is soon tried on another node, so there must be none until the refusal has been seen.
		const closed = `[{"key":"closed","effect":"NoSchedule"}]`
		c.taint("n2", closed)
		c.schedule("")
		c.submit(gang{name: "j", pods: 1, spec: nic})
		c.expectWaiting("j", "not there")
		c.taint("n1", closed)
		c.taint("n2", `[]`)
		c.expectOn("j", "n2")
	})

	plane.run(t, "preferred anti-affinity between members", func(c *cluster) {
		c.fleet(2, 4)
		c.schedule("")
		c.submit(gang{name: "j", pods: 4, gpus: 1, spec: `affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
  {weight: 1, podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: j}}}}]}}`})
		nodes := c.bound("j", 4)
		c.expectSpan(nodes, corev1.LabelHostname, 4)
		c.expectSpan(nodes, leaf, 1)
	})

	plane.run(t, "a taint that only discourages", func(c *cluster) {
		c.fleet(1, 2)
		c.taint("n0", `[{"key":"soon","effect":"PreferNoSchedule"}]`)
		c.schedule("")
		c.submit(gang{name: "j", pods: 1, gpus: 1})
		c.expectOn("j", "n1")
	})
}
