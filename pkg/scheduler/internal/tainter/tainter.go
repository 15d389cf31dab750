// Package tainter keeps the taint keys.HeldTaint on the nodes where Muster holds room, so that other schedulers leave that room alone.
package tainter

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/core/heldtaint"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/workers"
)

const (
	workerCount           = 8
	firstRetry, lastRetry = 50 * time.Millisecond, 30 * time.Second
	// writeTimeout keeps a webhook that hangs from holding a worker for the API server's full minute.
	writeTimeout = 10 * time.Second
)

// Tainter makes the nodes' taints match what was last asked for, and repairs them when someone else changes them.
// Its methods are safe for concurrent use, and only Run blocks.
type Tainter struct {
	client coreclient.NodeInterface
	nodes  corelisters.NodeLister
	queue  workqueue.TypedRateLimitingInterface[types.NodeName]

	mu     sync.Mutex
	wanted map[types.NodeName]*progress
	// released has the nodes that were set to not held before RemoveStale. After it, that goes for all that are not wanted.
	released    map[types.NodeName]bool
	removeStale bool
	// removedFrom is the resource version on which a node's taint was last removed. While the watch still shows
	// that version, it shows a taint that may be gone.
	removedFrom map[types.NodeName]string
	lastWritten time.Time
}

// New returns a tainter that queues its work until Run. It has its own client, so taints never wait behind binds.
func New(connection *rest.Config, nodes coreinformers.NodeInformer) (*Tainter, error) {
	client, err := coreclient.NewForConfig(connection)
	if err != nil {
		return nil, err
	}
	t := newTainter(client.Nodes(), nodes.Lister())
	_, err = nodes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    t.nodeChanged,
		UpdateFunc: func(_, node any) { t.nodeChanged(node) },
		DeleteFunc: t.nodeChanged,
	})
	return t, err
}

func newTainter(client coreclient.NodeInterface, nodes corelisters.NodeLister) *Tainter {
	return &Tainter{
		client:      client,
		nodes:       nodes,
		queue:       workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.NodeName](firstRetry, lastRetry)),
		wanted:      map[types.NodeName]*progress{},
		released:    map[types.NodeName]bool{},
		removedFrom: map[types.NodeName]string{},
	}
}

// Set says whether the node should have the taint. To say the same again costs nothing.
func (t *Tainter) Set(node types.NodeName, held bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case held && t.wanted[node] != nil:
		return
	case held:
		t.wanted[node] = &progress{asked: time.Now()}
	default:
		delete(t.wanted, node)
		if !t.removeStale {
			t.released[node] = true
		}
	}
	t.review(node)
}

// RemoveStale has every taint that nobody asked for removed, from now on. Until then the last leader's taints stay,
// so that the room which it held is not open to other schedulers while this one makes its own holds.
func (t *Tainter) RemoveStale() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.removeStale, t.released = true, nil
	nodes, _ := t.nodes.List(labels.Everything()) // A lister's error is only ever that of the selector.
	for _, node := range nodes {
		t.review(types.NodeName(node.Name))
	}
}

// Run writes until the context ends. Only the leader may call it. The taints stay when it ends, for the next leader.
func (t *Tainter) Run(ctx context.Context) {
	workers.Run(ctx, workerCount, t.queue, t.sync)
}

func (t *Tainter) nodeChanged(object any) {
	name, err := cache.DeletionHandlingObjectToName(object)
	if err != nil {
		return // Only an object without metadata has no name.
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.review(types.NodeName(name.Name))
}

// review queues the node if it needs a write. The caller holds the lock.
func (t *Tainter) review(name types.NodeName) {
	if t.observe(name) != nil {
		t.queue.Add(name)
	}
}

// observe takes note of what the watch shows, and returns the node if it needs a write. The caller holds the lock.
func (t *Tainter) observe(name types.NodeName) *corev1.Node {
	node, err := t.nodes.Get(string(name))
	if err != nil {
		delete(t.removedFrom, name)
		return nil
	}
	version, removing := t.removedFrom[name]
	if removing && version != node.ResourceVersion {
		delete(t.removedFrom, name)
		removing = false
	}
	if p := t.wanted[name]; p != nil {
		visible := heldtaint.On(node) && !removing
		p.see(visible, time.Now())
		if !visible {
			return node
		}
	} else if heldtaint.On(node) && (t.removeStale || t.released[name]) {
		return node
	}
	return nil
}

func (t *Tainter) sync(ctx context.Context, name types.NodeName) {
	node, held := t.beginWrite(name)
	if node == nil {
		t.queue.Forget(name)
		return
	}
	limited, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err := write(limited, t.client, node, held)
	t.endWrite(name, held, err)
	switch {
	case err == nil:
		t.queue.Forget(name)
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err) || ctx.Err() != nil:
		// The watch is about to bring the node's newer state, which queues it again.
	default:
		klog.FromContext(ctx).Error(err, "Could not write the taint that shows held room to other schedulers", "node", name, "held", held)
		t.queue.AddRateLimited(name)
	}
}

// beginWrite returns the node and whether it should have the taint, or nil if it needs no write.
func (t *Tainter) beginWrite(name types.NodeName) (node *corev1.Node, held bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	node = t.observe(name)
	p := t.wanted[name]
	switch {
	case node == nil:
	case p == nil:
		t.removedFrom[name] = node.ResourceVersion
	case p.firstWrite.IsZero():
		p.firstWrite = time.Now()
	}
	return node, p != nil
}

func (t *Tainter) endWrite(name types.NodeName, held bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		t.lastWritten = time.Now()
	}
	if p := t.wanted[name]; held && p != nil {
		// RBAC answers Forbidden, and an admission policy that or Invalid.
		p.refused = apierrors.IsForbidden(err) || apierrors.IsInvalid(err)
	}
	if held && err == nil {
		// A removal from the same version did not take effect, or this write would have met a conflict.
		delete(t.removedFrom, name)
		t.observe(name)
	}
}
