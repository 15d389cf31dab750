package driver

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/rules"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/estimator"
)

func (d *driver) newEstimator() *estimator.Estimator {
	selector := rules.NodeSelector(func(pod *workload.Pod) *corev1.Pod {
		object, _ := d.pods.Pods(pod.Namespace).Get(pod.Name) // It is nil if the pod has gone.
		return object
	})
	return estimator.New(selector, func(events ...event.Event) {
		d.inbox.post(func(n *news) { n.events = append(n.events, events...) })
	})
}
