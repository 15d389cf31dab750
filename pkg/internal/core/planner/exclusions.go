package planner

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// crowding is more pods that exclude each other than there are places for. A search would be slow to find that out.
type crowding struct {
	Exclusion
	// pod is one of them.
	pod, pods, places int
}

// Crowded reports whether the request has more pods that exclude each other than there are places for.
// Lasting rules cannot show that by their objections. The answer means nothing if the meter is exhausted.
func Crowded(c *cluster.Cluster, rules Rules, request Request) bool {
	p := newPlan(c, rules, request)
	if len(p.Pods) < 2 || p.coupling < workload.ByFilters {
		return false
	}
	p.surveyFirmly()
	return p.findCrowding() != nil
}

// findCrowding returns nil if each exclusion, taken by itself, leaves enough places in some domain that the gang may use.
func (p *plan) findCrowding() *crowding {
	for _, alike := range groupBy(p.everyPod(), p.class) {
		pod := alike[0]
		if p.Pods[pod].Pod.Traits.Coupling < workload.ByFilters || p.pins[pod] != nil {
			continue
		}
		exclusions := p.rules.Exclusions(p.Pods[pod].Pod)
		if len(exclusions) == 0 {
			continue
		}
		counts := make([]int, len(exclusions))
		for _, other := range alike {
			own := p.rules.Exclusions(p.Pods[other].Pod)
			for i, exclusion := range exclusions {
				if slices.Contains(own, exclusion) {
					counts[i]++
				}
			}
		}
		for i, exclusion := range exclusions {
			var most int
			for _, scope := range p.boundsOf(p.Pods[pod].Exempt) {
				most = max(most, p.places(pod, exclusion, scope))
			}
			if most < counts[i] {
				return &crowding{exclusion, pod, counts[i], most}
			}
		}
	}
	return nil
}

// places is the most pods under one exclusion that a domain has room for. Anti-affinity does not hold on a node without its label.
func (p *plan) places(pod int, exclusion Exclusion, scope *cluster.Domain) (places int) {
	values, known, gauge := sets.New[string](), p.surveys[p.class(pod)], p.gauge(pod)
	p.look(len(scope.Hosts))
	for _, host := range scope.Hosts {
		value, labelled := host.Node.Labels[string(exclusion.Label)]
		switch slots := gauge.Slots(host); {
		case slots == 0 || p.barred(known, host):
		case exclusion.Label == "":
			places++
		case labelled:
			values.Insert(value)
		default:
			places += slots
		}
	}
	return places + len(values)
}
