package images

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

var digest = "@sha256:" + strings.Repeat("ab", 32)

func TestOn(t *testing.T) {
	node := &corev1.Node{Status: corev1.NodeStatus{Images: []corev1.ContainerImage{
		{Names: []string{"mirror.example.com/llm" + digest, "mirror.example.com/llm:v1"}},
		{Names: []string{"docker.io/library/busybox:latest"}},
	}}}
	for image, want := range map[string]bool{
		"busybox":                   true,
		"docker.io/busybox:latest":  true,
		"busybox:1.37":              false,
		"example.com/busybox":       false,
		"example.com/llm" + digest:  true,
		"llm:v2" + digest:           true,
		"mirror.example.com/llm:v1": true,
		"mirror.example.com/llm:v1@sha256:" + strings.Repeat("cd", 32): false,
		"Not an image": false,
	} {
		if got := Reference(image).On(node) != nil; got != want {
			t.Errorf("%s is on the node: %t, want %t", image, got, want)
		}
	}
}

func TestNeededAndWeights(t *testing.T) {
	volume := func(image string) corev1.Volume {
		return corev1.Volume{VolumeSource: corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: image}}}
	}
	pinned := Reference("llm" + digest)
	spec := &corev1.PodSpec{
		Volumes:        []corev1.Volume{{Name: "scratch"}, volume(string(pinned)), volume("adapter:v1")},
		InitContainers: []corev1.Container{{Image: "setup"}},
		Containers:     []corev1.Container{{Image: "main" + digest}, {Image: "setup"}, {Image: "local", ImagePullPolicy: corev1.PullNever}},
	}
	if got := Needed(spec); !slices.Equal(got, []Reference{pinned, "adapter:v1", "setup", Reference("main" + digest)}) {
		t.Errorf("it needs %v", got)
	}
	if got := Weights(spec); !slices.Equal(got, []Reference{pinned}) {
		t.Errorf("its weights are %v", got)
	}
}

func TestOutcome(t *testing.T) {
	waits := func(reason string) corev1.ContainerState {
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: "why"}}
	}
	ended := func(reason string) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: reason}}
	}
	type states = []corev1.ContainerState
	for name, test := range map[string]struct {
		states  states
		stopped string
		over    bool
		failure string
	}{
		"unseen by the kubelet":          {},
		"one still on its way":           {states: states{waits("ErrImagePull"), waits("ContainerCreating")}},
		"neither can start":              {states: states{ended("StartError"), waits("CreateContainerError")}, over: true},
		"one is denied":                  {states: states{ended("StartError"), waits("ImagePullBackOff")}, over: true, failure: "b: ImagePullBackOff: why"},
		"refused by the node":            {stopped: "OutOfpods", over: true, failure: "OutOfpods"},
		"stopped before one had arrived": {states: states{ended("StartError"), ended(neverStarted)}, stopped: "DeadlineExceeded", over: true, failure: "DeadlineExceeded"},
	} {
		pod := Pull{Images: []Reference{"a", "b"}}.Pod()
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "injected"})
		for i, state := range test.states {
			pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{Name: pod.Spec.Containers[i].Name, State: state})
		}
		if test.stopped != "" {
			pod.Status.Phase, pod.Status.Reason = corev1.PodFailed, test.stopped
		}
		if over, failure := Outcome(pod); over != test.over || failure != test.failure {
			t.Errorf("%s: over is %t and the failure %q", name, over, failure)
		}
	}
}
