package membership

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// furtherRoleWithin is how long a gang waits for a role that nothing shows, but for which its sizes leave a place.
const furtherRoleWithin = 10 * time.Second

// awaitRoles keeps a gang from its first start while a role has no pod, though it may have enough pods of the others.
// It says which role, or nil, and when the wait ends by itself, if it does.
func (m *Members) awaitRoles(g *state.Gang, live []*state.Pod) (missing explain.Fact, until time.Time) {
	if g.ID.Lone != "" || len(g.Placed) > 0 || g.Present.Total() > 0 || len(g.Pending) == 0 {
		return nil, until
	}
	if role := missingFromLineup(g.Pending); role != "" {
		return explain.MissingRole{Role: role}, until
	}
	roles, lastCreated := sets.New[workload.Role](), time.Time{}
	for _, p := range live {
		roles.Insert(p.Info.Role)
		lastCreated = moment.Latest(lastCreated, p.Info.Created)
	}
	if roles.Len() == 1 && roles.Has("") {
		return nil, until
	}
	if job, found := m.jobWithOtherRole(g, roles); found {
		return explain.MissingRole{Role: job.Role, Job: job.Name}, until
	}
	sizes := workload.Headcount(g.Spec.RoleSizes)
	until = m.store.Future(lastCreated.Add(furtherRoleWithin))
	if g.Spec.Derived || len(sizes) != roles.Len() || sizes.Total() >= g.Spec.Size || until.IsZero() {
		return nil, time.Time{}
	}
	return explain.AwaitingAnotherRole{InRoles: sizes.Total(), Minimum: g.Spec.Size, Until: until}, until
}

// missingFromLineup returns a role that one of the pods' workloads shows and none of them has, or "".
func missingFromLineup(pods []*state.Pod) workload.Role {
	var lineups []*workload.Lineup
	present := map[workload.Scope]sets.Set[workload.Role]{}
	for _, p := range pods {
		lineup := p.Info.Lineup
		if lineup == nil {
			continue
		}
		if present[lineup.Of] == nil {
			present[lineup.Of], lineups = sets.New[workload.Role](), append(lineups, lineup)
		}
		present[lineup.Of].Insert(lineup.Own)
	}
	for _, lineup := range lineups {
		for _, role := range lineup.Roles {
			if !present[lineup.Of].Has(role) {
				return role
			}
		}
	}
	return ""
}
