package publisher

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/client/clientset/versioned/fake"
)

var (
	errNoCRD    = apierrors.NewGenericServerResponse(404, "post", v1alpha1.Gangs.GroupResource(), "", "404 page not found", 0, true)
	errNoRights = apierrors.NewForbidden(v1alpha1.Gangs.GroupResource(), "", errors.New("no role allows it"))
	errDown     = apierrors.NewServiceUnavailable("down")

	train   = types.NamespacedName{Namespace: "vision", Name: "train"}
	queued  = v1alpha1.GangStatus{Phase: v1alpha1.GangQueued, Waiting: &v1alpha1.Waiting{Code: "NotEnoughGPUs"}}
	running = v1alpha1.GangStatus{Phase: v1alpha1.GangRunning}
)

// rig is a publisher on fake clients. It needs the virtual time of synctest.
type rig struct {
	*Publisher
	t      *testing.T
	server *fake.Clientset
	lists  *dynamicfake.FakeDynamicClient
	log    strings.Builder

	faultMu sync.Mutex
	fault   func(clienttesting.Action) error
}

func newRig(t *testing.T, listed ...runtime.Object) *rig {
	r := &rig{t: t, server: fake.NewSimpleClientset()}
	r.lists = dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), map[schema.GroupVersionResource]string{v1alpha1.Gangs: "GangList"}, listed...)
	r.Publisher = newPublisher(r.server.MusterV1alpha1(), r.lists)
	t.Cleanup(r.queue.ShutDown)
	r.fail(nil)
	inject := func(action clienttesting.Action) (bool, runtime.Object, error) {
		r.faultMu.Lock()
		defer r.faultMu.Unlock()
		err := r.fault(action)
		return err != nil, nil, err
	}
	r.server.PrependReactor("*", "*", inject)
	r.lists.PrependReactor("*", "*", inject)
	return r
}

func (r *rig) failWhere(fault func(clienttesting.Action) error) {
	r.faultMu.Lock()
	defer r.faultMu.Unlock()
	r.fault = fault
}

func (r *rig) fail(err error) { r.failWhere(func(clienttesting.Action) error { return err }) }

func (r *rig) start() {
	go r.Run(klog.NewContext(r.t.Context(), textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&r.log)))))
}

// requests lets that time pass, and returns the requests since the last call.
func (r *rig) requests(after time.Duration) (made []string) {
	time.Sleep(after)
	synctest.Wait()
	for _, action := range r.server.Actions() {
		made = append(made, strings.TrimSuffix(action.GetVerb()+" "+action.GetNamespace()+"/"+action.GetSubresource(), "/"))
	}
	r.server.ClearActions()
	return made
}

func (r *rig) expectRequests(want ...string) {
	r.t.Helper()
	if diff := cmp.Diff(want, r.requests(time.Hour)); diff != "" {
		r.t.Errorf("requests (-want +got):\n%s", diff)
	}
}

type statuses map[types.NamespacedName]v1alpha1.GangStatus

func (r *rig) statuses() statuses {
	list, err := r.server.Tracker().List(v1alpha1.Gangs, v1alpha1.GroupVersion.WithKind("Gang"), metav1.NamespaceAll)
	if err != nil {
		r.t.Fatal(err)
	}
	got := statuses{}
	for _, gang := range list.(*v1alpha1.GangList).Items {
		got[types.NamespacedName{Namespace: gang.Namespace, Name: gang.Name}] = gang.Status
	}
	return got
}

// expectSettled also checks that nothing is left in memory but the names of the objects.
func (r *rig) expectSettled(want statuses) {
	r.t.Helper()
	if diff := cmp.Diff(want, r.statuses()); diff != "" {
		r.t.Errorf("objects (-want +got):\n%s", diff)
	}
	if pending, _ := r.Writes(); pending != 0 || r.stored.Len() != len(want) {
		r.t.Errorf("%d changes are pending, and %d objects believed stored", pending, r.stored.Len())
	}
}

func (r *rig) setMany(namespace string, count int) statuses {
	set := statuses{}
	for i := range count {
		name := types.NamespacedName{Namespace: namespace, Name: fmt.Sprint("trial-", i)}
		set[name] = queued
		r.Set(name, queued)
	}
	return set
}

func TestRequestsOverAnObjectsLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.Set(train, running)
		r.Set(train, queued)
		r.start()
		r.expectRequests("create vision", "patch vision/status")
		r.expectSettled(statuses{train: queued})

		r.Set(train, running)
		r.expectRequests("patch vision/status")
		r.expectSettled(statuses{train: running})

		t.Log("Someone deletes it, and its next change puts it back.")
		if err := r.server.Tracker().Delete(v1alpha1.Gangs, train.Namespace, train.Name); err != nil {
			t.Fatal(err)
		}
		r.Set(train, queued)
		r.expectRequests("patch vision/status", "create vision", "patch vision/status")
		r.expectSettled(statuses{train: queued})

		r.Delete(train)
		r.expectRequests("delete vision")
		r.expectSettled(statuses{})
	})
}

func TestNamespacesTakeTurns(t *testing.T) {
	queue := newQueue()
	defer queue.ShutDown()
	for _, text := range strings.Fields("a/1 a/2 a/3 a/1 b/1 c/1 b/2") {
		queue.Add(types.NamespacedName{Namespace: text[:1], Name: text[2:]})
	}
	var order []string
	for queue.Len() > 0 {
		name, _ := queue.Get()
		order = append(order, name.String())
	}
	if diff := cmp.Diff(strings.Fields("a/1 b/1 c/1 a/2 b/2 a/3"), order); diff != "" {
		t.Error(diff)
	}
}

func TestAnOutageCostsLittleAndLosesNothing(t *testing.T) {
	for name, outage := range map[string]error{"no CRD": errNoCRD, "no rights": errNoRights, "no server": errDown} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const seconds = 150
				r := newRig(t)
				r.fail(outage)
				r.start()
				want := r.setMany("vision", 200)
				for name := range r.setMany("brief", 200) {
					r.Delete(name)
				}
				made := len(r.requests(seconds * time.Second))
				if most := outageAfter + workers*(seconds+1); made > most {
					t.Errorf("%d requests, want at most %d", made, most)
				}
				if pending, failed := r.Writes(); pending != len(want) || failed != made {
					t.Errorf("%d pending and %d failed, want %d and %d", pending, failed, len(want), made)
				}
				if lines := strings.Count(r.log.String(), "\n"); lines != 3 {
					t.Errorf("want a line a minute, got:\n%s", &r.log)
				}
				r.fail(nil)
				r.requests(lastRetry + outagePause)
				r.expectSettled(want)
			})
		})
	}
}

func TestOneTenantsRefusalsDoNotDelayAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.failWhere(func(action clienttesting.Action) error {
			if action.GetNamespace() == "over-quota" {
				return errNoRights
			}
			return nil
		})
		r.start()
		r.setMany("over-quota", 2000)
		r.requests(time.Minute)
		want := r.setMany("vision", 100)
		r.requests(outagePause)
		if diff := cmp.Diff(want, r.statuses()); diff != "" {
			t.Error(diff)
		}
	})
}

func TestWhatIsNotTriedAgain(t *testing.T) {
	terminating := apierrors.NewForbidden(v1alpha1.Gangs.GroupResource(), train.Name, errors.New("it is being terminated"))
	terminating.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}
	for name, test := range map[string]struct {
		err      error
		status   v1alpha1.GangStatus
		requests []string
		failures int
	}{
		"a terminating namespace":  {terminating, queued, []string{"create vision"}, 0},
		"a namespace that is gone": {apierrors.NewNotFound(corev1.Resource("namespaces"), "vision"), queued, []string{"create vision"}, 0},
		"too large":                {apierrors.NewRequestEntityTooLargeError("3 MB"), queued, []string{"create vision"}, 1},
		"not a number":             {nil, v1alpha1.GangStatus{GPUs: v1alpha1.GangGPUs{Total: math.NaN()}}, nil, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t)
				r.fail(test.err)
				r.start()
				r.Set(train, test.status)
				r.expectRequests(test.requests...)
				r.expectSettled(statuses{})
				if _, failed := r.Writes(); failed != test.failures {
					t.Errorf("%d failures, want %d", failed, test.failures)
				}
			})
		})
	}
}

