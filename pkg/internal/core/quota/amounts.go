// Package quota divides the cluster between queues: quota, limits, entitlement, and who may take from whom.
package quota

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// Resource is what a quota counts.
type Resource v1alpha1.Resource

// GPU counts GPUs of every product.
const GPU Resource = "gpu"

// OfProduct counts the GPUs of that product.
func OfProduct(p currency.Product) Resource { return GPU + "/" + Resource(p) }

// Product returns the product that the resource counts, if it counts one.
func (r Resource) Product() (currency.Product, bool) {
	product, found := strings.CutPrefix(string(r), string(GPU)+"/")
	return currency.Product(product), found
}

// IsGPU reports whether the resource counts GPUs.
func (r Resource) IsGPU() bool {
	_, product := r.Product()
	return product || r == GPU
}

func (r Resource) scale() resource.Scale {
	if r.IsGPU() || r == Resource(corev1.ResourceCPU) {
		return resource.Milli
	}
	return 0
}

// Quantity writes an amount as a Queue would.
func (r Resource) Quantity(amount int64) string {
	if r.IsGPU() {
		return strconv.FormatFloat(float64(amount)/wholeGPU, 'f', -1, 64)
	}
	return capacity.Quantity(corev1.ResourceName(r), amount)
}

// Describe writes an amount with its unit, such as "8 H100 GPUs".
func (r Resource) Describe(amount int64) string {
	if !r.IsGPU() {
		return capacity.Describe(corev1.ResourceName(r), amount)
	}
	text := r.Quantity(amount)
	if product, found := r.Product(); found {
		text += " " + string(product)
	}
	if amount == wholeGPU {
		return text + " GPU"
	}
	return text + " GPUs"
}

// Amounts holds GPUs and CPU in thousandths, and everything else in its base unit.
type Amounts map[Resource]int64

const wholeGPU = 1000

// Cost is what a queue is charged for the resources on a node with that price list.
func Cost(resources capacity.Resources, priceList *currency.PriceList) Amounts {
	cost := make(Amounts, len(resources)+2)
	for name, amount := range resources {
		cost[Resource(name)] = amount
	}
	cost.AddGPUs(priceList.Worth(resources), priceList.Product)
	return cost
}

// AddGPUs adds GPUs of a product, which is empty if it is not known.
func (a Amounts) AddGPUs(worth currency.Milli, product currency.Product) {
	if worth > 0 {
		a[GPU] += int64(worth)
		if product != "" {
			a[OfProduct(product)] += int64(worth)
		}
	}
}

// Add adds other to a that many times. A negative count subtracts.
func (a Amounts) Add(other Amounts, times int) {
	for name, amount := range other {
		a[name] += amount * int64(times)
		if a[name] == 0 {
			delete(a, name)
		}
	}
}
