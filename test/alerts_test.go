package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// inTales spells out the labels of a GPU: AGENT(n) as the agent gives them, and DCGM(n) as dcgm-exporter does.
func inTales(text string) string {
	text = regexp.MustCompile(`AGENT\((\d)\)`).ReplaceAllString(text, `gpu="$1", node="n", uuid="GPU-$1"`)
	return regexp.MustCompile(`DCGM\((\d)\)`).ReplaceAllString(text, `gpu="$1", Hostname="n", UUID="GPU-$1"`)
}

// Each tale lasts 100 minutes, and has a leader unless it says otherwise. An alert that is not listed must stay quiet.
var alertTales = map[string]struct {
	tale  string
	fires []string
}{
	"a GPU that is held and little used, and not one that is free, at 30%, or only pauses": {`
		muster_gpu_utilization_ratio{AGENT(0)} 0.9:20m 0.2:20m 0.9:2h
		muster_gpu_utilization_ratio{AGENT(1)} 0:2h
		muster_gpu_utilization_ratio{AGENT(2)} 0.3:2h
		muster_gpu_utilization_ratio{AGENT(3)} 0.9:20m 0:9m 0.9:2h
		muster_gpu_pod_share_ratio{AGENT(0), namespace="a", pod="p"} 1:2h
		muster_gpu_pod_share_ratio{AGENT(2), namespace="a", pod="p"} 1:2h
		muster_gpu_pod_share_ratio{AGENT(3), namespace="a", pod="p"} 1:2h
		DCGM_FI_DEV_GPU_TEMP{DCGM(0), namespace="a", pod="p"} 40:2h
		DCGM_FI_DEV_GPU_UTIL{DCGM(0), namespace="a", pod="p"} 0:2h`,
		[]string{`MusterGPUUnderused{gpu="0", namespace="a", node="n", pod="p", uuid="GPU-0"} 32-39.5`}},
	"a MIG instance goes by its own figure": {`
		muster_gpu_mig_utilization_ratio{AGENT(0), mig="x"} 0.5:2h
		muster_gpu_mig_utilization_ratio{AGENT(0), mig="y"} 0:2h
		muster_gpu_mig_pod_share_ratio{AGENT(0), mig="x", namespace="a", pod="busy"} 1:2h
		muster_gpu_mig_pod_share_ratio{AGENT(0), mig="y", namespace="a", pod="idle"} 1:20m
		DCGM_FI_DEV_GPU_TEMP{DCGM(1), GPU_I_ID="1"} 40:2h
		DCGM_FI_DEV_GPU_TEMP{DCGM(1), GPU_I_ID="2"} 40:2h
		DCGM_FI_PROF_GR_ENGINE_ACTIVE{DCGM(1), GPU_I_ID="1", namespace="b", pod="busy"} 0.5:2h
		DCGM_FI_PROF_GR_ENGINE_ACTIVE{DCGM(1), GPU_I_ID="2", namespace="b", pod="idle"} 0:20m`,
		[]string{
			`MusterGPUUnderused{gpu="0", namespace="a", node="n", pod="idle", uuid="GPU-0"} 10-19.5`,
			`MusterGPUUnderused{gpu="1", namespace="b", node="n", pod="idle", uuid="GPU-1"} 10-19.5`,
		}},
	"dcgm-exporter's own pod holds no GPU": {`
		DCGM_FI_DEV_GPU_TEMP{DCGM(0)} 40:2h
		DCGM_FI_DEV_GPU_TEMP{DCGM(1)} 40:2h
		DCGM_FI_DEV_GPU_UTIL{DCGM(0), namespace="gpu", pod="nvidia-dcgm-exporter-x", exported_namespace="a", exported_pod="p"} 29:30m
		DCGM_FI_DEV_GPU_UTIL{DCGM(1), namespace="gpu", pod="nvidia-dcgm-exporter-x"} 0:2h`,
		[]string{`MusterGPUUnderused{gpu="0", namespace="a", node="n", pod="p", uuid="GPU-0"} 10-29.5`}},
	"heat, once for each GPU, under each way to name a node": {`
		muster_gpu_temperature_celsius{AGENT(0)} 85:10m 86:10m 60:2h
		DCGM_FI_DEV_GPU_TEMP{DCGM(0)} 85:10m 87:10m 60:2h
		DCGM_FI_DEV_GPU_TEMP{DCGM(1)} 90:5m 60:2h
		DCGM_FI_DEV_GPU_TEMP{gpu="2", hostname="n", UUID="GPU-2"} 90:5m 60:2h
		DCGM_FI_DEV_GPU_TEMP{gpu="3", Hostname="dcgm-exporter-x", node="n", UUID="GPU-3"} 90:5m 60:2h
		muster_gpu_temperature_celsius{AGENT(4)} 60:10m 90:30s 60:2h`,
		[]string{`MusterGPUHot{AGENT(0)} 11-19.5`, `MusterGPUHot{AGENT(1)} 1-4.5`, `MusterGPUHot{AGENT(2)} 1-4.5`, `MusterGPUHot{AGENT(3)} 1-4.5`}},
	"new errors on an NVLink, and not old ones or a reset": {`
		muster_gpu_nvlink_errors_total{AGENT(0), link="3"} 5:20m 6:2h
		muster_gpu_nvlink_errors_total{AGENT(1), link="3"} 900:20m 0:2h
		DCGM_FI_DEV_GPU_TEMP{DCGM(0)} 40:2h
		DCGM_FI_DEV_GPU_TEMP{DCGM(2)} 40:2h
		DCGM_FI_DEV_GPU_TEMP{DCGM(3)} 40:2h
		DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL{DCGM(0)} 5:20m 6:2h
		DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL{DCGM(2)} 5:30m 6:2h
		DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL{DCGM(3)} 5:2h
		DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL{DCGM(3)} 0:40m 1:2h`,
		[]string{`MusterNVLinkErrors{AGENT(0)} 20-29.5`, `MusterNVLinkErrors{AGENT(2)} 30-39.5`, `MusterNVLinkErrors{AGENT(3)} 40-49.5`}},
	"a link that was up, for as long as it is down, and not one that never was": {`
		muster_gpu_nvlink_up{AGENT(0), link="0"} 1:10m 0:80m 1:2h
		muster_gpu_nvlink_up{AGENT(0), link="1"} 1:2h
		muster_gpu_nvlink_up{AGENT(1), link="0"} 0:10m _:5m 0:2h
		muster_gpu_nvlink_up{AGENT(1), link="1"} 1:10m _:5m 1:2h`,
		[]string{`MusterNVLinkDown{AGENT(0)} 12-89.5`}},
	"a link that was down from the start, where the agent misses it": {`
		muster_gpu_nvlink_up{AGENT(0), link="0"} 1:2h
		muster_gpu_nvlink_up{AGENT(1), link="0"} 0:30m 1:2h
		muster_gpu_nvlink_up{AGENT(2), link="0"} 0:2h
		muster_gpu_health{AGENT(1), state="degraded"} 1:30m 0:2h
		muster_gpu_health{AGENT(2), state="degraded"} 0:2h`,
		[]string{`MusterNVLinkDown{AGENT(1)} 2-29.5`}},
	"traffic that falls on a busy GPU, and not on one that rests or has a new pod": {`
		DCGM_FI_DEV_GPU_TEMP{DCGM(0)} 40:2h
		DCGM_FI_DEV_GPU_TEMP{DCGM(1)} 40:2h
		DCGM_FI_DEV_GPU_TEMP{DCGM(2)} 40:2h
		DCGM_FI_DEV_GPU_UTIL{DCGM(0)} 95:2h
		DCGM_FI_DEV_GPU_UTIL{DCGM(1)} 95:60m 0:2h
		DCGM_FI_DEV_GPU_UTIL{DCGM(2)} 95:2h
		DCGM_FI_PROF_NVLINK_TX_BYTES{DCGM(0), pod="p"} 1e11:60m 3e10:20m 1e11:2h
		DCGM_FI_PROF_NVLINK_TX_BYTES{DCGM(1), pod="p"} 1e11:60m 0:2h
		DCGM_FI_PROF_NVLINK_TX_BYTES{DCGM(2), pod="p"} 1e11:60m
		DCGM_FI_PROF_NVLINK_TX_BYTES{DCGM(2), pod="q"} _:60m 0:2h`,
		[]string{`MusterNVLinkSlow{AGENT(0)} 73.5-81`}},
	"a queue far below its share, through a failover, and not one that only has a backlog": {`
		muster_queue_oldest_wait_seconds{queue="poor", instance="a"} 0:10m +1:20m
		muster_queue_entitlement_gpus{queue="poor", instance="a"} 64:30m
		muster_queue_allocated_gpus{queue="poor", instance="a"} 8:30m
		muster_queue_oldest_wait_seconds{queue="poor", instance="b"} _:29m 1200:2h
		muster_queue_entitlement_gpus{queue="poor", instance="b"} _:29m 64:2h
		muster_queue_allocated_gpus{queue="poor", instance="b"} _:29m 8:31m 40:2h
		muster_queue_oldest_wait_seconds{queue="busy"} +1:2h
		muster_queue_entitlement_gpus{queue="busy"} 64:2h
		muster_queue_allocated_gpus{queue="busy"} 60:2h
		muster_queue_oldest_wait_seconds{queue="keeps"} 0:2h
		muster_queue_entitlement_gpus{queue="keeps"} 64:2h
		muster_queue_allocated_gpus{queue="keeps"} 0:2h`,
		[]string{`MusterQueueStarved{queue="poor"} 40.5-59.5`}},
	"quota that does not come back": {`
		muster_queue_overdue_seconds{queue="a"} 0:10m +1:10m 0:2h
		muster_queue_overdue_seconds{queue="b"} 0:10m +1:2m 0:2h`,
		[]string{`MusterQuotaOverdue{queue="a"} 15.5-19.5`}},
	"a budget that runs low, until it is renewed": {`
		muster_queue_budget_gpu_hours{queue="a"} 100:2h
		muster_queue_spent_gpu_hours{queue="a"} 79:10m 81:10m 0:2h`,
		[]string{`MusterBudgetLow{queue="a"} 10-19.5`}},
	"a burst of evictions, and not a trickle or a restart": {`
		muster_evictions_total{reason="Reclaimed"} +0.02:30m 0:2h
		muster_evictions_total{reason="Preempted"} 500:30m 0:20m 40:2h`,
		[]string{`MusterEvictionStorm{} 50-59.5`}},
	"a full quarantine": {`muster_unquarantined_gpus 0:10m 2:10m 0:10m 2:4m 0:2h`, []string{`MusterQuarantineFull{} 15-19.5`}},
	"an agent that does not write, answer or sample, and not one that restarts": {`
		muster_node_report_overdue_seconds{node="unheard"} _:10m +1:10m
		up{job="muster-agent", node="unheard"} 1:10m 0:10m 1:2h
		muster_node_report_overdue_seconds{node="gone"} _:20m +1:10m
		up{job="muster-agent", node="down"} 1:30m 0:10m 1:2h
		up{job="muster-agent", node="restarts"} 1:30m 0:3m 1:2h
		up{job="other", node="other"} 0:2h
		muster_agent_last_sample_timestamp_seconds{node="stuck"} @ +1:40m +0:10m`,
		[]string{
			`MusterAgentSilent{node="down"} 35-39.5`, `MusterAgentSilent{node="gone"} 25-29.5`,
			`MusterAgentSilent{node="stuck"} 47.5-49.5`, `MusterAgentSilent{node="unheard"} 15-19.5`,
		}},
	"only standbys, or no scheduler at all, and not a failover": {`
		muster_leader{instance="a"} 1:10m _:1m 0:49m
		muster_leader{instance="b"} 0:11m 1:19m 0:10m 1:20m _:10m 1:2h`,
		[]string{`MusterNoLeader{} 32-39.5`, `MusterNoLeader{} 62-69.5`}},
}

