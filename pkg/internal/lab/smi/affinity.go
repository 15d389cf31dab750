package smi

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// numberList matches such as 0-19,40-59, and captures the first number.
	numberList = regexp.MustCompile(`^([0-9]{1,5})([-,.][0-9]*)*$`)
	unknowns   = []string{"N/A", "#N/A", "NA", "-1", "-"}
)

func isAffinity(cell string) bool {
	return numberList.MatchString(cell) || slices.Contains(unknowns, cell)
}

// affinity is what follows the links in a GPU's row.
type affinity struct {
	cells int
	cpus  string
	numa  *int
}

// readAffinity works from the right, because a container that has none of a GPU's CPUs leaves the first cells blank,
// and a spreadsheet may split a list over several.
func (h *header) readAffinity(cells []string) (affinity, error) {
	a := affinity{cells: len(cells)}
	for _, cell := range cells {
		if !isAffinity(cell) {
			return a, fmt.Errorf("has %.20q where an affinity belongs: a number, a list such as 0-7,16-23, or N/A", cell)
		}
	}
	if h.hasOwnNUMA && len(cells) > 0 {
		cells = cells[:len(cells)-1]
	}
	if h.hasNUMA && len(cells) > 0 {
		// The first of a list is the node of the CPUs. On Grace the rest are GPU memory.
		if match := numberList.FindStringSubmatch(cells[len(cells)-1]); match != nil {
			node, _ := strconv.Atoi(match[1])
			a.numa = &node
		}
		cells = cells[:len(cells)-1]
	}
	if cpus := strings.Join(cells, ","); h.hasCPUs && !slices.Contains(unknowns, cpus) {
		a.cpus = cpus
	}
	return a, nil
}

func (h *header) affinityColumns() (columns int) {
	for _, has := range []bool{h.hasCPUs, h.hasNUMA, h.hasOwnNUMA} {
		if has {
			columns++
		}
	}
	return columns
}

// numaNodes gives each GPU's node. Where no row names one, the different lists of CPUs are numbered in its place.
func numaNodes(gpus []*row) []*int {
	named := slices.ContainsFunc(gpus, func(r *row) bool { return r.numa != nil })
	nodes, byCPUs := make([]*int, len(gpus)), map[string]*int{}
	for i, r := range gpus {
		if named || r.cpus == "" {
			nodes[i] = r.numa
			continue
		}
		if byCPUs[r.cpus] == nil {
			byCPUs[r.cpus] = new(len(byCPUs))
		}
		nodes[i] = byCPUs[r.cpus]
	}
	return nodes
}
