package agent

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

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
	if o.metricsAddress != "" {
		if err := serve(o.metricsAddress, figures.Handler()); err != nil {
			return fmt.Errorf("--metrics-address: %w", err)
		}
	}

	// The driver and the kubelet may both hang, and together must not make a gap in the samples.
	patience := max(o.timing.Sample/2, time.Second)
	pods := &tenants.Node{Socket: o.kubelet, Patience: patience, Cgroups: o.cgroups, UID: tenants.WatchUIDs(ctx, names, o.node)}
	hardware := probe.New(probe.Config{Library: o.library, Sysfs: o.sysfs, Patience: patience})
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
		if hardware.Obsolete() != nil {
			stop()
		}
	})
	if err := hardware.Obsolete(); err != nil {
		return fmt.Errorf("%w: start the agent again to load the new one", err)
	}
	return nil
}

// serve lasts as long as the process.
func serve(address string, figures http.Handler) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", figures)
	// A restart cures neither a driver nor an API server, and forgets how long pods have been idle.
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	server := &http.Server{Handler: routes, ReadTimeout: time.Minute, WriteTimeout: time.Minute}
	klog.InfoS("Serving metrics", "address", listener.Addr())
	go func() { klog.ErrorS(server.Serve(listener), "Could not go on serving metrics") }()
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
