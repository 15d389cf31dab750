// Package nodemetrics serves the agent's latest sample to Prometheus. A scrape never reaches the driver.
package nodemetrics

import (
	"net/http"
	"strconv"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/muster-scheduler/muster/pkg/internal/node/monitor"
	"github.com/muster-scheduler/muster/pkg/internal/series"
)

// maxXid is well above every code that NVIDIA has given out. It keeps a confused driver from making endless series.
const maxXid = 255

var catalog series.Catalog

// Reference returns a table of the metrics, in Markdown.
func Reference() string { return catalog.Markdown() }

var (
	sampled  = catalog.Gauge("muster_agent_last_sample_timestamp_seconds", "When the node was last read.")
	unknowns = catalog.Gauge("muster_agent_unknowns", "The number of things that the agent cannot see. The GPUNode names them.")

	newWrites   = catalog.Tally("muster_agent_writes_total", "Writes of the GPUNode that succeeded.")
	newFailures = catalog.Tally("muster_agent_write_failures_total", "Attempts to write the GPUNode that failed.")
	newXids     = catalog.Tally("muster_gpu_xids_total", "Errors that the driver has reported since the agent started. A series appears with its first Xid.", ofGPU("xid", "class")...)
)

// Metrics is one node's figures.
type Metrics struct {
	registry         *prometheus.Registry
	latest           atomic.Pointer[monitor.Snapshot]
	xids             *prometheus.CounterVec
	writes, failures prometheus.Counter
}

// New returns metrics that have no sample yet.
func New() *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry(), xids: newXids(), writes: newWrites().WithLabelValues(), failures: newFailures().WithLabelValues()}
	m.registry.MustRegister(m.xids, m.writes, m.failures, prometheus.CollectorFunc(m.collect), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Handler serves a scrape. One series that is amiss does not cost the others.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// Observe must be given every sample once, since each has only the Xids that are new.
func (m *Metrics) Observe(snapshot monitor.Snapshot) {
	for _, gpu := range snapshot.Reading.GPUs {
		for _, xid := range gpu.Xids {
			code := "other"
			if xid <= maxXid {
				code = strconv.Itoa(int(xid))
			}
			m.xids.WithLabelValues(scope{}.gpu(gpu.GPU).with(code, string(monitor.GravityOf(xid))).labels...).Inc()
		}
	}
	m.latest.Store(&snapshot)
}

// Wrote counts an attempt to write the GPUNode.
func (m *Metrics) Wrote(err error) {
	if err != nil {
		m.failures.Inc()
	} else {
		m.writes.Inc()
	}
}

func (m *Metrics) collect(out chan<- prometheus.Metric) {
	snapshot := m.latest.Load()
	if snapshot == nil {
		return
	}
	node, status := scope{out: out}, snapshot.Status
	node.put(sampled, float64(status.Heartbeat.Unix()))
	node.put(unknowns, float64(len(status.Unknown)))
	for i, gpu := range status.GPUs {
		s := node.gpu(gpu)
		s.with(gpu.Product, gpu.BusID, status.Driver).put(gpuInfo, 1)
		oneOf(s, gpuHealth, gpu.Health.State, healthStates)
		collectGPU(s, &snapshot.Reading.GPUs[i])
		collectShares(s, gpu, snapshot.Tenants)
	}
	for i, nic := range status.NICs {
		collectNIC(node.with(nic.Name), nic.Health, snapshot.Reading.NICs[i].Ports)
	}
	for _, pod := range status.Pods {
		collectPod(node.with(pod.Namespace, pod.Name), pod)
	}
	for _, tenant := range snapshot.Tenants {
		for input, total := range tenant.Stalled {
			node.with(tenant.Namespace, tenant.Name, lower(input)).put(podStalled, total.Seconds())
		}
	}
}
