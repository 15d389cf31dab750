package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/plan/expand"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/estimate"
	"github.com/muster-scheduler/muster/pkg/internal/core/harness"
	"github.com/muster-scheduler/muster/pkg/internal/core/moment"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/kube/profiles"
	"github.com/muster-scheduler/muster/pkg/internal/kube/rules"
	"github.com/muster-scheduler/muster/pkg/internal/kube/translation"
)

// settle outlasts the engine's short waits: for a gang's last pods, for old notices to be taken up, and for messages to catch up.
const settle = 3 * time.Second

// simulation is a harness.Cluster on a copy of the real one. Nothing ends there unless it is evicted
// or was terminating already, and no pod comes but the files' and the victims' replacements.
type simulation struct {
	*outcome
	*harness.Harness
	ctx     context.Context
	cluster *cluster
	objects objects
	owners  *owners
	agents  *agents

	policy   *profiles.Set
	cache    schedulercache.Cache
	snapshot *schedulercache.Snapshot
	rules    *rules.Rules
	engine   *engine.Engine

	// pods have not ended. waiting are those of Muster's that have no node.
	pods, waiting map[types.UID]*corev1.Pod
	deletions     harness.Schedule[deletion]
	replaced      []*corev1.Pod
	// victims counts the evicted pods of each controller.
	victims map[types.UID]int
	// uncreated are the waves that wait for others.
	uncreated []*expand.Wave
	created   map[*expand.Wave]bool

	// An eviction that begins by the horizon is followed to its end, if the simulation has the files.
	horizon, lastNotice time.Time
	follows             bool
}

// outcome is what became of Muster's pods and queues between two times.
type outcome struct {
	applied, end time.Time
	results      map[types.UID]*podResult
	queues       map[quota.Name]v1alpha1.QueueStatus
	// bookings has the statuses that changed before the files had settled.
	bookings map[string]v1alpha1.BookingStatus
	// starts are those of the files' gangs that wait at first.
	starts estimate.Starts
}

// simulate applies the change, if there is one, once the scheduler has dealt with what was there before.
func (c *cluster) simulate(ctx context.Context, ch *change, at, horizon time.Time) (*outcome, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	policy, err := profiles.Load(c.config.Profiles)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.config.source, err)
	}
	s := &simulation{
		outcome: &outcome{applied: at, end: at, results: map[types.UID]*podResult{}, bookings: map[string]v1alpha1.BookingStatus{}},
		ctx:     ctx, cluster: c, objects: c.objects, policy: policy,
		pods: map[types.UID]*corev1.Pod{}, waiting: map[types.UID]*corev1.Pod{}, created: map[*expand.Wave]bool{}, victims: map[types.UID]int{},
		agents: newAgents(c.reports, at), horizon: horizon, lastNotice: horizon,
	}
	if ch != nil {
		s.objects = ch.objects
	}
	s.objects, s.owners = s.objects.clone(), newOwners(ctx, c, s.policy)
	if err := s.build(len(all[*corev1.Pod](s.objects)) + ch.countPods()); err != nil {
		return nil, err
	}
	s.load()
	if err := s.run(); err != nil {
		return nil, err
	}
	s.end = horizon
	if ch != nil {
		s.apply(ch)
		if err := s.estimateStarts(); err != nil {
			return nil, err
		}
	}
	err = s.run()
	if len(s.uncreated) > 0 {
		c.notes.add("Some of the files' pods are created only once others run, and so are not listed.")
	}
	return s.outcome, err
}

// build makes kube-scheduler with Muster's plugins, and never runs it: its cache and its plugins only answer the engine.
func (s *simulation) build(pods int) error {
	config, factory := s.cluster.config, s.objects.informers(s.cluster.client)
	s.snapshot = schedulercache.NewEmptySnapshot()
	kube, err := scheduler.New(s.ctx, s.cluster.client, factory, nil, func(string) events.EventRecorderLogger { return &events.FakeRecorder{} },
		scheduler.WithComponentConfigVersion(config.APIVersion), scheduler.WithProfiles(profiles.ForPlanning(config.Profiles)...), scheduler.WithExtenders(config.Extenders...),
		scheduler.WithFrameworkOutOfTreeRegistry(rules.Registry(s.policy)), scheduler.WithNodeInfoSnapshot(s.snapshot))
	if err != nil {
		return fmt.Errorf("%s: %w", config.source, err)
	}
	if err := start(s.ctx, factory); err != nil {
		return err
	}
	if err := kube.WaitForHandlersSync(s.ctx); err != nil {
		return err
	}
	s.cache, s.rules = kube.Cache, rules.New(s.ctx, s.policy, kube.Profiles, s.snapshot, s.waiting)
	s.policy.Options.Features = rules.DeviceFeatures()
	// Nothing is written here, but the engine gives a spec, or the age of a reservation, only to a gang whose object it keeps up.
	s.policy.Options.PublishGangs = slices.ContainsFunc(s.cluster.gangs, func(g *v1alpha1.Gang) bool {
		return g.Spec != v1alpha1.GangSpec{} || !g.Status.Handover.ReservedSince.IsZero()
	})
	s.engine = engine.New(s.policy.Profiles(), s.policy.Options, s.rules)
	s.engine.KeepJournal()
	s.Harness = harness.New(s.engine, s, s.applied.Add(-settle), harness.LimitFor(pods))
	tainted, err := kube.Profiles[config.Profiles[0].SchedulerName].SharedDRAManager().ResourceSlices().ListWithDeviceTaintRules()
	slices.SortFunc(tainted, func(a, b *resourceapi.ResourceSlice) int { return compareNames(nameOf(a), nameOf(b)) })
	for _, slice := range tainted {
		s.Send(event.SliceSet{Name: slice.Name, Slice: slice})
	}
	return err
}

