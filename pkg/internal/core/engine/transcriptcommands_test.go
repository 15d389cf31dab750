package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/policy"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
	"github.com/muster-scheduler/muster/pkg/internal/lab/hardware"
)

// script carries out the commands of one transcript. It also plays the kubelets, and the controllers of the workloads.
type script struct {
	*world
	output *recorder
	jobs   map[string]jobSpec
	// nextBeat is zero until a command has spoken for the node agents.
	nextBeat time.Time
}

// commands are described in testdata/README.md.
var commands = map[string]func(*script, arguments){
	"nodes":           (*script).addNodes,
	"queue":           (*script).declareQueue,
	"budget":          func(s *script, a arguments) { s.allowDisruptions(a.number("allowed", 0)) },
	"submit":          (*script).submitJob,
	"create":          (*script).createMembers,
	"delete":          (*script).deleteNamed,
	"finish":          (*script).finishJob,
	"fail":            (*script).failJob,
	"suspend":         (*script).suspendJob,
	"unsuspend":       (*script).unsuspendJob,
	"checkpoint-done": func(s *script, a arguments) { s.answer(s.podNames(a.words...)...) },
	"gpu-activity":    (*script).reportActivity,
	"gpu-health":      (*script).reportHealth,
	"node-silent":     func(s *script, a arguments) { s.setReadiness(event.Unreachable, a.words...) },
	"drain":           func(s *script, a arguments) { s.service(a.word(0), a.duration(a.take("in", "0s")), 0) },
	"undrain":         func(s *script, a arguments) { s.setWindow(a.word(0), maintenance.Window{}) },
	"pause-evictions": func(s *script, _ arguments) { s.set(event.Paused(true)) },
	"allow-evictions": func(s *script, _ arguments) { s.set(event.Paused(false)) },
	"hold":            func(s *script, a arguments) { s.hold(a.word(0)) },
	"resume":          func(s *script, a arguments) { s.resume(a.word(0)) },
	"prioritize":      func(s *script, a arguments) { s.prioritize(a.word(0), int32(a.integer(a.word(1)))) },
	"book":            (*script).makeBooking,
	"other-preempts":  (*script).preemptElsewhere,
	"other-allocates": (*script).allocateElsewhere,
	"restart-leader":  (*script).restartLeader,
	"advance":         func(s *script, a arguments) { s.advance(a.duration(a.word(0)) - commandTakes) },
	"history":         func(s *script, a arguments) { s.output.history(a.word(0)) },
}

// These keep what a command causes in that command's own output.
const (
	commandTakes = publishedWithin
	// endConfirmedWithin is added for the end of a job, since a Gang waits a moment for more pods before it says so.
	endConfirmedWithin = 3 * time.Second
)

func newScript(t *testing.T) *script {
	w := newWorld(t)
	s := &script{world: w, output: newRecorder(w, holdKinds(t)), jobs: map[string]jobSpec{}}
	w.profiles, w.options = profiles{keys.SchedulerName: policy.DefaultProfile}, policy.DefaultOptions
	w.options.PublishGangs, w.options.Features = true, allFeatures
	w.recreates, w.ownersLive = true, true
	w.staysUntilForced = func(p *corev1.Pod) bool { return w.nodes[nodeOf(p)].Readiness.State != event.Ready }
	w.crash()
	w.onStep = func() {
		s.output.beforeStep()
		s.playKubelets()
	}
	w.onAction = func(a action.Action) {
		s.output.action(a)
		if check, ok := a.(action.CheckOwner); ok && s.hasEnded(check.Owner.UID) {
			w.events = append(w.events, event.OwnerGone{Gang: check.Gang})
		}
	}
	return s
}

func (s *script) execute(t *testing.T, d *datadriven.TestData) string {
	s.t = t
	command, known := commands[d.Cmd]
	if !known {
		d.Fatalf(t, "%s is not one of %v", d.Cmd, slices.Sorted(maps.Keys(commands)))
	}
	args := readArguments(t, d)
	command(s, args)
	if len(args.named) > 0 {
		d.Fatalf(t, "%s does not take %v", d.Cmd, args.named)
	}
	s.advance(commandTakes)
	return s.output.take()
}

func (s *script) advance(duration time.Duration) {
	end := s.now.Add(duration)
	for !s.nextBeat.IsZero() && !s.nextBeat.After(end) {
		s.run(s.nextBeat.Sub(s.now))
		s.beat()
		s.nextBeat = s.now.Add(beatEvery)
	}
	s.run(end.Sub(s.now))
}

func (s *script) hasEnded(workload types.UID) bool {
	_, ended := s.outcomes[workload]
	return ended
}

