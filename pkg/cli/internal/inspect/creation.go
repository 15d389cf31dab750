package inspect

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

// This file is about pods that a controller could not create. The scheduler never sees those, so only events tell of them.

// failedCreation returns the latest complaint of a controller below the name that it could not create something, unless it has made a pod since.
func (q *inquiry) failedCreation() *corev1.Event {
	return q.latestWarning(func(event *corev1.Event) bool {
		about := event.InvolvedObject
		if !strings.Contains(event.Reason, "Creat") || about.Kind == podKind.Kind ||
			slices.ContainsFunc(q.found, func(e entry) bool { return e.pod.CreationTimestamp.After(lastSeen(event)) }) {
			return false
		}
		ref := reference(about.APIVersion, about.Kind, event.Namespace, about.Name, about.UID)
		owners := []handle{{ref.GroupKind, about.Name}}
		object, err := q.owners(ref)
		switch {
		case err == nil:
			owners = append(owners, ownersOf(&object.ObjectMeta, q.owners)...)
		case errors.Is(err, survey.ErrAbsent):
			return false // It is of an earlier job of that name.
		case about.Kind == "ReplicaSet" && madeFrom(about.Name, q.wanted.name):
			owners = append(owners, handle{deploymentKind, q.wanted.name})
		}
		return slices.ContainsFunc(owners, q.wanted.covers) || slices.ContainsFunc(q.found, func(e entry) bool { return slices.Contains(e.owners, owners[0]) })
	})
}

// tellFailedCreation is for a workload that has only some of its pods.
func (q *inquiry) tellFailedCreation(a *answer) {
	if event := q.failedCreation(); event != nil {
		a.tell("Not created", "%s ago, by %s %s: %s", since(lastSeen(event), q.Time), event.InvolvedObject.Kind, event.InvolvedObject.Name, event.Message)
		if a.Reason == reasons.WaitingForMembers {
			a.Advice = nil // The cause is known, so the list of causes would only distract.
		}
		a.Advice = slices.Concat(adviseCreation(event.Message), a.Advice)
	}
}

// adviseCreation reads the API server's message, which has no code for a ResourceQuota.
func adviseCreation(message string) []string {
	if strings.Contains(message, " quota: ") {
		return []string{"A ResourceQuota of the namespace refuses its pods, before Muster sees them. Ask for what that allows, or have it raised."}
	}
	return []string{"The API server refuses its pods, before Muster sees them. Correct what the message names."}
}

// generated is what controllers add to a name: an index or a template's hash, and five characters from Kubernetes' own alphabet.
var generated = regexp.MustCompile(`^(-\d+|-[bcdfghj-np-tv-xz24-9]{6,10})?(-[bcdfghj-np-tv-xz24-9]{5})?$`)

func madeFrom(name, base string) bool {
	suffix, found := strings.CutPrefix(name, base)
	return found && generated.MatchString(suffix)
}

// latestWarning returns the last one that is wanted, or nil.
func (q *inquiry) latestWarning(wanted func(*corev1.Event) bool) (latest *corev1.Event) {
	var at time.Time
	for _, event := range q.warnings {
		if seen := lastSeen(event); !seen.Before(at) && wanted(event) {
			latest, at = event, seen
		}
	}
	return latest
}

// lastSeen is when an event last happened, by whichever API it was written.
func lastSeen(event *corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time)
}
