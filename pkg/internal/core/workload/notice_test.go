package workload

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestExitedUnderNotice(t *testing.T) {
	const (
		running         = "{state: {running: {}}}"
		succeeded       = "{state: {terminated: {exitCode: 0}}}"
		failed          = "{state: {terminated: {exitCode: 1}}}"
		backingOff      = "{state: {waiting: {}}, lastState: {terminated: {exitCode: 1, finishedAt: '2030-01-01T09:59:00Z'}}}"
		restartedBefore = "{state: {running: {}}, lastState: {terminated: {exitCode: 1, finishedAt: '2030-01-01T09:59:59Z'}}}"
		restartedSince  = "{state: {running: {}}, lastState: {terminated: {exitCode: 1, finishedAt: '2030-01-01T10:00:00Z'}}}"
	)
	underNotice := func(containers string) *corev1.Pod {
		return parsePod(t, `metadata: {annotations: {placement.muster.dev/untracked: 'true'}}, status: {containerStatuses: [`+containers+`],
			conditions: [{type: muster.dev/Evicting, status: "True", lastTransitionTime: '2030-01-01T10:00:00Z'}]}`)
	}
	for containers, want := range map[string]bool{
		"":                               false,
		running:                          false,
		succeeded:                        false,
		restartedBefore:                  false,
		failed + "," + running:           false,
		failed:                           true,
		backingOff:                       true,
		restartedSince:                   true,
		succeeded + "," + restartedSince: true,
	} {
		if ExitedUnderNotice(underNotice(containers)) != want {
			t.Errorf("containers %s: want %v", containers, want)
		}
	}
	for name, change := range map[string]func(*corev1.Pod){
		"whose notice was withdrawn": func(pod *corev1.Pod) { pod.Status.Conditions[0].Status = corev1.ConditionFalse },
		"that its Job counts":        func(pod *corev1.Pod) { pod.Annotations = nil },
		"that is being deleted":      func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.Now()) },
	} {
		pod := underNotice(failed)
		change(pod)
		if ExitedUnderNotice(pod) {
			t.Errorf("true of a pod %s", name)
		}
	}
}
