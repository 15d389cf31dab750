package inspect

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

// statusRows is how much of each list is shown without -o wide.
const statusRows = 5

func newStatus(connection *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Sum up the scheduler, the GPUs, waiting work and recent evictions",
		Long: "Sum up the scheduler, the GPUs, waiting work and recent evictions.\n\n" +
			"Gangs and evictions are those of all namespaces, unless --namespace names one or you may read only your own.\n" +
			"-o wide lists all of them, and -o json has every node, queue and gang.",
		Example: "  muster status\n  muster status -o jsonpath='{.usage.allocated} of {.capacity}'",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().BoolP("all-namespaces", "A", false, "cover all namespaces, as it does by default")
	cmd.Flag("all-namespaces").Hidden = true
	return finish(cmd, connection, func(ctx context.Context, v *view, _ []string) error {
		objects, o, err := v.look(ctx, "", allBut())
		if err == nil && objects.Lacks(overview.Pods) {
			objects, o, err = v.look(ctx, v.Home, allBut())
		}
		if err != nil {
			return err
		}
		if objects.Namespace == "" && cmd.Flags().Changed("namespace") {
			objects.Namespace = v.Home
			o.Gangs = slices.DeleteFunc(o.Gangs, func(g overview.Gang) bool { return g.Namespace != v.Home })
			o.Evictions = slices.DeleteFunc(o.Evictions, func(e overview.Eviction) bool { return e.Namespace != v.Home })
			o.Unreported = slices.DeleteFunc(o.Unreported, func(pod overview.UnreportedPod) bool { return pod.Namespace != v.Home })
		}
		o.Gangs = withoutPast(o.Gangs)
		if !v.format.Plain() {
			return v.print(show.Result{Value: o, Names: listGangs(o.Gangs, o.Time, false, false).Names})
		}
		return writeStatus(v.cmd.OutOrStdout(), objects, o, v.format.Wide())
	})
}

func writeStatus(out io.Writer, objects *overview.Objects, o *overview.Overview, wide bool) error {
	unless := func(resource overview.Resource, text string) string {
		if objects.Lacks(resource) {
			return unknown
		}
		return text
	}
	gangs := newTally(stateNames()...)
	for _, g := range o.Gangs {
		gangs.add(strings.ToLower(string(g.State)))
	}
	var where string
	if objects.Namespace != "" {
		where = " in namespace " + objects.Namespace
	}
	evictions := "none in the last day"
	if len(o.Evictions) > 0 {
		evictions = fmt.Sprint(len(o.Evictions), " in the last day")
	}
	nodes, health, agents := describeNodes(o.Nodes)
	summary := show.Table{Rows: [][]string{
		{"Scheduler", describeScheduler(o.Scheduler, o.Time)},
		{"Nodes", unless(overview.Nodes, nodes)},
		{"Allocated", describeAllocation(o)},
		{"Used", describeUse(o.Usage)},
		{"Health", unless(overview.Nodes, unless(overview.GPUNodes, health))},
		{"Agents", unless(overview.Nodes, unless(overview.GPUNodes, agents))},
		{"Queues", unless(overview.Queues, describeQueues(o.Queues))},
		{"Gangs", unless(overview.Gangs, cmp.Or(gangs.String(), "none")) + where},
		{"Evictions", unless(overview.Gangs, evictions) + where},
	}}
	for _, row := range [][]string{{"Budgets", describeBudgets(o.Queues)}, {"Bookings", describeBookings(o.Bookings)}} {
		if row[1] != "" {
			summary.Rows = append(summary.Rows, row)
		}
	}
	if len(o.Unreported) > 0 {
		summary.Rows = append(summary.Rows, []string{"Unreported", describeUnreported(o.Unreported)})
	}
	if len(o.Gaps) > 0 {
		summary.Rows = append(summary.Rows, []string{"Unknown", describeGaps(o.Gaps)})
	}
	err := summary.Write(out)
	for _, list := range []show.Table{waitingTable(o), bookingTable(o.Bookings, wide), evictionTable(o)} {
		if len(list.Rows) == 0 || err != nil {
			continue
		}
		var rest string
		if !wide && len(list.Rows) > statusRows {
			list.Rows, rest = list.Rows[:statusRows], fmt.Sprintf("and %d more, which -o wide lists\n", len(list.Rows)-statusRows)
		}
		fmt.Fprintln(out)
		err = list.Write(out)
		fmt.Fprint(out, rest)
	}
	return err
}

func describeScheduler(s overview.Scheduler, now time.Time) string {
	text := unknown
	switch s.State {
	case overview.Leading:
		text = s.Leader + " leads"
	case overview.NoLeader:
		text = "no leader, so nothing starts"
		if !s.Renewed.IsZero() {
			text += "; its lease was last renewed " + since(s.Renewed, now) + " ago"
		}
	case overview.NoLease:
		text = "has no lease: it runs without leader election, or has never run"
	}
	if s.EvictionsPaused {
		text += "; evictions are paused"
	}
	return text
}

