package soak

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/test/soak/internal/watcher"
)

const (
	gpu corev1.ResourceName = "nvidia.com/gpu"
	// bareLabel is on the pods that no Job owns.
	bareLabel = "soak.example.com/bare"
)

var wholeNode = &resourceapi.ResourceClaimTemplate{
	ObjectMeta: metav1.ObjectMeta{Name: "whole-node"},
	Spec: resourceapi.ResourceClaimTemplateSpec{Spec: resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{
		{Name: "gpus", Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: "gpu.nvidia.com", Count: gpusToANode}},
	}}}},
}

// settle waits for every Job to end, and then looks for room that is still held: a gang must be able to take every
// GPU, and one of each queue all of its limit. The watcher speaks up if one waits too long, or a node stays tainted.
func (s *soak) settle(round int) {
	s.awaitIdle()
	ctx, cancel := s.within(patience)
	defer cancel()
	if !s.await(ctx, func() bool { return s.player.open() == 0 }) {
		s.fail(fmt.Errorf("%s: %d Jobs have no pods, and are not complete", watcher.NeverStarted, s.player.open()))
	}
	s.fill(fmt.Sprint("everything-", round), keys.DefaultQueue, len(s.nodes))
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		if limit := queues[name].Limit; limit > 0 {
			s.labelNamespace(strconv.Quote(name)) // Only then does a queue with children take its pods.
			s.fill(fmt.Sprint("all-of-", name, "-", round), name, limit/gpusToANode)
		}
	}
	s.labelNamespace("null")
	s.insist(func() error {
		return s.client.CoreV1().Pods(namespace).DeleteCollection(s.ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: bareLabel})
	})
	s.awaitIdle()
}

// labelNamespace takes the namespace's queue in JSON.
func (s *soak) labelNamespace(queue string) {
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %s}}}`, keys.Queue, queue)
	s.insist(func() error {
		_, err := s.client.CoreV1().Namespaces().Patch(s.ctx, namespace, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
}

func (s *soak) awaitIdle() {
	s.await(s.ctx, func() (idle bool) {
		s.watcher.With(func(l *watcher.Ledger) { idle = l.Idle() })
		return idle
	})
}

// fill runs a gang of whole nodes. Pods past those that the device plugin can take use claims.
func (s *soak) fill(gang, queue string, nodes int) {
	for i := range nodes {
		pod := barePod(fmt.Sprint(gang, "-", i), gpusToANode)
		pod.Annotations = map[string]string{runFor: "0s", string(keys.Gang): gang, string(keys.GangSize): strconv.Itoa(nodes), string(keys.Queue): queue}
		if i >= (racks-1)*nodesToARack {
			useWholeNodeClaim(pod)
		}
		s.create(pod)
	}
	s.await(s.ctx, func() bool {
		running, present := s.members(gang)
		return running == 0 && present == nodes
	})
}

// members counts a gang's pods that run, and those that run or have succeeded.
func (s *soak) members(gang string) (running, present int) {
	s.watcher.With(func(l *watcher.Ledger) { running, present = l.Members(namespace, gang) })
	return running, present
}

func barePod(name string, gpus int64) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{bareLabel: ""}},
		Spec: corev1.PodSpec{
			SchedulerName: keys.SchedulerName, RestartPolicy: corev1.RestartPolicyNever, AutomountServiceAccountToken: new(false),
			Containers: []corev1.Container{{Name: "main", Image: "simulated", Resources: corev1.ResourceRequirements{
				Limits: corev1.ResourceList{gpu: *resource.NewQuantity(gpus, resource.DecimalSI)},
			}}},
		},
	}
}

func useWholeNodeClaim(pod *corev1.Pod) {
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpus", ResourceClaimTemplateName: &wholeNode.Name}}
	pod.Spec.Containers[0].Resources = corev1.ResourceRequirements{Claims: []corev1.ResourceClaim{{Name: "gpus"}}}
}

func (r *rig) create(pod *corev1.Pod) {
	var err error
	if !r.insist(func() error {
		_, err = r.client.CoreV1().Pods(namespace).Create(r.ctx, pod, metav1.CreateOptions{})
		return err
	}) {
		r.fail(fmt.Errorf("creating pod %s: %w", pod.Name, err))
	}
}

func (r *rig) isBound(pod string) bool {
	object, err := r.client.CoreV1().Pods(namespace).Get(r.ctx, pod, metav1.GetOptions{})
	return err == nil && object.Spec.NodeName != ""
}
