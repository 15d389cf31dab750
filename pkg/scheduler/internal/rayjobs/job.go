package rayjobs

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// state is a RayJob's status.jobDeploymentStatus.
type state string

const (
	initializing state = "Initializing"
	running      state = "Running"
	retrying     state = "Retrying"
	failed       state = "Failed"
	// waitingForCluster is Muster's own. KubeRay leaves a RayJob alone in a state that it does not know. None of its own
	// will do: it takes a cluster that was once ready to be so still, and fails a job whose head does not answer for five minutes.
	waitingForCluster state = "WaitingForCluster"
)

// rayJob is all that is kept of a RayJob.
type rayJob struct {
	metav1.ObjectMeta
	cluster string
	// selectsCluster is set if it has a clusterSelector, and so runs on a cluster that is not its own.
	selectsCluster bool
	// repeatable is set if KubeRay could submit the job again, and there is still a point in that.
	repeatable bool
	state      state
	// entrypointFailed is set before the state says so, where KubeRay waits for a submitter to end.
	entrypointFailed bool
	pastDeadline     bool
	failures         int64
	started, ended   time.Time
}

func readJob(object *unstructured.Unstructured) *rayJob {
	// KubeRay's schema has checked the types, and a field that is absent reads as empty.
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(object.Object, path...)
		return value
	}
	selector, _, _ := unstructured.NestedStringMap(object.Object, "spec", "clusterSelector")
	job := &rayJob{
		ObjectMeta:       metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), ResourceVersion: object.GetResourceVersion()},
		cluster:          text("status", "rayClusterName"),
		selectsCluster:   len(selector) > 0,
		state:            state(text("status", "jobDeploymentStatus")),
		entrypointFailed: text("status", "jobStatus") == "FAILED",
		pastDeadline:     slices.Contains([]string{"DeadlineExceeded", "PreRunningDeadlineExceeded"}, text("status", "reason")),
	}
	job.started, _ = time.Parse(time.RFC3339, text("status", "startTime"))
	job.ended, _ = time.Parse(time.RFC3339, text("status", "endTime"))
	suspended, _, _ := unstructured.NestedBool(object.Object, "spec", "suspend")
	failures, countsFailures, _ := unstructured.NestedInt64(object.Object, "status", "failed")
	job.failures = failures
	switch {
	case !countsFailures: // This KubeRay is too old to retry, and would leave the RayJob in a state that it does not know.
	case text("spec", "submissionMode") == "InteractiveMode": // A person submitted the job, and the RayJob does not say what it runs.
	case suspended || object.GetDeletionTimestamp() != nil: // KubeRay is taking the cluster down already.
	case slices.Contains([]string{"SUCCEEDED", "STOPPED"}, text("status", "jobStatus")):
	default:
		job.repeatable = true
	}
	return job
}

// underWay reports whether the job has started and not ended.
func (j *rayJob) underWay() bool {
	return (j.state == initializing || j.state == running) && !j.entrypointFailed
}

// failedAt is zero unless the job has failed for a reason that an eviction could be behind.
func (j *rayJob) failedAt(now time.Time) time.Time {
	switch {
	case j.state == failed && !j.pastDeadline:
		return j.ended
	case j.state == running && j.entrypointFailed:
		return now
	}
	return time.Time{}
}

// moveTo writes the state. It meets a conflict if the RayJob has changed, so one that ends meanwhile is not run again.
func (j *rayJob) moveTo(ctx context.Context, client dynamic.Interface, next state) error {
	status := map[string]any{"jobDeploymentStatus": next}
	if j.state == failed {
		status["failed"], status["endTime"] = max(0, j.failures-1), nil
	}
	// For a retry, older releases of KubeRay delete the cluster that the status names, even one that is not the RayJob's own.
	if next == retrying && j.selectsCluster {
		status["rayClusterName"] = nil
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]string{"resourceVersion": j.ResourceVersion}, "status": status})
	if err != nil {
		return err
	}
	_, err = client.Resource(jobs).Namespace(j.Namespace).Patch(ctx, j.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}