func describeNodes(all []overview.Node) (nodes, health, agents string) {
	troubles, gpus, reports := newTally(), newTally("healthy", "degraded", "failed", unknown), newTally("reporting", "silent")
	for _, n := range all {
		switch obstacles := n.Obstacles(); {
		case len(obstacles) > 0:
			troubles.add(obstacles[0])
		case n.Tainted:
			troubles.add("tainted")
		case !n.DrainAt.IsZero():
			troubles.add("due for maintenance")
		}
		if n.Agent == overview.NoAgent {
			reports.add("missing")
		} else {
			reports.add(strings.ToLower(string(n.Agent)))
		}
		for _, gpu := range n.GPUs {
			gpus.add(strings.ToLower(cmp.Or(string(gpu.Health.State), unknown)))
		}
	}
	nodes = fmt.Sprint(len(all), " with GPUs")
	if troubles.String() != "" {
		nodes += ": " + troubles.String()
	}
	return nodes, cmp.Or(gpus.String(), nothing), cmp.Or(reports.String(), nothing)
}

func describeAllocation(o *overview.Overview) string {
	switch allocated := o.Usage.Allocated; {
	case allocated == overview.Unknown && o.Capacity == overview.Unknown:
		return unknown
	case allocated == overview.Unknown || o.Capacity <= 0:
		return fmt.Sprintf("%s, of %s", allocated, gpuCount(o.Capacity))
	default:
		return fmt.Sprintf("%s of %s (%d%%)", allocated, gpuCount(o.Capacity), (100*allocated+o.Capacity/2)/o.Capacity)
	}
}

func describeUse(u overview.Usage) string {
	if u.Measured == 0 {
		return u.Used.String()
	}
	text := fmt.Sprintf("%s of the %s measured (%s), with %s idle", rough(u.Used), gpuCount(u.Measured), utilization(u), rough(u.Idle))
	if rest := u.Allocated.Minus(u.Measured); rest > 0 {
		text += fmt.Sprintf("; there is no reading yet of the other %s", rest)
	}
	return text
}

func describeQueues(queues []overview.Queue) string {
	var declared int
	var faulty, held []string
	for _, q := range queues {
		if q.Object != nil {
			declared++
		}
		if q.HeldBy == q.Name {
			held = append(held, string(q.Name))
		}
		if q.State == overview.Missing || q.Object != nil && meta.IsStatusConditionFalse(q.Object.Status.Conditions, v1alpha1.QueueValid) {
			faulty = append(faulty, fmt.Sprintf("%s (%s)", q.Name, q.State))
		}
	}
	text := fmt.Sprint(declared, " declared")
	if faulty != nil {
		text += "; at fault: " + some(faulty, 3)
	}
	if held != nil {
		text += "; on hold: " + some(held, 3)
	}
	return text
}

// describeBudgets is empty if no queue has one.
func describeBudgets(queues []overview.Queue) string {
	var declared int
	var spent, low []string
	for _, q := range queues {
		if q.Budget == nil {
			continue
		}
		declared++
		switch {
		case q.Budget.Spent:
			spent = append(spent, string(q.Name))
		case q.Budget.Low:
			low = append(low, fmt.Sprintf("%s (%s)", q.Name, spentPercent(q.Budget)))
		}
	}
	if declared == 0 {
		return ""
	}
	text := fmt.Sprint(declared, " declared")
	if spent != nil {
		text += "; spent: " + some(spent, 3)
	}
	if low != nil {
		text += "; running low: " + some(low, 3)
	}
	return text
}

func describeBookings(bookings []overview.Booking) string {
	phases := newTally("active", "accepted", "refused")
	for _, b := range bookings {
		phases.add(strings.ToLower(string(b.Phase)))
	}
	return phases.String()
}

func waitingTable(o *overview.Overview) show.Table {
	gangs := slices.DeleteFunc(slices.Clone(o.Gangs), func(g overview.Gang) bool {
		return g.State != overview.Waiting && g.State != overview.Held && g.State != overview.Repairing && (!g.Independent || g.Unplaced == 0)
	})
	waitingSince := func(g overview.Gang) time.Time { return cmp.Or(g.WaitingSince, g.Status.PhaseSince.Time) }
	slices.SortStableFunc(gangs, func(a, b overview.Gang) int {
		return cmp.Or(waitingSince(a).Compare(waitingSince(b)), cmp.Compare(a.Position, b.Position))
	})
	table := show.Table{Header: []string{"WAITING", "QUEUE", "GPUS", "AGE", "REASON", "PLACE", "START-P50", "START-P90", "USER"}}
	for _, g := range gangs {
		median, p90 := startCells(&g, o.Time)
		table.Rows = append(table.Rows, []string{
			g.Namespace + "/" + g.Name, cmp.Or(string(g.Queue), unknown), g.Waiting.String(), since(waitingSince(g), o.Time), cmp.Or(string(g.Reason), nothing),
			placeOf(&g), median, p90, cmp.Or(g.User, nothing),
		})
	}
	return table
}

func evictionTable(o *overview.Overview) show.Table {
	table := show.Table{Header: []string{"EVICTED", "PODS", "WHEN", "REASON", "FOR"}}
	for _, e := range o.Evictions {
		when := since(e.Time, o.Time) + " ago"
		if !e.Deadline.IsZero() {
			when = "within " + since(o.Time, e.Deadline)
		}
		table.Rows = append(table.Rows, []string{e.Namespace + "/" + e.Gang, fmt.Sprint(e.Count), when, string(e.Reason), cmp.Or(e.Preemptor, nothing)})
	}
	return table
}
