package simulation

import (
	"math/bits"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// pool is the nodes on which a baseline runs some teams' jobs, and the jobs that wait for them.
type pool struct {
	title string
	gpus  int
	hosts []*host
	// empty are the hosts with nothing on them, and fitsEmpty what is known to fit those or not.
	empty     []host
	fitsEmpty map[kind]bool
	// byIdle has a bit for each host, under the number of its GPUs that are wholly free.
	byIdle [][]uint64

	lines map[kind]*line
	freed []*host
	dirty bool
}

// host is a node, and what is free of it.
type host struct {
	*node
	pool               *pool
	index              int
	cpu, memory, slots int64
	free               []trace.MilliGPUs
	idle               int
}

// request is what a job wants of the hosts.
type request struct {
	kind
	job *trace.Job
	// share is set if each pod takes part of one GPU. Where no node offers that, a share takes a whole one.
	share bool
}

func newPool(title string, nodes []*node) *pool {
	p := &pool{title: title, fitsEmpty: map[kind]bool{}, lines: map[kind]*line{}}
	for i, n := range nodes {
		h := host{node: n, pool: p, index: i, cpu: n.Allocatable.Cpu().MilliValue(), memory: n.Allocatable.Memory().Value(), slots: n.Allocatable.Pods().Value()}
		if n.Devices != hardware.MIG { // Such a node has no whole GPU to give.
			h.idle = n.GPUs()
		}
		for len(p.byIdle) <= h.idle {
			p.byIdle = append(p.byIdle, make([]uint64, (len(nodes)+63)/64))
		}
		h.free = slices.Repeat([]trace.MilliGPUs{trace.GPU}, h.idle)
		p.empty, p.gpus = append(p.empty, h), p.gpus+h.idle
		h.free, p.hosts = slices.Clone(h.free), append(p.hosts, &h)
		h.flip()
	}
	return p
}

// flip enters the host in the index, or takes it out.
func (h *host) flip() { h.pool.byIdle[h.idle][h.index/64] ^= 1 << (h.index % 64) }

// copies is how many of the job's pods the host has room for, up to all.
func (h *host) copies(r request) int {
	copies := min(int64(r.pods), h.slots)
	switch {
	case r.share && h.Devices != hardware.Shared, !r.job.Accepts(h.Product):
		return 0
	case r.share:
		var shares trace.MilliGPUs
		for _, free := range h.free {
			shares += free / r.gpus
		}
		copies = min(copies, int64(shares))
	case r.gpus > 0:
		copies = min(copies, int64(h.idle/r.gpus.Devices()))
	}
	if r.cpu > 0 {
		copies = min(copies, h.cpu/r.cpu)
	}
	if r.memory > 0 {
		copies = min(copies, h.memory/r.memory)
	}
	return int(copies)
}

func (p *pool) possible(r request) bool {
	possible, known := p.fitsEmpty[r.kind]
	if !known {
		room := 0
		for i := 0; i < len(p.empty) && room < r.pods; i++ {
			room += p.empty[i].copies(r)
		}
		possible = room >= r.pods
		p.fitsEmpty[r.kind] = possible
	}
	return possible
}

// tightest gives each pod a host, those with the fewest idle GPUs first and then in the fleet's order. It is nil unless all fit.
func (p *pool) tightest(r request) (hosts []*host) {
	least := r.gpus.Devices()
	if r.share {
		least = 0
	}
	for idle := least; idle < len(p.byIdle); idle++ {
		for w, word := range p.byIdle[idle] {
			for ; word != 0; word &= word - 1 {
				h := p.hosts[64*w+bits.TrailingZeros64(word)]
				if h.faults > 0 {
					continue
				}
				for range min(h.copies(r), r.pods-len(hosts)) {
					hosts = append(hosts, h)
				}
				if len(hosts) == r.pods {
					return hosts
				}
			}
		}
	}
	return nil
}

// each is what a pod takes of each of its GPUs.
func (r request) each() trace.MilliGPUs {
	if r.share {
		return r.gpus
	}
	return trace.GPU
}

// pick chooses the fullest GPUs that will do for one pod.
func (h *host) pick(r request) (gpus trace.GPUIndexes) {
	for i, free := range h.free {
		switch {
		case free < r.each():
		case len(gpus) < r.gpus.Devices():
			gpus = append(gpus, i)
		case r.share && free < h.free[gpus[0]]:
			gpus[0] = i
		}
	}
	return gpus
}

// book charges the host for that many pods: 1, or -1 to give one back.
func (h *host) book(r request, gpus trace.GPUIndexes, pods int64) {
	h.flip()
	h.cpu, h.memory, h.slots = h.cpu-pods*r.cpu, h.memory-pods*r.memory, h.slots-pods
	for _, i := range gpus {
		h.idle -= int(h.free[i] / trace.GPU)
		h.free[i] -= trace.MilliGPUs(pods) * r.each()
		h.idle += int(h.free[i] / trace.GPU)
	}
	h.flip()
}