// playKubelets has the kubelets report on the pods that are new to them.
func (s *script) playKubelets() {
	for _, name := range slices.Sorted(maps.Keys(s.pods)) {
		pod := s.pods[name]
		if !holdsNode(pod) || len(pod.Status.ContainerStatuses) > 0 {
			continue
		}
		status := containerRuns
		switch pod.Spec.Containers[0].Image {
		case "missing":
			status = imageNeverPulls
		case "crashing":
			now := metav1.NewTime(s.now)
			status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
			status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, StartedAt: now, FinishedAt: now}
			status.RestartCount = 1
		}
		status.Name = "main"
		s.report(status, name)
		if status.State.Running != nil {
			s.start(name)
		}
	}
}

func (s *script) addNodes(a arguments) {
	count, perLeaf, withClaims := a.number("count", 1), a.number("per-leaf", 1000), a.take("dra", "false") == "true"
	for range count {
		i := len(s.nodes)
		name, labels := fmt.Sprint("n", i), []string{leaf, fmt.Sprint("leaf", i/perLeaf)}
		if withClaims {
			s.machine(hardware.Machine{Node: name, Model: hardware.H100, Mode: hardware.Whole}, false, labels...)
		} else {
			s.node(name, 8, labels...)
		}
	}
}

func (s *script) declareQueue(a arguments) {
	s.setQueue(a.word(0), strings.ReplaceAll(a.input, "\n", ", "))
}

func (s *script) makeBooking(a arguments) {
	s.book(a.word(0), a.duration(a.take("in", "0s")), strings.ReplaceAll(a.input, "\n", ", "))
}

// podKeys may be given to submit, without their prefix.
var podKeys = []keys.Key{
	keys.GangSize, keys.Queue, keys.Runtime, keys.Preemptible, keys.CheckpointTimeout, keys.ReadyTimeout,
	keys.TopologyRequired, keys.TopologyPreferred, keys.SegmentSize, keys.SegmentTopology, keys.User, keys.TimeLimit,
}

func (s *script) submitJob(a arguments) {
	name, pods, gpus := a.word(0), a.number("pods", 1), a.number("gpus", 8)
	j := job(name, pods, gpus)
	if a.take("dra", "false") == "true" {
		j = job(name, pods, 0).claiming(fmt.Sprint("count: ", gpus))
	}
	image := a.take("image", "sound")
	j = j.asJob().priority(int32(a.number("priority", 0))).cpus(a.number("cpus", 1)).edit(func(p *corev1.Pod) {
		p.Spec.Containers[0].Name, p.Spec.Containers[0].Image = "main", image
	})
	for _, key := range podKeys {
		if value := a.take(strings.TrimPrefix(string(key), keys.Prefix), ""); value != "" {
			j = j.with(key, cmp.Or(map[string]string{"leaf": leaf}[value], value))
		}
	}
	if node := a.take("node", ""); node != "" {
		j = at(node, j)
	}
	if node := a.take("volume-on", ""); node != "" {
		j = j.controlledBy("apps/v1", "StatefulSet").edit(func(p *corev1.Pod) {
			if p.Name == name+"-0" {
				p.Spec.Volumes = []corev1.Volume{{Name: node, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}}}
			}
		})
	}
	s.jobs[name] = j
	for i := range a.number("created", pods) {
		s.create(j.pod(i))
	}
}

func (s *script) createMembers(a arguments) {
	for _, pod := range a.words {
		name, index, _ := strings.Cut(pod, "-")
		j, submitted := s.jobs[name]
		if !submitted || s.pods[pod] != nil {
			a.fail("%s is not a missing pod of a job", pod)
		}
		s.create(j.pod(a.integer(index)))
	}
}

// podNames takes the names of pods and of jobs.
func (s *script) podNames(names ...string) (pods []string) {
	for _, pod := range s.named(names...) {
		pods = append(pods, pod.Name)
	}
	if len(pods) == 0 {
		s.t.Fatalf("there are no pods of %v", names)
	}
	return pods
}

func (s *script) deleteNamed(a arguments) {
	for _, name := range a.words {
		if _, isJob := s.jobs[name]; isJob {
			s.outcomes[types.UID(name)] = ""
		}
	}
	s.remove(s.podNames(a.words...)...)
	if s.hasEnded(types.UID(a.word(0))) {
		s.advance(endConfirmedWithin)
	}
}

func (s *script) finishJob(a arguments) {
	s.outcomes[types.UID(a.word(0))] = v1alpha1.GangSucceeded
	s.succeed(s.podNames(a.word(0))...)
	s.advance(endConfirmedWithin)
}

