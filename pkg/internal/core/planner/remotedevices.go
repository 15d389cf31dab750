package planner

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
)

// freeRemote takes the cheapest victim, on any node, that has a remote device which the pod could use.
// Moves look at one node's pods, so they cannot find it. If it turns out not to be needed, prune spares it.
func (e *evictor) freeRemote(pod int) bool {
	ask := e.Pods[pod].Pod.Devices
	if !ask.Remote() {
		return false
	}
	for _, v := range e.competitors(ask) {
		if e.exhausted() {
			return false
		}
		e.look(1)
		taken := e.takeVictim(v)
		if taken {
			return true
		}
	}
	return false
}

// competitors lists the victims that have such devices, least damage first.
func (e *evictor) competitors(ask *dra.Ask) []*Victim {
	victims, known := e.remoteHolders[ask.Key]
	if known {
		return victims
	}
	for v := range e.pool.All() {
		if e.exhausted() {
			return nil
		}
		e.look(looksPerVictim + len(v.Pods))
		if slices.ContainsFunc(v.Pods, func(a Assignment) bool { return ask.Competes(a.Devices) }) {
			victims = append(victims, v)
		}
	}
	slices.SortStableFunc(victims, func(a, b *Victim) int { return a.Damage.Compare(&b.Damage) })
	if e.remoteHolders == nil {
		e.remoteHolders = map[dra.Key][]*Victim{}
	}
	e.remoteHolders[ask.Key] = victims
	return victims
}
