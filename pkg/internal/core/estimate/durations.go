package estimate

import (
	"math"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/journal"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

const (
	// leastEnded is how many jobs must have ended before anything is concluded from them.
	leastEnded = 3
	// recentJobs is the half-life of the recent model, in starts of one group.
	recentJobs = 100
)

// declaredScale is the age that stands for all of a declared run time. It is where a bin begins, so that jobs which
// take just what they declare are not expected to end before that.
var declaredScale = ageAt(52.001)

// observation is a job that has started, with all that it has run so far.
type observation struct {
	journal.Record
	ended bool
}

// observe returns those of each user of each queue, the latest to start first.
func observe(h history, live []*journal.Job, now time.Time) (byAccount map[quota.Account][]observation, all []observation) {
	for _, queue := range h.queues() {
		for _, r := range h[queue] {
			all = append(all, observation{r, true})
		}
	}
	for _, job := range live {
		if !job.Started.IsZero() && !endless(job) {
			o := observation{Record: job.Record}
			o.Ran = ageOf(job, now)
			all = append(all, o)
		}
	}
	slices.SortFunc(all, func(a, b observation) int { return journal.CompareRecords(b.Record, a.Record) })
	byAccount = map[quota.Account][]observation{}
	for _, o := range all {
		account := o.Kind.Value().Account
		byAccount[account] = append(byAccount[account], o)
	}
	return byAccount, all
}

func ageOf(job *journal.Job, now time.Time) time.Duration {
	if job.RunningSince.IsZero() {
		return job.Ran
	}
	return job.Ran + max(0, now.Sub(job.RunningSince))
}

// endless reports whether a controller keeps the job running for good.
func endless(job *journal.Job) bool { return job.Bound == 0 && job.Members[0].Pod.Owner.Serves() }

// group is the jobs of one user, in one queue, of one size.
type group struct {
	quota.Account
	gpus currency.Milli
}

func groupOf(r *journal.Record) group {
	kind := r.Kind.Value()
	return group{kind.Account, kind.GPUs}
}

// durations says how long jobs run.
type durations struct {
	// absolute has every job. relative has those that declare a run time, with their ages as a part of that.
	absolute, relative *model
}

// model has a survival for each group, which leans on that of its queue, which leans on that of the cluster.
type model struct {
	byAccount map[quota.Account][]observation
	// ageOf reports false for a job that is left out.
	ageOf   func(observation) (time.Duration, bool)
	cluster *survival
	queues  map[quota.Name]*survival
	groups  map[group]groupModel
}

// groupModel has a group's jobs over all its history, and with more weight on those that started last.
type groupModel struct{ overall, recent *survival }

func learnDurations(byAccount map[quota.Account][]observation, all []observation) durations {
	return durations{
		absolute: newModel(byAccount, all, func(o observation) (time.Duration, bool) { return o.Ran, true }),
		relative: newModel(byAccount, all, func(o observation) (time.Duration, bool) {
			return rescale(o.Ran, o.Declared, declaredScale), o.Declared > 0
		}),
	}
}

func rescale(d, from, to time.Duration) time.Duration {
	return time.Duration(min(float64(d)/float64(max(from, 1))*float64(to), float64(forever)))
}

// newModel returns nil if too few jobs have ended.
func newModel(byAccount map[quota.Account][]observation, all []observation, ageOf func(observation) (time.Duration, bool)) *model {
	var cluster tally
	queues := map[quota.Name]*tally{}
	for _, o := range all {
		age, counts := ageOf(o)
		if !counts {
			continue
		}
		queue := o.Kind.Value().Queue
		if queues[queue] == nil {
			queues[queue] = &tally{}
		}
		cluster.add(age, o.ended, 1)
		queues[queue].add(age, o.ended, 1)
	}
	if cluster.endedInAll < leastEnded {
		return nil
	}
	m := &model{byAccount: byAccount, ageOf: ageOf, cluster: cluster.fit(nil), queues: map[quota.Name]*survival{}, groups: map[group]groupModel{}}
	for name, t := range queues {
		m.queues[name] = t.fit(m.cluster)
	}
	return m
}

func (m *model) of(g group, recent bool) *survival {
	fitted, known := m.groups[g]
	if !known {
		fitted = m.fitGroup(g)
		m.groups[g] = fitted
	}
	if recent {
		return fitted.recent
	}
	return fitted.overall
}

func (m *model) fitGroup(g group) groupModel {
	wider := m.queues[g.Queue]
	if wider == nil {
		wider = m.cluster
	}
	var overall, recent tally
	weight, fade := 1.0, math.Exp2(-1.0/recentJobs)
	for _, o := range m.byAccount[g.Account] {
		if age, counts := m.ageOf(o); counts && groupOf(&o.Record) == g {
			overall.add(age, o.ended, 1)
			recent.add(age, o.ended, weight)
			weight *= fade
		}
	}
	fitted := overall.fit(wider)
	return groupModel{fitted, recent.fit(fitted)}
}

// left is that quantile of the time that a job of that age has yet to run. It is forever if nothing is known.
func (d durations) left(r *journal.Record, age time.Duration, quantile float64, recent bool) time.Duration {
	switch {
	case r.Declared > 0 && d.relative != nil:
		part := d.relative.of(groupOf(r), recent).left(rescale(age, r.Declared, declaredScale), quantile)
		return rescale(part, declaredScale, r.Declared)
	case d.absolute != nil:
		return d.absolute.of(groupOf(r), recent).left(age, quantile)
	}
	return forever
}

// quantiles hands out one for each job. Those of a group begin at the median and spread evenly, so that a run is a typical one.
type quantiles map[group]int

func (q quantiles) next(g group) float64 {
	_, quantile := math.Modf(0.5 + float64(q[g])*math.Phi)
	q[g]++
	return quantile
}
