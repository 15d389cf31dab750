// Package publisher reads and writes Gang objects. The engine decides what they are called, what they say and when they go.
//
// Nothing here can hold up scheduling: the callers only leave the latest status of each object, and workers with a client
// and a rate limit of their own write it when they can.
package publisher

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	musterclient "github.com/muster-scheduler/muster/pkg/client/clientset/versioned/typed/apis/v1alpha1"
)

const (
	// These two bound what a burst of gangs takes of the API server, beside its binds.
	requestsPerSecond = 50
	workers           = 4
	// An object whose write has failed is tried again at intervals that double between these.
	firstRetry, lastRetry = time.Second, 30 * time.Second
	// After outageAfter failures in a row, whatever their objects, a worker pauses after each further one.
	// The pause is short, since the failures may all be one tenant's.
	outageAfter = 20
	outagePause = time.Second
)

// Publisher is safe for concurrent use.
type Publisher struct {
	client musterclient.GangsGetter
	// lister leaves objects undecoded, since a typed list fails as a whole on one bad object.
	lister dynamic.ResourceInterface
	queue  workqueue.TypedRateLimitingInterface[types.NamespacedName]
	logs   rate.Sometimes

	mu sync.Mutex
	// pending has the latest change of each object that is yet to be written.
	pending map[types.NamespacedName]*change
	// stored are the objects that are believed to exist.
	stored                  sets.Set[types.NamespacedName]
	failures, failuresInRow int
	// loadIncomplete is set if Load has failed. unloaded then has what it missed, of the objects that have since been written.
	loadIncomplete bool
	unloaded       map[types.NamespacedName]*v1alpha1.GangStatus
}

// change is an object's new status, or with none its deletion.
type change struct {
	status *v1alpha1.GangStatus
	// afterDeletion is set while the object must be deleted first, so that the new one has no spec.
	afterDeletion bool
}

// New returns a publisher that queues its work until Run. Its writes wait at any fence that the connection has.
func New(connection *rest.Config) (*Publisher, error) {
	connection = rest.CopyConfig(connection)
	// kube-scheduler asks for protobuf, which custom resources lack.
	connection.ContentType, connection.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	if connection.QPS <= 0 || connection.QPS > requestsPerSecond {
		connection.QPS = requestsPerSecond
	}
	connection.Burst, connection.RateLimiter = max(1, int(connection.QPS)), nil
	client, errTyped := musterclient.NewForConfig(connection)
	lister, errDynamic := dynamic.NewForConfig(connection)
	if err := cmp.Or(errTyped, errDynamic); err != nil {
		return nil, err
	}
	return newPublisher(client, lister), nil
}

func newPublisher(client musterclient.GangsGetter, lister dynamic.Interface) *Publisher {
	return &Publisher{
		client: client, lister: lister.Resource(v1alpha1.Gangs), queue: newQueue(), logs: rate.Sometimes{Interval: time.Minute},
		pending: map[types.NamespacedName]*change{}, stored: sets.New[types.NamespacedName](),
		unloaded: map[types.NamespacedName]*v1alpha1.GangStatus{},
	}
}

// Set has an object written with that status, and created if need be. It does not block.
func (p *Publisher) Set(name types.NamespacedName, status v1alpha1.GangStatus) {
	p.enqueue(name, &change{status: status.DeepCopy()})
}

// Delete has an object deleted, if this publisher has loaded or written it. It does not block.
func (p *Publisher) Delete(name types.NamespacedName) { p.enqueue(name, &change{}) }

func (p *Publisher) enqueue(name types.NamespacedName, c *change) {
	p.mu.Lock()
	if last := p.pending[name]; last != nil {
		c.afterDeletion = last.status == nil || last.afterDeletion
	}
	p.pending[name] = c
	p.mu.Unlock()
	p.queue.Add(name)
}

// Writes returns how many objects have a change that is yet to be written, and how many writes have failed so far.
func (p *Publisher) Writes() (pending, failed int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.pending), p.failures
}

// Run writes until the context ends.
func (p *Publisher) Run(ctx context.Context) {
	var group sync.WaitGroup
	for range workers {
		group.Go(func() { p.work(ctx) })
	}
	<-ctx.Done()
	p.queue.ShutDown()
	group.Wait()
}

func (p *Publisher) work(ctx context.Context) {
	for ctx.Err() == nil {
		name, stopped := p.queue.Get()
		if stopped {
			return
		}
		pause := p.process(ctx, name)
		p.queue.Done(name)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// process writes an object's pending change, and returns how long the worker must pause.
func (p *Publisher) process(ctx context.Context, name types.NamespacedName) time.Duration {
	p.mu.Lock()
	c, stored := p.pending[name], p.stored.Has(name)
	p.mu.Unlock()
	if c == nil { // A retry has come due after a later change was written.
		return 0
	}
	// Skipping this request keeps deletions from piling up while nothing can be written.
	if c.status == nil && !stored {
		p.finish(name, c)
		return 0
	}
	err := p.carryOut(ctx, name, c, stored)
	switch {
	case ctx.Err() != nil:
		return 0
	case err == nil || namespaceIsGoing(err):
		p.finish(name, c)
		return p.count(false)
	case isPermanent(err):
		p.finish(name, c)
	default:
		p.queue.AddRateLimited(name)
	}
	p.logs.Do(func() { logFailure(ctx, name, err) })
	return p.count(true)
}

func (p *Publisher) carryOut(ctx context.Context, name types.NamespacedName, c *change, stored bool) error {
	p.mu.Lock()
	deletesFirst := c.afterDeletion && c.status != nil
	p.mu.Unlock()
	if !deletesFirst {
		return p.write(ctx, name, c.status, stored)
	}
	if err := p.write(ctx, name, nil, stored); err != nil {
		return err
	}
	p.mu.Lock()
	p.pending[name].afterDeletion = false
	p.mu.Unlock()
	return p.write(ctx, name, c.status, false)
}

// finish forgets a change, but not one that has replaced it meanwhile.
func (p *Publisher) finish(name types.NamespacedName, c *change) {
	p.queue.Forget(name)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pending[name] == c {
		delete(p.pending, name)
	}
}

// count records the outcome of a write, and returns the pause that must follow it.
func (p *Publisher) count(failed bool) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !failed {
		p.failuresInRow = 0
		return 0
	}
	p.failures++
	p.failuresInRow++
	if p.failuresInRow < outageAfter {
		return 0
	}
	return outagePause
}

func (p *Publisher) setStored(name types.NamespacedName, stored bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if stored {
		p.stored.Insert(name)
	} else {
		p.stored.Delete(name)
		delete(p.unloaded, name)
	}
}
