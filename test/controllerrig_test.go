package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

var (
	jobSetKind     = workloadKind{"jobset.x-k8s.io/v1alpha2", "JobSet"}
	lwsKind        = workloadKind{"leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"}
	rayClusterKind = workloadKind{"ray.io/v1", "RayCluster"}
	rayJobKind     = workloadKind{"ray.io/v1", "RayJob"}
)

// startControllers runs the programs of test/controllers/go.mod, with their own CRDs, roles and webhooks. `make controllers` builds them.
func (p *controlPlane) startControllers(t *testing.T) {
	t.Helper()
	p.installDefinitions(t, binary(t, "controllers")+"/crds/*.yaml")
	// The controllers watch these too. No test has one, and their schemas take seconds to install.
	p.defineKinds(t, workloadKind{"ray.io/v1", "RayService"},
		workloadKind{"disaggregatedset.x-k8s.io/v1", "DisaggregatedSet"}, workloadKind{"disaggregatedset.x-k8s.io/v1", "DisaggregatedSetRoleScaler"})
	p.awaitKinds(t, jobSetKind, lwsKind, rayClusterKind, rayJobKind)

	// Through the API server, KubeRay's calls to a Ray dashboard end in the sandbox, which has none.
	p.startProgram(t, binary(t, "controllers/ray-operator"),
		"--enable-leader-election=false", "--metrics-addr=0", "--health-probe-bind-address=0", "--use-kubernetes-proxy",
		"KUBECONFIG="+p.operatorAccount(t, "ray"))
	for _, serving := range []func(){p.startWithWebhooks(t, "jobset", "jobset"), p.startWithWebhooks(t, "lws", "cmd")} {
		serving()
	}
}

// operatorRoles says where in which module each controller has its ClusterRole.
var operatorRoles = map[string]struct{ module, path string }{
	"jobset": {"sigs.k8s.io/jobset", "config/components/rbac/role.yaml"},
	"lws":    {"sigs.k8s.io/lws", "config/rbac/role.yaml"},
	"ray":    {"github.com/ray-project/kuberay/ray-operator", "config/rbac/role.yaml"},
}

// operatorAccount returns the kubeconfig of an account with the role that a controller ships, so that the policies see it as they would in a cluster.
func (p *controlPlane) operatorAccount(t *testing.T, name string) string {
	t.Helper()
	folder, err := exec.Command("go", "-C", "controllers", "list", "-m", "-f", "{{.Dir}}", operatorRoles[name].module).Output()
	check(t, err)
	var role rbacv1.ClusterRole
	check(t, yaml.Unmarshal([]byte(read(t, filepath.Join(strings.TrimSpace(string(folder)), operatorRoles[name].path))), &role))
	role.Name = name
	_, err = p.client.RbacV1().ClusterRoles().Create(t.Context(), &role, metav1.CreateOptions{})
	check(t, err)
	check(t, p.applyIn(t.Context(), metav1.NamespaceDefault, fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s}, roleRef: {kind: ClusterRole, name: %[1]s},
  subjects: [{kind: ServiceAccount, name: %[1]s, namespace: default}]}`, name)))
	return p.kubeconfigOf(t, metav1.NamespaceDefault, name, nil)
}

// startWithWebhooks has the controller serve its webhooks on loopback, and returns what waits for that.
func (p *controlPlane) startWithWebhooks(t *testing.T, name, program string) (await func()) {
	t.Helper()
	hooks := newEndpoint(t)
	p.startProgram(t, binary(t, "controllers/"+program), "--config", file(t, "config.yaml", fmt.Sprintf(`apiVersion: config.%s.x-k8s.io/v1alpha1
kind: Configuration
leaderElection: {leaderElect: false}
internalCertManagement: {enable: false}
health: {healthProbeBindAddress: "0"}
webhook: {host: 127.0.0.1, port: %s, certDir: %q}`, name, hooks.port, hooks.folder)), "--metrics-bind-address=0", "KUBECONFIG="+p.operatorAccount(t, name))
	p.registerWebhooks(t, name, read(t, binary(t, "controllers/"+name+"-webhooks.yaml")), hooks)
	return func() { hooks.await(t, name) }
}
