// Package config has the arguments of Muster's plugins, as they appear under pluginConfig in a
// KubeSchedulerConfiguration.
package config

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The names of the plugins.
const (
	GangPlugin      = "Gang"
	TopologyPlugin  = "Topology"
	FairSharePlugin = "FairShare"
)

// GangArgs says how long a gang that has started may stay below its minimum.
type GangArgs struct {
	metav1.TypeMeta `json:",inline"`

	// KeepRoomFor is how long the room of a lost member is kept for its replacement. The default is 30s.
	KeepRoomFor *metav1.Duration `json:"keepRoomFor,omitempty"`
	// RepairTimeout is how long the gang has to become whole before it is released. The default is 2m.
	RepairTimeout *metav1.Duration `json:"repairTimeout,omitempty"`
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
}

// FairShareArgs hold for the whole cluster, so every profile that gives them must give the same.
type FairShareArgs struct {
	metav1.TypeMeta `json:",inline"`

	// HistoryHalfLife is how fast a queue's past use is forgotten. The default is 24h.
	HistoryHalfLife *metav1.Duration `json:"historyHalfLife,omitempty"`
	// EvictionsPerMinute limits the pods that are chosen as victims. The default is 1000, and 0 is no limit.
	EvictionsPerMinute *int32 `json:"evictionsPerMinute,omitempty"`
	// DryRun has a waiting gang say what it would evict, and evicts nothing for it.
	DryRun bool `json:"dryRun,omitempty"`
	// Consolidate moves running work when only fragments of free room block a gang.
	Consolidate bool `json:"consolidate,omitempty"`
}
