package overview

import (
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/kube/arguments"
)

// Objects is what has been listed of a cluster, in any order. None of it is changed.
type Objects struct {
	Nodes      []*corev1.Node
	Namespaces []*corev1.Namespace
	Queues     []*v1alpha1.Queue
	Bookings   []*v1alpha1.Booking
	GPUNodes   []*v1alpha1.GPUNode
	Classes    []*resourceapi.DeviceClass
	Slices     []*resourceapi.ResourceSlice
	// Leases are those that have the name LeaseName.
	Leases []*coordinationv1.Lease

	// Site is what the scheduler is configured to make of the nodes.
	Site arguments.Site

	// Namespace is the one that Gangs, Pods and Claims are from. It is empty for all.
	Namespace string
	Gangs     []*v1alpha1.Gang
	Pods      []*corev1.Pod
	Claims    []*resourceapi.ResourceClaim

	// Gaps has the resources that could not be read. One that the API server does not serve is empty, and no gap unless it is Gangs.
	Gaps []Gap
}

// LeaseName is that of the scheduler's lease, unless it is configured otherwise.
const LeaseName = "muster-scheduler"

// Resource is a kind of object, as a role names it.
type Resource string

// The resources in Objects.
const (
	Nodes      Resource = "nodes"
	Namespaces Resource = "namespaces"
	Queues     Resource = "queues"
	Bookings   Resource = "bookings"
	GPUNodes   Resource = "gpunodes"
	Classes    Resource = "deviceclasses"
	Slices     Resource = "resourceslices"
	Leases     Resource = "leases"
	Pods       Resource = "pods"
	Claims     Resource = "resourceclaims"
	Gangs      Resource = "gangs"
)

// Gap is a resource that could not be read.
type Gap struct {
	Resource Resource `json:"resource"`
	// Cause is Forbidden, NotInstalled, or the text of an error.
	Cause string `json:"cause"`
}

// The causes of a gap that have a known cure.
const (
	// Forbidden is the cause of a gap that a right would close.
	Forbidden = "forbidden"
	// NotInstalled means that the cluster has no CustomResourceDefinition for it.
	NotInstalled = "not installed"
)

// Lacks reports whether any of those resources could not be read.
func (o *Objects) Lacks(resources ...Resource) bool {
	return slices.ContainsFunc(o.Gaps, func(gap Gap) bool { return slices.Contains(resources, gap.Resource) })
}

// Gap says why a resource could not be read, if it could not.
func (o *Objects) Gap(resource Resource) (gap Gap, found bool) {
	if at := slices.IndexFunc(o.Gaps, func(gap Gap) bool { return gap.Resource == resource }); at >= 0 {
		return o.Gaps[at], true
	}
	return Gap{}, false
}

// complete reports whether every pod of the cluster is there, so that sums over pods are true.
func (o *Objects) complete() bool { return o.Namespace == "" && !o.Lacks(Pods) }
