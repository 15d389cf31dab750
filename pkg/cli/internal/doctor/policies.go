package doctor

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// tenantPolicies keep the GPU pods of confined namespaces with Muster.
var tenantPolicies = []string{"muster-tenants", "muster-picked-tenants"}

// unguarded says what happens without each policy.
var unguarded = map[string]string{
	"muster-marks":          "tenants can rewrite the queue and the size of a running gang",
	"muster-gangs":          "a tenant can have a gang's record deleted, and with a role that has wildcards can rewrite its age in line",
	"muster-keys":           "a tenant can submit under any name, and so pass perUserLimit and charge a colleague",
	"muster-tenants":        "a namespace that is labelled with a queue can pass its limit with nodeName or another scheduler",
	"muster-picked-tenants": "a namespace that a queue's selector picks can pass its limit with nodeName or another scheduler",
	"muster-prefetch":       "the scheduler's account can run any pod",
	"muster-taint":          "the scheduler's account can relabel, cordon or empty any node",
	"muster-rayjob":         "the scheduler's account can rewrite the status of any RayJob",
	"muster-agent":          "any node's agent can report on every other node",
}

// setting is a variable of the tenants' policies that the chart fills in from its values, as a JSON list.
type setting string

const (
	profilesSetting     setting = "profiles"
	gpuResourcesSetting setting = "gpuResources"
	gpuDriversSetting   setting = "gpuDrivers"
	allowedSetting      setting = "allowedSchedulers"
)

// readSettings also returns the policy's other variables. A setting that is no list is one of those.
func readSettings(policy *admissionv1.ValidatingAdmissionPolicy) (settings map[setting][]string, others []admissionv1.Variable) {
	settings = map[setting][]string{}
	for _, v := range policy.Spec.Variables {
		var list []string
		err := json.Unmarshal([]byte(v.Expression), &list)
		if err == nil && slices.Contains([]setting{profilesSetting, gpuResourcesSetting, gpuDriversSetting, allowedSetting}, setting(v.Name)) {
			settings[setting(v.Name)] = list
		} else {
			others = append(others, v)
		}
	}
	return settings, others
}

func checkPolicies(f *facts, r *report) string {
	var enforced []string
	for _, want := range f.policies {
		got, binding, name := f.enforced[want.Name], f.bindings[want.Name], "the policy "+want.Name
		// A policy that restricts one account matters only if that is in use.
		c := componentOf(want.ObjectMeta)
		shippedUser, wanted := account{metav1.NamespaceSystem, "muster-" + string(c)}.user(), conditions(&want)
		restrictsAccount := strings.Contains(wanted, shippedUser)
		if restrictsAccount {
			who, err := f.accountOf(c)
			if r.blind(name, err) || who == nil {
				continue
			}
			wanted = strings.ReplaceAll(wanted, shippedUser, who.user())
		}
		switch harm := ", so " + unguarded[want.Name]; {
		case r.blind(name, got.err, binding.err):
		case got.value == nil:
			r.add(broken, "PolicyMissing", name+" is not installed"+harm, reinstall)
		case binding.value == nil || binding.value.Spec.PolicyName != want.Name || !slices.Contains(binding.value.Spec.ValidationActions, admissionv1.Deny):
			r.add(broken, "PolicyNotEnforced", name+" has no binding that denies"+harm, reinstall)
		case restrictsAccount && conditions(got.value) != wanted:
			r.add(broken, "PolicyMisdirected", name+" does not apply to the accounts that it should"+harm, "Install the chart in the namespace that Muster runs in; deploy/policy.yaml and deploy/agent.yaml are for kube-system.")
		case scope(got.value.Spec.MatchConstraints) != scope(want.Spec.MatchConstraints) || narrows(binding.value):
			r.add(impaired, "PolicyNarrowed", name+", or its binding, leaves some requests out, and there "+unguarded[want.Name], reinstall)
		case conditions(got.value) != wanted || rules(got.value) != rules(&want):
			r.add(impaired, "PolicyDiffers", name+" has other rules than this version's", reinstall)
		default:
			enforced = append(enforced, want.Name)
		}
	}
	if checkFilling(f, r) {
		enforced = append(enforced, fillPolicy)
	}
	checkPolicySettings(f, r)
	return "in force: " + strings.Join(enforced, ", ")
}

func conditions(policy *admissionv1.ValidatingAdmissionPolicy) string {
	var lines []string
	for _, c := range policy.Spec.MatchConditions {
		lines = append(lines, c.Expression)
	}
	return strings.Join(lines, "\n")
}

// rules is the text of a policy's checks, without what the chart's values put there.
func rules(policy *admissionv1.ValidatingAdmissionPolicy) string {
	var lines []string
	_, variables := readSettings(policy)
	for _, v := range variables {
		lines = append(lines, v.Expression)
	}
	for _, v := range policy.Spec.Validations {
		lines = append(lines, v.Expression)
	}
	return strings.Join(lines, "\n")
}

// matchScope is the ways to leave requests out of a policy, in a form that the API server's defaults do not change.
type matchScope struct {
	namespaces, objects string
	exclusions          int
}

func scope(match *admissionv1.MatchResources) matchScope {
	m := ptr.Deref(match, admissionv1.MatchResources{})
	return matchScope{metav1.FormatLabelSelector(m.NamespaceSelector), metav1.FormatLabelSelector(m.ObjectSelector), len(m.ExcludeResourceRules)}
}

func narrows(binding *admissionv1.ValidatingAdmissionPolicyBinding) bool {
	queues := ptr.Deref(binding.Spec.ParamRef, admissionv1.ParamRef{})
	return scope(binding.Spec.MatchResources) != scope(nil) || queues.Name != "" || metav1.FormatLabelSelector(queues.Selector) != metav1.FormatLabelSelector(nil)
}

// checkPolicySettings holds the lists in the tenants' policies to the scheduler's configuration.
func checkPolicySettings(f *facts, r *report) {
	site, err := f.settings()
	configured := map[setting][]string{profilesSetting: site.Profiles, gpuDriversSetting: site.Rates.Drivers}
	for _, name := range slices.Sorted(maps.Keys(site.Rates.Resources)) {
		if site.Rates.Resources[name] > 0 {
			configured[gpuResourcesSetting] = append(configured[gpuResourcesSetting], string(name))
		}
	}
	allowed, lacking := sets.New[string](), sets.New[string]()
	for _, name := range tenantPolicies {
		policy := f.enforced[name].value
		if policy == nil {
			continue
		}
		settings, _ := readSettings(policy)
		allowed.Insert(settings[allowedSetting]...)
		for key, values := range configured {
			for value := range sets.New(values...).Delete(settings[key]...) {
				lacking.Insert(string(key) + ": " + value)
			}
		}
	}
	r.addFor(allowed.UnsortedList(), impaired, "SchedulersAllowed", "confined namespaces may have other schedulers place GPU pods, which no limit stops",
		"Once the migration is over, empty the chart's value allowedSchedulers.")
	if err == nil { // Otherwise the check of the scheduler reports it.
		r.addFor(lacking.UnsortedList(), impaired, "PolicyLacksSettings", "the tenants' policies lack names from the scheduler's configuration, so they refuse such a profile's pods, and let such GPUs pass",
			"Give the configuration as the chart's value scheduler.config, or add the names to the variables of "+strings.Join(tenantPolicies, " and ")+".")
	}
}
