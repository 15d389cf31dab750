package engine

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

// One seeded history of every feature and fault, under the default settings. mixedinvariants_test.go has what is checked after each move.
func TestEveryInvariantHoldsThroughAnyHistory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newMixedHistory(t)
		moves := map[string]func(*rapid.T){
			"submit": h.submitAny, "submit another": h.submitAny, "submit a third": h.submitAny,
			"finish": h.finish, "lose a pod": h.losePod, "answer a notice": h.answerNotice, "go idle": h.goIdle,
			"cordon": h.toggleCordon, "silence": h.toggleSilence, "drain": h.drainNode, "fail a GPU": h.toggleGPU,
			"delete a queue": h.toggleQueue, "change a budget": h.changeBudget, "another scheduler": h.toggleOtherPod,
			"hold": h.holdGang, "resume": h.resumeAny, "prioritize": h.prioritizeGang, "hold a queue": h.toggleQueueHold, "book": h.toggleBooking,
			"extend": h.extendLimit, "crash": func(*rapid.T) { h.failOver() },
		}
		actions := map[string]func(*rapid.T){
			"wait":      func(t *rapid.T) { h.pass(rapid.IntRange(1, 4).Draw(t, "minutes")) },
			"wait long": func(*rapid.T) { h.pass(15) },
		}
		for name, move := range moves {
			actions[name] = func(t *rapid.T) {
				move(t)
				h.disturbedAt = h.now
				h.settle(0)
			}
		}
		t.Repeat(actions)
		h.mendAndFinish(t)
	})
}

// mixedHistory plays the users, controllers, kubelets, agents and administrators of one small cluster.
type mixedHistory struct {
	*world
	observations
	people
	gangs   map[string]mixedGang
	deleted map[string]bool
	// disturbedAt is the time of the last move that was more than a wait.
	disturbedAt time.Time
}

type mixedGang struct {
	spec        jobSpec
	queue, user string
	priority    int32
	// gpus and cpus are those of each pod.
	minimum, gpus, cpus int
	// plain is set if it asks for nothing but a device plugin's GPUs on any nodes.
	plain, pinned, limited, neverStarts bool
}

const (
	departmentLimit, teamLimit = 32, 16
	mixedReclaimWithin         = 4 * time.Minute
)

var (
	pluginNodes = []string{"p0", "p1", "p2", "p3"}
	gpuNodes    = append([]string{"d0"}, pluginNodes...)
	mixedQueues = map[string]string{
		"dept":     fmt.Sprintf("quota: {gpu: 24}, limit: {gpu: %d}, perUserLimit: {gpu: %d}, budget: {gpuHours: %d, period: Month}", departmentLimit, mixedUserLimit, mixedBudget),
		"a":        fmt.Sprintf("parent: dept, quota: {gpu: 16}, limit: {gpu: %d}, reclaimWithin: %s", teamLimit, mixedReclaimWithin),
		"b":        fmt.Sprintf("parent: dept, quota: {gpu: 8}, reclaimWithin: %s, idleAfter: 3m", mixedReclaimWithin),
		"c":        fmt.Sprintf("quota: {gpu: 16}, maxPriority: 1, reclaimWithin: %s", mixedReclaimWithin),
		"borrower": "minRuntime: 30m, idleAfter: 3m, releaseIdle: true",
	}
)

func newMixedHistory(t *rapid.T) *mixedHistory {
	w := newWorld(t)
	h := &mixedHistory{world: w, gangs: map[string]mixedGang{}, deleted: map[string]bool{}, observations: newObservations()}
	for i, name := range pluginNodes {
		w.node(name, 8, spine, "s", leaf, fmt.Sprint("l", i/2))
	}
	w.machine(hardware.Machine{Node: "d0", Model: hardware.H100, Mode: hardware.Whole}, true, spine, "s", leaf, "l2")
	w.node("cpu", 0)
	w.dead["cpu"] = true // It has no agent.
	for _, name := range slices.Sorted(maps.Keys(mixedQueues)) {
		w.setQueue(name, mixedQueues[name])
	}
	w.options, w.profiles = policy.DefaultOptions, profiles{keys.SchedulerName: policy.DefaultProfile}
	w.options.PublishGangs = true
	w.options.Features, w.options.TaintHeldNodes = allFeatures, true
	w.budgeted(policy.DefaultSearchBudget).dryRunBindsWith(func(*workload.Pod, types.NodeName) error { return nil })
	w.ownersLive = true
	w.staysUntilForced = func(p *corev1.Pod) bool { return h.silent(p.Spec.NodeName) }
	h.people = people{ran: map[string]time.Duration{}, countedAt: w.now}
	w.onPlace, w.onEvict = h.checkPlace, h.checkEvict
	w.onStep = func() {
		h.count()
		h.checkEffort()
	}
	h.failOver()
	return h
}

func (h *mixedHistory) silent(node string) bool {
	return h.nodes[types.NodeName(node)].Readiness.State != event.Ready
}

