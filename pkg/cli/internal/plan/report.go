package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fvbommel/sortorder"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

type seconds int64

// report is the answer. Its JSON is described in docs/tasks/operate.md.
type report struct {
	// Gangs are those of the files. The other lists have only what would not happen without the files.
	Gangs   []*gangReport `json:"gangs"`
	Evicted []*gangReport `json:"evicted"`
	Spared  []*gangReport `json:"spared"`
	Started []*gangReport `json:"started"`
	Delayed []*gangReport `json:"delayed"`
	Queues  []queueReport `json:"queues"`
	// Bookings are those of the files.
	Bookings []bookingReport `json:"bookings"`

	Configuration string   `json:"configuration"`
	AheadSeconds  seconds  `json:"aheadSeconds"`
	Notes         []string `json:"notes,omitempty"`
}

// gangReport is those pods of a gang that are concerned.
type gangReport struct {
	id        workload.GangID
	Namespace string     `json:"namespace"`
	Name      string     `json:"name"`
	Queue     quota.Name `json:"queue,omitempty"`
	// AfterSeconds is when the first pod starts or is evicted. It is nil for a gang that waits.
	AfterSeconds  *seconds `json:"afterSeconds,omitempty"`
	NoticeSeconds seconds  `json:"noticeSeconds,omitempty"`
	// ExpectedStart is set for a gang of the files that waits, if there is ground for an estimate.
	ExpectedStart *expectedStart `json:"expectedStart,omitempty"`
	// Reason and Message say why pods wait, or are evicted.
	Reason  reasons.Reason `json:"reason,omitempty"`
	Message string         `json:"message,omitempty"`
	Pods    []podReport    `json:"pods"`
}

type podReport struct {
	Name    string         `json:"name"`
	Node    types.NodeName `json:"node,omitempty"`
	Devices []string       `json:"devices,omitempty"`
	// RestartsOn is where a victim's replacement starts.
	RestartsOn types.NodeName `json:"restartsOn,omitempty"`
}

type queueReport struct {
	Name quota.Name `json:"name"`
	// Without is nil for a new queue.
	Without *v1alpha1.QueueStatus `json:"without,omitempty"`
	With    *v1alpha1.QueueStatus `json:"with"`
}

// breaks reports whether the files would leave the queue at fault, where it was not.
func (q queueReport) breaks() bool {
	faulty := func(s *v1alpha1.QueueStatus) bool {
		return s != nil && meta.IsStatusConditionFalse(s.Conditions, v1alpha1.QueueValid)
	}
	return faulty(q.With) && !faulty(q.Without)
}

func (r *report) status() int {
	switch {
	case slices.ContainsFunc(r.Queues, queueReport.breaks), slices.ContainsFunc(r.Bookings, func(b bookingReport) bool { return b.Refused }):
		return statusFails
	case slices.ContainsFunc(r.Gangs, func(g *gangReport) bool { return g.AfterSeconds == nil }):
		return statusWaits
	case len(r.Evicted) > 0:
		return statusEvicts
	case slices.ContainsFunc(r.Gangs, func(g *gangReport) bool { return *g.AfterSeconds > 0 }):
		return statusWaits
	}
	return 0
}

// section gathers pods by gang.
type section struct {
	since time.Time
	gangs map[workload.GangID]*gangReport
}

// add takes a nil placement for a pod that waits.
func (s *section) add(result *podResult, p *placement, why explanation) *gangReport {
	if s.gangs == nil {
		s.gangs = map[workload.GangID]*gangReport{}
	}
	g := s.gangs[result.Gang]
	if g == nil {
		g = &gangReport{id: result.Gang, Namespace: result.Gang.Namespace, Name: result.Gang.Name}
		s.gangs[result.Gang] = g
	}
	pod := podReport{Name: result.Name}
	if p != nil {
		after := seconds(max(0, p.at.Sub(s.since)) / time.Second)
		if g.AfterSeconds == nil || after < *g.AfterSeconds {
			g.AfterSeconds = &after
		}
		pod.Node, pod.Devices, g.Queue = p.node, p.devices, p.queue
	}
	if why.reason != "" && (g.Reason == "" || p == nil) {
		g.Reason, g.Message = why.reason, why.message
	}
	g.Pods = append(g.Pods, pod)
	return g
}

