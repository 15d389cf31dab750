package slurm

import (
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/pkg/cli/internal/network"
	"github.com/muster-scheduler/muster/pkg/internal/lab/capture"
)

// readBlocks makes a leaf of each block, and a tier of each larger size. Slurm joins blocks in the order of the file.
func readBlocks(n *network.Network, blocks, sizes []entry) error {
	below, _, err := define(n, blocks)
	if err != nil {
		return err
	}
	var empty []string
	for _, e := range blocks {
		if len(e.lists[nodes]) == 0 {
			empty = append(empty, fmt.Sprintf("%q (line %d)", e.name, e.line))
		}
	}
	network.Warn(n, "found blocks with no nodes", empty)
	if len(sizes) == 0 {
		return nil
	}
	if len(sizes) > 1 {
		return capture.Faultf(sizes[1].line, "BlockSizes is already set on line %d", sizes[0].line)
	}
	counts, err := blocksPerTier(sizes[0])
	if err != nil {
		return err
	}
	for tier := 1; tier < len(counts); tier++ {
		var above []*network.Switch
		for run := range slices.Chunk(below, counts[tier]/counts[tier-1]) {
			joined := &network.Switch{Name: fmt.Sprintf("%s-x%d", blocks[len(above)*counts[tier]].name, counts[tier]), Height: tier}
			for _, part := range run {
				n.Cables = append(n.Cables, network.Cable{joined, part})
			}
			above = append(above, joined)
		}
		below = above
	}
	return nil
}

// blocksPerTier turns sizes in nodes, such as 18,36,144, into counts of blocks: 1,2,8.
func blocksPerTier(sizes entry) ([]int, error) {
	var counts []int
	var base, last uint64
	for word := range strings.SplitSeq(sizes.name, ",") {
		size, err := strconv.ParseUint(word, 10, 31)
		switch {
		case err != nil || size == 0:
			return nil, capture.Faultf(sizes.line, "the block sizes have %.30q, which is not a number of nodes", word)
		case base == 0:
			base = size
		case size <= last || size%last != 0 || bits.OnesCount64(size/last) != 1:
			return nil, capture.Faultf(sizes.line, "the block sizes have %d after %d; each size is the last times 2, 4, 8 or so on", size, last)
		}
		counts, last = append(counts, int(size/base)), size
	}
	return counts, nil
}
