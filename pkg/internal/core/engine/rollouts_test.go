package engine

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

// deployment plays the controllers of a Deployment named web, and of its ReplicaSets web-1, web-2 and so on.
type deployment struct {
	*ownedWorld
	replicas, maxSurge, maxUnavailable int
	// stopsIn is how long a pod takes to stop.
	stopsIn   time.Duration
	revisions []*replicaSet
	created   int
}

type replicaSet struct {
	name     string
	replicas int
	template func(jobSpec) jobSpec
}

// update gives the Deployment a new template.
func (d *deployment) update(template func(jobSpec) jobSpec) {
	d.revisions = append(d.revisions, &replicaSet{name: fmt.Sprint("web-", len(d.revisions)+1), template: template})
}

// resize is for a Deployment that has rolled out. Its controller scales the one active ReplicaSet before it looks at the template.
func (d *deployment) resize(replicas int) {
	d.replicas = replicas
	if len(d.revisions) > 0 {
		d.revisions[len(d.revisions)-1].replicas = replicas
	}
}

func (d *deployment) active(rs *replicaSet) (pods []*corev1.Pod, available int) {
	pods = slices.DeleteFunc(d.members(rs.name), func(p *corev1.Pod) bool { return p.DeletionTimestamp != nil })
	for _, pod := range pods {
		if holdsNode(pod) {
			available++
		}
	}
	return pods, available
}

// scale follows rolloutRolling in Kubernetes' pkg/controller/deployment.
func (d *deployment) scale() {
	latest, old := d.revisions[len(d.revisions)-1], d.revisions[:len(d.revisions)-1]
	var total, available int
	for _, rs := range d.revisions {
		_, count := d.active(rs)
		total, available = total+rs.replicas, available+count
	}
	if more := min(d.replicas+d.maxSurge-total, d.replicas-latest.replicas); more > 0 {
		latest.replicas += more
		return
	}
	_, updated := d.active(latest)
	least := d.replicas - d.maxUnavailable
	mayGo, spare := total-least-(latest.replicas-updated), available-least
	if mayGo <= 0 {
		return
	}
	for _, rs := range old {
		_, count := d.active(rs)
		unhealthy := min(mayGo, rs.replicas-count)
		healthy := max(0, min(spare, rs.replicas-unhealthy))
		rs.replicas, mayGo, spare = rs.replicas-unhealthy-healthy, mayGo-unhealthy, spare-healthy
	}
}

// reconcile makes one pass of each controller, and lets some time pass.
func (d *deployment) reconcile() {
	d.scale()
	d.put("apps/v1", "Deployment", "web", fmt.Sprintf(`annotations: {deployment.kubernetes.io/revision: "%d"}`, len(d.revisions)), "")
	for i, rs := range d.revisions {
		metadata := fmt.Sprintf(`annotations: {deployment.kubernetes.io/revision: "%d", deployment.kubernetes.io/desired-replicas: "%d"}, `, i+1, d.replicas)
		d.put("apps/v1", "ReplicaSet", rs.name, metadata+controllerEntry("apps/v1", "Deployment", "web"), fmt.Sprintf("spec: {replicas: %d}", rs.replicas))
	}
	for _, pod := range d.members("web") {
		if pod.DeletionTimestamp != nil && !pod.DeletionTimestamp.After(d.now) {
			d.remove(pod.Name)
		}
	}
	for _, rs := range d.revisions {
		pods, _ := d.active(rs)
		for range rs.replicas - len(pods) {
			d.created++
			d.createPods(rs.template(d.podsOf(rs.name, rs.name, 1).from(d.created)))
		}
		slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return len(b.Spec.NodeName) - len(a.Spec.NodeName) })
		for _, pod := range pods[min(rs.replicas, len(pods)):] {
			d.stop(pod, d.stopsIn)
		}
	}
	d.run(20 * time.Second)
}

// stop deletes a pod, which stays for that long if it has a node.
func (o *ownedWorld) stop(pod *corev1.Pod, grace time.Duration) {
	if !holdsNode(pod) {
		o.remove(pod.Name)
		return
	}
	o.terminate(pod.Name)
	pod.DeletionTimestamp.Time = o.now.Add(grace)
	o.events = o.events[:len(o.events)-1]
	o.announce(pod)
}

func (d *deployment) rolledOut() bool {
	_, available := d.active(d.revisions[len(d.revisions)-1])
	return available == d.replicas && len(d.members("web")) == d.replicas
}

func (d *deployment) roll(between func()) {
	d.t.Helper()
	for range 100 {
		d.reconcile()
		if d.rolledOut() {
			return
		}
		between()
	}
	d.t.Fatalf("the rollout hangs with %d of %d pods bound: %+v", len(d.where("web")), len(d.members("web")), d.why)
}

