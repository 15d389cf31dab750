package engine

import (
	"context"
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
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/harness"
	"github.com/muster-scheduler/muster/pkg/internal/core/planner"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

const (
	wholeGPU = "nvidia.com/gpu"
	spine    = "network.topology.nvidia.com/spine"
	leaf     = "network.topology.nvidia.com/leaf"
	clique   = "nvidia.com/gpu.clique"

	keepRoomFor   = 30 * time.Second
	repairTimeout = 2 * time.Minute
)

type profiles = map[workload.Profile]policy.Profile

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
	events []event.Event

	nodes map[types.NodeName]event.NodeSet
	pods  map[string]*corev1.Pod
	uids  int
	// rosters are those of the gangs that take their size from a workload.
	rosters map[string]*workload.Roster
	// derive, if set, takes the place of rosters.
	derive func(*corev1.Pod) workload.Derivation
	draDrivers
	agents
	// binds have been ordered and not yet made.
	binds []action.Binding
	// refuseBind, onPlace, onStep and onAction are optional hooks.
	refuseBind func(action.Binding) bool
	onPlace    func(action.Place)
	onStep     func()
	onAction   func(action.Action)
	// refuseDryRun is set by dryRunBindsWith.
	refuseDryRun func(*workload.Pod, types.NodeName) error

	// settings are the queues, namespaces and budgets, which outlive a crash.
	settings []event.Event
	options  policy.Options
	profiles profiles
	// recreates has evicted pods come back, as under a controller. ownersLive has CheckOwner go unanswered.
	recreates, ownersLive bool
	onEvict               func(action.Evict)
	statuses              map[quota.Name]v1alpha1.QueueStatus
	queueSpecs            map[quota.Name]v1alpha1.QueueSpec
	evictions             []action.Eviction
	prefetches            []action.Prefetch
	preemptions           []action.ReportPreemption
	// heldTaints has the nodes that are guarded against other schedulers.
	heldTaints map[types.NodeName]bool
	// staysUntilForced is true of a pod whose kubelet does not finish its deletion. It is optional.
	staysUntilForced func(*corev1.Pod) bool

	quarantines map[types.NodeName]v1alpha1.Quarantine
	gangObjects
	// bookings have their last status, and attempts are those that have been reported.
	bookings map[string]*v1alpha1.Booking
	attempts []action.ReportAttempt

	why     map[string]action.Refuse
	evicted []string
}

func newWorld(t tester) *world {
	w := &world{
		t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		nodes: map[types.NodeName]event.NodeSet{}, pods: map[string]*corev1.Pod{}, why: map[string]action.Refuse{}, rosters: map[string]*workload.Roster{},
		options: policy.Options{HalfLife: time.Hour, Setback: time.Hour, Features: allFeatures, QuarantinePercent: 20, NodeLostAfter: time.Minute, PublishGangs: true}, agents: newAgents(),
		profiles:    testProfiles,
		heldTaints:  map[types.NodeName]bool{},
		quarantines: map[types.NodeName]v1alpha1.Quarantine{},
		bookings:    map[string]*v1alpha1.Booking{}, queueSpecs: map[quota.Name]v1alpha1.QueueSpec{},
		gangObjects: gangObjects{specs: map[types.NamespacedName]v1alpha1.GangSpec{}, published: map[types.NamespacedName]v1alpha1.GangStatus{}, outcomes: map[types.UID]v1alpha1.GangPhase{}},
		draDrivers:  draDrivers{slices: map[string]*resourceapi.ResourceSlice{}, claims: map[string]*resourceapi.ResourceClaim{}},
	}
	w.rules = &testRules{world: w, tainted: map[types.NodeName]bool{}, liked: map[types.NodeName]int64{}, closeness: 100}
	w.engine = New(testProfiles, w.options, w.rules)
	return w
}

