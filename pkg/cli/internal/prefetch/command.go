// Package prefetch is muster prefetch, which has the kubelets of chosen nodes pull images.
package prefetch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-scheduler/muster/pkg/cli/internal/nodes"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload/images"
)

type options struct {
	connection *genericclioptions.ConfigFlags
	nodes      []string
	selector   string
	all        bool
	secrets    []string
	account    string
	parallel   int
	timeout    time.Duration
}

// NewCommand returns muster prefetch.
func NewCommand(connection *genericclioptions.ConfigFlags) *cobra.Command {
	o := options{connection: connection}
	cmd := &cobra.Command{
		Use:   "prefetch IMAGE...",
		Short: "Pull images, such as model weights, on chosen nodes",
		Long: "Pull images, such as model weights, on chosen nodes.\n\n" +
			"Each node's kubelet pulls, so its mirrors apply. For that it gets a pod in your namespace, which requests\n" +
			"nothing, runs nothing, and is deleted afterwards. Nodes that list the images already are left alone.",
		Example: "  muster prefetch example.com/models/llm:v3 -l nvidia.com/gpu.count=8\n  muster prefetch example.com/train:v7 --nodes gpu-a1,gpu-a2 --pull-secret registry",
		Args:    cobra.MinimumNArgs(1),
		RunE:    o.run,
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&o.nodes, "nodes", nil, "pull on the nodes with these `NAMES`")
	flags.StringVarP(&o.selector, "selector", "l", "", "pull on the nodes whose labels match `SELECTOR`")
	flags.BoolVar(&o.all, "all", false, "pull on every node")
	flags.StringSliceVar(&o.secrets, "pull-secret", nil, "log in to the registry with this `SECRET`, in place of the service account's")
	flags.StringVar(&o.account, "service-account", "", "pull as this `ACCOUNT` of the namespace, in place of its default")
	flags.IntVar(&o.parallel, "parallel", 32, "pull on at most `N` nodes at a time")
	flags.DurationVar(&o.timeout, "timeout", time.Hour, "give a node up after `DURATION`")
	cmd.MarkFlagsOneRequired("nodes", "selector", "all")
	cmd.MarkFlagsMutuallyExclusive("nodes", "selector", "all")
	connection.AddFlags(flags)
	return cmd
}

func (o *options) run(cmd *cobra.Command, args []string) error {
	pull, err := o.read(args)
	if err != nil {
		return err
	}
	config, err := o.connection.ToRESTConfig()
	if err != nil {
		return err
	}
	config.ContentType, config.QPS = runtime.ContentTypeProtobuf, -1 // --parallel bounds the requests.
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	pull.Namespace, _, err = o.connection.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return err
	}
	chosen, err := nodes.Choose(cmd.Context(), client, o.nodes, o.selector)
	if err != nil {
		return err
	}
	// A closed terminal or pipe must not leave pods behind either.
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(cmd.Context(), signals...)
	defer stop()
	context.AfterFunc(ctx, stop) // A second Ctrl-C ends it at once.

	r := newReport(cmd.ErrOrStderr(), len(chosen))
	courier{client.CoreV1().Pods(pull.Namespace), pull}.visitAll(ctx, chosen, o.parallel, r)
	return r.conclude(cmd.OutOrStdout())
}

// read checks all that needs no cluster, and returns what the pulls on all nodes have in common.
func (o *options) read(args []string) (images.Pull, error) {
	pull := images.Pull{Sender: images.ByCommand, Within: o.timeout, Account: o.account, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}}
	for _, arg := range args {
		image := images.Reference(arg)
		if _, err := image.Canonical(); err != nil {
			return pull, fmt.Errorf("%q is not an image: %w", arg, err)
		}
		if !slices.Contains(pull.Images, image) {
			pull.Images = append(pull.Images, image)
		}
	}
	for _, name := range o.secrets {
		pull.Secrets = append(pull.Secrets, corev1.LocalObjectReference{Name: name})
	}
	switch _, err := labels.Parse(o.selector); {
	case err != nil:
		return pull, fmt.Errorf("--selector: %w", err)
	case len(o.nodes) == 0 && strings.TrimSpace(o.selector) == "" && !o.all: // As from a variable that is not set.
		return pull, errors.New("no node is chosen; --all chooses every one")
	case o.parallel < 1:
		return pull, fmt.Errorf("--parallel is %d; it must be at least 1", o.parallel)
	case o.timeout < time.Second:
		return pull, fmt.Errorf("--timeout is %s; it must be at least 1s", o.timeout)
	}
	return pull, nil
}
