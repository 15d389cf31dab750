// Package provisioning asks Cluster Autoscaler for a gang's nodes in one ProvisioningRequest, so that it adds all of them or none.
//
// The gang's pods still say Unschedulable, and name the request. An autoscaler that knows nothing of requests takes no notice of
// that, and goes on pod by pod.
package provisioning

import (
	"sync"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

const (
	// settleAfter saves the requests of gangs that start at once after all.
	settleAfter = time.Second
	// requestsPerSecond is a limit of our own, so that requests never hold up binds.
	requestsPerSecond = 20
)

// Requester follows the gangs' refusals. It is safe for concurrent use.
type Requester struct {
	class   string
	client  kubernetes.Interface
	dynamic dynamic.Interface
	pods    corelisters.PodLister
	// tell has a refusal written to its pods. It is called under the lock, so that refusals stay in order.
	tell  func(action.Refuse)
	queue workqueue.TypedRateLimitingInterface[cache.ObjectName]

	mu     sync.Mutex
	byGang map[workload.GangID]*request
	byName map[cache.ObjectName]*request
	// served is set while the API is, and Muster may use it. known is set once that has been found out.
	served, known bool
}

// New returns a requester for that provisioning class. Until Run finds the API, it only passes refusals on.
func New(connection *rest.Config, class string, pods corelisters.PodLister, tell func(action.Refuse)) (*Requester, error) {
	connection = rest.CopyConfig(connection)
	connection.QPS, connection.Burst = requestsPerSecond, requestsPerSecond
	objects, err := dynamic.NewForConfig(connection)
	if err != nil {
		return nil, err
	}
	client, err := kubernetes.NewForConfig(connection)
	return &Requester{
		class: class, known: class == "", client: client, dynamic: objects, pods: pods, tell: tell,
		queue:  workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](time.Second, time.Minute)),
		byGang: map[workload.GangID]*request{}, byName: map[cache.ObjectName]*request{},
	}, err
}

// Refuse makes, replaces or withdraws the gang's request, and passes the refusal on.
func (r *Requester) Refuse(refusal action.Refuse) {
	next := requestFor(refusal, r.pods)
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.byGang[refusal.Gang]
	switch {
	case last == nil || next == nil || last.name != next.name:
		r.replace(refusal.Gang, next)
	case last.paused() && !next.paused(): // It asks afresh, even if its last request was declined.
		r.replace(refusal.Gang, next)
	default:
		last.refusal = refusal
	}
	r.tell(refusal)
}

// Withdraw is for a gang that has been placed.
func (r *Requester) Withdraw(gang workload.GangID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.replace(gang, nil)
}

func (r *Requester) replace(gang workload.GangID, next *request) {
	if last := r.byGang[gang]; last != nil {
		delete(r.byGang, gang)
		delete(r.byName, last.name)
		r.syncSoon(last.name)
	}
	if next != nil {
		r.byGang[gang], r.byName[next.name] = next, next
		r.syncSoon(next.name)
	}
}

func (r *Requester) syncSoon(name cache.ObjectName) {
	if r.served {
		r.queue.AddAfter(name, settleAfter)
	}
}

// Consumed returns the name of the request that stands for a waiting pod, or "". Surplus pods like those of the minimum wait
// for it too, or nodes would be bought for them first. Until the answer is known, a pod must keep the name that the last leader gave it.
func (r *Requester) Consumed(pod *workload.Pod) (name string, known bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if open := r.byGang[pod.Gang]; r.served && open != nil && !open.declined && open.podSetOf(pod) >= 0 {
		return open.name.Name, true
	}
	return "", r.known
}

// wanted returns nil if there should be no request of that name. That of a paused gang keeps its place, but is not made anew.
func (r *Requester) wanted(name cache.ObjectName) (_ *request, mayCreate bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if open := r.byName[name]; open != nil && !open.declined && r.waits(open) {
		return open, !open.paused()
	}
	return nil, false
}

func (r *Requester) waits(open *request) bool {
	owner := objectOf(open.owner, r.pods)
	return owner != nil && owner.DeletionTimestamp == nil
}

func (r *Requester) decline(open *request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	open.declined = true
	if r.byName[open.name] == open {
		r.tell(open.refusal)
		r.syncSoon(open.name)
	}
}

// setServed has every waiting gang's pods name their request, or stop naming it.
func (r *Requester) setServed(served bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.known && r.served == served {
		return
	}
	r.served, r.known = served, true
	for name, open := range r.byName {
		r.tell(open.refusal)
		r.syncSoon(name)
	}
}

// forgetGone drops the requests of gangs whose pods have been deleted. The engine says nothing more of such a gang.
func (r *Requester) forgetGone() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for gang, open := range r.byGang {
		if !r.waits(open) {
			r.replace(gang, nil)
		}
	}
}
