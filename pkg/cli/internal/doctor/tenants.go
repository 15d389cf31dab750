package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/heldtaint"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

const (
	labelIt        = "kubectl label namespace NAME " + string(keys.Queue) + "=QUEUE"
	podSecurityKey = "pod-security.kubernetes.io/enforce"
)

// checkTenants reports the ways round a queue's limit that the scheduler and the policies leave open. It rests on the queues.
func checkTenants(f *facts, r *report) string {
	if r.blind("which namespaces are confined", f.namespaces.err) {
		return ""
	}
	t := f.tenants()
	if f.atStake(t) {
		f.checkNamespaces(t, r)
		if !r.blind("the pods that hold GPUs", f.work.err, f.claims.err) {
			f.checkWork(t, r)
		}
		f.checkRefusals(r)
		f.checkBypasses(r)
	}
	return explain.Count(len(t.confined()), "namespace") + " confined"
}

func (f *facts) checkNamespaces(t tenants, r *report) {
	declared, parents := sets.New[quota.Name](keys.DefaultQueue), sets.New[quota.Name]()
	for _, q := range f.queues.value {
		declared.Insert(quota.Name(q.Name))
		parents.Insert(quota.Name(q.spec().Parent))
	}
	var shutOut, wide, privileged, adminAccess []string
	for _, namespace := range f.namespaces.value {
		name, tenant := namespace.Name, t[namespace.Name]
		if !tenant.Confined() {
			continue
		}
		label, labelled := namespace.Labels[string(keys.Queue)]
		if labelled && (!declared.Has(tenant.Home) || tenant.Refusal(tenant.Home) != nil) {
			shutOut = append(shutOut, fmt.Sprintf("%s (%s)", name, tenant.Home))
		}
		for _, queue := range tenant.Queues {
			if parents.Has(queue) && string(queue) != label {
				wide = append(wide, fmt.Sprintf("%s (%s)", name, queue))
			}
		}
		if cmp.Or(namespace.Labels[podSecurityKey], "privileged") == "privileged" {
			privileged = append(privileged, name)
		}
		if namespace.Labels[resourceapi.DRAAdminNamespaceLabelKey] == "true" {
			adminAccess = append(adminAccess, name)
		}
	}
	r.addFor(shutOut, impaired, "LabelUnusable", "namespaces are labelled with a queue that does not exist, or whose selectors leave them out",
		"Create the queue or widen its namespaceSelector, or run: "+labelIt+" --overwrite")
	r.addFor(wide, impaired, "PickedByParent", "namespaces are picked by a queue that has children, and have none of those as their own, so they may use them all", labelIt)
	r.addFor(privileged, impaired, "PrivilegedPodsAllowed", "confined namespaces enforce no Pod Security level of their own, and a privileged pod can use GPUs without asking for them",
		"Unless the whole cluster enforces one, run: kubectl label namespace NAME "+podSecurityKey+"=baseline")
	r.addFor(adminAccess, impaired, "AdminAccessAllowed", "confined namespaces may make claims with adminAccess, which reach GPUs that others hold",
		"kubectl label namespace NAME "+resourceapi.DRAAdminNamespaceLabelKey+"-")
}

// gpuTest tells the pods that hold GPUs or ask for them.
type gpuTest struct {
	priceList *currency.PriceList
	claims    sets.Set[types.NamespacedName]
}

func (f *facts) newGPUTest(rates currency.Rates) gpuTest {
	test := gpuTest{rates.PriceList(nil, nil), sets.New[types.NamespacedName]()}
	for _, claim := range f.claims.value {
		// What a claim will get is not known until it has it.
		allocation := claim.Status.Allocation
		if allocation == nil || slices.ContainsFunc(allocation.Devices.Results, func(d resourceapi.DeviceRequestAllocationResult) bool { return rates.Counts(d.Driver) }) {
			test.claims.Insert(types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name})
		}
	}
	return test
}

func (g gpuTest) matches(pod *workload.Pod) bool {
	return g.priceList.Worth(pod.Requests) > 0 || slices.ContainsFunc(pod.Claims, func(claim workload.Claim) bool {
		return g.claims.Has(types.NamespacedName{Namespace: pod.Namespace, Name: claim.Name})
	})
}

