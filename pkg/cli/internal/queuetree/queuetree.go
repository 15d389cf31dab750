// Package queuetree says which queues are below which, by today's Queue objects.
package queuetree

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

// Tree has the queues by name. In a nil one, every queue stands alone.
type Tree map[string]*v1alpha1.Queue

// New takes the queues in any order.
func New(queues ...*v1alpha1.Queue) Tree {
	tree := Tree{}
	for _, queue := range queues {
		tree[queue.Name] = queue
	}
	return tree
}

// Read lists the cluster's queues.
func Read(ctx context.Context, reader *survey.Reader) (Tree, error) {
	objects, err := reader.Read(ctx, "", overview.Queues)
	if err != nil {
		return nil, fmt.Errorf("the queues cannot be read: %w", err)
	}
	if objects.Lacks(overview.Queues) {
		return nil, errors.New("you may not list queues")
	}
	return New(objects.Queues...), nil
}

// Path names the queues from the top down to that one. A queue that is in a cycle, or below one, counts as being at the top.
func (t Tree) Path(name string) []string {
	path := []string{name}
	for queue := t[name]; queue != nil && t[queue.Spec.Parent] != nil; queue = t[queue.Spec.Parent] {
		if slices.Contains(path, queue.Spec.Parent) {
			return []string{name}
		}
		path = append(path, queue.Spec.Parent)
	}
	slices.Reverse(path)
	return path
}

// Within reports whether a queue is one of those, or below one.
func (t Tree) Within(name string, tops ...string) bool {
	return slices.ContainsFunc(t.Path(name), func(above string) bool { return slices.Contains(tops, above) })
}
