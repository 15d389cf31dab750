package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/inspect"
	"github.com/muster-scheduler/muster/pkg/cli/internal/queuetree"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

// action is what a command does to each target.
type action struct {
	gang func(subject) change
	// queueHold is what a queue's hold becomes. It is nil if the command is not for queues.
	queueHold *bool
}

// editor is one run of a command.
type editor struct {
	action
	reader *survey.Reader
	finder *inspect.Finder
	// queues is nil if they cannot be read.
	queues queuetree.Tree
	// done keeps a gang that two names lead to from being changed twice.
	done sets.Set[types.NamespacedName]
	out  io.Writer
}

// run goes on after a name that fails, as kubectl does.
func (a action) run(cmd *cobra.Command, connection *genericclioptions.ConfigFlags, names []string) error {
	reader, err := survey.New(connection)
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	e := editor{action: a, reader: reader, finder: inspect.NewFinder(reader), done: sets.New[types.NamespacedName](), out: cmd.OutOrStdout()}
	e.queues, _ = queuetree.Read(ctx, reader) // They only add to what is said.
	var failures []error
	for _, t := range readTargets(names, e.finder.IsKind) {
		if name, isQueue := t.queue(); isQueue {
			failures = append(failures, e.changeQueue(ctx, name))
			continue
		}
		gangs, err := e.finder.Find(ctx, t.words()...)
		failures = append(failures, err)
		for _, gang := range gangs {
			failures = append(failures, e.changeGang(ctx, gang))
		}
	}
	return errors.Join(failures...)
}

func (e *editor) changeGang(ctx context.Context, gang *v1alpha1.Gang) error {
	name := types.NamespacedName{Namespace: gang.Namespace, Name: gang.Name}
	if e.done.Has(name) {
		return nil
	}
	e.done.Insert(name)
	// A suspended workload is expected back.
	if phase := gang.Status.Phase; phase.Ended() && phase != v1alpha1.GangSuspended {
		return fmt.Errorf("gang %s has ended, as %s, so nothing was changed; to run it again, submit it again", gang.Status.Subject.Name, phase)
	}
	c := e.gang(subject{gang, e.queues})
	if c.patch != nil {
		patch, err := json.Marshal(map[string]*specPatch{"spec": c.patch})
		if err != nil {
			return err
		}
		_, err = e.reader.Dynamic.Resource(v1alpha1.Gangs).Namespace(gang.Namespace).Patch(ctx, gang.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		if apierrors.IsForbidden(err) {
			return fmt.Errorf("this needs the right to patch gangs.muster.dev in namespace %s, which the role edit has: %w", gang.Namespace, err)
		} else if err != nil {
			return err
		}
	}
	return e.say(c.report)
}

func (e *editor) changeQueue(ctx context.Context, name string) error {
	if e.queueHold == nil {
		return fmt.Errorf("queue %s has no priority; its quota and weight set its share", name)
	}
	patch := fmt.Appendf(nil, `{"spec":{"hold":%t}}`, *e.queueHold)
	switch _, err := e.reader.Dynamic.Resource(v1alpha1.Queues).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}); {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("this needs the right to patch queues.muster.dev, which a role in a namespace cannot give: %w", err)
	case apierrors.IsNotFound(err):
		return fmt.Errorf("there is no Queue object named %q; muster queues lists the queues", name)
	case err != nil:
		return err
	}
	report := reportQueue(e.queues, name, *e.queueHold)
	if queue := e.queues[name]; queue != nil {
		queue.Spec.Hold = *e.queueHold // For what is said of the targets that follow.
	}
	return e.say(report)
}

func (e *editor) say(report string) error {
	_, err := fmt.Fprintln(e.out, show.Text(report))
	return err
}
