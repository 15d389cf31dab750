package soak

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/apis/keys"
)

const (
	sandboxPrefix = "sandbox.muster.dev/"
	runFor        = sandboxPrefix + "run-for"
	// mostOpen Jobs hold the trace back, so that a slow machine plays it slowly and is not buried.
	mostOpen = 20
)

// entry is the Jobs of one gang, which are submitted together.
type entry struct {
	after time.Duration
	jobs  []*batchv1.Job
}

// player submits the trace, over and over, and clears away the Jobs that have completed.
type player struct {
	*rig
	entries []*entry
	longest time.Duration
	// next counts entries through all the laps.
	next             int
	submitted, ended atomic.Int64
}

func newPlayer(r *rig, random *rand.Rand) *player {
	text, err := os.ReadFile(r.submissions)
	r.check(err)
	var submissions []struct {
		After time.Duration
		Job   *batchv1.Job
	}
	r.check(json.Unmarshal(text, &submissions))
	if len(submissions) == 0 {
		r.t.Fatalf("no job of %s fits the fleet:\n%s", *jobsFile, fleetTable())
	}
	p, byGang := &player{rig: r}, map[string]*entry{}
	for _, s := range submissions {
		annotations := s.Job.Spec.Template.Annotations
		duration, err := time.ParseDuration(annotations[runFor])
		if err != nil {
			r.t.Fatalf("job %s has no duration, and every job of a soak must end", s.Job.Name)
		}
		p.longest = max(p.longest, duration)
		gang := cmp.Or(annotations[string(keys.Gang)], s.Job.Name)
		if byGang[gang] == nil {
			byGang[gang] = &entry{after: s.After}
			p.entries = append(p.entries, byGang[gang])
		}
		vary(s.Job, random)
		// It is a key and not the scheduler's argument, which would also reach the bare pods that nothing replaces.
		// Few gangs have it, since on a starved machine all those time out. It goes by the gang, whose Jobs must agree.
		if slices.Index(p.entries, byGang[gang])%5 == 0 {
			s.Job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
			annotations[string(keys.ReadyTimeout)] = readyTimeout.String()
		}
		byGang[gang].jobs = append(byGang[gang].jobs, s.Job)
	}
	return p
}

// vary makes a replay's Job more like those that people write. Its backoffLimit stays out of reach: injected faults
// must fail no Job, and the watcher judges each failure that is counted.
func vary(job *batchv1.Job, random *rand.Rand) {
	template := &job.Spec.Template
	job.Spec.PodFailurePolicy = nil
	// A quarter wait for a pod to be gone before they replace it, as Jobs with a failure policy do.
	if random.IntN(4) == 0 {
		job.Spec.PodReplacementPolicy = new(batchv1.Failed)
	}
	if random.IntN(2) == 0 {
		template.Annotations[sandboxPrefix+"checkpoint-takes"] = "300ms"
	}
	if random.IntN(4) == 0 {
		template.Annotations[sandboxPrefix+"stop-takes"] = "500ms"
	}
}

func (p *player) laps() int   { return p.next / len(p.entries) }
func (p *player) open() int64 { return p.submitted.Load() - p.ended.Load() }

// play goes on from where the trace was stopped.
func (p *player) play() (stop func()) {
	ctx, cancel := context.WithCancel(p.ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for due := time.Now(); p.await(ctx, func() bool { return p.open() < mostOpen && time.Now().After(due) }) && ctx.Err() == nil; {
			current := p.entries[p.next%len(p.entries)]
			for _, job := range current.jobs {
				p.submit(job)
			}
			p.next++
			due = time.Now().Add(p.entries[p.next%len(p.entries)].after - current.after)
		}
	}()
	return func() {
		cancel()
		<-stopped
	}
}

func (p *player) submit(job *batchv1.Job) {
	job = job.DeepCopy()
	if p.laps() > 0 {
		suffix, annotations := fmt.Sprint("-lap", p.laps()), job.Spec.Template.Annotations
		job.Name += suffix
		if annotations[string(keys.Gang)] != "" {
			annotations[string(keys.Gang)] += suffix
		}
	}
	var err error
	p.submitted.Add(1)
	if !p.insist(func() error {
		_, err = p.client.BatchV1().Jobs(namespace).Create(p.ctx, job, metav1.CreateOptions{})
		return err
	}) {
		p.fail(fmt.Errorf("submitting %s: %w", job.Name, err))
	}
}

func (p *player) collect() {
	jobs := p.client.BatchV1().Jobs(namespace)
	for ; p.ctx.Err() == nil; p.sleep(10 * pollPeriod) {
		list, err := jobs.List(p.ctx, metav1.ListOptions{})
		if err != nil {
			continue
		}
		for _, job := range list.Items {
			if slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobComplete }) {
				p.insist(func() error {
					return jobs.Delete(p.ctx, job.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
				})
				p.ended.Add(1)
			}
		}
	}
}
