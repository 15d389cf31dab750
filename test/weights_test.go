package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	nodeutil "k8s.io/component-helpers/node/util"
)

const (
	// weights are those of manifests/weights.yaml.
	weights      = "example.com/models/llm@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	otherWeights = "example.com/models/llm@sha256:ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
	// noneImage is how a node lists the image of the tests' gangs.
	noneImage = "docker.io/library/none:latest"
	givesWay  = "muster.dev/checkpoint-timeout: 1h"
)

func mounts(image string) string {
	return "volumes: [{name: weights, image: {reference: " + image + "}}]"
}

func (c *cluster) listImage(image string, nodes ...string) {
	c.t.Helper()
	for _, node := range nodes {
		_, err := c.client.CoreV1().Nodes().PatchStatus(c.t.Context(), node, fmt.Appendf(nil, `{"status":{"images":[{"names":[%q],"sizeBytes":140000000000}]}}`, image))
		check(c.t, err)
	}
}

// holdWeights has the nodes list the weights as a mirror names them, and skips the test where no pod can mount them.
func (c *cluster) holdWeights(nodes ...string) {
	c.t.Helper()
	c.needs("ImageVolume")
	c.listImage("mirror."+weights, nodes...)
}

func (c *cluster) imagesOn(name string) string {
	c.t.Helper()
	node, err := c.client.CoreV1().Nodes().Get(c.t.Context(), name, metav1.GetOptions{})
	check(c.t, err)
	var names []string
	for _, image := range node.Status.Images {
		names = append(names, image.Names...)
	}
	return strings.Join(names, " ")
}

