package quota_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/resource/currency"
)

// excess is a broken bound. Its queue is theCluster for the root, and noQueue where no eviction would help.
type excess struct {
	Queue    quota.Name
	Resource quota.Resource
	By       float64
}

const (
	theCluster quota.Name = ""
	noQueue    quota.Name = "-"
)

func excesses(tree *quota.Tree, ask quota.Ask, horizon quota.Horizon) (all []excess) {
	for _, e := range tree.Exceeds(ask, horizon) {
		queue := noQueue
		if e.Queue != nil {
			queue = e.Queue.Name
		}
		all = append(all, excess{queue, e.Resource, float64(e.Amount) / 1000})
	}
	return all
}

func TestWhichBoundsEightMoreGPUsWouldBreak(t *testing.T) {
	type categories = map[quota.Category]gpusByQueue
	for name, tc := range map[string]struct {
		queues         []string
		categories     categories
		horizon        quota.Horizon
		notPreemptible bool
		want           []excess
		// never is set if the ask would break a bound in an empty cluster too.
		never bool
	}{
		"a quota is no limit":            {queues: []string{"a quota: {gpu: 1}"}},
		"a limit may be reached exactly": {queues: []string{"a limit: {gpu: 10}"}, categories: categories{quota.Used: {"a": 2}}},
		"used, promised and reserved GPUs count, and waiting ones do not": {
			queues:     []string{"a limit: {gpu: 10}"},
			categories: categories{quota.Used: {"a": 1}, quota.Promised: {"a": 2}, quota.Reserved: {"a": 4}, quota.Waiting: {"a": 8}},
			want:       []excess{{"a", quota.GPU, 5}},
		},
		"pods that are leaving count now": {
			queues: []string{"a limit: {gpu: 10}"}, categories: categories{quota.Used: {"a": 4}, quota.Leaving: {"a": 4}},
			want: []excess{{"a", quota.GPU, 2}},
		},
		"pods that are leaving do not count later": {
			queues: []string{"a limit: {gpu: 10}"}, categories: categories{quota.Used: {"a": 4}, quota.Leaving: {"a": 4}}, horizon: quota.Later,
		},
		"every limit above counts, with the siblings' use": {
			queues: []string{"p limit: {gpu: 10}", "a parent: p, limit: {gpu: 7}", "b parent: p"}, categories: categories{quota.Used: {"b": 5}},
			want: []excess{{"a", quota.GPU, 1}, {"p", quota.GPU, 3}}, never: true,
		},
		"GPUs that another queue does not lend are not to be had": {
			queues: []string{"a", "b quota: {gpu: 96}, lendingLimit: {gpu: 1}"}, want: []excess{{theCluster, quota.GPU, 3}},
		},
		"nor are those that a sibling does not lend within the parent's limit": {
			queues: []string{"p limit: {gpu: 10}", "a parent: p", "b parent: p, quota: {gpu: 4}, lendingLimit: {gpu: 0}"},
			want:   []excess{{"p", quota.GPU, 2}},
		},
		"a queue may use what it does not lend": {queues: []string{"a quota: {gpu: 100}, lendingLimit: {gpu: 0}"}},
		"work that is not preemptible must fit the quota beside other such work": {
			queues: []string{"a quota: {gpu: 10}"}, categories: categories{quota.Used: {"a": 9}, quota.Pinned: {"a": 3}}, notPreemptible: true,
			want: []excess{{noQueue, quota.GPU, 1}},
		},
		"work that is not preemptible never runs without a quota": {
			queues: []string{"a"}, notPreemptible: true, want: []excess{{noQueue, quota.GPU, 8}}, never: true,
		},
		"work that is not preemptible goes by the quota before scaling": {
			queues: []string{"a quota: {gpu: 8}", "b quota: {gpu: 192}"}, notPreemptible: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			tree := newTree(t, 100, tc.queues...)
			for category, amounts := range tc.categories {
				post(tree, category, amounts)
			}
			eight := ask(tree, "a", gpus(8))
			eight.Pinned = tc.notPreemptible
			if diff := cmp.Diff(tc.want, excesses(tree, eight, tc.horizon)); diff != "" {
				t.Errorf("excesses of queue a in a cluster of 100 GPUs (-want +got):\n%s", diff)
			}
			if got := tree.Ever(eight); got == tc.never {
				t.Errorf("Ever = %v", got)
			}
		})
	}
}

func TestALimitOnOneProductRulesOutOnlyThatProduct(t *testing.T) {
	tree := newTree(t, 0, "a limit: {gpu/H100: 4}")
	tree.AddCapacity(gpusOf("H100", 8), 1)
	tree.AddCapacity(gpusOf("A100", 8), 1)
	for count, want := range map[float64][]currency.Product{4: nil, 5: {"H100"}} {
		anyProduct := ask(tree, "a", gpus(count))
		if diff := cmp.Diff(want, tree.Spent(anyProduct)); diff != "" {
			t.Errorf("products ruled out for %v GPUs (-want +got):\n%s", count, diff)
		}
		if got := tree.Confines(anyProduct); got != (want != nil) {
			t.Errorf("Confines = %v for %v GPUs", got, count)
		}
	}
}

func TestGangsThatWaitForNodesShareOneLimit(t *testing.T) {
	tree, allowance := newTree(t, 0, "a limit: {gpu: 10}"), quota.Allowance{}
	var first, second quota.Grant
	tree.Allow(allowance, &first, ask(tree, "a", gpus(6)))
	tree.Allow(allowance, &second, ask(tree, "a", gpus(6)))
	if first == nil || second != nil {
		t.Fatalf("two asks of 6 under a limit of 10 got %v and %v, want only the first granted", first, second)
	}
	allowance.Return(&first)
	if len(allowance) > 0 {
		t.Errorf("%v is left once the grant is returned", allowance)
	}
	tree.Allow(allowance, &second, ask(tree, "a", gpus(6)))
	if second == nil {
		t.Error("the second is still not granted")
	}
}

func TestWhenCPUWorkThatIsNotPreemptibleMayUseGPUNodes(t *testing.T) {
	for name, tc := range map[string]struct {
		queues []string
		want   bool
	}{
		"no queue has GPUs guaranteed":              {[]string{"a"}, true},
		"only another queue has":                    {[]string{"a", "b quota: {gpu: 10}"}, false},
		"its queue has a quota of CPU":              {[]string{"a quota: {cpu: 100}", "b quota: {gpu: 10}"}, true},
		"its queue's GPUs stand for that much CPU":  {[]string{"a quota: {gpu: 10}"}, true},
		"its queue's GPUs stand for too little CPU": {[]string{"a quota: {gpu: 9}"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			tree := newTree(t, 100, tc.queues...)
			tree.AddCapacity(cores(1000), 1)
			if got := tree.MayPinGPUNodes(ask(tree, "a", cores(100))); got != tc.want {
				t.Errorf("MayPinGPUNodes = %v for a tenth of the cluster's cores", got)
			}
		})
	}
}
