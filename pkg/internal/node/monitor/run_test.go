package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// server holds a Node and its GPUNode. Unlike client-go's fake, it can hang until a request's context ends.
type server struct {
	mu      sync.Mutex
	outage  func(context.Context) error
	nodeUID types.UID
	object  *v1alpha1.GPUNode
}

type endpoint struct {
	dynamic.NamespaceableResourceInterface
	*server
	resource schema.GroupVersionResource
}

func (s *server) Resource(resource schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	return endpoint{server: s, resource: resource}
}

func (s *server) answer(ctx context.Context, object func() (*v1alpha1.GPUNode, error)) (*unstructured.Unstructured, error) {
	s.mu.Lock()
	outage := s.outage
	s.mu.Unlock()
	if outage != nil {
		return nil, outage(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	found, err := object()
	if err != nil {
		return nil, err
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(found)
	return &unstructured.Unstructured{Object: fields}, err
}

func (e endpoint) Get(ctx context.Context, name string, _ metav1.GetOptions, _ ...string) (*unstructured.Unstructured, error) {
	return e.answer(ctx, func() (*v1alpha1.GPUNode, error) {
		if e.resource != v1alpha1.GPUNodes {
			return &v1alpha1.GPUNode{ObjectMeta: metav1.ObjectMeta{UID: e.nodeUID}}, nil
		}
		if e.object == nil {
			return nil, apierrors.NewNotFound(e.resource.GroupResource(), name)
		}
		return e.object, nil
	})
}

func (e endpoint) Patch(ctx context.Context, _ string, _ types.PatchType, body []byte, _ metav1.PatchOptions, _ ...string) (*unstructured.Unstructured, error) {
	return e.answer(ctx, func() (*v1alpha1.GPUNode, error) {
		e.object = &v1alpha1.GPUNode{ObjectMeta: metav1.ObjectMeta{UID: "of-" + e.nodeUID}}
		return e.object, json.Unmarshal(body, e.object)
	})
}

// after lets virtual time pass, and then looks at or changes the server.
func (s *server) after(span time.Duration, do func()) {
	time.Sleep(span)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func TestRun(t *testing.T) {
	for name, outage := range map[string]func(context.Context) error{
		"refusals":         func(context.Context) error { return errors.New("connection refused") },
		"hanging requests": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { runThrough(t, outage) }) })
	}
}

func runThrough(t *testing.T, outage func(context.Context) error) {
	const (
		recovery = requestTimeout + 11*time.Second
		failure  = "Failed Xid 48: a double-bit memory error"
	)
	earlier := newRig(t, 2)
	earlier.GPUs[1].Xids = []telemetry.Xid{48}
	earlier.step()
	s := &server{outage: outage, nodeUID: "first", object: Object("n", earlier.stored())}

	var samples, failures int
	m := newMachine(2)
	m.use(0, 0)
	ctx, stop := context.WithCancel(t.Context())
	go New(Config{Node: "n", Hardware: m, Tenancy: m, Timing: DefaultTiming, OnWrite: func(err error) {
		if err != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			failures++
		}
	}}).Run(ctx, s, func(Snapshot) {
		s.mu.Lock()
		defer s.mu.Unlock()
		samples++
	})

	s.after(2*time.Minute, func() {
		expect(t, "sampled throughout", samples >= 24, true)
		expect(t, "failures were told", failures > 0, true)
		s.outage = nil
	})
	s.after(recovery, func() {
		expect(t, "the pod", s.object.Status.Pods[0].Activity, v1alpha1.Idle)
		expect(t, "the earlier agent's verdict", verdict(s.object.Status.GPUs[1].Health), failure)
		expect(t, "owner", s.object.OwnerReferences[0].UID, "first")
		s.outage, samples = outage, 0
	})
	s.after(5*time.Minute, func() {
		expect(t, "samples during failing writes", samples, 60)
		s.outage, s.nodeUID, s.object = nil, "second", nil
	})
	s.after(recovery, func() {
		expect(t, "the latest is written", time.Since(s.object.Status.Heartbeat.Time) <= recovery, true)
		expect(t, "owner after the node has registered again", s.object.OwnerReferences[0].UID, "second")
		stop()
	})
	s.after(time.Second, func() {
		expect(t, "the pod at the end", doing(s.object.Status), "")
		expect(t, "the verdict at the end", verdict(s.object.Status.GPUs[1].Health), failure)
	})
}
