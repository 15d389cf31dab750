package smi

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/lab/capture"
)

type matrix struct {
	header
	// rows are in the order of the columns.
	rows []*row
	// latest is the GPU's row that was read last.
	latest *row
}

func readMatrix(in io.Reader) (*matrix, error) {
	lines, err := readLines(in)
	if err != nil {
		return nil, err
	}
	if len(lines) == 0 {
		return nil, errors.New("empty; it should hold the output of 'nvidia-smi topo -m'")
	}
	lines = separateJoined(lines)
	start := slices.IndexFunc(lines, func(l line) bool { return l.titles() != nil })
	if start < 0 {
		return nil, errors.New("no header such as 'GPU0 GPU1 CPU Affinity'; it should hold the output of 'nvidia-smi topo -m'")
	}
	h, err := readHeader(lines[start])
	if err != nil {
		return nil, err
	}
	m := &matrix{header: h, rows: make([]*row, len(h.devices))}
	for _, l := range lines[start+1:] {
		if err := m.add(l); err != nil {
			return nil, err
		}
	}
	if err := m.checkWhole(lines[len(lines)-1].number); err != nil {
		return nil, err
	}
	return m, cmp.Or(m.checkWidths(), m.checkSymmetry())
}

// add passes over what is no row, such as a legend.
func (m *matrix) add(l line) error {
	words := l.words()
	column, known := m.column[words[0]]
	awaited := known && m.rows[column] == nil
	switch hasLinks := len(words) > 1 && isPath(words[1]); {
	case !hasLinks && (!awaited || len(words) > 1 && l.titles() != nil):
		if r := m.latest; r != nil && r.line == l.number-1 && r.cells < m.affinityColumns() && isAffinity(words[len(words)-1]) {
			return capture.Faultf(l.number, "the row on line %d seems to run on here; each row needs one line", r.line)
		}
		return nil
	case !known:
		return capture.Faultf(l.number, "the row %.20q has no column in the header on line %d", words[0], m.line)
	case !awaited:
		return capture.Faultf(l.number, "%s already has a row, on line %d; a file holds one node's matrix", words[0], m.rows[column].line)
	}
	cells, err := l.cells(m.commas)
	if err != nil || cells[0] != words[0] {
		return capture.Faultf(l.number, "the row of %s does not part its cells as the header does", words[0])
	}
	m.rows[column], err = m.readRow(l.number, cells)
	if gpuLabel.MatchString(words[0]) {
		m.latest = m.rows[column]
	}
	return err
}

func (m *matrix) checkWhole(lastLine int) error {
	end := m.line
	for _, r := range m.rows {
		if r != nil {
			end = max(end, r.line)
		}
	}
	if missing := slices.Index(m.rows, nil); missing >= 0 {
		return capture.Faultf(end, "the matrix ends with no row for %s; it is cut off, or that row is lost or mislabelled", m.devices[missing])
	}
	// Blank affinities are real, so only the end of the file can be told from them.
	if r := m.latest; r.line == lastLine && r.cells < min(m.rows[0].cells, m.affinityColumns()) {
		return capture.Faultf(r.line, "the last row is cut off in its affinities")
	}
	return nil
}

// checkWidths lets every GPU's row have too many affinities, as when lists are split, but not just some.
func (m *matrix) checkWidths() error {
	var wide []*row
	gpus := 0
	for i, r := range m.rows {
		if gpuLabel.MatchString(m.devices[i]) {
			gpus++
		}
		if r.cells > m.affinityColumns() {
			wide = append(wide, r)
		}
	}
	if len(wide) > 0 && len(wide) < gpus && !m.commas {
		return capture.Faultf(wide[0].line, "the row has more cells than the header has columns")
	}
	return nil
}

func (m *matrix) checkSymmetry() error {
	for j, r := range m.rows {
		for i, other := range m.rows[:j] {
			if r.paths[i] != other.paths[j] {
				return capture.Faultf(r.line, "the matrix is asymmetric: %s to %s is %s, but line %d has %s the other way",
					m.devices[j], m.devices[i], r.paths[i], other.line, other.paths[j])
			}
		}
	}
	return nil
}

func (m *matrix) status() *v1alpha1.GPUNodeStatus {
	var status v1alpha1.GPUNodeStatus
	var gpuColumns, nicColumns []int
	indexes := map[int]int{}
	for column, label := range m.devices {
		if index, isGPU := gpuIndex(label); isGPU {
			gpuColumns, indexes[column] = append(gpuColumns, column), index
		} else {
			nicColumns, status.NICs = append(nicColumns, column), append(status.NICs, v1alpha1.NIC{Name: label})
		}
	}
	slices.SortFunc(gpuColumns, func(a, b int) int { return cmp.Compare(indexes[a], indexes[b]) })

	var rows []*row
	for _, column := range gpuColumns {
		rows = append(rows, m.rows[column])
	}
	for i, node := range numaNodes(rows) {
		gpu := v1alpha1.GPU{Index: indexes[gpuColumns[i]], NUMANode: node}
		for _, column := range gpuColumns {
			gpu.NVLinks = append(gpu.NVLinks, rows[i].paths[column].nvlinks)
			gpu.PCIe = append(gpu.PCIe, rows[i].paths[column].pcie)
		}
		for _, column := range nicColumns {
			gpu.NICs = append(gpu.NICs, rows[i].paths[column].pcie)
		}
		status.GPUs = append(status.GPUs, gpu)
	}
	return &status
}
