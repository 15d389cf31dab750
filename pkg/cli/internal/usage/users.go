package usage

import (
	"context"
	"time"

	"github.com/muster-scheduler/muster/pkg/cli/internal/ledger"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

// fromGangs is the report by user or namespace. No metric has those labels, so it is of Gang objects, which know only allocation.
func (o *options) fromGangs(ctx context.Context, query ledger.Query, rates rates, now time.Time) (show.Report, error) {
	reader, err := survey.New(o.connection)
	if err != nil {
		return show.Report{}, err
	}
	l, err := ledger.Read(ctx, reader, query, now)
	if err != nil {
		return show.Report{}, err
	}
	if o.prometheus != "" || rates.carbon != nil || len(o.match) > 0 {
		l.Notes = append(l.Notes, "Prometheus was not asked, since it knows only queues. These are the Gang objects of your kubeconfig's cluster, which have no use or energy.")
	}
	price := rates.price("")
	if len(rates.prices) > 1 || len(rates.prices) == 1 && price == nil {
		price, l.Notes = nil, append(l.Notes, "The cost is unknown, since Gang objects do not say which product they had. Give one --price, with no product.")
	}
	return l.Summarize(price), nil
}
