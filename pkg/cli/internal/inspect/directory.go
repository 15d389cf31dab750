package inspect

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

var (
	// gangKind covers a gang's name as well as its object's. It is written as the scheduler's messages write it.
	gangKind       = schema.GroupKind{Kind: "gang"}
	podKind        = schema.GroupKind{Kind: "Pod"}
	jobKind        = schema.GroupKind{Group: batchv1.GroupName, Kind: "Job"}
	cronJobKind    = schema.GroupKind{Group: batchv1.GroupName, Kind: "CronJob"}
	deploymentKind = schema.GroupKind{Group: appsv1.GroupName, Kind: "Deployment"}
)

// labelled are the owners that name themselves on their pods, where one who may read only pods can find them.
var labelled = map[string]schema.GroupKind{
	"jobset.sigs.k8s.io/jobset-name":     {Group: "jobset.x-k8s.io", Kind: "JobSet"},
	"leaderworkerset.sigs.k8s.io/name":   {Group: "leaderworkerset.x-k8s.io", Kind: "LeaderWorkerSet"},
	"serving.kserve.io/inferenceservice": {Group: "serving.kserve.io", Kind: "InferenceService"},
	"sparkoperator.k8s.io/app-name":      {Group: "sparkoperator.k8s.io", Kind: "SparkApplication"},
}

// handle is a name by which a user may ask about pods. Its kind is zero where any will do.
type handle struct {
	kind schema.GroupKind
	name string
}

func (h handle) covers(other handle) bool {
	return h.name == other.name && (h.kind.Empty() || h.kind == other.kind)
}

func (h handle) String() string {
	if h.kind == podKind {
		return "pod " + h.name
	}
	return strings.TrimSpace(h.kind.Kind + " " + h.name)
}

// resolveKind takes a kind in any of the ways in which kubectl does.
func resolveKind(mapper meta.RESTMapper, typed string) (schema.GroupKind, bool) {
	typed = strings.ToLower(typed)
	resource, group, _ := strings.Cut(typed, ".")
	if (resource == "gang" || resource == "gangs") && (group == "" || strings.HasSuffix(group, v1alpha1.GroupVersion.Group)) {
		return gangKind, true
	}
	full, partial := schema.ParseResourceArg(typed)
	if full != nil {
		if kind, err := mapper.KindFor(*full); err == nil {
			return kind.GroupKind(), true
		}
	}
	kind, err := mapper.KindFor(partial.WithVersion(""))
	return kind.GroupKind(), err == nil
}

// entry is a pod, with every name that leads to it.
type entry struct {
	pod *corev1.Pod
	// gang is nil for a pod that no Gang object stands for.
	gang *overview.Gang
	// owners has the nearest first.
	owners []handle
}

func (e entry) handles() []handle {
	all := append(slices.Clone(e.owners), handle{podKind, e.pod.Name})
	if e.gang != nil {
		return append(all, ownHandles(e.gang)...)
	}
	if name, found := keys.Gang.Lookup(e.pod); found {
		all = append(all, handle{gangKind, name})
	}
	return all
}

// directory has every pod that was listed.
type directory []entry

func newDirectory(objects *overview.Objects, o *overview.Overview, owners kinds.Store) (d directory) {
	gangs := map[*corev1.Pod]*overview.Gang{}
	var truncated []*overview.Gang
	for i, gang := range o.Gangs {
		if overview.Truncated(gang.Status) {
			truncated = append(truncated, &o.Gangs[i])
		}
		for _, member := range gang.Members {
			gangs[member.Pod] = &o.Gangs[i]
		}
	}
	for _, pod := range objects.Pods {
		e := entry{pod, gangs[pod], ownersOf(&pod.ObjectMeta, owners)}
		if hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; hash != "" && len(e.owners) == 1 {
			e.owners = append(e.owners, handle{deploymentKind, strings.TrimSuffix(e.owners[0].name, "-"+hash)})
		}
		for label, kind := range labelled {
			if h := (handle{kind, pod.Labels[label]}); h.name != "" && !slices.Contains(e.owners, h) {
				e.owners = append(e.owners, h)
			}
		}
		if e.gang == nil && o.Profiles.Has(pod.Spec.SchedulerName) {
			e.gang = gangOfOwners(truncated, e)
		}
		d = append(d, e)
	}
	return d
}

// gangOfOwners is for a pod of a gang so large that its object names neither the pod nor its controller. It is nil unless just one gang fits.
func gangOfOwners(truncated []*overview.Gang, e entry) *overview.Gang {
	gangs := slices.DeleteFunc(slices.Clone(truncated), func(g *overview.Gang) bool {
		return g.Namespace != e.pod.Namespace ||
			!slices.ContainsFunc(g.Status.Subject.Workloads, func(ref v1alpha1.ObjectReference) bool { return slices.Contains(e.owners, handleOf(ref)) })
	})
	if len(gangs) != 1 {
		return nil
	}
	return gangs[0]
}

// maxOwners ends a cycle.
const maxOwners = 8

// ownersOf goes up as far as the store, which may be nil, can read, and names one more.
func ownersOf(object *metav1.ObjectMeta, store kinds.Store) (owners []handle) {
	for namespace := object.Namespace; len(object.OwnerReferences) > 0 && len(owners) < maxOwners; {
		ref := cmp.Or(metav1.GetControllerOfNoCopy(object), &object.OwnerReferences[0])
		owners = append(owners, handle{schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind(), ref.Name})
		if store == nil {
			break
		}
		owner, err := store(reference(ref.APIVersion, ref.Kind, namespace, ref.Name, ref.UID))
		if err != nil {
			break
		}
		object = &owner.ObjectMeta
	}
	return owners
}

func reference(apiVersion, kind, namespace, name string, uid types.UID) kinds.Reference {
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	return kinds.Reference{GroupKind: gvk.GroupKind(), Versions: []string{gvk.Version}, Namespace: namespace, Name: name, UID: uid}
}

// find returns the pods that a name leads to.
func (d directory) find(wanted handle) directory {
	return slices.DeleteFunc(slices.Clone(d), func(e entry) bool { return !slices.ContainsFunc(e.handles(), wanted.covers) })
}

// names lists those of one kind.
func (d directory) names(kind schema.GroupKind, gangs []overview.Gang) (names []string) {
	var all []handle
	for _, e := range d {
		all = append(all, e.handles()...)
	}
	for i := range gangs {
		all = append(all, ownHandles(&gangs[i])...)
	}
	for _, h := range all {
		if h.kind == kind {
			names = append(names, h.name)
		}
	}
	return names
}

// outermost lists the names that users gave: those of gangs, of owners that have none, and of bare pods that are in no gang.
func (d directory) outermost(gangs []overview.Gang) (names []string) {
	for _, g := range gangs {
		names = append(names, g.Name)
	}
	for _, e := range d {
		if len(e.owners) > 0 {
			names = append(names, e.owners[len(e.owners)-1].name)
		} else if e.gang == nil {
			names = append(names, e.pod.Name)
		}
	}
	return names
}
