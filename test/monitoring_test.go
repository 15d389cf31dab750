package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	promapi "github.com/prometheus/client_golang/api/prometheus/v1"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// hurried returns a configuration of deploy/monitoring in which, as in its rules, no interval or `for` is worth waiting out.
func hurried(t testing.TB, name string) string {
	t.Helper()
	shipped := func(name string) string {
		return regexp.MustCompile(`(interval|for): \d+[sm]`).ReplaceAllString(read(t, "../deploy/monitoring/"+name), "$1: 1s")
	}
	return strings.Replace(shipped(name), "[rules.yaml]", fmt.Sprintf("[%q]", file(t, "rules.yaml", shipped("rules.yaml"))), 1)
}

// serveDCGM plays dcgm-exporter. n2 has no agent: its GPUs work at 50%, and the first is hot. What it says of n0 is absurd, and must lose to the agent.
func (c *cluster) serveDCGM() (address string) {
	c.t.Helper()
	object, err := c.dynamic.Resource(v1alpha1.GPUNodes).Get(c.t.Context(), "n0", metav1.GetOptions{})
	check(c.t, err)
	gpus, _, err := unstructured.NestedSlice(object.Object, "status", "gpus")
	check(c.t, err)
	var text strings.Builder
	for i, gpu := range gpus {
		put := func(node, uuid any, pod string, figures map[string]int) {
			for name, value := range figures {
				fmt.Fprintf(&text, "DCGM_FI_DEV_%s{gpu=\"%d\",UUID=%q,device=\"nvidia%[2]d\",modelName=\"NVIDIA T4\",Hostname=%[4]q,container=\"main\",namespace=%q,pod=%q} %d\n",
					name, i, uuid, node, c.namespace, pod, value)
			}
		}
		put("n0", gpu.(map[string]any)["uuid"], "train-0", map[string]int{"GPU_UTIL": 1, "POWER_USAGE": 9000, "GPU_TEMP": 200})
		put("n2", fmt.Sprint("GPU-n2-", i), "legacy-0", map[string]int{"GPU_UTIL": 50, "POWER_USAGE": 60, "GPU_TEMP": max(90-10*i, 40)})
	}
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text.String()) }))
	c.t.Cleanup(exporter.Close)
	return exporter.Listener.Addr().String()
}

