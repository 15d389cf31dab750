package quota

import (
	"fmt"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
)

func queueWith(t *testing.T, spec string) *v1alpha1.Queue {
	t.Helper()
	var queue v1alpha1.Queue
	err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &queue.Spec)
	if err != nil {
		t.Fatal(err)
	}
	return &queue
}

func TestEveryNameOfGPUsIsCounted(t *testing.T) {
	// Each bound is {amount percent}, with gpu and cpu in thousandths.
	for _, test := range []struct{ amounts, quota, limit string }{
		{"nvidia.com/gpu: 2", "gpu:{2000 0}", "gpu:{2000 0}"},
		{"nvidia.com/gpu: 500m", "gpu:{500 0}", "gpu:{500 0}"},
		{"nvidia.com/gpu: 40%", "gpu:{0 40}", "gpu:{0 40}"},
		{"amd.com/gpu: 4", "gpu:{4000 0}", "amd.com/gpu:{4 0}"},
		{"nvidia.com/mig-1g.10gb: 7", "gpu:{994 0}", "nvidia.com/mig-1g.10gb:{7 0}"},
		{"nvidia.com/gpu: 2, amd.com/gpu: 4", "gpu:{6000 0}", "amd.com/gpu:{4 0} gpu:{6000 0} nvidia.com/gpu:{2 0}"},
		{"nvidia.com/gpu: 50%, amd.com/gpu: 50%", "gpu:{0 50}", "amd.com/gpu:{0 50} gpu:{0 50} nvidia.com/gpu:{0 50}"},
		{"gpu: 8, nvidia.com/gpu: 2", "gpu:{8000 0}", "gpu:{8000 0} nvidia.com/gpu:{2 0}"},
		{"rdma/ib: 2", "rdma/ib:{2 0}", "rdma/ib:{2 0}"},
		{"nvidia.com/gpu: '1e99', habana.ai/gaudi: '1e99'", "gpu:{1125899906842624 0}",
			"gpu:{1125899906842624 0} habana.ai/gaudi:{1125899906842 0} nvidia.com/gpu:{1125899906842 0}"},

		// The CRD refuses these, but a stored Queue may have them.
		{"gpus: 2", "gpu:{2000 0}", "gpu:{2000 0}"},
		{"GPU: 1, gpu: 2, gpus: 3", "gpu:{2000 0}", "gpu:{2000 0}"},
		{"NVIDIA.com/GPU: 2", "gpu:{2000 0}", "gpu:{2000 0}"},
		{"requests.nvidia.com/gpu: 2, requests.cpu: 1", "cpu:{1000 0} gpu:{2000 0}", "cpu:{1000 0} gpu:{2000 0}"},
		{"GPU/H100: 2", "gpu/H100:{2000 0}", "gpu/H100:{2000 0}"},
		{"count/pods: 2", "count/pods:{2 0}", "count/pods:{2 0}"},
	} {
		spec := Read(queueWith(t, fmt.Sprintf("quota: {%[1]s}, limit: {%[1]s}, lendingLimit: {%[1]s}", test.amounts)))
		got := fmt.Sprint(spec.Invalid(), spec.quota, spec.limit, spec.lending)
		want := fmt.Sprintf("<nil> map[%[1]s] map[%[2]s] map[%[1]s]", test.quota, test.limit)
		if got != want {
			t.Errorf("%s:\n got %s\nwant %s", test.amounts, got, want)
		}
	}
}

func TestWhatCannotBeCountedSaysWhy(t *testing.T) {
	for spec, want := range map[string]string{
		"quota: {disk: 1}":             `quota names "disk"; use gpu, gpu/<product>, or a pod resource such as cpu`,
		"limit: {gpu: '1e-999999999'}": `limit of gpu: "1e-999999999" has a power of ten outside -99 to 99`,
		"limit: {gpu: -1e30}":          `limit of gpu: "-1e+30" is no quantity or percentage`,
		"limit: {gpu: NaN%}":           `limit of gpu: "NaN%" is no quantity or percentage`,
	} {
		fault := Read(queueWith(t, spec)).fault
		if fault == nil || *fault != (Fault{Reason: "InvalidSpec", Message: want, Closed: true}) {
			t.Errorf("%s gave %+v", spec, fault)
		}
	}
}

func TestGPULimit(t *testing.T) {
	for limit, want := range map[string]v1alpha1.Amount{
		"cpu: 1": "", "gpu: 1k": "1k", "nvidia.com/gpu: 0": "0", "nvidia.com/gpu: 40%": "40%", "nvidia.com/gpu: 2, amd.com/gpu: 1": "3",
	} {
		got := GPULimit(queueWith(t, "limit: {"+limit+"}"))
		if got != want {
			t.Errorf("%s gave %q, want %q", limit, got, want)
		}
	}
}
