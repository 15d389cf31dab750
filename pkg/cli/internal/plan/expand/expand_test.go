package expand_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/muster-scheduler/muster/pkg/cli/internal/plan/expand"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/kube/kinds"
)

const (
	job      = "apiVersion: batch/v1, kind: Job, "
	stateful = "apiVersion: apps/v1, kind: StatefulSet, "
	jobSet   = "apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, "
	lws      = "apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, "
	ray      = "apiVersion: ray.io/v1, kind: RayCluster, "
	asGang   = "metadata: {labels: {muster.dev/gang: 'true'}}, "
	never    = "template: {spec: {restartPolicy: Never}}"
	pair     = "template: {spec: {parallelism: 2, template: {}}}"
	one      = "template: {spec: {template: {}}}"
	mpiRoles = "mpiReplicaSpecs: {Launcher: {}, Worker: {replicas: 2}}"
)

// create expands an object named j, given as YAML entries.
func create(t *testing.T, entries string) (*expand.Creation, error) {
	t.Helper()
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte("{"+entries+"}"), &object); err != nil {
		t.Fatal(err)
	}
	object.SetName("j")
	object.SetNamespace("team")
	object.SetUID("j")
	c := &expand.Creation{Admit: func(*corev1.Pod) error { return nil }}
	_, err := c.Add(&object)
	return c, err
}

func mustCreate(t *testing.T, entries string) (*expand.Creation, map[string]*corev1.Pod) {
	t.Helper()
	c, err := create(t, entries)
	if err != nil {
		t.Fatal(err)
	}
	pods := map[string]*corev1.Pod{}
	for _, wave := range c.Waves {
		for _, pod := range wave.Pods {
			pods[pod.Name] = pod
		}
	}
	return c, pods
}

// describe gives each pod as the scheduler would read it: "name gang/role#rank". A wave that comes after others starts with "then".
func describe(t *testing.T, c *expand.Creation, pods map[string]*corev1.Pod) string {
	t.Helper()
	catalog, err := kinds.New(nil)
	if err != nil {
		t.Fatal(err)
	}
	store := func(ref kinds.Reference) (*kinds.Object, error) {
		if ref.Kind == "Pod" && pods[ref.Name].UID == ref.UID {
			return &kinds.Object{APIVersion: "v1", ObjectMeta: pods[ref.Name].ObjectMeta}, nil
		}
		at := slices.IndexFunc(c.Owners, func(o *unstructured.Unstructured) bool { return o.GetUID() == ref.UID && o.GetKind() == ref.Kind })
		return kinds.Read(c.Owners[at], catalog.Fields(ref.GroupKind)), nil
	}
	var all []string
	for _, wave := range c.Waves {
		for i, pod := range wave.Pods {
			result, err := catalog.Derive(pod, store)
			member := workload.Derive(pod, result.Derivation)
			if err != nil || member.Fault != nil || len(result.Warnings) > 0 {
				t.Fatal(pod.Name, err, member.Fault, result.Warnings)
			}
			text := fmt.Sprintf("%s %s/%s#%d", pod.Name, member.GangName, member.Role, member.Rank)
			if i == 0 && len(wave.After) > 0 {
				text = "then " + text
			}
			all = append(all, text)
		}
	}
	return strings.Join(all, ", ")
}

