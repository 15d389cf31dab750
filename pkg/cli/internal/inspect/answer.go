package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

// inquiry is all that has been read to explain one name. Its methods do no I/O but through the store of owners.
type inquiry struct {
	*overview.Overview
	objects *overview.Objects
	owners  kinds.Store
	wanted  handle
	// everything is set if the answer is to leave out no gang and no eviction.
	everything bool
	// found is the part of everyone that the name leads to.
	everyone, found directory
	// workload is the owner that was named, or else that of the pods. It is nil if there is none, or it is of a resource in unread.
	workload *unstructured.Unstructured
	unread   []string
	// warnings are the namespace's events, unless they could not be read.
	warnings       []*corev1.Event
	warningsUnread bool
}

func newInquiry(objects *overview.Objects, o *overview.Overview, owners kinds.Store, wanted handle) *inquiry {
	everyone := newDirectory(objects, o, owners)
	return &inquiry{Overview: o, objects: objects, owners: owners, wanted: wanted, everyone: everyone, found: everyone.find(wanted)}
}

// The states of an answer that no gang has.
const (
	otherScheduler overview.GangState = "OtherScheduler"
	noPods         overview.GangState = "NoPods"
	evicted        overview.GangState = "Evicted"
)

// answer explains one gang, or a pod or a workload for which no gang speaks.
type answer struct {
	Namespace string             `json:"namespace"`
	Kind      string             `json:"kind"`
	Name      string             `json:"name"`
	State     overview.GangState `json:"state"`
	Summary   string             `json:"summary"`
	// Reason and Message are the words of the scheduler or the controller.
	Reason    reasons.Reason      `json:"reason,omitempty"`
	Message   string              `json:"message,omitempty"`
	Facts     []fact              `json:"facts,omitempty"`
	Advice    []string            `json:"advice,omitempty"`
	Gang      *overview.Gang      `json:"gang,omitempty"`
	Queue     *overview.Queue     `json:"queue,omitempty"`
	Evictions []overview.Eviction `json:"evictions,omitempty"`
	Attempts  []v1alpha1.Attempt  `json:"attempts,omitempty"`
}

type fact struct {
	Topic string `json:"topic"`
	Text  string `json:"text"`
}

func (a *answer) tell(topic, format string, args ...any) {
	a.Facts = append(a.Facts, fact{topic, fmt.Sprintf(format, args...)})
}

// sumUp begins with the subject.
func (a *answer) sumUp(format string, args ...any) {
	a.Summary = strings.ToUpper(a.Kind[:1]) + a.Kind[1:] + " " + a.Name + " " + fmt.Sprintf(format, args...) + "."
}

// as adds a reason to a summary, if there is one.
func as(reason reasons.Reason) string {
	if reason == "" {
		return ""
	}
	return ", as " + string(reason)
}

// answers has what most needs looking at first. It is empty if the name leads nowhere.
func (q *inquiry) answers() []answer {
	s := q.choose()
	answers := q.explainPresent(s)
	switch {
	case len(answers) == 0:
	case q.everything:
		for _, g := range s.earlier {
			a := q.explainGang(g)
			a.Summary = "Earlier: " + a.Summary
			answers = append(answers, a)
		}
	default:
		q.tellEarlier(&answers[0], s.earlier)
	}
	return answers
}

func (q *inquiry) explainPresent(s subjects) (answers []answer) {
	// Pods that have ended say nothing of why there are no new ones. Their workload does, unless it is only about to make more.
	if a, found := q.explainWorkload(); found && !s.live && q.wanted.kind != podKind && (len(s.gangs)+len(s.unreported)+len(s.foreign) == 0 || a.Reason != "" || a.State != noPods) {
		q.addGangs(&a, s.gangs)
		return []answer{a}
	}
	for _, g := range s.gangs {
		answers = append(answers, q.explainGang(g))
	}
	slices.SortStableFunc(answers, func(a, b answer) int {
		return cmp.Or(slices.Index(states, a.Gang.State)-slices.Index(states, b.Gang.State), cmp.Compare(a.Reason, b.Reason), a.Gang.Created.Compare(b.Gang.Created))
	})
	// The object of independent pods speaks of them all, so one that was asked about by name speaks for itself first.
	for _, e := range q.found {
		if e.gang != nil && e.gang.Independent && len(e.gang.Members) > 1 && q.wanted.covers(handle{podKind, e.pod.Name}) {
			answers = slices.Insert(answers, 0, q.explainPod(e.pod))
		}
	}
	if s.unreported != nil {
		answers = append(answers, q.explainUnreported(s.unreported))
	}
	if s.foreign != nil {
		answers = append(answers, q.explainForeign(s.foreign))
	}
	if len(answers) > 0 {
		q.tellFailedCreation(&answers[0])
	}
	return answers
}

// addGangs gives the answer about a workload the history of its gangs.
func (q *inquiry) addGangs(a *answer, gangs []*overview.Gang) {
	for _, g := range gangs {
		a.Gang = cmp.Or(a.Gang, g)
		q.tellHistory(a, g)
	}
	if a.Evictions != nil && string(a.Reason) == batchv1.JobReasonBackoffLimitExceeded {
		a.Advice = []string{"Muster's evictions count toward backoffLimit only if a podFailurePolicy says so. Other evictions and crashes do: look at its failed pods."}
	}
	if gap, unread := q.objects.Gap(overview.Gangs); unread {
		a.tell("History", "unknown: %s", describeGaps([]overview.Gap{gap}))
	}
}
