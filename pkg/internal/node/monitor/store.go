package monitor

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

const fieldManager = "muster-agent"

// Object is the GPUNode of a node with that status.
func Object(node string, status v1alpha1.GPUNodeStatus) *v1alpha1.GPUNode {
	return &v1alpha1.GPUNode{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "GPUNode"},
		ObjectMeta: metav1.ObjectMeta{Name: node},
		Status:     status,
	}
}

// store is one node's GPUNode on the API server. It takes one request at a time.
type store struct {
	client        dynamic.Interface
	node          string
	owner, object types.UID
}

// read returns an empty status if there is no GPUNode, or none that can be understood.
func (s *store) read(ctx context.Context) (v1alpha1.GPUNodeStatus, error) {
	var stored v1alpha1.GPUNode
	object, err := s.client.Resource(v1alpha1.GPUNodes).Get(ctx, s.node, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return stored.Status, fmt.Errorf("reading the GPUNode %s: %w", s.node, err)
	case runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &stored) != nil:
		stored = v1alpha1.GPUNode{}
	}
	return stored.Status, nil
}

func (s *store) write(ctx context.Context, status v1alpha1.GPUNodeStatus) error {
	if s.owner == "" {
		node, err := s.client.Resource(v1.SchemeGroupVersion.WithResource("nodes")).Get(ctx, s.node, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("reading the Node %s: %w", s.node, err)
		}
		s.owner, s.object = node.GetUID(), ""
	}
	object := Object(s.node, status)
	object.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: s.node, UID: s.owner}}
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	written, err := s.client.Resource(v1alpha1.GPUNodes).Patch(ctx, s.node, types.ApplyPatchType, body,
		metav1.PatchOptions{FieldManager: fieldManager, Force: new(true)})
	if err != nil {
		return fmt.Errorf("writing the GPUNode %s: %w", s.node, err)
	}
	// The object had been deleted, perhaps with its Node. One that has registered again has another UID.
	if s.object != "" && s.object != written.GetUID() {
		s.owner = ""
		return s.write(ctx, status)
	}
	s.object = written.GetUID()
	return nil
}
