package state

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// This file has the ways in which a gang's members belong together: replicas and segments.

// ReplicaID is a replica's name or, for one without, its role and its number among those.
type ReplicaID struct {
	Name   string
	Role   workload.Role
	Number int
}

// Replica is members that are of use only together.
type Replica struct {
	ID              ReplicaID
	Size            int
	Placed, Pending []*Pod
}

// PartlyPlaced reports whether some of the replica has nodes, and not enough. It is false of nil.
func (r *Replica) PartlyPlaced() bool { return r != nil && len(r.Placed) > 0 && len(r.Placed) < r.Size }

// Segments numbers the runs of ranks. It is nil for a gang without them, and lacks the pods that are in none.
type Segments map[*Pod]planner.Segment

// series is the members among which ranks are counted.
type series struct {
	role  workload.Role
	owner workload.Owner
	named workload.Series
}

func seriesOf(p *Pod) series {
	if p.Info.Series != "" {
		return series{named: p.Info.Series}
	}
	return series{role: p.Info.Role, owner: p.Info.Owner}
}

// Segments counts ranks within each series. Pods that have no rank get the lowest free ones.
func (g *Gang) Segments() Segments {
	if g.Spec.SegmentSize == 0 {
		return nil
	}
	type rank struct {
		series
		workload.Rank
	}
	members, taken := slices.Concat(g.Placed, g.Pending), sets.New[rank]()
	slices.SortFunc(members, CompareRanks)
	for _, p := range members {
		if p.Info.Rank != workload.NoRank || !p.Placed() {
			p.Rank = p.Info.Rank
		}
		taken.Insert(rank{seriesOf(p), p.Rank})
	}
	segments, numbers, nextFree := Segments{}, map[rank]planner.Segment{}, map[series]workload.Rank{}
	for _, p := range members {
		s, size := seriesOf(p), cmp.Or(int(p.Info.OwnSegmentSize), g.Spec.SegmentSize)
		if size < 0 {
			continue
		}
		for ; p.Rank == workload.NoRank; nextFree[s]++ {
			if !taken.Has(rank{s, nextFree[s]}) {
				p.Rank = nextFree[s]
			}
		}
		start := rank{s, p.Rank - p.Rank%workload.Rank(size)}
		if numbers[start] == 0 {
			numbers[start] = planner.Segment(len(numbers) + 1)
		}
		segments[p] = numbers[start]
	}
	return segments
}

// Piece is equal for the members that leave an elastic gang together: a replica or a segment, whichever is larger, or else one pod.
type Piece struct {
	replica *Replica
	segment planner.Segment
	pod     *Pod
}

// PieceOf returns that of a member.
func (g *Gang) PieceOf(p *Pod, segments Segments) Piece {
	switch {
	case p.Replica != nil && p.Replica.Size >= g.Spec.SegmentSize:
		return Piece{replica: p.Replica}
	case segments[p] != 0:
		return Piece{segment: segments[p]}
	}
	return Piece{pod: p}
}
