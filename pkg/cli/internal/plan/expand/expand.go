// Package expand works out the pods that a workload's controllers would create. It does no I/O.
//
// A pod gets what bears on scheduling: its template, its owners, and the labels that gangs and affinities go by.
package expand

import (
	"errors"
	"fmt"
	"iter"
	"maps"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"
	strictjson "sigs.k8s.io/json"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/quantity"
)

// MaxPods is the most pods that one plan may add. maxBytes bounds their size, which a long template multiplies.
const (
	MaxPods  = keys.MaxGangSize
	maxBytes = 256 << 20
)

// Creation is all that workloads come to.
type Creation struct {
	// Admit does to a pod what the API server would.
	Admit func(*corev1.Pod) error

	Waves []*Wave
	// Owners are the workloads, and the objects between them and their pods.
	Owners []*unstructured.Unstructured
	Claims []*corev1.PersistentVolumeClaim
	// Notes say where the pods are not simply those that the manifest would have at once.
	Notes []string

	pods, bytes int
	// err is the first fault. Nothing more is made after it.
	err error
}

// Wave is pods that are created together.
type Wave struct {
	Pods []*corev1.Pod
	// After must have nodes before these are created.
	After []*Wave
	// Beside is a node label. If set, the pods select the value that it has on the node of the first pod of After.
	Beside string
}

type expander func(c *Creation, object *unstructured.Unstructured)

func kind(group, version, name string) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: group, Version: version, Kind: name}
}

var expanders = map[schema.GroupVersionKind]expander{
	podKind:                          (*Creation).barePod,
	jobKind:                          (*Creation).job,
	replicaSetKind:                   (*Creation).replicaSet,
	statefulSetKind:                  (*Creation).statefulSet,
	kind("apps", "v1", "Deployment"): (*Creation).deployment,

	kind("jobset.x-k8s.io", "v1alpha2", "JobSet"):             (*Creation).jobSet,
	kind("leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet"): (*Creation).leaderWorkerSet,
	kind("ray.io", "v1", "RayCluster"):                        (*Creation).rayCluster,

	kind("kubeflow.org", "v1", "PyTorchJob"):  kubeflow("pytorchReplicaSpecs"),
	kind("kubeflow.org", "v1", "TFJob"):       kubeflow("tfReplicaSpecs"),
	kind("kubeflow.org", "v1", "XGBoostJob"):  kubeflow("xgbReplicaSpecs"),
	kind("kubeflow.org", "v1", "PaddleJob"):   kubeflow("paddleReplicaSpecs"),
	kind("kubeflow.org", "v1", "JAXJob"):      kubeflow("jaxReplicaSpecs"),
	kind("kubeflow.org", "v1", "MPIJob"):      kubeflow("mpiReplicaSpecs"),
	kind("kubeflow.org", "v2beta1", "MPIJob"): kubeflow("mpiReplicaSpecs"),
}

// Kinds names those that Add takes.
const Kinds = "Pod, Job, Deployment, ReplicaSet, StatefulSet, JobSet, LeaderWorkerSet, RayCluster, PyTorchJob, TFJob, XGBoostJob, PaddleJob, JAXJob or MPIJob"

// Knows reports whether Add takes the kind.
func Knows(kind schema.GroupVersionKind) bool { return expanders[kind] != nil }

// Add takes in a workload that has a name, a namespace and a UID, and returns the waves that it adds.
func (c *Creation) Add(object *unstructured.Unstructured) ([]*Wave, error) {
	before := len(c.Waves)
	c.Owners = append(c.Owners, object)
	expanders[object.GroupVersionKind()](c, object)
	return c.Waves[before:], c.err
}

// UID makes up the identity of an object, the same each time.
func UID(of ...any) types.UID {
	return types.UID(uuid.NewSHA1(uuid.Nil, fmt.Appendln(nil, of...)).String())
}

func (c *Creation) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *Creation) note(object *unstructured.Unstructured, text string) {
	c.Notes = append(c.Notes, fmt.Sprintf("%s %s %s.", object.GetKind(), object.GetName(), text))
}

