package images

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

// Sender is who made a pull pod, and so who removes it. It is the value of the label keys.Prefetch.
type Sender string

// The senders.
const (
	ByScheduler Sender = "scheduler"
	ByCommand   Sender = "command"
)

// PullerName starts the name of every pull pod, and is its scheduler name, which nobody serves and nobody can edit.
const PullerName = "muster-prefetch"

const (
	// noProgram cannot be executed. The runtime supplies it, so no image can put a program in its place.
	noProgram = "/dev/null"
	nobody    = 65534
	// containerPrefix tells our containers from any that a webhook adds.
	containerPrefix = "pull-"
)

// Pull asks one node's kubelet for images.
type Pull struct {
	types.NamespacedName
	Sender Sender
	Node   types.NodeName
	Images []Reference
	// Within is how long the kubelet may try.
	Within time.Duration

	// The registry sees the credentials of Secrets, and any that the node's providers derive from Account.
	Account     string
	Secrets     []corev1.LocalObjectReference
	Tolerations []corev1.Toleration
	// RuntimeClass can decide where the runtime unpacks an image.
	RuntimeClass *string
}

// Pod returns a pod that pulls the images and runs nothing: each of its containers fails to start, after its pull.
//
// The image of a volume gets a container too. The kubelet makes the same request of the runtime for both,
// and this way it reports on each image, needs no other to run, and needs no feature gate.
func (p Pull) Pod() *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name, Labels: map[string]string{string(keys.Prefetch): string(p.Sender)}},
		Spec: corev1.PodSpec{
			NodeName:                      string(p.Node),
			SchedulerName:                 PullerName,
			RestartPolicy:                 corev1.RestartPolicyNever,
			ActiveDeadlineSeconds:         new(int64(math.Ceil(p.Within.Seconds()))),
			TerminationGracePeriodSeconds: new(int64(0)),
			ServiceAccountName:            p.Account,
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
			ImagePullSecrets:              p.Secrets,
			Tolerations:                   p.Tolerations,
			RuntimeClassName:              p.RuntimeClass,
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), RunAsUser: new(int64(nobody)), RunAsGroup: new(int64(nobody)),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		},
	}
	var zero resource.Quantity
	for i, image := range p.Images {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
			Name:            fmt.Sprint(containerPrefix, i),
			Image:           string(image),
			ImagePullPolicy: corev1.PullIfNotPresent,
			Command:         []string{noProgram},
			// CUDA images ask NVIDIA's runtime for every GPU.
			Env: []corev1.EnvVar{{Name: "NVIDIA_VISIBLE_DEVICES", Value: "void"}},
			// Zeros keep a LimitRange's defaults out, and satisfy a ResourceQuota that wants figures.
			Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: zero, corev1.ResourceMemory: zero, corev1.ResourceEphemeralStorage: zero},
				Limits:   corev1.ResourceList{corev1.ResourceCPU: zero, corev1.ResourceMemory: zero},
			},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
				Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		})
	}
	return pod
}

// IsPull reports whether the pod is that of a Pull.
func IsPull(pod *corev1.Pod) bool { return pod.Spec.SchedulerName == PullerName }

// The reasons for which a kubelet keeps a container waiting: because of its pull, and after it.
var (
	pullFaults  = []string{"ErrImagePull", "ImagePullBackOff", "ImageInspectError", "InvalidImageName", "RegistryUnavailable", "SignatureValidationFailed"}
	startFaults = []string{"CreateContainerConfigError", "PreCreateHookError", "CreateContainerError", "PreStartHookError", "RunContainerError"}
)

// neverStarted is the reason with which a kubelet ends the waiting containers of a pod that it stops.
const neverStarted = "ContainerStatusUnknown"

// Outcome reads the pod of a Pull. It is over once every image has arrived or failed once, and then failure says which failed, if any.
func Outcome(pod *corev1.Pod) (over bool, failure string) {
	var failures []string
	for _, container := range pod.Spec.Containers {
		if !strings.HasPrefix(container.Name, containerPrefix) {
			continue
		}
		var state corev1.ContainerState
		if at := slices.IndexFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == container.Name }); at >= 0 {
			state = pod.Status.ContainerStatuses[at].State
		}
		switch waiting := state.Waiting; {
		case state.Running != nil, state.Terminated != nil && state.Terminated.Reason != neverStarted:
		case waiting != nil && slices.Contains(startFaults, waiting.Reason):
		case waiting != nil && slices.Contains(pullFaults, waiting.Reason):
			failures = append(failures, fmt.Sprintf("%s: %s: %s", container.Image, waiting.Reason, waiting.Message))
		case pod.Status.Phase == corev1.PodFailed:
			return true, strings.TrimSuffix(cmp.Or(pod.Status.Reason, "the kubelet stopped the pod")+": "+pod.Status.Message, ": ")
		default:
			return false, ""
		}
	}
	return true, strings.Join(failures, "; ")
}
