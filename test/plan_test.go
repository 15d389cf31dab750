package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// forecast is the JSON of muster plan.
type forecast struct {
	Gangs, Evicted, Spared, Started, Delayed []forecastGang
	Configuration                            string
	Notes                                    []string
}

type forecastGang struct {
	Name, Queue, Reason, Message string
	AfterSeconds                 *int
	NoticeSeconds                int
	Pods                         []struct {
		Name, Node, RestartsOn string
		Devices                []string
	}
}

// String sums a plan up as "list gang: nodes or reason".
func (f forecast) String() string {
	var parts []string
	for i, list := range [][]forecastGang{f.Gangs, f.Evicted, f.Spared, f.Started, f.Delayed} {
		for _, g := range list {
			what := strings.Join(g.nodes(), " ")
			if g.AfterSeconds == nil {
				what = g.Reason
			}
			parts = append(parts, []string{"", "evicts ", "spares ", "starts ", "delays "}[i]+g.Name+": "+what)
		}
	}
	return strings.Join(parts, "; ")
}

func (g forecastGang) nodes() (nodes []string) {
	for _, pod := range g.Pods {
		if pod.Node != "" {
			nodes = append(nodes, pod.Node)
		}
	}
	return nodes
}

// runPlan runs muster plan on standard input, as a user who has only muster-viewer. It fails the test on any request but a GET.
func (c *cluster) runPlan(status int, text string, flags ...string) string {
	c.t.Helper()
	c.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: planner},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-viewer}, subjects: [{kind: User, name: planner}]}`)
	eventually(c.t, "the role is bound", func() bool {
		review, err := c.client.AuthorizationV1().SubjectAccessReviews().Create(c.t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: "planner", ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "list", Resource: "nodes"}},
		}, metav1.CreateOptions{})
		check(c.t, err)
		return review.Status.Allowed
	})
	connection, err := clientcmd.BuildConfigFromFlags("", c.admin)
	check(c.t, err)
	target, err := url.Parse(connection.Host)
	check(c.t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(connection)
	check(c.t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			c.t.Errorf("the plan sent %s %s", r.Method, r.URL)
		}
		proxy.ServeHTTP(w, r)
	}))
	defer server.Close()
	plan := exec.Command(binary(c.t, "muster"), append([]string{"plan", "-f", "-", "--kubeconfig", c.admin, "--server", server.URL, "--as", "planner", "-n", c.namespace}, flags...)...)
	var stderr strings.Builder
	plan.Stdin, plan.Stderr = strings.NewReader(text), &stderr
	stdout, err := plan.Output()
	if got := plan.ProcessState.ExitCode(); got != status || status != 1 && stderr.Len() > 0 {
		c.t.Fatalf("muster plan: %v, want exit status %d:\n%s%s", err, status, stdout, &stderr)
	}
	return string(stdout) + stderr.String()
}

func (c *cluster) foresee(status int, text, want string, flags ...string) (f forecast) {
	c.t.Helper()
	output := c.runPlan(status, text, append(flags, "-o", "json")...)
	check(c.t, json.Unmarshal([]byte(output), &f))
	if f.String() != want {
		c.t.Fatalf("the plan is %q, want %q:\n%s", f, want, output)
	}
	return f
}

// indexedName has the random end of a pod's name, which no plan can know.
var indexedName = regexp.MustCompile(`(pod \S+-\d+)-\w{5}\b`)

// comesTrue plans the text, applies it, and holds the real scheduler to the plan. A gang's pods must be named after it.
func (c *cluster) comesTrue(status int, text, want string) forecast {
	c.t.Helper()
	f := c.foresee(status, text, want)
	before := slices.DeleteFunc(c.pods(""), func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })
	c.apply(text)
	for _, g := range slices.Concat(f.Gangs, f.Started, f.Delayed) {
		eventually(c.t, fmt.Sprintf("%s is on %v, or says %q", g.Name, g.nodes(), g.Message), func() bool {
			var nodes []string
			var says bool
			for _, pod := range c.pods(g.Name) {
				if pod.Spec.NodeName == "" {
					says = indexedName.ReplaceAllString(why(&pod), "$1") == g.Reason+": "+g.Message
				} else if !slices.ContainsFunc(before, func(old corev1.Pod) bool { return old.UID == pod.UID }) {
					nodes = append(nodes, pod.Spec.NodeName)
				}
			}
			return slices.Equal(nodes, g.nodes()) && (says || g.AfterSeconds != nil)
		})
	}
	victims := map[string]bool{}
	for _, g := range f.Evicted {
		for _, pod := range g.Pods {
			victims[pod.Name] = true
			c.expectEvent(pod.Name, g.Reason, g.Message)
		}
	}
	after := c.pods("")
	for _, old := range before {
		if !victims[old.Name] && !slices.ContainsFunc(after, func(pod corev1.Pod) bool { return pod.UID == old.UID && pod.DeletionTimestamp == nil }) {
			c.t.Errorf("%s was evicted, which the plan did not say", old.Name)
		}
	}
	return f
}

// plannedJob is an indexed Job that is a gang. Annotations and spec are YAML entries for its pods.
func plannedJob(name string, pods, gpus int, annotations, spec string) string {
	return jobKind.object(name, `annotations: {muster.dev/gang: "true"}`, fmt.Sprintf(`completionMode: Indexed, parallelism: %d, completions: %[1]d,
  template: {metadata: {labels: {app: NAME}, annotations: {%s}}, spec: {schedulerName: muster, restartPolicy: Never,
    containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: %d}}}], %s}}`, pods, annotations, gpus, spec))
}

func TestPlan(t *testing.T) {
	plane := startFleet(t, "--nodes", file(t, "nodes.csv", "name,gpus,product,devices\nspare,2,H100,dra\n"))
	(&cluster{controlPlane: plane, t: t}).schedule("")
	testPlanJobs(t, plane)
	testPlanEvictions(t, plane)
	testPlanQueues(t, plane)
	testPlanRefusals(t, plane)
}

func testPlanJobs(t *testing.T, plane *controlPlane) {
	plane.run(t, "nodes follow taints, affinity, ports and the fabric", func(c *cluster) {
		c.fleet(2, 3)
		c.taint("n0", `[{"key":"nvidia.com/gpu","effect":"NoSchedule"}]`)
		c.submit(gang{name: "web", pods: 1, gpus: 1, spec: onNode("n4"), container: "ports: [{containerPort: 80, hostPort: 80}]"})
		c.expectOn("web", "n4")
		const apart = `affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {}, matchLabelKeys: [app]}]}}`
		c.comesTrue(0, plannedJob("apart", 3, 4, "", apart), "apart: n4 n3 n5")
		ported := strings.Replace(plannedJob("ported", 5, 4, "", ""), "image: none", "image: none, ports: [{containerPort: 80, hostPort: 80}]", 1)
		f := c.comesTrue(3, ported, "ported: Unschedulable")
		contains(c.t, fmt.Sprint(f.Notes), "do not tolerate the taint nvidia.com/gpu")
	})

	plane.run(t, "a StatefulSet's pods come one by one, and take the local volumes", func(c *cluster) {
		c.fleet(1, 4)
		text := "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: local}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}\n"
		for _, node := range []string{"n1", "n3"} {
			text += workloadKind{"v1", "PersistentVolume"}.object(node, "", `storageClassName: local, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], local: {path: /disk},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [NAME]}]}]}}`)
		}
		defer c.removeAll(statefulSetKind)
		c.comesTrue(3, text+statefulSetKind.object("db", "", `replicas: 3, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {`+strings.Replace(wholeNode, "gpu: 8", "gpu: 1", 1)+`}},
  volumeClaimTemplates: [{metadata: {name: disk}, spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]`),
			"db-0: n1; db-1: n3; db-2: Unschedulable")
	})

	plane.run(t, "a PodGroup, a LimitRange and the namespace's queue count", func(c *cluster) {
		c.installPeers(pluginsGroup)
		c.fleet(1, 2)
		c.apply(queue("capped", "limit: {cpu: 5}"))
		text := "{apiVersion: v1, kind: Namespace, metadata: {name: " + c.namespace + ", labels: {muster.dev/queue: capped}}}\n" +
			workloadKind{"v1", "LimitRange"}.object("cpus", "", "limits: [{type: Container, default: {cpu: 3}}]") +
			workloadKind{"scheduling.x-k8s.io/v1alpha1", "PodGroup"}.object("pair", "", "minMember: 2") +
			deploymentKind.object("pair", "", "replicas: 2, selector: {matchLabels: {app: pair}}, template: {metadata: {labels: {app: pair, scheduling.x-k8s.io/pod-group: pair}}, spec: {"+wholeNode+"}}")
		c.comesTrue(3, text, "pair: QueueLimit")
	})
}

func testPlanEvictions(t *testing.T, plane *controlPlane) {
	plane.run(t, "victims are named, with their notice and their new nodes", func(c *cluster) {
		c.fleet(1, 3)
		c.apply(plannedJob("low", 2, 4, "muster.dev/checkpoint-timeout: 2h, sandbox.muster.dev/checkpoint-takes: 100ms", ""))
		c.expectOn("low", "n0 n0")
		c.submit(gang{name: "safe", pods: 1, gpus: 8, spec: onNode("n1")})
		c.bound("safe", 1)
		text := "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: rush}, value: 50}\n" + plannedJob("high", 1, 8, "", onNode("n0")+"priorityClassName: rush")
		contains(c.t, c.runPlan(2, text), "/high would start within 2h0m30s, in queue default: 1 pod on n0", "/low would lose 2 pods on n0, after 2h of notice", "It would start again with 2 pods on n2")
		c.comesTrue(2, text, "high: n0; evicts low: n0 n0")
	})

	plane.run(t, "devices come from a template, and from victims", func(c *cluster) {
		c.submit(gang{name: "low", pods: 1, spec: c.each("one", gpus(1))})
		c.expectDevices("low", 1, "spare/gpu-0")
		template := workloadKind{"resource.k8s.io/v1", "ResourceClaimTemplate"}.object("all", "", "spec: {devices: {"+gpus(2)+"}}")
		c.foresee(3, template+plannedJob("meek", 1, 0, "", fromTemplates("all")), "meek: Unschedulable")
		f := c.comesTrue(2, template+plannedJob("high", 1, 0, "", fromTemplates("all")+urgent), "high: spare; evicts low: spare")
		c.expectDevices("high", 1, "spare/"+strings.Join(f.Gangs[0].Pods[0].Devices, " spare/"))
	})

	plane.run(t, "work that waits or is under notice is not blamed on the file", func(c *cluster) {
		c.fleet(1, 2)
		c.submit(gang{name: "slow", pods: 1, gpus: 8, keys: "muster.dev/checkpoint-timeout: 30m"})
		c.expectOn("slow", "n0")
		c.submit(gang{name: "heir", pods: 1, gpus: 8, spec: onNode("n0") + urgent})
		c.expectEvent("slow-0", "CheckpointNotice", "Save by")
		c.comesTrue(0, plannedJob("beside", 1, 8, "", ""), "beside: n1")
		f := c.comesTrue(3, plannedJob("behind", 1, 8, "", ""), "behind: Unschedulable")
		contains(c.t, f.Gangs[0].Message, "it is number 2 in queue default")
	})

	plane.run(t, "a budget shields a borrower until reclaimWithin", func(c *cluster) {
		c.fleet(1, 1)
		c.apply(queue("owner", "quota: {gpu: 8}, reclaimWithin: 4s"))
		c.submit(gang{name: "borrower", pods: 1, gpus: 8})
		c.bound("borrower", 1)
		c.apply(workloadKind{"policy/v1", "PodDisruptionBudget"}.object("keep", "", "minAvailable: 1, selector: {matchLabels: {app: borrower}}"))
		text := plannedJob("owed", 1, 8, "muster.dev/queue: owner", "")
		c.foresee(3, queue("owner", "quota: {gpu: 8}, reclaimWithin: 2h")+text, "owed: Unschedulable")
		f := c.comesTrue(2, text, "owed: n0; evicts borrower: n0")
		if after := *f.Evicted[0].AfterSeconds; after != 4 {
			c.t.Errorf("the eviction is planned after %d seconds", after)
		}
	})
}

func testPlanQueues(t *testing.T, plane *controlPlane) {
	plane.run(t, "a Booking takes a node from a borrower, and leaves none for another", func(c *cluster) {
		c.fleet(1, 1)
		c.apply(queue("booker", ""))
		c.submit(gang{name: "borrower", pods: 1, gpus: 8})
		c.bound("borrower", 1)
		const room = "queue: booker, pods: 1, gpus: 8, duration: 1h"
		text := booking("first", time.Now(), room) + "\n" + plannedJob("booked", 1, 8, "muster.dev/queue: booker", "")
		contains(c.t, c.runPlan(2, text), "booking first would be accepted, on n0")
		c.comesTrue(2, text, "booked: n0; evicts borrower: n0")
		contains(c.t, c.runPlan(1, booking("second", time.Now(), room)), "booking second would be refused", "OverlapsBooking")
		contains(c.t, c.runPlan(1, booking("first", time.Now().Add(-time.Hour), room)), "the change is refused")
	})

	plane.run(t, "a changed Queue evicts and starts", func(c *cluster) {
		c.fleet(1, 2)
		c.apply(queue("a", "quota: {gpu: 16}") + queue("b", ""))
		c.submit(gang{name: "a", pods: 2, size: "1", gpus: 8, keys: "muster.dev/queue: a"})
		c.bound("a", 2)
		c.submit(gang{name: "b", pods: 2, gpus: 4, keys: "muster.dev/queue: b"}, gang{name: "c", pods: 1, gpus: 8, keys: "muster.dev/queue: b"})
		c.expectWaiting("b", "Unschedulable")
		c.expectWaiting("c", "Unschedulable")
		c.foresee(0, queue("b", "weight: 9"), "")
		c.foresee(0, queue("b", "namespaceSelector: {matchLabels: {team: other}}"), "delays b: InvalidQueue; delays c: InvalidQueue")
		halves := queue("b", "quota: {gpu: 8}") + queue("a", "quota: {gpu: 8}")
		contains(c.t, c.runPlan(2, halves), "16 -> 8", "0 -> 8")
		c.comesTrue(2, halves, "evicts a: n1; starts b: n1 n1")
	})

	plane.run(t, "the configuration is the ConfigMap's, unless a file is given", func(c *cluster) {
		c.fleet(1, 1)
		c.submit(gang{name: "low", pods: 1, gpus: 8})
		c.bound("low", 1)
		c.apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: muster-scheduler, labels: {app.kubernetes.io/name: muster}}, data: {config.yaml: %q}}",
			read(c.t, configFile(c.t, "profiles: [{schedulerName: muster, pluginConfig: [{name: FairShare, args: {dryRun: true}}]}]"))))
		defer func() {
			check(c.t, c.client.CoreV1().ConfigMaps(c.namespace).Delete(c.t.Context(), "muster-scheduler", metav1.DeleteOptions{}))
		}()
		text := plannedJob("high", 1, 8, "", urgent)
		f := c.foresee(3, text, "high: Unschedulable")
		contains(c.t, f.Configuration+f.Gangs[0].Message, "ConfigMap "+c.namespace+"/muster-scheduler", "but this is a dry run")
		c.foresee(2, text, "high: n0; evicts low: n0", "--config", "../deploy/scheduler-config.yaml")
		contains(c.t, c.runPlan(1, text, "--config", configFile(c.t, "profiles: [{pluginConfig: [{name: Gang, args: {keepRoomFor: soon}}]}]")), "config.yaml: ", "keepRoomFor")
	})
}

func testPlanRefusals(t *testing.T, plane *controlPlane) {
	plane.run(t, "what could not be applied, or read, is not planned", func(c *cluster) {
		job := plannedJob("j", 1, 1, "", "")
		contains(c.t, c.runPlan(1, job, "--as", "stranger"), "muster-viewer", `{apiGroups: ["muster.dev"], resources: [gpunodes], verbs: [list]}`, "nodes, persistentvolumeclaims")
		contains(c.t, c.runPlan(1, job, "-n", "nowhere"), "there is no namespace nowhere")
		contains(c.t, c.runPlan(1, strings.Replace(job, "schedulerName: muster,", "", 1)), "nothing to plan", `Job j has 1 pod that Muster would not place`, "spec.schedulerName")
		contains(c.t, c.runPlan(1, lwsKind.object("j", "", "leaderWorkerTemplate: {workerTemplate: "+wholeNodeTemplate+"}")), "is its CRD installed?")
		c.apply(job)
		contains(c.t, c.runPlan(1, job), "Job j: it already exists in namespace "+c.namespace)
	})
}

// testPlanControllers needs the controllers of testControllers.
func testPlanControllers(t *testing.T, plane *controlPlane) {
	group := "leaderWorkerTemplate: {size: 2, workerTemplate: " + wholeNodeTemplate + "}"
	for name, test := range map[string]struct {
		status     int
		text, want string
	}{
		"JobSet": {0, jobSetKind.object("j", "annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: "+leaf+"}", "replicatedJobs: ["+replicatedJob("workers", 2, 2, "")+"]"),
			"j: n0 n1 n3 n4"},
		"LeaderWorkerSet": {0, lwsKind.object("j", "annotations: {leaderworkerset.sigs.k8s.io/exclusive-topology: "+leaf+"}", group), "j-0: n0 n1"},
		"RayCluster":      {3, rayClusterKind.object("j", "", raySpec("replicas: 3, numOfHosts: 2")), "j: Unschedulable"},
	} {
		plane.run(t, "muster plan foresees a "+name, func(c *cluster) {
			defer c.removeWorkloads()
			c.fleet(2, 3)
			c.schedule("")
			c.comesTrue(test.status, test.text, test.want)
		})
	}
}
