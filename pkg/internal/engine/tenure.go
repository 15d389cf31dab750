package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/currency"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// tenure describes a running gang as a possible victim. It is fixed while the gang is listed.
type tenure struct {
	// listed is the lane among whose running gangs it stands.
	listed   *lane
	priority int32
	gpus     currency.Milli
	elastic  bool
	// cpuOnGPUNode is set for a gang that uses no GPU, and has a pod on a node with some.
	cpuOnGPUNode bool
	// serves is set if a controller keeps the gang running for good.
	serves bool
	// started is when the gang last became whole, and ends when it has said it will be done, if it has.
	started, ends time.Time
	// guest is set if any member was let into held room, and welcomeEnds is when the first has overrun.
	guest       bool
	welcomeEnds time.Time
}

// relist puts a gang among those that may be evicted, once any of it is bound.
func (e *Engine) relist(g *gang) {
	was := g.tenure.listed != nil
	e.unlist(g)
	holders := slices.DeleteFunc(slices.Clone(g.holders), func(p *pod) bool { return !p.holdsNode() })
	if !slices.ContainsFunc(holders, func(p *pod) bool { return p.state == bound }) {
		return
	}
	t := tenure{listed: e.line.laneOf(g.queue), priority: math.MinInt32, elastic: g.present.Total() > g.spec.Size}
	for _, p := range holders {
		t.priority, t.gpus = max(t.priority, p.Priority), t.gpus+p.gpus
		t.cpuOnGPUNode = t.cpuOnGPUNode || p.host != nil && p.host.Room.Total > 0
		if t.started = earliest(t.started, p.started); p.guest {
			t.guest, t.welcomeEnds = true, earliest(t.welcomeEnds, p.started.Add(g.runtime([]*pod{p})))
		}
	}
	if runtime := g.runtime(holders); runtime > 0 {
		t.ends = slices.MaxFunc(holders, func(a, b *pod) int { return a.started.Compare(b.started) }).started.Add(runtime)
	}
	t.cpuOnGPUNode = t.cpuOnGPUNode && t.gpus == 0
	t.serves = t.ends.IsZero() && holders[0].Owner.Serves()
	g.tenure = t
	if t.guest {
		e.guests++
	}
	if t.cpuOnGPUNode {
		t.listed.cpuOnGPUNodes++
	}
	at, _ := slices.BinarySearchFunc(t.listed.running, g, compareTenures)
	t.listed.running = slices.Insert(t.listed.running, at, g)
	if !was {
		e.roomShrank() // A gang that waits may evict this one.
	}
}

func (e *Engine) unlist(g *gang) {
	if lane := g.tenure.listed; lane != nil {
		at, _ := slices.BinarySearchFunc(lane.running, g, compareTenures)
		lane.running, g.tenure.listed = slices.Delete(lane.running, at, at+1), nil
		if g.tenure.guest {
			e.guests--
		}
		if g.tenure.cpuOnGPUNode {
			lane.cpuOnGPUNodes--
		}
	}
}

func compareTenures(a, b *gang) int {
	x, y := &a.tenure, &b.tenure
	switch {
	case x.priority != y.priority:
		return firstIf(x.priority < y.priority)
	case x.elastic != y.elastic:
		return firstIf(x.elastic)
	}
	if order := cmp.Or(cmp.Compare(x.gpus, y.gpus), y.started.Compare(x.started)); order != 0 {
		return order
	}
	return compareIDs(a, b)
}

// runtime is the longest that those pods have said they run, or 0 if any has not said.
func (g *gang) runtime(pods []*pod) (longest time.Duration) {
	if g.spec.Runtime.Duration > 0 {
		return g.spec.Runtime.Duration
	}
	for _, p := range pods {
		if p.Lifetime == 0 {
			return 0
		}
		longest = max(longest, p.Lifetime)
	}
	return longest
}

// outstayed reports whether a gang that was let into held room must leave it on demand.
func (g *gang) outstayed(now time.Time) bool {
	return g.tenure.guest && (g.spec.Preemptible == workload.Freely || !g.tenure.welcomeEnds.After(now))
}

// surplus lists what an elastic gang could lose one piece at a time, highest ranks first: pods, replicas or segments.
func (g *gang) surplus() (pieces [][]*pod) {
	if !g.tenure.elastic {
		return nil
	}
	numbered, at := g.segments(), map[piece]int{}
	for _, p := range slices.Backward(g.holders) {
		if p.state != bound || p.doom != nil {
			continue
		}
		key := g.pieceOf(p, numbered)
		index, begun := at[key]
		if !begun {
			index, at[key] = len(pieces), len(pieces)
			pieces = append(pieces, nil)
		}
		pieces[index] = append(pieces[index], p)
	}
	return pieces
}

// staying weighs how long a gang that has not said so will run on. The longer a job has run, the longer it tends to have left.
func (t *tenure) staying(now time.Time) int64 {
	return int64(math.Sqrt((max(0, now.Sub(t.started)) + lasting).Seconds()))
}
