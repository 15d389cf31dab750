package drain

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/core/explain"
	"github.com/muster-scheduler/muster/pkg/internal/core/maintenance"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

// patience is how long a scheduler that runs needs, at most, to act on a gang or to say why it does not.
const patience = 15 * time.Second

// follow reports each step of each gang once, until none is left. It outlasts a failure of the API server.
func (s site) follow(ctx context.Context, out io.Writer) error {
	begun, said := time.Now(), sets.New[string]()
	say := func(line string) {
		if line != "" && !said.Has(line) {
			said.Insert(line)
			fmt.Fprintln(out, line)
		}
	}
	var last occupants
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		found, err := s.occupants(ctx)
		if err != nil {
			if ctx.Err() == nil {
				say("Trying again: " + show.Text(err.Error()))
			}
			return false, nil
		}
		last = found
		obstacles := newObstacles(s.client)
		for _, t := range found.gangs {
			switch step := t.step(); {
			case step == "" && s.reopened(ctx, t[0].Node):
				return false, fmt.Errorf("the maintenance of node %s has ended or been called off, and %s is still there", t[0].Node, t.name())
			case step != "":
				say(t.name() + " " + step)
			default:
				say(obstacles.explainStay(ctx, t, time.Since(begun)))
			}
		}
		return len(found.gangs) == 0, nil
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("stopped waiting with %s left; the drain goes on until muster drain --cancel", explain.Count(len(last.gangs), "gang"))
	} else if err != nil {
		return err
	}
	fmt.Fprintln(out, "Muster's gangs have left.")
	if last.others > 0 {
		fmt.Fprintf(out, "Other schedulers still have %s there, which kubectl drain evicts.\n", explain.Count(last.others, "pod"))
	}
	return nil
}

func (s site) reopened(ctx context.Context, node types.NodeName) bool {
	list, err := s.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", string(node)).String()})
	if err != nil || len(list.Items) == 0 {
		return false
	}
	window, _ := maintenance.Read(list.Items[0].Annotations) // One that cannot be read drains nothing.
	return !window.Stands(time.Now())
}

func (t gangPart) step() string {
	if slices.ContainsFunc(t, func(p member) bool { return p.Leaving }) {
		return "is stopping"
	}
	if notice := t[0].Notice; !notice.IsZero() {
		return "has notice until " + notice.UTC().Format(time.RFC3339)
	}
	return ""
}

// obstacles has the Gang objects of one round, each namespace's listed at most once.
type obstacles struct {
	client      kubernetes.Interface
	byNamespace map[string]*overview.Membership
	// unread has, by namespace, why they could not be listed.
	unread map[string]error
}

func newObstacles(client kubernetes.Interface) *obstacles {
	return &obstacles{client, map[string]*overview.Membership{}, map[string]error{}}
}

// of returns what the scheduler says keeps the pods on their nodes, or nil if it says nothing.
func (o *obstacles) of(ctx context.Context, t gangPart) (*v1alpha1.Finding, error) {
	namespace := t[0].Namespace
	if o.byNamespace[namespace] == nil {
		var gangs []*v1alpha1.Gang
		o.unread[namespace] = survey.ListGangs(ctx, &gangs, o.client, namespace)
		o.byNamespace[namespace] = overview.NewMembership(gangs)
	}
	if gang := o.byNamespace[namespace].Of(t[0].object); gang != nil {
		return gang.Status.DrainBlocked, nil
	}
	return nil, o.unread[namespace]
}

// explainStay says why a gang has had no notice. It is empty while the scheduler may still be about to give one.
func (o *obstacles) explainStay(ctx context.Context, t gangPart, waited time.Duration) string {
	blocked, err := o.of(ctx, t)
	switch {
	case blocked != nil:
		return show.Text(blocked.Message)
	case waited <= patience || ctx.Err() != nil:
		return ""
	case apierrors.IsNotFound(err):
		return t.name() + " has had no notice, and the cluster has no CRD " + v1alpha1.Gangs.GroupResource().String() + " to say why"
	case err != nil:
		return t.name() + " has had no notice, and its Gang object, which would say why, cannot be read: " + show.Text(err.Error())
	}
	return t.name() + " has had no notice; muster status says whether the scheduler runs"
}
