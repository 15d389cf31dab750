// Package owners keeps the objects that pods' gangs are derived from. It watches a kind only once a pod has referred to it.
package owners

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
	"github.com/muster-scheduler/muster/pkg/internal/kube/translation"
)

// maxUnreadable bounds the kinds that cannot be watched, and so are polled for, because of one namespace's pods.
const maxUnreadable = 32

// Store answers from watches, and calls back the pods that asked when an answer changes.
type Store struct {
	ctx       context.Context
	dynamic   dynamic.Interface
	discovery discovery.DiscoveryInterface
	pods      corelisters.PodLister
	fields    func(schema.GroupKind) [][]string
	changed   func(*corev1.Pod)
	edited    func(types.UID)

	mu      sync.Mutex
	watches map[string]*watch
	// asked has the objects that each pod has asked for.
	asked map[types.UID][]*interest
}

// interest is the pods that have asked for one object.
type interest struct {
	watch *watch
	name  types.NamespacedName
	pods  map[types.UID]*corev1.Pod
	// absent has the UIDs, or "" for any, that the API server itself has denied. A watch may just be behind.
	absent   map[types.UID]bool
	checking bool
}

// New returns a store that keeps those fields of each kind. It calls changed and edited from any goroutine.
// edited is for any watched object that is deleted or whose spec changes, even if no pod has asked for it.
func New(ctx context.Context, objects dynamic.Interface, resources discovery.DiscoveryInterface, pods corelisters.PodLister,
	fields func(schema.GroupKind) [][]string, changed func(*corev1.Pod), edited func(types.UID),
) *Store {
	return &Store{ctx: ctx, dynamic: objects, discovery: resources, pods: pods, fields: fields, changed: changed, edited: edited,
		watches: map[string]*watch{}, asked: map[types.UID][]*interest{}}
}

// For returns the store as one pod sees it. The pod is called back about what it asks, until Forget.
func (s *Store) For(pod *corev1.Pod) kinds.Store {
	return func(ref kinds.Reference) (*kinds.Object, error) {
		if ref.GroupKind == (schema.GroupKind{Kind: "Pod"}) {
			// One watch has both pods, in order, so an owner that it lacks is gone.
			owner, err := s.pods.Pods(ref.Namespace).Get(ref.Name)
			if err != nil || owner.UID != ref.UID {
				return nil, translation.ErrMissing
			}
			return &kinds.Object{APIVersion: "v1", ObjectMeta: owner.ObjectMeta}, nil
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.find(pod, ref)
	}
}

func (s *Store) find(pod *corev1.Pod, ref kinds.Reference) (*kinds.Object, error) {
	key := fmt.Sprint(ref.GroupKind, ref.Versions)
	w := s.watches[key]
	if w == nil {
		var unreadable int
		for _, other := range s.watches {
			if other.trouble != nil && other.founder == pod.Namespace {
				unreadable++
			}
		}
		if unreadable >= maxUnreadable {
			return nil, fmt.Errorf("is not looked for, since pods of this namespace refer to %d kinds that cannot be read", unreadable)
		}
		w = s.startWatch(key, ref)
		w.founder = pod.Namespace
	}
	in := s.register(w, types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}, pod)
	if w.trouble != nil {
		return nil, w.trouble
	}
	if object := w.get(in.name); object != nil && (ref.UID == "" || ref.UID == object.UID) {
		return object, nil
	}
	if in.absent[ref.UID] {
		return nil, translation.ErrMissing
	}
	if !in.checking {
		in.checking = true
		go s.check(in, w.client(ref.Namespace), ref.UID)
	}
	return nil, kinds.ErrPending
}

// check asks the API server for an object that the watch lacks. If it is there, its pods go on waiting for the watch,
// however far behind that is. Without their owner they could start one by one.
func (s *Store) check(in *interest, client dynamic.ResourceInterface, uid types.UID) {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	object, err := client.Get(ctx, in.name.Name, metav1.GetOptions{})
	exists := err == nil && (uid == "" || uid == object.GetUID())
	if exists || err != nil && !final(err) {
		<-ctx.Done()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	in.checking, in.absent[uid] = false, !exists
	s.tell(in)
}

func (s *Store) register(w *watch, name types.NamespacedName, pod *corev1.Pod) *interest {
	in := w.interests[name]
	if in == nil {
		in = &interest{watch: w, name: name, pods: map[types.UID]*corev1.Pod{}, absent: map[types.UID]bool{}}
		w.interests[name] = in
	}
	if in.pods[pod.UID] == nil {
		s.asked[pod.UID] = append(s.asked[pod.UID], in)
		// Only its name is needed, and the whole pod would be kept from the collector.
		in.pods[pod.UID] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}}
	}
	return in
}

func (s *Store) tell(in *interest) {
	for _, pod := range in.pods {
		s.changed(pod)
	}
}

// Forget is for a pod that has gone.
func (s *Store) Forget(pod types.UID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, in := range s.asked[pod] {
		delete(in.pods, pod)
		if len(in.pods) == 0 {
			delete(in.watch.interests, in.name)
		}
	}
	delete(s.asked, pod)
}
