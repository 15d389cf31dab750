// Package jobpolicy reads what a Job's podFailurePolicy makes of an eviction.
package jobpolicy

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
)

// evictionRule is the index of the first rule that names a condition of an evicted pod, or else the number of rules.
func evictionRule(rules []batchv1.PodFailurePolicyRule) int {
	evicted := func(pattern batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
		return pattern.Status == corev1.ConditionTrue && (pattern.Type == corev1.DisruptionTarget || pattern.Type == reasons.Evicting)
	}
	for i, rule := range rules {
		if slices.ContainsFunc(rule.OnPodConditions, evicted) {
			return i
		}
	}
	return len(rules)
}

func rulesOf(job *batchv1.Job) []batchv1.PodFailurePolicyRule {
	return ptr.Deref(job.Spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules
}

// onEviction is the action of that rule. Without one, Muster has the Job ignore its evictions.
func onEviction(job *batchv1.Job) batchv1.PodFailurePolicyAction {
	rules := rulesOf(job)
	if at := evictionRule(rules); at < len(rules) {
		return rules[at].Action
	}
	return batchv1.PodFailurePolicyActionIgnore
}

// FailsOnExitCode reports whether a rule about exit codes could fail the Job for an evicted pod. Such a rule is meant for
// the program's own failures, but the Job controller applies FailJob to every pod that it selects, counted or not.
func FailsOnExitCode(job *batchv1.Job) bool {
	rules := rulesOf(job)
	return slices.ContainsFunc(rules[:evictionRule(rules)], failsOnExit)
}

// NeedsDisruptionTarget reports whether only that condition keeps a rule about exit codes from failing the Job.
func NeedsDisruptionTarget(job *batchv1.Job) bool {
	rules := rulesOf(job)
	return slices.ContainsFunc(rules[evictionRule(rules):], failsOnExit)
}

func failsOnExit(rule batchv1.PodFailurePolicyRule) bool {
	return rule.OnExitCodes != nil && rule.Action == batchv1.PodFailurePolicyActionFailJob
}

// CountsRestarts reports whether the restarts of its pods' containers count against the Job's backoffLimit. They do for every pod that it selects.
func CountsRestarts(job *batchv1.Job) bool {
	return job.Spec.Template.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
}

// CountsEvictions reports whether the Job has asked that a disruption count as a failure.
func CountsEvictions(job *batchv1.Job) bool {
	return onEviction(job) != batchv1.PodFailurePolicyActionIgnore
}

// Fails reports whether a Job, as the API server has it, fails once that many of its pods are evicted.
func Fails(job *batchv1.Job, evicted int) bool {
	if onEviction(job) != batchv1.PodFailurePolicyActionCount {
		return CountsEvictions(job)
	}
	return ptr.Deref(job.Spec.BackoffLimitPerIndex, 1) == 0 || job.Spec.BackoffLimit != nil && int(job.Status.Failed)+evicted > int(*job.Spec.BackoffLimit)
}
