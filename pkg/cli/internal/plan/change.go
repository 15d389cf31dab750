package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/plan/expand"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/kube/translation"
)

// change is the files as the API server and the controllers would leave them.
type change struct {
	// objects are the cluster's and the files'.
	objects objects
	waves   []*expand.Wave
	// owners include groups and queues.
	owners, queues []*unstructured.Unstructured
	bookings       []*v1alpha1.Booking
}

// countPods is zero for no change.
func (ch *change) countPods() (pods int) {
	if ch == nil {
		return 0
	}
	for _, wave := range ch.waves {
		pods += len(wave.Pods)
	}
	return pods
}

// admit fails where applying the files would.
func (c *cluster) admit(ctx context.Context, f *files) (*change, error) {
	c.notes = append(c.notes, f.notes...)
	ch := &change{objects: c.objects.clone()}
	var claims []*corev1.PersistentVolumeClaim
	for _, o := range f.builtins {
		if claim, is := o.(*corev1.PersistentVolumeClaim); is {
			claims = append(claims, claim)
		} else {
			ch.objects.apply(o)
		}
	}
	if err := checkQueues(ctx, f.queues); err != nil {
		return nil, err
	}
	for _, m := range slices.Concat(f.queues, f.groups) {
		old, err := c.existing(ctx, m)
		if err != nil {
			return nil, err
		}
		// A queue's age decides among too many, and its status has its past use.
		m.SetCreationTimestamp(metav1.NewTime(time.Now()))
		if old != nil {
			m.SetUID(old.GetUID())
			m.SetCreationTimestamp(old.GetCreationTimestamp())
			m.Object["status"] = old.Object["status"]
		}
		ch.owners = append(ch.owners, m.Unstructured)
		if m.GroupVersionKind() == queueKind {
			ch.queues = append(ch.queues, m.Unstructured)
		}
	}
	bookings, err := c.admitBookings(ctx, f.bookings)
	if err != nil {
		return nil, err
	}
	ch.bookings = bookings
	c.fillInUser(ctx, f.workloads)
	creation, err := c.create(ctx, f.workloads, ch.objects)
	if err != nil {
		return nil, err
	}
	ch.waves, ch.owners, c.notes = creation.Waves, append(ch.owners, creation.Owners...), append(c.notes, creation.Notes...)
	if len(ch.queues)+len(ch.bookings) == 0 && !slices.ContainsFunc(ch.waves, func(w *expand.Wave) bool { return len(w.Pods) > 0 }) {
		return nil, fmt.Errorf("there is nothing to plan: the files have no Queue or Booking, and no pod for Muster in a %s%s",
			expand.Kinds, strings.Join(append([]string{"."}, c.notes.list()...), "\n  "))
	}
	for _, claim := range slices.Concat(claims, creation.Claims) {
		if ch.objects.like(claim) == nil && addVolumeClaim(ch.objects, claim) {
			c.notes.add("Volumes of class %s are made before their pods have nodes. They are taken to be in reach of every node.", *claim.Spec.StorageClassName)
		}
	}
	return ch, nil
}

// apply adds an object of the files. Where the cluster has one already, it keeps what a manifest cannot change.
func (s objects) apply(o object) {
	old := s.like(o)
	switch o := o.(type) {
	case *corev1.Namespace:
		if old != nil {
			o.Labels, o.Annotations = labels.Merge(old.GetLabels(), o.Labels), labels.Merge(old.GetAnnotations(), o.Annotations)
		}
	case *corev1.PersistentVolume:
		o.Status.Phase = corev1.VolumeAvailable
		if old != nil {
			return
		}
	case *resourceapi.ResourceClaim:
		if old != nil {
			return
		}
	}
	s.put(o)
}

// existing returns the cluster's object of that name, if any. It fails if the cluster lacks the kind.
func (c *cluster) existing(ctx context.Context, m manifest) (*unstructured.Unstructured, error) {
	ref := referenceTo(m.GroupVersionKind(), m)
	_, err := c.mapping(ref)
	var found *unstructured.Unstructured
	if err == nil {
		found, err = c.lookUp(ctx, ref)
	}
	if _, failed := errors.AsType[failure](err); failed {
		return nil, err
	} else if err != nil && !errors.Is(err, translation.ErrMissing) {
		return nil, m.wrapError(fmt.Errorf("the cluster does not serve that kind in %s; is its CRD installed?", m.GetAPIVersion()))
	}
	return found, nil
}

func (c *cluster) checkNew(ctx context.Context, m manifest, objects objects) error {
	exists := find[*corev1.Pod](objects, m.GetNamespace(), m.GetName()) != nil
	if m.GetKind() != "Pod" {
		old, err := c.existing(ctx, m)
		exists = old != nil
		if err != nil {
			return err
		}
	}
	if exists {
		return m.wrapError(fmt.Errorf("it already exists in namespace %s. `muster why %s` says how it stands; to plan another like it, change its name", m.GetNamespace(), m.GetName()))
	}
	return nil
}

// create keeps only the pods that are for Muster to place.
func (c *cluster) create(ctx context.Context, workloads []manifest, objects objects) (*expand.Creation, error) {
	gate, err := newGate(ctx, c.client, objects)
	if err != nil {
		return nil, err
	}
	ours := func(pod *corev1.Pod) bool { return c.config.serves(pod) && pod.Spec.NodeName == "" }
	creation := &expand.Creation{Admit: func(pod *corev1.Pod) error {
		if !ours(pod) {
			return nil
		}
		return gate.admit(ctx, pod)
	}}
	for _, m := range workloads {
		if find[*corev1.Namespace](objects, "", m.GetNamespace()) == nil {
			return nil, m.wrapError(fmt.Errorf("there is no namespace %s", m.GetNamespace()))
		}
		waves, err := creation.Add(m.Unstructured)
		if err != nil {
			return nil, m.wrapError(err)
		}
		var kept, dropped int
		why := map[string]bool{}
		for _, wave := range waves {
			wave.Pods = slices.DeleteFunc(wave.Pods, func(pod *corev1.Pod) bool {
				switch {
				case ours(pod):
					kept++
					return false
				case pod.Spec.NodeName != "":
					why["spec.nodeName is set"] = true
				default:
					why[fmt.Sprintf("spec.schedulerName is %q, where Muster serves %q", pod.Spec.SchedulerName, c.config.Profiles[0].SchedulerName)] = true
				}
				dropped++
				return true
			})
		}
		if dropped > 0 {
			c.notes.add("%s has %s that Muster would not place, and that the plan leaves out: %s.", m, explain.Count(dropped, "pod"), strings.Join(slices.Sorted(maps.Keys(why)), ", and "))
		}
		if kept > 0 {
			if err := c.checkNew(ctx, m, objects); err != nil {
				return nil, err
			}
		}
	}
	return creation, nil
}
