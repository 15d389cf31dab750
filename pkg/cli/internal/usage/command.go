// Package usage reports what each queue used and wasted.
package usage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/cli/internal/ledger"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/cli/internal/times"
)

// answerWithin is past Prometheus' own limit for a query, so that its error comes first.
const answerWithin = 3 * time.Minute

type options struct {
	connection                *genericclioptions.ConfigFlags
	prometheus, tokenFile     string
	period                    *times.PeriodFlags
	carbon                    string
	prices, queues, match, by []string
	format                    show.ReportFormat
}

// NewCommand returns the command.
func NewCommand(connection *genericclioptions.ConfigFlags) *cobra.Command {
	o := options{connection: connection}
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Show the GPU-hours, energy and cost of each queue, from Prometheus",
		Long: "Show the GPU-hours that each queue was allocated, used and left idle, with their energy, carbon and cost.\n\n" +
			"The figures come from a Prometheus that scrapes the scheduler and has the rules of deploy/monitoring. In the\n" +
			"table a queue includes those below it, and in CSV each has only its own pods. Prices and carbon intensity are yours\n" +
			"to give. --by user needs no Prometheus: it sums the allocation of all Gang objects, which stay for 7 days.",
		Example: "  muster usage --since 30d --prometheus monitoring/prometheus-operated:9090\n" +
			"  muster usage --since 2026-11-01 --until 2026-12-01 --price 2 --price H100=3.5 --carbon 350 -o csv --prometheus http://localhost:9090\n" +
			"  muster usage --since 7d --queue research --by user",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.prometheus, "prometheus", "", "ask the Prometheus at `ADDRESS`: a URL, or NAMESPACE/SERVICE:PORT through the API server")
	flags.StringVar(&o.tokenFile, "prometheus-token-file", "", "send the bearer token in `FILE` to that URL")
	o.period = times.NewPeriodFlags(flags, "30d")
	flags.StringArrayVar(&o.prices, "price", nil, "charge `[PRODUCT=]PRICE` for an allocated GPU-hour; may be repeated")
	flags.StringVar(&o.carbon, "carbon", "", "count `GRAMS` of CO2e for a kWh")
	flags.StringSliceVar(&o.queues, "queue", nil, "show only the queue `NAME` and those below it; may be repeated")
	flags.StringSliceVar(&o.by, "by", []string{string(ledger.ByQueue)}, "split by `COLUMNS`: queue, user or namespace, or several with commas; all but queue alone give only allocation")
	flags.StringArrayVar(&o.match, "match", nil, "take only series with `LABEL=VALUE`, where Prometheus has several clusters")
	o.format = show.NewReportFormat(cmd)
	// Usage is by queue, so a --namespace would only seem to narrow it.
	namespace := connection.Namespace
	connection.Namespace = nil
	connection.AddFlags(flags)
	connection.Namespace = namespace
	return cmd
}

func (o *options) run(cmd *cobra.Command) error {
	now := time.Now()
	period, periodErr := o.period.Read(now)
	rates, ratesErr := readRates(o.prices, o.carbon)
	selector, selectorErr := readSelector(o.match)
	by, byErr := ledger.ReadDimensions(o.by)
	err := cmp.Or(o.format.Check(), periodErr, checkLength(period), ratesErr, selectorErr, byErr)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), answerWithin)
	defer cancel()
	var report show.Report
	if slices.ContainsFunc(by, func(d ledger.Dimension) bool { return d != ledger.ByQueue }) {
		report, err = o.fromGangs(ctx, ledger.Query{Period: period, Queues: o.queues, By: by}, rates, now)
	} else {
		report, err = o.fromPrometheus(ctx, period, selector, rates)
	}
	if err != nil {
		return err
	}
	return o.format.PrintReport(cmd, report)
}

func (o *options) fromPrometheus(ctx context.Context, period times.Period, selector string, rates rates) (show.Report, error) {
	server, err := o.connect()
	if err != nil {
		return show.Report{}, err
	}
	past, err := (&inquiry{server: server, Period: period, selector: selector}).read(ctx)
	if err != nil {
		return show.Report{}, err
	}
	r := newReport(past, rates, o.queues)
	return show.Report{Result: r.result(rates), CSV: r.records(), Title: fmt.Sprintf("GPU-hours %s:", period), Notes: r.Notes}, nil
}
