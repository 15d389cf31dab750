package engine

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fvbommel/sortorder"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/planner"
	"github.com/muster-scheduler/muster/pkg/internal/share"
	"github.com/muster-scheduler/muster/pkg/internal/workload"
)

const (
	wholeGPU = "nvidia.com/gpu"
	spine    = "network.topology.nvidia.com/spine"
	leaf     = "network.topology.nvidia.com/leaf"
	clique   = "nvidia.com/gpu.clique"

	keepRoomFor   = 30 * time.Second
	repairTimeout = 2 * time.Minute
)

type profiles = map[workload.Profile]Profile

var testProfiles = profiles{
	keys.SchedulerName:       {KeepRoomFor: keepRoomFor, RepairTimeout: repairTimeout, HoldRoomFor: holdRoomFor},
	keys.SpreadSchedulerName: {Policy: planner.Policy{Spread: true}, KeepRoomFor: keepRoomFor, RepairTimeout: repairTimeout},
}

// tester is what *testing.T, *testing.B and *rapid.T have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world is a cluster and the driver of an engine. It refuses to overfill a node.
type world struct {
	t      tester
	engine *Engine
	rules  *testRules
	now    time.Time
	wake   time.Time
	events []Event

	nodes map[types.NodeName]NodeSet
	pods  map[string]*corev1.Pod
	uids  int
	// rosters are those of the gangs that take their size from a workload.
	rosters map[string]*workload.Roster
	// derive, if set, takes the place of rosters.
	derive func(*corev1.Pod) workload.Derivation
	claimed
	agents
	// binds have been ordered and not yet made.
	binds []Binding
	// refuseBind, onPlace and onStep are optional hooks.
	refuseBind func(Binding) bool
	onPlace    func(Place)
	onStep     func()
	// refuseDryRun is set by dryRunBindsWith.
	refuseDryRun func(*workload.Pod, types.NodeName) error

	// settings are the queues, namespaces and budgets, which outlive a crash.
	settings []Event
	options  Options
	profiles profiles
	// recreates has evicted pods come back, as under a controller. ownersLive has CheckOwner go unanswered.
	recreates, ownersLive bool
	onEvict               func(Evict)
	statuses              map[share.Name]v1alpha1.QueueStatus
	evictions             []Eviction
	prefetches            []Prefetch
	preemptions           []Preempted
	// heldTaints has the nodes that are guarded against other schedulers.
	heldTaints map[types.NodeName]bool
	// staysUntilForced is true of a pod whose kubelet does not finish its deletion. It is optional.
	staysUntilForced func(*corev1.Pod) bool

	why     map[string]Refuse
	evicted []string
}

func newWorld(t tester) *world {
	w := &world{
		t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		nodes: map[types.NodeName]NodeSet{}, pods: map[string]*corev1.Pod{}, why: map[string]Refuse{}, rosters: map[string]*workload.Roster{},
		options: Options{HalfLife: time.Hour, Features: allFeatures, QuarantinePercent: 20, NodeLostAfter: time.Minute}, agents: newAgents(),
		profiles:   testProfiles,
		heldTaints: map[types.NodeName]bool{},
		claimed:    claimed{slices: map[string]*resourceapi.ResourceSlice{}, claims: map[string]*resourceapi.ResourceClaim{}},
	}
	w.rules = &testRules{world: w, tainted: map[types.NodeName]bool{}, liked: map[types.NodeName]int64{}, closeness: 100}
	w.engine = New(testProfiles, w.options, w.rules)
	return w
}

// node adds a node with 64 CPUs. Labels come in pairs.
func (w *world) node(name string, gpus int, labels ...string) {
	n := NodeSet{
		Name:        types.NodeName(name),
		Labels:      map[string]string{corev1.LabelHostname: name},
		Allocatable: capacity.Resources{corev1.ResourceCPU: 64_000, corev1.ResourcePods: 110, wholeGPU: int64(gpus)},
	}
	for pair := range slices.Chunk(labels, 2) {
		n.Labels[pair[0]] = pair[1]
	}
	w.nodes[n.Name], w.events = n, append(w.events, n)
}

