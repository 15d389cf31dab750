package monitor

import (
	"strings"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// The CRD's limits on what a node can exceed. One entry too many would have the whole status refused.
const (
	maxGPUs, maxNICs    = 64, 256
	maxPods, maxHolders = 1024, 256
	maxUnknowns         = 64
	maxSentence         = 1024
	maxName             = 128
)

// bounded cuts a status down to the CRD's limits. It reuses the lists of GPUs, unknowns and lacks.
func bounded(status v1alpha1.GPUNodeStatus) v1alpha1.GPUNodeStatus {
	status.BootID, status.Driver = clip(status.BootID, maxName), clip(status.Driver, maxName)
	status.GPUs, status.NICs, status.Pods = first(status.GPUs, maxGPUs), first(status.NICs, maxNICs), first(status.Pods, maxPods)
	for i := range status.GPUs {
		gpu := &status.GPUs[i]
		gpu.UUID, gpu.Product = clip(gpu.UUID, maxName), clip(gpu.Product, maxName)
		gpu.NVLinks, gpu.PCIe, gpu.NICs = first(gpu.NVLinks, maxGPUs), first(gpu.PCIe, maxGPUs), first(gpu.NICs, maxNICs)
		gpu.Use.Pods = first(gpu.Use.Pods, maxHolders)
	}
	status.Unknown = first(status.Unknown, maxUnknowns)
	for i, sentence := range status.Unknown {
		status.Unknown[i] = clip(sentence, maxSentence)
	}
	status.Lacks = first(status.Lacks, maxUnknowns)
	for i, lack := range status.Lacks {
		status.Lacks[i].Message = clip(lack.Message, maxSentence)
	}
	return status
}

func first[T any](list []T, n int) []T { return list[:min(len(list), n)] }

func clip(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), bytes)], "")
}
