package e2e

import (
	"fmt"
	"testing"
)

var (
	jobSetKind     = workloadKind{"jobset.x-k8s.io/v1alpha2", "JobSet"}
	lwsKind        = workloadKind{"leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"}
	rayClusterKind = workloadKind{"ray.io/v1", "RayCluster"}
	rayJobKind     = workloadKind{"ray.io/v1", "RayJob"}
)

// startControllers runs the programs of test/controllers/go.mod, with their own CRDs and webhooks. `make controllers` builds them.
func (p *controlPlane) startControllers(t *testing.T) {
	t.Helper()
	p.installDefinitions(t, binary(t, "controllers")+"/crds/*.yaml")
	// The controllers watch these too. No test has one, and their schemas take seconds to install.
	p.defineKinds(t, workloadKind{"ray.io/v1", "RayService"},
		workloadKind{"disaggregatedset.x-k8s.io/v1", "DisaggregatedSet"}, workloadKind{"disaggregatedset.x-k8s.io/v1", "DisaggregatedSetRoleScaler"})
	p.awaitKinds(t, jobSetKind, lwsKind, rayClusterKind, rayJobKind)

	// Through the API server, KubeRay's calls to a Ray dashboard end in the sandbox, which has none.
	p.startProgram(t, binary(t, "controllers/ray-operator"),
		"--enable-leader-election=false", "--metrics-addr=0", "--health-probe-bind-address=0", "--use-kubernetes-proxy")
	for _, serving := range []func(){p.startWithWebhooks(t, "jobset", "jobset"), p.startWithWebhooks(t, "lws", "cmd")} {
		serving()
	}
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
webhook: {host: 127.0.0.1, port: %s, certDir: %q}`, name, hooks.port, hooks.folder)), "--metrics-bind-address=0")
	p.registerWebhooks(t, name, read(t, binary(t, "controllers/"+name+"-webhooks.yaml")), hooks)
	return func() { hooks.await(t, name) }
}
