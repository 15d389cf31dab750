package demo

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/kubelet"
)

// snapshot is the cluster at one moment.
type snapshot struct {
	levels objects.Levels
	nodes  []*v1.Node
	// jobs holds each Job's pods.
	jobs   map[string][]*v1.Pod
	queues map[string]v1alpha1.QueueStatus
	events []v1.Event
	// gone holds the last state of each Job's deleted pods.
	gone map[string][]*v1.Pod
}

func (s *snapshot) inPhase(job string, phase v1.PodPhase) []*v1.Pod {
	return slices.DeleteFunc(slices.Clone(s.jobs[job]), func(pod *v1.Pod) bool { return pod.Status.Phase != phase })
}

// all reports whether each of the jobs has that many pods in a phase.
func (s *snapshot) all(phase v1.PodPhase, pods int, jobs ...string) bool {
	return !slices.ContainsFunc(jobs, func(job string) bool { return len(s.inPhase(job, phase)) != pods })
}

// event finds an event about a pod, live or gone, and gives its text and the pod's job.
func (s *snapshot) event(reason string) (job, text string) {
	for _, event := range s.events {
		for _, jobs := range []map[string][]*v1.Pod{s.jobs, s.gone} {
			for job, pods := range jobs {
				if event.Reason == reason && slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return pod.UID == event.InvolvedObject.UID }) {
					return job, event.Message
				}
			}
		}
	}
	return "", ""
}

func (s *snapshot) bound(job string) (pods int) {
	for _, pod := range s.jobs[job] {
		if pod.Spec.NodeName != "" {
			pods++
		}
	}
	return pods
}

// refusal is the false PodScheduled condition of one of a job's pods. It is empty if there is none.
func (s *snapshot) refusal(job string) v1.PodCondition {
	for _, pod := range s.jobs[job] {
		if _, scheduled := podutil.GetPodCondition(&pod.Status, v1.PodScheduled); scheduled != nil && scheduled.Status == v1.ConditionFalse {
			return *scheduled
		}
	}
	return v1.PodCondition{}
}

func (s *snapshot) whyWaiting(job string) string { return s.refusal(job).Message }

func (s *snapshot) waitsForRoom(job string) bool {
	reason := reasons.Reason(s.refusal(job).Reason)
	return reason == reasons.Unschedulable || reason == reasons.QueueLimit
}

func (s *snapshot) freeGPUs() (free int) {
	for _, node := range s.nodes {
		gpus := node.Status.Allocatable[trace.ResourceGPU]
		free += int(gpus.Value())
	}
	for job := range s.jobs {
		for _, pod := range s.inPhase(job, v1.PodRunning) {
			free -= kubelet.RequestedGPUs(pod)
		}
	}
	return free
}

// leaf is the full path of a node's narrowest domain.
func (s *snapshot) leaf(node *v1.Node) string {
	path := make([]string, len(s.levels))
	for i, level := range s.levels {
		path[i] = node.Labels[level.Label]
	}
	return strings.Join(path, "/")
}

// jobsByNode gives the jobs that run on each node.
func (s *snapshot) jobsByNode() map[string][]string {
	jobsByNode := map[string][]string{}
	for _, job := range slices.Sorted(maps.Keys(s.jobs)) {
		for _, pod := range s.inPhase(job, v1.PodRunning) {
			jobsByNode[pod.Spec.NodeName] = append(jobsByNode[pod.Spec.NodeName], job)
		}
	}
	return jobsByNode
}

func (s *snapshot) leavesOf(job string) []string {
	leaves, jobsByNode := sets.New[string](), s.jobsByNode()
	for _, node := range s.nodes {
		if slices.Contains(jobsByNode[node.Name], job) {
			leaves.Insert(s.leaf(node))
		}
	}
	return sets.List(leaves)
}

// draw writes a row for each leaf, with a box for each node.
func (s *snapshot) draw(out io.Writer) error {
	rows, jobsByNode := map[string]string{}, s.jobsByNode()
	for _, node := range s.nodes {
		rows[s.leaf(node)] += fmt.Sprintf("\t[ %-5s ]", cmp.Or(strings.Join(jobsByNode[node.Name], "+"), "·"))
	}
	table := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	for _, leaf := range slices.Sorted(maps.Keys(rows)) {
		fmt.Fprintf(table, "     %s %s\n", leaf, rows[leaf])
	}
	return table.Flush()
}
