package control

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/cli/internal/inspect"
	"github.com/muster-scheduler/muster/pkg/cli/internal/times"
)

func newExtend(connection *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "extend [KIND/]NAME... DURATION",
		Short: "Lengthen the time limit of a job",
		Long: "Lengthen the time limit of a job that waits or runs, as far as its queue's maxTimeLimit allows. If the job has notice of\n" +
			"its limit, the notice is withdrawn. Editing muster.dev/time-limit has no effect on pods that have started.\n\n" + aboutNames,
		Example:           "  muster extend train 2h\n  muster extend job/sweep 1d",
		ValidArgsFunction: inspect.CompleteJobs(connection),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return errors.New("name a job and say by how much, as in: muster extend train 2h")
			}
			names, text := args[:len(args)-1], args[len(args)-1]
			by, ok := times.ReadDuration(text)
			if !ok || by < time.Second {
				return fmt.Errorf("the last argument is %q; give a duration with its unit, such as 30m, 2h or 1d", text)
			}
			return action{gang: extend(by.Truncate(time.Second))}.run(cmd, connection, names)
		},
	}
	connection.AddFlags(cmd.Flags())
	return cmd
}

func extend(by time.Duration) func(subject) change {
	return func(s subject) change {
		limit := s.Status.TimeLimit
		switch {
		case limit == nil:
			return change{report: s.title() + " has no time limit, so there is nothing to extend."}
		case limit.Stopped > 0 && !s.Status.Subject.Independent:
			return change{report: s.title() + " has been stopped already. Run muster resume first, which gives it the whole limit again."}
		}
		// The status may not yet show the last extension.
		had, granted, capped := limit.Limit.Duration-limit.Extension.Duration+s.Spec.Extension.Duration, by, ""
		for _, name := range s.queues.Path(s.Status.Queue) {
			if queue := s.queues[name]; queue != nil && queue.Spec.MaxTimeLimit != nil && queue.Spec.MaxTimeLimit.Duration < had+granted {
				most := queue.Spec.MaxTimeLimit.Duration
				had = min(had, max(most, limit.Limit.Duration))
				granted, capped = most-had, fmt.Sprintf(" Queue %s has a maxTimeLimit of %s.", name, most)
			}
		}
		if granted <= 0 {
			return change{refusal: fmt.Errorf("nothing was changed. %s has a time limit of %s.%s", s.title(), had, capped)}
		}
		if s.queues == nil {
			capped = " A lower maxTimeLimit of its queue would count instead, and the queues cannot be read."
		}
		return change{
			patch:  &specPatch{Extension: &metav1.Duration{Duration: s.Spec.Extension.Duration + granted}},
			report: fmt.Sprintf("%s has a time limit of %s, where it had %s.%s", s.title(), had+granted, had, capped),
		}
	}
}
