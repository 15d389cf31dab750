package kinds_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
)

// gangUnder describes the gang of a pod with those labels, whose owner is the object. Both are YAML entries.
func gangUnder(t *testing.T, object, labels string) string {
	t.Helper()
	catalog, err := kinds.New(nil)
	if err != nil {
		t.Fatal(err)
	}
	var owner unstructured.Unstructured
	pod := &corev1.Pod{}
	if err := yaml.Unmarshal([]byte("{"+object+"}"), &owner); err != nil {
		t.Fatal(err)
	}
	if err := yaml.Unmarshal([]byte("{"+labels+"}"), &pod.Labels); err != nil {
		t.Fatal(err)
	}
	owner.SetName("j")
	owner.SetUID("owner")
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&owner, owner.GroupVersionKind())}
	result, err := catalog.Derive(pod, func(ref kinds.Reference) (*kinds.Object, error) {
		return kinds.Read(&owner, catalog.Fields(ref.GroupKind)), nil
	})
	if err != nil || result.Fault != nil {
		t.Fatal(err, result.Fault)
	}
	if result.Roster == nil {
		return "none"
	}
	text := fmt.Sprint(result.Keys[keys.Gang], " ", result.Roster.Size, " ", result.Roster.RoleSizes)
	for _, late := range result.Roster.Late {
		text += fmt.Sprintf(", %d %s", late.Amount, late.Role)
		requests := resourcehelper.PodRequests(late.Like, resourcehelper.PodResourcesOptions{})
		for _, name := range []corev1.ResourceName{"cpu", "memory", "nvidia.com/gpu"} {
			if amount, found := requests[name]; found {
				text += " " + amount.String()
			}
		}
		if selector := late.Like.Spec.NodeSelector; len(selector) > 0 {
			text += fmt.Sprint(" ", selector)
		}
	}
	return strings.ReplaceAll(text, "map[", "[")
}

