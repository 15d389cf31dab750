package quota_test

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
)

const halfLife = time.Hour

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// gpusByQueue counts GPUs, which may be fractions.
type gpusByQueue map[quota.Name]float64

func gpus(count float64) quota.Amounts { return quota.Amounts{quota.GPU: int64(count * 1000)} }
func cores(count int64) quota.Amounts  { return quota.Amounts{"cpu": count * 1000} }

func gpusOf(product quota.Resource, count float64) quota.Amounts {
	return quota.Amounts{quota.GPU: int64(count * 1000), quota.GPU + "/" + product: int64(count * 1000)}
}

// readQueue reads a name, followed by the entries of the queue's spec in YAML.
func readQueue(t rapid.TB, text string) *v1alpha1.Queue {
	t.Helper()
	name, spec, _ := strings.Cut(text, " ")
	queue := &v1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &queue.Spec); err != nil {
		t.Fatal(err)
	}
	return queue
}

// newTree returns a cluster of that many GPUs, with queues as readQueue reads them.
func newTree(t rapid.TB, capacity float64, queues ...string) *quota.Tree {
	t.Helper()
	tree := quota.NewTree(halfLife)
	tree.SetTime(start)
	tree.AddCapacity(gpus(capacity), 1)
	for _, text := range queues {
		tree.Set(quota.Read(readQueue(t, text)))
	}
	return tree
}

func post(tree *quota.Tree, category quota.Category, amounts gpusByQueue) {
	for name, count := range amounts {
		tree.Post(name, category, gpus(count), 1)
	}
}

// entitlements and quotas leave out the queues that have none.
func entitlements(tree *quota.Tree) gpusByQueue {
	return figure(tree, func(f quota.Figures) float64 { return float64(f.Entitlement) })
}

func quotas(tree *quota.Tree) gpusByQueue {
	return figure(tree, func(f quota.Figures) float64 { return float64(f.Quota) })
}

func figure(tree *quota.Tree, milli func(quota.Figures) float64) gpusByQueue {
	all := gpusByQueue{}
	for name, figures := range tree.Figures() {
		if milli(figures) != 0 {
			all[name] = milli(figures) / 1000
		}
	}
	return all
}

func ask(tree *quota.Tree, queue quota.Name, cost quota.Amounts) quota.Ask {
	return quota.Ask{Queue: tree.Leaf(queue), Cost: cost}
}

// rightsOf puts a gang in a queue's line, and returns what it may take from other queues.
func rightsOf(tree *quota.Tree, queue quota.Name, cost quota.Amounts) *quota.Rights {
	tree.Post(queue, quota.Waiting, cost, 1)
	return tree.Rights(ask(tree, queue, cost))
}

func statuses(tree *quota.Tree) map[quota.Name]v1alpha1.QueueStatus {
	return tree.Statuses(func(quota.Name) int { return 0 })
}
