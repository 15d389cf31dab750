// Package nodes finds the nodes that a command line names.
package nodes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fvbommel/sortorder"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
)

// Choose returns, in natural order, the nodes that match the selector and, if any are given, have those names.
func Choose(ctx context.Context, client kubernetes.Interface, names []string, selector string) ([]corev1.Node, error) {
	list, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	nodes, unknown := list.Items, sets.New[string]()
	for _, name := range names {
		unknown.Insert(strings.TrimPrefix(strings.TrimSpace(name), "node/")) // As kubectl get -o name prints it.
	}
	unknown.Delete("")
	if len(names) > 0 {
		nodes = slices.DeleteFunc(nodes, func(node corev1.Node) bool { return !unknown.Has(node.Name) })
	}
	for _, node := range nodes {
		unknown.Delete(node.Name)
	}
	switch {
	case len(unknown) > 0:
		return nil, fmt.Errorf("there is no node named %s", strings.Join(sets.List(unknown), " or "))
	case len(nodes) == 0:
		return nil, errors.New("no node matches")
	}
	slices.SortFunc(nodes, func(a, b corev1.Node) int { return sortorder.NaturalCompare(a.Name, b.Name) })
	return nodes, nil
}
