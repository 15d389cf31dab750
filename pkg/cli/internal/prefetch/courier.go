package prefetch

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/workload/images"
)

const (
	requestTimeout = 30 * time.Second
	// A pod is looked at often while it is new, since most refusals come at once.
	firstLook, lastLook = 100 * time.Millisecond, 2 * time.Second
)

// courier takes one pull to each node.
type courier struct {
	pods typedcorev1.PodInterface
	pull images.Pull
}

// visitAll returns once every pod that it made has been deleted, even if the context ends.
func (c courier) visitAll(ctx context.Context, nodes []corev1.Node, parallel int, r *report) {
	defer r.keepTalking(c.pull.Images)()
	var group errgroup.Group
	group.SetLimit(parallel)
	for i := range nodes {
		group.Go(func() error {
			if ctx.Err() == nil {
				c.visit(ctx, &nodes[i], r)
			}
			return nil
		})
	}
	_ = group.Wait() // Failures are in the report.
}

func (c courier) visit(ctx context.Context, node *corev1.Node, r *report) {
	pull := c.pull
	pull.Name, pull.Node, pull.Images = images.PullerName+"-"+rand.String(10), types.NodeName(node.Name), images.Missing(node, pull.Images)
	if len(pull.Images) == 0 {
		r.skip(node.Name)
		return
	}
	r.begin(node.Name)
	if !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}) {
		r.end(node.Name, "the node is not ready")
		return
	}
	// A request that is cut short could still make the pod, after its deletion.
	steady, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	_, err := c.pods.Create(steady, pull.Pod(), metav1.CreateOptions{})
	if err == nil || apierrors.ReasonForError(err) == metav1.StatusReasonUnknown || apierrors.IsTimeout(err) {
		defer c.remove(context.WithoutCancel(ctx), pull.Name, r)
	}
	if err != nil {
		// Without the pod's name, the nodes that are refused alike share a line.
		r.end(node.Name, strings.ReplaceAll(err.Error(), pull.Name, images.PullerName))
	} else if over, failure := c.await(ctx, pull.Name); over {
		r.end(node.Name, failure)
	}
}

// await is over unless the context ends first. It outlasts an API server that is away for a while.
func (c courier) await(ctx context.Context, name string) (over bool, failure string) {
	limited, cancel := context.WithTimeout(ctx, c.pull.Within)
	defer cancel()
	var last string
	for pause := firstLook; ; pause = min(2*pause, lastLook) {
		select {
		case <-limited.Done():
			return ctx.Err() == nil, fmt.Sprintf("it was not done after %s%s", c.pull.Within, last)
		case <-time.After(pause):
		}
		switch pod, err := c.pods.Get(limited, name, metav1.GetOptions{}); {
		case err == nil:
			if over, failure := images.Outcome(pod); over {
				return true, failure
			}
			last = ""
			if len(pod.Status.ContainerStatuses) == 0 {
				last = ": the kubelet has not taken up the pod"
			}
		case apierrors.IsNotFound(err):
			return true, "someone else deleted the pod that was pulling"
		case apierrors.IsForbidden(err):
			return true, strings.ReplaceAll(err.Error(), name, images.PullerName)
		case limited.Err() == nil:
			last = ": " + err.Error()
		}
	}
}

func (c courier) remove(ctx context.Context, name string, r *report) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := c.pods.Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		r.leave(c.pull.Namespace, err)
	}
}
