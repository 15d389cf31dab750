package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/unicode/norm"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

// states has those that most need looking at first.
var states = []overview.GangState{
	overview.Evicting, overview.Repairing, overview.Waiting, overview.Held, overview.Starting, overview.Running, overview.Stopping,
	overview.Suspended, overview.Failed, overview.Succeeded,
}

func stateNames() (names []string) {
	for _, state := range states {
		names = append(names, strings.ToLower(string(state)))
	}
	return names
}

// stateChoices adds the phases that are all shown as Waiting.
func stateChoices() []string {
	choices := stateNames()
	for _, phase := range []v1alpha1.GangPhase{v1alpha1.GangIncomplete, v1alpha1.GangQueued, v1alpha1.GangPreempting} {
		choices = append(choices, strings.ToLower(string(phase)))
	}
	return choices
}

// gangFilter is the flags that narrow the list.
type gangFilter struct {
	pods   *selector
	queue  string
	user   string
	states []string
}

func (f *gangFilter) keeps(g overview.Gang) bool {
	inState := func(state string) bool {
		return strings.EqualFold(state, string(g.State)) || strings.EqualFold(state, string(g.Phase))
	}
	return (f.queue == "" || f.queue == string(g.Queue)) &&
		(f.user == "" || norm.NFC.String(f.user) == norm.NFC.String(g.User)) &&
		(len(f.states) == 0 || slices.ContainsFunc(f.states, inState)) &&
		(f.pods.Empty() || slices.ContainsFunc(g.Members, func(m overview.Member) bool { return f.pods.Matches(labels.Set(m.Pod.Labels)) }))
}

// withoutPast leaves out the gangs of which only the objects are left, which are many.
func withoutPast(gangs []overview.Gang) []overview.Gang {
	return slices.DeleteFunc(gangs, func(g overview.Gang) bool { return g.Past() })
}

// describeUnreported is empty if every pod has its Gang object.
func describeUnreported(pods []overview.UnreportedPod) string {
	if len(pods) == 0 {
		return ""
	}
	names := make([]string, len(pods))
	for i, pod := range pods {
		names[i] = pod.Namespace + "/" + pod.Name
	}
	return fmt.Sprintf("no Gang object yet for %s: %s", explain.Count(len(pods), "pod"), some(names, 3))
}

func newGangs(connection *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "gangs [NAME...]",
		Aliases: []string{"gang"},
		Short:   "List gangs, with their state and their GPUs",
		Long: "List gangs, with their state and their GPUs.\n\n" +
			"PODS is those on a node, over the gang's minimum. The independent pods of one workload share a row, and have their\n" +
			"number there. ALLOCATED and WAITING are GPUs, and UTIL is how hard the allocated ones work. PLACE is in its queue's\n" +
			"line, and START-P50 and START-P90 are the median and the 90th percentile of the time until it starts. A gang that\n" +
			"has ended and has no pods left is listed only by NAME, --state or --all. It needs only the right to list gangs.",
		Example:           "  muster gangs -A --state waiting\n  muster gangs -n vision --user alice -o wide",
		ValidArgsFunction: completer(connection, completeGangs),
	}
	flags, filter := cmd.Flags(), gangFilter{pods: newSelector(cmd, "list only gangs with a pod whose labels match")}
	everywhere := flags.BoolP("all-namespaces", "A", false, "list the gangs of all namespaces")
	all := flags.Bool("all", false, "also list the gangs that have ended in the last 7 days, and have no pods left")
	flags.StringVar(&filter.queue, "queue", "", "list only the gangs of the queue `NAME`")
	flags.StringSliceVar(&filter.states, "state", nil, "list only gangs in these `STATES` or phases: "+strings.Join(stateChoices(), ", "))
	// Both flags are there.
	_ = cmd.RegisterFlagCompletionFunc("queue", completeObjects(connection, overview.Queues))
	_ = cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(stateChoices(), cobra.ShellCompDirectiveNoFileComp))
	finish(cmd, connection, func(ctx context.Context, v *view, names []string) error {
		for i, state := range filter.states {
			filter.states[i] = strings.ToLower(strings.TrimSpace(state))
			if !slices.Contains(stateChoices(), filter.states[i]) {
				return fmt.Errorf("--state is %q; it must be one of %s", state, strings.Join(stateChoices(), ", "))
			}
		}
		namespace, where := v.Home, "namespace "+v.Home
		if *everywhere {
			namespace, where = "", "any namespace"
		}
		needed := []overview.Resource{overview.Gangs}
		if !filter.pods.Empty() {
			needed = append(needed, overview.Pods)
		}
		_, o, err := v.look(ctx, namespace, allBut(overview.Leases, overview.Bookings), needed...)
		if err != nil {
			return err
		}
		if len(o.Unreported) > 0 {
			defer v.note("The scheduler has written %s. muster why shows a pod's own status.", describeUnreported(o.Unreported))
		}
		gangs, err := pick(o.Gangs, "gang", names, func(g overview.Gang) []string { return []string{g.Name, g.Object} })
		if err != nil {
			return err
		}
		none := "Muster has no gang in " + where + "."
		if len(gangs) > 0 {
			none = "No gang in " + where + " matches." + similarUsers(filter.user, gangs)
		}
		gangs = slices.DeleteFunc(gangs, func(g overview.Gang) bool { return !filter.keeps(g) })
		if matching := len(gangs); !*all && len(names)+len(filter.states) == 0 && matching > 0 {
			gangs = withoutPast(gangs)
			none = fmt.Sprintf("No gang in %s has pods now. --all lists the %d that ended in the last 7 days.", where, matching)
		}
		// No right would make a start known.
		if !slices.ContainsFunc(gangs, func(g overview.Gang) bool { return utilization(g.Usage) == unknown }) {
			o.Gaps = nil
		}
		return v.printRows(listGangs(gangs, o.Time, *everywhere, v.format.Wide()), o.Gaps, none)
	})
	return filterByUser(cmd, connection, &filter.user)
}

