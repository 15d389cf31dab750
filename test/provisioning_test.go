package e2e

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

var provisioningRequest = peerKind{"autoscaling.x-k8s.io/v1", "ProvisioningRequest", "Namespaced"}

const consumesRequest = "autoscaling.x-k8s.io/consume-provisioning-request"

func (c *cluster) requests() []unstructured.Unstructured {
	c.t.Helper()
	list, err := c.dynamic.Resource(provisioningRequest.resource()).Namespace(c.namespace).List(c.t.Context(), metav1.ListOptions{})
	check(c.t, err)
	return list.Items
}

// expectRequest waits for the namespace's one request, which every pod of the gang must name. It must ask for that many of them.
func (c *cluster) expectRequest(gang string, pods int) (request unstructured.Unstructured) {
	c.t.Helper()
	eventually(c.t, "the pods of "+gang+" name the only request", func() bool {
		all := c.requests()
		if len(all) != 1 {
			return false
		}
		request = all[0]
		return !slices.ContainsFunc(c.pods(gang), func(pod corev1.Pod) bool { return pod.Annotations[consumesRequest] != request.GetName() })
	})
	want := fmt.Sprintf("map[podSets:[map[count:%d podTemplateRef:map[name:%s-0]]] provisioningClassName:best-effort-atomic-scale-up.autoscaling.x-k8s.io]", pods, request.GetName())
	if got := fmt.Sprint(request.Object["spec"]); got != want {
		c.t.Errorf("the request is\n%s\nwant\n%s", got, want)
	}
	template, err := c.client.CoreV1().PodTemplates(c.namespace).Get(c.t.Context(), request.GetName()+"-0", metav1.GetOptions{})
	check(c.t, err)
	if got, want := template.Template.Spec.Containers[0].Resources, c.pods(gang)[0].Spec.Containers[0].Resources; !equality.Semantic.DeepEqual(got, want) {
		c.t.Errorf("the template asks for %v, and the pods for %v", got, want)
	}
	return request
}

func (c *cluster) expectNoRequest() {
	c.t.Helper()
	eventually(c.t, "no request or template is left, and no waiting pod names one", func() bool {
		templates, err := c.client.CoreV1().PodTemplates(c.namespace).List(c.t.Context(), metav1.ListOptions{})
		names := func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" && pod.Annotations[consumesRequest] != "" }
		return err == nil && len(templates.Items)+len(c.requests()) == 0 && !slices.ContainsFunc(c.pods(""), names)
	})
}

// setCondition answers a request as Cluster Autoscaler would.
func (c *cluster) setCondition(request unstructured.Unstructured, condition string) {
	c.t.Helper()
	patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": %q, "status": "True", "reason": "Test", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"}]}}`, condition)
	requests := c.dynamic.Resource(provisioningRequest.resource()).Namespace(c.namespace)
	_, err := requests.Patch(c.t.Context(), request.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	if apierrors.IsNotFound(err) { // The definition has no such subresource.
		_, err = requests.Patch(c.t.Context(), request.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
	}
	check(c.t, err)
}

func testProvisioningRequests(c *cluster) {
	c.schedule("")
	c.submit(gang{name: "j", pods: 4, size: "4", gpus: 8}, gang{name: "j", first: 4, pods: 1, size: "4", gpus: 8}, gang{name: "alone", pods: 1, gpus: 8})
	first := c.expectRequest("j", 4)
	c.setCondition(first, "BookingExpired")
	eventually(c.t, "the gang asks again", func() bool {
		all := c.requests()
		return len(all) == 1 && all[0].GetUID() != first.GetUID()
	})
	c.setCondition(c.expectRequest("j", 4), "Failed")
	c.expectNoRequest()

	c.submit(gang{name: "next", pods: 2, gpus: 1, spec: urgent})
	c.expectRequest("next", 2)
	c.node("bought")
	c.bound("next", 2)
	c.expectNoRequest()
}
