// Package demo shows a gang waiting for a whole leaf, a team getting back the GPUs that it lent, two users taking turns,
// a booking, and an idle notebook giving way. It only plays the users: every placement, figure and message that it prints is
// read back from the API server.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/agents"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/controlplane"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/kubelet"
)

const (
	podGPUs = 8
	// leaveAfter gives the reader a moment with a gang waiting.
	leaveAfter = 5 * time.Second

	stepTimeout = 40 * time.Second
	pollPeriod  = 100 * time.Millisecond
)

// Story is the demo, for one fleet.
type Story struct {
	levels  objects.Levels
	nodes   []*v1.Node
	cluster *controlplane.Cluster
	out     io.Writer
	// watched is set if every machine has an agent, without which nothing is ever idle.
	watched bool
	// victim is the borrower's job that the scheduler chose to evict.
	victim string

	mu sync.Mutex
	// gone is kept from a watch, since a pod goes too soon after its answer for a poll to see it.
	gone map[string][]*v1.Pod
}

// New takes the fleet's narrowest level as its leaves.
func New(fleet *trace.Fleet) (*Story, error) {
	if len(fleet.Levels) == 0 {
		return nil, errors.New("the demo needs a nodes table with a fabric level, such as four leaves of four 8-GPU nodes")
	}
	if slices.ContainsFunc(fleet.Nodes, func(node trace.Node) bool { return node.Devices.DRA() }) {
		return nil, errors.New("the demo needs nodes whose devices are plugin")
	}
	story := &Story{levels: objects.LevelsOf(fleet), nodes: objects.Nodes(fleet), watched: true, gone: map[string][]*v1.Pod{}}
	for _, machine := range objects.Machines(fleet) {
		story.watched = story.watched && agents.Watches(machine)
	}
	return story, nil
}

// Tell fails if the cluster does not bear the story out.
func (s *Story) Tell(ctx context.Context, cluster *controlplane.Cluster, out io.Writer) error {
	s.cluster, s.out = cluster, out
	pods := cluster.Informers.Core().V1().Pods().Informer()
	watch, err := pods.AddEventHandler(kubelet.PodHandler(func(*v1.Pod) {}, s.remember))
	if err != nil {
		return err
	}
	steps := []func(context.Context) error{
		s.fillLeaves, s.keepWaiting, s.startWhole,
		s.formTeams, s.borrow, s.giveNotice, s.yield, s.resume,
		s.queueTrials, s.takeTurns,
		s.bookLeaf,
	}
	if s.watched {
		steps = append(steps, s.openNotebook, s.leaveNotebook)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return fmt.Errorf("the demo did not go as it should: %w", err)
		}
	}
	return pods.RemoveEventHandler(watch)
}

func (s *Story) remember(pod *v1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	job := jobOf(pod)
	s.gone[job] = append(s.gone[job], pod)
}

// jobOf takes a bare pod for a job of its own.
func jobOf(pod *v1.Pod) string { return cmp.Or(pod.Labels[batchv1.JobNameLabel], pod.Name) }

// job is a gang of whole nodes that must stay under one leaf.
func (s *Story) job(name string, pods int) *batchv1.Job {
	return objects.Job(&trace.Job{
		Name: trace.JobName(name), Duration: trace.Forever, Pods: pods, GPUs: podGPUs * trace.GPU,
		Settings: map[keys.Key]string{keys.TopologyRequired: s.levels[len(s.levels)-1].Label},
	}, &objects.Gang{Name: name, Pods: pods, Size: pods}, s.levels, 1)
}

func (s *Story) submit(ctx context.Context, job *batchv1.Job) error {
	_, err := s.cluster.Client.BatchV1().Jobs(job.Namespace).Create(ctx, job, metav1.CreateOptions{})
	return err
}

// submitToWait submits a job for which there is no room, and returns once its pods say so.
func (s *Story) submitToWait(ctx context.Context, job *batchv1.Job) (*snapshot, error) {
	if err := s.submit(ctx, job); err != nil {
		return nil, err
	}
	name, pods := job.Name, int(*job.Spec.Parallelism)
	now, err := s.await(ctx, "the scheduler to say why "+name+" waits", func(now *snapshot) bool {
		// While its pods are still being created, the gang waits for them and not yet for room.
		return now.bound(name) > 0 || len(now.jobs[name]) == pods && now.waitsForRoom(name)
	})
	if err == nil && now.bound(name) > 0 {
		err = fmt.Errorf("%s should have waited, but %d of its pods were bound", name, now.bound(name))
	}
	return now, err
}

// remove deletes jobs, and returns once their pods have gone.
func (s *Story) remove(ctx context.Context, jobs ...string) error {
	withPods := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	for _, name := range jobs {
		err := s.cluster.Client.BatchV1().Jobs(metav1.NamespaceDefault).Delete(ctx, name, withPods)
		if err != nil {
			return err
		}
	}
	_, err := s.await(ctx, "the deleted jobs to go", func(now *snapshot) bool {
		return !slices.ContainsFunc(jobs, func(name string) bool { return len(now.jobs[name]) > 0 })
	})
	return err
}

// letFinish gives running jobs an end only now, so that however slow the machine, none ends before its cue.
func (s *Story) letFinish(ctx context.Context, jobs ...string) error {
	return s.annotate(ctx, objects.AnnotationRunFor, leaveAfter.String(), jobs...)
}

func (s *Story) annotate(ctx context.Context, key, value string, jobs ...string) error {
	now, err := s.look(ctx)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, key, value)
	for _, name := range jobs {
		for _, pod := range now.jobs[name] {
			if _, err := s.cluster.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Story) look(ctx context.Context) (*snapshot, error) {
	core, all := s.cluster.Client.CoreV1(), metav1.ListOptions{}
	pods, err := core.Pods(metav1.NamespaceDefault).List(ctx, all)
	if err != nil {
		return nil, err
	}
	events, err := core.Events(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.kind=Pod"})
	if err != nil {
		return nil, err
	}
	queues, err := s.cluster.Dynamic.Resource(v1alpha1.Queues).List(ctx, all)
	if err != nil {
		return nil, err
	}
	now := &snapshot{levels: s.levels, nodes: s.nodes, jobs: map[string][]*v1.Pod{}, queues: map[string]v1alpha1.QueueStatus{}, events: events.Items}
	for i := range pods.Items {
		job := jobOf(&pods.Items[i])
		now.jobs[job] = append(now.jobs[job], &pods.Items[i])
	}
	for _, item := range queues.Items {
		var queue v1alpha1.Queue
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &queue); err != nil {
			return nil, err
		}
		now.queues[queue.Name] = queue.Status
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now.gone = maps.Clone(s.gone)
	return now, nil
}

func (s *Story) await(ctx context.Context, what string, reached func(*snapshot) bool) (*snapshot, error) {
	last := &snapshot{}
	err := wait.PollUntilContextTimeout(ctx, pollPeriod, stepTimeout, true, func(ctx context.Context) (bool, error) {
		now, err := s.look(ctx)
		if err != nil {
			return false, err
		}
		last = now
		return reached(now), nil
	})
	if !wait.Interrupted(err) {
		return last, err
	}
	err = fmt.Errorf("waited %s for %s", stepTimeout, what)
	for _, name := range slices.Sorted(maps.Keys(last.jobs)) {
		if why := last.whyWaiting(name); why != "" {
			err = fmt.Errorf("%w\n  %s: %s", err, name, why)
		}
	}
	return nil, err
}