func TestMonitoringTheSandbox(t *testing.T) {
	findPrometheus(t)
	address := vacantAddress()
	_, port, _ := net.SplitHostPort(address)
	plane := startFleet(t, "--scheduler", binary(t, "muster-scheduler"), "--metrics-port", port, "--agent-speed=30",
		"--nodes", file(t, "nodes.csv", "name,product\nn0,H100\nn1,H100\nn2,T4\n"))
	plane.run(t, "every rule and panel", func(c *cluster) {
		t := c.t
		// The exporter's labels clash with its target's, as under its own chart.
		p := runPrometheus(t, strings.Replace(hurried(t, "sandbox.yaml"), "127.0.0.1:9410", address, 1)+fmt.Sprintf(
			"  - {job_name: dcgm, scrape_interval: 1s, static_configs: [{targets: [%q], labels: {namespace: gpu, pod: dcgm-exporter-x}}]}\n", c.serveDCGM()))
		on := func(node string) string { return "nodeSelector: {kubernetes.io/hostname: " + node + "}" }
		c.apply("{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: vision}, spec: {quota: {gpu: 8}, budget: {gpuHours: 1000, period: Year}}}")
		c.submit(gang{name: "borrower", pods: 1, gpus: 8, spec: on("n0")}, gang{name: "legacy", pods: 1, gpus: 8, spec: on("n2")},
			gang{name: "notebook", pods: 1, gpus: 4, spec: on("n1"), keys: `sandbox.muster.dev/gpu-use: "0"`},
			gang{name: "lost", pods: 1, gpus: 1, keys: "muster.dev/queue: made-up"})
		// A rate needs a sample from before.
		p.await(t, `muster_queue_allocated_gpus{queue="default"} == 20 and on () muster_gang_wait_seconds_count{queue="vision"}`)
		c.submit(gang{name: "train", pods: 1, gpus: 8, spec: on("n0") + ", priorityClassName: urgent", keys: `muster.dev/queue: vision, sandbox.muster.dev/gpu-use: "80"`})

		for query, want := range map[string]string{
			"cluster:muster_allocation:ratio":                                 "20 / 24",
			"cluster:muster_utilization:ratio":                                "(8 * 0.8 + 8 * 0.5) / 20",
			"cluster:muster_idle:ratio":                                       "4 / 20",
			`muster_queue_used_gpus{queue="vision"}`:                          "6.4",
			`queue:muster_power:watts{queue="vision"}`:                        "8 * (70 + 6.3 * 80)",
			`queue:muster_power:watts{queue="default"}`:                       "4 * 70 + 8 * 60",
			"count(gpu:muster_utilization:ratio)":                             "24",
			`muster_evictions_total{reason="Reclaimed"}`:                      "1",
			"muster_gpu_reuse_seconds_count":                                  "8",
			"muster_unqueued_gangs":                                           "1",
			`absent(muster_queue_waiting_gangs{queue="made-up"})`:             "1",
			`count(ALERTS{alertstate="firing"})`:                              "5",
			`count(ALERTS{alertname="MusterGPUUnderused", pod="notebook-0"})`: "4",
		} {
			p.await(t, fmt.Sprintf("abs(%s - (%s)) < 1e-6", query, want))
		}
		alerts, err := p.api(t).Alerts(t.Context())
		check(t, err)
		contains(t, fmt.Sprint(alerts), "GPU 0 of n2 is at 90 °C.", "Pod "+c.namespace+"/notebook-0 has worked GPU 3 of n1 under 30%")

		for _, rule := range shippedRules(t) {
			if rule.Record != "" {
				p.await(t, rule.Record)
			}
		}
		loaded, err := p.api(t).Rules(t.Context(), nil)
		check(t, err)
		for _, group := range loaded.Groups {
			for _, rule := range group.Rules {
				if alert, ok := rule.(promapi.AlertingRule); ok && alert.Health != promapi.RuleHealthGood {
					t.Errorf("%s is %s: %s", alert.Name, alert.Health, alert.LastError)
				}
			}
		}
		// The tales of the alerts make their series up, so the names are checked here. A healthy node has no overdue report.
		for _, name := range regexp.MustCompile(`[ (]muster_\w+`).FindAllString(read(t, "../deploy/monitoring/rules.yaml"), -1) {
			name = name[1:]
			if strings.Contains(name, "_mig_") || name == "muster_node_report_overdue_seconds" {
				contains(t, read(t, "../docs/reference/metrics.md"), "`"+name+"`")
			} else {
				p.await(t, name)
			}
		}

		var dashboard struct {
			Panels []struct{ Targets []struct{ Expr string } }
		}
		check(t, json.Unmarshal([]byte(read(t, "../deploy/monitoring/grafana.json")), &dashboard))
		for _, panel := range dashboard.Panels {
			for _, target := range panel.Targets {
				p.await(t, strings.NewReplacer("$queue", "(vision|default)", "$__rate_interval", "10m").Replace(target.Expr))
			}
		}

		// With no price or intensity, there is no carbon or cost. A queue that has just begun has no row until its counter has risen.
		rows := regexp.MustCompile(`\ndefault,[^,]+,[^,]+(,[\d.]+){5},,,\nvision,[^,]+,[^,]+(,[\d.]+){5},,,\n$`)
		eventually(t, "each queue has figures", func() bool {
			out, notes := askUsage(t, 0, "--prometheus", "http://"+p.address, "-o", "csv")
			contains(t, notes, "less history than was asked for")
			return rows.MatchString(out)
		})
		_, refusal := askUsage(t, 1, "--prometheus", "monitoring/prometheus:web", "--kubeconfig", c.admin, "--as", "nobody")
		contains(t, refusal, `cannot get resource "services/proxy"`)
	})
}

// spanCollector is an OTLP collector.
type spanCollector struct {
	collector.UnimplementedTraceServiceServer
	mu    sync.Mutex
	spans map[string]*tracepb.Span
	text  string
}

func (c *spanCollector) Export(_ context.Context, request *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text += request.String()
	for _, resource := range request.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			for _, span := range scope.Spans {
				c.spans[span.Name] = span
			}
		}
	}
	return &collector.ExportTraceServiceResponse{}, nil
}

