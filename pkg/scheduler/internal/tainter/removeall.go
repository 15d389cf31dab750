package tainter

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/pager"
	"k8s.io/client-go/util/retry"

	"github.com/muster-scheduler/muster/pkg/internal/core/heldtaint"
	"github.com/muster-scheduler/muster/pkg/internal/kube/scaledown"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/scaledownblocker"
)

// RemoveAll removes the taint, and the annotations of a hold, from every node. It returns those that had either.
// One node's failure does not stop the others.
func RemoveAll(ctx context.Context, client coreclient.NodeInterface) (cleared []types.NodeName, err error) {
	var failures []error
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, options)
	})
	pages.PageBufferSize = 1
	err = pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		node, ok := item.(*corev1.Node)
		if !ok || !heldtaint.On(node) && scaledown.ReleaseNode(node) == nil {
			return nil
		}
		failure := remove(ctx, client, node.Name)
		if failure == nil {
			cleared = append(cleared, types.NodeName(node.Name))
		} else if !apierrors.IsNotFound(failure) {
			failures = append(failures, fmt.Errorf("node %s: %w", node.Name, failure))
		}
		return nil
	})
	return cleared, errors.Join(append(failures, err)...)
}

func remove(ctx context.Context, client coreclient.NodeInterface, name string) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := client.Get(ctx, name, metav1.GetOptions{})
		if err == nil && heldtaint.On(node) {
			err = write(ctx, client, node, false)
		}
		if err == nil && scaledown.ReleaseNode(node) != nil {
			node, err = client.Get(ctx, name, metav1.GetOptions{})
		}
		if err != nil {
			return err
		}
		return scaledownblocker.Write(ctx, client, node, scaledown.ReleaseNode(node))
	})
}
