// Package inspect has the commands that show how a cluster stands.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

// NewCommands returns why, status, gangs, queues and top.
func NewCommands(connection *genericclioptions.ConfigFlags) []*cobra.Command {
	return []*cobra.Command{newWhy(connection), newStatus(connection), newGangs(connection), newQueues(connection), newTop(connection)}
}

// view is one run of a command.
type view struct {
	*survey.Reader
	cmd    *cobra.Command
	format *show.Format
	// confined is known after the first look.
	confined onlyNamespace
}

// finish gives a command the flags that all have, and what it is to do.
func finish(cmd *cobra.Command, connection *genericclioptions.ConfigFlags, run func(context.Context, *view, []string) error) *cobra.Command {
	format := show.NewFormat(cmd)
	connection.AddFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := format.Check(); err != nil {
			return err
		}
		reader, err := survey.New(connection)
		if err != nil {
			return err
		}
		return run(cmd.Context(), &view{Reader: reader, cmd: cmd, format: format}, args)
	}
	return cmd
}

// clusterWide is for a command to which a namespace means nothing. It still takes one, as kubectl get nodes does.
func clusterWide(cmd *cobra.Command) *cobra.Command {
	cmd.Flag("namespace").Hidden = true
	return cmd
}

// allBut spares the cluster the lists that a command has no use for.
func allBut(resources ...overview.Resource) []overview.Resource {
	return slices.DeleteFunc(slices.Clone(survey.Everything), func(r overview.Resource) bool { return slices.Contains(resources, r) })
}

// look fails unless the resources that the command cannot do without were read.
func (v *view) look(ctx context.Context, namespace string, resources []overview.Resource, needed ...overview.Resource) (*overview.Objects, *overview.Overview, error) {
	// A large cluster may take longer to list than a lease lasts.
	now := time.Now()
	objects, err := v.Read(ctx, namespace, resources...)
	if err != nil {
		return nil, nil, err
	}
	for _, gap := range objects.Gaps {
		if slices.Contains(needed, gap.Resource) {
			return nil, nil, gapError(gap, namespace)
		}
	}
	v.confined = v.confinedTo(ctx, namespace)
	v.confined.hideOthers(objects)
	o := overview.Build(objects, now)
	o.Gaps = slices.DeleteFunc(slices.Clone(o.Gaps), func(gap overview.Gap) bool { return gap.Cause == survey.Unasked })
	return objects, o, nil
}

// gapError is for a resource that a command cannot do without.
func gapError(gap overview.Gap, namespace string) error {
	switch {
	case gap.Cause == overview.NotInstalled:
		return fmt.Errorf("%s; upgrade the chart, or apply deploy/crds of this release", describeGaps([]overview.Gap{gap}))
	case gap.Cause != overview.Forbidden:
		return fmt.Errorf("listing %s: %s", gap.Resource, gap.Cause)
	case gap.Resource == overview.Pods && namespace == "":
		return errors.New("you may not list pods in all namespaces; muster gangs and muster why need only the role view in your namespace")
	case gap.Resource != overview.Gangs:
		return fmt.Errorf("you may not list %s; muster gangs and muster why need only the role view in your namespace", gap.Resource)
	case namespace == "":
		return errors.New("you may not list gangs in all namespaces; name yours with --namespace")
	}
	return fmt.Errorf("you may not list gangs in namespace %s; name yours with --namespace, or ask for the role view there", namespace)
}

func (v *view) print(result show.Result) error { return v.format.Print(v.cmd.OutOrStdout(), result) }

// note goes to stderr, so that a table stays a table in a pipe.
func (v *view) note(format string, args ...any) {
	v.cmd.PrintErrln(show.Text(fmt.Sprintf(format, args...)))
}

// printRows says why a table is empty, or has cells that are unknown.
func (v *view) printRows(result show.Result, gaps []overview.Gap, none string) error {
	if !v.format.Plain() {
		return v.print(result)
	}
	if len(result.Table.Rows) == 0 {
		v.note("%s", none)
		return nil
	}
	defer v.noteGaps(gaps, result.Table.Rows)
	return v.print(result)
}

func (v *view) noteGaps(gaps []overview.Gap, rows [][]string) {
	if len(gaps) > 0 && slices.ContainsFunc(rows, func(row []string) bool { return slices.Contains(row, unknown) }) {
		v.note("Some of this is unknown: %s.", describeGaps(gaps))
	}
}

func describeGaps(gaps []overview.Gap) string {
	var forbidden, faults []string
	for _, gap := range gaps {
		switch gap.Cause {
		case overview.Forbidden:
			forbidden = append(forbidden, string(gap.Resource))
		case overview.NotInstalled:
			faults = append(faults, fmt.Sprintf("the cluster has no CRD %s.%s", gap.Resource, v1alpha1.GroupVersion.Group))
		default:
			faults = append(faults, fmt.Sprintf("%s could not be listed: %s", gap.Resource, gap.Cause))
		}
	}
	if forbidden != nil {
		faults = slices.Insert(faults, 0, "you may not list "+strings.Join(forbidden, ", "))
	}
	return strings.Join(faults, "; ")
}

// selector is the flag -l, which is checked as it is read.
type selector struct{ labels.Selector }

func newSelector(cmd *cobra.Command, usage string) *selector {
	s := &selector{labels.Everything()}
	cmd.Flags().VarP(s, "selector", "l", usage)
	return s
}

func (s *selector) Set(text string) error {
	parsed, err := labels.Parse(text)
	if err == nil {
		s.Selector = parsed
	}
	return err
}

func (s *selector) Type() string { return "selector" }

// pick keeps the items of those names, which may have a kind before them as -o name prints it. With no names it keeps all.
func pick[T any](items []T, noun string, names []string, namesOf func(T) []string) ([]T, error) {
	if len(names) == 0 {
		return items, nil
	}
	var known []string
	for _, item := range items {
		known = append(known, namesOf(item)...)
	}
	names = slices.Clone(names)
	for i, name := range names {
		if _, bare, found := strings.Cut(name, "/"); found && !slices.Contains(known, name) {
			names[i] = bare
		}
		if !slices.Contains(known, names[i]) {
			return nil, fmt.Errorf("there is no %s %q%s", noun, names[i], didYouMean(names[i], known))
		}
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool {
		return !slices.ContainsFunc(namesOf(item), func(name string) bool { return slices.Contains(names, name) })
	}), nil
}
