package overviewtest

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Gang adds an object of the queue vision that has been in that phase for 10 minutes. Each scrap is entries of its status.
func (c *Cluster) Gang(name string, phase v1alpha1.GangPhase, scraps ...string) *v1alpha1.Gang {
	c.t.Helper()
	all := []string{fmt.Sprintf("metadata: {namespace: team, name: %[1]s}, status: {subject: {name: %[1]s}, phase: %s, queue: vision, created: %[3]q, phaseSince: %[3]q}",
		name, phase, Ago(10*time.Minute))}
	for _, scrap := range scraps {
		all = append(all, "status: {"+scrap+"}")
	}
	return Add(c, &c.Gangs, all...)
}

func entry(key string, value any) string {
	text, _ := json.Marshal(value) // The API's types always encode.
	return key + ": " + string(text)
}

// Members is a scrap of a gang.
func Members(pods ...string) string { return "subject: {members: [" + strings.Join(pods, ", ") + "]}" }

// OfJob is the scrap of a gang whose pods belong to one Job.
func OfJob(name, uid string) string {
	return fmt.Sprintf("subject: {workloads: [{apiVersion: batch/v1, kind: Job, name: %s, uid: %s}], controllers: [%[2]s]}", name, uid)
}

// Placed is the scrap of a gang that has had nodes for 10 minutes, with its minimum and no more.
func Placed(pods int, gpus float64) string {
	return fmt.Sprintf("pods: {minimum: %[1]d, placed: %[1]d}, gpus: {allocated: %[2]g}, attempts: [{start: %q, gpus: %[2]g}], totals: {attempts: 1}", pods, gpus, Ago(10*time.Minute))
}

// Pending is the scrap of a gang with pods that wait.
func Pending(pods int, gpus float64) string {
	return fmt.Sprintf("pods: {pending: %d}, gpus: {pending: %g}", pods, gpus)
}

// InLine is the scrap of a gang that its queue counts as waiting.
func InLine(gangs int, gpus float64) string {
	return fmt.Sprintf("demand: {gangs: %d, gpus: %g}", gangs, gpus)
}

// Waits is the scrap of a gang that is refused, in the scheduler's own words.
func Waits(gang string, obstacle explain.Fact, notes ...explain.Fact) string {
	return entry("waiting", explain.Refusal{Gang: workload.GangID{Namespace: "team", Name: gang}, Obstacle: obstacle, Notes: notes}.Render())
}

// NoRoom is the obstacle of pods that each ask for that many GPUs, when none is free.
func NoRoom(pods int, gpus int64) explain.NotEnough {
	return explain.NotEnough{Need: explain.Need{Resource: "nvidia.com/gpu", Sizes: []explain.PodSize{{Pods: pods, Each: gpus}}, Several: pods > 1}}
}

// Eviction is the loss of those pods from the node n1, that long ago, in the scheduler's own words. A preemption is for speech/asr.
func Eviction(gang string, age time.Duration, cause explain.Cause, pods ...string) v1alpha1.Eviction {
	eviction := explain.Eviction{Gang: workload.GangID{Namespace: "team", Name: gang}, Cause: cause}
	if _, preempted := cause.(explain.Preempted); preempted {
		eviction.For = &explain.Preemptor{Gang: workload.GangID{Namespace: "speech", Name: "asr"}, Queue: "vision"}
	}
	e := eviction.Render()
	e.Time, e.Count, e.Pods, e.Nodes = metav1.NewTime(Now.Add(-age)), len(pods), pods, []string{"n1"}
	return e
}

// Notice is the scrap of a gang that is under notice.
func Notice(e v1alpha1.Eviction) string { return entry("notice", e) }

// Lost is the scrap of a gang that has had those evictions, oldest first.
func Lost(evictions ...v1alpha1.Eviction) string {
	return entry("evictions", evictions) + fmt.Sprintf(", totals: {evictions: %d}", len(evictions))
}

// EndedBy is the scrap of a gang whose only attempt, of an hour with 16 GPUs, that eviction ended.
func EndedBy(e v1alpha1.Eviction) string {
	attempt := v1alpha1.Attempt{Start: metav1.NewTime(e.Time.Add(-time.Hour)), End: e.Time, GPUs: 16, Ended: e.Reason, Message: e.Message, For: e.For}
	return strings.Join([]string{
		entry("evictions", []v1alpha1.Eviction{e}), entry("attempts", []v1alpha1.Attempt{attempt}), entry("phaseSince", e.Time), entry("reason", e.Reason),
		"totals: {attempts: 1, evictions: 1}",
	}, ", ")
}
