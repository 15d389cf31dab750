// Package tenants finds the pods that hold a node's GPUs, from its kubelet, and what they wait for, from its kernel.
package tenants

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/types"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// maxListing is as much as the kubelet's own clients accept.
const maxListing = 16 << 20

// Node is a real node's kubelet and kernel. It is for one goroutine.
type Node struct {
	// Socket is the kubelet's PodResources socket, and Patience how long it may take to answer.
	Socket   string
	Patience time.Duration
	// Cgroups is where the kubelet makes its cgroups. If it is empty, pressure is not looked at.
	Cgroups string
	// Lookup returns the zero value for a pod that it does not know.
	Lookup func(types.NamespacedName) Pod

	// unknown is what the last call to Tenants had to leave out, and earlier what the call before it had to.
	unknown, earlier []gap
}

// gap is one cause for which something was left out. Its source is empty unless that could not be reached.
type gap struct {
	sentence string
	source   v1alpha1.Source
}

var _ telemetry.Tenancy = (*Node)(nil)

// Tenants implements telemetry.Tenancy.
func (n *Node) Tenants(ctx context.Context, gpus []telemetry.GPU) ([]telemetry.Tenant, error) {
	n.unknown, n.earlier = nil, n.unknown
	pods, err := n.list(ctx)
	if err != nil {
		return nil, fmt.Errorf("asking the kubelet at %s: %s", n.Socket, status.Convert(err).Message())
	}
	var tenants []telemetry.Tenant
	known := catalogOf(gpus)
	for _, pod := range pods {
		tenant := telemetry.Tenant{NamespacedName: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}}
		object := n.Lookup(tenant.NamespacedName)
		if object.ByDaemonSet {
			// Monitors such as DCGM claim every GPU with adminAccess, which the kubelet lists like any other claim.
			dropClaims(pod)
		}
		tenant.Devices, tenant.Stray = known.heldBy(pod)
		if tenant.Stray && len(gpus) > 0 {
			n.unknown = append(n.unknown, gap{sentence: "the devices of some pods: the kubelet names GPUs that the driver does not list"})
		}
		if len(tenant.Devices) == 0 {
			continue
		}
		tenant.UID = object.UID
		tenant.Stalled, err = stalled(n.Cgroups, tenant.UID)
		if err != nil {
			n.unknown = append(n.unknown, gap{"pressure in some pods: " + err.Error(), v1alpha1.SourcePressure})
		}
		tenants = append(tenants, tenant)
	}
	return tenants, nil
}

func dropClaims(pod *podresources.PodResources) {
	for _, container := range pod.Containers {
		container.DynamicResources = nil
	}
}

// Gaps says what Tenants has had to leave out, once for each cause, and which sources it could not reach. A cause must
// show twice running, since a pod that starts or ends is for a moment without a UID or a cgroup.
func (n *Node) Gaps() (unknown []string, lacks []v1alpha1.Lack) {
	for _, g := range n.unknown {
		if !slices.Contains(n.earlier, g) || slices.Contains(unknown, g.sentence) {
			continue
		}
		unknown = append(unknown, g.sentence)
		if g.source != "" {
			lacks = append(lacks, v1alpha1.Lack{Source: g.source, Message: g.sentence})
		}
	}
	slices.Sort(unknown)
	return unknown, lacks
}

// list connects anew each time. A kubelet that restarts replaces its socket, and a kept connection would back off.
func (n *Node) list(ctx context.Context) ([]*podresources.PodResources, error) {
	connection, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", n.Socket)
		}))
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	ctx, cancel := context.WithTimeout(ctx, n.Patience)
	defer cancel()
	listing, err := podresources.NewPodResourcesListerClient(connection).List(ctx, &podresources.ListPodResourcesRequest{}, grpc.MaxCallRecvMsgSize(maxListing))
	return listing.GetPodResources(), err
}
