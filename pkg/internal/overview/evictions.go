package overview

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/fvbommel/sortorder"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
)

// evicting is the action of Muster's events on the way to an eviction. kube-scheduler's own Preempted has another.
const evicting = "Evicting"

// oneEviction is how soon after one pod another must go, for the same reason, to be taken for part of the same eviction.
const oneEviction = 30 * time.Second

var claimant = regexp.MustCompile(` makes room for (?:gang|pod) (.+?) of queue `)

// LastSeen is when an event last happened, by whichever API it was written.
func LastSeen(event *corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time)
}

// evictions reads the pods that still exist, and the events of all.
func (b *builder) evictions(pods []*pod) []Eviction {
	var each []Eviction
	told := map[types.UID]bool{}
	for _, p := range pods {
		if p.Notice.IsZero() {
			continue
		}
		c := Condition(p.object, reasons.Evicting, corev1.ConditionTrue)
		e := Eviction{Time: c.LastTransitionTime.Time, Namespace: p.Namespace, Gang: p.Gang.Name, Pods: []string{p.Name}, Reason: reasons.Reason(c.Reason), Message: c.Message}
		// A DisruptionTarget that comes with the notice has its deadline too.
		mark := Condition(p.object, corev1.DisruptionTarget, corev1.ConditionTrue)
		if !p.ended() && !p.Leaving && (mark.Type == "" || !mark.LastProbeTime.IsZero()) {
			e.Deadline = p.Notice
		}
		each, told[p.UID] = append(each, e), true
	}
	for _, event := range b.Events {
		about, reason := event.InvolvedObject, reasons.Reason(event.Reason)
		if event.Action != evicting || about.Kind != "Pod" || told[about.UID] || reason == reasons.CheckpointNotice || reason == reasons.NoticeWithdrawn {
			continue
		}
		e := Eviction{Time: LastSeen(event), Namespace: event.Namespace, Gang: about.Name, Pods: []string{about.Name}, Reason: reason, Message: event.Message}
		if said := subject.FindStringSubmatch(event.Message); said != nil {
			e.Gang = said[2]
		}
		each = append(each, e)
	}
	return merge(each)
}

// merge joins the evictions of single pods.
func merge(each []Eviction) []Eviction {
	slices.SortFunc(each, func(a, b Eviction) int {
		return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pods[0], b.Pods[0]))
	})
	type cause struct {
		namespace, gang, message string
		noticed                  bool
	}
	type run struct {
		at     int
		oldest time.Time
	}
	merged, runs := []Eviction{}, map[cause]run{}
	for _, e := range each {
		c := cause{e.Namespace, e.Gang, e.Message, !e.Deadline.IsZero()}
		if r, found := runs[c]; found && r.oldest.Sub(e.Time) <= oneEviction {
			merged[r.at].Pods, runs[c] = append(merged[r.at].Pods, e.Pods...), run{r.at, e.Time}
			continue
		}
		if said := claimant.FindStringSubmatch(e.Message); said != nil {
			e.Claimant = said[1]
		}
		runs[c], merged = run{len(merged), e.Time}, append(merged, e)
	}
	for i := range merged {
		slices.SortFunc(merged[i].Pods, sortorder.NaturalCompare)
		merged[i].Pods = slices.Compact(merged[i].Pods)
	}
	return merged
}
