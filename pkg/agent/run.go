package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster-scheduler/muster/pkg/agent/internal/probe"
	"github.com/muster-scheduler/muster/pkg/agent/internal/tenants"
	"github.com/muster-scheduler/muster/pkg/internal/node/monitor"
	"github.com/muster-scheduler/muster/pkg/internal/node/nodemetrics"
	"github.com/muster-scheduler/muster/pkg/internal/node/telemetry"
)

// run fails only on its own settings, or on what a restart alone cures. Whatever else goes wrong is reported, and tried again.
func (o *options) run(ctx context.Context) error {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.kubeconfig
	connection, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return fmt.Errorf("finding the cluster, which only --once does without: %w", err)
	}
	objects, err := dynamic.NewForConfig(connection)
	if err != nil {
		return err
	}
	names, err := metadata.NewForConfig(connection)
	if err != nil {
		return err
	}
	figures := nodemetrics.New()
	var ready readiness
	if o.metricsAddress != "" {
		if err := serve(o.metricsAddress, figures.Handler(), &ready); err != nil {
			return fmt.Errorf("--metrics-address: %w", err)
		}
	}

	// The driver and the kubelet may both hang, and together must not make a gap in the samples.
	patience := max(o.timing.Sample/2, time.Second)
	pods := &tenants.Node{Socket: o.kubelet, Patience: patience, Cgroups: o.cgroups, Lookup: tenants.WatchPods(ctx, names, o.node)}
	hardware := probe.New(probe.Config{Library: o.library, Host: o.host, Sysfs: o.sysfs, Patience: patience})
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var log journal
	monitor.New(monitor.Config{
		Node: o.node, BootID: o.boot, Timing: o.timing, Tenancy: pods,
		Hardware: annotated{hardware, pods},
		OnWrite: func(err error) {
			figures.Wrote(err)
			log.wrote(err)
		},
	}).Run(ctx, objects, func(snapshot monitor.Snapshot) {
		figures.Observe(snapshot)
		log.observe(snapshot)
		ready.observe(snapshot)
		if hardware.Obsolete() != nil {
			stop()
		}
	})
	if err := hardware.Obsolete(); err != nil {
		return fmt.Errorf("%w: start the agent again", err)
	}
	return nil
}

// annotated is hardware whose readings also say what else is unknown.
type annotated struct {
	telemetry.Source
	pods *tenants.Node
}

func (a annotated) Read(ctx context.Context) telemetry.Reading {
	reading := a.Source.Read(ctx)
	unknown, lacks := a.pods.Gaps()
	reading.Unknown, reading.Lacks = slices.Concat(reading.Unknown, unknown), slices.Concat(reading.Lacks, lacks)
	return reading
}
