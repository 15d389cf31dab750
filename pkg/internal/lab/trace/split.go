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
	job.divide((job.GPUs.Devices()+best-1)/best, MilliGPUs(best)*GPU)
}

// divide shares a job's total CPU and memory among that many pods, each with those GPUs.
func (j *Job) divide(pods int, gpus MilliGPUs) {
	j.Pods, j.GPUs = pods, gpus
	j.CPU = *resource.NewMilliQuantity(j.CPU.MilliValue()/int64(pods), resource.DecimalSI)
	j.Memory = *resource.NewQuantity(j.Memory.Value()/int64(pods), resource.BinarySI)
}
