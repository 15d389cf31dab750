package controlplane

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/runtime"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster-scheduler/muster/pkg/sandbox/internal/embedded"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/process"
)

const (
	loopback      = "127.0.0.1"
	apiServerName = "kube-apiserver"
)

func (c *Cluster) startEtcd(ctx context.Context) error {
	cmd, err := process.Self(embedded.Etcd)
	if err != nil {
		return err
	}
	cmd.Dir = c.children.Dir
	if err := c.children.Start("etcd", cmd); err != nil {
		return err
	}
	return await(ctx, "etcd", func(context.Context) error {
		_, err := os.Stat(c.path(embedded.EtcdSocket))
		return err
	})
}

func (c *Cluster) startAPIServer(ctx context.Context) error {
	port, err := freePort(ctx)
	if err != nil {
		return err
	}
	if err := writeCredentials(c.children.Dir, "https://"+net.JoinHostPort(loopback, port)); err != nil {
		return err
	}
	if err := os.WriteFile(c.path(auditPolicyFile), []byte(auditPolicy), 0o600); err != nil {
		return err
	}
	args := []string{
		"--etcd-servers=" + embedded.EtcdURL,
		"--bind-address=" + loopback,
		"--secure-port=" + port,
		// A loopback address may be advertised only if it is never published as an endpoint.
		"--advertise-address=" + loopback,
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file=" + servingCertFile,
		"--tls-private-key-file=" + servingKeyFile,
		"--token-auth-file=" + tokensFile,
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + signingKeyFile,
		"--service-account-signing-key-file=" + signingKeyFile,
		"--audit-policy-file=" + auditPolicyFile,
		"--audit-log-path=" + auditLogFile,
		"--allow-privileged",
		// It taints each new node as not ready. Lifting that would take a write for each, and these are ready from the start.
		"--disable-admission-plugins=TaintNodesByCondition",
	}
	if c.options.WorkloadAPI {
		args = append(args, "--runtime-config=scheduling.k8s.io/v1beta1=true,scheduling.k8s.io/v1alpha3=true",
			"--feature-gates=GenericWorkload=true,TopologyAwareWorkloadScheduling=true,CompositePodGroup=true,DRAWorkloadResourceClaims=true")
	}
	cmd := process.Command(c.options.APIServer, args...)
	if c.options.APIServer == "" {
		cmd, err = process.Self(append([]string{embedded.APIServer}, args...)...)
		if err != nil {
			return err
		}
	}
	cmd.Dir = c.children.Dir
	if err := c.children.Start(apiServerName, cmd); err != nil {
		return err
	}
	c.apiServer = cmd
	return c.connect(ctx)
}

// RestartAPIServer kills the API server, and starts another at the same address. It does not wait until that is ready.
func (c *Cluster) RestartAPIServer() error {
	cmd := process.Command(c.apiServer.Path, c.apiServer.Args[1:]...)
	cmd.Dir = c.apiServer.Dir
	return c.children.Replace(apiServerName, cmd)
}

func (c *Cluster) connect(ctx context.Context) (err error) {
	c.Kubeconfig = c.path(adminAccount.kubeconfig)
	c.config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	if err != nil {
		return err
	}
	c.config.QPS = -1
	c.config.ContentType = runtime.ContentTypeProtobuf
	c.config.WarningHandler = rest.NoWarnings{}
	c.Client, err = kubernetes.NewForConfig(c.config)
	if err != nil {
		return err
	}
	if err := await(ctx, apiServerName, func(ctx context.Context) error {
		return c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	}); err != nil {
		return err
	}
	info, err := c.Client.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	c.Version = info.GitVersion
	served, err := utilversion.ParseMajorMinor(info.Major + "." + info.Minor)
	if err != nil {
		return fmt.Errorf("reading the API server's version: %w", err)
	}
	c.release = utilversion.MustParseMajorMinor(embedded.KubernetesVersion())
	if oldest := c.release.SubtractMinor(3); served.LessThan(oldest) {
		return fmt.Errorf("%s is %s; the oldest that the sandbox works with is %s", filepath.Base(c.options.APIServer), c.Version, oldest)
	}
	if served.LessThan(c.release) {
		c.release = served
	}
	return nil
}

func freePort(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		return "", err
	}
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, err
}
