package overview

import (
	"cmp"
	"slices"
	"time"

	"github.com/fvbommel/sortorder"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// Gang is a Gang object, with those of its pods that were listed and what the agents say of them.
type Gang struct {
	Namespace string `json:"namespace"`
	// Name is what users call it. Object is the name of its Gang object, which differs where two gangs have had one name.
	Name   string `json:"name"`
	Object string `json:"object"`
	// Independent is set for the pods of one workload that are each scheduled by themselves.
	Independent bool       `json:"lone,omitempty"`
	Queue       quota.Name `json:"queue,omitempty"`
	// User is who submitted it, or else its namespace.
	User string `json:"user,omitempty"`
	// Hold is set if its pods are not to start. Those that run stay, so its state need not be Held.
	Hold bool `json:"hold,omitempty"`
	// Size is how many pods must start together. It is 0 if that is unknown.
	Size     int                `json:"size,omitempty"`
	Priority int32              `json:"priority"`
	State    GangState          `json:"state"`
	Phase    v1alpha1.GangPhase `json:"phase"`
	// Reason and Message are the scheduler's own, of an eviction or an end, else of a wait, else of poor use. Code is that of a wait.
	Reason  reasons.Reason    `json:"reason,omitempty"`
	Message string            `json:"message,omitempty"`
	Code    v1alpha1.WaitCode `json:"code,omitempty"`
	// Created is that of its first pod, and Started is when its last attempt began. Deadline is when its notice runs out.
	Created  time.Time `json:"created"`
	Started  time.Time `json:"started,omitzero"`
	Deadline time.Time `json:"deadline,omitzero"`
	// WaitingSince is set while it is Waiting or Held, or has pods that wait.
	WaitingSince time.Time `json:"waitingSince,omitzero"`
	// Position is its place in its queue's line. Further down, Behind is how many gangs are ahead of it at least.
	Position int `json:"position,omitempty"`
	Behind   int `json:"behind,omitempty"`
	// ExpectedStart is nil if it is unknown, or nothing of the gang awaits a start.
	ExpectedStart *v1alpha1.ExpectedStart `json:"expectedStart,omitempty"`
	TimeLimit     *v1alpha1.TimeLimit     `json:"timeLimit,omitempty"`
	// Placed counts its pods that are on a node and stay there, and Unplaced those that wait.
	Placed   int `json:"placed"`
	Unplaced int `json:"unplaced"`
	// Waiting is what the pods that wait ask for. Ineligible is the part of that which its queue does not count.
	Waiting    GPUs             `json:"waiting"`
	Ineligible GPUs             `json:"ineligible"`
	Usage      Usage            `json:"usage"`
	Nodes      []types.NodeName `json:"nodes,omitempty"`
	Members    []Member         `json:"members"`

	Spec   *v1alpha1.GangSpec   `json:"-"`
	Status *v1alpha1.GangStatus `json:"-"`
}

// Member is a pod of a gang.
type Member struct {
	Name string         `json:"name"`
	Node types.NodeName `json:"node,omitempty"`
	Pod  *corev1.Pod    `json:"-"`
}

// UnreportedPod is a pod of Muster's for which the scheduler has written no Gang object yet.
type UnreportedPod struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Created   time.Time `json:"created"`
}

// GangState is a gang's phase, with the phases in which it has no nodes taken together.
type GangState string

// The states of a gang.
const (
	// Waiting is Incomplete, Queued or Preempting.
	Waiting   GangState = "Waiting"
	Held                = GangState(v1alpha1.GangHeld)
	Starting            = GangState(v1alpha1.GangStarting)
	Running             = GangState(v1alpha1.GangRunning)
	Repairing           = GangState(v1alpha1.GangRepairing)
	Evicting            = GangState(v1alpha1.GangEvicting)
	// Stopping has only pods that someone other than Muster is deleting, or that are past their grace period.
	Stopping  GangState = "Stopping"
	Suspended           = GangState(v1alpha1.GangSuspended)
	Succeeded           = GangState(v1alpha1.GangSucceeded)
	Failed              = GangState(v1alpha1.GangFailed)
)

// Ended reports whether the gang has no pods that run or wait, and none are expected.
func (s GangState) Ended() bool { return v1alpha1.GangPhase(s).Ended() }

// Past reports whether the gang has ended and its pods have gone, so that only its object is left.
func (g *Gang) Past() bool { return g.State.Ended() && len(g.Members) == 0 }

// Waits reports whether the gang, or some of its pods, are to get nodes.
func (g *Gang) Waits() bool { return g.State == Waiting || g.State == Held || g.Unplaced > 0 }

// AwaitsStart reports whether it waits for something other than to be resumed.
func (g *Gang) AwaitsStart() bool { return g.Waits() && !g.NeedsResuming() }

// NeedsResuming reports whether a hold or a time limit keeps it, or some of its pods, from starting.
func (g *Gang) NeedsResuming() bool {
	return !g.State.Ended() && (g.State == Held || g.Hold || g.Code == explain.TimeLimitReached{}.Code())
}

// LastAttempt is zero if the gang has never had nodes.
func (g *Gang) LastAttempt() v1alpha1.Attempt { return last(g.Status.Attempts) }

// Evicted reports whether an eviction ended the gang's last attempt.
func (g *Gang) Evicted() bool {
	return g.LastAttempt().Evicted()
}

func last[T any](items []T) (item T) {
	if len(items) > 0 {
		item = items[len(items)-1]
	}
	return item
}

