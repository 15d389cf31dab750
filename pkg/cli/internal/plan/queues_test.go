package plan

import (
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apimachinery/pkg/runtime"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

func queuesWith(t *testing.T, spec string) []manifest {
	t.Helper()
	f, _ := mustRead(t, "{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {name: q}, spec: {"+spec+"}}")
	return f.queues
}

func TestTheCRDRefusesWhatWouldStopAQueue(t *testing.T) {
	for spec, want := range map[string]string{
		"quota: {nvidia.com/gpu: 1, amd.com/gpu: 1, gpu/H100: 1}, limit: {gpu: 4, nvidia.com/gpu: 2, nvidia.com/mig-1g.10gb: 7}": "<nil>",
		"quota: {cpu: 1, memory: 1Gi, hugepages-2Mi: 1Gi, pods: 1, rdma/ib: 1, huawei.com/Ascend910: 1}":                         "<nil>",
		"namespaceSelector: {matchLabels: {example.com/team: a, b: ''}, matchExpressions: [{key: c, operator: Exists}]}":         "<nil>",

		"limit: {gpus: 2}":                                "gpus is not the name of a resource: write gpu",
		"limit: {cpu: 1, nvidia.com/GPU: 2}":              "nvidia.com/GPU is not the name of a resource: write gpu",
		"quota: {GPU/H100: 2}":                            "write gpu/<product>",
		"lendingLimit: {requests.nvidia.com/gpu: 2}":      "write it without the prefix",
		"quota: {CPU: 2}":                                 "cpu, memory",
		"quota: {gpu: 2, nvidia.com/gpu: 2}":              "write either gpu or those names",
		"quota: {gpu: '1e999999999'}":                     "must be a quantity",
		"namespaceSelector: {matchLabels: {my team: a}}":  "that of a label",
		"namespaceSelector: {matchLabels: {team: 'a,b'}}": "matchLabels.team",

		"namespaceSelector: {matchExpressions: [{key: '', operator: Exists}]}":           "the key of a label",
		"namespaceSelector: {matchExpressions: [{key: a, operator: In, values: ['*']}]}": "values[0]",
	} {
		expectError(t, spec, checkQueues(t.Context(), queuesWith(t, spec)), want)
	}
}

func TestTheCRDAndTheSchedulerAgreeOnNames(t *testing.T) {
	schema, err := schemaOf(v1alpha1.Queues)
	if err != nil {
		t.Fatal(err)
	}
	rules := cel.NewValidator(schema, true, celconfig.PerCallLimit)
	names := rapid.StringMatching(`^(requests\.)?(nvidia\.com/|amd\.com/|NVIDIA\.com/|nvidia/|gpu/|gpus/|count/)?(gpu|gpus|GPU|cpu|Memory|mig-1g\.5gb|MIG-1g\.5gb|hugepages-1Gi|[a-z /]{0,3})$`)
	rapid.Check(t, func(r *rapid.T) {
		amounts := map[string]any{}
		if rapid.Bool().Draw(r, "with gpu") {
			amounts["gpu"] = int64(1)
		}
		amounts[names.Draw(r, "name")] = int64(1)
		object := map[string]any{"spec": map[string]any{rapid.SampledFrom([]string{"quota", "limit", "lendingLimit"}).Draw(r, "field"): amounts}}
		refusals, _ := rules.Validate(t.Context(), nil, schema, object, nil, celconfig.RuntimeCELCostBudget)
		var queue v1alpha1.Queue
		err := strictDecode(object, &queue)
		if err != nil {
			r.Fatal(err)
		}
		err = quota.CheckNames(&queue.Spec)
		if (err == nil) != (len(refusals) == 0) {
			r.Fatalf("the CRD says %v, and CheckNames %v", refusals, err)
		}
		spec := quota.Read(&queue)
		if len(refusals) == 0 && spec.Invalid() != nil {
			r.Fatalf("the CRD accepts it, and the scheduler says %v", spec.Invalid())
		}
	})
}

func TestAStoredQueueThatBreaksTheRulesCanBeUpdated(t *testing.T) {
	schema, err := schemaOf(v1alpha1.Queues)
	if err != nil {
		t.Fatal(err)
	}
	stored := queuesWith(t, "quota: {gpu: 1, nvidia.com/gpu: 1}, limit: {gpus: 2}, namespaceSelector: {matchLabels: {my team: a}}")[0].Object
	updated := runtime.DeepCopyJSON(stored)
	updated["status"] = map[string]any{"waitingGangs": int64(1)}
	updated["spec"].(map[string]any)["weight"] = int64(2)
	ratchet := cel.WithRatcheting(common.NewCorrelatedObject(updated, stored, &model.Structural{Structural: schema}))
	refusals, _ := cel.NewValidator(schema, true, celconfig.PerCallLimit).Validate(t.Context(), nil, schema, updated, stored, celconfig.RuntimeCELCostBudget, ratchet)
	if len(refusals) > 0 {
		t.Error(refusals)
	}
}
