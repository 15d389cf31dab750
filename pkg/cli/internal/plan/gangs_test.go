package plan

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

// serveGangs has the cluster read its Gang objects from a server that answers with that status.
func (s *testCluster) serveGangs(status int, gangs ...v1alpha1.Gang) error {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		if err := json.NewEncoder(w).Encode(v1alpha1.GangList{Items: gangs}); err != nil {
			s.t.Error(err)
		}
	}))
	s.t.Cleanup(server.Close)
	s.client = kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL})
	return s.readGangs(s.t.Context())
}

// waitingGang adds a gang of one pod of 8 GPUs, and returns its object.
func (s *testCluster) waitingGang(name string, created time.Time, handover v1alpha1.Handover) v1alpha1.Gang {
	pod := s.pod(name+"-0", "", "default", 8)
	pod.CreationTimestamp.Time, pod.Annotations[string(keys.Gang)], pod.Annotations[string(keys.GangSize)] = created, name, "1"
	gang := v1alpha1.Gang{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name}}
	gang.Status.Subject.Name, gang.Status.Pods.Pending, gang.Status.Handover = name, 1, handover
	return gang
}

func TestAStoredAgeInLineDecidesWhoStarts(t *testing.T) {
	const older, evicted = "gang team/older would start now", "gang team/evicted would start now"
	for name, tc := range map[string]struct {
		status   int
		reserved bool
		want     []string
	}{
		"listed":            {http.StatusOK, false, []string{evicted}},
		"with reservations": {http.StatusOK, true, []string{evicted}},
		"no CRD":            {http.StatusNotFound, false, []string{older}},
		"forbidden":         {http.StatusForbidden, false, []string{older, "Note: You may not list gangs.muster.dev"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTestCluster(t, 1, queueText("default", "limit: {gpu: 0}"))
			handover := v1alpha1.Handover{CarryOvers: []v1alpha1.CarryOver{{Since: s.ago}}}
			if tc.reserved {
				handover.ReservedSince = s.ago
			}
			err := s.serveGangs(tc.status,
				s.waitingGang("older", time.Now().Add(-10*time.Minute), v1alpha1.Handover{}),
				s.waitingGang("evicted", time.Now().Add(-time.Minute), handover))
			if err != nil {
				t.Fatal(err)
			}
			s.expect(queueText("default", "limit: {gpu: 8}"), tc.want...)
		})
	}
}

func TestAFailureToListGangsIsAnError(t *testing.T) {
	expectError(t, "a server that fails", newTestCluster(t, 1, "").serveGangs(http.StatusInternalServerError), "listing gangs.muster.dev")
}
