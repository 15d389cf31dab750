package planner

import (
	"cmp"
	"iter"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
)

// Victim is pods that go together: a whole gang, or some of its surplus. Those two may overlap.
type Victim struct {
	Pods   []Assignment
	Damage Damage
	// Serial is for the pool to know it by.
	Serial int
}

// Damage is what the loss of a victim costs. It is compared field by field, and lower is better.
// Several victims have the highest of their Tiers, and the sum of their Losses.
type Damage struct {
	Tier Tier
	Loss Loss
	// AtStake is its age, with extra weight on work that it has not saved. It breaks ties, after nearness to the victims chosen before.
	AtStake int64
}

// Tier says who should go first. No amount of Loss makes up for a higher one.
type Tier struct {
	// EndsAt is the Unix time at which the victim ends by itself. It is set only in a forecast, which evicts nobody.
	EndsAt int64
	Action Action
	// Standing ranks the victim's queue by how little it borrows, and PriorityRank the victim's priority within that queue.
	Standing, PriorityRank int32
}

// Action is what would have to be done to a victim.
type Action int32

// The actions, least harmful first.
const (
	// None is for a victim that has notice already, or that is only waited for.
	None Action = iota
	Evict
	// Move is last because it restarts work that has every right to its room.
	Move
)

// Loss is the size of a victim. GPUs are in thousandths.
type Loss struct {
	// Staying is, in a forecast, how long the victim is likely to run on.
	Staying int64
	// GPUs and Pods are those of whole gangs that are evicted, and MovedPods and MovedGPUs of those that are moved.
	GPUs, MovedPods, MovedGPUs, Pods int64
	// Surplus weighs the pods of gangs that run on without them.
	Surplus int64
	// Notice is the seconds until the victim has gone.
	Notice int64
}

// Compare orders tiers.
func (t *Tier) Compare(other *Tier) int {
	if *t == *other {
		return 0
	}
	return cmp.Or(cmp.Compare(t.EndsAt, other.EndsAt), cmp.Compare(t.Action, other.Action),
		cmp.Compare(t.Standing, other.Standing), cmp.Compare(t.PriorityRank, other.PriorityRank))
}

func (l *Loss) compare(other *Loss) int {
	switch {
	case l.Staying != other.Staying:
		return cmp.Compare(l.Staying, other.Staying)
	case l.GPUs != other.GPUs:
		return cmp.Compare(l.GPUs, other.GPUs)
	case l.MovedPods != other.MovedPods:
		return cmp.Compare(l.MovedPods, other.MovedPods)
	case l.MovedGPUs != other.MovedGPUs:
		return cmp.Compare(l.MovedGPUs, other.MovedGPUs)
	case l.Pods != other.Pods:
		return cmp.Compare(l.Pods, other.Pods)
	case l.Surplus != other.Surplus:
		return cmp.Compare(l.Surplus, other.Surplus)
	}
	return cmp.Compare(l.Notice, other.Notice)
}

func (l *Loss) add(other *Loss) {
	l.Staying += other.Staying
	l.GPUs += other.GPUs
	l.MovedPods += other.MovedPods
	l.MovedGPUs += other.MovedGPUs
	l.Pods += other.Pods
	l.Surplus += other.Surplus
	l.Notice += other.Notice
}

// Compare orders damages.
func (d *Damage) Compare(other *Damage) int {
	return cmp.Or(d.weigh(other), cmp.Compare(d.AtStake, other.AtStake))
}

func (d *Damage) weigh(other *Damage) int {
	if order := d.Tier.Compare(&other.Tier); order != 0 {
		return order
	}
	return d.Loss.compare(&other.Loss)
}

func damageOf(victims []*Victim) (total Damage) {
	for i, v := range victims {
		if i == 0 || v.Damage.Tier.Compare(&total.Tier) > 0 {
			total.Tier = v.Damage.Tier
		}
		total.Loss.add(&v.Damage.Loss)
		total.AtStake += v.Damage.AtStake
	}
	return total
}

// Pool says what may be evicted for one request. The planner knows nothing of why.
type Pool interface {
	// On lists the victims that have a pod on the node, least damage first.
	On(node *cluster.Node) []*Victim
	// All yields every victim, roughly least damage first.
	All() iter.Seq[*Victim]
	// Take counts a victim as chosen. It reports false, counting nothing, if that one may not go as well.
	Take(v *Victim) bool
	// Return undoes a Take.
	Return(v *Victim)
	// Accepts reports whether a closer placement is worth that damage, where another would do the least.
	Accepts(damage, least Damage) bool
	// Owing is true while the request needs more victims whatever the room, as it does at a limit.
	Owing() bool
	// Pays reports whether the victim would reduce what is owing.
	Pays(v *Victim) bool
}

// Eviction is a placement that works once the victims are gone, and would not if any one of them stayed.
type Eviction struct {
	Assignments []Assignment
	Victims     []*Victim
}
