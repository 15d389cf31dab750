package explain

import (
	"fmt"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// maxListed bounds each list in a message.
const maxListed = 3

// Count writes a number and its noun: "1 pod", "2 pods".
func Count(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// member is how a message that begins with a gang refers to one of its pods.
func member(gang workload.GangID, pod string) string {
	if gang.Lone != "" {
		return "it"
	}
	return "pod " + pod
}

// about names a pod after a preposition, unless it is the whole gang and so has been named already.
func about(gang workload.GangID, preposition, pod string) string {
	if gang.Lone != "" {
		return ""
	}
	return preposition + " pod " + pod
}

func gpus(amount currency.Milli) string { return quota.GPU.Describe(int64(amount)) }

// Victim is a gang that is to lose pods.
type Victim struct {
	Gang workload.GangID
	// Pods is 0 if the whole gang goes.
	Pods int
}

func (r *report) listVictims(victims []Victim) string {
	var names []string
	for _, v := range victims[:min(len(victims), maxListed)] {
		name := v.Gang.Qualified()
		if v.Pods > 0 {
			name = fmt.Sprintf("%d of the pods of %s", v.Pods, name)
		}
		names = append(names, name)
		r.Victims = append(r.Victims, namespaced(v.Gang))
	}
	if len(victims) > maxListed {
		names = append(names, fmt.Sprint(len(victims)-maxListed, " more"))
	}
	return strings.Join(names, ", ")
}

func namespaced(gang workload.GangID) string { return gang.Namespace + "/" + gang.Name }
