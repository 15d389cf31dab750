package simulation

import (
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// models makes the pod that each job's pods are copies of.
type models struct {
	namespaces objects.Namespaces
	jobs       []trace.Job
	levels     objects.Levels
	gangs      []*objects.Gang
	routes     []objects.Route
	// recent has the jobs that were last read in full. Most jobs differ from one of them only in name and duration.
	recent map[equivalenceClass]cachedPod
}

// need is what each pod of a job takes of a node.
type need struct {
	gpus        trace.MilliGPUs
	cpu, memory int64
	products    string
}

func needOf(job *trace.Job) need {
	// The quantities are copied, since runs share the jobs and some methods of a quantity write to it.
	cpu, memory := job.CPU, job.Memory
	n := need{gpus: job.GPUs, cpu: cpu.MilliValue(), memory: memory.Value()}
	for _, product := range job.Products {
		n.products += "|" + string(product)
	}
	return n
}

// equivalenceClass is equal for jobs whose pods may be alike. Their keys must still be compared.
type equivalenceClass struct {
	need
	team     string
	user     trace.UserName
	priority int32
	runtime  trace.Seconds
	gang     objects.Gang
}

type cachedPod struct {
	job *trace.Job
	pod *workload.Pod
}

// maxRecent bounds the memory spent on a trace in which no two jobs are alike.
const maxRecent = 4096

func newModels(s Scenario) *models {
	return &models{
		jobs: s.Jobs, levels: objects.LevelsOf(s.Fleet), gangs: objects.Gangs(s.Jobs), routes: objects.Routes(s.Fleet, s.Jobs), recent: map[equivalenceClass]cachedPod{},
		namespaces: objects.NamespacesFor(s.Jobs, s.Queues),
	}
}

func (m *models) model(index int) workload.Pod {
	job, gang := &m.jobs[index], m.gangs[index]
	key := equivalenceClass{needOf(job), teamOf(job), job.User, job.Priority, job.Times[keys.Runtime], objects.Gang{Pods: gang.Pods, Size: gang.Size}}
	like, found := m.recent[key]
	if !found || !maps.Equal(like.job.Settings, job.Settings) || !maps.Equal(like.job.Times, job.Times) {
		if len(m.recent) == maxRecent {
			clear(m.recent)
		}
		m.recent[key] = cachedPod{job, m.read(index)}
		return *m.recent[key].pod
	}
	pod := *like.pod
	pod.Owner.Name, pod.Owner.UID = gang.Name, ownerOf(index)
	if job.Settings[keys.Gang] != "" {
		pod.Owner.Name = objects.JobName(job.Name)
	}
	pod.Workload, pod.Origin.UID = pod.Owner, pod.Owner.UID
	pod.Service.Name = string(pod.Owner.UID)
	if pod.GangName != "" {
		pod.GangName, pod.Gang.Name = gang.Name, gang.Name
	}
	return pod
}

// read goes by the Job that the sandbox would make.
func (m *models) read(index int) *workload.Pod {
	job := &m.jobs[index]
	object := objects.Job(job, m.gangs[index], m.levels, realTime)
	template := corev1.Pod{ObjectMeta: object.Spec.Template.ObjectMeta, Spec: object.Spec.Template.Spec}
	if claim := m.routes[index].Claim; claim != nil {
		objects.UseClaim(&template.Spec, claim)
	}
	resources := &template.Spec.Containers[0].Resources
	resources.Requests, template.Spec.Priority, template.Namespace = resources.Limits, &job.Priority, m.namespaces.Of(job)
	template.UID, template.OwnerReferences = "template", []metav1.OwnerReference{
		{APIVersion: "batch/v1", Kind: "Job", Name: object.Name, UID: ownerOf(index), Controller: new(true)},
	}
	template.Name = "template" // A fault in its keys names it.
	return workload.Member(&template)
}

const ownerPrefix = "job-"

func ownerOf(job int) types.UID { return types.UID(ownerPrefix + strconv.Itoa(job)) }

// jobOf also serves for a pod that is gone, whose room the engine may still keep.
func jobOf(pod *workload.Pod) int {
	job, _ := strconv.Atoi(string(pod.Owner.UID[len(ownerPrefix):])) // It was made by ownerOf.
	return job
}
