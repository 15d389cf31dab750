package membership

import (
	"cmp"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// placeholder is what one stands for.
type placeholder struct {
	late workload.Late
	// claims exist only in the engine, under names that no object can have.
	claims []types.NamespacedName
}

// stalePlaceholders lists those for a role that is no longer late or, while the gang waits, for pods that have been redefined.
func stalePlaceholders(live []*state.Pod, lates []workload.Late, waiting bool) []*state.Pod {
	return state.Select(live, func(p *state.Pod) bool {
		return p.IsPlaceholder() && !slices.ContainsFunc(lates, func(late workload.Late) bool {
			return late.Role == p.Info.Role && (!waiting || late.Resembles(podRecords.Of(p).placeholder.late))
		})
	})
}

// setPlaceholders leaves a role with that many, on the lowest ranks that no real pod has. It reports whether it has added or removed any.
func (m *Members) setPlaceholders(g *state.Gang, model *state.Pod, late workload.Late, live []*state.Pod, want int) (changed bool) {
	taken, series := sets.New[workload.Rank](), cmp.Or(late.Series, model.Info.Series)
	for _, p := range live {
		if info := p.Info; !p.IsPlaceholder() && !info.Gated && info.Series == series && (info.Series != "" || info.Role == late.Role) {
			taken.Insert(info.Rank)
		}
	}
	var kept, spare []*state.Pod
	for _, p := range live {
		switch info := p.Info; {
		case !p.IsPlaceholder():
		case info.Role != late.Role && late.Series != "" && info.Series != series:
		case info.Role != late.Role:
			taken.Insert(info.Rank)
		case taken.Has(info.Rank):
			spare = append(spare, p)
		default:
			kept = append(kept, p)
		}
	}
	if len(kept) > want {
		kept, spare = kept[:want], append(spare, kept[want:]...)
	}
	changed = m.RemovePlaceholders(spare, !lateOf(g).lapsed)
	if len(kept) == want {
		return changed
	}
	for _, p := range kept {
		taken.Insert(p.Info.Rank)
	}
	template := late.Placeholder(model.Info)
	for rank, missing := late.FirstRank, want-len(kept); missing > 0; rank++ {
		if !taken.Has(rank) {
			m.addPlaceholder(*template, model.Info.UID, late, rank)
			missing--
		}
	}
	return true
}

func (m *Members) addPlaceholder(p workload.Pod, model types.UID, late workload.Late, rank workload.Rank) {
	m.placeholdersMade++
	p.UID, p.Name = types.UID(fmt.Sprint(model, "+", m.placeholdersMade)), fmt.Sprintf("(%s to come)", cmp.Or(late.Role, "one"))
	p.Rank, p.VolumeClaims = rank, late.VolumeClaims(rank)
	made := &placeholder{late: late}
	for i, claim := range late.Claims {
		if claim.Spec != nil {
			name := types.NamespacedName{Namespace: p.Namespace, Name: fmt.Sprintf("(%s to come, %s/%d)", claim.Template, p.UID, i)}
			m.claims.Set(name, &resourceapi.ResourceClaim{
				ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name, UID: types.UID(name.Name)},
				Spec:       *claim.Spec,
			})
			claim.Name, made.claims = name.Name, append(made.claims, name)
		}
		p.Claims = append(slices.Clip(p.Claims), claim.Claim)
	}
	m.pods.SetPod(&p)
	podRecords.Of(m.store.Pod(p.UID)).placeholder = made
}

func (m *Members) removePlaceholderClaims(p *state.Pod) {
	if made := podRecords.Of(p).placeholder; made != nil {
		for _, name := range made.claims {
			m.claims.Set(name, nil)
		}
	}
}

// RemovePlaceholders removes those among the pods, and reports whether there were any. With keepRoom, their room stays the gang's for a time.
func (m *Members) RemovePlaceholders(pods []*state.Pod, keepRoom bool) (found bool) {
	for _, p := range pods {
		if p.IsPlaceholder() {
			p.Evicted, found = p.Evicted || !keepRoom, true
			m.pods.RemovePod(p.Info.UID)
		}
	}
	return found
}

// takePlannedAhead lists the placeholders that have the planned devices of a claim which a pending pod names. No bind is going to
// write that plan, so they must be placed again together with the pod. That is done once for each pod, which may find no room.
func (m *Members) takePlannedAhead(live []*state.Pod) []*state.Pod {
	wanted := sets.New[dra.ClaimID]()
	for _, p := range live {
		if r := podRecords.Of(p); !p.IsPlaceholder() && p.State == state.Pending && !p.Info.Gated && !r.replanned {
			planned := m.claims.Planned(p)
			wanted.Insert(planned...)
			r.replanned = len(planned) > 0
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	return state.Select(live, func(p *state.Pod) bool {
		return p.IsPlaceholder() && p.Placed() && wanted.HasAny(m.claims.Planned(p)...)
	})
}
