package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

const (
	notYourName = "must be your own name"
	// smallPod is the spec of a pod for Muster, and smallTemplate a template with room for more metadata.
	smallPod      = "schedulerName: muster, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 1}}}]"
	smallTemplate = "{metadata: {META}, spec: {restartPolicy: Never, " + smallPod + "}}"
	replicated    = "selector: {matchLabels: {app: NAME}}, template: {metadata: {labels: {app: NAME}, META}, spec: {" + smallPod + "}}"
)

var (
	cronJobKind    = workloadKind{"batch/v1", "CronJob"}
	volcanoJobKind = workloadKind{"batch.volcano.sh/v1alpha1", "Job"}
)

// keyPlace is a spec in which META stands for the entries of some metadata that reaches pods.
type keyPlace struct {
	workloadKind
	spec string
}

var keyPlaces = []keyPlace{
	{jobKind, "template: " + smallTemplate},
	{cronJobKind, "schedule: '@daily', jobTemplate: {spec: {template: " + smallTemplate + "}}"},
	{cronJobKind, "schedule: '@daily', jobTemplate: {metadata: {META}, spec: {template: {spec: {restartPolicy: Never, " + smallPod + "}}}}"},
	{deploymentKind, replicated},
	{statefulSetKind, replicated},
	{workloadKind{"apps/v1", "ReplicaSet"}, replicated},
	{workloadKind{"apps/v1", "DaemonSet"}, replicated},
	{workloadKind{"v1", "ReplicationController"}, "template: {metadata: {labels: {app: NAME}, META}, spec: {" + smallPod + "}}"},
	{jobSetKind, "replicatedJobs: [{name: a}, {template: {spec: {template: " + smallTemplate + "}}}]"},
	{lwsKind, "leaderWorkerTemplate: {leaderTemplate: " + smallTemplate + "}"},
	{pyTorchKind, "pytorchReplicaSpecs: {Worker: {template: " + smallTemplate + "}}"},
	{mpiKind, "mpiReplicaSpecs: {Launcher: {template: " + smallTemplate + "}}"},
	{trainJobKind, "runtimePatches: [{trainingRuntimeSpec: {template: {spec: {replicatedJobs: [{template: {spec: {template: " + smallTemplate + "}}}]}}}}]"},
	{rayJobKind, "rayClusterSpec: {workerGroupSpecs: [{template: " + smallTemplate + "}]}"},
	{sparkKind, "driver: {schedulerName: muster, META}"},
	{flinkKind, "jobManager: {podTemplate: " + smallTemplate + "}"},
	{kserveKind, "predictor: {META, " + smallPod + "}"},
	{volcanoJobKind, "schedulerName: muster, tasks: [{template: {metadata: {META}}}]"},
}

// object has those entries in its own metadata, and those in the place.
func (p keyPlace) object(name, own, inPlace string) string {
	if inPlace == "" {
		inPlace = "annotations: {}"
	}
	return p.workloadKind.object(name, own, strings.ReplaceAll(p.spec, "META", inPlace))
}

func named(user string) string { return fmt.Sprintf("annotations: {muster.dev/user: %q}", user) }

