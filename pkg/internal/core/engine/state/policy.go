package state

import (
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
	// Ends is set while the gang has nodes.
	Ends time.Time
	// Stopped is set from when it is reached until someone resumes the gang.
	Stopped bool
}

// Account is the one that the gang is charged to.
func (p *Policy) Account() quota.Account { return quota.Account{Queue: p.Queue, User: p.User} }

// PriorityOf is the one that counts for a member.
func (p *Policy) PriorityOf(member *workload.Pod) int32 {
	return min(ptr.Deref(p.ObjectSpec.Priority, member.Priority), p.MaxPriority)
}

// Held reports whether the gang waits for someone to resume it.
func (p *Policy) Held() bool { return p.ObjectSpec.Hold || p.TimeLimit.Stopped }
