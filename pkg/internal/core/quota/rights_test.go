package quota_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

func TestWhatQueueAMayTakeFromQueueB(t *testing.T) {
	type result struct {
		ByQuota bool
		// Taken has the GPUs of each victim that may go, when they are tried in order.
		Taken []float64
	}
	for name, tc := range map[string]struct {
		queues  []string
		used    gpusByQueue
		ask     float64
		victims []float64
		// want is nil where there is no right.
		want *result
	}{
		"by quota, all that b borrows": {
			queues: []string{"a quota: {gpu: 8}", "b quota: {gpu: 8}"}, used: gpusByQueue{"b": 16}, ask: 8,
			victims: []float64{4, 4, 4}, want: &result{true, []float64{4, 4}},
		},
		"by quota, a gang that is only partly borrowed": {
			queues: []string{"a quota: {gpu: 8}", "b quota: {gpu: 8}"}, used: gpusByQueue{"b": 16}, ask: 8,
			victims: []float64{12}, want: &result{true, []float64{12}},
		},
		"by entitlement, only gangs that leave b at its own": {
			queues: []string{"a", "b"}, used: gpusByQueue{"b": 16}, ask: 8,
			victims: []float64{9, 6, 3, 2}, want: &result{false, []float64{6, 2}},
		},
		"nothing while b is within its quota": {
			queues: []string{"a quota: {gpu: 8}", "b quota: {gpu: 8}", "c"}, used: gpusByQueue{"b": 8, "c": 8}, ask: 8,
		},
		"nothing for a gang that would take a past its entitlement": {
			queues: []string{"a", "b"}, used: gpusByQueue{"b": 16}, ask: 9,
		},
		"nothing while b borrows within its parent's quota": {
			queues: []string{"a quota: {gpu: 8}", "p quota: {gpu: 8}", "b parent: p", "c"}, used: gpusByQueue{"b": 8, "c": 8}, ask: 8,
		},
		"by its parent's quota, where a has none": {
			queues: []string{"p quota: {gpu: 8}", "a parent: p", "b"}, used: gpusByQueue{"b": 16}, ask: 8,
			victims: []float64{16}, want: &result{true, []float64{16}},
		},
		"by quota, the work of a deleted queue": {
			queues: []string{"a quota: {gpu: 8}"}, used: gpusByQueue{"b": 16}, ask: 8,
			victims: []float64{16}, want: &result{true, []float64{16}},
		},
		"nothing by mere entitlement from a queue whose spec is invalid": {
			queues: []string{"a", "b quota: {gpu: many}"}, used: gpusByQueue{"b": 16}, ask: 8,
		},
	} {
		t.Run(name, func(t *testing.T) {
			tree := newTree(t, 16, tc.queues...)
			post(tree, quota.Used, tc.used)
			rights := rightsOf(tree, "a", gpus(tc.ask))
			var got *result
			if right := rights.Against(tree.Charged("b")); right != nil {
				got = &result{ByQuota: right.ByQuota}
				for _, victim := range tc.victims {
					taken := rights.Take(right, gpus(victim))
					if taken {
						got.Taken = append(got.Taken, victim)
					}
				}
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("in a cluster of 16 GPUs (-want +got):\n%s", diff)
			}
		})
	}
}

func TestAGangIsOwedItsQuotaAndEntitledToItsShare(t *testing.T) {
	type standing struct{ Owed, Entitled bool }
	for count, want := range map[float64]standing{4: {true, true}, 5: {false, true}, 10: {false, true}, 11: {false, false}} {
		tree := newTree(t, 16, "a quota: {gpu: 4}", "b")
		post(tree, quota.Used, gpusByQueue{"b": 16})
		rights := rightsOf(tree, "a", gpus(count))
		if got := (standing{rights.Owed(), rights.Entitled()}); got != want {
			t.Errorf("a gang of %v GPUs is %+v, want %+v", count, got, want)
		}
	}
}

func TestWhenAGangMayEvictCPUWork(t *testing.T) {
	for name, tc := range map[string]struct {
		a, b string
		want bool
	}{
		"the work has no quota":           {"quota: {gpu: 8}", "", true},
		"the work is above its quota":     {"quota: {gpu: 8}", "quota: {cpu: 9}", true},
		"the work is within its quota":    {"quota: {gpu: 8}", "quota: {cpu: 10}", false},
		"the gang is above its own quota": {"quota: {gpu: 7}", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			tree := newTree(t, 16, "a "+tc.a, "b "+tc.b)
			tree.AddCapacity(cores(100), 1)
			tree.Post("b", quota.Used, cores(10), 1)
			rights := rightsOf(tree, "a", gpus(8))
			right := rights.AgainstCPUWork(tree.Leaf("b"))
			got := right != nil && rights.Take(right, cores(10))
			if got != tc.want {
				t.Errorf("a gang of 8 GPUs may evict 10 cores: %v", got)
			}
		})
	}
}
