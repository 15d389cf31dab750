package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"text/template"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	externalmetrics "k8s.io/metrics/pkg/apis/external_metrics/v1beta1"
	"sigs.k8s.io/yaml"
)

// prometheus is a real one.
type prometheus struct{ address string }

// findPrometheus returns the program that MUSTER_PROMETHEUS names, or else that on PATH.
func findPrometheus(t testing.TB) string {
	t.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv("MUSTER_PROMETHEUS"), "prometheus"))
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("prometheus is not on PATH")
	}
	check(t, err)
	return path
}

// startPrometheus has one scrape the agents, and model servers that the test plays, and apply the rules of
// manifests/serving/monitoring.yaml, at that interval.
func startPrometheus(t testing.TB, interval string, modelServers func(io.Writer), agents ...*agent) *prometheus {
	t.Helper()
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { modelServers(w) }))
	t.Cleanup(exporter.Close)
	targets := []string{exporter.Listener.Addr().String()}
	for _, a := range agents {
		targets = append(targets, a.address())
	}
	_, shipped, _ := strings.Cut(read(t, "../manifests/serving/monitoring.yaml"), "---\n")
	var rule struct{ Spec json.RawMessage }
	check(t, yaml.Unmarshal([]byte(strings.ReplaceAll(shipped, "interval: 15s", "interval: "+interval)), &rule))
	rules, err := yaml.JSONToYAML(rule.Spec)
	check(t, err)
	config := fmt.Sprintf("{rule_files: [%q], scrape_configs: [{job_name: all, scrape_interval: %s, honor_labels: true, static_configs: [{targets: ['%s']}]}]}",
		file(t, "rules.yaml", string(rules)), interval, strings.Join(targets, "', '"))
	return runPrometheus(t, config)
}

// vacantAddress is for a program that, given port 0, does not say which it took.
func vacantAddress() string {
	vacant := httptest.NewUnstartedServer(nil)
	defer vacant.Close()
	return vacant.Listener.Addr().String()
}

func runPrometheus(t testing.TB, config string, flags ...string) *prometheus {
	t.Helper()
	log, err := os.Create(file(t, "log", ""))
	check(t, err)
	defer log.Close()
	p := &prometheus{vacantAddress()}
	cmd := exec.Command(findPrometheus(t), append(flags, "--config.file", file(t, "prometheus.yaml", config), "--storage.tsdb.path", t.TempDir(), "--web.listen-address", p.address)...)
	cmd.Stderr = log
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if t.Failed() {
			t.Logf("the log of Prometheus:\n%s", read(t, log.Name()))
		}
	})
	p.await(t, "vector(1)")
	return p
}

// query returns the value of each series in the result.
func (p *prometheus) query(query string) (values []string, err error) {
	response, err := http.PostForm("http://"+p.address+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct {
			Result []struct{ Value [2]json.Number }
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Error != "" {
		return nil, fmt.Errorf("%s: %s %s", query, response.Status, answer.Error)
	}
	for _, series := range answer.Data.Result {
		values = append(values, series.Value[1].String())
	}
	return values, nil
}

func (p *prometheus) await(t testing.TB, query string) {
	t.Helper()
	eventually(t, "Prometheus has "+query, func() bool {
		values, _ := p.query(query) // It refuses while it starts.
		return len(values) > 0
	})
}

// serveExternalMetrics stands in for prometheus-adapter, with the rule of manifests/serving/adapter-config.yaml.
func (c *cluster) serveExternalMetrics(p *prometheus) {
	c.t.Helper()
	var config struct {
		ExternalRules [1]struct {
			SeriesQuery, MetricsQuery string
			Name                      struct{ As string }
		}
	}
	check(c.t, yaml.Unmarshal([]byte(read(c.t, "../manifests/serving/adapter-config.yaml")), &config))
	rule, version := config.ExternalRules[0], externalmetrics.SchemeGroupVersion
	metricsQuery, err := template.New("").Delims("<<", ">>").Parse(rule.MetricsQuery)
	check(c.t, err)

	mux, root := http.NewServeMux(), "/apis/"+version.String()
	mux.HandleFunc(root, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": %q, "resources": []}`, version)
	})
	mux.HandleFunc(root+"/namespaces/{namespace}/"+rule.Name.As, func(w http.ResponseWriter, r *http.Request) {
		var query bytes.Buffer
		label, value, _ := strings.Cut(r.FormValue("labelSelector"), "=")
		_ = metricsQuery.Execute(&query, map[string]string{"Series": rule.SeriesQuery, "LabelMatchers": fmt.Sprintf("namespace=%q,%s=%q", r.PathValue("namespace"), label, value)})
		values, err := p.query(query.String())
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		list := externalmetrics.ExternalMetricValueList{TypeMeta: metav1.TypeMeta{APIVersion: version.String(), Kind: "ExternalMetricValueList"}}
		for _, value := range values {
			list.Items = append(list.Items, externalmetrics.ExternalMetricValue{MetricName: rule.Name.As, Timestamp: metav1.Now(), Value: resource.MustParse(value)})
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(list)
	})
	adapter := httptest.NewTLSServer(mux)
	c.t.Cleanup(adapter.Close)
	c.registerExternalMetrics(adapter.Listener.Addr().String())
}

// registerExternalMetrics has the API server pass that API on to an address on loopback.
func (c *cluster) registerExternalMetrics(address string) {
	c.t.Helper()
	host, port, _ := strings.Cut(address, ":")
	version := externalmetrics.SchemeGroupVersion
	name := version.Version + "." + version.Group
	c.apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: adapter}, spec: {type: ExternalName, externalName: %s}}
---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: %s}, spec: {group: %s, version: %s, groupPriorityMinimum: 100, versionPriority: 100,
  insecureSkipTLSVerify: true, service: {namespace: %s, name: adapter, port: %s}}}`, host, name, version.Group, version.Version, c.namespace, port))
	c.t.Cleanup(func() {
		services := schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
		check(c.t, c.dynamic.Resource(services).Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
	eventually(c.t, "the adapter is registered", func() bool {
		return c.client.RESTClient().Get().AbsPath("/apis", version.String()).MaxRetries(0).Do(c.t.Context()).Error() == nil
	})
}
