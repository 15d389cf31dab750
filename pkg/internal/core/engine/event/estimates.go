package event

import (
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// StartEstimated gives what the object of a waiting gang is to say of its start. That is nil where there is no ground.
type StartEstimated struct {
	Gang  workload.GangID
	Start *v1alpha1.ExpectedStart
}

func (StartEstimated) event() {}