func (c *Creation) resume(object *unstructured.Unstructured, suspended bool) {
	if suspended {
		c.note(object, "is suspended, and is planned as if it were resumed")
	}
}

var errTooMany = fmt.Errorf("a plan takes at most %d pods", MaxPods)

// times counts from 0, until there is a fault.
func (c *Creation) times(count int64) iter.Seq[int] {
	if count < 0 {
		c.fail(fmt.Errorf("it asks for %d replicas", count))
	} else if count > MaxPods || len(c.Owners) > 2*MaxPods {
		c.fail(errTooMany)
	}
	return func(yield func(int) bool) {
		for i := range int(count) {
			if c.err != nil || !yield(i) {
				return
			}
		}
	}
}

// strict refuses an unknown field, as kubectl apply does, within an object whose other fields are not all known here.
type strict[T any] struct{ value T }

func (s *strict[T]) UnmarshalJSON(text []byte) error {
	err := quantity.CheckJSON(text, &s.value)
	if err != nil {
		return err
	}
	unknown, err := strictjson.UnmarshalStrict(text, &s.value)
	return errors.Join(append(unknown, err)...)
}

type template = strict[corev1.PodTemplateSpec]

func decode[T any](c *Creation, object *unstructured.Unstructured) (typed T) {
	text, _ := object.MarshalJSON() // It was JSON a moment ago.
	err := quantity.CheckJSON(text, &typed)
	if err == nil {
		err = strictjson.UnmarshalCaseSensitivePreserveInts(text, &typed)
	}
	c.fail(err)
	return typed
}

func controlledBy(owner *unstructured.Unstructured) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
}

func controlledByPod(pod *corev1.Pod) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(pod, podKind)}
}

// child makes an object between a workload and its pods. Its spec has only what gangs are derived from.
func (c *Creation) child(owner *unstructured.Unstructured, kind schema.GroupVersionKind, name string, spec map[string]any) *unstructured.Unstructured {
	child := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	child.SetGroupVersionKind(kind)
	child.SetNamespace(owner.GetNamespace())
	child.SetName(name)
	child.SetUID(UID(owner.GetUID(), name))
	child.SetOwnerReferences(controlledBy(owner))
	c.Owners = append(c.Owners, child)
	return child
}

func (c *Creation) wave(after ...*Wave) *Wave {
	c.Waves = append(c.Waves, &Wave{After: after})
	return c.Waves[len(c.Waves)-1]
}

// entries are labels or annotations.
type entries = map[string]string

func merged(all ...entries) entries {
	sum := entries{}
	for _, one := range all {
		maps.Copy(sum, one)
	}
	return sum
}

// fromTemplate returns a pod that has yet to be created.
func fromTemplate(owner *unstructured.Unstructured, t *corev1.PodTemplateSpec, name string, labels entries) *corev1.Pod {
	return &corev1.Pod{Spec: *t.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Namespace: owner.GetNamespace(), Name: name, UID: UID(owner.GetUID(), name), OwnerReferences: controlledBy(owner),
		Labels: merged(t.Labels, labels), Annotations: merged(t.Annotations),
	}}
}

// create admits a pod, and gives it the claims of its ephemeral volumes.
func (c *Creation) create(wave *Wave, pod *corev1.Pod) {
	c.pods, c.bytes = c.pods+1, c.bytes+pod.Size()
	if c.pods > MaxPods {
		c.fail(errTooMany)
	} else if c.bytes > maxBytes {
		c.fail(fmt.Errorf("its pods come to more than the limit of %d MiB", maxBytes>>20))
	}
	if c.err != nil {
		return
	}
	c.err = c.Admit(pod)
	if c.err != nil {
		return
	}
	wave.Pods = append(wave.Pods, pod)
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil {
			c.Claims = append(c.Claims, &corev1.PersistentVolumeClaim{Spec: *volume.Ephemeral.VolumeClaimTemplate.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
				Namespace: pod.Namespace, Name: ephemeral.VolumeClaimName(pod, &volume), OwnerReferences: controlledByPod(pod),
			}})
		}
	}
}
