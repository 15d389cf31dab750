package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	quantities "github.com/muster-scheduler/muster/pkg/internal/core/resource/quantity"
)

const gpu = v1alpha1.Resource(quota.GPU)

// boundless is above any cluster's memory in bytes. Larger amounts stand for no bound, and the CRD lacks their suffix.
var boundless = resource.MustParse("100Pi")

// maxSlices keeps the worth of slices of GPUs, in thousandths, from overflowing.
const maxSlices = 1 << 40

// quantity is an amount as it is read. Its error quotes the text, which that of a resource.Quantity does not.
type quantity struct{ resource.Quantity }

func (q *quantity) UnmarshalJSON(text []byte) error {
	err := quantities.Check(strings.Trim(string(text), `"`))
	if err != nil {
		return err
	}
	err = q.Quantity.UnmarshalJSON(text)
	if err != nil {
		return fmt.Errorf("%.63s is not an amount, such as 8, 500m or 64Gi", text)
	}
	return nil
}

type resourceList map[corev1.ResourceName]quantity

type amounts map[v1alpha1.Resource]resource.Quantity

func (a amounts) add(name v1alpha1.Resource, more resource.Quantity) {
	sum := a[name].DeepCopy()
	sum.Add(more)
	a[name] = sum
}

func (a amounts) written() map[v1alpha1.Resource]v1alpha1.Amount {
	all := map[v1alpha1.Resource]v1alpha1.Amount{}
	for name, amount := range a {
		if amount.Cmp(boundless) < 0 {
			all[name] = format(name, amount)
		}
	}
	return all
}

// format uses no exponent, and no unit below a thousandth.
func format(name v1alpha1.Resource, amount resource.Quantity) v1alpha1.Amount {
	switch {
	case name == v1alpha1.Resource(corev1.ResourceCPU) || quota.Resource(name).IsGPU():
		amount.RoundUp(resource.Milli)
		return v1alpha1.Amount(strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(amount.AsApproximateFloat64(), 'f', 3, 64), "0"), "."))
	case amount.Format == resource.BinarySI:
		return v1alpha1.Amount(resource.NewQuantity(amount.Value(), resource.BinarySI).String())
	}
	return v1alpha1.Amount(resource.NewQuantity(amount.Value(), resource.DecimalSI).String())
}

// exchange gives an amount as Muster counts it, with all GPUs under one name. That name is empty if it is not counted.
func (c *conversion) exchange(o *object, name corev1.ResourceName, amount resource.Quantity) (v1alpha1.Resource, resource.Quantity) {
	if amount.Sign() < 0 {
		c.fail(o, "%s is %s, and must not be negative", name, &amount)
	}
	class, isClass := strings.CutPrefix(string(name), "deviceclass/")
	nameErr := quota.CheckNames(&v1alpha1.QueueSpec{Quota: map[v1alpha1.Resource]v1alpha1.Amount{v1alpha1.Resource(name): "1"}})
	switch rate := (currency.Rates{}).PriceList(nil, nil).Rate(name); {
	case rate == currency.Whole || isClass && (currency.Rates{}).Counts(class):
		return gpu, amount
	case rate > 0:
		c.lose(o, "a separate bound on %s; each counts as %g of a gpu", name, float64(rate)/float64(currency.Whole))
		return gpu, *resource.NewMilliQuantity(quantities.Clamp(amount, 0, maxSlices)*int64(rate), resource.DecimalSI)
	case strings.HasPrefix(string(name), "volcano.sh/") || strings.Contains(string(name), "deviceclass/"):
		c.lose(o, "%s; shares and claims of GPUs count toward gpu", name)
	case nameErr != nil:
		c.lose(o, "%q, which is no resource that pods request; check its spelling", name)
	default:
		if strings.Contains(string(name), "gpu") {
			c.lose(o, "%s is no GPU that Muster knows, so it is counted by that name and not as gpu; check its spelling", name)
		}
		return v1alpha1.Resource(name), amount
	}
	return "", amount
}

func (c *conversion) exchangeAll(o *object, list resourceList) amounts {
	all := amounts{}
	for _, name := range slices.Sorted(maps.Keys(list)) {
		if ours, amount := c.exchange(o, name, list[name].Quantity); ours != "" {
			all.add(ours, amount)
		}
	}
	return all
}
