package kinds

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

// Object is an owner or a group. It must not change once it has been derived from.
type Object struct {
	metav1.ObjectMeta
	APIVersion string
	// Content has the metadata and the kind's Fields, as JSON would give them. It is nil if no entry reads the kind.
	Content map[string]any
	// inputs has the variables of each entry, so that they are worked out once for all the object's pods.
	inputs map[*kind]*evaluation
}

// Read keeps an object's metadata, and those paths.
func Read(u *unstructured.Unstructured, paths [][]string) *Object {
	o := &Object{APIVersion: u.GetAPIVersion(), ObjectMeta: metav1.ObjectMeta{
		Namespace: u.GetNamespace(), Name: u.GetName(), UID: u.GetUID(), ResourceVersion: u.GetResourceVersion(), Generation: u.GetGeneration(),
		Labels: u.GetLabels(), Annotations: u.GetAnnotations(), OwnerReferences: u.GetOwnerReferences(), CreationTimestamp: u.GetCreationTimestamp(),
	}}
	delete(o.Annotations, corev1.LastAppliedConfigAnnotation)
	if len(paths) == 0 {
		return o
	}
	o.Content = map[string]any{"apiVersion": o.APIVersion, "metadata": map[string]any{"name": o.Name, "labels": o.Labels, "annotations": o.Annotations}}
	for _, path := range paths {
		if value, found, _ := unstructured.NestedFieldNoCopy(u.Object, path...); found {
			_ = unstructured.SetNestedField(o.Content, value, path...) // A path that was found leads through maps.
		}
	}
	return o
}

// Reference names an object. Versions are in order of preference. With a UID, another object of that name is not it.
type Reference struct {
	schema.GroupKind
	Versions        []string
	Namespace, Name string
	UID             types.UID
}

// Store finds objects. Its error is ErrPending, or else completes the sentence "the object ...".
type Store func(Reference) (*Object, error)

// ErrPending means that it is too soon to tell. Ask again.
var ErrPending = errors.New("is being looked up")

// ErrMissing is what a Store says of an object that is not there.
var ErrMissing = errors.New("does not exist")

// maxOwners is above the five that a LeaderWorkerSet's worker has under a serving platform.
const maxOwners = 8

// groupNameMark stands for the field by which a pod joins one of Kubernetes' own groups.
const groupNameMark = "spec.schedulingGroup.podGroupName"

var (
	podKind = schema.GroupKind{Kind: "Pod"}
	jobKind = schema.GroupKind{Group: "batch", Kind: "Job"}
)

type ancestor struct {
	*Object
	ref metav1.OwnerReference
	schema.GroupKind
}

// lineage is a pod and its owners, nearest first, as far as they can be read.
type lineage struct {
	pod    *corev1.Pod
	owners []ancestor
	// broken says why the next owner, which is missing, could not be read.
	broken  error
	missing schema.GroupKind
	// groups are the objects that the pod names.
	groups []*Object
}

// ownerOf takes an owner that is not marked as the controller too, as Flink's operator writes them.
func ownerOf(object *metav1.ObjectMeta) *metav1.OwnerReference {
	if ref := metav1.GetControllerOfNoCopy(object); ref != nil || len(object.OwnerReferences) == 0 {
		return ref
	}
	return &object.OwnerReferences[0]
}

func trace(pod *corev1.Pod, store Store) *lineage {
	l := &lineage{pod: pod}
	for ref := ownerOf(&pod.ObjectMeta); ref != nil; ref = ownerOf(&l.owners[len(l.owners)-1].ObjectMeta) {
		gvk := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
		var owner *Object
		var err error
		switch {
		case ref.UID == pod.UID || slices.ContainsFunc(l.owners, func(a ancestor) bool { return a.UID == ref.UID }):
			err = errCycle
		case len(l.owners) == maxOwners:
			err = fmt.Errorf("is more than %d owners up", maxOwners)
		default:
			owner, err = store(Reference{gvk.GroupKind(), []string{gvk.Version}, pod.Namespace, ref.Name, ref.UID})
		}
		if err != nil {
			l.broken, l.missing = fmt.Errorf("its owner, %.63s %.253s, %w", ref.Kind, ref.Name, err), gvk.GroupKind()
			break
		}
		l.owners = append(l.owners, ancestor{owner, *ref, gvk.GroupKind()})
	}
	return l
}

