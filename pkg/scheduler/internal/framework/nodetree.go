package framework

import (
	"hash/crc32"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
)

// bucketedCache keeps kube-scheduler's cache from taking quadratic time to fill.
//
// That cache has a list of each zone's nodes, which it searches for every node that is added. GPU clusters mostly have one zone,
// and for 30,000 nodes the searches take seconds. The lists serve only to order the nodes, which Muster does not go by.
// So each node is entered under a made-up zone, and then replaced by the real object in a way that leaves the lists alone.
type bucketedCache struct{ schedulercache.Cache }

// standIn has no room, and its zone is under the deprecated label, so it affects no filter for the moment that it is there.
func standIn(node *corev1.Node) *corev1.Node {
	const buckets = 256
	bucket := strconv.Itoa(int(crc32.ChecksumIEEE([]byte(node.Name)) % buckets))
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: map[string]string{corev1.LabelFailureDomainBetaZone: bucket}}}
}

func (c bucketedCache) AddNode(logger klog.Logger, node *corev1.Node) {
	c.Cache.AddNode(logger, standIn(node))
	c.UpdateNode(logger, node, node)
}

// UpdateNode says that the zone is as before. The cache uses the old object for nothing else.
func (c bucketedCache) UpdateNode(logger klog.Logger, _, node *corev1.Node) {
	c.Cache.UpdateNode(logger, node, node)
}

// RemoveNode passes the node's images on, since the cache counts those.
func (c bucketedCache) RemoveNode(logger klog.Logger, node *corev1.Node) error {
	listed := standIn(node)
	listed.Status.Images = node.Status.Images
	return c.Cache.RemoveNode(logger, listed)
}
