package scheduler

import (
	"context"

	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"

	"github.com/muster-scheduler/muster/pkg/internal/buildinfo"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/lease"
	"github.com/muster-scheduler/muster/pkg/scheduler/internal/watchdog"
)

// fenceClients makes every write wait until the lease is surely this process's, and returns what waits for the same.
// That covers each client that is made of c.KubeConfig later. The lock keeps its own client, and the informers
// theirs, which only reads. Without leader election nothing waits.
func fenceClients(ctx context.Context, c *appconfig.Config) (awaitLease func(context.Context) error, err error) {
	election := c.LeaderElection
	if election == nil {
		return func(context.Context) error { return nil }, nil
	}
	fence := lease.NewFence()
	c.KubeConfig.Wrap(fence.WrapTransport)
	c.Client, err = kubernetes.NewForConfig(rest.AddUserAgent(c.KubeConfig, "scheduler"))
	if err != nil {
		return nil, err
	}
	eventClient, err := kubernetes.NewForConfig(c.KubeConfig)
	if err != nil {
		return nil, err
	}
	c.EventBroadcaster.Shutdown()
	c.EventBroadcaster = events.NewEventBroadcasterAdapterWithContext(ctx, eventClient)
	if lock, ok := election.Lock.(*resourcelock.LeaseLock); ok {
		lock.LockConfig.EventRecorder = c.EventBroadcaster.DeprecatedNewLegacyRecorder(c.ComponentConfig.Profiles[0].SchedulerName)
		// muster doctor compares this with its own version.
		lock.Labels = map[string]string{buildinfo.LabelKey: buildinfo.Label()}
	}
	election.Lock = fence.Guard(election.Lock, election.RenewDeadline, func(cause error) {
		klog.FromContext(ctx).Error(cause, "Exiting, because this replica is no longer the leader")
		klog.FlushAndExit(klog.ExitFlushTimeout, 1)
	})
	return fence.Wait, nil
}

// watchLoop has a stuck scheduling loop fail /livez and give up the lease.
func watchLoop(ctx context.Context, c *appconfig.Config) *watchdog.Watchdog {
	dog := &watchdog.Watchdog{}
	go dog.Run(ctx)
	// kube-scheduler takes no checks for /livez, and installs only this default.
	healthz.PingHealthz = dog
	if election := c.LeaderElection; election != nil {
		election.Lock = dog.Guard(election.Lock)
	}
	return dog
}
