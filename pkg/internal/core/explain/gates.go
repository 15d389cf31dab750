package explain

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// This file has the obstacles that keep a gang from being tried at all, or that end its turn for a reason other than room.

// MissingPods is a gang, or one of its roles, with too few pods.
type MissingPods struct {
	Exist, Minimum int
	// Role is empty if the figures are those of the whole gang.
	Role workload.Role
	Uncounted
}

// Uncounted are the pods that exist, and do not count toward the minimum.
type Uncounted struct{ Gated, InIncompleteReplicas int }

func (u Uncounted) words() (text string) {
	if u.Gated > 0 {
		text = fmt.Sprintf(", not counting %d with scheduling gates", u.Gated)
	}
	if u.InIncompleteReplicas > 0 {
		text += fmt.Sprintf(", not counting %d whose replica lacks pods", u.InIncompleteReplicas)
	}
	return text
}

// Code implements Fact.
func (MissingPods) Code() v1alpha1.WaitCode { return "MissingPods" }

func (f MissingPods) describe(*report) string {
	if f.Role == "" {
		return fmt.Sprintf("has %d of its %d pods%s", f.Exist, f.Minimum, f.words())
	}
	return fmt.Sprintf("has %d of its %d pods of role %s%s", f.Exist, f.Minimum, f.Role, f.words())
}

// MissingSubgroups is a gang, or a subgroup, whose minimum counts subgroups and that has pods of too few.
type MissingSubgroups struct {
	Of             string
	Exist, Minimum int
}

// Code implements Fact.
func (MissingSubgroups) Code() v1alpha1.WaitCode { return "MissingPods" }

func (f MissingSubgroups) describe(*report) string {
	return fmt.Sprintf("has pods of %d of the %d subgroups that %s needs", f.Exist, f.Minimum, f.Of)
}

// OnlyOneRole is a gang whose one known role is smaller than the gang, and so implies another.
type OnlyOneRole struct {
	Role              workload.Role
	RoleSize, Minimum int
	Uncounted
}

// Code implements Fact.
func (OnlyOneRole) Code() v1alpha1.WaitCode { return "MissingRole" }

func (f OnlyOneRole) describe(*report) string {
	return fmt.Sprintf("has only pods of role %s, which makes up %d of its %d%s", f.Role, f.RoleSize, f.Minimum, f.words())
}

// MissingRole is a role that is known of, and has no pod.
type MissingRole struct {
	Role workload.Role
	// Job is empty if it is a workload or a group that lists the role.
	Job string
}

// Code implements Fact.
func (MissingRole) Code() v1alpha1.WaitCode { return "MissingRole" }

func (f MissingRole) describe(*report) string {
	if f.Job == "" {
		return fmt.Sprintf("has no pod yet of role %s, which its workload or group lists", f.Role)
	}
	return fmt.Sprintf("has no pod yet of role %s, which Job %s is to create", f.Role, f.Job)
}

// AwaitingAnotherRole is a gang whose roles leave a place for one that nothing shows.
type AwaitingAnotherRole struct {
	InRoles, Minimum int
	Until            time.Time
}

// Code implements Fact.
func (AwaitingAnotherRole) Code() v1alpha1.WaitCode { return "MissingRole" }

func (f AwaitingAnotherRole) describe(r *report) string {
	r.Until = metav1.NewTime(f.Until)
	return fmt.Sprintf("has roles that make up %d of its %d pods, and waits until %s for another", f.InRoles, f.Minimum, timestamp(f.Until))
}

// IncompleteReplica is a surplus pod whose replica lacks others.
type IncompleteReplica struct {
	Pod         string
	Exist, Size int
}

// Code implements Fact.
func (IncompleteReplica) Code() v1alpha1.WaitCode { return "IncompleteReplica" }

func (f IncompleteReplica) describe(*report) string {
	return fmt.Sprintf("grows by whole replicas, and that of pod %s has %d of its %d pods", f.Pod, f.Exist, f.Size)
}

// AwaitingNewPods is a gang that has no pods, and whose controller has not ended.
type AwaitingNewPods struct{}

// Code implements Fact.
func (AwaitingNewPods) Code() v1alpha1.WaitCode { return "AwaitingNewPods" }

func (AwaitingNewPods) describe(*report) string {
	return "has no pods, and waits for its controller to make new ones"
}

// InvalidGang is a gang with a malformed key, or whose members disagree.
type InvalidGang struct{ Fault error }

// Code implements Fact.
func (InvalidGang) Code() v1alpha1.WaitCode { return "InvalidGang" }

func (f InvalidGang) describe(*report) string {
	return fmt.Sprintf("is invalid: %v", f.Fault)
}

// UnknownLevel is a topology key whose value no node has as a label. Key is empty where a group object names the level.
type UnknownLevel struct {
	Key   keys.Key
	Level fabric.Key
	// Meant is the label of which Level is the last part, if there is one.
	Meant fabric.Key
}

func (f UnknownLevel) words(r *report) string {
	r.Level = string(f.Level)
	key := cmp.Or(string(f.Key), "the topology of a subgroup")
	if f.Level.IsTier() {
		return fmt.Sprintf("%s is %q, and the nodes' labels show no such level of switches", key, f.Level)
	}
	if f.Meant != "" {
		return fmt.Sprintf("%s is %q, and no node has that label; write it in full, as %s", key, f.Level, f.Meant)
	}
	return fmt.Sprintf("%s is %q, and no node has that label", key, f.Level)
}

