package smi

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/lab/capture"
)

// path is one cell of the matrix. Where there is an NVLink, nvidia-smi hides the distance over PCIe.
type path struct {
	nvlinks int
	pcie    v1alpha1.Distance
}

var nvlinkCell = regexp.MustCompile(`^NV([1-9][0-9]?)$`)

func parsePath(cell string) (path, bool) {
	switch distance := v1alpha1.Distance(cell); distance {
	case v1alpha1.Self, v1alpha1.OneBridge, v1alpha1.SomeBridges, v1alpha1.HostBridge, v1alpha1.SameNUMA, v1alpha1.OtherNUMA:
		return path{pcie: distance}, true
	case "SOC":
		return path{pcie: v1alpha1.OtherNUMA}, true
	}
	match := nvlinkCell.FindStringSubmatch(cell)
	if match == nil {
		return path{}, false
	}
	nvlinks, err := strconv.Atoi(match[1])
	return path{nvlinks: nvlinks}, err == nil
}

func isPath(cell string) bool {
	_, ok := parsePath(cell)
	return ok
}

func (p path) String() string {
	if p.nvlinks > 0 {
		return "NV" + strconv.Itoa(p.nvlinks)
	}
	return string(p.pcie)
}

// row is one device's line of the matrix.
type row struct {
	line  int
	paths []path
	affinity
}

// readRow needs the first cell to be the label of a column.
func (h *header) readRow(number int, cells []string) (*row, error) {
	label, cells := cells[0], cells[1:]
	if len(cells) < len(h.devices) {
		return nil, capture.Faultf(number, "the row of %s is cut off after %d of its %d links", label, len(cells), len(h.devices))
	}
	r := &row{line: number}
	for i, other := range h.devices {
		p, ok := parsePath(cells[i])
		switch {
		case !ok:
			return nil, capture.Faultf(number, "%s to %s is %.20q, which is none of X, NV#, PIX, PXB, PHB, NODE and SYS", label, other, cells[i])
		case (p.pcie == v1alpha1.Self) != (label == other):
			return nil, capture.Faultf(number, "%s to %s is %s; X belongs where a device meets itself, and only there", label, other, p)
		case p.nvlinks > 0 && (!gpuLabel.MatchString(label) || !gpuLabel.MatchString(other)):
			return nil, capture.Faultf(number, "%s to %s is %s, but NVLink joins only GPUs", label, other, p)
		}
		r.paths = append(r.paths, p)
	}
	rest := cells[len(h.devices):]
	if slices.ContainsFunc(rest, isPath) {
		return nil, capture.Faultf(number, "the row of %s has more links than the %d that the header names", label, len(h.devices))
	}
	var err error
	r.affinity, err = h.readAffinity(rest)
	if err != nil {
		return nil, capture.Faultf(number, "the row of %s %v", label, err)
	}
	return r, nil
}
