package driver

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// watchOthersPending reports the pods that wait for other schedulers, which kube-scheduler passes over.
func (d *driver) watchOthersPending(pods cache.SharedInformer) error {
	report := func(object any) {
		if last, missed := object.(cache.DeletedFinalStateUnknown); missed {
			object = last.Obj
		}
		if pod, ok := object.(*corev1.Pod); ok && pod.Spec.NodeName == "" && !d.scheduler.Serves(pod) {
			d.inbox.PodChanged(pod)
		}
	}
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: report, DeleteFunc: report, UpdateFunc: func(oldObject, object any) {
		old, _ := oldObject.(*corev1.Pod)
		pod, _ := object.(*corev1.Pod)
		if old.UID != pod.UID || old.Status.NominatedNodeName != pod.Status.NominatedNodeName || len(old.Spec.SchedulingGates) != len(pod.Spec.SchedulingGates) {
			report(old)
			report(pod)
		}
	}})
	return err
}

// otherPendingEvents leaves out a pod with gates, which no scheduler may place yet.
func otherPendingEvents(pod *corev1.Pod) []event.Event {
	if len(pod.Spec.SchedulingGates) > 0 {
		return nil
	}
	return []event.Event{event.OtherPodPending{Pod: workload.Occupant(pod), Nominated: types.NodeName(pod.Status.NominatedNodeName)}}
}
