package driver

import (
	"context"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
)

// feed turns one watch into events for the engine.
type feed struct {
	informer cache.SharedInformer
	inbox    *inbox
	set      func(object any) []event.Event
	// absent is set if the API is not served, which is as good as an empty list.
	absent atomic.Bool
}

// reading says what the objects of one kind mean. A nil changed takes every update for a change.
type reading[T metav1.Object] struct {
	set, gone func(T) []event.Event
	changed   func(old, object T) bool
	// replaced, if set, is true of an update that counts as a deletion and a creation.
	replaced func(old, object T) bool
}

func (r reading[T]) feed(informer cache.SharedInformer, in *inbox) (*feed, error) {
	events := func(read func(T) []event.Event) func(any) []event.Event {
		return func(object any) []event.Event {
			if last, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = last.Obj
			}
			if typed, ok := object.(T); ok {
				return read(typed)
			}
			return nil
		}
	}
	f, gone := &feed{informer: informer, inbox: in, set: events(r.set)}, events(r.gone)
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { in.event(f.set(object)...) },
		DeleteFunc: func(object any) { in.event(gone(object)...) },
		UpdateFunc: func(oldObject, object any) {
			old, _ := oldObject.(T)
			switch typed, _ := object.(T); {
			case old.GetUID() != typed.GetUID(), // The watch missed a deletion.
				r.replaced != nil && r.replaced(old, typed):
				in.event(append(gone(old), f.set(typed)...)...)
			case r.changed == nil || r.changed(old, typed):
				in.event(f.set(typed)...)
			}
		},
	})
	return f, err
}

// replay waits for the watch to sync, and posts all that it has.
func (f *feed) replay(ctx context.Context) {
	cache.WaitForCacheSync(ctx.Done(), func() bool { return f.informer.HasSynced() || f.absent.Load() })
	// Listing under the inbox's lock keeps a deletion from being posted before what it deletes.
	f.inbox.post(func(n *news) {
		for _, object := range f.informer.GetStore().List() {
			n.events = append(n.events, f.set(object)...)
		}
	})
}
