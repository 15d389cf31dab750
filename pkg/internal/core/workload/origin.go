package workload

import (
	"cmp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Origin is the workload that a pod was submitted with: a Job, a JobSet, a Deployment with all its ReplicaSets.
// It is zero for a bare pod, and for one that another pod has created.
type Origin struct {
	UID     types.UID
	Created time.Time
	// Object names it. It is zero if its kind is unknown.
	Object Owner
	// Pods is how many the workload runs at once, or 0 if its kind is unknown.
	Pods int
	// Revision is zero unless the workload is a Deployment or a StatefulSet.
	Revision Revision
}

// OutermostOwner is the workload that the pod was submitted with, as far as that is known. It is zero for a bare pod.
func (p *Pod) OutermostOwner() Owner { return cmp.Or(p.Origin.Object, p.Workload, p.Owner) }

// Revision is one pod template of a workload that updates by rolling.
type Revision struct {
	Name string
	// Pods is how many the controller now wants of it. That is below Origin.Pods while a Deployment rolls.
	Pods int
	// Superseded is set once the workload has a newer template.
	Superseded bool
}

// Replica is a group of pods that are of use only together, such as the hosts of one Ray worker. It is zero for other pods.
type Replica struct {
	// Name is unique within the gang. Where it is empty, any Size pods of one role make a replica.
	Name string
	// Size leaves out the pods that have succeeded.
	Size int
}

// Lineup is the roles that a workload or a group shows, where the gang's sizes do not cover them all.
// It is never changed once made.
type Lineup struct {
	// Of is equal for the pods of one workload.
	Of Scope
	// Own is the pod's role as the workload names it, which need not be the value of keys.Role.
	Own   Role
	Roles []Role
}

// splitMark is in no UID, and in the name of no built-in kind.
const splitMark = "#"

// Declared returns the scope that the pod's keys and owners give, without the part that Split adds.
func (s Scope) Declared() Scope {
	declared, _, _ := strings.Cut(string(s), splitMark)
	return Scope(declared)
}

// Declared returns the gang that the pods name, of which this one may have been split off.
func (id GangID) Declared() GangID {
	id.Scope = id.Scope.Declared()
	return id
}

// Split returns a further gang of the same name. The suffix tells it from the others.
func (id GangID) Split(suffix string) GangID {
	id.Scope = id.Scope.Declared() + Scope(splitMark+suffix)
	return id
}

// InScope returns the pod as a member of the gang that has its gang's name in that scope.
func (p *Pod) InScope(scope Scope) *Pod {
	if scope == p.Scope {
		return p
	}
	moved := *p.Equipped(nil)
	moved.Scope, moved.Gang.Scope = scope, scope
	return &moved
}
