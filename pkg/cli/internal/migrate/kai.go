package migrate

import (
	"cmp"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

const kaiUnlimited = -1

// kaiResource has 0 for what is left out, as KAI does.
type kaiResource struct {
	Quota  float64 `json:"quota"`
	Limit  float64 `json:"limit"`
	Weight float64 `json:"overQuotaWeight"`
}

func (c *conversion) kaiQueue(o *object) {
	var spec struct {
		DisplayName string `json:"displayName"`
		Parent      string `json:"parentQueue"`
		Resources   struct {
			GPU    kaiResource `json:"gpu"`
			CPU    kaiResource `json:"cpu"`
			Memory kaiResource `json:"memory"`
		} `json:"resources"`
		Priority *int             `json:"priority"`
		Preempt  *metav1.Duration `json:"preemptMinRuntime"`
		Reclaim  *metav1.Duration `json:"reclaimMinRuntime"`
	}
	c.decode(o, &spec)
	q := c.add(o, o.Name, spec.Parent)
	q.weight = spec.Resources.GPU.Weight
	// CPU is in thousandths, and memory in millions of bytes.
	c.kaiBounds(q, gpu, spec.Resources.GPU, 0)
	c.kaiBounds(q, v1alpha1.Resource(corev1.ResourceCPU), spec.Resources.CPU, resource.Milli)
	c.kaiBounds(q, v1alpha1.Resource(corev1.ResourceMemory), spec.Resources.Memory, resource.Mega)
	q.minRuntime = cmp.Or(spec.Preempt, spec.Reclaim)
	if spec.Preempt != nil && spec.Reclaim != nil {
		q.minRuntime = &metav1.Duration{Duration: max(spec.Preempt.Duration, spec.Reclaim.Duration)}
	}
	if q.minRuntime != nil && (spec.Preempt == nil || spec.Reclaim == nil || *spec.Preempt != *spec.Reclaim) {
		c.lose(o, "separate minimum run times for preemption and reclaim; %s serves for both", q.minRuntime.Duration)
	}
	q.unlimited = spec.Resources.GPU.Quota == kaiUnlimited
	c.loseIf(spec.Priority != nil && *spec.Priority != 100, o, queuePriority)
}

func (c *conversion) kaiBounds(q *queue, name v1alpha1.Resource, r kaiResource, unit resource.Scale) {
	set := func(bounds amounts, number float64) {
		switch {
		case number == kaiUnlimited || number > 1e15:
		case number < 0:
			c.fail(q.from, "%s has %g, and only %d may be negative", name, number, kaiUnlimited)
		default:
			bounds[name] = *resource.NewScaledQuantity(int64(math.Round(number*1000)), unit+resource.Milli)
		}
	}
	if r.Quota != 0 || name == gpu {
		set(q.quota, r.Quota)
	}
	set(q.limit, r.Limit)
	if r.Limit == 0 {
		c.lose(q.from, "its limit of %s is 0 or left out, so as under KAI nothing that requests it will start; remove that limit to allow it", name)
	}
	if name != gpu && r.Weight != 0 && r.Weight != 1 && r.Weight != q.weight {
		c.lose(q.from, "the overQuotaWeight of %s; that of gpu serves for all", name)
	}
}

// boundUnlimited gives an unlimited quota of GPUs all of its parent's, or its own limit, where that takes none from a sibling.
func (c *conversion) boundUnlimited(parent string, stated bool) {
	children := c.children(parent)
	for _, q := range children {
		switch limit, limited := q.limit[gpu]; {
		case !q.unlimited:
		case len(children) == 1 && limited:
			q.quota[gpu] = limit
		case len(children) == 1 && stated:
			q.allGPUs = true
		case len(c.children(q.name)) > 0:
			c.lose(q.from, "an unlimited quota of gpu; it has what its children's add up to, and borrows the rest")
		default:
			c.lose(q.from, "an unlimited quota of gpu; until you give it one it only borrows, and its work that is non-preemptible, or of priority 100 or more, will not start")
		}
		_, has := q.quota[gpu]
		c.boundUnlimited(q.name, has || q.allGPUs)
	}
}

// inheritMinRuntimes is needed because KAI's queues have their parents' minimum run time, and Muster's do not.
func (c *conversion) inheritMinRuntimes() {
	for _, q := range c.queues {
		for up := q; up != nil && q.minRuntime == nil; up = c.queues[up.parent] {
			q.minRuntime = up.minRuntime
		}
	}
}
