// Package intent reads from a workload of any kind whether it still wants pods.
//
// It goes by the fields and conditions that Jobs, Deployments, JobSets, Ray and Kubeflow have in common.
package intent

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Intent is what a workload says of itself. It is zero for one that wants pods, and has nothing to report.
type Intent struct {
	// Succeeded and Failed are the conditions by which it says that it has ended.
	Succeeded, Failed *metav1.Condition
	// CannotCreatePods is the condition of a Deployment or ReplicaSet whose pods the API server refuses.
	CannotCreatePods *metav1.Condition
	// Deleted is set from when its deletion begins.
	Deleted      bool
	Suspended    bool
	ScaledToZero bool
	// Schedule is a CronJob's.
	Schedule string
}

// WantsPods reports whether the workload's controller would replace a pod that has gone.
func (i Intent) WantsPods() bool {
	return i.Succeeded == nil && i.Failed == nil && !i.Deleted && !i.Suspended && !i.ScaledToZero
}

// Read passes over a field that has another type than usual, since in that kind it must mean something else.
func Read(workload *unstructured.Unstructured) Intent {
	var reported struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(workload.Object, &reported)
	conditions := reported.Status.Conditions
	schedule, _, _ := unstructured.NestedString(workload.Object, "spec", "schedule")
	return Intent{
		Succeeded:        firstTrue(conditions, batchv1.JobComplete, batchv1.JobSuccessCriteriaMet, "Completed", "Succeeded"),
		Failed:           firstTrue(conditions, batchv1.JobFailed, batchv1.JobFailureTarget),
		CannotCreatePods: firstTrue(conditions, "ReplicaFailure"),
		Deleted:          workload.GetDeletionTimestamp() != nil,
		Suspended:        isTrue(workload, "spec", "suspend") || isTrue(workload, "spec", "runPolicy", "suspend"),
		ScaledToZero:     isZero(workload, "spec", "replicas") || isZero(workload, "spec", "parallelism"),
		Schedule:         schedule,
	}
}

func isTrue(workload *unstructured.Unstructured, path ...string) bool {
	value, _, _ := unstructured.NestedBool(workload.Object, path...)
	return value
}

func isZero(workload *unstructured.Unstructured, path ...string) bool {
	value, found, _ := unstructured.NestedInt64(workload.Object, path...)
	return found && value == 0
}

func firstTrue(conditions []metav1.Condition, types ...batchv1.JobConditionType) *metav1.Condition {
	for _, condition := range conditions {
		if condition.Status == metav1.ConditionTrue && slices.Contains(types, batchv1.JobConditionType(condition.Type)) {
			return &condition
		}
	}
	return nil
}
