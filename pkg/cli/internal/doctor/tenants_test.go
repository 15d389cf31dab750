package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	oneGPU = "containers: [{resources: {requests: {nvidia.com/gpu: 1}}}]"
	inTeam = `annotations: {placement.muster.dev/terms: '{"queue": "team"}'}`
)

func (f *facts) declare(name, spec string) {
	f.queues.value = append(f.queues.value, parse[queue](`{metadata: {name: %s}, spec: {%s}, status: {conditions: [{type: Valid, status: "True", reason: Valid}]}}`, name, spec))
}

func (f *facts) addNamespace(name, labels string) {
	f.namespaces.value = append(f.namespaces.value, parse[corev1.Namespace]("metadata: {name: %s, labels: {%s: baseline, %s}}", name, podSecurityKey, labels))
}

func (f *facts) addWork(namespace, metadata, spec string) {
	f.work.value = append(f.work.value, parse[corev1.Pod]("{metadata: {namespace: %s, name: p%d, %s}, spec: {%s}}", namespace, len(f.work.value), metadata, spec))
}

func (f *facts) setVariable(name setting, list string) {
	for _, policy := range tenantPolicies {
		variables := f.enforced[policy].value.Spec.Variables
		variables[slices.IndexFunc(variables, func(v admissionv1.Variable) bool { return v.Name == string(name) })].Expression = list
	}
}

