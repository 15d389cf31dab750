package workload

import (
	"encoding/json"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The annotations that Muster writes. Later releases must go on reading them.
const (
	runMark      = "placement.muster.dev/run"
	termsMark    = "placement.muster.dev/terms"
	rankMark     = "placement.muster.dev/rank"
	finishedMark = "placement.muster.dev/finished"
	repairMark   = "placement.muster.dev/release-by"
	// UntrackedMark is on a pod from which Muster has removed its Job's finalizer. It says that the finalizer may be put back.
	UntrackedMark = "placement.muster.dev/untracked"
	// TakeoverMark is put on one object and removed again by a new leader, to find out whether its watch has caught up.
	TakeoverMark = "placement.muster.dev/takeover"
)

// Run tells one start of a gang from another under the same name.
type Run string

// Headcount counts members by role. Those with no role are under the empty one.
type Headcount map[Role]int

// Total counts the members of every role.
func (h Headcount) Total() int {
	var total int
	for _, count := range h {
		total += count
	}
	return total
}

// Marks are what a new scheduler process needs to know of a bound pod, and could not work out.
type Marks struct {
	Run   Run
	Terms *Terms
	// Rank is the one given to a pod that had none, so that its segment is known.
	Rank Rank
	// Finished counts the members that succeeded and whose pods have since been deleted.
	Finished Headcount
	// RepairBy is when the gang is given up unless it is whole by then. The zero time takes the mark back.
	RepairBy *time.Time
}

// Annotations returns the marks as they are stored.
func (m Marks) Annotations() map[string]string {
	annotations := map[string]string{}
	if m.Run != "" {
		annotations[runMark] = string(m.Run)
	}
	if m.Terms != nil {
		text, _ := json.Marshal(m.Terms) // Strings and numbers always encode.
		annotations[termsMark] = string(text)
	}
	if m.Rank != NoRank {
		annotations[rankMark] = strconv.Itoa(int(m.Rank))
	}
	if len(m.Finished) > 0 {
		text, _ := json.Marshal(m.Finished)
		annotations[finishedMark] = string(text)
	}
	if m.RepairBy != nil {
		annotations[repairMark] = ""
		if !m.RepairBy.IsZero() {
			annotations[repairMark] = m.RepairBy.UTC().Format(time.RFC3339Nano)
		}
	}
	return annotations
}

func readMarks(pod *corev1.Pod) Marks {
	marks := Marks{Run: Run(pod.Annotations[runMark]), Rank: readRank(pod, rankMark)}
	if text, found := pod.Annotations[finishedMark]; found && json.Unmarshal([]byte(text), &marks.Finished) != nil {
		marks.Finished = nil
	}
	if text, found := pod.Annotations[termsMark]; found && json.Unmarshal([]byte(text), &marks.Terms) != nil {
		marks.Terms = nil
	}
	if text, found := pod.Annotations[repairMark]; found {
		if by, err := time.Parse(time.RFC3339, text); err == nil {
			marks.RepairBy = &by
		}
	}
	return marks
}
