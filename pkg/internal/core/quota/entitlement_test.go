package quota_test

import (
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

func TestQuotas(t *testing.T) {
	for name, tc := range map[string]struct {
		queues   []string
		setAside float64
		want     gpusByQueue
	}{
		"quotas that fit stand as written": {
			queues: []string{"a quota: {gpu: 60}", "b quota: {gpu: 0.5}"}, want: gpusByQueue{"a": 60, "b": 0.5},
		},
		"quotas that do not fit shrink in proportion": {
			queues: []string{"a quota: {gpu: 150}", "b quota: {gpu: 50}"}, want: gpusByQueue{"a": 75, "b": 25},
		},
		"GPUs out of service shrink them too": {
			queues: []string{"a quota: {gpu: 60}", "b quota: {gpu: 40}"}, setAside: 50, want: gpusByQueue{"a": 30, "b": 20},
		},
		"a quota of over twice the cluster gets only what the others leave": {
			queues: []string{"a quota: {gpu: 201}", "b quota: {gpu: 40}"}, want: gpusByQueue{"a": 60, "b": 40},
		},
		"so does a quota above its parent's": {
			queues: []string{"p quota: {gpu: 20}", "a parent: p, quota: {gpu: 30}", "b parent: p, quota: {gpu: 15}"},
			want:   gpusByQueue{"p": 20, "a": 5, "b": 15},
		},
		"a percentage is of the nearest quota above": {
			queues: []string{"p quota: {gpu: 50%}", "a parent: p, quota: {gpu: 50%}"}, want: gpusByQueue{"p": 50, "a": 25},
		},
		"a parent without a quota has the sum of its children's": {
			queues: []string{"p", "a parent: p, quota: {gpu: 10}", "b parent: p, quota: {gpu: 20}"}, want: gpusByQueue{"p": 30, "a": 10, "b": 20},
		},
		"a limit caps a quota": {
			queues: []string{"a quota: {gpu: 60}, limit: {gpu: 10}"}, want: gpusByQueue{"a": 10},
		},
		"a quota of a product that no node has takes nothing from the others": {
			queues: []string{"a quota: {gpu/H1000: 100}", "b quota: {gpu: 100}"}, want: gpusByQueue{"b": 100},
		},
	} {
		t.Run(name, func(t *testing.T) {
			tree := newTree(t, 100, tc.queues...)
			tree.SetAside(gpus(tc.setAside), 1)
			if diff := cmp.Diff(tc.want, quotas(tree)); diff != "" {
				t.Errorf("quotas in a cluster of 100 GPUs (-want +got):\n%s", diff)
			}
		})
	}
}

func TestEntitlements(t *testing.T) {
	for name, tc := range map[string]struct {
		queues        []string
		used, waiting gpusByQueue
		restricted    float64
		want          gpusByQueue
	}{
		"a queue is entitled to no more than it uses and waits for": {
			queues: []string{"a quota: {gpu: 60}"}, used: gpusByQueue{"a": 3}, waiting: gpusByQueue{"a": 4}, want: gpusByQueue{"a": 7},
		},
		"unused quota is lent": {
			queues: []string{"a quota: {gpu: 90}", "b"}, waiting: gpusByQueue{"a": 10, "b": 200}, want: gpusByQueue{"a": 10, "b": 90},
		},
		"what quotas leave is shared by weight": {
			queues:  []string{"a quota: {gpu: 20}", "b weight: 3"},
			waiting: gpusByQueue{"a": 200, "b": 200}, want: gpusByQueue{"a": 40, "b": 60},
		},
		"what a small demand leaves goes to the others": {
			queues:  []string{"a", "b", "c"},
			waiting: gpusByQueue{"a": 200, "b": 200, "c": 10}, want: gpusByQueue{"a": 45, "b": 45, "c": 10},
		},
		"what a limit leaves goes to the others": {
			queues: []string{"a limit: {gpu: 10}", "b"}, waiting: gpusByQueue{"a": 200, "b": 200}, want: gpusByQueue{"a": 10, "b": 90},
		},
		"quota beyond the lending limit is kept although unused": {
			queues:  []string{"a quota: {gpu: 40}, lendingLimit: {gpu: 10}", "b"},
			waiting: gpusByQueue{"b": 200}, want: gpusByQueue{"a": 30, "b": 70},
		},
		"more children win a parent no larger share": {
			queues:  []string{"p", "a parent: p", "b parent: p", "c"},
			waiting: gpusByQueue{"a": 200, "b": 200, "c": 200}, want: gpusByQueue{"a": 25, "b": 25, "c": 50},
		},
		"unused quota goes to a sibling before a stranger": {
			queues:  []string{"p", "a parent: p, quota: {gpu: 80}", "b parent: p", "c"},
			waiting: gpusByQueue{"b": 200, "c": 200}, want: gpusByQueue{"b": 90, "c": 10},
		},
		"a parent's own pods have the quota that its children leave": {
			queues:  []string{"p quota: {gpu: 100}", "a parent: p, quota: {gpu: 70}"},
			waiting: gpusByQueue{"p": 200, "a": 200}, want: gpusByQueue{"p": 30, "a": 70},
		},
		"restricted GPUs shrink the quotas that are wanted, in proportion": {
			queues: []string{"a quota: {gpu: 60}", "b quota: {gpu: 40}"}, restricted: 50,
			waiting: gpusByQueue{"a": 200, "b": 200}, want: gpusByQueue{"a": 30, "b": 20},
		},
		"restricted GPUs shrink no quota for the sake of an unused one": {
			queues: []string{"a quota: {gpu: 50}", "b quota: {gpu: 50}", "c"}, restricted: 50,
			waiting: gpusByQueue{"a": 200, "c": 200}, want: gpusByQueue{"a": 50},
		},
		"the work of a deleted queue borrows like any other": {
			queues: []string{"a quota: {gpu: 20}"}, used: gpusByQueue{"deleted": 100}, waiting: gpusByQueue{"a": 200}, want: gpusByQueue{"a": 60},
		},
	} {
		t.Run(name, func(t *testing.T) {
			tree := newTree(t, 100, tc.queues...)
			tree.Restrict(gpus(tc.restricted), 1)
			post(tree, quota.Used, tc.used)
			post(tree, quota.Waiting, tc.waiting)
			if diff := cmp.Diff(tc.want, entitlements(tree)); diff != "" {
				t.Errorf("entitlements in a cluster of 100 GPUs (-want +got):\n%s", diff)
			}
		})
	}
}

func TestWhichQueueGoesFirst(t *testing.T) {
	for name, tc := range map[string]struct {
		a, b string
		// earlier was used for one half-life, and has ended.
		earlier, used, leaving, promised gpusByQueue
	}{
		"the one below its quota, however full":   {a: "quota: {gpu: 50}", used: gpusByQueue{"a": 49}},
		"the one further below its entitlement":   {a: "weight: 3", used: gpusByQueue{"a": 20, "b": 10}},
		"pods that are leaving no longer count":   {used: gpusByQueue{"a": 20, "b": 10}, leaving: gpusByQueue{"a": 15}},
		"room that is promised already counts":    {used: gpusByQueue{"a": 20, "b": 10}, promised: gpusByQueue{"b": 15}},
		"in a tie, the one that used less lately": {earlier: gpusByQueue{"a": 10, "b": 20}},
		"recent use is divided by weight":         {a: "weight: 3", earlier: gpusByQueue{"a": 20, "b": 10}},
	} {
		t.Run(name, func(t *testing.T) {
			tree := newTree(t, 100, "a "+tc.a, "b "+tc.b)
			post(tree, quota.Used, tc.earlier)
			tree.SetTime(start.Add(halfLife))
			for queue, count := range tc.earlier {
				tree.Post(queue, quota.Used, gpus(count), -1)
			}
			post(tree, quota.Used, tc.used)
			post(tree, quota.Leaving, tc.leaving)
			post(tree, quota.Promised, tc.promised)
			post(tree, quota.Waiting, gpusByQueue{"a": 200, "b": 200})
			tree.Root()
			a, b := quota.Contender{Queue: tree.Leaf("a")}, quota.Contender{Queue: tree.Leaf("b")}
			if quota.Compare(a, b) >= 0 || quota.Compare(b, a) <= 0 {
				t.Errorf("a is not before b: they compare as %d, and as %d in reverse", quota.Compare(a, b), quota.Compare(b, a))
			}
		})
	}
}

func TestHeadroomEndsAtTheTightestEntitlementAbove(t *testing.T) {
	tree := newTree(t, 100, "p", "a parent: p", "b parent: p", "c")
	post(tree, quota.Used, gpusByQueue{"a": 5, "b": 37})
	post(tree, quota.Waiting, gpusByQueue{"a": 200, "c": 200})
	// a is 20 below its entitlement of 25, but p only 8 below its 50.
	if got := tree.Headroom(tree.Leaf("a"), gpus(4)); got != 2 {
		t.Errorf("there is headroom for %d pods of 4 GPUs, want 2", got)
	}
}

func TestRecentUseHalvesInEachHalfLifeAndOutlastsARestart(t *testing.T) {
	tree := newTree(t, 100, "a")
	tree.Post("a", quota.Used, gpus(8), 1)
	tree.SetTime(start.Add(halfLife))
	tree.Post("a", quota.Used, gpus(8), -1)
	stored := readQueue(t, "a")
	stored.Status = statuses(tree)["a"]

	restarted := newTree(t, 100)
	restarted.Set(quota.Read(stored))
	restarted.SetTime(start.Add(3 * halfLife))
	before, after := stored.Status.RecentUse.GPUs, statuses(restarted)["a"].RecentUse.GPUs
	if math.Abs(before-4) > 1e-6 || math.Abs(after-1) > 1e-6 {
		t.Errorf("recent use is %v after a half-life at 8 GPUs, and %v after two more at none; want 4 and 1", before, after)
	}
}
