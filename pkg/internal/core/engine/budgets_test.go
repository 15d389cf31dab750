package engine

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
)

// allowDisruptions sets one budget over all pods.
func (w *world) allowDisruptions(pods int) {
	w.set(event.DisruptionBudgetSet{Namespace: "team", Name: "budget", Selector: labels.Everything(), Allowed: pods})
}

func TestABudgetIsCheckedAgainBeforeTheDelete(t *testing.T) {
	serving := func(t *testing.T, queues ...string) *world {
		w := withQueues(t, 3, queues...)
		w.allowDisruptions(1)
		w.submit(singles("serve", 3, 8).saves("1m"))
		w.start("serve")
		return w
	}
	for name, cause := range map[string]func(*world){
		"for a preemptor": func(w *world) { w.submit(job("urgent", 1, 8).priority(9)) },
		"for a drain":     func(w *world) { w.service("n0", 0, 0); w.run(0) },
	} {
		t.Run(name, func(t *testing.T) {
			w := serving(t)
			cause(w)
			w.allowDisruptions(0)
			w.run(time.Hour)
			w.expectEvicted("")
			w.allowDisruptions(1)
			w.run(2 * time.Minute)
			if len(w.evicted) != 1 {
				t.Errorf("evicted %v once the budget allowed one", w.evicted)
			}
		})
	}
	t.Run("but not against the victim's own unreadiness", func(t *testing.T) {
		w := serving(t)
		w.submit(at("n0", job("urgent", 1, 8).priority(9)))
		for _, pod := range w.members("serve") {
			if pod.Spec.NodeName == "n0" {
				w.setCondition(pod, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse})
			}
		}
		w.allowDisruptions(0)
		w.run(2 * time.Minute)
		w.expectRunning("urgent=1")
	})
	t.Run("nor by way of a drain that it blocks", func(t *testing.T) {
		w := withQueues(t, 2, "owner: quota: {gpu: 8}")
		w.submit(job("borrower", 2, 8))
		w.allowDisruptions(0)
		w.service("n1", 0, 0)
		w.submit(job("owner", 1, 8).in("owner"))
		w.run(11 * time.Minute)
		w.expectRunning("owner=1")
	})
	t.Run("nor against quota that is overdue", func(t *testing.T) {
		w := serving(t, "owner: quota: {gpu: 8}, reclaimWithin: 30s")
		w.submit(job("owner", 1, 8).in("owner"))
		w.allowDisruptions(0)
		w.run(30 * time.Second)
		w.expectRunning("owner=1")
	})
}
