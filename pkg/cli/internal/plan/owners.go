package plan

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
	"github.com/muster-scheduler/muster/pkg/internal/kube/profiles"
	"github.com/muster-scheduler/muster/pkg/internal/kube/translation"
)

// owners finds what gangs are derived from, in the files and then in the cluster.
type owners struct {
	ctx     context.Context
	cluster *cluster
	policy  *profiles.Set

	pods  map[types.UID]*corev1.Pod
	added map[ownerKey]*unstructured.Unstructured
	// read saves working out an object's variables again for each of its pods.
	read map[*unstructured.Unstructured]*kinds.Object
	// failure is set once an object that defines a gang could not be read.
	failure error
}

type ownerKey struct {
	schema.GroupKind
	types.NamespacedName
}

func newOwners(ctx context.Context, c *cluster, policy *profiles.Set) *owners {
	return &owners{
		ctx: ctx, cluster: c, policy: policy,
		pods: map[types.UID]*corev1.Pod{}, added: map[ownerKey]*unstructured.Unstructured{}, read: map[*unstructured.Unstructured]*kinds.Object{},
	}
}

func (o *owners) addPods(pods []*corev1.Pod) {
	for _, pod := range pods {
		o.pods[pod.UID] = pod
	}
}

func (o *owners) add(objects []*unstructured.Unstructured) {
	for _, object := range objects {
		o.added[ownerKey{object.GroupVersionKind().GroupKind(), nameOf(object)}] = object
	}
}

// find is a kinds.Store.
func (o *owners) find(ref kinds.Reference) (*kinds.Object, error) {
	if ref.GroupKind == (schema.GroupKind{Kind: "Pod"}) {
		if pod := o.pods[ref.UID]; pod != nil {
			return &kinds.Object{APIVersion: "v1", ObjectMeta: pod.ObjectMeta}, nil
		}
		return nil, translation.ErrMissing
	}
	found := o.added[ownerKey{ref.GroupKind, types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}}]
	if found == nil || ref.UID != "" && ref.UID != found.GetUID() {
		var err error
		found, err = o.cluster.lookUp(o.ctx, ref)
		if err != nil {
			return nil, o.tolerate(ref, err)
		}
	}
	if o.read[found] == nil {
		o.read[found] = kinds.Read(found, o.policy.Fields(ref.GroupKind))
	}
	return o.read[found], nil
}

// tolerate lets a plan go on without a kind that gives no gang, such as an operator's own. The scheduler may not read that either.
func (o *owners) tolerate(ref kinds.Reference, err error) error {
	failed, is := errors.AsType[failure](err)
	if !is {
		return err
	}
	if rights, is := errors.AsType[missingRights](failed.error); is && len(o.policy.Fields(ref.GroupKind)) == 0 {
		o.cluster.notes.add("You may not list %s, so Muster's keys on those owners of pods are ignored.", rights[0])
	} else {
		o.failure = failed.error
	}
	return errors.New("cannot be read")
}
