package simulation

import (
	"slices"
	"strconv"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/harness"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/arguments"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// driver plays the cluster to the engine.
type driver struct {
	*simulation
	*models
	engine *engine.Engine

	// byUID has the pods that exist, and made counts all that ever did.
	byUID map[types.UID]*pod
	made  int
	// gangJobs has the jobs of each gang that a column names.
	gangJobs map[*objects.Gang][]int
	// stalled gangs are below their minimum through a fault. What is left of them keeps its nodes, and does no work.
	stalled map[*objects.Gang]bool
	// saves are those that are yet to be reported.
	saves harness.Schedule[save]
	// anyProducts is set if any job names products.
	anyProducts bool
}

func newDriver(s *simulation) *driver {
	d := &driver{
		simulation: s, models: newModels(s.Scenario),
		byUID: map[types.UID]*pod{}, gangJobs: map[*objects.Gang][]int{}, stalled: map[*objects.Gang]bool{},
		anyProducts: slices.ContainsFunc(s.Jobs, func(job trace.Job) bool { return len(job.Products) > 0 }),
	}
	settings := arguments.Defaults()
	if s.Settings != nil {
		settings = *s.Settings
	}
	// Only a gang's first and last messages are read.
	settings.Features, settings.Lag = features, 6*time.Hour
	settings.PrefetchPods = 0 // Images take no time here.
	d.engine = engine.New(map[workload.Profile]policy.Profile{keys.SchedulerName: settings.Profile}, settings.Options, rules{driver: d})
	if s.EstimateEvery > 0 {
		s.sampler = newSampler(d)
	}
	return d
}

func (d *driver) submit(job int) {
	if gang := d.gangs[job]; gang.Pods > d.Jobs[job].Pods {
		d.gangJobs[gang] = append(d.gangJobs[gang], job)
	}
	model := d.model(job)
	for rank := range d.states[job].pods {
		model.Name, model.Rank = model.Owner.Name+"-"+strconv.Itoa(rank), workload.Rank(rank)
		d.create(&d.states[job].pods[rank], model, d.Now())
	}
}

// create makes a new object for a pod, with a UID and a claim of its own.
func (d *driver) create(p *pod, object workload.Pod, created time.Time) {
	d.made++
	object.UID, object.Created, object.Node, object.Marks = types.UID(strconv.Itoa(d.made)), created, "", workload.Marks{}
	if object.Gang.Lone != "" {
		object.Gang.Name, object.Gang.Lone = object.Name, object.UID
	}
	if template := d.routes[p.job].Claim; template != nil {
		claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: object.Namespace, Name: "gpus-" + string(object.UID), UID: object.UID}, Spec: template.Spec.Spec}
		object.Claims = []workload.Claim{{Name: claim.Name}}
		d.Send(event.ClaimSet{Name: types.NamespacedName{Namespace: object.Namespace, Name: claim.Name}, Claim: claim})
	}
	p.object, d.byUID[object.UID] = &object, p
	d.Send(event.PodSet{Pod: &object})
}

// Step is the engine's.
func (d *driver) Step(now time.Time, events ...event.Event) (actions []action.Action, wake time.Time) {
	return d.engine.Step(now, append(events, d.reportSaves()...)...)
}

func (d *driver) carryOut(actions []action.Action) {
	for _, a := range actions {
		switch a := a.(type) {
		case action.Place:
			d.place(a.Bindings)
		case action.Evict:
			for _, e := range a.Evictions {
				d.evict(e)
			}
		case action.Refuse:
			d.refuse(a)
		}
	}
}

func (d *driver) place(bindings []action.Binding) {
	var gang *objects.Gang
	var p *pod
	for _, b := range bindings {
		p = d.bind(b)
		gang = d.gangs[p.job]
		if !d.stalled[gang] {
			d.start(p)
		}
	}
	if d.stalled[gang] {
		delete(d.stalled, gang)
		for _, member := range d.boundPods(p.job) {
			d.start(member)
		}
	}
}