func TestPodsComeToTheGangsOfTheirWorkload(t *testing.T) {
	for name, test := range map[string]struct{ object, want string }{
		"a pod":                   {"apiVersion: v1, kind: Pod", "j /#-1"},
		"a Job has one pod":       {job + "spec: {" + never + "}", "j-0 /#-1"},
		"completions cap a Job":   {job + asGang + "spec: {parallelism: 5, completions: 2, completionMode: Indexed, " + never + "}", "j-0 j/#0, j-1 j/#1"},
		"parallelism caps a Job":  {job + "spec: {completions: 9, " + never + "}", "j-0 /#-1"},
		"a ReplicaSet":            {"apiVersion: apps/v1, kind: ReplicaSet, " + asGang + "spec: {replicas: 2}", "j-0 j/#-1, j-1 j/#-1"},
		"an ordered StatefulSet":  {stateful + asGang + "spec: {replicas: 2, ordinals: {start: 3}}", "j-3 j/#3, then j-4 j/#4"},
		"a parallel StatefulSet":  {stateful + "spec: {replicas: 2, podManagementPolicy: Parallel}", "j-0 /#0, j-1 /#1"},
		"a JobSet":                {jobSet + "spec: {replicatedJobs: [{name: a, " + one + "}, {name: b, " + pair + "}]}", "j-a-0-0 j/a#0, j-b-0-0 j/b#0, j-b-0-1 j/b#1"},
		"a JobSet in order":       {jobSet + "spec: {startupPolicy: {startupPolicyOrder: InOrder}, replicatedJobs: [{name: a, " + one + "}, {name: b, " + one + "}]}", "j-a-0-0 j/a#0, then j-b-0-0 j/b#0"},
		"a JobSet's later stages": {jobSet + "spec: {replicatedJobs: [{name: a, " + one + "}, {name: b, " + one + ", dependsOn: [{name: a, status: Complete}]}, {name: c, " + one + ", dependsOn: [{name: b, status: Ready}]}]}", "j-a-0-0 j-a/a#0"},
		"exclusive Jobs": {
			jobSet + "metadata: {annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}}, spec: {replicatedJobs: [{name: a, replicas: 2, " + pair + "}]}",
			"j-a-0-0 j/a#0, then j-a-0-1 j/a#1, j-a-1-0 j/a#2, then j-a-1-1 j/a#3",
		},
		"a LeaderWorkerSet":      {lws + "spec: {replicas: 2, leaderWorkerTemplate: {size: 2}}", "j-0 j-0/leader#0, j-0-1 j-0/worker#1, j-1 j-1/leader#0, j-1-1 j-1/worker#1"},
		"a leader that is first": {lws + "spec: {startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 2, workerTemplate: {}}}", "j-0 j-0/leader#0, then j-0-1 j-0/worker#1"},
		"a PyTorchJob": {
			"apiVersion: kubeflow.org/v1, kind: PyTorchJob, spec: {pytorchReplicaSpecs: {Master: {}, Worker: {replicas: 2}}}",
			"j-master-0 j/master#0, j-worker-0 j/worker#1, j-worker-1 j/worker#2",
		},
		"an XGBoostJob": {"apiVersion: kubeflow.org/v1, kind: XGBoostJob, spec: {xgbReplicaSpecs: {Master: {}}}", "j-master-0 j/master#0"},
		"an MPIJob":     {"apiVersion: kubeflow.org/v2beta1, kind: MPIJob, spec: {runLauncherAsWorker: true, " + mpiRoles + "}", "j-launcher-0 j/launcher#0, j-worker-0 j/worker#1, j-worker-1 j/worker#2"},
		"a late launcher": {
			"apiVersion: kubeflow.org/v1, kind: MPIJob, spec: {mpiReplicaSpecs: {Launcher: {template: {}}, Worker: {replicas: 1}}}", "j-worker-0 j/worker#0, then j-launcher-0 j/launcher#0",
		},
		"a RayCluster": {
			ray + "spec: {workerGroupSpecs: [{groupName: g, replicas: 0, minReplicas: 1, numOfHosts: 2}, {groupName: h, replicas: 7, maxReplicas: 1}, {groupName: paused, replicas: 1, suspend: true}]}",
			"j-head j/headgroup#-1, j-g-worker-0 j/g#0, j-g-worker-1 j/g#1, j-h-worker-0 j/h#0",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, pods := mustCreate(t, test.object)
			if got := describe(t, c, pods); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestADeploymentsGangIsItsReplicaSet(t *testing.T) {
	c, pods := mustCreate(t, "apiVersion: apps/v1, kind: Deployment, "+asGang+"spec: {replicas: 2, paused: true}")
	set := "j-" + c.Waves[0].Pods[0].Labels["pod-template-hash"]
	if got, want := describe(t, c, pods), strings.ReplaceAll("S-0 S/#-1, S-1 S/#-1", "S", set); got != want || set == "j-" || len(c.Notes) != 1 {
		t.Errorf("got %s and the notes %q, want %s", got, c.Notes, want)
	}
}

func TestClaimsAreNamedAsTheirControllersDo(t *testing.T) {
	for object, want := range map[string]string{
		stateful + "spec: {replicas: 2, volumeClaimTemplates: [{metadata: {name: disk}}]}":                            "[disk-j-0 disk-j-1]",
		lws + "spec: {leaderWorkerTemplate: {size: 2, volumeClaimTemplates: [{metadata: {name: disk}}]}}":             "[disk-j-0 disk-j-0-1]",
		"apiVersion: v1, kind: Pod, spec: {volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: {spec: {}}}}]}": "[j-scratch]",
		jobSet + `spec: {volumeClaimPolicies: [{templates: [{metadata: {name: data}}, {metadata: {name: unused}}]}],
  replicatedJobs: [{name: a, template: {spec: {template: {spec: {containers: [{volumeMounts: [{name: data}]}]}}}}}]}`: "[data-j]",
	} {
		c, _ := mustCreate(t, object)
		var names []string
		for _, claim := range c.Claims {
			names = append(names, claim.Name)
		}
		if fmt.Sprint(names) != want {
			t.Errorf("%s: got %v, want %s", object, names, want)
		}
	}
}

func TestSubgroupsKeepApart(t *testing.T) {
	for size, want := range map[int]string{4: "0011", 5: "00011"} {
		_, pods := mustCreate(t, lws+fmt.Sprintf(`metadata: {annotations: {leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology: rack}},
  spec: {leaderWorkerTemplate: {size: %d, subGroupPolicy: {subGroupSize: 2}}}`, size))
		var got string
		for _, name := range slices.Sorted(maps.Keys(pods)) {
			got += pods[name].Labels["leaderworkerset.sigs.k8s.io/subgroup-index"]
			if terms := pods[name].Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution; len(terms) != 1 || terms[0].TopologyKey != "rack" {
				t.Errorf("%s has the terms %v", name, terms)
			}
		}
		if got != want {
			t.Errorf("a group of %d has the subgroups %s, want %s", size, got, want)
		}
	}
}

func TestRaysAutoscalerTakesRoomOnTheHead(t *testing.T) {
	_, pods := mustCreate(t, ray+"spec: {enableInTreeAutoscaling: true, autoscalerOptions: {resources: {limits: {cpu: 3}}}}")
	if got := pods["j-head"].Spec.Containers; len(got) != 1 || got[0].Resources.Limits.Cpu().Value() != 3 {
		t.Error(got)
	}
}

func TestBadWorkloadsAreRefused(t *testing.T) {
	for object, want := range map[string]string{
		job + "spec: {paralelism: 2, " + never + "}":                                                         `unknown field "spec.paralelism"`,
		"apiVersion: v1, kind: Pod, spec: {overhead: {cpu: '1e-999999999'}}":                                 "power of ten",
		job + "spec: {template: {spec: {volumes: [{emptyDir: {sizeLimit: '1e-999999999'}}]}}}":               "power of ten",
		ray + "spec: {autoscalerOptions: {resources: {limits: {cpu: '1e-999999999'}}}}":                      "power of ten",
		job + "spec: {parallelism: two}":                                                                     "parallelism",
		job + "spec: {}":                                                                                     "restartPolicy must be Never or OnFailure",
		job + "spec: {parallelism: -1, " + never + "}":                                                       "-1 replicas",
		job + "spec: {parallelism: 2000000000, " + never + "}":                                               "at most 16384 pods",
		lws + "spec: {replicas: 16000, leaderWorkerTemplate: {size: 16000}}":                                 "at most 16384 pods",
		lws + "spec: {leaderWorkerTemplate: {workerTemplate: {spec: {nodeselector: {a: b}}}}}":               `unknown field "spec.nodeselector"`,
		ray + "spec: {workerGroupSpecs: [{replicas: 2000000000, numOfHosts: 2000000000}]}":                   "at most 16384 pods",
		"apiVersion: kubeflow.org/v1, kind: TFJob, spec: {pytorchReplicaSpecs: {}}":                          "no spec.tfReplicaSpecs",
		stateful + "spec: {replicas: 999, template: {spec: {hostname: " + strings.Repeat("a", 1<<20) + "}}}": "limit of 256 MiB",
	} {
		if _, err := create(t, object); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.200s: the error is %v", object, err)
		}
	}
}
