package demo

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
	"github.com/muster-scheduler/muster/pkg/apis/reasons"
	"github.com/muster-scheduler/muster/pkg/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/lab/objects"
	"github.com/muster-scheduler/muster/pkg/sandbox/internal/kubelet"
)

// The second act: one team borrows another's quota, and gives it back.
const (
	// teamPods makes each job a whole leaf, which is a quarter of the fleet and so within any team's quota.
	teamPods          = 4
	checkpointTimeout = time.Minute
	checkpointTakes   = 3 * time.Second
	noticeReason      = string(reasons.CheckpointNotice)
)

type team struct {
	name  string
	quota v1alpha1.Amount
	jobs  []string
}

var (
	borrower  = team{"vision", "40%", []string{"sam", "vit", "yolo"}}
	lender    = team{"speech", "30%", []string{"tts"}}
	otherTeam = team{"language", "30%", []string{"llama"}}
	teams     = []team{borrower, lender, otherTeam}
)

func (s *Story) formTeams(ctx context.Context) error {
	var shares []string
	for _, t := range teams {
		queue, err := objects.Queue(t.name, v1alpha1.QueueSpec{Quota: map[v1alpha1.Resource]v1alpha1.Amount{gpu: t.quota}}, 1)
		if err != nil {
			return err
		}
		if _, err := s.cluster.Dynamic.Resource(v1alpha1.Queues).Create(ctx, queue, metav1.CreateOptions{}); err != nil {
			return err
		}
		shares = append(shares, fmt.Sprintf("%s %s", t.name, t.quota))
	}
	err := s.remove(ctx, append(slices.Clone(early), late)...)
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "\n4. Those jobs are deleted, and three teams share the cluster: %s.\n", strings.Join(shares, ", "))
	return nil
}

func (s *Story) submitFor(ctx context.Context, t team) error {
	for _, name := range t.jobs {
		job := s.job(name, teamPods)
		annotations := job.Spec.Template.Annotations
		annotations[string(keys.Queue)] = t.name
		annotations[string(keys.CheckpointTimeout)] = checkpointTimeout.String()
		annotations[kubelet.AnnotationCheckpointTakes] = checkpointTakes.String()
		if err := s.submit(ctx, job); err != nil {
			return err
		}
	}
	return nil
}

func (s *Story) borrow(ctx context.Context) error {
	for _, t := range []team{otherTeam, borrower} {
		if err := s.submitFor(ctx, t); err != nil {
			return err
		}
	}
	now, err := s.await(ctx, borrower.name+" to borrow, and the queues to say so", func(now *snapshot) bool {
		return now.all(v1.PodRunning, teamPods, slices.Concat(borrower.jobs, otherTeam.jobs)...) &&
			now.queuesAreCurrent() && gpusOf(now.queues[borrower.name].Borrowed) > 0
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "   %s runs %s. %s has no work, so %s borrows, and runs %s.\n\n",
		otherTeam.name, otherTeam.jobs[0], lender.name, borrower.name, strings.Join(borrower.jobs, ", "))
	return now.drawWithQueues(s.out)
}

func (s *Story) giveNotice(ctx context.Context) error {
	fmt.Fprintf(s.out, "\n5. %s submits %s, for %d GPUs. That is within its quota.\n", lender.name, lender.jobs[0], teamPods*podGPUs)
	if err := s.submitFor(ctx, lender); err != nil {
		return err
	}
	var notice string
	if _, err := s.await(ctx, "a checkpoint notice", func(now *snapshot) bool {
		s.victim, notice = now.event(noticeReason)
		return s.victim != ""
	}); err != nil {
		return err
	}
	if !slices.Contains(borrower.jobs, s.victim) {
		return fmt.Errorf("%s was given notice, and it does not borrow", s.victim)
	}
	fmt.Fprintf(s.out, "   %s, of %s, is given notice:\n\n     %s\n", s.victim, borrower.name, notice)
	return nil
}

func (s *Story) yield(ctx context.Context) error {
	preemptor := lender.jobs[0]
	now, err := s.await(ctx, s.victim+" to yield to "+preemptor+", and the queues to say so", func(now *snapshot) bool {
		evicted, _ := now.event(string(reasons.Reclaimed))
		return evicted == s.victim && len(now.gone[s.victim]) >= teamPods && now.all(v1.PodPending, teamPods, s.victim) &&
			now.all(v1.PodRunning, teamPods, preemptor) && now.queuesAreCurrent()
	})
	if err != nil {
		return err
	}
	for _, pod := range now.gone[s.victim] {
		if _, answered := keys.CheckpointDone.Lookup(pod); !answered {
			return fmt.Errorf("%s was evicted before its checkpoint was done", pod.Name)
		}
	}
	for _, job := range slices.Concat(borrower.jobs, otherTeam.jobs) {
		if job != s.victim && len(now.gone[job]) > 0 {
			return fmt.Errorf("%s was evicted too, and %s made enough room", job, s.victim)
		}
	}
	_, why := now.event(string(reasons.Reclaimed))
	fmt.Fprintf(s.out, "\n6. Each pod of %s answers that it has saved (a simulated %s). Only then is it evicted, and %s starts:\n\n     %s\n\n",
		s.victim, checkpointTakes, preemptor, why)
	return now.drawWithQueues(s.out)
}

// resume ends two jobs, so that one leaf is still free for the user after the evicted job has taken the other.
func (s *Story) resume(ctx context.Context) error {
	ending := slices.Concat(lender.jobs, otherTeam.jobs)
	if err := s.letFinish(ctx, ending...); err != nil {
		return err
	}
	now, err := s.await(ctx, s.victim+" to start again", func(now *snapshot) bool {
		return now.all(v1.PodSucceeded, teamPods, ending...) && now.all(v1.PodRunning, teamPods, borrower.jobs...)
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "\n7. %s finish, and %s starts again.\n\n", strings.Join(ending, " and "), s.victim)
	return now.draw(s.out)
}
