package v1alpha1

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
)

// Gangs is the resource of Gang objects. The schema of its status bounds nothing, so that none is ever refused.
var Gangs = GroupVersion.WithResource("gangs")

// +genclient
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:selectablefield:JSONPath=`.status.phase`
// +kubebuilder:selectablefield:JSONPath=`.status.queue`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Queue,type=string,JSONPath=`.status.queue`
// +kubebuilder:printcolumn:name=GPUs,type=number,JSONPath=`.status.gpus.total`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.status.created`
// +kubebuilder:printcolumn:name=User,type=string,priority=1,JSONPath=`.status.user`
// +kubebuilder:printcolumn:name=Minimum,type=integer,priority=1,JSONPath=`.status.pods.minimum`
// +kubebuilder:printcolumn:name=Placed,type=integer,priority=1,JSONPath=`.status.pods.placed`
// +kubebuilder:printcolumn:name=Pending,type=integer,priority=1,JSONPath=`.status.pods.pending`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.waiting.message`

// Gang is what the scheduler knows of one gang, or of the independent pods of one workload.
// The scheduler creates it, and keeps it for seven days after the work has ended.
type Gang struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is the only part that people write.
	Spec   GangSpec   `json:"spec,omitzero"`
	Status GangStatus `json:"status,omitzero"`
}

// GangSpec is what muster hold, resume and prioritize write. Of independent pods, it applies to each.
type GangSpec struct {
	// Hold keeps its waiting pods from starting. They keep their place in line, and running pods stay.
	Hold bool `json:"hold,omitempty"`
	// Priority overrides that of its pods, up to the queue's maxPriority. A lower one counts only while they wait.
	// +kubebuilder:validation:Minimum=-1000000000
	// +kubebuilder:validation:Maximum=1000000000
	Priority *int32 `json:"priority,omitempty"`
	// Resumes counts the times that it was resumed. Any change lets pods that a time limit has stopped start again, with the whole limit.
	Resumes int64 `json:"resumes,omitempty"`
	// Extension is added to its time limit, as far as the queue's maxTimeLimit allows. It does nothing for a gang that has no limit.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule=`self.matches('^([0-9]{1,6}([.][0-9]+)?(s|m|h))+$') && duration(self) <= duration('10000h')`,message="must be a duration such as 2h, of at most 10000h"
	Extension metav1.Duration `json:"extension,omitzero"`
}

// +kubebuilder:object:root=true

// GangList is a list of Gangs.
type GangList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Gang `json:"items"`
}

// GangPhase is where a gang stands in its life cycle.
type GangPhase string

// The phases of a gang.
const (
	// GangIncomplete means that too few of its pods exist for it to start.
	GangIncomplete GangPhase = "Incomplete"
	// GangQueued means that it has all its pods, and waits.
	GangQueued GangPhase = "Queued"
	// GangHeld means that it does not start until someone resumes it: it is on hold, or has reached its time limit.
	GangHeld GangPhase = "Held"
	// GangPreempting means that its nodes are chosen, and the pods on them have yet to leave.
	GangPreempting GangPhase = "Preempting"
	// GangStarting means that its pods have nodes, and some of their containers have yet to run.
	GangStarting GangPhase = "Starting"
	// GangRunning means that it runs with at least its minimum. Surplus pods may wait.
	GangRunning GangPhase = "Running"
	// GangRepairing means that it has lost members, and goes before all other work until it is whole.
	GangRepairing GangPhase = "Repairing"
	// GangEvicting means that it has notice of eviction, or that its evicted pods are stopping.
	GangEvicting GangPhase = "Evicting"
	// GangSuspended means that its workload is suspended or scaled to zero, and has removed its pods.
	GangSuspended GangPhase = "Suspended"
	// GangSucceeded means that its last pods have succeeded.
	GangSucceeded GangPhase = "Succeeded"
	// GangFailed means that its pods have failed or been deleted, and that no others are expected.
	GangFailed GangPhase = "Failed"
)

// Ended reports whether no more pods are expected. Should its workload make some after all, the gang begins again.
func (p GangPhase) Ended() bool { return p == GangSuspended || p == GangSucceeded || p == GangFailed }

// MostHistory is how many attempts, and how many evictions, a status lists.
const MostHistory = 10

