package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

const noQueues = "There is no Queue, and no work in the queue default."

func newQueues(connection *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "queues [NAME...]",
		Aliases: []string{"queue"},
		Short:   "Show the tree of queues, each against its quota and entitlement",
		Long: "Show the tree of queues, each against its quota and entitlement.\n\n" +
			"Figures are GPUs, and include the queues below. ENTITLED is the fair share at today's demand, and GANGS\n" +
			"counts those that wait. ALLOCATED is what pods hold: muster top says how much of that they use.\n" +
			"INELIGIBLE is what WAITING leaves out: pods that no room would start, as in a gang that is incomplete, held or too large.\n" +
			"BUDGET is in GPU-hours. The queues' bookings follow. So do one namespace's waiting gangs, with their places in line,\n" +
			"if --namespace names it or you may read only your own. It needs only the right to list queues.",
		Example:           "  muster queues\n  muster queues research -o wide\n  muster queues -n vision",
		ValidArgsFunction: completeObjects(connection, overview.Queues),
	}
	return finish(cmd, connection, func(ctx context.Context, v *view, names []string) error {
		objects, o, err := v.look(ctx, "", allBut(overview.GPUNodes))
		if err != nil {
			return err
		}
		// own has the gangs of the user's namespace, if those are wanted.
		own := &overview.Overview{}
		if objects.Lacks(overview.Gangs) || cmd.Flags().Changed("namespace") {
			_, own, err = v.look(ctx, v.Home, []overview.Resource{overview.Gangs, overview.Pods, overview.Namespaces, overview.Queues, overview.Bookings})
			if err != nil {
				return err
			}
		}
		if len(o.Queues) == 0 {
			o.Queues = own.Queues
		}
		gap, unread := objects.Gap(overview.Queues)
		if unread && len(o.Queues) == 0 {
			return fmt.Errorf("no queue can be seen: %s", describeQueuesGap(gap))
		}
		queues, err := subtrees(o.Queues, names)
		if err != nil {
			return err
		}
		listed := func(name quota.Name) bool {
			return len(names) == 0 || slices.ContainsFunc(queues, func(q overview.Queue) bool { return q.Name == name })
		}
		own.Gangs = slices.DeleteFunc(own.Gangs, func(g overview.Gang) bool { return !listed(g.Queue) })
		o.Bookings = slices.DeleteFunc(o.Bookings, func(b overview.Booking) bool { return !listed(b.Queue) })
		result := listQueues(queues, v.format.Wide())
		result.More = []show.Table{bookingTable(o.Bookings, v.format.Wide()), waitingTable(own)}
		err = v.printRows(result, nil, noQueues)
		if v.format.Plain() {
			v.noteQueuesAbove(o, queues)
			v.noteQueueGaps(objects, own)
		}
		if o.Scheduler.State == overview.NoLeader {
			v.note("No scheduler leads, so quotas, entitlements and waiting work are as the last one left them.")
		}
		return err
	})
}

// noteQueuesAbove tells of the rules that bind the listed queues, and are of queues that were left out.
func (v *view) noteQueuesAbove(o *overview.Overview, listed []overview.Queue) {
	told := sets.New[quota.Name]()
	for _, q := range listed {
		for _, above := range lineage(o.Queues, q.Parent) {
			if q.Depth > 0 || told.Has(above.Name) {
				break
			}
			told.Insert(above.Name)
			for _, rule := range rulesOf(above, o.Time) {
				v.note("Above %s, %s.", q.Name, rule.Text)
			}
		}
	}
}

// noteQueueGaps says which queue is the user's, and names only the missing rights that the tables show.
func (v *view) noteQueueGaps(cluster *overview.Objects, own *overview.Overview) {
	if own.HomeQueue != "" {
		v.note("Work in namespace %s goes to the queue %s, unless it names another.", v.Home, own.HomeQueue)
	}
	for _, gap := range cluster.Gaps {
		switch gap.Resource {
		case overview.Queues:
			v.note("Quotas and budgets are unknown: %s.", describeQueuesGap(gap))
		case overview.Bookings:
			v.note("Bookings are unknown: %s.", describeGaps([]overview.Gap{gap}))
		case overview.Gangs:
			cause := describeGaps([]overview.Gap{gap})
			if gap.Cause == overview.Forbidden {
				cause += " in all namespaces"
			}
			v.note("INELIGIBLE is unknown: %s.", cause)
		}
	}
	for _, gap := range own.Gaps {
		if gap.Resource == overview.Gangs {
			v.note("Places in line are unknown: %v.", gapError(gap, v.Home))
		}
	}
}