func (h *mixedHistory) failOver() {
	h.crash()
	clear(h.heldTaints)
	h.observations = newObservations()
}

// pass lets the agents report, and the controllers and kubelets act, once a minute.
func (h *mixedHistory) pass(minutes int) {
	for range minutes {
		h.settle(beatEvery)
		for _, node := range gpuNodes {
			h.dead[types.NodeName(node)] = h.silent(node)
		}
		h.beat()
	}
	h.settle(refreshAfter)
}

func (h *mixedHistory) settle(duration time.Duration) {
	h.reconcile()
	h.run(duration)
	h.count()
	for round := 0; ; round++ {
		h.reconcile()
		if len(h.events) == 0 {
			break
		}
		if round == 50 {
			h.t.Fatalf("evictions go on with no time passing:\n%s", h.lastEvictions())
		}
		h.run(0)
	}
	h.checkInvariants()
}

// reconcile has the kubelets that answer stop and start their pods, and the controllers replace those that are gone.
func (h *mixedHistory) reconcile() {
	for _, name := range slices.Sorted(maps.Keys(h.pods)) {
		switch pod := h.pods[name]; {
		case !holdsNode(pod) || h.silent(pod.Spec.NodeName):
		case pod.DeletionTimestamp != nil:
			h.remove(name)
		case pod.Status.ContainerStatuses == nil:
			h.report(containerRuns, name)
			h.start(name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(h.gangs)) {
		spec := h.gangs[name].spec
		for i := range spec.pods {
			if pod := spec.pod(i); h.pods[pod.Name] == nil {
				h.create(pod)
			}
		}
	}
}

func (h *mixedHistory) submitAny(t *rapid.T) {
	name, pods := fmt.Sprint("g", h.uids), rapid.IntRange(1, 2).Draw(t, "pods")
	g := mixedGang{queue: rapid.SampledFrom([]string{"a", "b", "c", "borrower", "borrower"}).Draw(t, "queue"), minimum: pods, gpus: rapid.SampledFrom([]int{2, 4, 8}).Draw(t, "gpus"), cpus: 8}
	j := job(name, pods, g.gpus)
	switch rapid.SampledFrom([]string{"plain", "plain", "elastic", "claims", "cpu", "one leaf", "apart", "too many apart"}).Draw(t, "kind") {
	case "plain":
		g.plain = true
	case "elastic":
		g.plain, j.pods = true, pods+1
	case "claims":
		g.gpus = min(g.gpus, 4)
		j = job(name, pods, 0).claiming(fmt.Sprint("count: ", g.gpus))
	case "cpu":
		g.gpus, g.cpus, j.gpus = 0, 60, 0
	case "one leaf":
		j = j.with(keys.TopologyRequired, leaf)
	case "apart":
		j = j.apart(corev1.LabelHostname)
	case "too many apart":
		g.minimum, g.gpus, g.cpus, g.neverStarts = len(gpuNodes)+1, 1, 1, true
		j = job(name, g.minimum, g.gpus).apart(corev1.LabelHostname)
	}
	g.priority = rapid.Int32Range(0, 2).Draw(t, "priority")
	g.user = rapid.SampledFrom([]string{"alice", "bob", "佐藤"}).Draw(t, "user")
	j = j.asJob().by(g.user).cpus(g.cpus).in(g.queue).priority(g.priority)
	switch rapid.SampledFrom([]string{"", "", "notice", "runtime", "preemptible", "pinned", "replica", "limited"}).Draw(t, "terms") {
	case "notice":
		j = j.saves("3m")
	case "runtime":
		j = j.with(keys.Runtime, "10m")
	case "preemptible":
		j = j.with(keys.Preemptible, "true")
	case "pinned":
		if g.queue != "borrower" {
			g.pinned, j = true, pinned(j)
			g.neverStarts = g.neverStarts || g.queue == "b" && (g.minimum*g.gpus > 8 || g.minimum*g.cpus > 64) // That is more than its quota covers.
		}
	case "limited":
		g.limited, j = true, j.limited(mixedTimeLimit.String())
	case "replica":
		j = j.controlledBy("apps/v1", "ReplicaSet")
	}
	g.spec = j
	h.gangs[name] = g
	h.createPods(j)
}

func (h *mixedHistory) drawRunning(t *rapid.T) (gang string, pod *corev1.Pod) {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(h.gangs)), func(name string) bool { return len(h.running(name)) == 0 })
	if len(names) == 0 {
		t.Skip("nothing runs")
	}
	gang = rapid.SampledFrom(names).Draw(t, "gang")
	return gang, h.running(gang)[0]
}

// running lists a gang's pods that are on nodes, and are not being deleted.
func (h *mixedHistory) running(gang string) []*corev1.Pod {
	return slices.DeleteFunc(h.members(gang), func(p *corev1.Pod) bool { return !holdsNode(p) || p.DeletionTimestamp != nil })
}