// fleet adds nodes of 8 GPUs, named n0, n1 and so on. Leaf names repeat under each spine.
func (w *world) fleet(spines, leavesEach, nodesEach int) *world {
	for i := range spines * leavesEach * nodesEach {
		w.node(fmt.Sprint("n", i), 8, spine, fmt.Sprint("s", i/nodesEach/leavesEach), leaf, fmt.Sprint("l", i/nodesEach%leavesEach))
	}
	return w
}

// occupy puts another scheduler's pod on each node, and names it after the node.
func (w *world) occupy(gpus int, nodes ...string) {
	for _, node := range nodes {
		pod := job("other", 1, gpus).pod(0)
		pod.Name, pod.Spec.NodeName, pod.Spec.SchedulerName = "on-"+node, node, corev1.DefaultSchedulerName
		w.create(pod)
	}
}

// jobSpec describes alike pods of one gang, named gang-0, gang-1 and so on.
type jobSpec struct {
	name              string
	first, pods, gpus int
	edits             []func(*corev1.Pod)
}

func job(name string, pods, gpus int) jobSpec {
	return jobSpec{name: name, pods: pods, gpus: gpus}.with(keys.Gang, name).size(pods)
}

func (j jobSpec) edit(change func(*corev1.Pod)) jobSpec {
	j.edits = append(slices.Clip(j.edits), change)
	return j
}

func (j jobSpec) with(key keys.Key, value string) jobSpec {
	return j.edit(func(p *corev1.Pod) { p.Annotations[string(key)] = value })
}

func (j jobSpec) without(key keys.Key) jobSpec {
	return j.edit(func(p *corev1.Pod) { delete(p.Annotations, string(key)) })
}

func (j jobSpec) size(pods int) jobSpec { return j.with(keys.GangSize, strconv.Itoa(pods)) }

func (j jobSpec) from(first int) jobSpec {
	j.first = first
	return j
}

func (j jobSpec) role(name string, size int) jobSpec {
	return j.with(keys.Role, name).with(keys.RoleSize, strconv.Itoa(size))
}

func (j jobSpec) segments(size int) jobSpec {
	return j.with(keys.SegmentSize, strconv.Itoa(size)).with(keys.SegmentTopology, leaf)
}

func (j jobSpec) cpus(count int) jobSpec {
	return j.edit(func(p *corev1.Pod) {
		p.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = *resource.NewQuantity(int64(count), resource.DecimalSI)
	})
}

func (j jobSpec) priority(value int32) jobSpec {
	return j.edit(func(p *corev1.Pod) { p.Spec.Priority = &value })
}

func (j jobSpec) polite() jobSpec {
	return j.edit(func(p *corev1.Pod) { p.Spec.PreemptionPolicy = ptr.To(corev1.PreemptNever) })
}

func (j jobSpec) in(queue string) jobSpec { return j.with(keys.Queue, queue) }

func (j jobSpec) spread() jobSpec {
	return j.edit(func(p *corev1.Pod) { p.Spec.SchedulerName = keys.SpreadSchedulerName })
}

// ownedBy makes the pods those of an Indexed Job.
func (j jobSpec) ownedBy(uid string) jobSpec {
	return j.edit(func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{Name: j.name, UID: types.UID(uid), Controller: ptr.To(true)}}
		p.Annotations[batchv1.JobCompletionIndexAnnotation] = p.Name[strings.LastIndex(p.Name, "-")+1:]
	})
}

// apart gives the pods the anti-affinity that testRules understands.
func (j jobSpec) apart(label string) jobSpec {
	return j.edit(func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: label}},
		}}
	})
}

func (j jobSpec) on(label, value string) jobSpec {
	return j.edit(func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{label: value} })
}

func (j jobSpec) pod(i int) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: fmt.Sprint(j.name, "-", j.first+i), Annotations: map[string]string{}},
		Spec: corev1.PodSpec{SchedulerName: keys.SchedulerName, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{wholeGPU: *resource.NewQuantity(int64(j.gpus), resource.DecimalSI)},
		}}}},
	}
	for _, change := range j.edits {
		change(pod)
	}
	return pod
}

