// Package keeper keeps node autoscalers from removing the nodes on which Muster holds room. Such a node may well be empty.
package keeper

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
)

const (
	workers = 4
	// settleAfter saves the writes for the many holds that end at once. Karpenter waits 15 seconds before it acts on a decision.
	settleAfter           = 2 * time.Second
	firstRetry, lastRetry = time.Second, time.Minute
)

// Keeper makes the nodes' annotations match what was last asked for. Its methods are safe for concurrent use, and only Run blocks.
type Keeper struct {
	client coreclient.NodeInterface
	nodes  corelisters.NodeLister
	queue  workqueue.TypedRateLimitingInterface[types.NodeName]

	mu   sync.Mutex
	kept sets.Set[types.NodeName]
	// releasing is set once the last leader's annotations may go.
	releasing bool
}

// New returns a keeper that queues its work until Run.
func New(connection *rest.Config, nodes coreinformers.NodeInformer) (*Keeper, error) {
	client, err := coreclient.NewForConfig(connection)
	if err != nil {
		return nil, err
	}
	k := &Keeper{
		client: client.Nodes(), nodes: nodes.Lister(), kept: sets.New[types.NodeName](),
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.NodeName](firstRetry, lastRetry)),
	}
	review := func(object any) {
		if node, is := object.(*corev1.Node); is {
			k.review(node)
		}
	}
	_, err = nodes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: review, UpdateFunc: func(_, node any) { review(node) }})
	return k, err
}

// Set says whether the node must stay.
func (k *Keeper) Set(node types.NodeName, kept bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if kept {
		k.kept.Insert(node)
	} else {
		k.kept.Delete(node)
	}
	k.queue.AddAfter(node, settleAfter)
}

// ReleaseStale has the annotations that nobody asks for removed, from now on. Until then the last leader's stay.
func (k *Keeper) ReleaseStale() {
	k.mu.Lock()
	k.releasing = true
	k.mu.Unlock()
	nodes, _ := k.nodes.List(labels.Everything()) // A lister's error is only ever that of the selector.
	for _, node := range nodes {
		k.review(node)
	}
}

func (k *Keeper) review(node *corev1.Node) {
	if len(k.changeFor(node)) > 0 {
		k.queue.AddAfter(types.NodeName(node.Name), settleAfter)
	}
}

func (k *Keeper) changeFor(node *corev1.Node) scaledown.Change {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case k.kept.Has(types.NodeName(node.Name)):
		return scaledown.ProtectNode(node)
	case k.releasing:
		return scaledown.ReleaseNode(node)
	}
	return nil
}

// Run writes until the context ends. Only the leader may call it.
func (k *Keeper) Run(ctx context.Context) {
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for name, stopped := k.queue.Get(); !stopped; name, stopped = k.queue.Get() {
				k.sync(ctx, name)
				k.queue.Done(name)
			}
		})
	}
	<-ctx.Done()
	k.queue.ShutDown()
	group.Wait()
}

func (k *Keeper) sync(ctx context.Context, name types.NodeName) {
	node, err := k.nodes.Get(string(name))
	if err == nil {
		err = Write(ctx, k.client, node, k.changeFor(node))
	}
	// After a conflict, the watch is about to bring the node's newer state.
	if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) || ctx.Err() != nil {
		k.queue.Forget(name)
		return
	}
	klog.FromContext(ctx).Error(err, "Could not tell node autoscalers whether room is held", "node", name)
	k.queue.AddRateLimited(name)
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
