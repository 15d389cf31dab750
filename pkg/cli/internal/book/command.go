// Package book has muster book and muster bookings. The scheduler judges each booking.
package book

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/cli/internal/inspect"
	musterclient "github.com/muster-scheduler/muster/pkg/client/clientset/versioned/typed/apis/v1alpha1"
)

// NewCommands returns book and bookings.
func NewCommands(connection *genericclioptions.ConfigFlags) []*cobra.Command {
	return []*cobra.Command{newBook(connection), newBookings(connection)}
}

func newBook(connection *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "book NAME",
		Short: "Book GPUs for a queue at a future time, or change or cancel a booking",
		Long: "Book GPUs for a queue at a future time, or change or cancel a booking.\n\n" +
			"The scheduler accepts or refuses it at once, and the exit status is 1 for a refusal. A refused booking has no effect,\n" +
			"and stays so that its status can be read. To change a booking, run the whole command again with other values, or give\n" +
			"only the flags that change. If a change is refused, what was accepted before stands.",
		Example: "  muster book deadline --queue vision --pods 16 --gpus 8 --topology-required spine --start 'tuesday 08:00' --duration 2d\n" +
			"  muster book deadline --duration 3d\n  muster book deadline --cancel",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give the booking one name, and put a time that has spaces in quotes, as in: muster book deadline --start 'tuesday 08:00'")
			}
			return nil
		},
		ValidArgsFunction: completeBookings(connection),
	}
	flags := cmd.Flags()
	wish := newRequest(flags)
	cancel := flags.Bool("cancel", false, "delete the booking, which gives its room back")
	for _, name := range specFlags {
		cmd.MarkFlagsMutuallyExclusive("cancel", name)
	}
	timeout := flags.Duration("timeout", 30*time.Second, "wait `DURATION` for the scheduler's answer; with 0, for ever")
	_ = cmd.RegisterFlagCompletionFunc("queue", inspect.CompleteQueues(connection)) // The flag is there.
	addConnectionFlags(cmd, connection)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name := bareName(args[0])
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return fmt.Errorf("a booking cannot be named %q; use lower-case letters, digits, '-' and '.', and begin and end with a letter or a digit", name)
		}
		if err := wish.read(time.Now()); err != nil {
			return err
		}
		client, err := connect(connection)
		if err != nil {
			return err
		}
		b := booker{client, name, cmd.OutOrStdout()}
		if *cancel {
			return b.cancel(cmd.Context())
		}
		return b.book(cmd.Context(), wish, *timeout)
	}
	return cmd
}

// addConnectionFlags hides --namespace, which means nothing to a booking. It is still taken, as by kubectl get nodes.
func addConnectionFlags(cmd *cobra.Command, connection *genericclioptions.ConfigFlags) {
	connection.AddFlags(cmd.Flags())
	cmd.Flag("namespace").Hidden = true
}

// bareName takes a name as -o name prints it, too.
func bareName(text string) string {
	if kind, name, found := strings.Cut(text, "/"); found && strings.HasPrefix(strings.ToLower(kind), "booking") {
		return name
	}
	return text
}

func connect(connection *genericclioptions.ConfigFlags) (musterclient.BookingInterface, error) {
	config, err := connection.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	config.QPS = -1 // Requests go one at a time.
	client, err := musterclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return client.Bookings(), nil
}

// explainFailure names the right or the CRD that a request lacks. It leaves any other error as it is.
func explainFailure(verb string, err error) error {
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("this needs the right to %s bookings.muster.dev, which a role in a namespace cannot give: %w", verb, err)
	case apierrors.IsNotFound(err) && (verb == "create" || verb == "list"):
		return errors.New("the cluster has no CRD bookings.muster.dev; upgrade the chart, or apply deploy/crds of this release")
	}
	return err
}
