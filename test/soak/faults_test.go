package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

// ambush is the counted time for which a fault waits for the write that it is to hit.
const ambush = 4 * time.Second

// fault does its harm, calls hit if that came about, and leaves the cluster able to recover.
type fault func(*soak, *rand.Rand)

// slowFaults overlap, so that a repair often spans a change of leader.
var slowFaults = []fault{
	(*soak).killMidBind, (*soak).killMidEviction, (*soak).freezeLeader, (*soak).strandGang, (*soak).strandGang,
	(*soak).silenceManyNodes, (*soak).crashLoop,
}

func everydayFaults() []fault {
	faults := slices.Repeat([]fault{
		(*soak).cutWatch, (*soak).expireWatch, (*soak).stallWatch, (*soak).removeNode, (*soak).failMember, (*soak).raceABind,
	}, 2)
	faults = append(faults, (*soak).silenceNode, (*soak).rejectPods, (*soak).failPulls, (*soak).queueRivals)
	for _, harm := range []harm{(*soak).refuse, (*soak).loseAnswer, (*soak).deliverLate, (*soak).delay} {
		for _, targets := range [][]target{{aBind}, {aBind}, {aClaim}, {aMark, aNotice}, {aDeletion}, {aStatus}, {aTaint}} {
			faults = append(faults, func(s *soak, random *rand.Rand) {
				if w := s.catch(func(w *write) bool { return slices.Contains(targets, w.target) }); w != nil {
					harm(s, random, w)
				}
			})
		}
	}
	return faults
}

func (s *soak) catch(matches func(*write) bool) *write {
	ctx, cancel := s.within(ambush)
	defer cancel()
	return s.replicas.catch(ctx, matches)
}

// harm answers a write.
type harm func(*soak, *rand.Rand, *write)

// doubt is an answer that leaves open whether the write was applied.
func doubt(random *rand.Rand) *httptest.ResponseRecorder {
	return pick(random, failure(http.StatusInternalServerError), failure(http.StatusGatewayTimeout), nil)
}

func (s *soak) refuse(random *rand.Rand, w *write) {
	w.answer(pick(random, doubt(random), failure(http.StatusForbidden), failure(http.StatusTooManyRequests)))
	s.hit("write failed: "+string(w.target), w.request.URL.Path)
}

func (s *soak) loseAnswer(random *rand.Rand, w *write) {
	response := w.deliver(s.ctx)
	if applied(response) {
		response = doubt(random)
		s.hit("write applied, and reported failed: "+string(w.target), w.request.URL.Path)
	}
	w.answer(response)
}

func (s *soak) deliverLate(random *rand.Rand, w *write) {
	s.replicas.late.Add(1)
	defer s.replicas.late.Add(-1)
	w.answer(doubt(random))
	s.sleep(between(random, 100*time.Millisecond, 2*time.Second))
	w.deliver(s.ctx)
	s.hit("write reported failed, and delivered late: "+string(w.target), w.request.URL.Path)
}

func (s *soak) delay(random *rand.Rand, w *write) {
	s.replicas.late.Add(1)
	defer s.replicas.late.Add(-1)
	s.sleep(between(random, 100*time.Millisecond, 2*time.Second))
	w.answer(w.deliver(s.ctx))
	s.hit("write delayed: "+string(w.target), w.request.URL.Path)
}

func bindingOf(w *write) *corev1.Binding {
	binding := &corev1.Binding{}
	if w.target == aBind {
		_, _, _ = scheme.Codecs.UniversalDeserializer().Decode(w.body, nil, binding) // What does not decode names no pod.
	}
	return binding
}

func bindsMember(w *write) bool { return bindingOf(w).Annotations["placement.muster.dev/run"] != "" }

// strandGang refuses every bind of one member for as long as the others are bound, so that they must be released.
func (s *soak) strandGang(*rand.Rand) {
	w := s.catch(bindsMember)
	if w == nil {
		return
	}
	member := bindingOf(w).Name
	ctx, cancel := context.WithCancel(s.ctx)
	go func() {
		defer cancel()
		s.sleep(time.Second)
		s.await(ctx, func() bool { return !s.partlyBound(member) })
	}()
	for ; w != nil; w = s.replicas.catch(ctx, func(w *write) bool { return bindingOf(w).Name == member }) {
		w.answer(failure(http.StatusForbidden))
	}
	s.hit("binds of one member refused", member)
}

// killMidBind holds back one bind of a gang, and kills the leader once another has gone through. Half of the time the
// standby has heard of no pod or claim since a little before, and does not until after it has taken over.
func (s *soak) killMidBind(random *rand.Rand) {
	s.replicas.turn.Lock()
	defer s.replicas.turn.Unlock()
	_, standby := s.replicas.roles()
	if standby == nil {
		return
	}
	var stalls sync.WaitGroup
	caughtUp, catchUp := context.WithCancel(s.ctx)
	defer stalls.Wait()
	defer catchUp()
	behind := random.IntN(2) == 0
	if behind {
		for _, w := range standby.open("pods", "resourceclaims") {
			stalls.Go(func() { w.stall(func() { <-caughtUp.Done() }) })
		}
		// On a starved machine the leader may lose its lease by itself. No bind would then come, and no time be counted.
		stalls.Go(func() {
			leads := s.await(caughtUp, func() bool { return s.replicas.leader.Load() == standby })
			if leads {
				s.sleep(2 * time.Second)
				catchUp()
			}
		})
		s.sleep(time.Second)
	}
	for range 20 {
		w := s.catch(bindsMember)
		if w == nil {
			return
		}
		s.sleep(4 * pollPeriod)
		if !s.partlyBound(bindingOf(w).Name) {
			w.answer(w.deliver(s.ctx))
			continue
		}
		if w.from.stop(syscall.SIGKILL) {
			s.hit("leader killed mid-bind")
		}
		w.answer(nil)
		if behind && w.from != standby {
			s.await(s.ctx, func() bool { return s.replicas.leader.Load() != nil })
			s.sleep(2 * time.Second)
			s.hit("standby took over with stalled watches")
		}
		return
	}
}

