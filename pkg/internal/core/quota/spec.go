package quota

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/quantity"
)

// Limits on the tree. A queue past one takes no work, and its status says so.
const (
	MaxDepth  = 16
	MaxQueues = 2000
	MaxWeight = 1_000_000
)

// The times of a queue that gives none.
const (
	DefaultReclaimWithin = 10 * time.Minute
	DefaultReserveAfter  = 10 * time.Minute
)

// maxAmount keeps sums over all queues from overflowing.
const maxAmount = 1 << 50

// Name names a queue.
type Name string

// User names a person who submits work, or the namespace of work that names none. It is text in any script.
type User string

// Spec is a Queue object, read.
type Spec struct {
	Name, Parent                                          Name
	ReclaimWithin, MinRuntime, ReserveAfter, WaitForNodes time.Duration
	// IdleAfter is nil where idle work keeps its GPUs.
	IdleAfter   *time.Duration
	ReleaseIdle bool

	terms
}

// terms are what set a queue against the others.
type terms struct {
	created               time.Time
	quota, limit, lending map[Resource]bound
	weight                int64
	namespaces            labels.Selector
	history               *v1alpha1.RecentUse
	fault                 *Fault
	userLimit             map[Resource]bound
	stated                statedControls
	budget                *budget
}

// Fault is what is wrong with a queue.
type Fault struct {
	Reason, Message string
	// Closed is set where the queue's place or bounds are unknown. It then takes no work, and its running work counts as borrowed.
	Closed bool
}

// bound is an amount, or a percentage of another.
type bound struct {
	amount  int64
	percent float64
}

func (b bound) of(base int64) int64 { return b.amount + int64(b.percent*float64(base)/100) }

// Read never fails: what it cannot use becomes the queue's fault.
func Read(queue *v1alpha1.Queue) Spec {
	in := &queue.Spec
	s := Spec{
		Name:          Name(queue.Name),
		Parent:        Name(in.Parent),
		ReclaimWithin: ptr.Deref(in.ReclaimWithin, metav1.Duration{Duration: DefaultReclaimWithin}).Duration,
		ReserveAfter:  ptr.Deref(in.ReserveAfter, metav1.Duration{Duration: DefaultReserveAfter}).Duration,
		MinRuntime:    ptr.Deref(in.MinRuntime, metav1.Duration{}).Duration,
		WaitForNodes:  ptr.Deref(in.WaitForNodes, metav1.Duration{}).Duration,
		terms:         terms{created: queue.CreationTimestamp.Time, weight: ptr.Deref(in.Weight, 1), history: queue.Status.RecentUse},
	}
	if in.IdleAfter != nil {
		s.IdleAfter, s.ReleaseIdle = &in.IdleAfter.Duration, in.ReleaseIdle
	}
	if s.weight < 1 || s.weight > MaxWeight {
		message := fmt.Sprintf("weight is %d and must be from 1 to %d, so 1 is used", s.weight, MaxWeight)
		s.fault = &Fault{Reason: "InvalidWeight", Message: message}
		s.weight = 1
	}
	s.quota = foldGPUs(s.bounds("quota", in.Quota))
	s.limit = foldLimits(s.bounds("limit", in.Limit))
	s.lending = foldGPUs(s.bounds("lendingLimit", in.LendingLimit))
	s.userLimit, s.stated = foldLimits(s.bounds("perUserLimit", in.PerUserLimit)), readControls(in)
	var err error
	s.budget, err = readBudget(queue)
	if err != nil {
		s.Reject(err)
	}
	if in.NamespaceSelector != nil {
		s.namespaces, err = metav1.LabelSelectorAsSelector(in.NamespaceSelector)
		if err != nil {
			s.Reject(fmt.Errorf("namespaceSelector: %w", err))
		}
	}
	return s
}

// Invalid returns what is wrong with the spec by itself, or nil.
func (s *Spec) Invalid() *Fault { return s.fault }

// Reject closes a queue whose spec cannot be read.
func (s *Spec) Reject(err error) { s.fault = &Fault{"InvalidSpec", err.Error(), true} }

// bounds reads one field. GPUs are in thousandths, whatever their name.
func (s *Spec) bounds(field string, amounts map[v1alpha1.Resource]v1alpha1.Amount) map[Resource]bound {
	bounds := map[Resource]bound{}
	for _, key := range slices.Sorted(maps.Keys(amounts)) {
		name := Resource(key).corrected()
		if !name.countable() {
			s.Reject(name.unknown(field))
			continue
		}
		_, alsoSpelledRight := amounts[v1alpha1.Resource(name)]
		if name != Resource(key) && alsoSpelledRight {
			continue
		}
		if product, is := name.Product(); is {
			name = OfProduct(currency.ProductOf(string(product)))
		}
		unit := name.scale()
		if name.worth() > 0 {
			unit = resource.Milli
		}
		b, err := parseBound(string(amounts[key]), unit)
		if err != nil {
			s.Reject(fmt.Errorf("%s of %.80s: %w", field, key, err))
			continue
		}
		bounds[name] = b
	}
	return bounds
}

func parseBound(text string, unit resource.Scale) (bound, error) {
	err := quantity.Check(text)
	if err != nil {
		return bound{}, err
	}
	number, isPercent := strings.CutSuffix(text, "%")
	if isPercent {
		percent, err := strconv.ParseFloat(number, 64)
		if err == nil && percent >= 0 && percent <= 100 {
			return bound{percent: percent}, nil
		}
	} else {
		amount, err := quantity.Parse(text)
		if err == nil && amount.Sign() >= 0 {
			return bound{amount: quantity.Clamp(amount, unit, maxAmount)}, nil
		}
	}
	return bound{}, fmt.Errorf("%q is no quantity or percentage", text)
}
