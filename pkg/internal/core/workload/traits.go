package workload

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload/images"
)

// Class is equal for pods that request the same and suit the same nodes, volumes other than model weights aside.
type Class uint64

// Coupling says whether a pod's rules can depend on where other pods are, beyond the room they take.
type Coupling int

// Each coupling includes those before it.
const (
	Independent Coupling = iota
	// ByVolumes covers volumes, of which pods may compete for one, or for a node's attachments.
	ByVolumes
	// ByFilters covers host ports, required affinity and spread between pods, and out-of-tree filters.
	ByFilters
	// ByScores covers preferred affinity and spread between pods, and out-of-tree scores.
	ByScores
)

// Traits let the planner ask about one pod and apply the answer to its like. They only guide the
// search: every pod of a plan is still checked by itself.
type Traits struct {
	Class    Class
	Coupling Coupling
	// Hostname is set if the pod's node selector pins it to one node. pin is what that has changed of Class.
	Hostname string
	pin      Class
	// byFootprint is what its CPU and memory have changed of Class.
	byFootprint Class
	// volumes sums up those that filters look at. ownVolumes is set if any is made for the pod alone.
	volumes    uint64
	ownVolumes bool
	outOfTree  OutOfTree
}

// OutOfTree is what the out-of-tree plugins of a pod's profile add to its traits. It is zero where there are none.
type OutOfTree struct {
	// Class sums up the equivalence classes that the plugins give the pod.
	Class Class
	// Coupling is Independent only if every plugin has given one. A plugin that has not may look at anything.
	Coupling Coupling
}

func (o OutOfTree) class() Class { return o.Class + Class(o.Coupling) }

// With adds what out-of-tree plugins make of the pod, to traits that have nothing of them yet.
func (t Traits) With(o OutOfTree) Traits {
	t.Class ^= o.class()
	t.Coupling, t.outOfTree = max(t.Coupling, o.Coupling), o
	return t
}

// Individual reports whether a plugin may tell the pod from the others of its class, as by its name or labels.
func (t Traits) Individual() bool { return t.outOfTree.Coupling != Independent }

// forPlaceholder is for a late pod of this pod's gang, to which no plugin has given a class.
func (o OutOfTree) forPlaceholder() OutOfTree {
	if o != (OutOfTree{}) {
		o.Coupling = max(o.Coupling, ByFilters)
	}
	return o
}

// Volumes is equal for pods that mount the very same volumes, and zero for a pod with none that a filter looks at.
type Volumes struct {
	namespace string
	sum       uint64
	owner     types.UID
}

// Volumes tells apart the pods of one class that may not suit the same nodes.
func (p *Pod) Volumes() Volumes {
	switch {
	case p.Traits.volumes == 0:
		return Volumes{}
	case p.Traits.ownVolumes:
		return Volumes{p.Namespace, p.Traits.volumes, p.UID}
	}
	return Volumes{namespace: p.Namespace, sum: p.Traits.volumes}
}

// Family is equal for pods that differ at most in their Footprint.
func (t Traits) Family() Class { return t.Class ^ t.byFootprint }

// Footprint is the CPU and memory that a pod requests.
type Footprint struct{ CPU, Memory int64 }

// Footprint returns the pod's.
func (p *Pod) Footprint() Footprint {
	return Footprint{p.Requests[corev1.ResourceCPU], p.Requests[corev1.ResourceMemory]}
}

// AtMost reports whether it has no more of either.
func (f Footprint) AtMost(other Footprint) bool {
	return f.CPU <= other.CPU && f.Memory <= other.Memory
}

func readTraits(spec *corev1.PodSpec, requests capacity.Resources) Traits {
	others := maps.Clone(requests)
	delete(others, corev1.ResourceCPU)
	delete(others, corev1.ResourceMemory)
	coupling, selector, hostname := readCoupling(spec), spec.NodeSelector, spec.NodeSelector[corev1.LabelHostname]
	if hostname != "" {
		selector = maps.Clone(selector)
		delete(selector, corev1.LabelHostname)
	}
	hash := fnv.New64a()
	// API types always encode, and a hash takes every write.
	_ = json.NewEncoder(hash).Encode(struct {
		Shape       capacity.Shape
		Coupling    Coupling
		Selector    map[string]string
		Affinity    *corev1.Affinity
		Tolerations []corev1.Toleration
		Spread      []corev1.TopologySpreadConstraint
		Weights     []images.Reference `json:",omitempty"`
	}{others.Shape(), coupling, selector, spec.Affinity, spec.Tolerations, spec.TopologySpreadConstraints, images.Weights(spec)})
	traits := Traits{Class: Class(hash.Sum64()), Coupling: coupling, Hostname: hostname}
	if hostname != "" {
		_, _ = hash.Write([]byte(hostname))
		traits.pin = Class(hash.Sum64())
		traits.Class ^= traits.pin
	}
	hash.Reset()
	_, _ = fmt.Fprint(hash, requests[corev1.ResourceCPU], requests[corev1.ResourceMemory])
	traits.byFootprint = Class(hash.Sum64())
	traits.Class ^= traits.byFootprint
	hash.Reset()
	for _, v := range spec.Volumes {
		if attached(v) {
			_ = json.NewEncoder(hash).Encode(v)
			traits.volumes, traits.ownVolumes = hash.Sum64(), traits.ownVolumes || v.Ephemeral != nil
		}
	}
	return traits
}

func readCoupling(spec *corev1.PodSpec) Coupling {
	switch affinity := spec.Affinity; {
	case prefersByNeighbours(spec):
		return ByScores
	case affinity != nil && (affinity.PodAffinity != nil || affinity.PodAntiAffinity != nil),
		len(spec.TopologySpreadConstraints) > 0,
		slices.ContainsFunc(spec.Containers, usesHostPort),
		slices.ContainsFunc(spec.InitContainers, usesHostPort):
		return ByFilters
	case slices.ContainsFunc(spec.Volumes, attached):
		return ByVolumes
	}
	return Independent
}

// attached is false for the kinds of volume that no filter looks at.
func attached(v corev1.Volume) bool {
	return v.Projected == nil && v.Secret == nil && v.ConfigMap == nil && v.DownwardAPI == nil &&
		v.EmptyDir == nil && v.HostPath == nil && v.Image == nil && v.NFS == nil
}

func usesHostPort(c corev1.Container) bool {
	return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort > 0 })
}

func prefersByNeighbours(spec *corev1.PodSpec) bool {
	if a := spec.Affinity; a != nil {
		if a.PodAffinity != nil && len(a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
			a.PodAntiAffinity != nil && len(a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 {
			return true
		}
	}
	return slices.ContainsFunc(spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.ScheduleAnyway
	})
}