// member returns a user who may write every kind of workload in the namespace, but not their status.
func (c *cluster) member(user string) *requester {
	c.t.Helper()
	c.apply(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: member}, rules: [{apiGroups: ["*"], verbs: [get, create, update, patch], resources: [
  pods, jobs, cronjobs, deployments, statefulsets, replicasets, daemonsets, replicationcontrollers, jobsets, leaderworkersets, pytorchjobs, mpijobs, trainjobs,
  rayjobs, rayclusters, sparkapplications, flinkdeployments, inferenceservices, podgroups]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: member-%x}, roleRef: {kind: Role, name: member}, subjects: [{kind: User, name: %[1]q}]}`, user))
	r := c.as(user)
	r.config.QPS = -1
	eventually(c.t, user+" has the rights", func() bool { return r.tryPod("", asking("cpu: 1")) == nil })
	return r
}

func (r *requester) objects(k workloadKind) dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(r.config).Resource(k.resource()).Namespace(r.namespace)
}

func (r *requester) parse(text string) (dynamic.ResourceInterface, *unstructured.Unstructured) {
	r.t.Helper()
	var object unstructured.Unstructured
	check(r.t, yaml.Unmarshal([]byte(text), &object))
	return r.objects(workloadKind{object.GetAPIVersion(), object.GetKind()}), &object
}

// create waits out the seconds in which a mutating policy knows no schema for a new kind.
func (r *requester) create(text string, dryRun ...string) (created *unstructured.Unstructured) {
	r.t.Helper()
	objects, object := r.parse(text)
	var err error
	eventually(r.t, "the kind's schema is loaded", func() bool {
		created, err = objects.Create(r.t.Context(), object, metav1.CreateOptions{DryRun: dryRun})
		return !strings.Contains(fmt.Sprint(err), "There can be a delay")
	})
	check(r.t, err)
	return created
}

func (r *requester) merge(k workloadKind, name, patch string) (*unstructured.Unstructured, error) {
	r.t.Helper()
	text, err := yaml.YAMLToJSON([]byte(patch))
	check(r.t, err)
	return r.objects(k).Patch(r.t.Context(), name, types.MergePatchType, text, metav1.PatchOptions{})
}

func (c *cluster) servesMutatingPolicies() bool {
	_, err := c.mapper.RESTMapping(admissionv1.SchemeGroupVersion.WithKind("MutatingAdmissionPolicy").GroupKind(), "v1")
	return err == nil
}

// fillInUsers installs the policy for the rest of the control plane's life.
func (c *cluster) fillInUsers() {
	c.t.Helper()
	if !c.servesMutatingPolicies() {
		c.t.Skip("this API server has no mutating policies")
	}
	c.apply(read(c.t, "../deploy/fill-user.yaml"))
	eventually(c.t, "users are filled in", func() bool { return userOf(c.as("").create(podKind.object("p", "", smallPod), dryRun...)) != "" })
}

func userOf(object metav1.Object) string { return object.GetAnnotations()[string(keys.User)] }

func (c *cluster) expectUser(what string, object *unstructured.Unstructured, want string) {
	c.t.Helper()
	if userOf(object) != want {
		c.t.Errorf("%s: the user is %q, want %q", what, userOf(object), want)
	}
}

// expectUsersOfGangs takes words of the form gang=user.
func (c *cluster) expectUsersOfGangs(want ...string) {
	c.t.Helper()
	var got []string
	defer func() {
		if c.t.Failed() {
			c.t.Logf("the gangs have %q", got)
		}
	}()
	gangs := c.as("").muster().MusterV1alpha1().Gangs(c.namespace)
	eventually(c.t, fmt.Sprintf("the gangs have the users %q, and all their pods", want), func() bool {
		list, err := gangs.List(c.t.Context(), metav1.ListOptions{})
		check(c.t, err)
		got = nil
		for _, gang := range list.Items {
			if gang.Status.Pods.Placed >= max(1, gang.Status.Pods.Minimum) {
				got = append(got, gang.Name+"="+gang.Status.User)
			}
		}
		return slices.Equal(got, want)
	})
}

func TestTheUserIsTheSubmitter(t *testing.T) {
	t.Parallel()
	plane, podGroupKind := startControlPlane(t), workloadKind{"scheduling.volcano.sh/v1beta1", "PodGroup"}
	plane.defineKinds(t, jobSetKind, lwsKind, pyTorchKind, mpiKind, trainJobKind, rayJobKind, sparkKind, flinkKind, kserveKind, volcanoJobKind, podGroupKind)
	job, deployment := keyPlace{jobKind, "template: " + smallTemplate}, keyPlace{deploymentKind, replicated}

	plane.run(t, "only one's own name is taken, wherever it is", func(c *cluster) {
		alice := c.member("alice")
		eventually(c.t, "the policy is in force", func() bool { return alice.tryPod(named("bob"), smallPod) != nil })
		for user, want := range map[string]string{"alice": "", "bob": notYourName, "Alice": notYourName, "": notYourName} {
			label := fmt.Sprintf("labels: {muster.dev/user: %q}", user)
			for _, text := range []string{
				podKind.object("p", named(user), smallPod), podKind.object("p", label+", "+named("alice"), smallPod),
				podGroupKind.object("g", named(user), ""), job.object("j", label, ""), job.object("j", "", label),
				sparkKind.object("s", "", fmt.Sprintf("sparkConf: {spark.kubernetes.driver.annotation.muster.dev/user: %q}", user)),
			} {
				expectVerdict(c.t, text, alice.tryCreate(text), want)
			}
			for _, place := range keyPlaces {
				for _, text := range []string{place.object("w", named(user), ""), place.object("w", "", named(user))} {
					expectVerdict(c.t, text, alice.tryCreate(text), want)
				}
			}
		}
		expectVerdict(c.t, "the message", alice.tryCreate(job.object("j", "", named("b\nob"))), `"alice", and spec.template.metadata.annotations.muster.dev/user is "b\nob"`)
		expectVerdict(c.t, "any script", c.member("oidc:李雷@example.com").tryPod(named("oidc:李雷@example.com"), smallPod), "")
		expectVerdict(c.t, "a selector", alice.tryPod(named("alice"), "nodeSelector: {muster.dev/user: bob}, "+smallPod), "")
		for _, text := range []string{
			sparkKind.object("s", "", "executor: {"+named("alice")+"}"), sparkKind.object("s", "labels: {muster.dev/user: alice}", ""),
			flinkKind.object("f", "", "podTemplate: {metadata: {"+named("alice")+"}}"),
		} {
			expectVerdict(c.t, text, alice.tryCreate(text), "in this application's own metadata")
		}
		large := "replicatedJobs: [" + strings.Repeat("{template: {spec: {template: "+smallTemplate+"}}},", 300) + "]"
		expectVerdict(c.t, "300 templates", alice.tryCreate(keyPlace{jobSetKind, large}.object("w", "", named("alice"))), "")
	})

	plane.run(t, "a colleague may change a workload, and give it no third name", func(c *cluster) {
		alice, bob := c.member("alice"), c.member("bob")
		alice.create(job.object("j", named("alice"), named("alice")))
		alice.create(deployment.object("d", named("alice"), named("alice")))
		alice.create(podKind.object("p", "", smallPod))
		for _, test := range []struct {
			kind              workloadKind
			name, patch, want string
		}{
			{jobKind, "j", "spec: {suspend: true}", ""},
			{jobKind, "j", "metadata: {" + named("carol") + "}", notYourName},
			{deploymentKind, "d", "spec: {replicas: 2}", ""},
			{deploymentKind, "d", "spec: {template: {metadata: {annotations: {restartedAt: now}}}}", ""},
			{deploymentKind, "d", "spec: {template: {metadata: {" + named("carol") + "}}}", notYourName},
			{deploymentKind, "d", "spec: {template: {metadata: {" + named("bob") + "}}}", ""},
			{podKind, "p", "metadata: {labels: {muster.dev/user: alice}}", notYourName},
		} {
			_, err := bob.merge(test.kind, test.name, test.patch)
			expectVerdict(c.t, test.patch, err, test.want)
		}
	})

	plane.run(t, "controllers and delegates may write any name, and an owner reference does not make one", func(c *cluster) {
		owned := func(k workloadKind) string {
			return fmt.Sprintf("%s, ownerReferences: [{apiVersion: %s, kind: %s, name: o, uid: o, controller: true}]", named("alice"), k.apiVersion, k.kind)
		}
		for controller, text := range map[string]string{
			"job": podKind.object("p", owned(jobKind), smallPod), "statefulset": podKind.object("p", owned(statefulSetKind), smallPod),
			"replicaset": podKind.object("p", owned(workloadKind{"apps/v1", "ReplicaSet"}), smallPod), "cronjob": job.object("j", owned(cronJobKind), named("alice")),
			"deployment": keyPlace{workloadKind{"apps/v1", "ReplicaSet"}, replicated}.object("r", owned(deploymentKind), named("alice")),
		} {
			expectVerdict(c.t, controller, c.as("system:serviceaccount:kube-system:"+controller+"-controller").tryCreate(text), "")
		}
		account := "system:serviceaccount:" + c.namespace + ":"
		operator, hub := c.member(account+"operator"), c.member(account+"hub")
		for _, tenant := range []*requester{c.member("bob"), c.namespaceOwner(), operator, hub} {
			expectVerdict(c.t, tenant.config.Impersonate.UserName, tenant.tryPod(owned(pyTorchKind), smallPod), notYourName)
		}
		c.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: operator}, rules: [{apiGroups: [kubeflow.org], resources: [pytorchjobs/status], verbs: [update]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: operator}, roleRef: {kind: Role, name: operator}, subjects: [{kind: ServiceAccount, name: operator}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: hub}, roleRef: {kind: ClusterRole, name: muster-delegate}, subjects: [{kind: User, name: "` + account + `hub"}]}`)
		eventually(c.t, "an operator of one namespace copies a name", func() bool { return operator.tryPod(owned(pyTorchKind), smallPod) == nil })
		expectVerdict(c.t, "for another kind of owner", operator.tryPod(owned(jobKind), smallPod), notYourName)
		expectVerdict(c.t, "with no owner", operator.tryPod(named("alice"), smallPod), notYourName)
		eventually(c.t, "a delegate names its user", func() bool { return hub.tryPod(named("alice"), smallPod) == nil })
		expectVerdict(c.t, "an administrator", c.as("").tryPod(named("alice"), smallPod), "")
	})

	plane.run(t, "a time limit is one that the scheduler takes", func(c *cluster) {
		for want, limits := range map[string][]string{
			"":                  {"1s", "90m", " 1h30m ", "1.5h", ".5h", "36000000s", "10000h", "1000ms"},
			"from 1s to 10000h": {"1", "3600", "0", "0s", "0h0m", "0.0", "-1", "-5m", "0.5", "", "2d", "1h30", "1:30:00", "soon", "10001h", "99999999999999999999h"},
		} {
			for _, limit := range limits {
				entry := fmt.Sprintf("annotations: {muster.dev/time-limit: %q}", limit)
				expectVerdict(c.t, "a pod's "+entry, c.as("").tryPod(entry, smallPod), want)
				expectVerdict(c.t, "a template's "+entry, c.as("").tryCreate(job.object("j", "", entry)), want)
			}
		}
		expectVerdict(c.t, "a label", c.as("").tryCreate(job.object("j", `labels: {muster.dev/time-limit: "0"}`, "")), `metadata.labels.muster.dev/time-limit is "0"`)
	})

	plane.run(t, "the name is filled in on a person's work for Muster, and no template changes", func(c *cluster) {
		const name = "oidc:李雷@example.com"
		person, bob := c.member(name), c.member("bob")
		person.create(deployment.object("earlier", "", ""))
		specs := make([]any, len(keyPlaces))
		for i, place := range keyPlaces {
			if place.workloadKind != jobKind { // A Job's template has its UID.
				specs[i] = person.create(place.object("w", "", ""), dryRun...).Object["spec"]
			}
		}
		c.fillInUsers()
		c.expectUser("a TrainJob with a key", person.create(trainJobKind.object("t", "labels: {muster.dev/queue: vision}", ""), dryRun...), name)
		for i, place := range keyPlaces {
			text := place.object("w", "", "")
			created := person.create(text, dryRun...)
			c.expectUser(text, created, name)
			diff := cmp.Diff(specs[i], created.Object["spec"])
			if diff != "" && specs[i] != nil {
				c.t.Errorf("%s has another spec:\n%s", text, diff)
			}
			text = strings.ReplaceAll(text, "schedulerName: muster", "schedulerName: volcano")
			c.expectUser(text, person.create(text, dryRun...), "")
		}

		c.labelNamespace("muster.dev/queue: default")
		eventually(c.t, "a TrainJob in a queue's namespace is filled in", func() bool { return userOf(person.create(trainJobKind.object("t", "", ""), dryRun...)) == name })
		c.labelNamespace("")
		eventually(c.t, "the namespace has no queue", func() bool { return userOf(person.create(trainJobKind.object("t", "", ""), dryRun...)) == "" })

		const owned = "ownerReferences: [{apiVersion: v1, kind: Pod, name: driver, uid: driver}]"
		robot := c.member("system:serviceaccount:" + c.namespace + ":robot")
		for _, test := range []struct {
			who            *requester
			metadata, want string
		}{
			{person, "annotations: {a: b}", name},
			{person, owned, name},
			{bob, "labels: {muster.dev/user: bob}", ""},
			{robot, "", robot.config.Impersonate.UserName},
			{robot, owned, ""},
			{robot, "labels: {sparkoperator.k8s.io/app-name: s}", ""},
			{c.as("system:serviceaccount:kube-system:job-controller"), "", ""},
			{c.as(""), owned, ""},
			{c.as(""), named("alice"), "alice"},
		} {
			c.expectUser(test.who.config.Impersonate.UserName+" with "+test.metadata, test.who.create(podKind.object("p", test.metadata, smallPod), dryRun...), test.want)
		}
		tooLong := c.as(strings.Repeat("é", 127))
		tooLong.config.Impersonate.Groups = []string{"system:masters"}
		c.expectUser("a name that the scheduler would refuse", tooLong.create(podKind.object("p", "", smallPod), dryRun...), "")

		scaled, err := bob.merge(deploymentKind, "earlier", "spec: {replicas: 2}")
		check(c.t, err)
		c.expectUser("earlier work that a colleague scales", scaled, "")
		person.create(strings.ReplaceAll(deployment.object("moved", "", ""), "schedulerName: muster", "schedulerName: volcano"))
		moved, err := person.merge(deploymentKind, "moved", "spec: {template: {spec: {schedulerName: muster}}}")
		check(c.t, err)
		c.expectUser("work that is moved to Muster", moved, name)

		deployments, manifest := bob.parse(deployment.object("moved", "", ""))
		replaced, err := deployments.Update(c.t.Context(), manifest, metav1.UpdateOptions{})
		check(c.t, err)
		c.expectUser("work that a colleague replaces", replaced, name)
		diff := cmp.Diff(moved.Object["spec"], replaced.Object["spec"])
		if diff != "" {
			c.t.Errorf("a replaced Deployment has another spec:\n%s", diff)
		}
		for _, who := range []*requester{person, person, bob} {
			jobs, manifest := who.parse(job.object("applied", "", ""))
			applied, err := jobs.Apply(c.t.Context(), "applied", manifest, metav1.ApplyOptions{FieldManager: "kubectl"})
			check(c.t, err)
			c.expectUser("a Job that is applied again", applied, name)
		}

		c.node("n0")
		c.schedule("")
		c.expectUsersOfGangs("applied="+name, "earlier="+c.namespace, "moved="+name)
	})
}

