package soak

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/test/soak/internal/watcher"
)

var (
	seed        = flag.Uint64("seed", 1, "decides the trace, and the kinds, times and sizes of the faults")
	leastFaults = flag.Int("faults", 40, "go on, a round at a time, until this many faults have hit")
	jobsFile    = flag.String("jobs", "", "a jobs table to play, at least once through, in place of the generated trace")
	speed       = flag.Float64("speed", 1, "seconds of that table to a real second")
	program     = flag.String("scheduler", "", "the muster-scheduler to run, such as one built with -race")
	logDir      = flag.String("logs", "", "keep the logs in this folder; without it they are kept only after a failure")
)

// The scheduler's times are cut down, so that a round sees them run out.
const (
	keepRoomFor   = 2 * time.Second
	repairTimeout = 6 * time.Second
	nodeLostAfter = 2 * time.Second
	readyTimeout  = 4 * time.Second
	// lag outlasts the longest that faults hold one write back, several times over.
	lag = 8 * time.Second
	// patience outlasts the back-off of a controller's watches, and Muster's wait for a claim that lingers.
	patience = 90 * time.Second
	// spread is the time over which the faults of half a round begin.
	spread = 10 * time.Second
)

// soak is one run.
type soak struct {
	*rig
	replicas *replicas
	player   *player
	watcher  *watcher.Watcher
	random   *rand.Rand

	mu   sync.Mutex
	hits map[string]int
}

func TestSoak(t *testing.T) {
	s := &soak{random: rand.New(rand.NewPCG(*seed, 0)), hits: map[string]int{}}
	s.rig = newRig(t, s.random)
	s.player = newPlayer(s.rig, s.random)
	rules := s.rules()
	rules.Patience += s.player.longest
	s.replicas = newReplicas(s.rig, shortLease)
	rules.WatchesNodes = s.replicas.watchesNodes
	s.watcher = watcher.New(s.client, rules, s.fail)
	_, err := s.client.SchedulingV1().PriorityClasses().Create(s.ctx, preempting, metav1.CreateOptions{})
	s.check(err)
	s.group.Go(s.runDefaultScheduler)
	s.group.Go(func() { s.watcher.Run(s.ctx) })
	s.group.Go(s.expectAnswers)
	s.group.Go(s.player.collect)

	began, rounds := time.Now(), 0
	for s.ctx.Err() == nil && (s.total() < *leastFaults || *jobsFile != "" && s.player.laps() == 0) {
		rounds++
		s.round(rounds)
		t.Logf("round %d: %d faults after %s", rounds, s.total(), time.Since(began).Round(time.Second))
	}
	t.Log(s.summary(rounds, time.Since(began)))
	s.watcher.With(func(l *watcher.Ledger) {
		s.check(os.WriteFile(s.logPath("journal"), []byte(strings.Join(l.Journal, "\n")+"\n"), 0o600))
	})
	if err := context.Cause(s.ctx); err != nil {
		t.Fatalf("with -seed=%d: %v", *seed, err)
	}
	s.expectCoverage()
}

// longRun is enough faults for the rarest kind to have hit.
const longRun = 500

// expectCoverage fails a run that passed because too little happened in it.
func (s *soak) expectCoverage() {
	kinds := []string{"write ", "watch ", "API server killed", "leader frozen"}
	if s.total() >= longRun {
		kinds = append(kinds, "write failed", "write applied", "write reported failed", "write delayed", "binds of one member", "watch cut", "watch expired", "watch stalled",
			"leader killed mid-bind", "leader killed mid-eviction", "standby took over", "running pod failed", "node removed", "default scheduler took",
			"default scheduler's pods", "node went silent", "many nodes", "kubelet rejected", "image never", "container crashed")
	}
	for _, kind := range kinds {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(s.hits)), func(hit string) bool { return strings.HasPrefix(hit, kind) }) {
			s.t.Errorf("no fault hit that begins %q", kind)
		}
	}
	s.watcher.With(func(l *watcher.Ledger) {
		if l.Binds == 0 || len(l.Evictions) == 0 && *jobsFile == "" {
			s.t.Errorf("the watcher saw %d binds and these evictions: %v", l.Binds, l.Evictions)
		}
		if s.total() >= longRun && l.JobFailures == 0 {
			s.t.Error("the watcher saw no Job count a failure, not even an injected one")
		}
	})
}

