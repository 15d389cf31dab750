package demo

import (
	"context"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// The first act: a gang waits for a whole leaf, and then starts on one.
const (
	// Each early gang takes three of a leaf's four nodes, so four leave the late one enough GPUs but no leaf.
	earlyPods, latePods = 3, 4
	late                = "train"
	leavers             = 2
)

var early = []string{"asr", "bert", "clip", "dino"}

func (s *Story) fillLeaves(ctx context.Context) error {
	fmt.Fprintf(s.out, "\n1. %d jobs arrive. Each is a gang of %d pods with %d GPUs apiece, and must stay under one leaf switch.\n\n", len(early), earlyPods, podGPUs)
	for _, name := range early {
		if err := s.submit(ctx, s.job(name, earlyPods)); err != nil {
			return err
		}
	}
	now, err := s.await(ctx, "the first jobs to start", func(now *snapshot) bool {
		return now.all(v1.PodRunning, earlyPods, early...)
	})
	if err != nil {
		return err
	}
	return now.draw(s.out)
}

func (s *Story) keepWaiting(ctx context.Context) error {
	fmt.Fprintf(s.out, "\n2. %s arrives, and needs %d such pods under one leaf.\n", late, latePods)
	now, err := s.submitToWait(ctx, s.job(late, latePods))
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "   %d GPUs are free, but it waits, holding none of them. Its pods say why:\n\n     %s\n", now.freeGPUs(), now.whyWaiting(late))
	return nil
}

func (s *Story) startWhole(ctx context.Context) error {
	if err := s.letFinish(ctx, early[:leavers]...); err != nil {
		return err
	}
	now, err := s.await(ctx, late+" to start", func(now *snapshot) bool {
		return now.all(v1.PodRunning, latePods, late) && now.all(v1.PodSucceeded, earlyPods, early[:leavers]...)
	})
	if err != nil {
		return err
	}
	leaves := now.leavesOf(late)
	if len(leaves) != 1 {
		return fmt.Errorf("%s should be under one leaf, but is under %s", late, strings.Join(leaves, " and "))
	}
	fmt.Fprintf(s.out, "\n3. %s finish. %s starts whole, under %s.\n\n", strings.Join(early[:leavers], " and "), late, leaves[0])
	return now.draw(s.out)
}
