package planner

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Rules answers for what the planner does not own: taints, affinity, ports, volumes, and
// the scores of other plugins. Its answers take account of the pods assumed so far.
type Rules interface {
	// Check returns nil if the pod may go on the node.
	Check(pod *workload.Pod, node types.NodeName) *Objection
	// Assume is Check, and then counts the pod as on the node. Undo in the reverse order.
	Assume(pod *workload.Pod, node types.NodeName) (undo func(), objection *Objection)
	// Remove takes a bound pod out of account until Restore. No pod may be assumed at either time.
	Remove(pod *workload.Pod, node types.NodeName)
	Restore(pod *workload.Pod, node types.NodeName)
	// Exclusions lists what the pod cannot share with any pod of its class that lists the same.
	Exclusions(pod *workload.Pod) []Exclusion
	// Content reports that no node could score higher for the pod than this one, which saves scoring them all.
	Content(pod *workload.Pod, node types.NodeName) bool
	// Score rates those of the nodes that pass Check.
	Score(pod *workload.Pod, nodes []types.NodeName) Scores
}

// Objection is why a pod may not go on a node.
type Objection struct {
	Kind   ObjectionKind
	Reason string
	// Code is empty unless the rule is the engine's own.
	Code v1alpha1.WaitCode
	// General is set where the objection holds for every pod of the class.
	General bool
	// ToVolumes is set where it holds for every pod of the class that has the same volumes.
	ToVolumes bool
}

// Exclusion is a value of a node label, as under required anti-affinity, or else a port of a node.
type Exclusion struct {
	Label fabric.Key
	Port  string
}

// ObjectionKind says how far an objection reaches.
type ObjectionKind int

const (
	// NotThisNode leaves other nodes open.
	NotThisNode ObjectionKind = iota
	// Full means that the node would do if it had the room.
	Full
	// NoNode holds whatever the node, as for a volume claim that does not exist.
	NoNode
	// Failure means that the rules could not be evaluated.
	Failure
)

// Scores are weighted by the pod's profile.
type Scores struct {
	ByNode map[types.NodeName]int64
	// Closeness is what the best place in the fabric is worth to one pod, on the same scale.
	Closeness int64
}

// NoRules lets any pod go wherever there is room.
type NoRules struct{}

// Check never objects.
func (NoRules) Check(*workload.Pod, types.NodeName) *Objection { return nil }

// Assume never objects.
func (NoRules) Assume(*workload.Pod, types.NodeName) (func(), *Objection) { return func() {}, nil }

// Remove has nothing to forget.
func (NoRules) Remove(*workload.Pod, types.NodeName) {}

// Restore has nothing to recall.
func (NoRules) Restore(*workload.Pod, types.NodeName) {}

// Exclusions finds none.
func (NoRules) Exclusions(*workload.Pod) []Exclusion { return nil }

// Content is true of every node.
func (NoRules) Content(*workload.Pod, types.NodeName) bool { return true }

// Score has no opinion.
func (NoRules) Score(*workload.Pod, []types.NodeName) Scores { return Scores{} }

// Lasting keeps only the objections that would stand with no pods in the cluster.
type Lasting struct {
	NoRules
	Rules Rules
}

// Check passes on objections to the node itself.
func (l Lasting) Check(pod *workload.Pod, node types.NodeName) *Objection {
	if objection := l.Rules.Check(pod, node); objection != nil && objection.General && objection.Kind == NotThisNode {
		return objection
	}
	return nil
}

// Exclusions hold between a gang's own pods, and so last.
func (l Lasting) Exclusions(pod *workload.Pod) []Exclusion { return l.Rules.Exclusions(pod) }

// Assume is Check, since no such objection depends on other pods.
func (l Lasting) Assume(pod *workload.Pod, node types.NodeName) (func(), *Objection) {
	return func() {}, l.Check(pod, node)
}
