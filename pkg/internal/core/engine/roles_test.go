package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/event"
	"github.com/muster-scheduler/muster/pkg/internal/core/workload"
)

// jobSetOfThree creates a JobSet with a stated size, and describes the pods of its roles. The last role's template has that content.
func jobSetOfThree(o *ownedWorld, last string) func(role string) jobSpec {
	o.put("jobset.x-k8s.io/v1alpha2", "JobSet", "llm", `annotations: {muster.dev/gang-size: "3"}`, fmt.Sprintf(`spec: {replicatedJobs: [
  {name: a, template: {spec: {parallelism: 2, template: {}}}}, {name: b, template: {spec: {parallelism: 2, template: {}}}},
  {name: c, template: {spec: {parallelism: 2, template: {%s}}}}]}`, last))
	return func(role string) jobSpec {
		return o.podsOf("llm", role, 2).labelled("jobset.sigs.k8s.io/replicatedjob-name", role).role(role, 1)
	}
}

func TestGangWaitsForEveryRoleThatIsShown(t *testing.T) {
	for name, declare := range map[string]func(o *ownedWorld) func(role string) jobSpec{
		"by a JobSet": func(o *ownedWorld) func(string) jobSpec { return jobSetOfThree(o, "") },
		"by a TFJob with minAvailable": func(o *ownedWorld) func(string) jobSpec {
			o.put("kubeflow.org/v1", "TFJob", "llm", "", "spec: {runPolicy: {schedulingPolicy: {minAvailable: 3}}, tfReplicaSpecs: {A: {replicas: 2}, B: {replicas: 2}, C: {replicas: 2}}}")
			return func(role string) jobSpec {
				return o.podsOf("llm", role, 2).labelled("training.kubeflow.org/replica-type", role)
			}
		},
		"by a RayCluster": func(o *ownedWorld) func(string) jobSpec {
			o.put("ray.io/v1", "RayCluster", "llm", `annotations: {muster.dev/gang-size: "3"}`, "spec: {workerGroupSpecs: [{groupName: b, replicas: 2}, {groupName: c, replicas: 2}]}")
			return func(role string) jobSpec {
				duty := map[bool]string{true: "head", false: "worker"}[role == "a"]
				return o.podsOf("llm", role, 2).labelled("ray.io/node-type", duty).labelled("ray.io/group", role)
			}
		},
		"by a PodGroup, under a stated size": func(o *ownedWorld) func(string) jobSpec {
			o.put("scheduling.volcano.sh/v1beta1", "PodGroup", "llm", "", "spec: {minMember: 3, minTaskMember: {a: 1, b: 1, c: 1}}")
			return func(role string) jobSpec {
				return job(role, 2, 8).without(keys.Gang).size(3).with("scheduling.k8s.io/group-name", "llm").with("volcano.sh/task-spec", role)
			}
		},
		"by a PodGroup, to pods with Muster's key": func(o *ownedWorld) func(string) jobSpec {
			o.put("scheduling.volcano.sh/v1beta1", "PodGroup", "llm", "", "spec: {minMember: 3, minTaskMember: {a: 1, b: 1, c: 1}}")
			return func(role string) jobSpec {
				return singles(role, 2, 8).with("scheduling.k8s.io/group-name", "llm").with(keys.Role, role)
			}
		},
		"by a Job that has no pod yet": func(o *ownedWorld) func(string) jobSpec {
			o.events = append(o.events, event.JobSeen{UID: "c", Name: "c", Gang: workload.GangID{Namespace: "team", Name: "llm"}, Role: "c", Pods: 2, Awaited: true, Scheduler: keys.SchedulerName})
			return func(role string) jobSpec { return o.batchJob(role, 2).inGang("llm", 3).role(role, 1) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := withOwners(withQueues(t, 6))
			pods := declare(o)
			o.start(pods("a"), pods("b"))
			o.run(time.Hour)
			o.expectRunning("a=0 b=0")
			o.expectSays("llm", "WaitingForMembers", "of role c")
			o.start(pods("c"))
			o.expectRunning("a=2 b=2 c=2")
		})
	}
}

func TestGangDoesNotWaitForARoleThatWouldNotJoin(t *testing.T) {
	for _, template := range []string{"spec: {schedulerName: other}", "metadata: {labels: {muster.dev/gang: other}}", `metadata: {labels: {muster.dev/gang: "false"}}`} {
		o := withOwners(withQueues(t, 4))
		pods := jobSetOfThree(o, template)
		o.start(pods("a"), pods("b"))
		o.run(furtherRoleWithin)
		o.expectRunning("a=2 b=2")
	}
}

func TestGangWaitsAMomentForARoleThatItsSizesLeaveAPlaceFor(t *testing.T) {
	w := withQueues(t, 4)
	w.submit(job("a", 2, 8).inGang("llm", 3).role("a", 1), job("b", 2, 8).inGang("llm", 3).role("b", 1))
	w.expectWhy("llm", "WaitingForMembers: gang llm has roles that make up 2 of its 3 pods, and waits until 2030-01-01T00:00:10Z for another")
	w.run(furtherRoleWithin)
	w.expectRunning("a=2 b=2")
}
