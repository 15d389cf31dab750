package control

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// MostUsers is how many users may have work in one namespace at once. Were it for a queue, one tenant could lock out another.
const MostUsers = 2000

type namespaceUsers struct {
	// gangs counts those of each user.
	gangs map[quota.User]int
	// refused are those of users who came when there were too many.
	refused sets.Set[*state.Gang]
}

// countedAs is the user among whose gangs this one is counted, if any.
var countedAs = state.NewGangKey[quota.User]()

func (c *Controls) countUser(g *state.Gang, live bool) {
	users, user := c.users[g.ID.Namespace], g.Spec.User
	if !live {
		user = ""
	}
	if users == nil && user == "" {
		return
	}
	if users == nil {
		users = &namespaceUsers{gangs: map[quota.User]int{}, refused: sets.New[*state.Gang]()}
		c.users[g.ID.Namespace] = users
	}
	counted := countedAs.Of(g)
	users.refused.Delete(g)
	if *counted != "" && *counted != user {
		c.uncount(users, *counted)
		*counted = ""
	}
	switch {
	case user == *counted:
	case users.gangs[user] == 0 && len(users.gangs) >= MostUsers && len(g.Placed) == 0:
		users.refused.Insert(g)
	default:
		*counted = user
		users.gangs[user]++
	}
	if len(users.gangs)+len(users.refused) == 0 {
		delete(c.users, g.ID.Namespace)
	}
}

// uncount gives the place of a user whose last gang this was to the gang that has waited longest for one.
func (c *Controls) uncount(users *namespaceUsers, user quota.User) {
	users.gangs[user]--
	if users.gangs[user] > 0 {
		return
	}
	delete(users.gangs, user)
	for _, g := range slices.SortedFunc(maps.Keys(users.refused), state.CompareAges) {
		c.store.ReconcileSoon(g)
	}
}

func (c *Controls) userRefused(g *state.Gang) bool {
	users := c.users[g.ID.Namespace]
	return users != nil && users.refused.Has(g)
}
