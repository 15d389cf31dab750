package status

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/timers"
)

// The object of a gang that has ended is kept for a time, and only so many are.
const (
	KeepFor              = 7 * 24 * time.Hour
	MostEndedInNamespace = 1000
	MostEnded            = 10_000
)

type retention struct {
	// ended has each namespace's records, in the order in which they ended.
	ended map[string][]*record
	count int
	// expiry is when the oldest is deleted.
	expiry *timers.Timer
}

func (r *record) expiresAt() time.Time { return r.status.PhaseSince.Add(KeepFor) }

// retain lists a record among the ended, or takes it out again if its workload has made new pods.
func (t *Tracker) retain(r *record) {
	t.unlist(r)
	if !r.status.Phase.Ended() {
		return
	}
	kept, namespace := &t.retention, r.key.namespace
	ended := kept.ended[namespace]
	at := sort.Search(len(ended), func(i int) bool { return ended[i].expiresAt().After(r.expiresAt()) })
	kept.ended[namespace], r.listed = slices.Insert(ended, at, r), true
	kept.count++
	kept.expiry.SetBy(r.expiresAt())
	switch {
	case len(kept.ended[namespace]) > MostEndedInNamespace:
		t.remove(kept.ended[namespace][0])
	case kept.count > MostEnded: // The namespace that has most gives way, so that no tenant can wipe out another's history.
		t.remove(kept.ended[kept.fullest()][0])
	}
}

func (kept *retention) fullest() (fullest string) {
	for namespace, ended := range kept.ended {
		if cmp.Or(cmp.Compare(len(ended), len(kept.ended[fullest])), cmp.Compare(fullest, namespace)) > 0 {
			fullest = namespace
		}
	}
	return fullest
}

func (t *Tracker) unlist(r *record) {
	if !r.listed {
		return
	}
	kept, namespace := &t.retention, r.key.namespace
	kept.ended[namespace] = slices.DeleteFunc(kept.ended[namespace], func(other *record) bool { return other == r })
	if len(kept.ended[namespace]) == 0 {
		delete(kept.ended, namespace)
	}
	kept.count--
	r.listed = false
}

func (t *Tracker) expire() {
	kept := &t.retention
	if !kept.expiry.Expired(t.store.Now) {
		return
	}
	kept.expiry.Stop()
	for _, namespace := range slices.Sorted(maps.Keys(kept.ended)) {
		for _, r := range slices.Clone(kept.ended[namespace]) {
			if r.expiresAt().After(t.store.Now) {
				kept.expiry.SetBy(r.expiresAt())
				break
			}
			t.remove(r)
		}
	}
}

// remove forgets a record, and deletes its object. One that has just got new pods is only no longer listed as ended.
func (t *Tracker) remove(r *record) {
	t.unlist(r)
	if r.sum.live > 0 {
		return
	}
	t.reportAttempt(r)
	t.stopListening(r)
	r.timer.Stop()
	r.removed = true
	for _, entry := range r.gangs {
		if entry.record == r {
			entry.leave()
		}
	}
	if t.current[r.key] == r {
		delete(t.current, r.key)
	}
	if r.name != "" {
		delete(t.byName, r.objectName())
		t.store.Emit(action.DeleteGang{Name: r.objectName()})
	}
}
