package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

// expectation is the state of a gang some of whose pods are created only once others run.
//
// A placeholder stands in for each. It is a member that exists only here: it is planned, charged and evicted like
// any other, and no action names it. When the real pod comes, the placeholder goes, and the pod takes its room as a repair.
// Nothing of this is stored. A new leader makes the placeholders again, and they go first, as a repair too.
type expectation struct {
	placeholders int
	// met is set once the late pods all have nodes, and lapsed once they have been given up. lapseAt is when that happens.
	met, lapsed bool
	lapseAt     time.Time
	// modesty counts the times that the hold has been halved, because the gang could never have had it all.
	modesty int
	// unheldFor is the pod that was let start with no room held. No other gang of its queue may before unheldUntil, unless the late pods have come.
	unheldFor   *pod
	unheldUntil time.Time
	// amounts are those that the gang started with. Growing later must not pass the line as a repair.
	amounts map[workload.Role]int64
}

func (p *pod) isPlaceholder() bool { return p.Like != nil }

// actualPods leaves the placeholders out.
func actualPods(pods []*pod) []*workload.Pod {
	return slices.DeleteFunc(podsOf(pods), func(p *workload.Pod) bool { return p.Like != nil })
}

// rosterOf returns the first member that has a roster, if any does.
func rosterOf(live []*pod) *pod {
	if at := slices.IndexFunc(live, func(p *pod) bool { return p.roster != nil }); at >= 0 {
		return live[at]
	}
	return nil
}

// expect raises the gang's minimum by its late pods, and gives it a placeholder for each that has yet to come.
// The roster, which may be nil, is that of the member first. It reports whether the census must be taken again.
func (e *Engine) expect(g *gang, live []*pod, first *pod, roster *workload.Roster) (changed bool) {
	var started, asked time.Time
	for _, p := range live {
		switch {
		case p.isPlaceholder():
		case p.holdsNode():
			started = latest(started, p.started)
		default:
			asked = latest(asked, p.Created)
		}
	}
	if roster == nil {
		g.expectation = expectation{}
		return e.dismiss(live, false)
	}
	lates, hold := g.lates(roster, started), e.profiles[g.spec.Profile].HoldRoomFor
	changed = e.dismiss(stale(live, lates, started.IsZero()), false) || e.dismiss(takePlannedAhead(live), true)
	if changed {
		return true
	}
	switch g.lapseAt = (time.Time{}); {
	case started.IsZero():
		g.met = false
		g.lapsed = hold == 0 || g.unheld()
	case g.met && !roster.Dispensable && !asked.IsZero() && g.lacksLate(lates, live):
		g.met, g.lapsed = false, hold == 0 // Replacements come one after another, as the first pods did.
		fallthrough
	case !g.met && !g.lapsed:
		g.lapseAt = e.ahead(latest(started, asked).Add(hold))
	}
	over := g.met || g.lapsed || !started.IsZero() && g.lapseAt.IsZero()

	raised, unmet := g.spec, 0
	raised.RoleSizes = maps.Clone(raised.RoleSizes)
	g.placeholders = 0
	for _, late := range lates {
		come, missing := g.countLate(late, live)
		if unmet += missing; g.met {
			come += missing
		}
		if over {
			missing = 0
		}
		changed = e.fill(g, first, late, live, missing) || changed
		g.placeholders += missing
		if more := come + missing - raised.RoleSizes[late.Role]; more > 0 {
			if raised.RoleSizes == nil {
				raised.RoleSizes = map[workload.Role]int{}
			}
			raised.RoleSizes[late.Role] += more
			raised.Size += more
		}
	}
	switch whole := (&census{spec: raised, present: g.present}).shortfall() == 0; {
	case changed:
	case unmet == 0 && whole && !started.IsZero():
		g.met, g.lapsed, g.lapseAt = true, false, time.Time{}
	case over && !g.met:
		g.lapsed = true
	}
	if !g.lapsed && !g.met || !roster.Dispensable && (g.met || unmet == 0) {
		g.spec = raised
	}
	return changed
}

// lates returns the late roles, none larger than when the gang started.
func (g *gang) lates(roster *workload.Roster, started time.Time) []workload.Late {
	if started.IsZero() || g.amounts == nil {
		g.amounts = map[workload.Role]int64{}
		for _, late := range roster.Late {
			g.amounts[late.Role] = late.Amount
		}
	}
	lates := slices.Clone(roster.Late)
	for i, late := range lates {
		lates[i].Amount = min(late.Amount, g.amounts[late.Role])
		g.amounts[late.Role] = lates[i].Amount
	}
	return lates
}

// stale lists the placeholders for a role that is no longer late or, while the gang waits, for pods that have been redefined.
func stale(live []*pod, lates []workload.Late, waiting bool) []*pod {
	return slices.DeleteFunc(slices.Clone(live), func(p *pod) bool {
		return !p.isPlaceholder() || slices.ContainsFunc(lates, func(late workload.Late) bool {
			return late.Role == p.Role && (!waiting || late.Resembles(p.late))
		})
	})
}

