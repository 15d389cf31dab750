package watcher

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func controlled(p *corev1.Pod) {
	p.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Controller: new(true)}}
}

func TestOnlyWorkThatTheManualNamesMayBeMoved(t *testing.T) {
	move, saves := evict("Consolidated"), key(checkpointKey, "30s")
	// besideSoundMoves has v run in the queue of c, which waits, and moves one gang of each kind that may be moved.
	besideSoundMoves := func(victim ...edit) func(*history) {
		return func(h *history) {
			h.gang("c", "-")
			h.gang("v", "a", victim...)
			h.gang("saves", "b", controlled, saves)
			h.gang("yields", "c", controlled, key(preemptibleKey, "true"))
			h.gang("borrows", "d", controlled, urgent, in("right"))
			for _, name := range []string{"saves0", "yields0", "borrows0"} {
				h.change(name, marked("Consolidated", "c"))
			}
		}
	}
	expectViolations(t, map[string]story{
		"no claimant":       {func(h *history) { h.gang("v", "a", controlled, saves) }, move, Unjustified, "names no gang that exists"},
		"a bare pod":        {besideSoundMoves(saves), move, Unjustified, "no controller"},
		"protected work":    {besideSoundMoves(controlled, saves, key(preemptibleKey, "false")), move, Unjustified, "not preemptible"},
		"a higher priority": {besideSoundMoves(controlled, saves, urgent), move, Unjustified, "a lower priority"},
		"ordinary work":     {besideSoundMoves(controlled), move, Unjustified, "tolerates a restart"},
	})
}
