// Package scaledownblocker keeps node autoscalers from removing the nodes on which Muster holds room. Such a node may well be empty.
package scaledownblocker

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	coreinformers "k8s.io/client-go/informers/core/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/kube/scaledown"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/workers"
)

const (
	workerCount = 4
	// settleAfter saves the writes for the many holds that end at once. Karpenter waits 15 seconds before it acts on a decision.
	settleAfter           = 2 * time.Second
	firstRetry, lastRetry = time.Second, time.Minute
)

// Blocker makes the nodes' annotations match what was last asked for. Its methods are safe for concurrent use, and only Run blocks.
type Blocker struct {
	client coreclient.NodeInterface
	nodes  corelisters.NodeLister
	queue  workqueue.TypedRateLimitingInterface[types.NodeName]

	mu      sync.Mutex
	blocked sets.Set[types.NodeName]
	// releasing is set once the last leader's annotations may go.
	releasing bool
}

// New returns a blocker that queues its work until Run.
func New(connection *rest.Config, nodes coreinformers.NodeInformer) (*Blocker, error) {
	client, err := coreclient.NewForConfig(connection)
	if err != nil {
		return nil, err
	}
	b := &Blocker{
		client: client.Nodes(), nodes: nodes.Lister(), blocked: sets.New[types.NodeName](),
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.NodeName](firstRetry, lastRetry)),
	}
	review := func(object any) {
		if node, is := object.(*corev1.Node); is {
			b.review(node)
		}
	}
	_, err = nodes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: review, UpdateFunc: func(_, node any) { review(node) }})
	return b, err
}

// Set says whether the node must stay.
func (b *Blocker) Set(node types.NodeName, blocked bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if blocked {
		b.blocked.Insert(node)
	} else {
		b.blocked.Delete(node)
	}
	b.queue.AddAfter(node, settleAfter)
}

// ReleaseStale has the annotations that nobody asks for removed, from now on. Until then the last leader's stay.
func (b *Blocker) ReleaseStale() {
	b.mu.Lock()
	b.releasing = true
	b.mu.Unlock()
	nodes, _ := b.nodes.List(labels.Everything()) // A lister's error is only ever that of the selector.
	for _, node := range nodes {
		b.review(node)
	}
}

func (b *Blocker) review(node *corev1.Node) {
	if len(b.changeFor(node)) > 0 {
		b.queue.AddAfter(types.NodeName(node.Name), settleAfter)
	}
}

func (b *Blocker) changeFor(node *corev1.Node) scaledown.Change {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.blocked.Has(types.NodeName(node.Name)):
		return scaledown.ProtectNode(node)
	case b.releasing:
		return scaledown.ReleaseNode(node)
	}
	return nil
}

// Run writes until the context ends. Only the leader may call it.
func (b *Blocker) Run(ctx context.Context) {
	workers.Run(ctx, workerCount, b.queue, b.sync)
}

func (b *Blocker) sync(ctx context.Context, name types.NodeName) {
	node, err := b.nodes.Get(string(name))
	if err == nil {
		err = Write(ctx, b.client, node, b.changeFor(node))
	}
	// After a conflict, the watch is about to bring the node's newer state.
	if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) || ctx.Err() != nil {
		b.queue.Forget(name)
		return
	}
	klog.FromContext(ctx).Error(err, "Could not tell node autoscalers whether room is held", "node", name)
	b.queue.AddRateLimited(name)
}

// Write makes a change to that version of a node. An empty change costs nothing.
func Write(ctx context.Context, client coreclient.NodeInterface, node *corev1.Node, change scaledown.Change) error {
	if len(change) == 0 {
		return nil
	}
	var patch struct {
		Metadata struct {
			ResourceVersion string           `json:"resourceVersion"`
			Annotations     scaledown.Change `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = node.ResourceVersion, change
	text, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = client.Patch(ctx, node.Name, types.MergePatchType, text, metav1.PatchOptions{})
	return err
}
