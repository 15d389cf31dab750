package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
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
			"INELIGIBLE is what WAITING leaves out: pods that no room would start, as in a gang that is incomplete or too large.",
		Example:           "  muster queues\n  muster queues research -o wide",
		ValidArgsFunction: completeObjects(connection, overview.Queues),
	}
	return clusterWide(finish(cmd, connection, func(ctx context.Context, v *view, names []string) error {
		objects, o, err := v.look(ctx, "", allBut(overview.GPUNodes))
		if err != nil {
			return err
		}
		if objects.Lacks(overview.Queues) && len(o.Queues) == 0 {
			return fmt.Errorf("no queue can be seen: %s", describeGaps(o.Gaps))
		}
		queues, err := subtrees(o.Queues, names)
		if err != nil {
			return err
		}
		err = v.printRows(listQueues(queues, v.format.Wide()), o.Gaps, noQueues)
		if o.Scheduler.State == overview.NoLeader {
			v.note("No scheduler leads, so quotas, entitlements and waiting work are as the last one left them.")
		}
		return err
	}))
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
	r := queueResult(queues, "NAME", "QUOTA", "ENTITLED", "ALLOCATED", "BORROWED", "LIMIT", "WAITING", "GANGS", "STATE", "INELIGIBLE")
	if wide {
		r.Table.Header = append(r.Table.Header, "WEIGHT", "MESSAGE")
	}
	for i, name := range branches(queues) {
		q, gangs := queues[i], unknown
		if q.WaitingGangs != nil {
			gangs = strconv.Itoa(*q.WaitingGangs)
		}
		limit, weight := cmp.Or(string(q.Limit), nothing), fmt.Sprint(q.Weight)
		switch q.State {
		case overview.QueueUnknown:
			limit, weight = unknown, unknown
		case overview.Missing:
			weight = nothing
		}
		row := []string{
			name, q.Quota.String(), q.Entitlement.String(), q.Usage.Allocated.String(), q.Borrowed.String(), limit, q.Waiting.String(), gangs, string(q.State),
			q.Ineligible.String(), weight, cmp.Or(q.Message, nothing),
		}
		r.Table.Rows = append(r.Table.Rows, row[:len(r.Table.Header)])
	}
	return r
}