// queue creates the pods of the jobs, each job younger than the last, and does not run the engine.
func (w *world) queue(jobs ...jobSpec) {
	for _, j := range jobs {
		w.now = w.now.Add(time.Millisecond)
		for i := range j.pods {
			w.create(j.pod(i))
		}
	}
}

func (w *world) submit(jobs ...jobSpec) {
	w.t.Helper()
	w.queue(jobs...)
	w.run(0)
}

func (w *world) create(pod *corev1.Pod) {
	w.uids++
	pod.UID, pod.CreationTimestamp = types.UID(strconv.Itoa(w.uids)), metav1.NewTime(w.now)
	w.pods[pod.Name] = pod
	w.makeClaim(pod)
	w.announce(pod)
}

func (w *world) announce(pod *corev1.Pod) {
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		w.events = append(w.events, PodGone{pod.UID}, PodSucceeded{workload.Member(pod)})
	case pod.Spec.SchedulerName == corev1.DefaultSchedulerName:
		w.events = append(w.events, PodSet{workload.Occupant(pod)})
	case w.derive != nil:
		w.events = append(w.events, PodSet{workload.Derive(pod, w.derive(pod))})
	default:
		w.events = append(w.events, PodSet{workload.Derive(pod, workload.Derivation{Roster: w.rosters[pod.Annotations[string(keys.Gang)]]})})
	}
}

func (w *world) succeed(names ...string) {
	for _, name := range names {
		w.pods[name].Status.Phase = corev1.PodSucceeded
		w.announce(w.pods[name])
	}
	if !w.slowController {
		w.sweep()
	}
}

func (w *world) remove(names ...string) {
	for _, name := range names {
		w.events = append(w.events, PodGone{w.pods[name].UID}, SuccessDeleted{w.pods[name].UID})
		delete(w.pods, name)
	}
	if !w.slowController {
		w.sweep()
	}
}

// crash loses the engine and the binds not yet made, and starts another engine on what is stored.
func (w *world) crash() {
	w.engine, w.events, w.binds = New(w.profiles, w.options, w.rules), slices.Clone(w.settings), nil
	for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
		w.events = append(w.events, w.nodes[name])
	}
	for _, name := range slices.Sorted(maps.Keys(w.claims)) {
		w.events = append(w.events, ClaimSet{nameOf(w.claims[name]), w.claims[name]})
	}
	for _, name := range slices.Sorted(maps.Keys(w.pods)) {
		w.announce(w.pods[name])
	}
	if !w.slowController {
		w.sweep()
	}
}

// step calls the engine once, and carries out all but the binds.
func (w *world) step() {
	if w.onStep != nil {
		w.onStep()
	}
	var actions []Action
	actions, w.wake = w.engine.Step(w.now, w.events...)
	if w.events = nil; w.rules.removed != 0 || len(w.rules.assumed) > 0 {
		w.t.Fatalf("the rules are not as they were found")
	}
	for _, action := range actions {
		switch action := action.(type) {
		case Place:
			delete(w.why, action.Gang.Name)
			if w.onPlace != nil {
				w.onPlace(action)
			}
			w.binds = append(w.binds, action.Bindings...)
		case Refuse:
			w.why[action.Gang.Name] = action
			w.markCarryOver(action)
		case Notify:
			for _, pod := range action.Pods {
				w.setNotice(w.pods[pod.Name], action.By)
			}
		case Withdraw:
			for _, pod := range action.Pods {
				w.setNotice(w.pods[pod.Name], time.Time{})
			}
		case Evict:
			w.evict(action)
		case Report:
			w.statuses = action.Queues
		case CheckOwner:
			if !w.ownersLive {
				w.events = append(w.events, OwnerGone{action.Gang})
			}
		case DryRun:
			w.answerDryRun(action)
		case Taint:
			w.heldTaints[action.Node] = action.Held
		case Preempted:
			w.preemptions = append(w.preemptions, action)
		case Prefetch:
			w.prefetches = append(w.prefetches, action)
		case Diagnose:
			w.diagnose(action)
		case NodeNews:
			w.nodeNews = append(w.nodeNews, action)
		case Tally:
			w.tally = action
		case Release:
			w.deallocate(action.Claim)
		case Mark:
			maps.Copy(w.pods[action.Pod.Name].Annotations, action.Marks.Annotations())
		}
	}
}