func (s *script) failJob(a arguments) {
	s.outcomes[types.UID(a.word(0))] = v1alpha1.GangFailed
	for _, name := range s.podNames(a.word(0)) {
		crashed := event.PodCrashed{Pod: workload.Member(s.pods[name]), Crash: workload.Crash{Container: "main", ExitCode: 1}}
		s.events = append(s.events, crashed)
		s.remove(name)
	}
	s.advance(endConfirmedWithin)
}

func (s *script) suspendJob(a arguments) {
	s.outcomes[types.UID(a.word(0))] = v1alpha1.GangSuspended
	s.remove(s.podNames(a.word(0))...)
	s.advance(endConfirmedWithin)
}

func (s *script) unsuspendJob(a arguments) {
	delete(s.outcomes, types.UID(a.word(0)))
	job := s.jobs[a.word(0)]
	for i := range job.pods {
		s.create(job.pod(i))
	}
}

func (s *script) reportActivity(a arguments) {
	activity, known := map[string]v1alpha1.PodActivity{"Idle": idling, "Busy": busy}[a.word(1)]
	if !known {
		a.fail("%s is neither Idle nor Busy", a.word(1))
	}
	s.doing(activity, s.podNames(a.word(0))...)
	s.beat()
	s.nextBeat = s.now.Add(beatEvery)
}

func (s *script) reportHealth(a arguments) {
	health := v1alpha1.Health{State: v1alpha1.HealthState(a.word(1)), Reason: "Xid 79"}
	if a.take("contained", "false") == "true" {
		health.Reason, health.Contained = "Xid 94", true
	}
	s.setHealth(types.NodeName(a.word(0)), a.number("gpu", 0), health, strings.Fields(a.take("used-by", ""))...)
	s.nextBeat = s.now.Add(beatEvery)
}

// preemptElsewhere has the default scheduler take a pod's node for a pod of its own.
func (s *script) preemptElsewhere(a arguments) {
	victim := s.pods[s.podNames(a.word(0))[0]]
	s.pendElsewhere(nodeOf(victim))
	s.setCondition(victim, corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonPreemptionByScheduler, Message: "default-scheduler: preempting",
	})
	s.terminate(victim.Name)
}

// allocateElsewhere has the default scheduler give a pod's devices to a pod of its own too.
func (s *script) allocateElsewhere(a arguments) {
	ours := s.pods[s.podNames(a.word(0))[0]]
	theirs := job("theirs", 1, 0).claiming("count: 1").sharing("twin").pod(0)
	theirs.Spec.SchedulerName, theirs.Spec.NodeName = corev1.DefaultSchedulerName, ours.Spec.NodeName
	twin := s.newClaim("twin", exactly("count: 1"))
	twin.Status.Allocation = s.claims[*ours.Spec.ResourceClaims[0].ResourceClaimName].Status.Allocation.DeepCopy()
	s.store(twin)
	s.create(theirs)
}

func (s *script) restartLeader(a arguments) {
	s.options.Consolidate = a.take("consolidate", "false") == "true"
	s.options.TaintHeldNodes = a.take("taint-held-nodes", "false") == "true"
	if victim := a.take("after-evicting", ""); victim != "" {
		// A leader marks all of a gang before it deletes any.
		gang, _, _ := strings.Cut(victim, "-")
		for _, name := range s.podNames(gang) {
			s.setNotice(s.pods[name], s.now)
		}
		s.terminate(victim)
	}
	s.output.forgetHolds()
	s.crash()
}

// arguments are those of one command: plain words, and name=value pairs.
type arguments struct {
	words []string
	// named has the pairs that the command has not yet taken.
	named map[string]string
	// input has the lines between the command and "----".
	input string
	fail  func(format string, args ...any)
}

func readArguments(t *testing.T, d *datadriven.TestData) arguments {
	a := arguments{named: map[string]string{}, input: d.Input, fail: func(format string, args ...any) { d.Fatalf(t, format, args...) }}
	for _, arg := range d.CmdArgs {
		if len(arg.Vals) == 0 {
			a.words = append(a.words, arg.Key)
		} else {
			a.named[arg.Key] = arg.Vals[0]
		}
	}
	return a
}

func (a arguments) word(i int) string {
	if i >= len(a.words) {
		a.fail("the command needs %d word(s) after it", i+1)
	}
	return a.words[i]
}

func (a arguments) take(name, otherwise string) string {
	defer delete(a.named, name)
	return cmp.Or(a.named[name], otherwise)
}

func (a arguments) number(name string, otherwise int) int {
	return a.integer(a.take(name, strconv.Itoa(otherwise)))
}

func (a arguments) integer(text string) int {
	value, err := strconv.Atoi(text)
	if err != nil {
		a.fail("%v", err)
	}
	return value
}

func (a arguments) duration(text string) time.Duration {
	value, err := time.ParseDuration(text)
	if err != nil {
		a.fail("%v", err)
	}
	return value
}
