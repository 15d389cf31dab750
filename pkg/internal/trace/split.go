package trace

import "k8s.io/apimachinery/pkg/api/resource"

// nodeSizes counts a fleet's nodes by GPU model and number of GPUs.
type nodeSizes map[nodeSize]int

type nodeSize struct {
	product Product
	gpus    int
}

func newNodeSizes(fleet *Fleet) nodeSizes {
	sizes := nodeSizes{}
	for i := range fleet.Nodes {
		if node := &fleet.Nodes[i]; node.GPUs() > 0 {
			sizes[nodeSize{node.Product, node.GPUs()}]++
		}
	}
	return sizes
}

// split turns a job's totals into pods. A job that no node can hold takes whole nodes of the size that has most of the
// GPUs it accepts, so that one odd large machine does not make every large job impossible.
func (s nodeSizes) split(job *Job) {
	job.Pods = 1
	gpusBySize := map[int]int{}
	for size, count := range s {
		if !job.Accepts(size.product) {
			continue
		}
		if size.gpus >= job.GPUs.Devices() {
			return
		}
		gpusBySize[size.gpus] += size.gpus * count
	}
	best := 0
	for size, gpus := range gpusBySize {
		if gpus > gpusBySize[best] || gpus == gpusBySize[best] && size > best {
			best = size
		}
	}
	if best == 0 {
		return
	}
	job.Pods = (job.GPUs.Devices() + best - 1) / best
	job.GPUs = MilliGPUs(best) * GPU
	job.CPU = *resource.NewMilliQuantity(job.CPU.MilliValue()/int64(job.Pods), resource.DecimalSI)
	job.Memory = *resource.NewQuantity(job.Memory.Value()/int64(job.Pods), resource.BinarySI)
}
