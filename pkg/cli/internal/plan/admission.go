package plan

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/kubernetes"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/pod"
	"k8s.io/kubernetes/pkg/apis/core"
	coreconversion "k8s.io/kubernetes/pkg/apis/core/v1"
	"k8s.io/kubernetes/pkg/apis/core/validation"
	"k8s.io/kubernetes/pkg/capabilities"
	"k8s.io/kubernetes/plugin/pkg/admission/defaulttolerationseconds"
	"k8s.io/kubernetes/plugin/pkg/admission/limitranger"
	"k8s.io/kubernetes/plugin/pkg/admission/priority"
	"k8s.io/kubernetes/plugin/pkg/admission/runtimeclass"
	"k8s.io/utils/ptr"
)

// gate is those of the API server's default admission plugins that change where a pod fits.
type gate struct {
	admission.MutationInterface
	admission.ValidationInterface
}

func newGate(ctx context.Context, client kubernetes.Interface, objects objects) (*gate, error) {
	capabilities.Setup(true, 0) // Clusters allow privileged containers, or no driver could run.
	limits, err := limitranger.NewLimitRanger(nil)
	if err != nil {
		return nil, err
	}
	factory := objects.informers(client)
	plugins := []admission.Interface{limits, priority.NewPlugin(), defaulttolerationseconds.NewDefaultTolerationSeconds(), runtimeclass.NewRuntimeClass()}
	for _, plugin := range plugins {
		initializer.New(client, nil, factory, nil, utilfeature.DefaultFeatureGate, nil, ctx.Done(), nil).Initialize(plugin)
	}
	chain := admission.NewChainHandler(plugins...)
	return &gate{chain, chain}, start(ctx, factory)
}

// admit leaves a pod as the API server would store it.
func (g *gate) admit(ctx context.Context, pod *corev1.Pod) error {
	coreconversion.SetObjectDefaults_Pod(pod)
	var stored core.Pod
	if err := coreconversion.Convert_v1_Pod_To_core_Pod(pod, &stored, nil); err != nil {
		return err
	}
	request := admission.NewAttributesRecord(&stored, nil, corev1.SchemeGroupVersion.WithKind("Pod"), pod.Namespace, pod.Name,
		corev1.SchemeGroupVersion.WithResource("pods"), "", admission.Create, &metav1.CreateOptions{}, true, nil)
	err := g.Admit(ctx, request, nil)
	if err == nil {
		podutil.DropDisabledPodFields(&stored, nil)
		podutil.DefaultPodLevelResources(&stored)
		options := podutil.GetValidationOptionsFromPodSpecAndMeta(&stored.Spec, nil, &stored.ObjectMeta, nil)
		options.ResourceIsPod = true
		err = errors.Join(validation.ValidatePodCreate(&stored, options).ToAggregate(), g.Validate(ctx, request, nil))
	}
	if err != nil {
		return fmt.Errorf("the API server would refuse pod %s: %w", pod.Name, err)
	}
	err = coreconversion.Convert_core_Pod_To_v1_Pod(&stored, pod, nil)
	mergeLabelKeys(pod)
	return err
}

// mergeLabelKeys turns the matchLabelKeys of a pod's affinities into selectors, which is the only form that the scheduler reads.
func mergeLabelKeys(pod *corev1.Pod) {
	merge := func(term *corev1.PodAffinityTerm) {
		add := func(keys []string, operator metav1.LabelSelectorOperator) {
			for _, key := range keys {
				if value, found := pod.Labels[key]; found && term.LabelSelector != nil {
					term.LabelSelector.MatchExpressions = append(term.LabelSelector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
				}
			}
		}
		add(term.MatchLabelKeys, metav1.LabelSelectorOpIn)
		add(term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	}
	affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
	for _, rules := range []*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)} {
		if rules == nil {
			continue
		}
		for i := range rules.RequiredDuringSchedulingIgnoredDuringExecution {
			merge(&rules.RequiredDuringSchedulingIgnoredDuringExecution[i])
		}
		for i := range rules.PreferredDuringSchedulingIgnoredDuringExecution {
			merge(&rules.PreferredDuringSchedulingIgnoredDuringExecution[i].PodAffinityTerm)
		}
	}
}

// noteTaints warns of ExtendedResourceToleration, an admission plugin that no API reveals. It lets a pod onto nodes that are
// tainted with a resource that it requests.
func (c *cluster) noteTaints(ch *change, with *outcome) {
	taints := map[corev1.Taint]bool{}
	for _, node := range all[*corev1.Node](c.objects) {
		for _, taint := range node.Spec.Taints {
			taint.TimeAdded = nil
			if taint.Effect == corev1.TaintEffectNoSchedule {
				taints[taint] = true
			}
		}
	}
	for _, wave := range ch.waves {
		for _, pod := range wave.Pods {
			for taint := range taints {
				if f := with.results[pod.UID]; f != nil && f.Requests[corev1.ResourceName(taint.Key)] > 0 && !corehelpers.TolerationsTolerateTaint(klog.Logger{}, pod.Spec.Tolerations, &taint, false) {
					c.notes.add("Pods that request %[1]s do not tolerate the taint %[1]s. If your cluster adds that toleration to them, add it to the file for a true plan.", taint.Key)
				}
			}
		}
	}
}
