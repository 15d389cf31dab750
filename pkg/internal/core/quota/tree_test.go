package quota_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

// chain returns queue a, below so many others that it has that depth.
func chain(depth int) (queues []string) {
	parent := `""`
	for i := range depth - 1 {
		queues, parent = append(queues, fmt.Sprintf("p%d parent: %s", i, parent)), fmt.Sprint("p", i)
	}
	return append(queues, "a parent: "+parent)
}

func TestTheConditionOfAQueue(t *testing.T) {
	type condition struct {
		Reason    string
		TakesWork bool
	}
	for name, tc := range map[string]struct {
		queues []string
		want   condition
	}{
		"nothing is wrong":           {[]string{"a quota: {gpu: 8}"}, condition{"Valid", true}},
		"its weight is 0":            {[]string{"a weight: 0"}, condition{"InvalidWeight", true}},
		"its quota is far too large": {[]string{"a quota: {gpu: 1000}"}, condition{"QuotaTooLarge", true}},
		"its quota is scaled down":   {[]string{"a quota: {gpu: 60}", "b quota: {gpu: 60}"}, condition{"QuotaScaledDown", true}},
		"a limit on an unknown GPU":  {[]string{"a limit: {gpu/H1000: 8}"}, condition{"UnknownProduct", true}},
		"a quota of an unknown GPU":  {[]string{"a quota: {gpu/H1000: 8}"}, condition{"QuotaTooLarge", true}},
		"its limit is no quantity":   {[]string{"a limit: {gpu: many}"}, condition{"InvalidSpec", false}},
		"its quota is over 100%":     {[]string{"a quota: {gpu: 101%}"}, condition{"InvalidSpec", false}},
		"its parent does not exist":  {[]string{"a parent: p"}, condition{"MissingParent", false}},
		"its parent is invalid":      {[]string{"a parent: p", "p limit: {gpu: many}"}, condition{"FaultyParent", false}},
		"it is its own grandparent":  {[]string{"a parent: p", "p parent: a"}, condition{"ParentCycle", false}},
		"it is as deep as may be":    {chain(quota.MaxDepth), condition{"Valid", true}},
		"it is one deeper":           {chain(quota.MaxDepth + 1), condition{"TooDeep", false}},
	} {
		t.Run(name, func(t *testing.T) {
			tree := newTree(t, 100, tc.queues...)
			got := condition{statuses(tree)["a"].Conditions[0].Reason, tree.Leaf("a") != nil}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("queue a (-want +got):\n%s", diff)
			}
		})
	}
}

func TestAParentsStatusCoversItsChildren(t *testing.T) {
	tree := newTree(t, 100, "p quota: {gpu: 10}", "a parent: p")
	post(tree, quota.Used, gpusByQueue{"p": 4, "a": 8.5})
	post(tree, quota.Waiting, gpusByQueue{"p": 1, "a": 2})
	waitingGangs := map[quota.Name]int{"p": 1, "a": 2}
	got := tree.Statuses(func(name quota.Name) int { return waitingGangs[name] })["p"]
	type amounts = map[v1alpha1.Resource]v1alpha1.Amount
	want := v1alpha1.QueueStatus{
		Quota: amounts{"gpu": "10"}, Entitlement: amounts{"gpu": "15.5"}, Used: amounts{"gpu": "12.5"},
		Borrowed: amounts{"gpu": "2.5"}, Waiting: amounts{"gpu": "3"}, WaitingGangs: 3,
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(want, "Conditions", "RecentUse")); diff != "" {
		t.Errorf("status (-want +got):\n%s", diff)
	}
}

func TestTheWorkOfADeletedQueueStaysUnderItsParentsLimit(t *testing.T) {
	tree := newTree(t, 100, "p limit: {gpu: 10}", "a parent: p", "b parent: p")
	post(tree, quota.Used, gpusByQueue{"a": 8})
	tree.Remove("a")
	if tree.Exists("a") || tree.Leaf("a") != nil || tree.Charged("a") == nil {
		t.Errorf("queue a exists: %v, takes work: %v, is charged: %v; want only the last",
			tree.Exists("a"), tree.Leaf("a") != nil, tree.Charged("a") != nil)
	}
	if diff := cmp.Diff([]excess{{"p", quota.GPU, 2}}, excesses(tree, ask(tree, "b", gpus(4)), quota.Now)); diff != "" {
		t.Errorf("excesses of its sibling (-want +got):\n%s", diff)
	}
}

func TestGPUsAreCountedByProduct(t *testing.T) {
	tree := newTree(t, 4)
	tree.AddCapacity(gpusOf("H100", 8), 2)
	tree.SetAside(gpusOf("H100", 8), 1)
	tree.Post("a", quota.Used, gpusOf("H100", 0.5), 3)
	tree.Post("cpu-only", quota.Used, cores(1), 1)
	if diff := cmp.Diff(quota.Products{"": 4000, "H100": 16000}, tree.Capacity()); diff != "" {
		t.Errorf("capacity (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(map[quota.Name]quota.Products{"a": {"H100": 1500}}, tree.Allocated()); diff != "" {
		t.Errorf("allocated (-want +got):\n%s", diff)
	}
}
