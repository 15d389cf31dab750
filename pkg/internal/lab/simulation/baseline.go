package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// baseline is what a cluster does without Muster. It knows of no key but a job's queue.
type baseline struct {
	*simulation
	routes []objects.Route
	hosts  map[*node]*host
	// pools has each team's nodes. Teams may have the same.
	pools map[string]*pool
	// dirty pools have changed since the last step.
	dirty []*pool
	// arrivals, under Drop, have one try and never join a line.
	arrivals []int
}

// kind is equal for jobs of which either fits wherever the other does.
type kind struct {
	need
	pods int
}

// line has waiting jobs, oldest first, of which only the first may start.
type line struct {
	kind kind
	jobs []int
	// tried is set once the first job has been refused. It can then only be helped by a host that frees room.
	tried bool
}

func newBaseline(s *simulation) (*baseline, error) {
	b := &baseline{simulation: s, routes: objects.Routes(s.Fleet, s.Jobs), hosts: map[*node]*host{}, pools: map[string]*pool{}}
	partitions, err := s.partitions()
	for _, part := range partitions {
		p := newPool(part.title, part.nodes)
		for _, h := range p.hosts {
			b.hosts[h.node] = h
		}
		for _, team := range part.teams {
			b.pools[team] = p
		}
	}
	return b, err
}

func (b *baseline) poolOf(job int) *pool { return b.pools[teamOf(&b.Jobs[job])] }

func (b *baseline) request(job int) request {
	return request{kind{needOf(&b.Jobs[job]), b.Jobs[job].Pods}, &b.Jobs[job], b.routes[job].Share}
}

// submit keeps a job that can never fit out of the lines, where it would block FIFO for good.
func (b *baseline) submit(job int) {
	switch p, r := b.poolOf(job), b.request(job); {
	case !p.possible(r):
		b.refuse(job, fmt.Sprintf("it needs %d × %g GPUs, with any CPU, memory and product that it names, and would not fit on %s (%d GPUs) even if they were empty",
			r.pods, float64(r.gpus)/float64(trace.GPU), p.title, p.gpus))
	case b.Drop:
		b.arrivals = append(b.arrivals, job)
	default:
		b.enqueue(job)
	}
}

func (b *baseline) refuse(job int, obstacle string) {
	b.Results[job].Obstacle, b.Results[job].Dropped = obstacle, b.Drop
	if b.Drop {
		b.await(job, -b.Jobs[job].Pods)
	}
}

// enqueue goes by age, so an interrupted job keeps its place.
func (b *baseline) enqueue(job int) {
	p, key := b.poolOf(job), b.request(job).kind
	if b.Policy == FIFO {
		key = kind{}
	}
	l := p.lines[key]
	if l == nil {
		l = &line{kind: key}
		p.lines[key] = l
	}
	at, _ := slices.BinarySearch(l.jobs, job)
	l.jobs, l.tried = slices.Insert(l.jobs, at, job), l.tried && at > 0
	b.markDirty(p)
}

func (b *baseline) markDirty(p *pool) {
	if !p.dirty {
		p.dirty, b.dirty = true, append(b.dirty, p)
	}
}

func (b *baseline) finish(p *pod) {
	h := b.hosts[p.node]
	h.book(b.request(p.job), p.gpus, -1)
	b.repair(p.node)
	b.unassign(p)
}

func (b *baseline) fail(n *node) {
	for len(n.pods) > 0 {
		job := n.pods[0].job
		for rank := range b.states[job].pods {
			p := &b.states[job].pods[rank]
			b.interrupt(p)
			b.finish(p)
		}
		b.await(job, b.Jobs[job].Pods)
		b.enqueue(job)
	}
}

func (b *baseline) repair(n *node) {
	if h := b.hosts[n]; h != nil {
		h.pool.freed = append(h.pool.freed, h)
		b.markDirty(h.pool)
	}
}

// Step starts jobs itself, and so has no actions.
func (b *baseline) Step(time.Time, ...event.Event) (actions []action.Action, wake time.Time) {
	for _, p := range b.dirty {
		b.serve(p)
		p.dirty, p.freed = false, p.freed[:0]
	}
	for _, job := range b.arrivals {
		blocked := b.Policy == FIFO && len(b.poolOf(job).lines) > 0
		started := !blocked && b.start(job)
		if !started {
			b.refuse(job, "there was no room for it on arrival")
		}
	}
	b.dirty, b.arrivals = b.dirty[:0], b.arrivals[:0]
	return nil, time.Time{}
}

func (*baseline) carryOut([]action.Action) {}

func (b *baseline) serve(p *pool) {
	var ready []*line
	for _, l := range p.lines {
		if l.tried && len(p.freed) == 0 {
			continue
		}
		if r := b.request(l.jobs[0]); !l.tried || slices.ContainsFunc(p.freed, func(h *host) bool { return h.faults == 0 && h.copies(r) > 0 }) {
			ready = append(ready, l)
		}
	}
	youngestFirst := func(r, b *line) int { return cmp.Compare(b.jobs[0], r.jobs[0]) }
	for slices.SortFunc(ready, youngestFirst); len(ready) > 0; {
		l := ready[len(ready)-1]
		ready, l.tried = ready[:len(ready)-1], true
		started := b.start(l.jobs[0])
		if !started {
			continue
		}
		l.jobs = l.jobs[1:]
		if len(l.jobs) == 0 {
			delete(p.lines, l.kind)
			continue
		}
		at, _ := slices.BinarySearchFunc(ready, l, youngestFirst)
		ready = slices.Insert(ready, at, l)
	}
}

func (b *baseline) start(job int) bool {
	r := b.request(job)
	hosts := b.poolOf(job).tightest(r)
	for rank, h := range hosts {
		p, gpus := &b.states[job].pods[rank], h.pick(r)
		h.book(r, gpus, 1)
		b.assign(p, h.node, gpus)
		b.begin(p)
	}
	return hosts != nil
}
