// Package state has what all the parts of the engine share: the gangs, their pods, the cluster and the time.
//
// What only one part needs of a gang or a pod is not here. The part keeps that under a Key of its own.
package state

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/cluster/packing"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/effort"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/timers"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// Store is the engine's view of the cluster, and the actions of the Step that is under way.
type Store struct {
	Now      time.Time
	Options  policy.Options
	Profiles map[workload.Profile]policy.Profile
	Timers   timers.Heap
	// Meter counts the effort of searches.
	Meter *effort.Meter

	// Cluster has every pod and hold. Emptied has only other schedulers' pods, and so shows what could ever fit.
	Cluster, Emptied *cluster.Cluster
	Queues           *quota.Tree
	Catalog          *dra.Catalog
	// Mix is the shapes of the pods seen so far, by which fragmentation is judged.
	Mix packing.Mix
	// Versions change with what caches are made from.
	Versions Versions
	// RuntimesDeclared is set once any pod has said how long it runs.
	RuntimesDeclared bool

	pods       map[types.UID]*Pod
	podsOn     PodIndex[types.NodeName]
	gangs      map[workload.GangID]*Gang
	namespaces map[string]labels.Set

	toReconcile, statusChanged []*Gang
	queueState
	actions []action.Action
}

// Versions are counters. A cache keeps the value at which it was filled, and is stale once that differs.
type Versions struct {
	// Rules counts the changes to nodes, queues and anything else that the filters see, but for pods.
	Rules int
	// Catalog counts the changes to devices, from 1.
	Catalog int
	// Emptied counts the changes to other schedulers' pods.
	Emptied int
}

// NewStore returns one with no nodes or pods.
func NewStore(profiles map[workload.Profile]policy.Profile, options policy.Options) *Store {
	options.Lag = cmp.Or(options.Lag, time.Second)
	meter := &effort.Meter{}
	s := &Store{
		Options: options, Profiles: profiles, Meter: meter,
		Cluster:    cluster.New(options.Rates, meter),
		Emptied:    cluster.New(options.Rates, meter),
		Queues:     quota.NewTree(options.HalfLife),
		Catalog:    dra.NewCatalog(options.Features, options.Rates, meter),
		Versions:   Versions{Catalog: 1},
		pods:       map[types.UID]*Pod{},
		podsOn:     PodIndex[types.NodeName]{},
		gangs:      map[workload.GangID]*Gang{},
		namespaces: map[string]labels.Set{},
	}
	s.reserved = map[quota.Name]reservedRoom{}
	s.queueReport = s.Timers.New()
	s.budgetChange = s.Timers.NewFunc(s.ReportQueuesSoon)
	return s
}

// BeginStep sets the time, and forgets the actions of the last Step. It reports whether time has changed the quotas.
func (s *Store) BeginStep(now time.Time) (quotasChanged bool) {
	s.Now, s.actions = now, nil
	return s.Queues.SetTime(now)
}

// Emit adds an action to those of this Step.
func (s *Store) Emit(a action.Action) { s.actions = append(s.actions, a) }

// EmitFirst puts actions ahead of all the others.
func (s *Store) EmitFirst(first ...action.Action) { s.actions = slices.Insert(s.actions, 0, first...) }

// Actions returns those of this Step.
func (s *Store) Actions() []action.Action { return s.actions }

// Future returns the time if it is still to come, or else zero.
func (s *Store) Future(t time.Time) time.Time {
	if t.After(s.Now) {
		return t
	}
	return time.Time{}
}

// Passed reports whether the time is set, and has come.
func (s *Store) Passed(t time.Time) bool { return !t.IsZero() && !t.After(s.Now) }

// ProfileOf returns the settings of the scheduler name that a gang uses.
func (s *Store) ProfileOf(g *Gang) policy.Profile { return s.Profiles[g.Spec.Profile] }

// Pod returns nil for one that is unknown.
func (s *Store) Pod(uid types.UID) *Pod { return s.pods[uid] }

// Pods yields every pod, in no order.
func (s *Store) Pods() iter.Seq[*Pod] { return maps.Values(s.pods) }

// PodCount counts them.
func (s *Store) PodCount() int { return len(s.pods) }

// PodsOn returns the pods that take up room on a node. The caller must not change it.
func (s *Store) PodsOn(node types.NodeName) PodSet { return s.podsOn[node] }

// AddPod enters a pod that is in no gang and on no node yet.
func (s *Store) AddPod(info *workload.Pod) *Pod {
	p := &Pod{Info: info, Rank: workload.NoRank, Seniority: Seniority{Since: info.Created}}
	s.pods[info.UID] = p
	return p
}

// RemovePod makes the pod unknown.
func (s *Store) RemovePod(p *Pod) { delete(s.pods, p.Info.UID) }

// PutOnNode has the pod take up room, with those devices.
func (s *Store) PutOnNode(p *Pod, node types.NodeName, devices *dra.Grant) {
	p.Node, p.Devices = node, devices
	s.shiftLoad(p, (*cluster.Cluster).Charge)
	p.Host = s.Cluster.Node(node)
	s.podsOn.Add(node, p)
}

// TakeOffNode undoes PutOnNode.
func (s *Store) TakeOffNode(p *Pod) {
	s.shiftLoad(p, (*cluster.Cluster).Refund)
	s.podsOn.Remove(p.Node, p)
	p.Node, p.Host, p.Devices = "", nil, nil
}

// SetDevices replaces the devices of a pod that is on a node.
func (s *Store) SetDevices(p *Pod, devices *dra.Grant) {
	s.shiftLoad(p, (*cluster.Cluster).Refund)
	p.Devices = devices
	s.shiftLoad(p, (*cluster.Cluster).Charge)
}

func (s *Store) shiftLoad(p *Pod, shift func(*cluster.Cluster, types.NodeName, cluster.Load)) {
	load := p.Assignment().Load()
	shift(s.Cluster, p.Node, load)
	if p.Gang == nil {
		shift(s.Emptied, p.Node, load)
		s.Versions.Emptied++
	}
}

// UnknownLevel returns a topology level that the constraints name and no node has, or nil. It has no Key if only subgroups name it.
func (s *Store) UnknownLevel(t fabric.Constraints) *explain.UnknownLevel {
	if t == (fabric.Constraints{}) {
		return nil
	}
	for _, level := range t.Keys() {
		if level.IsTier() || !s.Cluster.HasLabel(level) {
			named := map[fabric.Key]keys.Key{t.Preferred: keys.TopologyPreferred}
			named[t.Required] = keys.TopologyRequired
			return &explain.UnknownLevel{Key: named[level], Level: level}
		}
	}
	return nil
}
