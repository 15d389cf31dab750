package replay

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/kubelet"
)

// record is the history of a replay, built from pod events alone and in the API server's order. It shares no state
// with the scheduler or the kubelets, so it can catch either out.
type record struct {
	plan *Plan
	// jobs is in the plan's order.
	jobs   []*jobRecord
	byName map[string]*jobRecord
	nodes  map[string]*nodeRecord
	pods   map[types.UID]*podRecord
	gangs  map[*objects.Gang]*gangRecord

	evictions
	doubleBookings, refusals []string
	gpusInUse, peakGPUs      trace.MilliGPUs
	// busyUntil is the latest time at which anything happened, or is due to.
	busyUntil  time.Time
	minRuntime time.Duration
}

type nodeRecord struct {
	*trace.Node
	object *v1.Node
	// memory is that of one GPU, in bytes.
	memory int64
	// booked counts whole GPUs.
	booked    int
	podsOnGPU map[int][]*podRecord
}

type gangRecord struct {
	// placed counts the members that are bound or have succeeded.
	placed int
	// longest is the greatest real duration among its jobs that end.
	longest time.Duration
	bound   sets.Set[*podRecord]
	// fallen is the member whose eviction took the gang below its minimum, until a new one is bound. survivors are the
	// others that were bound then.
	fallen    *podRecord
	survivors []*podRecord
}

type jobRecord struct {
	*plannedJob
	runs      []*podRecord
	running   int
	succeeded sets.Set[int]
	// waiting is the scheduler's latest word on why a pod of it is not placed.
	waiting string
}

type podRecord struct {
	name string
	job  *jobRecord
	rank int
	node *nodeRecord
	gpus trace.GPUIndexes
	// memory is how many bytes it holds of each.
	memory int64
	// start and end are zero until the pod starts, and ends.
	start, end time.Time
	evicted    bool
	// evictedFor is the reason of its DisruptionTarget condition.
	evictedFor string
}

func newRecord(plan *Plan) *record {
	r := &record{
		plan:   plan,
		byName: map[string]*jobRecord{},
		nodes:  map[string]*nodeRecord{},
		pods:   map[types.UID]*podRecord{},
		gangs:  map[*objects.Gang]*gangRecord{},

		evictions:  evictions{evictedGangs: map[string]int{}, losses: map[jobRank]int{}},
		minRuntime: plan.longestMinRuntime(),
	}
	for i, node := range plan.nodes {
		r.nodes[node.Name] = &nodeRecord{
			Node: &plan.fleet.Nodes[i], object: node, memory: plan.machines[i].Model.Memory.Value(), podsOnGPU: map[int][]*podRecord{},
		}
	}
	for i := range plan.jobs {
		job := &jobRecord{plannedJob: &plan.jobs[i], succeeded: sets.New[int]()}
		r.jobs = append(r.jobs, job)
		r.byName[objects.JobName(job.Name)] = job
		if r.gangs[job.gang] == nil {
			r.gangs[job.gang] = &gangRecord{bound: sets.New[*podRecord]()}
		}
		if gang := r.gangs[job.gang]; job.Duration != trace.Forever {
			gang.longest = max(gang.longest, plan.Speed.Real(job.Duration))
		}
	}
	return r
}

// settled reports whether nothing more is expected of the job.
func (j *jobRecord) settled() bool {
	if j.Duration == trace.Forever {
		return j.running == j.Pods
	}
	return j.succeeded.Len() == j.Pods
}

func (r *record) busy(until time.Time) {
	if until.After(r.busyUntil) {
		r.busyUntil = until
	}
}

// observe takes a pod through as many steps as it has made since it was last seen.
func (r *record) observe(pod *v1.Pod, deleted bool, now time.Time) {
	p := r.pods[pod.UID]
	if p == nil {
		job := r.byName[pod.Labels[batchv1.JobNameLabel]]
		rank, err := strconv.Atoi(pod.Annotations[batchv1.JobCompletionIndexAnnotation])
		if job == nil || err != nil {
			return
		}
		p = &podRecord{name: fmt.Sprintf("pod %d of %s", rank, job.Name), job: job, rank: rank}
		r.pods[pod.UID] = p
		r.busy(now)
	}
	if !p.end.IsZero() {
		return
	}
	if _, scheduled := podutil.GetPodCondition(&pod.Status, v1.PodScheduled); scheduled != nil && scheduled.Status == v1.ConditionFalse {
		p.job.waiting = scheduled.Message
	}
	if node := r.nodes[pod.Spec.NodeName]; node != nil && p.node == nil {
		r.bind(p, node)
		r.busy(now)
	}
	if start, found := stampOf(pod, kubelet.AnnotationStartedAt); found && p.start.IsZero() && p.node != nil {
		r.start(p, pod, start)
	}
	if deadline, found := stampOf(pod, string(keys.CheckpointBy)); found {
		r.busy(deadline)
	}
	p.evictedFor, p.evicted = kubelet.Eviction(pod)
	if deleted || podutil.IsPodTerminal(pod) {
		end, found := stampOf(pod, kubelet.AnnotationFinishedAt)
		if !found {
			end = now
		}
		r.end(p, pod, end)
		r.busy(now)
	}
}

