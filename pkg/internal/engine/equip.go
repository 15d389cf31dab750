package engine

import (
	"errors"
	"fmt"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/muster-scheduler/muster/pkg/internal/currency"
	"github.com/muster-scheduler/muster/pkg/internal/gpu"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// tellUsers has the waiting users of each claim that has changed reviewed. Thousands may name one claim,
// so they are told once for all the changes of a step.
func (e *Engine) tellUsers() {
	for _, c := range e.stirred {
		c.stirred = false
		for p := range c.users {
			if p.state == waiting {
				p.equippedAt = 0
				e.touch(p.gang)
			}
		}
	}
	e.stirred = nil
}

// sharers counts, by claim, the pods that are to be placed together.
type sharers map[*deviceClaim]int

func countSharers(pods []*pod) (counts sharers) {
	for _, p := range pods {
		for _, c := range p.claims {
			if counts == nil {
				counts = sharers{}
			}
			counts[c]++
		}
	}
	return counts
}

// equip works out what a gang's waiting pods need of devices, where that may have changed.
func (e *Engine) equip(g *gang) {
	together := countSharers(g.candidates)
	for _, p := range g.candidates {
		if p.equippedAt != e.restocks {
			p.Pod, p.equippedAt = skipping(e.equipped(p, together), g.skippedChoices), e.restocks
		}
	}
}

// replacements are the members that would take the place of pods that have nodes.
func (e *Engine) replacements(pods []*pod, numbered segments) []planner.Member {
	members, together := make([]planner.Member, len(pods)), countSharers(pods)
	for i, p := range pods {
		members[i] = planner.Member{Pod: e.equipped(p, together), Segment: numbered[p], GPUs: currency.Milli(p.cost[share.GPU])}
	}
	return members
}

// equipped returns the pod as it would ask for devices. One that has a node is taken for its replacement,
// whose claims would be new.
func (e *Engine) equipped(p *pod, together sharers) *workload.Pod {
	var entries []gpu.Entry
	for _, named := range p.named {
		if named.Name == "" {
			entries = append(entries, gpu.Entry{Fault: fmt.Errorf("its claim has not been made from template %s; does that exist?", named.Template)})
		}
	}
	for _, c := range p.claims {
		if c.id.Pod != "" {
			// Upstream makes a new claim for each attempt, so the devices of the last must be given back first.
			if c.allocation != nil && p.node == "" {
				entries = append(entries, gpu.Entry{Fault: errors.New("it is giving back the devices of an earlier attempt")})
			}
			continue
		}
		entry := gpu.Entry{ID: c.id, Fault: c.fault(together[c])}
		if entry.Fault == nil {
			if c.spec == nil {
				c.spec = e.catalog.ReadSpec(c.object)
			}
			if entry.Spec, entry.Shared = c.spec, together[c] > 1; p.node == "" || len(c.holders) > together[c] {
				entry.Allocation = c.allocation
			}
		}
		entries = append(entries, entry)
	}
	return p.Equipped(e.catalog.Ask(entries, extendedClaim(p.Pod), p.Requests))
}

func (c *deviceClaim) fault(joiners int) error {
	switch {
	case c.object == nil:
		return fmt.Errorf("claim %s does not exist", c.id.Name)
	case c.object.DeletionTimestamp != nil:
		return fmt.Errorf("claim %s is being deleted", c.id.Name)
	case c.releasing || c.writer != "" && len(c.holders) == 0:
		return fmt.Errorf("claim %s is giving back the devices of an earlier attempt", c.id.Name)
	case len(c.holders)+joiners > resourceapi.ResourceClaimReservedForMaxSize:
		return fmt.Errorf("claim %s would be shared by more than the %d pods that Kubernetes allows", c.id.Name, resourceapi.ResourceClaimReservedForMaxSize)
	}
	return nil
}
