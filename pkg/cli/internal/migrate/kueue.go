package migrate

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// kueue is what Kueue's objects need to know of each other.
type kueue struct {
	// products has every flavor in the input. The value is empty for one that names no GPU product.
	products      map[string]currency.Product
	clusterQueues map[string]*queue
	cohorts       map[*queue]allowance
	users         localQueues
}

func newKueue() kueue {
	return kueue{map[string]currency.Product{}, map[string]*queue{}, map[*queue]allowance{}, localQueues{}}
}

// sharing is the part of a spec that a ClusterQueue and a Cohort have in common.
type sharing struct {
	ResourceGroups []struct {
		CoveredResources []corev1.ResourceName `json:"coveredResources"`
		Flavors          []flavorQuotas        `json:"flavors"`
	} `json:"resourceGroups"`
	FairSharing struct {
		Weight *quantity `json:"weight"`
	} `json:"fairSharing"`
}

func (s *sharing) weight() float64 {
	if s.FairSharing.Weight == nil {
		return 1
	}
	return s.FairSharing.Weight.AsApproximateFloat64()
}

func (c *conversion) resourceFlavor(o *object) {
	var spec struct {
		NodeLabels   map[string]string `json:"nodeLabels"`
		NodeTaints   []json.RawMessage `json:"nodeTaints"`
		Tolerations  []json.RawMessage `json:"tolerations"`
		TopologyName string            `json:"topologyName"`
	}
	c.decode(o, &spec)
	c.products[o.Name] = currency.ProductOf(spec.NodeLabels[currency.ProductLabel])
	c.loseIf(len(spec.NodeLabels) > 0, o, "nodeLabels are not added to pods; a pod that needs these nodes must select them")
	c.loseIf(len(spec.Tolerations) > 0, o, "tolerations are not added to pods; put them in the pod templates")
	c.loseIf(len(spec.NodeTaints) > 0, o, "nodeTaints; only the taints on the nodes count")
	c.loseIf(spec.TopologyName != "", o, "topologyName; unless its levels are the usual labels, list them in the Topology plugin's levels")
}

func (c *conversion) clusterQueue(o *object) {
	var spec struct {
		sharing           `json:",inline"`
		Cohort            string                `json:"cohort"`
		CohortName        string                `json:"cohortName"`
		NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
		QueueingStrategy  string                `json:"queueingStrategy"`
		StopPolicy        string                `json:"stopPolicy"`
		Preemption        struct {
			Reclaim string          `json:"reclaimWithinCohort"`
			Within  string          `json:"withinClusterQueue"`
			Borrow  json.RawMessage `json:"borrowWithinCohort"`
		} `json:"preemption"`
		// It chooses among flavors, whose loss is listed.
		FlavorFungibility       json.RawMessage   `json:"flavorFungibility"`
		AdmissionChecks         []json.RawMessage `json:"admissionChecks"`
		AdmissionChecksStrategy json.RawMessage   `json:"admissionChecksStrategy"`
	}
	c.decode(o, &spec)
	q := c.add(o, o.Name, cmp.Or(spec.CohortName, spec.Cohort))
	c.clusterQueues[o.Name], q.weight = q, spec.weight()
	own := c.allowance(o, spec.sharing, true)
	own.apply(q, own.nominal)
	// Kueue admits no request for a resource that the queue does not cover.
	if _, covered := own.nominal[gpu]; !covered {
		q.limit[gpu] = resource.Quantity{}
	} else if slices.ContainsFunc(slices.Collect(maps.Keys(own.nominal)), isProduct) {
		c.lose(o, "that it has only the GPU products of its flavors; to keep it off another, give it a limit of 0 on that gpu/<product>")
	}
	switch selector := spec.NamespaceSelector; {
	case selector == nil:
		c.lose(o, "it has no namespaceSelector, so as under Kueue no namespace may use it; remove the queue's to open it to all")
		q.namespaces = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpDoesNotExist}}}
	case len(selector.MatchLabels)+len(selector.MatchExpressions) > 0:
		if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
			c.fail(o, "namespaceSelector: %v", err)
		}
		q.namespaces = selector
	}
	if spec.QueueingStrategy == "StrictFIFO" {
		c.strictOrder(q, "StrictFIFO")
	}
	if policy := cmp.Or(spec.Preemption.Reclaim, "Never"); policy != "Any" && q.parent != "" {
		c.lose(o, "reclaimWithinCohort: %.63s; it takes its quota back from any borrower", policy)
	}
	if policy := cmp.Or(spec.Preemption.Within, "Never"); policy != "LowerPriority" {
		c.lose(o, "withinClusterQueue: %.63s; higher priority evicts lower, unless its PriorityClass has preemptionPolicy: Never", policy)
	}
	c.loseIf(strings.Contains(string(spec.Preemption.Borrow), "LowerPriority"), o, "borrowWithinCohort; priority counts for nothing across queues")
	switch spec.StopPolicy {
	case "", "None":
	case "Hold", "HoldAndDrain":
		q.held = true
		c.loseIf(spec.StopPolicy == "HoldAndDrain", o, "the draining of stopPolicy: HoldAndDrain; it is on hold, and running work stays")
	default:
		c.fail(o, "stopPolicy is %.63q, and must be None, Hold or HoldAndDrain", spec.StopPolicy)
	}
	c.loseIf(len(spec.AdmissionChecks) > 0 || spec.AdmissionChecksStrategy != nil, o, "admission checks, such as MultiKueue; to keep them, run with quota: Kueue")
}

