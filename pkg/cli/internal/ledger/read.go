package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/queuetree"
	"github.com/muster-scheduler/muster/pkg/cli/internal/times"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

// Query says which gangs are wanted.
type Query struct {
	times.Period
	// Namespace is empty for all.
	Namespace string
	// Queues stand for those below them too. With none, any will do.
	Queues []string
	// By is what they are to be summed by, if anything.
	By Dimensions
}

// Ledger is the answer to a query.
type Ledger struct {
	Query
	Entries []Entry
	// Notes say what may be missing.
	Notes []string

	tree queuetree.Tree
}

// Read needs only the right to list the gangs.
func Read(ctx context.Context, reader *survey.Reader, q Query, now time.Time) (*Ledger, error) {
	if q.Length() <= 0 {
		return nil, fmt.Errorf("the period %s is empty; --since must be in the past, and before --until", q.Period)
	}
	var gangs []*v1alpha1.Gang
	switch err := survey.ListGangs(ctx, &gangs, reader.Client, q.Namespace); {
	case apierrors.IsNotFound(err):
		return nil, errors.New("the cluster has no CRD gangs.muster.dev; upgrade the chart, or apply deploy/crds of this release")
	case apierrors.IsForbidden(err) && q.Namespace == "":
		return nil, errors.New("you may not list gangs in all namespaces; muster history --namespace NAME needs only the role view there")
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("you may not list gangs in namespace %s; name yours with --namespace, or ask for the role view there", q.Namespace)
	case err != nil:
		return nil, fmt.Errorf("listing gangs: %w", err)
	}
	tree, err := queuetree.Read(ctx, reader)
	l := New(gangs, tree, q, now)
	if err != nil && (len(q.Queues) > 0 || q.By.rollsUp()) {
		l.Notes = append(l.Notes, fmt.Sprintf("Each queue counts without those below it, since %s.", err))
	}
	return l, nil
}

// New answers a query from objects that have been listed. The tree is nil if the queues are unknown.
func New(gangs []*v1alpha1.Gang, tree queuetree.Tree, q Query, now time.Time) *Ledger {
	l := &Ledger{Query: q, Entries: Entries(gangs, q.Period, now), Notes: retentionNotes(gangs, q.Period, now), tree: tree}
	l.Entries = slices.DeleteFunc(l.Entries, func(e Entry) bool { return len(q.Queues) > 0 && !tree.Within(e.Queue, q.Queues...) })
	for _, name := range q.Queues {
		if tree != nil && tree[name] == nil && name != keys.DefaultQueue {
			l.Notes = append(l.Notes, fmt.Sprintf("No queue is named %q now.", name))
		}
	}
	return l
}
