// Package status keeps the Gang objects: what each says, what it is called, and how long it stays.
//
// It changes nothing that a decision depends on, but that it hands each object's spec to its gangs, and restores the other
// parts when a new leader starts. So no decision waits for a write, and a write that fails changes none.
package status

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/accounting"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/control"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/disruption"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/idle"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/membership"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/placement"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/queueing"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/recovery"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/timers"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Tracker has a record for each Gang object. Without Options.PublishGangs it stays empty.
type Tracker struct {
	store *state.Store
	parts Parts
	// current has the record that new pods go to. A record whose name has been used again by another job is not there.
	current map[key]*record
	byName  map[types.NamespacedName]*record
	// due records have changed, and their delay is over. unconfirmed ones are restored, and may have lost all their pods meanwhile.
	due, unconfirmed []*record
	// gone has the records of the pods that have lately gone, whose results may yet be heard of.
	gone recentPods
	// listeners has the records that wait to hear how a workload has ended, or that a suspended one has changed.
	listeners map[types.UID]sets.Set[*record]
	retention retention
}

// Parts are those that a Tracker reads.
type Parts struct {
	Line       *queueing.Line
	Books      *accounting.Books
	BackOffs   *backoff.Tracker
	Disruption *disruption.Controller
	Members    *membership.Members
	Controls   *control.Controls
	Idle       *idle.Detector
	Placer     *placement.Placer
	Recovery   *recovery.Manager
	Admission  *admission.Admitter
	// Transition brings a gang's phase up to date.
	Transition func(*state.Gang)
}

// key is equal for the gangs that share an object.
type key struct {
	namespace, name string
	scope           workload.Scope
	// workload is set for independent pods.
	workload types.UID
}

func keyOf(p *workload.Pod) key {
	if p.Gang.Lone == "" {
		return key{namespace: p.Namespace, name: p.Gang.Name, scope: p.Gang.Scope}
	}
	w := workloadOf(p)
	return key{namespace: p.Namespace, name: w.Name, workload: w.UID}
}

func (k key) independent() bool { return k.workload != "" }

func (k key) gang() workload.GangID {
	return workload.GangID{Namespace: k.namespace, Name: k.name, Scope: k.scope}
}

// workloadOf is zero for a bare pod in a gang.
func workloadOf(p *workload.Pod) workload.Owner {
	w := p.OutermostOwner()
	if w.UID == "" && p.Gang.Lone != "" {
		return workload.Owner{APIVersion: "v1", Kind: podKind, Name: p.Name, UID: p.UID}
	}
	return w
}

const podKind = "Pod"

// record is one Gang object.
type record struct {
	key key
	// name is empty until the object is first published.
	name string
	// status has what is known of the past. The present is filled in each time that it is published.
	status v1alpha1.GangStatus
	// published is a copy of what was last published, at publishedAt. timer expires when that is next due.
	published   *v1alpha1.GangStatus
	publishedAt time.Time
	timer       *timers.Timer

	// spec is the object's spec, as of that generation.
	spec       v1alpha1.GangSpec
	generation int64
	account    account
	// gangs are in the order in which they came. Some may have left since the last publication.
	gangs []*tracked
	// sum is that of their counts.
	sum    counts
	ending ending
	// presumedLive is set for a restored record that had pods, until this leader has counted them.
	presumedLive bool
	// restoredNotice is the one that it then had.
	restoredNotice *v1alpha1.Eviction
	// listed is set while it is among the ended, and removed once its object has been deleted.
	listed, removed bool
}

// tracked is one of the engine's gangs.
type tracked struct {
	gang *state.Gang
	// record is nil once the gang has gone, or belongs to another.
	record *record
	counts counts
	// summary is nil while it is out of date.
	summary *summary
}

// counts are what can be followed at every change, since they cost little to read.
type counts struct {
	// live members are not terminating.
	live, placed int
	gpus         currency.Milli
}

func (c *counts) add(other counts, times int) {
	c.live += times * other.live
	c.placed += times * other.placed
	c.gpus += currency.Milli(times) * other.gpus
}

var trackedAs = state.NewGangKey[*tracked]()

func recordOf(g *state.Gang) *record {
	if t := *trackedAs.Of(g); t != nil {
		return t.record
	}
	return nil
}

// New returns a tracker with no records.
func New(store *state.Store, parts Parts) *Tracker {
	t := &Tracker{store: store, parts: parts, current: map[key]*record{}, byName: map[types.NamespacedName]*record{}, listeners: map[types.UID]sets.Set[*record]{}}
	t.retention = retention{ended: map[string][]*record{}, expiry: store.Timers.New()}
	// Restore sets that timer in any case, and only Update stops it.
	t.retention.expiry.WakeOnlyIf(func() bool { return store.Options.PublishGangs })
	t.gone = recentPods{newer: map[types.UID]*record{}}
	store.Timers.Every(resultsWithin, t.gone.age)
	return t
}

func (t *Tracker) newRecord(k key) *record {
	r := &record{key: k}
	r.status.Subject = v1alpha1.GangSubject{Name: k.name, Scope: string(k.scope), Independent: k.independent()}
	r.timer = t.store.Timers.NewFunc(func() { t.due = append(t.due, r) })
	return r
}

