package cluster

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-scheduler/muster/test/binaries"
)

const (
	// hang is how long to wait before calling something stuck. It is no claim about speed.
	hang = 2 * time.Minute
	poll = 250 * time.Millisecond
	// storyLabel keeps each story's pods on its own nodes.
	storyLabel = "example.com/story"
)

// story has a namespace and nodes of its own, and so runs beside the others.
type story struct {
	*testing.T
	*history
	cluster    cluster
	client     kubernetes.Interface
	kubeconfig string
	namespace  string
	nodes      map[string]node
}

func newStory(t *testing.T, c cluster, name string, nodes int) *story {
	s := &story{T: t, cluster: c, namespace: name, nodes: map[string]node{}}
	s.client, s.kubeconfig = c.connect()
	_, err := s.client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	s.check(err)
	s.history = recordHistory(t, s.client, name)
	s.within(hang, "the namespace has its service account", func() bool {
		_, err := s.client.CoreV1().ServiceAccounts(name).Get(t.Context(), "default", metav1.GetOptions{})
		return err == nil
	})
	s.addNodes(nodes)
	return s
}

func (s *story) check(err error) {
	s.Helper()
	check(s.T, err)
}

func (s *story) nodeName(i int) string { return fmt.Sprint(s.namespace, "-n", i) }

// addNodes returns once they can take pods.
func (s *story) addNodes(count int) {
	s.Helper()
	for i := range count {
		name := s.nodeName(i)
		added, err := s.cluster.addNode(s.Context(), name, map[string]string{storyLabel: s.namespace, corev1.LabelHostname: name, "nvidia.com/gpu.present": "true"})
		s.check(err)
		s.nodes[name] = added
		s.within(hang, name+" has no taint", func() bool { return len(s.node(name).Spec.Taints) == 0 })
	}
}

func (s *story) node(name string) *corev1.Node {
	s.Helper()
	object, err := s.client.CoreV1().Nodes().Get(s.Context(), name, metav1.GetOptions{})
	s.check(err)
	return object
}

func (s *story) tainted(name, key string) bool {
	s.Helper()
	return slices.ContainsFunc(s.node(name).Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

// runs reports whether the pod's container runs, whatever the API server says.
func (s *story) runs(pod *corev1.Pod) bool {
	s.Helper()
	runs, err := s.cluster.runs(s.Context(), pod)
	s.check(err)
	return runs
}

// within ends the story unless something comes true in time.
func (s *story) within(limit time.Duration, what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(poll) {
		if time.Now().After(deadline) {
			s.Fatalf("waited %s until %s", limit.Round(time.Second), what)
		}
	}
	s.note(what)
}

// throughout ends the story unless something stays true for that long.
func (s *story) throughout(period time.Duration, what string, holds func() bool) {
	s.Helper()
	for start := time.Now(); time.Since(start) < period; time.Sleep(poll) {
		if !holds() {
			s.Fatalf("after %s of %s, it is no longer true that %s", time.Since(start).Round(time.Second), period, what)
		}
	}
}

// awaitRunning returns the workload's pods once all of them run.
func (s *story) awaitRunning(limit time.Duration, w workload) (pods podList) {
	s.Helper()
	s.within(limit, "all of "+w.name+" runs", func() bool {
		pods = s.pods(w).where(isRunning)
		return len(pods) == int(w.pods)
	})
	return pods
}

// muster runs the command line, which must succeed.
func (s *story) muster(args ...string) string {
	s.Helper()
	output, err := exec.CommandContext(s.Context(), binaries.Path(s, "muster"), append(args, "--kubeconfig", s.kubeconfig, "--namespace", s.namespace)...).CombinedOutput()
	if err != nil {
		s.Fatalf("muster %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return string(output)
}

// expectWhy waits until `muster why` has all the phrases, and returns its answer. The story goes on if it never does.
func (s *story) expectWhy(w workload, phrases ...string) string {
	s.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(2 * time.Second) {
		answer := s.muster("why", w.name)
		missing := slices.DeleteFunc(slices.Clone(phrases), func(phrase string) bool { return strings.Contains(answer, phrase) })
		if len(missing) == 0 {
			s.Logf("muster why %s:\n%s", w.name, answer)
			return answer
		}
		if time.Now().After(deadline) {
			s.Errorf("muster why %s does not say %q:\n%s", w.name, missing, answer)
			return answer
		}
	}
}