func (f *facts) checkWork(t tenants, r *report) {
	site, _ := f.settings() // The check of the scheduler reports the error.
	profiles, gpus := sets.New(site.Profiles...).Insert(keys.SchedulerName, keys.SpreadSchedulerName), f.newGPUTest(site.Rates)
	cpuLimited, held := f.limitedBeyondGPUs(), heldtaint.Taint()
	found := groups[reason]{}
	for i := range f.work.value {
		object := &f.work.value[i]
		pod, name, confined := workload.Member(object), object.Namespace+"/"+object.Name, t.confines(object.Namespace)
		// Muster marks each pod that it binds, which also tells those of a profile that this command does not know.
		outside := pod.Marks.Terms == nil && (pod.Node != "" || !profiles.Has(object.Spec.SchedulerName))
		switch gpu := gpus.matches(pod); {
		case pod.Leaving:
		case confined && pod.Marks.Terms != nil && t[pod.Namespace].Refusal(pod.Marks.Terms.Queue) != nil:
			found.put("PodsInOtherQueues", fmt.Sprintf("%s (%s)", name, pod.Marks.Terms.Queue))
		case confined && !gpu && exposesGPUs(object):
			found.put("GPUsByEnvironment", name)
		case !gpu:
			if confined && outside && object.Labels[string(keys.Prefetch)] == "" && cpuLimited.Has(t[pod.Namespace].Home) {
				found.put("LimitOnlyThroughMuster", pod.Namespace)
			}
		case pod.Owner.Kind == "DaemonSet":
			if confined {
				found.put("DaemonSetsHoldGPUs", pod.Namespace+"/"+pod.Owner.Name)
			}
		default:
			if !confined {
				found.put("NamespaceUnconfined", pod.Namespace)
			} else if outside {
				found.put("PodsOutsideMuster", name)
			}
			if outside && corehelpers.TolerationsTolerateTaint(klog.Logger{}, object.Spec.Tolerations, &held, false) {
				found.put("HeldRoomTolerated", name)
			}
		}
	}
	for _, w := range workFindings {
		r.addFor(sets.New(found[w.why]...).UnsortedList(), impaired, w.why, w.message, w.fix)
	}
}

var workFindings = []struct {
	why          reason
	message, fix string
}{
	{"NamespaceUnconfined", "namespaces with GPU pods are confined to no queue, so they may use any open queue, another scheduler or nodeName", labelIt},
	{"PodsOutsideMuster", "GPU pods of confined namespaces did not go through Muster, so no limit stopped them and they are never evicted",
		"Set schedulerName: muster in their workloads, and take out nodeName. The policies refuse their replacements otherwise."},
	{"PodsInOtherQueues", "pods run in queues that their namespaces may no longer use", "Let them end, or delete them. Name a queue of the namespace in their workloads, or their replacements will wait."},
	{"DaemonSetsHoldGPUs", "DaemonSets of confined namespaces hold GPUs, and no limit stops them", "Delete those that are not an administrator's, and see who may create them."},
	{"HeldRoomTolerated", "other schedulers' GPU pods tolerate " + keys.HeldTaint + ", so their like can take room that Muster has cleared for a gang", "In their workloads, tolerate taints by their keys."},
	{"GPUsByEnvironment", "pods of confined namespaces ask for no GPU and set " + visibleDevices + ", for which NVIDIA's runtime gives them GPUs by default",
		"Have the runtime ignore that variable in unprivileged containers, as docs/reference/security.md says."},
	{"LimitOnlyThroughMuster", "namespaces run pods without GPUs outside Muster, which their queues' limits on other resources do not stop", "Give each a ResourceQuota, or set schedulerName: muster on those pods."},
}

const visibleDevices = "NVIDIA_VISIBLE_DEVICES"

func exposesGPUs(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool {
			return v.Name == visibleDevices && (v.ValueFrom != nil || !slices.Contains([]string{"", "none", "void"}, v.Value))
		})
	})
}

// limitedBeyondGPUs is the queues with a limit on some other resource, and the queues below them.
func (f *facts) limitedBeyondGPUs() sets.Set[quota.Name] {
	limited, parents := sets.New[quota.Name](), map[quota.Name]quota.Name{}
	for _, q := range f.queues.value {
		spec := q.spec()
		parents[quota.Name(q.Name)] = quota.Name(spec.Parent)
		for resource := range spec.Limit {
			if !quota.Resource(resource).IsGPU() && new(currency.Rates).PriceList(nil, nil).Rate(corev1.ResourceName(resource)) == 0 {
				limited.Insert(quota.Name(q.Name))
			}
		}
	}
	for range quota.MaxDepth {
		for name, parent := range parents {
			if limited.Has(parent) {
				limited.Insert(name)
			}
		}
	}
	return limited
}

// checkRefusals shows what is otherwise only in a workload's events.
func (f *facts) checkRefusals(r *report) {
	if r.blind("workloads whose pods are refused", f.failedCreates.err) {
		return
	}
	refused := sets.New[string]()
	for _, event := range f.failedCreates.value {
		if slices.ContainsFunc(tenantPolicies, func(name string) bool { return strings.Contains(event.Message, "'"+name+"'") }) {
			refused.Insert(fmt.Sprintf("%s %s/%s", event.InvolvedObject.Kind, event.InvolvedObject.Namespace, event.InvolvedObject.Name))
		}
	}
	r.addFor(refused.UnsortedList(), impaired, "WorkloadsRefused", "workloads have lately had GPU pods refused, since those would have passed Muster by",
		"Their events give the cause. Set schedulerName: muster in them, or during a migration list their scheduler in the chart's value allowedSchedulers.")
}