// round has two halves. In the first, leaders are killed and frozen. The second keeps one leader to its end, since whatever
// leaks in a process goes with it, and under a lease that outlasts a restart of the API server.
func (s *soak) round(number int) {
	s.await(s.ctx, s.replicas.ready)
	if number > 1 {
		s.roll(shortLease)
	}
	stop := s.player.play()
	first, second := append(everydayFaults(), slowFaults...), everydayFaults()
	if number%2 == 0 {
		first = append(first, (*soak).restartAPIServer)
	} else {
		second = append(second, (*soak).restartAPIServer)
	}
	s.inject(first)
	s.roll(longLease)
	s.inject(second)
	stop()
	s.settle(number)
}

func (s *soak) roll(to lease) {
	if s.replicas.roll(to) {
		s.hit("leader stopped cleanly")
	}
}

func (s *soak) inject(faults []fault) {
	var group sync.WaitGroup
	for _, f := range faults {
		random := rand.New(rand.NewPCG(s.random.Uint64(), 0))
		group.Go(func() {
			s.sleep(between(random, 0, spread))
			if s.ctx.Err() == nil {
				f(s, random)
			}
		})
	}
	group.Wait()
}

// hit counts a fault. What it was about goes only in the journal.
func (s *soak) hit(kind string, about ...string) {
	s.watcher.With(func(l *watcher.Ledger) { l.Note("FAULT %s %s", kind, strings.Join(about, " ")) })
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() == nil {
		s.hits[kind]++
	}
}

func (s *soak) total() (faults int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, count := range s.hits {
		faults += count
	}
	return faults
}

func (s *soak) counted() (counted time.Duration) {
	s.watcher.With(func(l *watcher.Ledger) { counted = l.Counted })
	return counted
}

// within gives a context that ends after that much counted time.
func (s *soak) within(counted time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(s.ctx)
	end := s.counted() + counted
	go func() {
		s.await(ctx, func() bool { return s.counted() >= end })
		cancel()
	}()
	return ctx, cancel
}

// expectAnswers keeps a scheduler that hangs from stopping the clock for good.
func (s *soak) expectAnswers() {
	for s.ctx.Err() == nil {
		before := s.counted()
		s.sleep(hang)
		if s.counted() == before {
			s.fail(fmt.Errorf("no scheduler has answered a probe for %s: it hangs, or the machine is starved", hang))
		}
	}
}

func (s *soak) summary(rounds int, took time.Duration) string {
	var text strings.Builder
	fmt.Fprintf(&text, "seed %d: %d faults in %d round(s) and %s\n", *seed, s.total(), rounds, took.Round(time.Second))
	for _, kind := range slices.Sorted(maps.Keys(s.hits)) {
		fmt.Fprintf(&text, "%6d  %s\n", s.hits[kind], kind)
	}
	s.watcher.With(func(l *watcher.Ledger) {
		fmt.Fprintf(&text, "%d Jobs ended; %d pods were bound, and kubelets refused %d; evicted pods: %v\n", s.player.ended.Load(), l.Binds, l.Refusals, l.Evictions)
		fmt.Fprintf(&text, "Jobs counted %d failures\n", l.JobFailures)
		fmt.Fprintf(&text, "%s was counted; no gang was partly bound for more than %s of it; %d pod(s) ended unseen", l.Counted, l.LongestPartlyBound, l.Unseen)
	})
	return text.String()
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

func pick[T any](random *rand.Rand, among ...T) T { return among[random.IntN(len(among))] }
