package publisher

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// writeTimeout frees a worker from a request that gets no answer.
const writeTimeout = 30 * time.Second

// replacement is a JSON patch's operation. Replacing the whole status needs no resourceVersion, and drops the fields that are no longer set.
type replacement struct {
	Op    string               `json:"op"`
	Path  string               `json:"path"`
	Value *v1alpha1.GangStatus `json:"value"`
}

// write makes one request for an object that is stored, and two for a new one, since a create takes no status.
func (p *Publisher) write(ctx context.Context, name types.NamespacedName, status *v1alpha1.GangStatus, stored bool) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	gangs := p.client.Gangs(name.Namespace)
	if status == nil {
		if err := gangs.Delete(ctx, name.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		p.setStored(name, false)
		return nil
	}
	patch, err := p.patchFor(name, status)
	if err != nil {
		return err
	}
	if stored {
		_, err := gangs.Patch(ctx, name.Name, types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
		if !apierrors.IsNotFound(err) {
			return err
		}
		p.setStored(name, false)
	}
	_, err = gangs.Create(ctx, &v1alpha1.Gang{ObjectMeta: metav1.ObjectMeta{Name: name.Name}}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		err = p.readUnloaded(ctx, name)
		patch, _ = p.patchFor(name, status) // It has been encoded once, and what is added comes from JSON.
	}
	if err != nil {
		return err
	}
	p.setStored(name, true)
	_, err = gangs.Patch(ctx, name.Name, types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

func (p *Publisher) patchFor(name types.NamespacedName, status *v1alpha1.GangStatus) ([]byte, error) {
	return json.Marshal([]replacement{{"add", "/status", p.withEarlierHistory(name, status)}})
}

// namespaceIsGoing reports whether a create was refused because its namespace is terminating or gone.
func namespaceIsGoing(err error) bool {
	var refusal *apierrors.StatusError
	gone := errors.As(err, &refusal) && apierrors.IsNotFound(err) && refusal.ErrStatus.Details != nil && refusal.ErrStatus.Details.Kind == "namespaces"
	return gone || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// isPermanent reports whether the same status would fail again. Invalid is not among these errors, since admission
// policies refuse with it, and they may be changed.
func isPermanent(err error) bool {
	var unencodable *json.UnsupportedValueError
	return errors.As(err, &unencodable) || apierrors.IsRequestEntityTooLargeError(err)
}

// unavailable reports whether the CRD is missing, or the rights to use it.
func unavailable(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

func logFailure(ctx context.Context, name types.NamespacedName, err error) {
	if unavailable(err) {
		klog.FromContext(ctx).Info("Going on without a Gang object until it can be written; muster doctor checks the CRD and the rights", "gang", name, "cause", err)
	} else {
		klog.FromContext(ctx).Error(err, "Could not write a Gang object; no other such failure is logged for a minute", "gang", name)
	}
}
