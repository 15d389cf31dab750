package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/cli/internal/inspect"
	"github.com/muster-scheduler/muster/pkg/cli/internal/queuetree"
	"github.com/muster-scheduler/muster/pkg/cli/internal/show"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

// The scheduler gets confirmWithin to show that it has seen a change, and is asked at intervals of askEvery.
const confirmWithin, askEvery = 5 * time.Second, 100 * time.Millisecond

// action is what a command does to each target.
type action struct {
	gang func(subject) change
	// unconfirmed, if set, reports whether a gang may yet start in spite of the change.
	unconfirmed func(*v1alpha1.GangStatus) bool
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
	// reports are said once all is written, so that no change waits for the confirmation of another.
	reports []func() string
	// deadline is when the wait for all confirmations ends.
	deadline time.Time
}

// run goes on after a name that fails, as kubectl does.
func (a action) run(cmd *cobra.Command, connection *genericclioptions.ConfigFlags, names []string) error {
	reader, err := survey.New(connection)
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	e := editor{action: a, reader: reader, finder: inspect.NewFinder(reader), done: sets.New[types.NamespacedName]()}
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
	e.deadline = time.Now().Add(confirmWithin)
	for _, report := range e.reports {
		fmt.Fprintln(cmd.OutOrStdout(), show.Text(report()))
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
	if c.refusal != nil {
		return c.refusal
	}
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
	e.reports = append(e.reports, func() string {
		if c.patch == nil || e.unconfirmed == nil {
			return c.report
		}
		return e.confirm(ctx, gang)
	})
	return nil
}

// confirm says what came of a change that has raced with the gang's start. The gang has its spec from before the change.
func (e *editor) confirm(ctx context.Context, gang *v1alpha1.Gang) string {
	for e.unconfirmed(&gang.Status) {
		object, err := e.reader.Dynamic.Resource(v1alpha1.Gangs).Namespace(gang.Namespace).Get(ctx, gang.Name, metav1.GetOptions{})
		var latest v1alpha1.Gang
		if err == nil {
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &latest)
		}
		switch {
		case err == nil && !e.unconfirmed(&latest.Status):
			gang.Status = latest.Status
		case err != nil || time.Now().After(e.deadline):
			return e.gang(subject{gang, e.queues}).report + " The scheduler has not confirmed that yet: muster why shows how it stands."
		default:
			time.Sleep(askEvery)
		}
	}
	return e.gang(subject{gang, e.queues}).report
}

func (e *editor) changeQueue(ctx context.Context, name string) error {
	if e.queueHold == nil {
		return fmt.Errorf("queue %s has no priority; its quota and weight set its share", name)
	}
	patch := fmt.Appendf(nil, `{"spec":{"hold":%t}}`, *e.queueHold)
	switch _, err := e.reader.Dynamic.Resource(v1alpha1.Queues).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}); {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("this needs the right to patch queues.muster.dev, which a role in a namespace cannot give: %w", err)
	case apierrors.IsNotFound(err) || name == "":
		return fmt.Errorf("there is no Queue object named %q, and only a queue that has one can be held; muster queues lists them", name)
	case err != nil:
		return err
	}
	report := reportQueue(e.queues, name, *e.queueHold)
	if queue := e.queues[name]; queue != nil {
		queue.Spec.Hold = *e.queueHold // For what is said of the targets that follow.
	}
	e.reports = append(e.reports, func() string { return report })
	return nil
}
