package explain

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

var underuseAdvice = map[reasons.Reason]string{
	reasons.Idle:    "Put its GPUs to work or end it. A queue with idleAfter gives them to work that waits.",
	reasons.Starved: "Give the pod more of what it is short of.",
	reasons.Lagging: "Look at that pod and its node: it holds the other ranks back.",
}

// Advise says what a gang's owner can do about its status, the most particular advice first.
// It passes over codes that it does not know, as a newer scheduler may publish them.
func Advise(gang *v1alpha1.GangStatus) []string {
	switch {
	case gang.Notice != nil:
		return AdviseEviction(gang.Notice.Reason)
	case gang.Phase == v1alpha1.GangEvicting || gang.Phase.Ended():
		return AdviseEviction(gang.Reason)
	case gang.Waiting != nil:
		return adviseWaiting(gang.Waiting)
	case gang.Underused != nil:
		return nonEmpty(underuseAdvice[gang.Underused.Reason])
	}
	return nil
}

// AdviseEviction says how an eviction with that reason could be avoided, or what follows from it.
func AdviseEviction(reason reasons.Reason) []string { return nonEmpty(causeOf[reason].Advice) }

func adviseWaiting(waiting *v1alpha1.Waiting) (advice []string) {
	applies := sets.New(waiting.Notes...).Insert(waiting.Code)
	for _, nodes := range waiting.RuledOut {
		applies.Insert(nodes.Code)
	}
	for _, row := range Codes {
		switch {
		case !applies.Has(row.Code) || row.Advice == "":
		case row.Final:
			return append(adviceThatAlwaysApplies(applies), row.Advice)
		case row.Reason == reasons.Unschedulable && waiting.Reason == reasons.QueueLimit:
			advice = append(advice, quotaAdvice) // Its queue could not use new nodes.
		default:
			advice = append(advice, row.Advice)
		}
	}
	return advice
}

func adviceThatAlwaysApplies(applies sets.Set[v1alpha1.WaitCode]) (advice []string) {
	for _, row := range Codes {
		if row.Always && applies.Has(row.Code) {
			advice = append(advice, row.Advice)
		}
	}
	return advice
}

func nonEmpty(advice string) []string {
	if advice == "" {
		return nil
	}
	return []string{advice}
}
