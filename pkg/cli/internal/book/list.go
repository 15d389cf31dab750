package book

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/inspect"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/cli/internal/times"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

func newBookings(connection *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bookings [NAME...]",
		Short: "List bookings, in the order of their starts",
		Long: "List bookings, in the order of their starts.\n\n" +
			"A row has what was accepted, or else what was asked for. REASON says why the booking or its last change was refused,\n" +
			"or what it lacks, and -o wide adds the scheduler's message and the nodes. Other formats print the Booking objects.",
		Example:           "  muster bookings\n  muster bookings deadline -o wide",
		ValidArgsFunction: completeBookings(connection),
	}
	format := show.NewFormat(cmd)
	addConnectionFlags(cmd, connection)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if err := format.Check(); err != nil {
			return err
		}
		bookings, err := list(cmd.Context(), connection)
		if err != nil {
			return err
		}
		bookings, err = pick(bookings, names)
		if err != nil {
			return err
		}
		if len(bookings) == 0 && format.Plain() {
			cmd.PrintErrln("There are no bookings.")
			return nil
		}
		return format.Print(cmd.OutOrStdout(), tabulate(bookings, time.Local, format.Wide()))
	}
	return cmd
}

func list(ctx context.Context, connection *genericclioptions.ConfigFlags) (bookings []*v1alpha1.Booking, err error) {
	client, err := connect(connection)
	if err != nil {
		return nil, err
	}
	err = survey.List(ctx, &bookings, client.List, "")
	return bookings, explainFailure("list", err)
}

// pick keeps all if there are no names.
func pick(bookings []*v1alpha1.Booking, names []string) (picked []*v1alpha1.Booking, err error) {
	if len(names) == 0 {
		return bookings, nil
	}
	for _, name := range names {
		at := slices.IndexFunc(bookings, func(booking *v1alpha1.Booking) bool { return booking.Name == bareName(name) })
		if at < 0 {
			return nil, fmt.Errorf("there is no booking %q", bareName(name))
		}
		picked = append(picked, bookings[at])
	}
	return picked, nil
}

func tabulate(bookings []*v1alpha1.Booking, zone *time.Location, wide bool) show.Result {
	slices.SortFunc(bookings, func(a, b *v1alpha1.Booking) int {
		return cmp.Or(inForce(a).Start.Compare(inForce(b).Start.Time), cmp.Compare(a.Name, b.Name))
	})
	r := show.Result{Value: show.List[*v1alpha1.Booking]{Items: append([]*v1alpha1.Booking{}, bookings...)}}
	r.Table.Header = []string{"NAME", "QUEUE", "PHASE", "PODS", "GPUS-EACH", "START", "END", "REASON"}
	if wide {
		r.Table.Header = append(r.Table.Header, "PRODUCT", "TOPOLOGY", "NODES", "MESSAGE")
	}
	for _, booking := range bookings {
		spec, status := inForce(booking), booking.Status
		row := []string{
			booking.Name, spec.Queue, cmp.Or(string(status.Phase), "unknown"), strconv.Itoa(spec.Pods), strconv.Itoa(spec.GPUs),
			times.Describe(spec.Start.In(zone)), times.Describe(spec.End().In(zone)), cmp.Or(string(status.Reason), "-"),
			cmp.Or(spec.Product, "-"), cmp.Or(spec.TopologyRequired, "-"), listNodes(status.Nodes), cmp.Or(status.Message, "-"),
		}
		r.Names, r.Table.Rows = append(r.Names, "booking/"+booking.Name), append(r.Table.Rows, row[:len(r.Table.Header)])
	}
	return r
}

func completeBookings(connection *genericclioptions.ConfigFlags) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		connection.Timeout = new("5s")
		bookings, _ := list(cmd.Context(), connection) // Nothing is offered where the cluster cannot be read.
		var names []string
		for _, booking := range bookings {
			names = append(names, booking.Name)
		}
		return inspect.Offer(names, args, typed)
	}
}
