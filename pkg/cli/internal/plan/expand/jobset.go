package expand

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
)

const (
	jobSetPrefix      = "jobset.sigs.k8s.io/"
	jobSetAlphaPrefix = "alpha." + jobSetPrefix
)

// jobSetSpec follows JobSet 0.12.
type jobSetSpec struct {
	Suspend       bool `json:"suspend"`
	StartupPolicy struct {
		Order string `json:"startupPolicyOrder"`
	} `json:"startupPolicy"`
	Jobs   []replicatedJob `json:"replicatedJobs"`
	Claims []struct {
		Templates []corev1.PersistentVolumeClaim `json:"templates"`
	} `json:"volumeClaimPolicies"`
}

type replicatedJob struct {
	Name      string                          `json:"name"`
	Replicas  *int32                          `json:"replicas"`
	Template  strict[batchv1.JobTemplateSpec] `json:"template"`
	DependsOn []struct {
		Name   string `json:"name"`
		Status string `json:"status"`
	} `json:"dependsOn"`
}

// withSpec is any custom resource.
type withSpec[T any] struct {
	Spec T `json:"spec"`
}

func (c *Creation) jobSet(object *unstructured.Unstructured) {
	spec := decode[withSpec[jobSetSpec]](c, object).Spec
	c.resume(object, spec.Suspend)
	waves := map[string][]*Wave{}
	for i, job := range spec.Jobs {
		var after []*Wave
		if i > 0 && spec.StartupPolicy.Order == "InOrder" {
			after = waves[spec.Jobs[i-1].Name]
		}
		later := false
		for _, need := range job.DependsOn {
			needed, planned := waves[need.Name]
			after, later = slices.Concat(after, needed), later || !planned || need.Status != "Ready"
		}
		if later {
			c.note(object, "creates "+job.Name+" only once other Jobs are complete, so that is left out")
			continue
		}
		waves[job.Name] = nil
		for index := range c.times(orOne(job.Replicas)) {
			waves[job.Name] = append(waves[job.Name], c.jobOfSet(object, &spec, &job, index, after)...)
		}
	}
}

func (c *Creation) jobOfSet(set *unstructured.Unstructured, setSpec *jobSetSpec, replicated *replicatedJob, index int, after []*Wave) []*Wave {
	t := replicated.Template.value
	t.Spec.CompletionMode = cmp.Or(t.Spec.CompletionMode, ptr.To(batchv1.IndexedCompletion))
	job := c.child(set, jobKind, fmt.Sprint(set.GetName(), "-", replicated.Name, "-", index), map[string]any{"parallelism": atOnce(&t.Spec)})
	job.SetLabels(t.Labels)
	job.SetAnnotations(t.Annotations)
	labels := entries{
		jobSetPrefix + "jobset-name": set.GetName(), jobSetPrefix + "replicatedjob-name": replicated.Name,
		jobSetPrefix + "job-index": strconv.Itoa(index), jobSetPrefix + "job-key": string(job.GetUID()),
	}
	annotations := merged(set.GetAnnotations(), t.Annotations)
	level := annotations[jobSetAlphaPrefix+"exclusive-topology"]
	_, bySelector := annotations[jobSetAlphaPrefix+"node-selector"]

	waves := []*Wave{c.wave(after...)}
	for i := range c.times(atOnce(&t.Spec)) {
		pod := jobPod(job, &t.Spec, i)
		pod.Labels = merged(pod.Labels, labels)
		for _, policy := range setSpec.Claims {
			for _, claim := range policy.Templates {
				if mounts(pod, claim.Name) {
					c.mount(pod, claim.DeepCopy(), set.GetName())
				}
			}
		}
		if level != "" && !bySelector && i == 1 {
			waves = append(waves, c.wave(waves[0]))
			waves[1].Beside = level
		}
		c.create(waves[len(waves)-1], pod)
		// JobSet's webhook comes after the API server has set the priority.
		priority := fmt.Sprint(ptr.Deref(pod.Spec.Priority, 0))
		pod.Labels[jobSetPrefix+"priority"] = priority
		switch {
		case level == "":
		case bySelector:
			pod.Spec.NodeSelector = merged(pod.Spec.NodeSelector, entries{jobSetAlphaPrefix + "namespaced-job": job.GetNamespace() + "_" + job.GetName()})
			pod.Spec.Tolerations = append(pod.Spec.Tolerations,
				corev1.Toleration{Key: jobSetAlphaPrefix + "no-schedule", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
		case i == 0:
			keepApart(pod, jobSetPrefix+"job-key", corev1.PodAffinityTerm{TopologyKey: level, NamespaceSelector: &metav1.LabelSelector{}}, entries{jobSetPrefix + "priority": priority})
		}
	}
	return waves
}

func mounts(pod *corev1.Pod, volume string) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume })
	})
}

// keepApart has a pod share its domain with those that have its value of a label, and with no rival that has another.
func keepApart(pod *corev1.Pod, label string, domain corev1.PodAffinityTerm, rivals entries) {
	own, others := domain, domain
	own.LabelSelector = &metav1.LabelSelector{MatchLabels: entries{label: pod.Labels[label]}}
	others.LabelSelector = &metav1.LabelSelector{MatchLabels: rivals, MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: label, Operator: metav1.LabelSelectorOpExists},
		{Key: label, Operator: metav1.LabelSelectorOpNotIn, Values: []string{pod.Labels[label]}},
	}}
	a := cmp.Or(pod.Spec.Affinity, &corev1.Affinity{})
	near, far := cmp.Or(a.PodAffinity, &corev1.PodAffinity{}), cmp.Or(a.PodAntiAffinity, &corev1.PodAntiAffinity{})
	near.RequiredDuringSchedulingIgnoredDuringExecution = append(near.RequiredDuringSchedulingIgnoredDuringExecution, own)
	far.RequiredDuringSchedulingIgnoredDuringExecution = append(far.RequiredDuringSchedulingIgnoredDuringExecution, others)
	pod.Spec.Affinity, a.PodAffinity, a.PodAntiAffinity = a, near, far
}
