package simulate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/lab/simulation"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// loadQueues adds the queues to a scenario that has its fleet and jobs, and says where they will not work as written.
func (o *options) loadQueues(in *input) (err error) {
	in.Queues, err = trace.LoadQueues(o.queues)
	if err != nil {
		return err
	}
	for _, queue := range in.Queues {
		if err := admit(queue); err != nil {
			return fmt.Errorf("%s: %w, so a cluster would refuse queue %s", queue.Source, err, queue.Name)
		}
	}
	limits := func(q trace.Queue) bool { return q.Spec.DefaultTimeLimit != nil || q.Spec.MaxTimeLimit != nil }
	if in.fromSlurm && slices.ContainsFunc(in.Queues, limits) {
		stateTimeLimits(in.Jobs)
	}
	remarks, err := simulation.QueueRemarks(in.Scenario)
	if err != nil {
		return err
	}
	in.notes = append(in.notes, firstFew(remarks, "%d more queues have such a state.")...)
	in.undeclared = append([]string{}, simulation.Undeclared(in.Scenario)...)
	if len(in.undeclared) > 0 {
		in.note("%s does not declare these queues of %s: %s. Here they run with no quota, and in a cluster their jobs would wait.",
			o.queues, o.jobs, strings.Join(firstFew(withHints(in.undeclared, in.Queues), "and %d more"), ", "))
	} else if !slices.ContainsFunc(in.Jobs, func(job trace.Job) bool { return job.Settings[keys.Queue] != "" }) {
		in.note("No job of %s names a queue, so all are in %q. The column for that is \"queue\".", o.jobs, keys.DefaultQueue)
	}
	return nil
}

// stateTimeLimits gives Slurm's jobs the limits that they had, so that a queue's default applies only to those that had none.
// A job that used all of its limit gets a moment more, or it would be stopped where the history has it end.
func stateTimeLimits(jobs []trace.Job) {
	for i, job := range jobs {
		if limit, found := job.Times[keys.Runtime]; found {
			jobs[i].Times[keys.TimeLimit] = max(limit, job.Duration+1)
		}
	}
}

// admit repeats rules of the CRD, so that a gate does not pass a queue that cannot be applied.
func admit(queue trace.Queue) error {
	spec := &queue.Spec
	switch {
	case spec.Parent == queue.Name:
		return fmt.Errorf("the parent is %s itself", queue.Name)
	case spec.Weight != nil && *spec.Weight < 0:
		return errors.New("the weight is negative")
	case spec.ReleaseIdle && spec.IdleAfter == nil:
		return errors.New("releaseIdle needs idleAfter")
	}
	for _, resource := range slices.Sorted(maps.Keys(spec.Quota)) {
		// The CRD compares only whole numbers.
		quota, quotaErr := strconv.Atoi(string(spec.Quota[resource]))
		limit, limitErr := strconv.Atoi(string(spec.Limit[resource]))
		if quotaErr == nil && limitErr == nil && quota > limit {
			return fmt.Errorf("the quota of %s is %d, above its limit of %d", resource, quota, limit)
		}
	}
	return nil
}

var separators = strings.NewReplacer("_", "-", " ", "-")

// withHints quotes each name, and adds the declared queue that differs from it only in letter case or separators.
func withHints(names []string, declared []trace.Queue) (quoted []string) {
	for _, name := range names {
		text, folded := strconv.Quote(name), separators.Replace(strings.ToLower(name))
		if slices.ContainsFunc(declared, func(q trace.Queue) bool { return q.Name == folded }) {
			text += fmt.Sprintf(" (it has %q)", folded)
		}
		quoted = append(quoted, text)
	}
	return quoted
}
