package agents

import (
	"cmp"
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/node/monitor"
	"github.com/muster-scheduler/muster/pkg/internal/node/nodemetrics"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/kubelet"
)

// agent is that of one node.
type agent struct {
	fleet Fleet
	// first is the node as it was at the start. Another of its name is another machine.
	first   *v1.Node
	figures *nodemetrics.Metrics
	// written gives the result of the first write.
	written chan error
}

// node returns nil once the node is deleted.
func (a *agent) node() *v1.Node {
	node, err := a.fleet.Nodes.Get(a.first.Name)
	if err != nil || node.UID != a.first.UID {
		return nil
	}
	return node
}

// supervise runs a monitor whenever the node is alive, until the context ends or the node is deleted.
func (a *agent) supervise(ctx context.Context, machine hardware.Machine) {
	timing := a.fleet.Speed.timing(len(a.fleet.Machines))
	// The hardware outlives each monitor.
	simulated := newNode(machine, nil)
	for node := a.node(); node != nil; node = a.node() {
		if !kubelet.Dead(node) {
			a.run(ctx, simulated, timing)
			if a.node() == nil {
				return
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(timing.Sample):
		}
	}
}

// run monitors the node until a sample finds it dead or deleted.
func (a *agent) run(ctx context.Context, simulated *node, timing monitor.Timing) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	log := klog.FromContext(ctx).WithValues("node", a.first.Name)
	simulated.look = func() (*v1.Node, []kubelet.Running) {
		node := a.node()
		if node == nil || kubelet.Dead(node) {
			stop()
		}
		return cmp.Or(node, a.first), a.fleet.Kubelets.Running(a.first.Name)
	}
	monitor.New(monitor.Config{
		Node: a.first.Name, NodeUID: a.first.UID, Hardware: simulated, Tenancy: simulated, Timing: timing, NoFarewell: true,
		OnWrite: func(err error) {
			a.figures.Wrote(err)
			if err != nil {
				log.Error(err, "Reporting a node's GPUs")
			}
			select {
			case a.written <- err:
			default:
			}
		},
	}).Run(ctx, a.fleet.Dynamic, func(snapshot monitor.Snapshot) {
		a.figures.Observe(snapshot)
		if err := simulated.plugin.withdraw(ctx, a.fleet, snapshot.Status.GPUs); err != nil {
			log.Error(err, "Withdrawing a node's failed GPUs")
		}
	})
}
