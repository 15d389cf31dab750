package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

// budgeted gives the engine a budget, as the scheduler does.
func (w *world) budgeted(budget time.Duration) *world {
	w.options.SearchBudget, w.engine.store.Options.SearchBudget = budget, budget
	return w
}

// mounting gives each pod one volume. To testRules, it is on the node of that name.
func (j jobSpec) mounting(node string) jobSpec {
	return j.edit(func(p *corev1.Pod) {
		p.Spec.Volumes = []corev1.Volume{{Name: node, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: node}}}}
	})
}

// effortOf returns what the engine counts meanwhile.
func (w *world) effortOf(do func()) time.Duration {
	before := w.engine.store.Meter.Spent()
	do()
	return w.engine.store.Meter.Spent() - before
}

// work is run on a clock that the engine's effort moves on. It stops early once done is true.
func (w *world) work(duration time.Duration, done func() bool) {
	for end := w.now.Add(duration); w.now.Before(end) && !done(); {
		w.now = w.now.Add(w.effortOf(w.step))
		for len(w.binds) > 0 {
			w.bind()
		}
		if len(w.events) == 0 {
			w.now = moment.Latest(w.now, moment.Earliest(w.wake, end))
		}
	}
}

func never() bool { return false }

// noisyWorld has 1,000 nodes, of which the ten under leaf "full" are.
func noisyWorld(t *testing.T, mode hardware.Mode) *world {
	w := newWorld(t).budgeted(policy.DefaultSearchBudget)
	w.setQueue("noisy", "quota: {gpu: 4000}, reserveAfter: 1s")
	w.setQueue("quiet", "")
	for i := range 1000 {
		name, pool := fmt.Sprint("n", i), fmt.Sprint("l", i/10)
		if i < 10 {
			pool = "full"
		}
		if mode == hardware.Plugin {
			w.node(name, 8, spine, fmt.Sprint("s", i/100), leaf, pool)
		} else {
			w.machine(hardware.Machine{Node: name, Model: hardware.H100, Mode: mode}, false, spine, fmt.Sprint("s", i/100), leaf, pool)
		}
	}
	return w
}

func TestNoBacklogSlowsAnotherQueue(t *testing.T) {
	const limit = 100 * time.Millisecond
	backlog := func(gangs int, shape func(j jobSpec, i int) jobSpec) (jobs []jobSpec) {
		for i := range gangs {
			jobs = append(jobs, shape(job(fmt.Sprint("noisy", i), 1, 8).in("noisy").on(leaf, "full"), i))
		}
		return jobs
	}
	for _, c := range []struct {
		name string
		mode hardware.Mode
		jobs []jobSpec
	}{
		{"anti-affinity", hardware.Plugin, []jobSpec{job("noisy", 11, 1).in("noisy").apart(spine)}},
		{"one volume", hardware.Plugin, backlog(1000, func(j jobSpec, _ int) jobSpec { return j.mounting("n0") })},
		{"shapes", hardware.Plugin, backlog(1000, func(j jobSpec, i int) jobSpec {
			return j.edit(func(p *corev1.Pod) {
				p.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = *resource.NewMilliQuantity(int64(1000+i), resource.DecimalSI)
			})
		})},
		{"pins", hardware.Plugin, backlog(1000, func(j jobSpec, i int) jobSpec { return j.on(corev1.LabelHostname, fmt.Sprint("gone", i)) })},
		{"selectors", hardware.Whole, backlog(100, func(_ jobSpec, i int) jobSpec {
			return job(fmt.Sprint("noisy", i), 1, 0).in("noisy").claiming(fmt.Sprintf(`selectors: [{cel: {expression: "device.attributes['gpu.nvidia.com'].uuid == 'none-%d'"}}]`, i))
		})},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := noisyWorld(t, c.mode)
			quiet := func(name string) jobSpec { return job(name, 1, 0).claiming("count: 1").in("quiet") }
			if c.mode == hardware.Plugin {
				quiet = func(name string) jobSpec { return job(name, 1, 1).in("quiet") }
				w.occupy(1, strings.Fields("n0 n1 n2 n3 n4 n5 n6 n7 n8 n9")...)
			}
			w.submit(quiet("first"))
			w.createPods(c.jobs...)
			began := w.now
			total := w.effortOf(func() {
				for i := range 8 {
					name := fmt.Sprint("quiet", i)
					w.createPods(quiet(name))
					started := func() bool { return len(w.where(name)) == 1 }
					if cost := w.effortOf(func() { w.work(time.Second, started) }); cost > limit || !started() {
						t.Fatalf("%s has cost %s, and is on %v", name, cost, w.where(name))
					}
					w.remove(name + "-0")
					w.work(time.Duration(i)*100*time.Millisecond, never)
				}
			})
			if elapsed := w.now.Sub(began); total > elapsed/2 {
				t.Errorf("the backlog took %s of %s", total, elapsed)
			}
		})
	}
}

func TestLastOfACostlyLineGetsItsTurnUnderChurn(t *testing.T) {
	w := withQueues(t, 8, "noisy: reserveAfter: 1h", "quiet: reserveAfter: 1h").budgeted(300 * time.Microsecond)
	for i := range 60 {
		w.createPods(job(fmt.Sprint("noisy", i), 1, 1).in("noisy").on(leaf, fmt.Sprint("none", i)))
	}
	w.createPods(job("last", 1, 1).in("noisy"))
	for i := 0; len(w.where("last")) == 0; i++ {
		if i == 200 {
			t.Fatal("the gang at the end of the line is never tried")
		}
		name := fmt.Sprint("quiet", i)
		w.submit(job(name, 1, 1).in("quiet"))
		w.remove(name + "-0")
	}
}

