package kubelet

import (
	"context"
	"strconv"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

// ledger is what the kubelets know beyond the API's objects. It must be fed pods in the API server's order: room is
// freed by the same event that tells a scheduler so, hence never later than a correct scheduler reuses it.
type ledger struct {
	nodes    map[string]admittedPods
	refusals map[types.UID]*refusal
	gangs    map[types.NamespacedName]*gang
	// gangOf remembers membership, since a pod's keys can be edited.
	gangOf map[types.UID]types.NamespacedName
	// succeededAndGone counts the members that succeeded and were deleted, for each controller that had pods beside them.
	// It makes no pod in their place.
	succeededAndGone map[gangOwner]int
	// withdrawn has each node's failed GPUs.
	withdrawn map[string]sets.Set[int]
}

// gangOwner is a controller that has pods in a gang.
type gangOwner struct {
	gang  types.NamespacedName
	owner types.UID
}

// gang is a rendezvous: no member works until enough have arrived.
type gang struct {
	// arrived holds the members that run or have succeeded.
	arrived sets.Set[types.UID]
	waiting admittedPods
	owners  sets.Set[types.UID]
}

func newLedger() *ledger {
	return &ledger{
		nodes:            map[string]admittedPods{},
		refusals:         map[types.UID]*refusal{},
		gangs:            map[types.NamespacedName]*gang{},
		gangOf:           map[types.UID]types.NamespacedName{},
		succeededAndGone: map[gangOwner]int{},
		withdrawn:        map[string]sets.Set[int]{},
	}
}

func (l *ledger) admittedPod(pod *v1.Pod) *admittedPod { return l.nodes[pod.Spec.NodeName][pod.UID] }

func (l *ledger) decided(pod *v1.Pod) bool {
	return l.admittedPod(pod) != nil || l.refusals[pod.UID] != nil
}

// admit records a decision on the pod, in place of any earlier refusal.
func (l *ledger) admit(ctx context.Context, node *v1.Node, pod *v1.Pod) (admitted bool) {
	gpus, refused := l.nodes[node.Name].admit(ctx, node, pod, l.withdrawn[node.Name])
	if refused != nil {
		l.refusals[pod.UID] = refused
		return false
	}
	delete(l.refusals, pod.UID)
	if l.nodes[node.Name] == nil {
		l.nodes[node.Name] = admittedPods{}
	}
	l.nodes[node.Name][pod.UID] = &admittedPod{pod: pod, gpus: gpus, admitted: Now()}
	return true
}

// arrive notes that an admitted pod is running, and returns those whose clocks that starts.
func (l *ledger) arrive(pod *v1.Pod) []*v1.Pod {
	r := l.admittedPod(pod)
	if r == nil || r.sharedClock != nil {
		return nil
	}
	name, _ := keys.Gang.Lookup(pod)
	if name == "" {
		r.sharedClock = &sharedClock{began: Now()}
		return []*v1.Pod{pod}
	}
	id, joined := l.gangOf[pod.UID]
	if !joined {
		id = types.NamespacedName{Namespace: pod.Namespace, Name: name}
		l.gangOf[pod.UID] = id
	}
	g := l.gangs[id]
	if g == nil {
		g = &gang{arrived: sets.New[types.UID](), waiting: admittedPods{}, owners: sets.New[types.UID]()}
		l.gangs[id] = g
	}
	g.arrived.Insert(pod.UID)
	g.waiting[pod.UID] = r
	present := g.arrived.Len()
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		g.owners.Insert(owner.UID)
		present += l.succeededAndGone[gangOwner{id, owner.UID}]
	}
	text, _ := keys.GangSize.Lookup(pod)
	if size, err := strconv.Atoi(text); err == nil && present < size {
		return nil
	}
	together, started := &sharedClock{began: Now()}, make([]*v1.Pod, 0, len(g.waiting))
	for _, member := range g.waiting {
		member.sharedClock = together
		started = append(started, member.pod)
	}
	clear(g.waiting)
	return started
}

// free gives back a pod's room. Its gang still counts it.
func (l *ledger) free(pod *v1.Pod) {
	delete(l.refusals, pod.UID)
	delete(l.nodes[pod.Spec.NodeName], pod.UID)
	if len(l.nodes[pod.Spec.NodeName]) == 0 {
		delete(l.nodes, pod.Spec.NodeName)
	}
}

// forget drops every trace of a pod.
func (l *ledger) forget(pod *v1.Pod) {
	// The pod garbage collector may fail a pod that has just succeeded, and that its Job has counted.
	succeeded := pod.Status.Phase == v1.PodSucceeded || l.admittedPod(pod) == nil
	l.free(pod)
	id, joined := l.gangOf[pod.UID]
	if !joined {
		return
	}
	delete(l.gangOf, pod.UID)
	g := l.gangs[id]
	delete(g.waiting, pod.UID)
	if succeeded {
		for owner := range g.owners {
			l.succeededAndGone[gangOwner{id, owner}]++
		}
	}
	if g.arrived.Delete(pod.UID).Len() == 0 {
		delete(l.gangs, id)
	}
}
