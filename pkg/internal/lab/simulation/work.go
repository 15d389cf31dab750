package simulation

import (
	"math"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// Costs are what a scenario assumes that a placement or an interruption takes from a job. They hold under every policy.
type Costs struct {
	// Restart passes before a pod that starts again does any work.
	Restart trace.Seconds
	// CheckpointEvery is the work between two saves. A run that is cut short loses what it has not saved. At 0 it loses nothing.
	CheckpointEvery trace.Seconds
	// Scatter is how much longer work takes, as a fraction, while its job lies under more leaf switches than it needs.
	Scatter float64
}

// work is the progress of one pod, in seconds of its job's duration.
type work struct {
	// done is what it had done at from, since when it has taken 1+slowdown seconds for each. While it restarts, from is yet to come.
	done, from trace.Seconds
	slowdown   float64
}

func (w work) doneAt(now trace.Seconds) trace.Seconds {
	return w.done + max(0, now-w.from)/trace.Seconds(1+w.slowdown)
}

// timeUntil is how long from now it takes to have done that much in all.
func (w work) timeUntil(now, total trace.Seconds) trace.Seconds {
	return max(0, w.from-now) + w.timeFor(total-w.doneAt(now))
}

// timeFor is how long that much work takes at the present pace.
func (w work) timeFor(amount trace.Seconds) trace.Seconds {
	return amount * trace.Seconds(1+w.slowdown)
}

// slowedBy changes the pace from now on.
func (w work) slowedBy(slowdown float64, now trace.Seconds) work {
	return work{done: w.doneAt(now), from: max(now, w.from), slowdown: slowdown}
}

// saved is what is left of some work after an interruption.
func (c Costs) saved(done trace.Seconds) trace.Seconds {
	if c.CheckpointEvery == 0 {
		return done
	}
	const rounding = 0.001 // Times are kept to a millisecond, which must not cost a save.
	return min(done, c.CheckpointEvery*trace.Seconds(math.Floor(float64((done+rounding)/c.CheckpointEvery))))
}

// scheduleCompletion replaces the one that the pod had.
func (s *simulation) scheduleCompletion(p *pod) {
	p.schedules++
	if duration := s.Jobs[p.job].Duration; duration != trace.Forever {
		now := max(s.seconds(), s.Placements[p.row].Start)
		s.completions.Add(s.Now().Add(realTime.Real(p.work.timeUntil(now, duration))), completion{p, p.schedules})
	}
}

// noteLayoutChange is for a job of which a pod has started or stopped.
func (s *simulation) noteLayoutChange(job int) {
	if last := len(s.layoutChanged) - 1; s.Costs.Scatter > 0 && s.Jobs[job].Pods > 1 && (last < 0 || s.layoutChanged[last] != job) {
		s.layoutChanged = append(s.layoutChanged, job)
	}
}

// updatePaces slows the jobs that have become scattered, and lets those that no longer are go at full speed.
func (s *simulation) updatePaces() {
	for _, job := range s.layoutChanged {
		var running []*pod
		var nodes []trace.NodeName
		for rank := range s.states[job].pods {
			if p := &s.states[job].pods[rank]; p.row != stopped {
				running, nodes = append(running, p), append(nodes, p.node.Name)
			}
		}
		var slowdown float64
		if s.leaves.scattered(&s.Jobs[job], nodes) {
			slowdown = s.Costs.Scatter
		}
		for _, p := range running {
			if p.work.slowdown != slowdown {
				p.work = p.work.slowedBy(slowdown, s.seconds())
				s.scheduleCompletion(p)
			}
		}
	}
	s.layoutChanged = s.layoutChanged[:0]
}
