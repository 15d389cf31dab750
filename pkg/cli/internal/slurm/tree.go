package slurm

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/cli/internal/network"
	"github.com/muster-scheduler/muster/pkg/internal/lab/capture"
)

func readTree(n *network.Network, entries []entry) error {
	defined, places, err := define(n, entries)
	if err != nil {
		return err
	}
	children := make([][]int, len(entries))
	for i, e := range entries {
		if (len(e.lists[nodes]) == 0) == (len(e.lists[switches]) == 0) {
			return capture.Faultf(e.line, "switch %.40q needs either nodes or switches below it, and not both", e.name)
		}
		for _, name := range e.lists[switches].names() {
			child, found := places[name]
			if !found {
				return capture.Faultf(e.line, "switch %.40q is not defined", name)
			}
			children[i] = append(children[i], child)
			n.Cables = append(n.Cables, network.Cable{defined[i], defined[child]})
		}
	}
	if looped, found := setHeights(defined, children); found {
		return capture.Faultf(entries[looped].line, "switch %.40q is below itself", entries[looped].name)
	}
	return nil
}

// setHeights puts each switch one above its highest child, as Slurm does. It returns a switch on a cycle, if there is one.
func setHeights(all []*network.Switch, children [][]int) (looped int, found bool) {
	parents, waiting := make([][]int, len(all)), make([]int, len(all))
	var ready []int
	for i := range all {
		for _, child := range children[i] {
			parents[child] = append(parents[child], i)
		}
		waiting[i] = len(children[i])
		if waiting[i] == 0 {
			ready = append(ready, i)
		}
	}
	for ; len(ready) > 0; ready = ready[1:] {
		for _, parent := range parents[ready[0]] {
			all[parent].Height = max(all[parent].Height, all[ready[0]].Height+1)
			waiting[parent]--
			if waiting[parent] == 0 {
				ready = append(ready, parent)
			}
		}
	}
	looped = slices.IndexFunc(waiting, func(count int) bool { return count > 0 })
	if looped < 0 {
		return 0, false
	}
	// That switch may only be above the cycle. Every one that waits has a child that waits, so a walk down ends on it.
	for seen := make([]bool, len(all)); !seen[looped]; {
		seen[looped] = true
		looped = children[looped][slices.IndexFunc(children[looped], func(child int) bool { return waiting[child] > 0 })]
	}
	return looped, true
}