// partlyBound reports whether the pod's gang has members that run, and too few.
func (s *soak) partlyBound(name string) bool {
	pod, err := s.client.CoreV1().Pods(namespace).Get(s.ctx, name, metav1.GetOptions{})
	if err != nil {
		return false
	}
	size, _ := strconv.Atoi(pod.Annotations[string(keys.GangSize)]) // Muster has read it.
	running, present := s.members(pod.Annotations[string(keys.Gang)])
	return running > 0 && present < size
}

// killMidEviction kills the leader just after it has written to a victim, which it has not deleted.
func (s *soak) killMidEviction(random *rand.Rand) {
	s.replicas.turn.Lock()
	defer s.replicas.turn.Unlock()
	s.replicas.roles()
	targets := pick(random, []target{aNotice, aMark}, []target{aMark}, []target{aDeletion})
	w := s.catch(func(w *write) bool { return slices.Contains(targets, w.target) })
	if w == nil {
		return
	}
	if (w.target == aDeletion || applied(w.deliver(s.ctx))) && w.from.stop(syscall.SIGKILL) {
		s.hit("leader killed mid-eviction")
	}
	w.answer(nil)
}

// restartAPIServer takes it away in the middle of a write, if one comes.
func (s *soak) restartAPIServer(random *rand.Rand) {
	s.replicas.turn.Lock()
	defer s.replicas.turn.Unlock()
	s.replicas.roles()
	witness, err := s.client.CoreV1().Namespaces().Watch(s.ctx, metav1.ListOptions{})
	if err != nil {
		return
	}
	during := pick(random, aBind, aMark)
	w := s.catch(func(w *write) bool { return w.target == during })
	if err := s.sandbox.Process.Signal(syscall.SIGUSR1); err != nil {
		s.fail(err)
	}
	for open := true; open; { // The watch ends with the server.
		_, open = <-witness.ResultChan()
	}
	if w != nil {
		w.answer(nil)
	}
	s.await(s.ctx, func() bool {
		return s.client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(s.ctx).Error() == nil
	})
	s.hit("API server killed and restarted")
}

// anyRunningPod picks one of a Job, or nil.
func (s *soak) anyRunningPod(random *rand.Rand) *corev1.Pod {
	pods, err := s.client.CoreV1().Pods(namespace).List(s.ctx, metav1.ListOptions{FieldSelector: "status.phase=Running", LabelSelector: "!" + bareLabel})
	if err != nil || len(pods.Items) == 0 {
		return nil
	}
	return new(pick(random, pods.Items...))
}

func (s *soak) failMember(random *rand.Rand) {
	if pod := s.anyRunningPod(random); pod != nil {
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"phase":"Failed","message":"injected fault"}}`, pod.ResourceVersion)
		if _, err := s.client.CoreV1().Pods(namespace).Patch(s.ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status"); err == nil {
			s.hit("running pod failed", pod.Name)
		}
	}
}

// removeNode takes one that is in use, and returns it before or after Kubernetes has deleted its pods.
func (s *soak) removeNode(random *rand.Rand) {
	pod, nodes := s.anyRunningPod(random), s.client.CoreV1().Nodes()
	if pod == nil {
		return
	}
	if s.insist(func() error { return nodes.Delete(s.ctx, pod.Spec.NodeName, metav1.DeleteOptions{}) }) {
		s.hit("node removed and returned", pod.Spec.NodeName)
	}
	s.sleep(between(random, time.Second, 8*time.Second))
	node := s.nodes[slices.IndexFunc(s.nodes, func(n corev1.Node) bool { return n.Name == pod.Spec.NodeName })]
	node.ObjectMeta = metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}
	s.insist(func() error {
		_, err := nodes.Create(s.ctx, &node, metav1.CreateOptions{})
		return err
	})
	s.republish(node.Name)
}

// republish does as a DRA driver does when its node is back.
func (s *soak) republish(name string) {
	client := s.client.ResourceV1().ResourceSlices()
	for _, slice := range s.slices {
		if *slice.Spec.NodeName != name {
			continue
		}
		s.insist(func() error { return client.Delete(s.ctx, slice.Name, metav1.DeleteOptions{}) })
		s.insist(func() error {
			node, err := s.client.CoreV1().Nodes().Get(s.ctx, name, metav1.GetOptions{})
			if err == nil {
				slice.ObjectMeta = metav1.ObjectMeta{Name: slice.Name, OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: name, UID: node.UID}}}
				_, err = client.Create(s.ctx, &slice, metav1.CreateOptions{})
			}
			return err
		})
	}
}