func TestEachWayRoundALimit(t *testing.T) {
	forbidden := apierrors.NewForbidden(schema.GroupResource{Resource: "things"}, "", errors.New("no"))
	for name, test := range map[string]struct {
		spoil func(*facts)
		want  string
	}{
		"work that keeps to the rules": {spoil: func(f *facts) {
			f.addWork("team", inTeam, "schedulerName: unknown-profile, nodeName: n0, tolerations: [{operator: Exists}], "+oneGPU)
			f.addWork("team", "", "schedulerName: muster, "+oneGPU)
			f.addWork("team", "", "nodeName: n0, containers: [{env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}]}]")
			f.addWork("free", "ownerReferences: [{kind: DaemonSet, name: d, controller: true}]", "tolerations: [{operator: Exists}], "+oneGPU)
		}},
		"an unconfined namespace": {func(f *facts) { f.addWork("free", inTeam, "nodeName: n0, "+oneGPU) }, "NamespaceUnconfined [free]"},
		"one team with no limit": {spoil: func(f *facts) {
			f.namespaces.value = f.namespaces.value[1:]
			f.addWork("free", "", oneGPU)
		}},
		"pods that passed Muster by": {func(f *facts) {
			f.addWork("team", "", "schedulerName: muster, nodeName: n0, "+oneGPU)
			f.addWork("team", "", "schedulerName: volcano, tolerations: [{operator: Exists}], "+oneGPU)
		}, "PodsOutsideMuster [team/p0 team/p1]; HeldRoomTolerated [team/p1]"},
		"claims": {func(f *facts) {
			for _, driver := range []string{"gpu.nvidia.com", "nic.example.com"} {
				f.claims.value = append(f.claims.value, parse[resourceapi.ResourceClaim]("{metadata: {namespace: team, name: %s}, status: {allocation: {devices: {results: [{driver: %[1]s}]}}}}", driver))
				f.addWork("team", "", "nodeName: n0, resourceClaims: [{name: a, resourceClaimName: "+driver+"}]")
			}
		}, "PodsOutsideMuster [team/p0]"},
		"work from before the label": {func(f *facts) { f.addWork("team", strings.ReplaceAll(inTeam, "team", "science"), "nodeName: n0") }, "PodsInOtherQueues [team/p0 (science)]"},
		"a DaemonSet": {func(f *facts) {
			f.addWork("team", "ownerReferences: [{kind: DaemonSet, name: d, controller: true}]", oneGPU)
		}, "DaemonSetsHoldGPUs [team/d]"},
		"GPUs by a variable": {func(f *facts) {
			f.addWork("team", "", "containers: [{env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}]}]")
		}, "GPUsByEnvironment [team/p0]"},
		"a limit on CPUs": {func(f *facts) {
			f.declare("dept", "limit: {cpu: 8}")
			f.declare("a", "parent: dept")
			f.addNamespace("a", "muster.dev/queue: a")
			f.addWork("a", "", "nodeName: n0")
		}, "LimitOnlyThroughMuster [a]"},
		"a misspelt label": {func(f *facts) { f.addNamespace("a", "muster.dev/queue: taem") }, "LabelUnusable [a (taem)]"},
		"a department's selector": {func(f *facts) {
			f.declare("dept", "namespaceSelector: {matchLabels: {dept: a}}")
			f.declare("a", "parent: dept")
			f.addNamespace("narrow", "dept: a, muster.dev/queue: a")
			f.addNamespace("wide", "dept: a")
			f.addNamespace("outside", "muster.dev/queue: a")
		}, "LabelUnusable [outside (a)]; PickedByParent [wide (dept)]"},
		"privileges": {func(f *facts) {
			f.namespaces.value[0].Labels = map[string]string{"muster.dev/queue": "team", resourceapi.DRAAdminNamespaceLabelKey: "true"}
		}, "PrivilegedPodsAllowed [team]; AdminAccessAllowed [team]"},
		"a refused Job": {func(f *facts) {
			f.failedCreates.value = parse[[]corev1.Event](`[{involvedObject: {kind: Job, namespace: team, name: j}, message: "ValidatingAdmissionPolicy 'muster-tenants' denied"}, {message: exceeded quota}]`)
		}, "WorkloadsRefused [Job team/j]"},
		"a tenant's right": {func(f *facts) { f.grantees.value = map[bypass][]string{mayRelabel: {"User a", "User a"}} }, "TenantMayRelabel [User a]"},
		"hidden rights":    {func(f *facts) { f.grantees.err = forbidden }, "Forbidden []"},
		"hidden pods":      {func(f *facts) { f.work.err = forbidden }, "Forbidden []"},

		"no policy":      {func(f *facts) { delete(f.enforced, "muster-picked-tenants") }, "PolicyMissing []"},
		"a migration":    {func(f *facts) { f.setVariable(allowedSetting, `["volcano"]`) }, "SchedulersAllowed [volcano]"},
		"an edited list": {func(f *facts) { f.setVariable(allowedSetting, "[object.spec.schedulerName]") }, "PolicyDiffers []; PolicyDiffers []"},
		"a stale policy": {func(f *facts) { f.configure("FairShare", "gpuResources: {example.com/tpu: 1}") }, "PolicyLacksSettings [gpuResources: example.com/tpu]"},
		"an exempted team": {func(f *facts) {
			f.bindings["muster-tenants"].value.Spec.MatchResources = &admissionv1.MatchResources{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"a": "b"}}}
		}, "PolicyNarrowed []"},
	} {
		t.Run(name, func(t *testing.T) {
			f := sound(t, 1)
			f.addNamespace("team", "muster.dev/queue: team")
			f.addNamespace("free", "")
			test.spoil(f)
			var got []string
			for _, found := range examine(f) {
				if found.Level != fine {
					got = append(got, fmt.Sprint(found.Reason, " ", found.Objects))
				}
			}
			if diff := cmp.Diff(test.want, strings.Join(got, "; ")); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestWhoseRightsAreAskedAbout(t *testing.T) {
	f := &facts{}
	f.addNamespace("team", "muster.dev/queue: team")
	f.addNamespace("free", "")
	bindings := parse[roleBindings](`
- {metadata: {namespace: team}, subjects: [{kind: User, name: both}, {kind: ServiceAccount, name: local}]}
- {metadata: {namespace: free}, subjects: [{kind: User, name: both}, {kind: User, name: stranger}]}
- {subjects: [{kind: Group, name: admins}, {kind: ServiceAccount, name: operator, namespace: team}]}`)
	got := sets.New[string]()
	for _, q := range questions(f.tenants(), bindings, nil) {
		if q.what.Namespace != "" && q.what.Verb == "create" {
			got.Insert(q.grantee() + ": " + q.what.Resource)
		}
	}
	want := []string{"ServiceAccount team/local in team: daemonsets", "ServiceAccount team/operator in team: daemonsets", "User both in free: pods", "User both in team: daemonsets"}
	if diff := cmp.Diff(want, sets.List(got)); diff != "" {
		t.Error(diff)
	}
}
