package engine

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// carryOverOf is what the gang's waiting pods are to keep for the next leader, or nil if they replace no evicted pods.
func (e *Engine) carryOverOf(g *gang) *workload.CarryOver {
	var c workload.CarryOver
	if slices.ContainsFunc(g.candidates, func(p *pod) bool { return p.since.Before(p.Created) }) {
		c.Since = g.since
	}
	if b := e.waitingBackOff(g); b.failures > 0 {
		c.BackOff = workload.BackOff{Failures: b.failures, RetryAt: b.retryAt, MayEvictAt: b.mayEvictAt, Cause: b.cause}
	}
	if !e.probationEnds(g).IsZero() {
		p := e.probations[lineageOf(g.candidates[0].Pod)]
		c.Idle = workload.IdlePenalty{From: p.began, Until: p.until, Least: p.least, Released: e.benched(g)}
	}
	if c == (workload.CarryOver{}) {
		return nil
	}
	return &c
}

// restoreCarryOver takes up what an earlier leader has left on a pod.
func (e *Engine) restoreCarryOver(p *pod) {
	c := p.CarryOver
	if c == nil {
		return
	}
	p.since, p.benched = earliest(p.since, c.Since), p.benched || c.Idle.Released
	p.startBackOff = startBackOff{failures: c.BackOff.Failures, retryAt: c.BackOff.RetryAt, mayEvictAt: c.BackOff.MayEvictAt, cause: c.BackOff.Cause}
	if key := lineageOf(p.Pod); c.Idle.From.After(e.probations[key].began) {
		e.probations[key] = probation{began: c.Idle.From, until: c.Idle.Until, least: c.Idle.Least, owner: p.Owner.UID}
	}
}
