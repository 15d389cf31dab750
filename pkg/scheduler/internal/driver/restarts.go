package driver

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// watchRestarts looks for the pods that answer a notice by exiting and never end, because their kubelet restarts them.
// Like correctTracking, it does not wait for the scheduling goroutine.
func (d *driver) watchRestarts(pods cache.SharedInformer) error {
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, object any) {
		pod, ok := object.(*corev1.Pod)
		if ok && d.leads.Load() && d.scheduler.Serves(pod) && workload.ExitedUnderNotice(pod) {
			d.writer.RemoveExited(workload.Member(pod))
		}
	}})
	return err
}
