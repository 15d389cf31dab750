package links_test

import (
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/links"
)

// makeNode has n GPUs, and asks for the NVLinks and the distance of each pair once.
func makeNode(n int, between func(i, j int) (int, v1alpha1.Distance)) *v1alpha1.GPUNodeStatus {
	gpus := make([]v1alpha1.GPU, n)
	for j := range gpus {
		gpus[j] = v1alpha1.GPU{Index: j, NVLinks: make([]int, n), PCIe: make([]v1alpha1.Distance, n)}
		gpus[j].PCIe[j] = v1alpha1.Self
		for i := range j {
			gpus[i].NVLinks[j], gpus[i].PCIe[j] = between(i, j)
			gpus[j].NVLinks[i], gpus[j].PCIe[i] = gpus[i].NVLinks[j], gpus[i].PCIe[j]
		}
	}
	return &v1alpha1.GPUNodeStatus{GPUs: gpus}
}

// islands deals n GPUs in turn to that many fully linked groups.
func islands(n, groups int) *v1alpha1.GPUNodeStatus {
	return makeNode(n, func(i, j int) (int, v1alpha1.Distance) {
		if i%groups == j%groups {
			return 18, v1alpha1.SameNUMA
		}
		return 0, v1alpha1.OtherNUMA
	})
}

// drawNode takes its values from few, so that ties bring the later criteria into play.
func drawNode(t *rapid.T, minGPUs, maxGPUs int) *v1alpha1.GPUNodeStatus {
	nvlinks := rapid.SampledFrom(rapid.SliceOfN(rapid.SampledFrom([]int{0, 0, 1, 2, 18, 255}), 1, 4).Draw(t, "widths"))
	distances := rapid.SampledFrom([]v1alpha1.Distance{"PIX", "PXB", "PHB", "NODE", "SYS", ""})
	pcie := rapid.SampledFrom(rapid.SliceOfN(distances, 1, 4).Draw(t, "distances"))
	node := makeNode(rapid.IntRange(minGPUs, maxGPUs).Draw(t, "gpus"), func(int, int) (int, v1alpha1.Distance) {
		return nvlinks.Draw(t, "nvlinks"), pcie.Draw(t, "pcie")
	})
	node.NICs = make([]v1alpha1.NIC, rapid.IntRange(0, 3).Draw(t, "nics"))
	for i := range node.NICs {
		node.NICs[i].Health.State = rapid.SampledFrom([]v1alpha1.HealthState{"", v1alpha1.Degraded, v1alpha1.Failed}).Draw(t, "health")
	}
	for i := range node.GPUs {
		node.GPUs[i].NUMANode = rapid.SampledFrom([]*int{new(0), new(1), nil}).Draw(t, "numa")
		node.GPUs[i].NICs = rapid.SliceOfN(distances, len(node.NICs), len(node.NICs)).Draw(t, "to NICs")
	}
	return node
}

// drawMost keeps about three in four.
func drawMost(t *rapid.T, of links.Set) links.Set {
	for i := range of.All() {
		if rapid.IntRange(0, 3).Draw(t, "keep") == 3 {
			of &^= 1 << i
		}
	}
	return of
}

func mustRead(t interface{ Fatal(...any) }, node *v1alpha1.GPUNodeStatus) *links.Wiring {
	wiring, err := links.Read(node)
	if err != nil {
		t.Fatal(err)
	}
	return wiring
}

func firstN(n int) links.Set { return 1<<n - 1 }

func setOf(positions ...int) (s links.Set) {
	for _, i := range positions {
		s |= 1 << i
	}
	return s
}
