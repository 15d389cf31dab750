// Package control has muster hold, resume, prioritize and extend. They write the spec of a Gang or a Queue, and the scheduler does the rest.
package control

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/cli/internal/inspect"
)

const aboutNames = "NAME is what muster why takes: a gang, a pod, or any owner of pods, with or without a kind or a namespace before it.\n" +
	"The independent pods of one workload, such as a sweep, change together. It needs only the rights to list and\n" +
	"patch gangs in the namespace, which the role edit has."

// NewCommands returns hold, resume, prioritize and extend.
func NewCommands(connection *genericclioptions.ConfigFlags) []*cobra.Command {
	return []*cobra.Command{newHold(connection), newResume(connection), newPrioritize(connection), newExtend(connection)}
}

func newHold(connection *genericclioptions.ConfigFlags) *cobra.Command {
	return finish(connection, action{gang: hold, unconfirmed: inLine, queueHold: new(true)}, &cobra.Command{
		Use:   "hold [KIND/]NAME...",
		Short: "Keep a job or a queue from starting anything, with no loss of its place in line",
		Long: "Keep a job or a queue from starting anything, with no loss of its place in line. Pods that have nodes run on.\n\n" +
			aboutNames + " queue/NAME holds a queue and those below it, and needs the right\nto patch that queue.",
		Example: "  muster hold train\n  muster hold job/sweep-a job/sweep-b -n vision\n  muster hold queue/vision",
	})
}

func newResume(connection *genericclioptions.ConfigFlags) *cobra.Command {
	return finish(connection, action{gang: resume, queueHold: new(false)}, &cobra.Command{
		Use:   "resume [KIND/]NAME...",
		Short: "Let a job or a queue start again, after a hold or a time limit",
		Long: "Let a job or a queue start again, after a hold or a time limit. A job that its limit has stopped gets the whole limit anew.\n\n" +
			aboutNames + " queue/NAME needs the right to patch that queue.",
		Example: "  muster resume train\n  muster resume queue/vision",
	})
}

func finish(connection *genericclioptions.ConfigFlags, a action, cmd *cobra.Command) *cobra.Command {
	cmd.ValidArgsFunction = inspect.CompleteJobs(connection)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if len(names) == 0 {
			return fmt.Errorf("name a job, as in: muster %s train", cmd.Name())
		}
		return a.run(cmd, connection, names)
	}
	connection.AddFlags(cmd.Flags())
	return cmd
}

func newPrioritize(connection *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prioritize [KIND/]NAME... PRIORITY",
		Short: "Move a job up or down its queue's line",
		Long: "Move a job up or down its queue's line.\n\n" +
			"PRIORITY is a whole number, which may be negative. It takes the place of the pods' own, and counts only up to the\n" +
			"queue's maxPriority. A raised job may preempt with it only in a queue that has a maxPriority.\n\n" + aboutNames,
		Example: "  muster prioritize train 100\n  muster prioritize job/sweep -10\n  muster prioritize train --clear",
		// The parser would take a negative number for a flag.
		DisableFlagParsing: true,
	}
	flags := cmd.Flags()
	cleared := flags.Bool("clear", false, "go back to the pods' own priority; give no PRIORITY")
	connection.AddFlags(flags)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		err := flags.Parse(numbersLast(args))
		if err != nil || flags.NArg() > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return inspect.CompleteJobs(connection)(cmd, nil, typed)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := flags.Parse(numbersLast(args)); err != nil {
			return err
		}
		names := flags.Args()
		switch {
		case flags.Changed("help"):
			return cmd.Help()
		case *cleared && len(names) > 1 && number.MatchString(names[len(names)-1]):
			return errors.New("give either a priority or --clear")
		case *cleared && len(names) > 0:
			return action{gang: clearPriority}.run(cmd, connection, names)
		case len(names) < 2:
			return errors.New("name a job and give a priority or --clear, as in: muster prioritize train 100")
		}
		priority, err := readPriority(names[len(names)-1])
		if err != nil {
			return err
		}
		return action{gang: prioritize(priority)}.run(cmd, connection, names[:len(names)-1])
	}
	return cmd
}
