package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/action"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/control"
	"github.com/muster-scheduler/muster/pkg/internal/core/engine/state"
)

func (j jobSpec) by(user string) jobSpec { return j.with(keys.User, user) }

// sweep is independent pods of one Indexed Job, which are named after their user.
func sweep(user string, pods, gpus int) jobSpec {
	return singles(user, pods, gpus).asJob().by(user)
}

// finishOldest ends the pod that was the first to be created of those that run.
func (w *world) finishOldest() {
	var running []*corev1.Pod
	for _, pod := range w.pods {
		if holdsNode(pod) {
			running = append(running, pod)
		}
	}
	w.remove(slices.MinFunc(running, func(a, b *corev1.Pod) int {
		return strings.Compare(fmt.Sprintf("%9s", a.UID), fmt.Sprintf("%9s", b.UID))
	}).Name)
	w.run(0)
}

func TestANotebookPassesAColleaguesTrials(t *testing.T) {
	w := withQueues(t, 1)
	w.submit(sweep("alice", 200, 1))
	w.run(time.Minute)
	w.submit(job("notebook", 1, 1).by("bob"))
	w.expectSays("notebook", "Unschedulable", "it is number 1 in queue")
	w.finishOldest()
	w.expectRunning("notebook=1 alice=7")
}

func TestUsersShareRoomThatFallsFreeAtOnce(t *testing.T) {
	w := withQueues(t, 3)
	w.submit(job("first", 3, 8))
	w.submit(sweep("alice", 50, 1), sweep("bob", 50, 1), sweep("chen", 50, 1))
	w.remove("first-0", "first-1", "first-2")
	w.run(0)
	w.expectRunning("alice=8 bob=8 chen=8")
}

func TestUsersTakeTurnsWithoutGPUsToo(t *testing.T) {
	w := withQueues(t, 1)
	w.submit(job("first", 1, 0).cpus(64))
	w.submit(sweep("alice", 9, 0).cpus(16), sweep("bob", 9, 0).cpus(16))
	w.run(time.Second)
	w.remove("first-0")
	w.run(0)
	w.expectRunning("alice=2 bob=2")
}

func TestPriorityComesBeforeTheUsersTurn(t *testing.T) {
	w := withQueues(t, 1)
	w.submit(sweep("alice", 2, 8).priority(1), job("bob", 1, 8).by("bob"))
	w.finishOldest()
	w.expectRunning("alice=1 bob=0")
}

func TestWorkWithNoUserIsItsNamespaces(t *testing.T) {
	w := withQueues(t, 1)
	w.submit(job("plain", 1, 8), job("named", 1, 8).by("佐藤 花子"))
	if plain, named := w.gangStatus("plain").User, w.gangStatus("named").User; plain != "team" || named != "佐藤 花子" {
		t.Fatalf("the users are %q and %q", plain, named)
	}
}

func TestRecentUseOutlastsTheLeader(t *testing.T) {
	w := withQueues(t, 1)
	w.submit(job("early", 1, 8).by("alice"))
	w.run(time.Hour)
	w.remove("early-0")
	w.submit(job("between", 1, 8).by("chen"))
	w.submit(job("alice", 1, 8).by("alice"), job("bob", 1, 8).by("bob"))
	w.publishAndCrash()
	w.run(0)
	w.finishOldest()
	w.expectRunning("alice=0 bob=1")
}

func TestALargeGangKeepsItsReservationWhileUsersTakeTurns(t *testing.T) {
	w := withQueues(t, 2)
	w.submit(sweep("alice", 16, 1))
	w.submit(job("large", 2, 8).by("alice"))
	w.run(11 * time.Minute)
	w.submit(sweep("bob", 40, 2))
	for range 16 {
		w.run(5 * time.Minute)
		w.finishOldest()
	}
	w.expectRunning("large=2 bob=0")
}

func TestAReservationThatHasGatheredNothingFollowsTheTurns(t *testing.T) {
	w := withQueues(t, 1)
	w.submit(sweep("alice", 9, 8))
	w.run(time.Hour)
	w.submit(job("notebook", 1, 1).by("bob"))
	w.run(time.Hour)
	w.finishOldest()
	w.expectRunning("notebook=1")
}

