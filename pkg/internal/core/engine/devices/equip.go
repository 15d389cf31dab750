package devices

import (
	"errors"
	"fmt"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// AnyChanged reports whether TellUsers has work to do.
func (cs *Claims) AnyChanged() bool { return len(cs.changed) > 0 }

// TellUsers has the gangs reconciled whose pending pods name a claim that has changed.
// Thousands may name one claim, so they are told once for all the changes of a Step.
func (cs *Claims) TellUsers() {
	for _, c := range cs.changed {
		c.changed = false
		for p := range c.users {
			if p.State == state.Pending {
				cs.Unequip(p)
				cs.store.ReconcileSoon(p.Gang)
			}
		}
	}
	cs.changed = nil
}

// Unequip has the next Equip work the pod's needs out again.
func (cs *Claims) Unequip(p *state.Pod) { users.Of(p).equippedAt = 0 }

// Equip works out what pending pods need of devices, where that may have changed. It leaves out that many of each request's first options.
func (cs *Claims) Equip(pods []*state.Pod, skippedOptions int) {
	together := countSharers(pods)
	for _, p := range pods {
		if u := users.Of(p); u.equippedAt != cs.store.Versions.Catalog {
			p.Info, u.equippedAt = Skipping(cs.equipped(p, together), skippedOptions), cs.store.Versions.Catalog
		}
	}
}

// Skipping returns the pod without that many of the first options of each request.
func Skipping(pod *workload.Pod, options int) *workload.Pod {
	ask := pod.Devices.Skipping(options)
	if ask == pod.Devices {
		return pod
	}
	return pod.Equipped(ask)
}

// Replacements returns what would take the place of pods that have nodes. Their claims would be new.
func (cs *Claims) Replacements(pods []*state.Pod) []planner.Member {
	members, together := make([]planner.Member, len(pods)), countSharers(pods)
	for i, p := range pods {
		members[i] = planner.Member{Pod: cs.equipped(p, together), Position: p.Position, GPUs: p.GPUs}
	}
	return members
}

// sharers counts, by claim, the pods that are to be placed together.
type sharers map[*claim]int

func countSharers(pods []*state.Pod) (counts sharers) {
	for _, p := range pods {
		for _, c := range users.Of(p).claims {
			if counts == nil {
				counts = sharers{}
			}
			counts[c]++
		}
	}
	return counts
}

func (cs *Claims) equipped(p *state.Pod, together sharers) *workload.Pod {
	var entries []dra.Entry
	u := users.Of(p)
	for _, named := range u.named {
		if named.Name == "" {
			entries = append(entries, dra.Entry{Fault: fmt.Errorf("its claim has not been made from template %s; does that exist?", named.Template)})
		}
	}
	for _, c := range u.claims {
		if c.id.Pod != "" {
			// Upstream makes a new claim for each attempt, so the devices of the last must be given back first.
			if c.allocation != nil && p.Node == "" {
				entries = append(entries, dra.Entry{Fault: errors.New("it is giving back the devices of an earlier attempt")})
			}
			continue
		}
		entry := dra.Entry{ID: c.id, Fault: c.fault(together[c])}
		if entry.Fault == nil {
			if c.spec == nil {
				c.spec = cs.store.Catalog.ReadSpec(c.object)
			}
			entry.Spec, entry.Shared = c.spec, together[c] > 1
			if p.Node == "" || len(c.onNodes) > together[c] {
				entry.Allocation = c.allocation
			}
		}
		entries = append(entries, entry)
	}
	return p.Info.Equipped(cs.store.Catalog.Ask(entries, extendedClaimOf(p.Info), p.Info.Requests))
}

func (c *claim) fault(joiners int) error {
	const mostSharers = resourceapi.ResourceClaimReservedForMaxSize
	switch {
	case c.object == nil:
		return fmt.Errorf("claim %s does not exist", c.id.Name)
	case c.object.DeletionTimestamp != nil:
		return fmt.Errorf("claim %s is being deleted", c.id.Name)
	case c.deallocating || c.abandonedBy != "" && len(c.onNodes) == 0:
		return fmt.Errorf("claim %s is giving back the devices of an earlier attempt", c.id.Name)
	case len(c.onNodes)+joiners > mostSharers:
		return fmt.Errorf("claim %s would be shared by more than the %d pods that Kubernetes allows", c.id.Name, mostSharers)
	}
	return nil
}
