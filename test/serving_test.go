package e2e

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// TestOperating runs beside the other parallel tests, since it mostly waits.
func TestOperating(t *testing.T) {
	t.Parallel()
	plane := startControlPlane(t)
	t.Run("serving", plane.serving)
	t.Run("node autoscalers", plane.nodeAutoscalers)
	t.Run("site checks", plane.siteChecks)
}

func (c *cluster) applyServing(names ...string) {
	c.t.Helper()
	for _, name := range names {
		c.apply(read(c.t, "../manifests/serving/"+name+".yaml"))
	}
}

func (c *cluster) scale(deployment string, replicas int) {
	c.t.Helper()
	_, err := c.client.AppsV1().Deployments(c.namespace).Patch(c.t.Context(), deployment, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas), metav1.PatchOptions{})
	check(c.t, err)
}

func (c *cluster) awaitReady(prefix string, pods int) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%d pods of %s run", pods, prefix), func() bool {
		return len(slices.DeleteFunc(c.pods(prefix), func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })) == pods
	})
}

func (p *controlPlane) serving(t *testing.T) {
	p.run(t, "prefill and decode start together, and stay close", func(c *cluster) {
		c.node("a0", leaf, "a")
		first := c.schedule("")
		c.apply(read(c.t, "../manifests/roles.yaml"))
		eventually(c.t, "the pods exist", func() bool { return len(c.pods("")) == 5 })
		// Either role alone would fit.
		c.expectWaiting("prefill", "gang llm needs 16 GPUs")
		c.expectWaiting("decode", "gang llm needs 16 GPUs")
		first.kill()
		for _, name := range strings.Fields("a1 b0 b1 b2 b3 c0 c1 c2") {
			c.node(name, leaf, name[:1])
		}
		c.schedule("")
		c.expectSpan(append(c.bound("prefill", 2), c.bound("decode", 3)...), leaf, 1)
	})

	p.run(t, "replicas scale from zero ahead of borrowed training, and spread", func(c *cluster) {
		c.fleet(4, 1)
		c.applyServing("queue")
		c.apply(strings.Replace(read(c.t, "../manifests/serving/service.yaml"), "\nspec:\n", "\nspec:\n  replicas: 0\n", 1))
		c.schedule("")
		for i := range 32 {
			c.submit(gang{name: fmt.Sprint("train-", i), pods: 1, gpus: 1, spec: urgent})
		}
		c.bound("train", 32)
		c.submit(gang{name: "next", pods: 1, gpus: 1, spec: urgent})
		c.expectWaiting("next", "0 are free")
		c.scale("llm", 4)
		c.expectSpan(c.bound("llm", 4), leaf, 4)
	})

	p.run(t, "each pool takes its kind of GPU", func(c *cluster) {
		for _, name := range []string{"mig-a", "mig-b"} {
			c.node(name)
			c.offer(name, "nvidia.com/mig-3g.40gb", 8)
		}
		for _, name := range []string{"shared-a", "shared-b"} {
			c.node(name, "nvidia.com/gpu.replicas", "4")
			c.offer(name, "nvidia.com/gpu.shared", 32)
		}
		c.applyServing("queue", "pools")
		c.schedule("")
		for pool, want := range map[string][]string{"llm-fast": {"mig-a", "mig-b"}, "llm-bulk": {"shared-a", "shared-b"}} {
			if got := slices.Sorted(slices.Values(c.bound(pool, 2))); !slices.Equal(got, want) {
				c.t.Errorf("%s is on %v, want %v", pool, got, want)
			}
		}
		c.expectQueue("serving", "16 1.356 1.356 0 0 0 Valid")
	})

	p.run(t, "every branch of the rule", scalingRule)

	p.run(t, "the autoscaler takes GPUs back from training", func(c *cluster) {
		prometheus, setLoad := c.serveBesideTraining("1s", fastTiming, "")
		c.serveExternalMetrics(prometheus)
		setLoad(surge)
		prometheus.await(c.t, "service:replica_factor > 1")
		c.applyServing("hpa") // Its first look is at once, and its next 15 seconds later.
		c.awaitReady("llm-", 4)
		c.bound("train", 12)
		c.expectEvent("train-13", "Reclaimed", "queue serving stays within its quota")
	})
}

