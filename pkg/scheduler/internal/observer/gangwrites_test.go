package observer

import "testing"

func TestGangWrites(t *testing.T) {
	r := newRig(t, 1)
	r.observer.CountGangWrites(func() (pending, failed int) { return 3, 5 })
	r.expect("muster_gang_status_pending_writes 3\nmuster_gang_status_failed_writes_total 5")
}
