package fabric

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/links"
	"github.com/muster-scheduler/muster/pkg/internal/lab/smi"
)

type request struct {
	count  int
	busy   []string
	linked bool
}

func newPickCommand() *cobra.Command {
	var r request
	cmd := &cobra.Command{
		Use:   "pick --count N FILE",
		Short: "Print the GPUs that the scheduler would choose on a node",
		Long: "Print the indexes of the GPUs that the scheduler would give a pod, ascending and separated by commas.\n" +
			"FILE is the saved output of 'nvidia-smi topo -m', or - for standard input.",
		Example: "  muster fabric pick --count 4 topo.txt\n" +
			"  nvidia-smi topo -m | muster fabric pick --count 2 --busy 0,3 --linked -",
		Args: oneFile("the output of 'nvidia-smi topo -m'"),
		RunE: func(cmd *cobra.Command, args []string) error {
			status, err := read(args[0], cmd.InOrStdin(), smi.Read)
			if err != nil {
				return err
			}
			indexes, err := r.pick(status)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(indexes, ","))
			return err
		},
	}
	cmd.Flags().IntVar(&r.count, "count", 0, "how many GPUs the pod asks for (required)")
	cmd.Flags().StringSliceVar(&r.busy, "busy", nil, "the `indexes` of GPUs that are taken, such as 0,3")
	cmd.Flags().BoolVar(&r.linked, "linked", false, "accept only GPUs that NVLink connects, as muster.dev/gpu-links: required does")
	cobra.CheckErr(cmd.MarkFlagRequired("count"))
	return cmd
}

func (r *request) pick(status *v1alpha1.GPUNodeStatus) ([]string, error) {
	wiring, err := links.Read(status)
	if err != nil {
		return nil, err
	}
	free, err := r.free(status.GPUs)
	switch {
	case err != nil:
		return nil, err
	case r.count < 1 || r.count > wiring.Len():
		return nil, fmt.Errorf("--count is %d; it must be from 1 to %d, the number of GPUs in the matrix", r.count, wiring.Len())
	case r.count > free.Len():
		return nil, fmt.Errorf("--count is %d, but --busy leaves %d of %d free", r.count, free.Len(), wiring.Len())
	}
	picked := wiring.Pick(free, free, r.count, r.linked)
	if picked == 0 {
		most := r.count - 1
		for wiring.Pick(free, free, most, true) == 0 {
			most--
		}
		return nil, fmt.Errorf("no %d free GPUs are connected by NVLink; the largest such group has %d", r.count, most)
	}
	var indexes []string
	for position := range picked.All() {
		indexes = append(indexes, strconv.Itoa(status.GPUs[position].Index))
	}
	return indexes, nil
}

func (r *request) free(gpus []v1alpha1.GPU) (links.Set, error) {
	free := links.Set(1)<<len(gpus) - 1
	for _, word := range r.busy {
		index, err := strconv.Atoi(strings.TrimSpace(word))
		if err != nil {
			return 0, fmt.Errorf("--busy takes indexes, such as 0,3, and %q is not one", word)
		}
		position := slices.IndexFunc(gpus, func(gpu v1alpha1.GPU) bool { return gpu.Index == index })
		if position < 0 {
			return 0, fmt.Errorf("--busy names GPU %d, which the matrix does not have", index)
		}
		free &^= 1 << position
	}
	return free, nil
}