func TestShippedRules(t *testing.T) {
	a, unfired := startArchive(t), map[string]bool{}
	for _, rule := range a.rules {
		if rule.Alert != "" {
			unfired[rule.Alert] = true
			if rule.Labels["severity"] == "" || rule.Annotations["summary"] == "" || rule.Annotations["description"] == "" {
				t.Errorf("%s must say how grave it is, what happened and what to do", rule.Alert)
			}
			contains(t, read(t, "../docs/reference/metrics.md"), "`"+rule.Alert+"`")
		}
	}
	for name, tc := range alertTales {
		var want []string
		for _, alert := range tc.fires {
			want = append(want, inTales(alert))
			name, _, _ := strings.Cut(alert, "{")
			delete(unfired, name)
		}
		t.Run(name, func(t *testing.T) {
			if !strings.Contains(tc.tale, "muster_leader") {
				tc.tale += "\nmuster_leader 1:2h"
			}
			a.tell(t, 100*time.Minute, inTales(tc.tale))
			if diff := cmp.Diff(want, a.alerts(t)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
	if len(unfired) > 0 {
		t.Errorf("no tale fires %v", unfired)
	}

	// Of the node's 4 GPUs, vision works 2 at 90% and speech leaves 1 idle.
	const scheduler = `
		muster_capacity_gpus{product="H100"} 4:1h
		muster_queue_allocated_gpus{queue="vision"} 2:1h
		muster_queue_allocated_gpus{queue="speech"} 1:1h
		muster_node_allocated_gpus{node="n", queue="vision", measured="MEASURED"} 2:1h
		muster_node_allocated_gpus{node="n", queue="speech", measured="MEASURED"} 1:1h
		muster_gpu_reuse_seconds_bucket{le="60"} +0.9:1h
		muster_gpu_reuse_seconds_bucket{le="120"} +1:1h
		muster_gpu_reuse_seconds_bucket{le="+Inf"} +1:1h
`
	unmeasured, measured := strings.ReplaceAll(scheduler, "MEASURED", "false"), strings.ReplaceAll(scheduler, "MEASURED", "true")+`
		muster_queue_measured_gpus{queue="vision"} 2:1h
		muster_queue_used_gpus{queue="vision"} 1.8:1h
		muster_queue_idle_gpus{queue="vision"} 0:1h
		muster_queue_measured_gpus{queue="speech"} 1:1h
		muster_queue_used_gpus{queue="speech"} 0:1h
		muster_queue_idle_gpus{queue="speech"} 1:1h
`
	var agent, dcgm string
	for i, use := range []float64{90, 90, 0, 0} {
		agent += fmt.Sprintf("muster_gpu_utilization_ratio{AGENT(%[1]d)} %[2]v:1h\nmuster_gpu_power_watts{AGENT(%[1]d)} %[3]v:1h\n", i, use/100, 100+5*use)
		dcgm += fmt.Sprintf("DCGM_FI_DEV_GPU_UTIL{DCGM(%[1]d)} %[2]v:1h\nDCGM_FI_DEV_POWER_USAGE{DCGM(%[1]d)} %[3]v:1h\nDCGM_FI_DEV_GPU_TEMP{DCGM(%[1]d)} 40:1h\n", i, use, 100+5*use)
	}
	twice := func(tale string) string { return tale + strings.ReplaceAll(tale, "{", `{job="again", `) }
	for name, tc := range map[string]struct{ tale, want string }{
		"from the agent":                 {measured + agent, "0.75 0.6 0.333 90 1200 0"},
		"from dcgm-exporter":             {unmeasured + dcgm, "0.75 0.6 0.333 90 1200 0.6"},
		"from both, each scraped twice":  {twice(measured + agent + dcgm), "0.75 0.6 0.333 90 1200 0"},
		"from neither, and so not known": {unmeasured, "0.75 - - 90 - -"},
	} {
		t.Run("the goals "+name, func(t *testing.T) {
			a.tell(t, 10*time.Minute, inTales(tc.tale))
			got := slices.Repeat([]string{"-"}, 6)
			for i, query := range []string{
				"cluster:muster_allocation:ratio", "cluster:muster_utilization:ratio", "cluster:muster_idle:ratio", "cluster:muster_gpu_reuse_seconds:p95_1h",
				"sum(queue:muster_power:watts)", `queue:muster_used:gpus{queue="speech"}`,
			} {
				for _, s := range a.evaluate(t, "round("+query+", 0.001)", a.to, a.to) {
					got[i] = s.Values[0].Value.String()
				}
			}
			if got := strings.Join(got, " "); got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		})
	}
}
