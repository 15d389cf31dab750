package agents

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/lab/trace"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/kubelet"
)

// plugin is what a node's device plugin does beyond the kubelets' choice of whole GPUs.
type plugin struct {
	node    string
	offered map[v1.ResourceName][]hardware.Part
	// withdrawn has the GPUs that the node's status leaves out.
	withdrawn sets.Set[int]
	// given has each pod's MIG instances and time slices.
	given map[types.UID][]unit
}

// unit is one entry of offered.
type unit struct {
	resource v1.ResourceName
	index    int
}

// handOut gives each new pod the first free units of what it asks for.
func (p *plugin) handOut(pods []kubelet.Running) {
	if _, whole := p.offered[trace.ResourceGPU]; whole || len(p.offered) == 0 {
		return
	}
	before, taken := p.given, sets.New[unit]()
	p.given = map[types.UID][]unit{}
	for _, pod := range pods {
		p.given[pod.UID] = before[pod.UID]
		taken.Insert(before[pod.UID]...)
	}
	for _, pod := range pods {
		if len(p.given[pod.UID]) > 0 {
			continue
		}
		for name, amount := range resourcehelper.PodRequests(pod.Pod, resourcehelper.PodResourcesOptions{}) {
			wanted := amount.Value()
			for i, part := range p.offered[name] {
				if next := (unit{name, i}); wanted > 0 && !taken.Has(next) && !p.withdrawn.Has(part.GPU) {
					p.given[pod.UID] = append(p.given[pod.UID], next)
					taken.Insert(next)
					wanted--
				}
			}
		}
	}
}

func (p *plugin) partsOf(pod kubelet.Running) (parts []hardware.Part) {
	for _, gpu := range pod.GPUs {
		// A node's status can be edited to offer more than the machine has.
		if whole := p.offered[trace.ResourceGPU]; gpu < len(whole) {
			parts = append(parts, whole[gpu])
		}
	}
	for _, u := range p.given[pod.UID] {
		parts = append(parts, p.offered[u.resource][u.index])
	}
	return parts
}

// withdraw takes the failed GPUs out of what the node can allocate, and puts the others back.
func (p *plugin) withdraw(ctx context.Context, fleet Fleet, gpus []v1alpha1.GPU) error {
	failed := sets.New[int]()
	for _, gpu := range gpus {
		if gpu.Health.State == v1alpha1.Failed {
			failed.Insert(gpu.Index)
		}
	}
	if len(p.offered) == 0 || maps.Equal(failed, p.withdrawn) {
		return nil
	}
	fleet.Kubelets.Withdraw(p.node, failed)
	allocatable := v1.ResourceList{}
	for name, parts := range p.offered {
		left := slices.DeleteFunc(slices.Clone(parts), func(part hardware.Part) bool { return failed.Has(part.GPU) })
		allocatable[name] = *resource.NewQuantity(int64(len(left)), resource.DecimalSI)
	}
	patch, err := json.Marshal(map[string]map[string]v1.ResourceList{"status": {"allocatable": allocatable}})
	if err != nil {
		return err
	}
	if _, err := fleet.Client.CoreV1().Nodes().PatchStatus(ctx, p.node, patch); err != nil {
		return err
	}
	p.withdrawn = failed
	return nil
}