func stampOf(pod *v1.Pod, annotation string) (time.Time, bool) {
	at, err := time.Parse(time.RFC3339Nano, pod.Annotations[annotation])
	return at, err == nil
}

func (r *record) bind(p *podRecord, node *nodeRecord) {
	p.node = node
	gang := r.gangs[p.job.gang]
	r.regroup(gang)
	gang.placed++
	gang.bound.Insert(p)
	node.booked += p.job.wholeGPUs()
	r.gpusInUse += p.job.cost()
	r.peakGPUs = max(r.peakGPUs, r.gpusInUse)
	if node.booked > node.GPUs() {
		r.doubleBookings = append(r.doubleBookings, fmt.Sprintf("%s made %d GPUs booked on %s, which has %d", p.name, node.booked, node.Name, node.GPUs()))
	}
}

func (r *record) start(p *podRecord, pod *v1.Pod, at time.Time) {
	p.start = at
	p.job.runs = append(p.job.runs, p)
	p.job.running++
	r.busy(at.Add(r.gangs[p.job.gang].longest))
	// A job that never ends may still be evicted once these have run out.
	r.busy(at.Add(r.minRuntime))
	if declared, found := p.job.Times[keys.Runtime]; found && p.job.Duration == trace.Forever {
		r.busy(at.Add(r.plan.Speed.Real(declared)))
	}
	r.hold(p, pod)
}

// hold books the GPUs that the kubelet says a pod got, from the device plugin or through its claim.
func (r *record) hold(p *podRecord, pod *v1.Pod) {
	fault := func(format string, args ...any) {
		r.doubleBookings = append(r.doubleBookings, fmt.Sprintf(format, args...))
	}
	var err error
	p.gpus, err = trace.ParseGPUIndexes(pod.Annotations[kubelet.AnnotationGPUs])
	if err != nil || len(p.gpus) != p.job.GPUs.Devices() {
		fault("%s asked for %s and got %q", p.name, explain.Count(p.job.GPUs.Devices(), "GPU"), pod.Annotations[kubelet.AnnotationGPUs])
	}
	p.memory = p.node.memory
	if consumed, err := resource.ParseQuantity(pod.Annotations[kubelet.AnnotationGPUMemory]); err == nil && p.job.Share {
		p.memory = consumed.Value()
	}
	for _, index := range p.gpus {
		podsOnGPU, held := p.node.podsOnGPU[index], p.memory
		for _, other := range podsOnGPU {
			held += other.memory
		}
		switch {
		case held <= p.node.memory:
		case p.job.Share:
			fault("%s made %s booked on GPU %d of %s, which has %s",
				p.name, resource.NewQuantity(held, resource.BinarySI), index, p.node.Name, resource.NewQuantity(p.node.memory, resource.BinarySI))
		default:
			fault("%s and %s both held GPU %d of %s", podsOnGPU[0].name, p.name, index, p.node.Name)
		}
		p.node.podsOnGPU[index] = append(podsOnGPU, p)
	}
}

func (r *record) end(p *podRecord, pod *v1.Pod, at time.Time) {
	p.end = at
	gang := r.gangs[p.job.gang]
	if p.node == nil {
		r.lose(p, gang)
		return
	}
	gang.bound.Delete(p)
	p.node.booked -= p.job.wholeGPUs()
	r.gpusInUse -= p.job.cost()
	for _, index := range p.gpus {
		p.node.podsOnGPU[index] = slices.DeleteFunc(p.node.podsOnGPU[index], func(other *podRecord) bool { return other == p })
	}
	if !p.start.IsZero() {
		p.job.running--
	}
	if pod.Status.Phase == v1.PodSucceeded {
		p.job.succeeded.Insert(p.rank)
		r.demandChanged()
	} else {
		gang.placed--
		r.lose(p, gang)
	}
	if kubelet.Refused(pod) {
		r.refusals = append(r.refusals, fmt.Sprintf("%s on %s: %s: %s", p.name, p.node.Name, pod.Status.Reason, pod.Status.Message))
	}
}
