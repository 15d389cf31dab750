package controlplane

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/agents"
)

const nodeWriters = 16

func (c *Cluster) createNodes(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(nodeWriters)
	for _, node := range c.options.Nodes {
		group.Go(func() error {
			if err := c.createNode(ctx, node); err != nil {
				return fmt.Errorf("creating node %s: %w", node.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (c *Cluster) createNode(ctx context.Context, node *v1.Node) error {
	node, err := c.Client.CoreV1().Nodes().Create(ctx, registered(node), metav1.CreateOptions{})
	if err != nil {
		return err
	}
	machine, hasGPUs := c.options.Machines[node.Name]
	if !hasGPUs {
		return nil
	}
	owners := []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}}
	for _, slice := range machine.Slices() {
		slice.OwnerReferences = owners
		stored, err := c.Client.ResourceV1().ResourceSlices().Create(ctx, slice, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		if feature := dropped(&slice.Spec, &stored.Spec); feature != "" {
			return fmt.Errorf("devices %q need %s, which this Kubernetes %s drops; it is on by default from 1.36", machine.Mode, feature, c.Version)
		}
	}
	return nil
}

func (c *Cluster) startAgents(ctx context.Context) error {
	return agents.Fleet{
		Machines: c.options.Machines, Speed: c.options.AgentSpeed, Client: c.Client, Dynamic: c.Dynamic,
		Nodes: c.Informers.Core().V1().Nodes().Lister(), Kubelets: c.kubelets, Exporter: c.options.Exporter,
	}.Start(ctx)
}

// dropped names the feature whose fields an API server removed from a slice, as it does silently while a gate is off.
func dropped(sent, stored *resourceapi.ResourceSliceSpec) string {
	shared := func(device resourceapi.Device) bool { return device.AllowMultipleAllocations != nil }
	switch {
	case len(stored.SharedCounters) < len(sent.SharedCounters):
		return "the feature DRAPartitionableDevices"
	case slices.ContainsFunc(sent.Devices, shared) && !slices.ContainsFunc(stored.Devices, shared):
		return "the feature DRAConsumableCapacity"
	}
	return ""
}

func (c *Cluster) createDeviceClasses(ctx context.Context) error {
	if !slices.ContainsFunc(c.options.Nodes, func(node *v1.Node) bool { return c.options.Machines[node.Name].Mode.DRA() }) {
		return nil
	}
	for _, class := range hardware.Classes() {
		stored, err := c.Client.ResourceV1().DeviceClasses().Create(ctx, class, metav1.CreateOptions{})
		if err != nil {
			return fmt.Errorf("creating device class %s: %w", class.Name, err)
		}
		if name := class.Spec.ExtendedResourceName; name != nil && stored.Spec.ExtendedResourceName == nil {
			c.Warnings = append(c.Warnings, fmt.Sprintf(
				"On DRA nodes only claims get GPUs: %s there needs the feature DRAExtendedResource, on by default from 1.36.", *name))
		}
	}
	return nil
}
