// Package agents runs the node agent's monitor for each simulated node, over hardware that annotations steer.
package agents

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/internal/node/monitor"
	"github.com/muster-scheduler/muster/pkg/internal/node/nodemetrics"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/exporter"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/kubelet"
)

const (
	// maxGPUs is the most that a GPUNode can describe.
	maxGPUs  = 64
	starters = 16
	// heartbeatGap is the least mean time between any two heartbeats of the fleet, whose API server shares this machine.
	heartbeatGap = 500 * time.Millisecond
)

// Speed is how many times faster than a real agent's the simulated ones' time passes.
type Speed uint

// MaxSpeed makes a pod idle after a second, the finest time that a GPUNode holds.
const MaxSpeed Speed = 60

func (s Speed) timing(nodes int) monitor.Timing {
	usual, by := monitor.DefaultTiming, time.Duration(s)
	return monitor.Timing{
		Sample: usual.Sample / by, QuietAfter: usual.QuietAfter / by, Forgive: usual.Forgive / by,
		Heartbeat: max(usual.Heartbeat/by, time.Duration(nodes)*heartbeatGap),
	}
}

// Watches says whether a machine gets an agent.
func Watches(machine hardware.Machine) bool { return machine.Model.Known() && machine.GPUs <= maxGPUs }

// Fleet is what the agents run on.
type Fleet struct {
	Machines map[string]hardware.Machine
	Speed    Speed
	Client   kubernetes.Interface
	Dynamic  dynamic.Interface
	// Nodes has synced.
	Nodes    listers.NodeLister
	Kubelets *kubelet.Kubelets
	// Exporter is nil where nobody asks for metrics.
	Exporter *exporter.Exporter
}

// Start returns once every agent has written its GPUNode. Each runs until the context ends or its node is deleted.
func (f Fleet) Start(ctx context.Context) error {
	var group errgroup.Group
	group.SetLimit(starters)
	for name, machine := range f.Machines {
		if Watches(machine) {
			group.Go(func() error {
				if err := f.start(ctx, machine); err != nil {
					return fmt.Errorf("starting the agent of %s: %w", name, err)
				}
				return nil
			})
		}
	}
	return group.Wait()
}

func (f Fleet) start(ctx context.Context, machine hardware.Machine) error {
	first, err := f.Nodes.Get(machine.Node)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	a := &agent{fleet: f, first: first, figures: nodemetrics.New(), written: make(chan error, 1)}
	if f.Exporter != nil {
		f.Exporter.AddAgent(ctx, machine.Node, a.figures.Handler())
	}
	go func() {
		defer stop()
		a.supervise(ctx, machine)
	}()
	select {
	case err := <-a.written:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
