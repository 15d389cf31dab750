package framework

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
	"pgregory.net/rapid"
)

// This pins what kube-scheduler's cache does with the objects that it is given, as the tests of contract_test.go do.
func TestBucketsChangeNothingThatTheFiltersSee(t *testing.T) {
	metrics.Register()
	rapid.Check(t, func(rt *rapid.T) {
		plain, bucketed := schedulercache.New(t.Context(), nil, false, false), bucketedCache{schedulercache.New(t.Context(), nil, false, false)}
		nodes, logger := map[string]*corev1.Node{}, klog.Background()
		for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 12).Draw(rt, "changed") {
			old, zone := nodes[name], rapid.SampledFrom([]string{"", "east", "west"}).Draw(rt, "zone")
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelTopologyZone: zone}}}
			node.Status.Images = []corev1.ContainerImage{{Names: []string{"image-" + zone}}}
			nodes[name] = node
			for _, cache := range []schedulercache.Cache{plain, bucketed} {
				switch {
				case old == nil:
					cache.AddNode(logger, node)
				case zone != "":
					cache.UpdateNode(logger, old, node)
				default:
					delete(nodes, name)
					if err := cache.RemoveNode(logger, old); err != nil {
						rt.Fatal(err)
					}
				}
			}
		}
		if want, got := seenIn(rt, plain), seenIn(rt, bucketed); !slices.Equal(want, got) {
			rt.Fatalf("the snapshot has %q, want %q", got, want)
		}
	})
}

func seenIn(t *rapid.T, cache schedulercache.Cache) (seen []string) {
	snapshot := schedulercache.NewEmptySnapshot()
	if err := cache.UpdateSnapshot(klog.Background(), snapshot); err != nil {
		t.Fatal(err)
	}
	infos, _ := snapshot.List() // It lists from memory, and cannot fail.
	for _, info := range infos {
		seen = append(seen, fmt.Sprint(info.Node().Name, info.Node().Labels))
		for _, image := range slices.Sorted(maps.Keys(info.GetImageStates())) {
			seen = append(seen, fmt.Sprint(info.Node().Name, image, info.GetImageStates()[image].NumNodes))
		}
	}
	slices.Sort(seen)
	return seen
}
