package soak

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"
)

var failovers = flag.Int("failovers", 0, "measure this many failovers of each kind")

// TestFailover times the gap from the signal that stops a leader until the standby has bound a pod.
func TestFailover(t *testing.T) {
	if *failovers == 0 {
		t.Skip("it measures, and needs -failovers")
	}
	random := rand.New(rand.NewPCG(*seed, 0))
	r := newRig(t, random)
	rs := newReplicas(r, defaultLease)
	for _, terms := range []struct {
		name string
		lease
	}{{"default", defaultLease}, {"short", shortLease}} {
		rs.roll(terms.lease)
		for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
			var gaps []time.Duration
			for range *failovers {
				rs.roles()
				r.sleep(between(random, 0, 2*time.Second)) // Any point between two renewals.
				leader, _ := rs.roles()
				r.check(context.Cause(r.ctx))
				pod, began := barePod(fmt.Sprint("after-", random.Uint32()), 0), time.Now()
				leader.benched.Store(true)
				leader.stop(signal)
				r.create(pod)
				ctx, cancel := context.WithTimeout(r.ctx, hang)
				bound := r.await(ctx, func() bool { return r.isBound(pod.Name) })
				cancel()
				if !bound {
					t.Fatalf("no scheduler took over: %v", context.Cause(ctx))
				}
				leader.benched.Store(false)
				gaps = append(gaps, time.Since(began).Round(100*time.Millisecond))
			}
			slices.Sort(gaps)
			t.Logf("%s lease, leader %s: median %s, from %s to %s", terms.name, signal, gaps[len(gaps)/2], gaps[0], gaps[len(gaps)-1])
		}
	}
}
