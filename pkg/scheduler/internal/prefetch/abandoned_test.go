package prefetch

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/muster-scheduler/muster/pkg/internal/core/workload/images"
)

func TestOnlyThePodsOfACommandThatHasTimedOutAreRemoved(t *testing.T) {
	pod := func(name string, sender images.Sender, age time.Duration) runtime.Object {
		pod := images.Pull{Sender: sender, Within: time.Hour}.Pod()
		pod.Namespace, pod.Name, pod.CreationTimestamp = "team", name, metav1.NewTime(time.Now().Add(-age))
		return pod
	}
	client := fake.NewClientset(
		pod("abandoned", images.ByCommand, 2*time.Hour), pod("awaited", images.ByCommand, time.Hour), pod("schedulers", images.ByScheduler, 2*time.Hour))
	(&Puller{client: client}).removeAbandoned(t.Context())

	pods, err := client.CoreV1().Pods("team").List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var left []string
	for _, pod := range pods.Items {
		left = append(left, pod.Name)
	}
	slices.Sort(left)
	if want := []string{"awaited", "schedulers"}; !slices.Equal(left, want) {
		t.Errorf("left %v, want %v", left, want)
	}
}
