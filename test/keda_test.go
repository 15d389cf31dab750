package e2e

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// startKEDA runs its operator, and the server of external metrics through which the HorizontalPodAutoscaler asks that.
func (c *cluster) startKEDA() {
	t, e, operator := c.t, newEndpoint(c.t), vacantAddress()
	c.awaitKinds(t, c.installDefinitions(t, neighbour("keda/source/config/crd/bases/*.yaml"))...)
	c.createNamespace(t, "keda")
	common := []string{"WATCH_NAMESPACE=", "POD_NAMESPACE=keda", "KEDA_CLUSTER_OBJECT_NAMESPACE=keda", "--cert-dir=" + e.folder}
	c.startProgram(t, neighbour("keda/operator"), append(common, "--metrics-bind-address=0", "--health-probe-bind-address=0", "--metrics-service-bind-address="+operator)...)
	_, metrics, _ := strings.Cut(vacantAddress(), ":")
	c.startProgram(t, neighbour("keda/adapter"), append(common, "--bind-address=127.0.0.1", "--secure-port="+e.port, "--port="+metrics, "--metrics-service-address="+operator,
		"--tls-cert-file="+e.folder+"/tls.crt", "--tls-private-key-file="+e.folder+"/tls.key", "--authentication-skip-lookup",
		"--authentication-kubeconfig="+c.admin, "--authorization-kubeconfig="+c.admin, "--lister-kubeconfig="+c.admin)...)
	e.await(t, "KEDA")
	// The sandbox's API server has no certificate with which to name its callers to an extension.
	c.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: external-metrics},
  rules: [{apiGroups: [external.metrics.k8s.io], resources: ["*"], verbs: [get, list]}, {nonResourceURLs: [/apis, /apis/*], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: external-metrics},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: external-metrics}, subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:anonymous"}]}`)
	c.registerExternalMetrics(e.address)
}

func testKEDA(t *testing.T) {
	c := &cluster{controlPlane: startControlPlane(t), t: t, namespace: metav1.NamespaceDefault}
	c.startKEDA()
	prometheus, setLoad := c.serveBesideTraining("1s", fastTiming, "")
	setLoad(surge)
	prometheus.await(t, "service:replica_factor > 1")
	c.apply(strings.Replace(read(t, "../manifests/serving/keda.yaml"), "http://prometheus-operated.monitoring:9090", "http://"+prometheus.address, 1))
	replicas := func(count int) {
		t.Helper()
		patiently(t, fmt.Sprint("the service has ", count, " replicas"), func() bool { return len(c.nodesOf("llm")) == count })
	}
	replicas(4)
	c.bound("train", 12)
	setLoad(lull)
	replicas(3)
	replicas(2)
}
