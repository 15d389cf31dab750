package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

// gap is a source that an agent cannot reach.
type gap struct {
	reason reason
	source v1alpha1.Source
	fix    func(*facts, machine) string
}

func always(fix string) func(*facts, machine) string {
	return func(*facts, machine) string { return fix }
}

// The gap with no source is for whatever else an agent cannot see.
var gaps = []gap{
	{"AgentLacksNVML", v1alpha1.SourceNVML, (*facts).libraryAdvice},
	{"AgentLacksDriver", v1alpha1.SourceDriver, (*facts).driverAdvice},
	{"AgentLacksKubelet", v1alpha1.SourceKubelet, always("Set the chart's value agent.kubeletRoot to the kubelet's --root-dir.")},
	{"AgentLacksPressure", v1alpha1.SourcePressure, always("No pod there can be found idle. Boot the node with cgroup v2 and psi=1, or see --cgroup-root in docs/reference/configuration.md.")},
	{"AgentHasGaps", "", always("See the agent's faults in docs/tasks/troubleshooting.md, and: kubectl get gpunode NODE -o yaml")},
}

// sentencesIn returns what an agent says about this gap.
func (g gap) sentencesIn(report *v1alpha1.GPUNodeStatus) []string {
	sourceOf := map[string]v1alpha1.Source{}
	for _, lack := range report.Lacks {
		sourceOf[lack.Message] = lack.Source
	}
	return slices.DeleteFunc(slices.Clone(report.Unknown), func(sentence string) bool { return sourceOf[sentence] != g.source })
}

// usualHeartbeat stands in where a GPUNode does not give its own.
const usualHeartbeat = 100 * time.Second

func checkAgents(f *facts, r *report) string {
	if r.blind("agents", f.nodes.err, f.slices.err, f.gpuNodes.err) {
		return ""
	}
	var silent, stale, paused []string
	var reporting []machine
	for _, m := range f.machines() {
		switch {
		case !m.ready(): // The check of drivers reports it.
		case m.hostsVirtualMachines():
		case m.pausedByOperator():
			paused = append(paused, m.Name)
		case m.report == nil && m.nvidia:
			silent = append(silent, m.Name)
		case m.report == nil:
		// The scheduler stops believing its list of pods at that age. One with no heartbeat was written by hand.
		case !m.report.Heartbeat.IsZero() && f.now.Sub(m.report.Heartbeat.Time) > 2*cmp.Or(m.report.HeartbeatEvery.Duration, usualHeartbeat):
			stale = append(stale, m.Name)
		default:
			reporting = append(reporting, m)
		}
	}
	f.explainSilence(silent, r)
	r.addFor(stale, impaired, "AgentStale", "agents have missed two heartbeats, so no pod on their nodes can be found idle",
		"Check the node's clock, and read the agent's log. This finds its pod: kubectl get pods -A -l "+ours+" --field-selector spec.nodeName=NODE")
	r.addFor(paused, impaired, "AgentPaused", "agents have left their nodes while the GPU Operator changes the driver or the MIG layout", "They return by themselves. If that takes long, read the logs of the Operator's pods on those nodes.")
	f.checkGaps(reporting, r)
	f.checkUpgrades(reporting, r)
	checkHealth(reporting, r)
	if len(reporting) == 0 {
		return "no node needs one"
	}
	return explain.Count(len(reporting), "node") + " reporting, with no fault"
}

// explainSilence also reports the agent's pods that are not ready.
func (f *facts) explainSilence(nodes []string, r *report) {
	const loss = "so their NVLinks, health and idle GPUs are unknown"
	who, err := f.accountOf(agent)
	if r.blind("the agent's pods", err, f.pods.err) {
		r.addFor(nodes, impaired, "AgentMissing", "NVIDIA nodes have no GPUNode, "+loss, "Have an administrator run muster doctor, for the cause.")
		return
	}
	if who == nil {
		r.addFor(nodes, impaired, "AgentNotInstalled", "the agent is not installed on NVIDIA nodes, "+loss, "Install the chart with its value agent.enabled set to true.")
		return
	}
	readyOn := f.checkPods(agent, r)
	var podless, mute []string
	for _, node := range nodes {
		if ready, hasPod := readyOn[node]; !hasPod {
			podless = append(podless, node)
		} else if ready {
			mute = append(mute, node)
		}
	}
	fix := "Label them nvidia.com/gpu.present=true, or set the chart's value agent.nodeSelector. If they match, see what refuses the pods: kubectl describe daemonset -n " + who.namespace + " muster-agent"
	if class := f.agentPod().RuntimeClassName; class != nil {
		fix += fmt.Sprintf(". The RuntimeClass %s must exist, and the GPU Operator has none under NRI or DRA. %s", *class, letItSearch)
	}
	r.addFor(podless, impaired, "AgentMissing", "NVIDIA nodes have no pod of the agent, "+loss, fix)
	r.addFor(mute, impaired, "AgentMute", "agents run and have written no GPUNode", "Read why: kubectl logs -n "+who.namespace+" -l app.kubernetes.io/component=agent,"+ours)
}

// checkGaps gives nodes that need different advice a finding each.
func (f *facts) checkGaps(machines []machine, r *report) {
	for _, g := range gaps {
		nodes, examples := groups[string]{}, map[string]string{}
		for _, m := range machines {
			sentences := g.sentencesIn(m.report)
			if len(sentences) > 0 {
				fix := g.fix(f, m)
				nodes.put(fix, m.Name)
				examples[fix] = cmp.Or(examples[fix], fmt.Sprintf("the agent on %s says: %s", m.Name, strings.Join(sentences, "; ")))
			}
		}
		for _, fix := range nodes.keys() {
			r.addFor(nodes[fix], impaired, g.reason, examples[fix], fix)
		}
	}
}

func checkHealth(machines []machine, r *report) {
	devices := groups[v1alpha1.HealthState]{}
	for _, m := range machines {
		note := func(device string, health v1alpha1.Health) {
			if health.State == v1alpha1.Failed || health.State == v1alpha1.Degraded {
				devices.put(health.State, fmt.Sprintf("%s %s (%s)", m.Name, device, health.Reason))
			}
		}
		for _, gpu := range m.report.GPUs {
			note(fmt.Sprint("GPU ", gpu.Index), gpu.Health)
		}
		for _, nic := range m.report.NICs {
			note(nic.Name, nic.Health)
		}
	}
	r.addFor(devices[v1alpha1.Failed], impaired, "DeviceFailed", "devices have failed", "Empty the node with muster drain NODE, and then reset or replace the device. See docs/concepts/failures.md.")
	r.addFor(devices[v1alpha1.Degraded], impaired, "DeviceDegraded", "devices are degraded", "They clear by themselves once the trouble stops. If it does not, check their cooling and cables. See docs/concepts/failures.md.")
}