func TestGangThatOutrunsItsBudgetIsToldSoAndStarts(t *testing.T) {
	w := withQueues(t, 64).budgeted(100 * time.Microsecond)
	w.submit(job("a", 24, 1).apart(corev1.LabelHostname), job("b", 24, 1).apart(corev1.LabelHostname))
	w.work(time.Second, func() bool { return w.why["b"].Reason != "" })
	w.expectWhy("b", "Searching: gang b may fit, but the search for its nodes is long, and takes turns with other work")
	w.run(5 * time.Second)
	w.expectRunning("a=24 b=24")
}

func TestSearchForVictimsThatOutrunsItsBudgetEvictsNoMore(t *testing.T) {
	w := withQueues(t, 16).budgeted(100 * time.Microsecond)
	for i := range 16 {
		w.createPods(job(fmt.Sprint("low", i), 1, 8))
	}
	w.run(time.Second)
	w.submit(job("urgent", 6, 8).apart(corev1.LabelHostname).priority(9))
	w.run(10 * time.Second)
	w.expectRunning("urgent=6")
	if len(w.evicted) != 6 {
		t.Errorf("evicted %v", w.evicted)
	}
}

func TestLargestGangStartsAndEvictsWithinTheBudget(t *testing.T) {
	const nodes, pods = 2048, 16_384
	w := newWorld(t).fleet(16, 8, 16).budgeted(policy.DefaultSearchBudget)
	for i := range nodes {
		w.createPods(job(fmt.Sprint("low", i), 1, 8).edit(func(p *corev1.Pod) { p.Spec.NodeName = fmt.Sprint("n", i) }))
	}
	w.createPods(job("huge", pods, 1).priority(9))
	// The binds are left undone, since the world would check each against every pod.
	for end := w.now.Add(time.Minute); len(w.binds) == 0 && w.now.Before(end); {
		w.step()
		if len(w.events) == 0 {
			w.now = moment.Latest(w.now, moment.Earliest(w.wake, end))
		}
	}
	if len(w.binds) != pods {
		t.Errorf("%d pods are placed: %s", len(w.binds), w.why["huge"].Message)
	}
}

// However small the budget, a gang that waits would wait without one too.
func TestBudgetLeavesNoGangWaitingThatCouldStart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawContendedCluster(t)().budgeted(rapid.SampledFrom([]time.Duration{30 * time.Microsecond, 100 * time.Microsecond, time.Millisecond}).Draw(t, "budget"))
		for i := range 12 {
			drawChange(t, w, fmt.Sprint("g", i))(w)
			w.run(rapid.SampledFrom([]time.Duration{0, time.Millisecond, 2 * time.Second, 4 * time.Minute}).Draw(t, "pause"))
		}
		w.run(3 * time.Hour)
		for gang, why := range w.why {
			if strings.Contains(why.Message, " is long") && len(w.members(gang)) > len(w.where(gang)) {
				t.Fatalf("at rest, %s", why.Message)
			}
		}
		w.onPlace = func(place action.Place) { t.Fatalf("%s starts only without a budget", place.Gang) }
		w.budgeted(0).engine.line.RoomGrew()
		w.run(0)
	})
}

func TestGangsShareARefusalWhateverTheirVolumes(t *testing.T) {
	for name, volume := range map[string]func(int) string{"one": func(int) string { return "n0" }, "own": func(i int) string { return fmt.Sprint("n", i) }} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).fleet(1, 2, 2)
			w.occupy(8, "n0", "n1")
			w.submit(job("hog", 2, 8))
			for i := range 100 {
				w.createPods(job(fmt.Sprint("j", i), 1, 8).mounting(volume(i)))
			}
			w.run(0)
			if groups, parked := remembered(w.engine, "queueing.group"), privateLen(w.engine.line, "parked"); groups != 1 || parked != 0 {
				t.Errorf("%d groups in equivalence classes, and %d gangs by themselves", groups, parked)
			}
			w.remove("on-n0", "on-n1")
			w.run(0)
			w.expectOn("j0", "n0")
			w.expectOn("j1", map[string]string{"own": "n1"}[name])
		})
	}
}

func TestOneTenantsVolumesLeaveOtherRefusalsStanding(t *testing.T) {
	w := newWorld(t).fleet(1, 1, 2)
	w.submit(job("hog", 2, 8), job("plain", 1, 8), job("mounts", 1, 8).mounting("n0"))
	w.run(time.Second)
	churn := func(namespace string) time.Duration {
		w.events = append(w.events, event.VolumesChanged{Namespace: namespace})
		return w.effortOf(func() { w.run(5 * time.Second) })
	}
	if cost := churn("elsewhere"); cost > 0 {
		t.Errorf("another namespace's volumes cost %s", cost)
	}
	if cost := churn("team"); cost == 0 {
		t.Error("the gang is not tried again when its own volumes change")
	}
}

func TestNewWorkDoesNotWaitForItsOwnQueuesBacklog(t *testing.T) {
	w := withQueues(t, 64, "one: reserveAfter: 1h").budgeted(time.Millisecond)
	for i := range 400 {
		w.createPods(job(fmt.Sprint("stuck", i), 1, 1).in("one").on(leaf, fmt.Sprint("none", i)))
	}
	w.createPods(job("early", 1, 1).in("one"))
	all := w.effortOf(func() { w.work(time.Minute, func() bool { return len(w.where("early")) > 0 }) })
	w.remove("early-0")
	w.work(time.Millisecond, never)
	w.createPods(job("new", 1, 1).in("one"))
	if cost := w.effortOf(func() { w.work(time.Minute, func() bool { return len(w.where("new")) > 0 }) }); cost > all/10 {
		t.Errorf("it started after %s, where the whole line takes %s", cost, all)
	}
}
