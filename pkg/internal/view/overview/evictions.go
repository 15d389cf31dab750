package overview

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// RecentEvictions is how far back an overview's evictions reach. It covers last night.
const RecentEvictions = 24 * time.Hour

// Eviction is the pods that one gang lost for one reason, or that are under notice now.
type Eviction struct {
	// Time is when the pods went, or for a notice when they will at the latest.
	Time      time.Time  `json:"time"`
	Namespace string     `json:"namespace"`
	Gang      string     `json:"gang"`
	Queue     quota.Name `json:"queue,omitempty"`
	// Count is how many pods. Pods and Nodes name the first few.
	Count   int            `json:"count"`
	Pods    []string       `json:"pods"`
	Nodes   []string       `json:"nodes,omitempty"`
	Reason  reasons.Reason `json:"reason"`
	Message string         `json:"message"`
	// Preemptor is the gang that gets the room, as namespace/name, if one does.
	Preemptor string `json:"claimant,omitempty"`
	// Deadline is set while the pods are only under notice.
	Deadline time.Time `json:"deadline,omitzero"`
}

// Evictions returns the gang's notice, and then all the evictions that its object lists, latest first.
func (g *Gang) Evictions() (evictions []Eviction) {
	read := func(e *v1alpha1.Eviction) Eviction {
		return Eviction{
			Time: cmp.Or(e.Time.Time, g.Status.PhaseSince.Time), Namespace: g.Namespace, Gang: g.Name, Queue: g.Queue,
			Count: e.Count, Pods: e.Pods, Nodes: e.Nodes, Reason: e.Reason, Message: e.Message, Preemptor: e.For,
		}
	}
	if g.Status.Notice != nil {
		notice := read(g.Status.Notice)
		notice.Deadline = notice.Time
		evictions = append(evictions, notice)
	}
	for _, e := range slices.Backward(g.Status.Evictions) {
		evictions = append(evictions, read(&e))
	}
	return evictions
}

func (b *builder) evictions(gangs []Gang) []Eviction {
	recent := []Eviction{}
	for i := range gangs {
		for _, e := range gangs[i].Evictions() {
			if !e.Deadline.IsZero() || b.now.Sub(e.Time) < RecentEvictions {
				recent = append(recent, e)
			}
		}
	}
	slices.SortStableFunc(recent, func(a, b Eviction) int { return b.Time.Compare(a.Time) })
	return recent
}
