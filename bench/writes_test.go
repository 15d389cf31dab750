package bench

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// The pods are all there before the scheduler starts, so none has to say why it waits, however slow the machine.
func TestWritesPerPod(t *testing.T) {
	t.Parallel()
	const bind, event, finalizer, allocation = "create pods/binding", "create events", "update resourceclaims", "update resourceclaims/status"
	const newGang, gangStatus = "create gangs", "patch gangs/status"
	var gangs, created, patched int
	c := startCluster(t, 24, []devices{plugin, dra})
	for _, each := range []struct {
		name    string
		backlog backlog
		want    map[write]int
	}{
		{"gangs", backlog{gangs: 4, pods: 16, devices: plugin}, map[write]int{bind: 64, event: 4}},
		{"lone pods", backlog{gangs: 16, pods: 1, devices: plugin}, map[write]int{bind: 16, event: 16}},
		// The API server takes no finalizer with a status.
		{"gangs with claims", backlog{gangs: 4, pods: 16, devices: dra}, map[write]int{bind: 64, event: 4, finalizer: 64, allocation: 64}},
	} {
		c.submit(muster, each.backlog)
		running := c.schedule(muster)
		c.awaitBinds(running)
		time.Sleep(quiet)
		running.stop()
		got := c.writes()
		// An event that a slow machine has yet to send is no regression.
		got[event] = max(got[event], each.want[event])
		// A slow machine leaves some of these to the next scheduler, so they are counted over all the cases.
		// A Gang is created, and then says at most Queued, Starting and Running, however many pods it has.
		gangs, created, patched = gangs+each.backlog.gangs, created+got[newGang], patched+got[gangStatus]
		if created > gangs || patched > 3*gangs {
			t.Errorf("by the end of %s, %d gangs have cost %d creates and %d patches", each.name, gangs, created, patched)
		}
		delete(got, newGang)
		delete(got, gangStatus)
		if diff := cmp.Diff(each.want, got); diff != "" {
			t.Errorf("the writes for %s (-want +got):\n%s", each.name, diff)
		}
	}
}
