package migrate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// localQueues has, for each ClusterQueue, the namespaces with a LocalQueue that leads to it.
type localQueues map[*queue]sets.Set[string]

func (l localQueues) add(q *queue, namespace string) {
	if l[q] == nil {
		l[q] = sets.New[string]()
	}
	l[q].Insert(namespace)
}

// keepAccess lets a namespace go on using all the ClusterQueues that it has LocalQueues for. Once one of them confines it,
// it may use another only if that picks it too. So a queue that picks none names the namespaces that could reach it under Kueue.
func (l localQueues) keepAccess() {
	queuesOf := map[string]int{}
	for _, namespaces := range l {
		for namespace := range namespaces {
			queuesOf[namespace]++
		}
	}
	for q, namespaces := range l {
		names := sets.List(namespaces)
		if !admitsAnyone(q.namespaces) || !slices.ContainsFunc(names, func(namespace string) bool { return queuesOf[namespace] > 1 }) {
			continue
		}
		if q.namespaces == nil {
			q.namespaces = &metav1.LabelSelector{}
		}
		q.namespaces.MatchExpressions = append(q.namespaces.MatchExpressions, metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: names})
	}
}

// admitsAnyone is true of a selector that is absent, or lets in a namespace that has no labels but its name.
func admitsAnyone(selector *metav1.LabelSelector) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err == nil && parsed.Matches(labels.Set{corev1.LabelMetadataName: ""})
}