// GangStatus is how a gang stands, and what has happened to it.
type GangStatus struct {
	// Phase is where the gang stands. Independent pods have the phase of the one that has come furthest.
	Phase GangPhase `json:"phase,omitempty"`
	// PhaseSince is when it entered that phase.
	PhaseSince metav1.Time `json:"phaseSince,omitzero"`
	// Reason sums the status up in one word: why it is evicted, waits, underuses its GPUs or has ended.
	Reason reasons.Reason `json:"reason,omitempty"`
	// Created is when its first pod was created.
	Created metav1.Time `json:"created,omitzero"`
	// Subject says which pods this object stands for.
	Subject GangSubject `json:"subject,omitzero"`
	// Queue is the one that it waits in or is charged to.
	Queue string `json:"queue,omitempty"`
	// User is who submitted it, or else its namespace.
	User string `json:"user,omitempty"`
	// Priority is the one that counts: the spec's, or else the highest among its pods, up to the queue's maxPriority.
	Priority int32 `json:"priority,omitempty"`
	// Pods counts its pods.
	Pods GangPods `json:"pods,omitzero"`
	// GPUs counts the GPUs of those pods.
	GPUs GangGPUs `json:"gpus,omitzero"`
	// Demand is what it adds to the figures of its queue. Pods that are too few to start, or could never start, add nothing.
	Demand GangDemand `json:"demand,omitzero"`
	// Waiting says why pods wait. Of independent pods, it is about the one that has waited longest.
	Waiting *Waiting `json:"waiting,omitempty"`
	// ExpectedStart is when the pods that wait are likely to start. It is unset where there is no ground for an estimate.
	ExpectedStart *ExpectedStart `json:"expectedStart,omitempty"`
	// TimeLimit is set if it has one. Of independent pods, it is that of the one that will reach it first.
	TimeLimit *TimeLimit `json:"timeLimit,omitempty"`
	// Notice is the eviction that its pods have been told of, and that has yet to happen.
	Notice *Eviction `json:"notice,omitempty"`
	// Underused is set while pods make poor use of their GPUs.
	Underused *Finding `json:"underused,omitempty"`
	// DrainBlocked is set while something keeps it on a node that is drained.
	DrainBlocked *Finding `json:"drainBlocked,omitempty"`
	// Attempts are the last ten times that it has had nodes, oldest first.
	Attempts []Attempt `json:"attempts,omitempty"`
	// Evictions are the last ten times that it has lost pods, oldest first.
	Evictions []Eviction `json:"evictions,omitempty"`
	// Totals count all its attempts and evictions, also those that are no longer listed.
	Totals GangTotals `json:"totals,omitzero"`
	// Handover is what the next leader needs, and could not work out from the pods.
	Handover Handover `json:"handover,omitzero"`
}

// GangSubject identifies the pods of a Gang object.
type GangSubject struct {
	// Name is the gang's, or for independent pods the workload's. The object has another name if this one was taken or is not a valid one.
	Name string `json:"name"`
	// Scope tells gangs of one name apart. It means nothing by itself.
	Scope string `json:"scope,omitempty"`
	// Independent is set if each pod is scheduled by itself, as those of a sweep or a Deployment are.
	Independent bool `json:"independent,omitempty"`
	// Workloads are the last 32 objects that its pods were submitted with. A pod that has no owner and no gang is its own workload.
	Workloads []ObjectReference `json:"workloads,omitempty"`
	// Controllers are the last 32 objects that directly own its pods.
	Controllers []types.UID `json:"controllers,omitempty"`
	// Members names up to 256 of its pods. Once it has none, they are the last that it had.
	Members []string `json:"members,omitempty"`
}

// ObjectReference names an object in the gang's namespace.
type ObjectReference struct {
	APIVersion string    `json:"apiVersion,omitempty"`
	Kind       string    `json:"kind,omitempty"`
	Name       string    `json:"name,omitempty"`
	UID        types.UID `json:"uid,omitempty"`
}

