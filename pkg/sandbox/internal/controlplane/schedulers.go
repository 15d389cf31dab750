package controlplane

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/muster-scheduler/muster/pkg/sandbox/internal/embedded"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/process"
)

const (
	auditPolicyFile = "audit-policy.yaml"
	auditLogFile    = "audit.log"
)

// auditPolicy records one thing: that a scheduler watches pods. A scheduler does so only once it has accepted its
// configuration and built its plugins, and with no port open it gives no other sign of being ready.
var auditPolicy = fmt.Sprintf(`apiVersion: audit.k8s.io/v1
kind: Policy
rules:
- level: Metadata
  users: [%q, %q]
  verbs: [watch]
  resources: [{resources: [pods]}]
`, musterAccount.user, defaultSchedulerAccount.user)

func (c *Cluster) startSchedulers(ctx context.Context) error {
	if c.options.Scheduler != "" {
		err := c.grantTenantRights(ctx)
		if err != nil {
			return err
		}
		// It has no rival, and takes the lease only to be seen. A long one outlasts a busy machine.
		args := []string{"--kubeconfig", c.path(musterAccount.kubeconfig), "--leader-elect-lease-duration=24h", "--leader-elect-renew-deadline=12h", "--leader-elect-retry-period=1m"}
		port := "0"
		if c.options.Exporter != nil {
			var err error
			port, err = freePort(ctx)
			if err != nil {
				return err
			}
			c.options.Exporter.AddScheduler(net.JoinHostPort(loopback, port))
			args = append(args, "--bind-address="+loopback, "--authorization-always-allow-paths=/metrics")
		}
		args = append(args, "--secure-port="+port)
		if c.options.SchedulerConfig != "" {
			args = append(args, "--config", c.options.SchedulerConfig)
		}
		if err := c.children.Start("muster-scheduler", process.Command(c.options.Scheduler, args...)); err != nil {
			return err
		}
		c.schedulers = append(c.schedulers, musterAccount)
	}
	if !c.options.DefaultScheduler {
		return nil
	}
	cmd, err := process.Self(embedded.Scheduler, "--kubeconfig", c.path(defaultSchedulerAccount.kubeconfig), "--secure-port=0",
		// Without this it waits for ever on APIs that an older server lacks.
		"--emulated-version="+c.release.String())
	if err != nil {
		return err
	}
	c.schedulers = append(c.schedulers, defaultSchedulerAccount)
	return c.children.Start("kube-scheduler", cmd)
}

func (c *Cluster) awaitSchedulers(ctx context.Context) error {
	for _, scheduler := range c.schedulers {
		if err := await(ctx, scheduler.user, func(context.Context) error {
			log, err := os.ReadFile(c.path(auditLogFile))
			if err == nil && !bytes.Contains(log, fmt.Appendf(nil, `"username":%q`, scheduler.user)) {
				return errors.New("it has not begun to watch pods")
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}
