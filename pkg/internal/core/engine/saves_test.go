package engine

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

func (w *world) saySaved(pod, when string) {
	w.pods[pod].Annotations[string(keys.CheckpointSaved)] = when
	w.announce(w.pods[pod])
}

func (w *world) ago(d time.Duration) string { return w.now.Add(-d).Format(time.RFC3339) }

func TestTheVictimIsTheGangWithTheLeastUnsavedWork(t *testing.T) {
	for name, c := range map[string]struct {
		old, young func(*world) string
		victim     string
	}{
		"the younger, if neither says": {victim: "young"},
		"the one that has saved last": {
			old: func(w *world) string { return w.ago(time.Minute) }, young: func(w *world) string { return w.ago(20 * time.Minute) }, victim: "old",
		},
		"in Unix seconds": {young: func(w *world) string { return strconv.FormatInt(w.now.Unix()-600, 10) }, victim: "old"},
		"no gang has more to lose than it has run": {
			old: func(w *world) string { return w.ago(90 * time.Minute) }, young: func(*world) string { return "0" }, victim: "young",
		},
		"to have just saved is no worse than silence": {old: func(w *world) string { return w.ago(0) }, victim: "young"},
		"nor is a time to come":                       {old: func(w *world) string { return w.ago(-time.Hour) }, victim: "young"},
		"nor a slip":                                  {old: func(*world) string { return "just now" }, victim: "young"},
	} {
		t.Run(name, func(t *testing.T) {
			w := withQueues(t, 4)
			for _, gang := range []string{"old", "young"} {
				w.submit(job(gang, 2, 8))
				w.run(time.Hour)
			}
			if c.old != nil {
				w.saySaved("old-0", c.old(w))
			}
			if c.young != nil {
				w.saySaved("young-0", c.young(w))
			}
			w.submit(job("urgent", 2, 8).priority(1))
			w.expectEvicted(fmt.Sprintf("%[1]s-0 %[1]s-1", c.victim))
		})
	}
}

func TestASilentGangThatHasRunForDaysOutlastsAYoungOneThatHasNotSaved(t *testing.T) {
	w := withQueues(t, 4)
	w.submit(job("old", 2, 8))
	w.run(48 * time.Hour)
	w.submit(job("young", 2, 8))
	w.run(2 * time.Hour)
	w.saySaved("young-0", "0")
	w.submit(job("urgent", 2, 8).priority(1))
	w.expectEvicted("young-0 young-1")
}

func TestToSayWhenItSavedNeverMakesAGangTheVictim(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const gangs = 5
		// A negative time is silence. Gang 0 is silent in one world, and speaks in the other.
		unsaved := rapid.SliceOfN(rapid.IntRange(-60, 120), gangs, gangs).Draw(t, "unsaved")
		order, needed := rapid.Permutation([]int{0, 1, 2, 3, 4}).Draw(t, "order"), rapid.IntRange(1, gangs-1).Draw(t, "needed")
		evicted := func(speaks bool) bool {
			w := withQueues(t, gangs)
			for _, i := range order {
				w.submit(job(fmt.Sprint("g", i), 1, 8))
				w.run(30 * time.Minute)
			}
			for i, minutes := range unsaved {
				if i == 0 && speaks || i > 0 && minutes >= 0 {
					w.saySaved(fmt.Sprintf("g%d-0", i), w.ago(time.Duration(minutes)*time.Minute))
				}
			}
			w.submit(job("urgent", needed, 8).priority(1))
			return slices.Contains(w.evicted, "g0-0")
		}
		if evicted(true) && !evicted(false) {
			t.Fatal("it is evicted only if it says when it saved")
		}
	})
}

func TestAMalformedTimeOfSavingIsNamedBeforeThePodStarts(t *testing.T) {
	w := withQueues(t, 1)
	w.submit(job("j", 1, 8).with(keys.CheckpointSaved, "yesterday"))
	w.expectSays("j", "InvalidGang", "it must be a time, in RFC 3339 or Unix seconds")
}
