// Package keys names the labels and annotations that Muster reads from pods.
package keys

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The scheduler names of the profiles that Muster ships.
const (
	SchedulerName       = "muster"
	SpreadSchedulerName = "muster-spread"
)

// Prefix starts every Key.
const Prefix = "muster.dev/"

// Key is a setting on a pod. It is read as a label or as an annotation.
type Key string

// The keys that describe a gang.
const (
	Gang         Key = Prefix + "gang"
	GangSize     Key = Prefix + "gang-size"
	Role         Key = Prefix + "role"
	RoleSize     Key = Prefix + "role-size"
	GPULinks     Key = Prefix + "gpu-links"
	ReadyTimeout Key = Prefix + "ready-timeout"
)

// The keys that say where in the network a gang goes.
const (
	TopologyRequired      Key = Prefix + "topology-required"
	TopologyPreferred     Key = Prefix + "topology-preferred"
	TopologySplit         Key = Prefix + "topology-split"
	TopologyExempt        Key = Prefix + "topology-exempt"
	RoleTopologyRequired  Key = Prefix + "role-topology-required"
	RoleTopologyPreferred Key = Prefix + "role-topology-preferred"
	// SegmentSize and SegmentTopology may each be a list with commas, for segments within segments.
	SegmentSize     Key = Prefix + "segment-size"
	SegmentTopology Key = Prefix + "segment-topology"
)

// The keys that say how many pods a Spark driver or a Flink JobManager will create, and what each requests.
const (
	LatePods     Key = Prefix + "late-pods"
	LateRequests Key = Prefix + "late-requests"
)

// The keys that say how a gang shares the cluster.
const (
	// Queue is also read from the labels of the pod's namespace.
	Queue             Key = Prefix + "queue"
	Runtime           Key = Prefix + "runtime"
	Preemptible       Key = Prefix + "preemptible"
	CheckpointTimeout Key = Prefix + "checkpoint-timeout"
	// User is who submitted the work. An admission policy refuses any name but the submitter's own.
	User Key = Prefix + "user"
	// TimeLimit is hard, where Runtime is a hint.
	TimeLimit Key = Prefix + "time-limit"
)

// The keys of a checkpoint notice. Muster writes the first, and a pod answers with the second.
const (
	CheckpointBy   Key = Prefix + "checkpoint-by"
	CheckpointDone Key = Prefix + "checkpoint-done"
)

// CheckpointSaved is when a running pod last saved its work, in RFC 3339 or Unix seconds. The pod keeps it up to date itself.
const CheckpointSaved Key = Prefix + "checkpoint-saved"

// PauseEvictions stops all evictions while the namespace kube-system has it, with any value but "false".
const PauseEvictions Key = Prefix + "pause-evictions"

// The annotations that declare a node's maintenance, as RFC 3339 times. DrainAt may be "now". Without DrainUntil it lasts until DrainAt is removed.
const (
	DrainAt    Key = Prefix + "drain-at"
	DrainUntil Key = Prefix + "drain-until"
)

// HeldTaint is the key of the NoSchedule taint that keeps other schedulers off a node while Muster holds room there.
// Muster's own pods ignore it.
const HeldTaint = Prefix + "held"

// AddedAnnotations is on a node while Muster holds room there. It lists the annotations that Muster has added to keep autoscalers from removing the node.
const AddedAnnotations = Prefix + "added-annotations"

// Prefetch labels the pods that only pull images. Its value says who made them: "scheduler" or "command".
const Prefetch Key = Prefix + "prefetch"

// DefaultQueue exists without being declared.
const DefaultQueue = "default"

// MaxGangSize is the most pods that one gang may have.
const MaxGangSize = 16384

// Lookup returns the key's value on an object. An annotation wins over a label.
func (k Key) Lookup(object metav1.Object) (value string, found bool) {
	value, found = object.GetAnnotations()[string(k)]
	if found {
		return value, true
	}
	value, found = object.GetLabels()[string(k)]
	return value, found
}