func TestTheLatestChangeIsWhatIsStored(t *testing.T) {
	type step struct {
		name    types.NamespacedName
		deletes bool
		// failing is the verb that fails from this step on.
		failing string
		wait    time.Duration
	}
	steps := rapid.SliceOf(rapid.Custom(func(t *rapid.T) step {
		of := func(values ...string) string { return rapid.SampledFrom(values).Draw(t, "") }
		return step{
			types.NamespacedName{Namespace: of("a", "b"), Name: of("x", "y")}, rapid.Bool().Draw(t, "deletes"), of("", "create", "patch", "delete"),
			rapid.SampledFrom([]time.Duration{0, time.Millisecond, firstRetry}).Draw(t, "wait"),
		}
	}))
	for seed := range 200 {
		synctest.Test(t, func(t *testing.T) {
			r, want := newRig(t), statuses{}
			r.start()
			for i, s := range steps.Example(seed) {
				r.failWhere(func(action clienttesting.Action) error {
					if action.GetVerb() == s.failing {
						return errDown
					}
					return nil
				})
				if s.deletes {
					delete(want, s.name)
					r.Delete(s.name)
				} else {
					want[s.name] = v1alpha1.GangStatus{Priority: int32(i + 1)}
					r.Set(s.name, want[s.name])
				}
				time.Sleep(s.wait)
			}
			r.fail(nil)
			r.requests(lastRetry + outagePause)
			r.expectSettled(want)
			if t.Failed() {
				t.Logf("seed %d", seed)
			}
		})
	}
}

func storedGang(name string, status map[string]any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": v1alpha1.GroupVersion.String(), "kind": "Gang", "metadata": map[string]any{"namespace": "vision", "name": name}, "status": status,
	}}
}

func TestLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t,
			storedGang("garbled", map[string]any{"handover": map[string]any{"probation": map[string]any{"least": "a while"}}}),
			storedGang("train", map[string]any{"phase": "Running", "gpus": map[string]any{"total": int64(8)}}))
		gangs, err := r.Load(t.Context())
		if err != nil || len(gangs) != 1 || gangs[0].Name != "train" || gangs[0].Status.GPUs.Total != 8 {
			t.Fatalf("got %v, %v", gangs, err)
		}

		t.Log("What was loaded is not created again.")
		if err := r.server.Tracker().Add(gangs[0]); err != nil {
			t.Fatal(err)
		}
		r.start()
		r.Set(train, queued)
		r.expectRequests("patch vision/status")

		for _, fault := range []error{errNoCRD, errNoRights, errDown} {
			r.fail(fault)
			gangs, err := r.Load(t.Context())
			if len(gangs) > 0 || (err != nil) != errors.Is(fault, errDown) {
				t.Errorf("after %q: got %v, %v", fault, gangs, err)
			}
		}
	})
}

// stallingLister answers with two pages, and never with the third.
type stallingLister struct{ dynamic.ResourceInterface }

func (stallingLister) List(ctx context.Context, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	if options.Limit == 0 || options.Continue == "xx" {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	page := &unstructured.UnstructuredList{Items: []unstructured.Unstructured{*storedGang(options.Continue+"x", nil)}}
	page.SetContinue(options.Continue + "x")
	return page, nil
}

func TestLoadGivesUpWithWhatItHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := newRig(t), time.Now()
		r.lister = stallingLister{}
		gangs, err := r.Load(t.Context())
		named := slices.EqualFunc(gangs, []string{"x", "xx"}, func(gang *v1alpha1.Gang, name string) bool { return gang.Name == name })
		if !named || !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != loadTimeout {
			t.Errorf("got %v, %v after %s", gangs, err, time.Since(began))
		}
	})
}

func TestHistoryThatCouldNotBeLoadedIsNotOverwritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		subject := v1alpha1.GangSubject{Name: "train", Workloads: []v1alpha1.ObjectReference{{UID: "job"}}}
		evicted, current := v1alpha1.Attempt{End: metav1.Unix(1, 0), Ended: "Preempted"}, v1alpha1.Attempt{GPUs: 8}
		stored := v1alpha1.GangStatus{
			Subject: subject, Attempts: []v1alpha1.Attempt{evicted, current}, Evictions: []v1alpha1.Eviction{{Reason: "Preempted"}},
			Totals: v1alpha1.GangTotals{Attempts: 2, Evictions: 1},
		}
		r := newRig(t)
		if err := r.server.Tracker().Add(&v1alpha1.Gang{ObjectMeta: metav1.ObjectMeta{Namespace: train.Namespace, Name: train.Name}, Status: stored}); err != nil {
			t.Fatal(err)
		}
		r.fail(errDown)
		if _, err := r.Load(t.Context()); err == nil {
			t.Fatal("the objects were loaded")
		}
		r.fail(nil)
		r.start()
		for _, phase := range []v1alpha1.GangPhase{v1alpha1.GangStarting, v1alpha1.GangRunning} {
			r.Set(train, v1alpha1.GangStatus{Phase: phase, Subject: subject, Attempts: []v1alpha1.Attempt{current}, Totals: v1alpha1.GangTotals{Attempts: 1}})
			r.requests(time.Minute)
			stored.Phase = phase
			r.expectSettled(statuses{train: stored})
		}
	})
}
