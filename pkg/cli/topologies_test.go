package cli_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/links/linkstest"
	"github.com/muster-scheduler/muster/test/topologies"
)

// TestPickOnSavedMatrices tries every count, with and without --linked, and with every set of up to 8 GPUs busy.
func TestPickOnSavedMatrices(t *testing.T) {
	files := topologies.Files(t, "smi-*.txt")
	cases, idle := 0, 0
	for _, file := range files {
		node := readPlainly(t, file)
		all := make([]int, len(node.GPUs))
		for i := range all {
			all[i] = i
		}
		idle += len(all)
		for size := len(all); size == len(all) || size > 0 && len(all) <= 8; size-- {
			for _, free := range linkstest.Subsets(all, size) {
				busy := slices.DeleteFunc(slices.Clone(all), func(gpu int) bool { return slices.Contains(free, gpu) })
				for count := 1; count <= size; count++ {
					for _, linked := range []bool{false, true} {
						args := []string{"fabric", "pick", fmt.Sprint("--count=", count), "--busy=" + join(busy), fmt.Sprint("--linked=", linked), file}
						got, _, err := muster("", args...)
						if want := join(node.Best(free, free, count, linked)); strings.TrimSpace(got) != want || (err != nil) != (want == "") {
							t.Fatalf("%v: got %q, %v; want %q", args, got, err, want)
						}
						cases++
					}
				}
			}
		}
	}
	t.Logf("%d matrices, %d pairs of matrix and count, %d cases", len(files), idle, cases)
}

func join(indexes []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(indexes), "[]"), " ", ",")
}

// readPlainly stands in for the command's own reader. It takes only an untouched matrix with the header on line 1.
func readPlainly(t *testing.T, file string) *linkstest.Node {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(string(text), "\n")
	labels, _, _ := strings.Cut(lines[0], "CPU Affinity")
	devices, gpus := len(strings.Fields(labels)), strings.Count(labels, "GPU")
	node := &linkstest.Node{NICs: make([]v1alpha1.NIC, devices-gpus)}
	var places []string
	for i, line := range lines[1 : 1+gpus] {
		cells := strings.Fields(line)[1:]
		place := cells[devices]
		if len(cells) > devices+1 && cells[devices+1] != "N/A" {
			place = cells[devices+1]
		}
		places = append(places, place)
		gpu := v1alpha1.GPU{Index: i, NUMANode: new(slices.Index(places, place))}
		for _, cell := range cells[:gpus] {
			nvlinks, _ := strconv.Atoi(strings.TrimPrefix(cell, "NV"))
			gpu.NVLinks, gpu.PCIe = append(gpu.NVLinks, nvlinks), append(gpu.PCIe, v1alpha1.Distance(cell))
		}
		for _, cell := range cells[gpus:devices] {
			gpu.NICs = append(gpu.NICs, v1alpha1.Distance(cell))
		}
		node.GPUs = append(node.GPUs, gpu)
	}
	return node
}
