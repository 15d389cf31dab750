package inspect

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

// subjects is what a name stands for.
type subjects struct {
	gangs []*overview.Gang
	// earlier have had the name before, and have ended. The latest is first.
	earlier []*overview.Gang
	// unreported are Muster's pods that have no Gang object, and foreign those of other schedulers.
	unreported, foreign []*corev1.Pod
	// live is set if any of its pods has not ended.
	live bool
}

// choose sorts out the gangs and pods that the name leads to. What goes on now hides what has ended.
func (q *inquiry) choose() (s subjects) {
	named := q.namedGangs()
	s.live = slices.ContainsFunc(q.found, func(e entry) bool { return !overview.Ended(e.pod) }) || slices.ContainsFunc(named, q.hasLivePods)
	for _, e := range q.found {
		switch {
		case e.gang != nil || overview.Ended(e.pod) && (s.live || len(named) > 0):
		case q.Profiles.Has(e.pod.Spec.SchedulerName):
			s.unreported = append(s.unreported, e.pod)
		default:
			s.foreign = append(s.foreign, e.pod)
		}
	}
	var ended []*overview.Gang
	for _, g := range named {
		if g.State.Ended() {
			ended = append(ended, g)
		} else {
			s.gangs = append(s.gangs, g)
		}
	}
	slices.SortStableFunc(ended, func(a, b *overview.Gang) int { return b.Status.PhaseSince.Compare(a.Status.PhaseSince.Time) })
	goesOn := len(s.gangs)+len(s.unreported)+len(s.foreign) > 0
	for _, g := range ended {
		if goesOn || q.replaced(g) || g != ended[0] && !shareWorkload(g, ended[0]) {
			s.earlier = append(s.earlier, g)
		} else {
			s.gangs = append(s.gangs, g)
		}
	}
	return s
}

// namedGangs are those of the pods that were found, and those whose objects have the name, which outlast their pods.
func (q *inquiry) namedGangs() (gangs []*overview.Gang) {
	ofPods := map[*overview.Gang]bool{}
	for _, e := range q.found {
		ofPods[e.gang] = true
	}
	for i := range q.Gangs {
		g := &q.Gangs[i]
		if ofPods[g] || slices.ContainsFunc(handlesOf(g), q.wanted.covers) || q.scheduled(g) {
			gangs = append(gangs, g)
		}
	}
	return gangs
}

// hasLivePods goes by the pods where they can be read, since they are newer than the object.
func (q *inquiry) hasLivePods(g *overview.Gang) bool {
	if q.objects.Lacks(overview.Pods) {
		return g.Placed+g.Unplaced > 0
	}
	return slices.ContainsFunc(g.Members, func(m overview.Member) bool { return !overview.Ended(m.Pod) })
}

// scheduledSuffix is what a CronJob adds to its name for each Job: the time that it is for, in minutes since 1970.
var scheduledSuffix = regexp.MustCompile(`^-\d{8,}$`)

// scheduled reports whether the gang is of a Job that the CronJob in question has made.
func (q *inquiry) scheduled(g *overview.Gang) bool {
	if q.workload == nil || q.workload.GroupVersionKind().GroupKind() != cronJobKind {
		return false
	}
	return slices.ContainsFunc(g.Status.Subject.Workloads, func(ref v1alpha1.ObjectReference) bool {
		suffix, found := strings.CutPrefix(ref.Name, q.workload.GetName())
		return found && handleOf(ref).kind == jobKind && scheduledSuffix.MatchString(suffix)
	})
}

// replaced reports whether the gang is of an earlier workload than the one that has its name now.
func (q *inquiry) replaced(g *overview.Gang) bool {
	if q.workload == nil || q.workload.GetName() != q.wanted.name {
		return false
	}
	var namesake bool
	for _, ref := range g.Status.Subject.Workloads {
		if ref.UID == q.workload.GetUID() {
			return false
		}
		namesake = namesake || ref.Name == q.wanted.name
	}
	return namesake && !slices.Contains(g.Status.Subject.Controllers, q.workload.GetUID())
}

func shareWorkload(a, b *overview.Gang) bool {
	return slices.ContainsFunc(a.Status.Subject.Workloads, func(ref v1alpha1.ObjectReference) bool {
		return slices.Contains(b.Status.Subject.Workloads, ref)
	})
}

func handleOf(ref v1alpha1.ObjectReference) handle {
	return handle{schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind(), ref.Name}
}

// ownHandles are the names of a gang and of its workloads.
func ownHandles(g *overview.Gang) []handle {
	all := []handle{{gangKind, g.Name}, {gangKind, g.Object}}
	for _, ref := range g.Status.Subject.Workloads {
		all = append(all, handleOf(ref))
	}
	return all
}

// handlesOf adds the names of the pods that its object remembers.
func handlesOf(g *overview.Gang) []handle {
	all, pods := ownHandles(g), slices.Clone(g.Status.Subject.Members)
	for _, e := range g.Status.Evictions {
		pods = append(pods, e.Pods...)
	}
	for _, name := range pods {
		all = append(all, handle{podKind, name})
	}
	return all
}