func (b *builder) gangs(pods *podIndex) []Gang {
	usages := make(map[*corev1.Pod]Usage, len(pods.placed))
	for _, p := range pods.placed {
		usages[p.object] = p.usage
	}
	gangs := make([]Gang, 0, len(b.Gangs))
	for _, object := range b.Gangs {
		if object.Status.Phase != "" { // The scheduler writes the status of a new object in a moment.
			gangs = append(gangs, newGang(object, pods.members[object], usages))
		}
	}
	slices.SortFunc(gangs, compareGangs)
	return gangs
}

// compareGangs puts the gangs of one name that have not ended first, oldest first, and then the others, newest first.
func compareGangs(a, b Gang) int {
	if a.Namespace != b.Namespace || a.Name != b.Name {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), sortorder.NaturalCompare(a.Name, b.Name))
	}
	byAge := cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Object, b.Object))
	switch {
	case a.State.Ended() && b.State.Ended():
		return cmp.Or(b.Status.PhaseSince.Compare(a.Status.PhaseSince.Time), -byAge)
	case a.State.Ended():
		return 1
	case b.State.Ended():
		return -1
	}
	return byAge
}

func newGang(object *v1alpha1.Gang, members []*corev1.Pod, usages map[*corev1.Pod]Usage) Gang {
	status := &object.Status
	g := Gang{
		Namespace: object.Namespace, Name: status.Subject.Name, Object: object.Name, Independent: status.Subject.Independent, Queue: quota.Name(status.Queue),
		Size: status.Pods.Minimum, Priority: status.Priority, State: stateOf(status), Phase: status.Phase,
		Created: status.Created.Time, Started: last(status.Attempts).Start.Time, Placed: status.Pods.Placed, Unplaced: status.Pods.Pending,
		Waiting: FromFloat(status.GPUs.Pending), Members: make([]Member, 0, len(members)), Spec: &object.Spec, Status: status,
		User: status.User, Hold: object.Spec.Hold, TimeLimit: status.TimeLimit,
	}
	if status.Waiting != nil {
		g.Position, g.Behind = status.Waiting.Position, status.Waiting.Behind
	}
	g.Ineligible = g.Waiting.Minus(FromFloat(status.Demand.GPUs))
	if g.Independent {
		g.Size = 1
	}
	if status.Notice != nil {
		g.Deadline = status.Notice.Time.Time
	}
	g.readReason()
	if g.AwaitsStart() {
		g.ExpectedStart = status.ExpectedStart
	}
	g.addMembers(members, usages)
	if g.WaitingSince.IsZero() && g.Waits() {
		g.WaitingSince = cmp.Or(g.LastAttempt().End.Time, g.Created)
	}
	return g
}

func stateOf(status *v1alpha1.GangStatus) GangState {
	switch phase, pods := status.Phase, status.Pods; {
	case phase.Ended() || phase == v1alpha1.GangEvicting:
	case pods.Terminating > 0 && pods.Placed+pods.Pending == 0:
		return Stopping
	case phase == v1alpha1.GangIncomplete || phase == v1alpha1.GangQueued || phase == v1alpha1.GangPreempting:
		return Waiting
	}
	return GangState(status.Phase)
}

// readReason picks the part of the status that says most.
func (g *Gang) readReason() {
	status := g.Status
	reason, message := status.Reason, ""
	switch attempt := g.LastAttempt(); {
	case status.Notice != nil:
		reason, message = status.Notice.Reason, status.Notice.Message
	case g.State == Evicting && len(status.Evictions) > 0:
		reason, message = last(status.Evictions).Reason, last(status.Evictions).Message
	case g.State == Succeeded || g.State == Suspended:
		reason = ""
	case g.State == Failed && attempt.Ended == v1alpha1.AttemptSuspended: // It has been deleted since.
	case g.State == Failed:
		reason, message = cmp.Or(attempt.Ended, reason), attempt.Message
	case status.Waiting != nil:
		reason, message, g.Code = cmp.Or(status.Waiting.Reason, reason), status.Waiting.Message, status.Waiting.Code
	case status.Underused != nil:
		reason, message = status.Underused.Reason, status.Underused.Message
	}
	g.Reason, g.Message = reason, message
}

// addMembers takes from the pods only what the object does not have: their nodes, their ages, and their use of GPUs.
func (g *Gang) addMembers(members []*corev1.Pod, usages map[*corev1.Pod]Usage) {
	slices.SortFunc(members, func(a, b *corev1.Pod) int { return sortorder.NaturalCompare(a.Name, b.Name) })
	var measured Usage
	for _, member := range members {
		node := types.NodeName(member.Spec.NodeName)
		g.Members, measured = append(g.Members, Member{member.Name, node, member}), measured.Plus(usages[member])
		switch {
		case Ended(member) && !g.State.Ended():
		case node != "":
			g.Nodes = append(g.Nodes, node)
		case g.Unplaced > 0:
			g.WaitingSince = moment.Earliest(g.WaitingSince, member.CreationTimestamp.Time)
		}
	}
	slices.SortFunc(g.Nodes, func(a, b types.NodeName) int { return sortorder.NaturalCompare(string(a), string(b)) })
	g.Nodes = slices.Compact(g.Nodes)

	allocated := FromFloat(g.Status.GPUs.Allocated)
	g.Usage = unmeasured(allocated)
	if measured.Measured > 0 && allocated > 0 {
		g.Usage = measured
		g.Usage.Allocated = max(allocated, measured.Measured) // The pods may be newer than the object.
	}
}
