package driver

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
)

// ownersWithin bounds how long a new leader waits for the owners of the pods that exist.
const ownersWithin = 10 * time.Second

// derivations is what the driver remembers of the pods whose gangs come from other objects.
type derivations struct {
	// pending pods wait for an object. The value is set for one that the engine has as another scheduler's meanwhile.
	pending map[types.UID]bool
	// last has the derivation of each pod with no node, from when its owners were last all there.
	last map[types.UID]workload.Derivation
	// warned has the owners, or else pods, whose warnings have been given. It is emptied when it grows large.
	warned map[warning]struct{}
}

type warning struct {
	about   types.UID
	message string
}

const maxWarned = 10_000

func (d *driver) derive(pod *corev1.Pod) (kinds.Result, error) {
	return d.scheduler.Policy.Derive(pod, d.owners.For(pod))
}

func (d *driver) member(pod *corev1.Pod, derived kinds.Result) *workload.Pod {
	member := workload.Derive(pod, derived.Derivation)
	member.Traits = member.Traits.With(d.scheduler.Traits(pod))
	return member
}

// memberEvents says how one of our pods stands. One that waits is kept from the engine until its owners are known.
func (d *driver) memberEvents(pod *corev1.Pod) []event.Event {
	result, err := d.derive(pod)
	if err == nil {
		d.keepGangOfOrphan(pod, &result)
	}
	member := d.member(pod, result)
	takenForOthers := d.pending[pod.UID]
	switch {
	case err == nil:
		delete(d.pending, pod.UID)
		d.warn(pod, member, result.Warnings)
	case member.Node == "" && !member.Leaving:
		d.pending[pod.UID] = false
		return nil
	case member.Node != "" && member.Marks.Terms == nil:
		d.pending[pod.UID] = true
		return []event.Event{event.PodSet{Pod: workload.Occupant(pod)}}
	}
	if takenForOthers {
		return []event.Event{event.PodGone{UID: pod.UID}, event.PodSet{Pod: member}}
	}
	return []event.Event{event.PodSet{Pod: member}}
}

// keepGangOfOrphan is for the time between the deletion of a workload and that of its pending pods. They must neither
// start, nor join another gang, as they would by their own keys alone.
func (d *driver) keepGangOfOrphan(pod *corev1.Pod, result *kinds.Result) {
	last, known := d.last[pod.UID]
	switch {
	case pod.Spec.NodeName != "":
		delete(d.last, pod.UID)
	case result.MissingOwner == nil:
		d.last[pod.UID] = result.Derivation
	case known:
		result.Derivation, result.Warnings = last, nil
		result.Fault = result.MissingOwner
	}
}

// warn speaks once for all the pods of an owner.
func (d *driver) warn(pod *corev1.Pod, member *workload.Pod, warnings []string) {
	if member.Node != "" {
		return
	}
	for _, message := range warnings {
		key := warning{cmp.Or(member.Workload.UID, pod.UID), message}
		if _, given := d.warned[key]; !given {
			if len(d.warned) == maxWarned {
				clear(d.warned)
			}
			d.warned[key] = struct{}{}
			d.writer.Caution(pod, message)
		}
	}
}

func (d *driver) forget(pod types.UID) {
	delete(d.waiting, pod)
	delete(d.pending, pod)
	delete(d.last, pod)
	d.owners.Forget(pod)
}

// awaitOwners keeps the first decisions until every gang is known. Otherwise a rival could take the room of one that is half bound.
func (d *driver) awaitOwners(pods []*corev1.Pod) {
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !d.scheduler.Serves(pod) })
	_ = wait.PollUntilContextTimeout(d.ctx, 10*time.Millisecond, ownersWithin, true, func(context.Context) (bool, error) {
		pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
			_, err := d.derive(pod)
			return err == nil
		})
		return len(pods) == 0, nil
	}) // Those still unknown then follow when they are.
}