// GangPods counts a gang's pods.
type GangPods struct {
	// Minimum is how many must start together. It is 0 for independent pods.
	Minimum int `json:"minimum,omitempty"`
	// Missing is how many more must get nodes for the gang, and each of its roles, to have its minimum.
	Missing int `json:"missing,omitempty"`
	// Pending pods exist and have no node.
	Pending int `json:"pending"`
	// Placed pods have a node, and are not being deleted.
	Placed int `json:"placed"`
	// Terminating pods have a node, and are being deleted.
	Terminating int `json:"terminating,omitempty"`
	// Succeeded pods have done their part.
	Succeeded int `json:"succeeded,omitempty"`
	// Failed pods have crashed, or been rejected by a kubelet.
	Failed int `json:"failed,omitempty"`
}

// GangGPUs counts a gang's GPUs. A slice or a share of a GPU counts as that fraction.
type GangGPUs struct {
	// Total is the sum of the other two. Once the gang has ended, it is what its last attempt had.
	Total float64 `json:"total"`
	// Allocated is what its placed pods have.
	Allocated float64 `json:"allocated"`
	// Pending is what its pending pods ask for, whether or not they could ever get it.
	Pending float64 `json:"pending"`
}

// GangDemand is a gang's part of what waits in its queue.
type GangDemand struct {
	// GPUs is its part of the Queue's status.waiting.gpu.
	GPUs float64 `json:"gpus,omitempty"`
	// Gangs is its part of the Queue's status.waitingGangs. Each independent pod counts as one.
	Gangs int `json:"gangs,omitempty"`
}

// ExpectedStart is an estimate, and no promise.
type ExpectedStart struct {
	// Median is the time by which it is as likely to have started as not.
	Median metav1.Time `json:"median"`
	// P90 is the time by which nine in ten such gangs have started. It is unset if that is too far off to tell.
	P90 metav1.Time `json:"p90,omitzero"`
}

// TimeLimit is how long a gang may have nodes, over all its attempts.
type TimeLimit struct {
	// Limit is the gang's own, or its queue's default.
	Limit metav1.Duration `json:"limit"`
	// Extension is the part of that which has been granted of spec.extension.
	Extension metav1.Duration `json:"extension,omitzero"`
	// Used is what earlier attempts have taken of it.
	Used metav1.Duration `json:"used,omitzero"`
	// Ends is when it is reached. It is set only while the gang has nodes.
	Ends metav1.Time `json:"ends,omitzero"`
	// Stopped is 1 for a gang that has reached it and stays out. Of independent pods, it counts those that do.
	Stopped int `json:"stopped,omitempty"`
}

// WaitCode names one thing that keeps pods waiting. The manual lists them.
type WaitCode string

// Waiting is why pods have no nodes. Each figure is set only where it applies.
type Waiting struct {
	// Code is the main obstacle.
	Code WaitCode `json:"code"`
	// Notes are the further things that the message mentions.
	Notes []WaitCode `json:"notes,omitempty"`
	// Reason is that of the pods' PodScheduled condition.
	Reason reasons.Reason `json:"reason,omitempty"`
	// Message says all of this in words. Its wording may change with any release.
	Message string `json:"message,omitempty"`
	// Position is its place in its queue's line, from 1. It is given for the first 20.
	Position int `json:"position,omitempty"`
	// Behind is set further down the line. At least that many gangs are ahead of it.
	Behind int `json:"behind,omitempty"`
	// Resource is what it lacks, in the name that pods or queues use. Needed, Free and Limit are quantities of it.
	Resource string `json:"resource,omitempty"`
	// Needed is how much the pods that must start together ask for.
	Needed Amount `json:"needed,omitempty"`
	// Free is how much is free on the nodes that they may use.
	Free Amount `json:"free,omitempty"`
	// Limit is the bound of a queue that they would break, or the most that a node has.
	Limit Amount `json:"limit,omitempty"`
	// Level is the label of the topology domain that must hold them all.
	Level string `json:"level,omitempty"`
	// RuledOut has the commonest reasons for which nodes with room would not do.
	RuledOut []RuledOut `json:"ruledOut,omitempty"`
	// Victims are the first gangs that must leave before it starts, as namespace/name.
	Victims []string `json:"victims,omitempty"`
	// Node is the one that the obstacle concerns.
	Node string `json:"node,omitempty"`
	// Until is when a wait that ends by itself does so.
	Until metav1.Time `json:"until,omitzero"`
	// StartBy is when the work in its way has said that it will have ended.
	StartBy metav1.Time `json:"startBy,omitzero"`
}

