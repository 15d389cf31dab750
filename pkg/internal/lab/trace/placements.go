package trace

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// GPUIndexes are devices of one node.
type GPUIndexes []int

// String joins the indexes as in 0|1.
func (g GPUIndexes) String() string {
	parts := make([]string, len(g))
	for i, index := range g {
		parts[i] = strconv.Itoa(index)
	}
	return strings.Join(parts, "|")
}

// ParseGPUIndexes is the inverse of GPUIndexes.String.
func ParseGPUIndexes(text string) (GPUIndexes, error) {
	var indexes GPUIndexes
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '|' }) {
		index, err := strconv.Atoi(part)
		if err != nil {
			return nil, fmt.Errorf("%q is not a list of GPU indexes such as 0|1", text)
		}
		indexes = append(indexes, index)
	}
	return indexes, nil
}

// Placement is one run of one pod.
type Placement struct {
	Job JobName
	// Pod is the pod's rank in its job.
	Pod   int
	Node  NodeName
	GPUs  GPUIndexes
	Start Seconds
	// End is Forever for a pod that is still running.
	End Seconds
}

// WritePlacements writes the placements table.
func WritePlacements(out io.Writer, placements []Placement) error {
	records := [][]string{{"job", "pod", "node", "gpus", "start", "end"}}
	for _, p := range placements {
		records = append(records, []string{
			asText(string(p.Job)), strconv.Itoa(p.Pod), asText(string(p.Node)), p.GPUs.String(), p.Start.String(), p.End.String(),
		})
	}
	return csv.NewWriter(out).WriteAll(records)
}

// asText keeps a spreadsheet from running a name as a formula.
func asText(name string) string {
	if strings.IndexAny(name, "=+-@\t\r") == 0 {
		return "'" + name
	}
	return name
}
