package prefetch

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload/images"
)

const (
	sweepEvery = 10 * time.Minute
	// commandMargin is how long past a pod's deadline a muster prefetch that still runs may take to delete it.
	commandMargin = time.Minute
)

// removeAbandoned deletes the pods of a muster prefetch that was killed. They have no owner, so nothing else would.
// What fails is left for the next sweep.
func (p *Puller) removeAbandoned(ctx context.Context) {
	pods, err := p.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		LabelSelector:   fmt.Sprintf("%s=%s", keys.Prefetch, images.ByCommand),
		FieldSelector:   "spec.schedulerName=" + images.PullerName,
		ResourceVersion: "0", // The API server's cache will do.
	})
	if err != nil {
		klog.FromContext(ctx).V(2).Info("The pods of muster prefetch were not listed", "cause", err)
		return
	}
	for i := range pods.Items {
		if pod := &pods.Items[i]; abandoned(pod) {
			p.remove(ctx, pod)
		}
	}
}

// abandoned goes by the pod's deadline, which is the command's --timeout.
func abandoned(pod *corev1.Pod) bool {
	deadline := pod.Spec.ActiveDeadlineSeconds
	return deadline != nil && time.Since(pod.CreationTimestamp.Time) > time.Duration(*deadline)*time.Second+commandMargin
}
