package prefetch

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	nodeutil "k8s.io/component-helpers/node/util"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/apis/core/validation"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload/images"
)

// tidy removes the pods that are over, and those that no order wants.
func (p *Puller) tidy(ctx context.Context) {
	for uid, pod := range p.live {
		e := p.errands[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}]
		if e != nil && !e.over {
			var failure string
			e.over, failure = images.Outcome(pod)
			if !e.over && time.Since(pod.CreationTimestamp.Time) > pullWithin {
				e.over, failure = true, "it was not done after "+pullWithin.String()
			}
			e.begun = true
			if failure != "" {
				p.warn(e, failure)
			}
		}
		if (e == nil || e.over) && p.remove(ctx, pod) {
			delete(p.live, uid)
		}
	}
}

// remove reports whether the pod is gone.
func (p *Puller) remove(ctx context.Context, pod *corev1.Pod) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := p.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		klog.FromContext(ctx).V(2).Info("A pod that pulls images was not deleted, and will be tried again", "pod", klog.KObj(pod), "cause", err)
		return false
	}
	return true
}

// dispatch starts errands up to the limit, one for each gang in turn. A namespace stops at three quarters of what
// the others leave, since its pulls may take an hour, and another may come meanwhile.
func (p *Puller) dispatch(ctx context.Context) {
	for len(p.live) < p.limit && ctx.Err() == nil {
		pulling := map[string]int{}
		for _, pod := range p.live {
			pulling[pod.Namespace]++
		}
		at := slices.IndexFunc(p.line, func(t *tour) bool {
			return !t.notBefore.After(time.Now()) && pulling[t.todo[0].Namespace] < 3*(p.limit-len(p.live))
		})
		if at < 0 {
			return
		}
		t := p.line[at]
		if e := t.todo[0]; e.begun || p.begin(ctx, e) {
			e.begun, t.todo = true, t.todo[1:]
		} else {
			t.notBefore = time.Now().Add(retryAfter)
		}
		p.line = slices.Delete(p.line, at, at+1)
		if len(t.todo) > 0 {
			p.line = append(p.line, t)
		}
	}
}

// begin reports whether the errand now has a pod, or needs none.
func (p *Puller) begin(ctx context.Context, e *errand) bool {
	node, err := p.nodes.Get(string(e.Node))
	if err != nil {
		return true
	}
	// One more image would have the kubelet evict what still runs there.
	if _, pressure := nodeutil.GetNodeCondition(&node.Status, corev1.NodeDiskPressure); pressure != nil && pressure.Status == corev1.ConditionTrue {
		return true
	}
	pull := e.Pull
	pull.Images = images.Missing(node, e.Images)
	if len(pull.Images) == 0 {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	pod := pull.Pod()
	// The garbage collector then removes it with the gang, even if no scheduler ever runs again.
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: e.member.Name, UID: e.member.UID}}
	pod, err = p.create(ctx, pod)
	switch {
	case err == nil:
		klog.FromContext(ctx).V(2).Info("Prefetching", "for", klog.KObj(e.member), "node", e.Node, "images", pull.Images)
		p.live[pod.UID] = pod
		return true
	case apierrors.IsAlreadyExists(err):
		return true
	case !apierrors.IsForbidden(err) || p.authorized(ctx, e.Namespace):
		p.warn(e, err.Error())
	case !p.saidUnauthorized:
		p.saidUnauthorized = true
		klog.FromContext(ctx).Info("Going on without prefetching images where this account may not create pods; apply deploy/rbac.yaml, or set prefetchPods to 0", "namespace", e.Namespace)
	}
	return false
}

// create first asks what admission would make of the pod. A sidecar, an overhead or a default could give it
// requests, and it would then take the very room that is held for the gang.
func (p *Puller) create(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	pods := p.client.CoreV1().Pods(pod.Namespace)
	admitted, err := pods.Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return nil, err
	}
	requests := workload.Occupant(admitted).Requests
	for _, name := range requests.Names() {
		if name != corev1.ResourcePods && requests[name] > 0 {
			return nil, fmt.Errorf("admission would have the pod that pulls request %s", name)
		}
	}
	return pods.Create(ctx, pod, metav1.CreateOptions{})
}

// authorized tells a missing right from a refusal by a quota or a policy, which has the same status.
func (p *Puller) authorized(ctx context.Context, namespace string) bool {
	review, err := p.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "create", Resource: "pods"}},
	}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed
}

// warn speaks once for a gang: what fails on one node is likely to fail on all.
func (p *Puller) warn(e *errand, cause string) {
	if !e.tour.warned {
		e.tour.warned = true
		note := fmt.Sprintf("images were not pulled ahead of time on node %s: %s", e.Node, cause)
		note = strings.ToValidUTF8(note[:min(len(note), validation.NoteLengthLimit)], "")
		p.recorder.Eventf(e.member, nil, corev1.EventTypeWarning, string(reasons.PrefetchFailed), "Prefetching", "%s", note)
	}
}
