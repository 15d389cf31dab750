package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

const (
	topHelp = "ALLOCATED is the GPUs that pods hold. USED weights those by the utilisation that the agents report, UTIL is the\n" +
		"mean of that, and IDLE is the GPUs of pods that do nothing. Without a fresh report these are unknown, and >= marks\n" +
		"a figure that leaves some GPUs out."
	noNodes = "No node has GPUs."
)

var topResources = allBut(overview.Leases, overview.Bookings)

func newTop(connection *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "top",
		Short:   "Show GPUs by node and by team, allocated beside used",
		Long:    "Show GPUs by node and by team, allocated beside used.\n\n" + topHelp,
		Example: "  muster top\n  muster top nodes --sort-by idle\n  muster top queues",
		Args:    cobra.NoArgs,
	}
	cmd.AddCommand(newTopNodes(connection), newTopQueues(connection))
	return clusterWide(finish(cmd, connection, func(ctx context.Context, v *view, _ []string) error {
		if strings.HasPrefix(cmd.Flag("output").Value.String(), "custom-columns") {
			return errors.New("custom columns are for one table: use top nodes or top queues")
		}
		_, o, err := v.look(ctx, "", topResources, overview.Nodes)
		if err != nil {
			return err
		}
		nodes, queues := topNodes(o.Nodes, o.Time, v.format.Wide()), topQueues(o.Queues)
		if !v.format.Plain() {
			return v.print(show.Result{Names: append(nodes.Names, queues.Names...), Value: struct {
				Nodes  []overview.Node  `json:"nodes"`
				Queues []overview.Queue `json:"queues"`
			}{o.Nodes, o.Queues}})
		}
		// The teams come last, where a long list of nodes does not push them off the screen.
		if err := v.printRows(nodes, nil, noNodes); err != nil {
			return err
		}
		if len(o.Queues) > 0 {
			fmt.Fprintln(v.cmd.OutOrStdout())
			err = v.print(queues)
		}
		v.noteGaps(o.Gaps, append(nodes.Table.Rows, queues.Table.Rows...))
		return err
	}))
}

// rankings put the largest first.
var rankings = map[string]func(overview.Node) overview.GPUs{
	"allocated": func(n overview.Node) overview.GPUs { return n.Usage.Allocated },
	"free":      func(n overview.Node) overview.GPUs { return n.Free },
	"used":      func(n overview.Node) overview.GPUs { return n.Usage.Used },
	"idle":      func(n overview.Node) overview.GPUs { return n.Usage.Idle },
}

func newTopNodes(connection *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "nodes [NAME...]",
		Aliases:           []string{"node", "no"},
		Short:             "Show GPUs by node, in the order of the fabric",
		Long:              "Show GPUs by node, in the order of the fabric.\n\n" + topHelp + "\nA node is Closed if it takes no GPU work because of a failed GPU.",
		Example:           "  muster top nodes -l nvidia.com/gpu.product=NVIDIA-H200 -o wide",
		ValidArgsFunction: completeObjects(connection, overview.Nodes),
	}
	selector, figures := newSelector(cmd, "show only the nodes whose labels match"), slices.Sorted(maps.Keys(rankings))
	sortBy := cmd.Flags().String("sort-by", "", "put the nodes with most of `FIGURE` first: "+strings.Join(figures, ", "))
	_ = cmd.RegisterFlagCompletionFunc("sort-by", cobra.FixedCompletions(figures, cobra.ShellCompDirectiveNoFileComp)) // The flag is there.
	return clusterWide(finish(cmd, connection, func(ctx context.Context, v *view, names []string) error {
		rank := rankings[strings.ToLower(*sortBy)]
		if rank == nil && *sortBy != "" {
			return fmt.Errorf("--sort-by is %q; it must be one of %s", *sortBy, strings.Join(figures, ", "))
		}
		_, o, err := v.look(ctx, "", topResources, overview.Nodes)
		if err != nil {
			return err
		}
		nodes, err := pick(o.Nodes, "GPU node", names, func(n overview.Node) []string { return []string{string(n.Name)} })
		if err != nil {
			return err
		}
		none := noNodes
		if len(nodes) > 0 {
			none = "No node with GPUs matches."
		}
		nodes = slices.DeleteFunc(nodes, func(n overview.Node) bool { return !selector.Matches(labels.Set(n.Labels)) })
		if rank != nil {
			slices.SortStableFunc(nodes, func(a, b overview.Node) int { return cmp.Compare(rank(b), rank(a)) })
		}
		return v.printRows(topNodes(nodes, o.Time, v.format.Wide()), o.Gaps, none)
	}))
}

