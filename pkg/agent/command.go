// Package agent is the muster-agent command. One runs on every node, so it keeps clear of Kubernetes' typed clients.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/agent/internal/probe"
	"github.com/muster-scheduler/muster/pkg/internal/buildinfo"
	"github.com/muster-scheduler/muster/pkg/internal/node/monitor"
)

// fastestSample is the least time that GPM allows between two samples.
const fastestSample = 100 * time.Millisecond

// oncePatience is long, since a driver that is not kept loaded takes seconds to start and there is no second try.
const oncePatience = 30 * time.Second

type options struct {
	once                             bool
	node, kubeconfig, metricsAddress string
	library, sysfs, cgroups, kubelet string
	bootFile, boot                   string
	host                             probe.Host
	timing                           monitor.Timing
}

// NewCommand returns the root command.
func NewCommand() *cobra.Command {
	o := options{timing: monitor.DefaultTiming}
	command := &cobra.Command{
		Use:          "muster-agent",
		Short:        "Report this node's GPUs, with their links, health and use, in its GPUNode and as metrics",
		Version:      buildinfo.Version(),
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := o.complete(); err != nil {
				return err
			}
			if o.once {
				return o.print(command.Context(), command.OutOrStdout())
			}
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return o.run(ctx)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&o.once, "once", false, "print the GPUNode as YAML and exit; needs no cluster and no kubelet")
	flags.StringVar(&o.node, "node-name", "", "the `name` of this node (default $NODE_NAME, or else the host name)")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "the `path` of a kubeconfig (default as for kubectl, or else the pod's service account)")
	flags.StringVar(&o.metricsAddress, "metrics-address", "", "serve /metrics, /healthz and /readyz at this `address`, such as :9410")
	flags.StringVar(&o.library, "nvml-library", "libnvidia-ml.so.1", "the `path` of the driver's library, or its name to search for")
	flags.StringVar(&o.host.Root, "host-root", "/", "the `path` of the node's file system, which is searched for the driver; if empty, it is not")
	flags.StringVar(&o.host.DriverRoot, "driver-root", "", "a `folder` of the node to search for the driver, before the usual ones")
	flags.StringVar(&o.sysfs, "sysfs-root", "/sys", "the `path` of the node's sysfs")
	flags.StringVar(&o.bootFile, "boot-id-file", "/proc/sys/kernel/random/boot_id", "the `path` of the kernel's boot id")
	flags.StringVar(&o.cgroups, "cgroup-root", "/sys/fs/cgroup", "the `path` under which the kubelet makes cgroups; if empty, no pod is ever called starved")
	flags.StringVar(&o.kubelet, "pod-resources-socket", "/var/lib/kubelet/pod-resources/kubelet.sock", "the `path` of the kubelet's PodResources socket")
	flags.DurationVar(&o.timing.Sample, "sample-every", o.timing.Sample, "the time between two readings")
	flags.DurationVar(&o.timing.QuietAfter, "quiet-after", o.timing.QuietAfter, "how long a pod is watched before it is called idle or starved")
	flags.DurationVar(&o.timing.Heartbeat, "heartbeat-every", o.timing.Heartbeat, "the longest time between two writes")
	flags.DurationVar(&o.timing.Forgive, "forgive-after", o.timing.Forgive, "how long a device must show no trouble to be healthy again")
	return command
}

func (o *options) complete() error {
	o.node = cmp.Or(o.node, os.Getenv("NODE_NAME"))
	if o.node == "" {
		host, err := os.Hostname()
		if err != nil {
			return err
		}
		o.node = strings.ToLower(host) // As the kubelet does.
	}
	if faults := validation.IsDNS1123Subdomain(o.node); len(faults) > 0 {
		return fmt.Errorf("%q cannot name a node, so set --node-name: %s", o.node, faults[0])
	}
	boot, err := os.ReadFile(o.bootFile)
	if err != nil {
		return fmt.Errorf("--boot-id-file: %w", err)
	}
	o.boot = strings.TrimSpace(string(boot))
	if o.timing.Sample < fastestSample {
		return fmt.Errorf("--sample-every is %v, and must be at least %v", o.timing.Sample, fastestSample)
	}
	// A GPUNode keeps whole seconds.
	least := max(o.timing.Sample, time.Second)
	atLeast := func(flag string, value time.Duration) error {
		if value < least {
			return fmt.Errorf("--%s is %v, and must be at least 1s and at least --sample-every, which is %v", flag, value, o.timing.Sample)
		}
		return nil
	}
	return errors.Join(atLeast("quiet-after", o.timing.QuietAfter), atLeast("heartbeat-every", o.timing.Heartbeat), atLeast("forgive-after", o.timing.Forgive))
}

func (o *options) print(ctx context.Context, out io.Writer) error {
	hardware := probe.New(probe.Config{Library: o.library, Host: o.host, Sysfs: o.sysfs, Patience: oncePatience})
	status := monitor.New(monitor.Config{Node: o.node, BootID: o.boot, Hardware: hardware, Timing: o.timing}).Sample(ctx, time.Now()).Status
	if len(status.GPUs) == 0 && len(status.Unknown) > 0 {
		return fmt.Errorf("found no GPU: %s", strings.Join(status.Unknown, "; "))
	}
	text, err := yaml.Marshal(monitor.Object(o.node, status))
	if err != nil {
		return err
	}
	_, err = out.Write(text)
	return err
}