// Update takes in the gangs that have changed, and publishes the objects that are due. No gang may await reconciling.
func (t *Tracker) Update() {
	if !t.store.Options.PublishGangs {
		return
	}
	changed := t.unconfirmed
	t.unconfirmed = nil
	for _, g := range t.store.TakeStatusChanged() {
		changed = append(changed, recordOf(g), t.track(g))
	}
	// Only now, or a pod that takes over from another of its workload in the same Step would begin a new attempt.
	for _, r := range changed {
		if r != nil {
			r.presumedLive = false
			t.settleRestoredNotice(r)
			t.followAttempt(r)
			t.changed(r)
		}
	}
	due := t.due
	t.due = nil
	for _, r := range due {
		if !r.removed {
			t.publish(r)
		}
	}
	t.expire()
}

// changed has a record published soon. The short delay lets a gang that starts at once do so with one write.
// Each object is written at most once in Lag, and less often if it has so many pods that to sum them up takes time.
func (t *Tracker) changed(r *record) {
	const gangsPerLag = 2500
	if r.removed {
		return
	}
	lag := t.store.Options.Lag
	interval := lag * time.Duration(1+len(r.gangs)/gangsPerLag)
	r.timer.SetBy(moment.Latest(t.store.Now.Add(lag/4), r.publishedAt.Add(interval)))
}

// track brings a gang's counts up to date, and returns its record.
func (t *Tracker) track(g *state.Gang) *record {
	r, first := recordOf(g), firstLive(g)
	if first != nil {
		r = t.recordFor(g, first.Info)
	}
	entry := *trackedAs.Of(g)
	if entry != nil && entry.record != nil && entry.record != r {
		entry.leave()
	}
	if r == nil {
		return nil
	}
	if entry == nil || entry.record == nil {
		entry = &tracked{gang: g, record: r}
		*trackedAs.Of(g), r.gangs = entry, append(r.gangs, entry)
		t.restoreTo(g, r)
	}
	t.parts.Controls.SetObjectSpec(g, r.spec)
	now := counts{live: len(g.Placed) + len(g.Pending) + len(g.Incomplete) + g.Gated, placed: len(g.Placed)}
	for _, p := range g.Placed { // g.Occupancy would not do: it is measured only while a member is bound.
		now.gpus += p.GPUs
	}
	if now.placed > 0 {
		r.account.ranFor = g.Account()
	}
	r.sum.add(entry.counts, -1)
	r.sum.add(now, 1)
	entry.counts, entry.summary = now, nil
	if t.store.Gang(g.ID) != g {
		entry.leave()
	}
	return r
}

func (entry *tracked) leave() {
	entry.record.sum.add(entry.counts, -1)
	entry.record = nil
}

func isLive(p *state.Pod) bool { return p.State < state.Terminating && !p.IsPlaceholder() }

func firstLive(g *state.Gang) *state.Pod { return state.Find(g.Members, isLive) }

// recordFor returns the record of a gang that has that pod, and starts a new one if the gang is a new job.
func (t *Tracker) recordFor(g *state.Gang, pod *workload.Pod) *record {
	k := keyOf(pod)
	r := t.current[k]
	if r != nil && !k.independent() && r.isOtherJob(g, pod) {
		t.retire(r)
		r = nil
	}
	if r == nil {
		r = t.newRecord(k)
		t.current[k] = r
	}
	r.notePod(pod)
	return r
}

// isOtherJob reports whether the gang has the name of the record's, and none of its workloads.
// Bare pods have none, so they are another job only once all the earlier ones have gone.
func (r *record) isOtherJob(g *state.Gang, first *workload.Pod) bool {
	if workloadOf(first).UID == "" && len(r.status.Subject.Workloads) == 0 {
		return r.sum.live == 0 && r.ending.hadPods && !r.presumedLive
	}
	return !slices.ContainsFunc(g.Members, func(p *state.Pod) bool {
		return isLive(p) && (r.hasWorkload(workloadOf(p.Info).UID) || p.Placed() && r.sum.placed > 0)
	})
}

func (r *record) hasWorkload(uid types.UID) bool {
	return slices.ContainsFunc(r.status.Subject.Workloads, func(w v1alpha1.ObjectReference) bool { return w.UID == uid })
}

// The bounds on the lists in a status.
const (
	mostOwners     = 32
	mostMembers    = 256
	mostExamples   = 8
	mostCarryOvers = 100
	mostClocks     = 1000
)

// notePod enters what a pod shows of the record's subject.
func (r *record) notePod(pod *workload.Pod) {
	subject := &r.status.Subject
	if w := workloadOf(pod); w.UID != "" && !r.hasWorkload(w.UID) {
		subject.Workloads = appendLatest(subject.Workloads, v1alpha1.ObjectReference(w), mostOwners)
	}
	if uid := pod.Owner.UID; uid != "" && !slices.Contains(subject.Controllers, uid) {
		subject.Controllers = appendLatest(subject.Controllers, uid, mostOwners)
	}
	r.status.Created.Time = moment.Earliest(r.status.Created.Time, pod.Created)
}

// appendLatest drops the oldest item of a full list.
func appendLatest[T any](list []T, item T, most int) []T {
	if len(list) >= most {
		list = slices.Delete(list, 0, 1)
	}
	return append(list, item)
}

// retire ends a record whose key another job now has.
func (t *Tracker) retire(r *record) {
	delete(t.current, r.key)
	for _, entry := range r.gangs {
		if entry.record == r {
			entry.leave()
		}
	}
	t.forgetSuspension(r)
	r.ending.workloadEnded = true
	t.followAttempt(r)
	t.changed(r)
}