// pulls sets a sandbox annotation, takes or fails, on the nodes.
func (c *cluster) pulls(how, value string, nodes ...string) {
	c.t.Helper()
	for _, node := range nodes {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"sandbox.muster.dev/pull-%s":%q}}}`, how, value)
		_, err := c.client.CoreV1().Nodes().Patch(c.t.Context(), node, types.MergePatchType, patch, metav1.PatchOptions{})
		check(c.t, err)
	}
}

// expectPulling waits until just those nodes have a pod that pulls, and returns the pods in that order.
func (c *cluster) expectPulling(nodes ...string) (pods []corev1.Pod) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint("pods pull on ", nodes), func() bool {
		pods = c.pods("muster-prefetch-")
		slices.SortFunc(pods, func(a, b corev1.Pod) int { return strings.Compare(a.Spec.NodeName, b.Spec.NodeName) })
		return slices.EqualFunc(pods, nodes, func(pod corev1.Pod, node string) bool { return pod.Spec.NodeName == node })
	})
	return pods
}

// fill adds nodes whose pulls hang, and a gang that takes up all of them.
func (c *cluster) fill(nodes int, keys string) {
	c.t.Helper()
	c.fleet(1, nodes)
	for i := range nodes {
		c.submit(gang{name: "old", first: i, pods: 1, size: fmt.Sprint(nodes), gpus: 8, keys: keys, spec: fmt.Sprint("nodeName: n", i)})
	}
	eventually(c.t, "the old gang runs", func() bool { return !slices.ContainsFunc(c.pods("old-"), pending) })
	for i := range nodes {
		c.pulls("takes", "1h", fmt.Sprint("n", i))
	}
}

func (c *cluster) restrict() {
	c.t.Helper()
	c.apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + c.namespace + ", labels: {pod-security.kubernetes.io/enforce: restricted}}}")
}

func (c *cluster) expectPrefetchFailed(pod, cause string) {
	c.t.Helper()
	eventually(c.t, pod+" is told "+cause, func() bool { return strings.Contains(strings.Join(c.events(pod, "PrefetchFailed"), ""), cause) })
}

func TestWeights(t *testing.T) {
	plane := startControlPlane(t)
	plane.run(t, "pinned weights draw a gang, and nothing else does", func(c *cluster) {
		c.fleet(2, 3)
		c.holdWeights("n4", "n5")
		c.listImage(otherWeights, "n3")
		c.listImage("example.com/models/llm:v1", "n2")
		c.schedule("")
		c.submit(gang{name: "tagged", pods: 1, gpus: 1, spec: mounts("example.com/models/llm:v1")})
		c.expectOn("tagged", "n0")
		// These differ from the first member in nothing but their volume.
		c.submit(gang{name: "mixed", pods: 1, size: "3", gpus: 1}, gang{name: "mixed", first: 1, pods: 2, size: "3", gpus: 1, spec: mounts(otherWeights)})
		if nodes := c.bound("mixed", 3); nodes[1] != "n3" || nodes[2] != "n3" {
			c.t.Errorf("mixed is on %v", nodes)
		}
		c.submit(gang{name: "warm", pods: 2, gpus: 8, spec: mounts(weights)})
		c.expectOn("warm", "n4 n5")
		c.submit(gang{name: "cold", pods: 1, gpus: 8, spec: mounts(weights)})
		cold := c.bound("cold", 1)[0]
		eventually(c.t, "its node has pulled them", func() bool { return strings.Contains(c.imagesOn(cold), weights) })
	})

	plane.run(t, "replicas spread all the same", func(c *cluster) {
		c.fleet(2, 2)
		c.holdWeights("n3")
		c.schedule("")
		c.apply(strings.NewReplacer("replicas: 1", "replicas: 2", "schedulerName: muster", "schedulerName: muster-spread").Replace(read(c.t, "../manifests/weights.yaml")))
		nodes := c.bound("llm", 2)
		c.expectSpan(nodes, leaf, 2)
		if !slices.Contains(nodes, "n3") {
			c.t.Errorf("they are on %v, and none has the weights", nodes)
		}
	})

	testPrefetch(t, plane)
	testPrefetchCommand(t, plane)
	testVolumes(t, plane)
}

func testPrefetch(t *testing.T, plane *controlPlane) {
	plane.run(t, "images are pulled during a notice, within the limit and across a crash", func(c *cluster) {
		const limited = "pluginConfig: [{name: FairShare, args: {prefetchPods: 2}}]"
		c.fill(4, givesWay)
		want, spec := noneImage, urgent+", imagePullSecrets: [{name: key}], tolerations: [{key: gpu, operator: Exists}]"
		if !dropsLaterDRA(c.t) {
			want, spec = weights+" "+noneImage, spec+", "+mounts(weights)
		}
		c.submit(gang{name: "new", pods: 4, gpus: 8, spec: spec})
		c.apply("{apiVersion: v1, kind: LimitRange, metadata: {name: defaults}, spec: {limits: [{type: Container, default: {cpu: 1, memory: 1Gi}}]}}")
		c.restrict()
		first := c.schedule(limited)
		before := c.expectPulling("n0", "n1")
		pod := before[0].Spec
		if pod.ImagePullSecrets[0].Name != "key" || pod.Tolerations[0].Key != "gpu" || len(pod.Volumes) > 0 || before[0].Status.QOSClass != corev1.PodQOSBestEffort {
			c.t.Errorf("the pod that pulls is %v", before[0])
		}
		first.kill()
		c.schedule(limited)
		c.pulls("takes", "0s", "n0")
		if after := c.expectPulling("n1", "n2"); after[0].UID != before[1].UID {
			c.t.Error("the new leader began the pull again")
		}
		if got := c.imagesOn("n0"); got != want {
			c.t.Errorf("n0 has %s, want %s", got, want)
		}
		c.pulls("fails", "no space left", "n1")
		c.pulls("takes", "0s", "n1")
		c.expectPrefetchFailed("new-1", "ErrImagePull: no space left")
		c.expectPulling("n2", "n3")
		c.succeed("old-0", "old-1", "old-2", "old-3")
		c.bound("new", 4)
		c.expectPulling()
	})

	plane.run(t, "pulls spare a full disk, and leave room for other namespaces", func(c *cluster) {
		c.fill(5, givesWay)
		check(c.t, nodeutil.SetNodeCondition(c.client, "n0", corev1.NodeCondition{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue}))
		c.submit(gang{name: "new", pods: 5, gpus: 8, spec: "tolerations: [{key: node.kubernetes.io/disk-pressure, operator: Exists}], " + urgent})
		c.schedule("pluginConfig: [{name: FairShare, args: {prefetchPods: 4}}]")
		c.expectPulling("n1", "n2", "n3")
		c.pulls("takes", "0s", "n1")
		c.expectPulling("n2", "n3", "n4")
	})

	plane.run(t, "pulls follow a reservation, and stop when they are turned off", func(c *cluster) {
		c.fill(3, "")
		c.listImage(noneImage, "n0")
		c.taint("n2", `[{"key":"away","effect":"NoSchedule"}]`)
		c.apply(queue("default", "reserveAfter: 0s"))
		c.submit(gang{name: "new", pods: 2, gpus: 8})
		first := c.schedule("pluginConfig: [{name: FairShare, args: {prefetchAfter: 0s}}]")
		c.expectPulling("n1")
		c.taint("n2", "[]")
		c.taint("n1", `[{"key":"away","effect":"NoSchedule"}]`)
		c.expectPulling("n2")
		first.kill()
		c.schedule("pluginConfig: [{name: FairShare, args: {prefetchAfter: 0s, prefetchPods: 0}}]")
		c.expectPulling()
	})

	plane.run(t, "no pod pulls if admission would give it a GPU", func(c *cluster) {
		c.fill(1, givesWay)
		c.apply("{apiVersion: v1, kind: LimitRange, metadata: {name: defaults}, spec: {limits: [{type: Container, default: {nvidia.com/gpu: 1}}]}}")
		c.submit(gang{name: "new", pods: 1, gpus: 8, spec: urgent})
		c.schedule("")
		c.expectPrefetchFailed("new-0", "admission would have the pod that pulls request nvidia.com/gpu")
		c.expectPulling()
	})

	plane.run(t, "the scheduler's account cannot create a pod that runs", func(c *cluster) {
		connection, err := clientcmd.BuildConfigFromFlags("", c.kubeconfig)
		check(c.t, err)
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "shell"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "none"}}}}
		eventually(c.t, "the policy refuses it", func() bool {
			_, err := kubernetes.NewForConfigOrDie(connection).CoreV1().Pods(c.namespace).Create(c.t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return err != nil && strings.Contains(err.Error(), "only pods that run nothing")
		})
	})

	plane.run(t, "without the right to create pods it says so once, and goes on", func(c *cluster) {
		check(c.t, c.client.RbacV1().ClusterRoleBindings().Delete(c.t.Context(), "muster-scheduler-prefetch", metav1.DeleteOptions{}))
		defer func() { check(c.t, c.applyIn(c.t.Context(), metav1.NamespaceSystem, read(c.t, "../deploy/rbac.yaml"))) }()
		c.fill(2, givesWay)
		c.submit(gang{name: "a", pods: 1, gpus: 8, spec: urgent}, gang{name: "b", pods: 1, gpus: 8, spec: urgent})
		s := c.schedule("")
		c.expectWaiting("a", "WaitingForVictims")
		c.expectWaiting("b", "WaitingForVictims")
		eventually(c.t, "it has asked after its rights for both", func() bool {
			metrics, err := c.client.RESTClient().Get().AbsPath("/metrics").DoRaw(c.t.Context())
			check(c.t, err)
			return slices.ContainsFunc(strings.Split(string(metrics), "\n"), func(line string) bool {
				return strings.HasPrefix(line, "apiserver_request_total") && strings.Contains(line, "selfsubjectaccessreviews") && !strings.HasSuffix(line, " 1")
			})
		})
		c.expectPulling()
		c.succeed("old-0", "old-1")
		c.bound("a", 1)
		c.bound("b", 1)
		s.kill()
		if strings.Count(s.log.String(), "Going on without prefetching images") != 1 {
			c.t.Error("it did not say so once")
		}
	})
}

func testPrefetchCommand(t *testing.T, plane *controlPlane) {
	// start runs it as a user who has just the rights that the manual names.
	start := func(c *cluster, args ...string) (cmd *exec.Cmd, finish func(status int, wants ...string)) {
		c.t.Helper()
		var output bytes.Buffer
		cmd = exec.CommandContext(c.t.Context(), binary(c.t, "muster"), append([]string{"prefetch", "--kubeconfig", c.admin, "--as", "user", "-n", c.namespace}, args...)...)
		cmd.Stdout, cmd.Stderr = &output, &output
		check(c.t, cmd.Start())
		return cmd, func(status int, wants ...string) {
			c.t.Helper()
			_ = cmd.Wait()
			if cmd.ProcessState.ExitCode() != status {
				c.t.Errorf("%v: exit status %d, want %d:\n%s", args, cmd.ProcessState.ExitCode(), status, &output)
			}
			contains(c.t, output.String(), wants...)
			if left := c.pods(""); len(left) > 0 {
				c.t.Errorf("%v left %d pods behind", args, len(left))
			}
		}
	}
	plane.run(t, "muster prefetch", func(c *cluster) {
		c.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: user},
  rules: [{apiGroups: [""], resources: [nodes], verbs: [list]}, {apiGroups: [""], resources: [pods], verbs: [create, get, delete]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: user},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: user}, subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: user}]}`)
		c.restrict()
		c.fleet(2, 4)
		c.listImage(weights, "n0")
		c.taint("n1", `[{"key":"gpu","effect":"NoExecute"}]`)
		c.pulls("fails", "401 Unauthorized", "n2", "n3")
		c.pulls("takes", "1h", "n4", "n5")
		_, err := c.client.CoreV1().Nodes().PatchStatus(c.t.Context(), "n7", []byte(`{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`))
		check(c.t, err)
		for args, wants := range map[string][]string{
			weights + " -l " + leaf + "=0": {"n0: already there", "n1: pulled in", "[4/4]", "Nodes: 1 pulled, 1 already had it, 2 failed.",
				"Failed on n2,n3: " + weights + ": ErrImagePull: 401 Unauthorized"},
			"llm --nodes n7":                        {"Failed on n7: the node is not ready"},
			"llm --nodes n4 --timeout 1s":           {"Failed on n4: it was not done after 1s"},
			"llm --nodes n4,n5 --service-account x": {"Failed on n4,n5: ", `serviceaccount "x" not found`},
			"llm --nodes n0,n9":                     {"there is no node named n9"},
			"llm -l a=b":                            {"no node matches"},
			"llm --selector=":                       {"no node is chosen"},
			"llm":                                   {"[nodes selector all] is required"},
			"LLM --all":                             {`"LLM" is not an image`},
		} {
			_, finish := start(c, strings.Fields(args)...)
			finish(1, wants...)
		}
		_, finish := start(c, "none", weights, "--nodes", "n1")
		finish(0, "1 pulled")
		if c.imagesOn("n1") != weights+" "+noneImage {
			c.t.Errorf("n1 has %s", c.imagesOn("n1"))
		}
		cmd, finish := start(c, weights, "--nodes", "n4,n5,n6", "--parallel", "2", "--pull-secret", "key")
		if secrets := c.expectPulling("n4", "n5")[0].Spec.ImagePullSecrets; len(secrets) != 1 || secrets[0].Name != "key" {
			c.t.Errorf("it pulls with %v", secrets)
		}
		check(c.t, cmd.Process.Signal(os.Interrupt))
		finish(1, "interrupted, with 3 of 3 node(s) still to do")
	})
}

