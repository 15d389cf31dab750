package e2e

import (
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const quotaByKueue = "pluginConfig: [{name: FairShare, args: {quota: Kueue}}]"

// startKueue returns the default namespace of a new cluster that has Kueue.
func startKueue(t *testing.T, nodes int) *cluster {
	t.Helper()
	fleet := "name,gpus," + leaf + "\n"
	for i := range nodes {
		fleet += fmt.Sprintf("n%d,8,l%d\n", i, i/16)
	}
	p, hooks := startFleet(t, "--nodes", file(t, "nodes.csv", fleet)), newEndpoint(t)
	kinds := p.installDefinitions(t, neighbour("kueue/source/config/components/crd/bases/*.yaml"))
	p.awaitKinds(t, kinds...)
	// Kueue's own manifests add this, and it does not start without. Nothing here asks for an older version.
	conversion := `{"spec": {"conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://` + hooks.address + `/convert"}}}}}`
	for _, kind := range kinds {
		_, err := p.dynamic.Resource(definitionKind.resource()).Patch(t.Context(), kind.resource().GroupResource().String(), types.MergePatchType, []byte(conversion), metav1.PatchOptions{})
		check(t, err)
	}
	p.createNamespace(t, "kueue-system")
	// With its own certificates off, Kueue would want others at a fixed path. It serves those that it finds in certDir.
	check(t, p.applyIn(t.Context(), "kueue-system", "{apiVersion: v1, kind: Secret, metadata: {name: kueue-webhook-server-cert}}"))
	p.startProgram(t, neighbour("kueue/kueue"), "--feature-gates=VisibilityOnDemand=false", "--zap-log-level=error", "--config", file(t, "config.yaml", fmt.Sprintf(`---
{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration, namespace: kueue-system, leaderElection: {leaderElect: false},
 health: {healthProbeBindAddress: "0"}, metrics: {bindAddress: "0"}, webhook: {host: 127.0.0.1, port: %s, certDir: %q},
 clientConnection: {qps: 200, burst: 200}, integrations: {frameworks: [batch/job]}}`, hooks.port, hooks.folder)))
	p.registerWebhooks(t, "kueue", read(t, neighbour("kueue/source/config/components/webhook/manifests.yaml")), hooks)
	hooks.await(t, "Kueue")
	return &cluster{controlPlane: p, t: t, namespace: metav1.NamespaceDefault}
}

// applyToKueue tries until all of Kueue's webhooks are up.
func (c *cluster) applyToKueue(text string) {
	c.t.Helper()
	var err error
	defer func() { check(c.t, err) }()
	eventually(c.t, "Kueue accepts its objects", func() bool {
		err = c.try(text)
		return err == nil
	})
}

func kueueJob(name string, pods int, annotations string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, labels: {kueue.x-k8s.io/queue-name: training}},
  spec: {parallelism: %d, completions: %[2]d, completionMode: Indexed, template: {metadata: {annotations: {%s}}, spec: {restartPolicy: Never, %s}}}}`, name, pods, annotations, wholeNode)
}

func (c *cluster) finishJob(name string) {
	c.t.Helper()
	for _, pod := range c.pods(name) {
		c.succeed(pod.Name)
	}
}

func testKueue(t *testing.T) {
	const nodes = 144
	c := startKueue(t, nodes)
	c.schedule(quotaByKueue)
	queues := read(t, "../manifests/multikueue/worker.yaml")
	c.applyToKueue(queues)

	c.apply(kueueJob("first", 2, ""))
	c.expectSpan(c.bound("first", 2), leaf, 1)
	c.apply(kueueJob("second", 2, ""))
	eventually(t, "Kueue holds the second job back", func() bool {
		events, err := c.client.CoreV1().Events(c.namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=Pending"})
		return err == nil && strings.Contains(fmt.Sprint(events.Items), "insufficient unused quota")
	})
	c.awaitPods("second", 0)
	c.finishJob("first")
	c.awaitRunning("second", 2)
	c.finishJob("second")

	// With a topology, Kueue pins each pod to a node.
	c.apply(fmt.Sprintf(`{apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: fabric}, spec: {levels: [{nodeLabel: %s}, {nodeLabel: kubernetes.io/hostname}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: placed}, spec: {topologyName: fabric, nodeLabels: {%s: "8"}}}`, leaf, gpuCount))
	c.apply(strings.NewReplacer("[{name: any,", "[{name: placed,", "nominalQuota: 16", "nominalQuota: 2000").Replace(queues))
	c.apply(kueueJob("large", nodes-4, "kueue.x-k8s.io/podset-preferred-topology: "+leaf))
	patiently(t, "the large job is bound", func() bool { return len(c.nodesOf("large")) == nodes-4 })
	for _, pod := range c.pods("large") {
		if pin := pod.Spec.NodeSelector[corev1.LabelHostname]; pin != pod.Spec.NodeName || !strings.Contains(pod.Annotations["placement.muster.dev/terms"], fmt.Sprint(`"size":`, nodes-4)) {
			t.Fatalf("%s is pinned to %q, and on %s with the annotations %v", pod.Name, pin, pod.Spec.NodeName, pod.Annotations)
		}
	}
}

// testMultiKueue follows docs/tasks/multikueue.md.
func testMultiKueue(t *testing.T) {
	manager, workers := startKueue(t, 0), map[string]*cluster{"east": startKueue(t, 2), "west": startKueue(t, 2)}
	for name, worker := range workers {
		worker.schedule(quotaByKueue)
		worker.applyToKueue(read(t, "../manifests/multikueue/worker.yaml"))
		config, err := clientcmd.LoadFromFile(worker.admin)
		check(t, err)
		check(t, clientcmdapi.FlattenConfig(config))
		text, err := clientcmd.Write(*config)
		check(t, err)
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{"kubeconfig": text}}
		_, err = manager.client.CoreV1().Secrets("kueue-system").Create(t.Context(), secret, metav1.CreateOptions{})
		check(t, err)
	}
	manager.applyToKueue(read(t, "../manifests/multikueue/manager.yaml"))

	kubectl := func(args ...string) string { return mustPrint(t, installer(t, manager.admin, "kubectl", args...)) }
	kubectl("wait", "--for=condition=Active", "multikueuecluster/east", "multikueuecluster/west", "clusterqueue/gpus")

	job, ran := read(t, "../manifests/multikueue/job.yaml"), map[string]*cluster{}
	for _, name := range []string{"train", "tune"} {
		manager.apply(strings.Replace(job, "name: train\n", "name: "+name+"\n", 1))
		patiently(t, name+" runs in a worker", func() bool {
			for _, worker := range workers {
				if len(worker.nodesOf(name)) == 2 {
					ran[name] = worker
				}
			}
			return ran[name] != nil
		})
		ran[name].awaitRunning(name, 2)
		if pod := ran[name].pods(name)[0]; !strings.Contains(pod.Annotations["placement.muster.dev/terms"], `"size":2`) {
			t.Errorf("%s was not placed as one of a gang: %v", pod.Name, pod.Annotations)
		}
	}
	if ran["train"] == ran["tune"] || len(manager.pods("")) > 0 {
		t.Errorf("the two jobs are in one worker, or the manager has pods: %v", manager.pods(""))
	}
	sent := kubectl("get", "workloads", "-o", "custom-columns=NAME:.metadata.name,WORKER:.status.clusterName")
	if !strings.Contains(sent, "east") || !strings.Contains(sent, "west") {
		t.Errorf("the manager does not name the workers:\n%s", sent)
	}
	ran["train"].finishJob("train")
	patiently(t, "the manager's Job completes", func() bool {
		conditions := manager.jobStatus("train").Conditions
		return len(conditions) > 0 && conditions[len(conditions)-1].Type == batchv1.JobComplete
	})
}
