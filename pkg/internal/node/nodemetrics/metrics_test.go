package nodemetrics

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/monitor"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

func snapshotOf(gpus ...telemetry.GPU) monitor.Snapshot {
	s := monitor.Snapshot{Reading: telemetry.Reading{GPUs: gpus}, Status: v1alpha1.GPUNodeStatus{Heartbeat: metav1.Unix(100, 0)}}
	for _, gpu := range gpus {
		s.Status.GPUs = append(s.Status.GPUs, gpu.GPU)
	}
	return s
}

func scrape(m *Metrics) string {
	response := httptest.NewRecorder()
	m.Handler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return strings.Join(regexp.MustCompile(`(?m)^muster_.*\n`).FindAllString(response.Body.String(), -1), "")
}

// full has every figure.
func full() *Metrics {
	s := snapshotOf(telemetry.GPU{
		GPU: v1alpha1.GPU{
			UUID: "a", Product: "H\xff", BusID: "b", Memory: new(resource.MustParse("2Ki")),
			MIG: []v1alpha1.MIGInstance{{UUID: "m", Profile: "3g.40gb"}, {UUID: "n", Profile: "1g.10gb"}}, Health: v1alpha1.Health{State: v1alpha1.Degraded},
		},
		Utilization: new(telemetry.Percent(50)), MemoryUsed: new(telemetry.Bytes(1024)), Power: new(telemetry.Milliwatts(350500)),
		Energy: new(telemetry.Millijoules(2500)), Temperature: new(telemetry.Celsius(61)), Throttling: []telemetry.Throttle{telemetry.PowerCap},
		Slices: []telemetry.Slice{{Utilization: new(telemetry.Percent(25)), MemoryUsed: new(telemetry.Bytes(512))}, {}},
		Xids:   []telemetry.Xid{13, 13, 74, 79, 1 << 40}, CorrectedECC: new(uint64(3)), UncorrectedECC: new(uint64(1)),
		Rows:  &telemetry.Rows{Correctable: 4, Uncorrectable: 2, Pending: true},
		Links: []telemetry.Link{{Index: 0, Up: true, Errors: new(uint64(7))}, {Index: 1}},
	})
	s.Status.Driver = "580"
	s.Status.NICs = []v1alpha1.NIC{{Name: "ib", Health: v1alpha1.Health{State: v1alpha1.Healthy}}}
	s.Reading.NICs = []telemetry.NIC{{Ports: []telemetry.Port{{Number: 1, LinkLayer: "InfiniBand", Active: true, BitsPerSecond: 400e9, Downs: new(uint64(5)), Errors: new(uint64(6))}}}}
	s.Status.Pods = []v1alpha1.PodActivity{
		{Namespace: "t", Name: "p", Activity: v1alpha1.Starved, StarvedOf: v1alpha1.IO, Since: metav1.Unix(40, 0), Utilization: new(10)}, {Namespace: "t", Name: "q"},
	}
	held := []telemetry.Device{{GPU: "a", MIG: "m"}}
	s.Tenants = []telemetry.Tenant{
		{NamespacedName: types.NamespacedName{Namespace: "t", Name: "p"}, Devices: held, Stalled: map[v1alpha1.Input]time.Duration{v1alpha1.IO: 1500 * time.Millisecond}},
		{NamespacedName: types.NamespacedName{Namespace: "t", Name: "q"}, Devices: held},
	}
	m := New()
	m.Observe(s)
	m.Wrote(nil)
	m.Wrote(nil)
	m.Wrote(errors.New("away"))
	return m
}

