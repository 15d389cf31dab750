// Package engine makes every scheduling decision: order, placement, retries and repair.
//
// It has no client, clock or goroutine. A driver feeds it events and the time, and carries out the
// actions that it returns, so the same decisions can be made on a live cluster and on a simulated one.
package engine

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// Profile is how the pods of one scheduler name are treated.
type Profile struct {
	planner.Policy
	// KeepRoomFor is how long the room of a lost member waits for its replacement.
	KeepRoomFor time.Duration
	// RepairTimeout is how long a gang may stay partly bound before it is released.
	RepairTimeout time.Duration
}

// Engine holds all that decisions depend on. It is not safe for concurrent use.
type Engine struct {
	profiles map[workload.Profile]Profile
	rules    planner.Rules
	cluster  *cluster.Cluster

	pods  map[types.UID]*pod
	gangs map[workload.GangID]*gang
	// succeeded has the gang of each PodSucceeded that still stands.
	succeeded map[types.UID]*gang
	// replicas has the pods of each service that take up room, under profiles that spread.
	replicas map[workload.Service]map[*pod]struct{}

	// touched gangs have had news since their last review.
	touched []*gang
	line    line
	alarms  alarms
	// recheckAt is when refused gangs are tried again though nothing is known to have changed.
	recheckAt time.Time
	// refusals are the general ones since room or rules last changed.
	refusals map[signature]*planner.Refusal

	now     time.Time
	actions []Action
}

// New returns an engine with no nodes or pods.
func New(profiles map[workload.Profile]Profile, rules planner.Rules) *Engine {
	return &Engine{
		profiles:  profiles,
		rules:     rules,
		cluster:   cluster.New(),
		pods:      map[types.UID]*pod{},
		gangs:     map[workload.GangID]*gang{},
		succeeded: map[types.UID]*gang{},
		replicas:  map[workload.Service]map[*pod]struct{}{},
		refusals:  map[signature]*planner.Refusal{},
	}
}

// Step takes in the events and decides. The first call must bring all that exists.
//
// It stops after one Place, which is then the last action, because the rules must know of those pods
// before the next gang is planned. Call again at wake, which may be now, or when there is news.
// A zero wake means that only news can change anything.
func (e *Engine) Step(now time.Time, events ...Event) (actions []Action, wake time.Time) {
	e.now, e.actions = now, nil
	for _, event := range events {
		e.apply(event)
	}
	for _, g := range e.alarms.due(now) {
		e.touch(g)
	}
	for _, g := range e.touched {
		g.touched = false
		e.review(g)
	}
	clear(e.touched)
	e.touched = e.touched[:0]
	if !e.recheckAt.IsZero() && !e.recheckAt.After(now) {
		e.recheckAt = time.Time{}
		e.roomGrew()
	}
	e.line.resume(now)
	for g := e.line.next(); g != nil; g = e.line.next() {
		if e.admit(g) {
			return e.actions, now
		}
	}
	return e.actions, earliest(e.alarms.next(), e.line.resumeAt, e.recheckAt)
}

func (e *Engine) apply(event Event) {
	switch event := event.(type) {
	case NodeSet:
		if e.cluster.SetNode(event.Name, event.Labels, event.Allocatable) {
			e.roomGrew()
		}
	case NodeGone:
		e.cluster.RemoveNode(event.Name)
		e.roomShrank()
	case PodSet:
		e.setPod(event.Pod)
	case PodGone:
		e.removePod(event.UID)
	case PodSucceeded:
		e.addSuccess(event.Pod)
	case SuccessDeleted:
		e.deleteSuccess(event.UID)
	case BindFailed:
		e.bindFailed(event.UID, event.Cause)
	case RulesChanged:
		e.roomGrew()
		// The rules' own caches may hear of the change after we do.
		e.recheckAt = earliest(e.recheckAt, e.now.Add(refreshAfter))
	}
}

// refreshAfter is how long the figures in a refusal may lag when nothing has happened that could lift it.
const refreshAfter = time.Second

func (e *Engine) roomGrew() {
	clear(e.refusals)
	e.line.resumeBy(e.now)
}

// roomShrank can still help a gang, if it must be near the new pod.
func (e *Engine) roomShrank() {
	clear(e.refusals)
	e.line.resumeBy(e.now.Add(refreshAfter))
}

func (e *Engine) touch(g *gang) {
	if g != nil && !g.touched {
		g.touched, e.touched = true, append(e.touched, g)
	}
}

// earliest returns the first of the times that are set, or zero.
func earliest(times ...time.Time) time.Time {
	if times = slices.DeleteFunc(times, time.Time.IsZero); len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}
