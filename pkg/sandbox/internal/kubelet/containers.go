package kubelet

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
)

// The kubelet's defaults. Crashes and pulls back off alike.
const (
	initialBackOff = 10 * time.Second
	maxBackOff     = 5 * time.Minute
	// backOffExpiry is how long a container must run for its earlier crashes to be forgotten.
	backOffExpiry = 10 * time.Minute
	// backOffShownAfter is how long the status shows a failure itself. The back-off shows only at the pod's next sync.
	backOffShownAfter = 10 * time.Second
	// retryLateness is about how long a back-off has been over by the sync that tries again.
	retryLateness = 5 * time.Second
	// relistPeriod is how long a container that is restarted with no back-off takes to show in the status.
	relistPeriod = time.Second
	// minGracePeriod is what the kubelet allows even a pod that was deleted with none.
	minGracePeriod = 2 * time.Second
)

func nextBackOff(last time.Duration) time.Duration {
	return min(max(2*last, initialBackOff), maxBackOff)
}

// behavior is what a pod's annotations say of its containers.
type behavior struct {
	initTakes, readyAfter, stopTakes time.Duration
	// crashesAfter counts only if crashes is set.
	crashes      bool
	crashesAfter time.Duration
}

func behaviorOf(pod *v1.Pod) (behavior, error) {
	var b behavior
	for annotation, field := range map[string]*time.Duration{
		annotationInitTakes: &b.initTakes, annotationReadyAfter: &b.readyAfter, annotationStopTakes: &b.stopTakes, annotationCrashesAfter: &b.crashesAfter,
	} {
		var err error
		*field, _, err = duration(pod, annotation)
		if err != nil {
			return b, err
		}
	}
	_, b.crashes = pod.Annotations[annotationCrashesAfter]
	if b.initTakes > 0 && len(pod.Spec.InitContainers) == 0 {
		return b, fmt.Errorf("%s: the pod has no init container", annotationInitTakes)
	}
	return b, nil
}

// run is one life of a pod's regular containers, which start and crash together.
type run struct{ started, crashed time.Time }

// containers is what a container runtime would know of a pod.
type containers struct {
	// created is when the images were there and the first container began.
	created time.Time
	// initialized is when the init containers were done.
	initialized       time.Time
	current, previous run
	restarts          int32
	// backOff is the wait after the current run. The first restart has none.
	backOff time.Duration
}

// advance makes the next change that is due. A crash and its restart take a call each, so that the status can show both.
func (c *containers) advance(b behavior, policy v1.RestartPolicy, now time.Time) {
	if c.created.IsZero() {
		c.created = now
	}
	change := c.nextChange(b, policy)
	if change.IsZero() || now.Before(change) {
		return
	}
	switch {
	case c.initialized.IsZero():
		c.initialized, c.current = now, run{started: now}
	case c.current.crashed.IsZero():
		c.current.crashed = now
		if now.Sub(c.current.started) > backOffExpiry {
			c.backOff = 0
		}
	default:
		c.previous, c.current = c.current, run{started: now}
		c.restarts++
		c.backOff = nextBackOff(c.backOff)
	}
}

// nextChange is when the regular containers next start or crash. It is zero if they never will.
func (c *containers) nextChange(b behavior, policy v1.RestartPolicy) time.Time {
	switch {
	case c.initialized.IsZero():
		return c.created.Add(b.initTakes)
	case c.current.crashed.IsZero() && b.crashes:
		return c.current.started.Add(b.crashesAfter)
	case c.current.crashed.IsZero() || policy == v1.RestartPolicyNever:
		return time.Time{}
	case c.backOff == 0:
		return c.current.crashed.Add(relistPeriod)
	}
	return c.current.crashed.Add(c.backOff + retryLateness)
}

// nextReport is when the status next changes though no container starts or ends. It is zero if it never will.
func (c *containers) nextReport(b behavior, now time.Time) time.Time {
	at := c.current.started.Add(b.readyAfter)
	if !c.current.crashed.IsZero() {
		at = c.current.crashed.Add(backOffShownAfter)
	}
	if c.initialized.IsZero() || !at.After(now) {
		return time.Time{}
	}
	return at
}

// exit says when and how the containers of a deleted pod end, given when they got SIGTERM.
func (c *containers) exit(pod *v1.Pod, b behavior, signaled time.Time) (time.Time, exitCode) {
	if c.created.IsZero() || !c.current.crashed.IsZero() {
		return signaled, exitTerminated
	}
	grace := minGracePeriod
	if seconds := pod.DeletionGracePeriodSeconds; seconds != nil {
		grace = max(grace, time.Duration(*seconds)*time.Second)
	}
	if b.stopTakes > grace {
		return signaled.Add(grace), exitKilled
	}
	return signaled.Add(b.stopTakes), exitTerminated
}
