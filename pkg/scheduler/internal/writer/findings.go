package writer

import (
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
)

// ReportUnderuse sets or clears the condition of pods that underuse their GPUs.
func (w *Writer) ReportUnderuse(d action.ReportUnderuse) {
	c := condition(reasons.Underused, corev1.ConditionTrue, d.Reason, d.Message, time.Time{})
	if d.Reason == "" {
		c = condition(reasons.Underused, corev1.ConditionFalse, reasons.Cleared, "The pod is at work again, or its agent no longer says", time.Time{})
	}
	for _, pod := range d.Pods {
		w.assign(pod, w.patching(pod, func(*corev1.Pod) podPatch { return withConditions(metadata{}, c) }, "Observing", d.Reason, d.Message))
	}
}

// ReportNode records an event on a node. kubectl describe finds a node's events by its name in place of its UID.
func (w *Writer) ReportNode(report action.ReportNode) {
	if report.Quarantine != nil {
		w.setQuarantine(report.Node, *report.Quarantine)
	}
	kind, doing := corev1.EventTypeWarning, "Quarantining"
	switch report.Reason {
	case reasons.QuarantineLifted:
		kind = corev1.EventTypeNormal
	case reasons.DrainBlocked, reasons.DrainIgnored:
		doing = "Draining"
	case reasons.ManyNodesSilent, reasons.NodeBackOff:
		doing = "Observing"
	}
	node := &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: string(report.Node), UID: types.UID(report.Node)}
	// The recorder counts events on one version of an object as repeats, and keeps only the first one's text.
	node.ResourceVersion = strconv.FormatInt(time.Now().UnixNano(), 10)
	w.recorder.Eventf(node, nil, kind, string(report.Reason), doing, "%s", clip(report.Message))
}
