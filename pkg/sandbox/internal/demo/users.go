package demo

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
)

// The third act: two users of one team take turns on the leaf that is free.
const (
	// trialPods lets two trials share that leaf.
	trialPods = teamPods / 2
	// trialEndsAfter counts from a trial's start.
	trialEndsAfter = time.Second
)

type user struct {
	name   string
	trials []string
}

var (
	earlyUser = user{"ana", []string{"ana-1", "ana-2", "ana-3", "ana-4"}}
	lateUser  = user{"bo", []string{"bo-1", "bo-2"}}
)

func (s *Story) trial(u user, name string) *batchv1.Job {
	job := s.job(name, trialPods)
	job.Spec.Template.Annotations[string(keys.Queue)], job.Spec.Template.Annotations[string(keys.User)] = borrower.name, u.name
	return job
}

func (s *Story) queueTrials(ctx context.Context) error {
	running := earlyUser.trials[:2]
	for _, name := range running {
		err := s.submit(ctx, s.trial(earlyUser, name))
		if err != nil {
			return err
		}
	}
	now, err := s.await(ctx, "the first trials to start", func(now *snapshot) bool { return now.all(v1.PodRunning, trialPods, running...) })
	if err != nil {
		return err
	}
	for _, u := range []user{{earlyUser.name, earlyUser.trials[len(running):]}, lateUser} {
		for _, name := range u.trials {
			now, err = s.submitToWait(ctx, s.trial(u, name))
			if err != nil {
				return err
			}
		}
	}
	fmt.Fprintf(s.out, "\n8. %s, of %s, submits %d trials, and %d fit. Then a teammate, %s, submits %s.\n\n",
		earlyUser.name, borrower.name, len(earlyUser.trials), len(running), lateUser.name, strings.Join(lateUser.trials, " and "))
	return now.draw(s.out)
}

func (s *Story) takeTurns(ctx context.Context) error {
	waiting := slices.Concat(earlyUser.trials[2:], lateUser.trials)
	first, _, err := s.passTurn(ctx, earlyUser.trials[0], lateUser, waiting)
	if err != nil {
		return err
	}
	waiting = slices.DeleteFunc(waiting, func(name string) bool { return name == first })
	second, now, err := s.passTurn(ctx, earlyUser.trials[1], earlyUser, waiting)
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "\n9. They take turns. When %s finishes, %s starts ahead of %s's older trials. When %s finishes, %s starts.\n\n",
		earlyUser.trials[0], first, earlyUser.name, earlyUser.trials[1], second)
	err = now.draw(s.out)
	if err != nil {
		return err
	}
	return s.remove(ctx, slices.Concat(earlyUser.trials, lateUser.trials)...)
}

// passTurn ends a trial, and returns the one that gets its room. That must be of the user whose turn it is.
func (s *Story) passTurn(ctx context.Context, ending string, next user, waiting []string) (started string, now *snapshot, err error) {
	err = s.annotate(ctx, objects.AnnotationRunFor, trialEndsAfter.String(), ending)
	if err != nil {
		return "", nil, err
	}
	now, err = s.await(ctx, "a trial to take the place of "+ending, func(now *snapshot) bool {
		at := slices.IndexFunc(waiting, func(name string) bool { return now.all(v1.PodRunning, trialPods, name) })
		if at >= 0 {
			started = waiting[at]
		}
		return at >= 0 && now.all(v1.PodSucceeded, trialPods, ending)
	})
	if err == nil && !slices.Contains(next.trials, started) {
		err = fmt.Errorf("%s started after %s, and it was %s's turn", started, ending, next.name)
	}
	return started, now, err
}
