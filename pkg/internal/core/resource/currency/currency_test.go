package currency

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
)

func TestRates(t *testing.T) {
	type labels = map[string]string
	const a100 = "NVIDIA-A100-SXM4-40GB"
	rates := Rates{Resources: map[corev1.ResourceName]Milli{"example.com/tpu": 500, "example.com/gpu": 0}}
	for _, test := range []struct {
		name    corev1.ResourceName
		labels  labels
		offered capacity.Resources
		want    Milli
		product Product
	}{
		{name: "cpu"},
		{name: "nvidia.com/gpu", labels: labels{ProductLabel: a100, "nvidia.com/gpu.replicas": "1"}, want: Whole, product: a100},
		{name: "nvidia.com/gpu", labels: labels{ProductLabel: a100 + "-SHARED", "nvidia.com/gpu.replicas": "4"}, want: 250, product: a100},
		{name: "nvidia.com/gpu", labels: labels{"nvidia.com/gpu.replicas": "many"}, want: Whole},
		{name: "nvidia.com/gpu", labels: labels{"nvidia.com/gpu.replicas": "100000"}, want: 1},
		{name: "nvidia.com/gpu.shared", labels: labels{"nvidia.com/gpu.replicas": "3"}, want: 333},
		{name: "nvidia.com/gpu", labels: labels{"nvidia.com/gpu.replicas": "3"}, offered: capacity.Resources{"nvidia.com/gpu.shared": 6}, want: Whole},
		{name: "nvidia.com/gpu", labels: labels{ProductLabel: a100 + "-MIG-3g.20gb"}, want: 428, product: a100},
		{name: "nvidia.com/gpu", labels: labels{ProductLabel: a100 + "-MIG-1g.5gb-SHARED", "nvidia.com/gpu.replicas": "2"}, want: 71, product: a100},
		{name: "nvidia.com/gpu", labels: labels{gkeReplicasLabel: "4"}, want: 250},
		{name: "nvidia.com/gpu", labels: labels{gkePartitionLabel: "3g.20gb"}, want: 428},
		{name: "nvidia.com/gpu", labels: labels{gkePartitionLabel: "1g.5gb", gkeReplicasLabel: "2"}, want: 71},
		{name: "nvidia.com/mig-1g.5gb.me", want: 142},
		{name: "nvidia.com/mig-7g.40gb", want: Whole},
		{name: "nvidia.com/mig-2g.10gb.shared", labels: labels{"nvidia.com/mig-2g.10gb.replicas": "2"}, want: 142},
		{name: "nvidia.com/mig-1g.6gb", labels: labels{ProductLabel: "NVIDIA-A30"}, want: 250, product: "NVIDIA-A30"},
		{name: "amd.com/gpu", want: Whole},
		{name: "habana.ai/gaudi", want: Whole},
		{name: "mthreads.com/gpu", want: Whole},
		{name: "mthreads.com/vgpu", want: Whole},
		{name: "huawei.com/Ascend910B3", want: Whole},
		{name: "huawei.com/Ascend310P", want: Whole},
		{name: "huawei.com/Ascend910B3-memory"},
		{name: "example.com/tpu", want: 500},
		{name: "example.com/gpu"},
	} {
		priceList := rates.PriceList(test.labels, test.offered)
		if got := priceList.Rate(test.name); got != test.want || priceList.Product != test.product {
			t.Errorf("%s on a node with %v is %d of %q, want %d of %q", test.name, test.labels, got, priceList.Product, test.want, test.product)
		}
	}
}

func TestADriverAndALabelNameOneProduct(t *testing.T) {
	if got := ProductOf("Tesla V100 (PCIE) 16GB"); got != "Tesla-V100-PCIE-16GB" {
		t.Fatalf("got %q", got)
	}
}