func testVolumes(t *testing.T, plane *controlPlane) {
	plane.run(t, "a gang shares one volume, and has a local disk on each node", func(c *cluster) {
		disk := func(node string) {
			c.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: nvme-%s}, spec: {storageClassName: nvme, capacity: {storage: 3Ti}, accessModes: [ReadWriteOnce],
  local: {path: /mnt/nvme0}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[1]s]}]}]}}}}`, node))
		}
		volumes := func() map[string]string {
			list, err := c.client.CoreV1().PersistentVolumes().List(c.t.Context(), metav1.ListOptions{})
			check(c.t, err)
			byClaim := map[string]string{}
			for _, volume := range list.Items {
				if claim := volume.Spec.ClaimRef; claim != nil {
					byClaim[claim.Name] = volume.Name
				}
			}
			return byClaim
		}
		c.fleet(2, 3)
		c.apply(`{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: csi.juicefs.com}, spec: {attachRequired: false}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: juicefs}, spec: {capacity: {storage: 100Ti}, accessModes: [ReadWriteMany], csi: {driver: csi.juicefs.com, volumeHandle: models, fsType: juicefs}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: models}, spec: {storageClassName: "", accessModes: [ReadWriteMany], resources: {requests: {storage: 100Ti}}}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: nvme}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}`)
		for rank := range 3 {
			c.apply(fmt.Sprintf("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: train-%d}, spec: {storageClassName: nvme, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Ti}}}}", rank))
		}
		disk("n1")
		disk("n3")
		const shared = "{name: models, persistentVolumeClaim: {claimName: models}}"
		c.submit(gang{name: "train", pods: 3, gpus: 1, spec: "volumes: [" + shared + ", {name: scratch, persistentVolumeClaim: {claimName: POD}}]"})
		c.schedule("")
		c.expectWaiting("train", "more than 2 of these 3 pods together")
		if taken := volumes(); len(taken) != 1 {
			c.t.Errorf("a gang that is one disk short has taken %v", taken)
		}
		disk("n5")
		nodes, taken := c.bound("train", 3), volumes()
		for rank, node := range nodes {
			if got := taken[fmt.Sprint("train-", rank)]; got != "nvme-"+node {
				c.t.Errorf("rank %d is on %s, with the volume %q", rank, node, got)
			}
		}
		c.submit(gang{name: "eval", pods: 3, gpus: 8, spec: "volumes: [" + shared + "]"})
		c.expectSpan(append(nodes, c.bound("eval", 3)...), corev1.LabelHostname, 6)
	})
}