func TestEveryFigure(t *testing.T) {
	const want = `muster_agent_last_sample_timestamp_seconds 100
muster_agent_unknowns 0
muster_agent_write_failures_total 1
muster_agent_writes_total 2
muster_gpu_ecc_errors_total{gpu="0",kind="corrected",uuid="a"} 3
muster_gpu_ecc_errors_total{gpu="0",kind="uncorrected",uuid="a"} 1
muster_gpu_energy_joules_total{gpu="0",uuid="a"} 2.5
muster_gpu_health{gpu="0",state="degraded",uuid="a"} 1
muster_gpu_health{gpu="0",state="failed",uuid="a"} 0
muster_gpu_health{gpu="0",state="healthy",uuid="a"} 0
muster_gpu_info{bus_id="b",driver="580",gpu="0",product="H?",uuid="a"} 1
muster_gpu_memory_bytes{gpu="0",uuid="a"} 2048
muster_gpu_memory_used_bytes{gpu="0",uuid="a"} 1024
muster_gpu_mig_info{gpu="0",mig="m",profile="3g.40gb",uuid="a"} 1
muster_gpu_mig_info{gpu="0",mig="n",profile="1g.10gb",uuid="a"} 1
muster_gpu_mig_memory_used_bytes{gpu="0",mig="m",uuid="a"} 512
muster_gpu_mig_pod_share_ratio{gpu="0",mig="m",namespace="t",pod="p",uuid="a"} 0.5
muster_gpu_mig_pod_share_ratio{gpu="0",mig="m",namespace="t",pod="q",uuid="a"} 0.5
muster_gpu_mig_utilization_ratio{gpu="0",mig="m",uuid="a"} 0.25
muster_gpu_nvlink_errors_total{gpu="0",link="0",uuid="a"} 7
muster_gpu_nvlink_up{gpu="0",link="0",uuid="a"} 1
muster_gpu_nvlink_up{gpu="0",link="1",uuid="a"} 0
muster_gpu_pod_activity{activity="busy",namespace="t",pod="p"} 0
muster_gpu_pod_activity{activity="idle",namespace="t",pod="p"} 0
muster_gpu_pod_activity{activity="starved",namespace="t",pod="p"} 1
muster_gpu_pod_activity_since_timestamp_seconds{namespace="t",pod="p"} 40
muster_gpu_pod_share_ratio{gpu="0",namespace="t",pod="p",uuid="a"} 0.375
muster_gpu_pod_share_ratio{gpu="0",namespace="t",pod="q",uuid="a"} 0.375
muster_gpu_pod_stalled_seconds_total{input="io",namespace="t",pod="p"} 1.5
muster_gpu_pod_starved{input="io",namespace="t",pod="p"} 1
muster_gpu_pod_utilization_ratio{namespace="t",pod="p"} 0.1
muster_gpu_power_watts{gpu="0",uuid="a"} 350.5
muster_gpu_remapped_rows{gpu="0",kind="corrected",uuid="a"} 4
muster_gpu_remapped_rows{gpu="0",kind="uncorrected",uuid="a"} 2
muster_gpu_row_remap_failed{gpu="0",uuid="a"} 0
muster_gpu_row_remap_pending{gpu="0",uuid="a"} 1
muster_gpu_temperature_celsius{gpu="0",uuid="a"} 61
muster_gpu_throttled{gpu="0",reason="power_cap",uuid="a"} 1
muster_gpu_utilization_ratio{gpu="0",uuid="a"} 0.5
muster_gpu_xids_total{class="degrading",gpu="0",uuid="a",xid="74"} 1
muster_gpu_xids_total{class="degrading",gpu="0",uuid="a",xid="other"} 1
muster_gpu_xids_total{class="fatal",gpu="0",uuid="a",xid="79"} 1
muster_gpu_xids_total{class="harmless",gpu="0",uuid="a",xid="13"} 2
muster_nic_health{nic="ib",state="degraded"} 0
muster_nic_health{nic="ib",state="failed"} 0
muster_nic_health{nic="ib",state="healthy"} 1
muster_nic_port_downs_total{link_layer="InfiniBand",nic="ib",port="1"} 5
muster_nic_port_errors_total{link_layer="InfiniBand",nic="ib",port="1"} 6
muster_nic_port_rate_bytes_per_second{link_layer="InfiniBand",nic="ib",port="1"} 5e+10
muster_nic_port_up{link_layer="InfiniBand",nic="ib",port="1"} 1
`
	m := full()
	if diff := cmp.Diff(want, scrape(m)); diff != "" {
		t.Error(diff)
	}
	if problems, err := testutil.GatherAndLint(m.registry); err != nil || len(problems) > 0 {
		t.Errorf("%v: %v", err, problems)
	}
}

func TestUnknownIsAbsent(t *testing.T) {
	m := New()
	m.Observe(snapshotOf(telemetry.GPU{}, telemetry.GPU{GPU: v1alpha1.GPU{Index: 1}, Fault: telemetry.Silent, Utilization: new(telemetry.Percent(0))}))
	if got := regexp.MustCompile(`muster_gpu_\w+`).FindAllString(scrape(m), -1); !cmp.Equal(got, []string{"muster_gpu_info", "muster_gpu_info"}) {
		t.Errorf("got %q", got)
	}
}

func TestSharesCountNothingTwice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		gpu := v1alpha1.GPU{UUID: "a"}
		devices := []telemetry.Device{{GPU: "a"}}
		for i, profile := range rapid.SliceOfN(rapid.SampledFrom([]string{"", "1g.10gb", "3g.40gb", "1c.2g.20gb"}), 0, 4).Draw(t, "profiles") {
			gpu.MIG = append(gpu.MIG, v1alpha1.MIGInstance{UUID: fmt.Sprint(i), Profile: profile})
			devices = append(devices, telemetry.Device{GPU: "a", MIG: fmt.Sprint(i)})
		}
		s, held := snapshotOf(telemetry.GPU{GPU: gpu}), map[string]bool{}
		for i, own := range rapid.SliceOfN(rapid.SliceOfNDistinct(rapid.SampledFrom(devices), 1, len(devices), rapid.ID), 1, 5).Draw(t, "pods") {
			s.Tenants = append(s.Tenants, telemetry.Tenant{NamespacedName: types.NamespacedName{Name: fmt.Sprint(i)}, Devices: own})
			for _, device := range own {
				held[device.MIG] = true
			}
		}
		m := New()
		m.Observe(s)
		families, err := m.registry.Gather()
		if err != nil {
			t.Fatal(err)
		}
		var sum float64
		for _, family := range families {
			if family.GetName() == "muster_gpu_pod_share_ratio" {
				for _, series := range family.Metric {
					sum += series.GetGauge().GetValue()
				}
			}
		}
		if allHeld := held[""] || len(held) == len(gpu.MIG); sum <= 0 || sum > 1+1e-9 || allHeld != (math.Abs(sum-1) < 1e-9) {
			t.Fatalf("the shares add up to %v", sum)
		}
	})
}
