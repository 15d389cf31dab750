package cluster

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-scheduler/muster/test/binaries"
)

// simulated starts the annotations that tell the sandbox's kubelet what to act out.
const simulated = "sandbox.muster.dev/"

// sandbox is muster-sandbox, on the kube-apiserver that MUSTER_APISERVER names, if any.
type sandbox struct {
	client     kubernetes.Interface
	kubeconfig string
}

func startSandbox(t *testing.T) cluster {
	noNodes := filepath.Join(t.TempDir(), "nodes.csv")
	check(t, os.WriteFile(noNodes, []byte("name\n"), 0o600))
	args := []string{"up", "--nodes", noNodes, "--default-scheduler", "--apiserver", os.Getenv("MUSTER_APISERVER")}
	client, kubeconfig := binaries.Connect(t, binaries.Sandbox(t, t.TempDir(), new(bytes.Buffer), args...))
	return sandbox{client, kubeconfig}
}

func (s sandbox) connect() (kubernetes.Interface, string) { return s.client, s.kubeconfig }

func (s sandbox) addNode(ctx context.Context, name string, labels map[string]string) (node, error) {
	room := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourceMemory: resource.MustParse("16Gi"), corev1.ResourcePods: resource.MustParse("110"),
		gpuResource: *resource.NewQuantity(gpusPerNode, resource.DecimalSI),
	}
	object := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Status: corev1.NodeStatus{Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now()},
		}},
	}
	_, err := s.client.CoreV1().Nodes().Create(ctx, object, metav1.CreateOptions{})
	return sandboxNode{s.client, name}, err
}

// runs goes by the pod's status, because no container exists.
func (s sandbox) runs(ctx context.Context, pod *corev1.Pod) (bool, error) {
	now, err := s.client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && now.UID == pod.UID && containerRuns(now), err
}

type sandboxNode struct {
	client kubernetes.Interface
	name   string
}

func (n sandboxNode) killKubelet(ctx context.Context) error {
	return n.annotate(ctx, "kubelet", `"dead"`)
}

func (n sandboxNode) restartKubelet(ctx context.Context) error {
	return n.annotate(ctx, "kubelet", "null")
}

func (n sandboxNode) rejectPods(ctx context.Context) error {
	return n.annotate(ctx, "rejects", `"`+rejection+`"`)
}

func (n sandboxNode) annotate(ctx context.Context, key, jsonValue string) error {
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %s}}}`, simulated+key, jsonValue)
	_, err := n.client.CoreV1().Nodes().Patch(ctx, n.name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