// serveBesideTraining runs two replicas, with real agents and a real Prometheus, on two nodes whose other GPUs are borrowed.
// Their load is middling until surge is called.
func (c *cluster) serveBesideTraining(interval string, agentTiming []string, trainingKeys string) (p *prometheus, setLoad func(demand)) {
	findPrometheus(c.t)
	c.fleet(1, 2)
	var agents []*agent
	for _, node := range []string{"n0", "n1"} {
		a := c.equip(c.t, node, machineOf(node))
		a.use(50)
		a.start(agentTiming...)
		agents = append(agents, a)
	}
	var waiting atomic.Int32
	p = startPrometheus(c.t, interval, func(w io.Writer) {
		if pods, err := c.client.CoreV1().Pods(c.namespace).List(context.Background(), metav1.ListOptions{LabelSelector: "app=llm", FieldSelector: "status.phase=Running"}); err == nil {
			for _, pod := range pods.Items {
				fmt.Fprintf(w, "vllm:num_requests_waiting{namespace=%q,service=\"llm\",pod=%q} %d\n", c.namespace, pod.Name, int(waiting.Load())/len(pods.Items))
			}
		}
	}, agents...)
	c.applyServing("queue", "service")
	c.scale("llm", 2)
	c.schedule("")
	c.awaitReady("llm-", 2)
	c.submit(gang{name: "train", pods: 14, size: "2", gpus: 1, keys: trainingKeys})
	c.bound("train", 14)
	return p, func(d demand) {
		waiting.Store(d.waiting)
		for _, a := range agents {
			a.use(d.percent)
		}
	}
}

// demand is the requests that wait at a service, and how busy its GPUs are.
type demand struct {
	waiting int32
	percent int
}

var surge, lull = demand{120, 95}, demand{4, 20}