func TestPerUserLimit(t *testing.T) {
	t.Run("caps one person", func(t *testing.T) {
		w := withQueues(t, 2, "lab: perUserLimit: {gpu: 4}")
		w.submit(sweep("alice", 9, 1).in("lab"), sweep("bob", 3, 1).in("lab"))
		w.expectRunning("alice=4 bob=3")
		w.expectSays("alice-8", "QueueLimit", "queue lab has a limit of 4 for each user, and alice holds 4")
		w.remove("alice-0")
		w.run(0)
		w.expectRunning("alice=4")
	})
	t.Run("does not keep the next user waiting", func(t *testing.T) {
		w := withQueues(t, 1, "lab: perUserLimit: {gpu: 4}")
		w.submit(sweep("bob", 4, 1).in("lab"))
		w.run(9 * time.Hour)
		w.submit(sweep("alice", 60, 1).in("lab"), sweep("bob", 60, 1).from(4).in("lab"))
		w.run(time.Minute)
		w.remove("bob-0", "bob-1", "bob-2")
		w.run(0)
		w.expectRunning("alice=4 bob=4")
	})
	t.Run("covers the queues below", func(t *testing.T) {
		w := withQueues(t, 2, "dept: perUserLimit: {gpu: 8}", "a: parent: dept", "b: parent: dept")
		w.submit(job("one", 1, 8).in("a").by("alice"), job("two", 1, 1).in("b").by("alice"))
		w.expectRunning("one=1 two=0")
	})
	t.Run("evicts nobody", func(t *testing.T) {
		w := withQueues(t, 2, "lab: quota: {gpu: 16}, perUserLimit: {gpu: 8}")
		w.submit(job("borrower", 2, 8).size(1))
		w.submit(sweep("alice", 2, 8).in("lab"), job("huge", 2, 8).in("lab").by("bob"))
		w.run(time.Hour)
		w.expectRunning("alice=1 borrower=1")
		w.expectSays("huge", "QueueLimit", "too large for its queue")
	})
	t.Run("bounds what autoscalers see", func(t *testing.T) {
		w := withQueues(t, 1, "lab: perUserLimit: {gpu: 16}")
		w.submit(job("full", 1, 8).with(keys.Preemptible, "false").in("lab").by("bob"), job("other", 1, 8))
		w.submit(sweep("alice", 3, 8).in("lab"))
		w.run(publishedWithin)
		w.expectSays("alice-2", "QueueLimit", "its user's limit in queue lab")
	})
}

func TestTheMostUsers(t *testing.T) {
	w := withQueues(t, 1)
	for i := range control.MostUsers + 1 {
		w.createPods(job(fmt.Sprint("j", i), 1, 8).by(fmt.Sprint("user", i)))
	}
	last := fmt.Sprint("j", control.MostUsers)
	w.submit(job("neighbour", 1, 8).by("another").edit(func(p *corev1.Pod) { p.Namespace = "other" }))
	w.expectSays(last, "InvalidQueue", "2000 other users have work in its namespace")
	w.expectSays("neighbour", "Unschedulable", "")
	w.remove("j5-0")
	w.run(0)
	w.expectSays(last, "Unschedulable", "")
}

// The line moves a user's gangs as blocks. Each start must be the one that sorting it afresh would give.
func TestEachStartIsOfTheUserWhoseTurnItIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := withQueues(t, 1, "lab: reserveAfter: 9999h")
		w.onPlace = func(place action.Place) {
			started := w.engine.store.Gang(place.Gang)
			for _, g := range w.engine.line.Waiting("lab") {
				if state.CompareTurns(g, started) < 0 {
					t.Fatalf("%s starts before %s", started.ID, g.ID)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"submit": func(t *rapid.T) {
				user := rapid.SampledFrom([]string{"a", "b", "c", "d"}).Draw(t, "user")
				pods, priority := rapid.IntRange(1, 5).Draw(t, "pods"), rapid.Int32Range(0, 1).Draw(t, "priority")
				w.submit(sweep(user, pods, 4).from(w.uids).in("lab").priority(priority).polite())
			},
			"finish": func(t *rapid.T) {
				if w.free("n0").GPUs() == 8 {
					t.Skip("nothing runs")
				}
				w.finishOldest()
			},
			"wait": func(t *rapid.T) { w.run(time.Duration(rapid.IntRange(1, 200).Draw(t, "minutes")) * time.Minute) },
			"": func(t *rapid.T) {
				if !slices.IsSortedFunc(w.engine.line.Waiting("lab"), state.CompareTurns) {
					t.Fatalf("the line is out of order")
				}
			},
		})
	})
}

func TestAReservationOutlastsTheLeaderWhileUsersTakeTurns(t *testing.T) {
	w := withQueues(t, 2)
	w.submit(sweep("alice", 16, 1))
	w.submit(job("large", 2, 8).by("alice"))
	w.run(11 * time.Minute)
	w.submit(sweep("bob", 40, 2))
	for ended := range 16 {
		w.run(5 * time.Minute)
		if ended == 12 {
			w.publishAndCrash()
		}
		w.finishOldest()
	}
	w.expectRunning("large=2 bob=0")
}
