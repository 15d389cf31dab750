// Package history is muster history, which lists gangs and their attempts with their GPU-hours.
package history

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/unicode/norm"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/cli/internal/inspect"
	"github.com/muster-scheduler/muster/pkg/cli/internal/ledger"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/cli/internal/times"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

type options struct {
	connection           *genericclioptions.ConfigFlags
	period               *times.PeriodFlags
	users, queues, by    []string
	everywhere, attempts bool
	format               show.ReportFormat
}

// NewCommand returns muster history.
func NewCommand(connection *genericclioptions.ConfigFlags) *cobra.Command {
	o := options{connection: connection}
	cmd := &cobra.Command{
		Use:   "history [NAME...]",
		Short: "List past and running gangs with their GPU-hours, or sum them by user, queue or namespace",
		Long: "List past and running gangs with their GPU-hours, or sum them by user, queue or namespace.\n\n" +
			"The hours are those allocated within the period, however hard the GPUs worked. They come from Gang objects, which\n" +
			"stay for 7 days after their end, and a note says when some may have gone. Times are local, and -o wide adds more\n" +
			"columns. It needs no Prometheus, and only the right to list gangs in the namespace.",
		Example:           "  muster history --user alice --since yesterday\n  muster history train --attempts\n  muster history -A --queue research --by queue,user -o csv",
		RunE:              o.run,
		ValidArgsFunction: inspect.CompleteGangs(connection),
	}
	flags := cmd.Flags()
	o.period, o.format = times.NewPeriodFlags(flags, "7d"), show.NewReportFormat(cmd)
	flags.BoolVarP(&o.everywhere, "all-namespaces", "A", false, "take the gangs of all namespaces")
	flags.StringArrayVarP(&o.users, "user", "u", nil, "take only the gangs that `NAME` submitted; may be repeated")
	flags.StringSliceVar(&o.queues, "queue", nil, "take only the gangs of the queue `NAME` and those below it; may be repeated")
	flags.StringSliceVar(&o.by, "by", nil, "sum by `COLUMNS`: user, queue or namespace, or several with commas")
	flags.BoolVar(&o.attempts, "attempts", false, "give each attempt a row")
	cmd.MarkFlagsMutuallyExclusive("by", "attempts")
	// Both flags are there.
	_ = cmd.RegisterFlagCompletionFunc("queue", inspect.CompleteQueues(connection))
	_ = cmd.RegisterFlagCompletionFunc("by", cobra.FixedCompletions([]string{"user", "queue", "namespace"}, cobra.ShellCompDirectiveNoFileComp))
	// kubectl's --user picks credentials, which --context does too.
	credentials := connection.AuthInfoName
	connection.AuthInfoName = nil
	connection.AddFlags(flags)
	connection.AuthInfoName = credentials
	return cmd
}

func (o *options) run(cmd *cobra.Command, names []string) error {
	now := time.Now()
	period, periodErr := o.period.Read(now)
	by, byErr := ledger.ReadDimensions(o.by)
	if err := cmp.Or(o.format.Check(), periodErr, byErr); err != nil {
		return err
	}
	reader, err := survey.New(o.connection)
	if err != nil {
		return err
	}
	query := ledger.Query{Period: period, Namespace: reader.Home, Queues: o.queues, By: by}
	if o.everywhere {
		query.Namespace = ""
	}
	l, err := ledger.Read(cmd.Context(), reader, query, now)
	if err != nil {
		return err
	}
	return o.format.PrintReport(cmd, o.report(l, names))
}

func (o *options) report(l *ledger.Ledger, names []string) show.Report {
	l.Entries = slices.DeleteFunc(l.Entries, func(e ledger.Entry) bool { return !submittedBy(e, o.users) || !named(e, names) })
	if len(l.Entries) == 0 {
		l.Notes = append(l.Notes, "No gang matches.")
	}
	switch {
	case len(l.By) > 0:
		return l.Summarize(nil)
	case o.attempts:
		return listAttempts(l, o.format.Wide())
	}
	return listGangs(l, o.format.Wide())
}

// submittedBy takes each value as one name, which may have commas in it, and as a list. Keyboards differ in how they compose accents.
func submittedBy(e ledger.Entry, users []string) bool {
	submitter := norm.NFC.String(e.User)
	return len(users) == 0 || slices.ContainsFunc(users, func(user string) bool {
		user = norm.NFC.String(user)
		return user == submitter || slices.Contains(strings.Split(user, ","), submitter)
	})
}

// named ignores a kind before a name.
func named(e ledger.Entry, names []string) bool {
	return len(names) == 0 || slices.ContainsFunc(names, func(name string) bool {
		bare := name[strings.Index(name, "/")+1:]
		return name == e.Name || bare == e.Name || bare == e.Object || slices.Contains(e.Workloads, bare)
	})
}