// cohortQueue keeps a cohort apart from a ClusterQueue of the same name, which pods may refer to, and from the default queue.
func (c *conversion) cohortQueue(name string) string {
	if c.clusterQueues[name] != nil || name == keys.DefaultQueue {
		return name + "-cohort"
	}
	return name
}

func (c *conversion) cohort(o *object) {
	var spec struct {
		sharing    `json:",inline"`
		Parent     string `json:"parent"`
		ParentName string `json:"parentName"`
	}
	c.decode(o, &spec)
	q := c.add(o, c.cohortQueue(o.Name), cmp.Or(spec.ParentName, spec.Parent))
	c.cohorts[q], q.weight = c.allowance(o, spec.sharing, false), spec.weight()
}

// addImpliedCohorts adds those that exist only by being named.
func (c *conversion) addImpliedCohorts() {
	for _, q := range slices.AppendSeq(slices.Collect(maps.Values(c.clusterQueues)), maps.Keys(c.cohorts)) {
		q.parent = c.cohortQueue(q.parent)
		if q.parent == "" {
			continue
		}
		if _, exists := c.cohorts[c.queues[q.parent]]; !exists {
			implied := &object{TypeMeta: q.from.TypeMeta, source: q.from.source, title: "Kueue Cohort " + q.parent}
			c.cohorts[c.add(implied, q.parent, "")] = allowance{}
		}
	}
}

// sumCohorts gives each cohort its members' quotas with its own, since in Muster a parent's quota includes its children's.
func (c *conversion) sumCohorts() {
	var total func(*queue) amounts
	total = func(q *queue) amounts {
		own, isCohort := c.cohorts[q]
		if !isCohort {
			return q.quota
		}
		sum := amounts{}
		maps.Copy(sum, own.nominal)
		for _, child := range c.children(q.name) {
			for name, amount := range total(child) {
				if !isProduct(name) {
					sum.add(name, amount)
				}
			}
		}
		own.apply(q, sum)
		return sum
	}
	for q := range c.cohorts {
		if q.parent == "" {
			total(q)
		}
	}
}

func (c *conversion) localQueue(o *object) {
	var spec struct {
		ClusterQueue string          `json:"clusterQueue"`
		StopPolicy   string          `json:"stopPolicy"`
		FairSharing  json.RawMessage `json:"fairSharing"`
	}
	c.decode(o, &spec)
	c.loseIf(cmp.Or(spec.StopPolicy, "None") != "None", o, "stopPolicy; give the namespace a queue of its own, with this one as its parent and hold: true")
	c.loseIf(spec.FairSharing != nil, o, "fairSharing; give the namespace a queue of its own, with this one as its parent")
	if q := c.clusterQueues[spec.ClusterQueue]; q != nil {
		c.users.add(q, o.Namespace)
	}
	switch {
	case c.clusterQueues[spec.ClusterQueue] == nil:
		c.lose(o, "its ClusterQueue, %q, is not in the input", spec.ClusterQueue)
	case o.Name == keys.DefaultQueue && len(validation.IsValidLabelValue(spec.ClusterQueue)) == 0:
		c.assign(o.Namespace, spec.ClusterQueue)
	case o.Name != spec.ClusterQueue:
		c.lose(o, "it has no counterpart; keep it, so that the pods that name it are in queue %s", spec.ClusterQueue)
	}
}

func (c *conversion) priorityClass(o *object) {
	c.lose(o, "Muster goes by the pods' priority; give them a PriorityClass")
}
