package fabric

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/pkg/cli/internal/ibnet"
	"github.com/muster-scheduler/muster/pkg/cli/internal/network"
	"github.com/muster-scheduler/muster/pkg/cli/internal/slurm"
	"github.com/muster-scheduler/muster/pkg/internal/lab/capture"
)

// maxFileBytes leaves room for the dump of a full InfiniBand subnet: some 49,000 ports at 500 bytes each.
const maxFileBytes = 64 << 20

const applyCommand = "kubectl apply --server-side --field-manager=muster-fabric -f"

type importer struct {
	output, domain, nodesPath, topology string
}

func newImportCommand() *cobra.Command {
	var im importer
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Turn Slurm's topology file or ibnetdiscover's output into node labels",
		Long: "Print the node labels that give Muster the fabric in FILE, which is Slurm's topology.conf or topology.yaml, the\n" +
			"output of ibnetdiscover, or - for standard input. Applying the labels creates no Node: a host that the cluster lacks\n" +
			"gets an error.",
		Example: "  kubectl get nodes -o name | muster fabric import --nodes - topology.conf > labels.yaml\n" +
			"  " + applyCommand + " labels.yaml\n" +
			"  ibnetdiscover | muster fabric import -o csv - > nodes.csv",
		Args: oneFile("Slurm's topology.conf or topology.yaml, or the output of ibnetdiscover"),
		RunE: func(cmd *cobra.Command, args []string) error { return im.run(cmd, args[0]) },
	}
	cmd.Flags().StringVarP(&im.output, "output", "o", "yaml", "the `format`: yaml for kubectl, or csv for a nodes table")
	cmd.Flags().StringVar(&im.domain, "domain", "", "a DNS `suffix` for the host names that have none")
	cmd.Flags().StringVar(&im.nodesPath, "nodes", "", "keep to the nodes in this `file`, the output of 'kubectl get nodes -o name'")
	cmd.Flags().StringVar(&im.topology, "topology", "", "the `name` of the topology to read from a topology.yaml, in place of the cluster's default")
	return cmd
}

func (im *importer) run(cmd *cobra.Command, path string) error {
	names := naming{domain: strings.ToLower(strings.Trim(im.domain, "."))}
	output := strings.ToLower(im.output)
	switch {
	case output != "yaml" && output != "csv":
		return fmt.Errorf("--output is %q; it must be yaml or csv", im.output)
	case im.domain != "" && len(validation.IsDNS1123Subdomain(names.domain)) > 0:
		return fmt.Errorf("--domain is %q; it must be a DNS name, such as example.com", im.domain)
	case path == "-" && im.nodesPath == "-":
		return errors.New("FILE and --nodes cannot both be standard input")
	}
	n, err := read(path, cmd.InOrStdin(), byLine(im.readNetwork))
	if err != nil {
		return err
	}
	if cmd.Flags().Changed("nodes") {
		names.cluster, err = read(im.nodesPath, cmd.InOrStdin(), byLine(readNodeNames))
		if err != nil {
			return err
		}
	}
	// Hosts are dropped before they are grouped, so that a storage server with a cable to each group joins none.
	absent := names.rename(n)
	tiers := n.Tiers()
	for _, warning := range n.Warnings {
		cmd.PrintErrln("Warning:", warning)
	}
	switch {
	case len(n.Hosts) == 0:
		return errors.New("no host is left to label")
	case output == "csv":
		return writeTable(cmd.OutOrStdout(), tiers)
	case names.cluster == nil:
		cmd.PrintErrln("Warning: kubectl will report an invalid metadata.generation for each host that the cluster lacks; --nodes leaves those out")
	}
	return writeNodes(cmd.OutOrStdout(), tiers, absent)
}

func byLine[T any](parse func([]capture.Line) (T, error)) func(string, io.Reader) (T, error) {
	return func(file string, in io.Reader) (parsed T, err error) {
		lines, err := capture.Lines(in, maxFileBytes)
		if err == nil {
			parsed, err = parse(lines)
		}
		if err != nil {
			err = capture.Locate(file, err)
		}
		return parsed, err
	}
}

// readNetwork passes over what is above the first line of any format, such as a prompt.
func (im *importer) readNetwork(lines []capture.Line) (*network.Network, error) {
	for i, l := range lines {
		switch {
		case slurm.StartsYAML(l):
			return slurm.ReadYAML(lines[i:], im.topology)
		case im.topology != "" && (ibnet.Starts(l) || slurm.Starts(l)):
			return nil, errors.New("--topology is only for Slurm's topology.yaml, and this is another format")
		case ibnet.Starts(l):
			return ibnet.Read(lines[i:])
		case slurm.Starts(l):
			return slurm.Read(lines[i:])
		}
	}
	cause := "no line of Slurm's topology.conf, such as 'SwitchName=s0 Nodes=n[1-4]', nor of its topology.yaml, such as " +
		"'- topology: NAME', nor a record of ibnetdiscover's output"
	if len(lines) == 0 {
		cause = "empty; it should hold Slurm's topology.conf or topology.yaml, or the output of ibnetdiscover"
	} else if slices.ContainsFunc(lines, func(l capture.Line) bool { return strings.Contains(l.Text, "\x00") }) {
		cause = "not text, or UTF-16 with no byte-order mark; save it as UTF-8"
	}
	return nil, errors.New(cause)
}
