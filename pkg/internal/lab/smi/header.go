package smi

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/pkg/internal/core/topology/links"
	"github.com/muster-scheduler/muster/pkg/internal/lab/capture"
)

var (
	gpuLabel = regexp.MustCompile(`^GPU([0-9]{1,4})$`)
	// Older drivers label a NIC with its own name, such as mlx5_0, bnxt_re1 or mlx5_bond_0.
	deviceLabel = regexp.MustCompile(`^[A-Z][A-Z0-9_.-]{0,62}[0-9]$`)
	// affinityTitle matches the first word of a column that follows the devices.
	affinityTitle = regexp.MustCompile(`^(CPU|NUMA|GPU$|GPU[^0-9])`)
	cpusTitle     = regexp.MustCompile(`CPU.?AFFINITY`)
	numaTitle     = regexp.MustCompile(`NUMA.?AFFINITY`)
	ownNUMATitle  = regexp.MustCompile(`GPU.?NUMA.?ID`)
)

// header names the columns.
type header struct {
	line   int
	commas bool
	// devices labels the square part of the matrix, and column is its inverse.
	devices []string
	column  map[string]int
	// These columns may follow, in this order. ownNUMA is the node of the GPU's own memory, on Grace.
	hasCPUs, hasNUMA, hasOwnNUMA bool
}

// gpuIndex returns the number in a GPU's label, and false for a NIC's.
func gpuIndex(label string) (int, bool) {
	match := gpuLabel.FindStringSubmatch(label)
	if match == nil {
		return 0, false
	}
	index, err := strconv.Atoi(match[1])
	return index, err == nil
}

// titles returns the words of a header, less any label in its corner, and nil for any other line.
func (l line) titles() []string {
	words := l.words()
	if !gpuLabel.MatchString(words[0]) {
		// A header with one GPU and nothing else has no corner, or a title such as "node1 GPU0" would pass for one.
		words = words[1:]
		if len(words) < 2 || !gpuLabel.MatchString(words[0]) {
			return nil
		}
	}
	if len(words) == 1 || affinityTitle.MatchString(words[1]) || deviceLabel.MatchString(words[1]) && !isPath(words[1]) {
		return words
	}
	return nil
}

func readHeader(l line) (header, error) {
	words := l.titles()
	end := slices.IndexFunc(words, affinityTitle.MatchString)
	if end < 0 {
		end = len(words)
	}
	rest := strings.Join(words[end:], " ")
	h := header{
		line: l.number, commas: strings.Contains(l.text, ","), devices: words[:end], column: map[string]int{},
		hasCPUs: cpusTitle.MatchString(rest), hasNUMA: numaTitle.MatchString(rest), hasOwnNUMA: ownNUMATitle.MatchString(rest),
	}
	gpus := 0
	for i, label := range h.devices {
		if !deviceLabel.MatchString(label) {
			return h, capture.Faultf(l.number, "the header has %.20q where the name of a GPU or NIC belongs", label)
		}
		if _, repeated := h.column[label]; repeated {
			return h, capture.Faultf(l.number, "the header has %s twice", label)
		}
		h.column[label] = i
		if gpuLabel.MatchString(label) {
			gpus++
		}
	}
	if gpus > links.MaxGPUs {
		return h, capture.Faultf(l.number, "the header has %d GPUs; the limit is %d", gpus, links.MaxGPUs)
	}
	return h, nil
}