// bind makes the oldest bind that was ordered.
func (w *world) bind() {
	w.t.Helper()
	b := w.binds[0]
	w.binds = w.binds[1:]
	pod := w.pods[b.Pod.Name]
	if pod == nil || pod.UID != b.Pod.UID || !w.writeClaims(b, pod) || w.refuseBind != nil && w.refuseBind(b) {
		w.events = append(w.events, BindFailed{b.Pod.UID, "denied"})
		return
	}
	counted := maps.Clone(b.Pod.Requests)
	if b.Devices.Extended() {
		delete(counted, wholeGPU)
	}
	if w.free(b.Node).Copies(counted) == 0 {
		w.t.Fatalf("%s overfills %s", pod.Name, b.Node)
	}
	pod.Spec.NodeName = string(b.Node)
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.now)}}
	maps.Copy(pod.Annotations, b.Marks.Annotations())
	w.announce(pod)
}

// run lets that much time pass, and does all that the engine asks meanwhile.
func (w *world) run(duration time.Duration) {
	w.t.Helper()
	end := w.now.Add(duration)
	for range 100_000 {
		w.step()
		for len(w.binds) > 0 {
			w.bind()
		}
		switch {
		case len(w.events) > 0:
		case w.wake.IsZero() || w.wake.After(end):
			w.now = end
			return
		case w.wake.After(w.now):
			w.now = w.wake
		}
	}
	w.t.Fatalf("the engine does not come to rest")
}

func holdsNode(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.Status.Phase != corev1.PodSucceeded
}

func (w *world) free(node types.NodeName) capacity.Resources {
	free := maps.Clone(w.nodes[node].Allocatable)
	for _, pod := range w.pods {
		if pod.Spec.NodeName == string(node) && holdsNode(pod) {
			free.Add(workload.Occupant(pod).Requests, -1)
		}
	}
	return free
}

// members returns a gang's pods in the order of their numbers.
func (w *world) members(gang string) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, pod := range w.pods {
		if strings.HasPrefix(pod.Name, gang+"-") {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return sortorder.NaturalCompare(a.Name, b.Name) })
	return pods
}

// where lists the nodes of a gang's running pods, in rank order.
func (w *world) where(gang string) []string {
	var nodes []string
	for _, pod := range w.members(gang) {
		if holdsNode(pod) {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	}
	return nodes
}

// domain names a node's domain. A leaf goes by its path.
func (w *world) domain(node, level string) string {
	labels := w.nodes[types.NodeName(node)].Labels
	if level == leaf {
		return labels[spine] + "/" + labels[leaf]
	}
	return labels[level]
}

func (w *world) spans(nodes []string, level string) int {
	domains := map[string]bool{}
	for _, node := range nodes {
		domains[w.domain(node, level)] = true
	}
	return len(domains)
}

func (w *world) expectOn(gang, nodes string) {
	w.t.Helper()
	if got := strings.Join(w.where(gang), " "); got != nodes {
		w.t.Fatalf("%s is on %q, want %q (last refusal: %q)", gang, got, nodes, w.why[gang].Message)
	}
}

func (w *world) expectEvicted(pods string) {
	w.t.Helper()
	if got := strings.Join(w.evicted, " "); got != pods {
		w.t.Fatalf("evicted %q, want %q", got, pods)
	}
}

// expectWhy passes over the place in line, and what else follows the obstacle, unless that is expected.
func (w *world) expectWhy(gang, reasonAndMessage string) {
	w.t.Helper()
	if got := fmt.Sprintf("%s: %s", w.why[gang].Reason, w.why[gang].Message); got != reasonAndMessage && !strings.HasPrefix(got, reasonAndMessage+"; it ") {
		w.t.Fatalf("%s says\n%s\nwant\n%s", gang, got, reasonAndMessage)
	}
}