// declarations are the ways to make a Deployment of that many pods a gang.
var declarations = map[string]func(j jobSpec, size int) jobSpec{
	"true":          func(j jobSpec, _ int) jobSpec { return j.with(keys.Gang, "true") },
	"true and size": func(j jobSpec, size int) jobSpec { return j.inGang("true", size) },
	"size":          func(j jobSpec, size int) jobSpec { return j.size(size) },
	"name":          func(j jobSpec, _ int) jobSpec { return j.with(keys.Gang, "llm") },
	"name and size": func(j jobSpec, size int) jobSpec { return j.inGang("llm", size) },
	"another name":  func(j jobSpec, size int) jobSpec { return j.inGang("other", size) },
	"other keys": func(j jobSpec, size int) jobSpec {
		return j.inGang("llm", size).with(keys.GPULinks, "preferred").with(keys.ReadyTimeout, "2h")
	},
	"third keys": func(j jobSpec, size int) jobSpec { return j.inGang("llm", size).with(keys.ReadyTimeout, "3h") },
	"Volcano": func(j jobSpec, size int) jobSpec {
		return j.with("scheduling.volcano.sh/group-min-member", fmt.Sprint(size))
	},
	"PodGroup": func(j jobSpec, _ int) jobSpec { return j.labelled("scheduling.x-k8s.io/pod-group", "group") },
}

func TestRollingUpdatesEndAndLeaveAGang(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		replicas := rapid.IntRange(2, 4).Draw(t, "replicas")
		d := &deployment{replicas: replicas, maxUnavailable: rapid.IntRange(0, 2).Draw(t, "maxUnavailable")}
		least := max(0, 1-d.maxUnavailable) // Kubernetes needs one of the two, and without room for a surge pod no scheduler could go on.
		d.maxSurge = rapid.IntRange(least, replicas).Draw(t, "maxSurge")
		d.stopsIn = rapid.SampledFrom([]time.Duration{time.Second, repairTimeout + time.Minute}).Draw(t, "stopsIn")
		d.ownedWorld = withOwners(newWorld(t).fleet(1, 1, replicas+rapid.IntRange(least, 2).Draw(t, "spare nodes")))
		var declare func(jobSpec, int) jobSpec
		for i := range 3 {
			// The second update may have more replicas than the first, and the third fewer than the second.
			size := replicas
			if i != 1 {
				size = rapid.IntRange(2, replicas).Draw(t, "size")
			}
			d.resize(size)
			d.put("scheduling.x-k8s.io/v1alpha1", "PodGroup", "group", "", fmt.Sprintf("spec: {minMember: %d}", size))
			if i == 0 || rapid.Bool().Draw(t, "declared anew") {
				declare = declarations[rapid.SampledFrom(slices.Sorted(maps.Keys(declarations))).Draw(t, "declaration")]
			}
			template := declare
			d.update(func(j jobSpec) jobSpec { return template(j, size) })
			d.roll(func() {
				if rapid.IntRange(0, 9).Draw(t, "crash") == 9 {
					d.crash()
				}
			})
		}
		d.run(2 * repairTimeout)
		d.expectEvicted("")
		for _, pod := range d.members("web")[1:] {
			d.remove(pod.Name)
		}
		d.run(repairTimeout + time.Second)
		d.expectRunning("web=0")
		checkEmpty(t, d.engine)
	})
}

func gangOfThree(j jobSpec) jobSpec { return j.inGang("true", 3) }

func TestRollingUpdateKeepsItsRoomFromABacklog(t *testing.T) {
	d := &deployment{ownedWorld: withOwners(withQueues(t, 3)), replicas: 3, maxSurge: 1, maxUnavailable: 1, stopsIn: time.Second}
	d.update(gangOfThree)
	d.roll(func() {})
	d.submit(singles("backlog", 3, 8))
	d.update(gangOfThree)
	d.roll(func() { d.expectRunning("backlog=0") })
}

func TestRollingUpdateOfAGangThatNeverStarted(t *testing.T) {
	for _, name := range []string{"true", "true and size", "name and size", "Volcano"} {
		t.Run(name, func(t *testing.T) {
			d := &deployment{ownedWorld: withOwners(withQueues(t, 2)), replicas: 3, maxSurge: 1}
			d.update(func(j jobSpec) jobSpec { return declarations[name](j, 3).on("pool", "misspelt") })
			d.reconcile()
			d.update(func(j jobSpec) jobSpec { return declarations[name](j, 3) })
			for range 5 {
				d.reconcile()
				d.expectRunning("web=0")
			}
			d.node("n2", 8)
			d.roll(func() {})
		})
	}
}

