package record

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestUsersAreRecorded(t *testing.T) {
	h := twoNodes().list(
		life{name: "a", ended: 9, keys: "muster.dev/user=@李雷 muster.dev/time-limit=1m", owner: "Job own"},
		life{name: "b", created: 1, started: 1, ended: 9, owner: "Job filled"},
		life{name: "c", created: 2, started: 2, ended: 9, owner: "Job malformed"},
	)
	for name, user := range map[string]string{"own": "alice", "filled": "bob@example.com", "malformed": "a\x1bb"} {
		h.takeJob(readSubmission(&batchv1.Job{ObjectMeta: metav1.ObjectMeta{UID: types.UID("uid-" + name), Annotations: map[string]string{"muster.dev/user": user}}}), news{})
	}
	expect(t, h, "user,queue,runtime", "ns/own,0,9,1,1,0,0,,0,'@李雷,ns,60 ns/filled,1,8,1,1,0,0,,0,bob@example.com,ns, ns/malformed,2,7,1,1,0,0,,0,ns,ns,", "")
}

func TestNamespacesThatShareAQueueAreItsUsers(t *testing.T) {
	const inLab = "muster.dev/queue=lab"
	h := twoNodes().list(life{name: "a", ended: 9, keys: inLab})
	expect(t, h, "queue", "ns/a,0,9,1,1,0,0,,0,lab", "")
	h.list(life{name: "b", created: 1, started: 1, ended: 9, keys: inLab, change: func(pod *corev1.Pod) { pod.Namespace = "other" }})
	expect(t, h, "user,queue", "ns/a,0,9,1,1,0,0,,0,ns,lab other/b,1,8,1,1,0,0,,0,other,lab", "")
}