func newTopQueues(connection *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "queues [NAME...]",
		Aliases:           []string{"queue", "teams", "team"},
		Short:             "Show GPUs by team",
		Long:              "Show GPUs by team. Each queue includes those below it.\n\n" + topHelp,
		Example:           "  muster top queues research",
		ValidArgsFunction: completeObjects(connection, overview.Queues),
	}
	return clusterWide(finish(cmd, connection, func(ctx context.Context, v *view, names []string) error {
		_, o, err := v.look(ctx, "", topResources, overview.Queues)
		if err != nil {
			return err
		}
		queues, err := subtrees(o.Queues, names)
		if err != nil {
			return err
		}
		return v.printRows(topQueues(queues), o.Gaps, noQueues)
	}))
}

func usageCells(u overview.Usage) []string {
	return []string{u.Allocated.String(), measured(u, u.Used), utilization(u), measured(u, u.Idle)}
}

func topQueues(queues []overview.Queue) show.Result {
	r := queueResult(queues, "QUEUE", "QUOTA", "ALLOCATED", "USED", "UTIL", "IDLE")
	for i, name := range branches(queues) {
		r.Table.Rows = append(r.Table.Rows, append([]string{name, queues[i].Quota.String()}, usageCells(queues[i].Usage)...))
	}
	return r
}

func topNodes(nodes []overview.Node, now time.Time, wide bool) show.Result {
	r := show.Result{Value: show.List[overview.Node]{Items: nodes}}
	r.Table.Header = []string{"NODE", "GPUS", "ALLOCATED", "USED", "UTIL", "IDLE", "HEALTH", "STATE", "QUEUES"}
	if wide {
		r.Table.Header = append(r.Table.Header, "PRODUCT", "AGENT", "FABRIC", "TAINTS")
	}
	for _, n := range nodes {
		var queues, path []string
		for _, pod := range n.Pods {
			queues = append(queues, cmp.Or(string(pod.Queue), unknown))
		}
		if queues == nil && n.Usage.Allocated == overview.Unknown {
			queues = []string{unknown}
		}
		for _, domain := range n.Path {
			path = append(path, cmp.Or(domain, nothing))
		}
		slices.Sort(queues)
		row := slices.Concat([]string{string(n.Name), n.Capacity.String()}, usageCells(n.Usage), []string{
			nodeHealth(n), nodeState(n, now), cmp.Or(strings.Join(slices.Compact(queues), ","), nothing),
			cmp.Or(string(n.Product), unknown), string(n.Agent), cmp.Or(strings.Join(path, "/"), nothing), cmp.Or(strings.Join(n.Taints, ","), nothing),
		})
		r.Names, r.Table.Rows = append(r.Names, "node/"+string(n.Name)), append(r.Table.Rows, row[:len(r.Table.Header)])
	}
	return r
}

// nodeHealth is that of the node's worst GPU.
func nodeHealth(n overview.Node) string {
	for _, state := range []v1alpha1.HealthState{v1alpha1.Failed, v1alpha1.Degraded, "", v1alpha1.Healthy} {
		if slices.ContainsFunc(n.GPUs, func(gpu overview.GPU) bool { return gpu.Health.State == state }) {
			return cmp.Or(string(state), unknown)
		}
	}
	return unknown
}

func nodeState(n overview.Node, now time.Time) string {
	state := "Ready"
	switch {
	case !n.Ready:
		state = "NotReady"
	case n.Closed:
		state = "Closed"
	}
	if n.Cordoned {
		state += ",Cordoned"
	}
	if n.Tainted {
		state += ",Tainted"
	}
	switch {
	case n.Draining:
		state += ",Draining"
	case !n.DrainAt.IsZero():
		state += ",DrainIn" + since(now, n.DrainAt)
	}
	return state
}