func (g *gang) lacksLate(lates []workload.Late, live []*pod) bool {
	return slices.ContainsFunc(lates, func(late workload.Late) bool {
		_, missing := g.countLate(late, live)
		return missing > 0
	})
}

// countLate counts the pods of a late role that are there, as far as they were expected, and those that are not.
func (g *gang) countLate(late workload.Late, live []*pod) (come, missing int) {
	each, left := late.Each(), late.Amount>>g.modesty
	if late.Resource == corev1.ResourcePods {
		come = g.present[late.Role]
		for _, p := range g.holders {
			if p.Role == late.Role {
				come-- // That leaves the successes.
			}
		}
		come = min(come, int(left))
		left -= int64(come)
	}
	for _, p := range live {
		if p.Role == late.Role && !p.isPlaceholder() && !p.Gated && left > 0 {
			come, left = come+1, left-p.Requests[late.Resource]
		}
	}
	if left <= 0 || each <= 0 {
		return come, 0
	}
	return come, int(min((left+each-1)/each, keys.MaxGangSize))
}

// fill leaves a role with that many placeholders, on the lowest ranks that no real pod has.
func (e *Engine) fill(g *gang, first *pod, late workload.Late, live []*pod, want int) (changed bool) {
	taken, series := sets.New[workload.Rank](), cmp.Or(late.Series, first.Series)
	for _, p := range live {
		if !p.isPlaceholder() && !p.Gated && p.Series == series && (p.Series != "" || p.Role == late.Role) {
			taken.Insert(p.Rank)
		}
	}
	var kept, spare []*pod
	for _, p := range live {
		switch {
		case !p.isPlaceholder():
		case p.Role != late.Role && late.Series != "" && p.Series != series:
		case p.Role != late.Role:
			taken.Insert(p.Rank)
		case taken.Has(p.Rank):
			spare = append(spare, p)
		default:
			kept = append(kept, p)
		}
	}
	if len(kept) > want {
		kept, spare = kept[:want], append(spare, kept[want:]...)
	}
	changed = e.dismiss(spare, !g.lapsed)
	if len(kept) == want {
		return changed
	}
	for _, p := range kept {
		taken.Insert(p.Rank)
	}
	model := late.Placeholder(first.Pod)
	for rank, missing := late.FirstRank, want-len(kept); missing > 0; rank++ {
		if !taken.Has(rank) {
			p := *model
			e.placeholdersMade++
			p.UID, p.Name, p.Rank = types.UID(fmt.Sprint(first.UID, "+", e.placeholdersMade)), fmt.Sprintf("(%s to come)", cmp.Or(late.Role, "one")), rank
			p.VolumeClaims = late.VolumeClaims(rank)
			made := e.giveClaims(&p, late)
			e.setPod(&p)
			e.pods[p.UID].late, e.pods[p.UID].madeClaims = late, made
			missing--
		}
	}
	return true
}

// dismiss removes the placeholders among the pods, and reports whether there were any. With keep, their room stays the gang's for a time.
func (e *Engine) dismiss(pods []*pod, keep bool) (found bool) {
	for _, p := range pods {
		if p.isPlaceholder() {
			p.evicted, found = p.evicted || !keep, true
			e.removePod(p.UID)
		}
	}
	return found
}

// lapse gives the late pods up, if that is all that keeps a gang from being whole. It reports whether it did.
func (e *Engine) lapse(g *gang) bool {
	actual := g.without((*pod).isPlaceholder)
	if actual.spec = g.stated; g.met || g.lapseAt.IsZero() || actual.shortfall() > 0 {
		return false
	}
	g.lapsed, g.releaseAt = true, time.Time{}
	return true
}

// scaleBack halves the hold of a gang that could never have it, and would run without. Otherwise it would wait for ever.
// If its own pods could not start either, as in a pool with no nodes yet, there is nothing to gain.
func (e *Engine) scaleBack(g *gang) {
	first := rosterOf(g.candidates)
	if g.placeholders == 0 || len(g.holders) > 0 || first == nil || !first.roster.Dispensable || g.touched {
		return
	}
	own := demand{Request: g.demand.Request, shape: g.demand.shape + " alone"}
	own.Pods = slices.DeleteFunc(slices.Clone(own.Pods), func(m planner.Member) bool { return m.Pod.Like != nil })
	if ask := e.asking(g, e.quoted(g, actualPods(g.candidates))); ask.Queue != nil && e.tree.Ever(ask) && len(own.Pods) > 0 && e.fitsEmptied(&own, own.Topology) {
		g.modesty++
		e.touch(g)
	}
}

// lateNote explains a demand that is larger than the pods that exist.
func (g *gang) lateNote() string {
	if g.placeholders == 0 {
		return ""
	}
	return fmt.Sprintf("; that includes room for %d pod(s) that it will create", g.placeholders)
}
