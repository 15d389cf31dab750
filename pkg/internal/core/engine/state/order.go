package state

import "cmp"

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
	}
	return CompareAges(a, b)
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
