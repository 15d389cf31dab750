// Package demo shows a gang waiting for a whole leaf and then starting on one. It only submits Jobs and lets some end:
// every placement and message that it prints is read back from the API server.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/trace"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/kubelet"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/objects"
)

const (
	podGPUs = 8
	// Each early gang takes three of a leaf's four nodes, so four leave the late one enough GPUs but no leaf.
	earlyPods, latePods = 3, 4
	late                = "train"
	// leavers is two, so that one leaf is still free for the user after the late gang has taken another.
	leavers = 2
	// leaveAfter gives the reader a moment with the late gang waiting.
	leaveAfter = 5 * time.Second

	stepTimeout = 40 * time.Second
	pollPeriod  = 100 * time.Millisecond
)

var early = []string{"asr", "bert", "clip", "dino"}

// Story is the demo, for one fleet.
type Story struct {
	levels objects.Levels
	nodes  []*v1.Node
	client kubernetes.Interface
	out    io.Writer
}

// New takes the fleet's narrowest level as its leaves.
func New(fleet *trace.Fleet) (*Story, error) {
	if len(fleet.Levels) == 0 {
		return nil, errors.New("the demo needs a nodes table with a fabric level, such as four leaves of four 8-GPU nodes")
	}
	return &Story{levels: objects.LevelsOf(fleet), nodes: objects.Nodes(fleet)}, nil
}

// Tell fails if the cluster does not bear the story out.
func (s *Story) Tell(ctx context.Context, client kubernetes.Interface, out io.Writer) error {
	s.client, s.out = client, out
	for _, act := range []func(context.Context) error{s.fillLeaves, s.keepWaiting, s.startWhole} {
		if err := act(ctx); err != nil {
			return fmt.Errorf("the demo did not go as it should: %w", err)
		}
	}
	return nil
}

func (s *Story) fillLeaves(ctx context.Context) error {
	fmt.Fprintf(s.out, "\n1. %d jobs arrive. Each is a gang of %d pods with %d GPUs apiece, and must stay under one leaf switch.\n\n", len(early), earlyPods, podGPUs)
	for _, name := range early {
		if err := s.submit(ctx, name, earlyPods); err != nil {
			return err
		}
	}
	now, err := s.await(ctx, "the first jobs to start", func(now *scene) bool {
		return !slices.ContainsFunc(early, func(name string) bool { return len(now.inPhase(name, v1.PodRunning)) < earlyPods })
	})
	if err != nil {
		return err
	}
	return now.draw(s.out)
}

func (s *Story) keepWaiting(ctx context.Context) error {
	fmt.Fprintf(s.out, "\n2. %s arrives, and needs %d such pods under one leaf.\n", late, latePods)
	if err := s.submit(ctx, late, latePods); err != nil {
		return err
	}
	now, err := s.await(ctx, "the scheduler to say why "+late+" waits", func(now *scene) bool {
		// While its pods are still being created, the gang waits for them and not yet for room.
		return now.bound(late) > 0 || len(now.jobs[late]) == latePods && strings.Contains(now.whyWaiting(late), "GPU")
	})
	if err != nil {
		return err
	}
	if bound := now.bound(late); bound > 0 {
		return fmt.Errorf("%s should have waited, but %d of its pods were bound", late, bound)
	}
	fmt.Fprintf(s.out, "   %d GPUs are free, but it waits, holding none of them. Its pods say why:\n\n     %s\n", now.freeGPUs(), now.whyWaiting(late))
	return nil
}

func (s *Story) startWhole(ctx context.Context) error {
	if err := s.letFinish(ctx, early[:leavers]); err != nil {
		return err
	}
	now, err := s.await(ctx, late+" to start", func(now *scene) bool {
		return len(now.inPhase(late, v1.PodRunning)) == latePods &&
			!slices.ContainsFunc(early[:leavers], func(name string) bool { return len(now.inPhase(name, v1.PodSucceeded)) < earlyPods })
	})
	if err != nil {
		return err
	}
	leaves := now.leavesOf(late)
	if len(leaves) != 1 {
		return fmt.Errorf("%s should be under one leaf, but is under %s", late, strings.Join(leaves, " and "))
	}
	fmt.Fprintf(s.out, "\n3. %s finish. %s starts whole, under %s.\n\n", strings.Join(early[:leavers], " and "), late, leaves[0])
	return now.draw(s.out)
}

func (s *Story) submit(ctx context.Context, name string, pods int) error {
	job := objects.Job(&trace.Job{
		Name: trace.JobName(name), Duration: trace.Forever, Pods: pods, GPUs: podGPUs * trace.GPU,
		Settings: map[keys.Key]string{keys.TopologyRequired: s.levels[len(s.levels)-1].Label},
	}, &objects.Gang{Name: name, Pods: pods, Size: pods}, s.levels, 1)
	_, err := s.client.BatchV1().Jobs(job.Namespace).Create(ctx, job, metav1.CreateOptions{})
	return err
}

// letFinish gives running jobs an end only now, so that however slow the machine, none ends before its cue.
func (s *Story) letFinish(ctx context.Context, jobs []string) error {
	now, err := s.look(ctx)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, kubelet.AnnotationRunFor, leaveAfter)
	for _, name := range jobs {
		for _, pod := range now.jobs[name] {
			if _, err := s.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Story) look(ctx context.Context) (*scene, error) {
	pods, err := s.client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	now := &scene{levels: s.levels, nodes: s.nodes, jobs: map[string][]*v1.Pod{}}
	for i := range pods.Items {
		job := pods.Items[i].Labels[batchv1.JobNameLabel]
		now.jobs[job] = append(now.jobs[job], &pods.Items[i])
	}
	return now, nil
}

func (s *Story) await(ctx context.Context, what string, reached func(*scene) bool) (*scene, error) {
	last := &scene{}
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
	for _, name := range append(slices.Clone(early), late) {
		if why := last.whyWaiting(name); why != "" {
			err = fmt.Errorf("%w\n  %s: %s", err, name, why)
		}
	}
	return nil, err
}