// addStart gives the reason only of a wait that a person would notice.
func (s *section) addStart(result *podResult) {
	why := result.refusal
	switch {
	case result.start != nil && result.start.at.Sub(s.since) < time.Second:
		why = explanation{}
	case result.start == nil && result.Gated && why.reason == "":
		why = explanation{corev1.PodReasonSchedulingGated, result.Gang.String() + " has pods with scheduling gates"}
	}
	s.add(result, result.start, why)
}

func (s *section) addEviction(result *podResult) {
	g := s.add(result, &result.eviction.placement, result.eviction.explanation)
	g.NoticeSeconds = seconds(result.eviction.notice / time.Second)
	if result.restart != nil {
		g.Pods[len(g.Pods)-1].RestartsOn = result.restart.node
	}
}

func (s *section) list() []*gangReport {
	return append([]*gangReport{}, slices.SortedFunc(maps.Values(s.gangs), func(a, b *gangReport) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), sortorder.NaturalCompare(a.Name, b.Name), cmp.Compare(a.id.Scope, b.id.Scope), cmp.Compare(a.id.Lone, b.id.Lone))
	})...)
}

// sooner reports whether one thing happens, and the other later or never.
func sooner(a, b *placement) bool { return a != nil && (b == nil || b.at.Sub(a.at) > settle) }

func (result *podResult) evicted() *placement {
	if result.eviction == nil {
		return nil
	}
	return &result.eviction.placement
}

func compare(with, without *outcome, ch *change) *report {
	own := section{since: with.applied}
	evicted, spared, started, delayed := own, own, own, own
	for _, result := range slices.SortedFunc(maps.Values(with.results), func(a, b *podResult) int { return workload.CompareRanks(a.Pod, b.Pod) }) {
		anyway := cmp.Or(without.results[result.UID], &podResult{})
		switch {
		case result.fromFiles:
			own.addStart(result)
		case sooner(result.start, anyway.start):
			started.addStart(result)
		case sooner(anyway.start, result.start), result.start == nil && result.eviction == nil && result.refusal.reason != anyway.refusal.reason:
			delayed.addStart(result)
		}
		switch {
		case result.fromFiles && result.eviction != nil && result.eviction.reason == reasons.TimeLimitReached: // That displaces nobody.
		case sooner(result.evicted(), anyway.evicted()):
			evicted.addEviction(result)
		case sooner(anyway.evicted(), result.evicted()) && result.eviction == nil && anyway.start == nil: // A pod that has yet to start keeps nothing.
			spared.addEviction(anyway)
		}
	}
	with.addEstimates(own.list())
	return &report{
		Gangs: own.list(), Evicted: evicted.list(), Spared: spared.list(), Started: started.list(), Delayed: delayed.list(),
		Queues: compareQueues(with, without, ch.queues), Bookings: with.reportBookings(ch.bookings),
	}
}

// compareQueues lists the queues of the files, and those others whose shares or state they change.
func compareQueues(with, without *outcome, changed []*unstructured.Unstructured) []queueReport {
	queues := []queueReport{}
	figures := func(o *outcome, name quota.Name) *v1alpha1.QueueStatus {
		status, found := o.queues[name]
		status.RecentUse = nil
		if !found {
			return nil
		}
		return &status
	}
	for _, name := range slices.Sorted(maps.Keys(with.queues)) {
		q := queueReport{name, figures(without, name), figures(with, name)}
		if slices.ContainsFunc(changed, func(u *unstructured.Unstructured) bool { return u.GetName() == string(name) }) ||
			len(changed) > 0 && !equality.Semantic.DeepEqual(q.Without, q.With) {
			queues = append(queues, q)
		}
	}
	return queues
}
