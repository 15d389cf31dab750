package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

// Each of these takes the project's own example. It changes the name, the scheduler, and the number and size of the pods.

func testMPIOperator(t *testing.T) {
	plane := startControlPlane(t)
	kinds := plane.installDefinitions(t, neighbour("mpi-operator/source/manifests/base/kubeflow.org_*.yaml"))
	plane.awaitKinds(t, kinds...)
	plane.createNamespace(t, "mpi-operator")
	plane.startProgram(t, neighbour("mpi-operator/mpi-operator"), "--kube-api-qps=100", "--kube-api-burst=100")
	plane.run(t, "an MPIJob", func(c *cluster) {
		defer c.removeAll(kinds...)
		const roles = "spec.mpiReplicaSpecs."
		c.apply(readExample(c.t, "mpi-operator/source/examples/v2beta1/tensorflow-benchmarks/tensorflow-benchmarks.yaml").with("metadata.name", "j").
			with(roles+"Launcher.template.spec.schedulerName", "muster").with(roles+"Worker.template.spec.schedulerName", "muster").
			with(roles+"Worker.replicas", "3").with(roles+"Worker.template.spec.containers.0.resources", eightGPUs).String())
		c.waitsStartsAndSurvives(4, func() {
			c.awaitRunning("j-launcher", 1)
			c.expectNotFailed(kinds[0])
		})
	})
}

func testTrainer(t *testing.T) {
	plane, hooks := startControlPlane(t), newEndpoint(t)
	plane.startControllers(t)
	plane.awaitKinds(t, plane.installDefinitions(t, neighbour("trainer/source/manifests/base/crds/trainer.*.yaml"))...)
	plane.startProgram(t, neighbour("trainer/trainer-controller-manager"), "TMPDIR="+hooks.root, "--config", file(t, "config.yaml", `---
{apiVersion: config.trainer.kubeflow.org/v1alpha1, kind: Configuration, leaderElection: {leaderElect: false}, certManagement: {enable: false},
 health: {healthProbeBindAddress: "0"}, metrics: {bindAddress: "0", secureServing: false}, webhook: {host: 127.0.0.1, port: `+hooks.port+`}}`))
	plane.registerWebhooks(t, "trainer", read(t, neighbour("trainer/source/manifests/base/webhook/manifests.yaml")), hooks)
	hooks.await(t, "Trainer")
	plane.run(t, "a TrainJob", func(c *cluster) {
		defer c.removeAll(trainJobKind, jobSetKind)
		// A TrainJob has no schedulerName, so that goes in its runtime.
		c.apply(readExample(c.t, "trainer/source/manifests/base/runtimes/torch_distributed.yaml").
			with("spec.template.spec.replicatedJobs.0.template.spec.template.spec.schedulerName", "muster").String())
		job := readExample(c.t, "trainer/source/examples/yaml/01-multi-node.yaml").with("metadata.name", "j").with("spec.trainer.resourcesPerNode", eightGPUs)
		eventually(c.t, "Trainer knows the runtime", func() bool { return c.try(job.String()) == nil })
		c.waitsStartsAndSurvives(3, func() { c.expectNotFailed(trainJobKind) })
	})
}

func testTrainingOperator(t *testing.T) {
	plane, hooks := startControlPlane(t), newEndpoint(t)
	kinds := plane.installDefinitions(t, neighbour("training-operator/source/manifests/base/crds/kubeflow.org_*.yaml"))
	plane.awaitKinds(t, kinds...)
	plane.createNamespace(t, "kubeflow")
	check(t, plane.applyIn(t.Context(), "kubeflow", "{apiVersion: v1, kind: Secret, metadata: {name: training-operator-webhook-cert}}"))
	// It does not start before its secret shows at this fixed path, though it serves the certificate that is under TMPDIR.
	const mounted = "/tmp/k8s-webhook-server/serving-certs/tls.crt"
	if _, err := os.Stat(mounted); err != nil {
		check(t, os.MkdirAll(filepath.Dir(mounted), 0o700))
		check(t, os.WriteFile(mounted, hooks.certificate, 0o600))
		t.Cleanup(func() { check(t, os.Remove(mounted)) })
	}
	plane.startProgram(t, neighbour("training-operator/training-operator.v1"), "TMPDIR="+hooks.root,
		"--metrics-bind-address=0", "--health-probe-bind-address=0", "--webhook-server-port="+hooks.port)
	plane.registerWebhooks(t, "training", read(t, neighbour("training-operator/source/manifests/base/webhook/manifests.yaml")), hooks)
	hooks.await(t, "the training operator")
	for name, test := range map[string]struct {
		kind, example, roles string
		replicas             map[string]string
		// policy replaces the example's restart policy. Never is the default of most kinds.
		policy string
	}{
		"a PyTorchJob":                     {"PyTorchJob", "pytorch/simple.yaml", "pytorchReplicaSpecs", map[string]string{"Master": "1", "Worker": "2"}, "OnFailure"},
		"a PyTorchJob that never restarts": {"PyTorchJob", "pytorch/simple.yaml", "pytorchReplicaSpecs", map[string]string{"Master": "1", "Worker": "2"}, "Never"},
		"a TFJob":                          {"TFJob", "tensorflow/simple.yaml", "tfReplicaSpecs", map[string]string{"Worker": "3"}, "Never"},
		"an XGBoostJob":                    {"XGBoostJob", "xgboost/xgboostjob.yaml", "xgbReplicaSpecs", map[string]string{"Master": "1", "Worker": "2"}, "Never"},
		"a JAXJob":                         {"JAXJob", "jax/cpu-demo/demo.yaml", "jaxReplicaSpecs", map[string]string{"Worker": "3"}, "Never"},
		"a PaddleJob":                      {"PaddleJob", "paddlepaddle/simple-cpu.yaml", "paddleReplicaSpecs", map[string]string{"Worker": "3"}, "Never"},
	} {
		plane.run(t, name, func(c *cluster) {
			kind := workloadKind{"kubeflow.org/v1", test.kind}
			defer c.removeAll(kind)
			job := readExample(c.t, "training-operator/source/examples/"+test.example).with("metadata.name", "j")
			for role, replicas := range test.replicas {
				at := "spec." + test.roles + "." + role + "."
				job.with(at+"replicas", replicas).with(at+"restartPolicy", test.policy).
					with(at+"template.spec.schedulerName", "muster").with(at+"template.spec.containers.0.resources", eightGPUs)
			}
			c.apply(job.String())
			c.waitsStartsAndSurvives(3, func() { c.expectNotFailed(kind) })
		})
	}
}
