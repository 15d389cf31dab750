package probe_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/muster-scheduler/muster/pkg/agent/internal/probe"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/lab/smi"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
	"github.com/muster-scheduler/muster/test/nvmlstub"
	"github.com/muster-scheduler/muster/test/topologies"
)

// machines has, for each saved matrix, parts and cables that would give it. Where NVLink hides the PCIe tree, any will do.
func machines() map[string]nvmlstub.Machine {
	var own, apart []slot
	for i := range 8 {
		own, apart = append(own, at(i/4, i%4, 0)), append(apart, at(i/4, i%4))
	}
	var dgx []slot
	for i := range 8 {
		dgx = append(dgx, at(i/4, 0, i/2%2))
	}
	dgx1 := board(dgx, []slot{dgx[0], dgx[4], dgx[2], dgx[6]})
	dgx1 = cabled(cabled(dgx1, 2, []int{0, 3, 2, 1, 5, 6, 7, 4, 0}), 1, []int{0, 1, 3, 7, 5, 4, 6, 2, 0})

	rtx := board(apart, []slot{at(1, 2, 0), at(1, 2, 0)})
	rtx.NoNodeLevel = true
	gb200 := board([]slot{at(0, 0), at(0, 1), at(1, 0), at(1, 1)},
		[]slot{at(0, 2), at(0, 3), at(0, 4, 0), at(0, 4, 0), at(1, 2), at(1, 3), at(1, 4, 0), at(1, 4, 0)})
	gb200.NoNodeLevel = true

	ring := board([]slot{at(0, 0, 0, 0), at(0, 0, 0, 1), at(0, 0, 1), at(1, 0, 0), at(1, 1, 0), at(1, 2, 0)}, []slot{at(0, 0, 0, 2), at(1, 2, 0)})
	ring = cabled(cabled(ring, 2, []int{0, 1}, []int{2, 3}, []int{4, 5}), 1, []int{1, 2}, []int{3, 4}, []int{5, 0})
	oneBridge := cabled(board([]slot{at(0, 0, 0), at(0, 0, 0), at(0, 1), at(1, 0), at(1, 1)}, nil), 3, []int{3, 4})

	return map[string]nvmlstub.Machine{
		"smi-made-up-ring.txt":       ring,
		"smi-made-up-one-bridge.txt": oneBridge,

		// These are public captures, which MUSTER_TOPOLOGIES may hold.
		"smi-2gpu-nv2-no-numa.txt":         cabled(board([]slot{at(-1, 0), at(-1, 0)}, nil), 2, []int{0, 1}),
		"smi-a100-nvswitch-8gpu.txt":       switched(board(own, nil), 12, nvmlstub.Switch),
		"smi-a6000-8gpu-bridged-pairs.txt": cabled(board(apart, nil), 4, []int{0, 1}, []int{2, 3}, []int{4, 5}, []int{6, 7}),
		"smi-dgx1-v100-8gpu-4nic.txt":      dgx1,
		"smi-gb200-4gpu-8nic.txt":          switched(gb200, 18, nvmlstub.HiddenSwitch),
		"smi-h20-nvswitch-8gpu-8nic.txt":   switched(board(own, own), 18, nvmlstub.HiddenSwitch),
		"smi-nv18-nvswitch-8gpu-10nic.txt": switched(
			board(own, []slot{own[3], own[3], own[3], own[0], own[2], own[1], own[7], own[4], own[6], own[5]}), 18, nvmlstub.Switch),
		"smi-pcie-4gpu-2socket-switches.txt": board([]slot{at(0, 0, 0, 0), at(0, 0, 0, 1), at(1, 0, 0), at(1, 0, 0)}, nil),
		"smi-rtx4090-8gpu-pcie-2socket.txt":  rtx,
	}
}

// TestSavedMatrices has the probe read a machine, and compares that with what nvidia-smi prints for it.
func TestSavedMatrices(t *testing.T) {
	for _, path := range topologies.Files(t, "smi-*.txt") {
		name := filepath.Base(path)
		t.Run(name, func(t *testing.T) {
			machine, described := machines()[name]
			if !described {
				t.Fatal("no machine is described for this matrix")
			}
			file, err := os.Open(path)
			if err != nil {
				t.Fatal(err)
			}
			defer file.Close()
			want, err := smi.Read(name, file)
			if err != nil {
				t.Fatal(err)
			}
			if machine.GPUs[0].Slot.NUMA < 0 {
				// The file says N/A, for which its reader numbers the lists of CPUs.
				for i := range want.GPUs {
					want.GPUs[i].NUMANode = nil
				}
			}
			got := play(t, machine, probe.Config{}).read()
			equal(t, "unknown", got.Unknown, nil)
			equal(t, "the matrix", each(got, asPrinted), want.GPUs)
		})
	}
}

// asPrinted keeps what nvidia-smi shows, which is no PCIe distance where there is an NVLink.
func asPrinted(gpu telemetry.GPU) v1alpha1.GPU {
	row := v1alpha1.GPU{Index: gpu.Index, NUMANode: gpu.NUMANode, NVLinks: gpu.NVLinks, PCIe: slices.Clone(gpu.PCIe), NICs: gpu.NICs}
	for i, count := range row.NVLinks {
		if count > 0 {
			row.PCIe[i] = v1alpha1.UnknownDistance
		}
	}
	return row
}
