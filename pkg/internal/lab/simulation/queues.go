package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
)

// teams lists the queues that the jobs name, as they spell them.
func teams(jobs []trace.Job) []string {
	named := sets.New[string]()
	for i := range jobs {
		named.Insert(teamOf(&jobs[i]))
	}
	return sets.List(named)
}

func queueOf(team string) quota.Name { return quota.Name(objects.QueueName(team)) }

// declare returns the queues of the file in its order, and then those that only the jobs name.
func declare(scenario Scenario) (specs []quota.Spec, err error) {
	declared := sets.New[string](keys.DefaultQueue)
	for _, queue := range scenario.Queues {
		object := &v1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: queue.Name}, Spec: queue.Spec}
		err = quota.CheckNames(&queue.Spec)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", queue.Source, err)
		}
		if fault := new(quota.Read(object)).Invalid(); fault != nil && fault.Closed {
			return nil, fmt.Errorf("%s: %s", queue.Source, fault.Message)
		}
		// A trace has no namespaces, so a selector would shut every job out.
		object.Spec.NamespaceSelector = nil
		specs = append(specs, quota.Read(object))
		declared.Insert(queue.Name)
	}
	for _, team := range teams(scenario.Jobs) {
		if !declared.Has(team) {
			specs = append(specs, quota.Read(&v1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: string(queueOf(team))}}))
		}
	}
	return specs, nil
}

// gpuQuota is in GPUs, of all products and of each that it names.
type gpuQuota map[quota.Resource]trace.MilliGPUs

// products lists the resources other than quota.GPU.
func (q gpuQuota) products() []quota.Resource {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(q)), func(r quota.Resource) bool { return r == quota.GPU })
}

// productsOf names each node's product as a quota would.
func productsOf(fleet *trace.Fleet) (products []currency.Product) {
	for _, object := range objects.Nodes(fleet) {
		products = append(products, currency.ProductOf(object.Labels[currency.ProductLabel]))
	}
	return products
}

// statuses has the scheduler's own tree work out what the queues' figures come to on the open nodes.
func statuses(fleet *trace.Fleet, specs []quota.Spec) map[quota.Name]v1alpha1.QueueStatus {
	tree, offered := quota.NewTree(time.Hour), quota.Amounts{}
	for i, product := range productsOf(fleet) {
		if n := &fleet.Nodes[i]; !closed(n) {
			offered.AddGPUs(currency.Milli(n.GPUs())*currency.Whole, product)
			for name, amount := range capacity.FromList(n.Allocatable) {
				offered[quota.Resource(name)] += amount
			}
		}
	}
	tree.AddCapacity(offered, 1)
	for _, spec := range specs {
		tree.Set(spec)
	}
	return tree.Statuses(func(quota.Name) int { return 0 })
}

func quotas(fleet *trace.Fleet, specs []quota.Spec) map[quota.Name]gpuQuota {
	all := map[quota.Name]gpuQuota{}
	for name, status := range statuses(fleet, specs) {
		all[name] = gpuQuota{}
		for key, amount := range status.Quota {
			if r := quota.Resource(key); r.IsGPU() {
				all[name][r] = trace.MilliGPUs(new(resource.MustParse(string(amount))).MilliValue())
			}
		}
	}
	return all
}
