package publisher

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
)

func newQueue() workqueue.TypedRateLimitingInterface[types.NamespacedName] {
	type name = types.NamespacedName
	fair := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[name]{Queue: &roundRobin{names: map[string][]string{}}})
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[name]{Queue: fair})
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[name](firstRetry, lastRetry)
	return workqueue.NewTypedRateLimitingQueueWithConfig(backOff, workqueue.TypedRateLimitingQueueConfig[name]{DelayingQueue: delaying})
}

// roundRobin orders a work queue so that namespaces take turns, and one tenant's many gangs do not delay another's.
// The work queue locks it, and keeps out duplicates.
type roundRobin struct {
	// namespaces are those that have names waiting, in the order of their turns.
	namespaces []string
	names      map[string][]string
	length     int
}

func (r *roundRobin) Touch(types.NamespacedName) {}

func (r *roundRobin) Len() int { return r.length }

func (r *roundRobin) Push(item types.NamespacedName) {
	if len(r.names[item.Namespace]) == 0 {
		r.namespaces = append(r.namespaces, item.Namespace)
	}
	r.names[item.Namespace] = append(r.names[item.Namespace], item.Name)
	r.length++
}

func (r *roundRobin) Pop() types.NamespacedName {
	namespace := r.namespaces[0]
	names := r.names[namespace]
	r.namespaces = r.namespaces[1:]
	r.length--
	if len(names) == 1 {
		delete(r.names, namespace)
	} else {
		r.namespaces, r.names[namespace] = append(r.namespaces, namespace), names[1:]
	}
	return types.NamespacedName{Namespace: namespace, Name: names[0]}
}
