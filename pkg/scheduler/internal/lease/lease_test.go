package lease

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	us            = "us"
	renewDeadline = 10 * time.Second
)

// storedLock is the lease as the API server has it.
type storedLock struct {
	resourcelock.Interface
	record *resourcelock.LeaderElectionRecord
	// onWrite runs while a write is on its way, and fails it by returning an error.
	onWrite func() error
}

func (s *storedLock) Identity() string { return us }

func (s *storedLock) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	if s.record == nil {
		return nil, nil, apierrors.NewNotFound(coordinationv1.Resource("leases"), "lease")
	}
	return s.record, nil, nil
}

func (s *storedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return s.Update(ctx, record)
}

func (s *storedLock) Update(_ context.Context, record resourcelock.LeaderElectionRecord) error {
	if err := s.onWrite(); err != nil {
		return err
	}
	s.record = &record
	return nil
}

func heldBy(holder string) *resourcelock.LeaderElectionRecord {
	return &resourcelock.LeaderElectionRecord{HolderIdentity: holder, LeaseDurationSeconds: 15}
}

// rig is a replica whose clocks the test moves.
type rig struct {
	t      *testing.T
	fence  *Fence
	clock  instant
	stored *storedLock
	lock   resourcelock.Interface
	losses []error
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, fence: NewFence(), clock: instant{wall: time.Now().Round(0)}, stored: &storedLock{onWrite: func() error { return nil }}}
	r.fence.now = func() instant { return r.clock }
	r.lock = r.fence.Guard(r.stored, renewDeadline, func(cause error) { r.losses = append(r.losses, cause) })
	return r
}

func (r *rig) pass(d time.Duration) {
	r.clock = instant{r.clock.monotonic + d, r.clock.wall.Add(d)}
}

// renew does as the elector does once it takes the lease to be its own or free.
func (r *rig) renew() error {
	if _, _, err := r.lock.Get(r.t.Context()); err != nil {
		return r.lock.Create(r.t.Context(), *heldBy(us))
	}
	return r.lock.Update(r.t.Context(), *heldBy(us))
}

func (r *rig) lead() {
	r.t.Helper()
	if err := r.renew(); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) expectOpen(want bool) {
	r.t.Helper()
	ended, cancel := context.WithCancel(r.t.Context())
	cancel()
	if open := r.fence.Wait(ended) == nil; open != want {
		r.t.Errorf("open is %t, want %t", open, want)
	}
}

func TestTheFenceIsOpenUntilTheRenewDeadline(t *testing.T) {
	for name, test := range map[string]struct {
		then func(*rig)
		open bool
	}{
		"just before it":               {func(r *rig) { r.pass(renewDeadline - 1) }, true},
		"at it":                        {func(r *rig) { r.pass(renewDeadline) }, false},
		"after a suspended machine":    {func(r *rig) { r.clock.wall = r.clock.wall.Add(time.Minute) }, false},
		"with the wall clock set back": {func(r *rig) { r.clock.monotonic += time.Minute }, false},
		"after a freeze with no rival": {func(r *rig) { r.pass(time.Hour); r.lead() }, true},
		"after a prompt new lease":     {func(r *rig) { r.stored.record = nil; r.lead() }, true},
		"after a renewal that failed": {func(r *rig) {
			r.pass(renewDeadline)
			r.stored.onWrite = func() error { return errors.New("no answer") }
			_ = r.renew()
		}, false},
		"after a freeze during the renewal": {func(r *rig) {
			r.stored.onWrite = func() error { r.pass(renewDeadline); return nil }
			r.lead()
		}, false},
		"after a lease shorter than the deadline": {func(r *rig) {
			_ = r.lock.Update(r.t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: us, LeaseDurationSeconds: 9})
			r.pass(9 * time.Second)
		}, false},
		"from before the release is sent": {func(r *rig) {
			r.stored.onWrite = func() error { r.expectOpen(false); return nil }
			_ = r.lock.Update(r.t.Context(), *heldBy(""))
			_, _, _ = r.lock.Get(r.t.Context())
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.stored.record = heldBy("the last leader")
			r.expectOpen(false)
			r.lead()
			test.then(r)
			r.expectOpen(test.open)
			if len(r.losses) > 0 {
				t.Errorf("the lease is taken for lost: %v", r.losses)
			}
		})
	}
}

func TestALeaderThatWasReplacedNeverLeadsAgain(t *testing.T) {
	for name, test := range map[string]struct {
		away  time.Duration
		found *resourcelock.LeaderElectionRecord
	}{
		"the other leads":                {time.Minute, heldBy("them")},
		"the other has released it":      {time.Minute, heldBy("")},
		"it has been deleted since":      {time.Minute, nil},
		"both of our clocks stood still": {0, heldBy("them")},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.lead()
			r.pass(test.away)
			r.stored.record = test.found
			first, second := r.renew(), r.renew()
			if first == nil || second == nil || r.lock.Update(t.Context(), *heldBy("")) == nil || r.stored.record != test.found {
				t.Errorf("it could write the lease, which is now %+v", r.stored.record)
			}
			r.expectOpen(false)
			if len(r.losses) != 1 {
				t.Errorf("it was told of these losses, want one: %v", r.losses)
			}
		})
	}
}

// wire takes a request once it is connected, and passes on its method and body.
type wire struct {
	connected chan struct{}
	sent      chan string
}

func (w wire) RoundTrip(request *http.Request) (*http.Response, error) {
	<-w.connected
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	w.sent <- request.Method + " " + string(body)
	return &http.Response{Body: http.NoBody}, nil
}

func TestWritesWaitAtTheFence(t *testing.T) {
	for name, test := range map[string]struct {
		method, body string
		// lapseWhileConnecting has the lease run out only after the request has entered the transport.
		lapseWhileConnecting, waits bool
	}{
		"a read":                         {method: http.MethodGet},
		"a bind":                         {method: http.MethodPost, body: "binding", waits: true},
		"a delete with no body":          {method: http.MethodDelete, waits: true},
		"a patch that had no connection": {method: http.MethodPatch, body: "taint", lapseWhileConnecting: true, waits: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, w := newRig(t), wire{make(chan struct{}), make(chan string, 1)}
				r.lead()
				if !test.lapseWhileConnecting {
					r.pass(renewDeadline)
				}
				request, err := http.NewRequestWithContext(t.Context(), test.method, "/", strings.NewReader(test.body))
				if err != nil {
					t.Fatal(err)
				}
				go func() {
					if response, err := r.fence.WrapTransport(w).RoundTrip(request); err == nil {
						_ = response.Body.Close()
					}
				}()
				synctest.Wait()
				r.pass(renewDeadline)
				close(w.connected)
				synctest.Wait()
				if waits := len(w.sent) == 0; waits != test.waits {
					t.Fatalf("waits is %t, want %t", waits, test.waits)
				}
				r.lead()
				if got, want := <-w.sent, test.method+" "+test.body; got != want {
					t.Errorf("it sent %q, want %q", got, want)
				}
			})
		})
	}
}