func describeQueuesGap(gap overview.Gap) string {
	text := describeGaps([]overview.Gap{gap})
	if gap.Cause == overview.Forbidden {
		text += "; ask an administrator for the right to list queues.muster.dev"
	}
	return text
}

// subtrees keeps the queues of those names, each at the top, and the queues below them.
func subtrees(all []overview.Queue, names []string) ([]overview.Queue, error) {
	roots, err := pick(all, "queue", names, func(q overview.Queue) []string { return []string{string(q.Name)} })
	if err != nil || len(names) == 0 {
		return roots, err
	}
	var kept []overview.Queue
	top := -1
	for _, q := range all {
		if q.Depth <= top {
			top = -1
		}
		if top < 0 && slices.ContainsFunc(roots, func(root overview.Queue) bool { return root.Name == q.Name }) {
			top = q.Depth
		}
		if top >= 0 {
			q.Depth -= top
			kept = append(kept, q)
		}
	}
	return kept, nil
}

// branches draws each name at its place in the tree.
func branches(queues []overview.Queue) []string {
	drawn := make([]string, len(queues))
	// Going up the list, followed says at each depth whether a sibling is below.
	var followed []bool
	for i, q := range slices.Backward(queues) {
		followed = append(followed, make([]bool, max(0, q.Depth+1-len(followed)))...)[:q.Depth+1]
		for depth := 1; depth <= q.Depth; depth++ {
			switch {
			case depth < q.Depth && followed[depth]:
				drawn[i] += "│  "
			case depth < q.Depth:
				drawn[i] += "   "
			case followed[depth]:
				drawn[i] += "├─ "
			default:
				drawn[i] += "└─ "
			}
		}
		drawn[i], followed[q.Depth] = drawn[i]+string(q.Name), true
	}
	return drawn
}

func queueResult(queues []overview.Queue, header ...string) show.Result {
	r := show.Result{Table: show.Table{Header: header}, Value: show.List[overview.Queue]{Items: queues}}
	for _, q := range queues {
		r.Names = append(r.Names, "queue.muster.dev/"+string(q.Name))
	}
	return r
}

func listQueues(queues []overview.Queue, wide bool) show.Result {
	r := queueResult(queues, "NAME", "QUOTA", "ENTITLED", "ALLOCATED", "BORROWED", "LIMIT", "WAITING", "GANGS", "STATE", "INELIGIBLE", "PER-USER", "BUDGET", "SPENT")
	if wide {
		r.Table.Header = append(r.Table.Header, "WEIGHT", "MESSAGE")
	}
	for i, name := range branches(queues) {
		q, gangs := queues[i], unknown
		if q.WaitingGangs != nil {
			gangs = strconv.Itoa(*q.WaitingGangs)
		}
		limit, weight := cmp.Or(string(q.Limit), nothing), fmt.Sprint(q.Weight)
		perUser := perUserCell(q)
		budget, spent := budgetCells(q.Budget)
		switch q.State {
		case overview.QueueUnknown:
			limit, weight, perUser, budget, spent = unknown, unknown, unknown, unknown, unknown
		case overview.Missing:
			weight = nothing
		}
		row := []string{
			name, q.Quota.String(), q.Entitlement.String(), q.Usage.Allocated.String(), q.Borrowed.String(), limit, q.Waiting.String(), gangs, queueState(q),
			q.Ineligible.String(), perUser, budget, spent, weight, cmp.Or(q.Message, nothing),
		}
		r.Table.Rows = append(r.Table.Rows, row[:len(r.Table.Header)])
	}
	return r
}
