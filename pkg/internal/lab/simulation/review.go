package simulation

import (
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// Undeclared lists the queues that only the jobs name, as they spell them.
func Undeclared(s Scenario) []string {
	return slices.DeleteFunc(teams(s.Jobs), func(team string) bool {
		return team == keys.DefaultQueue || slices.ContainsFunc(s.Queues, func(q trace.Queue) bool { return q.Name == team })
	})
}

// QueueRemarks has a sentence for each declared queue whose status on this fleet would have a message.
func QueueRemarks(s Scenario) (remarks []string, err error) {
	specs, err := declare(s)
	if err != nil || len(s.Queues) == 0 {
		return nil, err
	}
	all := statuses(s.Fleet, specs)
	for _, queue := range s.Queues {
		if valid := all[quota.Name(queue.Name)].Conditions[0]; valid.Message != "" {
			remarks = append(remarks, fmt.Sprintf("%s: queue %s is %s: %s.", queue.Source, queue.Name, valid.Reason, valid.Message))
		}
	}
	return remarks, nil
}
