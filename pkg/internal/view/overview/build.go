package overview

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// builder has the objects, indexed.
type builder struct {
	*Objects
	now        time.Time
	namespaces map[string]*corev1.Namespace
	reports    map[types.NodeName]*report
	prices     *prices
	access     *quota.Access
}

// Build takes time in proportion to the objects. If now is long after they were read, the lease and the agents seem to have lapsed.
func Build(objects *Objects, now time.Time) *Overview {
	b := &builder{Objects: objects, now: now, namespaces: map[string]*corev1.Namespace{}, reports: map[types.NodeName]*report{}, prices: newPrices(objects)}
	for _, namespace := range b.Namespaces {
		b.namespaces[namespace.Name] = namespace
	}
	for _, object := range b.GPUNodes {
		b.reports[types.NodeName(object.Name)] = readReport(object, now)
	}
	var specs []quota.Spec
	for _, queue := range b.Queues {
		specs = append(specs, quota.Read(queue))
	}
	b.access = quota.NewAccess(specs)
	pods := b.readPods()
	o := &Overview{Time: now, Scheduler: b.scheduler(), Gangs: b.gangs(pods), Unreported: pods.unreported, Profiles: pods.profiles, Gaps: b.Gaps}
	o.Levels, o.Nodes = b.nodes(pods.placed)
	o.Bookings, o.Evictions = b.bookings(), b.evictions(o.Gangs)
	o.Queues = b.queues(pods.placed, o.Gangs, o.Bookings)
	if b.namespaces[b.Namespace] != nil && !b.Lacks(Queues) {
		o.HomeQueue = b.namespaceQueue(b.Namespace)
	}
	for _, node := range o.Nodes {
		o.Capacity = o.Capacity.Plus(node.Capacity)
	}
	if b.Lacks(Nodes) {
		o.Capacity = Unknown
	}
	for _, p := range pods.placed {
		o.Usage = o.Usage.Plus(p.usage)
	}
	if !b.complete() {
		o.Usage = unmeasured(Unknown)
	}
	return o
}

func (b *builder) scheduler() Scheduler {
	s := Scheduler{State: NoLease}
	if b.Lacks(Leases) {
		s.State = LeaderUnknown
	}
	// An earlier install may have left a lease in another namespace.
	for _, lease := range b.Leases {
		if renewed := ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time; !renewed.Before(s.Renewed) {
			s = Scheduler{State: NoLeader, Renewed: renewed}
			lasts := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
			if holder := ptr.Deref(lease.Spec.HolderIdentity, ""); holder != "" && renewed.Add(lasts).After(b.now) {
				s.State, s.Leader = Leading, holder
			}
		}
	}
	if system := b.namespaces[metav1.NamespaceSystem]; system != nil {
		s.EvictionsPaused = maintenance.Paused(system)
	}
	return s
}

// namespaceQueue is empty if the namespace could not be read.
func (b *builder) namespaceQueue(name string) quota.Name {
	switch namespace := b.namespaces[name]; {
	case namespace != nil:
		return b.access.Tenant(name, namespace.Labels).Home
	case b.Lacks(Namespaces):
		return ""
	}
	return keys.DefaultQueue
}
