package record

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// tie is what the pods of a group have to do with each other.
type tie int

const (
	// apart are replicas, each a job by itself.
	apart tie = iota
	// batch are the pods of a batch Job, which need not all run at once.
	batch
	together
)

// group is the pods that may form one job, or replace each other.
type group struct {
	tie             tie
	namespace, name string
	// by is the key or the kind of owner that gives the name. uid tells apart the owners that have had it.
	by  string
	uid types.UID
}

// groupKeys name a pod's group for another scheduler, or for a workload whose pods have several owners.
var groupKeys = []keys.Key{
	"scheduling.x-k8s.io/pod-group",
	"scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name",
	kaiGroup,
	"kueue.x-k8s.io/pod-group-name",
	"jobset.sigs.k8s.io/jobset-name",
	"training.kubeflow.org/job-name",
	"ray.io/cluster",
}

const kaiGroup keys.Key = "pod-group-name"

const leaderWorkerSet = "leaderworkerset.sigs.k8s.io/"

func groupOf(pod *corev1.Pod, member *workload.Pod) group {
	named := func(by, name string) group { return group{tie: together, namespace: pod.Namespace, name: name, by: by} }
	if member.GangName != "" {
		return named(string(keys.Gang), member.GangName)
	}
	if name := ptr.Deref(ptr.Deref(pod.Spec.SchedulingGroup, corev1.PodSchedulingGroup{}).PodGroupName, ""); name != "" {
		return named("schedulingGroup", name)
	}
	owner := member.Owner
	for _, key := range groupKeys {
		// Volcano and KAI make a group for any pod, which then says no more than its owner does. Its name ends in a UID,
		// which for KAI may be that of the Deployment above the owner.
		if name, _ := key.Lookup(pod); name != "" && !madeFor(name, pod.UID) && !madeFor(name, owner.UID) && (key != kaiGroup || owner.Kind != "ReplicaSet") {
			return named(string(key), name)
		}
	}
	if index := pod.Labels[leaderWorkerSet+"group-index"]; index != "" {
		return named(leaderWorkerSet, pod.Labels[leaderWorkerSet+"name"]+"-"+index)
	}
	g := group{namespace: pod.Namespace, name: cmp.Or(owner.Name, pod.Name), by: owner.Kind, uid: cmp.Or(owner.UID, pod.UID)}
	if owner.APIVersion == batchv1.SchemeGroupVersion.String() {
		g.tie = batch
	} else if strings.HasSuffix(owner.Kind, "Job") {
		g.tie = together
	}
	return g
}

func madeFor(name string, uid types.UID) bool {
	return uid != "" && strings.HasSuffix(name, string(uid))
}

// replaceWithin is how soon a pod must follow one that was lost, to be taken for its replacement and not for new work.
const replaceWithin = 2 * time.Minute

// succession is a pod of a job, with those that have replaced it one after the other.
type succession []*pod

func (s succession) last() *pod { return s[len(s)-1] }

// follows reports whether the other pod had left by the time that this one was made.
func (p *pod) follows(other *pod) bool {
	// Times are in whole seconds, and one that the recorder had to take itself may be a little late.
	const slack, listTakes = 2 * time.Second, 10 * time.Second
	created := p.CreationTimestamp.Time
	// The list that showed the one to be gone also showed this one to be new.
	if other.missed && p.cameOn > other.cameOn && p.found.Sub(other.left).Abs() < listTakes {
		return true
	}
	if other.left.IsZero() || other.left.After(created.Add(slack)) {
		return false
	}
	if 0 < other.leftOn && other.leftOn < p.cameOn {
		return true
	}
	// Within one second either order is possible. A controller answers at once, but not to the success of a gang's member.
	if other.left.Equal(created) {
		return other.CreationTimestamp.Time.Before(created) && (!other.done || p.group.tie != together)
	}
	return other.left.Before(created)
}

// kind is equal for pods that could replace each other.
func (p *pod) kind() string {
	var templates []string
	for _, claim := range p.claims {
		templates = append(templates, claim.Template)
	}
	return fmt.Sprintf("%q %q %q %d", p.member.Role, p.member.Shape, templates, p.fraction)
}

func (p *pod) replaces(other *pod) bool {
	return !other.done && p.follows(other) && p.CreationTimestamp.Sub(other.left) <= replaceWithin
}

// job is the successions of pods that were submitted as one.
type job struct {
	group
	successions []succession
}

// gather sorts pods into jobs, in order of their first pods.
func gather(pods []*pod) (jobs []*job) {
	slices.SortFunc(pods, comparePods)
	groups := map[group][]*pod{}
	for _, p := range pods {
		groups[p.group] = append(groups[p.group], p)
	}
	for g, members := range groups {
		for _, run := range g.runs(members) {
			if g.tie != apart && len(run) <= keys.MaxGangSize {
				jobs = append(jobs, &job{g, run})
				continue
			}
			for _, s := range run {
				jobs = append(jobs, &job{group{namespace: g.namespace, name: s[0].Name}, []succession{s}})
			}
		}
	}
	slices.SortFunc(jobs, func(a, b *job) int { return comparePods(a.successions[0][0], b.successions[0][0]) })
	return jobs
}

func comparePods(a, b *pod) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.cameOn, b.cameOn),
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
}

// runs puts a group's pods into successions. A name that is used again, once all its pods have gone for good, starts another run.
func (g group) runs(pods []*pod) (runs [][]succession) {
	var successions []succession
	// vacated has the successions whose pods have left by now, though maybe not before the pod in hand came.
	vacated, owners, staying := map[string][]int{}, map[types.UID]bool{}, false
	var lastOut *pod
	for _, p := range pods {
		kind, owner := p.kind(), p.member.Owner.UID
		over := lastOut != nil && !staying && !owners[owner] && p.follows(lastOut)
		at := slices.IndexFunc(vacated[kind], func(i int) bool {
			if g.tie == apart || over {
				return p.replaces(successions[i].last())
			}
			return p.follows(successions[i].last())
		})
		if over && at < 0 {
			runs, successions, lastOut = append(runs, successions), nil, nil
			clear(vacated)
			clear(owners)
		}
		index := len(successions)
		if at < 0 {
			successions = append(successions, nil)
		} else {
			index = vacated[kind][at]
			vacated[kind] = slices.Delete(vacated[kind], at, at+1)
		}
		successions[index], owners[owner] = append(successions[index], p), owner != ""
		if p.left.IsZero() {
			staying = true
			continue
		}
		vacated[kind] = append(vacated[kind], index)
		if lastOut == nil || cmp.Or(p.left.Compare(lastOut.left), cmp.Compare(p.leftOn, lastOut.leftOn)) > 0 {
			lastOut = p
		}
	}
	return append(runs, successions)
}

// span is a stretch of time. Its end is zero if it has not come.
type span struct{ start, end time.Time }

// peak is the most spans that overlap. One that is over within a second still counts.
func peak(spans []span) (most int) {
	changes := map[int64]int{}
	for _, s := range spans {
		changes[s.start.Unix()]++
		if !s.end.IsZero() {
			changes[max(s.end.Unix(), s.start.Unix()+1)]--
		}
	}
	count := 0
	for _, second := range slices.Sorted(maps.Keys(changes)) {
		count += changes[second]
		most = max(most, count)
	}
	return most
}
