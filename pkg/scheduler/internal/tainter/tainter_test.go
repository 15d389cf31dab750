package tainter

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/pkg/internal/core/heldtaint"
)

var (
	held      = heldtaint.Taint()
	other     = corev1.Taint{Key: "other", Value: "x", Effect: corev1.TaintEffectNoExecute}
	forbidden = apierrors.NewForbidden(corev1.Resource("nodes"), "", errors.New("no right"))
	broken    = apierrors.NewInternalError(errors.New("a webhook is down"))
)

// rig is a running tainter on a virtual clock. Its watch moves only when the test says so.
type rig struct {
	*Tainter
	*server
	t     *testing.T
	cache cache.Indexer
}

func story(t *testing.T, name string, tell func(*rig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := &rig{t: t, server: newServer(), cache: cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)}
			r.Tainter = newTainter(r.server, corelisters.NewNodeLister(r.cache))
			go r.Run(t.Context())
			r.put("a")
			r.put("b", other)
			r.watch()
			tell(r)
		})
	})
}

// watch delivers changes until there are no more.
func (r *rig) watch() {
	for synctest.Wait(); len(r.changes) > 0; synctest.Wait() {
		r.deliver()
	}
}

func (r *rig) deliver() {
	node := <-r.changes
	if err := r.cache.Update(node); err != nil {
		r.t.Fatal(err)
	}
	r.nodeChanged(node)
}

func (r *rig) expect(name string, want ...corev1.Taint) {
	r.t.Helper()
	r.watch()
	node, _ := r.Get(r.t.Context(), name, metav1.GetOptions{})
	if diff := cmp.Diff(want, node.Spec.Taints); diff != "" {
		r.t.Fatalf("the taints of %s: %s", name, diff)
	}
}

// expectSettledAfter calls meanwhile at every tick of the clock.
func (r *rig) expectSettledAfter(want time.Duration, meanwhile func()) {
	r.t.Helper()
	const tick = 50 * time.Millisecond
	start, settled := time.Now(), r.Await()
	for meanwhile(); !settled() && time.Since(start) < time.Minute; meanwhile() {
		time.Sleep(tick)
	}
	if got := time.Since(start); got != want {
		r.t.Fatalf("settled after %s, want %s", got, want)
	}
}

func TestTaintsFollowWhatIsAsked(t *testing.T) {
	story(t, "one write each way, and other taints stay", func(r *rig) {
		r.Set("b", true)
		r.expect("b", other, held)
		r.Set("b", true)
		r.Set("a", false)
		r.Set("b", false)
		r.expect("b", other)
		if r.patches != 2 {
			r.t.Errorf("%d patches, want 2", r.patches)
		}
	})
	story(t, "a taint that the watch has not shown yet stays too", func(r *rig) {
		r.put("a", other)
		r.Set("a", true)
		r.expect("a", other, held)
	})
	story(t, "a release that overtakes the watch is not lost", func(r *rig) {
		r.Set("a", true)
		synctest.Wait()
		r.Set("a", false)
		r.expect("a")
	})
	story(t, "what someone else changes is repaired", func(r *rig) {
		r.RemoveStale()
		r.Set("a", true)
		r.watch()
		r.put("a", other)
		r.put("b", held, other)
		r.expect("a", other, held)
		r.expect("b", other)
	})
	story(t, "the last leader's taints stay until this one has made its holds", func(r *rig) {
		r.put("a", held)
		r.put("b", held)
		r.expect("a", held)
		r.Set("b", true)
		r.RemoveStale()
		r.expect("a")
		r.expect("b", held)
		if r.patches != 1 {
			r.t.Errorf("%d patches, want 1", r.patches)
		}
	})
	story(t, "a refused write is tried again", func(r *rig) {
		r.fail("a", forbidden)
		r.Set("a", true)
		time.Sleep(time.Hour)
		r.expect("a")
		r.fail("a", nil)
		time.Sleep(lastRetry)
		r.expect("a", held)
	})
	story(t, "a node that comes later is tainted", func(r *rig) {
		r.Set("c", true)
		r.put("c")
		r.expect("c", held)
	})
}

func TestAwait(t *testing.T) {
	story(t, "with nothing to write", func(r *rig) {
		r.Set("gone", true)
		r.expectSettledAfter(0, r.watch)
	})
	story(t, "the wait begins when the watch shows the taint", func(r *rig) {
		r.Set("a", true)
		time.Sleep(time.Second)
		r.expectSettledAfter(propagation, r.watch)
		r.expectSettledAfter(0, r.watch)
		r.put("a")
		r.deliver()
		r.expectSettledAfter(propagation, r.watch)
	})
	story(t, "a taint that has just been removed does not count", func(r *rig) {
		r.Set("a", true)
		r.watch()
		r.Set("a", false)
		synctest.Wait()
		r.Set("a", true)
		time.Sleep(time.Second)
		r.expectSettledAfter(propagation, r.watch)
		r.expect("a", held)
	})
	story(t, "a taint whose removal failed counts", func(r *rig) {
		r.Set("a", true)
		r.watch()
		r.fail("a", broken)
		r.Set("a", false)
		synctest.Wait()
		r.fail("a", nil)
		r.Set("a", true)
		r.expectSettledAfter(propagation, r.watch)
	})
	story(t, "later taints do not count", func(r *rig) {
		r.Set("a", true)
		r.expectSettledAfter(propagation, func() {
			name := time.Now().String()
			r.put(name)
			r.Set(types.NodeName(name), true)
			r.watch()
		})
	})
	story(t, "a refusal ends the wait", func(r *rig) {
		r.fail("b", forbidden)
		r.Set("b", true)
		r.expectSettledAfter(0, r.watch)
	})
	story(t, "failures end it later", func(r *rig) {
		r.fail("a", broken)
		r.Set("a", true)
		r.expectSettledAfter(patience, r.watch)
	})
	story(t, "so does a controller that keeps removing the taint", func(r *rig) {
		r.Set("a", true)
		r.expectSettledAfter(patience, func() {
			r.put("a")
			r.watch()
		})
	})
	for latency, want := range map[time.Duration]time.Duration{time.Second: 10*time.Second + propagation, time.Hour: patience} {
		story(t, fmt.Sprint("many taints whose writes take ", latency), func(r *rig) {
			r.latency = latency
			for i := range 10 * workerCount {
				r.put(fmt.Sprint(i))
				r.Set(types.NodeName(fmt.Sprint(i)), true)
			}
			r.expectSettledAfter(want, r.watch)
		})
	}
}

func TestRemoveAllGoesOnAfterAFailure(t *testing.T) {
	s := newServer()
	s.put("a", held)
	s.put("b", other, held)
	s.put("c", other)
	s.fail("a", broken)
	cleared, err := RemoveAll(t.Context(), s)
	if err == nil || !strings.Contains(err.Error(), "node a: ") {
		t.Errorf("the error is %v", err)
	}
	if diff := cmp.Diff([]types.NodeName{"b"}, cleared) + cmp.Diff([]corev1.Taint{other}, s.nodes["b"].Spec.Taints); diff != "" {
		t.Error(diff)
	}
}