// Code implements Fact.
func (UnknownLevel) Code() v1alpha1.WaitCode { return "UnknownLevel" }

func (f UnknownLevel) describe(r *report) string {
	return "is invalid: " + f.words(r)
}

// NoNodesWithLevel is UnknownLevel where the label may come with nodes that the gang needs anyway.
type NoNodesWithLevel UnknownLevel

// Code implements Fact.
func (NoNodesWithLevel) Code() v1alpha1.WaitCode { return "NoNodesWithLevel" }

func (f NoNodesWithLevel) describe(r *report) string {
	return "needs more nodes than there are; " + UnknownLevel(f).words(r)
}

// InvalidQueue is a queue that does not admit the gang.
type InvalidQueue struct{ Fault error }

// Code implements Fact.
func (InvalidQueue) Code() v1alpha1.WaitCode { return "InvalidQueue" }

func (f InvalidQueue) describe(*report) string {
	return fmt.Sprintf("cannot be queued: %v", f.Fault)
}

// NeedsFencing is a member that must not be replaced while it may still be running on its lost node. It is also a cause of eviction.
type NeedsFencing struct {
	Pod  string
	Node types.NodeName
}

// Code implements Fact.
func (NeedsFencing) Code() v1alpha1.WaitCode { return "NeedsFencing" }

func (f NeedsFencing) describe(r *report) string {
	r.Node = string(f.Node)
	return f.why(r.gang)
}

// UnderNotice is a gang of which some or all is to be evicted.
type UnderNotice struct{}

// Code implements Fact.
func (UnderNotice) Code() v1alpha1.WaitCode { return "UnderNotice" }

func (UnderNotice) describe(*report) string {
	return "is under notice of eviction, and takes no more pods until that is over"
}

// KeptOutAsIdle is a pod that replaces one which releaseIdle has evicted.
type KeptOutAsIdle struct{ Until time.Time }

// Code implements Fact.
func (KeptOutAsIdle) Code() v1alpha1.WaitCode { return "KeptOutAsIdle" }

func (f KeptOutAsIdle) describe(r *report) string {
	r.Until = metav1.NewTime(f.Until)
	return fmt.Sprintf("was released as idle, and stays out until %s; delete this pod to have the next start at once", timestamp(f.Until))
}

// BackingOff is a gang that has failed to start.
type BackingOff struct {
	Failures int
	Until    time.Time
	// Last describes the last failure.
	Last string
}

// Code implements Fact.
func (BackingOff) Code() v1alpha1.WaitCode { return "BackingOff" }

func (f BackingOff) describe(r *report) string {
	r.Until = metav1.NewTime(f.Until)
	return fmt.Sprintf("has failed to start %d time(s), and tries again at %s; the last time, %s", f.Failures, timestamp(f.Until), f.Last)
}

// EvictedPodsStopping is a gang whose evicted pods are within their grace period.
type EvictedPodsStopping struct{}

// Code implements Fact.
func (EvictedPodsStopping) Code() v1alpha1.WaitCode { return "EvictedPodsStopping" }

func (EvictedPodsStopping) describe(*report) string {
	return "starts again once its evicted pods have stopped, since they may still be saving their work"
}

// OldRevisionStopping is a gang whose running pods are about to be deleted by their controller.
type OldRevisionStopping struct{}

// Code implements Fact.
func (OldRevisionStopping) Code() v1alpha1.WaitCode { return "OldRevisionStopping" }

func (OldRevisionStopping) describe(*report) string {
	return "starts again once the pods of its last revision have gone"
}

// BindFailed is the gang's last attempt.
type BindFailed struct {
	Pod   string
	Node  types.NodeName
	Error string
}

// Code implements Fact.
func (BindFailed) Code() v1alpha1.WaitCode { return "BindFailed" }

func (f BindFailed) describe(r *report) string {
	r.Node = string(f.Node)
	return fmt.Sprintf("will be tried again: pod %s could not be bound to node %s: %s", f.Pod, f.Node, f.Error)
}

// PodBlocked is a pod that no node would help.
type PodBlocked struct{ Pod, Reason string }

// Code implements Fact.
func (PodBlocked) Code() v1alpha1.WaitCode { return "PodBlocked" }

func (f PodBlocked) describe(r *report) string {
	return "cannot start" + about(r.gang, ", because of", f.Pod) + ": " + f.Reason
}

// PluginFailed is a pod for which the rules could not be evaluated.
type PluginFailed PodBlocked

// Code implements Fact.
func (PluginFailed) Code() v1alpha1.WaitCode { return "PluginFailed" }

func (f PluginFailed) describe(r *report) string {
	return PodBlocked(f).describe(r)
}

// Searching is a gang of which no turn has yet shown whether it fits.
type Searching struct{}

// Code implements Fact.
func (Searching) Code() v1alpha1.WaitCode { return "Searching" }

func (Searching) describe(*report) string {
	return "may fit, but the search for its nodes is long, and takes turns with other work"
}

// WaitingForVictims is a gang that is nominated.
type WaitingForVictims struct {
	// Victims is empty if the pods in its way are leaving for another reason.
	Victims []Victim
}

// Code implements Fact.
func (WaitingForVictims) Code() v1alpha1.WaitCode { return "WaitingForVictims" }

func (f WaitingForVictims) describe(r *report) string {
	if len(f.Victims) == 0 {
		return "has its room, and waits for the pods in it to leave"
	}
	return "has its room, and waits for " + r.listVictims(f.Victims) + " to leave it"
}