func (h *mixedHistory) finish(t *rapid.T) {
	gang, _ := h.drawRunning(t)
	h.end(gang)
}

// end has a workload complete, and be deleted.
func (h *mixedHistory) end(gang string) {
	for _, pod := range h.members(gang) {
		if holdsNode(pod) {
			h.succeed(pod.Name)
		}
		h.remove(pod.Name)
	}
	delete(h.gangs, gang)
}

func (h *mixedHistory) losePod(t *rapid.T) {
	_, pod := h.drawRunning(t)
	h.remove(pod.Name)
}

func (h *mixedHistory) answerNotice(t *rapid.T) {
	gang, _ := h.drawRunning(t)
	for _, pod := range h.running(gang) {
		pod.Annotations[string(keys.CheckpointDone)] = "true"
		h.announce(pod)
	}
}

func (h *mixedHistory) goIdle(t *rapid.T) {
	gang, _ := h.drawRunning(t)
	h.doing(idling, gang)
}

func drawGPUNode(t *rapid.T) string { return rapid.SampledFrom(gpuNodes).Draw(t, "node") }

func (h *mixedHistory) toggleCordon(t *rapid.T) {
	node := drawGPUNode(t)
	h.cordon(node, !h.nodes[types.NodeName(node)].Cordoned)
}

func (h *mixedHistory) toggleSilence(t *rapid.T) {
	node, state := drawGPUNode(t), event.Unreachable
	if h.silent(node) {
		state = event.Ready
	}
	h.setReadiness(state, node)
}

func (h *mixedHistory) drainNode(t *rapid.T) {
	h.service(drawGPUNode(t), time.Duration(rapid.IntRange(0, 5).Draw(t, "minutes"))*time.Minute, 10*time.Minute)
}

func (h *mixedHistory) toggleGPU(t *rapid.T) {
	node, state := types.NodeName(drawGPUNode(t)), v1alpha1.Failed
	if h.failed(node) {
		state = v1alpha1.Healthy
	}
	h.dead[node] = h.silent(string(node))
	h.setGPUHealth(node, 0, state)
}

func (h *mixedHistory) failed(node types.NodeName) bool {
	return h.healths[node][0].Health.State == v1alpha1.Failed
}

func (h *mixedHistory) toggleQueue(t *rapid.T) {
	name := rapid.SampledFrom([]string{"c", "borrower"}).Draw(t, "queue")
	h.deleted[name] = !h.deleted[name]
	if h.deleted[name] {
		h.set(event.QueueGone{Name: quota.Name(name)})
	} else {
		h.setQueue(name, mixedQueues[name])
	}
}

func (h *mixedHistory) changeBudget(t *rapid.T) {
	h.allowDisruptions(rapid.SampledFrom([]int{0, 2, 1000}).Draw(t, "allowed"))
}

// toggleOtherPod has another scheduler bind a pod where it sees room, or end the one that it has there.
func (h *mixedHistory) toggleOtherPod(t *rapid.T) {
	node := rapid.SampledFrom(pluginNodes).Draw(t, "node")
	switch {
	case h.pods["on-"+node] != nil:
		h.remove("on-" + node)
	case h.free(types.NodeName(node)).GPUs() >= 2 && !h.heldTaints[types.NodeName(node)]:
		h.occupy(2, node)
	}
}

// mendAndFinish ends every fault, and then each gang as it runs. All must get their turn, and the engine must forget them.
func (h *mixedHistory) mendAndFinish(t *rapid.T) {
	h.onPlace, h.onEvict = nil, nil
	h.releaseAll()
	for _, node := range gpuNodes {
		h.cordon(node, false)
		h.setReadiness(event.Ready, node)
		h.setWindow(node, maintenance.Window{})
		if h.pods["on-"+node] != nil {
			h.remove("on-" + node)
		}
	}
	clear(h.healths)
	for _, node := range gpuNodes {
		h.dead[types.NodeName(node)] = false
	}
	h.beat()
	h.setQueue("c", mixedQueues["c"])
	h.setQueue("borrower", mixedQueues["borrower"])
	clear(h.deleted)
	clear(h.evictedFor)
	clear(h.ageWhenEvicted)
	for stalled := 0; len(h.gangs) > 0; stalled++ {
		h.disturbedAt = h.now
		h.pass(1)
		for _, name := range slices.Sorted(maps.Keys(h.gangs)) {
			g := h.gangs[name]
			if len(h.running(name)) >= g.minimum || g.neverStarts {
				h.end(name)
				stalled = 0
			} else if g.limited && h.ran[name] >= mixedTimeLimit-5*time.Second {
				h.resumeGang(name) // Its time has run out just now.
			}
		}
		if stalled > 60 {
			name := slices.Min(slices.Collect(maps.Keys(h.gangs)))
			t.Fatalf("%s never starts:%s", name, h.describe())
		}
	}
	for _, claim := range h.claims {
		h.deleteClaim(claim)
	}
	h.run(staleAfter)
	checkEmpty(t, h.engine)
}