// BenchmarkScaleUp times a surge of requests until two more replicas run, with every period as it is shipped.
func BenchmarkScaleUp(b *testing.B) {
	for name, keys := range map[string]string{"no notice": "", "training wants 10m of notice": "muster.dev/checkpoint-timeout: 10m"} {
		b.Run(name, func(b *testing.B) {
			c := &cluster{controlPlane: startControlPlane(b), t: b, namespace: metav1.NamespaceDefault}
			prometheus, setLoad := c.serveBesideTraining("15s", nil, keys)
			c.serveExternalMetrics(prometheus)
			c.applyServing("hpa")
			prometheus.await(b, "service:gpu_utilization")
			began := time.Now()
			setLoad(surge)
			eventually(b, "the autoscaler acts", func() bool { return len(c.pods("llm-")) == 4 })
			b.ReportMetric(time.Since(began).Seconds(), "s-to-scale")
			c.awaitReady("llm-", 4)
			b.ReportMetric(time.Since(began).Seconds(), "s-to-run")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// load is what Prometheus hears of one service.
type load struct {
	replicas, waiting int
	// use is negative if no agent reports.
	use float64
	mig bool
	// past has the requests that were running at those times before now. The request that briefly names came and went between two scrapes.
	past    map[time.Duration]int
	briefly bool
	// silent services are not scraped at all.
	silent bool
	want   int32
}

var loads = map[string]load{
	"up":             {replicas: 3, waiting: 101, use: 0.86, want: 5},
	"up-on-mig":      {replicas: 2, waiting: 101, use: 0.86, mig: true, want: 4},
	"up-to-the-most": {replicas: 15, waiting: 500, use: 1, want: 16},
	"short-queue":    {replicas: 3, waiting: 100, use: 1, want: 3},
	"cool-gpus":      {replicas: 3, waiting: 500, use: 0.85, want: 3},
	"down":           {replicas: 4, waiting: 9, use: 0.29, want: 3},
	"down-from-most": {replicas: 16, waiting: 9, use: 0.29, want: 15},
	"at-the-least":   {replicas: 2, waiting: 9, use: 0.29, want: 2},
	"some-queue":     {replicas: 3, waiting: 10, use: 0, want: 3},
	"warm-gpus":      {replicas: 4, waiting: 1, use: 0.3, want: 4},
	"idle":           {replicas: 4, past: map[time.Duration]int{5 * time.Minute: 1, 250 * time.Second: 0}, want: 2},
	"lately-busy":    {replicas: 4, past: map[time.Duration]int{250 * time.Second: 0, 150 * time.Second: 1}, want: 3},
	"briefly-busy":   {replicas: 4, past: map[time.Duration]int{250 * time.Second: 0, 150 * time.Second: 0}, briefly: true, want: 3},
	"no-history":     {replicas: 4, want: 3},
	"no-agent":       {replicas: 3, waiting: 1, use: -1, want: 3},
	"no-data":        {replicas: 3, silent: true, want: 3},
}

// expose writes the series of vLLM and of the agent. The first replica has the whole queue.
func (l load) expose(w io.Writer, namespace, service string, start time.Time) {
	for i := range l.replicas {
		pod := fmt.Sprintf(`namespace=%q,pod="%s-%d"`, namespace, service, i)
		requests := func(waiting, running, done int, at string) {
			for name, value := range map[string]int{"num_requests_waiting": waiting, "num_requests_running": running, "request_success_total": done} {
				fmt.Fprintf(w, "vllm:%s{%s,service=%q} %d%s\n", name, pod, service, value, at)
			}
		}
		for _, ago := range slices.Backward(slices.Sorted(maps.Keys(l.past))) {
			requests(0, l.past[ago], 7, fmt.Sprint(" ", start.Add(-ago).UnixMilli()))
		}
		waiting, done := 0, 7
		if i == 0 {
			waiting = l.waiting
		}
		if l.briefly {
			done++
		}
		requests(waiting, 0, done, "")
		switch device := fmt.Sprintf(`uuid="GPU-%s-%d"`, service, i); {
		case l.mig:
			instance := fmt.Sprintf(`%s,mig="MIG-%s-%d"`, device, service, i)
			fmt.Fprintf(w, "muster_gpu_mig_utilization_ratio{%s} %g\nmuster_gpu_mig_pod_share_ratio{%[1]s,%[3]s} 1\nmuster_gpu_pod_share_ratio{%s,%[3]s} 0.5\n", instance, l.use, pod, device)
		case l.use >= 0:
			fmt.Fprintf(w, "muster_gpu_utilization_ratio{%s} %g\nmuster_gpu_pod_share_ratio{%[1]s,%[3]s} 0.25\n", device, l.use, pod)
		}
	}
}

// scalingRule gives the upstream controller one service in each state, and takes its first decision on each.
func scalingRule(c *cluster) {
	start := time.Now()
	prometheus := startPrometheus(c.t, "1s", func(w io.Writer) {
		for service, l := range loads {
			if !l.silent {
				l.expose(w, c.namespace, service, start)
			}
		}
	})
	c.serveExternalMetrics(prometheus)
	c.node("n0")
	var pods int
	for service, l := range loads {
		c.apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {replicas: %d, selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {nodeName: n0, containers: [{name: main, image: none}]}}}}`, service, l.replicas))
		pods += l.replicas
	}
	c.awaitReady("", pods)
	prometheus.await(c.t, fmt.Sprint("count(service:replica_factor) == ", len(loads)-1, ` and on () service:idle`))

	autoscalers := c.client.AutoscalingV2().HorizontalPodAutoscalers(c.namespace)
	ctx, cancel := context.WithTimeout(c.t.Context(), hang)
	defer cancel()
	changes, err := autoscalers.Watch(ctx, metav1.ListOptions{})
	check(c.t, err)
	defer changes.Stop()
	keda, want, got := readScaledObject(c.t), map[string]int32{}, map[string]int32{}
	for service, l := range loads {
		// The window would put each step down off by a minute.
		c.apply(strings.NewReplacer("llm", service, "WindowSeconds: 60", "WindowSeconds: 0").Replace(read(c.t, "../manifests/serving/hpa.yaml")))
		want[service] = l.want
	}
	for change := range changes.ResultChan() {
		hpa, is := change.Object.(*autoscalingv2.HorizontalPodAutoscaler)
		if !is || len(hpa.Status.Conditions) == 0 || got[hpa.Name] != 0 {
			continue
		}
		forKEDA, err := prometheus.query(strings.NewReplacer("default", c.namespace, "llm", hpa.Name).Replace(keda.Spec.Triggers[0].Metadata.Query))
		check(c.t, err)
		var forHPA []string
		got[hpa.Name] = hpa.Status.DesiredReplicas
		if len(hpa.Status.CurrentMetrics) > 0 && hpa.Status.CurrentMetrics[0].External != nil {
			forHPA = []string{hpa.Status.CurrentMetrics[0].External.Current.Value.String()}
		} else {
			got[hpa.Name] = hpa.Status.CurrentReplicas
		}
		if (len(forHPA) == 0) != loads[hpa.Name].silent || !slices.EqualFunc(forKEDA, forHPA, sameInThousandths) {
			c.t.Errorf("of %s, KEDA would read %v, and the autoscaler read %v: %v", hpa.Name, forKEDA, forHPA, hpa.Status.Conditions)
		}
		if len(got) == len(want) {
			break
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		c.t.Errorf("replicas (-want +got):\n%s", diff)
	}
	check(c.t, autoscalers.DeleteCollection(c.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}

func sameInThousandths(a, b string) bool {
	x, y := resource.MustParse(a), resource.MustParse(b)
	return x.MilliValue() == y.MilliValue()
}

// scaledObject has the fields of KEDA's ScaledObject, and of its Prometheus trigger, that the manifest may use.
type scaledObject struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		ScaleTargetRef  autoscalingv2.CrossVersionObjectReference `json:"scaleTargetRef"`
		MinReplicaCount *int32                                    `json:"minReplicaCount"`
		MaxReplicaCount int32                                     `json:"maxReplicaCount"`
		Triggers        [1]struct {
			Type       string                         `json:"type"`
			MetricType autoscalingv2.MetricTargetType `json:"metricType"`
			Metadata   struct {
				ServerAddress    string            `json:"serverAddress"`
				Query            string            `json:"query"`
				Threshold        resource.Quantity `json:"threshold"`
				IgnoreNullValues string            `json:"ignoreNullValues"`
			} `json:"metadata"`
		} `json:"triggers"`
		Advanced struct {
			HPA struct {
				Behavior *autoscalingv2.HorizontalPodAutoscalerBehavior `json:"behavior"`
			} `json:"horizontalPodAutoscalerConfig"`
		} `json:"advanced"`
	} `json:"spec"`
}

func readScaledObject(t testing.TB) (object scaledObject) {
	t.Helper()
	check(t, yaml.UnmarshalStrict([]byte(read(t, "../manifests/serving/keda.yaml")), &object))
	return object
}

// KEDA scales through a HorizontalPodAutoscaler that it makes from these fields.
func TestKEDAIsGivenTheSameRule(t *testing.T) {
	var hpa autoscalingv2.HorizontalPodAutoscaler
	check(t, yaml.UnmarshalStrict([]byte(read(t, "../manifests/serving/hpa.yaml")), &hpa))
	keda := readScaledObject(t).Spec
	trigger := keda.Triggers[0]
	made := autoscalingv2.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: keda.ScaleTargetRef, MinReplicas: keda.MinReplicaCount, MaxReplicas: keda.MaxReplicaCount, Behavior: keda.Advanced.HPA.Behavior,
		Metrics: []autoscalingv2.MetricSpec{{Type: autoscalingv2.ExternalMetricSourceType, External: &autoscalingv2.ExternalMetricSource{
			Metric: hpa.Spec.Metrics[0].External.Metric, Target: autoscalingv2.MetricTarget{Type: trigger.MetricType, Value: &trigger.Metadata.Threshold},
		}}},
	}
	if diff := cmp.Diff(hpa.Spec, made); diff != "" {
		t.Error(diff)
	}
	if trigger.Metadata.IgnoreNullValues != "false" {
		t.Error("no data would read as idle")
	}
}
