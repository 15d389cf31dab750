// Package config has the arguments of Muster's plugins, as they appear under pluginConfig in a
// KubeSchedulerConfiguration.
package config

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The names of the plugins.
const (
	GangPlugin      = "Gang"
	TopologyPlugin  = "Topology"
	FairSharePlugin = "FairShare"
	DevicesPlugin   = "Devices"
	// ModelWeightsPlugin has no arguments.
	ModelWeightsPlugin = "ModelWeights"
)

// GangArgs says what makes a gang, and how long one that has started may stay below its minimum.
type GangArgs struct {
	metav1.TypeMeta `json:",inline"`

	// KeepRoomFor is how long the room of a lost member is kept for its replacement. The default is 30s.
	KeepRoomFor *metav1.Duration `json:"keepRoomFor,omitempty"`
	// RepairTimeout is how long the gang has to become whole before it is evicted. The default is 2m.
	RepairTimeout *metav1.Duration `json:"repairTimeout,omitempty"`
	// HoldRoomFor is how long room is held for pods that a gang creates once it runs. The default is 15m, and 0s holds none.
	HoldRoomFor *metav1.Duration `json:"holdRoomFor,omitempty"`
	// ReadyTimeout is how long a member's containers may fail to run before the gang gives its GPUs up, unless the
	// gang has muster.dev/ready-timeout. The default is 30m, and 0s waits for ever.
	ReadyTimeout *metav1.Duration `json:"readyTimeout,omitempty"`
	// Kinds go ahead of the built-in kinds of workload.
	Kinds []WorkloadKind `json:"kinds,omitempty"`
}

// Strategy is how a profile uses the fabric.
type Strategy string

const (
	// Pack puts each gang on the fewest switches, and leaves the most domains whole.
	Pack Strategy = "Pack"
	// Spread keeps the replicas of a service in different domains.
	Spread Strategy = "Spread"
)

// TopologyArgs says what the fabric is and how to use it.
type TopologyArgs struct {
	metav1.TypeMeta `json:",inline"`

	// Strategy is Pack by default.
	Strategy Strategy `json:"strategy,omitempty"`
	// Levels are node label keys, widest first. They replace the zone and the usual switch labels.
	Levels []string `json:"levels,omitempty"`
	// HoldOut is the longest that a gang waits for room under one leaf, while work keeps ending, before it starts
	// scattered. The default is 10m.
	HoldOut *metav1.Duration `json:"holdOut,omitempty"`
}

// Packing is how a profile chooses between nodes that are equally close.
type Packing string

const (
	// LeastFragmentation leaves the fewest GPUs that the pods seen so far could not use.
	LeastFragmentation Packing = "LeastFragmentation"
	// BestFit takes the node with the fewest free GPUs.
	BestFit Packing = "BestFit"
)

// DevicesArgs says how GPUs are packed, and how claims are bound.
type DevicesArgs struct {
	metav1.TypeMeta `json:",inline"`

	// Packing is LeastFragmentation by default.
	Packing Packing `json:"packing,omitempty"`
	// BindingTimeout is how long a pod waits on a device's binding conditions. The default is 10m.
	BindingTimeout *metav1.Duration `json:"bindingTimeout,omitempty"`
}

// QuotaKeeper is who decides how much a team may run.
type QuotaKeeper string

const (
	// ByMuster has Muster's queues decide.
	ByMuster QuotaKeeper = "Muster"
	// ByKueue has Muster place what Kueue admits, with no queue of its own and no eviction to make room.
	ByKueue QuotaKeeper = "Kueue"
)

// FairShareArgs hold for the whole cluster, so every profile that gives them must give the same.
type FairShareArgs struct {
	metav1.TypeMeta `json:",inline"`

	// Quota is Muster by default.
	Quota QuotaKeeper `json:"quota,omitempty"`
	// HistoryHalfLife is how fast a queue's past use is forgotten. The default is 24h.
	HistoryHalfLife *metav1.Duration `json:"historyHalfLife,omitempty"`
	// Setback is how much younger a waiting pod counts among its user's work, for each doubling of the GPU time that the pods
	// submitted with it have taken. The default is 72h, and with 0s a user's gangs go oldest first.
	Setback *metav1.Duration `json:"setback,omitempty"`
	// EvictionsPerMinute limits the pods that are chosen as victims. The default is 1000, and 0 is no limit.
	EvictionsPerMinute *int32 `json:"evictionsPerMinute,omitempty"`
	// DryRun has a waiting gang say what it would evict, and evicts nothing for it.
	DryRun bool `json:"dryRun,omitempty"`
	// Consolidate moves any running work when only fragments of free room block a gang. Without it, only work
	// that tolerates a restart is moved, and only for quota that is overdue.
	Consolidate bool `json:"consolidate,omitempty"`
	// QuarantinePercent is the most of the cluster's GPUs that failures may take out of use. The default is 20, and 0 takes none.
	QuarantinePercent *int32 `json:"quarantinePercent,omitempty"`
	// NodeLostAfter is how long a node must have been unreachable for its pods to be replaced. The default is 1m, and 0s leaves them to Kubernetes.
	NodeLostAfter *metav1.Duration `json:"nodeLostAfter,omitempty"`
	// NewNodesTimeout is how long new nodes may stand unused before the gang that they suit stops asking for more, so that
	// an autoscaler can remove them. The default is 15m, and 0s asks for ever.
	NewNodesTimeout *metav1.Duration `json:"newNodesTimeout,omitempty"`
	// ProvisioningClass is that of the ProvisioningRequests that ask for a gang's nodes. The default is
	// best-effort-atomic-scale-up.autoscaling.x-k8s.io, and with "" there are none.
	ProvisioningClass *string `json:"provisioningClass,omitempty"`
	// PrefetchPods is the most pods that pull images for waiting gangs at one time. The default is 64, and 0 turns that off.
	PrefetchPods *int32 `json:"prefetchPods,omitempty"`
	// PrefetchAfter is how long a node must have been held for a gang before that, unless victims have notice. The default is 1m.
	PrefetchAfter *metav1.Duration `json:"prefetchAfter,omitempty"`
	// GPUResources gives the part of a GPU that one unit of an extended resource counts as, from 0 to 1.
	GPUResources corev1.ResourceList `json:"gpuResources,omitempty"`
	// GPUDrivers are more DRA drivers whose devices count as GPUs.
	GPUDrivers []string `json:"gpuDrivers,omitempty"`
}
