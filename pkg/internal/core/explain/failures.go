package explain

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// This file words the failures to start. A back-off keeps those words, and shows them for as long as it lasts.

// NotStarted describes a member whose containers have not run for the timeout.
func NotStarted(gang workload.GangID, pod string, node types.NodeName, timeout time.Duration, startup workload.Startup) string {
	if startup.Crashed {
		return fmt.Sprintf("%s kept crashing on node %s for %s: %s", member(gang, pod), node, timeout, startup.Obstacle)
	}
	return fmt.Sprintf("%s did not start on node %s within %s: %s", member(gang, pod), node, timeout, startup.Obstacle)
}

// Crashed describes a pod that has failed by itself.
func Crashed(pod *workload.Pod, crash workload.Crash) string {
	return fmt.Sprintf("container %s of pod %s exited with %d on node %s", crash.Container, pod.Name, crash.ExitCode, pod.Node)
}

// Rejected describes a pod that a kubelet would not run.
func Rejected(pod *workload.Pod, rejection workload.Rejection) string {
	return fmt.Sprintf("node %s rejected pod %s with %s", pod.Node, pod.Name, rejection.Reason)
}

// KeptFailing describes pods that have failed one after another for the timeout. last is what Crashed or Rejected gives.
func KeptFailing(timeout time.Duration, last string) string {
	return fmt.Sprintf("its pods kept failing for %s: %s", timeout, last)
}