// testUsersThroughControllers needs the real controllers, each under an account of its own.
func testUsersThroughControllers(t *testing.T, plane *controlPlane) {
	places := []keyPlace{
		{jobSetKind, "replicatedJobs: [{name: a, replicas: 2, template: {spec: {template: " + smallTemplate + "}}}]"},
		{lwsKind, "leaderWorkerTemplate: {size: 2, workerTemplate: {metadata: {META}, spec: {" + smallPod + "}}}"},
		{rayClusterKind, "headGroupSpec: {template: " + smallTemplate + "}, workerGroupSpecs: [{groupName: a, replicas: 1, template: " + smallTemplate + "}]"},
	}
	play := func(c *cluster, inTemplates string) {
		defer c.removeWorkloads()
		c.node("n0")
		c.schedule("")
		alice := c.member("alice")
		for _, place := range places {
			alice.create(place.object(strings.ToLower(place.kind), "", inTemplates))
		}
		c.expectUsersOfGangs("jobset=alice", "leaderworkerset-0=alice", "raycluster=alice")
		_, err := c.member("bob").merge(lwsKind, "leaderworkerset", "spec: {replicas: 2}")
		check(c.t, err)
		c.expectUsersOfGangs("jobset=alice", "leaderworkerset-0=alice", "leaderworkerset-1=alice", "raycluster=alice")
	}
	plane.run(t, "operators copy the user from templates", func(c *cluster) { play(c, named("alice")) })
	plane.run(t, "the user that is filled in counts for an operator's pods", func(c *cluster) {
		c.fillInUsers()
		play(c, "")
	})
}