// node adds a node with 64 CPUs. Labels come in pairs.
func (w *world) node(name string, gpus int, labels ...string) {
	n := event.NodeSet{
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

// createPods creates the pods of the jobs, each job younger than the last, and does not run the engine.
func (w *world) createPods(jobs ...jobSpec) {
	for _, j := range jobs {
		w.now = w.now.Add(time.Millisecond)
		for i := range j.pods {
			w.create(j.pod(i))
		}
	}
}

func (w *world) submit(jobs ...jobSpec) {
	w.t.Helper()
	w.createPods(jobs...)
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
		w.events = append(w.events, event.PodGone{UID: pod.UID}, event.PodSucceeded{Pod: workload.Member(pod), At: workload.EndedAt(pod)})
	case pod.Spec.SchedulerName == corev1.DefaultSchedulerName:
		w.events = append(w.events, event.PodSet{Pod: workload.Occupant(pod)})
	case w.derive != nil:
		w.events = append(w.events, event.PodSet{Pod: workload.Derive(pod, w.derive(pod))})
	default:
		w.events = append(w.events, event.PodSet{Pod: workload.Derive(pod, workload.Derivation{Roster: w.rosters[pod.Annotations[string(keys.Gang)]]})})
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
		w.events = append(w.events, event.PodGone{UID: w.pods[name].UID}, event.SuccessDeleted{UID: w.pods[name].UID})
		delete(w.pods, name)
	}
	if !w.slowController {
		w.sweep()
	}
}

// crash loses the engine and the binds not yet made, and starts another engine on what is stored.
func (w *world) crash() {
	w.engine, w.events, w.binds = New(w.profiles, w.options, w.rules), slices.Concat(w.storedSettings(), w.storedGangs(), w.storedBookings()), nil
	clear(w.quarantines)
	for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
		w.events = append(w.events, w.nodes[name])
	}
	for _, name := range slices.Sorted(maps.Keys(w.claims)) {
		w.events = append(w.events, event.ClaimSet{Name: nameOf(w.claims[name]), Claim: w.claims[name]})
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
	w.t.Helper()
	if err := w.newHarness(false).Step(); err != nil {
		w.t.Fatalf("%v", err)
	}
}

// run lets that much time pass, and does all that the engine asks meanwhile.
func (w *world) run(duration time.Duration) {
	w.t.Helper()
	h := w.newHarness(true)
	if err := h.RunFor(context.Background(), duration); err != nil {
		w.t.Fatalf("%v", err)
	}
	w.now = h.Now()
}

// newHarness serves one call, since between calls a test may set the time, edit the events or replace the engine.
func (w *world) newHarness(makesBinds bool) *harness.Harness {
	c := &worldCluster{world: w, makesBinds: makesBinds}
	c.harness = harness.New(w.engine, c, w.now, harness.Limit{Steps: 100_000})
	return c.harness
}

// worldCluster is a world as a harness.Cluster.
type worldCluster struct {
	*world
	harness    *harness.Harness
	makesBinds bool
}

func (c *worldCluster) BeforeStep() error {
	c.now = c.harness.Now()
	if c.onStep != nil {
		c.onStep()
	}
	c.harness.Send(c.events...)
	c.events = nil
	return nil
}

func (c *worldCluster) CarryOut(actions []action.Action) {
	c.wake = c.harness.Wake()
	if c.rules.removed != 0 || len(c.rules.assumed) > 0 {
		c.t.Fatalf("the rules are not as they were found")
	}
	c.carryOutActions(actions)
	for c.makesBinds && len(c.binds) > 0 {
		c.bind()
	}
}

func (c *worldCluster) NextChange() time.Time {
	if len(c.events) > 0 {
		return c.now
	}
	return time.Time{}
}

func (w *world) carryOutActions(actions []action.Action) {
	for _, a := range actions {
		if w.onAction != nil {
			w.onAction(a)
		}
		switch a := a.(type) {
		case action.Place:
			delete(w.why, a.Gang.Name)
			if w.onPlace != nil {
				w.onPlace(a)
			}
			w.binds = append(w.binds, a.Bindings...)
		case action.Refuse:
			w.why[a.Gang.Name] = a
		case action.GiveNotice:
			for _, pod := range a.Pods {
				w.setNotice(w.pods[pod.Name], a.By)
			}
		case action.WithdrawNotice:
			for _, pod := range a.Pods {
				w.setNotice(w.pods[pod.Name], time.Time{})
			}
		case action.Evict:
			w.evict(a)
		case action.ReportQueues:
			w.statuses = a.Queues
		case action.CheckOwner:
			if !w.ownersLive {
				w.events = append(w.events, event.OwnerGone{Gang: a.Gang})
			}
		case action.DryRun:
			w.answerDryRun(a)
		case action.Taint:
			w.heldTaints[a.Node] = a.Held
		case action.ReportPreemption:
			w.preemptions = append(w.preemptions, a)
		case action.Prefetch:
			w.prefetches = append(w.prefetches, a)
		case action.ReportUnderuse:
			w.diagnose(a)
		case action.ReportNode:
			w.nodeReports = append(w.nodeReports, a)
			if a.Quarantine != nil {
				w.quarantines[a.Node] = *a.Quarantine
			}
		case action.PublishGang:
			w.published[a.Name] = a.Status
		case action.DeleteGang:
			delete(w.published, a.Name)
			delete(w.specs, a.Name)
		case action.ReportBooking:
			w.bookings[a.Name].Status = a.Status
		case action.ReportAttempt:
			w.attempts = append(w.attempts, a)
		case action.CheckOutcome:
			w.checkOutcome(a)
		case action.ReportGPUs:
			w.gpuReport = a
		case action.Deallocate:
			w.deallocate(a.Claim)
		case action.Mark:
			maps.Copy(w.pods[a.Pod.Name].Annotations, a.Marks.Annotations())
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
		w.events = append(w.events, event.BindFailed{UID: b.Pod.UID, Cause: "denied"})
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
