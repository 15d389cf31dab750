package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/heldtaint"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/kube/arguments"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

// leader is the host name of the scheduler that holds the lease. It is empty if none does.
func (f *facts) leader() string {
	if f.lease.value == nil {
		return ""
	}
	lease := &overview.Objects{Leases: []*coordinationv1.Lease{f.lease.value}}
	host, _, _ := strings.Cut(overview.Build(lease, f.now).Scheduler.Leader, "_")
	return host
}

// settings are the defaults where there is no ConfigMap, or it cannot be read.
func (f *facts) settings() (arguments.Site, error) {
	config, _ := survey.ChooseConfig(f.configs.value) // The check of the Deployments finds a second installation.
	if config == nil {
		return arguments.Site{}, nil
	}
	return arguments.ReadSite([]byte(config.Data[survey.ConfigKey]))
}

func checkScheduler(f *facts, r *report) string {
	if !r.blind("the leader", f.lease.err) && f.leader() == "" {
		fix := "Find out why its pods do not run, or cannot renew the lease: kubectl get pods -A -l " + ours
		if who, err := f.accountOf(scheduler); who == nil && err == nil {
			fix = install + " A scheduler that runs with --leader-elect=false takes no lease."
		}
		r.add(broken, "NoLeader", "no scheduler holds the lease kube-system/"+schedulerName, fix)
		checkLeftoverTaints(f, r)
	}
	if !r.blind("whether evictions are paused", f.system.err) && f.system.value != nil && maintenance.Paused(f.system.value) {
		r.add(impaired, "EvictionsPaused", "evictions are paused, so no quota comes back and no node is drained", "kubectl annotate namespace kube-system "+string(keys.PauseEvictions)+"-")
	}
	if _, err := f.settings(); !r.blind("the scheduler's configuration", f.configs.err) && err != nil {
		r.add(broken, "ConfigInvalid", "no new replica can start with the ConfigMap "+schedulerName+": "+err.Error(), "Correct the chart's value scheduler.config, by docs/reference/configuration.md.")
	}
	if r.blind("the scheduler's replicas", f.deployments.err, f.pods.err) {
		return ""
	}
	var installed []string
	var ready int32
	for _, d := range f.deployments.value {
		if componentOf(d.ObjectMeta) != scheduler {
			continue
		}
		installed, ready = append(installed, d.Namespace+"/"+d.Name), ready+d.Status.ReadyReplicas
		if ptr.Deref(d.Spec.Replicas, 1) < 2 {
			r.add(impaired, "NoStandby", "no second replica stands by to take over", "Set the chart's value scheduler.replicas to 2.")
		}
		for _, c := range d.Status.Conditions {
			if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
				r.add(broken, "PodsRefused", "the scheduler's pods cannot be created: "+c.Message, "Lift what refuses them. If that is a quota on priority classes, install in kube-system.")
			}
		}
	}
	if len(installed) > 1 {
		r.add(impaired, "InstalledTwice", "several Deployments take turns by one lease, perhaps with different settings", "Keep one, and delete the others.", installed...)
	}
	f.checkPods(scheduler, r)
	if len(installed) == 0 {
		return f.leader() + " leads, from outside the chart"
	}
	return fmt.Sprintf("%s leads; %s ready", f.leader(), explain.Count(int(ready), "replica"))
}

// checkLeftoverTaints is for when no scheduler leads. A leader removes the taints that it does not need.
func checkLeftoverTaints(f *facts, r *report) {
	if r.blind("leftover taints", f.nodes.err) {
		return
	}
	var tainted []string
	for _, node := range f.nodes.value {
		if heldtaint.On(&node) {
			tainted = append(tainted, node.Name)
		}
	}
	r.addFor(tainted, broken, "TaintsLeft", "nodes have the taint "+keys.HeldTaint+", which keeps other schedulers' pods off them, and no leader is there to remove it",
		"Start the scheduler. If it is to stay off, run: muster-scheduler remove-taints")
}

