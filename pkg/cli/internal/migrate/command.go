// Package migrate is muster import, which converts other schedulers' objects.
package migrate

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/yaml"
)

// NewCommand returns muster import.
func NewCommand(connection *genericclioptions.ConfigFlags) *cobra.Command {
	var from string
	queues := &cobra.Command{
		Use:   "queues [FILE...]",
		Short: "Convert the queues of Volcano, KAI, Kueue and scheduler-plugins into Muster's",
		Long: "Print Muster's Queues for the Volcano and KAI Queues, Kueue objects and ElasticQuotas in each FILE, or - for\n" +
			"standard input, or with no FILE in the cluster. It changes nothing. Standard error lists what did not carry over.",
		Example: "  muster import queues > queues.yaml\n  kubectl apply -f queues.yaml\n  muster import queues cluster-queues.yaml flavors.yaml",
		RunE: func(cmd *cobra.Command, paths []string) error {
			wanted := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return from != "" && !strings.EqualFold(k.scheduler, from) })
			if len(wanted) == 0 {
				return fmt.Errorf("--from is %q; it must be %s", from, schedulers)
			}
			var objects []object
			var err error
			if len(paths) == 0 {
				objects, err = readCluster(cmd.Context(), connection, wanted)
			} else {
				objects, err = readFiles(paths, cmd.InOrStdin())
			}
			if err != nil {
				return err
			}
			c, err := convert(objects, wanted, *connection.Namespace)
			if err != nil {
				return err
			}
			return c.print(cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	queues.Flags().StringVar(&from, "from", "", "take only the objects of this `scheduler`: "+schedulers)
	connection.AddFlags(queues.Flags())
	queues.Flags().Lookup("namespace").Usage = "the namespace of the objects in a FILE that name none"
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Convert another scheduler's objects",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(queues)
	return cmd
}

func (c *conversion) print(out, messages io.Writer) error {
	var documents []string
	for _, name := range slices.Sorted(maps.Keys(c.queues)) {
		text, err := yaml.Marshal(c.queues[name].object())
		if err != nil {
			return err
		}
		documents = append(documents, string(text))
	}
	list := func(heading string, lines []string) {
		slices.Sort(lines)
		if len(lines) > 0 {
			fmt.Fprintf(messages, "%s:\n  %s\n", heading, strings.Join(slices.Compact(lines), "\n  "))
		}
	}
	list("Not carried over", c.losses)
	if len(documents) == 0 {
		return errors.New("found no Queue of Volcano or KAI, no ClusterQueue or Cohort, and no ElasticQuota")
	}
	list("To give each namespace its queue, also run", c.commands)
	_, err := io.WriteString(out, strings.Join(documents, "---\n"))
	return err
}