// load tells the engine of all that exists, as a new leader does.
func (s *simulation) load() {
	c := s.cluster
	for _, gang := range c.gangs {
		s.Send(event.GangFound{Gang: gang})
	}
	s.loadNew(c.objects, nil)
	for _, budget := range all[*policyv1.PodDisruptionBudget](c.objects) {
		s.Send(translation.Budget(budget)...)
	}
	for _, name := range slices.SortedFunc(maps.Keys(c.queues), compareNames) {
		s.Send(translation.Queue(c.queues[name])...)
	}
	for _, booking := range c.bookings {
		s.Send(translation.Booking(booking)...)
	}
	for _, report := range c.reports {
		s.Send(report)
	}
	for _, node := range all[*corev1.Node](c.objects) {
		s.cache.AddNode(klog.Logger{}, node)
		s.Send(event.ReadNode(node))
	}
	pods := all[*corev1.Pod](c.objects)
	s.owners.addPods(pods)
	for _, pod := range pods {
		switch ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed; {
		case pod.Status.Phase == corev1.PodSucceeded && c.config.serves(pod):
			s.Send(translation.Success(pod)...)
		case !ended && (pod.Spec.NodeName != "" || c.config.serves(pod)):
			s.set(pod)
			if pod.DeletionTimestamp != nil && pod.DeletionTimestamp.Add(stuckAfter).After(s.Now()) {
				s.deletions.Add(pod.DeletionTimestamp.Time, deletion{pod: pod.UID})
			}
		}
	}
}

// loadNew covers the kinds that the engine reads and the files may add.
func (s *simulation) loadNew(objects, known objects) {
	for _, namespace := range all[*corev1.Namespace](objects) {
		if known.like(namespace) != object(namespace) {
			s.Send(translation.Namespace(namespace)...)
		}
	}
	for _, class := range all[*resourceapi.DeviceClass](objects) {
		if known.like(class) != object(class) {
			s.Send(event.ClassSet{Name: class.Name, Class: class})
		}
	}
	for _, claim := range all[*resourceapi.ResourceClaim](objects) {
		if known.like(claim) == nil {
			s.Send(event.ClaimSet{Name: nameOf(claim), Claim: claim})
		}
	}
}

func (s *simulation) apply(ch *change) {
	s.follows, s.uncreated = true, slices.Clone(ch.waves)
	s.loadNew(ch.objects, s.cluster.objects)
	for _, queue := range ch.queues {
		s.Send(translation.Queue(queue)...)
	}
	for _, booking := range ch.bookings {
		s.Send(event.BookingSet{Booking: booking})
	}
	s.owners.add(ch.owners)
	for _, wave := range ch.waves {
		s.owners.addPods(wave.Pods)
	}
	// A pod may have been waiting for a group or a queue of the files.
	for _, uid := range slices.Sorted(maps.Keys(s.waiting)) {
		s.set(s.waiting[uid])
	}
	s.createDue()
}

// run goes on until the end, which an eviction may put off.
func (s *simulation) run() error {
	return s.RunWhile(s.ctx, func(time.Time) bool { return s.Now().Before(s.end) })
}

// BeforeStep brings the agents' reports and the plugins' snapshot up to date.
func (s *simulation) BeforeStep() error {
	if err := cmp.Or(s.owners.failure, s.cache.UpdateSnapshot(klog.Logger{}, s.snapshot)); err != nil {
		return err
	}
	s.rules.Reset()
	s.Send(s.agents.repeat(s.Now())...)
	return nil
}

// CarryOut also deletes the pods whose time is up.
func (s *simulation) CarryOut(actions []action.Action) {
	for _, a := range actions {
		s.carryOut(a)
	}
	s.deleteDue()
}

// NextChange counts the end as one, so that the clock stops there.
func (s *simulation) NextChange() time.Time {
	next := moment.Earliest(s.deletions.Next(), s.agents.nextIdleReport())
	if s.Now().Before(s.end) {
		return moment.Earliest(next, s.end)
	}
	return next
}
