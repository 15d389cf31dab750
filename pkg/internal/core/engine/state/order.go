package state

import (
	"cmp"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// Each order of gangs is total, so that equal histories give equal decisions.

// CompareTurns is the order of a queue's line.
func CompareTurns(a, b *Gang) int {
	switch {
	case a.Turn.Repair != b.Turn.Repair:
		return FirstIf(a.Turn.Repair)
	case a.Turn.Priority != b.Turn.Priority:
		return FirstIf(a.Turn.Priority > b.Turn.Priority)
	case a.Turn.Last != b.Turn.Last:
		return FirstIf(b.Turn.Last)
	case a.Turn.Standing != b.Turn.Standing:
		return cmp.Or(a.Turn.Standing.Compare(b.Turn.Standing), CompareAges(a, b))
	case a.Turn.Setback != b.Turn.Setback:
		return cmp.Or(a.Since.Add(a.Turn.Setback).Compare(b.Since.Add(b.Turn.Setback)), CompareAges(a, b))
	}
	return CompareAges(a, b)
}

// Standing is a user's place among those of one queue.
type Standing struct {
	quota.Usage
	// Since is the age of the oldest gang that they have had in line since they last had none.
	Since time.Time
	User  quota.User
}

// Compare puts the user first who has had fewer GPUs. Users whose work needs none take turns too.
func (s *Standing) Compare(other *Standing) int {
	if s.GPUs != other.GPUs {
		return FirstIf(s.GPUs < other.GPUs)
	}
	return cmp.Or(cmp.Compare(s.Pods, other.Pods), s.ServedAt.Compare(other.ServedAt), s.Since.Compare(other.Since), cmp.Compare(s.User, other.User))
}

// CompareAges puts the older gang first.
func CompareAges(a, b *Gang) int {
	if order := a.Since.Compare(b.Since); order != 0 {
		return order
	}
	return CompareIDs(a, b)
}

// CompareWaits puts the gang first that has waited longer.
func CompareWaits(a, b *Gang) int {
	return cmp.Or(a.WaitingSince().Compare(b.WaitingSince()), CompareIDs(a, b))
}

// CompareIDs orders gangs by name.
func CompareIDs(a, b *Gang) int {
	x, y := &a.ID, &b.ID
	return cmp.Or(cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Name, y.Name), cmp.Compare(x.Scope, y.Scope), cmp.Compare(x.Lone, y.Lone))
}

// FirstIf is the result of a comparison in which the first argument comes first just if the condition holds.
func FirstIf(condition bool) int {
	if condition {
		return -1
	}
	return 1
}
