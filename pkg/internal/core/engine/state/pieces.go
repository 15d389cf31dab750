package state

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// This file has the ways in which a gang's members belong together: replicas and subgroups. Package membership works them out.

// Structure is how a gang is divided.
type Structure struct {
	Replicas []*Replica
	// Topology has every level that the gang and its subgroups name, with labels in place of tiers.
	Topology fabric.Constraints
	// Branches is nil unless the gang's minimum counts subgroups.
	Branches *Branch
}

// Grouping is the parts of its gang that a member is in.
type Grouping struct {
	// Replica is nil for a pod that is not part of any.
	Replica *Replica
	planner.Position
	// Segment and Indivisible are the outermost such subgroups that it is in, or nil.
	Segment, Indivisible *planner.Subgroup
}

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

// Piece is equal for the members that leave an elastic gang together: an indivisible subgroup, or a replica or a segment,
// whichever is larger, or else one pod.
type Piece struct {
	replica  *Replica
	subgroup *planner.Subgroup
	pod      *Pod
}

// PieceOf returns that of a member.
func (g *Gang) PieceOf(p *Pod) Piece {
	switch {
	case p.Indivisible != nil && (p.Replica == nil || p.Replica.allIn(p.Indivisible)):
		return Piece{subgroup: p.Indivisible}
	case p.Replica != nil && p.Replica.Size >= g.Spec.SegmentSize:
		return Piece{replica: p.Replica}
	case p.Segment != nil:
		return Piece{subgroup: p.Segment}
	}
	return Piece{pod: p}
}

func (r *Replica) allIn(indivisible *planner.Subgroup) bool {
	return !slices.ContainsFunc(r.Placed, func(p *Pod) bool { return p.Indivisible != indivisible })
}
