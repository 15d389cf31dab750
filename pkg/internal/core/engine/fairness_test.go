package engine

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

const reclaimWithin = 5 * time.Minute

// tenants is a random tree of queues on a small cluster, and the gangs submitted to it.
type tenants struct {
	*world
	nodes        []string
	parent       map[string]string
	quota, limit map[string]int
	queues       []string
	gangs        map[string]tenant
}

type tenant struct {
	alike
	queue   string
	minimum int
}

// drawTenants gives quotas that fit their parents'. A flat tree has no limits either.
func drawTenants(t *rapid.T, flat bool) *tenants {
	w := newWorld(t).fleet(1, rapid.IntRange(1, 2).Draw(t, "leaves"), rapid.IntRange(1, 2).Draw(t, "nodes"))
	w.recreates = true
	s := &tenants{world: w, parent: map[string]string{}, quota: map[string]int{}, limit: map[string]int{}, gangs: map[string]tenant{}}
	for _, node := range slices.Sorted(maps.Keys(w.nodes)) {
		s.nodes = append(s.nodes, string(node))
	}
	left := map[string]int{"": 8 * len(s.nodes)}
	for i := range rapid.IntRange(2, 4).Draw(t, "queues") {
		name := fmt.Sprint("q", i)
		if !flat {
			s.parent[name] = rapid.SampledFrom(append([]string{"", ""}, s.queues...)).Draw(t, "parent")
		}
		s.quota[name] = rapid.IntRange(0, left[s.parent[name]]).Draw(t, "quota")
		left[s.parent[name]], left[name] = left[s.parent[name]]-s.quota[name], s.quota[name]
		spec := fmt.Sprintf("parent: %q, quota: {gpu: %d}, weight: %d, reclaimWithin: %s, minRuntime: %ds, reserveAfter: %dm", s.parent[name], s.quota[name],
			rapid.IntRange(1, 3).Draw(t, "weight"), reclaimWithin, rapid.SampledFrom([]int{0, 0, 60, 900}).Draw(t, "minRuntime"), rapid.SampledFrom([]int{1, 10}).Draw(t, "reserveAfter"))
		if !flat && rapid.Bool().Draw(t, "limited") {
			s.limit[name] = s.quota[name] + rapid.IntRange(1, 16).Draw(t, "limit")
			spec += fmt.Sprintf(", limit: {gpu: %d}", s.limit[name])
		}
		s.queues = append(s.queues, name)
		w.setQueue(name, spec)
	}
	return s
}

func (s *tenants) drawGang(t *rapid.T, name string) jobSpec {
	g := tenant{queue: rapid.SampledFrom(s.queues).Draw(t, "queue"), alike: alike{
		pods:     rapid.IntRange(1, 4).Draw(t, "pods"),
		gpus:     rapid.SampledFrom([]int{1, 2, 4, 8}).Draw(t, "gpus"),
		required: rapid.SampledFrom([]string{"", "", leaf}).Draw(t, "required"),
	}}
	g.minimum = rapid.SampledFrom([]int{g.pods, g.pods, 1}).Draw(t, "minimum")
	s.gangs[name] = g
	priorities := rapid.SliceOfN(rapid.Int32Range(0, 2), 1, 2).Draw(t, "priorities")
	// Each queue has a namespace of its own, since one with children takes pods from no other.
	s.set(event.NamespaceSet{Name: g.queue, Labels: labels.Set{string(keys.Queue): g.queue}})
	return g.job(name).size(g.minimum).in(g.queue).edit(func(p *corev1.Pod) {
		p.Namespace = g.queue
		p.Spec.Priority = &priorities[min(int(p.Name[len(p.Name)-1]-'0'), len(priorities)-1)]
	}).
		with(keys.CheckpointTimeout, rapid.SampledFrom([]string{"0s", "0s", "1m", "1h"}).Draw(t, "notice"))
}

// use counts the GPUs that are bound or being bound under each queue.
func (s *tenants) use(more ...action.Binding) map[string]int {
	use := map[string]int{}
	charge := func(gang string, pods int) {
		for q := s.gangs[gang].queue; q != ""; q = s.parent[q] {
			use[q] += pods * s.gangs[gang].gpus
		}
	}
	for gang := range s.gangs {
		charge(gang, len(s.where(gang)))
	}
	for _, b := range slices.Concat(s.binds, more) {
		charge(b.Pod.Gang.Name, 1)
	}
	return use
}

func (s *tenants) checkLimits(place action.Place) {
	for q, used := range s.use(place.Bindings...) {
		if limit, set := s.limit[q]; set && used > limit {
			s.t.Fatalf("%s takes %s to %d GPUs, over its limit of %d", place.Gang, q, used, limit)
		}
	}
}

// fitsWithout reports, by brute force, whether a gang's minimum would fit once those pods were gone.
func (s *tenants) fitsWithout(name string, gone []string) bool {
	g, slots := s.gangs[name], map[string]int{}
	for _, node := range s.nodes {
		slots[node] = s.free(types.NodeName(node)).GPUs()
	}
	for _, pod := range gone {
		slots[s.pods[pod].Spec.NodeName] += workload.Occupant(s.pods[pod]).Requests.GPUs()
	}
	byDomain := map[string]int{}
	for _, node := range s.nodes {
		byDomain[s.domain(node, g.required)] += slots[node] / g.gpus
	}
	return slices.Max(slices.Collect(maps.Values(byDomain))) >= g.minimum
}

