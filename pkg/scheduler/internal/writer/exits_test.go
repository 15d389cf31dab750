package writer

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"

	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// exitedGang is an API server that takes 10 ms for a request. All its pods have exited under notice, with a code that fails their Job.
type exitedGang struct{ deleted atomic.Int64 }

func (s *exitedGang) RoundTrip(r *http.Request) (*http.Response, error) {
	time.Sleep(10 * time.Millisecond)
	response := httptest.NewRecorder()
	response.Header().Set("Content-Type", "application/json")
	if r.Method == http.MethodDelete {
		s.deleted.Add(1)
	}
	if strings.Contains(r.URL.Path, "/jobs/") {
		response.Body.WriteString(`{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"uid": "train"},
  "spec": {"selector": {}, "podFailurePolicy": {"rules": [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [1]}}]}}}`)
	} else {
		fmt.Fprintf(response.Body, `{"apiVersion": "v1", "kind": "Pod", "metadata": {"uid": %q, "annotations": {%q: "true"}},
  "status": {"phase": "Failed", "conditions": [{"type": "muster.dev/Evicting", "status": "True", "lastTransitionTime": "2000-01-01T00:00:00Z"}]}}`,
			path.Base(r.URL.Path), workload.UntrackedMark)
	}
	return response.Result(), nil
}

func TestRanksThatExitTogetherAreGoneBeforeTheJobControllerLooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ranks = 256
		server, none := &exitedGang{}, corelisters.NewPodLister(cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil))
		w, err := New(&rest.Config{Transport: server, QPS: 2000, Burst: 2000}, none, &events.FakeRecorder{}, nil)
		if err != nil {
			t.Fatal(err)
		}
		owner := workload.Owner{APIVersion: "batch/v1", Kind: "Job", Name: "train", UID: "train"}
		for rank := range ranks {
			name := fmt.Sprint("train-", rank)
			w.RemoveExited(&workload.Pod{Namespace: "team", Name: name, UID: types.UID(name), Owner: owner})
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second) // The Job controller gathers the changes to its pods for that long.
		defer cancel()
		w.Run(ctx)
		if deleted := server.deleted.Load(); deleted != ranks {
			t.Errorf("%d of %d pods were deleted in time", deleted, ranks)
		}
		// A reflector that is stopped does not wait for its list. Time stands still once the test returns, so let the
		// server answer first.
		time.Sleep(time.Second)
	})
}
