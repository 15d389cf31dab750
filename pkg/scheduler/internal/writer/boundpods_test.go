package writer

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// scriptedServer keeps the methods of the writes that it lets succeed.
type scriptedServer struct {
	status  func(*http.Request) int
	mu      sync.Mutex
	applied []string
}

func (s *scriptedServer) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	response := httptest.NewRecorder()
	response.Header().Set("Content-Type", "application/json")
	response.WriteHeader(s.status(r))
	if response.Code == http.StatusOK {
		if r.Method != http.MethodGet {
			s.applied = append(s.applied, r.Method)
		}
		response.Body.WriteString(`{"apiVersion": "v1", "kind": "Pod"}`)
	}
	return response.Result(), nil
}

func TestVictimsAreMarkedBeforeAnyIsDeleted(t *testing.T) {
	handlers := utilruntime.ErrorHandlers
	utilruntime.ErrorHandlers = nil // They pause by the real clock.
	t.Cleanup(func() { utilruntime.ErrorHandlers = handlers })
	for name, c := range map[string]struct {
		status func(r *http.Request, elapsed time.Duration) int
		want   []string
	}{
		"through an outage, and the refusals of a server that is starting": {func(_ *http.Request, elapsed time.Duration) int {
			switch {
			case elapsed < time.Minute:
				return http.StatusServiceUnavailable
			case elapsed < time.Minute+refusalPatience/2:
				return http.StatusForbidden
			}
			return http.StatusOK
		}, []string{"PATCH", "PATCH", "DELETE", "DELETE"}},
		"but for one that may not be": {func(r *http.Request, _ time.Duration) int {
			if strings.HasSuffix(r.URL.Path, "/a/status") {
				return http.StatusForbidden
			}
			return http.StatusOK
		}, []string{"PATCH", "DELETE", "DELETE"}},
		"or whose every write is the server's error": {func(r *http.Request, _ time.Duration) int {
			if strings.HasSuffix(r.URL.Path, "/a/status") {
				return http.StatusInternalServerError
			}
			return http.StatusOK
		}, []string{"PATCH", "DELETE", "DELETE"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began, pods, eviction := time.Now(), cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil), action.Eviction{Reason: reasons.Preempted}
				for _, name := range []string{"a", "b"} {
					pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(name)}}
					eviction.Pods = append(eviction.Pods, workload.Occupant(pod))
					if pods.Add(pod) != nil {
						t.Fatal("the pod has no key")
					}
				}
				server := &scriptedServer{status: func(r *http.Request) int { return c.status(r, time.Since(began)) }}
				w, err := New(&rest.Config{Transport: server, QPS: writesPerSecond, Burst: writesPerSecond}, corelisters.NewPodLister(pods), &events.FakeRecorder{}, nil)
				if err != nil {
					t.Fatal(err)
				}
				w.Evict(action.Evict{Evictions: []action.Eviction{eviction}}, func() bool { return true })
				ctx, cancel := context.WithTimeout(t.Context(), 80*time.Second)
				defer cancel()
				w.Run(ctx)
				if !slices.Equal(server.applied, c.want) {
					t.Errorf("applied %v, want %v", server.applied, c.want)
				}
			})
		})
	}
}