func TestLimitsHoldAndEvictionsStop(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawTenants(t, false)
		s.onPlace = s.checkLimits
		for i := range rapid.IntRange(2, 10).Draw(t, "gangs") {
			preemptible := rapid.SampledFrom([]string{"", "", "", "true", "false"}).Draw(t, "preemptible")
			j := s.drawGang(t, fmt.Sprint("g", i))
			if preemptible != "" {
				j = j.with(keys.Preemptible, preemptible)
			}
			s.createPods(j)
			if rapid.IntRange(0, 5).Draw(t, "crash") == 5 {
				s.crash()
			}
			s.run(time.Duration(rapid.SampledFrom([]int{0, 0, 30, 700}).Draw(t, "seconds")) * time.Second)
		}
		s.run(12 * time.Hour)
		settled := len(s.evicted)
		s.run(6 * time.Hour)
		if len(s.evicted) > settled {
			t.Fatalf("with fixed demand, evictions go on:\n%s", s.lastEvictions())
		}
		for name, g := range s.gangs {
			if running := len(s.where(name)); running > 0 && running < g.minimum {
				t.Fatalf("%s is left with %d of its %d pods", name, running, g.minimum)
			}
		}
		s.onPlace = nil
		s.remove(slices.Collect(maps.Keys(s.pods))...)
		s.run(time.Minute)
		checkEmpty(t, s.engine)
	})
}

// settledTenants runs random gangs, and then deletes those that wait, so that the next gang is the only preemptor.
func settledTenants(t *rapid.T, flat bool) *tenants {
	s := drawTenants(t, flat)
	for i := range rapid.IntRange(1, 7).Draw(t, "gangs") {
		s.submit(s.drawGang(t, fmt.Sprint("g", i)).polite())
		for name, pod := range s.pods {
			if pod.Spec.NodeName == "" {
				s.remove(name)
			}
		}
	}
	s.run(time.Minute)
	s.recreates = false
	return s
}

func TestEvictionsAreNeededAndFollowedByThePreemptorsStart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := settledTenants(t, true)
		j := s.drawGang(t, "new")
		g := s.gangs["new"]
		j.pods = g.minimum

		// Victims of one preemptor may go at different times, so judge them all against the cluster as it is now.
		before := *s
		before.world = &world{t: t, nodes: s.world.nodes, pods: maps.Clone(s.pods)}
		s.submit(j)
		s.run(3 * time.Hour)
		if len(s.evicted) > 0 && len(s.where("new")) == 0 {
			t.Fatalf("%v were evicted, and the preemptor says %q", s.evicted, s.why["new"].Message)
		}
		for _, ev := range s.evictions {
			spared := [][]*workload.Pod{ev.Pods}
			if len(s.where(ev.Gang.Name)) > 0 { // Each pod of a surplus is a victim by itself.
				spared = slices.Collect(slices.Chunk(ev.Pods, 1))
			}
			for _, pods := range spared {
				rest := slices.DeleteFunc(slices.Clone(s.evicted), func(name string) bool {
					return slices.ContainsFunc(pods, func(p *workload.Pod) bool { return p.Name == name })
				})
				if before.fitsWithout("new", rest) {
					t.Fatalf("%v were evicted, and %v would have done", s.evicted, rest)
				}
			}
		}
	})
}

// couldReclaim reports whether some order of evictions, each from a queue then above its quota, makes room.
func (s *tenants) couldReclaim(name string, use map[string]int, gone []string, victims []string) bool {
	return s.fitsWithout(name, gone) || slices.ContainsFunc(victims, func(victim string) bool {
		g := s.gangs[victim]
		if g.queue == s.gangs[name].queue || use[g.queue] <= s.quota[g.queue] {
			return false
		}
		pods, after := slices.Clone(gone), maps.Clone(use)
		for _, pod := range s.members(victim) {
			pods, after[g.queue] = append(pods, pod.Name), after[g.queue]-g.gpus
		}
		return s.couldReclaim(name, after, pods, slices.DeleteFunc(slices.Clone(victims), func(v string) bool { return v == victim }))
	})
}

func TestQuotaComesBackWithinReclaimWithin(t *testing.T) {
	var owed int
	rapid.Check(t, func(t *rapid.T) {
		s := settledTenants(t, true)
		victims := slices.Sorted(maps.Keys(s.gangs))
		j := s.drawGang(t, "new")
		g := s.gangs["new"]
		if s.use()[g.queue]+g.minimum*g.gpus > s.quota[g.queue] || !s.couldReclaim("new", s.use(), nil, victims) {
			return
		}
		if !s.fitsWithout("new", nil) {
			owed++
		}
		s.submit(j)
		s.run(reclaimWithin)
		if len(s.where("new")) < g.minimum {
			t.Fatalf("the gang is within its quota, and says %q", s.why["new"].Message)
		}
	})
	if owed == 0 {
		t.Error("no case needed an eviction")
	}
}

func TestOrderOfEventsDoesNotChangeEntitlement(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := settledTenants(t, false)
		for i := range rapid.IntRange(1, 4).Draw(t, "waiting") {
			s.submit(s.drawGang(t, fmt.Sprint("w", i)).polite())
		}
		entitlements := func() map[quota.Name]string {
			s.run(10 * time.Second)
			figures := map[quota.Name]string{}
			for name, status := range s.statuses {
				figures[name] = fmt.Sprint(status.Quota, status.Entitlement)
			}
			return figures
		}
		want := entitlements()

		s.crash()
		events := rapid.Permutation(s.events).Draw(t, "events")
		s.events = nil
		s.engine.Step(s.now, events...)
		if got := entitlements(); !maps.Equal(got, want) {
			t.Fatalf("entitlements were %v, and are %v", want, got)
		}
	})
}

func (w *world) lastEvictions() (text string) {
	for _, ev := range w.evictions[max(0, len(w.evictions)-4):] {
		text += fmt.Sprintf("%d pods: %s\n", len(ev.Pods), ev.Message)
	}
	return text
}
