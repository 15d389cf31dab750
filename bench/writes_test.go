package bench

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/client/clientset/versioned"
)

// The pods are all there before the scheduler starts, so none has to say why it waits, however slow the machine.
func TestWritesPerPod(t *testing.T) {
	t.Parallel()
	const bind, event, finalizer, allocation = "create pods/binding", "create events", "update resourceclaims", "update resourceclaims/status"
	const newGang, gangStatus = "create gangs", "patch gangs/status"
	var gangs int
	c := startCluster(t, 24, []devices{plugin, dra})
	for _, each := range []struct {
		name    string
		backlog backlog
		want    map[write]int
	}{
		{"gangs", backlog{gangs: 4, pods: 16, devices: plugin}, map[write]int{bind: 64, event: 4, newGang: 4}},
		{"lone pods", backlog{gangs: 16, pods: 1, devices: plugin}, map[write]int{bind: 16, event: 16, newGang: 16}},
		// The API server takes no finalizer with a status.
		{"gangs with claims", backlog{gangs: 4, pods: 16, devices: dra}, map[write]int{bind: 64, event: 4, newGang: 4, finalizer: 64, allocation: 64}},
	} {
		c.submit(muster, each.backlog)
		running := c.schedule(muster)
		c.awaitBinds(running)
		gangs += each.backlog.gangs
		c.awaitRunningGangs(gangs)
		time.Sleep(quiet)
		running.stop()
		got := c.writes()
		// An event that a slow machine has yet to send is no regression.
		got[event] = max(got[event], each.want[event])
		// A Gang is created, and then says at most Queued, Starting and Running, however many pods it has.
		if got[gangStatus] > 3*each.backlog.gangs {
			t.Errorf("%s: %d gangs cost %d patches", each.name, each.backlog.gangs, got[gangStatus])
		}
		delete(got, gangStatus)
		if diff := cmp.Diff(each.want, got); diff != "" {
			t.Errorf("the writes for %s (-want +got):\n%s", each.name, diff)
		}
	}
}

// awaitRunningGangs returns once that many Gang objects say Running. No fixed pause will do: the API server holds a
// create for two seconds if its CRD is new, and a scheduler that is stopped meanwhile leaves the write to the next one.
func (c *cluster) awaitRunningGangs(want int) {
	c.t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", c.kubeconfig)
	check(c.t, err)
	gangs := versioned.NewForConfigOrDie(config).MusterV1alpha1().Gangs(metav1.NamespaceAll)
	for since := time.Now(); ; time.Sleep(quiet / 5) {
		list, err := gangs.List(c.t.Context(), metav1.ListOptions{})
		check(c.t, err)
		running := slices.DeleteFunc(list.Items, func(g v1alpha1.Gang) bool { return g.Status.Phase != v1alpha1.GangRunning })
		if len(running) == want {
			return
		}
		if time.Since(since) > hang {
			c.t.Fatalf("%d Gang objects say Running, want %d", len(running), want)
		}
	}
}