// checkPods reports the pods of a component that are not ready, by cause, and returns the nodes of all its pods, with whether each is.
func (f *facts) checkPods(c component, r *report) (readyOn map[string]bool) {
	readyOn = map[string]bool{}
	causes, examples := groups[string]{}, map[string]corev1.Pod{}
	for _, pod := range f.pods.value {
		// A pod that has failed is replaced, and may be left lying for a long time.
		if componentOf(pod.ObjectMeta) != c || pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
		readyOn[pod.Spec.NodeName] = ready
		if !ready {
			cause, _ := trouble(pod)
			causes.put(cause, pod.Name)
			examples[cause] = pod
		}
	}
	for _, cause := range causes.keys() {
		pod := examples[cause]
		fix := fmt.Sprintf("If that lasts, see: kubectl describe pod -n %s %s", pod.Namespace, pod.Name)
		switch cause {
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
			fix = "Push the images as docs/tasks/install.md says, and check the chart's values image.repository, image.tag and image.pullSecrets."
		case "OOMKilled":
			fix = fmt.Sprintf("Raise the chart's value %s.resources.limits.memory.", c)
		case "CrashLoopBackOff":
			fix = fmt.Sprintf("Read why it stops: kubectl logs --previous -n %s %s", pod.Namespace, pod.Name)
		}
		_, detail := trouble(pod)
		r.addFor(causes[cause], impaired, "PodNotReady", strings.TrimSuffix(fmt.Sprintf("pods of the %s are not ready: %s: %s", c, cause, detail), ": "), fix)
	}
	return readyOn
}

// trouble says why a pod is not ready.
func trouble(pod corev1.Pod) (cause, detail string) {
	for _, c := range pod.Status.ContainerStatuses {
		switch last := c.LastTerminationState.Terminated; {
		case last != nil && last.Reason == "OOMKilled":
			return last.Reason, ""
		case last != nil && c.State.Waiting != nil:
			// The message is the end of its log.
			log := strings.TrimSpace(last.Message)
			return c.State.Waiting.Reason, log[strings.LastIndex(log, "\n")+1:]
		case c.State.Waiting != nil:
			return c.State.Waiting.Reason, c.State.Waiting.Message
		}
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return c.Reason, c.Message
		}
	}
	return cmp.Or(string(pod.Status.Phase), "Pending"), ""
}

// queueFixes are by the reason of a queue's condition.
var queueFixes = map[string]string{
	"MissingParent":   "Create its parent, or correct spec.parent",
	"ParentCycle":     "Take spec.parent from one queue of the cycle",
	"FaultyParent":    "Mend the queue above it",
	"QuotaTooLarge":   "Lower spec.quota, or raise its parent's",
	"QuotaScaledDown": "Bring back any nodes that are out of service, or else lower its quota or its siblings', or give them as percentages",
	"UnknownProduct":  "Name the resource as the nodes do, or the product as the node label " + currency.ProductLabel + " does",
	"InvalidWeight":   "Correct spec.weight",
	"TooDeep":         "Move it up the tree",
	"TooManyQueues":   "Delete the queues that are not in use",
}

func checkQueues(f *facts, r *report) string {
	if r.blind("queues", f.queues.err) {
		return ""
	}
	var unread []string
	states, examples := groups[string]{}, map[string]*metav1.Condition{}
	for _, q := range f.queues.value {
		if valid := meta.FindStatusCondition(q.Status.Conditions, v1alpha1.QueueValid); valid == nil {
			unread = append(unread, q.Name)
		} else if valid.Reason != v1alpha1.QueueValid {
			states.put(valid.Reason, q.Name)
			examples[valid.Reason] = cmp.Or(examples[valid.Reason], valid)
		}
	}
	for _, state := range states.keys() {
		l, first := impaired, states[state][0]
		if examples[state].Status != metav1.ConditionTrue {
			l = broken
		}
		r.addFor(states[state], l, reason(state), fmt.Sprintf("queue %s is %s: %s", first, state, examples[state].Message),
			cmp.Or(queueFixes[state], "Correct its spec, by docs/reference/api.md")+": kubectl edit queues.muster.dev NAME")
	}
	r.addFor(unread, unchecked, "QueueUnread", "the scheduler has given no verdict on some queues", "See the check of the scheduler. With the argument quota: Kueue it reads no queues.")
	return explain.Count(len(f.queues.value), "queue") + ", none faulty; " + checkTenants(f, r)
}
