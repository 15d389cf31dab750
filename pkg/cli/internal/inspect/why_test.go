package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
	fake "github.com/muster-scheduler/muster/pkg/internal/view/overview/overviewtest"
)

// scene is a cluster with the warnings that why reads beside it.
type scene struct {
	*fake.Cluster
	warnings []*corev1.Event
	// asked is train unless it is set. wide is the flag -o wide.
	asked handle
	wide  bool
}

func (s *scene) refuseCreation(apiVersion, kind, name string, age time.Duration, message string) {
	fake.Add(s.Cluster, &s.warnings, fmt.Sprintf("metadata: {namespace: team}, reason: FailedCreate, message: %q, lastTimestamp: %q, involvedObject: {apiVersion: %s, kind: %s, name: %[5]s, uid: %[5]s}",
		message, fake.Ago(age), apiVersion, kind, name))
}

func (s *scene) why(t *testing.T) string {
	t.Helper()
	s.Namespace = "team"
	q := newInquiry(&s.Objects, s.Build(), s.Owners, cmp.Or(s.asked, handle{name: "train"}))
	q.warnings, q.everything = s.warnings, s.wide
	for _, h := range q.candidates() {
		if q.workload == nil && !s.Blind {
			q.workload = s.Workloads[h.kind.Kind+"/"+h.name]
		}
	}
	var out strings.Builder
	if err := writeAnswers(&out, q.answers(), s.wide); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// adviceFor is the scheduler's own for a code.
func adviceFor(code v1alpha1.WaitCode) string {
	return explain.Advise(&v1alpha1.GangStatus{Waiting: &v1alpha1.Waiting{Code: code}})[0]
}

func TestWhyInFull(t *testing.T) {
	s := &scene{Cluster: fake.New(t)}
	s.Queue("research", "", 16, 16, 16, "spec: {limit: {gpu: 50%}}")
	s.Queue("vision", "research", 8, 12, 12, "status: {waitingGangs: 2}")
	obstacle := fake.NoRoom(2, 8)
	obstacle.RuledOut = explain.RuledOut{}
	obstacle.RuledOut.Add("", "node(s) had \x1b[2Jtaints", "n2")
	obstacle.RuledOut.Add("", "node(s) had \x1b[2Jtaints", "n3")
	eviction := fake.Eviction("train", 9*time.Hour, explain.Preempted{PreemptorPriority: 10}, "x", "y")
	s.Pod("a", 8)
	s.Pod("b", 8)
	status := s.Gang("train", v1alpha1.GangQueued, fake.Members("a", "b"), fake.Pending(2, 16), fake.Waits("train", obstacle), fake.EndedBy(eviction)).Status
	if queue := newInquiry(&s.Objects, s.Build(), s.Owners, handle{name: "train"}).answers()[0].Queue; queue.Name != "vision" {
		t.Errorf("its queue is %s", queue.Name)
	}
	same(t, s.why(t), `
Gang train has waited 10m, as Unschedulable.

Why          `+strings.ReplaceAll(status.Waiting.Message, "\x1b", `\x1b`)+`
Code         NotEnoughGPUs
Ruled out    n2 and 1 more: node(s) had \x1b[2Jtaints
Waiting      2 pods for 16 GPUs, at priority 0
Start        unknown
Evicted      9h ago, at 2030-01-01T03:00:00Z, from n1: 2 pods, as Preempted: `+eviction.Message+`
Attempts     1; the last had 16 GPUs for 60m, until 2030-01-01T03:00:00Z, and ended as Preempted
Queue        vision has 12 GPUs allocated, a quota of 8 and an entitlement of 12; 2 gangs in line
Under        research has 16 GPUs allocated, a quota of 16 and an entitlement of 16; its limit is 50%
What to do   `+adviceFor(explain.NodesFiltered)+`
             `+adviceFor(obstacle.Code())+"\n")
}

func TestWhy(t *testing.T) {
	const (
		overQuota   = `Error creating: pods "x" is forbidden: exceeded quota: gpus, requested: 8`
		alone       = `"size":1`
		independent = "subject: {independent: true}"
	)
	ofJob := fake.OwnedBy("batch/v1", "Job", "train")
	job := func(s *scene, rest string) { s.Workload("batch/v1", "Job", "train", "", rest) }
	ended := func(kind string) string {
		return fmt.Sprintf(`status: {conditions: [{type: %s, status: "True", reason: R, message: too many tries, lastTransitionTime: %q}]}`, kind, fake.Ago(3*time.Minute))
	}
	lease := func(s *scene, renewed string) {
		fake.Add(s.Cluster, &s.Leases, `spec: {holderIdentity: a, leaseDurationSeconds: 15, renewTime: "2030-01-01T`+renewed+`.000000Z"}`)
	}
	// running adds the gang train, with its one pod a on the node n1.
	running := func(s *scene, phase v1alpha1.GangPhase, scraps ...string) *v1alpha1.GangStatus {
		s.Pod("a", 1, append([]string{fake.Bound("n1", alone)}, scraps...)...)
		return &s.Gang("train", phase, fake.Members("a"), fake.Placed(1, 1)).Status
	}
	// waiting adds the gang train, with its one pod a.
	waiting := func(s *scene, scraps ...string) {
		s.Pod("a", 8, ofJob)
		s.Gang("train", v1alpha1.GangQueued, append([]string{fake.Members("a"), fake.Pending(1, 8)}, scraps...)...)
	}
	sweep := func(s *scene) {
		s.Pod("early", 1, ofJob, fake.Bound("n1", alone))
		s.Pod("late", 1, ofJob, fake.Refused("QueueLimit", "its own words"))
		s.Gang("train", v1alpha1.GangRunning, independent, fake.OfJob("train", "train"), fake.Members("early", "late"), fake.Placed(1, 1), fake.Pending(1, 1), fake.Waits("late", fake.NoRoom(1, 1)))
	}
	lastNight := fake.Eviction("train", 9*time.Hour, explain.Preempted{PreemptorPriority: 10}, "train-x7k2p", "train-b2c4d")
	preemptedAdvice := explain.AdviseEviction(reasons.Preempted)[0]
	recreated := func(s *scene) {
		job(s, "spec: {}")
		s.Gang("train-old", v1alpha1.GangFailed, "subject: {name: train}", fake.OfJob("train", "earlier"), fake.EndedBy(lastNight))
	}
	for name, test := range map[string]struct {
		build func(*scene)
		want  []string
	}{
		"too large for the cluster": {func(s *scene) {
			waiting(s, "queue: default", fake.Waits("train", fake.NoRoom(1, 9), explain.NeverFits{}))
		},
			[]string{"Gang train has waited", "default, which is not declared", adviceFor(explain.NeverFits{}.Code()), "!" + adviceFor(fake.NoRoom(1, 9).Code())}},
		"a misspelt queue": {func(s *scene) {
			s.Queue("vision", "", 1, 1, 0)
			waiting(s, "queue: vison", fake.Waits("train", explain.InvalidQueue{Fault: errors.New("there is no such queue")}))
		}, []string{"vison, which does not exist; did you mean vision?", adviceFor(explain.InvalidQueue{}.Code())}},
		"a node has rejected its pod": {func(s *scene) {
			obstacle := fake.NoRoom(1, 8)
			obstacle.RuledOut = explain.RuledOut{}
			obstacle.RuledOut.Add(explain.NodesBackedOff, explain.RejectedOneOfItsPods, "n7")
			waiting(s, fake.Waits("train", obstacle))
		}, []string{"Ruled out n7: " + explain.RejectedOneOfItsPods, adviceFor(explain.NodesBackedOff)}},
		"a sweep": {sweep, []string{"Job train has 1 pod on nodes and 1 waiting, as Unschedulable", "on n1", "!Pod late"}},
		"one trial of a sweep": {func(s *scene) {
			sweep(s)
			s.asked.name = "late"
		}, []string{"Pod late has waited 10m, as QueueLimit", "its own words", "Job train has 1 pod on nodes"}},
		"a busy sweep, with pods that its object has yet to name": {func(s *scene) {
			sweep(s)
			lease(s, "11:59:59")
			s.Pod("newest", 1, ofJob)
		}, []string{"Job train has 1 pod on nodes", "Pod newest has waited", "no Gang object names it yet", "a leads", "Ask again", "!be running"}},
		"a pod of a JobSet that is too large to name it": {func(s *scene) {
			s.Blind, s.asked.name = true, "last"
			s.Pod("last", 1, fake.OwnedBy("batch/v1", "Job", "inner"), "metadata: {labels: {jobset.sigs.k8s.io/jobset-name: train}}")
			s.Gang("train", v1alpha1.GangQueued, "subject: {workloads: [{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, name: train}]}").
				Status.Subject.Members = make([]string, 256)
		}, []string{"Gang train has waited", "!no Gang object"}},
		"two gangs of one name": {func(s *scene) {
			running(s, v1alpha1.GangRunning)
			s.Pod("b", 8)
			s.Gang("train-2", v1alpha1.GangIncomplete, "subject: {name: train}", fake.Members("b"), fake.Pending(1, 8), fake.Waits("train", explain.MissingPods{Exist: 1, Minimum: 2}))
		}, []string{"Gang train has waited 10m, as WaitingForMembers", "Waiting 1 pod", "Gang train has been running", "Placed 1 pod"}},
		"a quota keeps members out": {func(s *scene) {
			job(s, "spec: {}")
			waiting(s, fake.Waits("train", explain.MissingPods{Exist: 1, Minimum: 2}))
			s.refuseCreation("batch/v1", "Job", "train", time.Minute, overQuota)
		}, []string{"as WaitingForMembers", "60s ago, by Job train: " + overQuota, "A ResourceQuota of the namespace", "!" + adviceFor(explain.MissingPods{}.Code())}},
		"a refusal from before its pods is past": {func(s *scene) {
			job(s, "spec: {}")
			running(s, v1alpha1.GangRunning, ofJob)
			s.refuseCreation("batch/v1", "Job", "train", time.Hour, overQuota)
		}, []string{"has been running for 10m", "!quota:"}},
		"a member names another scheduler": {func(s *scene) {
			waiting(s, fake.Waits("train", explain.MissingPods{Exist: 1, Minimum: 2}))
			s.Pod("b", 8, fake.InGang("train", 2), "spec: {schedulerName: mustr}")
		}, []string{"Gang train has waited", `Pod b is not Muster's: its schedulerName is "mustr"`, "no scheduler has looked at it", "Set schedulerName: muster"}},
		"gates": {func(s *scene) {
			s.Pod("train", 1, "spec: {schedulingGates: [{name: example.com/review}]}", fake.Refused("SchedulingGated", "blocked by gates"))
		}, []string{"as SchedulingGated", "example.com/review, on 1 pod", "remove spec.schedulingGates"}},
		"new": {func(s *scene) {
			s.Pod("train", 1, fmt.Sprintf("metadata: {creationTimestamp: %q}", fake.Ago(time.Second)))
		}, []string{"Pod train has waited 1s.", "no Gang object names it yet", "Ask again", "!doctor"}},
		"never seen": {func(s *scene) { s.Pod("train", 1) }, []string{"no Gang object names it yet", "has no lease", "muster doctor"}},
		"yet to have its turn": {func(s *scene) {
			lease(s, "11:59:59")
			waiting(s)
		}, []string{"has yet to say why it waits", "a leads", "Ask again", "!be running"}},
		"no leader": {func(s *scene) {
			lease(s, "11:55:00")
			waiting(s, fake.Waits("train", fake.NoRoom(1, 8)))
		}, []string{"no leader, so nothing starts; its lease was last renewed 5m ago", "muster doctor", adviceFor(fake.NoRoom(1, 8).Code())}},
		"no Gang CRD": {func(s *scene) {
			s.Gaps = []overview.Gap{{Resource: overview.Gangs, Cause: overview.NotInstalled}}
			s.Pod("train", 1, fake.Refused("QueueLimit", "its own words"))
		}, []string{"Pod train has waited 10m, as QueueLimit", "its own words", "the cluster has no CRD gangs.muster.dev", "apply the CRDs", "!Ask again"}},
		"no right to gangs": {func(s *scene) {
			s.Forbid(overview.Gangs)
			s.Pod("a", 1, ofJob, fake.Bound("n1", alone))
			s.Pod("b", 1, ofJob, fake.Bound("n2", alone))
		}, []string{"Pod a is running on n1", "Alike b", "you may not list gangs", "The role view has it"}},
		"no right to pods": {func(s *scene) {
			s.Forbid(overview.Pods, overview.Queues)
			s.Gang("train", v1alpha1.GangRunning, fake.Placed(2, 16))
		}, []string{"Gang train has been running", "2 pods with 16 GPUs Queue vision; its standing is unknown"}},
		"an image that cannot be pulled": {func(s *scene) {
			running(s, v1alpha1.GangStarting, "status: {phase: Pending, containerStatuses: [{state: {waiting: {reason: ImagePullBackOff, message: no such tag}}}]}")
		}, []string{"containers have yet to start", "pod a: ImagePullBackOff: no such tag"}},
		"as many pods as its minimum, and a role without one": {func(s *scene) {
			s.Gang("train", v1alpha1.GangRepairing, fake.Placed(2, 16), "pods: {missing: 1, failed: 1}")
		}, []string{"is below its minimum, and needs 1 more pod on nodes", "1 failed", "!2 of the 2"}},
		"kept on a drained node": {func(s *scene) {
			running(s, v1alpha1.GangRunning).DrainBlocked = &v1alpha1.Finding{Node: "n1", Message: "what keeps it"}
		}, []string{"Drain of node n1: what keeps it"}},
		"on a silent node": {func(s *scene) {
			s.Node("n1", 8, fmt.Sprintf("status: {conditions: [{type: Ready, status: Unknown, lastTransitionTime: %q}]}", fake.Ago(20*time.Second)))
			running(s, v1alpha1.GangRunning)
		}, []string{"has lost contact with its pods on n1", "has been unreachable for 20s", "after a minute by default", "!has been running", "!control plane"}},
		"a StatefulSet with a volume on a silent node": {func(s *scene) {
			s.Node("n1", 8, "status: {conditions: [{type: Ready, status: Unknown}]}")
			running(s, v1alpha1.GangRunning, fake.OwnedBy("apps/v1", "StatefulSet", "db"), "spec: {volumes: [{persistentVolumeClaim: {claimName: data}}]}")
		}, []string{"is not replaced until its node is known to be off", "!Muster replaces"}},
		"on a silent node, to a tenant": {func(s *scene) {
			s.Forbid(overview.Nodes)
			running(s, v1alpha1.GangRunning, `status: {conditions: [{type: Ready, status: "False"}, {type: ContainersReady, status: "True"}]}`)
		}, []string{"has lost contact with its pods on n1"}},
		"failed pods of a Job that backs off": {func(s *scene) {
			job(s, "spec: {}")
			s.Pod("a", 1, ofJob, fake.Bound("n1", alone), "status: {phase: Failed, reason: OutOfMemory}")
			s.Gang("train", v1alpha1.GangIncomplete, fake.Members("a"), fake.Waits("train", explain.AwaitingNewPods{}),
				fmt.Sprintf("attempts: [{start: %q, end: %q, ended: Failed}]", fake.Ago(time.Hour), fake.Ago(5*time.Second)))
		}, []string{"lost its pods to a failure 5s ago, and its controller has yet to replace them", "pod a: OutOfMemory", adviceFor(explain.AwaitingNewPods{}.Code()), "!train failed"}},
		"waiting for a node to be fenced": {func(s *scene) {
			running(s, v1alpha1.GangEvicting).Notice = &v1alpha1.Eviction{Reason: reasons.NeedsFencing, Message: "the command", Time: metav1.NewTime(fake.Now.Add(time.Minute))}
		}, []string{"cannot restart until a lost node is known to be off", "the command", explain.AdviseEviction(reasons.NeedsFencing)[0], "!checkpoint-done"}},
		"evicted from a lost node, where its pod cannot stop": {func(s *scene) {
			lost := lastNight
			lost.Reason = reasons.NeedsFencing
			s.Gang("train", v1alpha1.GangIncomplete, "pods: {terminating: 1}", fake.EndedBy(lost))
		}, []string{"cannot restart until a lost node is known to be off", "!being deleted"}},
		"evicted, with a pod that does not stop": {func(s *scene) {
			s.Gang("train", v1alpha1.GangIncomplete, "pods: {terminating: 1}", fake.EndedBy(lastNight))
		}, []string{"was evicted 9h ago, and its pods are past their grace period"}},
		"under notice": {func(s *scene) {
			running(s, v1alpha1.GangEvicting).Notice = new(fake.Eviction("train", -4*time.Minute, explain.Preempted{}, "a"))
		}, []string{"under notice, as Preempted: it is evicted within 4m, by 2030-01-01T12:04:00Z", "speech/asr", "checkpoint-done", preemptedAdvice, "!Evicted"}},
		"evicted last night, and only its object is left": {func(s *scene) {
			s.Blind = true
			s.Gang("train", v1alpha1.GangFailed, fake.EndedBy(lastNight))
		}, []string{"Gang train was evicted 9h ago, and has no pods now", "from n1: 2 pods, as Preempted: " + lastNight.Message, "submit it again", preemptedAdvice}},
		"by the name of a pod that it lost last night": {func(s *scene) {
			s.asked = handle{podKind, "train-b2c4d"}
			s.Gang("train", v1alpha1.GangRunning, fake.Placed(2, 16), fake.Lost(lastNight))
		}, []string{"Gang train has been running", "Evicted 9h ago", lastNight.Message}},
		"by the name of a Job that has been deleted": {func(s *scene) {
			s.asked = handle{jobKind, "monday"}
			s.Gang("train", v1alpha1.GangFailed, fake.OfJob("monday", "monday"), fake.EndedBy(lastNight))
		}, []string{"Gang train was evicted 9h ago"}},
		"by the name of its CronJob": {func(s *scene) {
			s.Workload("batch/v1", "CronJob", "train", "", `spec: {schedule: "0 2 * * *"}`)
			s.Gang("train-31557720", v1alpha1.GangFailed, fake.OfJob("train-31557720", "x"), fake.EndedBy(lastNight))
			s.Gang("train-2", v1alpha1.GangRunning, fake.OfJob("train-2", "y"))
		}, []string{"Gang train-31557720 was evicted 9h ago", "!train-2"}},
		"evicted, with no new pods yet": {func(s *scene) {
			job(s, "spec: {}")
			s.Gang("train", v1alpha1.GangIncomplete, fake.OfJob("train", "train"), fake.EndedBy(lastNight), fake.Waits("train", explain.AwaitingNewPods{}))
		}, []string{"Gang train was evicted 9h ago", lastNight.Message, adviceFor(explain.AwaitingNewPods{}.Code()), preemptedAdvice, "!submit it again"}},
		"evicted last night, and since finished": {func(s *scene) {
			job(s, ended("Complete"))
			s.Gang("train", v1alpha1.GangSucceeded, fake.OfJob("train", "train"), fake.Lost(lastNight))
		}, []string{"Job train finished 3m ago", "Evicted 9h ago", lastNight.Message}},
		"a recreated Job": {func(s *scene) {
			recreated(s)
			running(s, v1alpha1.GangRunning, ofJob)
		}, []string{"Gang train has been running", "another gang of this name ended 9h ago", "!Evicted", "!Preempted"}},
		"a recreated Job with no pods yet": {recreated, []string{"Job train has no pods", "another gang of this name ended 9h ago", "!Preempted"}},
		"a recreated Job, in full": {func(s *scene) {
			recreated(s)
			s.wide = true
		}, []string{"Job train has no pods", "Earlier: Gang train was evicted 9h ago", lastNight.Message}},
		"suspended, with an old pod": {func(s *scene) {
			job(s, "spec: {suspend: true}")
			s.Pod("a", 1, ofJob, fake.Bound("n1", alone), "status: {phase: Failed}")
		}, []string{"Job train is suspended", "Set suspend to false"}},
		"suspended, for a user who cannot read the Job": {func(s *scene) {
			s.Blind = true
			s.Gang("train", v1alpha1.GangSuspended, fake.EndedBy(lastNight))
		}, []string{"Gang train has had no pods", "suspended or scaled to 0", "Evicted 9h ago", "!submit it again"}},
		"suspended for Kueue": {func(s *scene) {
			s.Workload("kubeflow.org/v1", "PyTorchJob", "train", "labels: {kueue.x-k8s.io/queue-name: q}", "spec: {runPolicy: {suspend: true}}")
		}, []string{"PyTorchJob train is suspended", "If Kueue runs here"}},
		"scaled to zero": {func(s *scene) { s.Workload("apps/v1", "Deployment", "train", "", "spec: {replicas: 0}") }, []string{"Deployment train is scaled to 0"}},
		"finished":       {func(s *scene) { job(s, ended("Complete")) }, []string{"Job train finished 3m ago."}},
		"failed": {func(s *scene) {
			job(s, ended("Failed"))
			s.Pod("a", 1, ofJob, fake.Bound("n1", alone), "status: {phase: Failed, containerStatuses: [{name: main, state: {terminated: {reason: OOMKilled, exitCode: 137}}}]}")
		}, []string{"Job train failed 3m ago.", "too many tries", "pod a: OOMKilled: container main exited with 137"}},
		"admission refuses the pods of a Job below": {func(s *scene) {
			s.Workload("jobset.x-k8s.io/v1alpha2", "JobSet", "train", "", "spec: {}")
			s.Workload("batch/v1", "Job", "inner", fake.Owner("jobset.x-k8s.io/v1alpha2", "JobSet", "train"), "spec: {}")
			s.refuseCreation("batch/v1", "Job", "inner", time.Minute, "violates PodSecurity")
			s.refuseCreation("batch/v1", "Job", "train", 0, "an earlier job's")
		}, []string{"JobSet train cannot create its pods", "violates PodSecurity", "The API server refuses"}},
		"only an event tells a tenant": {func(s *scene) {
			s.Blind = true
			s.refuseCreation("apps/v1", "ReplicaSet", "train-5d4f8b7c9", time.Minute, overQuota)
		}, []string{"ReplicaSet train-5d4f8b7c9 cannot create its pods", "A ResourceQuota"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := &scene{Cluster: fake.New(t)}
			test.build(s)
			inOrder(t, s.why(t), test.want)
		})
	}
}

// inOrder looks for parts of a text, with runs of spaces as one. One that starts with ! must be absent.
func inOrder(t *testing.T, text string, wants []string) {
	t.Helper()
	rest := strings.Join(strings.Fields(text), " ")
	for _, want := range wants {
		absent, negated := strings.CutPrefix(want, "!")
		found := !strings.Contains(text, absent)
		if !negated {
			_, rest, found = strings.Cut(rest, want)
		}
		if !found {
			t.Fatalf("want %q in:\n%s", want, text)
		}
	}
}

func TestReadTarget(t *testing.T) {
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{{Version: "v1"}})
	mapper.Add(schema.GroupVersionKind{Version: "v1", Kind: "Node"}, meta.RESTScopeRoot)
	mapper.Add(schema.GroupVersionKind{Group: "batch", Version: "v1", Kind: "Job"}, meta.RESTScopeNamespace)
	for typed, want := range map[string]string{
		"train": "home  train", "job/train": "home Job train", "Jobs.batch/train": "home Job train", "job.v1.batch train": "home Job train", "gang/train": "home gang train", "gang.muster.dev/train": "home gang train",
		"vision/train": "vision  train", "gang vision/train": "vision gang train", "gang job/train": "job gang train",
		"node/n1": "a Node is no job", "my train": `the cluster has no kind "my"`, "job/": "a name has 1 to 253 characters, and this has 0", "jobs.ai/train": `"jobs.ai" is neither a kind`,
	} {
		namespace, wanted, err := readTarget(mapper, "home", strings.Fields(typed))
		got := namespace + " " + wanted.kind.Kind + " " + wanted.name
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: %s, want %s", typed, got, want)
		}
	}
}

func TestDidYouMean(t *testing.T) {
	for typed, want := range map[string]string{"trian": "train", "TRAIN": "train or train-large", "serv": "serving", "x": "", "notebook": ""} {
		if want != "" {
			want = "; did you mean " + want + "?"
		}
		if got := didYouMean(typed, []string{"train-large", "train", "train", "serving", "a"}); got != want {
			t.Errorf("%s: %q, want %q", typed, got, want)
		}
	}
}