// bind leaves a claim's object as it is: the engine keeps the devices that it planned for as long as the pod has its node.
func (d *driver) bind(b action.Binding) *pod {
	p, n := d.byUID[b.Pod.UID], d.nodes[b.Node]
	bound := *p.object
	bound.Node, bound.Marks, bound.Started = b.Node, b.Marks, d.Now()
	p.object, p.fromPlugin = &bound, b.Devices == nil
	d.Send(event.PodSet{Pod: &bound})
	var gpus trace.GPUIndexes
	for _, device := range b.Devices.Names() {
		index, _ := hardware.GPUOf(device) // The fleet has no other devices that a job could ask for.
		gpus = append(gpus, index)
	}
	slices.Sort(gpus)
	if p.fromPlugin {
		gpus = n.take(d.Jobs[p.job].GPUs.Devices())
	}
	d.assign(p, n, gpus)
	return p
}

func (d *driver) finish(p *pod) {
	d.Send(event.PodSucceeded{Pod: p.object})
	d.remove(p)
	d.Send(event.SuccessDeleted{UID: p.object.UID})
}

// evict counts nothing against a stalled gang: a fault has already ended its run.
func (d *driver) evict(eviction action.Eviction) {
	last := -1
	for _, victim := range eviction.Pods {
		p := d.byUID[victim.UID]
		if p == nil {
			continue
		}
		wasRunning := d.stop(p)
		if wasRunning && p.job != last {
			last = p.job
			d.Results[p.job].Evictions++
		}
		d.replace(p, d.Now())
	}
}

// fail shows the engine what a cluster would: a taint on the node, and new pods for those that were on it.
func (d *driver) fail(n *node) {
	d.Send(event.RulesChanged{})
	lost := slices.Clone(n.pods)
	for _, p := range lost {
		d.interrupt(p)
		created := d.Now()
		// In a cluster Muster evicts the pods of a lost node, so they keep their age. Here the engine only sees them go.
		if p.object.Gang.Lone != "" {
			created = d.at(d.Jobs[p.job].Submit)
		}
		d.replace(p, created)
	}
	for _, p := range lost {
		gang, present := d.gangs[p.job], 0
		for _, job := range d.jobsOfGang(p.job) {
			if !d.Results[job].Dropped {
				present += d.Jobs[job].Pods - d.states[job].unplaced
			}
		}
		if present < gang.Size && !d.stalled[gang] {
			d.stalled[gang] = true
			for _, member := range d.boundPods(p.job) {
				d.interrupt(member)
			}
		}
	}
}

func (d *driver) repair(*node) { d.Send(event.RulesChanged{}) }

// jobsOfGang returns all the jobs of a job's gang.
func (d *driver) jobsOfGang(job int) []int {
	if jobs, found := d.gangJobs[d.gangs[job]]; found {
		return jobs
	}
	return []int{job}
}

// boundPods returns the pods of a job's gang that have a node.
func (d *driver) boundPods(job int) (pods []*pod) {
	for _, other := range d.jobsOfGang(job) {
		for rank := range d.states[other].pods {
			if p := &d.states[other].pods[rank]; p.node != nil {
				pods = append(pods, p)
			}
		}
	}
	return pods
}

func (d *driver) replace(p *pod, created time.Time) {
	d.remove(p)
	d.await(p.job, 1)
	d.create(p, *p.object, created)
}

func (d *driver) remove(p *pod) {
	delete(d.byUID, p.object.UID)
	d.Send(event.PodGone{UID: p.object.UID})
	for _, claim := range p.object.Claims {
		d.Send(event.ClaimSet{Name: types.NamespacedName{Namespace: p.object.Namespace, Name: claim.Name}})
	}
	if p.node == nil {
		d.await(p.job, -1)
		return
	}
	for _, index := range p.gpus {
		p.node.busy[index] = p.node.busy[index] && !p.fromPlugin
	}
	d.unassign(p)
}

func (d *driver) refuse(refusal action.Refuse) {
	temporary := refusal.Reason == reasons.WaitingForVictims || refusal.Reason == reasons.WaitingForMembers
	for _, refused := range refusal.Pods {
		p := d.byUID[refused.UID]
		if p == nil {
			continue
		}
		result := &d.Results[p.job]
		result.Obstacle = refusal.Message
		if d.Drop && !temporary && result.Start == trace.Forever {
			result.Dropped = true
			d.remove(p)
		}
	}
}
