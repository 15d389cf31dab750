package config

import "github.com/muster-scheduler/muster/pkg/apis/keys"

// Expression is CEL.
type Expression string

// WorkloadKind says how one kind of workload, or one scheduler's markers, come to a gang.
//
// Its expressions see `object`, `pod`, `owner` (the pod's own ownerReference), `marks` (the labels and annotations of the
// pod and its owners, the nearest winning), `parents`, and the variables.
type WorkloadKind struct {
	// Name is for messages. An entry replaces the built-in one of the same name.
	Name string `json:"name"`

	// Group, Kind and Versions are those of the object that describes the gang. An entry without them goes by Marks alone.
	Group    string   `json:"group,omitempty"`
	Kind     string   `json:"kind,omitempty"`
	Versions []string `json:"versions,omitempty"`
	// Fields are the dotted paths that are kept of the object, besides its metadata. The default is spec.
	Fields []string `json:"fields,omitempty"`
	// NamedBy lists the marks that give the object's name. Without it, the object is one of the pod's owners.
	NamedBy []string `json:"namedBy,omitempty"`
	// Parent describes the objects above a named one. `parents` lists them, nearest first.
	Parent *ParentKind `json:"parent,omitempty"`
	// Optional has a named object that cannot be read taken for an empty one.
	Optional bool `json:"optional,omitempty"`
	// RecreatedBy is a kind of the same group that replaces the object at each retry. Where one owns the object, the
	// gang belongs to that owner, and so keeps its place in line.
	RecreatedBy string `json:"recreatedBy,omitempty"`
	// Marks show that a pod is of this kind. Each is a key, key=value, or resource:name for a resource
	// that it requests. Such a pod waits while its object cannot be read.
	Marks []string `json:"marks,omitempty"`
	// OnRequest makes a gang only of pods that have muster.dev/gang, muster.dev/gang-size or one of the Marks.
	OnRequest bool `json:"onRequest,omitempty"`

	// Variables are worked out in order, once for each object. They see only `object` and each other.
	Variables []Variable `json:"variables,omitempty"`
	// PodVariables follow them, once for each pod.
	PodVariables []Variable `json:"podVariables,omitempty"`
	// Fault gives the reason why the pod cannot be scheduled as written, or "".
	Fault Expression `json:"fault,omitempty"`
	// Warnings lists what the pod asks for and goes on without. Empty strings are left out.
	Warnings Expression `json:"warnings,omitempty"`
	// Gang gives a name that is unique within the object, or "" for a pod that is in no gang.
	Gang Expression `json:"gang,omitempty"`
	// Roles maps each role to its least number of pods, and Size gives that of the gang. Either may be left out.
	Roles Expression `json:"roles,omitempty"`
	Size  Expression `json:"size,omitempty"`
	Role  Expression `json:"role,omitempty"`
	// Rank gives a number from 0, or -1. It counts within the pod's role and owner, or else within the string that Series gives.
	Rank   Expression `json:"rank,omitempty"`
	Series Expression `json:"series,omitempty"`
	// SegmentSize gives the length of the pod's own segment, where the gang's roles differ in that: -1 for a pod that is in none,
	// or 0 to go by muster.dev/segment-size.
	SegmentSize Expression `json:"segmentSize,omitempty"`
	// ReplicaSize gives the number of pods in the pod's replica, where those are of use only together. The gang then grows and shrinks
	// by whole replicas. Replica gives a name that is unique within the object. Without one, any pods of one role make a replica.
	Replica     Expression `json:"replica,omitempty"`
	ReplicaSize Expression `json:"replicaSize,omitempty"`
	// Subgroups lists the parts of the gang that the pod is in, outermost first. Each is a map with a `name`, without which it is the
	// pod's role, and any of these: the levels `required` and `preferred`; `segmentSize`, which makes a subgroup of each run of that
	// many ranks; `indivisible`, if its pods are evicted only together; and `minimum`, which counts the subgroups within it or,
	// for the innermost, its pods. Where they have minimums, the outermost stands for the gang, and Role must name the innermost.
	Subgroups Expression `json:"subgroups,omitempty"`
	// Priority gives a number that stands in for the pod's own, or null. NeverPreempts is true for the preemption policy Never.
	Priority      Expression `json:"priority,omitempty"`
	NeverPreempts Expression `json:"neverPreempts,omitempty"`
	// RoleMarks maps each role whose pods are created from the start to the labels and annotations of its template, with its
	// scheduler under `spec.schedulerName`. Whatever the gang's size, it does not start before each such role has a pod.
	RoleMarks Expression `json:"roleMarks,omitempty"`
	// Revision names the pod's template, for a workload that replaces a whole gang at an update and keeps its name.
	Revision Expression `json:"revision,omitempty"`
	// Finished maps roles to the number of their pods that have succeeded, whether or not those still exist.
	Finished Expression `json:"finished,omitempty"`
	// Late lists the roles whose pods are created only once others run. Room is held for them instead. Each is a map with
	// `role`, `count`, and a pod `template` if they differ from the pod at hand; or with `role` and their `total` requests.
	// Where a StatefulSet will create them, `statefulSet` gives its `name`, its `firstOrdinal` and its `volumeClaimTemplates`.
	// Where they differ in `series` or `segmentSize` from the gang's other roles, it gives those.
	Late Expression `json:"late,omitempty"`
	// Dispensable says that the gang runs on without its late pods.
	Dispensable bool `json:"dispensable,omitempty"`
	// Staged is true if the workload's pods do not all exist at once. Its gangs then override a PodGroup, as Late does.
	Staged Expression `json:"staged,omitempty"`
	// Keys gives a string for any of Muster's other keys. "" leaves the key unset.
	Keys map[keys.Key]Expression `json:"keys,omitempty"`
}

// ParentKind is a kind of the same API group that lies above a workload kind, and above itself.
type ParentKind struct {
	Kind     string   `json:"kind"`
	Versions []string `json:"versions"`
	// NamedBy is the dotted path of the field in which an object names its parent.
	NamedBy string `json:"namedBy"`
}

// Variable names the value of an expression.
type Variable struct {
	Name       string     `json:"name"`
	Expression Expression `json:"expression"`
}
