// Package controlplane starts a Kubernetes control plane on loopback, with simulated nodes, and takes it down again.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/agents"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/controllers"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/exporter"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/kubelet"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/process"
)

const (
	startTimeout = 2 * time.Minute
	pollPeriod   = 50 * time.Millisecond
)

// Options say what to start.
type Options struct {
	Nodes []*v1.Node
	// Machines holds the hardware of the nodes that have GPUs, by name.
	Machines   map[string]hardware.Machine
	AgentSpeed agents.Speed
	// Scheduler is the path of muster-scheduler. Empty starts none.
	Scheduler       string
	SchedulerConfig string
	// APIServer is the absolute path of a kube-apiserver. Empty runs the embedded one.
	APIServer string
	// WorkloadAPI has it serve PodGroups and CompositePodGroups.
	WorkloadAPI      bool
	DefaultScheduler bool
	// LogDir keeps the logs. Empty discards them with the sandbox.
	LogDir string
	// Exporter serves the metrics. Nil opens no port for them.
	Exporter *exporter.Exporter
}

// Cluster is a running sandbox.
type Cluster struct {
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string
	// Version is the API server's, such as v1.37.2.
	Version string
	// Warnings say what the API server cannot do for this fleet.
	Warnings []string
	Client   kubernetes.Interface
	Dynamic  dynamic.Interface
	// Informers has synced pods and nodes.
	Informers informers.SharedInformerFactory

	options   Options
	children  *process.Group
	apiServer *exec.Cmd
	config    *rest.Config
	kubelets  *kubelet.Kubelets
	// release is the older of the API server's minor release and the embedded components'.
	release    *utilversion.Version
	schedulers []account
}

// Run calls use with a ready cluster, and leaves nothing of it behind. If a component dies, use's context ends, and the
// error tells why.
func Run(ctx context.Context, options Options, use func(context.Context, *Cluster) error) (err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	children, err := process.NewGroup(options.LogDir, cancel)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		cancel(nil)
		if closeErr := children.Close(); closeErr != nil {
			err = errors.Join(err, closeErr)
		}
	}()
	// The file stays open: the controllers may log until the process exits.
	log, err := children.CreateLog("controllers")
	if err != nil {
		return err
	}
	klog.SetLogger(textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(log))))

	c := &Cluster{options: options, children: children}
	for _, step := range []func(context.Context) error{
		c.startEtcd, c.startAPIServer, c.installCRDs, c.createDeviceClasses, c.createNodes,
		c.startSchedulers, c.startControllers, c.startAgents, c.awaitSchedulers,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return use(ctx, c)
}

func (c *Cluster) path(name string) string { return filepath.Join(c.children.Dir, name) }

func (c *Cluster) startControllers(ctx context.Context) error {
	// The controllers must not count on fields that an older server drops.
	if err := feature.DefaultMutableFeatureGate.SetEmulationVersion(c.release); err != nil {
		return err
	}
	c.Informers = informers.NewSharedInformerFactoryWithOptions(c.Client, 0, informers.WithTransform(dropManagedFields))
	var err error
	c.kubelets, err = kubelet.Start(ctx, c.Client, c.Informers)
	if err != nil {
		return err
	}
	if err := controllers.Start(ctx, c.config, c.Informers); err != nil {
		return err
	}
	// No pod is accepted before its service account exists.
	return await(ctx, "the default service account", func(ctx context.Context) error {
		_, err := c.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

// dropManagedFields keeps the caches small. An update that omits them leaves them as they are.
func dropManagedFields(object any) (any, error) {
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	return object, nil
}

// await polls until ready returns no error.
func await(ctx context.Context, what string, ready func(context.Context) error) error {
	last := os.ErrDeadlineExceeded
	if err := wait.PollUntilContextTimeout(ctx, pollPeriod, startTimeout, true, func(ctx context.Context) (bool, error) {
		last = ready(ctx)
		return last == nil, nil
	}); err != nil {
		return fmt.Errorf("%s was not ready after %s (--log-dir keeps the logs): %w", what, startTimeout, last)
	}
	return nil
}
