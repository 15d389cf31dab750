package migrate

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

type flavorQuotas struct {
	Name      string `json:"name"`
	Resources []struct {
		Name      corev1.ResourceName `json:"name"`
		Nominal   quantity            `json:"nominalQuota"`
		Borrowing *quantity           `json:"borrowingLimit"`
		Lending   *quantity           `json:"lendingLimit"`
	} `json:"resources"`
}

// allowance is the resource groups of a ClusterQueue or a Cohort, summed over their flavors.
type allowance struct {
	nominal amounts
	// borrowing has only the resources that every flavor bounds, and lending those that any does.
	borrowing, lending amounts
}

func isProduct(name v1alpha1.Resource) bool {
	_, is := quota.Resource(name).Product()
	return is
}

// allowance also counts the GPUs of a flavor under its product, if byProduct is set.
func (c *conversion) allowance(o *object, spec sharing, byProduct bool) allowance {
	a := allowance{amounts{}, amounts{}, amounts{}}
	freelyBorrowed, withheld := sets.New[v1alpha1.Resource](), sets.New[v1alpha1.Resource]()
	for _, group := range spec.ResourceGroups {
		merged := sets.New[string]()
		for _, flavor := range group.Flavors {
			product, known := c.products[flavor.Name]
			if !known && len(group.Flavors) > 1 {
				c.lose(o, "flavor %q is not in the input, so its GPU product is unknown", flavor.Name)
			}
			for _, r := range flavor.Resources {
				name, nominal := c.exchange(o, r.Name, r.Nominal.Quantity)
				if name == "" {
					continue
				}
				_, borrowing := c.exchange(o, r.Name, ptr.Deref(r.Borrowing, quantity{}).Quantity)
				_, lending := c.exchange(o, r.Name, ptr.Deref(r.Lending, r.Nominal).Quantity)
				names := []v1alpha1.Resource{name}
				if name == gpu && product != "" && byProduct {
					names = append(names, v1alpha1.Resource(quota.OfProduct(product)))
				} else if len(group.Flavors) > 1 {
					merged.Insert(string(name))
				}
				for _, name := range names {
					a.nominal.add(name, nominal)
					a.borrowing.add(name, borrowing)
					a.lending.add(name, lending)
					if r.Borrowing == nil {
						freelyBorrowed.Insert(name)
					}
					if r.Lending != nil {
						withheld.Insert(name)
					}
				}
			}
		}
		if len(merged) > 0 {
			c.lose(o, "separate quotas of %s for each flavor; they are added up", strings.Join(sets.List(merged), ", "))
		}
	}
	maps.DeleteFunc(a.borrowing, func(name v1alpha1.Resource, _ resource.Quantity) bool { return freelyBorrowed.Has(name) })
	maps.DeleteFunc(a.lending, func(name v1alpha1.Resource, _ resource.Quantity) bool { return !withheld.Has(name) })
	return a
}

// apply bounds a queue. Kueue lends only within a cohort, so one with no parent stays within its quota.
func (a allowance) apply(q *queue, quota amounts) {
	q.quota = quota
	if q.parent == "" {
		q.limit = maps.Clone(quota)
		return
	}
	maps.Copy(q.lending, a.lending)
	for name, more := range a.borrowing {
		q.limit.add(name, quota[name])
		q.limit.add(name, more)
	}
}
