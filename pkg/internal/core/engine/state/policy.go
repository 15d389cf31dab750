package state

import (
	"math"
	"time"

	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Policy is whose a gang is, and what its queue and its Gang object say of it. Package control sets all but the queue.
type Policy struct {
	Queue quota.Name
	User  quota.User
	// ObjectSpec is the spec of its Gang object.
	ObjectSpec  v1alpha1.GangSpec
	MaxPriority int32
	TimeLimit   TimeLimit
}

// TimeLimit is zero for a gang that has none.
type TimeLimit struct {
	// Used is what earlier attempts have taken of the Total.
	Total, Used time.Duration
	// Extension is the part of the Total that comes from its Gang object.
	Extension time.Duration
	// Ends is set while the gang has nodes.
	Ends time.Time
	// Stopped is set from when it is reached until someone resumes the gang.
	Stopped bool
}

// Unextended is the limit that its pods state, or its queue's default.
func (l TimeLimit) Unextended() time.Duration { return l.Total - l.Extension }

// Account is the one that the gang is charged to.
func (p *Policy) Account() quota.Account { return quota.Account{Queue: p.Queue, User: p.User} }

// PriorityOf is the one that counts for a member that waits.
func (p *Policy) PriorityOf(member *workload.Pod) int32 {
	return min(ptr.Deref(p.ObjectSpec.Priority, member.Priority), p.MaxPriority)
}

// RunningPriorityOf is the one that counts for a member that has a node. It is never lowered, or a user could evict a
// colleague's running work whatever the queue's maxPriority.
func (p *Policy) RunningPriorityOf(member *workload.Pod) int32 {
	return max(p.PriorityOf(member), min(member.Priority, p.MaxPriority))
}

// PreemptingPriorityOf is the one with which a member may evict others. A raised one counts only where the queue has a
// maxPriority, since it needs no PriorityClass: any tenant could otherwise evict all the others of a shared queue.
func (p *Policy) PreemptingPriorityOf(member *workload.Pod) int32 {
	if p.MaxPriority == math.MaxInt32 {
		return min(p.PriorityOf(member), member.Priority)
	}
	return p.PriorityOf(member)
}

// PreemptingPriority is the highest of its members that wait.
func (g *Gang) PreemptingPriority() int32 {
	priority := int32(math.MinInt32)
	for _, p := range g.Pending {
		priority = max(priority, g.PreemptingPriorityOf(p.Info))
	}
	return priority
}

// Held reports whether the gang waits for someone to resume it.
func (p *Policy) Held() bool { return p.ObjectSpec.Hold || p.TimeLimit.Stopped }
