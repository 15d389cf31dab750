package provisioning

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// These are of Cluster Autoscaler's API.
const (
	// ConsumeAnnotation names the request that a pod waits for. The autoscaler buys nothing for such a pod by itself.
	ConsumeAnnotation       = "autoscaling.x-k8s.io/consume-provisioning-request"
	olderConsumeAnnotation  = "cluster-autoscaler.kubernetes.io/consume-provisioning-request"
	failed, bookingExpired  = "Failed", "BookingExpired"
	provisioned             = "Provisioned"
	maxPodSets              = 32
	namePrefix, managedBy   = "muster-gang-", "muster-scheduler"
	managedByLabel, hashLen = "app.kubernetes.io/managed-by", 10
)

var requests = schema.GroupVersionResource{Group: "autoscaling.x-k8s.io", Version: "v1", Resource: "provisioningrequests"}

// IsOwn reports whether a request's name is one that Muster gives.
func IsOwn(name string) bool { return strings.HasPrefix(name, namePrefix) }

// provisioningRequest has the fields that Muster uses. The API's own Go module would bring in another version of Kubernetes.
type provisioningRequest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ProvisioningClassName string      `json:"provisioningClassName"`
		PodSets               []podSetRef `json:"podSets"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type podSetRef struct {
	PodTemplateRef corev1.LocalObjectReference `json:"podTemplateRef"`
	Count          int                         `json:"count"`
}

// request is the nodes that one gang asks for.
type request struct {
	// name is the same for the same pods, so that a new leader finds the last one's request.
	name    cache.ObjectName
	refusal action.Refuse
	// owner is a waiting pod, with which the request goes.
	owner   *workload.Pod
	podSets []podSet
	// declined is set once the autoscaler has failed the request, or left it unanswered or unfilled. The pods then ask one by one.
	declined bool
}

// podSet is alike pods.
type podSet struct {
	first *workload.Pod
	like  *corev1.Pod
	count int
}

// requestFor returns nil unless one request could bring the nodes. The autoscaler takes them all from one node group, and
// tries pods that it makes from templates, which have no claims of their own.
func requestFor(refusal action.Refuse, pods corelisters.PodLister) *request {
	first := slices.IndexFunc(refusal.Together, func(pod *workload.Pod) bool { return pod.Like == nil })
	if len(refusal.Together) < 2 || first < 0 {
		return nil
	}
	r := &request{refusal: refusal, owner: refusal.Together[first]}
	for _, pod := range refusal.Together {
		at := r.podSetOf(pod)
		if at < 0 {
			at, r.podSets = len(r.podSets), append(r.podSets, podSet{first: pod, like: objectOf(pod, pods)})
		}
		set := &r.podSets[at]
		if len(r.podSets) > maxPodSets || len(pod.Claims) > 0 || pod.Volumes() != set.first.Volumes() || set.like == nil {
			return nil
		}
		set.count++
	}
	hash := sha256.New()
	fmt.Fprint(hash, r.owner.UID)
	for _, set := range r.podSets {
		if asksForItself(set.like) || !selectSameNodes(&set.like.Spec, &r.podSets[0].like.Spec) {
			return nil
		}
		fmt.Fprint(hash, " ", set.first.Traits.Class, set.count)
	}
	r.name = cache.NewObjectName(r.owner.Namespace, fmt.Sprintf("%s%x", namePrefix, hash.Sum(nil)[:hashLen]))
	return r
}

func (r *request) paused() bool { return r.refusal.Reason == reasons.NewNodesUnused }

func (r *request) podSetOf(pod *workload.Pod) int {
	return slices.IndexFunc(r.podSets, func(set podSet) bool { return set.first.Traits.Class == pod.Traits.Class })
}

// objectOf returns nil for a pod that has gone.
func objectOf(pod *workload.Pod, pods corelisters.PodLister) *corev1.Pod {
	if pod.Like != nil {
		return pod.Like
	}
	object, err := pods.Pods(pod.Namespace).Get(pod.Name)
	if err != nil || object.UID != pod.UID {
		return nil
	}
	return object
}

// asksForItself is true of a pod for which someone else, such as Kueue, has made a request.
func asksForItself(pod *corev1.Pod) bool {
	name := pod.Annotations[ConsumeAnnotation]
	return name != "" && !IsOwn(name) || pod.Annotations[olderConsumeAnnotation] != ""
}

func selectSameNodes(a, b *corev1.PodSpec) bool {
	nodeAffinity := func(spec *corev1.PodSpec) *corev1.NodeAffinity {
		if spec.Affinity == nil {
			return nil
		}
		return spec.Affinity.NodeAffinity
	}
	return equality.Semantic.DeepEqual(a.NodeSelector, b.NodeSelector) && equality.Semantic.DeepEqual(nodeAffinity(a), nodeAffinity(b))
}

// objects returns the request and the templates that it refers to.
func (r *request) objects(class string) (object *provisioningRequest, templates []*corev1.PodTemplate) {
	meta := metav1.ObjectMeta{
		Namespace: r.name.Namespace, Name: r.name.Name, Labels: map[string]string{managedByLabel: managedBy},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: r.owner.Name, UID: r.owner.UID}},
	}
	object = &provisioningRequest{TypeMeta: metav1.TypeMeta{APIVersion: requests.GroupVersion().String(), Kind: "ProvisioningRequest"}, ObjectMeta: meta}
	object.Spec.ProvisioningClassName = class
	for i, set := range r.podSets {
		meta.Name = fmt.Sprint(r.name.Name, "-", i)
		templates = append(templates, &corev1.PodTemplate{ObjectMeta: meta, Template: templateOf(set.like)})
		object.Spec.PodSets = append(object.Spec.PodSets, podSetRef{corev1.LocalObjectReference{Name: meta.Name}, set.count})
	}
	return object, templates
}

// templateOf keeps what bears on scheduling. Commands and variables may hold secrets, and templates have other readers than pods.
func templateOf(pod *corev1.Pod) corev1.PodTemplateSpec {
	reduce := func(containers []corev1.Container) (reduced []corev1.Container) {
		for i, c := range containers {
			name := cmp.Or(c.Name, fmt.Sprint("container-", i))
			reduced = append(reduced, corev1.Container{Name: name, Image: cmp.Or(c.Image, "none"), Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy})
		}
		return reduced
	}
	spec := &pod.Spec
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: corev1.PodSpec{
		Containers: reduce(spec.Containers), InitContainers: reduce(spec.InitContainers), Resources: spec.Resources, Overhead: spec.Overhead,
		NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations, TopologySpreadConstraints: spec.TopologySpreadConstraints,
		HostNetwork: spec.HostNetwork, PriorityClassName: spec.PriorityClassName, Priority: spec.Priority,
		Volumes: slices.DeleteFunc(slices.Clone(spec.Volumes), func(v corev1.Volume) bool { return v.PersistentVolumeClaim == nil }),
	}}
}