// RuledOut counts the nodes that one rule closes to a pod.
type RuledOut struct {
	// Code is NodesFiltered for all of kube-scheduler's filters.
	Code WaitCode `json:"code"`
	// Reason is the rule's own words.
	Reason string `json:"reason"`
	// Nodes is how many.
	Nodes int `json:"nodes"`
	// Example is one of them.
	Example string `json:"example,omitempty"`
}

// Eviction is the pods that a gang loses for one reason.
type Eviction struct {
	// Time is when they were deleted. In a notice, it is when they will be at the latest.
	Time metav1.Time `json:"time,omitzero"`
	// Reason is that of the pods' DisruptionTarget condition.
	Reason reasons.Reason `json:"reason"`
	// Message says why in words.
	Message string `json:"message,omitempty"`
	// For is the gang that gets the room, as namespace/name.
	For string `json:"for,omitempty"`
	// Count is how many pods.
	Count int `json:"count"`
	// Pods names up to 8 of them.
	Pods []string `json:"pods,omitempty"`
	// Nodes names up to 8 of their nodes.
	Nodes []string `json:"nodes,omitempty"`
}

// Finding is something that the scheduler has noticed about a gang that has nodes.
type Finding struct {
	// Reason names it.
	Reason reasons.Reason `json:"reason"`
	// Message says it in words.
	Message string `json:"message,omitempty"`
	// Node is the one that it concerns, if any.
	Node string `json:"node,omitempty"`
}

// Attempt is the time from when a gang gets nodes until it has none.
type Attempt struct {
	// Start is when its first pods got nodes.
	Start metav1.Time `json:"start"`
	// End is unset while the attempt goes on.
	End metav1.Time `json:"end,omitzero"`
	// GPUs is the most that it had at once.
	GPUs float64 `json:"gpus"`
	// GPUHours is what it was allocated up to its end, or while it goes on, up to CountedAt.
	GPUHours float64 `json:"gpuHours,omitempty"`
	// CountedAt is when its GPUs last changed. It is unset once it has ended.
	CountedAt metav1.Time `json:"countedAt,omitzero"`
	// Ended is Succeeded, Failed, Suspended, Deleted, or the reason of the eviction that ended it.
	Ended reasons.Reason `json:"ended,omitempty"`
	// Message says why in words.
	Message string `json:"message,omitempty"`
	// For is the gang that got the room, as namespace/name.
	For string `json:"for,omitempty"`
}

// The ends of an attempt, besides the reasons of evictions.
const (
	AttemptSucceeded reasons.Reason = "Succeeded"
	AttemptFailed    reasons.Reason = "Failed"
	// AttemptSuspended means that the workload was suspended or scaled to zero.
	AttemptSuspended reasons.Reason = "Suspended"
	// AttemptDeleted means that someone else deleted the pods, or that they went while no scheduler was watching.
	AttemptDeleted reasons.Reason = "Deleted"
)

// Evicted reports whether an eviction has ended the attempt.
func (a Attempt) Evicted() bool {
	return !slices.Contains([]reasons.Reason{"", AttemptSucceeded, AttemptFailed, AttemptSuspended, AttemptDeleted}, a.Ended)
}

// GangTotals count a gang's whole history.
type GangTotals struct {
	Attempts  int `json:"attempts"`
	Evictions int `json:"evictions"`
	// GPUHours is the sum of the attempts' own figures.
	GPUHours float64 `json:"gpuHours,omitempty"`
}

// UncountedGPUHours is what an attempt that goes on has been allocated since its CountedAt. It adds to that attempt and to the totals.
func (s *GangStatus) UncountedGPUHours(now time.Time) float64 {
	if len(s.Attempts) == 0 {
		return 0
	}
	since := s.Attempts[len(s.Attempts)-1].CountedAt
	if since.IsZero() {
		return 0
	}
	return s.GPUs.Allocated * max(0, now.Sub(since.Time).Hours())
}

