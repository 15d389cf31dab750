package watchdog

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func TestOnlyWorkThatOverrunsIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &Watchdog{}
		go w.Run(t.Context())
		for _, step := range []struct {
			what  string
			begin func()
			takes time.Duration
			stuck bool
		}{
			{"standing by", func() {}, time.Hour, false},
			{"taking in a large cluster", func() { w.Busy(150_000) }, 10 * time.Minute, false},
			{"a slow step", func() { w.Busy(1) }, 29 * time.Second, false},
			{"another", func() { w.Busy(1) }, 29 * time.Second, false},
			{"a step that hangs", func() { w.Busy(1) }, 32 * time.Second, true},
			{"waiting for news", w.Idle, time.Hour, false},
		} {
			step.begin()
			time.Sleep(step.takes)
			if err := w.Check(nil); (err != nil) != step.stuck {
				t.Errorf("after %s for %s, the check says %v", step.what, step.takes, err)
			}
		}
	})
}

func TestStuckLeaderReleasesItsLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &Watchdog{}
		go w.Run(t.Context())
		lock := &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "lease"}, Client: fake.NewSimpleClientset().CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: "me"},
		}
		const healthyFor = time.Hour
		began := time.Now()
		time.AfterFunc(healthyFor, func() { w.Busy(0) })
		ctx, cancel := context.WithTimeout(t.Context(), 2*healthyFor)
		defer cancel()
		leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
			Lock: w.Guard(lock), LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second, ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) {}, OnStoppedLeading: func() {}},
		})
		if stuckFor := time.Since(began) - healthyFor; stuckFor < allowance || stuckFor > 45*time.Second {
			t.Errorf("it stopped leading after it had been stuck for %s", stuckFor)
		}
		if record, _, err := lock.Get(t.Context()); err != nil || record.HolderIdentity != "" {
			t.Errorf("the lease is %+v, with error %v", record, err)
		}
	})
}