var errCycle = errors.New("is among its own owners")

// near returns the owners below any pod that created this one. The rest are that pod's workload.
// A LeaderWorkerSet's leader is no such pod: it only owns the workers' StatefulSet.
func (l *lineage) near() []ancestor {
	for i, owner := range l.owners {
		if owner.GroupKind == podKind && (i == 0 || l.owners[i-1].Kind != "StatefulSet") {
			return l.owners[:i]
		}
	}
	return l.owners
}

// mark returns a label or annotation of the pod, or else of its nearest owner that has it. A pod's marks say nothing of the pods that it owns.
func (l *lineage) mark(key string) (string, bool) {
	if group := l.pod.Spec.SchedulingGroup; key == groupNameMark && group != nil && group.PodGroupName != nil {
		return *group.PodGroupName, true
	}
	text, found := keys.Key(key).Lookup(l.pod)
	for _, owner := range l.near() {
		if !found && owner.GroupKind != podKind {
			text, found = keys.Key(key).Lookup(owner)
		}
	}
	return text, found
}

func (l *lineage) marks() map[string]string {
	all := map[string]string{}
	add := func(object *metav1.ObjectMeta) {
		maps.Copy(all, object.Labels)
		maps.Copy(all, object.Annotations)
	}
	for _, owner := range slices.Backward(l.near()) {
		if owner.GroupKind != podKind {
			add(&owner.ObjectMeta)
		}
	}
	add(&l.pod.ObjectMeta)
	return all
}

// jobCount is a count in the status of the pod's own Job. It is 0 for a pod of any other owner.
func (l *lineage) jobCount(field string) int {
	if len(l.owners) == 0 || l.owners[0].GroupKind != jobKind {
		return 0
	}
	count, _, _ := unstructured.NestedInt64(l.owners[0].Content, "status", field) // A Job without the field has none.
	return int(count)
}

func (l *lineage) has(mark string) bool {
	if name, isResource := strings.CutPrefix(mark, "resource:"); isResource {
		return slices.ContainsFunc(l.pod.Spec.Containers, func(c corev1.Container) bool {
			amount := c.Resources.Limits[corev1.ResourceName(name)]
			return !amount.IsZero()
		})
	}
	key, want, exact := strings.Cut(mark, "=")
	text, found := l.mark(key)
	return found && (!exact || text == want)
}

// settings are the keys that any owner may give. The others define the gang, or belong to one pod.
var settings = []keys.Key{
	keys.Queue, keys.User, keys.Runtime, keys.TimeLimit, keys.Preemptible, keys.CheckpointTimeout, keys.ReadyTimeout, keys.GPULinks,
	keys.TopologyRequired, keys.TopologyPreferred, keys.TopologySplit, keys.SegmentSize, keys.SegmentTopology,
}

// entryKeys are those that an entry may give.
var entryKeys = append(slices.Clip(settings), keys.TopologyExempt)

// neverInherited are the keys that speak of one pod's own state.
var neverInherited = []keys.Key{keys.CheckpointBy, keys.CheckpointDone, keys.CheckpointSaved}

// inherited returns those of Muster's keys that the pod lacks and an owner or a group has. A pod passes on only its
// settings, so that it is never in a gang with the pods that it creates just because it is in one itself.
func (l *lineage) inherited() (found map[keys.Key]string) {
	take := func(object *metav1.ObjectMeta, settingsOnly bool) {
		for _, entries := range []map[string]string{object.Annotations, object.Labels} {
			for name, text := range entries {
				key := keys.Key(name)
				if !strings.HasPrefix(name, keys.Prefix) || slices.Contains(neverInherited, key) || settingsOnly && !slices.Contains(settings, key) {
					continue
				}
				_, own := key.Lookup(l.pod)
				if _, nearer := found[key]; !own && !nearer {
					if found == nil {
						found = map[keys.Key]string{}
					}
					found[key] = text
				}
			}
		}
	}
	for i, owner := range l.owners {
		take(&owner.ObjectMeta, owner.GroupKind == podKind || i >= len(l.near()))
	}
	for _, group := range l.groups {
		take(&group.ObjectMeta, false)
	}
	return found
}