// The expected values follow each project's API types and controller.
func TestOperatorsFieldsAndDefaults(t *testing.T) {
	const (
		jobSet    = "apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, "
		inJob     = `jobset.sigs.k8s.io/job-index: "0", jobset.sigs.k8s.io/replicatedjob-name: `
		exclusive = "alpha.jobset.sigs.k8s.io/exclusive-topology: rack"
		one       = "template: {spec: {template: {}}}"
		pair      = "template: {spec: {parallelism: 2, template: {}}}"
		branches  = jobSet + `spec: {replicatedJobs: [{name: a, ` + one + `}, {name: b, dependsOn: [{name: a, status: Complete}], ` + one + `},
  {name: c, dependsOn: [{name: a, status: Ready}], ` + one + `}, {name: d, dependsOn: [{name: c, status: Ready}], ` + one + `},
  {name: e, dependsOn: [{name: a, status: Complete}], ` + one + `}, {name: f, dependsOn: [{name: b, status: Ready}], ` + one + `}]}`

		pyTorch = "apiVersion: kubeflow.org/v1, kind: PyTorchJob, spec: {pytorchReplicaSpecs: {Master: {}, Worker: {replicas: 4}}, "
		mpi     = "kind: MPIJob, spec: {mpiReplicaSpecs: {Launcher: {template: {}}, Worker: {replicas: 4}}, runPolicy: {schedulingPolicy: {minAvailable: 3}}, "
		worker  = "training.kubeflow.org/replica-type: worker"

		ray = `apiVersion: ray.io/v1, kind: RayCluster, spec: {workerGroupSpecs: [{groupName: few, replicas: 1, minReplicas: 2, numOfHosts: 2},
  {groupName: many, replicas: 9, maxReplicas: 3}, {groupName: paused, replicas: 1, minReplicas: 1, suspend: true}], `

		spark  = "apiVersion: sparkoperator.k8s.io/v1beta2, kind: SparkApplication, spec: "
		driver = "sparkoperator.k8s.io/app-name: j, spark-app-selector: spark-1, spark-role: driver"

		flink      = "apiVersion: flink.apache.org/v1beta1, kind: FlinkDeployment, spec: "
		jobManager = "type: flink-native-kubernetes, app: j, component: jobmanager"
	)
	for name, test := range map[string]struct{ object, labels, want string }{
		"a Job follows the one that it needs ready": {branches, inJob + "d", "j-a 1 [a:1], 1 c, 1 d"},
		"Jobs that wait for the same are one stage": {branches, inJob + "f", "j-b 2 [b:1 e:1], 1 f"},
		"completions cap a Job": {
			jobSet + "spec: {replicatedJobs: [{name: a, replicas: 3, template: {spec: {parallelism: 4, completions: 2, template: {}}}}]}", inJob + "a", "j 6 [a:6]",
		},
		"exclusive Jobs begin with a pod each": {
			jobSet + "metadata: {annotations: {" + exclusive + "}}, spec: {replicatedJobs: [{name: a, replicas: 3, " + pair + "}]}", inJob + "a", "j 3 [a:3], 6 a",
		},
		"with the node-selector strategy none is late": {
			jobSet + "metadata: {annotations: {alpha.jobset.sigs.k8s.io/node-selector: 'true', " + exclusive + "}}, spec: {replicatedJobs: [{name: a, " + pair + "}]}", inJob + "a", "j 2 [a:2]",
		},
		"exclusive Jobs of unlike sizes are one gang": {
			jobSet + "metadata: {annotations: {" + exclusive + "}}, spec: {replicatedJobs: [{name: a, " + one + "}, {name: b, replicas: 3, " + pair + "}]}", inJob + "b", "j 4 [a:1 b:3], 6 b",
		},
		"exclusive Jobs with a late one are a gang each": {
			jobSet + "metadata: {annotations: {" + exclusive + "}}, spec: {startupPolicy: {startupPolicyOrder: InOrder}, replicatedJobs: [{name: a, " + one + "}, {name: b, replicas: 3, " + pair + "}]}",
			inJob + "b", "j 1 [b:1], 2 b",
		},
		"exclusive Jobs with unlike keys are a gang each": {
			jobSet + "metadata: {annotations: {" + exclusive + "}}, spec: {replicatedJobs: [{name: b, replicas: 3, " + pair + "}, " +
				"{name: a, template: {metadata: {annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: zone}}, spec: {template: {}}}}]}", inJob + "b", "j 1 [b:1], 2 b",
		},

		"minAvailable keeps the master":       {pyTorch + "runPolicy: {schedulingPolicy: {minAvailable: 3}}}", worker, "j 3 [master:1]"},
		"minReplicas defaults to maxReplicas": {pyTorch + "elasticPolicy: {maxReplicas: 2}}", worker, "j 3 [master:1 worker:2]"},
		"minAvailable counts a late launcher": {"apiVersion: kubeflow.org/v1, " + mpi + "}", worker, "j 2 [worker:2], 1 launcher"},
		"a launcher may need every worker":    {"apiVersion: kubeflow.org/v2beta1, " + mpi + "launcherCreationPolicy: WaitForWorkersReady}", worker, "j 4 [worker:4], 1 launcher"},
		"an MPIJob has no workers by default": {
			"apiVersion: kubeflow.org/v1, kind: MPIJob, spec: {mpiReplicaSpecs: {Launcher: {}, Worker: {}}}", "training.kubeflow.org/replica-type: launcher", "j 1 [launcher:1]",
		},

		"Ray's replicas keep within their bounds": {ray + "}", "ray.io/node-type: head", "j 8 [few:4 headgroup:1 many:3]"},
		"Ray's autoscaler leaves the minimum":     {ray + "enableInTreeAutoscaling: true}", "ray.io/node-type: head", "j 5 [few:4 headgroup:1]"},
		"Ray's clean-up is in no gang":            {ray + "}", "ray.io/node-type: redis-cleanup", "none"},

		"Spark's defaults": {spark + "{}", driver, "j 1 [driver:1], 2 executor 1 1408Mi"},
		"Spark's fields": {spark + `{type: Python, dynamicAllocation: {enabled: true, minExecutors: 2}, sparkConf: {spark.executor.pyspark.memory: "512"},
  executor: {instances: 3, cores: 4, coreRequest: 3500m, memory: 10g, gpu: {name: nvidia.com/gpu, quantity: 2}, nodeSelector: {pool: gpu},
    sidecars: [{resources: {requests: {cpu: 500m}}}]}}`, driver, "j 1 [driver:1], 3 executor 4 14848Mi 2 [pool:gpu]"},
		"Spark's properties": {spark + `{sparkConf: {spark.dynamicAllocation.enabled: "true", spark.dynamicAllocation.initialExecutors: "5",
  spark.executor.cores: "8", spark.executor.memory: 4g, spark.executor.memoryOverhead: "1024", spark.memory.offHeap.enabled: "true", spark.memory.offHeap.size: 1g,
  spark.executor.resource.gpu.vendor: nvidia.com, spark.executor.resource.gpu.amount: "1", spark.kubernetes.executor.node.selector.pool: gpu}}`,
			driver, "j 1 [driver:1], 5 executor 8 6Gi 1 [pool:gpu]"},
		"Spark's fields override its template": {spark + `{executor: {instances: 1, memoryOverhead: 1g, nodeSelector: {pool: gpu},
  template: {spec: {nodeSelector: {pool: cpu, zone: a}, containers: [{resources: {limits: {cpu: 9, nvidia.com/gpu: 4}}}]}}}}`, driver, "j 1 [driver:1], 1 executor 1 2Gi 4 [pool:gpu zone:a]"},

		"a Flink session has no TaskManagers yet": {flink + "{}", jobManager, "j 1 [jobmanager:1]"},
		"Flink's templates merge": {flink + `{job: {parallelism: 9}, podTemplate: {spec: {nodeSelector: {pool: cpu, zone: a},
    containers: [{name: flink-main-container, resources: {limits: {nvidia.com/gpu: 1}}}]}},
  taskManager: {replicas: 2, resource: {cpu: 0.5, memory: 2Gi}, podTemplate: {spec: {nodeSelector: {pool: gpu}}}}}`, jobManager, "j 1 [jobmanager:1], 2 taskmanager 500m 2Gi 1 [pool:gpu zone:a]"},
		"Flink's properties": {flink + `{job: {parallelism: 5}, flinkConfiguration: {taskmanager.numberOfTaskSlots: "2", taskmanager.memory.process.size: 1728m,
  external-resource.gpu.amount: "1", external-resource.gpu.kubernetes.config-key: nvidia.com/gpu}}`, jobManager, "j 1 [jobmanager:1], 3 taskmanager 2 1728Mi 1"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := gangUnder(t, test.object, test.labels); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
