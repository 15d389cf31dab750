package engine

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
)

func (j jobSpec) inNamespace(name string) jobSpec {
	return j.edit(func(p *corev1.Pod) { p.Namespace = name })
}

func labelledWith(queue string) labels.Set { return labels.Set{string(keys.Queue): queue} }

func TestATenantStaysInItsQueue(t *testing.T) {
	for name, test := range map[string]struct {
		selector string
		labels   labels.Set
	}{
		"by its label":            {"", labelledWith("vision")},
		"by the queue's selector": {", namespaceSelector: {matchLabels: {team: vision}}", labels.Set{"team": "vision"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, 4, "dept: quota: {gpu: 16}", "vision: parent: dept, limit: {gpu: 8}"+test.selector, "speech: parent: dept", "science: quota: {gpu: 16}", "borrowers:")
			w.set(event.NamespaceSet{Name: "team", Labels: test.labels})
			w.submit(job("own", 2, 8).size(1))
			for _, queue := range []string{"dept", "speech", "science", "default"} {
				w.submit(job(queue, 1, 8).in(queue))
			}
			w.expectRunning("own=1 dept=0 speech=0 science=0 default=0")

			// Nor does it evict a borrower with the quota of the queues that it names.
			w.submit(elastic("borrowers", 3).inNamespace("elsewhere"))
			w.run(time.Hour)
			w.expectRunning("own=1 borrowers=3")
			w.expectEvicted("")
		})
	}
}

func TestWorkThatRanBeforeItsNamespaceWasConfined(t *testing.T) {
	w := withQueues(t, 4, "vision:", "science:")
	w.submit(job("old", 2, 8).in("science"))
	w.set(event.NamespaceSet{Name: "team", Labels: labelledWith("vision")})
	w.crash()
	w.run(time.Minute)
	w.expectRunning("old=2")

	// It is repaired, and does not grow.
	w.remove("old-1")
	w.submit(job("old", 2, 8).from(1).size(2).in("science"))
	w.run(time.Hour)
	w.expectRunning("old=2")
	w.expectEvicted("")
	if used := w.statuses["science"].Used["gpu"]; used != "16" {
		t.Errorf("science uses %s GPUs, want 16", used)
	}
}

func TestConfiningANamespaceWithdrawsItsNotices(t *testing.T) {
	w := withQueues(t, 1, "vision:", "science: quota: {gpu: 8}", "borrowers:")
	w.submit(job("borrower", 1, 8).in("borrowers").inNamespace("elsewhere").with(keys.CheckpointTimeout, "5m"))
	w.submit(job("stranger", 1, 8).in("science"))
	w.expectNotice("borrower-0", 5*time.Minute)
	w.set(event.NamespaceSet{Name: "team", Labels: labelledWith("vision")})
	w.run(time.Hour)
	w.expectEvicted("")
}

func TestALabelConfinesNothingUnderKueue(t *testing.T) {
	w := withQueues(t, 1)
	w.restart(policy.Options{Quotaless: true})
	w.set(event.NamespaceSet{Name: "team", Labels: labelledWith("vision")})
	w.submit(job("j", 1, 8))
	w.expectRunning("j=1")
}

func TestOtherSchedulersPodsFollowASelector(t *testing.T) {
	w := withQueues(t, 2)
	w.set(event.NamespaceSet{Name: "team", Labels: labels.Set{"team": "vision"}})
	w.occupy(8, "n0")
	w.run(time.Minute)
	w.setQueue("vision", "limit: {gpu: 8}, namespaceSelector: {matchLabels: {team: vision}}")
	w.submit(job("more", 1, 8))
	w.expectRunning("more=0")
}

// A pod without GPUs may be created with nodeName, and the rest of its gang must not then pass for a repair.
func TestAMemberCreatedOnItsNodeOpensNoQueue(t *testing.T) {
	for name, test := range map[string]struct {
		labels labels.Set
		queue  string
	}{
		"another team's queue":        {labelledWith("vision"), "science"},
		"a queue that does not exist": {labelledWith("vision"), "nope"},
		"a label that names none":     {labelledWith("nope"), "nope"},
		"the department":              {labels.Set{"dept": "a"}, "dept"},
	} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, 2, "dept: namespaceSelector: {matchLabels: {dept: a}}", "speech: parent: dept", "vision: limit: {gpu: 8}", "science:")
			w.set(event.NamespaceSet{Name: "team", Labels: test.labels})
			w.submit(job("g", 1, 0).size(3).in(test.queue).edit(func(p *corev1.Pod) { p.Spec.NodeName = "n0" }), job("g", 2, 8).from(1).size(3).in(test.queue))
			w.run(time.Second)
			w.expectRunning("g=1")
		})
	}
}
