package podgroups

import (
	"maps"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// gangIndex has the published status of each gang whose pods are in groups of one kind. It is safe for concurrent use.
type gangIndex struct {
	dialect
	pods corelisters.PodLister

	mu      sync.Mutex
	gangs   map[types.NamespacedName]*gang
	byGroup map[cache.ObjectName]map[types.NamespacedName]*gang
	// changed hears of each group whose gangs change. It must not block.
	changed func(cache.ObjectName)
}

// gang is never changed once it is in the index.
type gang struct {
	status *v1alpha1.GangStatus
	groups []string
	// groupOf remembers the group that each member has named, since the scheduler's cache drops pods that end.
	groupOf map[string]string
	// started has the groups of which a member has been seen on a node.
	started sets.Set[string]
}

// compositeScope is that of a gang of several of Kubernetes' own groups. It may run without some of them.
const compositeScope workload.Scope = "CompositePodGroup"

// statusFor is the gang's status as it concerns one of its groups.
func (g *gang) statusFor(group string) *v1alpha1.GangStatus {
	if workload.Scope(g.status.Subject.Scope).Declared() != compositeScope || g.started.Has(group) {
		return g.status
	}
	waiting := *g.status
	waiting.Phase = v1alpha1.GangQueued
	return &waiting
}

func newGangIndex(d dialect, pods corelisters.PodLister) *gangIndex {
	return &gangIndex{
		dialect: d, pods: pods, changed: func(cache.ObjectName) {},
		gangs: map[types.NamespacedName]*gang{}, byGroup: map[cache.ObjectName]map[types.NamespacedName]*gang{},
	}
}

func (x *gangIndex) notify(changed func(cache.ObjectName)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.changed = changed
}

// set files a gang under the group that declares it, and under those that its members name. The two differ where
// Muster's own keys, or a workload with late pods, override the group.
func (x *gangIndex) set(name types.NamespacedName, status *v1alpha1.GangStatus) {
	x.mu.Lock()
	defer x.mu.Unlock()
	before := x.unlink(name)
	groupOf, started := map[string]string{}, before.started.Clone()
	for _, member := range status.Subject.Members {
		group := before.groupOf[member]
		if pod, err := x.pods.Pods(name.Namespace).Get(member); err == nil {
			group = x.namedBy(pod)
			// The cache may be behind the status.
			if pod.Spec.NodeName != "" || status.Pods.Pending == 0 {
				started.Insert(group)
			}
		}
		if group != "" {
			groupOf[member] = group
		}
	}
	groups := slices.Collect(maps.Values(groupOf))
	if workload.Scope(status.Subject.Scope).Declared() == x.scope {
		groups = append(groups, status.Subject.Name)
	}
	if len(groups) == 0 {
		return
	}
	slices.Sort(groups)
	g := &gang{status.DeepCopy(), slices.Compact(groups), groupOf, started}
	x.gangs[name] = g
	for _, group := range g.groups {
		key := cache.NewObjectName(name.Namespace, group)
		if x.byGroup[key] == nil {
			x.byGroup[key] = map[types.NamespacedName]*gang{}
		}
		x.byGroup[key][name] = g
		x.changed(key)
	}
}

func (x *gangIndex) remove(name types.NamespacedName) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.unlink(name)
}

// unlink takes a gang out of the index, and returns what was known of it.
func (x *gangIndex) unlink(name types.NamespacedName) gang {
	g := x.gangs[name]
	if g == nil {
		return gang{}
	}
	delete(x.gangs, name)
	for _, group := range g.groups {
		key := cache.NewObjectName(name.Namespace, group)
		delete(x.byGroup[key], name)
		if len(x.byGroup[key]) == 0 {
			delete(x.byGroup, key)
		}
		x.changed(key)
	}
	return *g
}

// of returns the statuses of a group's gangs, by name. Gangs that have ended count only if no other is left, and never
// those that ended before the group was created: they had an earlier group of that name.
func (x *gangIndex) of(group metav1.Object) []*v1alpha1.GangStatus {
	x.mu.Lock()
	defer x.mu.Unlock()
	gangs := x.byGroup[cache.MetaObjectToName(group)]
	var live, ended []*v1alpha1.GangStatus
	for _, name := range slices.SortedFunc(maps.Keys(gangs), func(a, b types.NamespacedName) int { return strings.Compare(a.Name, b.Name) }) {
		switch status := gangs[name].statusFor(group.GetName()); {
		case !status.Phase.Ended():
			live = append(live, status)
		case !status.PhaseSince.Time.Before(group.GetCreationTimestamp().Time):
			ended = append(ended, status)
		}
	}
	if len(live) > 0 {
		return live
	}
	return ended
}

// progress is what the gangs of one group have published, taken together. Most groups have one gang.
type progress struct {
	// known is unset if the group has no gang.
	known bool
	// scheduled is set if a gang has nodes for its minimum, and finished if a gang's pods have run to their end.
	scheduled, finished       bool
	placed, succeeded, failed int
	// waiting is that of the first gang that has pods waiting.
	waiting *v1alpha1.Waiting
}

func sum(gangs []*v1alpha1.GangStatus) (p progress) {
	for _, g := range gangs {
		p.known = true
		p.placed, p.succeeded, p.failed = p.placed+g.Pods.Placed, p.succeeded+g.Pods.Succeeded, p.failed+g.Pods.Failed
		switch g.Phase {
		case v1alpha1.GangStarting, v1alpha1.GangRunning:
			p.scheduled = true
		case v1alpha1.GangEvicting: // It runs on during its notice.
			p.scheduled = p.scheduled || g.Pods.Placed > 0 && g.Pods.Missing == 0
		case v1alpha1.GangSucceeded, v1alpha1.GangFailed:
			p.finished = p.finished || g.Pods.Succeeded+g.Pods.Failed > 0
		}
		if p.waiting == nil && g.Pods.Pending > 0 && g.Waiting != nil && g.Waiting.Reason != "" {
			p.waiting = g.Waiting
		}
	}
	return p
}
