package objects

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// AnnotationRunFor is a Go duration after which a simulated pod succeeds. Without it a pod runs for ever.
const AnnotationRunFor = "sandbox.muster.dev/run-for"

// Gang is the pods of one job, or of all the jobs that share a gang cell.
type Gang struct {
	Name string
	Pods int
	// Size is how many must start together.
	Size int
}

// Gangs gives each job's gang, in the jobs' order.
func Gangs(jobs []trace.Job) []*Gang {
	gangs, byName := make([]*Gang, len(jobs)), map[string]*Gang{}
	for i := range jobs {
		job := &jobs[i]
		name := JobName(cmp.Or(trace.JobName(job.Settings[keys.Gang]), job.Name))
		if byName[name] == nil {
			byName[name] = &Gang{Name: name}
		}
		gangs[i] = byName[name]
		gangs[i].Pods += job.Pods
		if size, err := strconv.Atoi(job.Settings[keys.GangSize]); err == nil {
			gangs[i].Size = size
		}
	}
	for _, gang := range byName {
		gang.Size = cmp.Or(gang.Size, gang.Pods)
	}
	return gangs
}

// Job returns an Indexed Job, whose completion indexes are the ranks.
func Job(job *trace.Job, gang *Gang, levels Levels, speed Speed) *batchv1.Job {
	spec := v1.PodSpec{
		SchedulerName:                keys.SchedulerName,
		RestartPolicy:                v1.RestartPolicyNever,
		AutomountServiceAccountToken: new(false),
		Affinity:                     productAffinity(job.Products),
		// GPU nodes commonly carry this taint, and admission adds the toleration to pods that ask for GPUs.
		Tolerations: []v1.Toleration{{Key: string(trace.ResourceGPU), Operator: v1.TolerationOpExists}},
		Containers: []v1.Container{{
			Name: "main", Image: "simulated", Resources: v1.ResourceRequirements{Limits: Requests(job)},
		}},
	}
	if job.Priority != 0 {
		spec.PriorityClassName = PriorityClass(job.Priority).Name
	}
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: JobName(job.Name), Namespace: metav1.NamespaceDefault},
		Spec: batchv1.JobSpec{
			CompletionMode: new(batchv1.IndexedCompletion),
			Completions:    new(int32(job.Pods)),
			Parallelism:    new(int32(job.Pods)),
			// A job starts again however often it loses its pods, and an eviction is not counted as its failure.
			BackoffLimit: new(int32(math.MaxInt32)),
			PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
				Action:          batchv1.PodFailurePolicyActionIgnore,
				OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: v1.DisruptionTarget, Status: v1.ConditionTrue}},
			}}},
			Template: v1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Annotations: podAnnotations(job, gang, levels, speed)},
				Spec:       spec,
			},
		},
	}
}

// Requests is what each of a job's pods asks for. Without a claim, a share takes a whole GPU.
func Requests(job *trace.Job) v1.ResourceList {
	requests := v1.ResourceList{}
	for name, amount := range (v1.ResourceList{
		v1.ResourceCPU:    job.CPU,
		v1.ResourceMemory: job.Memory,
		trace.ResourceGPU: *resource.NewQuantity(int64(job.GPUs.Devices()), resource.DecimalSI),
	}) {
		if !amount.IsZero() {
			requests[name] = amount
		}
	}
	return requests
}

func podAnnotations(job *trace.Job, gang *Gang, levels Levels, speed Speed) map[string]string {
	annotations := map[string]string{}
	for key, value := range job.Settings {
		annotations[string(key)] = value
	}
	for _, key := range trace.LevelKeys {
		var labels []string
		for _, level := range trace.List(job.Settings[key]) {
			labels = append(labels, levels.Resolve(level))
		}
		if labels != nil {
			annotations[string(key)] = strings.Join(labels, ",")
		}
	}
	if queue, found := job.Settings[keys.Queue]; found {
		annotations[string(keys.Queue)] = QueueName(queue)
	}
	if job.User != "" {
		annotations[string(keys.User)] = string(job.User)
	}
	for key, span := range job.Times {
		length := speed.Real(span)
		if key == keys.TimeLimit {
			length = max(length, time.Second) // The scheduler refuses less, which a fast replay would make of it.
		}
		annotations[string(key)] = length.String()
	}
	if gang.Pods > 1 || job.Settings[keys.Gang] != "" || job.Settings[keys.GangSize] != "" {
		annotations[string(keys.Gang)] = gang.Name
		annotations[string(keys.GangSize)] = cmp.Or(job.Settings[keys.GangSize], strconv.Itoa(gang.Size))
	}
	if job.Duration != trace.Forever {
		annotations[AnnotationRunFor] = speed.Real(job.Duration).String()
	}
	return annotations
}

func productAffinity(products []trace.Product) *v1.Affinity {
	if len(products) == 0 {
		return nil
	}
	rule := v1.NodeSelectorRequirement{Key: currency.ProductLabel, Operator: v1.NodeSelectorOpIn}
	for _, product := range products {
		rule.Values = append(rule.Values, productLabel(product))
	}
	return &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{
		NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchExpressions: []v1.NodeSelectorRequirement{rule}}},
	}}}
}

// PriorityClass returns the class that jobs of a priority name.
func PriorityClass(priority int32) *schedulingv1.PriorityClass {
	return &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("priority-%d", priority)}, Value: priority}
}