func (c *spanCollector) expectGang(t testing.TB, name string) {
	t.Helper()
	eventually(t, "the collector has four spans", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.spans) == 4
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	contains(t, c.text, `"muster-scheduler"`, `"muster.gang"`, `"`+name+`"`)
	whole := c.spans["gang"]
	at := whole.GetStartTimeUnixNano()
	for _, part := range []string{"wait", "plan", "bind"} {
		span := c.spans[part]
		if !slices.Equal(span.GetParentSpanId(), whole.GetSpanId()) || span.GetEndTimeUnixNano() <= at || span.GetStatus().GetCode() == tracepb.Status_STATUS_CODE_ERROR {
			t.Fatalf("%s does not follow on in %v", part, slices.Collect(maps.Values(c.spans)))
		}
		at = span.EndTimeUnixNano
	}
}

// poseAs makes a pod by which Prometheus discovers a server on loopback.
func (c *cluster) poseAs(name, component, portName, address string) {
	c.t.Helper()
	_, port, _ := net.SplitHostPort(address)
	c.apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: %s}},
  spec: {nodeName: n0, containers: [{name: main, image: none, ports: [{name: %s, containerPort: %s}, {name: other, containerPort: 1, protocol: UDP}]}]}}`, name, component, portName, port))
	eventually(c.t, name+" runs", func() bool { return !pending(c.pods(name)[0]) })
	c.patch(name, `{"status": {"podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]}}`, "status")
}

func TestMonitoringTwoReplicas(t *testing.T) {
	findPrometheus(t)
	startControlPlane(t).run(t, "found, scraped with a token, counted once and traced", func(c *cluster) {
		t := c.t
		c.fleet(1, 2)
		// Without the operator's CRDs, only its account and rights can be applied.
		rights, _, _ := strings.Cut(read(t, "../deploy/monitoring/operator/monitors.yaml"), "---\napiVersion: monitoring.coreos.com")
		check(t, c.applyIn(t.Context(), metav1.NamespaceSystem, rights))
		token, err := c.client.CoreV1().ServiceAccounts(metav1.NamespaceSystem).CreateToken(t.Context(), "muster-metrics", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		check(t, err)
		p := runPrometheus(t, strings.NewReplacer(
			"/var/run/secrets/kubernetes.io/serviceaccount/token", strconv.Quote(file(t, "token", token.Status.Token)),
			"namespaces: {names: [kube-system]}", fmt.Sprintf("namespaces: {names: [%s]}\n        kubeconfig_file: %q", c.namespace, c.admin),
		).Replace(hurried(t, "scrape.yaml")))

		spans, server := &spanCollector{spans: map[string]*tracepb.Span{}}, grpc.NewServer()
		collector.RegisterTraceServiceServer(server, spans)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		go func() { _ = server.Serve(listener) }() // It reports the stop.
		defer server.Stop()
		replica := func(name string) (s *scheduler, leads string) {
			address := vacantAddress()
			_, port, _ := net.SplitHostPort(address)
			c.poseAs(name, "scheduler", "https", address)
			return c.schedule("", "--leader-elect", "--leader-elect-retry-period=200ms", "--bind-address=127.0.0.1", "--secure-port", port, "--otlp-endpoint", "http://"+listener.Addr().String(),
				"--authentication-kubeconfig", c.kubeconfig, "--authorization-kubeconfig", c.kubeconfig), fmt.Sprintf("muster_leader{instance=%q}", address)
		}
		first, firstLeads := replica("first")
		c.submit(gang{name: "train", pods: 2, gpus: 4})
		c.bound("train", 2)
		_, secondLeads := replica("second")
		agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintln(w, `muster_gpu_power_watts{gpu="0",uuid="a"} 70`)
		}))
		defer agent.Close()
		c.poseAs("agent", "agent", "metrics", agent.Listener.Addr().String())

		spans.expectGang(t, "train")
		const once = "sum(muster_queue_allocated_gpus) == 8 and sum(muster_capacity_gpus) == 16 and cluster:muster_allocation:ratio == 0.5"
		p.await(t, once+" and on () "+firstLeads+" == 1 and on () "+secondLeads+" == 0")
		p.await(t, `gpu:muster_power:watts{node="n0"} and on (node) up{job="muster-agent"} and on () count(up) == 3`)
		check(t, first.Process.Signal(os.Interrupt))
		p.await(t, once+" and on () "+secondLeads+" == 1 unless on () "+firstLeads)
	})
}
