package simulation

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// leaves are the domains of a fleet's narrowest level, such as its racks. They judge whether a job is scattered.
type leaves struct {
	fleet *trace.Fleet
	// of numbers each node's leaf, from 0 to count.
	of    map[trace.NodeName]int
	count int
	// roomFor has, for each kind of pod, how many the largest leaf holds when empty, how many the two largest hold, and so on.
	roomFor map[need][]int
}

func newLeaves(fleet *trace.Fleet) *leaves {
	l, numbers := &leaves{fleet: fleet, of: map[trace.NodeName]int{}, roomFor: map[need][]int{}}, map[string]int{}
	for _, n := range fleet.Nodes {
		path := strings.Join(n.Domains, "\x00")
		if _, known := numbers[path]; !known {
			numbers[path] = len(numbers)
		}
		l.of[n.Name] = numbers[path]
	}
	l.count = len(numbers)
	return l
}

// Racks counts the domains of a fleet's narrowest level.
func Racks(fleet *trace.Fleet) int { return newLeaves(fleet).count }

// scattered reports whether a job's pods, on those nodes, lie under more leaves than would hold them in an empty cluster.
// It is false of a job without GPUs.
func (l *leaves) scattered(job *trace.Job, nodes []trace.NodeName) bool {
	used := sets.New[int]()
	for _, name := range nodes {
		used.Insert(l.of[name])
	}
	if len(used) < 2 || job.GPUs == 0 {
		return false
	}
	return l.room(job)[len(used)-2] >= len(nodes)
}

func (l *leaves) room(job *trace.Job) []int {
	key := needOf(job)
	if room, known := l.roomFor[key]; known {
		return room
	}
	room := make([]int, l.count)
	for i := range l.fleet.Nodes {
		if n := &l.fleet.Nodes[i]; job.Accepts(n.Product) {
			room[l.of[n.Name]] += podsOnEmpty(n, key)
		}
	}
	slices.Sort(room)
	slices.Reverse(room)
	for i := 1; i < len(room); i++ {
		room[i] += room[i-1]
	}
	l.roomFor[key] = room
	return room
}

// podsOnEmpty is how many pods with GPUs a node holds.
func podsOnEmpty(n *trace.Node, each need) int {
	pods := int64(n.GPUs() / each.gpus.Devices())
	if each.gpus.IsShare() {
		pods *= int64(trace.GPU / each.gpus)
	}
	if each.cpu > 0 {
		pods = min(pods, n.Allocatable.Cpu().MilliValue()/each.cpu)
	}
	if each.memory > 0 {
		pods = min(pods, n.Allocatable.Memory().Value()/each.memory)
	}
	return int(min(pods, n.Allocatable.Pods().Value()))
}