func TestStatefulSetRollsPodByPod(t *testing.T) {
	for _, policy := range []appsv1.PodManagementPolicyType{appsv1.ParallelPodManagement, appsv1.OrderedReadyPodManagement} {
		for _, timeout := range []string{"1h", "2h"} {
			t.Run(fmt.Sprint(policy, ", to a ready-timeout of ", timeout), func(t *testing.T) {
				o := withOwners(withQueues(t, 3))
				o.ownersLive = true
				revision := func(hash, timeout string) jobSpec {
					o.put("apps/v1", "StatefulSet", "db", "", fmt.Sprintf("spec: {replicas: 3, podManagementPolicy: %s}, status: {updateRevision: %s}", policy, hash))
					return o.podsOf("db", "db", 1).inGang("true", 3).with(keys.ReadyTimeout, timeout).labelled(appsv1.ControllerRevisionHashLabelKey, hash)
				}
				old := revision("old", "1h")
				for i := range 3 {
					o.start(old.from(i))
				}
				o.start(singles("backlog", 1, 8))
				updated := revision("new", timeout)
				for i := 2; i >= 0; i-- {
					pod := o.pods[fmt.Sprint("db-", i)]
					o.stop(pod, 2*repairTimeout)
					o.run(2 * repairTimeout)
					o.remove(pod.Name)
					o.run(time.Second)
					o.start(updated.from(i))
					o.run(2 * repairTimeout)
					o.expectRunning("db=3")
				}
				o.expectEvicted("")
			})
		}
	}
}

func TestLeaderWorkerSetGroupOfANewRevisionStartsWhole(t *testing.T) {
	o := withOwners(withQueues(t, 2))
	o.ownersLive = true
	o.put("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "lws", "", "spec: {leaderWorkerTemplate: {}}")
	o.put("apps/v1", "StatefulSet", "llm-0", controllerEntry("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "lws"), "spec: {}")
	group := func(revision string, size int) (leader, workers jobSpec) {
		label := func(j jobSpec, index string) jobSpec {
			return j.labelled("leaderworkerset.sigs.k8s.io/worker-index", index).labelled("leaderworkerset.sigs.k8s.io/size", fmt.Sprint(size)).
				labelled("leaderworkerset.sigs.k8s.io/template-revision-hash", revision)
		}
		return label(o.podsOf("lws", "llm", 1), "0"), label(o.podsOf("llm-0", "llm-0", size-1).from(1), "1")
	}
	o.start(group("old", 2))
	leader, workers := group("new", 3)
	o.remove("llm-0")
	o.start(leader)
	o.expectRunning("llm=1")
	o.expectSays("llm-0", "WaitingForTermination", "the pods of its last revision")
	o.remove("llm-0-1")
	o.start(workers)
	o.expectRunning("llm=0")
	o.node("n2", 8)
	o.run(time.Second)
	o.expectRunning("llm=3")
}

func TestRollingUpdateFindsARequiredDomainForTheWholeGang(t *testing.T) {
	for _, name := range []string{"true", "name and size"} {
		for _, maxUnavailable := range []int{0, 1} {
			t.Run(fmt.Sprint(name, ", maxUnavailable ", maxUnavailable), func(t *testing.T) {
				d := &deployment{ownedWorld: withOwners(newWorld(t).fleet(1, 2, 3)), replicas: 3, maxSurge: 1, maxUnavailable: maxUnavailable, stopsIn: 3 * time.Minute}
				d.node("lonely", 8, spine, "s0", leaf, "small")
				confined := func(j jobSpec) jobSpec { return declarations[name](j, 3).with(keys.TopologyRequired, leaf) }
				for range 3 {
					d.update(confined)
					d.roll(func() {})
					if leaves := d.spans(d.where("web"), leaf); leaves != 1 {
						t.Fatalf("the gang spans %d leaves", leaves)
					}
				}
				d.expectEvicted("")
			})
		}
	}
}

func TestPartitionedStatefulSetStartsAsOneGang(t *testing.T) {
	o := withOwners(withQueues(t, 3))
	o.put("apps/v1", "StatefulSet", "db", "", "spec: {replicas: 3, podManagementPolicy: Parallel}, status: {updateRevision: canary}")
	pods := o.podsOf("db", "db", 2).with(keys.Gang, "true")
	o.start(pods.labelled(appsv1.ControllerRevisionHashLabelKey, "old"), pods.only(2, 1).labelled(appsv1.ControllerRevisionHashLabelKey, "canary"))
	o.expectRunning("db=3")
}

func TestRollingUpdateWithNoRoomSaysThatItIsOne(t *testing.T) {
	d := &deployment{ownedWorld: withOwners(withQueues(t, 3)), replicas: 3, maxSurge: 1}
	d.update(gangOfThree)
	d.roll(func() {})
	d.update(gangOfThree)
	d.reconcile()
	d.run(time.Second)
	d.expectSays("web-2", "Unschedulable", "it is part of a rolling update")
}
