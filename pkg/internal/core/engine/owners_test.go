package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
)

// ownedWorld is a world whose pods have owners and groups, which the built-in kinds read.
type ownedWorld struct {
	*world
	// objects are by name, which is their UID too.
	objects map[string]*unstructured.Unstructured
}

func withOwners(w *world) *ownedWorld {
	o := &ownedWorld{w, map[string]*unstructured.Unstructured{}}
	catalog, err := kinds.New(nil)
	if err != nil {
		w.t.Fatalf("%v", err)
	}
	w.derive = func(pod *corev1.Pod) workload.Derivation {
		result, _ := catalog.Derive(pod, func(ref kinds.Reference) (*kinds.Object, error) {
			if o.objects[ref.Name] == nil {
				return nil, kinds.ErrMissing
			}
			return kinds.Read(o.objects[ref.Name], catalog.Fields(ref.GroupKind)), nil
		}) // No lookup is pending.
		return result.Derivation
	}
	return o
}

// put creates or changes an object, and has every pod read again. Metadata and rest are entries in YAML.
func (o *ownedWorld) put(apiVersion, kind, name, metadata, rest string) {
	o.t.Helper()
	object := &unstructured.Unstructured{}
	err := yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {name: %s, %s}, %s}", apiVersion, kind, name, metadata, rest), object)
	if err != nil {
		o.t.Fatalf("%v", err)
	}
	object.SetUID(types.UID(name))
	object.SetCreationTimestamp(metav1.NewTime(o.now))
	if o.objects[name] != nil {
		object.SetCreationTimestamp(o.objects[name].GetCreationTimestamp())
	}
	o.objects[name] = object
	for _, pod := range slices.Sorted(maps.Keys(o.pods)) {
		o.announce(o.pods[pod])
	}
}

func controllerEntry(apiVersion, kind, name string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %[3]s, controller: true}]", apiVersion, kind, name)
}

// podsOf describes pods that take a node each, belong to that object, and have none of Muster's keys.
func (o *ownedWorld) podsOf(owner, name string, count int) jobSpec {
	return singles(name, count, 8).edit(func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(o.objects[owner], o.objects[owner].GroupVersionKind())}
	})
}

// batchJob creates a Job, and describes its pods.
func (o *ownedWorld) batchJob(name string, pods int) jobSpec {
	o.put("batch/v1", "Job", name, "", fmt.Sprintf("spec: {parallelism: %d, completions: %[1]d}", pods))
	return o.podsOf(name, name, pods)
}

// start submits the pods, and lets their arrival settle.
func (o *ownedWorld) start(jobs ...jobSpec) {
	o.t.Helper()
	o.submit(jobs...)
	o.run(time.Second)
}

func (j jobSpec) inGang(name string, size int) jobSpec { return j.with(keys.Gang, name).size(size) }

func (j jobSpec) labelled(key, value string) jobSpec {
	return j.edit(func(p *corev1.Pod) { metav1.SetMetaDataLabel(&p.ObjectMeta, key, value) })
}
