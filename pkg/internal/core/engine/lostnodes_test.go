package engine

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
)

// deadNode has a gang on n0 and n1, of which n0 has just gone silent.
func deadNode(t *testing.T, nodes int, gang jobSpec) *world {
	w := withQueues(t, nodes)
	w.staysUntilForced = func(p *corev1.Pod) bool { return w.nodes[nodeOf(p)].Readiness.State != event.Ready }
	w.submit(gang)
	w.expectOn(gang.name, "n0 n1")
	w.setReadiness(event.Unreachable, "n0")
	return w
}

func nodeOf(p *corev1.Pod) types.NodeName { return types.NodeName(p.Spec.NodeName) }

func TestLostMemberIsReplacedAfterAMinute(t *testing.T) {
	w := deadNode(t, 3, job("train", 2, 8).asJob())
	w.run(40 * time.Second)
	w.crash() // A new leader goes by the node's own time.
	w.run(20*time.Second - time.Millisecond)
	w.expectEvicted("")
	w.run(time.Millisecond)
	w.expectLastEviction("NodeLost: gang train has lost node n0, which has stopped responding, so pod train-0 is replaced")
	w.expectOn("train", "n2 n1")
	w.setReadiness(event.Ready, "n0")
	w.submit(job("next", 1, 8))
	w.expectOn("next", "n0")
	w.expectEvicted("train-0")
}

func TestNodeThatAnswersInTimeLosesNothing(t *testing.T) {
	w := deadNode(t, 3, job("train", 2, 8).asJob())
	w.run(59 * time.Second)
	w.setReadiness(event.Ready, "n0")
	w.run(time.Hour)
	w.expectEvicted("")
}

func TestLostMemberIsReplacedAtItsQueuesLimit(t *testing.T) {
	w := deadNode(t, 3, job("train", 2, 8).asJob())
	w.setQueue("default", "limit: {gpu: 16}")
	w.run(time.Minute)
	w.expectOn("train", "n2 n1")
}

func TestSurvivorsAreEvictedWhereNoNodeIsSpare(t *testing.T) {
	w := deadNode(t, 2, job("train", 2, 8).asJob())
	w.run(time.Minute + repairTimeout)
	w.expectEvicted("train-0 train-1")
	w.expectRunning("train=0")
}

func TestDeletionThatASilentNodeCannotFinishIsForced(t *testing.T) {
	for state, after := range map[event.NodeState]time.Duration{event.Unreachable: time.Minute, event.NotReady: 30*time.Second + overdueAfter} {
		w := deadNode(t, 3, job("train", 2, 8).asJob())
		w.setReadiness(state, "n0")
		w.recreates = false
		w.terminate("train-0")
		w.run(after - time.Second)
		w.expectEvicted("")
		w.run(time.Second)
		w.expectEvicted("train-0")
		w.expectOn("train", "n1")
	}
}

func TestStatefulPodWithAVolumeIsNotForcedOff(t *testing.T) {
	withVolume := job("db", 2, 8).controlledBy("apps/v1", "StatefulSet").edit(func(p *corev1.Pod) {
		if p.Name == "db-0" {
			p.Spec.Volumes = []corev1.Volume{{Name: "n0", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}}}
		}
	})
	w := deadNode(t, 3, withVolume)
	w.run(time.Minute)
	w.expectEvicted("db-0 db-1")
	for range 2 {
		w.run(time.Hour)
		w.expectOn("db", "n0")
		w.expectSays("db", "NeedsFencing", "kubectl taint node n0 node.kubernetes.io/out-of-service=nodeshutdown:NoExecute")
		w.crash()
	}
	w.remove("db-0")
	w.submit(job("db", 1, 8).size(2).controlledBy("apps/v1", "StatefulSet"))
	w.expectRunning("db=2")
}

func TestManySilentNodesLoseNothing(t *testing.T) {
	w := withQueues(t, 6)
	for i := range 20 {
		w.node(fmt.Sprint("cpu", i), 0)
	}
	for i := range 3 {
		w.submit(at(fmt.Sprint("n", i), job(fmt.Sprint("j", i), 1, 8).asJob().with(keys.ReadyTimeout, "5m")))
	}
	w.setReadiness(event.Unreachable, "n0")
	w.run(20 * time.Second)
	w.setReadiness(event.Unreachable, "n1", "n2")
	w.run(time.Hour)
	w.expectEvicted("")
	if len(w.nodeReports) != 3 || w.nodeReports[0].Reason != reasons.ManyNodesSilent {
		t.Errorf("the nodes were told %v", w.nodeReports)
	}
	w.report(containerRuns, "j1-0", "j2-0")
	w.setReadiness(event.Ready, "n1", "n2")
	w.run(59 * time.Second)
	w.expectEvicted("")
	w.run(time.Second)
	w.expectEvicted("j0-0")
}

func TestWhatALostNodeKeeps(t *testing.T) {
	w := withQueues(t, 3)
	w.submit(job("bare", 1, 4).without(keys.Gang), job("paused", 1, 4).asJob())
	w.events = append(w.events, event.Paused(true))
	w.setReadiness(event.Unreachable, "n0")
	w.run(time.Hour)
	w.expectEvicted("")
	w.events = append(w.events, event.Paused(false))
	w.run(0)
	w.expectEvicted("paused-0")
	w.expectOn("paused", "n1")
}

func TestRejectedWorkloadMovesOn(t *testing.T) {
	w := withQueues(t, 3)
	w.submit(job("llm", 2, 8).asJob())
	w.reject("TopologyAffinityError", "llm-0")
	w.run(0)
	w.expectOn("llm", "n2 n1")
	w.submit(job("other", 1, 8))
	w.expectOn("other", "n0")
}

func TestOnlyNodeIsTriedAgainAfterAGrowingBackOff(t *testing.T) {
	w := withQueues(t, 1)
	w.submit(job("llm", 1, 8).asJob())
	for _, wait := range []time.Duration{30 * time.Second, time.Minute, 2 * time.Minute} {
		w.reject("UnexpectedAdmissionError", "llm-0")
		w.run(wait - time.Second)
		w.expectRunning("llm=0")
		w.expectSays("llm", "Unschedulable", "backed off after rejecting one of its pods")
		w.run(time.Second)
		w.expectRunning("llm=1")
	}
}

func TestNodeThatFailsGangAfterGang(t *testing.T) {
	for reason, closes := range map[string]bool{"UnexpectedAdmissionError": true, "SysctlForbidden": false} {
		w := withQueues(t, 2)
		for i := range 3 {
			name := fmt.Sprint("g", i)
			w.submit(at("n0", job(name, 1, 8).asJob()))
			w.reject(reason, name+"-0")
			w.remove(name + "-0")
			w.run(time.Second)
		}
		w.submit(job("first", 1, 8), job("second", 1, 8))
		w.expectOn("first", "n1")
		if closes {
			w.expectSays("second", "Unschedulable", "backed off after rejecting several workloads")
			w.run(30 * time.Second)
		}
		w.expectOn("second", "n0")
	}
}
