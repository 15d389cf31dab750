package dashboard

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
)

// state is the part of an overview that the page draws. It has no time of its own, so it is the same while the cluster is.
type state struct {
	Cluster   string `json:"cluster"`
	Namespace string `json:"namespace,omitempty"`
	contact
	Leadership      overview.Leadership `json:"leadership"`
	EvictionsPaused bool                `json:"evictionsPaused,omitempty"`
	Capacity        overview.GPUs       `json:"capacity"`
	Usage           overview.Usage      `json:"usage"`
	Levels          []fabric.Key        `json:"levels,omitempty"`
	Nodes           []row               `json:"nodes,omitempty"`
	Queues          []overview.Queue    `json:"queues,omitempty"`
	Bookings        []overview.Booking  `json:"bookings,omitempty"`
	Maintenance     []window            `json:"maintenance,omitempty"`
	// Waiting has the gangs that wait or have a pod that does, longest wait first.
	Waiting []waitingGang `json:"waiting,omitempty"`
	// Unreported counts the pods whose Gang objects are overdue.
	Unreported int                 `json:"unreported,omitempty"`
	Evictions  []overview.Eviction `json:"evictions,omitempty"`
	Gaps       []overview.Gap      `json:"gaps,omitempty"`
}

// waitingGang is a gang less its lists of members and nodes.
type waitingGang struct {
	overview.Gang
	// InLine is how many of its queue's waiting gangs it stands for.
	InLine int `json:"inLine"`
	// Held is set if it has pods that do not start until it is resumed.
	Held bool `json:"held,omitempty"`
}

// usualLag is more than the scheduler takes to write a Gang object, but in a burst. Without it the page would flash a notice for each new pod.
const usualLag = 10 * time.Second

// row is a node on the map. The page asks for the rest of it when it is opened.
type row struct {
	Name    types.NodeName   `json:"name"`
	Path    []string         `json:"path"`
	Product currency.Product `json:"product,omitempty"`
	// Closed says why it takes no new work, if it does not.
	Closed string `json:"closed,omitempty"`
	// Taints is empty unless one of them may keep GPU work off the node.
	Taints []string `json:"taints,omitempty"`
	Runs   []run    `json:"runs"`
	// Shares give the exact figures, since a square may be part of a GPU, or be shared.
	Shares []share `json:"shares,omitempty"`
}

// share is what one gang holds on a node.
type share struct {
	Queue quota.Name    `json:"queue,omitempty"`
	Gang  string        `json:"gang"`
	GPUs  overview.GPUs `json:"gpus"`
}

// run is GPUs that are neighbours and alike. Most nodes are one or two runs.
type run struct {
	Count int `json:"count"`
	// Allocated is of each.
	Allocated overview.GPUs        `json:"allocated"`
	Health    v1alpha1.HealthState `json:"health,omitempty"`
	// Activity is empty unless all its pods agree.
	Activity    v1alpha1.Activity `json:"activity,omitempty"`
	Utilization *int              `json:"utilization,omitempty"`
	Queues      []quota.Name      `json:"queues,omitempty"`
	// Gangs are written namespace/name. Another scheduler's pod stands for itself.
	Gangs []string `json:"gangs,omitempty"`
}

func newState(o *overview.Overview) *state {
	s := &state{
		Leadership: o.Scheduler.State, EvictionsPaused: o.Scheduler.EvictionsPaused, Capacity: o.Capacity, Usage: o.Usage,
		Levels: o.Levels, Queues: o.Queues, Bookings: o.Bookings, Maintenance: newWindows(o.Nodes), Evictions: o.Evictions, Gaps: o.Gaps,
	}
	for i := range o.Nodes {
		s.Nodes = append(s.Nodes, newRow(&o.Nodes[i]))
	}
	for _, gang := range o.Gangs {
		if gang.Waits() {
			gang.Members, gang.Nodes = nil, nil
			s.Waiting = append(s.Waiting, waitingGang{gang, gang.Status.Demand.Gangs, gang.NeedsResuming()})
		}
	}
	slices.SortStableFunc(s.Waiting, func(a, b waitingGang) int { return a.WaitingSince.Compare(b.WaitingSince) })
	for _, pod := range o.Unreported {
		if o.Time.Sub(pod.Created) > usualLag {
			s.Unreported++
		}
	}
	return s
}

func newRow(node *overview.Node) row {
	r := row{Name: node.Name, Path: node.Path, Product: node.Product, Closed: strings.Join(node.Obstacles(), ", "), Runs: []run{}}
	if node.Tainted {
		r.Taints = node.Taints
	}
	for _, pod := range node.Pods {
		gang := gangOf(pod)
		at := slices.IndexFunc(r.Shares, func(s share) bool { return s.Queue == pod.Queue && s.Gang == gang })
		if at < 0 {
			at, r.Shares = len(r.Shares), append(r.Shares, share{Queue: pod.Queue, Gang: gang})
		}
		r.Shares[at].GPUs = r.Shares[at].GPUs.Plus(pod.Usage.Allocated)
	}
	for i, gpu := range node.GPUs {
		if i == 0 || !alike(node.GPUs[i-1], gpu) {
			r.Runs = append(r.Runs, newRun(gpu, node.Pods))
		}
		r.Runs[len(r.Runs)-1].Count++
	}
	return r
}

func alike(a, b overview.GPU) bool {
	return a.Allocated == b.Allocated && a.Health.State == b.Health.State && slices.Equal(a.Pods, b.Pods) && ptr.Equal(a.Utilization, b.Utilization)
}

func newRun(gpu overview.GPU, pods []overview.PlacedPod) run {
	r := run{Allocated: gpu.Allocated, Health: gpu.Health.State, Utilization: gpu.Utilization}
	for i, index := range gpu.Pods {
		pod := pods[index]
		if i == 0 {
			r.Activity = pod.Activity
		} else if r.Activity != pod.Activity {
			r.Activity = ""
		}
		if pod.Queue != "" {
			r.Queues = append(r.Queues, pod.Queue)
		}
		r.Gangs = append(r.Gangs, gangOf(pod))
	}
	slices.Sort(r.Queues)
	slices.Sort(r.Gangs)
	r.Queues, r.Gangs = slices.Compact(r.Queues), slices.Compact(r.Gangs)
	return r
}

func gangOf(pod overview.PlacedPod) string { return pod.Namespace + "/" + cmp.Or(pod.Gang, pod.Pod) }
