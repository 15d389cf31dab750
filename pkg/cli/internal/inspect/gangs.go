package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/overview"
)

// states has those that most need looking at first.
var states = []overview.GangState{
	overview.Evicting, overview.Repairing, overview.Waiting, overview.Starting, overview.Running, overview.Stopping, overview.Failed, overview.Succeeded,
}

func stateNames() (names []string) {
	for _, state := range states {
		names = append(names, strings.ToLower(string(state)))
	}
	return names
}

// gangFilter is the flags that narrow the list.
type gangFilter struct {
	pods   *selector
	queue  string
	states []string
}

func (f *gangFilter) keeps(g overview.Gang) bool {
	return (f.queue == "" || f.queue == string(g.Queue)) &&
		(len(f.states) == 0 || slices.Contains(f.states, strings.ToLower(string(g.State)))) &&
		slices.ContainsFunc(g.Members, func(m overview.Member) bool { return f.pods.Matches(labels.Set(m.Pod.Labels)) })
}

func newGangs(connection *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "gangs [NAME...]",
		Aliases: []string{"gang"},
		Short:   "List gangs, with their state and their GPUs",
		Long: "List gangs, with their state and their GPUs.\n\n" +
			"A pod that is in no gang is one by itself. PODS is those on a node, over the gang's minimum. ALLOCATED and\n" +
			"WAITING are GPUs, and UTIL is how hard the allocated ones work. It needs only the right to list pods.",
		Example:           "  muster gangs -A --state waiting\n  muster gangs -n vision -o wide",
		ValidArgsFunction: completer(connection, completeGangs),
	}
	flags, filter := cmd.Flags(), gangFilter{pods: newSelector(cmd, "list only gangs with a pod whose labels match")}
	everywhere := flags.BoolP("all-namespaces", "A", false, "list the gangs of all namespaces")
	flags.StringVar(&filter.queue, "queue", "", "list only the gangs of the queue `NAME`")
	flags.StringSliceVar(&filter.states, "state", nil, "list only gangs in these `STATES`: "+strings.Join(stateNames(), ", "))
	// Both flags are there.
	_ = cmd.RegisterFlagCompletionFunc("queue", completeObjects(connection, overview.Queues))
	_ = cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(stateNames(), cobra.ShellCompDirectiveNoFileComp))
	return finish(cmd, connection, func(ctx context.Context, v *view, names []string) error {
		for i, state := range filter.states {
			if filter.states[i] = strings.ToLower(strings.TrimSpace(state)); !slices.Contains(stateNames(), filter.states[i]) {
				return fmt.Errorf("--state is %q; it must be one of %s", state, strings.Join(stateNames(), ", "))
			}
		}
		namespace, where := v.Home, "namespace "+v.Home
		if *everywhere {
			namespace, where = "", "any namespace"
		}
		_, o, err := v.look(ctx, namespace, allBut(overview.Events, overview.Leases), overview.Pods)
		if err != nil {
			return err
		}
		gangs, err := pick(o.Gangs, "gang", names, func(g overview.Gang) string { return g.Name })
		if err != nil {
			return err
		}
		none := "Muster has no gang in " + where + "."
		if len(gangs) > 0 {
			none = "No gang in " + where + " matches."
		}
		gangs = slices.DeleteFunc(gangs, func(g overview.Gang) bool { return !filter.keeps(g) })
		return v.printRows(listGangs(gangs, o.Time, *everywhere, v.format.Wide()), o.Gaps, none)
	})
}

func listGangs(gangs []overview.Gang, now time.Time, namespaces, wide bool) show.Result {
	// The first column and the last three are optional.
	trim := func(row ...string) []string {
		if !wide {
			row = row[:len(row)-3]
		}
		if !namespaces {
			row = row[1:]
		}
		return row
	}
	r := show.Result{Value: show.List[overview.Gang]{Items: gangs}}
	r.Table.Header = trim("NAMESPACE", "NAME", "QUEUE", "STATE", "PODS", "ALLOCATED", "WAITING", "UTIL", "AGE", "REASON", "PRIORITY", "NODES", "MESSAGE")
	for _, g := range gangs {
		size := "?"
		if g.Size > 0 {
			size = strconv.Itoa(g.Size)
		}
		r.Names = append(r.Names, gangKindOf(g)+"/"+g.Name)
		r.Table.Rows = append(r.Table.Rows, trim(
			g.Namespace, g.Name, cmp.Or(string(g.Queue), unknown), string(g.State), fmt.Sprint(g.Placed, "/", size),
			g.Usage.Allocated.String(), g.Waiting.String(), utilization(g.Usage), since(g.Created, now), cmp.Or(string(g.Reason), nothing),
			fmt.Sprint(g.Priority), cmp.Or(some(g.Nodes, 4), nothing), cmp.Or(g.Message, nothing),
		))
	}
	return r
}

// gangKindOf is the word that the scheduler's messages put before the name.
func gangKindOf(g overview.Gang) string {
	if g.Lone {
		return "pod"
	}
	return "gang"
}
