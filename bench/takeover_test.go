package bench

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var takeoverNodes = flag.Int("takeover-nodes", 5000, "the nodes of BenchmarkTakeover, each of which has 20 pods")

// standBy starts a replica that contends for the lease.
func (c *cluster) standBy() *process {
	c.t.Helper()
	return start(c.t, string(muster), "--secure-port=0", "--kubeconfig", c.kubeconfig)
}

// failOver waits for a standby to come to rest, deletes the pods that are named, kills the leader, and submits that work.
// It returns the new leader, and the time from its getting the lease until the last of the work was bound.
func (c *cluster) failOver(leader *process, work backlog, deleted ...string) (*process, time.Duration) {
	c.t.Helper()
	standby := c.standBy()
	standby.awaitRest(c.t)
	for _, name := range deleted {
		check(c.t, c.client.CoreV1().Pods(corev1.NamespaceDefault).Delete(c.t.Context(), name, metav1.DeleteOptions{GracePeriodSeconds: new(int64)}))
	}
	leader.stop()
	c.submit(muster, work)
	bound := c.awaitBinds(standby)
	lease, err := c.client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(c.t.Context(), "muster-scheduler", metav1.GetOptions{})
	check(c.t, err)
	return standby, bound.Sub(lease.Spec.AcquireTime.Time)
}

// addOthersPods puts that many pods of no scheduler on each node, as DaemonSets and services would be.
func (c *cluster) addOthersPods(nodes, each int) {
	c.t.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range nodes * each {
		group.Go(func() error {
			_, err := c.client.CoreV1().Pods(corev1.NamespaceDefault).Create(c.t.Context(), &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("other-", i)},
				Spec:       corev1.PodSpec{NodeName: fmt.Sprint(plugin, "-", i%nodes), Containers: []corev1.Container{{Name: "main", Image: "none"}}},
			}, metav1.CreateOptions{})
			return err
		})
	}
	check(c.t, group.Wait())
	c.created += nodes * each
}

// BenchmarkTakeover nearly fills the GPUs with gangs of 8 pods. The other four fifths of the pods are not Muster's.
func BenchmarkTakeover(b *testing.B) {
	const failovers, othersOnNode = 3, 16
	nodes, late := *takeoverNodes, backlog{gangs: 1, pods: latePods, devices: plugin}
	filling := backlog{gangs: nodes*nodeGPUs/podGPUs/latePods - failovers, pods: latePods, devices: plugin}
	c := startCluster(b, nodes, []devices{plugin})
	c.submit(muster, filling)
	leader := c.standBy()
	c.addOthersPods(nodes, othersOnNode)
	c.awaitBinds(leader)
	c.awaitKubelets()
	c.awaitRunningGangs(filling.gangs)
	delays := make([]time.Duration, failovers)
	for i := range delays {
		leader, delays[i] = c.failOver(leader, late)
	}
	slices.Sort(delays)
	report(b, figures{"takeoverMs": delays[failovers/2].Seconds() * 1000, "worstMs": delays[failovers-1].Seconds() * 1000, "peakMiB": leader.stop().peakMiB})
}

// To list is what would make a takeover take longer in a larger cluster.
func TestAStandbyTakesOverManyPodsClaimsAndGangsWithoutListingThem(t *testing.T) {
	t.Parallel()
	const nodes, pods = 126, 501
	c := startCluster(t, nodes, []devices{dra})
	c.submit(muster, backlog{gangs: pods, pods: 1, devices: dra})
	leader := c.standBy()
	c.awaitBinds(leader)
	c.awaitKubelets()
	c.awaitRunningGangs(pods)
	time.Sleep(quiet)
	c.writes()

	// These need the last free GPUs and those of the deleted pod, so they run only if the new leader knows which those are.
	leader, _ = c.failOver(leader, backlog{gangs: 1, pods: 4, devices: dra}, "g0-0")
	c.awaitKubelets()
	c.awaitRunningGangs(pods)
	leader.stop()
	if log := leader.stderr.String(); strings.Contains(log, "Listing all objects") {
		t.Errorf("it has listed:\n%s", log)
	}
	got := c.writes()
	// Each marker is set and removed. Only the new gang needs an object, and each of its claims a finalizer.
	for verb, want := range map[write]int{"patch pods/status": 2, "patch gangs": 2, "update resourceclaims": 2 + 4, "create gangs": 1} {
		if got[verb] != want {
			t.Errorf("it made %d of %q, want %d", got[verb], verb, want)
		}
	}
	all, err := c.client.CoreV1().Pods(corev1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
	check(t, err)
	for _, pod := range all.Items {
		if _, left := pod.Annotations["placement.muster.dev/takeover"]; left {
			t.Errorf("%s still has the marker", pod.Name)
		}
	}
}
