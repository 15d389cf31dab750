package quota

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// nvidiaGPU is the name under which pods ask NVIDIA's device plugin for whole GPUs.
const nvidiaGPU Resource = "nvidia.com/gpu"

// These are the patterns of the CRD's rules on names.
var (
	wellFormed = regexp.MustCompile(`^(gpu|gpu/.+|cpu|memory|ephemeral-storage|pods|hugepages-[0-9]+[A-Za-z]*|` +
		`[a-z0-9][-a-z0-9.]*/[A-Za-z0-9][-A-Za-z0-9_.]*)$`)
	misspelt  = regexp.MustCompile(`^(requests|limits)[.]|^(count|gpus|nvidia)/|/(GPU|Gpu|(?i:gpus))$|/MIG-`)
	partOfGPU = regexp.MustCompile(`/gpu$|^nvidia[.]com/mig-`)
)

// CheckNames refuses the names of resources that the CRD refuses.
func CheckNames(spec *v1alpha1.QueueSpec) error {
	for _, field := range []struct {
		name    string
		amounts map[v1alpha1.Resource]v1alpha1.Amount
	}{{"quota", spec.Quota}, {"limit", spec.Limit}, {"lendingLimit", spec.LendingLimit}, {"perUserLimit", spec.PerUserLimit}} {
		_, hasTotal := field.amounts[v1alpha1.Resource(GPU)]
		for _, key := range slices.Sorted(maps.Keys(field.amounts)) {
			name := Resource(key)
			switch {
			case !name.spelledRight():
				return name.unknown(field.name)
			case hasTotal && field.name != "limit" && field.name != "perUserLimit" && partOfGPU.MatchString(string(name)):
				return fmt.Errorf("%s names gpu, which includes %s; keep one of them", field.name, name)
			}
		}
	}
	return nil
}

func (r Resource) spelledRight() bool {
	return wellFormed.MatchString(string(r)) && !misspelt.MatchString(string(r))
}

func (r Resource) unknown(field string) error {
	advice := "gpu, gpu/<product>, or a pod resource such as cpu"
	if r.corrected().spelledRight() {
		advice = string(r.corrected())
	}
	return fmt.Errorf("%s names %.80q; use %s", field, r, advice)
}

var (
	resourceQuotaPrefix = regexp.MustCompile(`^(requests|limits)[.]`)
	productInAnyCase    = regexp.MustCompile(`^(?i:gpus?)/`)
	pluralGPUs          = regexp.MustCompile(`(^|/)gpus$`)
)

// corrected gives the name that a misspelt one plainly stands for, and any other as it is. The CRD refuses such
// names, but a stored Queue may have one, and its bound must hold.
func (r Resource) corrected() Resource {
	if r.spelledRight() {
		return r
	}
	name := resourceQuotaPrefix.ReplaceAllString(string(r), "")
	name = productInAnyCase.ReplaceAllString(name, "gpu/")
	name = strings.Replace(name, "nvidia/", "nvidia.com/", 1)
	if !Resource(name).spelledRight() {
		name = pluralGPUs.ReplaceAllString(strings.ToLower(name), "${1}gpu")
	}
	if !Resource(name).spelledRight() {
		return r
	}
	return Resource(name)
}

// countable is false for a name that no pod could request, such as "disk".
func (r Resource) countable() bool {
	return r.spelledRight() || strings.Contains(string(r), "/") || strings.HasPrefix(string(r), corev1.ResourceHugePagesPrefix)
}

// worth is that of one unit of a pod resource, in GPUs.
func (r Resource) worth() currency.Milli {
	if r.IsGPU() {
		return 0
	}
	return currency.Rates{}.PriceList(nil, nil).Rate(corev1.ResourceName(r))
}

// totalGPUs adds up the bounds on the pod resources that are GPUs or parts of one, and lists those resources.
// Percentages of different resources do not add up, so the largest serves.
func totalGPUs(bounds map[Resource]bound) (total bound, parts []Resource) {
	for name, b := range bounds {
		worth := int64(name.worth())
		if worth > 0 {
			total.amount = min(total.amount+scale(b.amount, worth, wholeGPU), maxAmount)
			total.percent = max(total.percent, b.percent)
			parts = append(parts, name)
		}
	}
	return total, parts
}

// foldGPUs turns names such as nvidia.com/gpu into GPU, which is what queues lend and reclaim. A stated GPU stands.
func foldGPUs(bounds map[Resource]bound) map[Resource]bound {
	total, parts := totalGPUs(bounds)
	_, stated := bounds[GPU]
	if !stated && len(parts) > 0 {
		bounds[GPU] = total
	}
	for _, name := range parts {
		delete(bounds, name)
	}
	return bounds
}

// foldLimits makes nvidia.com/gpu a limit on GPU, or a claim or a MIG slice would get round it. The other names of
// GPUs add to that limit. Each also limits what pods request by that name, unless nvidia.com/gpu is the only one.
func foldLimits(limits map[Resource]bound) map[Resource]bound {
	total, parts := totalGPUs(limits)
	_, stated := limits[GPU]
	if !stated && slices.Contains(parts, nvidiaGPU) {
		limits[GPU] = total
		if len(parts) == 1 {
			delete(limits, nvidiaGPU)
			return limits
		}
	}
	// Pods request these in whole units.
	for _, name := range parts {
		limits[name] = bound{amount: limits[name].amount / wholeGPU, percent: limits[name].percent}
	}
	return limits
}

// GPULimit returns a queue's limit on GPUs of every kind, however it is spelled, or "" if it has none.
func GPULimit(queue *v1alpha1.Queue) v1alpha1.Amount {
	limit, limited := Read(queue).limit[GPU]
	if !limited {
		return ""
	}
	return cmp.Or(queue.Spec.Limit[v1alpha1.Resource(GPU)], v1alpha1.Amount(limit.describeGPUs()))
}

func (b bound) describeGPUs() string {
	switch {
	case b.percent == 0:
		return GPU.Quantity(b.amount)
	case b.amount == 0:
		return fmt.Sprintf("%g%%", b.percent)
	}
	return fmt.Sprintf("%g%%+%s", b.percent, GPU.Quantity(b.amount))
}
