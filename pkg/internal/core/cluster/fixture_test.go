package cluster_test

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/cluster"
	"github.com/muster-scheduler/muster/pkg/internal/core/dra"
	"github.com/muster-scheduler/muster/pkg/internal/core/effort"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
	"github.com/muster-scheduler/muster/pkg/internal/core/topology/fabric"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

const (
	gpu corev1.ResourceName = "nvidia.com/gpu"

	spine fabric.Key = "example.com/spine"
	rack  fabric.Key = "example.com/rack"
)

func resources(gpus, cores int64) capacity.Resources {
	all := capacity.Resources{corev1.ResourceCPU: cores * 1000}
	if gpus > 0 {
		all[gpu] = gpus
	}
	return all
}

func load(gpus, cores int64) cluster.Load { return cluster.Load{Requests: resources(gpus, cores)} }

func need(gpus, cores int64) cluster.Need {
	return cluster.Need{Shape: resources(gpus, cores).Shape(), Requests: resources(gpus, cores)}
}

// newCluster has nodes of 8 GPUs and 16 cores, each given as spine/rack/name. An empty part is a label without a value.
func newCluster(paths ...string) *cluster.Cluster {
	c := cluster.New(currency.Rates{}, &effort.Meter{})
	for _, path := range paths {
		parts := strings.Split(path, "/")
		c.SetNode(types.NodeName(parts[2]), labels(parts[0], parts[1]), resources(8, 16))
	}
	return c
}

func labels(spineName, rackName string) fabric.Labels {
	return fabric.Labels{string(spine): spineName, string(rack): rackName}
}

func treeOf(c *cluster.Cluster) *cluster.Tree {
	return c.Tree([]fabric.Key{spine, rack}, fabric.Constraints{})
}

// publish gives node a the devices of a machine and a report, which may be nil. It returns their catalog.
func publish(c *cluster.Cluster, machine hardware.Machine, report *dra.Report) *dra.Catalog {
	catalog := dra.NewCatalog(dra.Features{ExtendedResources: true}, currency.Rates{}, c.Meter())
	for _, class := range hardware.Classes() {
		catalog.SetClass(class.Name, class)
	}
	for _, slice := range machine.Slices() {
		catalog.SetSlice(slice.Name, slice)
	}
	catalog.SetReport("a", report)
	catalog.Update()
	c.SetInventory("a", catalog.Inventory("a"))
	return catalog
}

// claimNeed is that of a pod with a claim for that many GPUs.
func claimNeed(catalog *dra.Catalog, gpus, cores int64) cluster.Need {
	claim := &resourceapi.ResourceClaim{}
	claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Name: "gpu", Exactly: &resourceapi.ExactDeviceRequest{
		DeviceClassName: hardware.GPUClass, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: gpus,
	}}}
	n := need(0, cores)
	n.Devices = catalog.Ask([]dra.Entry{{Spec: catalog.ReadSpec(claim)}}, dra.ClaimID{}, nil)
	return n
}
