package migrate

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// volcanoRoot is the queue that Volcano makes for the whole cluster.
const volcanoRoot = "root"

func (c *conversion) volcanoQueue(o *object) {
	var spec struct {
		Parent     string       `json:"parent"`
		Weight     float64      `json:"weight"`
		Deserved   resourceList `json:"deserved"`
		Capability resourceList `json:"capability"`
		Guarantee  struct {
			Resource resourceList `json:"resource"`
		} `json:"guarantee"`
		Reclaimable     *bool             `json:"reclaimable"`
		Priority        int               `json:"priority"`
		DequeueStrategy string            `json:"dequeueStrategy"`
		Affinity        json.RawMessage   `json:"affinity"`
		ExtendClusters  []json.RawMessage `json:"extendClusters"`
		Type            string            `json:"type"`
	}
	c.decode(o, &spec)
	if o.Name == volcanoRoot {
		c.loseIf(len(spec.Capability) > 0, o, "capability; queues with no parent divide the whole cluster")
		return
	}
	if spec.Parent == volcanoRoot {
		spec.Parent = ""
	}
	q := c.add(o, o.Name, spec.Parent)
	if spec.Weight != 0 {
		q.weight = spec.Weight
	}
	// Volcano takes a capability of 0 for none, but only for these two.
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if amount := spec.Capability[name]; amount.IsZero() {
			delete(spec.Capability, name)
		}
	}
	q.quota, q.limit = c.exchangeAll(o, spec.Deserved), c.exchangeAll(o, spec.Capability)
	// A guarantee is the part of the quota that is never lent.
	for name, kept := range c.exchangeAll(o, spec.Guarantee.Resource) {
		if kept.IsZero() {
			continue
		}
		if kept.Cmp(q.quota[name]) > 0 {
			q.quota[name] = kept
		}
		lent := q.quota[name].DeepCopy()
		lent.Sub(kept)
		q.lending[name] = lent
	}
	if spec.DequeueStrategy == "fifo" {
		c.strictOrder(q, "dequeueStrategy: fifo")
	}
	var status struct {
		State string `json:"state"`
	}
	_ = json.Unmarshal(o.Status, &status) // A manifest has none.
	q.held = status.State == "Closed" || status.State == "Closing"
	c.loseIf(q.held, o, "that a closed queue refuses new work; it is on hold, so new work waits")
	c.loseIf(!ptr.Deref(spec.Reclaimable, true), o, "reclaimable: false; work above the quota can be reclaimed")
	c.loseIf(spec.Priority != 0, o, queuePriority)
	c.loseIf(spec.Affinity != nil, o, "affinity; give the pods a node affinity")
	c.loseIf(len(spec.ExtendClusters) > 0, o, "extendClusters; to span clusters, use MultiKueue with quota: Kueue")
	c.loseIf(spec.Type != "" && spec.Type != "kube", o, "type")
	c.loseIf(o.Annotations["volcano.sh/hierarchy"] != "" && o.Annotations["volcano.sh/hierarchy"] != volcanoRoot+"/"+o.Name, o,
		"the annotation volcano.sh/hierarchy; set parent and weight")
}