// Handover is the part of a gang's state that only the scheduler reads.
type Handover struct {
	// CarryOvers are what its pods have from the evicted pods that they replace.
	CarryOvers []CarryOver `json:"carryOvers,omitempty"`
	// Probation follows an eviction for idleness.
	Probation *Probation `json:"probation,omitempty"`
	// CrashLoop is set while its pods keep failing soon after they start.
	CrashLoop *CrashLoop `json:"crashLoop,omitempty"`
	// Finished counts the members that have succeeded, in a gang of several workloads.
	Finished *Finished `json:"finished,omitempty"`
	// Clocks count the time toward its time limit.
	Clocks []Clock `json:"clocks,omitempty"`
	// ReservedSince is when nodes were first reserved for it.
	ReservedSince metav1.Time `json:"reservedSince,omitzero"`
	// LacksNodesSince is when its queue's waitForNodes began to run for it.
	LacksNodesSince metav1.Time `json:"lacksNodesSince,omitzero"`
}

// CarryOver is the age and back-off that replacements take over from evicted pods.
type CarryOver struct {
	// Pod is the independent pod that has taken it over. It is unset for a gang, and until the replacement exists.
	Pod types.UID `json:"pod,omitempty"`
	// Controller is the one whose next independent pod takes it over.
	Controller types.UID `json:"controller,omitempty"`
	// Since is its age in line.
	Since metav1.Time `json:"since,omitzero"`
	// BackOff follows failures to start.
	BackOff BackOff `json:"backOff,omitzero"`
	// Until is when no replacement is expected any more. It is unset once they have come.
	Until metav1.Time `json:"until,omitzero"`
}

// Clock is what a gang, or one independent pod, has used of its time limit.
type Clock struct {
	// Pod is the independent pod that has it. It is unset for a gang, and until the replacement exists.
	Pod types.UID `json:"pod,omitempty"`
	// Controller is the one whose next independent pod takes it over, and Rank the index which that pod must have, if any.
	Controller types.UID `json:"controller,omitempty"`
	Rank       *int      `json:"rank,omitempty"`
	// Limit is the one that it first started with, and Extension what it has been granted of spec.extension.
	Limit     metav1.Duration `json:"limit,omitzero"`
	Extension metav1.Duration `json:"extension,omitzero"`
	// Used is the time of the attempts that have ended, and RunningSince the start of one that has not.
	Used         metav1.Duration `json:"used,omitzero"`
	RunningSince metav1.Time     `json:"runningSince,omitzero"`
	// Stopped is set once the limit is reached, and StoppedAtResumes is what spec.resumes was then.
	Stopped          bool   `json:"stopped,omitempty"`
	StoppedAtResumes *int64 `json:"stoppedAtResumes,omitempty"`
	// LeftAt is when the last pod that had it went. It is unset while there is one.
	LeftAt metav1.Time `json:"leftAt,omitzero"`
}

// BackOff holds back pods that have failed to start.
type BackOff struct {
	// Failures counts the attempts that have failed in a row.
	Failures int `json:"failures,omitempty"`
	// RetryAt is when they may take free room.
	RetryAt metav1.Time `json:"retryAt,omitzero"`
	// MayEvictAt is when they may evict other work.
	MayEvictAt metav1.Time `json:"mayEvictAt,omitzero"`
	// Cause is what was wrong the last time.
	Cause string `json:"cause,omitempty"`
	// Programs are digests of the images and commands that failed. Pods with others are not held back.
	Programs []string `json:"programs,omitempty"`
}

// Probation is a time in which work that was evicted as idle evicts nothing.
type Probation struct {
	From  metav1.Time `json:"from"`
	Until metav1.Time `json:"until"`
	// Least is how long it would have lasted without doubling.
	Least metav1.Duration `json:"least"`
	// Controller is the one whose pods were evicted.
	Controller types.UID `json:"controller,omitempty"`
	// KeptOut counts that controller's new pods that may not start at all until it is over.
	KeptOut int `json:"keptOut,omitempty"`
}

// CrashLoop counts pods that have failed one after another.
type CrashLoop struct {
	// Since is when the first failed.
	Since metav1.Time `json:"since,omitzero"`
	// Last is when the last failed.
	Last metav1.Time `json:"last,omitzero"`
	// Attempts counts them.
	Attempts int `json:"attempts,omitempty"`
	// BackOff follows from earlier loops that lasted for the ready timeout.
	BackOff BackOff `json:"backOff,omitzero"`
}

// Finished counts the members that have succeeded in one run of a gang.
type Finished struct {
	// Run is the value of the mark placement.muster.dev/run on its pods.
	Run string `json:"run"`
	// ByRole has the count for each role.
	ByRole map[string]int `json:"byRole"`
}