// similarUsers is a sentence about a user of whom there is no gang, and otherwise empty.
func similarUsers(typed string, gangs []overview.Gang) string {
	var users []string
	for _, g := range gangs {
		users = append(users, g.User)
	}
	suggestion := didYouMean(typed, users)
	if typed == "" || suggestion == "" || slices.Contains(users, typed) {
		return ""
	}
	return fmt.Sprintf(" None is of the user %q%s", typed, suggestion)
}

func listGangs(gangs []overview.Gang, now time.Time, namespaces, wide bool) show.Result {
	// The first column and the last seven are optional. A user's name may have spaces, so it ends the narrow row.
	trim := func(row ...string) []string {
		if !wide {
			row = row[:len(row)-7]
		}
		if !namespaces {
			row = row[1:]
		}
		return row
	}
	r := show.Result{Value: show.List[overview.Gang]{Items: gangs}}
	r.Table.Header = trim(
		"NAMESPACE", "NAME", "QUEUE", "STATE", "PODS", "ALLOCATED", "WAITING", "UTIL", "AGE", "REASON", "PLACE", "START-P50", "START-P90", "USER",
		"PRIORITY", "TIME-LIMIT", "TIME-LEFT", "NODES", "PHASE", "OBJECT", "MESSAGE",
	)
	for _, g := range gangs {
		median, p90 := startCells(&g, now)
		limit, left := timeLimitCells(&g, now)
		r.Names = append(r.Names, qualifiedName(&g))
		r.Table.Rows = append(r.Table.Rows, trim(
			g.Namespace, g.Name, cmp.Or(string(g.Queue), unknown), string(g.State), podsOf(&g),
			g.Usage.Allocated.String(), g.Waiting.String(), utilization(g.Usage), since(g.Created, now), cmp.Or(string(g.Reason), nothing),
			placeOf(&g), median, p90, cmp.Or(g.User, nothing),
			fmt.Sprint(g.Priority), limit, left, cmp.Or(some(g.Nodes, 4), nothing), string(g.Phase), g.Object, cmp.Or(g.Message, nothing),
		))
	}
	return r
}

// placeOf is its place in its queue's line.
func placeOf(g *overview.Gang) string {
	switch {
	case g.Position > 0:
		return fmt.Sprint(g.Position)
	case g.Behind > 0:
		return fmt.Sprint(">", g.Behind)
	}
	return nothing
}

// podsOf is the pods that have nodes, over the gang's minimum, or over all that there are if they are independent.
// Once none of those is left, it is over those that have run to their end.
func podsOf(g *overview.Gang) string {
	switch {
	case g.Independent && g.Placed+g.Unplaced == 0:
		return fmt.Sprint("0/", g.Status.Pods.Succeeded+g.Status.Pods.Failed)
	case g.Independent:
		return fmt.Sprint(g.Placed, "/", g.Placed+g.Unplaced)
	case g.Size == 0:
		return fmt.Sprint(g.Placed, "/?")
	}
	return fmt.Sprint(g.Placed, "/", g.Size)
}

// qualifiedName is one that both kubectl and muster why take.
func qualifiedName(g *overview.Gang) string {
	if kindOf(g) == "pod" && !g.Past() {
		return "pod/" + g.Name
	}
	return "gang/" + g.Object
}
