package engine

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// furtherRoleWithin is how long a gang waits for a role that nothing shows, but for which its sizes leave a place.
const furtherRoleWithin = 10 * time.Second

// awaitRoles keeps a gang from its first start while a role has no pod, though it may have enough pods of the others.
// It says which role, or "", and when the wait ends by itself, if it does.
func (e *Engine) awaitRoles(g *gang, live []*pod) (obstacle string, until time.Time) {
	if g.id.Lone != "" || len(g.holders) > 0 || g.present.Total() > 0 || len(g.candidates) == 0 {
		return "", time.Time{}
	}
	role := missingFromLineup(g.candidates)
	if role != "" {
		return fmt.Sprintf("has no pod yet of role %s, which its workload or group lists", role), time.Time{}
	}
	roles, lastCreated := sets.New[workload.Role](), time.Time{}
	for _, p := range live {
		roles.Insert(p.Role)
		lastCreated = latest(lastCreated, p.Created)
	}
	if roles.Len() == 1 && roles.Has("") {
		return "", time.Time{}
	}
	job, found := e.siblingJobs.withOtherRole(g, roles)
	if found {
		return fmt.Sprintf("has no pod yet of role %s, which Job %s is to create", job.Role, job.Name), time.Time{}
	}
	sizes := workload.Headcount(g.spec.RoleSizes)
	until = e.ahead(lastCreated.Add(furtherRoleWithin))
	if g.spec.Derived || len(sizes) != roles.Len() || sizes.Total() >= g.spec.Size || until.IsZero() {
		return "", time.Time{}
	}
	return fmt.Sprintf("has roles that make up %d of its %d pods, and waits until %s for another", sizes.Total(), g.spec.Size, until.UTC().Format(time.RFC3339)), until
}

// missingFromLineup returns a role that one of the pods' workloads shows and none of them has, or "".
func missingFromLineup(pods []*pod) workload.Role {
	var lineups []*workload.Lineup
	come := map[workload.Scope]sets.Set[workload.Role]{}
	for _, p := range pods {
		if p.Lineup == nil {
			continue
		}
		if come[p.Lineup.Of] == nil {
			come[p.Lineup.Of], lineups = sets.New[workload.Role](), append(lineups, p.Lineup)
		}
		come[p.Lineup.Of].Insert(p.Lineup.Own)
	}
	for _, lineup := range lineups {
		for _, role := range lineup.Roles {
			if !come[lineup.Of].Has(role) {
				return role
			}
		}
	}
	return ""
}
