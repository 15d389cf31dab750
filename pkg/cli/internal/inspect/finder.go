package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/view/overview"
	"github.com/muster-scheduler/muster/pkg/internal/view/survey"
)

// A job that was just submitted gets appearWithin to have pods and a Gang object, and is looked for at intervals of lookEvery.
const appearWithin, lookEvery = 10 * time.Second, 250 * time.Millisecond

// Finder leads from the names that muster why takes to Gang objects, for the commands that change those.
type Finder struct {
	view view
	// listed has the gangs and pods of each namespace, so that many names cost one list.
	listed map[string]*inquiry
}

// NewFinder makes no request.
func NewFinder(reader *survey.Reader) *Finder {
	return &Finder{view{Reader: reader}, map[string]*inquiry{}}
}

// IsKind reports whether kubectl would take the word for a kind.
func (f *Finder) IsKind(word string) bool {
	_, known := resolveKind(f.view.Mapper, word)
	return known
}

// Find returns the gangs that a name stands for: those that go on, or else the last that have ended. Without an error there is at least one.
// The words are a name, or a kind and a name.
func (f *Finder) Find(ctx context.Context, words ...string) ([]*v1alpha1.Gang, error) {
	namespace, wanted, err := readTarget(f.view.Mapper, f.view.Home, words)
	if err != nil {
		return nil, err
	}
	if f.listed[namespace] == nil {
		objects, o, err := f.view.look(ctx, namespace, []overview.Resource{overview.Gangs, overview.Pods}, overview.Gangs)
		if err != nil {
			return nil, err
		}
		f.listed[namespace] = newInquiry(objects, o, f.view.Owners(ctx, namespace), handle{})
	}
	q := f.listed[namespace]
	q.wanted, q.found = wanted, q.everyone.find(wanted)
	if gangs, coming := q.gangObjects(); len(gangs) > 0 && !coming && q.choose().live {
		return gangs, nil
	}
	return f.await(ctx, namespace, wanted)
}

// await also reads the workload, which tells whether pods are to come.
func (f *Finder) await(ctx context.Context, namespace string, wanted handle) ([]*v1alpha1.Gang, error) {
	for deadline := time.Now().Add(appearWithin); ; time.Sleep(lookEvery) {
		q, err := f.view.inquire(ctx, namespace, wanted)
		if err != nil {
			return nil, err
		}
		gangs, coming := q.gangObjects()
		if coming && time.Now().Before(deadline) {
			continue
		}
		if len(gangs) > 0 {
			return gangs, nil
		}
		if answers := q.answers(); len(answers) > 0 {
			return nil, errors.New(strings.TrimSpace(fmt.Sprintf("%s has no Gang object. %s %s", wanted, answers[0].Summary, strings.Join(answers[0].Advice, " "))))
		}
		reader := *f.view.Reader // notFound changes its Home.
		return nil, (&view{Reader: &reader}).notFound(ctx, q)
	}
}

// gangObjects returns those that the name leads to, and whether another is likely to appear in a moment.
func (q *inquiry) gangObjects() (gangs []*v1alpha1.Gang, coming bool) {
	s := q.choose()
	// The gang of a job that was deleted and submitted again takes a moment to end.
	for _, g := range slices.DeleteFunc(s.gangs, func(g *overview.Gang) bool { return q.replaced(g) && !q.hasLivePods(g) }) {
		at := slices.IndexFunc(q.objects.Gangs, func(object *v1alpha1.Gang) bool { return object.Name == g.Object })
		gangs = append(gangs, q.objects.Gangs[at])
	}
	switch {
	case len(s.unreported) > 0:
		return gangs, s.live
	case len(gangs)+len(s.foreign) > 0:
		return gangs, false
	}
	a, found := q.explainWorkload()
	return nil, found && a.State == noPods && a.Reason == "" || !found && len(q.unread) > 0
}

// CompleteJobs is for arguments that each name a job.
func CompleteJobs(connection *genericclioptions.ConfigFlags) cobra.CompletionFunc {
	return completer(connection, func(ctx context.Context, r *survey.Reader, _ []string, typed string) []string {
		return completeJobs(ctx, r, nil, typed)
	})
}

// CompleteQueues is for a flag that names queues.
func CompleteQueues(connection *genericclioptions.ConfigFlags) cobra.CompletionFunc {
	return completeObjects(connection, overview.Queues)
}

// CompleteGangs is for arguments that name gangs, ended ones too.
func CompleteGangs(connection *genericclioptions.ConfigFlags) cobra.CompletionFunc {
	return completer(connection, completeGangs)
}
