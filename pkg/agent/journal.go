package agent

import (
	"fmt"
	"slices"

	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/monitor"
)

// journal logs a trouble when it begins and when it ends, and not at every sample between.
type journal struct {
	troubles []string
	failure  string
}

func (j *journal) observe(snapshot monitor.Snapshot) {
	var troubles []string
	for _, unknown := range snapshot.Status.Unknown {
		troubles = append(troubles, "unknown: "+unknown)
	}
	examine := func(device string, health v1alpha1.Health) {
		if health.Reason != "" {
			troubles = append(troubles, fmt.Sprintf("%s is %s: %s", device, health.State, health.Reason))
		}
	}
	for _, gpu := range snapshot.Status.GPUs {
		examine(fmt.Sprint("GPU ", gpu.Index), gpu.Health)
	}
	for _, nic := range snapshot.Status.NICs {
		examine(nic.Name, nic.Health)
	}
	logNew("Trouble has begun", troubles, j.troubles)
	logNew("Trouble has ended", j.troubles, troubles)
	j.troubles = troubles
}

func logNew(message string, troubles, others []string) {
	for _, trouble := range troubles {
		if !slices.Contains(others, trouble) {
			klog.InfoS(message, "trouble", trouble)
		}
	}
}

func (j *journal) wrote(err error) {
	switch {
	case err != nil && err.Error() != j.failure:
		j.failure = err.Error()
		klog.ErrorS(err, "Could not write the GPUNode")
	case err == nil && j.failure != "":
		j.failure = ""
		klog.InfoS("Wrote the GPUNode again")
	}
}
