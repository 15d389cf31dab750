package kinds

import (
	"maps"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// schedulerMark stands for a template's schedulerName among the marks of a role.
const schedulerMark = "spec.schedulerName"

// takeLineup has the gang wait for every role that the pod's workload or group shows, unless its sizes see to that already.
// best is the answer that gave the gang, and is nil if the pod's own keys did.
func (d *deriver) takeLineup(answers []*answer, best *answer) {
	for _, a := range answers {
		if a.gang == "" {
			continue
		}
		roles := a.shownRoles(best)
		if len(roles) < 2 || !slices.Contains(roles, a.role) {
			continue
		}
		// The pods of a role that has finished are not created again.
		roles = slices.DeleteFunc(roles, func(role workload.Role) bool { return a.roster.Finished[role] > 0 })
		if d.Roster == nil || slices.ContainsFunc(roles, func(role workload.Role) bool { return d.Roster.RoleSizes[role] == 0 }) {
			d.Lineup = &workload.Lineup{Of: a.roster.Of, Own: a.role, Roles: roles}
			return
		}
	}
}

// shownRoles leaves out a role whose template names another gang, group or scheduler than the pod's does: its pods would never join.
func (a *answer) shownRoles(best *answer) []workload.Role {
	if a.roleMarks == nil {
		if a != best || len(a.NamedBy) == 0 {
			return nil
		}
		return slices.Sorted(maps.Keys(a.roster.RoleSizes))
	}
	deciding := []string{schedulerMark, string(keys.Gang)}
	if best != nil && !best.isOwner() {
		// Such a group may be one of several, one for each role.
		if best.roster.Size <= a.roster.RoleSizes[a.role] {
			return nil
		}
		deciding = slices.Concat(deciding, best.NamedBy, best.Marks)
	}
	own := a.roleMarks[string(a.role)]
	var roles []workload.Role
	for role, marks := range a.roleMarks {
		alone := strings.TrimSpace(marks[string(keys.GangSize)]) == "1"
		if !alone && !slices.ContainsFunc(deciding, func(mark string) bool { return marks[mark] != own[mark] }) {
			roles = append(roles, workload.Role(role))
		}
	}
	slices.Sort(roles)
	return roles
}
