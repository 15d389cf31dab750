package control

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/queuetree"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
)

// subject is a gang that is to change. Its queues are nil if they cannot be read.
type subject struct {
	*v1alpha1.Gang
	queues queuetree.Tree
}

// change is what to write, if anything, and what to say once that is done.
type change struct {
	patch  *specPatch
	report string
	// refusal is set instead, if the command is to fail.
	refusal error
}

// specPatch is a merge patch, so that a command leaves alone what another has written meanwhile.
type specPatch struct {
	Hold    *bool `json:"hold,omitempty"`
	Resumes int64 `json:"resumes,omitempty"`
	// Priority points to nil to remove the field.
	Priority  **int32          `json:"priority,omitempty"`
	Extension *metav1.Duration `json:"extension,omitempty"`
}

// title begins a sentence. It shows one who has named a single pod of a sweep that all of them change.
func (s subject) title() string {
	of, pods := s.Status.Subject, s.Status.Pods.Placed+s.Status.Pods.Pending
	if !of.Independent || len(of.Workloads) == 0 {
		return "Gang " + of.Name
	}
	title := of.Workloads[len(of.Workloads)-1].Kind + " " + of.Name
	if pods > 1 {
		title += fmt.Sprintf(", with all its %d pods,", pods)
	}
	return title
}

// inLine reports whether nothing of a gang has nodes, and the scheduler may give it some at any moment.
func inLine(status *v1alpha1.GangStatus) bool {
	phase := status.Phase
	return phase == v1alpha1.GangQueued || phase == v1alpha1.GangPreempting || phase == v1alpha1.GangIncomplete && status.Pods.Pending > 0
}

func hold(s subject) change {
	if s.Spec.Hold {
		return change{report: s.title() + " was on hold already."}
	}
	effect := "It keeps its place in line."
	switch pods := s.Status.Pods; {
	case s.Status.Phase == v1alpha1.GangSuspended:
		effect = "Its workload is suspended, and the pods that it makes later will wait."
	case pods.Placed > 0:
		effect = fmt.Sprintf("It has started, and keeps its %s on nodes: a hold stops only new starts.", explain.Count(pods.Placed, "pod"))
	}
	return change{patch: &specPatch{Hold: new(true)}, report: fmt.Sprintf("%s is on hold until muster resume. %s", s.title(), effect)}
}

func resume(s subject) change {
	c := change{patch: &specPatch{Hold: new(false), Resumes: s.Spec.Resumes + 1}}
	switch notice := s.Status.Notice; {
	case s.stoppedByTimeLimit():
		c.report = s.title() + " is resumed. What its time limit had stopped may start again, with the whole limit."
	case s.Spec.Hold:
		c.report = s.title() + " is resumed. It has kept its place in line."
	case notice != nil && notice.Reason == reasons.TimeLimitReached:
		c = change{report: s.title() + " has notice of its time limit, and can be resumed once it has stopped. Nothing was changed."}
	default:
		c = change{report: fmt.Sprintf("%s is %s, and neither on hold nor stopped by a time limit, so there is nothing to resume.", s.title(), s.Status.Phase)}
		if s.Status.Phase == v1alpha1.GangHeld {
			c.report = s.title() + " has no hold of its own, so there is nothing to resume."
		}
	}
	c.report += reportHeldQueues(s.queues, s.queues.Path(s.Status.Queue))
	return c
}

func (s subject) stoppedByTimeLimit() bool {
	return s.Status.TimeLimit != nil && s.Status.TimeLimit.Stopped > 0
}

func prioritize(priority int32) func(subject) change {
	return func(s subject) change {
		report := fmt.Sprintf("%s has priority %d, where it had %d.", s.title(), priority, s.Status.Priority)
		switch capping := s.lowestMaxPriority(); {
		case s.queues == nil:
			report += " A lower maxPriority of its queue would count instead, and the queues cannot be read."
		case capping != nil && *capping.Spec.MaxPriority < priority:
			report = fmt.Sprintf("%s has priority %d, which counts as %d: that is the maxPriority of queue %s.", s.title(), priority, *capping.Spec.MaxPriority, capping.Name)
		}
		if s.Status.Pods.Placed > 0 && s.Status.Pods.Pending == 0 {
			report += " It has started, so this matters to a later wait, and to preemption only if it is above its pods' own."
		}
		return change{patch: &specPatch{Priority: new(&priority)}, report: report}
	}
}

// lowestMaxPriority returns the queue that has it, among the gang's own and those above, or nil if none has one.
func (s subject) lowestMaxPriority() (lowest *v1alpha1.Queue) {
	for _, name := range s.queues.Path(s.Status.Queue) {
		queue := s.queues[name]
		if queue != nil && queue.Spec.MaxPriority != nil && (lowest == nil || *queue.Spec.MaxPriority < *lowest.Spec.MaxPriority) {
			lowest = queue
		}
	}
	return lowest
}

func clearPriority(s subject) change {
	if s.Spec.Priority == nil {
		return change{report: s.title() + " had the priority of its pods already."}
	}
	return change{patch: &specPatch{Priority: new(*int32)}, report: s.title() + " has the priority of its pods again."}
}

// reportQueue takes the queues as they were before the change.
func reportQueue(queues queuetree.Tree, name string, held bool) string {
	path := queues.Path(name)
	above, unchanged := reportHeldQueues(queues, path[:len(path)-1]), queues[name] != nil && queues[name].Spec.Hold == held
	switch {
	case held && unchanged:
		return "Queue " + name + " was on hold already."
	case held:
		return "Queue " + name + " is on hold until muster resume. Nothing new starts in it or in the queues below it, and running work stays."
	case unchanged:
		return "Queue " + name + " has no hold of its own, so there is nothing to resume." + above
	}
	return "Queue " + name + " is resumed." + above
}

// reportHeldQueues has a sentence for each of those that is on hold.
func reportHeldQueues(queues queuetree.Tree, names []string) (report string) {
	for _, name := range names {
		if queue := queues[name]; queue != nil && queue.Spec.Hold {
			report += fmt.Sprintf(" Nothing of it starts while queue %[1]s is on hold, which muster resume queue/%[1]s ends.", name)
		}
	}
	return report
}
