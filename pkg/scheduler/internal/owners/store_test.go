package owners

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	discoveryfake "k8s.io/client-go/discovery/fake"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
	"github.com/muster-scheduler/muster/pkg/internal/kube/translation"
)

var (
	jobs   = schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}
	member = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "train-0", UID: "pod"}}
	toJob  = kinds.Reference{GroupKind: schema.GroupKind{Group: "batch", Kind: "Job"}, Versions: []string{"v1"}, Namespace: "team", Name: "train", UID: "first"}
)

// fixture is a store on a fake API server that serves Jobs, in virtual time.
type fixture struct {
	*Store
	t         *testing.T
	client    *dynamicfake.FakeDynamicClient
	forbidden atomic.Bool
	callbacks atomic.Int32
}

func withStore(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, client: dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), map[schema.GroupVersionResource]string{jobs: "JobList"})}
		f.client.PrependReactor("list", "jobs", func(clienttesting.Action) (bool, runtime.Object, error) {
			return f.forbidden.Load(), nil, apierrors.NewForbidden(jobs.GroupResource(), "", errors.New("no role"))
		})
		served := &discoveryfake.FakeDiscovery{Fake: &clienttesting.Fake{Resources: []*metav1.APIResourceList{
			{GroupVersion: "batch/v1", APIResources: []metav1.APIResource{{Name: "jobs/status", Kind: "Job"}, {Name: "jobs", Kind: "Job", Namespaced: true}}},
		}}}
		ctx, stop := context.WithCancel(t.Context())
		fields := func(schema.GroupKind) [][]string { return [][]string{{"spec", "parallelism"}} }
		f.Store = New(ctx, f.client, served, nil, fields, func(*corev1.Pod) { f.callbacks.Add(1) }, func(types.UID) {})
		defer func() {
			stop()
			time.Sleep(retryAfter)
		}()
		test(f)
	})
}

func (f *fixture) putJob(uid types.UID, parallelism, active int64) {
	job := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "batch/v1", "kind": "Job", "metadata": map[string]any{"namespace": "team", "name": "train", "uid": string(uid)},
		"spec": map[string]any{"parallelism": parallelism}, "status": map[string]any{"active": active},
	}}
	err := f.client.Tracker().Update(jobs, job, "team")
	if apierrors.IsNotFound(err) {
		err = f.client.Tracker().Create(jobs, job, "team")
	}
	if err != nil {
		f.t.Fatal(err)
	}
}

// answer asks as the scheduler does: again after each callback, until the answer is no longer pending.
func (f *fixture) answer(pod *corev1.Pod, ref kinds.Reference) (*kinds.Object, error) {
	f.t.Helper()
	for {
		object, err := f.For(pod)(ref)
		if !errors.Is(err, kinds.ErrPending) {
			f.calledBack()
			return object, err
		}
		if !f.calledBack() {
			f.t.Fatalf("the answer about %s is pending, and the pod is not called back", ref.Kind)
		}
	}
}

// calledBack reports whether that has happened since the last call, or does within a second.
func (f *fixture) calledBack() bool {
	time.Sleep(time.Second)
	return f.callbacks.Swap(0) > 0
}

func TestAPodIsCalledBackOnlyForFieldsThatAreRead(t *testing.T) {
	withStore(t, func(f *fixture) {
		f.putJob("first", 2, 0)
		if job, err := f.answer(member, toJob); err != nil || job.UID != "first" {
			f.t.Fatalf("got %v, %v", job, err)
		}
		f.putJob("first", 2, 1)
		if f.calledBack() {
			f.t.Error("a change of status has called the pod back")
		}
		f.putJob("first", 3, 1)
		if !f.calledBack() {
			f.t.Error("a change of size has not called the pod back")
		}
		f.Forget(member.UID)
		f.putJob("first", 4, 1)
		if f.calledBack() {
			f.t.Error("a pod that has gone is called back")
		}
	})
}

func TestAnOwnerThatTheWatchHasYetToShowIsNotMissing(t *testing.T) {
	withStore(t, func(f *fixture) {
		f.client.PrependWatchReactor("jobs", clienttesting.DefaultWatchReactor(apiwatch.NewFake(), nil))
		if _, err := f.For(member)(toJob); !errors.Is(err, kinds.ErrPending) {
			f.t.Fatalf("got %v before the watch has begun", err)
		}
		time.Sleep(time.Second)
		f.putJob("first", 2, 0)
		for range 10 {
			if _, err := f.For(member)(toJob); !errors.Is(err, kinds.ErrPending) {
				f.t.Fatalf("got %v", err)
			}
			time.Sleep(patience)
		}
	})
}

func TestALaterObjectOfTheSameNameIsNotTheOwner(t *testing.T) {
	withStore(t, func(f *fixture) {
		f.putJob("second", 2, 0)
		if job, err := f.answer(member, toJob); !errors.Is(err, translation.ErrMissing) {
			f.t.Errorf("got %v, %v", job, err)
		}
	})
}

func TestARightThatIsGrantedLaterIsNoticed(t *testing.T) {
	withStore(t, func(f *fixture) {
		f.putJob("first", 2, 0)
		f.forbidden.Store(true)
		if _, err := f.answer(member, toJob); err == nil || !strings.Contains(err.Error(), "may not get, list and watch jobs.batch") {
			f.t.Fatalf("without the right, got %v", err)
		}
		f.forbidden.Store(false)
		time.Sleep(retryAfter)
		if !f.calledBack() {
			f.t.Error("the pod is not called back")
		}
		if _, err := f.answer(member, toJob); err != nil {
			f.t.Errorf("with the right, got %v", err)
		}
	})
}

func TestOneNamespacesUnknownKindsHarmNoOther(t *testing.T) {
	withStore(t, func(f *fixture) {
		f.putJob("first", 2, 0)
		noisy := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "noisy", Name: "p", UID: "noisy"}}
		for i := range maxUnreadable + 1 {
			ref := kinds.Reference{GroupKind: schema.GroupKind{Group: "example.com", Kind: fmt.Sprint("Kind", i)}, Versions: []string{"v1"}, Namespace: "noisy", Name: "x"}
			_, err := f.answer(noisy, ref)
			if err == nil || strings.Contains(err.Error(), "is not looked for") != (i == maxUnreadable) {
				f.t.Fatalf("kind number %d gives %v", i+1, err)
			}
		}
		if _, err := f.answer(member, toJob); err != nil {
			f.t.Errorf("another namespace gets %v", err)
		}
	})
}
