package inspect

import (
	"context"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

// onlyNamespace is that of a caller who may not see the cluster's gangs. What they are told names no work of another one.
// It is empty for everyone else.
type onlyNamespace string

func (v *view) confinedTo(ctx context.Context, namespace string) onlyNamespace {
	if namespace == "" {
		return ""
	}
	_, err := v.Dynamic.Resource(v1alpha1.Gangs).List(ctx, metav1.ListOptions{Limit: 1})
	if apierrors.IsForbidden(err) {
		return onlyNamespace(namespace)
	}
	return ""
}

// namedInMessage matches what workload.GangID.Qualified returns.
var namedInMessage = regexp.MustCompile(`\b(?:gang|pod) ([a-z0-9-]+)/[^\s,;:]+`)

func (own onlyNamespace) message(text string) string {
	if own == "" {
		return text
	}
	return namedInMessage.ReplaceAllStringFunc(text, func(name string) string {
		if namedInMessage.FindStringSubmatch(name)[1] == string(own) {
			return name
		}
		return "another namespace's work"
	})
}

// isOther takes a name of the form namespace/name.
func (own onlyNamespace) isOther(name string) bool { return !strings.HasPrefix(name, string(own)+"/") }

func (own onlyNamespace) hideOthers(objects *overview.Objects) {
	if own == "" {
		return
	}
	for _, gang := range objects.Gangs {
		own.hideInStatus(&gang.Status)
	}
	for _, pod := range objects.Pods {
		own.hideInConditions(pod.Status.Conditions)
	}
}

func (own onlyNamespace) hideInConditions(conditions []corev1.PodCondition) {
	for i := range conditions {
		conditions[i].Message = own.message(conditions[i].Message)
	}
}

func (own onlyNamespace) hideInStatus(status *v1alpha1.GangStatus) {
	hide := func(message, preemptor *string) {
		*message = own.message(*message)
		if own.isOther(*preemptor) {
			*preemptor = ""
		}
	}
	if waiting := status.Waiting; waiting != nil {
		waiting.Message, waiting.Victims = own.message(waiting.Message), slices.DeleteFunc(waiting.Victims, own.isOther)
	}
	if notice := status.Notice; notice != nil {
		hide(&notice.Message, &notice.For)
	}
	for i := range status.Evictions {
		hide(&status.Evictions[i].Message, &status.Evictions[i].For)
	}
	for i := range status.Attempts {
		hide(&status.Attempts[i].Message, &status.Attempts[i].For)
	}
}
