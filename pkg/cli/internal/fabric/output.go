package fabric

import (
	"bufio"
	"crypto/sha256"
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fvbommel/sortorder"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/pkg/cli/internal/network"
)

// tierPrefix is that of the one family of labels which Muster reads to any depth.
const tierPrefix = "fabric.topograph.run/"

func tierName(tier int) string { return fmt.Sprint("tier-", tier) }

var notInLabels = regexp.MustCompile(`[^A-Za-z0-9]+`)

// labelValue starts with a letter or a digit, as a node's name does, so no cell of a table is a formula.
// The hash keeps apart the names that are alike once cleaned.
func labelValue(s *network.Switch) string {
	if len(validation.IsValidLabelValue(s.Name)) == 0 {
		return s.Name
	}
	digest := sha256.Sum256([]byte(s.Name))
	stem := fmt.Sprintf("%.50s", notInLabels.ReplaceAllString(s.Name, "-"))
	return strings.TrimLeft(fmt.Sprintf("%s-%x", strings.TrimRight(stem, "-"), digest[:6]), "-")
}

func sortedHosts(tier network.Tier) []network.HostName {
	return slices.SortedFunc(maps.Keys(tier), func(a, b network.HostName) int { return sortorder.NaturalCompare(string(a), string(b)) })
}

// updateOnly makes the API server refuse to create the object. It validates the generation of a new Node, and
// ignores the one in an update. A resourceVersion does not stop an apply from creating, and a uid would have to be the node's own.
const updateOnly = "generation: -1"

// writeNodes lists the absent nodes with no labels, which makes a server-side apply remove those of an earlier import.
// Names and values are plain ASCII, so quoting is all that YAML needs.
func writeNodes(out io.Writer, tiers []network.Tier, absent []network.HostName) error {
	w := bufio.NewWriter(out)
	fmt.Fprintf(w, "# %s FILE\n", applyCommand)
	fmt.Fprintf(w, "# %q keeps this from creating a Node. An error about it means that the cluster has no such node.\n", updateOnly)
	for i, host := range append(sortedHosts(tiers[0]), absent...) {
		if i > 0 {
			fmt.Fprintln(w, "---")
		}
		fmt.Fprintf(w, "apiVersion: v1\nkind: Node\nmetadata:\n  name: %q\n  %s\n", host, updateOnly)
		if tiers[0][host] == nil {
			continue
		}
		fmt.Fprintln(w, "  labels:")
		for i, tier := range tiers {
			fmt.Fprintf(w, "    %s%s: %q\n", tierPrefix, tierName(i), labelValue(tier[host]))
		}
	}
	return w.Flush()
}

func writeTable(out io.Writer, tiers []network.Tier) error {
	rows := [][]string{{"name"}}
	for i := range slices.Backward(tiers) {
		rows[0] = append(rows[0], tierName(i))
	}
	for _, host := range sortedHosts(tiers[0]) {
		row := []string{string(host)}
		for _, tier := range slices.Backward(tiers) {
			row = append(row, labelValue(tier[host]))
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(out).WriteAll(rows)
}
