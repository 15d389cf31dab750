package publisher

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// A Load that is cut short leaves objects of which the engine knows nothing, and so it begins their history afresh.
// The first write finds such an object, and it and every later one keep the history that was there.

// readUnloaded is for an object that has turned out to exist.
func (p *Publisher) readUnloaded(ctx context.Context, name types.NamespacedName) error {
	p.mu.Lock()
	incomplete := p.loadIncomplete
	p.mu.Unlock()
	if !incomplete {
		return nil
	}
	gang, err := p.client.Gangs(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unloaded[name] = &gang.Status
	return nil
}

// withEarlierHistory returns a status that also has the attempts and evictions of the stored one, if that was of the same work.
func (p *Publisher) withEarlierHistory(name types.NamespacedName, status *v1alpha1.GangStatus) *v1alpha1.GangStatus {
	p.mu.Lock()
	earlier := p.unloaded[name]
	p.mu.Unlock()
	shared := func(w v1alpha1.ObjectReference) bool { return slices.Contains(status.Subject.Workloads, w) }
	if earlier == nil || !slices.ContainsFunc(earlier.Subject.Workloads, shared) {
		return status
	}
	// An attempt that was going on is the engine's first.
	ended := slices.DeleteFunc(slices.Clone(earlier.Attempts), func(a v1alpha1.Attempt) bool { return a.End.IsZero() })
	merged := *status
	merged.Created = earlier.Created
	merged.Attempts, merged.Evictions = latest(ended, status.Attempts), latest(earlier.Evictions, status.Evictions)
	merged.Totals.Attempts += earlier.Totals.Attempts - (len(earlier.Attempts) - len(ended))
	merged.Totals.GPUHours += earlier.Totals.GPUHours
	for _, open := range earlier.Attempts[len(ended):] {
		merged.Totals.GPUHours -= open.GPUHours
	}
	merged.Totals.Evictions += earlier.Totals.Evictions
	return &merged
}

func latest[T v1alpha1.Attempt | v1alpha1.Eviction](older, newer []T) []T {
	all := slices.Concat(older, newer)
	return all[max(0, len(all)-v1alpha1.MostHistory):]
}
